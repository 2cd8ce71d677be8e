"""One way to launch a kernel, and what came of it."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from nbcuda.analysis.units import format_band, format_seconds
from nbcuda.diagnostics import ResultsError
from nbcuda.hardware import Block, Grid, LaunchConfig
from nbcuda.kernels import Kernel, KernelFamily, Timing
from nbcuda.kernels.defines import Value
from nbcuda.kernels.names import KernelName
from nbcuda.tuning.problems.exporting import TunedKernel

# These are the names of the T4 results format.
Failure = Literal["constraints", "compile", "runtime", "timeout", "correctness"]
# A scope says what the outputs were checked on.
Scope = Literal["all", "sampled blocks", "smaller inputs"]


@dataclass(frozen=True)
class Setting:
    block: Block
    grid: Grid
    size: Grid  # The problem needs this many threads. It is 1 if the user gave only grids.
    shared: int = 0
    defines: Mapping[str, Value] = field(default_factory=dict, hash=False)
    # These scalars replace the arguments of the same names.
    scalars: Mapping[str, Any] = field(default_factory=dict, hash=False)

    @property
    def key(self) -> str:
        """A key for the setting which, unlike `==`, tells 1 from 1.0."""
        named = sorted(self.defines.items()), sorted(self.scalars.items())
        return repr((self.block, self.grid, self.shared, named))

    @property
    def threads(self) -> int:
        return self.grid.size * self.block.size

    @property
    def needed(self) -> int | None:
        """How many threads the problem needs, if the user has said."""
        return self.size.size if self.size.size > 1 else None

    @property
    def has_spare_blocks(self) -> bool:
        return self.grid.size > Grid.covering(self.size, self.block).size

    @property
    def values(self) -> dict[str, Any]:
        """The values that the user's functions can ask for."""
        shape = {"block": self.block, "grid": self.grid, "shared": self.shared}
        return {**self.scalars, **self.defines, **shape}

    def spell(self, kernel: str) -> str:
        """Writes the launch as Python for a notebook."""
        name = KernelName.parse(kernel)
        text = name.stem.rpartition("::")[2]
        if name.is_instance:
            text += f"[{', '.join(name.arguments)!r}]"
        if self.defines:
            text += f".variant({', '.join(f'{n}={v!r}' for n, v in self.defines.items())})"
        return LaunchConfig(self.grid, self.block, self.shared).spell(text)


@dataclass(frozen=True, repr=False)
class Trial:
    """The outcome of one setting. A trial with an `error` has no time, so it is never fastest."""

    kernel: str
    setting: Setting
    device: str  # The time was measured on this device, or estimated for it.
    is_estimate: bool
    seconds: float | None = None
    timing: Timing | None = None  # The timing holds the measured runs, with their quantiles.
    limiter: str | None = None  # Only an estimate has a limiter.
    error: str | None = None
    failure: Failure | None = None
    # An estimate has a band of seconds, in which the GPU's time is likely to lie.
    low: float | None = None
    high: float | None = None
    checked_on: Scope = "all"
    # A resumed trial came from a results file.
    is_resumed: bool = field(default=False, compare=False)
    # A trial that differs from the reference launch may show that launch to be the wrong one.
    challenges: bool = field(default=False, compare=False)
    tuned: TunedKernel | None = field(default=None, compare=False)  # A loaded trial has None.
    # Two estimates are comparable only if the same version of the model made them.
    model_version: str | None = field(default=None, compare=False)

    @property
    def block(self) -> Block:
        return self.setting.block

    @property
    def grid(self) -> Grid:
        return self.setting.grid

    @property
    def shared(self) -> int:
        return self.setting.shared

    @property
    def defines(self) -> dict[str, Value]:
        return dict(self.setting.defines)

    @property
    def code(self) -> str:
        return self.setting.spell(self.kernel)

    def export(
        self, folder: str | os.PathLike[str], kernel: Kernel | KernelFamily | None = None
    ) -> list[Path]:
        """Exports the trial's variant and launch, as `Launch.export` does.

        A results file holds no source, so a trial from `Tuning.load` needs the `kernel`.
        """
        if self.error:
            raise ResultsError(f"{self.code} has failed, so it is not exported: {self.error}")
        tuned = self.tuned
        if kernel is not None:
            tuned = TunedKernel.of(kernel, self.kernel, self.device if self.is_estimate else None)
        if tuned is None:
            raise ResultsError(
                "a loaded trial has no source; pass the kernel too: trial.export(folder, kernel)"
            )
        return tuned.export(folder, self.defines, self.grid, self.block, self.shared)

    @property
    def basis(self) -> str:
        """Where the time comes from. Two times can be compared only if this is the same."""
        return f"{'an estimate for' if self.is_estimate else 'measured on'} {self.device}"

    @property
    def spread(self) -> tuple[float, float] | None:
        """The ends of an estimate's band, or the quartiles of the measured runs."""
        if self.seconds is None:
            return None
        if self.is_estimate:
            return (self.low, self.high) if self.low and self.high else None
        return (self.timing.quantile(0.25), self.timing.quantile(0.75)) if self.timing else None

    @property
    def likely(self) -> str:
        """An estimate's band as text, such as "likely 86 to 190 ms", or else nothing."""
        return f"likely {format_band(*self.spread)}" if self.is_estimate and self.spread else ""

    def __repr__(self) -> str:
        if self.seconds is None:
            return f"{self.code}: {self.error}"
        scope = f"; checked on {self.checked_on}" * (self.checked_on != "all")
        band = f" ({self.likely})" * bool(self.likely)
        return f"{self.code}: {format_seconds(self.seconds)}, {self.basis}{band}{scope}"
