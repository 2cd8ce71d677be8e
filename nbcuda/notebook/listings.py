"""`%%cuda --show`: the source's lines, with their tree, PTX or SASS beside them."""

import itertools
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from html import escape

from nbcuda.ast.traversal import outline, summary
from nbcuda.kernels import Module
from nbcuda.toolchain import sass

_TABLE = "margin: 0; table-layout: auto"
_CELL = "text-align: left; vertical-align: top; padding: 1px 10px; border-top: 1px solid #8883"
_PRE = "margin: 0; padding: 0; background: none; white-space: pre; line-height: 1.35"
_NOT_SHOWN = (".loc", ".file", "//")
_DEEPEST = 30


@dataclass(frozen=True)
class Listing:
    rows: list[tuple[str, list[str]]]  # a numbered line of the source, and what stands beside it

    def __repr__(self) -> str:
        width = min(60, max((len(left) for left, _ in self.rows), default=0))
        pairs = (
            pair
            for left, right in self.rows
            for pair in itertools.zip_longest([left], right, fillvalue="")
        )
        return "\n".join(f"{left:{width}} | {right}".rstrip() for left, right in pairs)

    def _repr_html_(self) -> str:
        cell = f'<td style="{_CELL}"><pre style="{_PRE}">{{}}</pre></td>'.format
        rows = (
            '<tr style="background: none">'
            + cell(escape(left))
            + cell(escape("\n".join(right)))
            + "</tr>"
            for left, right in self.rows
        )
        return f'<table class="nbcuda-listing" style="{_TABLE}">{"".join(rows)}</table>'


def _numbered(module: Module, line: int | None) -> str:
    return f"{line:3} {module.source.line(line).expandtabs(4)}" if line else ""


def of_tree(module: Module) -> Listing:
    """Each node stands beside the line that it starts on."""
    beside = defaultdict(list)
    for depth, role, node in outline(module.ast):
        if depth and node.span:
            indent = "  " * min(depth - 1, _DEEPEST)
            beside[node.span.line].append(f"{indent}{role}: {summary(node)[:200]}")
    lines = enumerate(module.source.text.split("\n"), 1)
    return Listing([(_numbered(module, n), beside[n]) for n, text in lines if text.strip()])


def of_ptx(module: Module) -> Listing:
    """In the PTX's order, so a line appears again wherever the optimiser has moved a part of it."""
    origins = module.ptx_origins
    text = module.ptx.partition(".section")[0]  # what follows is for debuggers
    lines = [
        (origins.get(number), " ".join(line.split()))
        for number, line in enumerate(text.split("\n"), 1)
        if line.strip() and not line.strip().startswith(_NOT_SHOWN)
    ]
    return _in_order(module, lines)


def of_sass(module: Module) -> Listing:
    return _in_order(module, sass.instructions(module.sass))


def _in_order(module: Module, lines: Iterable[tuple[int | None, str]]) -> Listing:
    runs = itertools.groupby(lines, lambda line: line[0])
    return Listing([(_numbered(module, origin), [text for _, text in run]) for origin, run in runs])


OF = {"ast": of_tree, "ptx": of_ptx, "sass": of_sass}
