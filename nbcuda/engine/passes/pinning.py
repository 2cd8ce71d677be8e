"""Pinning: finds the places at which a result must be computed, before LLVM moves it further on.

Each access has a branch to its rare path, and LLVM sinks arithmetic past branches to its last use.
For `sum += a[k] * b[k]` unrolled 16 times, it would load all 32 operands first and spill them.
Pinning `sum` before each access keeps three values live.
"""

from nbcuda.engine.passes.control_flow import BasicBlock
from nbcuda.engine.ptx import Effect, Instruction, Register

_MOST_AT_AN_ACCESS = 4  # More results would not stay in the processor's registers anyway.


def pins(block: BasicBlock, live_out: set[Register]) -> dict[Instruction, set[Register]]:
    """Maps each access and barrier to the live results of loads to compute before it."""
    last_uses = {r: position for position, i in enumerate(block.instructions) for r in i.reads}
    found, from_loads, unpinned = {}, set[Register](), set[Register]()
    for position, i in enumerate(block.instructions):
        is_access = i.has(Effect.PER_THREAD) and "param" not in i.parts
        if is_access or _is_barrier(i):
            live = {r for r in unpinned if r in live_out or last_uses.get(r, 0) > position}
            unpinned = live
            if not is_access or len(live) <= _MOST_AT_AN_ACCESS:
                found[i], unpinned = live, set()
        if _is_barrier(i):
            from_loads.clear()
        elif is_access:
            from_loads.update(i.writes)
        elif not from_loads.isdisjoint(i.reads):
            from_loads.update(i.writes)
            unpinned.update(i.writes)
    return found


def _is_barrier(i: Instruction) -> bool:
    """Whether an instruction is a block's barrier or `__syncwarp()`, which has no result."""
    return i.has(Effect.BARRIER) or (i.has(Effect.WARP_SYNC) and not i.writes)
