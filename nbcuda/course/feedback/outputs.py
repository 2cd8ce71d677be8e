"""Where an output differs from the reference, in words."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from nbcuda.course.feedback.result import Difference
from nbcuda.kernels import Launch
from nbcuda.kernels.arguments.arrays import as_bytes
from nbcuda.tuning.problems.checks import close
from nbcuda.tuning.verdicts.evidence import MARK


def blank(shape: tuple[int, ...], dtype: np.dtype[Any]) -> NDArray[Any]:
    as_bytes(array := np.empty(shape, dtype))[:] = MARK
    return array


def compare(
    name: str, got: NDArray[Any], wanted: NDArray[Any], tolerance: float | None
) -> Difference | None:
    if got.size != wanted.size:
        raise ValueError(f"the reference gives {wanted.size} values for `{name}`, not {got.size}")
    wanted = wanted.reshape(got.shape)
    if tolerance == 0 and got.dtype.kind in "fc":  # A float can equal only a rounded double.
        wanted = wanted.astype(got.dtype)
    is_marked = (as_bytes(got).reshape(*got.shape, got.itemsize) == MARK).all(axis=-1)
    # NumPy would take the mark for true.
    is_wrong = ~close(got, wanted, tolerance) | (is_marked & (got.dtype == np.bool_))
    if not is_wrong.any():
        return None
    return Difference(name, got, wanted, is_wrong, is_wrong & is_marked)


def describe(found: Difference, tolerance: float | None) -> str:
    name, got, wanted = found.name, found.got, found.wanted
    if found.is_unwritten.all():
        return f"nothing was written to `{name}`."
    index = np.unravel_index(found.is_wrong.argmax(), got.shape)
    value = "was never written" if found.is_unwritten[index] else f"is {_spell(got[index])}"
    text = f"{name}[{', '.join(map(str, index))}] {value}, but should be {_spell(wanted[index])}."
    if got.size > 1:
        text += f" Of its {got.size:,} elements, {found.is_wrong.sum():,} "
        text += "is wrong." if found.is_wrong.sum() == 1 else "are wrong."
    if got.ndim == 2 and close(got, wanted.T.reshape(got.shape), tolerance).all():
        text += " Rows and columns are swapped."
    elif got.size > 2 and close(got.ravel()[1:], wanted.ravel()[:-1], tolerance).all():
        text += " Each value is one place too late."
    elif got.size > 2 and close(got.ravel()[:-1], wanted.ravel()[1:], tolerance).all():
        text += " Each value is one place too early."
    return text


def unused_index(launch: Launch) -> str:
    """Returns a sentence if the kernel never uses its index along an axis of the launch."""
    threads = ("threads", "threadIdx", "%tid", launch.block)
    blocks = ("blocks", "blockIdx", "%ctaid", launch.grid)
    indices = [blocks] if launch.kernel.tells_lanes_apart else [threads, blocks]
    for things, variable, register, shape in indices:
        for axis, side in zip("xyz", shape, strict=True):
            if side > 1 and not launch.kernel.reads(f"{register}.{axis}"):
                return (
                    f" The launch is {launch}, but the kernel never uses {variable}.{axis}, so the "
                    f"{side:,} {things} along {axis} all do the same work."
                )
    return ""


def _spell(value: Any) -> str:
    if not isinstance(value, np.floating):
        return str(value)
    return f"{value:.16g}" if float(value).is_integer() and abs(value) < 1e15 else f"{value:.7g}"
