"""The HTML of the debugger's panels of text: the status, the call stack and the trail of `why`."""

from collections.abc import Iterator
from html import escape
from typing import Any

import numpy as np

from nbcuda.engine.ptx import Location
from nbcuda.engine.runtime import abi
from nbcuda.notebook.colours import BLUE, ORANGE, RED
from nbcuda.notebook.debugger.cursor import Cursor
from nbcuda.notebook.debugger.markup import boxed, clickable
from nbcuda.tools.debugger.block import StackFrame
from nbcuda.tools.debugger.recording import notes_on
from nbcuda.tools.debugger.wording import UNSET, spell_value
from nbcuda.tools.reports import position

_MOST_READS, _MOST_FRAMES = 64, 12


def line_name(cursor: Cursor, place: Location) -> str:
    is_usual = place.file == cursor.recording.file_number()
    return cursor.snapshot.symbolizer.line_name(place, place if is_usual else None)


def status_text(cursor: Cursor) -> str:
    config, steps, place = cursor.snapshot.config, cursor.steps, cursor.place
    start = f"Block {position(cursor.block.number, config.grid)}"
    if place is None:
        ending = "every thread has ended" if cursor.block.is_whole else "the recording ends here"
        return f"{start}: {ending}."
    count = int(steps.active(cursor.step).sum())
    return (
        f"{start}, step {cursor.step + 1:,} of {steps.count:,}: {count:,} of {config.block.size:,} "
        f"threads {'is' if count == 1 else 'are'} about to run {line_name(cursor, place)}."
    )


def status_html(cursor: Cursor) -> str:
    status, remark = escape(status_text(cursor)), escape(cursor.remark)
    html = f'<span role="status"><b>{status}</b> {remark}</span>'
    if fault := cursor.block.run.fault:
        lines = [f"The recording ends with a fault at line {fault.line}: {fault.message}."]
        lines += [f"Help: {fault.help}."] * bool(fault.help)
        html += boxed("<br>".join(map(escape, lines)), RED)
    return html + "".join(boxed(escape(note), ORANGE) for note in notes_on(cursor.block))


def spell_pointer(cursor: Cursor, value: Any) -> str:
    if value is np.ma.masked:
        return UNSET
    if arrays := cursor.block.arrays_at(address := int(value)):
        return "&" + arrays[0].element_at(address)
    if address >= abi.LOCAL_WINDOW:
        return "the address of a local variable"
    return hex(address) if address else "nullptr"


def stack_html(cursor: Cursor) -> str:
    """Returns the chosen thread's calls, innermost first, each with its variables."""
    frames, event, step = cursor.threads_stack()
    html = f"<b>Thread {position(cursor.thread, cursor.snapshot.config.block)}</b>"
    if not frames:
        return f"{html} {'has ended' if cursor.block.is_whole else 'is recorded no further'}."
    if step != cursor.step:
        html += f" is off, and next runs {escape(line_name(cursor, frames[0].place))}"
    rows = [row for frame in frames[:_MOST_FRAMES] for row in _frame_rows(cursor, frame, event)]
    if hidden := len(frames[_MOST_FRAMES:]):
        rows.append(f'<tr><td colspan="3">and {hidden:,} more calls</td></tr>')
    return f"{html}<table>{''.join(rows)}</table>"


def _frame_rows(cursor: Cursor, frame: StackFrame, event: int) -> Iterator[str]:
    title = f"in <code>{escape(frame.name)}</code>, at {escape(line_name(cursor, frame.place))}"
    yield f'<tr><td colspan="3" style="border-bottom: 1px solid #8886">{title}</td></tr>'
    for name, variable in frame.variables.items():
        if not variable.is_common_array:
            value = cursor.block.value(variable, frame, [cursor.thread], event)[0]
            text = spell_value(value) if variable.pointee is None else spell_pointer(cursor, value)
            cells = (f"<td><code>{escape(words)}</code></td>" for words in (name, text))
            yield f'<tr>{"".join(cells)}<td style="opacity: 0.7">{escape(variable.type)}</td></tr>'


def why_html(cursor: Cursor) -> str:
    """Returns the trail so far, and a button for each element that its last came from."""
    if not cursor.trail:
        return ""
    *earlier, last = cursor.trail
    parts = [_button(f"trail {n}", origin.element) + " ← " for n, origin in enumerate(earlier)]
    parts.append(f"<b>{escape(str(last))}.</b>")
    parts += [f" Note: {escape(last.note.removesuffix('.'))}."] * bool(last.note)
    if last.write:
        count = len(last.reads)
        parts.append(f"<br>It came from {count:,} element{'s' * (count != 1)}")
        parts.append(": " if count else ".")
    for number, read in enumerate(last.reads[:_MOST_READS]):
        parts.append(_button(f"read {number}", f"{read.element} = {spell_value(read.value)}"))
    parts += ["…"] * (len(last.reads) > _MOST_READS)
    return clickable(f'<div class="nbcuda-why">{boxed("".join(parts), BLUE)}</div>')


def _button(command: str, text: str) -> str:
    return f'<button data-do="{command}">{escape(text)}</button>'
