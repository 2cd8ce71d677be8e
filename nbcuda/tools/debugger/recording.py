"""`Recording`, which `launch.debug` returns, and the tool that makes one."""

import difflib
import pkgutil
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from nbcuda.analysis import plotting
from nbcuda.diagnostics import MAIN_FILE, KernelFault, LaunchError, UnknownNameError
from nbcuda.hardware import Block, Grid, ShapeLike, whole_number
from nbcuda.tools.debugger import history
from nbcuda.tools.debugger.arrays import Index, NamedArray
from nbcuda.tools.debugger.block import Masked, RecordedBlock
from nbcuda.tools.debugger.instrumentation.scopes import Storage, Variable
from nbcuda.tools.debugger.log import END, MOST_BYTES, MOST_STEPS
from nbcuda.tools.debugger.origins import Origin, Tracer
from nbcuda.tools.debugger.snapshot import Snapshot
from nbcuda.tools.reports import Finding, position
from nbcuda.tools.run import Subject
from nbcuda.tools.tool import Tool

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def number_of(given: Any, shape: Block | Grid) -> int:
    """Returns the flat number of a thread or a block, given that number or its x, y and z."""
    what, whole = ("thread", "block") if isinstance(shape, Block) else ("block", "grid")
    is_flat = isinstance(given, str) or not np.iterable(given)
    parts = [whole_number(part, f"the {what}") for part in ([given] if is_flat else given)]
    sides = [shape.size] if is_flat else shape.sides
    is_outside = any(x >= side for x, side in zip(parts, sides, strict=False))
    if is_outside or not 0 < len(parts) <= len(sides):
        last = position(shape.size - 1, shape) if not is_flat else shape.size - 1
        raise LaunchError(f"a {whole} of {shape} has no {what} {given}; its last is {last}")
    x, y, z = *parts, *[0] * (3 - len(parts))
    return x + shape.x * (y + shape.y * z)


@dataclass(frozen=True)
class Debugger(Tool):
    """The tool that records one block. The widget opens where `thread` first comes to `line`."""

    block: ShapeLike = 0
    thread: ShapeLike | None = None
    line: int | None = None

    def run(self, subject: Subject) -> "Recording":
        config = subject.config
        number = number_of(self.block, config.grid)
        thread = None if self.thread is None else number_of(self.thread, config.block)
        line = None if self.line is None else whole_number(self.line, "the line")
        return Recording(record(Snapshot(subject), number), Opening(thread, line))


def record(snapshot: Snapshot, number: int) -> RecordedBlock:
    run = snapshot.record(number, is_alone=not snapshot.build.blocks_communicate)
    if run.fault and not len(run.log.events):
        wanted = position(number, snapshot.config.grid)
        note = f"block {wanted} may depend on that block, so it never ran"
        raise KernelFault([replace(run.fault, notes=(*run.fault.notes, note))])
    return RecordedBlock(snapshot, number, run)


@dataclass(frozen=True)
class Opening:
    """Where the widget opens: at the write of an element, or where a thread first runs a line."""

    thread: int | None = None
    line: int | None = None
    origin: Origin | None = None


