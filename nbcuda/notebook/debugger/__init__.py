"""The debugger's widget, which shows a `Recording`.

cursor.py   the step, the thread and the element that the user has come to
grids.py    the cells that show the threads and the arrays there
cells.py    their HTML
panels.py   the HTML of the status, the call stack and the trail
markup.py   the style sheet, and the handlers of clicks and keys
widget.py   the controls
picture.py  the picture that a saved notebook keeps
"""

import base64
from typing import Any

from nbcuda.notebook.debugger.picture import plot_recording
from nbcuda.notebook.debugger.widget import DebuggerWidget
from nbcuda.notebook.plots.figures import png
from nbcuda.tools.debugger.recording import Recording


def mime_bundle(recording: Recording) -> dict[str, Any]:
    """Makes a widget, with a picture and text for where widgets do not run."""
    widget = DebuggerWidget(recording)
    view = {"version_major": 2, "version_minor": 0, "model_id": widget.model_id}
    return {
        "application/vnd.jupyter.widget-view+json": view,
        "image/png": base64.b64encode(png(plot_recording(recording))).decode(),
        "text/plain": repr(recording),
    }
