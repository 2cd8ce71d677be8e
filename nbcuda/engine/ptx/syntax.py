"""The syntax tree of PTX. Names are resolved, so equal objects are one register or variable."""

import functools
import re
import struct
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property

from nbcuda.engine.ptx.opcodes import Effect, effects_of

# The functions of libcudadevrt, through which a kernel launches others, begin with this.
DEVICE_RUNTIME_PREFIX = "__cudaCDP"


def type_size(type: str) -> int:
    """Returns the size in bytes of a PTX type such as `f32` or `bf16x2`."""
    match = re.fullmatch(r"[a-z]+(\d+)(?:x(\d))?", type)
    return int(match[1]) * int(match[2] or 1) // 8 if match else 8


@functools.cache
def in_usual_order(mnemonic: str) -> str:
    """Moves `.ftz`, `.sat` and the types to the end, as ptxas takes modifiers in any order."""

    def rank(part: str) -> int:
        is_type = re.fullmatch(r"pred|([bsuf]|bf|tf)\d+(x2)?|e\dm\d(x2)?", part)
        return 3 if is_type else {"ftz": 1, "sat": 2}.get(part, 0)

    return ".".join(sorted(mnemonic.split("."), key=rank))


@dataclass(frozen=True)
class Location:
    file: int
    line: int
    column: int


@dataclass(frozen=True)
class Register:
    name: str
    bits: int  # A predicate has one bit.
    negated: bool = field(default=False, compare=False)


CARRY = Register("%carry", 1)


@dataclass(frozen=True)
class Immediate:
    value: int  # For a floating-point literal, the value is its bit pattern.
    float_bits: int = 0


def immediate_bits(immediate: Immediate, type: str) -> int:
    """Returns a literal's bits in a type. PTX converts literals to floats, but not to integers."""
    if type not in ("f32", "f64") or immediate.float_bits == 8 * type_size(type):
        return immediate.value
    number: float = immediate.value
    if size := immediate.float_bits // 8:
        data = immediate.value.to_bytes(size, "little")
        (number,) = struct.unpack("f" if size == 4 else "d", data)
    return int.from_bytes(struct.pack("f" if type == "f32" else "d", number), "little")


@dataclass(eq=False)
class Variable:
    name: str
    space: str  # The space is "global", "const", "shared", "local", "param" or "kernel_param".
    type: str
    size: int
    align: int
    extern: bool = False
    initializer: "tuple[Immediate | Symbol | Name, ...]" = ()


@dataclass(frozen=True)
class Symbol:
    """An operand that is the address of a variable, plus an offset."""

    variable: Variable
    offset: int = 0
    byte: int | None = None  # An initializer may take only this byte of the address.


@dataclass(frozen=True)
class Name:
    """A special register, a function, or the sink `_`."""

    name: str


@dataclass(frozen=True)
class Label:
    name: str
    scope: int


@dataclass(frozen=True)
class Address:
    base: "Operand"
    offset: int


@dataclass(frozen=True)
class Group:
    """Several operands that are written as one: `{a, b}`, `(a, b)` or `a|b`."""

    items: "tuple[Operand, ...]"


Operand = Register | Immediate | Symbol | Name | Label | Address | Group


def items_of(operand: Operand) -> tuple[Operand, ...]:
    return operand.items if isinstance(operand, Group) else (operand,)


def leaves(operand: Operand) -> Iterator[Operand]:
    """Yields the simple operands inside an address or a group."""
    if isinstance(operand, Address):
        yield from leaves(operand.base)
    elif isinstance(operand, Group):
        for item in operand.items:
            yield from leaves(item)
    else:
        yield operand


