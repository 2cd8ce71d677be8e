"""Lowers float and double arithmetic: `add`, `fma`, `div`, `sqrt`, `ex2`, `sin`, `min`, etc.

No operation is fused with another or reordered.
"""

import math
from collections.abc import Sequence

from nbcuda.engine.lowering.ir import Value, concatenate, pieces
from nbcuda.engine.lowering.state import WarpState
from nbcuda.engine.lowering.table import FLOAT, lowers
from nbcuda.engine.ptx import Instruction
from nbcuda.engine.runtime import abi
from nbcuda.hardware import WARP_SIZE

ROUNDING = r"\.r[nzmp]"
_DIRECTED = {"rm": 1, "rp": 2, "rz": 3}  # The core's set_rounding takes these numbers.
_ROUNDER = 1.5 * 2**23  # A sum with this has the nearest integer in its low bits.
_SMALLEST_NORMAL = {32: 2.0**-126, 64: 2.0**-1022}


def directed_rounding(i: Instruction) -> int:
    return next((mode for name, mode in _DIRECTED.items() if name in i.parts), 0)


def flushed(i: Instruction, value: Value) -> Value:
    """Turns a subnormal float into a zero of its sign, if the instruction has `.ftz`."""
    return _flush(value) if "ftz" in i.parts and value.kind == "float" else value


def _flush(value: Value) -> Value:
    tiny = value.intrinsic("fabs") < _SMALLEST_NORMAL[value.bits]
    return tiny.select(value.like(0).intrinsic("copysign", value), value)


def float_inputs(warp: WarpState, i: Instruction) -> list[Value]:
    return [flushed(i, value) for value in warp.inputs(i)]


def saturated(value: Value) -> Value:
    value = (value > 0).select(value, 0)  # NaN also becomes 0.
    return (value < 1).select(value, 1)


def float_output(warp: WarpState, i: Instruction, value: Value) -> None:
    warp.output(i, flushed(i, saturated(value) if "sat" in i.parts else value))


def in_core(
    warp: WarpState, name: str, operands: list[Value], kind: str, rounding: int = 0
) -> Value:
    """Calls one of the functions in the core's math.cpp."""
    warp.pass_operands(*operands)
    warp.ir.call(f"nbcuda_{name}", [warp.scratch, warp.ir.constant(rounding)])
    return warp.ir.load(warp.scratch, abi.RESULT_OFFSET, kind, max(v.lanes for v in operands))


@lowers(rf"(add|sub|mul)({ROUNDING})?(\.ftz)?(\.sat)?{FLOAT}")
@lowers(rf"(fma|mad|div|rcp|sqrt){ROUNDING}(\.ftz)?(\.sat)?{FLOAT}")
@lowers(r"(div\.full|rcp\.approx|sqrt\.approx)(\.ftz)?\.f32")
def _arithmetic(warp: WarpState, i: Instruction) -> None:
    name, operands = {"mad": "fma", "rcp": "div"}.get(i.opcode, i.opcode), float_inputs(warp, i)
    if i.opcode == "rcp":
        operands.insert(0, operands[0].like(1))
    first, *rest = operands
    rounding = directed_rounding(i)
    if not rounding and name in ("fma", "sqrt"):
        result = first.intrinsic(name, *rest)
    elif not rounding:
        result = first.op(f"f{name}", *rest)
    elif (name, i.type) == ("fma", "f32") and warp.unit.target.rounding_fma_intrinsic:
        result = _directed_fma(warp, operands, rounding)
    elif (name, i.type) == ("fma", "f32") and "rm" in i.parts:
        result = _fma_rounded_down(warp, *operands)
    else:
        result = in_core(warp, f"{name}_{i.type}", operands, first.kind, rounding)
    float_output(warp, i, result)


def _directed_fma(warp: WarpState, operands: list[Value], rounding: int) -> Value:
    """Emits an `fma` with its own rounding mode inline, because every `expf` has one."""
    mode = warp.ir.constant(8 | rounding)  # Adding 8 suppresses exceptions.
    name, lanes = warp.unit.target.rounding_fma_intrinsic, warp.unit.target.register_lanes
    runs = zip(*(pieces(value.widen(WARP_SIZE), lanes) for value in operands), strict=True)
    result = concatenate([warp.ir.call(name, [*run, mode], "float", lanes) for run in runs])
    return result if any(value.lanes for value in operands) else result.lane(0)


def _fma_rounded_down(warp: WarpState, a: Value, b: Value, c: Value) -> Value:
    """Emits the `fma.rm` of every `expf` without a change of the processor's rounding mode.

    If the nearest result is close to `c`, their difference is exact (Sterbenz's lemma). A second
    `fma` then has the sign of the rounding error, even where it underflows.
    """
    nearest = a.intrinsic("fma", b, c)
    gap = c - nearest

    def corrected() -> list[Value]:
        is_too_high = a.intrinsic("fma", b, gap).as_integer().op("ashr", 31)
        upwards = c.as_integer().op("ashr", 31) | 1
        return [(nearest.as_integer() + is_too_high * upwards).as_float()]

    def by_the_core() -> list[Value]:
        return [in_core(warp, "fma_f32", [a, b, c], "float", _DIRECTED["rm"])]

    is_close = gap.intrinsic("fabs") < c.intrinsic("fabs") * 0.25
    return warp.ir.either(is_close.all(), corrected, by_the_core)[0]


@lowers(r"div\.approx(\.ftz)?\.f32")
def _fast_divide(warp: WarpState, i: Instruction) -> None:
    """`div.approx` multiplies by a reciprocal, which is zero for a divisor over 2^126."""
    a, b = float_inputs(warp, i)
    huge = b.intrinsic("fabs") > 2.0**126
    float_output(warp, i, huge.select(a * b.like(0).intrinsic("copysign", b), a / b))


