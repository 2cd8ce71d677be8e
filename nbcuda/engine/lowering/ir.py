"""A small writer of LLVM IR text, in which scalars widen to vectors as needed.

The IR has typed pointers, so that every llvmlite from 0.44 reads it, and no flags that could make
poison, so that no kernel has undefined behaviour. Addresses are integers until they are used.
An expression that has been written already is not written again (local value numbering), since
LLVM's time grows with the text. A scalar expression of constants and *hoisted* values is hoisted
too, which means that it is computed once, as the function begins.
"""

import functools
import re
import struct
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Union

Term = Union["Value", int, float]

_NOT_HOISTED = re.compile("%(?!h)")  # The name of each hoisted value begins with `%h`.
_FLOATS = {"float": 32, "double": 64}
_UNCHANGED_BY_ZERO = frozenset({"add", "sub", "or", "xor", "shl", "lshr", "ashr"})


def spell(kind: str, lanes: int) -> str:
    return f"<{lanes} x {kind}>" if lanes else kind


def _suffix(kind: str, lanes: int) -> str:
    scalar = f"f{_FLOATS[kind]}" if kind in _FLOATS else kind
    return f"v{lanes}{scalar}" if lanes else scalar


@functools.lru_cache(1024)
def _vector_text(numbers: tuple[int, ...], kind: str) -> str:
    if not any(numbers):
        return "zeroinitializer"
    return f"<{', '.join(f'{kind} {number}' for number in numbers)}>"