@dataclass(eq=False)
class Instruction:
    mnemonic: str
    operands: tuple[Operand, ...]
    guard: Register | None
    site: int  # An instruction's site is its line in the PTX.
    # The first origin is where the instruction was written; the rest are the calls that inlined it.
    origins: tuple[Location, ...]

    @cached_property
    def parts(self) -> list[str]:
        return self.mnemonic.split(".")

    @property
    def opcode(self) -> str:
        return self.parts[0]

    @property
    def type(self) -> str:
        return self.parts[-1]

    @cached_property
    def _effects(self) -> int:
        return effects_of(self.mnemonic).value

    def has(self, effects: Effect) -> bool:
        """Whether the instruction has any of the effects."""
        return bool(self._effects & effects._value_)

    @property
    def is_bulk_copy(self) -> bool:
        """Whether the instruction is one of TMA's copies."""
        return self.opcode == "cp" and self.has(Effect.ASYNC_PROXY)

    @cached_property
    def _outputs(self) -> int:
        if not self.operands or self.has(Effect.NO_RESULT):
            return 0
        return int(not isinstance(self.operands[0], Address))

    @cached_property
    def writes(self) -> list[Register]:
        return _registers(self.operands[: self._outputs]) + [CARRY] * ("cc" in self.parts)

    @cached_property
    def reads(self) -> list[Register]:
        inputs = self.operands[0 if self.has(Effect.ACCUMULATES) else self._outputs :]
        return _registers(inputs) + [CARRY] * self.has(Effect.READS_CARRY)

    @property
    def leaves(self) -> Iterator[Operand]:
        return leaves(Group(self.operands))

    @property
    def addresses(self) -> list[Address]:
        return [operand for operand in self.operands if isinstance(operand, Address)]

    @property
    def callee(self) -> str:
        """The name of the function that the instruction calls, or else the empty string."""
        operands = self.operands if self.has(Effect.CALLS) else ()
        return next((operand.name for operand in operands if isinstance(operand, Name)), "")

    @property
    def call_variables(self) -> list[Variable]:
        """The variables that hold a call's results, followed by those that hold its arguments."""
        return [leaf.variable for leaf in self.leaves if isinstance(leaf, Symbol)]

    def derive(
        self, mnemonic: str, *operands: Operand, guard: Register | None = None
    ) -> "Instruction":
        """Returns another instruction that has this one's site and source locations."""
        return replace(self, mnemonic=mnemonic, operands=operands, guard=guard)


def _registers(operands: tuple[Operand, ...]) -> list[Register]:
    return [leaf for leaf in leaves(Group(operands)) if isinstance(leaf, Register)]


@dataclass(eq=False)
class Function:
    name: str
    is_kernel: bool
    returns: list[Variable]
    params: list[Variable]
    directives: dict[str, tuple[int, ...]]  # One example is "maxntid".
    body: list[Instruction | Label] | None = None  # A function that is only declared has no body.

    @property
    def instructions(self) -> Iterator[Instruction]:
        return (item for item in self.body or () if isinstance(item, Instruction))

    @property
    def calls(self) -> Iterator[Instruction]:
        return (item for item in self.instructions if item.has(Effect.CALLS))

    @cached_property
    def variables(self) -> list[Variable]:
        """The variables that the function's instructions name."""
        symbols = (leaf for item in self.instructions for leaf in item.leaves)
        return list(dict.fromkeys(leaf.variable for leaf in symbols if isinstance(leaf, Symbol)))


@dataclass(eq=False)
class Module:
    functions: dict[str, Function] = field(default_factory=dict)
    # These are in global or constant memory.
    variables: list[Variable] = field(default_factory=list)
    files: dict[int, str] = field(default_factory=dict)

    @property
    def kernels(self) -> list[Function]:
        return [f for f in self.functions.values() if f.is_kernel and f.body is not None]

    def rewritten(self, rewrite: Callable[[Function], Iterable[Instruction | Label]]) -> "Module":
        """Returns a copy in which each function that has code has the body that `rewrite` gives."""
        defined = {name: f for name, f in self.functions.items() if f.body}
        changed = {name: replace(f, body=list(rewrite(f))) for name, f in defined.items()}
        return replace(self, functions=self.functions | changed)

    def reachable(self, kernel: Function) -> list[Function]:
        """Returns the kernel, followed by each function with a body that it may call."""
        found = [kernel]
        for function in found:
            for call in function.calls:
                callee = self.functions.get(call.callee)
                if callee and callee.body is not None and callee not in found:
                    found.append(callee)
        return found
