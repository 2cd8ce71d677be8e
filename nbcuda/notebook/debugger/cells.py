"""The HTML of the grids of threads and of arrays, in which each cell can be clicked."""

import math
from collections.abc import Iterator
from html import escape

import numpy as np

from nbcuda.notebook.debugger.cursor import Cursor
from nbcuda.notebook.debugger.grids import OWN, READ, WRITTEN, ArrayGrid, ThreadGrid, shades
from nbcuda.notebook.debugger.markup import clickable
from nbcuda.notebook.debugger.panels import line_name, spell_pointer
from nbcuda.tools.debugger.block import Masked
from nbcuda.tools.debugger.wording import UNSET, spell_value
from nbcuda.tools.reports import position

_MOST_WIDE_CELLS = 24  # A longer row has room for four characters in a cell, and not five.


def _texts(values: Masked, columns: int) -> list[tuple[str, str]]:
    """Spells each value in full, and in the few characters that fit a cell."""
    if values.dtype.names or values.dtype.type is np.void or values.dtype.kind in "cS":
        return [(escape(spell_value(value)), "{…}") for value in values]
    room, data = 4 + (columns <= _MOST_WIDE_CELLS), values.data
    triples = zip(data, data.astype(float).tolist(), np.ma.getmaskarray(values), strict=True)
    return [
        (UNSET, "·") if is_unset else (str(value).lower(), _short(number, room))
        for value, number, is_unset in triples
    ]


def _short(number: float, room: int) -> str:
    for digits in range(room, 0, -1):
        mantissa, e, exponent = f"{number:.{digits}g}".partition("e")
        if len(text := mantissa + e + (exponent and str(int(exponent)))) <= room:
            return text
    return "…"


def _cell(kinds: str, command: str, title: str, text: str, style: str = "") -> str:
    style = style and f' style="{style}"'
    return f'<i class="{kinds}" data-do="{command}" title="{title}"{style}>{text}</i>'


def _grid(cells: Iterator[str], columns: int) -> str:
    style = f"grid-template-columns: max-content repeat({columns}, minmax(12px, 30px))"
    return f'<div class="nbcuda-grid" style="{style}">{"".join(cells)}</div>'


def threads_html(cursor: Cursor, grid: ThreadGrid) -> str:
    title = "<b>Threads</b>" + f", coloured by <code>{escape(grid.name)}</code>" * bool(grid.name)
    cells = _grid(_thread_cells(cursor, grid), grid.numbers.shape[1])
    return f"{title} <small>(grey ones are off; · is unset)</small>{clickable(cells)}"


def _thread_cells(cursor: Cursor, grid: ThreadGrid) -> Iterator[str]:
    shape, levels = cursor.snapshot.config.block, shades(grid.values).tolist()
    texts = _texts(grid.values, grid.numbers.shape[1])
    if grid.is_pointer:
        texts = [(escape(spell_pointer(cursor, value)), "&amp;") for value in grid.values]
    for numbers in grid.numbers.tolist():
        shown = len(numbers) < shape.x, shape.y > 1, shape.z > 1
        labels = zip("xyz", position(numbers[0], shape), shown, strict=True)
        yield f"<b>{' '.join(f'{axis}={n}' for axis, n, is_shown in labels if is_shown)}</b>"
        for n in (n for n in numbers if n >= 0):
            (full, short), level = texts[n], levels[n]
            kind, style, words = "", "", f": {escape(grid.name)} = {full}" * bool(grid.name)
            if not grid.is_active[n]:
                kind, words = "off", " is off"
            elif not math.isnan(level):
                kind = "lit"
                style = f"background: hsl({60 + 140 * level:.0f}, 75%, {88 - 28 * level:.0f}%)"
            elif full != UNSET:
                kind = "wrong"
            kind += " own" * (n == cursor.thread)
            yield _cell(kind, f"thread {n}", f"thread {position(n, shape)}{words}", short, style)


def arrays_html(cursor: Cursor, grids: list[ArrayGrid]) -> str:
    def key(mark: int, text: str) -> str:
        return f'<span class="nbcuda-mark{mark}">&nbsp;{escape(text)}&nbsp;</span>'

    title = "<b>Arrays</b>"
    if cursor.trail:
        title += f": {key(WRITTEN, cursor.trail[-1].element)} and {key(READ, 'what it came from')}"
    elif before := cursor.place_at(cursor.step - 1):
        keys = key(READ, "read"), key(WRITTEN, "written"), key(READ | WRITTEN, "both")
        title += f": {escape(line_name(cursor, before))} has just {' '.join(keys)}"
    arrays = "".join(map(_array_html, grids))
    arrays = f'<div style="display: flex; flex-wrap: wrap; gap: 4px 20px">{arrays}</div>'
    return f"{title} <small>(click an element to ask why)</small>{clickable(arrays)}" * bool(grids)


def _array_html(grid: ArrayGrid) -> str:
    array, is_part = grid.array, bool((grid.numbers >= 0).sum() < grid.array.length)
    title = f"<code>{escape(array.element(array.shape))}</code>"
    words = ("shared" if array.is_shared else "global") + ", in part" * is_part
    cells = _grid(_array_cells(grid), grid.numbers.shape[1])
    return f'<div style="max-width: 100%">{title} <small>{words}</small>{cells}</div>'


def _array_cells(grid: ArrayGrid) -> Iterator[str]:
    array, texts = grid.array, iter(_texts(grid.values, grid.numbers.shape[1]))
    for numbers, marks in zip(grid.numbers.tolist(), grid.marks.tolist(), strict=True):
        yield f"<b>{array.element(array.index(numbers[0])).removeprefix(array.name)}</b>"
        for number, mark, (full, short) in zip(numbers, marks, texts, strict=False):
            if number >= 0:
                element = escape(array.element(array.index(number)))
                kinds = f"nbcuda-mark{mark & ~OWN}" + " own" * bool(mark & OWN)
                yield _cell(kinds, f"why {element}", f"{element} = {full}", short)
