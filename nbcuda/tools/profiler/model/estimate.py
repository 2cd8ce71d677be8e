"""Estimates a launch's time on a GPU. docs/topics/estimates.md explains the model."""

import math
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from nbcuda import hardware
from nbcuda.analysis.occupancy import Occupancy
from nbcuda.analysis.units import format_band, format_seconds
from nbcuda.engine.ptx import Instruction
from nbcuda.hardware import Gpu, Resources
from nbcuda.hardware.rates import rates_of
from nbcuda.toolchain import cache
from nbcuda.tools.profiler.instructions import cost_of
from nbcuda.tools.profiler.model.bands import BANDS, KINDS, UNKNOWN
from nbcuda.tools.profiler.model.demands import Demands, demands
from nbcuda.tools.profiler.model.overlap import blend, wave_cycles
from nbcuda.tools.profiler.observation import Observation
from nbcuda.tools.profiler.plan import Operation
from nbcuda.tools.profiler.requests import total

# Part of a launch's fixed cost follows the SMs' clock, such as their first fetches of code.
_LAUNCH_SECONDS, _LAUNCH_CYCLES = 1.4e-6, 900
_WITH_DISPATCH = 8  # Starting blocks hides almost wholly behind running others.
_HALVES = {"f16", "f32"}  # A product of halves may sum in either type.
_NOTABLE = 0.2  # Work matters to an estimate if it is more than this share.


def model_version() -> str:
    """Returns a value that changes whenever the model or the table of GPUs does."""
    folders = Path(__file__).parents[1], Path(hardware.__file__).parent
    return "".join(cache.source_digest(folder)[:8] for folder in folders)


@dataclass(frozen=True)
class Estimate:
    """A launch's estimated time on one GPU.

    `breakdown` has the seconds that each part of the GPU would need if nothing else took time.
    """

    gpu: str
    clock_mhz: float
    seconds: float
    limiter: str
    breakdown: dict[str, float] = field(hash=False)
    waves: float
    occupancy: Occupancy
    dram_bytes: float
    blocks_run: int
    blocks: int
    dram_written_bytes: float = 0
    unchecked: tuple[str, ...] = ()  # These matter here, and their model has no measured error.
    # The instructions are ptxas's for this architecture, or with None are guessed from the PTX.
    machine_code: str | None = None
    left_out: tuple[str, ...] = ()  # These may cost more than all that the model counts.

    @property
    def low(self) -> float:
        """Returns the seconds at the lower end of the band in which a GPU's time is likely."""
        return self.seconds * self._band[0]

    @property
    def high(self) -> float:
        """Returns the seconds at the upper end of that band."""
        return self.seconds * self._band[1]

    @property
    def _band(self) -> tuple[float, float]:
        is_unknown = self.unchecked or not self.machine_code
        return UNKNOWN if is_unknown else BANDS.get(KINDS[self.limiter], UNKNOWN)

    @property
    def is_sample(self) -> bool:
        return self.blocks_run < self.blocks

    def __repr__(self) -> str:
        uses = " and ".join(self.unchecked)
        caveats = [f"the error for this use of {uses} has never been measured"] * bool(uses)
        caveats += [f"it may take far longer, as {name} is left out" for name in self.left_out]
        caveats += ["ptxas gave no machine code, so the instructions are guessed"] * (
            not self.machine_code
        )
        return (
            f"{format_seconds(self.seconds)}, an estimate for {self.gpu} at "
            f"{self.clock_mhz:g} MHz (likely {format_band(self.low, self.high)}); "
            f"limited by {self.limiter}{''.join(f' ({caveat})' for caveat in caveats)}"
        )


