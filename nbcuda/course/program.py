"""An exercise for a whole program, which is given a size and prints numbers."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from nbcuda.analysis.reports import Report
from nbcuda.course import outputs
from nbcuda.course.result import Result
from nbcuda.diagnostics import CompileError
from nbcuda.engine.watchdogs import time_limit, watched
from nbcuda.kernels import Module
from nbcuda.programs import run
from nbcuda.tuning.space import several

_NUMBER = re.compile(r"-?(?:\d+\.?\d*(?:e[-+]?\d+)?|\bnan\b|\binf\b)", re.IGNORECASE)
_OF_PRINTED_FLOATS = 1e-4


@dataclass(frozen=True, eq=False)
class ProgramExercise:
    """The program gets a size as its argument. `reference` gives the numbers of its last line.

    It must also free its memory, and get no error or warning, but for unused variables.
    """

    name: str
    reference: Callable[[int], Any]
    sizes: Sequence[int] = (10, 1, 257, 1000)
    hints: Sequence[str] = ()
    tolerance: float | None = None
    timeout: float = 30

    def check(self, program: Module) -> Result:
        """`%%cuda --module NAME` gives a cell's program a name."""
        if not isinstance(program, Module):
            message = f"It needs the name after a cell's --module, not a {type(program).__name__}."
            return Result(self.name, message, "launch")
        if program.staleness.reason:
            return Result(self.name, f"It is out of date: {program.staleness.reason}.", "launch")
        for size in several(self.sizes, "sizes"):
            if not (result := self._attempt(program, size)):
                return result.in_full(f"the argument {size}", self.hints)
        return Result(self.name, "It is right at each size, and the sanitizer finds no bug.")

    def _attempt(self, program: Module, size: int) -> Result:
        job = program.image.job
        try:
            with watched(time_limit(self.timeout)):
                options: Any = {"flags": job.flags.words, "headers": job.source.headers}
                ended = run(job.source.text, args=[size], sanitize=True, **options)
        except TimeoutError as error:
            return Result(self.name, f"{error}.", "timeout")
        except CompileError as error:
            return Result(self.name, f"it is not a whole program.\n{error}", "launch")
        if found := [d for d in ended.diagnostics if d.severity != "note" and d.code != "unused"]:
            named = (replace(d, file=job.source.name) if d.file else d for d in found)
            return Result(self.name, "it has a bug.", "bug", report=Report(tuple(named)))
        if ended.returncode:
            return Result(self.name, f"it {ended.ending}.\n{ended.stderr}".strip(), "bug")
        last_line = ended.stdout.strip().rpartition("\n")[2]
        got, wanted = np.array(_NUMBER.findall(last_line), float), np.ravel(self.reference(size))
        if got.size != wanted.size:
            message = f"its last line has {got.size} numbers, but should have {wanted.size}."
            return Result(self.name, message, "output")
        usual = _OF_PRINTED_FLOATS if wanted.dtype.kind == "f" else 0
        tolerance = usual if self.tolerance is None else self.tolerance
        if wrong := outputs.compare("printed", got, wanted, tolerance):
            message = outputs.describe(wrong, tolerance)
            return Result(self.name, message, "output", difference=wrong)
        return Result(self.name, "")
