"""Finds the source line of an instruction and the array of an address, for one launch."""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from nbcuda import ast
from nbcuda.ast.types import innermost
from nbcuda.devices import PtxImage
from nbcuda.diagnostics import MAIN_FILE, Diagnostic, Span
from nbcuda.engine import Extent, Fault, FaultKind, Space, Unsupported, ptx
from nbcuda.engine.faults import MbarrierWait
from nbcuda.hardware import WARP_SIZE, Block, Grid
from nbcuda.toolchain.host import demangle
from nbcuda.tools.reports import Access, Finding
from nbcuda.tools.symbolizer import faults, misuses
from nbcuda.tools.symbolizer.arrays import NULL_PAGES, Array

_NEAR = {Space.GLOBAL: 1 << 35, Space.SHARED: 1 << 32, Space.LOCAL: 1 << 64}
_MOST_NOTES = 4


# A call stack has the user's own lines on the way to an instruction, with the innermost first.
CallStack = tuple[ptx.Location, ...]


@dataclass(frozen=True)
class Symbolizer:
    """A launch, with all that is needed to name its lines, calls and arrays."""

    kernel: str
    grid: Grid
    block: Block
    arguments: Sequence[Array]
    image: PtxImage
    tree: ast.TranslationUnit

    def refusal(self, error: Unsupported) -> Diagnostic:
        message = f"{self.kernel} needs {error}, which the CPU engine does not support"
        stack = self.call_stack([error.instruction])
        return self.at(stack, "unsupported", message, "it needs a GPU")

    def explain(self, fault: Fault, allocation: Extent | None = None) -> Finding:
        """Finds the line and the array of a fault, and has faults.py put it into words.

        `allocation` is the one just below the address, which may be no argument's or variable's.
        """
        culprit = _flat(fault.block, self.grid), _flat(fault.thread, self.block)
        return replace(self._finding(fault, allocation), culprit=culprit)

    def _finding(self, fault: Fault, allocation: Extent | None) -> Finding:
        stack = self.call_stack([fault.instruction, *fault.calls])
        if fault.waits:
            return self._endless_waits(fault, stack)
        if wording := faults.describe(fault, self.origin(fault.other_instruction)):
            return self.at(stack, *wording)
        assert fault.instruction is not None
        array = self.nearest(fault.space, fault.address, fault.size, fault.extents, stack)
        if not array and allocation and (wording := faults.describe_overrun(fault, allocation)):
            return self.at(stack, *wording)
        subscript = (array.name, fault.instruction.opcode == "st") if array else None
        wording = faults.describe_access(fault, array, self.grid, self.block)
        found = self.at(stack, *wording, subscript)
        if array and array.name and fault.kind not in (FaultKind.MISALIGNED, FaultKind.MISUSE):
            return replace(found, later=tuple(self._accesses(fault, array, found.line or 0)))
        return found

    def _endless_waits(self, fault: Fault, stack: CallStack) -> Finding:
        """Reports the first wait for an mbarrier, with those on other lines as notes."""

        def words(wait: MbarrierWait) -> str:
            array = self.nearest(Space.SHARED, wait.address, 1, fault.extents, stack)
            action = misuses.describe_wait(wait, misuses.name_of(array, wait.address))
            return f"thread {wait.thread} of block {wait.block} {action}"

        first, *others = fault.waits
        message = f"{words(first)}; no thread is left that could complete it"
        found = self.at(stack, "deadlock", message, misuses.wait_help(first))
        places = {s[-1]: wait for wait in others[::-1] if (s := self.call_stack(wait.instructions))}
        notes = [
            f"on {self.line_name(place, stack[0])}, {words(wait)}"
            for place, wait in places.items()
            if stack and place.line != stack[-1].line
        ]
        return replace(found, notes=(*found.notes, *notes))

    def _accesses(self, fault: Fault, array: Array, line: int) -> Iterable[Access]:
        """Yields what each lane of the faulting warp touches in the array, or outside it."""
        block, thread = _flat(fault.block, self.grid), _flat(fault.thread, self.block)
        verb, is_shared = faults.verb(fault), fault.space is Space.SHARED
        others = [extent for extent in fault.extents if extent.address != array.extent.address]
        others += (a.extent for a in self.arguments if a.extent.address != array.extent.address)
        for lane, address in fault.addresses.items():
            if not any(0 <= address - other.address < other.size for other in others):
                own, index = thread - thread % WARP_SIZE + lane, array.index(address, fault.size)
                yield Access(block, own, verb, array.name, index, line, 0, is_shared, array.length)

    def nearest(
        self, space: Space, address: int, size: int, variables: Sequence[Extent], stack: CallStack
    ) -> Array | None:
        """Finds the array that an access was meant for."""
        arrays = [self._variable(extent, size) for extent in variables]
        arrays += self.arguments if space is Space.GLOBAL else ()

        def distance(array: Array) -> int:
            offset = array.offset(address)
            return max(-offset, offset - array.extent.size, 0)

        # One array can have several names; the line says which was meant.
        words = re.findall(r"\w+", " ".join(map(self.text, stack[:1] + stack[-1:])))
        nearest = min(arrays, key=lambda a: (distance(a), a.name not in words), default=None)
        is_null = space is Space.GLOBAL and address < NULL_PAGES
        return nearest if nearest and not is_null and distance(nearest) < _NEAR[space] else None

    @cached_property
    def _declarations(self) -> list[ast.VarDecl]:
        nodes = ast.walk(self.tree)
        return [node for node in nodes if isinstance(node, ast.VarDecl) and node.space != "local"]

    def _variable(self, extent: Extent, access_size: int) -> Array:
        name = demangle(extent.name).rpartition("::")[2]
        types = [node.type for node in self._declarations if node.name == name]
        types = [type for type in types if type.size == extent.size] or types
        sizes, shapes = {innermost(type).size for type in types}, set(map(_shape, types))
        size = (sizes.pop() if len(sizes) == 1 else None) or access_size or 1
        shape = shapes.pop() if len(shapes) == 1 else None
        return Array(name, extent, size, shape if shape is None or all(shape) else None)

    def call_stack(self, instructions: Iterable[ptx.Instruction | None]) -> CallStack:
        """Returns the user's lines for an instruction that ran, and the calls that led to it."""
        places = (place for i in instructions if i for place in i.origins)
        return tuple(place for place in places if place.line and place.file in self.image.own_files)

    def origin(self, instruction: ptx.Instruction | None) -> tuple[str, int] | None:
        """Returns the innermost file and line of an instruction that the user wrote."""
        stack = self.call_stack([instruction])
        return (self.file(stack[0]), stack[0].line) if stack else None

    def file(self, place: ptx.Location) -> str:
        return self.image.code.files[place.file]

    def text(self, place: ptx.Location) -> str:
        return self.image.job.source.line(place.line, self.file(place)).strip()

    def line_name(self, place: ptx.Location, beside: ptx.Location | None) -> str:
        """Returns words such as "line 3", with the file's name if `beside` is in another file."""
        if beside and place.file == beside.file:
            return f"line {place.line}"
        file = self.image.job.source.diagnostic("note", "", "", 1, file=self.file(place)).file
        return f"line {place.line} of {file}"

    def quote(self, place: ptx.Location, beside: ptx.Location) -> str:
        return f"{self.line_name(place, beside)}: {quoted(self.text(place))}"

    def at(
        self,
        stack: CallStack,
        code: str,
        message: str,
        help: str | None = None,
        subscript: tuple[str, bool] | None = None,
    ) -> Finding:
        """Makes an error at the innermost line of a stack, with the calls that led there as notes.

        `subscript` is the name of the array to underline, and whether it is stored to.
        """
        source, found = self.image.job.source, Diagnostic("error", code, message, help)
        if stack:
            file, line = self.file(stack[0]), stack[0].line
            if subscript and file == MAIN_FILE and (span := self._access(line, *subscript)):
                found = source.about(span, "error", code, message, help)
            else:
                found = source.diagnostic("error", code, message, line, file=file, help=help)
        lines = {(place.file, place.line): place for place in stack}
        notes = [f"called from {self.quote(place, stack[0])}" for place in [*lines.values()][1:]]
        notes = notes[: _MOST_NOTES - 1] + notes[_MOST_NOTES - 1 :][-1:]
        return Finding(**vars(found), notes=tuple(notes), grid=self.grid, block=self.block)

    def tree_at(self, lines: Collection[int]) -> ast.TranslationUnit:
        """Returns the tree, less the top-level items that span none of these lines."""
        ordered = sorted(lines)

        def has_one(span: Span) -> bool:
            return bisect_left(ordered, span.line) < bisect_right(ordered, span.end_line)

        return self.tree.replace(body=[n for n in self.tree.body if not n.span or has_one(n.span)])

    def _access(self, line: int, array: str | None, is_store: bool) -> Span | None:
        """Finds the subscript to underline in the tree, because the PTX gives only the line."""
        spans = set()
        for node in ast.walk(self.tree_at([line])):
            if isinstance(node, ast.Statement) and node.span and node.span.line == line:
                spans |= _subscripts(node, array, is_store)
        return spans.pop() if len(spans) == 1 else None


def quoted(line: str) -> str:
    """Returns a line of code in backquotes. A long one is cut, within a word if need be."""
    text = " ".join(line.split())
    return f"`{text if len(text) <= 80 else f'{text[:74]} [...]'}`"


def _flat(position: Sequence[int], shape: Block | Grid) -> int:
    return position[0] + shape.x * (position[1] + shape.y * position[2])


def _shape(type: ast.Type) -> tuple[int, ...]:
    return (type.length or 0, *_shape(type.element)) if isinstance(type, ast.ArrayType) else ()


def _subscripts(statement: ast.Statement, array: str | None, is_store: bool) -> set[Span]:
    parts: list[ast.Node] = [c for c in statement.children if isinstance(c, ast.Expression)]
    if isinstance(statement, ast.Assign):
        parts = [statement.lhs] if is_store else [*statement.lhs.children[1:], statement.rhs]
    return {
        node.span
        for part in parts
        for node in ast.walk(part)
        if isinstance(node, ast.Subscript) and isinstance(node.value, ast.Name)
        if node.value.name == array and node.span
    }