class Recording:
    """All that one block of a launch did. In a notebook, it shows as the debugger's widget."""

    def __init__(self, recorded: RecordedBlock, opening: Opening) -> None:
        self.recorded, self.opening = recorded, opening
        self._snapshot, self._config = recorded.snapshot, recorded.snapshot.config
        self.tracer = Tracer(recorded.snapshot, recorded)

    @property
    def block(self) -> tuple[int, int, int]:
        return position(self.recorded.number, self._config.grid)

    @property
    def fault(self) -> Finding | None:
        """The fault that ended the recording, if any did."""
        return self.recorded.run.fault

    @property
    def is_complete(self) -> bool:
        return self.recorded.is_whole

    @property
    def notes(self) -> tuple[str, ...]:
        return notes_on(self.recorded)

    def of_block(self, block: ShapeLike) -> "Recording":
        """Records another block of the same launch, on the arguments as they first were."""
        return Recording(record(self._snapshot, number_of(block, self._config.grid)), Opening())

    def at(self, name: str, index: Index = 0) -> "Recording":
        """Returns a recording whose widget opens where an element was last written."""
        origin = self.why(name, index)
        block = origin.write.block if origin.write else self.recorded
        return Recording(block, Opening(origin=origin))

    def values(self, name: str, line: int, hit: int = 1, *, file: str | None = None) -> Masked:
        """Returns a variable just before each thread's `hit`-th pass through a line.

        The first index is the thread's number in the block. A thread that never gets there is
        masked, and so is a value that is not set yet. A shared array has its own shape instead, and
        the contents that the first thread finds. `file` names the header that the line is in.
        """
        _check_name(name)
        if not whole_number(hit, "hit"):
            raise LaunchError("hit counts the passes through a line from 1, so it cannot be 0")
        line, block = whole_number(line, "the line"), self.recorded
        points = history.points_of_line(block, self.file_number(file), line)
        visible = (v for point in points for scope in point.scope.chain for v in scope.variables)
        likely = next((v for v in visible if v.name == name), None) or self._variable(name)
        return history.values_at(block, name, history.passes(block, points, int(hit)), likely)

    def history(self, name: str, thread: ShapeLike = 0) -> list[tuple[int, Any]]:
        """Returns the line and the new value of each of a thread's assignments to a variable.

        For an array in shared or global memory, each value is that of the element that was stored.
        """
        _check_name(name)
        self._variable(name)  # This refuses an unknown name.
        block, number = self.recorded, number_of(thread, self._config.block)
        found = history.assignments(block, name, number)
        arrays = {block.array_of(v) for v in self._variables if v.name == name}
        for array in (array for array in arrays if array and array.shape):
            found += history.element_assignments(block, array, number)
        return [(x.line, x.value) for x in sorted(found, key=lambda x: x.event)]

    def why(self, name: str, index: Index = 0) -> Origin:
        """Says which thread last wrote an element, and which elements its value came from.

        The block that wrote an element of global memory is found, whichever block was recorded. For
        a shared array, the answer is about the recorded block, at its end.
        """
        array = self.array(name)
        number = array.number(index)
        if array.is_shared:
            block = self.tracer.block(self.recorded.number, False)
            origin = replace(self.tracer.at(block, array, number, END), note=" ".join(self.notes))
        else:
            origin = self.tracer.final(array, number)
        return origin if np.iterable(index) else replace(origin, index=number)

    def array(self, name: str) -> NamedArray:
        arrays = self._snapshot.arrays
        _check_name(name)
        if found := next((array for array in arrays if array.name == name), None):
            return found
        if any(variable.name == name for variable in self._variables):
            help = f"see its assignments with history({name!r}, thread=...)"
            raise UnknownNameError(f"`{name}` names no array in global or shared memory; {help}")
        raise _unknown(name, "array", [array.name for array in arrays])

    @cached_property
    def _variables(self) -> list[Variable]:
        build = self.recorded.build
        outer = (v for v in build.scopes.outermost.variables if self.recorded.array_of(v))
        return [*build.variables, *outer]

    def _variable(self, name: str) -> Variable:
        if found := next((variable for variable in self._variables if variable.name == name), None):
            return found
        raise _unknown(name, "variable", [variable.name for variable in self._variables])

    def file_number(self, name: str | None = None) -> int:
        """Returns the PTX's number for a file. A kernel's own file is the default."""
        build = self.recorded.build
        used = {build.image.code.files[number]: number for number, _ in build.lines}
        if name is None:
            return used.get(MAIN_FILE) or next(iter(used.values()), 0)
        found = [number for file, number in used.items() if f"/{file}".endswith(f"/{name}")]
        if len(found) != 1:
            raise _unknown(name, "header", [file for file in used if file != MAIN_FILE])
        return found[0]

    def plot(self) -> "Figure":
        """Draws the source, the threads and the arrays, as a saved notebook shows them."""
        return plotting.plot(self)

    def __repr__(self) -> str:
        head = f"A recording of block {self.block} of {self._config.spell(self._snapshot.name)}"
        notes = (f"note: {note}" for note in self.notes)
        return "\n".join([head, *([str(self.fault)] if self.fault else []), *notes])

    def _repr_mimebundle_(self, **_: Any) -> dict[str, Any]:
        # The widget lives in a higher layer, and is slow to import.
        bundle: dict[str, Any] = pkgutil.resolve_name("nbcuda.notebook.debugger:mime_bundle")(self)
        return bundle


def notes_on(block: RecordedBlock) -> tuple[str, ...]:
    notes = []
    if block.log.is_full:
        notes.append(
            f"The recording stops before the block's end, as it holds at most {MOST_STEPS:,} steps "
            f"of one warp and {MOST_BYTES >> 20} MB. Look for a loop that never ends, or use a "
            "smaller input."
        )
    if lost := {v.name for v in block.build.variables if v.storage is Storage.UNKNOWN}:
        names = ", ".join(sorted(lost))
        notes.append(f"nvcc does not say where it keeps {names}, so that is masked.")
    return tuple(notes)


def _check_name(name: object) -> None:
    if not isinstance(name, str):
        wrong = f"the {type(name).__name__} itself"
        raise LaunchError(f"give the name that the kernel uses, in quotes, and not {wrong}")


def _unknown(name: str, kind: str, known: list[str]) -> UnknownNameError:
    close = difflib.get_close_matches(name, known, 1)
    listed = ", ".join(dict.fromkeys(known)) or "none"
    hint = f"did you mean `{close[0]}`?" if close else f"it has {listed}"
    return UnknownNameError(f"the kernel has no {kind} {name!r}; {hint}")
