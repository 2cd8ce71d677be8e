"""Profiles and estimates in a notebook."""

from collections.abc import Callable, Iterable
from html import escape
from typing import Any

from IPython.display import display

from nbcuda.analysis.units import format_seconds
from nbcuda.kernels import Launch
from nbcuda.notebook.colours import BLUE, RED
from nbcuda.tools.profiler.metrics import Metrics
from nbcuda.tools.profiler.model.estimate import Estimate
from nbcuda.tools.profiler.profile import Comparison, Line, Profile

_ROW, _CELL = '<tr style="background: none">', "padding: 1px 8px; white-space: pre"
_SOURCE = "white-space: pre-wrap; min-width: 22em; text-align: left; font-family: monospace"
_MOST_LINES, _LONGEST_LINE = 120, 90


def _per_request(metrics: Metrics, space: str, unit: str) -> str:
    units, requests = (
        sum(metrics[f"{space}_{deed}_{what}"] for deed in ("load", "store", "atomic"))
        for what in (unit, "requests")
    )
    return f"{round(units / requests, 1):g}" if requests else ""


_COLUMNS: dict[str, Callable[[Metrics], str]] = {
    "warp\ninstructions": lambda m: f"{m['warp_instructions']:,}",
    "active\nlanes": lambda m: f"{m['active_lanes']:.0f}",
    "sectors a\nrequest": lambda m: _per_request(m, "global", "sectors"),
    "wavefronts\na request": lambda m: _per_request(m, "shared", "wavefronts"),
    "divergent\nbranches": lambda m: f"{m['divergent_branches']:,}" * bool(m["divergent_branches"]),
    "atomics": lambda m: f"{m['atomics']:,}" * bool(m["atomics"]),
}


def _cells(texts: Iterable[str], tag: str = "td", side: str = "right") -> str:
    return "".join(
        f'<{tag} style="{_CELL}; text-align: {side}">{escape(text)}</{tag}>' for text in texts
    )


def _bar(share: float, text: str, colour: str, width: int = 5) -> str:
    fill = f"linear-gradient(to right, {colour} {share:.1%}, transparent {share:.1%})"
    style = f"{_CELL}; text-align: left; min-width: {width}em; background: {fill}"
    return f'<td style="{style}">{escape(text)}</td>'


def _table(rows: Iterable[str]) -> str:
    body = "".join(f"{_ROW}{row}</tr>" for row in rows)
    table = f'<table style="margin: 6px 0; table-layout: auto">{body}</table>'
    return f'<div style="overflow-x: auto">{table}</div>'


def estimate_html(estimate: Estimate) -> str:
    rows = (
        _cells([name]) + _bar(seconds / estimate.seconds, format_seconds(seconds), f"{BLUE}66", 16)
        for name, seconds in estimate.breakdown.items()
        if seconds > 0.01 * estimate.seconds
    )
    sample = f"a sample of {estimate.blocks_run:,} of" if estimate.is_sample else "all"
    note = (
        f"Each bar is the time that one part would need alone. {estimate.waves:.3g} waves at "
        f"{estimate.occupancy.fraction:.0%} occupancy; from {sample} {estimate.blocks:,} blocks."
    )
    return f"<div>{escape(repr(estimate))}</div>{_table(rows)}<small>{note}</small>"


def profile_html(profile: Profile) -> str:
    from nbcuda.notebook.plots.figures import image_html  # Matplotlib is slow to import.

    findings = "".join(
        f"<li>{escape(found.message)}<br><small>{escape(found.help or '')}</small></li>"
        for found in profile.findings
    )
    rates = "; ".join(f"{name}: {value}" for name, value in profile.rates.items())
    return (
        f"<div><code>{escape(profile.launch)}</code>, {profile.coverage}</div>"
        f"<div>{escape(repr(profile.estimate))}</div>"
        f"<small>{escape(rates)}</small>"
        + f"<ol>{findings}</ol>" * bool(findings)
        + "".join(f"<div>{escape(remark)}</div>" for remark in profile.remarks)
        + _listing(profile.lines, profile.header)
        + image_html(profile.plot(), "One warp's addresses, and the roofline")
    )


def _listing(lines: dict[int, Line], header: str | None) -> str:
    hottest = sorted(sorted(lines, key=lambda n: -lines[n].heat)[:_MOST_LINES])
    ran = [line.metrics for line in lines.values() if line.metrics["warp_instructions"]]
    columns = {title: text for title, text in _COLUMNS.items() if any(map(text, ran))}
    rows = [_cells([*columns, "heat", "line"], "th") + _cells([header or ""], "th", "left")]
    for number, line in ((number, lines[number]) for number in hottest):
        has_run, source = bool(line.metrics["warp_instructions"]), line.text.expandtabs(4)
        source = source[:_LONGEST_LINE] + "…" * (len(source) > _LONGEST_LINE)
        rows.append(
            _cells(text(line.metrics) * has_run for text in columns.values())
            + _bar(line.heat, f"{line.heat:.0%}" * has_run, f"{RED}88")
            + _cells([str(number)])
            + f'<td style="{_CELL}; {_SOURCE}">{escape(source)}</td>'
        )
    return _table(rows)


def comparison_html(comparison: Comparison) -> str:
    titles, *rows = comparison.rows
    return _table(
        [_cells(titles, "th"), *(_cells(row[:1], "th", "left") + _cells(row[1:]) for row in rows)]
    )


def profile_first(
    gpu: str | None, launch: Launch, args: tuple[Any, ...], keywords: dict[str, Any]
) -> None:
    """Shows a profile before each launch of a kernel from a `%%cuda -p` cell."""
    display(launch.profile(*launch.kernel.signature.positional(args, keywords), gpu=gpu))
