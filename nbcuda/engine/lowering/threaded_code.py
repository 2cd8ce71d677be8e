"""Threaded code: makes the cold part of a huge kernel a sequence of calls, one an instruction.

LLVM takes a third of a millisecond over an instruction's vectors, even with no optimisation, and
far less over a call with scalar arguments. So outside loops, each vector register stays in its
slot, and `add.f32 %f3, %f1, %f2` becomes `call @threaded0(..., %slot3, %slot1, %slot2)`.
Instructions of one form share the function, which their usual rule writes. The code runs at
about half the speed, so only a small launch gets it.
"""

from dataclasses import replace

from nbcuda.engine.lowering.affine_values import AffineValue
from nbcuda.engine.lowering.ir import Builder, Value
from nbcuda.engine.lowering.outlining import arguments_of, parameter_for
from nbcuda.engine.lowering.state import WarpState
from nbcuda.engine.lowering.table import rule_for
from nbcuda.engine.passes.control_flow import BasicBlock, basic_blocks, in_loops
from nbcuda.engine.ptx import (
    CARRY,
    Address,
    Function,
    Group,
    Immediate,
    Instruction,
    Operand,
    Register,
)

# An instruction and a block take about this many lines of IR. More than `_HUGE` lines are slow.
_FOR_AN_INSTRUCTION, _FOR_A_BLOCK, _HUGE = 4, 15, 12_000
_MOST_THREADS = 1 << 16
# The rules for these opcodes treat a literal as they do a register.
_OPCODES = {
    *("ld", "st", "mov", "cvt", "cvta", "selp", "setp", "and", "or", "xor", "not", "shl", "shr"),
    *("add", "sub", "mul", "mad", "fma", "div", "rem", "min", "max", "abs", "neg"),
    *("sqrt", "rsqrt", "rcp", "ex2"),
}


def is_worthwhile(kernel: Function, threads: int) -> bool:
    """Whether a launch would spend less time in the calls than they save the compiler."""
    if threads > _MOST_THREADS:
        return False
    cold = cold_blocks(basic_blocks(kernel))
    return sum(_FOR_A_BLOCK + _FOR_AN_INSTRUCTION * len(b.instructions) for b in cold) > _HUGE


def cold_blocks(blocks: list[BasicBlock]) -> set[BasicBlock]:
    return set(blocks) - in_loops(blocks)


def suits(warp: WarpState, i: Instruction) -> bool:
    """Whether an instruction can be a call, and has vectors that make it worth one."""
    if i.opcode not in _OPCODES or CARRY in i.writes or "param" in i.parts:
        return False
    is_plain = all(isinstance(leaf, Register | Immediate) for leaf in i.leaves)
    is_plain &= all(isinstance(a.base, Register) and a.base.bits >= 32 for a in i.addresses)
    return is_plain and all(map(warp.is_vector, i.writes))


def call(warp: WarpState, i: Instruction) -> None:
    """Lowers an instruction as a call, and defines the function if its form is new."""
    form = _Form(warp, i)
    if (name := warp.unit.threaded.get(key := form.key)) is None:
        name = warp.unit.threaded[key] = f"threaded{len(warp.unit.threaded)}"
        warp.ir.declarations[name] = form.definition(name)
    warp.ir.call(name, _arguments(warp, form.slots, form.values))
    warp.forget(i.writes)


class _Form:
    """An instruction with new registers for its operands, and what each of those stands for."""

    def __init__(self, warp: WarpState, i: Instruction) -> None:
        self.warp, self.original = warp, i
        self.slots: dict[Register, Value] = {}
        self.values: dict[Register, Value | AffineValue] = {}
        self.body: list[Instruction] = []
        self.body.append(i.derive(i.mnemonic, *map(self._general, i.operands)))

    @property
    def key(self) -> object:
        strides = (x.stride for x in self.values.values() if isinstance(x, AffineValue))
        body = [(i.mnemonic, i.operands) for i in self.body]
        return self.warp.function, self.warp.is_converged, *body, *strides

    def _general(self, operand: Operand) -> Operand:
        warp, type = self.warp, self.original.type
        match operand:
            case Group(items):
                return Group(tuple(map(self._general, items)))
            case Address(Register() as base, offset):
                return Address(self._address(base, offset), 0)
            case Register(_, bits, negated):
                kind = "pred" if bits == 1 else f"b{bits}"
                plain = replace(operand, negated=False) if negated else operand
                if warp.is_vector(plain):
                    return self._slot(plain, "!" * negated)
                return self._value(warp.affine_value(plain) or warp.read(operand, kind))
            case Immediate(value, 0) if not any("f" in part for part in self.original.parts[1:]):
                return self._value(warp.ir.constant(value, "i64"))
            case Immediate(value, bits) if type == f"f{bits}":
                return self._value(warp.ir.constant(value, f"i{bits}"))
        return operand

    def _address(self, base: Register, offset: int) -> Register:
        warp = self.warp
        if affine := warp.affine_value(base):
            return self._value(replace(affine, starts=[start + offset for start in affine.starts]))
        if not warp.is_vector(base):
            return self._value(warp.read(base, f"b{base.bits}") + offset)
        total = Register("%address", base.bits)
        terms = self._slot(base), self._value(warp.ir.constant(offset, f"i{base.bits}"))
        self.body.append(self.original.derive(f"add.s{base.bits}", total, *terms))
        return total

    def _slot(self, register: Register, sign: str = "") -> Register:
        new = Register(f"%{sign}slot{len(self.slots)}", register.bits, negated=bool(sign))
        self.slots[new] = self.warp.slots.pointer_to(register)
        return new

    def _value(self, value: Value | AffineValue) -> Register:
        kind, first = ("affine", value.starts[0]) if isinstance(value, AffineValue) else ("", value)
        new = Register(f"%{kind}{len(self.values)}", first.bits)
        self.values[new] = value
        return new

    def definition(self, name: str) -> str:
        outer, ir = self.warp, Builder(self.warp.ir.declarations)
        values = {register: parameter_for(ir, x) for register, x in self.values.items()}
        slots = {register: ir.parameter(slot) for register, slot in self.slots.items()}
        warp = outer.for_function(ir, values, {*slots, *(r for i in self.body for r in i.writes)})
        warp.slots.borrow(slots)
        parameters = _arguments(warp, slots, values)
        if outer.is_converged:
            warp.mask = ir.constant(-1)
        for i in self.body:
            rule_for(i).lower(warp, i)
        warp.spill(self.body[-1].writes)
        ir.emit("ret void")
        return ir.definition("internal void", name, parameters)


def _arguments(
    warp: WarpState, slots: dict[Register, Value], values: dict[Register, Value | AffineValue]
) -> list[Value]:
    return [*arguments_of(warp, values), *slots.values()]
