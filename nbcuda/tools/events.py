"""The log of events behind a tool's callbacks. native/events.cpp writes the log.

A probe goes before each instruction of a wanted kind. For `st.global.f32 [%rd1], %f1`, that is
`probe.event.st.global.f32 [%rd1], %f1`, which logs the warp, its active lanes and their addresses.
"""

import ctypes
import functools
import threading
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from nbcuda.devices import PtxImage
from nbcuda.diagnostics import LaunchError
from nbcuda.engine import Space, ptx
from nbcuda.engine.lowering.accesses.addressing import MemoryOperand, call_helper
from nbcuda.engine.lowering.probes import Probes
from nbcuda.engine.lowering.state import WarpState
from nbcuda.engine.lowering.table import lowers
from nbcuda.engine.machine_code import MachineCode
from nbcuda.engine.ptx import Effect
from nbcuda.engine.runtime import bindings
from nbcuda.hardware import WARP_SIZE
from nbcuda.tools.run import Subject

KINDS = {
    "access": Effect.PER_THREAD,
    "barrier": Effect.BARRIER,
    "warp_operation": Effect.WARP_SYNC,
    "branch": Effect.JUMPS,
    "call": Effect.CALLS,
}
MOST_EVENTS = 500_000
EVENT_RECORD = np.dtype(
    [
        *((name, "u4") for name in ("site", "warp", "mask", "taken")),
        ("block", "u8"),
        ("addresses", "u8", WARP_SIZE),
        ("spaces", "u1", WARP_SIZE),
    ]
)
_one_at_a_time = threading.Lock()


@dataclass(frozen=True)
class Event:
    """One instruction of one warp. Blocks and threads are numbered as if their shapes were flat."""

    kind: str
    instruction: ptx.Instruction
    origin: tuple[str, int] | None  # These are the user's file and line, if there are any.
    block: int
    threads: tuple[int, ...]  # These threads ran the instruction.
    taken: tuple[int, ...]  # At a branch, these threads took it.
    addresses: tuple[tuple[Space, int], ...]  # An access has one for each of `threads`.


@dataclass(frozen=True)
class _EventProbes(Probes):
    kinds: tuple[str, ...]

    def load(self) -> None:
        _library()


def record(subject: Subject, image: PtxImage, kinds: tuple[str, ...]) -> Iterator[Event]:
    """Runs a launch, and gives its events: block by block, and in the order that they happened."""
    module = image.code.rewritten(lambda function: _with_probes(function, kinds))
    code = MachineCode(image.ptx, module, image.gpu, _EventProbes(kinds))
    with _one_at_a_time, subject.stage(image, code) as staged:
        _library().nbcuda_events_begin(MOST_EVENTS)
        staged.run_or_raise()
        if (count := _library().nbcuda_events_count()) > MOST_EVENTS:
            raise LaunchError(f"a tool can follow {MOST_EVENTS:,} events; use a smaller launch")
        log = np.empty(count, EVENT_RECORD)
        _library().nbcuda_events_take(ctypes.c_void_p(log.ctypes.data))
    sites = {i.site: i for f in image.code.functions.values() for i in f.instructions}
    for row in log[np.argsort(log["block"], kind="stable")]:
        i, first = sites[int(row["site"])], int(row["warp"]) * WARP_SIZE
        lanes = [lane for lane in range(WARP_SIZE) if row["mask"] >> lane & 1]
        addresses = ((Space(row["spaces"][n]), int(row["addresses"][n])) for n in lanes)
        yield Event(
            kind=(kind := _kind(i)),
            instruction=i,
            origin=staged.symbolizer.origin(i),
            block=int(row["block"]),
            threads=tuple(first + lane for lane in lanes),
            taken=tuple(first + lane for lane in lanes if row["taken"] >> lane & 1),
            addresses=tuple(addresses) if kind == "access" else (),
        )


def _kind(i: ptx.Instruction) -> str:
    is_parameter = any(part.startswith("param") for part in i.parts)
    if is_parameter or (i.has(Effect.JUMPS) and not i.guard):
        return ""
    return next((kind for kind, effect in KINDS.items() if i.has(effect)), "")


def _with_probes(
    function: ptx.Function, kinds: tuple[str, ...]
) -> Iterator[ptx.Instruction | ptx.Label]:
    for i in function.body or ():
        if isinstance(i, ptx.Instruction) and (kind := _kind(i)) in kinds:
            if kind == "access":
                yield replace(i, mnemonic=f"probe.event.{i.mnemonic}")
            elif kind == "branch" and i.guard:
                yield i.derive("probe.event", i.guard)
            else:
                yield replace(i, mnemonic="probe.event", operands=())
        yield i


@lowers(r"probe\.event")
def _event(warp: WarpState, i: ptx.Instruction) -> None:
    conditions = [warp.to_bits(warp.read(x, "pred").widen(WARP_SIZE)) for x in i.operands]
    warp.call_core("log_event", i.site, *conditions or [warp.ir.constant(0)])


@lowers(r"probe\.event\..*")
def _access(warp: WarpState, i: ptx.Instruction) -> None:
    call_helper(warp, "log_access", MemoryOperand.of(i, warp.function))


@functools.cache
def _library() -> ctypes.CDLL:
    return bindings.load_extension(Path(__file__).with_name("native"))
