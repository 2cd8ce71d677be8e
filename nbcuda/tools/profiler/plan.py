"""Instruments a kernel so that it counts what it does.

Each basic block gets counters, and each group of memory ops with one base register gets one probe.
So `ld [%rd1]` and `ld [%rd1+4]` cost one call, which counts both. The probes are `probe.count`
instructions, which probes.py turns into code.
"""

import enum
import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from itertools import accumulate

import numpy as np

from nbcuda.engine.layout import SharedLayout
from nbcuda.engine.lowering.accesses.addressing import MemoryOperand
from nbcuda.engine.lowering.instructions.barriers import copy_size
from nbcuda.engine.lowering.instructions.tensor import matrix_shape
from nbcuda.engine.passes.uniformity import dependents
from nbcuda.engine.ptx import (
    Address,
    Effect,
    Function,
    Immediate,
    Instruction,
    Label,
    Module,
    Name,
    Operand,
    Register,
    items_of,
)
from nbcuda.engine.runtime.abi import Space
from nbcuda.hardware import WARP_SIZE
from nbcuda.tools.profiler.known_bits import KnownBits, known_bits
from nbcuda.tools.profiler.library import MEMORY_OP, OP_GROUP

_WIDEST = 16
_ENDS = Effect.JUMPS | Effect.ENDS_THREAD


class Operation(enum.IntEnum):
    LOAD = 0
    STORE = 1
    ATOMIC = 2
    CONSTANT = 3


class OpFlag(enum.IntFlag):
    MERGED = 1
    AGGREGATES = 2
    NEVER_PAIRS = 4


@dataclass(eq=False)
class MemoryOp:
    """One load, store or atomic in the code. Ops that ptxas would merge also get a merged op."""

    instruction: Instruction
    operation: Operation
    offset: int
    size: int
    flags: int = 0
    lanes: int = WARP_SIZE
    segment: int = 0  # ptxas may reorder ops that have the same number here.
    is_replaced: bool = False
    parts: tuple[Instruction, ...] = ()  # A merged op stands for these instructions.


@dataclass(eq=False)
class CountedBasicBlock:
    """A basic block of the PTX as it is written, which has its own counters.

    Unlike the engine's basic blocks, it keeps guarded instructions inside it.
    """

    function: Function
    labels: list[Label] = field(default_factory=list)
    instructions: list[Instruction] = field(default_factory=list)

    @property
    def only_returns(self) -> bool:
        """Tells whether the block only returns, so that a counter would keep its lanes waiting."""
        returns = (i.opcode == "ret" and not i.guard for i in self.instructions)
        return self.function.is_kernel and all(returns)

    @property
    def wait(self) -> Instruction | None:
        """Returns the test of an mbarrier, if the block does nothing else.

        Only the tests that pass are counted, as the others depend on the engine's order of warps.
        """
        acting = [i for i in self.instructions if i.has(~(Effect.JUMPS | Effect.NO_RESULT))]
        is_test = len(acting) == 1 and acting[0].parts[1:2] in (["try_wait"], ["test_wait"])
        return acting[0] if is_test and self.labels and not acting[0].guard else None


@dataclass(frozen=True, eq=False)
class Plan:
    """An instrumented module, with its basic blocks and its groups of memory ops."""

    module: Module
    basic_blocks: list[CountedBasicBlock]
    groups: list[list[MemoryOp]]

    @property
    def ops(self) -> list[MemoryOp]:
        return [op for group in self.groups for op in group]

    @property
    def counters(self) -> int:
        return 3 * len(self.basic_blocks)

    def is_of_a_barrier(self, i: Instruction) -> bool:
        """Tells whether an instruction is inside a barrier of cooperative groups, which polls."""
        files = (self.module.files.get(origin.file, "") for origin in i.origins)
        return any(file.endswith("cooperative_groups/details/sync.h") for file in files)

    @property
    def tables(self) -> bytes:
        """Packs the memory ops and their groups for `nbcuda_counters_begin`."""
        sizes = [len(group) for group in self.groups]
        ops = [(op.offset, op.size, op.flags, op.operation, op.lanes) for op in self.ops]
        groups = list(zip(accumulate(sizes, initial=0), sizes, strict=False))
        tables = np.array(ops, MEMORY_OP), np.array(groups, OP_GROUP)
        return b"".join(table.nbytes.to_bytes(8, "little") + table.tobytes() for table in tables)


