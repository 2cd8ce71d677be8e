"""An exercise for a kernel, from a NumPy reference."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from nbcuda.course import budget, outputs
from nbcuda.course.result import Result
from nbcuda.diagnostics import CompileError, KernelFault, LaunchError
from nbcuda.engine.watchdogs import time_limit, watched
from nbcuda.kernels import Kernel, KernelFamily, Launch
from nbcuda.kernels.dtypes import dtype_of
from nbcuda.tuning.space import call, several

Values = Mapping[str, Any]
# The first is small enough to draw. The rest fall on and beside the edges of warps and blocks.
_LENGTHS = 100, 1, 31, 32, 33, 256, 257, 5003
_SHAPES = (37, 21, 19), (1, 1, 1), (16, 16, 16), (5, 70, 33), (64, 33, 7), (100, 67, 50)


@dataclass(frozen=True, eq=False)
class Exercise:
    """Each function gets what it names: the sizes, the inputs, and `rng` or `kernel`.

    `inputs` gives arguments by parameter. Its own parameters, but for `rng`, name the sizes, which
    the kernel gets too. `reference` gives the outputs by parameter. `launch` is by default a thread
    for each element of the sizes, x first. `budget` limits a profile's metrics at the last size.
    """

    name: str
    inputs: Callable[..., Values]
    reference: Callable[..., Values]
    launch: Callable[..., Launch] | None = None
    sizes: Sequence[int | Sequence[int]] | None = None
    budget: Mapping[str, float | Callable[..., float]] = field(default_factory=dict)
    hints: Sequence[str] = ()
    tolerance: float | None = None
    timeout: float = 10

    def __post_init__(self) -> None:
        budget.check_names(self.budget)
        _ = self.cases

    @property
    def cases(self) -> list[dict[str, int]]:
        names = [name for name in inspect.signature(self.inputs).parameters if name != "rng"]
        awkward = _LENGTHS if len(names) == 1 else [shape[: len(names)] for shape in _SHAPES]
        sizes = awkward if self.sizes is None else self.sizes
        rows = [np.ravel(size).tolist() for size in several(sizes, "sizes")]
        if any(len(row) != len(names) for row in rows):
            raise LaunchError(f"each of sizes= needs a number for each of ({', '.join(names)})")
        return [dict(zip(names, row, strict=True)) for row in rows]

    def check(self, kernel: Kernel | KernelFamily) -> Result:
        """Whatever is wrong with the kernel is in the result, and is not raised."""
        if not isinstance(kernel, Kernel | KernelFamily):
            message = f"It needs a kernel, not a {type(kernel).__name__}; run its %%cuda cell."
            return Result(self.name, message, "launch")
        for case in (cases := self.cases):
            if not (result := self._attempt(kernel, case, is_last=case is cases[-1])):
                where = ", ".join(f"{name} = {size}" for name, size in case.items())
                return result.in_full(where, self.hints)
        message = "It is right at each size, the sanitizer finds no bug"
        return Result(self.name, message + ", and it is within budget" * bool(self.budget) + ".")

    def _attempt(self, kernel: Any, case: dict[str, int], is_last: bool) -> Result:
        given = call(self.inputs, case | {"rng": np.random.default_rng([*case.values()])})
        if not isinstance(given, Mapping):
            raise LaunchError('inputs must name the arguments, as in {"a": a, "b": b}')
        copies = {name: np.copy(v) if isinstance(v, np.ndarray) else v for name, v in given.items()}
        wanted = call(self.reference, case | copies)
        if not isinstance(wanted, Mapping) or not wanted:
            raise LaunchError('a reference must name its outputs, as in {"out": a + b}')
        try:
            with watched(time_limit(self.timeout)):
                if self.launch:
                    launch = call(self.launch, case | {"kernel": kernel})
                else:
                    launch = kernel.over(tuple(case.values()) or 1)
                if not isinstance(launch, Launch):
                    raise TypeError("launch must give one, as in lambda kernel, n: kernel[1, n]")
                arguments = _arguments(launch.kernel, case, given, wanted)
                limits = {name: call(limit, case) for name, limit in self.budget.items() if is_last}
                return self._judge(launch, arguments, wanted, limits)
        except TimeoutError as error:
            return Result(self.name, f"{error}; look for an endless loop.", "timeout")
        except KernelFault as fault:
            return Result(self.name, f"it has a bug.\n{fault}", "bug")
        except (LaunchError, CompileError) as error:
            return Result(self.name, f"it cannot be launched: {error}", "launch")

    def _judge(
        self, launch: Launch, arguments: Values, wanted: Values, limits: Mapping[str, float]
    ) -> Result:
        """The sanitizer comes first, so that a bug never reaches a real GPU."""
        if not (report := launch.sanitize(*arguments.values())).ok:
            return Result(self.name, "it has a bug.", "bug", report=report)
        after = launch.preview(*arguments.values())
        for name in dict.fromkeys([*wanted, *after]):
            right = np.asarray(wanted[name] if name in wanted else arguments[name])
            tolerance = self.tolerance if name in wanted else 0
            if found := outputs.compare(name, after[name], right, tolerance):
                message = outputs.describe(found, tolerance)
                if name not in wanted:
                    message = f"the input `{name}` was changed: {message}"
                return Result(self.name, message, "output", difference=found)
        if limits and (excess := budget.overspent(launch, arguments, limits)):
            message = f"the result is right, but {excess[0]}."
            return Result(self.name, message, "budget", report=excess[1])
        return Result(self.name, "")


def _arguments(kernel: Kernel, case: Values, given: Values, wanted: Values) -> dict[str, Any]:
    """In the kernel's order. An output that is no input starts with a mark in each element."""
    types = {param.name: param.type for param in kernel.signature.params}
    needed, known = {*given, *wanted}, dict.fromkeys([*given, *wanted, *case])
    if not needed <= types.keys() <= known.keys():
        raise LaunchError(f"its parameters must be called {', '.join(known)}")
    values = {**case, **given}
    for name in wanted.keys() - given.keys():
        pointee = getattr(types[name], "pointee", None)
        if pointee is None or (dtype := dtype_of(pointee)) is None:
            raise LaunchError(f"`{name}` is an output, so it must be a pointer to numbers")
        right = np.asarray(wanted[name])
        values[name] = outputs.blank(right.shape or (1,), right.dtype if dtype.names else dtype)
    return {name: values[name] for name in types}
