"""Deciding whether a search's launches are too large to run whole, and choosing the sample."""

import inspect
import itertools
import math
import warnings
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from nbcuda.hardware import Grid
from nbcuda.kernels.names import by_python_name
from nbcuda.tools.profiler.observation import Observation
from nbcuda.tools.run import ChosenBlocks
from nbcuda.tuning.problems.checks import Expectation, is_verdict
from nbcuda.tuning.problems.problem import Problem, Sample, copied
from nbcuda.tuning.problems.space import call
from nbcuda.tuning.problems.trials import Setting
from nbcuda.tuning.verdicts.evidence import is_nonzero, spread_over
from nbcuda.tuning.verdicts.runner import FAILURES, Runner
from nbcuda.tuning.verdicts.sampled_runs import SampledLaunch

# Work is counted in warps' instructions and sectors, so that the scope is the same on any machine.
MOST_RUN_WHOLE = 2e8
_FOR_A_PATCH, _SHARE_OF_A_PATCH = 3e7, 1 / 1024
_PATCHES = (0, 0.382, 1)  # The middle one is off centre, where other launches' tiles seldom end.
_MOST_TRIED = 8


def with_sample(runner: Runner, settings: Sequence[Setting]) -> Problem:
    """Returns the runner's problem, with a sample if the first launch that runs is a large one."""
    problem = runner.problem
    for setting in settings[:_MOST_TRIED]:
        try:
            work = _work_of_a_block(runner.observe(setting))
            if work * setting.grid.size <= MOST_RUN_WHOLE:
                return problem
            with runner.sampled(setting) as launch:
                sample = launch and _sample(launch, work)
        except TimeoutError:
            return problem
        except FAILURES:
            continue
        if not sample:
            return _whole(problem, "a sample cannot show where this kernel stores")
        if problem.expected is None:
            return replace(problem, sample=sample)
        if expected := _expected_arrays(runner, setting, list(sample)):
            return replace(problem, sample=sample, expected=expected)
        return _whole(problem, "the function given as expected= may need the whole output")
    return problem


def _whole(problem: Problem, reason: str) -> Problem:
    warnings.warn(
        f"each trial runs all its blocks on the CPU, since {reason}. To save that time, pass "
        "smaller inputs as check_on=dict(args=..., size=...)",
        stacklevel=5,
    )
    return problem


def _work_of_a_block(observation: Observation) -> float:
    instructions = sum(observation.executions.values())
    sectors = sum(float(traffic.totals["units"]) for traffic in observation.traffic)
    return instructions + sectors / observation.blocks_run


def _sample(launch: SampledLaunch, work: float) -> Sample | None:
    """Takes all that three patches of blocks store to, and a few elements from all over."""
    grid = launch.launch.grid
    count = min(_FOR_A_PATCH / work, _SHARE_OF_A_PATCH * grid.size)
    whole, patches = launch.footprint({}), launch.footprint({}, _patches(grid, count))
    sample = {}
    for name, marks in patches.stored.items():
        ends = [0, marks.size - 1] if marks.size else []
        others = np.array([*ends, *spread_over(is_nonzero(whole.stored[name]))], np.intp)
        sample[name] = np.union1d(np.flatnonzero(is_nonzero(marks)), others)
    return sample


def _patches(grid: Grid, count: float) -> ChosenBlocks:
    """Picks about `count` blocks that make a square or a cube, at each place on the diagonal."""
    axes, blocks = sum(side > 1 for side in grid), set()
    widths = [min(side, math.ceil(count ** (1 / max(axes, 1)))) for side in grid]
    for place in _PATCHES:
        starts = (round(place * (side - width)) for side, width in zip(grid, widths, strict=True))
        ranges = (range(start, start + width) for start, width in zip(starts, widths, strict=True))
        blocks |= {x + grid.x * (y + grid.y * z) for x, y, z in itertools.product(*ranges)}
    return ChosenBlocks(np.array(sorted(blocks), np.uint64))


def _expected_arrays(
    runner: Runner, setting: Setting, outputs: Sequence[str]
) -> dict[str, Any] | None:
    """Names the expected arrays. A function is called once, if it needs only the inputs."""
    expected, arguments = runner.problem.expected, runner.arguments
    if callable(expected):
        inputs = {name: value for name, value in arguments.items() if name not in outputs}
        if not inspect.signature(expected).parameters.keys() <= by_python_name(inputs).keys():
            return None
        if is_verdict(expected := call(expected, inputs)):
            return None
    module, kernel = runner.compiled(setting.defines)
    pointers = kernel.signature.bind(runner.args(setting), {}).pointers
    arrays = module.variables.contents() | {p.name: np.asarray(p.array) for p in pointers}
    return Expectation(copied(expected), None, {}, list(arguments), outputs).arrays(arrays)
