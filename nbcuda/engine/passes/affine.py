"""Affine analysis: finds the integer registers whose value in lane i is base + i * stride.

For `x[blockIdx.x * blockDim.x + threadIdx.x]` with float elements, `threadIdx.x` has stride 1,
adding the uniform product keeps that, and scaling by the element's size gives the address stride 4.
The access is then known to be contiguous without a look at its 32 addresses.

A stride holds along a row, which is 16 neighbouring lanes if a block has one dimension or a width
that is a multiple of 16, and 8 lanes for other multiples of 8. The threads of a row differ only in
`threadIdx.x`. An affine register is therefore kept as scalars, its values at the rows' starts. If
the stride is known to hold across the whole warp, or the rows to be equal, the first of them is
enough.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace

from nbcuda.engine.passes.known_bits import TrailingZeros
from nbcuda.engine.passes.launch_form import LaunchForm
from nbcuda.engine.passes.uniformity import Uniformity, written_once
from nbcuda.engine.ptx import Immediate, Instruction, Name, Operand, Register, type_size
from nbcuda.hardware import WARP_SIZE

_MOST_WIDENINGS = 3
_SPECIAL = {"%tid.x": 1, "%laneid": 1, "%tid.y": 0, "%tid.z": 0}
_LINEAR = {"mov", "cvta", "cvt", "add", "sub", "neg", "not", "mul", "mad", "shl"}
_INTEGER = _LINEAR | {
    "shr",
    "and",
    "or",
    "xor",
    "min",
    "max",
    "abs",
    "div",
    "rem",
    "bfe",
    "bfi",
    "selp",
}


@dataclass(frozen=True)
class Widening:
    """A 32-bit term of a 64-bit value. The stride does not hold if that term wraps in a row."""

    step: int
    is_signed: bool
    scale: int = 1


@dataclass(frozen=True)
class Stride:
    """How a register changes along a row: `step` is the difference between neighbouring lanes."""

    step: int = 0
    widenings: tuple[Widening, ...] = ()
    # An aligned value has the lane's place in its run as a field of bits, which starts at `step`.
    is_aligned: bool = False
    spans_warp: bool = True  # Each row goes on from where the one before it ends.
    repeats: bool = True  # All the rows are equal.

    @property
    def is_zero(self) -> bool:
        return not (self.step or self.widenings)

    @property
    def needs_one_start(self) -> bool:
        """Whether lane 0's value always gives the other rows' starts."""
        return self.repeats or (self.spans_warp and not self.widenings)

    def run(self, row: int) -> int:
        """Returns the lanes along which the stride holds, which are a row or the whole warp."""
        return WARP_SIZE if self.spans_warp else row

    def __add__(self, other: "Stride") -> "Stride":
        step, widenings = self.step + other.step, self.widenings + other.widenings
        spans_warp, repeats = self.spans_warp and other.spans_warp, self.repeats and other.repeats
        return Stride(step, widenings, False, spans_warp, repeats)

    def __mul__(self, factor: int) -> "Stride":
        scaled = (replace(item, scale=item.scale * factor) for item in self.widenings)
        step = self.step * factor
        is_aligned = self.is_aligned and step.bit_count() == 1 and 0 < step * WARP_SIZE <= 1 << 31
        return Stride(step, tuple(scaled), is_aligned, self.spans_warp, self.repeats)

    def cut(self, bits: int) -> "Stride":
        """Returns the stride of the value's low bits."""
        return replace(self, step=_signed(self.step, bits), widenings=self.widenings * (bits == 64))

    def widened(self, is_signed: bool) -> "Stride":
        """Returns the stride of the value once it is extended from 32 to 64 bits."""
        if self.is_aligned or self.is_zero:
            return self
        return replace(self, widenings=(Widening(self.step, is_signed),))


def strides(
    instructions: list[Instruction], facts: Uniformity, form: LaunchForm, zeros: TrailingZeros
) -> dict[Register, Stride]:
    """Finds the strides of the varying registers. `instructions` must be in the blocks' order."""
    if not form.row:
        return {}
    found: dict[Register, Stride | None] = dict.fromkeys(set().union(*facts.blended))
    single = written_once(instructions)

    def of(operand: Operand) -> Stride | None:
        if isinstance(operand, Name) and operand.name.startswith(("%tid", "%lane")):
            step = _SPECIAL.get(operand.name)
            spans_warp = form.is_warp_wide or operand.name == "%laneid"
            repeats = {"%tid.x": form.is_row_wide, "%laneid": False}.get(operand.name, spans_warp)
            return None if step is None else Stride(step, (), bool(step), spans_warp, repeats)
        if isinstance(operand, Register) and operand in facts.varying:
            return found.get(operand)
        return Stride()

    before = None
    while found != before:
        before = dict(found)
        for item in instructions:
            for register in filter(facts.varying.__contains__, item.writes):
                stride = _merged(item, of, zeros, form.row)
                stride = stride or _result(item, map(of, item.operands[1:]), form.row)
                if stride and register not in single:
                    stride = replace(stride, is_aligned=False)
                found[register] = _meet(found.get(register, stride), stride)
    return {register: stride for register, stride in found.items() if stride}


