"""Ending a launch by a count of its work, which unlike its time is the same on any machine.

Work is counted in warps' instructions of the `-G` build. The sanitizer runs that build, and the
optimiser may have removed a long loop from the other.
"""

import functools
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from nbcuda.compiler import rebuild_for_the_engine
from nbcuda.devices import PtxImage, get_device
from nbcuda.engine.lowering.accesses.addressing import MemoryOperand, region
from nbcuda.engine.lowering.probes import Probes
from nbcuda.engine.lowering.state import WarpState
from nbcuda.engine.lowering.table import lowers
from nbcuda.engine.machine_code import MachineCode
from nbcuda.engine.ptx import Effect, Function, Immediate, Instruction, Label, Symbol, Variable
from nbcuda.engine.runtime import abi
from nbcuda.kernels.arguments.arrays import as_bytes, read_array
from nbcuda.toolchain.debug import unoptimised
from nbcuda.tools.run import OrderedBlocks, Subject
from nbcuda.tools.tool import Tool

_LEFT = Variable("$work_left", "global", "s64", 8, 8)


@dataclass
class WorkLimit(Tool):
    """Tells whether a launch ends, or faults, within `most` instructions."""

    most: int

    def run(self, subject: Subject) -> bool:
        with subject.stage(*_counted(subject.image)) as staged:
            cpu, address = get_device("cpu"), staged.module.variable(_LEFT.name).address
            cpu.write(address, as_bytes(np.array(self.most, np.int64)))
            staged.run(OrderedBlocks(abi.BlockOrdering.BY_INDEX))  # The counter is not atomic.
            return bool(read_array(cpu, address, (), np.int64) >= 0)


@dataclass(frozen=True)
class _WorkProbes(Probes):
    """These probes add nothing themselves, but give the counted code its own key in the cache."""


@functools.lru_cache(4)
def _counted(original: PtxImage) -> tuple[PtxImage, MachineCode]:
    image = rebuild_for_the_engine(original, unoptimised(original.job))
    module = replace(image.code.rewritten(_with_probes), variables=[*image.code.variables, _LEFT])
    return image, MachineCode(image.ptx, module, abi.GPU, _WorkProbes())


def _with_probes(function: Function) -> Iterator[Instruction | Label]:
    """Puts a probe before each run of instructions that has no label or jump inside it."""
    run: list[Instruction] = []
    for item in (*(function.body or ()), None):
        if isinstance(item, Instruction):
            run.append(item)
            if not item.has(Effect.JUMPS):
                continue
        if run:
            yield run[0].derive("probe.work", Immediate(len(run)))
            yield from run
            run = []
        if isinstance(item, Label):
            yield item


@lowers(r"probe\.work")
def _spend(warp: WarpState, i: Instruction) -> None:
    ir, counter = warp.ir, MemoryOperand(abi.Space.GLOBAL, Symbol(_LEFT), 0, _LEFT.size)
    *_, host = region(warp, counter, counter.base_value(warp))
    left = ir.load(host, 0, "i64") - warp.read(i.operands[0], "b64")
    ir.store(left, host)
    with ir.rarely(~(left >> 63).equals(0)):
        warp.call_core("fault", i.site, ir.constant(abi.FaultKind.TRAP))
