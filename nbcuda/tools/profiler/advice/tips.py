"""A tip, and the launch against which its gain is estimated."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property

from nbcuda.engine.ptx import Instruction
from nbcuda.hardware import Gpu, Resources
from nbcuda.hardware.rates import rates_of
from nbcuda.tools.profiler.model.demands import Demands, demands, instruction_cycles, l1_cycles
from nbcuda.tools.profiler.model.estimate import Estimate, launch_seconds, resident_blocks
from nbcuda.tools.profiler.observation import Observation, Traffic

L1 = "L1 and shared"


@dataclass(frozen=True)
class Tip:
    code: str
    line: int | None
    message: str
    help: str
    saves: Mapping[str, float]  # An average block would need this many fewer cycles of each part.


@dataclass(frozen=True)
class Baseline:
    """The launch as it is. All cycles here are those of an average block."""

    observation: Observation
    gpu: Gpu
    used: Resources
    estimate: Estimate

    @cached_property
    def needs(self) -> Demands:
        resident = resident_blocks(self.observation, self.gpu, self.estimate.occupancy)
        return demands(self.observation, self.gpu, self._hertz, self.used, resident)

    @property
    def _hertz(self) -> float:
        return self.estimate.clock_mhz * 1e6

    def gain(self, tip: Tip) -> float:
        """Returns the share of the estimated time that a tip would save."""
        launch = self.observation, self.gpu, self.estimate.occupancy, self._hertz
        return 1 - launch_seconds(self.needs.less(tip.saves), *launch) / self.estimate.seconds

    def l1_cycles(self, group: Iterable[Traffic]) -> float:
        rates = rates_of(self.gpu.capability)
        return sum(l1_cycles(traffic, rates) for traffic in group) / self.observation.blocks_run

    def cycles_of(self, shares: Mapping[Instruction, float]) -> dict[str, float]:
        """Returns the cycles of issue and of each pipe that go to a share of some instructions."""
        saved = defaultdict[str, float](float)
        for i, part, cycles in self._instruction_cycles:
            saved[part] += cycles * shares.get(i, 0)
        return saved

    @cached_property
    def _instruction_cycles(self) -> list[tuple[Instruction, str, float]]:
        return list(instruction_cycles(self.observation, self.gpu))

    def with_latency(self, saves: Mapping[str, float]) -> dict[str, float]:
        """Adds the latency, for instructions that leave the slowest warp's chain altogether."""
        share = saves.get("issue", 0) / (self.needs.of_sm["issue"] or 1)
        return {**saves, "latency": share * self.needs.latency}
