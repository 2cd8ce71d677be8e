"""Choosing the launch whose output is taken to be right, when the user gives none.

Many kernels are right with only one shape of block, and nothing in the source says which. A wrong
choice would crown a wrong trial, so the candidates are compared.
"""

import itertools
from collections.abc import Iterable, Sequence
from dataclasses import replace

from nbcuda.analysis.reports import Report
from nbcuda.diagnostics import Error, LaunchError
from nbcuda.hardware import Block, Grid
from nbcuda.kernels.kernel import DEFAULT_BLOCKS
from nbcuda.tuning import checks
from nbcuda.tuning.bench import FAILURES, Bench
from nbcuda.tuning.space import Space
from nbcuda.tuning.trials import Setting

_MOST_COMPARED = 12


def as_compiled(bench: Bench, space: Space) -> list[Setting]:
    """The space's launches of the kernel as it is, or as near to that as its rules allow."""
    recipe = bench.problem.recipe
    values = {name: recipe.as_compiled(name) for name in [*space.choices, *space.rules.derived]}
    try:
        settings = list(space.given({name: values[name] for name in space.choices}))
        settings = list(filter(space.allows, settings)) or settings
    except (TypeError, LaunchError):  # the user's function was given a value that is no number
        return []
    same = [replace(setting, defines={}) for setting in settings if setting.defines == values]
    return same or settings


def choose(bench: Bench, groups: Iterable[Sequence[Setting]]) -> Setting | None:
    """From the first group in which any setting runs."""
    return next(
        filter(None, (_likeliest(bench, sorted(group, key=_rank)) for group in groups)), None
    )


def likeliest_first(blocks: Iterable[Block]) -> list[Block]:
    return sorted(blocks, key=_oddity)


def _oddity(block: Block) -> tuple[bool, ...]:
    is_power = not any(side & side - 1 for side in block)
    return block not in DEFAULT_BLOCKS, not is_power, block.y != block.x


def _rank(setting: Setting) -> tuple[bool, ...]:
    return setting.grid != Grid.covering(setting.size, setting.block), *_oddity(setting.block)


def _likeliest(bench: Bench, settings: Sequence[Setting]) -> Setting | None:
    """A block of the wrong shape leaves elements unwritten, or reads unset shared memory."""
    fullest: list[Setting] = []
    first, agree, most = None, True, 0
    outputs = ((setting, output) for setting in settings if (output := _output(bench, setting)))
    for setting, output in itertools.islice(outputs, _MOST_COMPARED):
        if not first and _suits_any_block(bench, setting):
            return setting
        changes = output.changes
        if not first or changes > 1.01 * most:
            fullest, first, agree, most = [], output, True, changes
        if changes >= 0.99 * most:
            fullest.append(setting)
            agree = agree and not checks.difference(
                output.after, first.after, bench.problem.tolerance
            )
    sound = (setting for setting in fullest if agree or _is_sound(bench, setting))
    return next(sound, fullest[0] if fullest else None)


def _output(bench: Bench, setting: Setting) -> checks.Output | None:
    try:
        return bench.output(setting)
    except FAILURES:
        return None


def _suits_any_block(bench: Bench, setting: Setting) -> bool:
    kernel = bench.launch(setting).kernel
    asks = all(kernel.reads(f"%ntid.{a}") for a in "xyz" if kernel.reads(f"%tid.{a}"))
    return asks and not kernel.resources().shared and not _rank(setting)[0]


def _is_sound(bench: Bench, setting: Setting) -> bool:
    report = _sanitized(bench, setting)
    return report is not None and report.ok


def _sanitized(bench: Bench, setting: Setting) -> Report | None:
    """Of one block. None if the sanitizer cannot run it."""
    try:
        return replace(bench.launch(setting), grid=Grid(1)).sanitize(*bench.args(setting))
    except Error:
        return None


def doubt(bench: Bench, setting: Setting) -> str | None:
    """Why the trials that differ from this reference may be the right ones."""
    report = _sanitized(bench, setting)
    bugs = (d for d in (report.diagnostics if report else ()) if d.severity == "error")
    if bug := next(bugs, None):
        return (
            f"outputs differ, and {setting.spell(bench.name)}, which they were compared with, has "
            f"a bug. So the best trial may be wrong: mend that, or pass expected=\n\n{bug}"
        )
    return None
