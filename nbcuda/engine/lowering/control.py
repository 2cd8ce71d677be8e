"""Lowers a function's control flow (`bra`, `brx`, `ret`), and applies the instructions' rules.

Each basic block has a mask of the lanes that wait at it, and the warp jumps to the earliest block
that has any. For `if (threadIdx.x < 8) a; else b; c;` the branch leaves 0x000000FF at `a` and
0xFFFFFF00 at `b`. Each of those runs in turn and adds its lanes to `c`, which then runs once.
"""

from nbcuda.engine.lowering import threaded_code
from nbcuda.engine.lowering.ir import Builder, Value
from nbcuda.engine.lowering.outlining import Outliner, is_long
from nbcuda.engine.lowering.probes import Probes
from nbcuda.engine.lowering.state import Unsupported, WarpState
from nbcuda.engine.lowering.table import rule_for
from nbcuda.engine.lowering.unit import Unit
from nbcuda.engine.lowering.warp_loops import WarpLoops
from nbcuda.engine.passes import affine, convergence, known_bits, pinning, provenance, uniformity
from nbcuda.engine.passes.control_flow import BasicBlock, basic_blocks, in_loops
from nbcuda.engine.passes.spin_loops import spin_of
from nbcuda.engine.ptx import Effect, Function, Instruction
from nbcuda.engine.runtime import abi

# A loop that polls memory lets other lanes and warps run once it has gone round this often. A
# warp's 32 lanes get through a compare-and-swap loop sooner, and so stay together.
_PATIENCE = 48
_MAY_LOSE_LANES = Effect.CALLS | Effect.ENDS_THREAD


