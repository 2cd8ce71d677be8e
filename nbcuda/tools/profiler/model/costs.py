"""What each machine instruction takes from an SM, and how soon its result is ready."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from typing import get_args

from nbcuda.engine.lowering.instructions.wgmma import sides_of
from nbcuda.engine.ptx import Effect, Group, Immediate, Instruction
from nbcuda.hardware import WARP_SIZE, Gpu
from nbcuda.hardware.rates import Rates, rates_of
from nbcuda.tools.profiler.instructions import WARPGROUP, cost_of
from nbcuda.tools.profiler.model.caches import SECTOR, Caches
from nbcuda.tools.profiler.observation import Observation, Traffic
from nbcuda.tools.profiler.plan import Operation
from nbcuda.tools.profiler.sass.changes import is_spill
from nbcuda.tools.profiler.sass.decoding import Op, Unit

L1 = "L1 and shared"
PIPES = "FP32", "FP64", "integers and logic", "integer products", "special functions", "tensor"
PARTS = "issue", *PIPES, L1
_INTEGER_LANES = 64
# A result of each unit can be used after this many cycles. ptxas's stalls cover the other units.
_LATENCIES: dict[Unit, float] = {
    "special": 18,
    "wide conversion": 40,
    "FP64": 40,
    "tensor": 33,
    "warp": 23,
    "constant": 25,
    "register": 20,
}
_WAVEFRONT_BYTES = 128
_TURN = 2  # Constant memory serves each further address of a request in this many cycles.
_RETRIES = 3  # Shared memory adds floats in a compare-and-swap loop.
_FIRST_TO_COUNT_LANES = 8, 0  # From here on, `atomicAdd(p, 1)` in shared memory takes no turns.


@dataclass(frozen=True, slots=True)
class OpCost:
    """One execution's cycles of some parts of the SM, beside its one issue slot."""

    cycles: tuple[tuple[str, float], ...] = ()
    latency: float = 0
    misses: float = 0  # A load goes beyond the L1 with this chance.
    l2_bytes: float = 0


def op_costs(
    observation: Observation, runs: Mapping[Op, float], gpu: Gpu, cached: Caches
) -> dict[Op, OpCost]:
    """Returns the cost of each op, given how often it runs in an average block."""
    plain = _plain_costs(gpu)
    costs = {op: plain[op.unit] for op in runs} | _tensor_costs(observation, runs, gpu)
    return (
        costs | _access_costs(observation, runs, gpu, cached) | _bulk_costs(observation, runs, gpu)
    )


def _plain_costs(gpu: Gpu) -> dict[Unit, OpCost]:
    sm, rates = gpu.capability, rates_of(gpu.capability)
    fp32, fp64 = WARP_SIZE / sm.fp32_lanes_per_sm, WARP_SIZE / sm.fp64_lanes_per_sm
    integer, special = WARP_SIZE / _INTEGER_LANES, WARP_SIZE / rates.special_lanes
    cycles: dict[Unit, dict[str, float]] = {
        "FP32": {"FP32": fp32},
        "multiplier": {"FP32": fp32, "integer products": integer},
        "ALU": {"integers and logic": integer},
        "FP64": {"FP64": fp64},
        "wide conversion": {"FP64": fp64} if fp64 > special else {"special functions": special},
        "special": {"special functions": special},
        "memory": {L1: rates.request_cycles},
        "warp": {L1: rates.request_cycles},
    }
    latencies: dict[Unit, float] = _LATENCIES | {"memory": rates.l1_latency}
    return {
        unit: OpCost(tuple(cycles.get(unit, {}).items()), latencies.get(unit, 0))
        for unit in get_args(Unit)
    }


def _tensor_costs(observation: Observation, runs: Mapping[Op, float], gpu: Gpu) -> dict[Op, OpCost]:
    """Shares out the products' work among their ops. The newest of those have no name here."""
    rates, cycles = rates_of(gpu.capability), 0.0
    for i, count in observation.executions.items():
        if (cost := cost_of(i.mnemonic)).pipe == "tensor":
            into_floats = rates.tensor_float_fmas if "f32" in i.parts else None
            cycles += count * cost.uses / (into_floats or rates.tensor_fmas)
    if not cycles:
        return {}
    ops = [op for op in runs if op.unit == "tensor"] or [op for op in runs if op.unit == "other"]
    made, counts = sum(runs[op] for op in ops) or 1, observation.executions
    parts = [("tensor", cycles / made)]
    if products := [i for i in counts if i.has(Effect.ACCUMULATES)]:
        parts.append((L1, sum(counts[i] * _tile_wavefronts(i) for i in products) / made))
    return dict.fromkeys(ops, OpCost(tuple(parts), _LATENCIES["tensor"]))


def _tile_wavefronts(i: Instruction) -> float:
    """Returns one warp's share of what a `wgmma` reads. Each row of a tile has 32 bytes."""
    m, n, _ = sides_of(i)
    rows = n + m * (not isinstance(i.operands[1], Group))
    return rows * 32 / _WAVEFRONT_BYTES / WARPGROUP


