"""Lowers the copies of the tensor memory accelerator (TMA), and `tensormap`.

The core's bulk_copy.h says what each form of `cp.async.bulk` and `cp.reduce.async.bulk` moves.
"""

import ctypes
from dataclasses import replace

from nbcuda.engine.lowering.accesses.addressing import MemoryOperand, call_helper
from nbcuda.engine.lowering.instructions.memory import load_parts, store_parts
from nbcuda.engine.lowering.ir import Value
from nbcuda.engine.lowering.state import Unsupported, WarpState
from nbcuda.engine.lowering.table import lowers
from nbcuda.engine.ptx import Address, Group, Immediate, Instruction, Operand, items_of
from nbcuda.engine.runtime import abi
from nbcuda.engine.runtime.abi import Reduction, Space, TensorType
from nbcuda.hardware import WARP_SIZE
from nbcuda.hardware.tensor_maps import SWIZZLES

_MODIFIERS = (
    r"(\.(tensor|[1-5]d|tile|im2col(_no_offs)?|global|shared(::cta|::cluster)?"
    r"|mbarrier::complete_tx::bytes|bulk_group|multicast::cluster|L2::cache_hint"
    r"|add|min|max|inc|dec|and|or|xor|noftz))+"
)
_TYPES = {type.name.lower(): type for type in TensorType}
_TYPES |= {"b32": TensorType.U32, "b64": TensorType.U64}
_MAP_SIZE = ctypes.sizeof(abi.TensorMap)
# `tensormap.replace` sets these members of the map. It names an array's element by an operand.
_MEMBERS = {
    "global_address": "address",
    "global_stride": "strides",
    "global_dim": "sizes",
    "box_dim": "box",
    "element_stride": "steps",
    "rank": "rank",
    "elemtype": "type",
    "swizzle_mode": "swizzle",
    "fill_mode": "fills_nan",
    "interleave_layout": "is_im2col",  # The only layout that runs is that of a plain tiled map.
}
# PTX's numbers for these members stand for the values in turn. Its types are not in cuda.h's order.
_PTX_TYPES = "U8 U16 U32 S32 U64 S64 F16 F32 F32_FTZ F64 BF16 TF32 TF32_FTZ"
_CHOICES: dict[str, tuple[int, ...]] = {
    "elemtype": tuple(TensorType[name] for name in _PTX_TYPES.split()),
    "swizzle_mode": SWIZZLES,
    "fill_mode": (False, True),
    "interleave_layout": (False,),
}


def form_of(i: Instruction) -> abi.BulkForm:
    spaces = [part for part in i.parts if part.startswith(("global", "shared"))]
    target, source = (Space.GLOBAL if space == "global" else Space.SHARED for space in spaces)
    rank = next((int(part[0]) for part in i.parts if part[0].isdigit()), 0)
    reduction = next((r for r in Reduction if r.name.lower() in i.parts), Reduction.NONE)
    type, is_multicast = _TYPES.get(i.type, 0), "multicast::cluster" in i.parts
    is_im2col = any(part.startswith("im2col") for part in i.parts)
    return abi.BulkForm(source, target, rank, reduction, type, is_multicast, is_im2col)


def _operand(warp: WarpState, i: Instruction, address: Address, space: Space) -> MemoryOperand:
    alone = MemoryOperand.of(replace(i, operands=(address,)), warp.function, size=1)
    return replace(alone, space=space)


