"""Lowers arithmetic and comparisons on half and bfloat16, and `cvt` of the small floats.

A float has more than twice the digits of these formats, so a result that is worked out in float and
rounded again is the correctly rounded one. Only `fma` needs more care.
"""

from collections.abc import Sequence

from nbcuda.engine.lowering.accesses.parts import recut
from nbcuda.engine.lowering.instructions import floats
from nbcuda.engine.lowering.instructions.comparisons import TEST, relation
from nbcuda.engine.lowering.instructions.conversions import SIZED_INTEGER, TO_WHOLE, output_integer
from nbcuda.engine.lowering.instructions.floats import ROUNDING, float_output, flushed
from nbcuda.engine.lowering.instructions.integers import is_signed
from nbcuda.engine.lowering.ir import Value
from nbcuda.engine.lowering.small_floats import FORMATS, FloatFormat, odd_float, odd_sum
from nbcuda.engine.lowering.state import WarpState
from nbcuda.engine.lowering.table import FLOAT, lowers
from nbcuda.engine.ptx import Instruction, Operand

_ONE = r"\.b?f16"
_HALVES = rf"{_ONE}(x2)?"
_FINISH = r"(\.relu|\.satfinite|\.ftz|\.sat)*"


def _format(type: str) -> FloatFormat:
    return FORMATS[type.removesuffix("x2")]


def _codes(warp: WarpState, i: Instruction, operand: Operand) -> list[Value]:
    """Returns the bit patterns of an operand's elements, starting with the low one."""
    form = _format(i.type)
    codes = recut([warp.read(operand, f"b{form.bits * (1 + ('x2' in i.type))}")], form.bits)
    return [form.flush(code) if "ftz" in i.parts and i.opcode != "cvt" else code for code in codes]


def _numbers(warp: WarpState, i: Instruction, operand: Operand) -> list[Value]:
    return [_format(i.type).decode(code, warp.unit.target) for code in _codes(warp, i, operand)]


def _elements(warp: WarpState, i: Instruction, count: int = 3) -> list[tuple[Value, ...]]:
    """Returns the operands for each element of the result."""
    return list(zip(*(_numbers(warp, i, item) for item in i.operands[1 : 1 + count]), strict=True))


def _output(warp: WarpState, i: Instruction, type: str, numbers: Sequence[Value]) -> None:
    form, codes = _format(type), []
    rounding = next((part for part in i.parts if part in ("rz", "rm", "rp")), "rn")
    for x in numbers:
        x = floats.saturated(x) if "sat" in i.parts else x
        x = x.compare("ole", 0).select(0, x) if "relu" in i.parts else x
        code = form.encode(odd_float(x), warp.unit.target, rounding, "satfinite" in i.parts)
        codes.append(form.flush(code) if "ftz" in i.parts and i.opcode != "cvt" else code)
    warp.output(i, recut(codes, form.bits * len(codes))[0])


@lowers(rf"(add|sub|mul)(\.rn)?(\.ftz)?(\.sat)?{_HALVES}", is_long=True)
def _arithmetic(warp: WarpState, i: Instruction) -> None:
    _output(warp, i, i.type, [a.op(f"f{i.opcode}", b) for a, b in _elements(warp, i)])


@lowers(rf"fma\.rn{_FINISH}{_HALVES}", is_long=True)
def _fused(warp: WarpState, i: Instruction) -> None:
    kind = "double" if i.type[0] == "b" else "float"  # The product is exact in this kind.
    widened = ([x.cast("fpext", kind) for x in operands] for operands in _elements(warp, i))
    _output(warp, i, i.type, [odd_sum(a * b, c) for a, b, c in widened])


@lowers(rf"(abs|neg)(\.ftz)?{_HALVES}")
def _sign(warp: WarpState, i: Instruction) -> None:
    codes = _codes(warp, i, i.operands[1])
    changed = [code & 0x7FFF if i.opcode == "abs" else code ^ 0x8000 for code in codes]
    warp.output(i, recut(changed, 16 * len(codes))[0])


@lowers(rf"(min|max)(\.NaN)?(\.xorsign\.abs)?(\.ftz)?{_HALVES}")
def _extreme(warp: WarpState, i: Instruction) -> None:
    _output(warp, i, i.type, [floats.extreme(i, operands) for operands in _elements(warp, i)])


@lowers(rf"(tanh|ex2)\.approx(\.ftz)?{_HALVES}")
def _special_function(warp: WarpState, i: Instruction) -> None:
    is_power = i.opcode == "ex2"
    results = [
        floats.power_of_two(x) if is_power else floats.in_core(warp, "tanh_f32", [x], "float")
        for x in _numbers(warp, i, i.operands[1])
    ]
    _output(warp, i, i.type, results)


