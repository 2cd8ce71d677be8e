"""Lowers integer arithmetic: `add`, `mul`, `mad`, `div`, `rem`, `min`, `sad`, `dp4a`, etc."""

from nbcuda.engine.lowering.accesses.parts import recut
from nbcuda.engine.lowering.ir import Value
from nbcuda.engine.lowering.state import WarpState
from nbcuda.engine.lowering.table import INTEGER, lowers
from nbcuda.engine.ptx import CARRY, Instruction


def is_signed(i: Instruction) -> bool:
    return i.type[0] == "s"


@lowers(rf"(add|sub){INTEGER}|(add|sub)\.sat\.s32")
def _add(warp: WarpState, i: Instruction) -> None:
    a, b = warp.inputs(i)
    warp.output(i, a.intrinsic(f"s{i.opcode}.sat", b) if "sat" in i.parts else a.op(i.opcode, b))


def _product(i: Instruction, a: Value, b: Value) -> Value:
    if "lo" in i.parts:
        return a * b
    wide = a.resize(2 * a.bits, is_signed(i)) * b.resize(2 * a.bits, is_signed(i))
    return wide if "wide" in i.parts else (wide >> a.bits).resize(a.bits)


@lowers(rf"(mul|mad)\.(lo|hi|wide){INTEGER}|mad\.hi\.sat\.s32")
def _multiply(warp: WarpState, i: Instruction) -> None:
    result = _product(i, *warp.inputs(i)[:2])
    if i.opcode == "mad":
        result = _plus(i, result, warp.read(i.operands[3], f"b{result.bits}"))
    warp.output(i, result)


def _plus(i: Instruction, a: Value, b: Value) -> Value:
    return a.intrinsic("sadd.sat", b) if "sat" in i.parts else a + b


@lowers(r"(mul24|mad24)\.(lo|hi)\.[su]32|mad24\.hi\.sat\.s32")
def _multiply24(warp: WarpState, i: Instruction) -> None:
    a, b, *addend = warp.inputs(i)
    a, b = ((x << 8).op("ashr" if is_signed(i) else "lshr", 8) for x in (a, b))
    product = a.resize(64, True) * b.resize(64, True)
    result = (product >> (16 if "hi" in i.parts else 0)).resize(32)
    warp.output(i, _plus(i, result, addend[0]) if addend else result)


@lowers(r"((add|sub|mad\.(lo|hi))\.cc|(addc|subc|madc\.(lo|hi))(\.cc)?)\.[su](32|64)")
def _with_carry(warp: WarpState, i: Instruction) -> None:
    """A GPU subtracts by adding the complement, so the flag is set when there is no borrow."""
    (a, b, *addend), subtracts = warp.inputs(i), i.opcode.startswith("sub")
    a, b = (_product(i, a, b), addend[0]) if addend else (a, ~b if subtracts else b)
    carry = warp.read(CARRY, "pred").resize(a.bits) if CARRY in i.reads else a.like(subtracts)
    warp.output(i, a + b + carry)
    if CARRY in i.writes:
        warp.write(CARRY, (a + b < a) | (a + b + carry < carry))


@lowers(rf"(div|rem){INTEGER}", is_long=True)
def _divide(warp: WarpState, i: Instruction) -> None:
    """PTX leaves division by zero unspecified. The engine gives all ones, and never traps."""
    a, b = warp.inputs(i)
    signed, by_zero = is_signed(i), b.equals(0)
    by_minus_one = b.equals(-1) if signed else by_zero  # Division by -1 can also trap on x86.
    divisor = (by_zero | by_minus_one).select(1, b)
    if a.bits <= 32 and (a.lanes or b.lanes):
        # x86 has no vector integer division, but a quotient of doubles truncates to the same.
        to_float, to_integer = ("sitofp", "fptosi") if signed else ("uitofp", "fptoui")
        ratio = a.cast(to_float, "double") / divisor.cast(to_float, "double")
        quotient = ratio.cast(to_integer, a.kind)
    else:
        quotient = a.op("sdiv" if signed else "udiv", divisor)
    quotient = by_minus_one.select(-a, quotient)
    warp.output(i, by_zero.select(-1, quotient if i.opcode == "div" else a - quotient * b))


@lowers(r"(abs|neg)\.s(16|32|64)")
def _sign(warp: WarpState, i: Instruction) -> None:
    (a,) = warp.inputs(i)
    warp.output(i, a.intrinsic("abs", flag=True) if i.opcode == "abs" else -a)


@lowers(rf"(min|max){INTEGER}")
def _extreme(warp: WarpState, i: Instruction) -> None:
    a, b = warp.inputs(i)
    warp.output(i, a.intrinsic(i.type[0] + i.opcode, b))


@lowers(r"(add|(min|max)(\.relu)?)\.[su]16x2|(min|max)\.relu\.s32")
def _dynamic_programming(warp: WarpState, i: Instruction) -> None:
    """These are the DPX instructions, which work on halves of a word or clamp at zero."""
    bits = 16 if "x2" in i.type else 32
    pairs = zip(*(recut([value], bits) for value in warp.inputs(i)), strict=True)
    results = [
        a + b if i.opcode == "add" else a.intrinsic(i.type[0] + i.opcode, b) for a, b in pairs
    ]
    clamped = [x.intrinsic("smax", 0) if "relu" in i.parts else x for x in results]
    warp.output(i, recut(clamped, 32)[0])


@lowers(rf"sad{INTEGER}")
def _absolute_difference(warp: WarpState, i: Instruction) -> None:
    a, b, c = warp.inputs(i)
    warp.output(i, c + a.compare(i.type[0] + "lt", b).select(b - a, a - b))


@lowers(r"(dp4a|dp2a\.(lo|hi))\.[su]32\.[su]32")
def _dot_product(warp: WarpState, i: Instruction) -> None:
    """Multiplies bytes or halves of the first operand by bytes of the second, and adds them up."""
    a, b, total = warp.inputs(i)
    bits = 8 if i.opcode == "dp4a" else 16
    for index in range(32 // bits):
        left = (a >> index * bits).resize(bits).resize(32, i.parts[-2] == "s32")
        right = (b >> 8 * index + 16 * ("hi" in i.parts)).resize(8).resize(32, is_signed(i))
        total += left * right
    warp.output(i, total)
