"""Lowers loads and stores (`ld`, `ldu`, `st`), and hints such as `prefetch` and `nanosleep`.

A global or shared access takes the affine or the coalesced path if its test passes at run time, and
otherwise calls the core. The accesses of a basic block at constant offsets from one register, such
as `p[0]` and `p[1]`, share one test.
"""

from nbcuda.engine.lowering.accesses import local_access as local
from nbcuda.engine.lowering.accesses.addressing import (
    MemoryOperand,
    call_helper,
    call_helper_rarely,
    loaded_parts,
)
from nbcuda.engine.lowering.accesses.affine_access import AffineAccess
from nbcuda.engine.lowering.accesses.coalesced_access import CoalescedAccess, check_coalescing
from nbcuda.engine.lowering.accesses.parts import interleave, recut
from nbcuda.engine.lowering.ir import Value
from nbcuda.engine.lowering.state import WarpState
from nbcuda.engine.lowering.table import lowers
from nbcuda.engine.ptx import Effect, Function, Instruction, Operand, Symbol, items_of, type_size
from nbcuda.engine.runtime.abi import Space
from nbcuda.hardware import WARP_SIZE

SCOPE = r"cta|cluster|gpu|sys"
_MODIFIERS = (
    rf"(\.(global|shared(::cta|::cluster)?|const|local|param(::entry|::func)?|{SCOPE}"
    r"|weak|volatile|relaxed|acquire|release|nc|ca|cg|cs|lu|cv|wb|wt|L[12]::\w+|mmio|v2|v4|v8))*"
)
_TYPE = r"\.([bsu](8|16|32|64)|b128|f32|f64)"


def test_range(
    warp: WarpState, access: MemoryOperand, low: int, high: int
) -> AffineAccess | CoalescedAccess:
    """Tests the bytes from `low` to `high` past each lane's address, in the way that suits it."""
    if (affine := access.affine_base(warp)) and AffineAccess.suits(affine, access):
        return AffineAccess.test(warp, affine, access, low, high)
    return check_coalescing(warp, access, low, high)


def _test_access(
    warp: WarpState, i: Instruction, access: MemoryOperand
) -> AffineAccess | CoalescedAccess:
    groups = warp.once("groups", lambda: _access_groups(warp))
    offsets = groups.get(i, [access.offset])
    low, high = min(offsets), max(offsets) + access.size

    def test() -> AffineAccess | CoalescedAccess:
        return test_range(warp, access, low, high)

    return warp.once((id(offsets), warp.mask), test) if i in groups else test()


def _access_groups(warp: WarpState) -> dict[Instruction, list[int]]:
    """Maps each access of the basic block to the offsets of all that can share its test."""
    versions: dict[Operand, int] = {}
    by_key: dict[object, list[int]] = {}
    groups = {}
    for position, i in enumerate(warp.instructions):
        if i.has(Effect.PER_THREAD) and not i.has(Effect.ATOMIC):
            a = MemoryOperand.of(i, warp.function)
            key = a.base, versions.get(a.base), a.space, a.size, a.offset % a.size
            groups[i] = by_key.setdefault(key, [])
            groups[i].append(a.offset)
        versions.update(dict.fromkeys(i.writes, position))
    return groups


def _is_private(i: Instruction, function: Function) -> bool:
    """Whether an access may be to local memory, where each lane has its own data at an address."""
    return MemoryOperand.of(i, function).space in (Space.LOCAL, Space.GENERIC)


@lowers(rf"(ld|ldu){_MODIFIERS}{_TYPE}", varies=_is_private, is_long=True)
def _load(warp: WarpState, i: Instruction) -> None:
    access = MemoryOperand.of(i, warp.function)
    values = recut(load_parts(warp, i, access), 8 * type_size(i.type))
    warp.outputs(i, values, signed=i.type[0] == "s")
    if "acquire" in i.parts or _needs_fence(warp, access):
        warp.ir.emit("fence acquire")


def _needs_fence(warp: WarpState, access: MemoryOperand) -> bool:
    """Whether a volatile or relaxed access needs a fence, to keep its place among the others.

    Much CUDA code polls a volatile flag and then reads the data with no fence between. That works
    on a GPU, and the sanitizer accepts it, but an Arm core could read the data first. Only global
    memory is shared between host threads.
    """
    is_shared_by_blocks = access.space in (Space.GLOBAL, Space.GENERIC)
    return access.is_ordered and is_shared_by_blocks and warp.unit.target.is_weakly_ordered


