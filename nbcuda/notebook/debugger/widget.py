"""The debugger's controls, which move a cursor and draw the panels again."""

import contextlib
import re
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import ipywidgets

from nbcuda.diagnostics import Error, LaunchError
from nbcuda.hardware import Block, Grid
from nbcuda.notebook.colours import GREEN, GREY, RED
from nbcuda.notebook.debugger import cells, grids, markup, panels
from nbcuda.notebook.debugger.cursor import Cursor
from nbcuda.notebook.displays.markup import NO_MATH
from nbcuda.tools.debugger.recording import Recording, number_of
from nbcuda.tools.reports import position

_MOST_ROWS, _LEAST_ROWS = 22, 10
_BUTTONS = {
    "back": ("Back", "Go back one step"),
    "step": ("Step", "Run this line"),
    "pass": ("Next pass", "Go on until this line comes again"),
    "barrier": ("Next barrier", "Go on until the threads come to a barrier"),
}
_FITTING = {"description_width": "initial"}


class DebuggerWidget(ipywidgets.VBox):  # type: ignore[misc]
    def __init__(self, recording: Recording) -> None:
        self.cursor = cursor = Cursor(recording)
        self._windows, self._is_drawing = grids.ArrayWindows(), False
        self._file, self._first_line = recording.file_number(), 0
        self._time = ipywidgets.IntSlider(readout=False, layout={"flex": "1 1 120px"})
        self._watch(self._time, cursor.go_to)
        layout = {"flex": "3 1 380px", "height": "auto", "min_width": "0"}
        self._source = ipywidgets.Select(layout=layout).add_class("nbcuda-source")
        self._source.add_class(f"nbcuda-{self._source.model_id}")
        self._watch(self._source, self._run_to_row, "index")
        self._line = self._box("line", 85, self._run_to_line)
        self._block = self._box("block", 120, self._choose_block)
        self._thread = self._box("thread", 125, self._choose_thread)
        self._why = self._box("why", 190, self._ask)
        self._why.placeholder = "an element, as in y[3]"
        choices = [("the last assigned", ""), *((x, x) for x in grids.colour_choices(cursor))]
        look = {"style": _FITTING, "layout": {"width": "auto"}}
        self._colour = ipywidgets.Dropdown(options=choices, description="colour by", **look)
        self._watch(self._colour, lambda _: None)
        command = ipywidgets.Text(layout={"display": "none"}).add_class("nbcuda-command")
        self._watch(command, lambda text: self._obey(*text.split(" ", 2)[1:]))
        self._status, self._trail = ipywidgets.HTML(), ipywidgets.HTML()
        self._threads, self._arrays = ipywidgets.HTML(), ipywidgets.HTML()
        layout = {"flex": "2 1 260px", "max_height": "380px", "overflow": "auto"}
        self._stack = ipywidgets.HTML(layout=layout)
        buttons = [self._button(name, *texts) for name, texts in _BUTTONS.items()]
        rows = [
            _row(*buttons, self._time),
            _row(self._line, self._block, self._thread, self._colour, self._why),
            ipywidgets.HTML(markup.keys_html()),
            *(self._status, self._trail, _row(self._source, self._stack)),
            *(self._threads, self._arrays, command),
        ]
        super().__init__(rows, layout={"max_width": "1100px"})
        for name in ("nbcuda-debugger", *NO_MATH):
            self.add_class(name)
        self._draw()

    def _watch(self, control: Any, action: Callable[[Any], None], trait: str = "value") -> None:
        def changed(change: Any) -> None:
            if not self._is_drawing:
                self._act(partial(action, change.new), control)

        control.observe(changed, trait)

    def _box(self, label: str, width: int, action: Callable[[str], None]) -> Any:
        look = {"style": _FITTING, "layout": {"width": f"{width}px"}}
        box = ipywidgets.Text(description=label, continuous_update=False, **look)
        self._watch(box, action)
        return box

    def _button(self, command: str, label: str, tooltip: str) -> Any:
        button = ipywidgets.Button(description=label, tooltip=tooltip, layout={"width": "auto"})
        button.on_click(lambda _: self.do(command))
        return button

    def do(self, command: str, argument: str = "") -> None:
        """Does what a button, a key or a click on a panel does."""
        self._act(partial(self._obey, command, argument))

    def _obey(self, command: str, argument: str = "") -> None:
        cursor, threads = self.cursor, self.cursor.snapshot.config.block.size
        actions: dict[str, Callable[[], None]] = {
            "step": lambda: cursor.go_to(cursor.step + 1),
            "back": lambda: cursor.go_to(cursor.step - 1),
            "start": lambda: cursor.go_to(0),
            "end": lambda: cursor.go_to(cursor.steps.count),
            "pass": cursor.next_pass,
            "barrier": cursor.next_barrier,
            "later": lambda: self._choose_thread(str((cursor.thread + 1) % threads)),
            "earlier": lambda: self._choose_thread(str((cursor.thread - 1) % threads)),
            "thread": lambda: self._choose_thread(argument),
            "why": lambda: cursor.ask(argument),
            "read": lambda: cursor.follow_read(int(argument)),
            "trail": lambda: cursor.back_to(int(argument)),
        }
        actions[command]()

    def _ask(self, text: str) -> None:
        if text.strip():
            self.cursor.ask(text)

    def _run_to_row(self, row: int | None) -> None:
        if row is not None:
            self.cursor.run_to(self._file, self._first_line + row)

    def _run_to_line(self, text: str) -> None:
        if not text.strip().isdecimal():
            raise LaunchError(f"a line is given by its number, not {text!r}")
        self.cursor.run_to(self._file, int(text))

    def _choose_block(self, text: str) -> None:
        self.cursor.choose_block(_number(text, self.cursor.snapshot.config.grid))

    def _choose_thread(self, text: str) -> None:
        self.cursor.thread = _number(text, self.cursor.snapshot.config.block)

    def _act(self, action: Callable[[], None], control: Any = None) -> None:
        self.cursor.remark = ""
        try:
            action()
        except Error as error:
            self.cursor.remark = f"That cannot be done: {error}."
        except KeyboardInterrupt:
            self.cursor.remark = "That was interrupted."
        self._draw(control)

    @contextlib.contextmanager
    def _drawing(self) -> Iterator[None]:
        self._is_drawing = True
        try:
            yield
        finally:
            self._is_drawing = False

    def _draw(self, control: Any = None) -> None:
        """Draws all the panels. `control` is the one that the user has just moved."""
        cursor, config = self.cursor, self.cursor.snapshot.config
        with self._drawing():
            self._time.max = cursor.steps.count
            self._time.value = cursor.step
            self._line.value = str(cursor.place.line) if cursor.place else ""
            self._block.value = _spell(cursor.block.number, config.grid)
            self._thread.value = _spell(cursor.thread, config.block)
            if not cursor.remark or control is not self._why:
                self._why.value = cursor.trail[0].element if cursor.trail else ""
            marked = self._show_source(control is self._source)
        style = markup.row_colours(f"nbcuda-{self._source.model_id}", marked)
        self._status.value = style + panels.status_html(cursor)
        self._trail.value = panels.why_html(cursor)
        self._stack.value = panels.stack_html(cursor)
        threads = grids.thread_grid(cursor, self._colour.value)
        self._threads.value = cells.threads_html(cursor, threads)
        self._arrays.value = cells.arrays_html(cursor, self._windows.grids(cursor))

    def _show_source(self, keeps_selection: bool) -> dict[int, str]:
        """Lists the current file, and returns the colours of the rows that are marked."""
        cursor, place = self.cursor, self.cursor.place
        if not self._first_line or (place and place.file != self._file):
            self._file = place.file if place else self._file
            self._first_line, lines = cursor.listing(self._file)
            self._source.options = [(text, row) for row, text in enumerate(lines)]
            self._source.rows = min(max(len(lines) + 1, _LEAST_ROWS), _MOST_ROWS)
        # The arrow keys must be able to pass over a line that has no code.
        if not keeps_selection:
            self._source.index = place.line - self._first_line if place else None
        before = None if cursor.trail else cursor.place_at(cursor.step - 1)
        places = (before, GREY), (place, RED if cursor.step == cursor.fault_step else GREEN)
        return {
            p.line - self._first_line: colour for p, colour in places if p and p.file == self._file
        }


def _row(*children: Any) -> Any:
    return ipywidgets.HBox(children, layout={"flex_flow": "row wrap", "align_items": "flex-start"})


def _number(text: str, shape: Block | Grid) -> int:
    """Reads a flat number, or an x and a y such as `3, 1`."""
    words = re.findall(r"[^\s,()]+", text)
    parts: list[Any] = [int(word) if word.isdecimal() else word for word in words]
    return number_of(parts[0] if len(parts) == 1 else tuple(parts), shape)


def _spell(number: int, shape: Block | Grid) -> str:
    axes = 3 if shape.z > 1 else 2 if shape.y > 1 else 1
    return ", ".join(map(str, position(number, shape)[:axes]))
