"""The sanitizer's reports and traces in a notebook."""

from collections import Counter
from collections.abc import Iterable
from html import escape
from typing import Any

from IPython.display import display

from nbcuda.diagnostics import Diagnostic, KernelFault
from nbcuda.kernels import Launch
from nbcuda.kernels.debugging import LaunchChoice
from nbcuda.notebook.colours import BLUE, ORANGE, RED
from nbcuda.tools.reports import Finding, Report, Trace

_MOST_PICTURES = 4
_BARS = {"error": RED, "warning": ORANGE, "note": BLUE}


def report_html(report: Report) -> str:
    parts = []
    for number, found in enumerate(report.diagnostics):
        picture = _picture(found) if number < _MOST_PICTURES else ""
        style = f"border-left: 3px solid {_BARS[found.severity]}; padding-left: 8px; margin: 8px 0"
        parts.append(f'<div style="{style}">{_text(found)}{picture}</div>')
    return "".join(parts) or escape(repr(report))


def trace_html(trace: Trace) -> str:
    from nbcuda.notebook.plots.figures import image_html  # Matplotlib is slow to import.

    findings = "".join(map(_text, trace.report.diagnostics))
    return image_html(trace.plot(), repr(trace)) + findings


def _text(found: Diagnostic) -> str:
    """JupyterLab would break a long line in the middle of a word."""
    return f'<pre style="word-break: normal">{escape(str(found))}</pre>'


def _picture(found: Diagnostic) -> str:
    from nbcuda.notebook.plots.figures import image_html  # Matplotlib is slow to import.

    figure = found.plot() if isinstance(found, Finding) else None
    return image_html(figure, found.message) if figure else ""


def show_pictures(diagnostics: Iterable[Diagnostic]) -> None:
    for found in [found for found in diagnostics if isinstance(found, Finding)][:_MOST_PICTURES]:
        if figure := found.plot():
            display(figure)


def show_fault_pictures(result: Any) -> None:
    """IPython calls this after each cell, so a kernel's fault has its picture under the message."""
    if result and isinstance(result.error_in_exec, KernelFault):
        show_pictures(result.error_in_exec.diagnostics)


def sanitize_first(launch: Launch, args: tuple[Any, ...], keywords: dict[str, Any]) -> None:
    """Sanitizes each launch from a `%%cuda --sanitize` cell. A launch with an error is not run."""
    report = launch.sanitize(*args, **keywords)
    if not report.ok:
        raise KernelFault(report.diagnostics)
    if report.diagnostics:
        display(report)


def debug_first(
    choice: LaunchChoice,
    counts: Counter[str],
    launch: Launch,
    args: tuple[Any, ...],
    keywords: dict[str, Any],
) -> None:
    """Shows the debugger before the chosen launch from a `%%cuda --debug` cell."""
    if choice.count(counts, launch.kernel.name):
        display(launch.debug(*launch.kernel.signature.positional(args, keywords)))
