"""Uniformity analysis: finds the registers that have the same value in all of a warp's lanes.

    int n = blockIdx.x;           // n is uniform, and so is kept as a scalar.
    int t = threadIdx.x;          // t is varying, and so is a vector of 32 lanes.
    int m = n;
    if (t < 5) m = f(n);          // The branch is divergent, so m is varying too.
    out[t] = m;

A block's frontier is the set of later blocks at which other lanes may be waiting while it runs. A
register that a block writes while it is live in that frontier, as `m` is, must be blended: only the
active lanes take the new value. A register is uniform if it is never blended and is computed only
from uniform registers.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

from nbcuda.engine.passes.control_flow import BasicBlock, reachable
from nbcuda.engine.ptx import Instruction, Register


@dataclass(frozen=True)
class Uniformity:
    """The result of the analysis. Each list is indexed by basic block."""

    frontier: list[list[int]]
    live_out: list[set[Register]]
    blended: list[set[Register]]
    varying: set[Register]
    unset: set[Register]  # Some path reads each of these registers before it writes it.


def analyse(blocks: list[BasicBlock], varies: Callable[[Instruction], bool]) -> Uniformity:
    """Analyses a function. `varies` tells if lanes can get different results from equal inputs."""
    instructions = [item for block in blocks for item in block.instructions]
    written = [block.writes for block in blocks]
    live_in, live_out = _liveness(blocks, written)
    varying = dependents(instructions, (r for i in instructions if varies(i) for r in i.writes))
    while True:
        frontier = _frontiers(blocks, varying)
        blended = [
            set().union(*(live_in[index] & outputs for index in waiting)) & live
            for waiting, outputs, live in zip(frontier, written, live_out, strict=True)
        ]
        if (needed := set().union(*blended)) <= varying:
            return Uniformity(frontier, live_out, blended, varying, live_in[0])
        varying = dependents(instructions, varying | needed)


def dependents(instructions: list[Instruction], sources: Iterable[Register]) -> set[Register]:
    """Returns the sources, and every register that the instructions compute from them."""
    feeds: dict[Register, list[Register]] = defaultdict(list)
    for instruction in instructions:
        for register in instruction.reads:
            feeds[register] += instruction.writes
    return reachable(sources, feeds.__getitem__)


def written_once(instructions: list[Instruction]) -> set[Register]:
    writers = Counter(register for item in instructions for register in item.writes)
    return {register for register, count in writers.items() if count == 1}


def unread(blocks: list[BasicBlock]) -> set[Register]:
    """Returns the registers that are written, but that no instruction or branch reads."""
    reads = (register for block in blocks for item in block.instructions for register in item.reads)
    written = set[Register]().union(*(block.writes for block in blocks))
    return written.difference(reads, (block.condition for block in blocks))


def unset_on_entry(blocks: list[BasicBlock]) -> set[Register]:
    """Returns the registers that some path reads before it writes them."""
    return _liveness(blocks, [block.writes for block in blocks])[0][0]


def _liveness(
    blocks: list[BasicBlock], written: list[set[Register]]
) -> tuple[list[set[Register]], list[set[Register]]]:
    """Returns the registers that are live into each block, and those that are live out of it."""
    live_in = []
    for block in blocks:
        live = {block.condition} if block.condition else set()
        for instruction in reversed(block.instructions):
            live.difference_update(instruction.writes)
            live.update(instruction.reads)
        live_in.append(live)
    live_out: list[set[Register]] = [set() for _ in blocks]
    changed = True
    while changed:
        changed = False
        for block in reversed(blocks):
            live = set().union(*(live_in[target.index] for target in block.targets))
            if live != live_out[block.index]:
                live_out[block.index], changed = live, True
                live_in[block.index] |= live - written[block.index]
    return live_in, live_out


def _frontiers(blocks: list[BasicBlock], varying: set[Register]) -> list[list[int]]:
    frontier = [0] * len(blocks)  # Each frontier is a bit set of block indices.
    before = None
    while frontier != before:
        before = list(frontier)
        for block in blocks:
            ways = {1 << target.index for target in block.targets}
            for taken in {sum(ways)} if block.condition in varying else ways:
                waiting = frontier[block.index] | taken
                for index in _members(waiting):
                    frontier[index] |= waiting >> (index + 1) << (index + 1)
    return [list(_members(waiting)) for waiting in frontier]


def _members(bits: int) -> Iterator[int]:
    while bits:
        lowest = bits & -bits
        yield lowest.bit_length() - 1
        bits ^= lowest
