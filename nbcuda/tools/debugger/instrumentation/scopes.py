"""The source's scopes and variables, from the DWARF of a build that keeps them all in memory."""

import enum
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field, replace
from typing import Any

from nbcuda.engine.ptx import Function, Instruction, Label, Location
from nbcuda.tools.debugger.instrumentation import dwarf_types as types
from nbcuda.tools.debugger.instrumentation.dwarf_types import DType, kind_of, name_of
from nbcuda.tools.symbolizer.dwarf import depot_location, entries_of, follow, labels_of, value_of

_PARAMETER_SPACE = 7  # This is the address class that NVIDIA's DWARF gives to `.param`.


class Storage(enum.Enum):
    LOCAL = enum.auto()  # The variable is in its function's frame.
    SYMBOL = enum.auto()  # The variable is in shared, global or constant memory.
    PARAMETER = enum.auto()  # The variable is among the kernel's parameters, as a grid constant is.
    UNKNOWN = enum.auto()


@dataclass(frozen=True, eq=False)
class Variable:
    """A name in the source.

    A local starts at `offsets[0]` in its function's depot. Each further offset is added to the
    pointer that is found there, so a reference has two, and so does a member of `*this`.
    """

    name: str
    type: str
    dtype: DType
    line: int
    storage: Storage
    home: str = ""  # This is the symbol, or the position among the parameters.
    offsets: tuple[int, ...] = (0,)
    is_parameter: bool = False
    pointee: DType | None = None  # Only a pointer has this.

    @property
    def is_indirect(self) -> bool:
        return len(self.offsets) > 1

    @property
    def is_common_array(self) -> bool:
        """Whether this is an array that all the threads have in common."""
        return self.storage is Storage.SYMBOL and bool(self.dtype.shape)


@dataclass(eq=False)
class Scope:
    """A block of the source, or the whole of a function, which may have been inlined."""

    parent: "Scope | None"
    function: str = ""  # A block has no name.
    call: Location | None = None  # An inlined function was called here.
    labels: tuple[str | None, str | None] = (None, None)
    start: Location | None = None  # A function is declared here.
    variables: list[Variable] = field(default_factory=list)
    children: "list[Scope]" = field(default_factory=list)

    @property
    def chain(self) -> "Iterator[Scope]":
        """This scope, and then each scope around it."""
        scope: Scope | None = self
        while scope:
            yield scope
            scope = scope.parent

    @property
    def inlined_call(self) -> "Scope | None":
        """The innermost inlined call that this scope is in."""
        return next((scope for scope in self.chain if scope.call), None)

    @property
    def all_variables(self) -> Iterator[Variable]:
        yield from self.variables
        for child in self.children:
            yield from child.all_variables


class Scopes:
    """The scopes of one build. Only what is declared in the user's `files` has variables."""

    def __init__(self, text: str, files: Collection[int]) -> None:
        self._files = files
        self.functions: dict[str, Scope] = {}  # The keys are symbols.
        self.outermost = Scope(None)
        if unit := next(entries_of(text), None):
            self._read(unit, self.outermost)

    def _read(self, entry: Any, scope: Scope, is_own: bool = False) -> None:
        parameters = 0
        for child in entry.iter_children():
            kind, origin = kind_of(child), follow(child, "abstract_origin") or child
            has_own_file = value_of(origin, "decl_file") in self._files
            if kind in ("variable", "formal_parameter") and (has_own_file or is_own):
                scope.variables += _variables(child, origin, parameters)
                parameters += kind == "formal_parameter"
            elif kind in ("lexical_block", "inlined_subroutine"):
                inner = Scope(scope, name_of(origin), _place(child, "call"), labels_of(child))
                inner.start = _place(origin, "decl")
                scope.children.append(inner)
                self._read(child, inner, has_own_file if inner.call else is_own)
            elif kind == "subprogram" and value_of(child, "low_pc") is not None:
                symbol = value_of(origin, "MIPS_linkage_name") or value_of(origin, "name") or b""
                inner = self.functions[symbol.decode()] = Scope(None, name_of(origin))
                inner.start = _place(origin, "decl")
                self._read(child, inner, has_own_file)
            elif kind == "namespace":
                self._read(child, scope)

    @property
    def variables(self) -> Iterator[Variable]:
        for scope in (*self.functions.values(), self.outermost):
            yield from scope.all_variables

    def of_instructions(self, function: Function) -> dict[Instruction, Scope]:
        """Returns the innermost scope of each of a function's instructions."""
        body = function.body or []
        positions = {item.name: n for n, item in enumerate(body) if isinstance(item, Label)}
        found: dict[Instruction, Scope] = {}

        def cover(scope: Scope, start: int, end: int) -> None:
            found.update((i, scope) for i in body[start:end] if isinstance(i, Instruction))
            for child in scope.children:
                first, last = child.labels
                cover(child, positions.get(first or "", start), positions.get(last or "", end))

        cover(self.functions.get(function.name) or Scope(None), 0, len(body))
        return {i: _owner(scope, i) for i, scope in found.items()}


def _owner(scope: Scope, i: Instruction) -> Scope:
    """Gives an instruction back to a caller if its line is that caller's.

    DWARF has one range for an inlined call, which covers any of the caller's code that nvcc has put
    between two pieces of it. A line belongs to the function that starts last above it.
    """
    if not i.origins or not (place := i.origins[0]).line:
        return scope
    found, latest, inner = scope, 0, scope
    for outer in (outer for outer in scope.chain if outer.function):
        start, is_call = outer.start, outer.call == replace(place, column=0)
        line = start.line if start and start.file == place.file else 0
        if latest < line <= place.line and (not is_call or line == place.line):
            found, latest = inner, line
        inner = outer.parent or outer
    return found


def _place(entry: Any, kind: str) -> Location | None:
    """Returns the line of an entry's "call" or of its "decl"."""
    file, line = value_of(entry, f"{kind}_file"), value_of(entry, f"{kind}_line")
    return Location(file or 0, line, 0) if line else None


def _variables(entry: Any, origin: Any, position: int) -> Iterator[Variable]:
    """Yields the variable that an entry declares. For `this`, it yields the object's members."""
    is_parameter = kind_of(entry) == "formal_parameter"
    storage, home, offset = Storage.UNKNOWN, "", 0
    if place := depot_location(entry):
        storage, offset = Storage.LOCAL, place[1]
    elif symbol := value_of(entry, "MIPS_linkage_name"):
        storage, home = Storage.SYMBOL, symbol.decode()
    elif is_parameter and value_of(entry, "address_class") == _PARAMETER_SPACE:
        storage, home = Storage.PARAMETER, str(position)
    line, type = value_of(origin, "decl_line") or 0, follow(origin, "type")
    blank = Variable("", "", types.POINTER, line, storage, home, is_parameter=is_parameter)

    def typed(name: str, type: Any, *offsets: int) -> Variable:
        spelling = types.spelling(type)
        if types.is_reference(type):
            type, offsets = types.pointee(type), (*offsets, 0)
        pointee = types.dtype_of(target) if (target := types.pointee(type)) else None
        dtype = types.dtype_of(type)
        return replace(
            blank, name=name, type=spelling, dtype=dtype, offsets=offsets, pointee=pointee
        )

    if name_of(origin) == "this":
        members = types.members(types.underlying(types.pointee(type)))
        yield from (typed(name, its_type, offset, at) for name, at, its_type in members)
    elif name_of(origin):
        yield typed(name_of(origin), type, offset)
