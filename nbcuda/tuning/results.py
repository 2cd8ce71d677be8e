"""A search's trials, and their file: Kernel Tuner's T4 format, with additions of nbcuda's own."""

import contextlib
import hashlib
import json
import pickle
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from datetime import datetime, timezone
from pathlib import Path
from typing import Any

from nbcuda.diagnostics import ResultsError
from nbcuda.hardware import Block, Grid
from nbcuda.kernels import Timing
from nbcuda.tuning import journal
from nbcuda.tuning.problems.problem import Problem
from nbcuda.tuning.problems.trials import Setting, Trial

VERSION = 2
_RULES = 2  # When the rules for verdicts change, so does this, and saved trials are checked again.
Row = dict[str, Any]


@dataclass(frozen=True)
class SavedTrials:
    problem: str
    rows: list[Row]
    trials: list[Trial]

    @property
    def notes(self) -> tuple[str, ...]:
        return *self._notes_on_verdicts(), *self._notes_on_estimates()

    def _notes_on_estimates(self) -> tuple[str, ...]:
        models = {(t.device, t.model_version) for t in self.trials if t.is_estimate and not t.error}
        is_mixed = len(models) > len({device for device, _ in models})
        return ("these estimates were not all made by the same version of nbcuda",) * is_mixed

    def _notes_on_verdicts(self) -> tuple[str, ...]:
        """Warns about the saved verdicts, which nothing has checked again."""
        passes = [row["nbcuda"].get("stamps", {}) for row in self.rows if row["correctness"]]
        if any("reference" not in stamps for stamps in passes):
            return (
                "an older nbcuda passed some of these trials without seeing that they write their "
                "output; give the file to tune as results= to check them again",
            )
        if any(stamps != passes[0] for stamps in passes):
            return ("these trials were not all checked with the same inputs and expected values",)
        return ()


def read(path: Path) -> SavedTrials:
    try:
        return _parse(path.read_bytes(), path)
    except OSError as error:
        raise ResultsError(f"cannot read {path}: {error.strerror}") from None


def _parse(data: bytes, path: Path) -> SavedTrials:
    try:
        whole = journal.parse(data)
        own = whole["metadata"]["nbcuda"]
        if own["version"] > VERSION:
            raise ResultsError(f"{path} was saved by a newer nbcuda; upgrade to read it")
        # A trial that was checked again has a later row, until its search ends.
        pairs = ((_trial(row), row) for row in whole["results"])
        latest = {_key(trial): (trial, row) for trial, row in pairs}.values()
        return SavedTrials(own["problem"], [r for _, r in latest], [trial for trial, _ in latest])
    except (ValueError, KeyError, TypeError) as error:
        raise ResultsError(f"{path} does not hold results that nbcuda saved ({error!r})") from None


def _key(trial: Trial) -> tuple[str, str]:
    return trial.setting.key, trial.basis


class ResultsFile:
    """A file that is whole after each trial. It keeps the trials of other searches and devices."""

    def __init__(self, path: Path, problem: Problem) -> None:
        self._path, self._problem, self._stamps = path, _identity(problem), _stamps(problem)
        self._can_vouch = not callable(problem.checked.expected)  # A function can read anything.
        self._has_duplicates = False
        with self._writing(), contextlib.ExitStack() as stack:
            self._journal = stack.enter_context(contextlib.closing(journal.Journal(path)))
            data = self._journal.read()
            saved = _parse(data, path) if data else SavedTrials(self._problem, [], [])
            if saved.problem != self._problem:
                raise ResultsError(
                    f"{path} holds trials of another kernel, source, flags or arguments; "
                    "delete it, or choose another file"
                )
            self._rows = dict(zip(map(_key, saved.trials), saved.rows, strict=True))
            self.reusable = [replace(t, is_resumed=True) for t in saved.trials if self._holds(t)]
            if not data:
                self._rewrite()
            stack.pop_all()

    def _stamps_of(self, trial: Trial) -> Mapping[str, str]:
        return dict(self._rows[_key(trial)]["nbcuda"].get("stamps", {}))

    def _holds(self, trial: Trial) -> bool:
        """A time is kept for any inputs, but a failure only for those that caused it."""
        is_same = self._stamps_of(trial).get("inputs") == self._stamps["inputs"]
        return not trial.error or (is_same and trial.failure != "timeout")

    def vouches_for(self, trial: Trial, reference: str) -> bool:
        """Whether a trial of the file was checked just as it would be now."""
        return self._can_vouch and self._stamps_of(trial) == self._stamped(reference)

    def _stamped(self, reference: str) -> dict[str, str]:
        return self._stamps | {"reference": _digest(reference)}

    def add(self, trial: Trial, reference: str) -> None:
        row, key = _row(trial, self._stamped(reference)), _key(trial)
        if old := self._rows.get(key):
            if old["nbcuda"] == row["nbcuda"]:
                return
            self._has_duplicates = True
        self._rows[key] = row
        with self._writing():
            if self._journal.can_append:
                self._journal.append(json.dumps(row))
            else:
                self._rewrite()

    def close(self) -> None:
        # Without room to drop the rows that were replaced, the file still reads the same.
        with contextlib.closing(self._journal), contextlib.suppress(OSError):
            if self._has_duplicates:
                self._rewrite()

    def _rewrite(self) -> None:
        own = {"version": VERSION, "problem": self._problem}
        metadata = json.dumps({"timeunit": "milliseconds", "nbcuda": own})
        opening = f'{{"schema_version": "1.0.0", "metadata": {metadata}, "results": ['
        self._journal.rewrite(opening, map(json.dumps, self._rows.values()))
        self._has_duplicates = False

    @contextlib.contextmanager
    def _writing(self) -> Iterator[None]:
        try:
            yield
        except BlockingIOError:
            raise ResultsError(
                f"another search is writing {self._path}; wait for it, or choose another file"
            ) from None
        except OSError as error:
            raise ResultsError(f"cannot write {self._path}: {error.strerror}") from None