def instrument(module: Module, kernel: Function) -> Plan:
    plan = Plan(replace(module, functions=dict(module.functions)), [], [])
    addresses = SharedLayout.of(module, kernel).addresses
    for function in module.reachable(kernel):
        known, varying = known_bits(function, addresses), _varying(function)
        body: list[Instruction | Label] = []
        for basic_block in split(function):
            body += [*basic_block.labels, *_with_probes(basic_block, plan, known, varying)]
            plan.basic_blocks.append(basic_block)
        plan.module.functions[function.name] = replace(function, body=body)
    return plan


def _varying(function: Function) -> set[Register]:
    """Finds the registers that ptxas cannot know to be the same in all of a warp's lanes.

    It combines a warp's atomics into one only if their address is not among these.
    """
    instructions = list(function.instructions)
    if not any(i.has(Effect.ATOMIC) for i in instructions):
        return set()

    def differs(i: Instruction) -> bool:
        names = (x.name for x in i.operands if isinstance(x, Name))
        is_of_a_lane = any(name.startswith(("%tid", "%lane")) for name in names)
        is_argument = "param" in i.parts and not function.is_kernel
        return is_of_a_lane or is_argument or i.has(Effect.ATOMIC)

    return dependents(instructions, (r for i in instructions if differs(i) for r in i.writes))


def split(function: Function) -> list[CountedBasicBlock]:
    targets = {leaf for i in function.instructions for leaf in i.leaves if isinstance(leaf, Label)}
    blocks = [CountedBasicBlock(function)]
    for item in function.body or ():
        if isinstance(item, Instruction):
            blocks[-1].instructions.append(item)
            blocks += [CountedBasicBlock(function)] * item.has(_ENDS)
        elif item in targets:
            blocks += [CountedBasicBlock(function)] * bool(blocks[-1].instructions)
            blocks[-1].labels.append(item)
    return [block for block in blocks if block.instructions or block.labels]


def _with_probes(
    basic_block: CountedBasicBlock,
    plan: Plan,
    known: dict[Operand, KnownBits],
    varying: set[Register],
) -> Iterator[Instruction]:
    number, segment = Immediate(len(plan.basic_blocks)), 0
    groups: dict[tuple[Operand, Space], list[MemoryOp]] = {}
    shared: list[tuple[Operand, list[MemoryOp]]] = []
    last_operation, wait = None, basic_block.wait
    for i in basic_block.instructions:
        if i is basic_block.instructions[0] and not (basic_block.only_returns or wait):
            yield i.derive("probe.count.basic_block", number)
        if i.has(_ENDS) and i.guard and not wait:
            yield i.derive("probe.count.branch", number, i.guard)
        elif i.opcode == "brx":
            yield i.derive("probe.count.branch", number, i.operands[0])
        if i.opcode == "wmma" and i.parts[1] != "mma":
            for part, op in enumerate(_matrix_parts(i)):
                operands = (*i.operands, Immediate(part), Immediate(len(plan.groups)))
                yield replace(i, mnemonic=f"probe.count.{i.mnemonic}", operands=operands)
                plan.groups.append([op])
        if i.is_bulk_copy:  # TMA counts as a warp that moves 16 bytes for each lane.
            operands = (*i.operands, Immediate(i.site), Immediate(len(plan.groups)))
            yield replace(i, mnemonic=f"probe.count.{i.mnemonic}", operands=operands)
            target = Operation.ATOMIC if "reduce" in i.parts else Operation.STORE
            for operation in (Operation.LOAD, target):
                plan.groups.append([MemoryOp(i, operation, 0, _WIDEST, OpFlag.NEVER_PAIRS)])
        for access, op in _accesses(i, basic_block.function):
            if access.base in varying:
                op.flags &= ~OpFlag.AGGREGATES
            if access.space is Space.SHARED:
                segment += op.operation is not last_operation or access.is_ordered or bool(i.guard)
                last_operation = None if access.is_ordered or i.guard else op.operation
            key, op.segment = (access.base, access.space), segment
            if key not in groups or i.guard:
                index, space = Immediate(len(plan.groups)), Immediate(access.space)
                address = Address(access.base, 0)
                yield i.derive("probe.count.access", index, address, space, guard=i.guard)
                plan.groups.append(groups.setdefault(key, []) if not i.guard else [])
                shared += [(access.base, plan.groups[-1])] * (access.space is Space.SHARED)
            (plan.groups[-1] if i.guard else groups[key]).append(op)
        yield i
        if i is wait:
            yield i.derive("probe.count.basic_block", number, guard=i.writes[0])
        segment += i.has(Effect.PINS_ACCESSES)
        if i.writes:
            groups = {key: group for key, group in groups.items() if key[0] not in i.writes}
    for base, group in shared:
        _merge(group, known.get(base, KnownBits(0, 0)))