def pass_copy(warp: WarpState, i: Instruction) -> tuple[Value, Value]:
    """Fills in the core's `BulkOperands`, and returns it with the `BulkForm`."""
    form, data = form_of(i), warp.buffer("bulk", ctypes.sizeof(abi.BulkOperands))

    def put(member: str, value: Value, index: int = 0) -> None:
        at = getattr(abi.BulkOperands, member).offset + 8 * WARP_SIZE * index
        warp.ir.store(value.resize(64).widen(WARP_SIZE), data, at)

    places = ("target", form.target), ("source", form.source), ("mbarrier", Space.SHARED)
    for (member, space), address in zip(places, i.addresses, strict=False):
        if isinstance(address.base, Group):
            tensor_map, coordinates = address.base.items
            address, space = Address(tensor_map, 0), Space.GENERIC
            for axis, coordinate in enumerate(items_of(coordinates)):
                put("coordinates", warp.read(coordinate, "s32").resize(64, signed=True), axis)
        place = _operand(warp, i, address, Space(space))
        put(member, place.base_value(warp) + place.offset)
    numbers: list[Operand] = [x for x in i.operands if not isinstance(x, Address)]
    if not form.rank:
        put("size", warp.read(numbers.pop(0), "u32"))
    if "im2col" in i.parts:
        for axis, offset in enumerate(items_of(numbers.pop(0))):
            put("offsets", warp.read(offset, "u16"), axis)
    if form.is_multicast:
        put("ranks", warp.read(numbers[0], "b16"))
    return data, warp.ir.constant(int.from_bytes(form, "little"), "i64")


@lowers(rf"cp(\.reduce)?\.async\.bulk{_MODIFIERS}(\.([bsuf](32|64)|b?f16))?")
def _copy(warp: WarpState, i: Instruction) -> None:
    warp.call_core("bulk_copy", i.site, *pass_copy(warp, i))


@lowers(rf"cp\.async\.bulk\.prefetch(\.L2|{_MODIFIERS})+")
@lowers(r"prefetch(\.(const|param))?\.tensormap")
def _hint(warp: WarpState, i: Instruction) -> None:
    """Emits nothing, because a hint changes no result."""


def map_accesses(warp: WarpState, i: Instruction) -> list[tuple[MemoryOperand, bool]]:
    """Returns the memory that a `tensormap` instruction accesses, and whether it is written."""
    if "cp_fenceproxy" in i.parts:
        spaces = Space.GLOBAL, Space.SHARED
        target, source = (_operand(warp, i, *x) for x in zip(i.addresses, spaces, strict=True))
        return [
            (replace(place, offset=place.offset + at, size=16), place is target)
            for at in range(0, _MAP_SIZE, 16)
            for place in (source, target)
        ]
    name = next(_MEMBERS[part] for part in i.parts if part in _MEMBERS)
    member, kind = getattr(abi.TensorMap, name), dict(abi.TensorMap._fields_)[name]
    size, index = member.size // getattr(kind, "_length_", 1), i.operands[1:-1] or (Immediate(0),)
    if not isinstance(index[0], Immediate) or index[0].value * size >= member.size:
        raise Unsupported("this dimension of a tensor map")
    place = MemoryOperand.of(i, warp.function, size)
    places = [replace(place, offset=place.offset + member.offset + index[0].value * size)]
    if "elemtype" in i.parts:  # A kernel may make a whole map from zeros, so this also tags it.
        places.append(replace(place, offset=place.offset + abi.TensorMap.tag.offset, size=8))
    return [(place, True) for place in places]


@lowers(
    rf"tensormap\.replace\.tile\.({'|'.join(_MEMBERS)})(\.global|\.shared::cta)?\.b1024\.b(32|64)"
)
def _replace(warp: WarpState, i: Instruction) -> None:
    given, member = i.operands[-1], i.parts[3]
    value = warp.read(given, i.type) + (member == "rank")  # PTX counts ranks from 0.
    if choices := _CHOICES.get(member):
        if not isinstance(given, Immediate) or given.value >= len(choices):
            raise Unsupported(f"this `{member}` of a tensor map")
        value = warp.ir.constant(int(choices[given.value]))
    values = value, warp.ir.constant(abi.TENSOR_MAP_TAG, "i64")
    for (place, _), value in zip(map_accesses(warp, i), values, strict=False):
        warp.pass_operands(value.resize(8 * place.size))
        call_helper(warp, f"store_{place.size}", place)


@lowers(
    r"tensormap\.cp_fenceproxy\.global\.shared::cta\.tensormap::generic\.release"
    r"\.(cta|cluster|gpu|sys)\.sync\.aligned"
)
def _copy_map(warp: WarpState, i: Instruction) -> None:
    places = [place for place, _ in map_accesses(warp, i)]
    for source, target in zip(places[::2], places[1::2], strict=True):
        store_parts(warp, i, target, load_parts(warp, i, source))
