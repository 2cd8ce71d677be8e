"""How kernels, modules and results look in a notebook."""

from html import escape
from typing import Any

from nbcuda import ast
from nbcuda.analysis import Occupancy
from nbcuda.analysis.estimate import Estimate
from nbcuda.analysis.profile import Comparison, Profile
from nbcuda.analysis.reports import Report, Trace
from nbcuda.diagnostics import UnknownNameError
from nbcuda.kernels import Kernel, KernelFamily, Module
from nbcuda.notebook.outline import tree_html
from nbcuda.notebook.profiles import comparison_html, estimate_html, profile_html
from nbcuda.notebook.reports import report_html, trace_html
from nbcuda.tuning import Tuning


def _row(title: str, details: str) -> str:
    return (
        f'<div style="margin: 2px 0"><code>{escape(title)}</code><br>'
        f'<small style="opacity: 0.75">{escape(details)}</small></div>'
    )


def kernel_html(kernel: Kernel) -> str:
    return _row(*repr(kernel).split("\n", 1))


def family_html(family: KernelFamily) -> str:
    try:
        return kernel_html(family.module[family.name])
    except UnknownNameError as error:
        return _row(family.name, str(error))


def module_html(module: Module) -> str:
    rows = [family_html(KernelFamily(module, name)) for name in module.kernel_names]
    return "".join(rows) or "<small>No kernels: nothing here is <code>__global__</code>.</small>"


def tuning_html(tuning: Tuning) -> str:
    from nbcuda.notebook import tunings  # matplotlib is slow to import

    return tunings.as_html(tuning)


def install(shell: Any) -> None:
    formatters = shell.display_formatter.formatters
    html, plain = formatters["text/html"], formatters["text/plain"]
    html.for_type(Kernel, kernel_html)
    html.for_type(KernelFamily, family_html)
    html.for_type(Module, module_html)
    html.for_type(ast.Node, tree_html)
    html.for_type(Profile, profile_html)
    html.for_type(Estimate, estimate_html)
    html.for_type(Comparison, comparison_html)
    html.for_type(Report, report_html)
    html.for_type(Trace, trace_html)
    html.for_type(Tuning, tuning_html)
    plain.for_type(Occupancy, lambda value, printer, _: printer.text(str(value)))
    plain.for_type(ast.Node, lambda node, printer, _: printer.text(ast.dump(node)))
