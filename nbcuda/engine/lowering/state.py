"""The state of a warp's registers and mask while a function is being lowered."""

import operator
from collections.abc import Callable, Iterable, Mapping
from itertools import chain
from typing import Any, TypeVar

from nbcuda.engine.layout import PARAMS_ADDRESS, pack
from nbcuda.engine.lowering.affine_values import AffineValue
from nbcuda.engine.lowering.ir import Builder, Value, pieces
from nbcuda.engine.lowering.permutes import sign_mask
from nbcuda.engine.lowering.slots import Slots
from nbcuda.engine.lowering.unit import Unit
from nbcuda.engine.passes.affine import Stride, widens
from nbcuda.engine.passes.known_bits import TrailingZeros
from nbcuda.engine.ptx import (
    Function,
    Immediate,
    Instruction,
    Name,
    Operand,
    Register,
    Symbol,
    immediate_bits,
    items_of,
    type_size,
)
from nbcuda.engine.runtime import abi
from nbcuda.hardware import WARP_SIZE

_T = TypeVar("_T")
_CHANGING = ("alive", "owned", "call", "follower", "successor", "resume")
_OF_THE_BLOCK = ("ntid", "ctaid", "nctaid", "params", "variables", "shared_regions", "stop")
WORD_BYTES = 4 * WARP_SIZE  # A 32-bit word for each lane takes this many bytes.


class Unsupported(Exception):
    """The error for valid PTX that the engine cannot run."""

    def __init__(self, what: str, instruction: Instruction | None = None) -> None:
        super().__init__(what)
        self.instruction = instruction