def _bulk_costs(observation: Observation, runs: Mapping[Op, float], gpu: Gpu) -> dict[Op, OpCost]:
    """Gives each of TMA's copies to its last op. They pass the L1 by, and no warp waits at them."""
    costs = {}
    for i, op in {op.origin: op for op in runs if op.origin and op.origin.is_bulk_copy}.items():
        times, sides = runs[op] * observation.weight, observation.traffic_of(i, 0)
        cycles = sum(_data_cycles(t, gpu) for t in sides if t.space == "shared")
        sectors = sum(float(t.totals["units"]) for t in sides if t.space == "global")
        costs[op] = OpCost(((L1, cycles / times),), l2_bytes=SECTOR * sectors / times)
    return costs


def _access_costs(
    observation: Observation, runs: Mapping[Op, float], gpu: Gpu, cached: Caches
) -> dict[Op, OpCost]:
    """Shares out the counted requests among the ops that make them.

    An op also runs when its guard is false in every lane, and then it is a request for no data.
    """
    rates, groups = rates_of(gpu.capability), defaultdict[tuple[Traffic, ...], list[Op]](list)
    costs = {}
    for op in (op for op in runs if op.unit in ("memory", "constant")):
        if is_spill(op, observation):
            cycles = max(rates.request_cycles, rates.wavefront_cycles * op.width / 4)
            costs[op] = OpCost(((L1, cycles),), rates.l1_latency + cycles)
        elif traffic := observation.traffic_of(op.origin, op.width):
            if traffic[0].op.instruction.is_bulk_copy:
                continue
            groups[traffic].append(op)
    for traffic, ops in groups.items():
        # A cp.async is both a load and a store, and the load speaks for the two.
        counted = [t for t in traffic if not t.op.operation] or traffic
        size, width = counted[0].op.size, ops[0].width or counted[0].op.size
        asked = sum(t.requests * t.op.size * t.op.lanes for t in counted) / WARP_SIZE
        made = sum(runs[op] for op in ops)
        active = min(1, asked / min(size, width) / observation.weight / made)
        least = rates.request_cycles * (ops[0].unit == "memory")
        extra = max(0, sum(_data_cycles(t, gpu) for t in traffic) * width / asked - least)
        latency, misses, l2_bytes = _beyond_the_l1(observation, traffic, rates, cached)
        cost = OpCost(((L1, least + extra * active),), latency + extra, misses, l2_bytes / made)
        costs |= dict.fromkeys(ops, cost)
    return costs


def _beyond_the_l1(
    observation: Observation, group: tuple[Traffic, ...], rates: Rates, cached: Caches
) -> tuple[float, float, float]:
    """Returns a hit's latency, the chance of a miss, and a block's bytes to and from the L2."""
    if not (far := [traffic for traffic in group if traffic.space == "global"]):
        return rates.shared_latency if group[0].space == "shared" else rates.l1_latency, 0, 0
    i, l2_bytes = far[0].op.instruction, 0.0
    gaps = observation.counts.gaps[[traffic.number for traffic in far]].sum(axis=0)
    missed = float(gaps @ cached.l1_misses)
    for traffic in far:
        share = 1 if traffic.op.operation else missed / max(1, float(gaps.sum()))
        l2_bytes += share * SECTOR * float(traffic.totals["units"]) / observation.weight
    if i.opcode == "atom" or not {"volatile", "cg", "cv"}.isdisjoint(i.parts):
        return rates.l1_latency, 1, l2_bytes
    # A warp that asks for a line at the same time as another waits with it.
    return rates.l1_latency, missed / max(1, float(gaps[1:].sum())), l2_bytes


def l1_cycles(traffic: Traffic, gpu: Gpu) -> float:
    """Returns the L1's cycles for some requests, in all the blocks that ran."""
    if traffic.op.is_replaced:
        return 0
    least = rates_of(gpu.capability).request_cycles * (traffic.space != "constant")
    return max(least * traffic.requests, _data_cycles(traffic, gpu))


def _data_cycles(traffic: Traffic, gpu: Gpu) -> float:
    i, totals, rates = traffic.op.instruction, traffic.totals, rates_of(gpu.capability)
    if traffic.space == "constant":
        return float(totals["units"] - totals["ideal"]) * _TURN
    if traffic.space == "shared" and traffic.op.operation is Operation.ATOMIC:
        counts_lanes = gpu.capability.cc >= _FIRST_TO_COUNT_LANES and i.operands[-1] == Immediate(1)
        turns = float(totals["units"])
        if counts_lanes and "add" in i.parts:
            turns *= 1 - float(totals["repeats"]) / float(totals["lanes"])
        return turns * rates.shared_atomic_cycles * (_RETRIES if "f" in i.type else 1)
    wavefronts, each = float(totals["cycles"][0]) / 4, rates.wavefront_cycles
    if traffic.space == "global":
        # A narrow L1 still retries a conflict of global accesses in each cycle.
        return max(wavefronts, each * traffic.requests * traffic.op.size / 4)
    return wavefronts * each
