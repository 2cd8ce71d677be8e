"""Lowers comparisons and selections: `setp`, `set`, `selp` and `slct`."""

import operator

from nbcuda.engine.lowering.affine_comparison import compare_affine
from nbcuda.engine.lowering.instructions.floats import flushed
from nbcuda.engine.lowering.ir import Value
from nbcuda.engine.lowering.state import WarpState
from nbcuda.engine.lowering.table import lowers
from nbcuda.engine.ptx import Instruction, items_of

_TYPE = r"\.([bsu](16|32|64)|f32|f64)"
TEST = r"\.((eq|ne|lt|le|gt|ge)u?|lo|ls|hi|hs|num|nan)(\.(and|or|xor))?(\.ftz)?"
_NAMED = {"lo": "ult", "ls": "ule", "hi": "ugt", "hs": "uge", "num": "ord", "nan": "uno"}


def relation(name: str, type: str) -> str:
    """Returns LLVM's predicate for a PTX comparison of a type."""
    if name in _NAMED:
        return _NAMED[name]
    if type[0] == "f":
        return f"u{name[:2]}" if name.endswith("u") else f"o{name}"
    return name if name in ("eq", "ne") else type[0] + name


def _tests(warp: WarpState, i: Instruction) -> list[Value]:
    """Returns the comparison and its opposite, each combined with any third operand."""
    name, others = relation(i.parts[1], i.type), [warp.read(x, "pred") for x in i.operands[3:]]
    if not (holds := compare_affine(warp, i, name)):
        a, b = (flushed(i, warp.read(operand, i.type)) for operand in i.operands[1:3])
        holds = a.compare(name, b)
    tests = [holds, warp.combine(operator.invert, holds)][: len(items_of(i.operands[0]))]
    if others:
        return [warp.combine(lambda x, y: x.op(i.parts[2], y), test, *others) for test in tests]
    return tests


@lowers(rf"setp{TEST}{_TYPE}")
def _set_predicate(warp: WarpState, i: Instruction) -> None:
    warp.outputs(i, _tests(warp, i))


@lowers(rf"set{TEST}\.[suf]32{_TYPE}")
def _set(warp: WarpState, i: Instruction) -> None:
    true = warp.ir.constant(1, "float") if i.parts[-2] == "f32" else warp.ir.constant(-1)
    warp.output(i, _tests(warp, i)[0].select(true, 0))


@lowers(rf"selp{_TYPE}")
def _select(warp: WarpState, i: Instruction) -> None:
    a, b, condition = warp.inputs(i, i.type, i.type, "pred")
    warp.output(i, condition.select(a, b))


@lowers(rf"slct(\.ftz)?{_TYPE}\.[sf]32")
def _select_by_sign(warp: WarpState, i: Instruction) -> None:
    a, b, c = warp.inputs(i, i.parts[-2], i.parts[-2])
    warp.output(i, flushed(i, c).compare(relation("ge", i.type), 0).select(a, b))
