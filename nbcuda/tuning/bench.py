"""Running, checking and timing one setting after another."""

import contextlib
import fcntl
import functools
import json
import platform
import threading
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from nbcuda.analysis.estimate import Estimate
from nbcuda.analysis.observation import Observation
from nbcuda.devices import Device
from nbcuda.diagnostics import CompileError, KernelFault, LaunchError
from nbcuda.engine.watchdogs import time_limit, watched
from nbcuda.hardware import Gpu
from nbcuda.kernels import Kernel, Launch, Module, Timing, profiling
from nbcuda.kernels.defines import Value
from nbcuda.kernels.timing import Runs
from nbcuda.toolchain import cache
from nbcuda.tuning import checks
from nbcuda.tuning.checks import Output
from nbcuda.tuning.problem import Problem
from nbcuda.tuning.trials import Failure, Setting, Trial

_KEPT_VARIANTS = 16
_SLOW_SECONDS = 0.05
_FAILURES: dict[type[Exception], Failure] = {
    CompileError: "compile",
    LaunchError: "constraints",
    KernelFault: "runtime",
    TimeoutError: "timeout",
}
FAILURES = tuple(_FAILURES)


@dataclass(frozen=True)
class Run:
    """What a setting did. None of it depends on the GPU that an estimate is for."""

    setting: Setting
    launch: Launch | None = None
    timing: Timing | None = None
    seen: Observation | None = None
    error: str | None = None
    failure: Failure | None = None

    def failed(self, error: Exception) -> "Run":
        return replace(self, error=str(error), failure=_failure_of(error))


