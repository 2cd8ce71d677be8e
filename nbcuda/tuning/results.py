"""A search's trials, and their file: Kernel Tuner's T4 format, with additions of nbcuda's own."""

import hashlib
import json
import os
import pickle
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime, timezone
from numbers import Real
from pathlib import Path
from typing import Any

from nbcuda.diagnostics import ResultsError
from nbcuda.hardware import Block, Grid
from nbcuda.kernels import Timing
from nbcuda.tuning.problem import Problem
from nbcuda.tuning.trials import Setting, Trial

VERSION = 1
Row = dict[str, Any]


@dataclass(frozen=True)
class Saved:
    problem: str
    rows: list[Row]
    trials: list[Trial]


def read(path: Path) -> Saved:
    try:
        whole = json.loads(path.read_bytes())
        own = whole["metadata"]["nbcuda"]
        if own["version"] > VERSION:
            raise ResultsError(f"{path} was saved by a newer nbcuda; upgrade to read it")
        return Saved(own["problem"], whole["results"], list(map(_trial, whole["results"])))
    except OSError as error:
        raise ResultsError(f"cannot read {path}: {error.strerror}") from None
    except (ValueError, KeyError, TypeError) as error:
        raise ResultsError(f"{path} does not hold results that nbcuda saved ({error!r})") from None


class Results:
    """A file that is whole after each trial. It keeps the trials of other searches and devices."""

    def __init__(self, path: Path, problem: Problem) -> None:
        self._path, self._problem, self._stamps = path, _identity(problem), _stamps(problem)
        is_new = not path.exists() or (path.is_file() and not path.stat().st_size)
        saved = Saved(self._problem, [], []) if is_new else read(path)
        if saved.problem != self._problem:
            raise ResultsError(
                f"{path} holds trials of another kernel, source, flags or arguments; "
                "delete it, or choose another file"
            )
        pairs = list(zip(saved.trials, saved.rows, strict=True))
        self.reusable = [trial for trial, row in pairs if self._holds(trial, row["nbcuda"])]
        self._lines = {(t.setting.key, t.basis): json.dumps(row) for t, row in pairs}
        self._write()

    def _holds(self, trial: Trial, own: Row) -> bool:
        """Random inputs are others after a restart. A trial that passed on those still counts."""
        then, now = own["stamps"], self._stamps
        if then["inputs"] == now["inputs"]:
            return then == now and trial.failure != "timeout"
        return then["check"] == now["check"] and not trial.error

    def add(self, trial: Trial) -> None:
        self._lines[trial.setting.key, trial.basis] = json.dumps(_row(trial, self._stamps))
        self._write()

    def _write(self) -> None:
        own = {"version": VERSION, "problem": self._problem}
        metadata = json.dumps({"timeunit": "milliseconds", "nbcuda": own})
        rows = ",\n".join(self._lines.values())
        text = f'{{"schema_version": "1.0.0", "metadata": {metadata}, "results": [\n{rows}\n]}}\n'
        target = self._path.resolve()
        draft = target.with_name(f".{target.name}.{os.getpid()}")
        try:
            target.parent.mkdir(parents=True, exist_ok=True)
            draft.write_text(text)
            draft.replace(target)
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
        },
    }


_PLAIN = ("kernel", "device", "is_estimate", "seconds", "limiter", "error")


def _trial(row: Row) -> Trial:
    own, samples = row["nbcuda"], tuple(time / 1e3 for time in row["times"]["runtimes"])
    shapes = Block(*own["block"]), Grid(*own["grid"]), Grid(*own["size"])
    return Trial(
        setting=Setting(*shapes, own["shared"], own["defines"]),
        timing=Timing(samples, own["device"]) if samples else None,
        failure=None if row["invalidity"] == "correct" else row["invalidity"],
        **{name: own[name] for name in _PLAIN},
    )


def _identity(problem: Problem) -> str:
    recipe = problem.recipe
    source, flags = recipe.source, recipe.flags
    headers = {name: text for name, text in source.headers.items() if source.includes(name)}
    on_disk = sorted(filter(None, recipe.headers.values()))
    named = str(recipe.name), problem.arguments.outline
    return _digest(source.text.strip(), headers, on_disk, flags.options, str(flags.arch), *named)


def _stamps(problem: Problem) -> dict[str, str]:
    recipe, expected = problem.recipe, problem.expected
    pointers = {name for name, _ in recipe.referenced}
    held = [array for name, array in sorted(recipe.variables.items()) if name not in pointers]
    held += [array for _, array in sorted(recipe.referenced.items())]
    method: object = expected is None
    if code := getattr(expected, "__code__", None):
        method = (
            code.co_code.hex(),
            code.co_names,
            [c for c in code.co_consts if isinstance(c, Real)],
        )
    return {
        "inputs": _digest(problem.arguments.digests, list(map(_of_bytes, held))),
        "check": _digest(method, problem.tolerance),
        "expected": "" if callable(expected) else _of_bytes(expected),
    }


def _of_bytes(value: object) -> str:
    return hashlib.sha256(pickle.dumps(value, 4)).hexdigest()[:16]


def _digest(*parts: object) -> str:
    return hashlib.sha256(json.dumps(parts, sort_keys=True, default=str).encode()).hexdigest()[:16]
