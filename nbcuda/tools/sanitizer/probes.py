"""Emits the calls to the sanitizer's library that go before and after instructions."""

import functools
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from nbcuda.engine.lowering.accesses.addressing import MemoryOperand, call_helper
from nbcuda.engine.lowering.accesses.parts import interleave, recut
from nbcuda.engine.lowering.instructions.barriers import copy_length, copy_size
from nbcuda.engine.lowering.instructions.shuffle_vote import source_lanes
from nbcuda.engine.lowering.instructions.tensor import giving_lanes, matrix_in_memory
from nbcuda.engine.lowering.ir import Value
from nbcuda.engine.lowering.probes import Around, Probes, pause_before
from nbcuda.engine.lowering.state import WarpState
from nbcuda.engine.lowering.table import lowers
from nbcuda.engine.lowering.unit import Unit
from nbcuda.engine.passes.control_flow import BasicBlock
from nbcuda.engine.ptx import Effect, Immediate, Instruction, Register, Symbol, items_of
from nbcuda.engine.runtime import abi
from nbcuda.hardware import WARP_SIZE
from nbcuda.tools.sanitizer import library
from nbcuda.tools.sanitizer.async_probes import (
    is_asynchronous,
    probe_after,
    probe_arrival,
    probe_before,
    probe_state_space,
)
from nbcuda.tools.sanitizer.benign_loads import parts_of_copies, unused, watched
from nbcuda.tools.sanitizer.library import AccessFlag
from nbcuda.tools.sanitizer.synchronisation import SyncAnalysis

_OF_MODIFIERS = {
    "volatile": AccessFlag.VOLATILE,
    "cta": AccessFlag.OF_BLOCK,
    "cas": AccessFlag.SWAPS,
    "exch": AccessFlag.MAY_BE_UNSET,
    "cg": AccessFlag.UNCACHED,
    "cv": AccessFlag.UNCACHED,
    "relaxed": AccessFlag.ATOMIC | AccessFlag.RELAXED,
    "acquire": AccessFlag.ATOMIC | AccessFlag.ACQUIRES,
    "release": AccessFlag.ATOMIC | AccessFlag.RELEASES,
    "acq_rel": AccessFlag.ACQUIRES | AccessFlag.RELEASES,
}
_OF_EFFECTS = {
    Effect.LOADS: AccessFlag.READS,
    Effect.STORES: AccessFlag.WRITES,
    Effect.ATOMIC: AccessFlag.ATOMIC,
}


@dataclass(frozen=True)
class SanitizerProbes(Probes):
    def load(self) -> None:
        library.load()

    def enter(self, warp: WarpState, blocks: list[BasicBlock], polls: set[Instruction]) -> Around:
        if warp.frame.size:
            warp.call_core("probe_frame", 0, warp.frame_start)
        return _FunctionProbes(warp, blocks, polls).around


@functools.lru_cache(1)
def _analysis(unit: Unit) -> SyncAnalysis:
    return SyncAnalysis(unit.functions)


@functools.lru_cache(1)
def _maps_addresses(unit: Unit) -> bool:
    return any(i.opcode == "mapa" for function in unit.functions for i in function.instructions)