def _merged(
    i: Instruction, of: Callable[[Operand], Stride | None], zeros: TrailingZeros, row: int
) -> Stride | None:
    """Returns the stride of an aligned value into which other bits are put, above the lane's."""
    # Each choice has the aligned operand, the others, and the low bits that those leave alone.
    choices: list[tuple[Operand, list[Operand], int]]
    match i.mnemonic, i.operands[1:]:
        case "add.s32" | "add.u32" | "or.b32" | "xor.b32", (a, b):
            choices = [(a, [b], zeros(b)), (b, [a], zeros(a))]
        case "mad.lo.s32" | "mad.lo.u32", (a, b, c):
            choices = [(c, [a, b], zeros(a) + zeros(b))]
        case "bfi.b32", (field, base, Immediate(0), Immediate(length)):
            choices = [(field, [base], length % 256)]
        case "bfi.b32", (field, base, Immediate(start), Immediate()):
            choices = [(base, [field], start % 256)]
        case _:
            return None
    for operand, others, spared in choices:
        aligned, rest = of(operand), [x for x in map(of, others) if x and x.is_zero]
        if aligned and aligned.is_aligned and len(rest) == len(others):
            total = sum(rest, aligned)
            if 1 << spared >= total.step * total.run(row):
                return replace(total, is_aligned=True)
    return None


def _meet(a: Stride | None, b: Stride | None) -> Stride | None:
    """Returns what holds for a register that may have either stride."""
    if a == b or not (a and b):
        return a and b
    spans_warp, repeats = a.spans_warp and b.spans_warp, a.repeats and b.repeats
    first, second = (replace(x, spans_warp=spans_warp, repeats=repeats) for x in (a, b))
    return first if first == second else None


def widens(i: Instruction) -> bool:
    """Whether an instruction makes a 64-bit result from 32-bit operands."""
    return type_size(i.type) == 4 and i.writes[0].bits == 64


def _result(i: Instruction, operands: Iterable[Stride | None], row: int) -> Stride | None:
    """Returns the stride of an instruction's result, or None if the result is not affine."""
    is_integer = all(part[0] != "f" and part[:2] != "bf" for part in i.parts[1:])
    is_plain = i.writes == [i.operands[0]] and len(list(i.leaves)) == len(i.operands)
    if not (i.opcode in _INTEGER and is_integer and is_plain and i.writes[0].bits > 1):
        return None
    given = list(operands)
    known = [stride for stride in given if stride]
    if len(known) < len(given):
        return None
    if all(stride.is_zero for stride in known):
        return sum(known, Stride())
    bits = i.writes[0].bits
    is_exact = i.opcode != "cvt" or 8 * type_size(i.parts[-2]) == bits
    if min(bits, 8 * type_size(i.type)) < 32 or not is_exact or {"sat", "hi"} & set(i.parts):
        return None
    result = _linear_result(i, known, row)
    return result.cut(bits) if result and len(result.widenings) <= _MOST_WIDENINGS else None


def _linear_result(i: Instruction, operands: list[Stride], row: int) -> Stride | None:
    """Applies an operation to strides. A product's second operand must be a literal."""
    bits, is_signed = 8 * type_size(i.type), i.type[0] == "s"
    a, others = operands[0].cut(bits), operands[1:]
    if widens(i):
        a = a.widened(is_signed)
    second = i.operands[2] if others else None
    literal = second.value if isinstance(second, Immediate) else None
    match i.opcode, literal:
        case "mov" | "cvt", _:
            return a
        case "cvta", _:
            return a + Stride()
        case "add" | "sub", _:
            return a + others[0] * (1 if i.opcode == "add" else -1)
        case "neg" | "not", _:
            return a * -1
        case "mad", _ if operands[0].is_zero and others[0].is_zero:
            return sum(operands, Stride())
        case "mul" | "mad", int(factor):
            factor = _signed(factor, bits) if is_signed else factor % (1 << bits)
            return sum(others[1:], a * factor)
        case "shl", int(amount) if 0 <= amount < bits:
            return a * (1 << amount)
        case "shr", int(amount) if (
            a.is_aligned and (a.step * row).bit_length() <= amount + 1 <= bits
        ):
            is_uniform = a.repeats or (a.spans_warp and 1 << amount >= a.step * WARP_SIZE)
            return Stride(spans_warp=is_uniform, repeats=is_uniform)
        case "and", int(mask) if a.is_aligned and _is_all_or_none(mask, a.step * (row - 1)):
            spans_warp = a.spans_warp and _is_all_or_none(mask, a.step * (WARP_SIZE - 1))
            if mask & a.step:
                return replace(a, spans_warp=spans_warp)
            return Stride(spans_warp=spans_warp or a.repeats, repeats=spans_warp or a.repeats)
    return None


def _is_all_or_none(mask: int, bits: int) -> bool:
    return mask & bits in (0, bits)


def _signed(number: int, bits: int) -> int:
    return (number + (1 << bits - 1)) % (1 << bits) - (1 << bits - 1)
