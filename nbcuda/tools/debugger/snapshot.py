"""A launch with its memory as it was at the start, which can be run again and again.

Each run starts from the same bytes at the same addresses, on one host thread, so it does the same
each time. The user's own arrays may change meanwhile.
"""

import bisect
import ctypes
import threading
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nbcuda.engine import EngineModule
from nbcuda.engine.layout import PARAMS_ADDRESS
from nbcuda.engine.runtime import abi, bindings
from nbcuda.toolchain.host import demangle
from nbcuda.tools.debugger.arrays import NamedArray, named_arrays
from nbcuda.tools.debugger.instrumentation.builds import debug_build
from nbcuda.tools.debugger.instrumentation.points import Point
from nbcuda.tools.debugger.log import NO_BLOCK, Log
from nbcuda.tools.reports import Finding
from nbcuda.tools.run import ChosenBlocks, InstrumentedRun, OrderedBlocks, Subject

PARAMS = abi.SHARED_WINDOW + PARAMS_ADDRESS  # This is the generic address of the parameters.
_MOST_PARAMETER_BYTES = 1 << 15
NOTHING = np.zeros(0, np.uint64)
_IN_ORDER = OrderedBlocks(abi.BlockOrdering.BY_INDEX)
_one_at_a_time = threading.RLock()


def is_parameter(addresses: Any) -> Any:
    """Tells whether an address, or each of an array of them, is among the kernel's parameters."""
    return (addresses >= PARAMS) & (addresses < PARAMS + _MOST_PARAMETER_BYTES)


@dataclass(frozen=True)
class Run:
    log: Log
    is_alone: bool  # No other block has run.
    fault: Finding | None


class Snapshot:
    """With `only_changes`, another block's store counts only if it changes the value.

    That leads straight to the block that has made a sum infinite, past all that added to it later.
    """

    def __init__(self, subject: Subject, only_changes: bool = False) -> None:
        self.name, self.config, self._only_changes = subject.name, subject.config, only_changes
        self.build = build = debug_build(subject.image, subject.demangled_symbol)
        with subject.stage(build.image, build.code) as staged:
            self._staged, self.symbolizer = staged, staged.symbolizer
        self.arrays: Sequence[NamedArray] = list(named_arrays(build, staged))
        places = [(buffer.address, buffer.size) for buffer in staged.buffers]
        places += [(extent.address, extent.size) for extent in staged.module.variables.values()]
        places.sort()
        self._memory = {address: _memory_at(address, size).copy() for address, size in places}
        self._starts = [*self._memory, PARAMS]

    def allocation(self, address: int) -> int:
        """Returns the start of the last allocation that starts at or below an address."""
        return self._starts[max(0, bisect.bisect(self._starts, address) - 1)]

    def allocations(self, addresses: NDArray[np.uint64]) -> NDArray[np.uint64]:
        starts = np.array(self._starts, np.uint64)
        return starts[np.maximum(np.searchsorted(starts, addresses, "right") - 1, 0)]

    def initial(self, address: int, size: int) -> NDArray[np.uint8] | None:
        """Returns global memory or parameters as they were at the start, if they are known."""
        start = self.allocation(address)
        data = self._memory.get(start, np.frombuffer(self._staged.params, np.uint8))
        return data[address - start :][:size] if 0 <= address - start <= len(data) - size else None

    def record(self, block: int, is_alone: bool, watched: NDArray[np.uint64] = NOTHING) -> Run:
        """Runs one block with all the probes: alone, or in its turn among the others."""
        return self._run(self._staged, self.build.probed.points, block, is_alone, watched)

    def watch(self, watched: NDArray[np.uint64], last_block: int = NO_BLOCK) -> Run:
        """Finds the last writes to some bytes by the blocks before `last_block`.

        Which block that is can depend on the build only if the blocks communicate.
        """
        if self.build.blocks_communicate:
            return self.record(last_block, False, watched)
        return self._run(self._optimised, self.build.optimised.points, last_block, False, watched)

    def results(self) -> dict[NamedArray, NDArray[np.uint8]]:
        """Returns the bytes of each array in global memory after the whole launch."""
        with _one_at_a_time:
            self._run(self._optimised, self.build.optimised.points, NO_BLOCK, False, NOTHING)
            arrays = (array for array in self.arrays if not array.is_shared)
            return {a: _memory_at(a.address, a.end - a.address).copy() for a in arrays}

    @cached_property
    def _optimised(self) -> InstrumentedRun:
        """The optimised build, with the debug build's arguments and its variables."""
        image, code = self.build.optimised.image, self.build.optimised.code
        known = {(demangle(n), x.size): x for n, x in self._staged.module.variables.items()}
        # Each build numbers its own strings, whose names start with a dollar sign.
        keys = {v.name: (demangle(v.name), v.size) for v in image.code.variables}
        common = {name: known[key] for name, key in keys.items() if key in known and name[0] != "$"}
        module = EngineModule(code, common)
        symbol = image.kernels[self.build.demangled_symbol].name
        symbolizer = replace(self.symbolizer, image=image)
        return replace(self._staged, module=module, symbol=symbol, symbolizer=symbolizer)

    def _run(
        self,
        staged: InstrumentedRun,
        points: Sequence[Point],
        block: int,
        is_alone: bool,
        watched: NDArray[np.uint64],
    ) -> Run:
        chosen = ChosenBlocks(np.array([block], np.uint64), in_order=True)
        with _one_at_a_time:
            for address, data in self._memory.items():
                _memory_at(address, len(data))[:] = data
            log = Log(points, block, watched, not is_alone, self._only_changes)
            try:
                outcome = staged.run(chosen if is_alone else _IN_ORDER)
            finally:
                log.end()
        fault = None if log.is_full else outcome.fault
        return Run(log, is_alone, staged.symbolizer.explain(fault) if fault else None)


def _memory_at(address: int, size: int) -> NDArray[np.uint8]:
    host = bindings.translate(address, size)
    return np.ctypeslib.as_array((ctypes.c_uint8 * size).from_address(host))
