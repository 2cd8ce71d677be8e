"""The control-flow graph: a function's basic blocks, in the order that a warp visits them.

A warp always runs the earliest block at which lanes wait. Blocks are in reverse post-order with
each loop contiguous, so every edge goes forward except one for each loop. That back edge goes to
the loop's header from an empty latch at its end, where the lanes that go round again gather.

For `do { a; if (c) b; } while (d); e;` the order is:

    0: a, test c    1: b    2: test d    3: latch, back to 0    4: e

Lanes that skip `b` wait at 2 while 1 runs, and lanes that leave the loop wait at 4 until no lane
goes round again. The warp therefore reconverges at both.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import TypeVar

from nbcuda.engine.ptx import Effect, Function, Group, Immediate, Instruction, Label, Register

_Node = TypeVar("_Node")
_CASE = Register("%case", 1)


@dataclass(eq=False)
class BasicBlock:
    instructions: list[Instruction] = field(default_factory=list)
    # With a condition, the successors are [taken, not taken]. None stands for the function's exit.
    successors: "list[BasicBlock | None]" = field(default_factory=list)
    condition: Register | None = None
    is_latch: bool = False
    index: int = 0

    @property
    def targets(self) -> "list[BasicBlock]":
        return [block for block in self.successors if block]

    @property
    def writes(self) -> set[Register]:
        return {register for item in self.instructions for register in item.writes}


def is_plain_barrier(i: Instruction) -> bool:
    """Whether an instruction is a `__syncthreads()` that has no guard."""
    is_sync = i.has(Effect.BARRIER) and "sync" in i.parts
    return is_sync and i.operands == (Immediate(0),) and not i.guard


def basic_blocks(function: Function, ends_at_barriers: bool = False) -> list[BasicBlock]:
    entry = _split(function, ends_at_barriers)
    ordered = _with_contiguous_loops(_reverse_post_order(entry))
    for index, block in enumerate(ordered):
        block.index = index
    return ordered


def has_loop(function: Function) -> bool:
    return any(block.is_latch for block in basic_blocks(function))


def loop_of(blocks: list[BasicBlock], latch: BasicBlock) -> list[BasicBlock]:
    """Returns a loop's blocks, from its header up to but not including its latch."""
    return blocks[latch.targets[0].index : latch.index]


def in_loops(blocks: list[BasicBlock]) -> set[BasicBlock]:
    return {block for latch in blocks if latch.is_latch for block in loop_of(blocks, latch)}


def reachable(starts: Iterable[_Node], edges: Callable[[_Node], Iterable[_Node]]) -> set[_Node]:
    """Returns the starts, and each node of a graph that a path leads to from one of them."""
    found, stack = set[_Node](), list(starts)
    while stack:
        if (node := stack.pop()) not in found:
            found.add(node)
            stack += edges(node)
    return found


def able_to_run(functions: Sequence[Function], wanted: Callable[[Instruction], bool]) -> set[str]:
    """Names the functions that have a wanted instruction, or that may call a function with one."""
    callers = defaultdict(list)
    for function in functions:
        for call in function.calls:
            callers[call.callee].append(function.name)
    having = (f.name for f in functions if any(map(wanted, f.instructions)))
    return reachable(having, callers.__getitem__)


def _split(function: Function, ends_at_barriers: bool) -> BasicBlock:
    """Cuts a function at labels and branches. A guarded instruction gets a block of its own."""
    entry = current = BasicBlock()
    blocks = [entry]
    labelled = {item: BasicBlock() for item in function.body or () if isinstance(item, Label)}

    def begin(block: BasicBlock) -> BasicBlock:
        block.index = len(blocks)
        blocks.append(block)
        return block

    def leave(target: BasicBlock | None, guard: Register | None) -> BasicBlock:
        following = begin(BasicBlock())
        current.condition = guard
        current.successors = [target, following] if guard else [target]
        return following

    for item in _without_jump_tables(function):
        if isinstance(item, Label):
            current.successors = [labelled[item]]
            current = begin(labelled[item])
        elif item.opcode == "bra" and isinstance(item.operands[0], Label):
            current = leave(labelled[item.operands[0]], item.guard)
        elif item.opcode == "ret":
            current = leave(None, item.guard)
        elif item.guard:
            guarded = begin(BasicBlock([item]))
            current = leave(guarded, item.guard)
            guarded.successors = [current]
        else:
            current.instructions.append(item)
            if item.has(Effect.ENDS_THREAD):
                current = leave(None, None)
            elif ends_at_barriers and is_plain_barrier(item):
                current.successors = [following := begin(BasicBlock())]
                current = following
    current.successors = [None]

    for block in blocks:
        block.successors = [_skip_empty(successor) for successor in block.successors]
    return entry


def _without_jump_tables(function: Function) -> list[Instruction | Label]:
    """Returns a function's body with each `brx` rewritten as a chain of conditional branches."""
    items: list[Instruction | Label] = []
    for item in function.body or ():
        if isinstance(item, Label) or item.opcode != "brx" or item.guard:
            items.append(item)
            continue
        index, table = item.operands
        for case, label in enumerate(table.items if isinstance(table, Group) else ()):
            items.append(item.derive("setp.eq.u32", _CASE, index, Immediate(case)))
            items.append(item.derive("bra", label, guard=_CASE))
    return items


def _skip_empty(block: BasicBlock | None) -> BasicBlock | None:
    """Follows empty blocks, so that lanes which have only `ret` left never count as waiting."""
    seen = set()
    while block and not block.instructions and not block.condition and block not in seen:
        seen.add(block)
        block = block.successors[0]
    return block


def _reverse_post_order(entry: BasicBlock) -> list[BasicBlock]:
    """Returns the blocks in reverse post-order, and in the text's order where it has a choice."""

    def in_text_order(block: BasicBlock) -> list[BasicBlock]:
        return sorted(block.targets, key=lambda target: target.index)

    finished, seen, stack = [], {entry}, [(entry, in_text_order(entry))]
    while stack:
        block, unvisited = stack[-1]
        if not unvisited:
            finished.append(block)
            stack.pop()
        elif (target := unvisited.pop()) not in seen:
            seen.add(target)
            stack.append((target, in_text_order(target)))
    return finished[::-1]


def _with_contiguous_loops(blocks: list[BasicBlock]) -> list[BasicBlock]:
    """Reorders the blocks so that each loop's lie together, and ends each loop with a latch."""
    rank = {block: index for index, block in enumerate(blocks)}
    predecessors: dict[BasicBlock, list[BasicBlock]] = {block: [] for block in blocks}
    for block in blocks:
        for target in block.targets:
            predecessors[target].append(block)
    ordered: dict[BasicBlock, None] = {}

    def loop_body(header: BasicBlock) -> set[BasicBlock]:
        # A loop with a second entry needs no special care, because that edge goes forward too.
        return reachable([header], lambda b: (p for p in predecessors[b] if rank[p] > rank[header]))

    def place(region: list[BasicBlock]) -> None:
        for header in (block for block in region if block not in ordered):
            ordered[header] = None
            returning = [block for block in predecessors[header] if rank[block] >= rank[header]]
            if not returning:
                continue
            place(sorted(loop_body(header), key=rank.__getitem__))
            latch = BasicBlock(successors=[header], is_latch=True)
            ordered[latch] = None
            for block in returning:
                block.successors = [latch if s is header else s for s in block.successors]

    place(blocks)
    return list(ordered)