class Bench:
    """It has its own copies of the module, so the user's variables stay as they are."""

    def __init__(self, problem: Problem) -> None:
        self.problem, self.device = problem, problem.device
        self.name = problem.recipe.name.name
        self._arguments = problem.arguments.values()
        self._compiled = functools.lru_cache(_KEPT_VARIANTS)(self._compile)
        self._reference: dict[str, Output] = {}
        self._watchdog = time_limit(problem.timeout)
        self._running = threading.RLock()

    def _compile(self, defines: str) -> tuple[Module, Kernel]:
        return self.problem.recipe.compile(self.device, json.loads(defines))

    def compiled(self, defines: Mapping[str, Value]) -> tuple[Module, Kernel]:
        module, kernel = self._compiled(key := json.dumps(dict(defines), sort_keys=True))
        if any(array.buffer.loss for array in module.loaded.referenced.values()):
            self._compiled.cache_clear()  # another trial's fault has cost them their arrays
            return self._compiled(key)
        return module, kernel

    def launch(self, setting: Setting) -> Launch:
        return self.compiled(setting.defines)[1][setting.grid, setting.block, setting.shared]

    def args(self, setting: Setting) -> tuple[Any, ...]:
        return tuple({**self._arguments, **setting.scalars}.values())

    def trial(self, setting: Setting) -> Trial:
        gpu = self.problem.gpu
        return self.judge(self.run(setting, timed=not gpu, observed=bool(gpu)), gpu)[0]

    def run(self, setting: Setting, *, timed: bool, observed: bool) -> Run:
        run = Run(setting)
        try:
            run = Run(setting, launch := self.launch(setting))
            output = self.output(setting)
        except FAILURES as error:
            return run.failed(error)
        if fault := self._check(launch, setting, output):
            return replace(run, error=fault, failure="correctness")
        is_cpu = self.device.id == "cpu"
        try:
            if timed and observed and is_cpu and output.seconds > _SLOW_SECONDS:
                # Beside an estimate, a better figure for the CPU is not worth the wait.
                run = replace(run, timing=Timing((output.seconds,), self.device.name))
            elif timed:
                with self._runs(setting, is_alone=True) as runs:
                    runs.run()
                    run = replace(run, timing=runs.time())
            if observed:
                with self._running, watched(self._watchdog):
                    budget = profiling.FOR_AN_ESTIMATE
                    run = replace(
                        run, seen=profiling.observe(launch, self.args(setting), {}, budget)
                    )
        except FAILURES as error:
            # The engine cannot run all that a GPU can, and the GPU's time stands.
            return run if run.timing and not is_cpu else run.failed(error)
        return run

    def judge(self, run: Run, gpu: Gpu | None) -> tuple[Trial, Estimate | None]:
        """By the estimate for a GPU or, without one, by the measured time."""
        device, estimate = gpu.name if gpu else self.device.model, None
        trial = Trial(self.name, run.setting, device, bool(gpu), timing=run.timing)
        try:
            if gpu and run.launch:
                target = profiling.target(run.launch, gpu, None)
                estimate = (
                    profiling.estimate_for(run.launch, run.seen, *target) if run.seen else None
                )
        except (CompileError, LaunchError) as error:
            return replace(trial, error=str(error), failure=_failure_of(error)), None
        if run.error:
            return replace(trial, error=run.error, failure=run.failure), None
        if estimate:
            return replace(trial, seconds=estimate.seconds, limiter=estimate.limiter), estimate
        if gpu or not run.timing:
            error_text = "the CPU engine cannot run this launch, so there is no estimate"
            return replace(trial, error=error_text, failure="runtime"), None
        return replace(trial, seconds=run.timing.median), None

    def output(self, setting: Setting) -> Output:
        module, kernel = self.compiled(setting.defines)
        pointers = kernel.signature.bind(self.args(setting), {}).pointers
        with self._runs(setting, is_alone=self.device.id != "cpu") as runs:
            before = module.variables.contents() | {p.name: np.asarray(p.array) for p in pointers}
            seconds = runs.run()
            return Output(before, module.variables.contents() | runs.results(), seconds)

    @contextlib.contextmanager
    def _runs(self, setting: Setting, is_alone: bool) -> Iterator[Runs]:
        launch = self.launch(setting)
        _ = launch.kernel.loaded.program  # a GPU is not held while this compiles
        with (
            self._running,
            _alone_on(self.device) if is_alone else contextlib.nullcontext(),
            watched(self._watchdog),
            launch.repeated(self.args(setting), {}) as runs,
        ):
            yield runs

    def _check(self, launch: Launch, setting: Setting, output: Output) -> str | None:
        problem, gap = self.problem, checks.uncovered(launch, setting.size)
        if problem.expected is not None:
            values = self._arguments | setting.values
            names = list(self._arguments)
            fault = checks.against(problem.expected, output, values, names, problem.tolerance)
            return fault and "; ".join(filter(None, [gap, fault]))
        if problem.reference is None:
            return "no launch of the kernel as first compiled runs, so pass expected= to check this"
        reference = problem.reference(setting.scalars)
        try:
            right = self._right(reference, setting, output)
        except FAILURES as error:
            return f"it cannot be checked, since {reference.spell(self.name)} fails: {error}"
        if fault := checks.difference(output.after, right.after, problem.tolerance):
            fault = f"{fault}, compared with {reference.spell(self.name)}"
            return "; ".join(filter(None, [gap, fault, checks.hint(right, reference.grid)]))
        return gap if gap and not right.changes else None  # then equal outputs show nothing

    def _right(self, reference: Setting, setting: Setting, output: Output) -> Output:
        with self._running:
            if reference.key not in self._reference:
                own = output if reference.key == setting.key else self.output(reference)
                self._reference = {reference.key: own}
            return self._reference[reference.key]


def _failure_of(error: Exception) -> Failure:
    return next(failure for kind, failure in _FAILURES.items() if isinstance(error, kind))


@contextlib.contextmanager
def _alone_on(device: Device) -> Iterator[None]:
    """Against this user's other processes too. The lock goes when its holder is killed."""
    path = cache.entry("locks", platform.node(), device.unit)
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("w") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        yield