@dataclass(frozen=True)
class Prediction:
    """The model of one launch on one GPU."""

    observation: Observation
    gpu: Gpu
    used: Resources
    occupancy: Occupancy
    clock_mhz: float

    @property
    def _hertz(self) -> float:
        return self.clock_mhz * 1e6

    @property
    def _per_sm(self) -> int:
        """The busiest SM gets its share of the blocks, rounded up."""
        return -(-self.observation.grid.size // (self.occupancy.sms_in_use or self.gpu.sms))

    @property
    def _resident(self) -> int:
        return min(self._per_sm, self.occupancy.blocks_per_sm)

    @property
    def _launch_cycles(self) -> float:
        if measured := rates_of(self.gpu.capability).launch_us:
            return measured * self.clock_mhz
        return _LAUNCH_SECONDS * self._hertz + _LAUNCH_CYCLES

    @property
    def _dispatch_cycles(self) -> float:
        return self.observation.grid.size * rates_of(self.gpu.capability).dispatch_cycles

    @cached_property
    def needs(self) -> Demands:
        return demands(self.observation, self.gpu, self._hertz, self.used, self._resident)

    def seconds(self, needs: Demands) -> float:
        """Returns the time of the launch, if an average block has these demands."""
        warps = self.observation.block.warps
        full, tail = divmod(self._per_sm, self._resident)
        waves = [(full, self._resident), *[(1, tail)] * bool(tail)]
        cycles = sum(count * wave_cycles(needs, size, warps) for count, size in waves)
        cycles = blend([cycles, self._dispatch_cycles], _WITH_DISPATCH)
        return (self._launch_cycles + cycles) / self._hertz

    @cached_property
    def estimate(self) -> Estimate:
        needs, blocks = self.needs, self.observation.grid.size
        cycles = {part: x * self._per_sm for part, x in (needs.of_memory | needs.of_sm).items()}
        cycles["latency"] = needs.latency * math.ceil(self._per_sm / self._resident)
        cycles["launch"] = self._launch_cycles + self._dispatch_cycles
        parts = sorted(cycles, key=lambda part: -cycles[part])
        breakdown = {part: float(cycles[part] / self._hertz) for part in parts}
        seconds = self.seconds(needs)
        return Estimate(
            gpu=self.gpu.name,
            clock_mhz=self.clock_mhz,
            seconds=seconds,
            limiter=_limiter(breakdown),
            breakdown=breakdown,
            waves=blocks / (self.occupancy.blocks_per_sm * self.gpu.sms),
            occupancy=self.occupancy,
            dram_bytes=float(needs.dram_bytes),
            blocks_run=self.observation.blocks_run,
            blocks=blocks,
            dram_written_bytes=float(needs.dram_written_bytes),
            unchecked=tuple(_unchecked(self.observation, breakdown)),
            machine_code=needs.work.listing.arch,
            left_out=tuple(self._left_out(seconds)),
        )

    def _left_out(self, seconds: float) -> Iterator[str]:
        """Names the two costs for want of which estimates have been several times too low."""
        needs, seen = self.needs, self.observation
        accesses = [(op.name, n) for op, n in needs.work.runs.items() if op.unit == "memory"]
        local = sum(n for name, n in accesses if name in ("LDL", "STL"))
        kib = self.used.local * seen.block.size * self._resident / 1024
        is_large = kib > rates_of(self.gpu.capability).l1_kib / 2
        if is_large and local > _NOTABLE * sum(n for _, n in accesses):
            yield "the traffic of local memory that overflows the L1"
        # If all blocks add to the same few lines, each request may wait for all the others.
        requests = sum(n for name, n in accesses if name in ("RED", "ATOMG"))
        are_common = needs.of_memory["atomics"] > needs.one_atomic / 2
        if are_common and requests * needs.one_atomic * self._per_sm > 2 * seconds * self._hertz:
            yield "the wait of atomics for those on nearby words"


def _unchecked(observation: Observation, breakdown: dict[str, float]) -> Iterator[str]:
    """Published times cover only atomics on integers, and warps' products of halves."""
    atomics = [t for t in observation.traffic if t.op.operation is Operation.ATOMIC]
    are_many = total(atomics, "units") > _NOTABLE * total(observation.traffic, "units")
    matter = are_many or breakdown["atomics"] > _NOTABLE * max(breakdown.values())
    if matter and any("f" in traffic.op.instruction.type for traffic in atomics):
        yield "atomics"
    run = [i for i, count in observation.executions.items() if count]
    products = (i for i in run if cost_of(i.mnemonic).pipe == "tensor")
    are_others = any(i.opcode == "wgmma" or not _HALVES.issuperset(_types(i)) for i in products)
    if are_others or _limiter(breakdown) == "tensor":
        yield "tensor cores"
    if any(i.opcode == "cp" and "bulk" in i.parts for i in run):
        yield "bulk copies"


def _types(i: Instruction) -> Iterator[str]:
    return (part for part in i.parts if re.fullmatch(r"[bfstue]+\d+(m\d)?", part))


def _limiter(breakdown: dict[str, float]) -> str:
    """Names the busiest part.

    Where an SM has a lane for each issue slot, FP32 is never quite as busy as issue, so it wins a
    near tie. But the FP32 lanes also multiply integers, which may be most of what they do.
    """
    first = next(iter(breakdown))
    if first == "FP32" or (first == "issue" and breakdown["FP32"] > 0.8 * breakdown["issue"]):
        is_integer = breakdown["integer products"] > breakdown["FP32"] / 2
        return "integer products" if is_integer else "FP32"
    return first