# A frozen value would take three times as long to make.
@dataclass(eq=False, slots=True)
class Value:
    """An IR value, scalar if `lanes` is 0. Operators work by lane; `>>` and `<` are unsigned."""

    builder: "Builder"
    name: str
    kind: str  # A lane's kind is "i1" to "i128", "float" or "double".
    lanes: int = 0
    cast_from: "Value | None" = None  # This value has the same bits, as another kind.

    @property
    def type(self) -> str:
        return spell(self.kind, self.lanes)

    @property
    def is_float(self) -> bool:
        return self.kind in _FLOATS

    @property
    def is_hoisted(self) -> bool:
        return not _NOT_HOISTED.search(self.name)

    @property
    def bits(self) -> int:
        return _FLOATS.get(self.kind) or int(self.kind[1:])

    @property
    def size(self) -> int:
        """The bytes that the value takes in memory."""
        return (self.bits + 7) // 8 * max(1, self.lanes)

    def __str__(self) -> str:
        return f"{self.type} {self.name}"

    def op(self, opcode: str, other: Term) -> "Value":
        is_zero = other.name == "0" if isinstance(other, Value) else other == 0
        if is_zero and opcode in _UNCHANGED_BY_ZERO:
            return self
        a, b = self.builder.unify(self, other)
        return self.builder.pure(f"{opcode} {a}, {b.name}", a.kind, a.lanes)

    def __add__(self, other: Term) -> "Value":
        return self.op("fadd" if self.is_float else "add", other)

    def __sub__(self, other: Term) -> "Value":
        return self.op("fsub" if self.is_float else "sub", other)

    def __mul__(self, other: Term) -> "Value":
        return self.op("fmul" if self.is_float else "mul", other)

    def __truediv__(self, other: Term) -> "Value":
        return self.op("fdiv", other)

    def __and__(self, other: Term) -> "Value":
        return self.op("and", other)

    def __or__(self, other: Term) -> "Value":
        return self.op("or", other)

    def __xor__(self, other: Term) -> "Value":
        return self.op("xor", other)

    def __lshift__(self, other: Term) -> "Value":
        return self.op("shl", other)

    def __rshift__(self, other: Term) -> "Value":
        return self.op("lshr", other)

    def __invert__(self) -> "Value":
        return self ^ -1

    def __neg__(self) -> "Value":
        if self.is_float:
            return self.builder.pure(f"fneg {self}", self.kind, self.lanes)
        return self.like(0) - self

    def __lt__(self, other: Term) -> "Value":
        return self.compare("olt" if self.is_float else "ult", other)

    def __gt__(self, other: Term) -> "Value":
        return self.compare("ogt" if self.is_float else "ugt", other)

    def equals(self, other: Term) -> "Value":
        return self.compare("oeq" if self.is_float else "eq", other)

    def compare(self, relation: str, other: Term) -> "Value":
        a, b = self.builder.unify(self, other)
        opcode = "fcmp" if self.is_float else "icmp"
        return self.builder.pure(f"{opcode} {relation} {a}, {b.name}", "i1", a.lanes)

    def all(self) -> "Value":
        """Whether a predicate holds in all its lanes."""
        return self.reinterpret(f"i{self.lanes}").equals(-1) if self.lanes else self

    def is_nan(self) -> "Value":
        return self.compare("uno", self)

    def like(self, number: float) -> "Value":
        """Returns a scalar constant of this value's kind."""
        return self.builder.constant(number, self.kind)

    def select(self, if_true: Term, if_false: Term) -> "Value":
        a, b = self.builder.unify(if_true, if_false, lanes=self.lanes)
        return self.builder.pure(f"select {self}, {a}, {b}", a.kind, a.lanes)

    def cast(self, opcode: str, kind: str) -> "Value":
        if kind == self.kind:
            return self
        if self.cast_from and opcode == "bitcast" and self.cast_from.kind == kind:
            return self.cast_from
        if self.name.isdigit() and opcode in ("trunc", "zext", "sext"):
            is_negative = opcode == "sext" and int(self.name) >> self.bits - 1
            return self.builder.constant(int(self.name) - (is_negative << self.bits), kind)
        cast = self.builder.pure(f"{opcode} {self} to {spell(kind, self.lanes)}", kind, self.lanes)
        cast.cast_from = self if opcode == "bitcast" else None
        return cast

    def resize(self, bits: int, signed: bool = False) -> "Value":
        return self.cast("trunc" if bits < self.bits else "sext" if signed else "zext", f"i{bits}")

    def as_integer(self) -> "Value":
        return self.cast("bitcast", f"i{self.bits}")

    def as_float(self) -> "Value":
        return self.cast("bitcast", "float" if self.bits == 32 else "double")

    def reinterpret(self, kind: str, lanes: int = 0) -> "Value":
        return self.builder.pure(f"bitcast {self} to {spell(kind, lanes)}", kind, lanes)

    def intrinsic(self, name: str, *others: Term, flag: bool = False) -> "Value":
        """Calls one of LLVM's lane-wise intrinsics. `flag` adds a last argument that is false."""
        first, *rest = self.builder.unify(self, *others)
        rest += [self.builder.constant(0, "i1")] * flag
        full_name = f"llvm.{name}.{_suffix(first.kind, first.lanes)}"
        return self.builder.call(full_name, [first, *rest], first.kind, first.lanes, is_pure=True)

    def widen(self, lanes: int) -> "Value":
        """Broadcasts a scalar to `lanes` lanes, and leaves a vector as it is."""
        if self.lanes or not lanes:
            return self
        if not self.name.startswith("%"):
            return Value(self.builder, f"<{', '.join([str(self)] * lanes)}>", self.kind, lanes)
        text = f"insertelement <1 x {self.kind}> zeroinitializer, {self}, i32 0"
        return self.builder.pure(text, self.kind, 1).shuffle([0] * lanes)

    def shuffle(self, indices: Iterable[int], other: "Value | None" = None) -> "Value":
        if (indices := tuple(indices)) == tuple(range(self.lanes)):
            return self
        order = self.builder.vector(indices)
        text = f"shufflevector {self}, {other or self}, {order}"
        return self.builder.pure(text, self.kind, order.lanes)

    def lane(self, index: "Value | int") -> "Value":
        if not self.lanes:
            return self
        position = index if isinstance(index, Value) else f"i32 {index}"
        return self.builder.pure(f"extractelement {self}, {position}", self.kind)


def pieces(vector: Value, lanes: int) -> list[Value]:
    """Cuts a vector into vectors of `lanes` lanes each."""
    return [vector.shuffle(range(at, at + lanes)) for at in range(0, vector.lanes, lanes)]


def concatenate(parts: Sequence[Value]) -> Value:
    while len(parts) > 1:
        pairs = zip(parts[::2], parts[1::2], strict=True)
        parts = [a.shuffle(range(2 * a.lanes), b) for a, b in pairs]
    return parts[0]


