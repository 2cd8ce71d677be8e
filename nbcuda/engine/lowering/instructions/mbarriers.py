"""Lowers `mbarrier`, and `st.async` and `red.async`, which count their bytes on one."""

from dataclasses import replace

from nbcuda.engine.lowering.accesses.addressing import MemoryOperand, call_helper
from nbcuda.engine.lowering.ir import Value
from nbcuda.engine.lowering.state import WarpState
from nbcuda.engine.lowering.table import lowers, rule_for
from nbcuda.engine.ptx import Immediate, Instruction, Operand
from nbcuda.engine.runtime import abi
from nbcuda.hardware import WARP_SIZE

_MODIFIERS = r"(\.(release|acquire|relaxed|cta|cluster|shared(::cta|::cluster)?))*"
_COMPLETES = "mbarrier::complete_tx::bytes"
_NONE, _ONE = Immediate(0), Immediate(1)


def mbarrier_of(warp: WarpState, i: Instruction) -> MemoryOperand:
    """Returns the mbarrier that an instruction names, which is its last address."""
    return MemoryOperand.of(replace(i, operands=(i.addresses[-1],)), warp.function, size=8)


def _update(warp: WarpState, i: Instruction, *counts: Operand, drops: bool = False) -> None:
    """The counts are of arrivals, of bytes to expect, and of bytes that have come."""
    warp.pass_operands(*(warp.read(count, "u32") for count in counts))
    data = [warp.scratch, warp.ir.constant(drops)]
    call_helper(warp, "mbarrier_update", mbarrier_of(warp, i), data=data)


@lowers(rf"mbarrier\.(init|inval){_MODIFIERS}\.b64")
def _initialise(warp: WarpState, i: Instruction) -> None:
    warp.pass_operands(warp.read((*i.operands, _NONE)[1], "u32"))
    data = [warp.scratch, warp.ir.constant("inval" in i.parts)]
    call_helper(warp, "mbarrier_init", mbarrier_of(warp, i), data=data)


@lowers(
    rf"mbarrier\.arrive(_drop)?{_MODIFIERS}(\.noComplete|\.expect_tx)?{_MODIFIERS}\.b64",
    varies=True,
)
def _arrive(warp: WarpState, i: Instruction) -> None:
    given = (*i.operands, _ONE)[2]
    counts = (_ONE, given) if "expect_tx" in i.parts else (given, _NONE)
    _update(warp, i, *counts, _NONE, drops="arrive_drop" in i.parts)
    warp.output(i, warp.ir.load(warp.scratch, abi.RESULT_OFFSET, "i64", WARP_SIZE))


@lowers(rf"cp\.async\.mbarrier\.arrive(\.noinc)?{_MODIFIERS}\.b64")
def _arrive_after_copies(warp: WarpState, i: Instruction) -> None:
    """The copies are complete already. Without `.noinc`, the arrival only undoes an increment."""
    _update(warp, i, Immediate("noinc" in i.parts), _NONE, _NONE)


@lowers(rf"mbarrier\.(expect_tx|complete_tx){_MODIFIERS}\.b64")
def _count_bytes(warp: WarpState, i: Instruction) -> None:
    counts = (i.operands[1], _NONE) if "expect_tx" in i.parts else (_NONE, i.operands[1])
    _update(warp, i, _NONE, *counts)


@lowers(rf"mbarrier\.(test_wait|try_wait){_MODIFIERS}(\.parity)?{_MODIFIERS}\.b64", varies=True)
def _test(warp: WarpState, i: Instruction) -> None:
    """`try_wait` may give up at any time, and here does so at once."""
    given = warp.read(i.operands[2], "b64")
    warp.pass_operands((given if "parity" in i.parts else given >> 63).resize(32))
    call_helper(warp, "mbarrier_test", mbarrier_of(warp, i))
    warp.output(i, warp.to_lanes(passed_lanes(warp)))


def passed_lanes(warp: WarpState) -> Value:
    """Returns the mask of the lanes for which the test just made has passed."""
    return warp.ir.load(warp.scratch, abi.RESULT_OFFSET, "i32")


@lowers(r"mbarrier\.pending_count\.b64")
def _pending(warp: WarpState, i: Instruction) -> None:
    warp.output(i, warp.inputs(i)[0].resize(32))


def without_mbarrier(i: Instruction) -> Instruction:
    """Returns the plain `st` or `red` that an asynchronous one makes."""
    parts = (part for part in i.parts if part not in ("async", _COMPLETES))
    return i.derive(".".join(parts), *i.operands[:2])


@lowers(rf"(st|red)\.async(\.weak)?{_MODIFIERS}\.{_COMPLETES}(\.\w+)+")
def _store_and_count(warp: WarpState, i: Instruction) -> None:
    plain = without_mbarrier(i)
    rule_for(plain).lower(warp, plain)
    _update(warp, i, _NONE, _NONE, Immediate(MemoryOperand.of(plain, warp.function).size))
