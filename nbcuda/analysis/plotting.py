"""Lets a result draw itself with `.plot()`, although the plots live in a higher layer.

The function that draws each class is given by its name, because matplotlib is slow to import and
most scripts draw nothing.
"""

import pkgutil
from typing import TYPE_CHECKING, cast

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_PLOTTERS = {
    "Finding": "nbcuda.notebook.plots.findings:plot_finding",
    "Profile": "nbcuda.notebook.plots.profiles:plot_profile",
    "Recording": "nbcuda.notebook.debugger.picture:plot_recording",
    "Timeline": "nbcuda.notebook.plots.timelines:plot_timeline",
    "Trace": "nbcuda.notebook.plots.traces:plot_trace",
    "Tuning": "nbcuda.notebook.displays.tunings:plot_tuning",
}


def plot(result: object, *options: object) -> "Figure":
    bases = (base.__name__ for base in type(result).__mro__)
    name = next(_PLOTTERS[base] for base in bases if base in _PLOTTERS)
    return cast("Figure", pkgutil.resolve_name(name)(result, *options))
