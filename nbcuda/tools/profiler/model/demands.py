"""Works out how many cycles one block needs from each part of a GPU."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace

from nbcuda.engine.ptx import Effect, Instruction
from nbcuda.hardware import WARP_SIZE, Gpu, Resources
from nbcuda.hardware.rates import Rates, rates_of
from nbcuda.tools.profiler.model.caches import SECTOR, Caches, caches
from nbcuda.tools.profiler.model.latency import AccessLatency, block_latency
from nbcuda.tools.profiler.observation import Observation, Traffic
from nbcuda.tools.profiler.plan import Operation

_PARTS = "issue", "FP32", "FP64", "special functions", "tensor", "L1 and shared"
_SPECIAL_LANES = 16
_SM_PORT_BYTES = 64  # This many bytes pass between an SM and the L2 in a cycle.
_LEAST_STORE = 3  # A store to any part of a line takes the L2 as long as this many sectors.
_SHARED_LATENCY = 23
_ATOMIC_CYCLES = 2  # Each atomic on the same word takes this many cycles.
_RETRIES = 3  # Shared memory adds floats in a compare-and-swap loop.
_TURNAROUND_NS = 190  # This time passes between one block's end and its successor's start.


@dataclass(frozen=True)
class Demands:
    """The cycles that an average block needs.

    The time of the GPU's shared parts is split among one SM's blocks.
    """

    of_sm: dict[str, float]
    of_memory: dict[str, float]
    latency: float
    has_barriers: bool
    dram_bytes: float  # These bytes and the next are for the whole launch.
    dram_written_bytes: float
    least: dict[str, float]  # The L2 and DRAM would need these cycles if no byte moved in vain.
    one_atomic: float  # Atomics would need these cycles if each block made one.
    distinct_bytes: float  # A block reads this many bytes of global memory, each counted once.

    def less(self, saved: Mapping[str, float]) -> "Demands":
        def left(parts: dict[str, float]) -> dict[str, float]:
            return {part: max(0, cycles - saved.get(part, 0)) for part, cycles in parts.items()}

        wait = max(0, self.latency - saved.get("latency", 0))
        return replace(self, of_sm=left(self.of_sm), of_memory=left(self.of_memory), latency=wait)


def demands(
    observation: Observation, gpu: Gpu, hertz: float, used: Resources, resident: int
) -> Demands:
    """Returns a block's demands when `resident` blocks run on an SM at once."""
    rates, blocks = rates_of(gpu.capability), observation.grid.size
    per_sm, active = -(-blocks // gpu.sms), min(blocks, gpu.sms)
    shared = used.shared + observation.shared + gpu.capability.smem_reserved_per_block
    carved = min(size for size in gpu.capability.smem_carveouts if size >= resident * shared)
    l1_bytes = (rates.l1_kib * 1024 - carved) / resident
    cached = caches(observation, l1_bytes, gpu.l2_bytes * rates.l2_share, resident * gpu.sms)

    stores = [t for t in observation.traffic if t.space == "global" and t.op.operation]
    written = sum(map(_written, stores)) / observation.blocks_run
    read_rate, write_rate = (
        min(_SM_PORT_BYTES, rate * gpu.sms / active)
        for rate in (rates.l2_read_bytes, rates.l2_write_bytes)
    )
    dram_bytes = cached.dram_read + cached.dram_written
    mixture = 4 * cached.dram_read * cached.dram_written / dram_bytes**2 if dram_bytes else 0
    efficiency = rates.dram_one_way + mixture * (rates.dram_both_ways - rates.dram_one_way)
    of_memory = {
        "DRAM": dram_bytes / (gpu.dram_bytes_per_second * efficiency) * hertz / per_sm,
        "L2": SECTOR * (cached.l2_read_sectors / read_rate + written / write_rate),
        "atomics": _hottest(observation) * _ATOMIC_CYCLES / per_sm,
    }
    packed = sum(float(traffic.totals["ideal"]) for traffic in stores) / observation.blocks_run
    least = {
        "DRAM": of_memory["DRAM"] * cached.dram_use,
        "L2": cached.distinct_bytes / read_rate + SECTOR * packed / write_rate,
    }
    waits = _waits(observation, cached, rates, hertz)
    latency = block_latency(observation, waits, used.registers) + _TURNAROUND_NS * 1e-9 * hertz
    has_barriers = any(i.has(Effect.BARRIER) for i, *_ in observation.issued())
    return Demands(
        of_sm=_of_sm(observation, gpu, rates, used),
        of_memory=of_memory,
        latency=latency,
        has_barriers=has_barriers,
        dram_bytes=dram_bytes,
        dram_written_bytes=cached.dram_written,
        least=least,
        one_atomic=blocks * _ATOMIC_CYCLES / per_sm,
        distinct_bytes=cached.distinct_bytes,
    )


def _written(traffic: Traffic) -> float:
    """Returns the L2's time for a store or an atomic, in sectors."""
    totals, is_store = traffic.totals, traffic.op.operation is Operation.STORE
    return max(float(totals["units"]), is_store * _LEAST_STORE * float(totals["lines"]))


def _of_sm(observation: Observation, gpu: Gpu, rates: Rates, used: Resources) -> dict[str, float]:
    cycles = dict.fromkeys(_PARTS, 0.0) | spill_cycles(observation, gpu, used)
    for _, part, own in instruction_cycles(observation, gpu):
        cycles[part] += own
    in_l1 = sum(l1_cycles(traffic, rates) for traffic in observation.traffic)
    cycles["L1 and shared"] += in_l1 / observation.blocks_run
    return cycles


def instruction_cycles(
    observation: Observation, gpu: Gpu
) -> Iterator[tuple[Instruction, str, float]]:
    """Yields the cycles that each instruction needs of the issue, and of its pipe."""
    sm, rates = gpu.capability, rates_of(gpu.capability)
    cycles_each = {
        "FP32": WARP_SIZE / sm.fp32_lanes_per_sm,
        "FP64": WARP_SIZE / sm.fp64_lanes_per_sm,
        "special functions": WARP_SIZE / _SPECIAL_LANES,
        "tensor": 1 / rates.tensor_fmas,
        "L1 and shared": rates.request_cycles,
    }
    for i, slots, count in observation.issued():
        yield i, "issue", slots / sm.sm_subpartitions
        if pipe := (cost := observation.cost(i)).pipe:
            yield i, pipe, count * cost.uses * cycles_each[pipe]


def spill_cycles(observation: Observation, gpu: Gpu, used: Resources) -> dict[str, float]:
    """The PTX does not show spills. They are taken to be spread evenly through the code."""
    if not used.spilled:
        return {}
    sm, counts = gpu.capability, [count for *_, count in observation.issued()]
    spills = used.spilled / 4 * sum(counts) / len(counts)
    return {
        "issue": spills / sm.sm_subpartitions,
        "L1 and shared": spills * rates_of(sm).request_cycles,
    }


def l1_cycles(traffic: Traffic, rates: Rates) -> float:
    op, totals = traffic.op, traffic.totals
    if traffic.space == "constant":  # Lanes with different addresses take turns.
        return float(totals["units"] - totals["ideal"]) * 2
    cycles = 0 if op.is_replaced else float(totals["cycles"][int(rates.request_cycles) - 1]) / 4
    if traffic.space == "shared" and op.operation is Operation.ATOMIC:
        cycles = float(totals["units"]) * _ATOMIC_CYCLES
        return cycles * (_RETRIES if "f" in op.instruction.type else 1)
    return cycles


def _hottest(observation: Observation) -> float:
    """Returns how many atomics in the whole launch wait for one word."""
    reuses, is_neighbour = observation.counts.reuses, observation.counts.followed["axis"] > 0
    common = reuses["hottest_shared"][is_neighbour].mean() if is_neighbour.any() else 0
    return float(max(reuses["hottest"].max(), common * observation.grid.size))


def _waits(
    observation: Observation, cached: Caches, rates: Rates, hertz: float
) -> dict[Instruction, AccessLatency]:
    """Returns the latency of each access.

    The first warp to ask for a line waits for it, and the block waits for that warp.
    """
    fetched = cached.l2_read_sectors * SECTOR * observation.grid.size
    from_dram = min(1, cached.dram_read / fetched) if fetched else 0
    beyond_l1 = rates.l2_latency - rates.l1_latency + from_dram * rates.dram_ns * 1e-9 * hertz
    counts = zip(observation.plan.basic_blocks, observation.counts.longest.tolist(), strict=True)
    longest = {i: counters[0] for block, counters in counts for i in block.instructions}
    waits = {}
    for traffic in sorted(observation.traffic, key=lambda t: t.space == "global"):
        i, totals = traffic.op.instruction, traffic.totals
        cycles = _SHARED_LATENCY if traffic.space == "shared" else rates.l1_latency
        cycles += 2 * (float(totals["cycles"][0]) / 4 / float(totals["requests"]) - 1)
        if traffic.space == "global":
            misses = float(observation.counts.gaps[traffic.number] @ cached.l1_misses)
            skips_l1 = i.opcode == "atom" or not {"volatile", "cg", "cv"}.isdisjoint(i.parts)
            cycles += beyond_l1 * (1 if skips_l1 else min(1, misses / max(1, longest[i])))
        if traffic.space != "constant" and traffic.is_in_ptx:
            waits[i] = AccessLatency(traffic.space, cycles)
    return waits