def _row(trial: Trial, stamps: Mapping[str, str]) -> Row:
    setting, objective = trial.setting, "estimated_time" if trial.is_estimate else "time"
    shapes = {"block_size": setting.block, "grid_size": setting.grid}
    sides = {
        f"{name}_{axis}": getattr(shape, axis) for name, shape in shapes.items() for axis in "xyz"
    }
    times = [] if trial.seconds is None else [1e3 * trial.seconds]
    return {
        "timestamp": datetime.now(timezone.utc).isoformat(timespec="seconds"),
        "configuration": sides | {"shared_bytes": setting.shared, **setting.defines},
        "objectives": [objective],
        "times": {"runtimes": [1e3 * s for s in trial.timing.samples] if trial.timing else []},
        "invalidity": trial.failure or "correct",
        "correctness": int(not trial.error),
        "measurements": [{"name": objective, "value": time, "unit": "ms"} for time in times],
        "nbcuda": {
            **{name: getattr(trial, name) for name in _PLAIN},
            **{name: list(getattr(setting, name)) for name in ("block", "grid", "size")},
            "shared": setting.shared,
            "defines": dict(setting.defines),
            "stamps": stamps,
            **{name: getattr(trial, name) for name in _OPTIONAL},
        },
    }


_PLAIN = ("kernel", "device", "is_estimate", "seconds", "limiter", "error")
# Older rows lack these, and their trials get defaults.
_OPTIONAL = ("low", "high", "checked_on", "model_version")


def _trial(row: Row) -> Trial:
    own, samples = row["nbcuda"], tuple(time / 1e3 for time in row["times"]["runtimes"])
    shapes = Block(*own["block"]), Grid(*own["grid"]), Grid(*own["size"])
    return Trial(
        setting=Setting(*shapes, own["shared"], own["defines"]),
        timing=Timing(samples, own["device"]) if samples else None,
        failure=None if row["invalidity"] == "correct" else row["invalidity"],
        **{name: own[name] for name in _PLAIN},
        **{name: own[name] for name in _OPTIONAL if name in own},
    )


def _identity(problem: Problem) -> str:
    recipe = problem.recipe
    source, flags = recipe.source, recipe.flags
    headers = {name: text for name, text in source.headers.items() if source.includes(name)}
    on_disk = sorted(filter(None, recipe.headers.values()))
    named = str(recipe.name), problem.arguments.outline
    return _digest(source.text.strip(), headers, on_disk, flags.options, str(flags.arch), *named)


def _stamps(problem: Problem) -> dict[str, str]:
    recipe, expected = problem.recipe, problem.checked.expected
    pointers = {name for name, _ in recipe.referenced}
    held = [array for name, array in sorted(recipe.variables.items()) if name not in pointers]
    held += [array for _, array in sorted(recipe.referenced.items())]
    inputs: list[object] = [problem.arguments.digests, list(map(_of_bytes, held))]
    if smaller := problem.smaller:
        inputs += smaller.arguments.outline, smaller.arguments.digests, smaller.space.grids
    sample = [_of_bytes(problem.sample)] if problem.sample else []
    return {
        "inputs": _digest(*inputs),
        "check": _digest(problem.tolerance, callable(expected), _RULES, *sample),
        "expected": "" if callable(expected) else _of_bytes(expected),
    }


def _of_bytes(value: object) -> str:
    return hashlib.sha256(pickle.dumps(value, 4)).hexdigest()[:16]


def _digest(*parts: object) -> str:
    return hashlib.sha256(json.dumps(parts, sort_keys=True, default=str).encode()).hexdigest()[:16]
