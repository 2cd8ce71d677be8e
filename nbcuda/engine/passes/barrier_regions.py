"""Barrier regions: cuts a kernel at its barriers, so that each part can be a loop over the warps.

    a = x[t]; s[t] = a;    // The first region is run for every warp,
    __syncthreads();
    y[t] = a + s[t ^ 1];   // and then the second is.

A warp keeps `a` and `t` in memory of its own between the regions. Only a barrier at which no lanes
of the warp can be waiting elsewhere ends a region. Any other barrier switches coroutines.
"""

from dataclasses import dataclass

from nbcuda.engine.passes.control_flow import BasicBlock, in_loops, is_plain_barrier, reachable
from nbcuda.engine.passes.uniformity import Uniformity
from nbcuda.engine.ptx import Register


@dataclass(frozen=True, eq=False)
class Region:
    """The code from the kernel's start, or from one barrier, up to the next barriers."""

    after: BasicBlock | None  # This block ends in the barrier.
    blocks: list[BasicBlock]
    ends: list[BasicBlock]  # These blocks of the region end in the next barriers.

    @property
    def returns(self) -> bool:
        return any(None in block.successors for block in self.blocks if block not in self.ends)


@dataclass(frozen=True)
class Regions:
    regions: list[Region]
    # A warp stores these registers at each barrier, and loads these when it goes on from there.
    saved: dict[BasicBlock, set[Register]]
    restored: dict[BasicBlock, set[Register]]
    # These registers are kept across a barrier in a loop, but are written only outside loops. They
    # are stored where they are written, and not at each round.
    invariant: set[Register]


def find_regions(blocks: list[BasicBlock], facts: Uniformity) -> Regions:
    barriers = [
        block
        for block in blocks
        if any(map(is_plain_barrier, block.instructions[-1:])) and not facts.frontier[block.index]
    ]
    regions, is_end = [], set(barriers).__contains__
    for after in (None, *barriers):
        starts = after.targets if after else blocks[:1]
        found = reachable(starts, lambda block: () if is_end(block) else block.targets)
        inside = sorted(found, key=lambda block: block.index)
        regions.append(Region(after, inside, list(filter(is_end, inside))))

    looping = in_loops(blocks)
    invariant = set().union(*(facts.live_out[b.index] for b in barriers if b in looping))
    invariant = invariant.difference(facts.unset, *(block.writes for block in looping))
    saved: dict[BasicBlock, set[Register]] = {barrier: set() for barrier in barriers}
    for region in regions:
        written = set().union(*(block.writes for block in region.blocks))
        written |= set() if region.after else facts.unset
        for end in region.ends:
            saved[end] |= written & facts.live_out[end.index] - invariant
    restored = {}
    for region in regions:
        if region.after:
            used = set().union(*(_used(block) for block in region.blocks))
            used = used.union(*(saved[end] for end in region.ends))
            restored[region.after] = used & facts.live_out[region.after.index]
    return Regions(regions, saved, restored, invariant)


def _used(block: BasicBlock) -> set[Register]:
    """Returns the registers whose earlier values a block may need. A write may be blended."""
    reads = {register for item in block.instructions for register in item.reads}
    return reads | block.writes | ({block.condition} if block.condition else set())
