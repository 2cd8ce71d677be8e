"""A variable's values: for all threads at one pass through a line, or for one thread over time."""

import re
from collections import defaultdict
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from nbcuda.diagnostics import LaunchError
from nbcuda.hardware import WARP_SIZE
from nbcuda.tools.debugger.arrays import NamedArray
from nbcuda.tools.debugger.block import Masked, RecordedBlock, StackFrame, masked
from nbcuda.tools.debugger.instrumentation.points import Point, PointKind
from nbcuda.tools.debugger.instrumentation.scopes import Storage, Variable

_COMMENT = re.compile(r"//.*|/\*.*?\*/")
_KEYWORDS = "else|case|default|return|break|continue|goto"
_CHANGES_COURSE = re.compile(rf"}}|\b({_KEYWORDS})\b|^\s*\w+\s*:(?!:)")


class Assignment(NamedTuple):
    event: int
    line: int
    value: Any


def points_of_line(block: RecordedBlock, file: int, line: int) -> list[Point]:
    """Returns the points at which a pass through a line begins.

    A line with no code, such as a bare declaration, stands for the next statement if all the
    threads that come to one come to the other.
    """
    lines, image = block.build.lines, block.build.image
    if (file, line) in lines:
        return lines[file, line]

    def text(number: int) -> str:
        return _COMMENT.sub("", image.job.source.line(number, image.code.files[file])).strip()

    known = sorted(number for other, number in lines if other == file)
    following = next((number for number in known if number > line), None)
    before = next(filter(None, map(text, range(line - 1, 0, -1))), ";")
    is_between = before[-1] in ";{}" or before[0] == "#" or text(line) == "{"
    if following and is_between:
        passed_over = map(text, range(line, following))
        if not any(map(_CHANGES_COURSE.search, passed_over)):
            return _first_of_each_copy(lines[file, following])
    nearest = [number for number in known if number < line][-1:] + [following] * bool(following)
    listed = " and ".join(f"line {number}" for number in nearest)
    help = f"; {listed} {'do' if len(nearest) > 1 else 'does'}" * bool(nearest)
    raise LaunchError(f"line {line} has no code that {block.snapshot.name} can run{help}")


def _first_of_each_copy(points: list[Point]) -> list[Point]:
    """Leaves out a loop's later passes, but keeps a point for each inlined or templated copy."""
    return list({(p.function, p.scope.inlined_call): p for p in points[::-1]}.values())


def passes(block: RecordedBlock, points: list[Point], hit: int) -> NDArray[np.intp]:
    """Returns the event of each thread's `hit`-th pass through some points, or -1."""
    shape = block.snapshot.config.block
    found = np.full((shape.warps, WARP_SIZE), -1)
    for warp in range(shape.warps):
        active = block.log.active(events := block.log.events_at(points, warp))
        rows, lanes = np.nonzero(active & (active.cumsum(axis=0) == hit))
        found[warp, lanes] = events[rows]
    return found.ravel()[: shape.size]


def values_at(
    block: RecordedBlock, name: str, events: NDArray[np.intp], likely: Variable
) -> Masked:
    """Returns a variable just before each thread's event. With no events, it is like `likely`."""
    groups: dict[tuple[Variable, StackFrame], list[int]] = defaultdict(list)
    for event in np.unique(events[events >= 0]).tolist():
        threads = np.flatnonzero(events == event).tolist()
        if found := block.look_up(name, event, threads[0] % WARP_SIZE):
            groups[found] += threads
    variable = next(iter(groups))[0] if groups else likely
    if (array := block.array_of(variable)) and array.shape:
        time = int(events[events >= 0].min()) if groups else 0
        contents = block.elements(array, range(array.length), time).reshape(array.shape)
        return contents if groups else _unset(array.length, array.dtype).reshape(array.shape)
    if others := {other.type for other, _ in groups if other.dtype != variable.dtype}:
        kinds = " and ".join(sorted([variable.type, *others]))
        raise LaunchError(f"at that pass, `{name}` is {kinds} in different threads")
    result = _unset(len(events), variable.dtype)
    for (variable, frame), threads in groups.items():
        result[threads] = block.value(variable, frame, threads, events[threads])
    return result


def _unset(count: int, dtype: np.dtype[Any]) -> Masked:
    data = np.zeros((count, dtype.itemsize), np.uint8)
    return masked(data, data.astype(bool), dtype)


