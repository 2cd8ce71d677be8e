"""Affine comparison: finds the lanes for which a test such as `i < n` holds, seldom with vectors.

If `i` is 64 in lane 0 and counts up by one, then 100 is beyond all 32 lanes, so lane 0's `i < 100`
serves for the warp. Only the warp that starts at 96 compares each lane. If both sides are constant
along a row, one comparison always serves the row.
"""

import functools
import operator

from nbcuda.engine.lowering.affine_values import AffineValue
from nbcuda.engine.lowering.ir import Value
from nbcuda.engine.lowering.state import WarpState
from nbcuda.engine.passes.affine import Stride
from nbcuda.engine.ptx import Instruction, Operand
from nbcuda.hardware import WARP_SIZE

_SWAPPED = {"lt": "gt", "le": "ge", "gt": "lt", "ge": "le", "eq": "eq", "ne": "ne"}


def compare_affine(warp: WarpState, i: Instruction, relation: str) -> Value | None:
    """Returns the result of LLVM's `relation` on two operands, or None if they do not suit."""
    operands = i.operands[1:3]
    if i.type not in ("s32", "u32", "b32") or not any(x in warp.strides for x in operands):
        return None
    a, b = (_affine(warp, operand) for operand in operands)
    if not (a and b):
        return None
    if b.stride.step:
        a, b, relation = b, a, relation[:-2] + _SWAPPED[relation[-2:]]
    if a.stride.step not in (0, 1) or b.stride.step:
        return None
    ir, run, is_signed = warp.ir, min(a.run, b.run), relation[0] == "s"
    starts = list(zip(a.starts, b.starts, strict=True))[: WARP_SIZE // run]

    def by_runs() -> list[Value]:
        masks = [x.compare(relation, y).select(x.like((1 << run) - 1), 0) for x, y in starts]
        return [functools.reduce(operator.or_, (mask << n * run for n, mask in enumerate(masks)))]

    def by_lanes() -> list[Value]:
        return [warp.to_bits(a.vector().compare(relation, b.vector()))]

    if not a.stride.step:
        return warp.to_lanes(*by_runs())
    tests = [_is_one_sided(x, y, relation, run) for x, y in starts]
    if not a.stride.is_aligned:  # The values must not wrap round along a run.
        last_start = ir.constant((1 << 32 - is_signed) - run)
        tests += [x.compare("sle" if is_signed else "ule", last_start) for x, _ in starts]
    return warp.to_lanes(*ir.either(functools.reduce(operator.and_, tests), by_runs, by_lanes))


def _affine(warp: WarpState, operand: Operand) -> AffineValue | None:
    if operand not in warp.varying:
        return AffineValue.of(Stride(), [warp.read(operand, "b32")], warp.unit.form.row)
    found = warp.affine_value(operand)
    return found if found and found.starts[0].bits == 32 else None


def _is_one_sided(start: Value, bound: Value, relation: str, lanes: int) -> Value:
    """Tests that `start + lane` has the relation to `bound` for all of the lanes or for none."""
    gap, kind = bound - start, relation[-2:]
    if kind in ("eq", "ne"):
        return gap > lanes - 1
    return (gap - 1 if kind in ("lt", "ge") else gap) > lanes - 2
