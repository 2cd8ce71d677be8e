"""The service that keeps one of a program's launches, with its memory, for the debugger.

The launch runs again in this process, where its allocations get new addresses. A pointer is known
only by its value: any aligned 8 bytes that hold an address in or beside an allocation are moved
with it. Device addresses are so sparse that other data hardly ever looks like one.
"""

import contextlib
import os
import struct
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from nbcuda.cuda.protocol import messages as msg
from nbcuda.cuda.server.session import Service
from nbcuda.cuda.server.units import ProgramKernel
from nbcuda.devices import Buffer, Bytes, PtxImage, get_device
from nbcuda.diagnostics import Diagnostic, Error, LaunchError
from nbcuda.engine import EngineModule, Extent
from nbcuda.engine.machine_code import MachineCode
from nbcuda.engine.ptx import Effect
from nbcuda.toolchain.host import demangle
from nbcuda.tools.reports import Finding
from nbcuda.tools.run import InstrumentedRun, Subject

if TYPE_CHECKING:
    from nbcuda.tools.debugger.recording import Recording

# Until one faults, this many launches are kept in turn, and this many bytes in all.
_MOST_TRIED, _MOST_TRIED_BYTES = 100, 1 << 30
_MARGIN = 4096  # A pointer may lie this far outside its allocation.
_HEADER = struct.Struct("QQ")
_USES_HANDLES = ("tex", "tld4", "suld", "sust", "sured")


@dataclass(frozen=True)
class _Kept:
    kernel: ProgramKernel
    launch: msg.LaunchRecord
    file: Path
    number: int  # This counts the program's launches from 1.


@dataclass
class DebuggerService(Service):
    _counts: Counter[str] = field(default_factory=Counter)
    _first: _Kept | None = None
    _latest: _Kept | None = None
    _bytes: int = 0

    def on_offer_snapshot(self, request: msg.OfferSnapshot) -> bytes:
        choice, kernel = self.session.settings.debugged, self.session.kernel(request.launch.kernel)
        assert choice
        is_chosen, total = choice.count(self._counts, kernel.name.name), self._counts.total()
        if self._latest and self._latest.file.exists():
            self._bytes += self._latest.file.stat().st_size
        is_tried = choice.is_default and total <= _MOST_TRIED and self._bytes < _MOST_TRIED_BYTES
        if not (is_chosen or is_tried):
            return b""
        file = self.session.program.path.with_name("latest" if self._first else "first")
        self._latest = _Kept(kernel, request.launch, file, total)
        self._first = self._first or self._latest
        return os.fsencode(self._latest.file)

    def recording(self) -> "Recording | None":
        """Records the chosen launch once the program has ended, or reports why it cannot."""
        try:
            return self._record() if self.session.settings.debugged else None
        except Error as error:
            self.session.report(Diagnostic("warning", "no-recording", str(error)))
            return None

    def _record(self) -> "Recording":
        """By default, the launch is the one that faulted, or else the first."""
        from nbcuda.tools.debugger.recording import Debugger

        choice, faults = self.session.settings.debugged, self.session.faults
        total = self._counts.total()
        assert choice
        if not (self._first and self._latest):
            made = ", ".join(f"{count:,} of {name}" for name, count in self._counts.items())
            raise LaunchError(f"the program made no {choice}; its launches were {made or 'none'}")
        # No launch runs after a fault, so the one that faulted is the last.
        is_faulty = bool(faults) and self._latest.number == total
        if faults and not is_faulty:
            shown, help = self._first.number, f"choose it with --debug {total}"
            message = f"the debugger shows launch {shown}, but launch {total:,} faulted"
            self.session.report(Diagnostic("note", "limit", message, help))
        culprit = faults[0].culprit if is_faulty and isinstance(faults[0], Finding) else None
        kept = self._latest if is_faulty else self._first
        recording = Debugger(culprit[0] if culprit else 0).run(_subject(kept))
        if recording.fault and not is_faulty:
            message = "the recording ends with a fault that the program's own launch did not have"
            help = (
                "the optimiser may have hidden it, or a pointer lies more than "
                f"{_MARGIN:,} bytes outside its allocation, where the debugger cannot follow it"
            )
            self.session.report(Diagnostic("note", "limit", message, help))
        return recording


