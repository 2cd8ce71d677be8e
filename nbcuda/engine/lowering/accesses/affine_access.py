"""Affine access: the inline path for addresses whose stride is known before the kernel runs.

For `x[threadIdx.x]` with float elements the stride is 4, so each row of 16 lanes needs one
comparison for its bounds and one vector load. For `x[2 * threadIdx.x]`, a row loads 32 floats and
keeps every second one.
"""

import functools
import operator
from dataclasses import dataclass

from nbcuda.engine.lowering.accesses import prefetching
from nbcuda.engine.lowering.accesses.addressing import MemoryOperand, loaded_parts, region
from nbcuda.engine.lowering.accesses.parts import interleave, separate
from nbcuda.engine.lowering.affine_values import AffineValue
from nbcuda.engine.lowering.ir import Value, concatenate, pieces
from nbcuda.engine.lowering.state import WarpState
from nbcuda.engine.runtime.abi import Space
from nbcuda.hardware import WARP_SIZE

_WIDEST_STEP = 1 << 26
DENSE_STEP = 16  # Up to this stride, a load reads the gaps too and picks its elements out.
_LINE = 64


@dataclass(frozen=True)
class AffineAccess:
    """A tested access, which is inline if all rows are in bounds, inactive lanes included."""

    warp: WarpState
    step: int
    can_load: Value
    can_store: Value
    starts: list[Value]  # These are the host addresses of the rows, at offset 0.
    first: Value  # This is lane 0's base address on the device.
    low: int  # This is the least offset of the accesses that share the test.

    @property
    def row(self) -> int:
        return WARP_SIZE // len(self.starts)

    @staticmethod
    def suits(base: AffineValue, access: MemoryOperand) -> bool:
        return base.stride.step % access.size == 0 and abs(base.stride.step) < _WIDEST_STEP

    @classmethod
    def test(
        cls, warp: WarpState, base: AffineValue, access: MemoryOperand, low: int, high: int
    ) -> "AffineAccess":
        """Tests the bytes from `low` to `high` past each lane's base address."""
        step, first = base.stride.step, base.starts[0]
        begin, length, host = region(warp, access, first + low)
        origin, span = begin.resize(first.bits) - low, step * (base.run - 1)
        offsets = [start - origin for start in base.run_starts]

        def inside(offset: Value, size: int) -> Value:
            return offset < length.intrinsic("usub.sat", size - 1).resize(first.bits)

        def active_inside() -> list[Value]:
            ends = warp.first_lane, warp.mask.intrinsic("ctlz", flag=True) ^ WARP_SIZE - 1
            a, b = (inside(offsets[0] + n.resize(first.bits) * step, high - low) for n in ends)
            return [a & b]

        tests = [inside(offset + min(0, span), high - low + abs(span)) for offset in offsets]
        fits = functools.reduce(operator.and_, tests)
        is_shared = access.space is Space.SHARED
        is_dense = base.stride.spans_warp and 0 < step <= DENSE_STEP
        if is_shared and is_dense and not warp.is_converged:
            # Shared memory has a margin at each end, into which inactive lanes may reach.
            (fits,) = warp.ir.either(fits, lambda: [fits], active_inside)
        fits &= base.stride_holds()
        if not access.is_known_aligned(warp, low):
            ored = functools.reduce(operator.or_, (start + low for start in base.run_starts))
            fits &= (ored & access.size - 1).equals(0)
        starts = [host + offset.resize(64, is_shared) - low for offset in offsets]
        if base.stride.repeats:
            starts *= len(base.starts)
        elif base.stride.spans_warp:
            starts += [starts[0] + lane * step for lane in range(base.row, WARP_SIZE, base.row)]
        return cls(warp, step, fits, fits, starts, first, low)

    def load(self, access: MemoryOperand) -> list[Value]:
        ir, (kind, count) = self.warp.ir, access.shape
        # Rows that repeat have one start, and so are loaded once.
        load = functools.cache(
            functools.partial(ir.load, offset=access.offset, volatile=access.is_ordered)
        )
        if self.step == 0:
            rows = [load(start, kind=kind, lanes=count) for start in self.starts]
            return [
                concatenate([row.shuffle([n] * self.row) for row in rows]) for n in range(count)
            ]
        if 0 < self.step <= max(access.size, DENSE_STEP):
            span = self.step * count // access.size
            memory = concatenate([load(at, kind=kind, lanes=self.row * span) for at in self.starts])
            if self._should_prefetch(access):
                prefetching.after_load(self.warp, self.starts, access.offset)
            return separate(memory, span)[:count]
        if count == 1:
            firsts = (ir.pointer(start, access.offset, "i8") for start in self.starts)
            steps = range(0, self.row * self.step, self.step)
            elements = [load(at, offset=step, kind=kind) for at in firsts for step in steps]
            return [ir.collect(elements)]
        self._in_core("gather", access)
        return loaded_parts(self.warp, kind, count)

    def store(self, access: MemoryOperand, parts: list[Value]) -> None:
        warp, ir, memory = self.warp, self.warp.ir, interleave(parts)
        if self.step != access.size:
            ir.store(memory, warp.scratch)
            return self._in_core("scatter", access)
        rows = list(zip(pieces(memory, memory.lanes // len(self.starts)), self.starts, strict=True))

        def whole_warp() -> None:
            for row, start in rows:
                ir.store(row, start, access.offset, volatile=access.is_ordered)
            if self._should_prefetch(access):
                prefetching.after_store(warp, self.starts, access.offset)

        def some_lanes() -> None:
            masks = warp.active_pieces(self.row, len(parts))
            for (row, start), mask in zip(rows, masks, strict=True):
                # AVX2's masked store is slow, and no other host thread can be writing shared
                # memory. The load is volatile, or LLVM would make this a masked store again.
                if access.space is Space.SHARED and not warp.unit.target.has_mask_registers:
                    old = ir.load(start, access.offset, row.kind, row.lanes, volatile=True)
                    ir.store(mask.select(row, old), start, access.offset)
                else:
                    ir.masked_store(row, start, access.offset, mask)

        warp.by_mask(whole_warp, some_lanes)

    def _should_prefetch(self, access: MemoryOperand) -> bool:
        """Accesses that share a test prefetch once for each line of the cache."""
        return access.space is Space.GLOBAL and (access.offset - self.low) % _LINE == 0

    def _in_core(self, name: str, access: MemoryOperand) -> None:
        warp, ir = self.warp, self.warp.ir
        step, length = ir.constant(self.step, "i64"), ir.constant(self.row)
        for lane, start in zip(range(0, WARP_SIZE, self.row), self.starts, strict=True):
            data = ir.pointer(warp.scratch, lane * access.size, "i8")
            arguments = [start + access.offset, step, length, warp.mask >> lane, data]
            ir.call(f"nbcuda_{name}_{access.size}", arguments)
