"""The probes that pass each of a kernel's accesses to the driver, which records its footprint."""

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass

from nbcuda.cuda.server.ordering.dependents import is_grid_wait
from nbcuda.engine import Space
from nbcuda.engine.lowering.accesses.addressing import MemoryOperand, call_helper
from nbcuda.engine.lowering.instructions.bulk_copies import pass_copy
from nbcuda.engine.lowering.probes import Around, Probes
from nbcuda.engine.lowering.state import WarpState
from nbcuda.engine.passes.control_flow import BasicBlock
from nbcuda.engine.ptx import Effect, Instruction

_UNSHARED = {"param", "local", "shared"}
_SIGNALLING = {"volatile", "relaxed", "acquire", "release", "acq_rel", "cv", "wt"}


@dataclass(frozen=True)
class FootprintProbes(Probes):
    def enter(self, warp: WarpState, blocks: list[BasicBlock], polls: set[Instruction]) -> Around:
        @contextlib.contextmanager
        def around(i: Instruction) -> Iterator[None]:
            is_shared = _UNSHARED.isdisjoint(part.partition("::")[0] for part in i.parts)
            if i.has(Effect.PER_THREAD) and is_shared:
                access, touch = MemoryOperand.of(i, warp.function), _touch(i)
                if i.has(Effect.LOADS) and access.space in (Space.GLOBAL, Space.GENERIC):
                    call_helper(warp, f"footprint_{'poll' if i in polls else touch}_read", access)
                if i.has(Effect.STORES):
                    call_helper(warp, f"footprint_{touch}_write", access)
            elif i.is_bulk_copy:
                warp.call_core("footprint_bulk_copy", i.site, *pass_copy(warp, i))
            if is_grid_wait(i):
                warp.ir.call("nbcuda_footprint_grid_wait", [warp.pointer])
            yield

        return around


def _touch(i: Instruction) -> str:
    """Names one of footprint.h's kinds of `Touch`."""
    if i.has(Effect.ATOMIC):
        return "system" if "sys" in i.parts else "atomic"
    return "plain" if _SIGNALLING.isdisjoint(i.parts) else "volatile"
