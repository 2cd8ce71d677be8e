"""Whether a trial's output is right."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import ml_dtypes
import numpy as np
from numpy.typing import NDArray

from nbcuda.diagnostics import LaunchError
from nbcuda.hardware import Grid
from nbcuda.kernels import Launch
from nbcuda.kernels.arrays import as_bytes, on_host
from nbcuda.kernels.dtypes import SMALL_FLOATS
from nbcuda.tuning.space import call

Arrays = dict[str, NDArray[Any]]
# By the size of a float. A sum in another order rounds differently.
_TOLERANCES = {2: 1e-2, 4: 1e-4, 8: 1e-9}
_SAMPLED = 4096


@dataclass(frozen=True, eq=False)
class Output:
    """The arrays and `__device__` variables of a launch, by name."""

    before: Arrays
    after: Arrays
    seconds: float

    def changed(self, name: str) -> int:
        """How many elements."""
        old, new = self.before[name], self.after[name]
        return int((as_bytes(old) != as_bytes(new)).reshape(-1, new.itemsize).any(axis=1).sum())

    @property
    def changes(self) -> int:
        return sum(map(self.changed, self.after))


def uncovered(launch: Launch, size: Grid) -> str | None:
    """A kernel that never asks for the grid's size is no grid-stride loop."""
    for axis, blocks, threads, needed in zip("xyz", launch.grid, launch.block, size, strict=True):
        reads = launch.kernel.reads
        if blocks * threads < needed and reads(f"%ctaid.{axis}") and not reads(f"%nctaid.{axis}"):
            return f"the grid covers only {blocks * threads:,} of {needed:,} elements along {axis}"
    return None


def hint(output: Output, grid: Grid) -> str | None:
    """A reduction's partial sums rightly depend on the block."""
    name = next((name for name in output.after if output.changed(name) == grid.size > 1), None)
    return name and (
        f"if `{name}` holds a result for each block, check it with a function, as in "
        f"expected=lambda {name}: np.isclose({name}.sum(), total)"
    )


def against(
    expected: Any,
    output: Output,
    values: Mapping[str, Any],
    names: Sequence[str],
    tolerance: float | None,
) -> str | None:
    """`expected` may be a function that gives a verdict, asserts, or gives what is expected."""
    if callable(expected):
        try:
            expected = call(expected, {**values, **output.after})
        except AssertionError as error:
            return f"the function given as expected= fails: {str(error).strip()}"
        if isinstance(expected, bool | None) or getattr(expected, "dtype", None) == np.bool_:
            is_right = expected is None or np.all(expected)
            return None if is_right else "the function given as expected= rejects the output"
    return difference(output.after, _by_name(expected, names, output), tolerance)


def _by_name(expected: Any, names: Sequence[str], output: Output) -> Arrays:
    """From a dict, a list with None for each argument to leave out, or the one output's array."""
    if isinstance(expected, list | tuple) and any(item is None for item in expected):
        if len(expected) != len(names):
            raise LaunchError(f"expected has {len(expected)} items for {len(names)} arguments")
        expected = {n: item for n, item in zip(names, expected, strict=True) if item is not None}
    if not isinstance(expected, Mapping):
        expected = {_the_output(on_host(expected, "expected").size, output): expected}
    if not expected:
        raise LaunchError("expected names no output, so nothing would be checked")
    after = output.after
    arrays = {name: on_host(value, "expected") for name, value in expected.items()}
    for name, array in arrays.items():
        if name not in after:
            raise LaunchError(f"expected names `{name}`, but the arrays are {', '.join(after)}")
        if array.size != after[name].size:
            raise LaunchError(
                f"`{name}` has {after[name].size} elements, but expected gives it {array.size}"
            )
    return arrays


def _the_output(size: int, output: Output) -> str:
    fitting = [name for name, array in output.after.items() if array.size == size]
    written = list(filter(output.changed, fitting))
    if len(written) > 1 or not fitting:
        example = (written or list(output.after) or ["out"])[-1]
        cause = "the kernel writes several arrays" if fitting else "the kernel has no array"
        raise LaunchError(
            f'{cause} of {size:,} elements; name one, as in expected={{"{example}": ...}}'
        )
    return (written or fitting)[-1]


def difference(got: Arrays, wanted: Arrays, tolerance: float | None) -> str | None:
    """The first element that is wrong, if any."""
    for name, array in wanted.items():
        if name not in got or got[name].size != array.size:  # a define may size a variable
            continue
        own, array = got[name], array.reshape(got[name].shape)
        if fields := own.dtype.names:
            parts = ({f"{name}.{f}": whole[f] for f in fields} for whole in (own, array))
            if found := difference(next(parts), next(parts), tolerance):
                return found
        elif not np.array_equal(own, array) and (wrong := ~close(own, array, tolerance)).any():
            index = np.unravel_index(wrong.argmax(), wrong.shape)
            place = f"[{', '.join(map(str, index))}]" if index else ""
            others = f" ({wrong.sum():,} of {wrong.size:,} elements differ)" * (wrong.size > 1)
            return f"{name}{place} is {own[index]!s}, not {array[index]!s}{others}"
    return None


def close(got: NDArray[Any], wanted: NDArray[Any], tolerance: float | None) -> NDArray[np.bool_]:
    if got.dtype in SMALL_FLOATS.values() and got.dtype != np.float16:
        steps = 2 * float(ml_dtypes.finfo(got.dtype).eps)
        return close(
            got.astype(float), wanted.astype(float), steps if tolerance is None else tolerance
        )
    if got.dtype.kind not in "fc":
        return np.asarray(got == wanted)
    if tolerance is None:
        tolerance = _TOLERANCES[got.real.itemsize]
    # Where terms cancel, the error is as large as that of a typical element.
    sizes = np.abs(wanted.reshape(-1)[:: wanted.size // _SAMPLED | 1])
    sizes = sizes[np.isfinite(sizes)]
    typical = float(np.median(sizes)) if sizes.size else 0
    return np.asarray(np.isclose(got, wanted, tolerance, tolerance * typical, equal_nan=True))
