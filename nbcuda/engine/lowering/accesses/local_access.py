"""Local access: the inline path for local memory at an address that all lanes share.

Local memory is interleaved by lanes, as on a GPU, so the word at one address is one vector.
A call's arguments and results are in local memory too, and most of a `-G` build moves those.
"""

from nbcuda.engine.lowering.accesses.addressing import MemoryOperand
from nbcuda.engine.lowering.ir import Value
from nbcuda.engine.lowering.state import WORD_BYTES, WarpState
from nbcuda.engine.ptx import Symbol
from nbcuda.hardware import WARP_SIZE

_VARIABLE_ALIGN = 16  # `layout.Frame` aligns each variable to at least this many bytes.


def is_inside_its_variable(access: MemoryOperand) -> bool:
    """Whether an access is known to be valid before the kernel runs, and so needs no test."""
    if not isinstance(access.base, Symbol) or access.base.variable.space not in ("param", "local"):
        return False
    is_aligned = access.offset % access.size == 0 and access.size <= _VARIABLE_ALIGN
    return is_aligned and 0 <= access.offset <= access.base.variable.size - access.size


def test(warp: WarpState, access: MemoryOperand) -> Value:
    """Returns whether the access is aligned and inside the thread's frames."""
    base = access.base_value(warp)
    address = base.resize(64) + access.offset
    end, reach = warp.frame_start + warp.frame.size, access.size
    if isinstance(access.base, Symbol) and access.base.variable.space == "param":
        # A call's arguments lie past the frame's end.
        end = base + access.base.variable.size
    return (address < end) & ~(end - address < reach) & (address & access.size - 1).equals(0)


def load(warp: WarpState, access: MemoryOperand) -> list[Value]:
    (kind, count), (words, shift) = access.shape, _place(warp, access)
    return [(word >> shift).resize(int(kind[1:])) for word in warp.load_words(count, words)]


def store(warp: WarpState, access: MemoryOperand, parts: list[Value]) -> None:
    def blend(words: Value, shift: Value, mask: Value, *parts: Value) -> None:
        ir, active = words.builder, warp.lanes_of(mask, range(WARP_SIZE))
        for index, part in enumerate(parts):
            old = ir.load(words, WORD_BYTES * index, "i32", WARP_SIZE)
            if part.bits < 32:
                part = old & ~(part.like(-1).resize(32) << shift) | part.resize(32) << shift
            ir.store(active.select(part, old), words, WORD_BYTES * index)

    given = [*_place(warp, access), warp.mask, *parts]
    if isinstance(access.base, Symbol) and access.base.variable.space == "param":
        # Beside the call that takes the argument, one more costs little, and is far less code.
        warp.ir.call_shared(f"pass {', '.join(part.type for part in parts)}", given, blend)
    else:
        blend(*given)


def _place(warp: WarpState, access: MemoryOperand) -> tuple[Value, Value]:
    """Returns the host address of the lanes' words, and the access's bit offset in a word."""
    address = access.base_value(warp).resize(64) + access.offset
    if access.size >= 4:
        return warp.field("local", "i64") + address * WARP_SIZE, warp.ir.constant(0)
    words = warp.field("local", "i64") + (address >> 2) * WORD_BYTES
    return words, (address & 3).resize(32) << 3