class _FunctionProbes:
    """The probes of one function. `polls` are the loads that its spin loops wait on."""

    def __init__(self, warp: WarpState, blocks: list[BasicBlock], polls: set[Instruction]) -> None:
        instructions, analysis = list(warp.function.instructions), _analysis(warp.unit)
        self.warp, self.unused = warp, unused(instructions)
        self.maps_addresses = _maps_addresses(warp.unit)
        self.decisions = analysis.decisions(blocks)
        self.flagged = {
            AccessFlag.POLLS: polls,
            AccessFlag.MAY_BE_UNSET: parts_of_copies(instructions),
            AccessFlag.SPECULATIVE: analysis.speculative,
            AccessFlag.WATCHES: watched(blocks),
        }

    @contextmanager
    def around(self, i: Instruction) -> Iterator[None]:
        warp, constant = self.warp, self.warp.ir.constant
        pause_before(warp, i)
        if self.maps_addresses:
            probe_state_space(warp, i)
        if is_asynchronous(i):
            probe_before(warp, i)
            yield
            probe_after(warp, i)
        elif i.has(Effect.WARP_SYNC):
            sources = source_lanes(warp, i)[0] if i.opcode == "shfl" else None
            warp.pass_operands(warp.read(i.operands[-1], "b32"))
            warp.call_core("probe_warp_arrive", i.site, warp.scratch)
            yield
            warp.call_core("probe_warp_depart", i.site, constant(i.opcode == "bar"))
            if sources is not None:
                self._shuffled(i, sources)
        elif may_divide_by_zero(i):
            by_zero = warp.inputs(i)[1].equals(0)
            yield
            result = warp.read(i.operands[0], i.type)
            fill = warp.call_core("probe_division", i.site, warp.to_bits(by_zero), result="i64")
            warp.output(i, by_zero.select(fill.resize(result.bits), result))
        elif i.has(Effect.BARRIER):
            given = i.operands[1:-1] if "red" in i.parts else i.operands
            which = warp.read(given[0], "u32").lane(warp.first_lane), constant(len(given) > 1)
            is_aligned = i.opcode == "bar" or "aligned" in i.parts
            warp.call_core("probe_arrive", i.site, *which, constant(is_aligned))
            yield
            if "arrive" not in i.parts:
                warp.call_core("probe_depart", i.site, *which)
        elif i.opcode in ("ldmatrix", "stmatrix", "wmma") and i.addresses:
            self._order_lanes(i)
            self._matrix(i)
            self._order_lanes(i)
            yield
        else:
            if i in self.decisions:
                warp.call_core("probe_decision", i.site, constant(self.decisions[i]))
            self._before(i)
            yield
            if i.has(Effect.ATOMIC):
                warp.call_core("probe_atomic_result", i.site, warp.scratch)
            if i.callee in ("malloc", "free"):
                warp.call_core(f"probe_{i.callee}", i.site, warp.scratch)

    def _shuffled(self, i: Instruction, sources: Value) -> None:
        warp, result = self.warp, items_of(i.operands[0])[0]
        if isinstance(result, Register):
            warp.pass_operands(sources, warp.read(result, "b32"))
            warp.call_core("probe_shuffle", i.site, warp.scratch)
            warp.write(result, warp.ir.load(warp.scratch, abi.OPERAND_STRIDE, "i32", WARP_SIZE))

    def _copy(self, i: Instruction) -> None:
        warp = self.warp
        if "global" in i.parts:
            source, target = MemoryOperand.of_copy(i, warp.function, copy_size(i))
            warp.pass_operands(copy_length(warp, i))
            call_helper(warp, "probe_copy_source", source)
            call_helper(warp, "probe_copy_target", target)
        elif "mbarrier" in i.parts:
            call_helper(warp, "probe_track_copies", MemoryOperand.of(i, warp.function))
            probe_arrival(warp, i, releases=True)
        if i.type in ("commit_group", "wait_all"):
            warp.call_core("probe_commit", i.site)
        if i.type in ("wait_group", "wait_all"):
            spared = warp.read((*i.operands, Immediate(0))[0], "u32")
            warp.call_core("probe_wait_group", i.site, spared)

    def _order_lanes(self, i: Instruction) -> None:
        self.warp.pass_operands(self.warp.mask)
        self.warp.call_core("probe_warp_arrive", i.site, self.warp.scratch)
        self.warp.call_core("probe_warp_depart", i.site, self.warp.ir.constant(1))

    def _matrix(self, i: Instruction) -> None:
        warp, constant = self.warp, self.warp.ir.constant
        if i.opcode != "wmma":
            access, giving = MemoryOperand.of(i, warp.function, 16), giving_lanes(warp, i)
            data = [constant(0, "i64"), constant(effect_flags(i))]
            return call_helper(warp, "probe_access", access, mask=giving, data=data)
        rows, width, stride = matrix_in_memory(warp, i)
        flags = AccessFlag.WRITES if "store" in i.parts else AccessFlag.READS
        data = [constant(rows), constant(width), stride, constant(flags)]
        call_helper(warp, "probe_matrix", MemoryOperand.of(i, warp.function, 4), data=data)

    def _before(self, i: Instruction) -> None:
        warp = self.warp
        if i.has(Effect.FENCE):
            warp.call_core("probe_fence", i.site, warp.ir.constant("cta" in i.parts))
        elif i.opcode == "sust":
            warp.ir.call("nbcuda_probe_unseen_write", [])
        elif i.opcode == "cp":
            self._copy(i)
        elif i.has(Effect.PER_THREAD) and is_checked(i) and i not in self.unused:
            flags: int = sum(flag for flag, flagged in self.flagged.items() if i in flagged)
            flags |= effect_flags(i)
            for part in i.parts:
                flags |= _OF_MODIFIERS.get(part, 0)
            values = () if i.opcode[0] == "l" else items_of(i.operands[1 + (i.opcode == "atom")])
            access = MemoryOperand.of(i, warp.function)
            if values:
                items = [warp.read(item, i.type).as_integer() for item in values]
                warp.ir.store(interleave(recut(items, 8 * min(access.size, 4))), warp.scratch)
            self._access(access, flags, "probe_atomic" if i.has(Effect.ATOMIC) else "probe_access")

    def _access(self, access: MemoryOperand, flags: int, probe: str = "probe_access") -> None:
        data = [self.warp.scratch, self.warp.ir.constant(flags)]
        call_helper(self.warp, probe, access, data=data)


@lowers(r"probe\.variable")
def _variable(warp: WarpState, i: Instruction) -> None:
    warp.call_core("probe_variable", i.site, *variable_extent(warp, i))


def variable_extent(warp: WarpState, i: Instruction) -> tuple[Value, Value, Value]:
    """Returns the address, the size and the margin of the variable that a probe declares."""
    home, _, size, *_ = i.operands
    assert isinstance(home, Symbol)
    return warp.read(home, "b64"), warp.read(size, "b64"), warp.ir.constant(home.offset, "i64")


@lowers(r"probe\.(unset|leave)")
def _event(warp: WarpState, i: Instruction) -> None:
    warp.call_core(f"probe_{i.type}", i.site)


def may_divide_by_zero(i: Instruction) -> bool:
    if i.opcode not in ("div", "rem") or i.type[0] not in "su":
        return False
    return not isinstance(i.operands[2], Immediate) or not i.operands[2].value


def is_checked(i: Instruction) -> bool:
    return not any(part.startswith(("param", "const")) for part in i.parts)


def effect_flags(i: Instruction) -> int:
    return sum(flag for effect, flag in _OF_EFFECTS.items() if i.has(effect))