def _tests(warp: WarpState, i: Instruction) -> list[Value]:
    if "f16" in i.type:
        pairs = _elements(warp, i, 2)
    else:
        pairs = [tuple(flushed(i, x) for x in warp.inputs(i, i.type, i.type, "pred")[:2])]
    name = relation(i.parts[1], "f32" if "f16" in i.type else i.type)
    tests = [a.compare(name, b) for a, b in pairs]
    if i.opcode == "setp" and len(tests) == 1:
        tests.append(~tests[0])
    others = [warp.read(operand, "pred") for operand in i.operands[3:]]
    return [test.op(i.parts[2], *others) if others else test for test in tests]


@lowers(rf"setp{TEST}{_HALVES}")
def _set_predicate(warp: WarpState, i: Instruction) -> None:
    warp.outputs(i, _tests(warp, i))


@lowers(rf"set{TEST}(({_HALVES}|\.[su](16|32)){_HALVES}|{_ONE}(\.[bsu](16|32|64)|{FLOAT}))")
def _set(warp: WarpState, i: Instruction) -> None:
    tests, target = _tests(warp, i), i.parts[-2]
    if "f16" in target:
        return _output(warp, i, target, [test.cast("uitofp", "float") for test in tests])
    bits = int(target[1:])
    warp.output(i, recut([test.resize(bits // len(tests), True) for test in tests], bits)[0])


@lowers(rf"cvt{ROUNDING}{_FINISH}({_HALVES}{FLOAT}|\.(e4m3|e5m2)x2\.f32)")
def _from_floats(warp: WarpState, i: Instruction) -> None:
    _output(warp, i, i.parts[-2], [flushed(i, x) for x in reversed(warp.inputs(i))])


@lowers(rf"cvt{ROUNDING}(\.sat)?(\.f16{SIZED_INTEGER}|\.bf16\.[su](8|16|32))")
def _from_integer(warp: WarpState, i: Instruction) -> None:
    """Converts through double, which is exact for every integer near a half's range."""
    opcode = "sitofp" if is_signed(i) else "uitofp"
    _output(warp, i, i.parts[-2], [warp.inputs(i)[0].cast(opcode, "double")])


@lowers(rf"cvt{ROUNDING}\.bf16\.[su]64")
def _from_long(warp: WarpState, i: Instruction) -> None:
    """The two halves of the integer are exact as doubles, and their sum is rounded to odd."""
    (a,) = warp.inputs(i)
    high = (a & -(1 << 32)).cast("sitofp" if is_signed(i) else "uitofp", "double")
    _output(warp, i, "bf16", [odd_sum(high, a.resize(32).cast("uitofp", "double"))])


@lowers(rf"cvt({ROUNDING}i?)?{_FINISH}({_ONE}{_ONE}|\.(e4m3|e5m2)x2\.f16x2|\.f16x2\.(e4m3|e5m2)x2)")
def _between(warp: WarpState, i: Instruction) -> None:
    numbers, whole = _numbers(warp, i, i.operands[1]), TO_WHOLE.get(i.parts[1])
    _output(warp, i, i.parts[-2], [x.intrinsic(whole) if whole else x for x in numbers])


@lowers(rf"cvt(\.ftz)?(\.sat)?{FLOAT}{_ONE}")
def _to_float(warp: WarpState, i: Instruction) -> None:
    (x,) = _numbers(warp, i, i.operands[1])
    float_output(warp, i, x.cast("fpext", "float" if "f32" in i.parts else "double"))


@lowers(rf"cvt\.r[nzmp]i(\.sat)?{SIZED_INTEGER}{_ONE}")
def _to_integer(warp: WarpState, i: Instruction) -> None:
    output_integer(warp, i, _numbers(warp, i, i.operands[1])[0])


@lowers(r"cvt\.(rna|rn|rz)(\.satfinite|\.relu)*\.tf32\.f32")
def _to_tensor_float(warp: WarpState, i: Instruction) -> None:
    (x,) = warp.inputs(i)
    x = x.compare("ole", 0).select(0, x) if "relu" in i.parts else x
    size = x.intrinsic("fabs").as_integer()
    half = {"rna": size.like(0x1000), "rn": (size >> 13 & 1) + 0xFFF, "rz": size.like(0)}
    size = size + half[i.parts[1]] & -0x2000
    size = size.intrinsic("umin", 0x7F7FE000) if "satfinite" in i.parts else size
    warp.output(i, x.is_nan().select(0x7FFFE000, size | x.as_integer() & 1 << 31))
