"""Lowers the tensor cores' instructions: `wmma`, `mma`, `ldmatrix`, `stmatrix` and `movmatrix`.

The core's fragments.h knows which lane holds which element of a fragment.
"""

import re

from nbcuda.engine.lowering.accesses.addressing import MemoryOperand, call_helper, loaded_parts
from nbcuda.engine.lowering.accesses.parts import interleave, recut
from nbcuda.engine.lowering.instructions.shuffle_vote import exchange
from nbcuda.engine.lowering.ir import Value
from nbcuda.engine.lowering.state import WORD_BYTES, WarpState
from nbcuda.engine.lowering.table import lowers
from nbcuda.engine.ptx import Instruction, Operand, items_of
from nbcuda.hardware import WARP_SIZE

_TYPES = ("f16", "bf16", "tf32", "f32", "f64", "s8", "u8", "s4", "u4", "b1", "s32", "e4m3", "e5m2")
_TYPE = rf"\.({'|'.join(_TYPES)})"
_OPTIONS = (
    r"(\.(sync|aligned|row|col|m\d+n\d+k\d+|rn|satfinite|xor|and|popc|global|shared(::cta)?))+"
)
_MOST_WORDS = 32


def _buffer(warp: WarpState) -> Value:
    return warp.buffer("fragments", _MOST_WORDS * WORD_BYTES)


def _sides(i: Instruction, role: str) -> tuple[int, int]:
    """Returns a matrix's rows and columns. B is transposed, so A and B both have k columns."""
    m, n, k = map(int, re.findall(r"\.m(\d+)n(\d+)k(\d+)", i.mnemonic)[0])
    return {"a": (m, k), "b": (n, k)}.get(role, (m, n))


def packed_fragment(type: str, is_accumulator: bool, rows: int, columns: int, words: int) -> int:
    """Returns the core's `Fragment` struct, packed into 64 bits."""
    return _TYPES.index(type) | is_accumulator << 8 | rows << 16 | columns << 32 | words << 48


def _fragment(warp: WarpState, i: Instruction, role: str, type: str, operand: Operand) -> Value:
    words = len(items_of(operand)) * (1 + (type == "f64"))
    return warp.ir.constant(packed_fragment(type, role in "cd", *_sides(i, role), words), "i64")


def _read(warp: WarpState, operand: Operand, type: str) -> list[Value]:
    size = "b64" if type == "f64" else "b32"
    return recut([warp.read(item, size) for item in items_of(operand)], 32)


