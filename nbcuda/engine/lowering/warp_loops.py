"""Warp loops: one call of a kernel runs all the block's warps, a barrier region at a time.

At a barrier, the code stores the warp's live registers in `Warp::saved`, and the barrier's site in
`Warp::resume`. It then takes `Warp::follower` as the current warp, and jumps to where that warp
stopped. This is several times cheaper than a switch of stacks. A warp that ends hands over to
`Warp::successor` in the same way, so a kernel with no barrier is one loop over the warps.

A warp that stopped in this way needs no stack. So if a later instruction must wait after all, the
scheduler starts each other warp as a coroutine, which jumps to its own barrier, and clears
`follower`. From then on, these barriers call the scheduler too.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

from nbcuda.engine.lowering.ir import Value
from nbcuda.engine.lowering.state import WarpState
from nbcuda.engine.passes.barrier_regions import Region, Regions, find_regions
from nbcuda.engine.passes.control_flow import BasicBlock
from nbcuda.engine.passes.uniformity import Uniformity
from nbcuda.engine.ptx import Register
from nbcuda.engine.runtime import abi
from nbcuda.hardware import round_up

_MOST_GUESSES = 3
_ENDED = 1  # No barrier has this site, since a PTX file begins with its version.


@dataclass
class WarpLoops:
    warp: WarpState
    plan: Regions
    offsets: dict[Register, int]  # Each register has this place in `Warp::saved`.
    size: int
    current: Value  # This slot points to the warp that is running.

    @classmethod
    def plan_for(cls, warp: WarpState, blocks: list[BasicBlock], facts: Uniformity) -> "WarpLoops":
        """Cuts the kernel at its barriers, unless copying the registers would cost too much."""
        plan = find_regions(blocks, facts)
        lives = {barrier: facts.live_out[barrier.index] for barrier in plan.saved}
        lives = {barrier: live | plan.invariant for barrier, live in lives.items()}
        offsets, size = _allocate(lives, warp.slots.size_of)
        if size > abi.SAVED_SIZE:
            plan, offsets, size = Regions([Region(None, blocks, [])], {}, {}, set()), {}, 0
        return cls(warp, plan, offsets, size, warp.ir.slot("i8*"))

    def enter(self, unset: set[Register]) -> None:
        """Jumps to where a warp stopped. The next code is for a warp that has yet to start."""
        ir, warp = self.warp.ir, self.warp
        ir.store(warp.pointer, self.current)
        ir.jump("resume")
        ir.begin("resume")
        self.select_warp()
        if self.plan.saved:
            # The load is volatile, or LLVM would copy this whole table to each barrier.
            site = ir.load(warp.pointer, abi.Warp.resume.offset, "i32", volatile=True)
            ir.switch(site, _labels(map(_site, (None, *self.plan.saved))), "return")
            ir.begin("resume0")
            self.select_warp()
            warp.set_field("saved_size", ir.constant(self.size))
        for register in _in_order(unset):
            for slot, kind, lanes in warp.slots.of(register):
                ir.store(ir.constant(0, kind).widen(lanes), slot)

    def leave(self) -> None:
        """Hands over from a warp that has ended. The next code is for one that has no successor."""
        ir, warp = self.warp.ir, self.warp
        self.select_warp()
        if self.plan.saved:
            warp.set_field("resume", ir.constant(_ENDED))
        successor = warp.field("successor", "i8*")
        ir.store(successor, self.current)
        ir.branch(_is_null(successor), "last", "successor")
        ir.begin("successor")
        last = [_site(region.after) for region in self.plan.regions if region.returns]
        if self.plan.saved:
            self._jump_to_likeliest(successor, last[-_MOST_GUESSES:])
        else:
            ir.jump("resume")
        ir.begin("last")

    def _jump_to_likeliest(self, onward: Value, sites: list[int]) -> None:
        site = self.warp.ir.load(onward, abi.Warp.resume.offset, "i32")
        self.warp.ir.switch(site, _labels(sites), "resume")

    def select_warp(self) -> None:
        self.warp.pointer = self.warp.ir.load(self.current, 0, "i8*")

    def save_invariants(self, written: set[Register]) -> None:
        self._copy(written & self.plan.invariant, is_saving=True)

    def cross(self, barrier: BasicBlock) -> None:
        """Emits a barrier. The code after this is for the next warp that gets past that barrier."""
        ir, warp, site = self.warp.ir, self.warp, _site(barrier)
        self._copy(self.plan.saved[barrier], is_saving=True)
        warp.set_field("resume", ir.constant(site))
        follower = warp.field("follower", "i8*")

        def ask_scheduler() -> list[Value]:
            return [warp.call_core("end_region", site, result="i8*")]

        (warp.pointer,) = ir.either(~_is_null(follower), lambda: [follower], ask_scheduler)
        ir.store(warp.pointer, self.current)
        earlier = [_site(r.after) for r in self.plan.regions if barrier in r.ends][:_MOST_GUESSES]
        self._jump_to_likeliest(warp.pointer, [*earlier, site])
        ir.begin(f"resume{site}")
        self.select_warp()
        self._copy(self.plan.restored[barrier], is_saving=False)

    def region_after(self, barrier: BasicBlock | None) -> Region:
        return next(region for region in self.plan.regions if region.after is barrier)

    def _copy(self, registers: set[Register], is_saving: bool) -> None:
        ir, warp = self.warp.ir, self.warp
        for register in _in_order(registers - warp.slots.hoisted.keys()):
            at = abi.Warp.saved.offset + self.offsets[register]
            for slot, kind, lanes in warp.slots.of(register):
                if is_saving:
                    ir.store(value := ir.load(slot, 0, kind, lanes), warp.pointer, at)
                else:
                    ir.store(value := ir.load(warp.pointer, at, kind, lanes), slot)
                at += value.size


def _labels(sites: Iterable[int]) -> dict[int, str]:
    return {site: f"resume{site}" for site in sites}


def _is_null(pointer: Value) -> Value:
    return pointer.cast("ptrtoint", "i64").equals(0)


def _site(barrier: BasicBlock | None) -> int:
    return barrier.instructions[-1].site if barrier else 0


def _in_order(registers: set[Register]) -> list[Register]:
    return sorted(registers, key=lambda register: register.name)


def _allocate(
    lives: dict[BasicBlock, set[Register]], size_of: Callable[[Register], int]
) -> tuple[dict[Register, int], int]:
    """Returns the registers' offsets and their end. Those never live together share a place."""
    places: dict[int, tuple[int, set[BasicBlock]]] = {}
    offsets, end = {}, 0
    for register in sorted(_in_order(set().union(*lives.values())), key=size_of, reverse=True):
        size = size_of(register)
        needed = {barrier for barrier, live in lives.items() if register in live}
        free = (at for at, (room, busy) in places.items() if room == size and not busy & needed)
        if (offset := next(free, None)) is None:
            offset = round_up(end, min(size & -size, 64))
            places[offset], end = (size, set()), offset + size
        places[offset][1].update(needed)
        offsets[register] = offset
    return offsets, end