@lowers(r"rsqrt\.approx(\.ftz)?\.f32|rsqrt\.approx\.f64")
def _reciprocal_root(warp: WarpState, i: Instruction) -> None:
    (a,) = float_inputs(warp, i)
    float_output(warp, i, a.like(1) / a.intrinsic("sqrt"))


@lowers(r"(rcp|rsqrt)\.approx\.ftz\.f64")
def _first_guess(warp: WarpState, i: Instruction) -> None:
    """These approximations read and write only the upper half of a double."""

    def upper_half(value: Value) -> Value:
        cut = _flush((value.as_integer() & -(1 << 32)).as_float())
        return value.is_nan().select(value, cut)

    a = upper_half(warp.inputs(i)[0])
    warp.output(i, upper_half(a.like(1) / (a if i.opcode == "rcp" else a.intrinsic("sqrt"))))


@lowers(r"((lg2|tanh)\.approx|(sin|cos)\.approx(\.2pi)?)(\.ftz)?\.f32")
def _special_function(warp: WarpState, i: Instruction) -> None:
    name = f"{i.opcode}{'_turns' * ('2pi' in i.parts)}_f32"
    float_output(warp, i, in_core(warp, name, float_inputs(warp, i), "float"))


@lowers(r"ex2\.approx(\.ftz)?\.f32", is_long=True)
def _power_of_two(warp: WarpState, i: Instruction) -> None:
    """Results that are not normal numbers take longer code, which gives the same bits elsewhere."""
    (a,), ir = warp.inputs(i), warp.ir

    def of_any(data: Value) -> None:
        given = data.builder.load(data, 0, "float", a.lanes)
        data.builder.store(flushed(i, power_of_two(given)), data)

    def out_of_line() -> list[Value]:
        ir.store(a, warp.scratch)
        ir.call_shared(f"{i.mnemonic} {a.lanes}", [warp.scratch], of_any)
        return [ir.load(warp.scratch, 0, "float", a.lanes)]

    has_normal_result = (a.intrinsic("fabs") < 125).all()
    (power,) = ir.either(has_normal_result, lambda: [_normal_power_of_two(a)], out_of_line)
    warp.output(i, power)


def _normal_power_of_two(a: Value) -> Value:
    rounded = a + _ROUNDER
    power = _power_of_fraction(a - (rounded - _ROUNDER))
    return (power.as_integer() + (rounded.as_integer() << 23)).as_float()


def _power_of_fraction(fraction: Value) -> Value:
    """Sums a Taylor series, whose next term is under a tenth of an ulp between -1/2 and 1/2."""
    highest, *others = (math.log(2) ** n / math.factorial(n) for n in range(7, -1, -1))
    result = fraction.like(highest)
    for coefficient in others:
        result = result.intrinsic("fma", fraction, coefficient)
    return result


def power_of_two(a: Value) -> Value:
    clamped = (a > -160).select(a, -160)
    clamped = (clamped < 160).select(clamped, 160)
    whole = clamped.intrinsic("rint")
    result = _power_of_fraction(clamped - whole)
    # The scale takes two factors, as one cannot hold a subnormal or infinite result's exponent.
    exponent = whole.cast("fptosi", "i32")
    half = exponent.op("ashr", 1)
    for part in (half, exponent - half):
        result *= (part + 127 << 23).as_float()
    return a.is_nan().select(a, result)


@lowers(rf"(abs|neg)(\.ftz)?{FLOAT}")
def _sign(warp: WarpState, i: Instruction) -> None:
    (a,) = float_inputs(warp, i)
    warp.output(i, a.intrinsic("fabs") if i.opcode == "abs" else -a)


@lowers(rf"copysign{FLOAT}")
def _copy_sign(warp: WarpState, i: Instruction) -> None:
    sign, magnitude = warp.inputs(i)
    warp.output(i, magnitude.intrinsic("copysign", sign))


@lowers(rf"(min|max)(\.NaN)?(\.xorsign\.abs)?(\.ftz)?{FLOAT}")
def _extreme(warp: WarpState, i: Instruction) -> None:
    warp.output(i, extreme(i, float_inputs(warp, i)))


def extreme(i: Instruction, operands: Sequence[Value]) -> Value:
    """Computes `min` or `max`. A number beats NaN unless `.NaN` is given, and -0 is below +0."""
    result, *others = (x.intrinsic("fabs") if "abs" in i.parts else x for x in operands)
    for other in others:
        wins = result < other if i.opcode == "min" else result > other
        wins |= (result if "NaN" in i.parts else other).is_nan()
        tie = result.as_integer().op("or" if i.opcode == "min" else "and", other.as_integer())
        result = result.equals(other).select(tie.as_float(), wins.select(result, other))
    if "xorsign" not in i.parts:
        return result
    signs = operands[0].as_integer() ^ operands[1].as_integer()
    return result.intrinsic("copysign", signs.as_float())


@lowers(rf"testp\.(finite|infinite|number|notanumber|normal|subnormal){FLOAT}")
def _classify(warp: WarpState, i: Instruction) -> None:
    size = warp.inputs(i)[0].intrinsic("fabs")
    finite, subnormal = size < math.inf, (size > 0) & (size < _SMALLEST_NORMAL[size.bits])
    classes = {
        "finite": finite,
        "infinite": size.equals(math.inf),
        "number": ~size.is_nan(),
        "notanumber": size.is_nan(),
        "normal": finite & ~subnormal,  # PTX counts zero as normal.
        "subnormal": subnormal,
    }
    warp.output(i, classes[i.parts[1]])
