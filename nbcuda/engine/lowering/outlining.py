"""Outlining: turns long instructions into calls, where LLVM would take seconds over them inline.

Instructions of one form share one function. In a kernel with 500 unrolled `ld.global.f32`, the
bounds test and the load are compiled once and called 500 times. A call costs a few nanoseconds, so
the innermost loops are the first to be kept inline.
"""

from dataclasses import replace

from nbcuda.engine.lowering.accesses.addressing import MemoryOperand
from nbcuda.engine.lowering.accesses.affine_access import DENSE_STEP
from nbcuda.engine.lowering.affine_values import AffineValue
from nbcuda.engine.lowering.ir import Builder, Value
from nbcuda.engine.lowering.state import WarpState
from nbcuda.engine.lowering.table import rule_for
from nbcuda.engine.passes.control_flow import BasicBlock, loop_of
from nbcuda.engine.ptx import Address, Group, Instruction, Name, Operand, Register

_BUDGET = 200
_SCATTERED_COST = 4


def is_long(i: Instruction) -> bool:
    return rule_for(i).is_long and not any(part.startswith("param") for part in i.parts)


class Outliner:
    """The outlined functions and the inlining budget of a kernel and all that it calls."""

    def __init__(self) -> None:
        self.definitions: list[str] = []
        self._budget = _BUDGET
        self._functions: dict[object, tuple[str, list[Value]]] = {}

    def blocks_to_outline(self, warp: WarpState, blocks: list[BasicBlock]) -> set[BasicBlock]:
        """Spends the budget, and returns the blocks whose long instructions must be calls."""
        depths = [0] * len(blocks)
        for latch in (block for block in blocks if block.is_latch):
            for block in loop_of(blocks, latch):
                depths[block.index] += 1
        found = set()
        loops = sorted(filter(lambda b: depths[b.index], blocks), key=lambda b: -depths[b.index])
        for group in (*([block] for block in loops), [b for b in blocks if not depths[b.index]]):
            cost = sum(_cost(warp, i) for block in group for i in block.instructions if is_long(i))
            if cost > self._budget:
                found.update(group)
            else:
                self._budget -= cost
        return found

    def call(self, warp: WarpState, i: Instruction) -> None:
        """Lowers an instruction as a call, and defines the function if its form is new."""
        inputs: dict[Register, Value | AffineValue] = {}
        general = _generalise(warp, i, inputs)
        forms = [x.stride if isinstance(x, AffineValue) else x.type for x in inputs.values()]
        key = warp.function, general.mnemonic, general.operands, *forms
        if key not in self._functions:
            self._functions[key] = self._define(warp, general, inputs)
        name, results = self._functions[key]
        returned = warp.ir.call(name, arguments_of(warp, inputs), _record(results))
        for index, (register, like) in enumerate(zip(i.writes, results, strict=True)):
            result = warp.ir.value(f"extractvalue {returned}, {index}", like.kind, like.lanes)
            warp.write(register, result)

    def _define(
        self, outer: WarpState, i: Instruction, inputs: dict[Register, Value | AffineValue]
    ) -> tuple[str, list[Value]]:
        name, ir = f"outlined{len(self._functions)}", Builder(outer.ir.declarations)
        ir.declarations[name] = ""
        given = {register: parameter_for(ir, value) for register, value in inputs.items()}
        warp = outer.for_function(ir, given, set())
        rule_for(i).lower(warp, i)
        results = [warp.read(register, f"b{register.bits}") for register in i.writes]
        record = Value(ir, "undef", _record(results))
        for index, result in enumerate(results):
            record = ir.value(f"insertvalue {record}, {result}, {index}", record.kind)
        ir.emit(f"ret {record}")
        taken = arguments_of(warp, given)
        self.definitions.append(ir.definition(f"internal {record.kind}", name, taken))
        return name, results


def _cost(warp: WarpState, i: Instruction) -> int:
    bases = (address.base for address in i.addresses)
    strides = (warp.strides.get(b) for b in bases if isinstance(b, Register) and b in warp.varying)
    is_dense = all(stride and 0 <= stride.step <= DENSE_STEP for stride in strides)
    return 1 if is_dense else _SCATTERED_COST


def _generalise(
    warp: WarpState, i: Instruction, inputs: dict[Register, Value | AffineValue]
) -> Instruction:
    """Returns `i` with a new register for each operand, and puts their values in `inputs`."""

    def hold(value: Value | AffineValue) -> Register:
        register = Register(f"%in{len(inputs)}", _parts(value)[0].bits)
        inputs[register] = value
        return register

    def general(operand: Operand, is_result: bool) -> Operand:
        if isinstance(operand, Group):
            return Group(tuple(general(item, is_result) for item in operand.items))
        if isinstance(operand, Address):
            access = MemoryOperand.of(i, warp.function)
            if affine := access.affine_base(warp):
                starts = [start + access.offset for start in affine.starts]
                return Address(hold(replace(affine, starts=starts)), 0)
            return Address(hold(access.base_value(warp) + access.offset), 0)
        if is_result and isinstance(operand, Register):
            return Register(f"%out{i.writes.index(operand)}", operand.bits)
        if isinstance(operand, Name):
            return operand
        return hold(warp.read(operand, i.type).as_integer())

    operands = (general(operand, bool(i.writes) and not n) for n, operand in enumerate(i.operands))
    return replace(i, operands=tuple(operands))


def arguments_of(warp: WarpState, inputs: dict[Register, Value | AffineValue]) -> list[Value]:
    """Returns what is passed to an outlined function, in order."""
    parts = (part for value in inputs.values() for part in _parts(value))
    return [warp.pointer, warp.mask, warp.frame_start, warp.site, *parts]


def parameter_for(ir: Builder, like: Value | AffineValue) -> Value | AffineValue:
    if isinstance(like, AffineValue):
        return AffineValue.of(like.stride, list(map(ir.parameter, like.scalars)), like.row)
    return ir.parameter(like)


def _parts(value: Value | AffineValue) -> list[Value]:
    return value.scalars if isinstance(value, AffineValue) else [value]


def _record(values: list[Value]) -> str:
    return f"{{{', '.join(value.type for value in values)}}}"
