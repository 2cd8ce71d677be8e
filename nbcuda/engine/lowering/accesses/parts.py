"""Conversions between data in memory and its parts, of which each lane has the same number.

An access of 8, 16 or 32 bits has one part. A wider one, such as a `float4`, has one for each word.
"""

import functools
import operator

from nbcuda.engine.lowering.ir import Value, concatenate
from nbcuda.hardware import WARP_SIZE


def recut(values: list[Value], bits: int) -> list[Value]:
    """Returns the same bytes as values of another width."""
    width = values[0].bits
    if bits <= width:
        return [(value >> at).resize(bits) for value in values for at in range(0, width, bits)]
    count = bits // width
    shifted = [value.resize(bits) << index % count * width for index, value in enumerate(values)]
    groups = (shifted[at : at + count] for at in range(0, len(values), count))
    return [functools.reduce(operator.or_, group) for group in groups]


def separate(memory: Value, count: int) -> list[Value]:
    """Splits data that is in memory's order into one vector for each part."""
    return [memory.shuffle(range(part, memory.lanes, count)) for part in range(count)]


def interleave(parts: list[Value]) -> Value:
    """Joins one vector for each part into memory's order, which undoes `separate`."""
    joined = concatenate([part.widen(WARP_SIZE) for part in parts])
    order = (n * WARP_SIZE + lane for lane in range(WARP_SIZE) for n in range(len(parts)))
    return joined.shuffle(order)
