"""The stack slots that keep a function's registers between its basic blocks.

A uniform register has a scalar slot, a varying predicate has a mask, and another varying register
has a vector. An affine register has a scalar for each row. A hoisted register needs no slot, since
its one value is computed before the loops over a block's warps.
"""

from collections.abc import Mapping

from nbcuda.engine.lowering.affine_values import AffineValue
from nbcuda.engine.lowering.ir import Builder, Value
from nbcuda.engine.passes.affine import Stride
from nbcuda.engine.ptx import Register
from nbcuda.hardware import WARP_SIZE


class Slots:
    def __init__(
        self, ir: Builder, varying: set[Register], strides: dict[Register, Stride], row: int
    ) -> None:
        self._ir, self._varying, self._strides, self._row = ir, varying, strides, row
        self._slots: dict[Register, list[tuple[Value, str, int]]] = {}
        self.may_hoist: set[Register] = set()  # Each of these registers is written only once.
        self.hoisted: dict[Register, Value | AffineValue] = {}

    def of(self, register: Register) -> list[tuple[Value, str, int]]:
        """Returns a register's slots, each with its kind and its lanes."""
        if register not in self._slots:
            self._slots[register] = [(self._ir.slot(*x), *x) for x in self._types(register)]
        return self._slots[register]

    def pointer_to(self, register: Register) -> Value:
        """Returns the one slot of a register that is not affine."""
        return self.of(register)[0][0]

    def size_of(self, register: Register) -> int:
        return sum(Value(self._ir, "", *type).size for type in self._types(register))

    def rows_kept(self, stride: Stride) -> int:
        return 1 if stride.needs_one_start else WARP_SIZE // self._row

    def borrow(self, slots: Mapping[Register, Value]) -> None:
        """Keeps some vector registers in another function's slots."""
        self._slots |= {r: [(slot, *self._types(r)[0])] for r, slot in slots.items()}

    def try_hoisting(self, register: Register, value: Value) -> bool:
        """Keeps a uniform register's value in place of a slot, if all warps share that value."""
        if register in self.may_hoist and value.is_hoisted and register not in self._varying:
            self.hoisted[register] = value
            return True
        return False

    def load(self, register: Register) -> Value:
        if isinstance(hoisted := self.hoisted.get(register), Value):
            return hoisted
        ((slot, kind, lanes),) = self.of(register)
        return self._ir.load(slot, 0, kind, lanes)

    def load_affine(self, register: Register) -> AffineValue:
        if isinstance(hoisted := self.hoisted.get(register), AffineValue):
            return hoisted
        scalars = [self._ir.load(slot, 0, kind) for slot, kind, _ in self.of(register)]
        return AffineValue.of(self._strides[register], scalars, self._row)

    def store_affine(self, register: Register, value: AffineValue) -> None:
        if register in self.may_hoist and all(scalar.is_hoisted for scalar in value.scalars):
            self.hoisted[register] = value
            return
        for (slot, _, _), scalar in zip(self.of(register), value.scalars, strict=True):
            self._ir.store(scalar, slot)

    def _types(self, register: Register) -> list[tuple[str, int]]:
        """Returns the kind and the lanes of each value that holds a register."""
        kind = f"i{register.bits}"
        if stride := self._strides.get(register):
            rows = self.rows_kept(stride)
            return [(kind, 0)] * rows + [("i32", 0)] * rows * len(stride.widenings)
        if register not in self._varying:
            return [(kind, 0)]
        return [("i32", 0) if register.bits == 1 else (kind, WARP_SIZE)]
