"""Lowers barriers (`bar`, `barrier`) and asynchronous copies (`cp.async`)."""

from nbcuda.engine.lowering.accesses.addressing import MemoryOperand, call_helper, loaded_parts
from nbcuda.engine.lowering.instructions.memory import load_parts, store_parts
from nbcuda.engine.lowering.ir import Value
from nbcuda.engine.lowering.state import Unsupported, WarpState
from nbcuda.engine.lowering.table import lowers
from nbcuda.engine.ptx import Immediate, Instruction, Operand, Register
from nbcuda.engine.runtime import abi
from nbcuda.hardware import WARP_SIZE


@lowers(r"(bar|barrier)(\.cta)?\.(sync|arrive)(\.aligned)?")
@lowers(r"(bar|barrier)(\.cta)?\.red\.(popc|and|or)(\.aligned)?\.(u32|pred)")
def _barrier(warp: WarpState, i: Instruction) -> None:
    ir, reduces = warp.ir, "red" in i.parts
    if i.operands == (Immediate(0),):
        warp.call_core("sync", i.site)
        return warp.resume()
    given = (*(i.operands[1:-1] if reduces else i.operands), Immediate(0))
    number, count = (warp.read(operand, "u32").lane(warp.first_lane) for operand in given[:2])
    votes = warp.to_bits(warp.read(i.operands[-1], "pred")) if reduces else ir.constant(0)
    waits = ir.constant("arrive" not in i.parts)
    counts = warp.call_core("barrier", i.site, number, count, votes, waits, result="i64")
    warp.resume()
    arrived, true = (counts >> 32).resize(32), counts.resize(32)
    if "popc" in i.parts:
        warp.output(i, true)
    elif reduces:
        warp.output(i, true.equals(arrived) if "and" in i.parts else true > 0)


def copy_size(i: Instruction) -> int:
    """Returns the bytes that a `cp.async` writes for each lane."""
    if not isinstance(size := i.operands[2], Immediate):
        raise Unsupported("a copy of a computed size")
    return size.value


def _copy_limit(i: Instruction) -> Operand:
    return i.operands[2 : -1 if "L2::cache_hint" in i.parts else None][-1]


def copy_length(warp: WarpState, i: Instruction) -> Value:
    """Returns the bytes that a `cp.async` reads. It writes zeros after them."""
    if isinstance(limit := _copy_limit(i), Register) and limit.bits == 1:
        return warp.read(limit, "pred").select(warp.ir.constant(0), copy_size(i))
    return warp.read(limit, "u32")


@lowers(r"cp\.async\.c[ag]\.shared(::cta)?\.global(\.L2::\w+)*")
def _copy(warp: WarpState, i: Instruction) -> None:
    source, target = MemoryOperand.of_copy(i, warp.function, copy_size(i))
    if _copy_limit(i) == i.operands[2]:
        return store_parts(warp, i, target, load_parts(warp, i, source))
    warp.ir.store(copy_length(warp, i).widen(WARP_SIZE), warp.scratch, abi.RESULT_OFFSET)
    call_helper(warp, "load_prefix", source)
    store_parts(warp, i, target, loaded_parts(warp, "i32", target.size // 4))


@lowers(r"cp\.async(\.bulk)?\.(commit_group|wait_group(\.read)?|wait_all)")
def _nothing_to_wait_for(warp: WarpState, i: Instruction) -> None:
    """Emits nothing, because a copy is complete as soon as it is issued."""
