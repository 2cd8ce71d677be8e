"""Adds the probes of the screening run, whose C++ is in native/screening/."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

from nbcuda.engine import Space
from nbcuda.engine.lowering.accesses.addressing import MemoryOperand, call_helper
from nbcuda.engine.lowering.accesses.affine_access import AffineAccess
from nbcuda.engine.lowering.accesses.coalesced_access import CoalescedAccess
from nbcuda.engine.lowering.instructions.memory import test_range
from nbcuda.engine.lowering.instructions.shuffle_vote import source_lanes
from nbcuda.engine.lowering.ir import Value
from nbcuda.engine.lowering.probes import Probes
from nbcuda.engine.lowering.state import WarpState
from nbcuda.engine.lowering.table import lowers
from nbcuda.engine.passes.control_flow import is_plain_barrier
from nbcuda.engine.ptx import Effect, Function, Immediate, Instruction, Label, Symbol
from nbcuda.tools.sanitizer import library
from nbcuda.tools.sanitizer.benign_loads import parts_of_copies, unused
from nbcuda.tools.sanitizer.library import AccessFlag
from nbcuda.tools.sanitizer.probes import (
    effect_flags,
    is_checked,
    may_divide_by_zero,
    variable_extent,
)

_ORDERING = {"volatile", "relaxed", "acquire", "release", "acq_rel", "cta", "cas"}
Tested = AffineAccess | CoalescedAccess


@dataclass(frozen=True)
class ScreeningProbes(Probes):
    @property
    def allows_warp_loops(self) -> bool:
        return True

    def load(self) -> None:
        library.load()


def needs_full_run(i: Instruction) -> bool:
    """Whether an instruction orders or moves memory in a way that only the full run follows."""
    if i.has(Effect.PER_THREAD):
        return not _ORDERING.isdisjoint(i.parts)
    if i.has(Effect.BARRIER):
        return not is_plain_barrier(i)
    is_other_access = i.has(Effect.LOADS | Effect.STORES) and i.opcode not in ("tex", "tld4")
    is_of_a_cluster = i.opcode == "mapa" or i.has(Effect.MEETS_OTHERS)
    return (
        is_other_access or is_of_a_cluster or i.has(Effect.FENCE) or i.callee in ("malloc", "free")
    )


def with_screening_probes(function: Function) -> Iterator[Instruction | Label]:
    """Takes a function that rewriting.py has prepared, and puts these probes in place of those."""
    instructions = list(function.instructions)
    unread, copied = unused(instructions), parts_of_copies(instructions)
    if any(variable.space in ("local", "param") for variable in function.variables):
        yield instructions[0].derive("probe.screen.frame")
    for i in function.body or ():
        if isinstance(i, Label):
            yield i
        elif i.opcode == "probe":
            if i.type != "leave":
                kind = "suspect" if i.type == "unset" else i.type
                yield replace(i, mnemonic=f"probe.screen.{kind}")
        else:
            flags = effect_flags(i) | AccessFlag.MAY_BE_UNSET * (i in copied or "exch" in i.parts)
            yield from _probe(i, 0 if i in unread else flags)
            yield i


def _probe(i: Instruction, flags: int) -> Iterator[Instruction]:
    if needs_full_run(i):
        yield replace(i, mnemonic="probe.screen.suspect", operands=())
    elif i.has(Effect.BARRIER):
        yield replace(i, mnemonic="probe.screen.barrier", operands=())
    elif i.has(Effect.WARP_SYNC):
        yield replace(i, mnemonic=f"probe.screen.warp.{i.mnemonic}")
    elif may_divide_by_zero(i):
        yield replace(i, mnemonic=f"probe.screen.divisor.{i.type}", operands=i.operands[2:])
    elif i.has(Effect.PER_THREAD) and flags and is_checked(i):
        operands = i.addresses[0], Immediate(flags)
        yield replace(i, mnemonic=f"probe.screen.access.{i.mnemonic}", operands=operands)


@lowers(r"probe\.screen\.access\..*")
def _access(warp: WarpState, i: Instruction) -> None:
    access, flags = MemoryOperand.of(i, warp.function), warp.read(i.operands[1], "u32")
    is_in_frame = isinstance(access.base, Symbol) and access.base.variable.space == "local"
    if is_in_frame:
        address = replace(access, space=Space.LOCAL).base_value(warp) + access.offset
        warp.call_core("screen_local", i.site, address, warp.ir.constant(access.size), flags)
    elif access.space is Space.LOCAL:
        call_helper(warp, "screen_access", access, data=[flags])
    else:
        found = test_range(warp, access, access.offset, access.offset + access.size)
        if i.parts[3] == "ld" and access.space is not Space.SHARED:
            with warp.ir.rarely(~_is_in_read_only_array(warp, access, found)):
                _record(warp, access, found, flags)
        else:
            _record(warp, access, found, flags)


def _record(warp: WarpState, access: MemoryOperand, found: Tested, flags: Value) -> None:
    """Hands over an access by the starts of its rows if it is affine, or else lane by lane."""

    def by_lanes() -> None:
        call_helper(warp, "screen_access", access, data=[flags])

    if not isinstance(found, AffineAccess):
        return by_lanes()

    def by_rows() -> None:
        ir, first = warp.ir, (found.first + access.offset).resize(64)
        for row, start in enumerate(found.starts):
            ir.store(first + (start - found.starts[0]), warp.addresses, 8 * row)
        space = Space.SHARED if access.space is Space.SHARED else Space.GLOBAL
        shape = map(ir.constant, (found.row, found.step, space, access.size))
        ir.call("nbcuda_screen_rows", [warp.pointer, warp.mask, warp.addresses, *shape, flags])

    warp.ir.either(found.can_load, by_rows, by_lanes)


def _is_in_read_only_array(warp: WarpState, access: MemoryOperand, found: Tested) -> Value:
    if isinstance(found, AffineAccess):
        is_in_one, first = found.can_load, found.first
    else:
        is_in_one = found.is_in_one_array or found.can_load
        first = access.base_value(warp).lane(warp.first_lane)
    address = first.resize(64) + access.offset
    return is_in_one & ~warp.ir.call("nbcuda_screen_is_read_only", [address], "i32").equals(0)


@lowers(r"probe\.screen\.warp\..*")
def _warp_operation(warp: WarpState, i: Instruction) -> None:
    probed = replace(i, mnemonic=".".join(i.parts[3:]))
    sources = source_lanes(warp, probed)[0] if probed.opcode == "shfl" else warp.lane_ids
    warp.pass_operands(warp.read(i.operands[-1], "b32"), sources)
    warp.call_core("screen_warp", i.site, warp.scratch)


@lowers(r"probe\.screen\.divisor\..*")
def _divisor(warp: WarpState, i: Instruction) -> None:
    by_zero = warp.to_bits(warp.read(i.operands[0], i.type).equals(0)) & warp.mask
    with warp.ir.rarely(~by_zero.equals(0)):
        warp.call_core("screen_suspect", i.site)


@lowers(r"probe\.screen\.variable")
def _variable(warp: WarpState, i: Instruction) -> None:
    warp.call_core("screen_variable", i.site, *variable_extent(warp, i))


@lowers(r"probe\.screen\.frame")
def _frame(warp: WarpState, i: Instruction) -> None:
    warp.call_core("screen_frame", i.site, warp.frame_start)


@lowers(r"probe\.screen\.(barrier|suspect)")
def _event(warp: WarpState, i: Instruction) -> None:
    warp.call_core(f"screen_{i.type}", i.site)
