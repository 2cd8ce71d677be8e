"""`nbcuda.tune`."""

import itertools
import os
import warnings
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from nbcuda.diagnostics import LaunchError
from nbcuda.hardware import Gpu, Grid, find_gpu, whole_number
from nbcuda.kernels import Kernel, KernelFamily
from nbcuda.kernels.variants import check_defines
from nbcuda.tuning import reference, workers
from nbcuda.tuning.bench import Bench
from nbcuda.tuning.problem import TIMEOUT, Problem, first_variant
from nbcuda.tuning.ranking import Tuning
from nbcuda.tuning.results import Results
from nbcuda.tuning.search import Exhaustive, Guided, Search
from nbcuda.tuning.space import Rules, Space, axes_of, shapes, split_defines, usual_blocks
from nbcuda.tuning.trials import Setting, Trial

_QUIET_SECONDS = 2  # a shorter search shows no progress bar


def tune(
    kernel: Kernel | KernelFamily,
    /,
    *args: Any,
    size: Any,
    blocks: Any = None,
    defines: Mapping[str, Any] | None = None,
    grids: Any = None,
    shared: Any = 0,
    where: Any = None,
    expected: Any = None,
    tolerance: float | None = None,
    gpu: str | Gpu | None = None,
    budget: int | None = None,
    timeout: float = TIMEOUT,
    executor: Any = None,
    results: str | os.PathLike[str] | None = None,
    **keywords: Any,
) -> Tuning:
    """Tries each block with each combination of defines, checks the output, and ranks the times.

    `size` is the number of threads that the problem needs, x first. Given a `gpu`, the times are
    estimates for it. No argument is changed. docs/topics/tuning.md has the rest.
    """
    choices, derived = split_defines(defines)
    first = first_variant(kernel, choices)
    if "block" in keywords and all(param.name != "block" for param in first.signature.params):
        raise LaunchError("tune takes blocks=, a list of those to try")
    args = first.signature.positional(args, keywords)
    target = None if gpu is None else find_gpu(gpu)
    problem = Problem.of(kernel, first, args, expected, tolerance, timeout)
    check_defines([problem.recipe], [*choices, *derived])
    rules = Rules(size, shared, derived)
    axes = axes_of(first, rules.size_for({name: row[0] for name, row in choices.items()}, {}))
    if blocks is None:
        blocks = usual_blocks(axes)
    elif not callable(blocks):
        blocks = shapes(blocks, "blocks", axes)
    space = Space(rules, choices, blocks, where=True if where is None else where)
    if grids is not None:
        space = replace(space, grids=[tuple(Grid.of(g)) for g in shapes(grids, "grids", axes)])
    if not (settings := space.settings()):
        raise LaunchError("no setting meets the condition given as where=")
    if budget is not None and not (budget := whole_number(budget, "budget")):
        raise LaunchError("budget must be at least 1")

    bench = Bench(replace(problem, gpu=target))
    saved = None if results is None else Results(Path(results).expanduser(), problem)
    done = _resumed(saved.reusable if saved else [], settings, bench, executor)
    if len(done) < min(budget or len(settings), len(settings)):
        right = None if expected is not None else _find_reference(bench, space, settings, budget)
        if right:
            bench.problem = replace(bench.problem, reference=lambda _: right)
        for trial in _search(bench, settings, list(done.values()), budget, executor):
            done[trial.setting.key] = trial
            if saved:
                saved.add(trial)
        differs = any(trial.failure == "correctness" for trial in done.values())
        if differs and right and (doubt := reference.doubt(bench, right)):
            warnings.warn(doubt, stacklevel=2)
    return Tuning([done[setting.key] for setting in settings if setting.key in done])


def _resumed(
    trials: Iterable[Trial], settings: Sequence[Setting], bench: Bench, executor: Any
) -> dict[str, Trial]:
    """Which devices an executor has is not known until its trials come back."""
    gpu, keys = bench.problem.gpu, {setting.key for setting in settings}
    device = gpu.name if gpu else None if executor else bench.device.model
    usable = (t for t in trials if t.is_estimate == bool(gpu) and device in (None, t.device))
    return {trial.setting.key: trial for trial in usable if trial.setting.key in keys}


def _find_reference(
    bench: Bench, space: Space, settings: Sequence[Setting], budget: int | None
) -> Setting | None:
    groups = (list(group) for _, group in itertools.groupby(settings, lambda s: s.defines))
    own = reference.as_compiled(bench, space)
    return reference.choose(bench, itertools.chain([own], itertools.islice(groups, budget)))


def _search(
    bench: Bench, settings: Sequence[Setting], done: list[Trial], budget: int | None, executor: Any
) -> Iterable[Trial]:
    from tqdm.auto import tqdm

    search: Search
    at_once, total = workers.count(executor), min(budget or len(settings), len(settings))
    if total < len(settings):
        search = Guided(settings, done, total)
    else:
        keys = {trial.setting.key for trial in done}
        search = Exhaustive([setting for setting in settings if setting.key not in keys], at_once)
        at_once *= 2  # so that no worker waits for its next batch
    look = {"unit": "trial", "delay": _QUIET_SECONDS, "leave": False, "disable": None}
    with tqdm(total=total, initial=len(done), desc=bench.name, **look) as progress:
        for trial in workers.trials(bench, search, executor, at_once):
            search.tell(trial)
            yield trial
            progress.update()
