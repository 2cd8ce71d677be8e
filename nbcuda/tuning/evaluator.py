"""Checking and timing one setting after another."""

from dataclasses import dataclass, replace

from nbcuda.diagnostics import CompileError, Diagnostic, LaunchError
from nbcuda.hardware import Gpu
from nbcuda.kernels import Launch, Timing, profiling
from nbcuda.tools.profiler.model.estimate import Estimate, model_version
from nbcuda.tools.profiler.observation import Observation
from nbcuda.tuning.problems.problem import Problem
from nbcuda.tuning.problems.trials import Failure, Setting, Trial
from nbcuda.tuning.verdicts import coverage
from nbcuda.tuning.verdicts.judging import Checker, Reference
from nbcuda.tuning.verdicts.runner import FAILURES, Runner, failure_of

_SLOW_SECONDS = 0.05


@dataclass(frozen=True)
class Evaluation:
    """What a setting did. Nothing here depends on the GPU that an estimate is for."""

    setting: Setting
    launch: Launch | None = None
    timing: Timing | None = None
    observation: Observation | None = None
    error: str | None = None
    failure: Failure | None = None
    challenges: bool = False  # A run challenges the reference if it may be the right one.

    def failed(self, error: Exception) -> "Evaluation":
        return replace(self, error=str(error), failure=failure_of(error))


class Evaluator:
    """Turns the settings of one problem into trials: it launches, checks and times each."""

    def __init__(
        self, problem: Problem, reference: Reference | None = None, earlier: Runner | None = None
    ) -> None:
        self.problem, self.reference = problem, reference
        self.runner = runner = Runner(problem, earlier)
        self.checker = Checker(Runner(problem.checked, runner) if problem.smaller else runner)
        self.device, self.name = self.runner.device, problem.recipe.name.name

    def checked(self, setting: Setting) -> Setting:
        """Returns the setting whose output is checked in this one's place."""
        return self.problem.smaller.setting_for(setting) if self.problem.smaller else setting

    def attempt(self, task: Setting | Trial) -> Trial:
        """Tries a setting, or checks a trial again. A trial that still passes keeps its time."""
        if isinstance(task, Setting):
            return self.trial(task)
        run = self.run(task.setting, timed=False, observed=False)
        if run.error:
            failed = self.judge(run, self.problem.gpu)[0]
            return replace(failed, device=task.device, is_resumed=task.is_resumed)
        if task.error:
            return self.trial(task.setting)
        return replace(task, challenges=run.challenges, checked_on=self.problem.scope)

    def trial(self, setting: Setting) -> Trial:
        gpu = self.problem.gpu
        return self.judge(self.run(setting, timed=not gpu, observed=bool(gpu)), gpu)[0]

    def run(self, setting: Setting, *, timed: bool, observed: bool) -> Evaluation:
        run = Evaluation(setting)
        try:
            run = Evaluation(setting, self.runner.launch(setting))
        except FAILURES as error:
            return run.failed(error)
        try:
            evidence = self.checker.evidence(self.checked(setting))
        except FAILURES as error:
            is_the_launch = isinstance(error, CompileError | LaunchError)
            return run.failed(error) if is_the_launch else self._scoped(run.failed(error))
        verdict = self.checker.verdict(evidence, self.reference)
        run = replace(run, challenges=verdict.challenges)
        if fault := verdict.fault or self.known_bug(setting):
            return self._scoped(replace(run, error=fault, failure="correctness"))
        if doubt := self._uncovered(setting):
            return replace(run, error=doubt, failure="correctness")
        is_cpu, seconds = self.device.id == "cpu", evidence.actual.seconds
        try:
            if timed and observed and is_cpu and seconds > _SLOW_SECONDS:
                # Beside an estimate, a better figure for the CPU is not worth the wait.
                run = replace(run, timing=Timing((seconds,), self.device.name))
            elif timed:
                run = replace(run, timing=self.runner.time(setting))
            if observed:
                run = replace(run, observation=self.runner.observe(setting))
        except FAILURES as error:
            # The engine cannot run all that a GPU can, and the GPU's time stands.
            return run if run.timing and not is_cpu else run.failed(error)
        return run

    def _scoped(self, run: Evaluation) -> Evaluation:
        """Says in a run's error that the smaller inputs caused it, if they did."""
        if not self.problem.smaller:
            return run
        return replace(run, error=f"with the smaller inputs, {run.error}")

    def _uncovered(self, setting: Setting) -> str | None:
        """Describes a grid that has a thread for each element only of the smaller inputs."""
        if not self.problem.smaller:
            return None
        real, small = (
            coverage.uncovered(self.runner.launch(s), s) for s in (setting, self.checked(setting))
        )
        if not real or small:
            return None
        return (
            f"{real}, and the smaller inputs, which it does cover, cannot show that this is enough"
        )

    def bugs(self, setting: Setting) -> list[Diagnostic] | None:
        """Returns the sanitizer's errors, or None if it cannot run the setting."""
        return self.checker.runner.bugs(self.checked(setting))

    def known_bug(self, setting: Setting) -> str | None:
        """Describes a bug in the setting, if the sanitizer has been run on it and found one."""
        if bugs := self.checker.runner.sanitized.get(self.checked(setting).key):
            return f"the sanitizer finds a bug: {bugs[0]}"
        return None

    def judge(self, run: Evaluation, gpu: Gpu | None) -> tuple[Trial, Estimate | None]:
        """Makes a trial, with the estimate for a GPU or, if there is none, the measured time."""
        device, estimate = gpu.name if gpu else self.device.model, None
        trial = Trial(self.name, run.setting, device, bool(gpu), timing=run.timing)
        trial = replace(trial, checked_on=self.problem.scope, challenges=run.challenges)
        try:
            if gpu and run.launch:
                target = profiling.target(run.launch, gpu, None)
                if run.observation:
                    estimate = profiling.estimate_for(run.launch, run.observation, *target)
        except (CompileError, LaunchError) as error:
            return replace(trial, error=str(error), failure=failure_of(error)), None
        if run.error:
            return replace(trial, error=run.error, failure=run.failure), None
        if estimate:
            trial = replace(trial, low=estimate.low, high=estimate.high)
            trial = replace(trial, model_version=model_version())
            return replace(trial, seconds=estimate.seconds, limiter=estimate.limiter), estimate
        if gpu or not run.timing:
            error_text = "the CPU engine cannot run this launch, so there is no estimate"
            return replace(trial, error=error_text, failure="runtime"), None
        return replace(trial, seconds=run.timing.median), None
