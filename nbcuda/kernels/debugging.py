"""The ways into the debugger: the launch that `--debug` chooses, and a finding's call."""

import inspect
import math
import re
from collections import Counter
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any

from nbcuda.diagnostics import Diagnostic, LaunchError
from nbcuda.hardware import Block, Grid
from nbcuda.kernels.base import BaseKernel, BaseLaunch
from nbcuda.kernels.names import KernelName, python_name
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
    params = (python_name(param.name) for param in launch.kernel.signature.params)
    options = (f"{option}={value}" for option, value in debug_options(launch, found).items())
    words = ", ".join([*map(as_python, args, params), *options])
    return f"{launch.spell(_kernel_as_python(launch.kernel))}.debug({words})"


def _kernel_as_python(kernel: BaseKernel) -> str:
    """A cell gives each kernel a variable, but a script may have only the module."""
    name, variables = KernelName.parse(kernel.name), _callers_variables()
    stem = name.stem.rpartition("::")[2]
    if stem not in variables and not any(held is kernel for held in variables.values()):
        for variable, held in variables.items():
            is_of_the_module = inspect.getattr_static(held, "loaded", None) is kernel.loaded
            if is_of_the_module and not isinstance(held, BaseKernel):
                return f"{variable}[{kernel.name!r}]"
    return as_python(kernel, stem + f"[{', '.join(name.arguments)!r}]" * name.is_instance)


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
    variables = _callers_variables()
    names = [name for name, held in variables.items() if held is value]
    if names:
        return usual if usual in names else names[0]
    return f"your_{usual}" if type(variables.get(usual)) is type(value) else usual


def _callers_variables() -> dict[str, object]:
    frame = inspect.currentframe()
    while frame and str(frame.f_globals.get("__name__")).startswith("nbcuda."):
        frame = frame.f_back
    variables = {**frame.f_globals, **frame.f_locals} if frame else {}
    return {name: held for name, held in variables.items() if name[0] != "_"}
