"""Lowers `tex`, `suld` and `sust` to calls to the core's textures.cpp."""

from nbcuda.engine.lowering.accesses.parts import recut
from nbcuda.engine.lowering.ir import Value
from nbcuda.engine.lowering.state import WORD_BYTES, Unsupported, WarpState
from nbcuda.engine.lowering.table import lowers
from nbcuda.engine.ptx import Address, Group, Instruction, items_of, type_size
from nbcuda.hardware import WARP_SIZE

# The coordinates and the values start at these words of the core's `TextureOperands`.
_COORDINATES, _VALUES, _END = 2, 6, 10
_OUTSIDE = {"trap": 0, "clamp": 1, "zero": 3}


def _operands(warp: WarpState, i: Instruction, shape: str, has_whole: bool) -> tuple[Value, Value]:
    """Returns the core's `TextureOperands`, with object and coordinates, and its `Geometry`."""
    data = warp.buffer("texture", _END * WORD_BYTES)
    match i.addresses:
        case [Address(Group([handle, coordinates]))] if len(i.operands) == 2:
            warp.ir.store(warp.read(handle, "b64").widen(WARP_SIZE), data)
        case _:
            raise Unsupported("this form of texture fetch")
    warp.store_words((warp.read(item, "b32") for item in items_of(coordinates)), data, _COORDINATES)
    is_cube = shape.endswith("cube")
    dimensions = 2 if is_cube else int(shape[-2])
    geometry = dimensions | shape.startswith("a") << 8 | is_cube << 16 | has_whole << 24
    return data, warp.ir.constant(geometry)


@lowers(r"tex\.(a?[12]d|3d|a?cube)\.v4\.[suf]32\.[sf]32", varies=True)
def _fetch(warp: WarpState, i: Instruction) -> None:
    data, geometry = _operands(warp, i, i.parts[1], has_whole=i.type == "s32")
    warp.call_core("texture", i.site, data, geometry)
    warp.outputs(i, warp.load_words(4, data, _VALUES))


@lowers(r"(suld|sust)\.b\.(a?[12]d|3d)(\.(v2|v4|trap|clamp|zero))+\.b(8|16|32|64)", varies=True)
def _surface(warp: WarpState, i: Instruction) -> None:
    data, geometry = _operands(warp, i, i.parts[2], has_whole=True)
    stores, bits = i.opcode == "sust", 8 * type_size(i.type)
    registers = items_of(i.operands[stores])
    size = len(registers) * bits // 8
    if stores:
        words = recut([warp.read(item, i.type) for item in registers], 8 * min(size, 4))
        warp.store_words((word.resize(32) for word in words), data, _VALUES)
    mode = next(_OUTSIDE[part] for part in i.parts if part in _OUTSIDE)
    warp.call_core("surface", i.site, data, geometry, *map(warp.ir.constant, (size, mode, stores)))
    if not stores:
        warp.outputs(i, recut(warp.load_words(max(1, size // 4), data, _VALUES), bits))
