"""Running a launch over and over from the same data, and timing it."""

import statistics
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from nbcuda.analysis.units import format_seconds
from nbcuda.kernels.transfer import Transfer

if TYPE_CHECKING:
    from nbcuda.kernels.launch import Launch

_FEWEST_SAMPLES, _MOST_SAMPLES, _ENOUGH_SECONDS = 3, 15, 0.1


@dataclass(frozen=True)
class Timing:
    """The kernel's own time in seconds, without copies, and where it was measured."""

    samples: tuple[float, ...]
    device: str

    @property
    def median(self) -> float:
        return statistics.median(self.samples)

    def quantile(self, share: float) -> float:
        return float(np.quantile(self.samples, share))

    def __repr__(self) -> str:
        runs = len(self.samples)
        return f"{format_seconds(self.median)}, measured on {self.device} (median of {runs})"


@dataclass
class Runs:
    launch: "Launch"
    transfer: Transfer
    restore_variables: Callable[[], None]
    _has_run: bool = False

    def run(self) -> float:
        """Gives the seconds that it took."""
        if self._has_run:
            self.transfer.refill()
            self.restore_variables()
        self._has_run, params = True, self.transfer.params
        return self.launch.kernel.run(
            self.launch, params, lambda: self.transfer, quiet=True
        ).seconds

    def results(self) -> dict[str, NDArray[Any]]:
        """What each array holds after the last run, by parameter."""
        placed = sorted(self.transfer.placed, key=lambda item: item.pointer.offset)
        return {item.pointer.name: self.transfer.result(item) for item in placed}

    def time(self, repeats: int | None = None) -> Timing:
        samples: list[float] = []
        while len(samples) < (
            repeats or (_FEWEST_SAMPLES if sum(samples) > _ENOUGH_SECONDS else _MOST_SAMPLES)
        ):
            samples.append(self.run())
        return Timing(tuple(samples), self.launch.kernel.device.name)
