"""Coalesced access: the inline path for addresses that prove at run time to be close together.

The warp is cut into groups of as many lanes as one permute covers. Each group loads one segment of
memory, which starts at its first active lane's address and has an element for each lane, and picks
from the segment with one permute. For `x[threadIdx.x / 2]` with groups of 8, the first group loads
`x[0]` to `x[7]` and picks 0, 0, 1, 1, 2, 2, 3, 3.

That serves contiguous accesses, broadcasts, and rows of either. If a lane is outside its segment,
the core gathers or scatters the elements one by one. If a lane is out of bounds, it faults there.
"""

import functools
from collections.abc import Callable
from dataclasses import dataclass

from nbcuda.engine.lowering.accesses.addressing import MemoryOperand, region
from nbcuda.engine.lowering.accesses.parts import interleave, recut, separate
from nbcuda.engine.lowering.ir import Value, concatenate, pieces
from nbcuda.engine.lowering.permutes import permute
from nbcuda.engine.lowering.state import WarpState
from nbcuda.hardware import WARP_SIZE


@dataclass(frozen=True)
class CoalescedAccess:
    """An access whose addresses have been tested at run time.

    Each list has an item for each group of lanes. A uniform address has one start, and no indices.
    """

    warp: WarpState
    can_load: Value
    can_store: Value  # A store also needs each group's active lanes to be contiguous.
    starts: list[Value]  # A start is the host address for a group's first active lane, at offset 0.
    lane_zero_starts: list[Value]  # A contiguous group's first lane would be here.
    indices: list[Value]
    # If all the active lanes are in one array, these are its memory and their offsets in it.
    is_in_one_array: Value | None = None
    array: Value | None = None
    offsets: Value | None = None

    def by_bounds(
        self, access: MemoryOperand, unchecked: Callable[..., object], checked: Callable[[], None]
    ) -> None:
        """Emits one call for when all lanes are in one array, and another that checks each.

        `unchecked` gets the array's memory, a pointer to the lanes' offsets in it, and the mask.
        """
        warp, array, offsets = self.warp, self.array, self.offsets
        if not (self.is_in_one_array and array and offsets):
            return checked()

        def in_one_array() -> None:
            warp.ir.store(warp.active.select(offsets, 0), warp.addresses)
            unchecked(array + access.offset, warp.addresses, warp.mask)

        warp.ir.either(self.is_in_one_array, in_one_array, checked)

    def load(self, access: MemoryOperand) -> list[Value]:
        (kind, count), target = access.shape, self.warp.unit.target
        load = functools.partial(self.warp.ir.load, volatile=access.is_ordered)
        if not self.indices and access.is_ordered:
            # The load is in one piece, because another host thread may be writing the value.
            whole = load(self.starts[0], access.offset, f"i{8 * access.size}")
            return recut([whole], int(kind[1:]))
        if not self.indices:
            return [load(self.starts[0], access.offset + 4 * n, kind) for n in range(count)]
        vectors = []
        for start, indices in zip(self.starts, self.indices, strict=True):
            segment = load(start, access.offset, kind, count * target.permute_lanes)
            vectors.append([permute(target, part, indices) for part in separate(segment, count)])
        return [concatenate(part) for part in zip(*vectors, strict=True)]

    def store(self, access: MemoryOperand, parts: list[Value]) -> None:
        warp, ir, lanes = self.warp, self.warp.ir, self.warp.unit.target.permute_lanes
        store = functools.partial(ir.store, volatile=access.is_ordered)
        if not self.indices:  # When lanes write to one address, any of them may win.
            (whole,) = recut([part.lane(warp.first_lane) for part in parts], 8 * access.size)
            return store(whole, self.starts[0], access.offset)
        vectors = pieces(interleave(parts), lanes * len(parts))

        def whole_warp() -> None:
            for vector, start in zip(vectors, self.starts, strict=True):
                store(vector, start, access.offset)

        def some_lanes() -> None:
            masks = warp.active_pieces(lanes, len(parts))
            for vector, start, mask in zip(vectors, self.lane_zero_starts, masks, strict=True):
                ir.masked_store(vector, start, access.offset, mask)

        warp.by_mask(whole_warp, some_lanes)


def check_coalescing(
    warp: WarpState, access: MemoryOperand, low: int, high: int
) -> CoalescedAccess:
    """Tests the bytes from `low` to `high` past each active lane's base address."""
    ir, base, size = warp.ir, access.base_value(warp), access.size
    lanes = warp.unit.target.permute_lanes
    if base.lanes:
        ir.store(base, warp.addresses)
        skips = [
            warp.mask.intrinsic("fshr", warp.mask, at).intrinsic("cttz", flag=True)
            for at in range(0, WARP_SIZE, lanes)
        ]
        # A group with no active lane borrows a later group's address.
        positions = [skip + index * lanes & WARP_SIZE - 1 for index, skip in enumerate(skips)]
        leaders = [ir.load(warp.addresses, p * (base.bits // 8), base.kind) for p in positions]
    else:
        leaders = [base]

    begin, length, host = region(warp, access, leaders[0] + low)
    origin = begin.resize(base.bits) - low
    # Below 2 GiB, the low 32 bits of two addresses give their distance.
    room = length.intrinsic("usub.sat", high - low - 1).intrinsic("umin", 1 << 31)
    fits = base - origin < room.resize(base.bits)
    if not access.is_known_aligned(warp, low):
        fits &= (base.resize(32) + low & size - 1).equals(0)
    starts = [host + (leader - origin).resize(64) - low for leader in leaders]
    if not base.lanes:
        return CoalescedAccess(warp, fits, fits, starts, starts, [])

    def everywhere(test: Value) -> Value:
        return (warp.mask & ~warp.to_bits(test)).equals(0)

    all_fit = everywhere(fits)
    distances = base.resize(32) - concatenate([x.resize(32).widen(lanes) for x in leaders])
    backs = [skip * size for skip in skips]
    steps = ir.vector(lane % lanes * size for lane in range(WARP_SIZE))
    contiguous = (distances + concatenate([back.widen(lanes) for back in backs])).equals(steps)
    return CoalescedAccess(
        warp,
        can_load=all_fit & everywhere(distances < lanes * size),
        can_store=all_fit & everywhere(contiguous),
        starts=starts,
        lane_zero_starts=[at - back.resize(64) for at, back in zip(starts, backs, strict=True)],
        indices=pieces(distances >> size.bit_length() - 1, lanes),
        is_in_one_array=all_fit,
        array=host - low,
        offsets=base.resize(32) - origin.resize(32),
    )
