"""The IR values that stand for an affine register (see `passes/affine.py`)."""

from dataclasses import dataclass

from nbcuda.engine.lowering.ir import Value, concatenate
from nbcuda.engine.passes.affine import Stride, Widening
from nbcuda.hardware import WARP_SIZE


@dataclass(frozen=True)
class AffineValue:
    """An affine register, as its stride and its values at the start of each row."""

    stride: Stride
    starts: list[Value]
    term_starts: list[list[Value]]  # Each of the stride's widenings has its own starts.

    @classmethod
    def of(cls, stride: Stride, scalars: list[Value], row: int) -> "AffineValue":
        """Undoes `scalars`. If the stride needs only one start, the others are derived."""
        count = WARP_SIZE // row
        if stride.repeats:
            starts, *terms = ([scalar] * count for scalar in scalars)
        elif stride.needs_one_start:
            others = (scalars[0] + lane * stride.step for lane in range(row, WARP_SIZE, row))
            starts, terms = [scalars[0], *others], []
        else:
            starts, *terms = (scalars[at : at + count] for at in range(0, len(scalars), count))
        return cls(stride, starts, terms)

    @property
    def row(self) -> int:
        return WARP_SIZE // len(self.starts)

    @property
    def run(self) -> int:
        return self.stride.run(self.row)

    @property
    def run_starts(self) -> list[Value]:
        """The first value of each run. A run that repeats the first is left out."""
        return self.starts[: 1 if self.stride.repeats else WARP_SIZE // self.run]

    @property
    def scalars(self) -> list[Value]:
        """The values that must be kept, from which the rest follow."""
        count = 1 if self.stride.needs_one_start else len(self.starts)
        return [scalar for starts in (self.starts, *self.term_starts) for scalar in starts[:count]]

    @property
    def widenings(self) -> list[tuple[Widening, list[Value]]]:
        return list(zip(self.stride.widenings, self.term_starts, strict=True))

    def vector(self) -> Value:
        """Returns the register's exact value in all 32 lanes, even if a widening wraps."""
        total = _spread(self.starts, self.stride.step)
        for widening, starts in self.widenings:
            exact = _spread(starts, widening.step).resize(64, widening.is_signed)
            assumed = _spread([x.resize(64, widening.is_signed) for x in starts], widening.step)
            total += (exact - assumed) * widening.scale
        return total

    def stride_holds(self) -> Value:
        """Emits a test that no widening wraps, so that the stride holds for every lane."""
        even = self.starts[0].builder.constant(1, "i1")
        for widening, starts in self.widenings:
            span, least = widening.step * (self.run - 1), -widening.is_signed << 31
            relation = ("s" if widening.is_signed else "u") + ("le" if span > 0 else "ge")
            bound = (least + (1 << 32) - 1 if span > 0 else least) - span
            for start in starts[: len(self.run_starts)]:
                even &= start.compare(relation, bound) if abs(span) < 1 << 32 else 0
        return even


def _spread(starts: list[Value], step: int) -> Value:
    row = WARP_SIZE // len(starts)
    repeated = concatenate([start.widen(row) for start in starts])
    steps = (lane % row * step % (1 << repeated.bits) for lane in range(WARP_SIZE))
    return repeated + repeated.builder.vector(steps, repeated.kind) if step else repeated
