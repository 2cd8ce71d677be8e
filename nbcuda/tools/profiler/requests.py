"""Groups a launch's memory requests by line, and picks the worst of each for the picture."""

from collections import defaultdict
from dataclasses import dataclass

from nbcuda.tools.profiler.observation import Observation, SpaceName, Traffic


@dataclass(frozen=True)
class Request:
    """One warp's access. `addresses` are by lane, and count from the start of a 128-byte line."""

    line: int | None
    space: SpaceName
    verb: str
    size: int
    addresses: dict[int, int]
    units: int  # A unit is a sector, or a wavefront in shared memory.
    ideal: int


def worst_requests(observation: Observation) -> list[Request]:
    """Returns each line's worst request in global and in shared memory, most wasteful first."""
    groups = [
        (line, [traffic for traffic in group if traffic.is_in_ptx])
        for (line, space), group in by_line(observation).items()
        if space in ("global", "shared")
    ]
    groups.sort(key=lambda pair: (-excess(pair[1]), -total(pair[1], "units")))
    return [worst_request(group, line) for line, group in groups if group]


def worst_request(group: list[Traffic], line: int | None) -> Request:
    traffic = max(group, key=lambda traffic: excess([traffic]))
    totals, op = traffic.totals, traffic.op
    lanes = {n: int(at) for n, at in enumerate(totals["worst"]) if totals["worst_mask"] >> n & 1}
    origin = min(lanes.values()) // 128 * 128
    verb = ("reads", "writes", "updates")[op.operation]
    addresses = {lane: address - origin for lane, address in lanes.items()}
    units, ideal = int(totals["worst_units"]), int(totals["worst_ideal"])
    return Request(line, traffic.space, verb, op.size, addresses, units, ideal)


def by_line(observation: Observation) -> dict[tuple[int | None, SpaceName], list[Traffic]]:
    groups = defaultdict(list)
    for traffic in observation.traffic:
        groups[observation.line_of(traffic), traffic.space].append(traffic)
    return groups


def total(group: list[Traffic], name: str) -> int:
    return sum(int(traffic.totals[name]) for traffic in group)


def excess(group: list[Traffic]) -> int:
    return total(group, "units") - total(group, "ideal")
