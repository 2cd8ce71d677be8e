"""Affine comparison: finds the lanes for which a test such as `i < n` holds, seldom with vectors.

If `i` is 96 in lane 0 and counts up by one, then `i < 100` holds in the first four lanes, and so
the mask is 0b1111. If both sides are constant along a row, one comparison serves the row.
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
        if a.stride.step:
            masks = [_counting_mask(x, y, relation, run) for x, y in starts]
        else:
            masks = [x.compare(relation, y).select(x.like((1 << run) - 1), 0) for x, y in starts]
        return [functools.reduce(operator.or_, (mask << n * run for n, mask in enumerate(masks)))]

    def by_lanes() -> list[Value]:
        return [warp.to_bits(a.vector().compare(relation, b.vector()))]

    if not a.stride.step or a.stride.is_aligned:  # Only other values may wrap round along a run.
        return warp.to_lanes(*by_runs())
    last_start = ir.constant((1 << 32 - is_signed) - run)
    tests = [x.compare("sle" if is_signed else "ule", last_start) for x, _ in starts]
    return warp.to_lanes(*ir.either(functools.reduce(operator.and_, tests), by_runs, by_lanes))


def _affine(warp: WarpState, operand: Operand) -> AffineValue | None:
    if operand not in warp.varying:
        return AffineValue.of(Stride(), [warp.read(operand, "b32")], warp.unit.form.row)
    found = warp.affine_value(operand)
    return found if found and found.starts[0].bits == 32 else None


def _counting_mask(start: Value, bound: Value, relation: str, lanes: int) -> Value:
    """Returns a bit for each of the lanes in which `start + lane` has the relation to `bound`."""
    kind, is_signed = relation[-2:], relation[0] == "s"
    if kind in ("eq", "ne"):
        gap = bound - start
        mask = (gap < lanes).select(gap.like(1) << (gap & lanes - 1), 0)
    else:
        gap = bound.resize(64, is_signed) - start.resize(64, is_signed) + (kind in ("le", "gt"))
        mask = _lowest_bits(gap, lanes)
    return mask if kind in ("eq", "lt", "le") else mask ^ (1 << lanes) - 1


def _lowest_bits(count: Value, lanes: int) -> Value:
    """Returns a mask with `count` bits, which may be negative or more than `lanes`."""
    ir = count.builder

    def clamped() -> list[Value]:
        length = count.intrinsic("smax", 0).intrinsic("smin", lanes)
        return [((count.like(1) << length) - 1).resize(32)]

    def some() -> list[Value]:
        whole = [ir.constant((1 << lanes) - 1)]
        return ir.either(count > lanes - 1, lambda: whole, clamped, expected=False)

    if count.is_hoisted or lanes < WARP_SIZE:
        return clamped()[0]
    # With branches, LLVM takes a warp that has all lanes or none straight to where it goes.
    return ir.either(count.compare("sgt", 0), some, lambda: [ir.constant(0)], expected=False)[0]
