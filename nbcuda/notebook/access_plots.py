"""Pictures of which threads touch which elements."""

from collections.abc import Iterable, Sequence
from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from nbcuda.analysis.reports import Access, Finding, Strays, Trace
from nbcuda.hardware import WARP_SIZE
from nbcuda.notebook.colours import BLUE, GREY, ORANGE, PALE_RED, PURPLE, RED
from nbcuda.notebook.figures import new_figure, tidy

_COLOURS = {"reads": BLUE, "writes": ORANGE, "updates": PURPLE}
_MARKERS = {"reads": "o", "writes": "s", "updates": "D"}
_MOST_CASES, _MOST_PHASES, _MOST_ARRAYS = 16, 8, 5


def plot_finding(finding: Finding) -> Figure | None:
    if finding.strays:
        rows = -(-len(finding.strays.among) // WARP_SIZE)
        figure = new_figure(8, 1.15 + 0.17 * rows)
        plot_strays(figure.subplots(), finding.strays)
    elif finding.later:
        figure = new_figure(8, 2.7 if finding.earlier else 1.9)
        plot_cases(figure.subplots(), finding)
    else:
        return None
    return figure


def plot_cases(axes: Axes, finding: Finding) -> Axes:
    """The elements in a row, with a line from each thread to the one that it touches."""
    name = finding.later[0].array
    cases = [n for n, access in enumerate(finding.later) if access.array == name][:_MOST_CASES]
    columns = _spread(finding.later[n].index for n in cases)
    for index, x in columns.items():
        box = {"boxstyle": "square", "facecolor": PALE_RED, "edgecolor": RED}
        axes.text(x, 0, str(index), ha="center", va="center", fontsize=_size(columns), bbox=box)
    label: dict[str, Any] = {"ha": "right", "va": "center", "fontsize": 9, "parse_math": False}
    axes.text(-0.03, 0, f"elements of {name}", **label)
    has_blocks = any(
        a.block for side in (finding.earlier, finding.later) for a in side[:_MOST_CASES]
    )
    for y, side in ((1, finding.earlier), (-1, finding.later)):
        if accesses := [side[n] for n in cases if side]:
            text = f"threads that {accesses[0].verb[:-1]}\non line {accesses[0].line}"
            axes.text(-0.03, y, text, color=_COLOURS[accesses[0].verb], **label)
            _plot_threads(axes, accesses, columns, y, has_blocks)
    title = (
        "Each case"
        if len(cases) == finding.count
        else f"The first {len(cases)} of {finding.count:,} cases"
    )
    axes.set_title(title + ", as block:thread" * has_blocks, fontsize=9, color=GREY)
    axes.set(xlim=(-0.3, 1), ylim=(-1.3, 1.3 if finding.earlier else 0.3))
    axes.set_axis_off()
    return axes


def _plot_threads(
    axes: Axes, accesses: Sequence[Access], columns: dict[int, float], y: int, has_blocks: bool
) -> None:
    threads = sorted({(access.block, access.thread) for access in accesses})
    places, colour = _spread(range(len(threads))), _COLOURS[accesses[0].verb]
    for x, (block, thread) in zip(places.values(), threads, strict=True):
        box = {"boxstyle": "round", "facecolor": "white", "edgecolor": colour}
        text = f"{block}:" * has_blocks + str(thread)
        axes.text(x, y, text, ha="center", va="center", fontsize=8 - has_blocks, bbox=box)
    for access in accesses:
        thread_end = places[threads.index((access.block, access.thread))], 0.86 * y
        ends = [thread_end, (columns[access.index], 0.14 * y)]
        start, end = ends[::-1] if access.verb == "reads" else ends
        style = {"arrowstyle": "->", "color": colour, "linewidth": 0.9}
        axes.annotate("", end, start, arrowprops=style)


def _spread(items: Iterable[int]) -> dict[int, float]:
    ordered = sorted(set(items))
    return {item: (n + 0.5) / len(ordered) for n, item in enumerate(ordered)}


def _size(columns: dict[int, float]) -> float:
    return min(8, 480 / sum(len(str(index)) + 1 for index in columns))


def plot_strays(axes: Axes, strays: Strays) -> Axes:
    """A row for each warp."""
    groups = [t for t in strays.among if t not in strays.threads], sorted(strays.threads)
    for threads, label, colour, marker in zip(
        groups, strays.labels, (BLUE, RED), "oX", strict=True
    ):
        lanes, warps = [t % WARP_SIZE for t in threads], [t // WARP_SIZE for t in threads]
        axes.scatter(lanes, warps, 45, colour, marker=marker, label=label, linewidths=0)
    first, last = strays.among[0] // WARP_SIZE, strays.among[-1] // WARP_SIZE
    axes.set(xlim=(-0.7, 31.7), ylim=(last + 0.7, first - 0.7), xlabel="lane", ylabel="warp")
    axes.set(xticks=range(0, 32, 4), yticks=range(first, last + 1, 1 + (last - first) // 8))
    axes.set_title(f"Block {strays.block}", loc="left", fontsize=9)
    axes.legend(
        loc="lower right",
        bbox_to_anchor=(1, 1),
        ncols=2,
        frameon=False,
        fontsize=9,
        borderaxespad=0,
    )
    return tidy(axes)


def plot_trace(trace: Trace, phases: range | None = None) -> Figure:
    """Time runs down the figure. Threads are numbered through the grid."""
    known = sorted({access.phase for access in trace.accesses})
    shown = known[:_MOST_PHASES] if phases is None else [p for p in known if p in phases]
    accesses = [
        access for access in sorted(trace.accesses, key=lambda a: a.phase) if access.phase in shown
    ]
    arrays = list(dict.fromkeys((access.array, access.is_shared) for access in accesses))
    hidden = [name for name, _ in arrays[_MOST_ARRAYS:]]
    arrays = arrays[:_MOST_ARRAYS]
    figure = new_figure(
        max(6, 1 + 2.1 * len(arrays)), 0.9 + (1.5 + 1 / (len(shown) or 1)) * len(shown)
    )
    title = f"{trace.launch}: who touches what" if accesses else f"{trace.launch}: no accesses"
    title += f" ({len(shown)} of {len(known)} stretches)" * (len(shown) < len(known))
    figure.suptitle(
        title + f"; not shown: {', '.join(hidden)}" * bool(hidden), fontsize=10, parse_math=False
    )
    if not accesses:
        return figure
    panels = figure.subplots(len(shown), len(arrays), sharex="col", sharey=True, squeeze=False)
    findings = (found for found in trace.report.diagnostics if isinstance(found, Finding))
    wrong = {
        (a.array, a.line)
        for f in findings
        if f.code == "race"
        for a in (*f.later[:1], *f.earlier[:1])
    }
    for row, phase in zip(panels, shown, strict=True):
        for axes, (name, is_shared) in zip(row, arrays, strict=True):
            own = [
                a for a in accesses if (a.phase, a.array, a.is_shared) == (phase, name, is_shared)
            ]
            plot_accesses(axes, own, trace.threads_per_block)
            lines = sorted({access.line for access in own})
            races = len({a.verb for a in own if (name, a.line) in wrong} - {"reads"}) > 0
            text = f"line{'s' * (len(lines) > 1)} {', '.join(map(str, lines[:6]))}" * bool(lines)
            axes.set_title(
                text + ": race" * races,
                loc="right",
                fontsize=8,
                color=RED if races else GREY,
                pad=2,
            )
        row[0].set_ylabel(
            f"{f'after barrier {phase}' if phase else 'at the start'}\nthread", fontsize=9
        )
    for axes, top, (name, is_shared) in zip(panels[-1], panels[0], arrays, strict=True):
        axes.set_xlabel("element", fontsize=9)
        top.annotate(
            name + " (shared)" * is_shared,
            (0.5, 1),
            (0, 14),
            "axes fraction",
            "offset points",
            ha="center",
            weight="bold",
            parse_math=False,
        )
    panels[0, 0].invert_yaxis()
    verbs = [verb for verb in _COLOURS if any(access.verb == verb for access in accesses)]
    keys = [
        Line2D(
            [],
            [],
            linestyle="",
            marker=_MARKERS[v],
            color=_COLOURS[v],
            label=v,
            fillstyle="full" if v == "reads" else "none",
        )
        for v in verbs
    ]
    figure.legend(handles=keys, loc="outside lower center", ncols=3, frameon=False, fontsize=9)
    return figure


def plot_accesses(axes: Axes, accesses: Sequence[Access], threads_per_block: int) -> Axes:
    """Writes are rings, so that a read of the same element shows inside one."""
    size = max(2, min(6, 45 / threads_per_block**0.65))
    for verb, colour in _COLOURS.items():
        own = [access for access in accesses if access.verb == verb]
        axes.plot(
            [access.index for access in own],
            [access.block * threads_per_block + access.thread for access in own],
            _MARKERS[verb],
            color=colour,
            markersize=size / 2 if verb == "reads" else size,
            fillstyle="full" if verb == "reads" else "none",
        )
    for block in {access.block for access in accesses} - {0}:
        axes.axhline(block * threads_per_block - 0.5, color=GREY, linewidth=0.5, linestyle=":")
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_locator(MaxNLocator(4, steps=[1, 2, 4, 8, 10], integer=True, min_n_ticks=1))
    return tidy(axes)