class FunctionLowering:
    """The lowering of one function, a basic block at a time."""

    def __init__(
        self, unit: Unit, function: Function, ir: Builder, outliner: Outliner, probes: Probes
    ) -> None:
        self.function, self.ir, self.outliner, self.probes = function, ir, outliner, probes
        may_loop = function.is_kernel and probes.allows_warp_loops
        self.blocks = basic_blocks(function, ends_at_barriers=may_loop)
        self.facts = uniformity.analyse(self.blocks, self.varies)
        instructions = [item for block in self.blocks for item in block.instructions]
        zeros = known_bits.trailing_zeros(instructions, unit.form)
        strides = affine.strides(instructions, self.facts, unit.form, zeros)
        self.warp = WarpState(unit, function, ir, self.facts.varying, strides)
        self.warp.origins, self.warp.trailing_zeros = provenance.origins(instructions), zeros
        self.loops = WarpLoops.plan_for(self.warp, self.blocks, self.facts) if may_loop else None
        if may_loop:
            self.warp.hoist(uniformity.written_once(instructions) - self.facts.unset)
            self.warp.unread = uniformity.unread(self.blocks)
        is_threaded = function.is_kernel and unit.form.is_threaded
        self.threaded = threaded_code.cold_blocks(self.blocks) if is_threaded else set()
        self.outlined = outliner.blocks_to_outline(self.warp, self.blocks) | self.threaded
        self.in_loops = in_loops(self.blocks)
        self.waiting = [ir.slot("i32") for _ in self.blocks]
        self.dispatchers: dict[tuple[tuple[int, ...], str], str] = {}
        self.spins = {
            latch.targets[0]: (spin, ir.slot("i32"))
            for latch in self.blocks
            if latch.is_latch
            and (spin := spin_of(self.blocks, latch, self.facts, unit.callees_poll))
        }
        self.converged: set[BasicBlock] = set()
        if function.is_kernel and unit.form.has_full_warps:
            yielding = {b for b in self.blocks if b.is_latch and b.targets[0] in self.spins}
            self.converged = convergence.converged(self.blocks, self.facts, yielding)

    def varies(self, instruction: Instruction) -> bool:
        varies = rule_for(instruction).varies
        return varies if isinstance(varies, bool) else varies(instruction, self.function)

    def run(self) -> str:
        """Returns the function's definition in LLVM IR."""
        ir, parameters = self.ir, (self.warp.pointer, self.warp.mask, self.warp.frame_start)
        if self.loops:
            self.loops.enter(self.facts.unset)
            self.begin_region(None)
        if not self.function.is_kernel or self.warp.frame.reach > abi.LOCAL_LIMIT:
            self.check_stack()
            self.poll_stop()
        polls = {spin.poll for spin, _ in self.spins.values()}
        self.around = self.probes.enter(self.warp, self.blocks, polls)
        ir.store(self.warp.mask, self.waiting[0])
        ir.jump("block0")
        for block in self.blocks:
            self.lower_block(block)
        for (candidates, last), label in self.dispatchers.items():
            ir.begin(label)
            has_lanes = ~ir.load(self.waiting[candidates[0]], 0, "i32").equals(0)
            ir.branch(has_lanes, f"block{candidates[0]}", self.dispatcher(candidates[1:], last))
        ir.begin("return")
        if self.loops:
            self.loops.leave()
        ir.emit(f"ret {self.warp.pointer}" if self.function.is_kernel else "ret void")
        result = "i8*" if self.function.is_kernel else "internal void"
        return ir.definition(result, self.warp.unit.symbol(self.function), parameters)

    def check_stack(self) -> None:
        warp = self.warp
        native = warp.scratch.cast("ptrtoint", "i64") < warp.field("stack_limit", "i64")
        with self.ir.rarely(native | (warp.frame_start + warp.frame.reach > abi.LOCAL_LIMIT)):
            site = next(self.function.instructions).site
            warp.call_core("fault", site, self.ir.constant(abi.FaultKind.STACK_OVERFLOW))

    def poll_stop(self) -> None:
        stop = self.ir.load(self.warp.field("stop", "i8*"), 0, "i32", volatile=True)
        with self.ir.rarely(~stop.equals(0)):
            self.ir.call("nbcuda_stop", [self.warp.pointer])
            self.ir.emit("unreachable")
            self.ir.begin(self.ir.fresh("never"))

    def lower_block(self, block: BasicBlock) -> None:
        ir, warp = self.ir, self.warp
        ir.begin(f"block{block.index}")
        if self.loops:
            self.loops.select_warp()
        is_converged = block in self.converged
        mask = ir.constant(-1) if is_converged else ir.load(self.waiting[block.index], 0, "i32")
        ir.store(ir.constant(0), self.waiting[block.index])
        warp.begin_block(block.instructions, mask, lambda: self.resume(block))
        ends_region = self.loops is not None and block in self.loops.plan.saved
        live_out = self.facts.live_out[block.index]
        pins = {} if block in self.outlined else pinning.pins(block, live_out)
        for instruction in block.instructions[: -1 if ends_region else None]:
            if instruction in pins:
                warp.pin(pins[instruction])
            try:
                warp.site = ir.constant(instruction.site)
                with self.around(instruction):
                    self.lower_instruction(instruction, block)
                if block in self.threaded:
                    warp.spill(instruction.writes)
            except Unsupported as error:
                error.instruction = instruction
                raise
        if block.is_latch:
            self.go_round(block)
        warp.end_block(live_out, self.facts.blended[block.index])
        if self.loops:
            self.loops.save_invariants(block.writes & live_out)
        if self.loops and ends_region:
            self.loops.cross(block)
            self.begin_region(block)
        self.leave(block)

    def begin_region(self, barrier: BasicBlock | None) -> None:
        """Sets the masks for another warp, which has no lanes waiting anywhere."""
        assert self.loops
        for block in self.loops.region_after(barrier).blocks:
            self.ir.store(self.ir.constant(0), self.waiting[block.index])
        if not barrier and self.warp.unit.form.has_full_warps:
            self.warp.mask = self.ir.constant(-1)
        elif not (barrier and self.warp.is_converged):
            self.warp.mask = self.warp.field("owned", "i32") & self.warp.field("alive", "i32")

    def lower_instruction(self, i: Instruction, block: BasicBlock) -> None:
        warp, lower = self.warp, rule_for(i).lower
        if i.writes and i.writes[0] in warp.strides:
            warp.lower_affine(i, lower)
        elif block in self.threaded and threaded_code.suits(warp, i):
            threaded_code.call(warp, i)
        elif block in self.outlined and is_long(i):
            self.outliner.call(warp, i)
        else:
            lower(warp, i)

    def go_round(self, latch: BasicBlock) -> None:
        """Emits a loop's latch, which polls the stop flag and, in a spin loop, yields."""
        ir, warp = self.ir, self.warp
        self.poll_stop()
        if latch.targets[0] in self.spins:
            spin, counter = self.spins[latch.targets[0]]
            count = (ir.load(counter, 0, "i32") + 1).intrinsic("umin", _PATIENCE + 1)
            ir.store(count, counter)
            with ir.rarely(count > _PATIENCE - 1):
                # The first yield may follow work, so it is never in vain.
                in_vain = abi.Turn.DEADLOCKED if spin.is_within_cluster else abi.Turn.STUCK
                later = ir.constant(in_vain if spin.only_waits else abi.Turn.SPINNING)
                progress = (count > _PATIENCE).select(later, abi.Turn.SPINNING)
                warp.call_core("yield", spin.poll.site, progress)
            warp.resume()

    def resume(self, block: BasicBlock) -> None:
        """Drops the lanes that have exited, or that now belong to another warp split."""
        ir, warp = self.ir, self.warp
        frontier = self.facts.frontier[block.index]
        if warp.is_converged and not any(i.has(_MAY_LOSE_LANES) for i in block.instructions):
            return
        kept = warp.field("owned", "i32") & warp.field("alive", "i32")
        for index in frontier:
            ir.store(ir.load(self.waiting[index], 0, "i32") & kept, self.waiting[index])
        warp.mask &= kept
        onward, is_empty = ir.fresh("resumed"), warp.mask.equals(0)
        ir.branch(is_empty, self.dispatcher(tuple(frontier), "return"), onward, rare=True)
        ir.begin(onward)

    def leave(self, block: BasicBlock) -> None:
        ir, warp = self.ir, self.warp
        if block.condition is None:
            return self.send(block, [(block.successors[0], warp.mask)])
        if block.condition in self.facts.varying:
            taken = warp.mask_of(block.condition, is_hot=block in self.in_loops)
            masks = (warp.mask & taken, warp.mask & ~taken)
            return self.send(block, list(zip(block.successors, masks, strict=True)))
        labels = ir.fresh("taken"), ir.fresh("untaken")
        ir.branch(warp.read(block.condition, "pred"), *labels)
        for label, successor in zip(labels, block.successors, strict=True):
            ir.begin(label)
            self.send(block, [(successor, warp.mask)])

    def send(self, block: BasicBlock, ways: list[tuple[BasicBlock | None, Value]]) -> None:
        """Adds lanes to those waiting at their targets, and jumps to the earliest with any."""
        ir = self.ir
        candidates = set(self.facts.frontier[block.index])
        for target, lanes in ways:
            if target is None:
                if self.function.is_kernel:
                    self.warp.retire(lanes)
                continue
            if target.index in candidates:
                lanes |= ir.load(self.waiting[target.index], 0, "i32")
            ir.store(lanes, self.waiting[target.index])
            candidates.add(target.index)
            if target in self.spins and not block.is_latch:
                ir.store(ir.constant(0), self.spins[target][1])
        targets = [target.index for target, _ in ways if target]
        if len(targets) < len(ways):
            ir.jump(self.dispatcher(tuple(sorted(candidates)), "return"))
        else:  # Some target has lanes, so the search need not pass the last target.
            earlier = sorted(index for index in candidates if index < max(targets))
            ir.jump(self.dispatcher(tuple(earlier), f"block{max(targets)}"))

    def dispatcher(self, candidates: tuple[int, ...], last: str) -> str:
        """Returns the label of code that jumps to the first candidate with lanes, or to `last`."""
        for start in range(len(candidates)):
            if (candidates[start:], last) in self.dispatchers:
                break
            self.dispatchers[candidates[start:], last] = self.ir.fresh("dispatch")
        return self.dispatchers.get((candidates, last), last)