class Builder:
    """The writer of one function's body."""

    def __init__(self, declarations: dict[str, str]) -> None:
        self.declarations = declarations
        self.preamble: list[str] = []
        self.lines: list[str] = []
        self.block = "entry"
        self._count = 0
        self._available: dict[str, Value] = {}  # These expressions dominate the next line.
        self._hoisted: dict[str, Value] = {}

    def definition(self, result: str, name: str, parameters: Sequence[Value]) -> str:
        head = f"define {result} @{name}({', '.join(map(str, parameters))}) #0 {{"
        return "\n".join([head, "entry:", *self.preamble, *self.lines, "}"])

    def fresh(self, prefix: str) -> str:
        self._count += 1
        return f"{prefix}{self._count}"

    def parameter(self, like: Value) -> Value:
        return Value(self, self.fresh("%p"), like.kind, like.lanes)

    def emit(self, text: str) -> None:
        self.lines.append(f"  {text}")

    def value(self, text: str, kind: str, lanes: int = 0) -> Value:
        name = self.fresh("%v")
        self.lines.append(f"  {name} = {text}")
        return Value(self, name, kind, lanes)

    def pure(self, text: str, kind: str, lanes: int = 0) -> Value:
        """Returns the value of an expression that has no effect, and reads nothing that changes."""
        if not lanes and not _NOT_HOISTED.search(text):
            return self._hoist(text, kind)
        if text not in self._available:
            self._available[text] = self.value(text, kind, lanes)
        return self._available[text]

    def hoist(self, parameter: Value) -> Value:
        """Returns a parameter's value as a hoisted one."""
        return self._hoist(f"bitcast {parameter} to {parameter.type}", parameter.kind)

    def _hoist(self, text: str, kind: str) -> Value:
        if text not in self._hoisted:
            self._hoisted[text] = value = Value(self, self.fresh("%h"), kind)
            self.preamble.append(f"  {value.name} = {text}")
        return self._hoisted[text]

    def constant(self, number: float, kind: str = "i32") -> Value:
        if kind in _FLOATS:
            code = "f" if kind == "float" else "d"
            (rounded,) = struct.unpack(code, struct.pack(code, number))
            return Value(self, f"0x{struct.pack('>d', rounded).hex()}", kind)
        return Value(self, str(int(number) % (1 << int(kind[1:]))), kind)

    def vector(self, numbers: Iterable[int], kind: str = "i32") -> Value:
        items = tuple(numbers)
        return Value(self, _vector_text(items, kind), kind, len(items))

    def collect(self, scalars: Sequence[Value]) -> Value:
        """Builds a vector from scalars."""
        vector = Value(self, "zeroinitializer", scalars[0].kind, len(scalars))
        for lane, scalar in enumerate(scalars):
            text = f"insertelement {vector}, {scalar}, i32 {lane}"
            vector = self.value(text, vector.kind, vector.lanes)
        return vector

    def unify(self, *terms: Term, lanes: int = 0) -> list[Value]:
        """Returns the terms as values of one type."""
        values = [term for term in terms if isinstance(term, Value)]
        lanes = max(lanes, *(value.lanes for value in values))
        return [(t if isinstance(t, Value) else values[0].like(t)).widen(lanes) for t in terms]

    def call(
        self,
        name: str,
        arguments: Sequence[Value],
        kind: str = "void",
        lanes: int = 0,
        is_pure: bool = False,
    ) -> Value:
        result, types = spell(kind, lanes), ", ".join(argument.type for argument in arguments)
        # `nonlazybind` avoids a call through a stub.
        direct = "" if name.startswith("llvm.") else " nonlazybind"
        self.declarations.setdefault(name, f"declare {result} @{name}({types}) nounwind{direct}")
        text = f"call {result} @{name}({', '.join(map(str, arguments))})"
        if kind != "void":
            return (self.pure if is_pure else self.value)(text, kind, lanes)
        self.emit(text)
        return Value(self, "", kind)

    def call_shared(self, name: str, arguments: Sequence[Value], body: Callable[..., None]) -> None:
        """Calls a function that `body` writes, from its parameters, at the name's first use."""
        if (symbol := f'"{name}"') not in self.declarations:
            inner = Builder(self.declarations)
            taken = list(map(inner.parameter, arguments))
            body(*taken)
            inner.emit("ret void")
            self.declarations[symbol] = inner.definition("internal void", symbol, taken)
        self.call(symbol, arguments)

    def slot(self, kind: str, lanes: int = 0) -> Value:
        """Returns a pointer to a new stack variable that starts as zero."""
        name, type = self.fresh("%s"), spell(kind, lanes)
        self.preamble.append(f"  {name} = alloca {type}")
        slot = Value(self, name, f"{type}*")
        if lanes:  # Without optimisation, LLVM is far quicker over a call than over a wide store.
            self._clear(slot, Value(self, "", kind, lanes).size)
        else:
            self.preamble.append(f"  store {type} zeroinitializer, {slot}")
        return slot

    def _clear(self, slot: Value, size: int) -> None:
        name, start = "llvm.memset.p0i8.i64", self.fresh("%s")
        self.declarations[name] = f"declare void @{name}(i8*, i8, i64, i1)"
        self.preamble.append(f"  {start} = bitcast {slot} to i8*")
        self.preamble.append(f"  call void @{name}(i8* {start}, i8 0, i64 {size}, i1 0)")

    def buffer(self, size: int) -> Value:
        """Returns a pointer to scratch bytes on the stack."""
        name = self.fresh("%s")
        self.preamble.append(f"  {name} = alloca i8, i32 {size}, align 64")
        return Value(self, name, "i8*")

    def pointer(self, base: Value, offset: "Value | int", type: str) -> Value:
        """Returns a pointer to a `type` at a byte offset from an `i8*` or an integer address."""
        if not offset and not base.kind.endswith("*"):
            return base.cast("inttoptr", f"{type}*")
        if offset:
            base = base.cast("inttoptr", "i8*")
            step = offset.resize(64, signed=True) if isinstance(offset, Value) else f"i64 {offset}"
            base = self.pure(f"getelementptr i8, {base}, {step}", "i8*")
        return base.cast("bitcast", f"{type}*")

    def load(
        self,
        base: Value,
        offset: "Value | int",
        kind: str,
        lanes: int = 0,
        *,
        volatile: bool = False,
        constant: bool = False,
    ) -> Value:
        type = spell(kind, lanes)
        text = f"load {'volatile ' * volatile}{type}, {self.pointer(base, offset, type)}, align 1"
        if constant:
            return self.pure(f"{text}, !invariant.load !0", kind, lanes)
        return self.value(text, kind, lanes)

    def store(
        self, value: Value, base: Value, offset: "Value | int" = 0, *, volatile: bool = False
    ) -> None:
        pointer = self.pointer(base, offset, value.type)
        self.emit(f"store {'volatile ' * volatile}{value}, {pointer}, align 1")

    def masked_store(self, value: Value, base: Value, offset: int, mask: Value) -> None:
        suffix = _suffix(value.kind, value.lanes)
        arguments = [value, self.pointer(base, offset, value.type), self.constant(1), mask]
        self.call(f"llvm.masked.store.{suffix}.p0{suffix}", arguments)

    def prefetch(self, base: Value, offset: int) -> None:
        read, keep, data = map(self.constant, (0, 3, 1))
        self.call("llvm.prefetch.p0i8", [self.pointer(base, offset, "i8"), read, keep, data])

    def begin(self, label: str) -> None:
        self.block, self._available = label, {}
        self.lines.append(f"{label}:")

    def jump(self, label: str) -> None:
        self.emit(f"br label %{label}")

    def branch(self, condition: Value, if_true: str, if_false: str, *, rare: bool = False) -> None:
        self.emit(f"br {condition}, label %{if_true}, label %{if_false}" + ", !prof !1" * rare)

    def switch(self, value: Value, labels: Mapping[int, str], otherwise: str) -> None:
        cases = " ".join(f"{value.kind} {case}, label %{label}" for case, label in labels.items())
        self.emit(f"switch {value}, label %{otherwise} [{cases}]")

    @contextmanager
    def rarely(self, condition: Value) -> Iterator[None]:
        """Makes the enclosed code run only if the condition holds, and marks it as unlikely."""
        inside, after = self.fresh("rare"), self.fresh("after")
        self.branch(condition, inside, after, rare=True)
        with self._arm(inside, after):
            yield
        self._continue_at(after)

    @contextmanager
    def _arm(self, label: str, after: str) -> Iterator[None]:
        """Writes an arm of a branch, and then forgets the expressions that only the arm has."""
        available, count = self._available, len(self._available)
        self._continue_at(label)
        yield
        self.jump(after)
        while len(available) > count:
            available.popitem()
        self._available = available

    def _continue_at(self, label: str) -> None:
        """Begins a block that the available expressions dominate."""
        available = self._available
        self.begin(label)
        self._available = available

    def either(
        self,
        condition: Value,
        usual: Callable[[], Sequence[Value] | None],
        otherwise: Callable[[], Sequence[Value] | None],
        expected: bool = True,
    ) -> list[Value]:
        """Writes both arms of a branch, and merges the values that they return, if any."""
        labels, after = (self.fresh("usual"), self.fresh("rare")), self.fresh("after")
        self.branch(~condition, labels[1], labels[0], rare=expected)
        ends = []
        for label, write in zip(labels, (usual, otherwise), strict=True):
            with self._arm(label, after):
                ends.append((write() or [], self.block))
        self._continue_at(after)
        (firsts, first_end), (seconds, second_end) = ends
        merged = []
        for a, b in zip(firsts, seconds, strict=True):
            text = f"phi {a.type} [{a.name}, %{first_end}], [{b.name}, %{second_end}]"
            merged.append(self.value(text, a.kind, a.lanes))
        return merged


METADATA = '!0 = !{}\n!1 = !{!"branch_weights", i32 1, i32 2000}\n'
