"""A PTX module that is loaded on the engine, and the launch of its kernels."""

import contextlib
import ctypes
import functools
import os
import threading
import time
import weakref
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Protocol

from nbcuda.diagnostics import DeviceError
from nbcuda.engine.faults import Extent, Fault
from nbcuda.engine.machine_code import MachineCode, Variables, initial_value
from nbcuda.engine.passes.launch_form import LaunchForm
from nbcuda.engine.runtime import abi, bindings, machine, watchdogs
from nbcuda.hardware import Block, Grid

_INTERRUPT_POLL_MS = 50
_KEPT_LAUNCHES = 64
_launching = threading.RLock()
os.register_at_fork(after_in_child=_launching._at_fork_reinit)  # type: ignore[attr-defined]


@dataclass(frozen=True)
class Outcome:
    """The result of a launch: its time, what it printed, and how it ended."""

    seconds: float
    output: str = ""
    output_truncated: bool = False
    fault: Fault | None = None
    interrupted: bool = False


class Observer(Protocol):
    """The receiver of what a kernel's probes record, which is called around each launch."""

    def begin(self, launch: abi.Launch) -> None: ...

    def end(self, outcome: Outcome) -> None: ...


class EngineModule:
    """A loaded module, which owns its variables. A kernel is compiled when first launched."""

    def __init__(self, code: MachineCode, borrowed: Variables | None = None) -> None:
        """`borrowed` are variables whose memory and values belong to another module."""
        self.code, module = code, code.module
        self._entries: dict[tuple[str, LaunchForm], int] = {}
        self._describe = functools.lru_cache(_KEPT_LAUNCHES)(self.code.describe)
        self._form_for = functools.lru_cache(_KEPT_LAUNCHES)(self.code.form_for)
        own: dict[str, Extent] = {}
        weakref.finalize(self, _free, own).atexit = False
        new = [variable for variable in module.variables if variable.name not in (borrowed or ())]
        for variable in new:
            address = bindings.allocate(variable.size)
            ctypes.memset(bindings.translate(address, variable.size), 0, variable.size)
            own[variable.name] = Extent(variable.name, address, variable.size)
        self.variables = {**own, **(borrowed or {})}
        addresses = [self.variables[variable.name].address for variable in module.variables]
        self._addresses = (ctypes.c_uint64 * len(addresses))(*addresses)
        for variable in new:
            data, address = initial_value(variable, self.variables), own[variable.name].address
            ctypes.memmove(bindings.translate(address, len(data)), data, len(data))

    def variable(self, symbol: str) -> Extent:
        return self.variables[symbol]

    def _entry(self, symbol: str, form: LaunchForm) -> int:
        if (key := (symbol, form)) not in self._entries:
            self.code.probes.load()
            self._entries[key] = bindings.load_kernel(self.code.object_file(*key))
        return self._entries[key]

    def launch(
        self,
        symbol: str,
        grid: Grid,
        block: Block,
        shared: int,
        params: bytes,
        observer: Observer | None = None,
        cluster: Grid | None = None,
    ) -> Outcome:
        """Runs a kernel until it ends or is interrupted. The caller checks the GPU's limits."""
        launch = abi.Launch.from_buffer_copy(self._describe(symbol, grid, block, shared, cluster))
        launch.kernel = self._entry(symbol, self._form_for(symbol, grid, block))
        launch.params, launch.params_size = params, len(params)
        launch.variables, launch.threads = self._addresses, machine.cores() if grid.size > 1 else 1
        if observer:
            observer.begin(launch)
        outcome, output, interrupted = _run(launch)
        fault = None
        if outcome.fault.kind:
            fault = self.code.fault(outcome.fault, symbol, shared, self.variables, params)
        ended = Outcome(outcome.seconds, output, bool(outcome.output_truncated), fault, interrupted)
        if observer:
            observer.end(ended)
        return ended


@contextlib.contextmanager
def heap_restored() -> Iterator[None]:
    """Undoes, on exit, what the enclosed launches did to memory from device code's `malloc`."""
    with _launching:
        bindings.library().nbcuda_heap_checkpoint()
        try:
            yield
        finally:
            bindings.library().nbcuda_heap_roll_back()


def _run(launch: abi.Launch) -> tuple[abi.Outcome, str, bool]:
    """Returns the launch's outcome, what it printed, and whether an interrupt cut it short."""
    library, outcome, interrupted = bindings.library(), abi.Outcome(), False
    with _launching:
        try:
            if not library.nbcuda_start(launch):
                raise DeviceError("the CPU engine cannot start a thread")
            started = time.monotonic()
            while not library.nbcuda_wait(_INTERRUPT_POLL_MS):
                watchdogs.consult(time.monotonic() - started)
        except KeyboardInterrupt:
            interrupted = True
        finally:
            library.nbcuda_finish(outcome)
        output = ctypes.string_at(outcome.output, outcome.output_size)
    return outcome, output.decode(errors="replace"), interrupted


def _free(variables: dict[str, Extent]) -> None:
    for extent in variables.values():
        bindings.free(extent.address)
