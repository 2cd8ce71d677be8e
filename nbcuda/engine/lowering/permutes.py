"""Moves across lanes, for which LLVM has no portable instruction, or makes slow code."""

import functools
import operator

from nbcuda.engine.lowering.ir import Value, concatenate, pieces
from nbcuda.engine.runtime.processor import Target


def permute(target: Target, values: Value, indices: Value) -> Value:
    """Returns `values[indices % target.permute_lanes]`, for lanes of at most 32 bits."""
    ir, lanes = values.builder, values.lanes
    if target.permute_intrinsic:
        picked = ir.call(target.permute_intrinsic, [values.resize(32), indices], "i32", lanes)
        return picked.resize(values.bits)
    wrapped = indices & lanes - 1
    if target.byte_table_intrinsic:
        return _look_up_bytes(target, values.resize(32), wrapped).resize(values.bits)
    return ir.collect([values.lane(wrapped.lane(n)) for n in range(lanes)])


def _look_up_bytes(target: Target, values: Value, indices: Value) -> Value:
    """Permutes through a table of bytes. Lane 2, for example, is the bytes 8, 9, 10 and 11."""
    ir, size = values.builder, 4 * target.register_lanes
    table = pieces(values.reinterpret("i8", values.size), size)
    wanted = pieces((indices * 0x04040404 + 0x03020100).reinterpret("i8", indices.size), size)
    found = [ir.call(target.byte_table_intrinsic, [*table, each], "i8", size) for each in wanted]
    return concatenate(found).reinterpret("i32", values.lanes)


def permute_warp(target: Target, values: Value, indices: Value) -> Value:
    """Returns `values[indices]` for a whole warp. The indices must be below 32."""
    lanes = target.permute_lanes
    first, *others = pieces(values, lanes)
    results = []
    for wanted in pieces(indices, lanes):
        result = permute(target, first, wanted)
        for number, source in enumerate(others, 1):
            result = (wanted < number * lanes).select(result, permute(target, source, wanted))
        results.append(result)
    return concatenate(results)


def sign_mask(target: Target, predicate: Value) -> Value:
    """Packs a predicate into a mask, one register at a time.

    The empty assembly keeps LLVM from merging the registers first, with shuffles that take longer.
    """
    ir, lanes, masks = predicate.builder, target.register_lanes, []
    for number, piece in enumerate(pieces(predicate.resize(32, signed=True).as_float(), lanes)):
        signs = ir.call(target.sign_mask_intrinsic, [piece], "i32")
        masks.append(ir.value(f'call i32 asm "", "=r,0"({signs})', "i32") << number * lanes)
    return functools.reduce(operator.or_, masks)
