"""The picture of a recording, which a saved notebook shows in place of the widget."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap
from matplotlib.figure import Figure

from nbcuda.notebook.colours import GREEN, ORANGE, PURPLE, RED, SKY
from nbcuda.notebook.debugger import grids, panels
from nbcuda.notebook.debugger.cursor import Cursor
from nbcuda.notebook.plots.figures import Picture
from nbcuda.tools.debugger.recording import Opening, Recording

_LEAST_LINES, _MOST_LINES, _WIDEST, _MOST_ARRAYS = 8, 18, 68, 3
_LINE_HEIGHT = 0.19  # This is in inches.
_OFF = "#cccccc"


def plot_recording(recording: Recording) -> Figure:
    """Draws the source, the threads and the arrays where the widget opens, or at the last line."""
    cursor = Cursor(recording)
    if recording.opening == Opening() and cursor.fault_step is None:
        cursor.go_to(cursor.steps.count - 1)
    arrays = [x for x in grids.ArrayWindows().grids(cursor) if x.marks.any()][:_MOST_ARRAYS]
    first, lines = cursor.listing(cursor.place.file if cursor.place else recording.file_number())
    rows = min(max(len(lines), _LEAST_LINES), _MOST_LINES)
    figure = Picture(figsize=(10, _LINE_HEIGHT * (rows + 2)), dpi=100)
    title = str(cursor.trail[-1]) if cursor.trail else panels.status_text(cursor)
    figure.text(0.01, 1 - 1.1 / (rows + 2), title, fontsize=10, parse_math=False)
    _source(figure, cursor, first, lines, rows)
    top = 1 - 2.6 / (rows + 2)
    height = top / 2 if arrays else top - 0.02
    _threads(figure.add_axes((0.62, top - height, 0.36, height)), cursor)
    for number, grid in enumerate(arrays):
        width = 0.37 / len(arrays)
        axes = figure.add_axes((0.62 + number * width, 0.02, width - 0.01, 0.35 * top))
        colours = ListedColormap(["#eeeeee", SKY, ORANGE, PURPLE])
        axes.imshow(np.ma.masked_where(grid.numbers < 0, grid.marks & 3), colours, vmin=0, vmax=3)
        _finish(axes, grid.array.name)
    return figure


def _source(figure: Figure, cursor: Cursor, first: int, lines: list[str], rows: int) -> None:
    current = cursor.place.line - first if cursor.place else len(lines)
    start = max(0, min(current - rows // 2, len(lines) - rows))
    colour = RED if cursor.step == cursor.fault_step else GREEN
    for row, text in enumerate(lines[start : start + rows]):
        box = {"color": colour, "alpha": 0.3, "pad": 1} if start + row == current else None
        text = text if len(text) <= _WIDEST else text[: _WIDEST - 1] + "…"
        y = 1 - (row + 2.5) / (rows + 2)
        figure.text(0.01, y, text, family="monospace", fontsize=9, parse_math=False, bbox=box)


def _threads(axes: Axes, cursor: Cursor) -> None:
    grid = grids.thread_grid(cursor)
    is_on = (grid.numbers >= 0) & grid.is_active[grid.numbers]
    states = np.ma.masked_where(grid.numbers < 0, is_on)
    axes.imshow(states, ListedColormap([_OFF, SKY]), vmin=0, vmax=1)
    shades = np.ma.masked_where(~is_on, grids.shades(grid.values)[grid.numbers])
    axes.imshow(shades, "YlGnBu", vmin=-0.1, vmax=1.3)
    title = f"threads, by {grid.name}" if grid.name else "threads"
    _finish(axes, title if grid.is_active.all() else f"{title} (grey ones are off)")


def _finish(axes: Axes, title: str) -> None:
    axes.set_title(title, fontsize=9, parse_math=False, y=1)
    axes.set_anchor("N")
    axes.set_axis_off()