def _accesses(i: Instruction, function: Function) -> Iterator[tuple[MemoryOperand, MemoryOp]]:
    def of(
        access: MemoryOperand, operation: Operation, flags: int = 0, lanes: int = WARP_SIZE
    ) -> tuple[MemoryOperand, MemoryOp]:
        offset = (access.offset + 2**31) % 2**32 - 2**31
        return access, MemoryOp(i, operation, offset, access.size, flags, lanes)

    if i.has(Effect.PER_THREAD) and not any(part.startswith("param") for part in i.parts):
        operation = _operation(i)
        sums = re.search(r"\.(add|min|max|and|or|xor)\.[sub]32", i.mnemonic)
        yield of(MemoryOperand.of(i, function), operation, OpFlag.AGGREGATES * bool(sums))
    elif i.opcode in ("ldmatrix", "stmatrix"):
        lanes = 8 * len(items_of(i.operands[i.has(Effect.STORES)]))
        yield of(MemoryOperand.of(i, function, _WIDEST), _operation(i), OpFlag.NEVER_PAIRS, lanes)
    elif i.opcode == "cp" and "global" in i.parts and "bulk" not in i.parts:
        source, target = MemoryOperand.of_copy(i, function, copy_size(i))
        yield of(source, Operation.LOAD)
        yield of(target, Operation.STORE, OpFlag.NEVER_PAIRS)


def _operation(i: Instruction) -> Operation:
    if i.has(Effect.STORES):
        return Operation.ATOMIC if i.has(Effect.ATOMIC) else Operation.STORE
    return Operation.CONSTANT if "const" in i.parts else Operation.LOAD


def _matrix_parts(i: Instruction) -> Iterator[MemoryOp]:
    """Splits a matrix access into ops.

    PTX does not specify which lane holds which element, so each lane is taken to move 16 bytes in
    turn.
    """
    rows, width = matrix_shape(i)
    size, operation = min(width, _WIDEST), Operation.STORE if "store" in i.parts else Operation.LOAD
    for done in range(0, rows * width // size, WARP_SIZE):
        lanes = min(WARP_SIZE, rows * width // size - done)
        yield MemoryOp(i, operation, 0, size, OpFlag.NEVER_PAIRS, lanes)


def _merge(group: list[MemoryOp], base: KnownBits) -> None:
    """Merges neighbouring ops in shared memory, as ptxas does if it knows them to be aligned."""
    plain = [m for m in group if m.instruction.opcode in ("ld", "st") and m.size >= 4]
    for width in (width for width in (16, 8) if width <= 1 << base.bits):
        windows: dict[tuple[int, int], list[MemoryOp]] = {}
        for op in (m for m in plain if m.size < width and not m.is_replaced):
            start = op.offset - (base.value + op.offset) % width
            windows.setdefault((op.segment, start), []).append(op)
        for (_, start), parts in windows.items():
            covered = sum({m.offset: m.size for m in parts}.values())
            # A load may fetch a word too many.
            if covered >= width - 4 * (parts[0].operation is Operation.LOAD and width == _WIDEST):
                merged = replace(parts[0], offset=start, size=width, flags=OpFlag.MERGED)
                group.append(replace(merged, parts=tuple(op.instruction for op in parts)))
                for op in parts:
                    op.is_replaced = True
