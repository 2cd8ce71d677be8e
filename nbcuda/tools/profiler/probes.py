"""The profiler's probes: rules that lower the `probe.count` instructions which plan.py adds."""

from dataclasses import dataclass, replace

from nbcuda.engine.lowering.accesses.addressing import MemoryOperand
from nbcuda.engine.lowering.instructions.bulk_copies import pass_copy
from nbcuda.engine.lowering.instructions.tensor import matrix_in_memory
from nbcuda.engine.lowering.ir import Value
from nbcuda.engine.lowering.probes import Around, Probes
from nbcuda.engine.lowering.state import WarpState
from nbcuda.engine.lowering.table import lowers
from nbcuda.engine.passes.control_flow import BasicBlock
from nbcuda.engine.passes.launch_form import ROW
from nbcuda.engine.ptx import Address, Immediate, Instruction, Operand, Register
from nbcuda.engine.runtime.abi import Space
from nbcuda.hardware import WARP_SIZE
from nbcuda.tools.profiler import library
from nbcuda.tools.profiler.library import DIVERGENT, EXECUTIONS, LANES


@dataclass(frozen=True)
class ProfilerProbes(Probes):
    def load(self) -> None:
        library.load()

    def enter(self, warp: WarpState, blocks: list[BasicBlock], polls: set[Instruction]) -> Around:
        warp.probe_data = warp.ir.call("nbcuda_warp_counts", [warp.pointer], "i8*")
        return super().enter(warp, blocks, polls)


def _number(operand: Operand) -> int:
    assert isinstance(operand, Immediate)
    return operand.value


def _add(warp: WarpState, basic_block: Operand, counter: int, amount: Value) -> None:
    """Adds to one of the three counters of a basic block."""
    counters = warp.ir.load(warp.probe_data, 0, "i8*", constant=True)
    at = 8 * (3 * _number(basic_block) + counter)
    warp.ir.store(warp.ir.load(counters, at, "i64") + amount.resize(64), counters, at)


@lowers(r"probe\.count\.basic_block")
def _basic_block(warp: WarpState, i: Instruction) -> None:
    _add(warp, i.operands[0], EXECUTIONS, warp.ir.constant(1))
    _add(warp, i.operands[0], LANES, warp.mask.intrinsic("ctpop"))


@lowers(r"probe\.count\.branch")
def _branch(warp: WarpState, i: Instruction) -> None:
    """Counts a branch as divergent if the active lanes do not all go the same way."""
    basic_block, choice = i.operands
    if isinstance(choice, Register) and choice in warp.varying:
        way = warp.read(choice, "pred" if choice.bits == 1 else "u32").widen(WARP_SIZE)
        first_way = way if choice.bits == 1 else way.equals(way.lane(warp.first_lane))
        taken = warp.to_bits(first_way) & warp.mask
        _add(warp, basic_block, DIVERGENT, ~taken.equals(0) & ~taken.equals(warp.mask))


@lowers(r"probe\.count\.access")
def _access(warp: WarpState, i: Instruction) -> None:
    """Passes an access's addresses to the profiler, as a stride and two starts where it can."""
    group, address, space = i.operands
    assert isinstance(address, Address)
    access = MemoryOperand(Space(_number(space)), address.base, 0, 0)
    base = access.affine_base(warp) if warp.unit.form.row == ROW else None

    def by_lanes() -> None:
        _count(warp, group, access.space, access.base_value(warp))

    def by_rows(starts: list[Value], step: int) -> None:
        leading = _leading(warp, group, access.space)
        numbers = [start.resize(64) for start in starts] + [warp.ir.constant(step, "i64")]
        warp.ir.call("nbcuda_count_rows", [*leading, *numbers])

    if access.space is Space.GENERIC or (access.base in warp.varying and not base):
        by_lanes()
    elif base:
        step = base.stride.step
        warp.ir.either(base.stride_holds(), lambda: by_rows(base.starts, step), by_lanes)
    else:
        by_rows([access.base_value(warp)] * 2, 0)


@lowers(r"probe\.count\.wmma\..*")
def _matrix(warp: WarpState, i: Instruction) -> None:
    *operands, part, group = i.operands
    real = replace(i, mnemonic=i.mnemonic.removeprefix("probe.count."), operands=tuple(operands))
    access = MemoryOperand.of(real, warp.function, 4)
    height, width, stride = matrix_in_memory(warp, real)
    first = WARP_SIZE * _number(part)
    # An operand is loaded in tiles of eight rows of 16 bytes, and an accumulator row by row.
    tall = min(height, 8) if real.parts[2] in "ab" else 1
    pieces = (divmod(n, tall) for n in range(first, first + WARP_SIZE))
    tiles = ((divmod(tile * min(width, 16), width), row) for tile, row in pieces)
    places = [(band * tall + row, column) for (band, column), row in tiles]
    rows, columns = (warp.ir.vector(numbers, "i64") for numbers in zip(*places, strict=True))
    start = access.base_value(warp).resize(64) + access.offset
    _count(warp, group, access.space, rows * stride + columns + start)


@lowers(r"probe\.count\.cp\..*")
def _bulk_copy(warp: WarpState, i: Instruction) -> None:
    *operands, site, group = i.operands
    real = replace(i, mnemonic=i.mnemonic.removeprefix("probe.count."), operands=tuple(operands))
    numbers = (warp.ir.constant(_number(group)), warp.probe_data)
    warp.call_core("count_bulk_copy", _number(site), *numbers, *pass_copy(warp, real))


def _leading(warp: WarpState, group: Operand, space: Space) -> list[Value]:
    return [warp.probe_data, warp.ir.constant(_number(group)), warp.mask, warp.ir.constant(space)]


def _count(warp: WarpState, group: Operand, space: Space, bases: Value) -> None:
    warp.ir.store(bases.widen(WARP_SIZE), warp.addresses)
    warp.ir.call(f"nbcuda_count_{bases.bits}", [*_leading(warp, group, space), warp.addresses])