class WarpState:
    """The IR values of a warp's registers and mask, which rules read and write.

    A uniform register is a scalar, an affine one an `AffineValue`, and any other a vector. Between
    basic blocks, registers are kept in stack slots.
    """

    def __init__(
        self,
        unit: Unit,
        function: Function,
        ir: Builder,
        varying: set[Register],
        strides: dict[Register, Stride],
    ) -> None:
        self.unit, self.function, self.ir = unit, function, ir
        self.varying, self.strides = varying, strides
        # `lower_affine` sets the number of the row whose first lane is being lowered.
        self.row: int | None = None
        self.pointer = Value(ir, "%warp", "i8*")
        self.frame_start = Value(ir, "%frame", "i64")
        self.site = ir.constant(0)  # This is the site of the instruction that is being lowered.
        self.frame = unit.frames[function]
        self.param_offsets, _ = pack(unit.kernel.params)
        self.scratch = ir.buffer(abi.SCRATCH_SIZE)
        self.addresses = ir.buffer(8 * WARP_SIZE)
        self.probe_data = self.pointer  # Probes may keep a pointer of their own here.
        self.slots = Slots(ir, varying, strides, unit.form.row)
        self._buffers: dict[tuple[str, int], Value] = {}
        self.origins: Mapping[Operand, Symbol] = {}  # See `passes/provenance.py`.
        self.unread: set[Register] | None = None  # With None, a probe may read any result.
        self.trailing_zeros: TrailingZeros = lambda _: 0
        self._first_warp: Value | None = None
        self.begin_block([], Value(ir, "%mask", "i32"), lambda: None)

    def hoist(self, registers: set[Register]) -> None:
        """Has what is the same for all of a block's warps computed once, before their loops.

        The `registers` have one value each, and so keep it if it turns out to be hoisted.
        """
        self._first_warp, self.slots.may_hoist = self.ir.hoist(self.pointer), registers

    def begin_block(
        self, instructions: list[Instruction], mask: Value, resume: Callable[[], None]
    ) -> None:
        self.instructions = instructions
        self.mask = mask  # The mask has a bit for each active lane, and is never zero.
        self.resume = resume  # Rules call this after anything that may have split the warp.
        self._memo: dict[object, Any] = {}
        self._values: dict[Register, Value] = {}
        self._packed: dict[str, Value] = {}  # These predicates are known as masks too.
        self._affine_values: dict[Register, AffineValue] = {}

    def for_function(
        self, ir: Builder, given: Mapping[Register, Value | AffineValue], vectors: set[Register]
    ) -> "WarpState":
        """Returns the state in an outlined function, whose parameters give registers' values."""
        affine = {r: x for r, x in given.items() if isinstance(x, AffineValue)}
        values = {r: x for r, x in given.items() if isinstance(x, Value)}
        varying = {*vectors, *affine, *(r for r, x in values.items() if x.lanes)}
        inner = WarpState(
            self.unit, self.function, ir, varying, {r: x.stride for r, x in affine.items()}
        )
        inner.site, inner._affine_values, inner._values = Value(ir, "%site", "i32"), affine, values
        return inner

    def once(self, key: object, make: Callable[[], _T]) -> _T:
        """Returns `make()`, which runs only once for each key in a basic block."""
        if key not in self._memo:
            self._memo[key] = make()
        made: _T = self._memo[key]
        return made

    def end_block(self, live: set[Register], blended: set[Register]) -> None:
        """Stores the live registers that the basic block has written into their slots."""
        written = dict.fromkeys(r for item in self.instructions for r in item.writes)
        for register in filter(live.__contains__, written):
            if register in self.strides:
                self.slots.store_affine(register, self._affine_values[register])
                continue
            value = self._values.get(register)  # A register that has been spilled has none.
            if value is not None and not self.slots.try_hoisting(register, value):
                self._store(register, value, is_blended=register in blended)

    def _store(self, register: Register, value: Value, is_blended: bool) -> None:
        if register.bits == 1 and register in self.varying:
            value = self.to_bits(value)
            if is_blended:
                value = value & self.mask | self.slots.load(register) & ~self.mask
        elif is_blended:
            value = self.active.select(value, self.slots.load(register))
        elif register in self.varying:
            value = value.widen(WARP_SIZE)
        self.ir.store(value, self.slots.pointer_to(register))

    def is_vector(self, register: Register) -> bool:
        return register in self.varying and register not in self.strides

    def spill(self, registers: Iterable[Register]) -> None:
        """Moves the active lanes of some vector registers into their slots, in mid-block."""
        for register in filter(self.is_vector, registers):
            if value := self._values.pop(register, None):
                self._store(register, value, is_blended=not self.is_converged)

    def forget(self, registers: Iterable[Register]) -> None:
        """Drops the values of registers whose slots a call has written."""
        for register in registers:
            self._values.pop(register, None)

    def mask_of(self, predicate: Register, is_hot: bool) -> Value:
        """Returns a varying predicate's bits. A hot branch may get longer but quicker code."""
        if predicate not in self._values:
            return ~self.slots.load(predicate) if predicate.negated else self.slots.load(predicate)
        value = self._register(predicate)
        is_vector = value.lanes and value.name not in self._packed
        if is_hot and is_vector and self.unit.target.sign_mask_intrinsic:
            return sign_mask(self.unit.target, value)
        return self.to_bits(value)

    def pin(self, registers: set[Register]) -> None:
        """Makes LLVM compute these registers now, and not spill their inputs to do it later."""
        target, constraint = self.unit.target, self.unit.target.register_constraint
        for register in sorted(registers, key=lambda register: register.name):
            value = self._values.get(register)
            if value and value.lanes and value.bits in (32, 64):
                for piece in pieces(value, target.register_lanes * 32 // value.bits):
                    self.ir.emit(f'call void asm sideeffect "", "{constraint}"({piece})')

    def affine_value(self, operand: Operand) -> AffineValue | None:
        if not isinstance(operand, Register) or operand not in self.strides:
            return None
        if operand in self._affine_values:
            return self._affine_values[operand]
        return self.slots.load_affine(operand)

    def lower_affine(
        self, i: Instruction, lower: Callable[["WarpState", Instruction], None]
    ) -> None:
        """Lowers an instruction for each row's first lane. The stride gives the other lanes."""
        (target,), starts, length = i.writes, [], self.unit.form.row
        stride, terms = self.strides[target], []
        for position, affine in enumerate(map(self.affine_value, i.operands[1:])):
            if affine and stride.widenings and position == 0 and widens(i):
                count = len(affine.stride.cut(32).widened(True).widenings)
                terms += [[x.resize(32) for x in affine.starts]] * count
            elif affine and stride.widenings:
                terms += affine.term_starts
        rows = self.slots.rows_kept(stride)
        for row in range(rows):
            self.row = row
            lower(self, i)
            starts.append(self._values.pop(target).lane(length * row))
        self.row = None
        self._affine_values[target] = AffineValue.of(
            stride, [*starts, *chain(*(term[:rows] for term in terms))], length
        )

    @property
    def active(self) -> Value:
        return self.to_lanes(self.mask)

    def active_pieces(self, lanes: int, count: int) -> list[Value]:
        """Returns the mask in runs of `lanes` lanes, with each lane repeated `count` times."""
        runs = (range(at * count, (at + lanes) * count) for at in range(0, WARP_SIZE, lanes))
        return [self.lanes_of(self.mask, (n // count for n in run)) for run in runs]

    @property
    def first_lane(self) -> Value:
        return self.mask.intrinsic("cttz", flag=True)

    @property
    def lane_ids(self) -> Value:
        return self.ir.vector(range(WARP_SIZE))

    def to_bits(self, predicate: Value) -> Value:
        if predicate.name in self._packed:
            return self._packed[predicate.name]
        return predicate.reinterpret("i32") if predicate.lanes else predicate.resize(32, True)

    def to_lanes(self, bits: Value) -> Value:
        predicate = self.lanes_of(bits, range(WARP_SIZE))
        self._packed[predicate.name] = bits
        return predicate

    def combine(self, operation: Callable[..., Value], *predicates: Value) -> Value:
        """Applies a logical operation to predicates, as masks if any of them is known as one."""
        if any(predicate.name in self._packed for predicate in predicates):
            return self.to_lanes(operation(*map(self.to_bits, predicates)))
        return operation(*predicates)

    @property
    def is_converged(self) -> bool:
        """Whether all 32 lanes are known to be active."""
        return self.mask.name == self.ir.constant(-1).name

    def by_mask(self, whole_warp: Callable[[], None], some_lanes: Callable[[], None]) -> None:
        """Emits one piece of code for when all lanes are active, and another for when some are."""
        if self.is_converged:
            return whole_warp()
        self.ir.either(self.mask.equals(-1), whole_warp, some_lanes, expected=False)

    def lanes_of(self, bits: Value, lanes: Iterable[int]) -> Value:
        """Returns the given bits of a mask as a vector of predicates.

        Without mask registers, LLVM would take the bits apart one by one, so a comparison is used.
        """
        if self.unit.target.has_mask_registers:
            return bits.reinterpret("i1", WARP_SIZE).shuffle(lanes)
        if self.unit.target.shifts_by_lane:  # A blend takes the sign bit with no comparison.
            return (bits << bits.builder.vector(31 - lane for lane in lanes)).compare("slt", 0)
        picks = bits.builder.vector(1 << lane for lane in lanes)
        return (bits & picks).equals(picks)

    def field(self, name: str, kind: str, offset: int = 0, lanes: int = 0) -> Value:
        """Loads a member of the core's `Warp` struct."""
        at = getattr(abi.Warp, name).offset + offset
        is_fixed = name in _OF_THE_BLOCK or (name == "global_regions" and not self.unit.frees)
        warp = self._first_warp if self._first_warp and is_fixed else self.pointer
        return self.ir.load(warp, at, kind, lanes, constant=name not in _CHANGING)

    def set_field(self, name: str, value: Value) -> None:
        self.ir.store(value, self.pointer, getattr(abi.Warp, name).offset)

    def retire(self, lanes: Value) -> None:
        """Marks lanes as having exited."""
        self.set_field("alive", self.field("alive", "i32") & ~lanes)

    def publish_frame(self) -> None:
        """Tells the core's helpers how much local memory is in bounds."""
        self.set_field("local_top", self.frame_start + self.frame.size)

    def buffer(self, purpose: str, size: int) -> Value:
        """Returns stack memory that all the function's instructions of one kind share."""
        if (purpose, size) not in self._buffers:
            self._buffers[purpose, size] = self.ir.buffer(size)
        return self._buffers[purpose, size]

    def pass_operands(self, *values: Value) -> None:
        """Puts values in the scratch buffer, where the core's helpers read their operands."""
        for index, value in enumerate(values):
            self.ir.store(value.widen(WARP_SIZE), self.scratch, index * abi.OPERAND_STRIDE)

    def store_words(self, words: Iterable[Value], buffer: Value, start: int = 0) -> None:
        """Stores 32-bit words for all lanes, one after another from the word numbered `start`."""
        for index, word in enumerate(words, start):
            self.ir.store(word.widen(WARP_SIZE), buffer, index * WORD_BYTES)

    def load_words(self, count: int, buffer: Value, start: int = 0) -> list[Value]:
        offsets = (index * WORD_BYTES for index in range(start, start + count))
        return [self.ir.load(buffer, offset, "i32", WARP_SIZE) for offset in offsets]

    def call_core(self, name: str, site: int, *arguments: Value, result: str = "void") -> Value:
        """Calls one of the helpers that act for the active lanes of an instruction."""
        leading = [self.pointer, self.ir.constant(site), self.mask]
        return self.ir.call(f"nbcuda_{name}", [*leading, *arguments], result)

    def read(self, operand: Operand, type: str) -> Value:
        """Returns an operand's value as a PTX type. A wider register gives its low bits."""
        bits = 1 if type == "pred" else 8 * type_size(type)
        is_float = type in ("f32", "f64")
        match operand:
            case Register():
                value = self._register(operand)
            case Immediate():
                value = self.ir.constant(immediate_bits(operand, type), f"i{bits}")
            case Symbol():
                value = self.address_of(operand)
            case Name():
                raise Unsupported(f"the use of `{operand.name}` as a value")
            case _:
                raise Unsupported("this form of operand")
        return value.resize(bits).as_float() if is_float else value.resize(bits)

    def inputs(self, instruction: Instruction, *types: str) -> list[Value]:
        """Reads the operands after the first: as `types` in turn, then as `instruction.type`."""
        operands = instruction.operands[1:]
        types += (instruction.type,) * len(operands)
        return [self.read(operand, type) for operand, type in zip(operands, types, strict=False)]

    def _register(self, register: Register) -> Value:
        if affine := self.affine_value(register):
            return affine.vector() if self.row is None else affine.starts[self.row]
        if register not in self._values:
            value = self.slots.load(register)
            packed = register.bits == 1 and register in self.varying
            self._values[register] = self.to_lanes(value) if packed else value
        value = self._values[register]
        return self.combine(operator.invert, value) if register.negated else value

    def write(self, operand: Operand, value: Value, signed: bool = False) -> None:
        if isinstance(operand, Register):
            self._values[operand] = value.as_integer().resize(operand.bits, signed)
        elif operand != Name("_"):
            raise Unsupported("this form of result")

    def output(self, instruction: Instruction, value: Value, signed: bool = False) -> None:
        self.write(instruction.operands[0], value, signed)

    def outputs(self, i: Instruction, values: Iterable[Value], signed: bool = False) -> None:
        """Writes the results in `{a, b}` or `a|b`. Values that have no register are dropped."""
        for target, value in zip(items_of(i.operands[0]), values, strict=False):
            self.write(target, value, signed)

    def address_of(self, symbol: Symbol) -> Value:
        """Returns a symbol's address in its variable's own state space."""
        variable = symbol.variable
        if variable.space in ("local", "param"):
            return self.frame_start + (self.frame.offsets.get(variable, 0) + symbol.offset)
        if variable.space == "reg":
            raise Unsupported("a function whose parameters are registers")
        if variable.space == "kernel_param":
            address = PARAMS_ADDRESS + self.param_offsets[variable]
        elif variable.space == "shared":
            address = self.unit.shared.addresses[variable]
        elif variable.extern:
            raise Unsupported(f"the variable `{variable.name}`, which this source does not define,")
        else:
            at = 8 * self.unit.module.variables.index(variable)
            table = self.field("variables", "i8*")
            return self.ir.load(table, at, "i64", constant=True) + symbol.offset
        return self.ir.constant(address + symbol.offset, "i64")
