"""The ways into the debugger: the launch that `--debug` chooses, and a finding's call."""

import inspect
import keyword
import math
import re
from collections import Counter
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any

from nbcuda.diagnostics import Diagnostic, LaunchError
from nbcuda.hardware import Block, Grid
from nbcuda.kernels.base import BaseLaunch
from nbcuda.kernels.names import KernelName
from nbcuda.tools.reports import Finding, position


@dataclass(frozen=True)
class LaunchChoice:
    """The launch with a number, counted from 1 among those of one kernel or among all."""

    kernel: str = ""
    number: int | None = None

    @classmethod
    def parse(cls, given: object) -> "LaunchChoice":
        """Reads `True`, `3`, `"scan"` or `"scan:3"`."""
        text = "" if given is True else str(given).strip()
        match = re.fullmatch(r"(?:([A-Za-z_].*?)(?::(?=\d)|$))?(\d*)", text)
        if not match or (match[2] and not int(match[2])):
            help = "give a kernel's name, a launch's number from 1, or both, as in scan:3"
            raise LaunchError(f"{given!r} chooses no launch to debug; {help}")
        return cls(match[1] or "", int(match[2]) if match[2] else None)

    @property
    def is_default(self) -> bool:
        return not self.kernel and self.number is None

    def count(self, counts: Counter[str], kernel: str) -> bool:
        """Adds a kernel's launch to the counts so far, and tells whether it is the chosen one."""
        counts[kernel] += 1
        own = sum(count for name, count in counts.items() if self._fits(name))
        return self._fits(kernel) and own == (self.number or 1)

    def _fits(self, kernel: str) -> bool:
        stem = KernelName.parse(kernel).stem
        names = "", kernel, stem, stem.rpartition("::")[2]
        return self.kernel.replace(" ", "") in (name.replace(" ", "") for name in names)

    def __str__(self) -> str:
        launch = f"launch {self.number}" if self.number else "launch"
        return f"{launch} of {self.kernel}" if self.kernel else launch


def debug_options(launch: BaseLaunch, found: Diagnostic) -> dict[str, Any]:
    """Returns the keywords with which the debugger opens at a finding."""
    options: dict[str, Any] = {}
    if isinstance(found, Finding) and found.culprit:
        block, thread = found.culprit
        options = {"block": _index(block, launch.grid), "thread": _index(thread, launch.block)}
    if found.line and found.file == launch.kernel.loaded.image.job.source.name:
        options["line"] = found.line
    return options


def _index(number: int, shape: Grid | Block) -> int | tuple[int, ...]:
    return number if shape.size == shape.x else position(number, shape)[: 2 + (shape.z > 1)]


def debug_call(launch: BaseLaunch, args: tuple[Any, ...], found: Diagnostic) -> str:
    """Spells the call that opens the debugger at a finding, with the caller's own variables."""
    name = KernelName.parse(launch.kernel.name)
    own = name.stem.rpartition("::")[2] + f"[{', '.join(name.arguments)!r}]" * name.is_instance
    params = (p.name + "_" * keyword.iskeyword(p.name) for p in launch.kernel.signature.params)
    options = (f"{option}={value}" for option, value in debug_options(launch, found).items())
    words = ", ".join([*map(as_python, args, params), *options])
    return f"{launch.config.spell(as_python(launch.kernel, own))}.debug({words})"


def with_debug_call(launch: BaseLaunch, args: tuple[Any, ...], found: Diagnostic) -> Diagnostic:
    if not isinstance(found, Finding) or found.severity == "note" or not found.line:
        return found
    return replace(found, debug_call=debug_call(launch, args, found))


def as_python(value: object, usual: str) -> str:
    """Spells a number, or names the caller's variable that holds a value, or else gives `usual`.

    If `usual` names a like value, as `x` does when `x[:2]` was given, the call must not use that.
    """
    if isinstance(value, Real | None):
        return str(value) if value is None or math.isfinite(value) else f"float('{value}')"
    frame = inspect.currentframe()
    while frame and str(frame.f_globals.get("__name__")).startswith("nbcuda."):
        frame = frame.f_back
    variables = {**frame.f_globals, **frame.f_locals} if frame else {}
    names = [name for name, held in variables.items() if held is value and name[0] != "_"]
    if names:
        return usual if usual in names else names[0]
    return f"your_{usual}" if type(variables.get(usual)) is type(value) else usual
