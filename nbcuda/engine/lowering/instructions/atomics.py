"""Lowers atomic operations and fences: `atom`, `red`, `membar`, `fence` and `griddepcontrol`."""

from nbcuda.engine.lowering.accesses.addressing import MemoryOperand, call_helper
from nbcuda.engine.lowering.accesses.coalesced_access import check_coalescing
from nbcuda.engine.lowering.instructions.memory import SCOPE
from nbcuda.engine.lowering.ir import Value
from nbcuda.engine.lowering.state import WarpState
from nbcuda.engine.lowering.table import lowers
from nbcuda.engine.ptx import Instruction
from nbcuda.engine.runtime.abi import Space
from nbcuda.hardware import WARP_SIZE

_MODIFIERS = (
    r"(\.(global|shared(::cta|::cluster)?|relaxed|acquire|release|acq_rel|noftz|L2::cache_hint"
    rf"|{SCOPE}))*"
)
_RESTRICTIONS = r"mbarrier_init|sync_restrict::shared::(cta|cluster)(::read)?"
_TYPES = {
    "add": r"([suf](32|64)|b?f16(x2)?)",
    "min": r"([su](32|64)|b?f16(x2)?)",
    "max": r"([su](32|64)|b?f16(x2)?)",
    "inc": "u32",
    "dec": "u32",
    "and": "b(32|64)",
    "or": "b(32|64)",
    "xor": "b(32|64)",
    "exch": "b(32|64)",
    "cas": "b(16|32|64)",
}
_OPERATIONS = "|".join(rf"{name}{_MODIFIERS}\.{types}" for name, types in _TYPES.items())


@lowers(rf"(atom|red){_MODIFIERS}\.({_OPERATIONS})", varies=True)
def _atomic(warp: WarpState, i: Instruction) -> None:
    """Every atomic is sequentially consistent, which is as strong as any order that PTX has."""
    name = next(part for part in i.parts if part in _TYPES)
    given = i.operands[2 if i.opcode == "atom" else 1 :][: 1 + (name == "cas")]
    operands = [warp.read(item, i.type) for item in given]
    is_unsigned = i.type[0] != "f" and name not in ("min", "max")
    name = f"{name}_{i.type}" if "f16" in i.type else "bit_" * (name in ("and", "or", "xor")) + name
    kind = f"u{operands[0].bits}" if is_unsigned or "f16" in i.type else i.type
    helper, access = f"atomic_{name}_{kind}", MemoryOperand.of(i, warp.function)

    def checked() -> None:
        warp.pass_operands(*operands)
        call_helper(warp, helper, access)

    def unchecked(*places: Value) -> None:
        is_count = (name, kind, operands[0].lanes) == ("add", "u32", 0)
        if is_count and warp.unread is not None and warp.unread.issuperset(i.writes):
            warp.ir.call("nbcuda_count_in_shared", [warp.pointer, *places, operands[0]])
        else:
            warp.pass_operands(*operands)
            warp.ir.call(f"nbcuda_shared_{helper}", [warp.pointer, *places, warp.scratch])

    if access.space is Space.SHARED and access.base in warp.varying:
        found = check_coalescing(warp, access, access.offset, access.offset + access.size)
        found.by_bounds(access, unchecked, checked)
    else:
        checked()
    if i.opcode == "atom":
        warp.output(i, warp.ir.load(warp.scratch, 0, operands[0].kind, WARP_SIZE))


@lowers(rf"membar\.(cta|gl|sys)|fence(\.(sc|acq_rel|acquire|release|{SCOPE}|{_RESTRICTIONS}))+")
@lowers(r"(membar|fence)\.proxy\.(alias|async(\.global|\.shared::cta|\.shared::cluster)?)")
@lowers(rf"fence\.proxy\.(tensormap|async)::generic(\.(acquire|release|{SCOPE}|{_RESTRICTIONS}))+")
def _fence(warp: WarpState, i: Instruction) -> None:
    # A cluster runs on one host thread, so its own fence needs only to stop the compiler.
    is_local = not {"cta", "cluster"}.isdisjoint(i.parts)
    warp.ir.emit('fence syncscope("singlethread") seq_cst' if is_local else "fence seq_cst")


@lowers(r"griddepcontrol\.(wait|launch_dependents)")
def _grid_dependency(warp: WarpState, i: Instruction) -> None:
    """Emits nothing, because a grid starts only when the one before it has ended."""