def load_parts(warp: WarpState, i: Instruction, access: MemoryOperand) -> list[Value]:
    ir, (kind, count) = warp.ir, access.shape
    if isinstance(access.base, Symbol) and access.base.variable.space == "kernel_param":
        variable = access.base.variable
        if 0 <= access.offset <= variable.size - access.size:
            params, at = warp.field("params", "i8*"), warp.param_offsets[variable] + access.offset
            return recut([ir.load(params, at, f"i{8 * access.size}", constant=True)], int(kind[1:]))

    lanes = WARP_SIZE if access.base in warp.varying or _is_private(i, warp.function) else 0

    def in_core(found: AffineAccess | CoalescedAccess | None = None) -> list[Value]:
        _move_in_core(warp, "load", access, found)
        parts = loaded_parts(warp, kind, count)
        return parts if lanes else [part.lane(warp.first_lane) for part in parts]

    if access.space is not Space.LOCAL:
        found = _test_access(warp, i, access)

        def widened() -> list[Value]:
            return [part.widen(lanes) for part in found.load(access)]

        return ir.either(found.can_load, widened, lambda: in_core(found))
    if access.base in warp.varying:
        return in_core()
    if local.is_inside_its_variable(access):
        return local.load(warp, access)
    return ir.either(local.test(warp, access), lambda: local.load(warp, access), in_core)


def _move_in_core(
    warp: WarpState, name: str, access: MemoryOperand, found: AffineAccess | CoalescedAccess | None
) -> None:
    helper = f"{name}_{access.size}"
    if isinstance(found, CoalescedAccess):
        unchecked = f"nbcuda_{name}_unchecked_{access.size}"
        found.by_bounds(
            access,
            lambda *places: warp.ir.call(unchecked, [*places, warp.scratch]),
            lambda: call_helper(warp, helper, access),
        )
    elif found and access.space is not Space.GENERIC and (base := access.affine_base(warp)):
        call_helper_rarely(warp, helper, access, base)
    else:
        call_helper(warp, helper, access)


@lowers(rf"st{_MODIFIERS}{_TYPE}", is_long=True)
def _store(warp: WarpState, i: Instruction) -> None:
    access = MemoryOperand.of(i, warp.function)
    values = [warp.read(item, i.type).as_integer() for item in items_of(i.operands[1])]
    if "release" in i.parts or _needs_fence(warp, access):
        warp.ir.emit("fence release")
    _keep_step(warp, i)
    store_parts(warp, i, access, recut(values, 8 * min(access.size, 4)))
    _keep_step(warp, i)


def _keep_step(warp: WarpState, i: Instruction) -> None:
    """Keeps warp splits in step at a volatile store, as warp-synchronous code expects."""
    if "volatile" in i.parts:
        elsewhere = warp.field("alive", "i32") & ~warp.field("owned", "i32")
        with warp.ir.rarely(~elsewhere.equals(0)):
            warp.ir.call("nbcuda_keep_step", [warp.pointer, warp.site])


def store_parts(warp: WarpState, i: Instruction, access: MemoryOperand, parts: list[Value]) -> None:
    ir = warp.ir

    def in_core(found: AffineAccess | CoalescedAccess | None = None) -> None:
        ir.store(interleave(parts), warp.scratch)
        _move_in_core(warp, "store", access, found)

    if access.space is not Space.LOCAL:
        found = _test_access(warp, i, access)
        ir.either(found.can_store, lambda: found.store(access, parts), lambda: in_core(found))
    elif access.base in warp.varying:
        in_core()
    elif local.is_inside_its_variable(access):
        local.store(warp, access, parts)
    else:
        ir.either(local.test(warp, access), lambda: local.store(warp, access, parts), in_core)


@lowers(r"(prefetch|prefetchu|applypriority|discard)(\.(global|local))?\.L[12](::\w+)?")
@lowers(r"nanosleep\.u32|pmevent(\.mask)?")
def _hint(warp: WarpState, i: Instruction) -> None:
    """Emits nothing, because a hint changes no result."""


@lowers(r"createpolicy(\.(fractional|range|global|cvt|L2(::\w+)?))+\.b64")
def _cache_policy(warp: WarpState, i: Instruction) -> None:
    warp.output(i, warp.ir.constant(0))