def _subject(kept: _Kept) -> Subject:
    kernel, name = kept.kernel.optimised, kept.kernel.name.name
    image = kernel.unit.image
    instructions = [i for f in image.code.reachable(kernel.entry) for i in f.instructions]
    callees = {i.callee for i in instructions}
    frees_older_memory = "free" in callees and "malloc" not in callees
    if frees_older_memory or any(i.opcode in _USES_HANDLES for i in instructions):
        message = "uses textures or an earlier launch's heap, which the debugger cannot copy"
        raise LaunchError(f"{name} {message}")
    if not image.job.source.text:
        message = f"the debugger needs the source of {name}, which the program has loaded as PTX"
        raise LaunchError(message)
    if not kept.file.exists():
        raise LaunchError("the program's device memory could not be saved; is the disk full?")
    follows_pointers = any(
        i.has(Effect.LOADS) and i.type[1:] == "64" and i.type != "f64" and "param" not in i.parts
        for i in instructions
    )

    @contextlib.contextmanager
    def stage(build: PtxImage, code: MachineCode) -> Iterator[InstrumentedRun]:
        module, memory = EngineModule(code), _Relocation(kept.file, follows_pointers)
        # Each build numbers its own strings, whose names start with a dollar sign.
        variables = kept.kernel.unit.variables.items()
        known = {(demangle(n), x.size): x.address for n, x in variables if n[0] != "$"}
        pairs = [(known.get((demangle(n), x.size)), x.address) for n, x in module.variables.items()]
        memory.copy_variables({old: new for old, new in pairs if old})
        params = memory.moved(np.frombuffer(kept.launch.params, np.uint8))
        symbolizer = kept.kernel.symbolizer(kept.launch.config, kept.launch)
        arrays = [replace(a, extent=memory.moved_extent(a.extent)) for a in symbolizer.arguments]
        symbol = build.kernels[demangle(kernel.entry.name)].name
        symbolizer = replace(symbolizer, arguments=arrays, image=build)
        yield InstrumentedRun(
            module, symbol, kept.launch.config, params.tobytes(), symbolizer, memory.finish()
        )

    return Subject(name, kept.launch.config, image, demangle(kernel.entry.name), (), {}, stage)


class _Relocation:
    """Copies to the engine those allocations of a file that a launch can reach."""

    def __init__(self, file: Path, follows_pointers: bool) -> None:
        data = np.memmap(file, np.uint8, "r") if file.stat().st_size else np.zeros(0, np.uint8)
        self._contents: dict[int, Bytes] = {}
        while len(data):
            address, size = _HEADER.unpack_from(data.data)
            self._contents[address], data = np.split(data[_HEADER.size :], [size])
        self._starts = np.array(sorted(self._contents), np.uint64)
        self._sizes = np.array([len(self._contents[int(at)]) for at in self._starts], np.uint64)
        self._follows_pointers, self._cpu = follows_pointers, get_device("cpu")
        self._new: dict[int, int] = {}
        self._buffers: list[Buffer] = []
        self._unwritten: list[int] = []

    def copy_variables(self, addresses: dict[int, int]) -> None:
        self._new |= addresses
        self._unwritten += addresses

    def moved(self, data: Bytes) -> Bytes:
        """Returns bytes with new addresses in place of the old."""
        data = np.array(data)
        if len(self._starts):
            words, margin = data[: len(data) // 8 * 8].view(np.uint64), np.uint64(_MARGIN)
            found = np.searchsorted(self._starts, words + margin, "right") - 1
            is_near = words + margin - self._starts[found] <= self._sizes[found] + 2 * margin
            is_pointer = (found >= 0) & is_near
            for start in self._starts[np.unique(found[is_pointer])]:
                is_own = is_pointer & (self._starts[found] == start)
                words[is_own] = words[is_own] - start + np.uint64(self._address_of(int(start)))
        return data

    def moved_extent(self, extent: Extent) -> Extent:
        address = self.moved(np.array([extent.address], np.uint64).view(np.uint8))
        return replace(extent, address=int(address.view(np.uint64)[0]))

    def _address_of(self, start: int) -> int:
        if start not in self._new:
            self._buffers.append(self._cpu.allocate(len(self._contents[start])))
            self._new[start] = self._buffers[-1].address
            self._unwritten.append(start)
        return self._new[start]

    def finish(self) -> list[Buffer]:
        while self._unwritten:
            data = self._contents[start := self._unwritten.pop()]
            data = self.moved(data) if self._follows_pointers else np.asarray(data)
            self._cpu.write(self._new[start], data)
        return self._buffers
