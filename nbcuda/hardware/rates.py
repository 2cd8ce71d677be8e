"""How fast each architecture's parts are. docs/topics/estimates.md gives the sources."""

from dataclasses import dataclass, fields

from nbcuda.hardware.gpus import Capability, cc_of, rows_of


@dataclass(frozen=True)
class Rates:
    """Latencies are in cycles, and rates are for one SM in one cycle."""

    l1_kib: float  # with shared memory
    request_cycles: float  # the least that a warp's load or store takes of the L1
    l1_latency: float
    l2_latency: float
    dram_ns: float  # on top of the L2's latency
    l2_read_bytes: float
    l2_write_bytes: float
    l2_share: float  # an L2 in two halves holds much of its data twice
    dram_one_way: float  # the share of the peak that reads alone, or writes alone, reach
    dram_both_ways: float
    tensor_fmas: float  # on halves


_RATES = {
    cc_of(row): Rates(*(float(row[field.name]) for field in fields(Rates)))
    for row in rows_of("rates.csv")
}


def rates_of(capability: Capability) -> Rates:
    return _RATES[max((cc for cc in _RATES if cc <= capability.cc), default=min(_RATES))]
