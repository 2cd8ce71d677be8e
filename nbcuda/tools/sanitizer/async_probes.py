"""Emits the probes of mbarriers, clusters, TMA and `wgmma`, which native/asynchronous/ defines."""

from nbcuda.engine.lowering.accesses.addressing import MemoryOperand, call_helper
from nbcuda.engine.lowering.accesses.parts import interleave
from nbcuda.engine.lowering.instructions.bulk_copies import map_accesses, pass_copy
from nbcuda.engine.lowering.instructions.mbarriers import (
    mbarrier_of,
    passed_lanes,
    without_mbarrier,
)
from nbcuda.engine.lowering.instructions.wgmma import pass_product
from nbcuda.engine.lowering.state import WarpState
from nbcuda.engine.lowering.table import lowers
from nbcuda.engine.passes.spin_loops import polls
from nbcuda.engine.ptx import Effect, Instruction
from nbcuda.tools.sanitizer.library import AccessFlag

_REDUCES = AccessFlag.READS | AccessFlag.ATOMIC | AccessFlag.IGNORED


def is_asynchronous(i: Instruction) -> bool:
    """Tells whether an instruction's probes come from this module."""
    if i.opcode in ("st", "red"):
        return "async" in i.parts
    is_of_a_family = i.opcode in ("mbarrier", "wgmma", "tensormap") or i.has(Effect.MEETS_OTHERS)
    return is_of_a_family or "bulk" in i.parts or i.parts[:2] == ["fence", "proxy"]


def probe_before(warp: WarpState, i: Instruction) -> None:
    constant = warp.ir.constant
    match i.parts:
        case ["mbarrier", *_]:
            _before_mbarrier(warp, i)
        case ["wgmma", "mma_async", *_]:
            warp.call_core("probe_wgmma", i.site, pass_product(warp, i))
        case ["wgmma", name, *_]:
            warp.call_core(
                f"probe_wgmma_{name}", i.site, *(warp.read(x, "u32") for x in i.operands)
            )
        case ["barrier", "cluster", "arrive", *_]:
            warp.call_core("probe_cluster_arrive", i.site, constant("relaxed" not in i.parts))
        case ["fence", "proxy", kind, *spaces] if kind.startswith("async"):
            covered = ("shared" not in "".join(spaces), "global" not in spaces)
            warp.call_core("probe_proxy_fence", i.site, *map(constant, covered))
        case ["cp", _, "bulk", "commit_group"]:
            warp.call_core("probe_bulk_commit", i.site)
        case ["cp", _, "bulk", "wait_group", *only_reads]:
            spared = warp.read(i.operands[0], "u32")
            warp.call_core("probe_bulk_wait", i.site, spared, constant(bool(only_reads)))
        case ["cp", *_] if i.has(Effect.ASYNC_PROXY):
            warp.call_core("probe_bulk_copy", i.site, *pass_copy(warp, i))
        case ["st" | "red", *_]:
            mbarrier, flags = (
                mbarrier_of(warp, i),
                AccessFlag.WRITES | _REDUCES * (i.opcode == "red"),
            )
            warp.pass_operands((mbarrier.base_value(warp) + mbarrier.offset).resize(64))
            access = MemoryOperand.of(without_mbarrier(i), warp.function)
            call_helper(warp, "probe_async_store", access, data=[warp.scratch, constant(flags)])
        case ["tensormap", *_]:
            for access, is_written in map_accesses(warp, i):
                flags = AccessFlag.WRITES if is_written else AccessFlag.READS
                data = [constant(0, "i64"), constant(flags)]
                call_helper(warp, "probe_access", access, mask=warp.mask & -warp.mask, data=data)


def probe_after(warp: WarpState, i: Instruction) -> None:
    if i.parts[:3] == ["barrier", "cluster", "wait"]:
        warp.call_core("probe_cluster_waited", i.site)
    elif polls(i):
        call_helper(warp, "probe_mbarrier_tested", mbarrier_of(warp, i))
        warp.output(i, warp.to_lanes(passed_lanes(warp)))


def probe_state_space(warp: WarpState, i: Instruction) -> None:
    """Checks that an access to the block's own shared memory has no other block's address."""
    is_own = "shared" in i.parts or "shared::cta" in i.parts
    if is_own and len(i.addresses) == 1 and (i.has(Effect.PER_THREAD) or i.opcode == "mbarrier"):
        call_helper(warp, "probe_own_block", MemoryOperand.of(i, warp.function))


def probe_arrival(warp: WarpState, i: Instruction, releases: bool) -> None:
    data = [warp.ir.constant(releases)]
    call_helper(warp, "probe_mbarrier_update", mbarrier_of(warp, i), data=data)


def _before_mbarrier(warp: WarpState, i: Instruction) -> None:
    name = i.parts[1]
    if name == "init":  # Threads that give the same count store the same value.
        warp.ir.store(interleave([warp.read(i.operands[1], "u32")] * 2), warp.scratch)
        data = [warp.scratch, warp.ir.constant(AccessFlag.WRITES)]
        call_helper(warp, "probe_access", mbarrier_of(warp, i), data=data)
        call_helper(warp, "probe_mbarrier_init", mbarrier_of(warp, i))
    elif polls(i):
        call_helper(warp, "probe_test_mbarrier", mbarrier_of(warp, i))
    elif name not in ("inval", "pending_count"):
        probe_arrival(warp, i, releases=name.startswith("arrive") and "relaxed" not in i.parts)


@lowers(r"probe\.accumulator")
def _accumulator(warp: WarpState, i: Instruction) -> None:
    warp.call_core("probe_accumulator", i.site, warp.read(i.operands[0], "u32"))