def _receive(warp: WarpState, i: Instruction, type: str) -> None:
    bits = 64 if type == "f64" else 32
    words = warp.load_words(len(items_of(i.operands[0])) * bits // 32, _buffer(warp))
    warp.outputs(i, recut(words, bits))


@lowers(rf"wmma\.mma{_OPTIONS}({_TYPE}){{2,4}}", varies=True)
@lowers(rf"mma(?!.*m8n8k4\..*f16){_OPTIONS}({_TYPE}){{4}}", varies=True)
def _multiply(warp: WarpState, i: Instruction) -> None:
    types = [part for part in i.parts if part in _TYPES]
    types[1:-1] = types[1:-1] or ["f16", "f16"]
    roles = list(zip("dabc", types, i.operands, strict=True))
    words = [word for _, type, operand in roles[1:] for word in _read(warp, operand, type)]
    warp.store_words(exchange(warp, i, warp.ir.constant(-1), words), _buffer(warp))
    fragments = [_fragment(warp, i, *role) for role in roles]
    options = warp.ir.constant(("satfinite" in i.parts) | ("xor" in i.parts) << 1)
    warp.ir.call("nbcuda_mma", [_buffer(warp), *fragments, options])
    _receive(warp, i, types[0])


def _is_turned(i: Instruction) -> bool:
    """Whether a fragment's columns are the rows in memory."""
    return ("col" in i.parts) != (i.parts[2] == "b")


def _stride(warp: WarpState, i: Instruction) -> Value:
    if i.operands[2:]:
        return warp.read(i.operands[2], "u32").lane(warp.first_lane)
    return warp.ir.constant(_sides(i, i.parts[2])[not _is_turned(i)])


def _element_bits(i: Instruction) -> int:
    return int(re.findall(r"\d+", i.type)[0])


def matrix_shape(i: Instruction) -> tuple[int, int]:
    """Returns how many rows of memory a `wmma` load or store covers, and the bytes in each."""
    sides = _sides(i, i.parts[2])
    return sides[_is_turned(i)], sides[not _is_turned(i)] * _element_bits(i) // 8


def matrix_in_memory(warp: WarpState, i: Instruction) -> tuple[int, int, Value]:
    """Returns `matrix_shape`, followed by the bytes from one row of memory to the next."""
    return *matrix_shape(i), _stride(warp, i).resize(64) * _element_bits(i) >> 3


@lowers(rf"wmma\.(load\.[abc]|store\.d){_OPTIONS}{_TYPE}", varies=True)
def _move_matrix(warp: WarpState, i: Instruction) -> None:
    role, is_store = i.parts[2], "store" in i.parts
    registers, is_turned, stride = i.operands[is_store], _is_turned(i), _stride(warp, i)
    if is_store:
        warp.store_words(_read(warp, registers, i.type), _buffer(warp))
    layout = [_fragment(warp, i, role, i.type, registers), stride, warp.ir.constant(is_turned)]
    access = MemoryOperand.of(i, warp.function, size=4)
    call_helper(warp, f"{i.parts[1]}_matrix", access, data=[_buffer(warp), *layout])
    if not is_store:
        _receive(warp, i, i.type)


def _transposed(matrix: Value) -> Value:
    """Transposes a matrix of 8 × 8 halves, of which each lane holds two."""
    order = (column * 8 + row for row in range(8) for column in range(8))
    return matrix.reinterpret("i16", 64).shuffle(order).reinterpret("i32", WARP_SIZE)


def giving_lanes(warp: WarpState, i: Instruction) -> Value:
    """Returns the lanes of an `ldmatrix` or `stmatrix` that each give the address of one row."""
    count = next(int(part[1]) for part in i.parts if part in ("x1", "x2", "x4"))
    return warp.mask & (1 << 8 * count) - 1


@lowers(r"stmatrix(\.(sync|aligned|m8n8|x[124]|trans|shared(::cta)?))+\.b16")
def _store_rows(warp: WarpState, i: Instruction) -> None:
    matrices = exchange(warp, i, warp.ir.constant(-1), _read(warp, i.operands[1], "b16"))
    warp.store_words(map(_transposed, matrices) if "trans" in i.parts else matrices, warp.scratch)
    access = MemoryOperand.of(i, warp.function, size=16)
    call_helper(warp, "store_16", access, mask=giving_lanes(warp, i))


@lowers(r"ldmatrix(\.(sync|aligned|m8n8|x[124]|trans|shared(::cta)?))+\.b16", varies=True)
def _load_rows(warp: WarpState, i: Instruction) -> None:
    targets, access = items_of(i.operands[0]), MemoryOperand.of(i, warp.function, size=16)
    call_helper(warp, "load_16", access, mask=giving_lanes(warp, i))
    rows = interleave(exchange(warp, i, warp.ir.constant(-1), loaded_parts(warp, "i32", 4)))
    for index, target in enumerate(targets):
        matrix = rows.shuffle(range(index * WARP_SIZE, (index + 1) * WARP_SIZE))
        warp.write(target, _transposed(matrix) if "trans" in i.parts else matrix)


@lowers(r"movmatrix(\.(sync|aligned|m8n8|trans))+\.b16", varies=True)
def _transpose(warp: WarpState, i: Instruction) -> None:
    (matrix,) = exchange(warp, i, warp.ir.constant(-1), [warp.read(i.operands[1], "b32")])
    warp.output(i, _transposed(matrix))