def _stores(block: RecordedBlock, thread: int) -> tuple[NDArray[np.intp], NDArray[np.uint64]]:
    """Returns the events and the addresses of a thread's stores."""
    log, (warp, lane) = block.log, divmod(thread, WARP_SIZE)
    events = log.of_kinds(PointKind.STORE)
    events = events[(log.warps[events] == warp) & (log.masks[events] >> lane & 1 == 1)]
    return events, log.addresses(events)[:, lane]


def assignments(block: RecordedBlock, name: str, thread: int) -> list[Assignment]:
    """Returns a thread's assignments to the variables of a name, except shared and global arrays.

    The stores that one statement makes to different parts of a struct or an array count as one.
    """
    log, (warp, lane) = block.log, divmod(thread, WARP_SIZE)
    marks = log.of_kinds(PointKind.LINE)
    marks = marks[(log.warps[marks] == warp) & log.active(marks)[:, lane]]
    found: list[tuple[int, int, int, Variable]] = []
    latest, parts = None, set[int]()
    for event, (address, variable) in sorted(_stores_to(block, name, thread, marks).items()):
        own, place = log.point(event).place, block.place(event, lane)
        # A parameter gets its first value from code that belongs to no statement.
        is_binding = variable.is_parameter and not (own and own.column)
        line = variable.line if is_binding or not place else place.line
        statement = variable, address, int(marks.searchsorted(event))
        if statement == latest and log.address(event, lane) not in parts:
            found.pop()
        else:
            latest, parts = statement, set()
        parts.add(log.address(event, lane))
        found.append((line, event, address, variable))
    result = []
    for line, event, address, variable in found:
        values = block.read(np.array([address], np.uint64), variable.dtype, thread, event + 1)
        result.append(Assignment(event, line, values[0]))
    return result


def _stores_to(
    block: RecordedBlock, name: str, thread: int, marks: NDArray[np.intp]
) -> dict[int, tuple[int, Variable]]:
    """Finds a thread's stores to the variables of a name, each with its address and variable."""
    log, lane, found = block.log, thread % WARP_SIZE, {}
    events, addresses = _stores(block, thread)
    places: dict[tuple[Variable, int], StackFrame] = {}
    kinds = log.numbers[events].astype(np.uint64) << np.uint64(32) | log.frames[events]
    for kind in np.unique(kinds):
        alike = events[kinds == kind]
        # A function's parameters are stored before their scope begins, so the next line counts too.
        for event in map(int, (alike[0], *marks[marks.searchsorted(alike[0]) :][:1])):
            meaning = block.look_up(name, event, lane)
            if meaning and not meaning[0].is_common_array:
                homes = block.addresses(*meaning, np.full(len(alike), thread), alike)
                places |= {(meaning[0], home): meaning[1] for home in np.unique(homes).tolist()}
    for (variable, address), frame in places.items():
        for event in events[addresses - np.uint64(address) < variable.dtype.itemsize].tolist():
            if _is_at(block, variable, frame, address, event, thread):
                found[event] = address, variable
    return found


def _is_at(
    block: RecordedBlock,
    variable: Variable,
    frame: StackFrame,
    address: int,
    event: int,
    thread: int,
) -> bool:
    """Whether a variable is at an address during an event, and not only before or after it."""
    log, lane = block.log, thread % WARP_SIZE
    if variable.storage is Storage.SYMBOL:
        return True
    if variable.is_indirect:
        frames = (f for f in block.stack(event, lane) if variable in f.variables.values())
        return any(block.addresses(variable, f, [thread], event)[0] == address for f in frames)
    # Once a function has returned, another may use the same memory.
    calls = ((log.point(call).function, log.frames[call]) for call in block.calls(event, lane))
    return (frame.function, frame.base) in calls


def element_assignments(
    block: RecordedBlock, array: NamedArray, thread: int
) -> Iterator[Assignment]:
    """Yields each of a thread's stores to an array's elements."""
    events, addresses = _stores(block, thread)
    is_inside = (addresses >= array.address) & (addresses < array.end)
    numbers = (addresses[is_inside] - np.uint64(array.address)) // np.uint64(array.dtype.itemsize)
    for event, number in zip(events[is_inside].tolist(), numbers.tolist(), strict=True):
        place = block.place(event, thread % WARP_SIZE)
        value = block.elements(array, [number], event + 1)[0]
        yield Assignment(event, place.line if place else 0, value)
