"""The cells that show a block's threads and its arrays at a cursor, in a page or a picture."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray

from nbcuda.analysis.small_floats import is_small_float
from nbcuda.hardware import WARP_SIZE
from nbcuda.notebook.debugger.cursor import Cursor
from nbcuda.tools.debugger.arrays import NamedArray
from nbcuda.tools.debugger.block import Masked
from nbcuda.tools.debugger.instrumentation.dwarf_types import DType
from nbcuda.tools.debugger.instrumentation.scopes import Storage, Variable
from nbcuda.tools.debugger.log import END

READ, WRITTEN, OWN = 1, 2, 4  # These are the bits of a cell's marks. OWN is for the chosen thread.
_MOST_CELLS, _MOST_COLUMNS, _MOST_ROWS, _MOST_FLAT_ROWS = 1200, 40, 16, 4
_MOST_ARRAYS, _MOST_PARTS = 8, 8


@dataclass(frozen=True)
class ThreadGrid:
    name: str  # The threads are coloured by this variable, if there is any.
    numbers: NDArray[np.intp]  # Each cell has its thread's number, or -1 past the block's end.
    values: Masked
    is_active: NDArray[np.bool_]
    is_pointer: bool = False


@dataclass(frozen=True)
class ArrayGrid:
    """Some rows and columns of an array. A row of a flat array is 32 elements."""

    array: NamedArray
    numbers: NDArray[np.intp]  # Each cell has its element's flat number, or -1 past the end.
    values: Masked
    marks: NDArray[np.uint8]


def _numbers_in(dtype: DType) -> Iterator[tuple[str | int, ...]]:
    """Yields the members and indices that lead to each number in a variable."""
    if dtype.shape:
        for index in np.ndindex(*dtype.shape):
            yield from ((*index, *rest) for rest in _numbers_in(dtype.base))
    elif dtype.names:
        yield from ((name, *rest) for name in dtype.names for rest in _numbers_in(dtype[name]))
    elif _is_number(dtype):
        yield ()


def _is_number(dtype: DType) -> bool:
    return dtype.kind in "biuf" or is_small_float(dtype)


def colour_choices(cursor: Cursor) -> dict[str, tuple[str, tuple[str | int, ...]]]:
    """Lists the numbers that each thread has, such as `v.x`, with their variables and paths."""
    found = {}
    for variable in cursor.block.build.variables:
        if not variable.is_common_array:
            for path, _ in zip(_numbers_in(variable.dtype), range(_MOST_PARTS), strict=False):
                words = (f".{part}" if isinstance(part, str) else f"[{part}]" for part in path)
                found[variable.name + "".join(words)] = variable.name, path
    return found


def _last_assigned(cursor: Cursor, event: int, lane: int) -> str:
    """Names the number in scope that a thread of the step has assigned last, if there is any."""
    block, thread, ranks = cursor.block, cursor.block.log.thread(event, lane), {}
    for frame in block.stack(event, lane)[:1]:
        for name, variable in frame.variables.items():
            is_number = _is_number(variable.dtype) and variable.pointee is None
            if variable.storage is Storage.LOCAL and is_number:
                address = block.addresses(variable, frame, [thread], event)
                writer = int(block.log.find(address, 1, thread, event)["writer"].max())
                ranks[name] = writer >= 0, not variable.is_parameter, writer
    return max(ranks, key=ranks.__getitem__, default="")


def thread_grid(cursor: Cursor, choice: str = "") -> ThreadGrid:
    """Gives the threads in the block's shape, or in warps if it has one dimension."""
    shape, block = cursor.snapshot.config.block, cursor.block
    width = min(WARP_SIZE, shape.x) if shape.x == shape.size or shape.x > 2 * WARP_SIZE else shape.x
    numbers = np.arange(-(-shape.size // width) * width).reshape(-1, width)
    numbers[numbers >= shape.size] = -1
    values = np.ma.MaskedArray(np.zeros(shape.size), True)
    variable: Variable | None = None
    if cursor.event:
        choice = choice or _last_assigned(cursor, *cursor.event)
        name, path = colour_choices(cursor).get(choice, ("", ()))
        if (found := block.look_up(name, *cursor.event)) and path in _numbers_in(found[0].dtype):
            variable, threads, horizon = found[0], np.arange(shape.size), cursor.horizon
            is_local = variable.storage is Storage.LOCAL and not variable.is_indirect
            times = horizon[threads // WARP_SIZE] if is_local else END
            values = block.value(*found, threads, times, horizon)
            for part in path:
                values = cast(Any, values)[part] if isinstance(part, str) else values[:, part]
    is_pointer = variable is not None and variable.pointee is not None
    return ThreadGrid(choice, numbers, values, cursor.steps.active(cursor.step), is_pointer)


@dataclass
class ArrayWindows:
    """Chooses the part of each large array to show, which stays until it is touched elsewhere."""

    _windows: dict[object, NDArray[np.intp] | None] = field(default_factory=dict)

    def grids(self, cursor: Cursor) -> list[ArrayGrid]:
        addresses, sizes, marks = _marked(cursor)
        found = []
        for array in sorted(cursor.snapshot.arrays, key=lambda array: not array.is_shared):
            is_inside = (addresses >= array.address) & (addresses < array.end)
            touched = _elements(array, addresses[is_inside], sizes[is_inside], marks[is_inside])
            if (numbers := self._window(cursor, array, touched)) is not None:
                values = cursor.block.elements(array, numbers.clip(0).ravel(), END, cursor.horizon)
                _show_trail(cursor, array, numbers.ravel(), values)
                own = np.array([touched.get(n, 0) for n in numbers.ravel().tolist()], np.uint8)
                found.append(ArrayGrid(array, numbers, values, own.reshape(numbers.shape)))
        # Of very many arrays, those that were just touched are shown.
        kept = sorted(found, key=lambda grid: not grid.marks.any())[:_MOST_ARRAYS]
        return [grid for grid in found if any(grid is other for other in kept)]

    def _window(
        self, cursor: Cursor, array: NamedArray, touched: dict[int, int]
    ) -> NDArray[np.intp] | None:
        key = cursor.block.number, array
        if not touched and key not in self._windows:
            first = cursor.first_address(array)
            touched = {} if first is None else {(first - array.address) // array.dtype.itemsize: 0}
            self._windows[key] = None
        if touched:
            self._windows[key] = _window(array, touched)
        return self._windows[key]


def _show_trail(
    cursor: Cursor, array: NamedArray, numbers: NDArray[np.intp], values: Masked
) -> None:
    """Gives the trail's elements the values that were written and read, whatever they hold now."""
    last = cursor.trail[-1:] if _is_number(array.dtype) else []
    cells = {array.address + n * array.dtype.itemsize: at for at, n in enumerate(numbers.tolist())}
    for origin in (*(read for written in last for read in written.reads), *last):
        is_alike = origin.value is np.ma.masked or origin.value.dtype == array.dtype
        if origin.address in cells and is_alike:
            values[cells[origin.address]] = origin.value


def _marked(cursor: Cursor) -> tuple[NDArray[np.uint64], NDArray[Any], NDArray[Any]]:
    """Returns the addresses, sizes and marks of the trail, or of what was just touched."""
    if cursor.trail:
        last = cursor.trail[-1]
        addresses = np.array([last.address, *(read.address for read in last.reads)], np.uint64)
        marks = np.array([WRITTEN * bool(last.write) | OWN] + [READ] * len(last.reads))
        return addresses, np.ones(len(addresses), np.uint32), marks
    just = cursor.accesses(cursor.step - 1, cursor.step)
    marks = np.where(just.is_store, WRITTEN, READ) | OWN * (just.threads == cursor.thread)
    return just.addresses, just.sizes, marks


def _elements(
    array: NamedArray, addresses: NDArray[np.uint64], sizes: NDArray[Any], marks: NDArray[Any]
) -> dict[int, int]:
    """Returns the marks of each element that is touched."""
    offsets, size = (addresses - np.uint64(array.address)).astype(int), array.dtype.itemsize
    spans = np.stack([offsets // size, (offsets + sizes - 1) // size, marks], axis=1)
    found: dict[int, int] = {}
    for first, last, mark in np.unique(spans, axis=0).tolist():
        for number in range(first, min(last + 1, array.length)):
            found[number] = found.get(number, 0) | mark
    return found


def _window(array: NamedArray, touched: dict[int, int]) -> NDArray[np.intp]:
    """Returns the flat numbers to show: all of a small array, or the rows near what was touched."""
    has_rows = len(array.shape) > 1 and array.shape[-1] > 1
    width = array.shape[-1] if has_rows else min(WARP_SIZE, array.length)
    rows, columns = np.arange(-(-array.length // width)), np.arange(width)
    focus = max(touched, key=lambda number: (touched[number] & OWN, -number))
    if width > _MOST_COLUMNS:
        columns = columns[focus % width // WARP_SIZE * WARP_SIZE :][:WARP_SIZE]
    is_tall = len(rows) > (_MOST_ROWS if len(array.shape) > 1 else _MOST_FLAT_ROWS)
    if len(rows) * len(columns) > _MOST_CELLS or (is_tall and not array.is_shared):
        numbers = np.array(list(touched))
        wanted = np.unique(numbers[np.isin(numbers % width, columns)] // width)
        rows = np.sort(wanted[np.argsort(abs(wanted - focus // width), kind="stable")[:_MOST_ROWS]])
    numbers = rows[:, None] * width + columns
    return np.where(numbers < array.length, numbers, -1)


def shades(values: Masked) -> NDArray[np.float64]:
    """Scales finite values to lie from 0 to 1. The others, and masked ones, become NaN."""
    numbers = np.where(np.ma.getmaskarray(values), np.nan, values.data.astype(float))
    numbers[np.isinf(numbers)] = np.nan
    if np.isnan(numbers).all():
        return numbers
    low, high = np.nanmin(numbers) / 2, np.nanmax(numbers) / 2  # The halves cannot overflow.
    return np.asarray((numbers / 2 - low) / ((high - low) or 1))
