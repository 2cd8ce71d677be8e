"""One call of `tune` as it goes: which trials are done, and which must be checked again."""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any

from nbcuda.tools.profiler.model.estimate import model_version
from nbcuda.tuning import workers
from nbcuda.tuning.evaluator import Evaluator
from nbcuda.tuning.problems.exporting import TunedKernel
from nbcuda.tuning.problems.space import SearchSpace, usual_blocks
from nbcuda.tuning.problems.trials import Setting, Trial
from nbcuda.tuning.ranking import Tuning
from nbcuda.tuning.results import ResultsFile
from nbcuda.tuning.search import Exhaustive, Guided, Search
from nbcuda.tuning.verdicts.reference import ReferenceFinder, settings_as_compiled

_QUIET_SECONDS = 2  # A shorter search shows no progress bar.


class TuningSession:
    """A search in progress. If a trial changes the reference, earlier verdicts do not count."""

    def __init__(
        self,
        evaluator: Evaluator,
        space: SearchSpace,
        settings: Sequence[Setting],
        budget: int | None,
        executor: Any,
        saved: ResultsFile | None,
    ) -> None:
        smaller = evaluator.problem.smaller
        self._evaluator, self._settings = evaluator, settings
        self._space = smaller.space if smaller else space  # This space's outputs are checked.
        self._executor, self._workers, self._saved = executor, workers.count(executor), saved
        self.total = min(budget or len(settings), len(settings))
        self._finder = ReferenceFinder(evaluator.checker, self._space)
        self._done = self._resumed()
        self._checked: set[str] = set()  # These settings' verdicts rest on the present reference.

    def _resumed(self) -> dict[str, Trial]:
        """Finds the saved trials to reuse. An executor's devices are unknown, so any will do."""
        gpu, keys = self._evaluator.problem.gpu, {setting.key for setting in self._settings}
        device = gpu.name if gpu else None if self._executor else self._evaluator.device.model
        trials = self._saved.reusable if self._saved else []
        usable = (t for t in trials if t.is_estimate == bool(gpu) and device in (None, t.device))
        done = {trial.setting.key: trial for trial in usable if trial.setting.key in keys}
        versions = {t.model_version for t in done.values() if t.is_estimate and not t.error}
        if not gpu or (len(done) >= self.total and len(versions) == 1):
            return done
        # An earlier model's estimates would be ranked beside this model's, so they are made again.
        return {key: t for key, t in done.items() if t.error or t.model_version == model_version()}

    def run(self) -> Tuning:
        from tqdm.auto import tqdm

        self._survey()
        if saved := self._saved:
            vouched = (t for t in self._done.values() if saved.vouches_for(t, self._reference_key))
            self._checked = {trial.setting.key for trial in vouched}
        look = {"unit": "trial", "delay": _QUIET_SECONDS, "leave": False, "disable": None}
        done, name = len(self._checked), self._evaluator.name
        with tqdm(total=self.total, initial=done, desc=name, **look) as bar:
            while search := self._next_search():
                self._follow(search, lambda: bar.update(len(self._checked) - bar.n))
        self._evaluator.checker.release_evidence()  # The sanitizer's first build needs the room.
        notes = tuple(self._sanitize_winners())
        return Tuning(self.so_far().trials, self._notes() + notes)

    def _sanitize_winners(self) -> Iterator[str]:
        """Fails the fastest trials until one has no bug, and yields warnings about that.

        A race can give the right output in every run, so comparing outputs is not enough.
        """
        evaluator = self._evaluator
        for group in self.so_far().by_basis.values():
            if self._is_race_meant(group):
                bug = evaluator.known_bug(group.ranked[0].setting)
                yield f"the best trial gave what was expected, but in every such trial {bug}"
                continue
            for trial in group.ranked:
                if (bugs := evaluator.bugs(trial.setting)) is None:
                    yield f"the sanitizer cannot run {trial.code}, so a race in it may go unseen"
                if not bugs:
                    break
                failed = replace(
                    trial, seconds=None, timing=None, limiter=None, low=None, high=None
                )
                error = evaluator.known_bug(trial.setting)
                self._record(replace(failed, error=error, failure="correctness"))

    def _is_race_meant(self, group: Tuning) -> bool:
        """Says whether all the trials that meet `expected=` race, and have no other bug.

        Such a race is the kernel's own, as in a breadth-first search, so no launch is to blame.
        """
        found = (self._evaluator.bugs(trial.setting) or () for trial in group.ranked)
        has_passes = self._evaluator.checker.problem.expected is not None and bool(group.ranked)
        return has_passes and all({bug.code for bug in bugs} == {"race"} for bugs in found)

    def _survey(self) -> None:
        checker, first = self._evaluator.checker, self._evaluator.checked(self._settings[0])
        self._finder.survey([*settings_as_compiled(checker, self._space), first])
        if self._finder.may_be_short:
            axes = max((n for n, side in enumerate(first.block, 1) if side > 1), default=1)
            usual = replace(self._space, blocks=usual_blocks(axes))
            extras = []
            with contextlib.suppress(Exception):  # The user's rules may not foresee these blocks.
                extras = settings_as_compiled(checker, usual)
            self._finder.survey([], extras)
        self._adopt_reference()

    def so_far(self) -> Tuning:
        trials = (self._done.get(setting.key) for setting in self._settings)
        problem = self._evaluator.problem
        tuned = TunedKernel(problem.recipe, problem.device_id, problem.gpu)
        return Tuning([replace(t, tuned=tuned) for t in trials if t and not self._is_outdated(t)])

    def _is_outdated(self, trial: Trial) -> bool:
        is_verdict = trial.failure in (None, "correctness")
        return is_verdict and trial.setting.key not in self._checked

    def _next_search(self) -> Search | None:
        """Chooses the next search. Outdated passes go first, so that a kill leaves none saved."""
        outdated = list(filter(self._is_outdated, self._done.values()))
        if passes := [trial for trial in outdated if not trial.error]:
            return Exhaustive(passes, self._workers)
        if len(self._done) >= self.total:
            return Exhaustive(outdated, self._workers) if outdated else None
        if self.total < len(self._settings):
            return Guided(self._settings, list(self._done.values()), self.total)
        return Exhaustive([s for s in self._settings if s.key not in self._done], self._workers)

    def _follow(self, search: Search, show_progress: Callable[[], object]) -> None:
        """Runs a search to its end, or until a trial changes the reference."""
        # With twice as many batches under way, no worker waits for its next.
        at_once = self._workers * (2 if isinstance(search, Exhaustive) else 1)
        trials = workers.trials(self._evaluator, search, self._executor, at_once)
        with contextlib.closing(trials):
            for trial in trials:
                search.tell(trial)
                self._record(trial)
                show_progress()
                if trial.challenges:
                    self._finder.consider(self._evaluator.checked(trial.setting))
                if self._finder.reference != self._evaluator.reference:
                    break
        self._adopt_reference()

    def _record(self, trial: Trial) -> None:
        self._done[trial.setting.key] = trial
        if self._saved:
            self._saved.add(trial, self._reference_key)
        self._checked.add(trial.setting.key)

    def _adopt_reference(self) -> None:
        if self._finder.reference != self._evaluator.reference:
            self._checked.clear()
            self._evaluator.reference = self._finder.reference

    @property
    def _reference_key(self) -> str:
        return self._evaluator.reference.key if self._evaluator.reference else ""

    def _notes(self) -> tuple[str, ...]:
        reference, failures = self._evaluator.reference, {t.failure for t in self._done.values()}
        if reference and None not in failures and reference.objection:
            return (f"the best trial may be wrong, so none is named: {reference.objection}",)
        if not reference or None not in failures:
            bugs = (self._evaluator.known_bug(trial.setting) for trial in self._done.values())
            bug = next(filter(None, bugs), None)
            return (f"no trial is shown to be right, so none is named: {bug}",) if bug else ()
        doubt = self._finder.doubt() if "correctness" in failures else None
        return tuple(filter(None, [*reference.notes, doubt]))
