"""The place in a recording that the widget shows, and the ways to move it."""

import re
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from nbcuda.diagnostics import LaunchError
from nbcuda.engine.ptx import Location
from nbcuda.engine.runtime import abi
from nbcuda.hardware import WARP_SIZE
from nbcuda.tools.debugger import history
from nbcuda.tools.debugger.arrays import NamedArray
from nbcuda.tools.debugger.block import RecordedBlock, StackFrame
from nbcuda.tools.debugger.instrumentation.points import PointKind
from nbcuda.tools.debugger.log import END
from nbcuda.tools.debugger.origins import Origin
from nbcuda.tools.debugger.recording import Recording, record
from nbcuda.tools.debugger.steps import Steps

_ELEMENT = re.compile(r"\s*([\w$.#]+)\s*((?:\[[-\d\s,]+\]\s*)*)")


@dataclass(frozen=True)
class Accesses:
    """Accesses to shared and global memory, with an entry for each lane in each array."""

    addresses: NDArray[np.uint64]
    sizes: NDArray[np.uint32]
    threads: NDArray[np.intp]
    events: NDArray[np.intp]
    is_store: NDArray[np.bool_]


class Cursor:
    """A step of a block, just before its line runs, and the thread whose variables are shown."""

    def __init__(self, recording: Recording) -> None:
        self.recording, self.snapshot = recording, recording.recorded.snapshot
        self.trail: list[Origin] = []  # Each element in this list was read for the one before it.
        self.remark, self.thread = "", 0
        self._enter(recording.recorded)
        opening = recording.opening
        if opening.origin:
            self.follow(opening.origin)
        elif opening.thread is not None or opening.line is not None:
            self._open_at(opening.thread, opening.line)

    def _enter(self, block: RecordedBlock) -> None:
        self.block, self.steps, self.step = block, Steps(block), 0
        log, fault = block.log, block.run.fault
        self._accesses = log.reaching_below(abi.LOCAL_WINDOW, PointKind.LOAD, PointKind.STORE)
        self.fault_step = None
        if fault and fault.culprit and fault.culprit[0] == block.number:
            self.thread = fault.culprit[1]
            self.step = self.fault_step = self._pass_before(END, fault.line)

    def _open_at(self, thread: int | None, line: int | None) -> None:
        is_faults = thread in (None, self.thread) and line in (None, self.place and self.place.line)
        if self.fault_step is not None and is_faults:
            return
        self.thread, self.step = thread or 0, 0
        if line is not None:
            self.step = -1
            self.run_to(self.recording.file_number(), line)
            self.step = max(0, self.step)

    def _pass_before(self, event: int, line: int | None) -> int:
        """Returns the thread's last step before an event, at a line if it has one there."""
        steps, events = self.steps.of_thread(self.thread)
        earlier = np.flatnonzero(events <= event)[::-1].tolist()
        places = ((n, self.block.log.point(events[n]).place) for n in earlier)
        found = next((n for n, place in places if place and place.line == line), None)
        return int(steps[earlier[0] if found is None else found]) if earlier else 0

    def place_at(self, step: int) -> Location | None:
        if not 0 <= step < self.steps.count:
            return None
        return self.block.log.point(self.steps.firsts[step]).place

    @property
    def place(self) -> Location | None:
        """The line that is about to run. The block's end has none."""
        return self.place_at(self.step)

    @property
    def horizon(self) -> NDArray[np.uint32]:
        return self.steps.horizon(self.step)

    @property
    def event(self) -> tuple[int, int] | None:
        """An event and a lane that are in this step."""
        if self.place is None:
            return None
        event = int(self.steps.firsts[self.step])
        return event, self.block.log.lanes(event)[0]

    def listing(self, file: int) -> tuple[int, list[str]]:
        """Returns the number of a file's first line that the kernel uses, and the lines."""
        build = self.block.build
        functions = build.image.code.reachable(build.kernel)
        places = (i.origins[0] for f in functions for i in f.instructions if i.origins)
        numbers = [place.line for place in places if place.file == file and place.line] or [1]
        source, name = build.image.job.source, build.image.code.files.get(file, "")
        lines = range(min(numbers), max(numbers) + 1)
        width = len(str(lines[-1]))
        return lines[0], [f"{n:{width}}  {source.line(n, name).expandtabs(4)}" for n in lines]

    def threads_stack(self) -> tuple[list[StackFrame], int, int]:
        """Returns the chosen thread's calls at its next line, with that event and that step."""
        steps, events = self.steps.of_thread(self.thread)
        if (next_pass := int(steps.searchsorted(self.step))) == len(steps):
            return [], END, self.steps.count
        event = int(events[next_pass])
        return self.block.stack(event, self.thread % WARP_SIZE), event, int(steps[next_pass])

    def accesses(self, first: int, last: int) -> Accesses:
        """Returns what the steps from `first` up to `last` have read and written."""
        log, events = self.block.log, self._accesses
        warps = log.warps[events]
        starts, ends = self.steps.horizon(max(0, first))[warps], self.steps.horizon(last)[warps]
        events = events[(starts <= events) & (events < ends)]
        rows, lanes = np.nonzero(log.active(events))
        own, addresses = events[rows], log.addresses(events)[rows, lanes]
        threads = log.warps[own] * WARP_SIZE + lanes
        return Accesses(addresses, log.sizes(own), threads, own, log.kinds[own] == PointKind.STORE)

    def first_address(self, array: NamedArray) -> int | None:
        """Returns the first address in an array that the block touches, if it touches any."""
        log = self.block.log
        for start in range(0, len(self._accesses), 4096):
            events = self._accesses[start : start + 4096]
            addresses = log.addresses(events)[log.active(events)]
            if len(inside := addresses[(addresses >= array.address) & (addresses < array.end)]):
                return int(inside[0])
        return None

    def go_to(self, step: int) -> None:
        self.step, self.trail = min(max(step, 0), self.steps.count), []

    def run_to(self, file: int, line: int) -> None:
        """Goes to the next pass through a line, by the chosen thread if it makes any."""
        try:
            numbers = [point.number for point in history.points_of_line(self.block, file, line)]
        except LaunchError:
            self.remark = f"Line {line} has no code."
            return
        steps, events = self.steps.of_thread(self.thread)
        found = steps[np.isin(self.block.log.numbers[events], numbers)]
        if not len(found):
            found = np.flatnonzero(np.isin(self.block.log.numbers[self.steps.firsts], numbers))
        self._go_to_next(found, f"No thread of this block runs line {line}.")

    def next_pass(self) -> None:
        if self.place:
            self.run_to(self.place.file, self.place.line)

    def next_barrier(self) -> None:
        self._go_to_next(np.array(self.steps.barriers, int), "This block comes to no barrier.")

    def _go_to_next(self, steps: NDArray[np.intp], otherwise: str) -> None:
        if not len(steps):
            self.remark = otherwise
            return
        later = steps[steps > self.step]
        self.remark = "There is none later, so this is the first." * (not len(later))
        self.go_to(int(later[0] if len(later) else steps[0]))

    def choose_block(self, number: int) -> None:
        if number != self.block.number:
            self._enter(record(self.snapshot, number))
            self.trail = []

    def ask(self, text: str) -> None:
        """Starts a trail at an element such as `c[5]`, `c[1, 2]` or `tile[1][2]`.

        An element that was just read is taken as it was read, and any other of shared memory as it
        is now, once it has been written. The rest are taken as the launch leaves them.
        """
        if not (match := _ELEMENT.fullmatch(text)):
            raise LaunchError("name an element by its numbers, as in c[5] or tile[1][2]")
        array, tracer = self.recording.array(match[1]), self.recording.tracer
        index = tuple(map(int, re.findall(r"-?\d+", match[2]))) or (0,)
        number = array.number(index if len(index) > 1 else index[0])
        address = array.address + number * array.dtype.itemsize
        just = self.accesses(self.step - 1, self.step)
        if not (array.is_shared or (np.uint64(address) - just.addresses < just.sizes).any()):
            origin = tracer.final(array, number)
        else:
            origin = tracer.at(self._make_traceable(), array, number, self._time_of(address))
        self.trail = []
        self.follow(origin)

    def _make_traceable(self) -> RecordedBlock:
        """Changes to a recording of this block that knows what other blocks wrote for it."""
        block = self.recording.tracer.block(self.block.number, not self.block.run.is_alone)
        if block is not self.block:
            step, thread = self.step, self.thread
            self._enter(block)
            self.step, self.thread = min(step, self.steps.count), thread
        return block

    def _time_of(self, address: int) -> int:
        """Returns the time just after the access that gave a byte the value that is shown."""
        just = self.accesses(self.step - 1, self.step)
        is_touched = np.uint64(address) - just.addresses < just.sizes
        if (is_own := is_touched & (just.threads == self.thread)).any():
            is_touched = is_own
        if is_touched.any():
            return int((just.events + just.is_store)[is_touched][-1])
        return int(self.block.log.find(address, 1, 0, END, self.horizon)["writer"][0]) + 1 or END

    def follow(self, origin: Origin) -> None:
        """Adds an element to the trail, and goes to the line and the thread that wrote it."""
        self.trail.append(origin)
        if write := origin.write:
            if write.block is not self.block:
                self._enter(write.block)
            self.thread = write.thread
            self.step = self._pass_before(write.last.event, origin.line)

    def follow_read(self, number: int) -> None:
        """Follows one of the last element's reads. A late click may be on a trail that has gone."""
        if self.trail and number < len(self.trail[-1].reads):
            self.follow(self.trail[-1].reads[number])

    def back_to(self, depth: int) -> None:
        if depth < len(self.trail):
            origin, self.trail = self.trail[depth], self.trail[:depth]
            self.follow(origin)
