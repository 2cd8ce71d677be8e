"""Dynamic slicing: follows a value back through a block's log, to the loads that it came from.

For `float v = s[t]; v += __shfl_down_sync(~0u, v, 1); y[t] = v;` thread 0's store leads to its
load of `v`, the sum that was stored there, and on to its own load of `s[0]` and to thread 1's of
`s[1]`. Only data is followed. What chose an address or a branch is not, except in a library's
function: `logf(0)` returns a constant, which counts as coming from the argument.
"""

from collections.abc import Iterable, Iterator
from itertools import groupby
from typing import NamedTuple

from nbcuda.engine.ptx import (
    Address,
    Effect,
    Group,
    Immediate,
    Instruction,
    Operand,
    Register,
    items_of,
)
from nbcuda.engine.runtime import abi
from nbcuda.hardware import WARP_SIZE
from nbcuda.tools.debugger.arrays import NamedArray
from nbcuda.tools.debugger.block import RecordedBlock
from nbcuda.tools.debugger.instrumentation.points import PointKind
from nbcuda.tools.debugger.instrumentation.rewriting import FLOAT_TYPE
from nbcuda.tools.debugger.log import Log

_WHOLE = 0, 16  # This start and this size cover any register.
_OF_WHOLE_WARPS = ("wmma", "wgmma", "stmatrix")
_WITH_OTHER_LANES = Effect.COLLECTIVE | Effect.WARP_SYNC


class Piece(NamedTuple):
    """Some bytes of the value that one lane has at an event."""

    event: int
    lane: int
    start: int
    size: int


class LibraryCall(NamedTuple):
    """A call from the user's code into a library, with the stores of its float arguments."""

    callee: str
    arguments: list[Piece]


def whole(log: Log, event: int, lane: int) -> Piece:
    return Piece(event, lane, 0, log.point(event).size)


def is_element(log: Log, piece: Piece) -> bool:
    """Whether a piece was loaded from memory that other threads can reach."""
    is_load = log.point(piece.event).kind is PointKind.LOAD
    return is_load and log.address(piece.event, piece.lane) < abi.LOCAL_WINDOW


def is_collective(i: Instruction) -> bool:
    """Whether a lane's result may come from the operands of every lane."""
    return i.opcode in _OF_WHOLE_WARPS or (i.has(_WITH_OTHER_LANES) and i.opcode != "shfl")


def writers(log: Log, address: int, size: int, thread: int, time: int) -> list[Piece]:
    """Returns the stores that some bytes had come from, before a time."""
    states, pieces = log.find(address, size, thread, time), []
    stores = zip(states["writer"].tolist(), states["lane"].tolist(), strict=True)
    for (event, lane), run in groupby(stores):
        count = len(list(run))
        if event >= 0:
            pieces.append(Piece(event, lane, address - log.address(event, lane), count))
        address += count
    return pieces


def first_event(log: Log, event: int) -> int:
    """Returns the first event of the execution of an instruction that an event belongs to."""
    i, warp = log.point(event).instruction, log.warps[event]
    while event and log.warps[event - 1] == warp and log.point(event - 1).instruction is i:
        point = log.point(event - 1)
        is_earlier = point.number < log.numbers[event] + (i.opcode == "wmma")
        if not is_earlier or point.kind < PointKind.RESULT:
            break
        event -= 1
    return event


def _loads_before(log: Log, event: int) -> range:
    """Returns the loads that an event's warp and instruction have logged just before it."""
    start = event
    while start and log.point(start - 1).instruction is log.point(event).instruction:
        if log.kinds[start - 1] != PointKind.LOAD or log.warps[start - 1] != log.warps[event]:
            break
        start -= 1
    return range(start, event)


class Dataflow:
    def __init__(self, block: RecordedBlock) -> None:
        self.block, self.log, self.probed = block, block.log, block.build.probed

    def elements(self, pieces: list[Piece]) -> list[Piece]:
        """Returns the loads from shared and global memory that some pieces came from, in order."""
        log, found, seen, stack = self.log, [], set[object](), list(pieces)
        while stack:
            piece = stack.pop()
            point = log.point(piece.event)
            is_shared = point.kind is not PointKind.LOAD and is_collective(point.instruction)
            if (key := first_event(log, piece.event) if is_shared else piece) in seen:
                continue
            seen.add(key)
            if is_element(log, piece):
                found.append(piece)
            elif sources := list(self.sources(piece)):
                stack += sources
            elif call := self.library_call(piece):
                stack += call.arguments
        return sorted(found)

    def library_call(self, piece: Piece) -> LibraryCall | None:
        """Returns the call that a piece is in, if that has floats as arguments."""
        block, log, thread = self.block, self.log, self.log.thread(piece.event, piece.lane)
        calls = block.calls(piece.event, piece.lane)
        own = (e for e in calls if block.snapshot.symbolizer.origin(log.point(e).instruction))
        if (event := next(own, piece.event)) == piece.event:
            return None
        call, frame = log.point(event).instruction, int(log.frames[event])
        points = (p for v in call.call_variables for p in block.build.arguments.get(v, ()))
        floats = (point for point in points if FLOAT_TYPE.fullmatch(point.instruction.type))
        stores = (log.latest([point], thread, event, frame) for point in floats)
        arguments = [whole(log, store, piece.lane) for store in stores if store is not None]
        return LibraryCall(call.callee, arguments) if arguments else None

    def array_of(self, load: Piece, address: int) -> NamedArray | None:
        """Finds the array of a loaded byte. Of aliases, the load's pointer or type says which."""
        arrays = self.block.arrays_at(address)
        if len(arrays) < 2:
            return next(iter(arrays), None)
        block, log, (event, lane, *_) = self.block, self.log, load
        i = log.point(event).instruction
        parts = self.of_operand(i.addresses[-1].base, event, lane)
        homes = {log.address(part.event, part.lane) for part in parts}
        pointers = {
            name
            for frame in block.stack(event, lane)[-1:]
            for name, variable in frame.variables.items()
            if block.home(variable, frame.function, frame.base) in homes
        }
        is_float = bool(FLOAT_TYPE.fullmatch(i.type))
        return max(arrays, key=lambda a: (a.name in pointers, (a.dtype.kind == "f") == is_float))

    def sources(self, piece: Piece) -> Iterator[Piece]:
        """Yields what a piece was copied or computed from. A load yields this block's stores."""
        log, (event, lane, start, size) = self.log, piece
        point = log.point(event)
        i = point.instruction
        if point.kind is PointKind.LOAD:
            address = log.address(event, lane) + start
            stores = writers(log, address, size, log.thread(event, lane), event)
            yield from (store for store in stores if log.kinds[store.event] == PointKind.STORE)
        elif i.opcode == "st" and point.operand:
            yield from self.of_operand(point.operand, event, lane, start, size)
        elif i.is_bulk_copy:
            yield from (Piece(load, lane, start, size) for load in _loads_before(log, event))
        elif i.opcode == "cp":
            yield Piece(event - point.count, lane, start, size)
        elif i.opcode == "shfl":
            is_value = point.operand == items_of(i.operands[0])[0]
            for offer, source in self._offers(event, lane) if is_value else ():
                offered = log.point(offer).instruction.operands[1]
                yield from self.of_operand(offered, offer, source, start, size)
        else:
            lanes = self.lanes(piece)
            for operand, *span in self._inputs(i, point.operand, event, lane, start, size):
                for other in lanes:
                    yield from self.of_operand(operand, event, other, *span)
            yield from self.loads(piece)

    def lanes(self, piece: Piece) -> list[int]:
        """Returns the lanes whose operands a computed piece depends on."""
        log, (event, lane, *_) = self.log, piece
        point = log.point(event)
        if point.instruction.opcode in _OF_WHOLE_WARPS:
            return list(range(WARP_SIZE))
        if is_collective(point.instruction):
            return log.lanes(event)
        if point.kind is not PointKind.STORE:
            return [lane]
        # The lanes' atomic updates of one address are logged as one.
        return [n for n in log.lanes(event) if log.address(event, n) == log.address(event, lane)]

    def loads(self, piece: Piece) -> Iterator[Piece]:
        """Yields what the piece's own instruction has loaded, as an atomic does."""
        log, point = self.log, self.log.point(piece.event)
        if point.kind is PointKind.STORE and "exch" in point.instruction.parts:
            return
        events: Iterable[int] = range(first := first_event(log, piece.event), piece.event)
        if point.instruction.opcode == "wgmma":  # Other warps run between its loads and its result.
            loads = self.block.build.tile_loads[point.instruction]
            last = log.latest([loads], log.thread(piece.event, 0), first)
            events = () if last is None else [*_loads_before(log, last), last]
        for event in events:
            if log.point(event).kind is PointKind.LOAD:
                lanes = log.lanes(event) if is_collective(point.instruction) else [piece.lane]
                yield from (whole(log, event, lane) for lane in lanes)

    def of_operand(
        self, operand: Operand, event: int, lane: int, start: int = 0, size: int = 16
    ) -> Iterator[Piece]:
        """Yields the logged values behind some bytes of an operand of an event's instruction."""
        log, function = self.log, self.log.point(event).function
        thread, frame = log.thread(event, lane), int(log.frames[event])
        time = first_event(log, event)
        stack, seen = [(operand, start, size)], set()
        while stack:
            register, start, size = wanted = stack.pop()
            if not isinstance(register, Register) or wanted in seen:
                continue
            seen.add(wanted)
            if i := self.probed.definitions.get((function, register)):
                stack += self._inputs(i, register, event, lane, start, size)
            points = self.probed.logged.get((function, register), ())
            if (found := log.latest(points, thread, time, frame)) is not None:
                # The bytes past a short load's own are only its sign.
                length = log.point(found).size
                start = min(start, length - 1)
                yield Piece(found, lane, start, min(size, length - start))

    def product_registers(self, event: int, lane: int) -> dict[int, Group]:
        """Returns the sums that a `wgmma` adds to, and A, by their places among its operands."""
        sums, a, _, adds = self.log.point(event).instruction.operands[:4]
        pieces = self.of_operand(adds, event, lane)
        holds = adds == Immediate(1) or any(self.log.data(p.event, p.lane)[0] for p in pieces)
        return {n: x for n, x in enumerate((sums, a)) if isinstance(x, Group) and (n or holds)}

    def _inputs(
        self, i: Instruction, result: Operand | None, event: int, lane: int, start: int, size: int
    ) -> Iterator[tuple[Operand, int, int]]:
        """Yields the bytes of each operand that some bytes of a result depend on."""
        operands = [x for x in i.operands[bool(i.writes) :] if not isinstance(x, Address)]
        if i.opcode == "selp":
            pieces = self.of_operand(i.operands[3], event, lane)
            holds = any(self.log.data(p.event, p.lane)[0] for p in pieces)
            is_negated = isinstance(flag := i.operands[3], Register) and flag.negated
            yield operands[holds == is_negated], start, size
            # A choice between two literals is how a comparison becomes a number.
            if not any(isinstance(operand, Register) for operand in operands[:2]):
                yield flag, *_WHOLE
        elif i.has(Effect.ACCUMULATES):
            groups = self.product_registers(event, lane).values()
            yield from ((item, *_WHOLE) for group in groups for item in group.items)
        elif i.opcode == "mov" and isinstance(result, Register):
            targets, parts = items_of(i.operands[0]), items_of(operands[0])
            start += targets.index(result) * result.bits // 8
            step = max(1, len(targets) * result.bits // 8 // len(parts))
            for number, part in enumerate(parts):
                first, end = max(start - number * step, 0), min(start + size - number * step, step)
                if first < end:
                    yield part, first, end - first
        else:
            # What follows the fragment of a matrix in memory is only its stride.
            is_matrix = i.opcode == "wmma" and bool(i.addresses)
            data = [x for x in operands if isinstance(x, Group) or not is_matrix]
            yield from ((item, *_WHOLE) for operand in data for item in items_of(operand))

    def _offers(self, event: int, lane: int) -> Iterator[tuple[int, int]]:
        """Yields the event and the lane at which a shuffle's result was offered.

        If that lane is in another warp split, it may be one shuffle ahead or behind. Its offers
        that were open meanwhile are then told apart by their values.
        """
        log, offers = self.log, self.probed.offers
        own = log.latest([offers[log.point(event).instruction]], log.thread(event, lane), event)
        assert own is not None
        if (source := log.address(own, lane)) in log.lanes(own):
            yield own, source
            return
        thread = log.thread(event, source)
        ends = [log.points[point.number + 1] for point in offers.values()]
        earliest, offer = log.latest(ends, thread, own) or 0, event
        while (offer := log.latest(offers.values(), thread, offer) or 0) > earliest:
            if log.data(offer, source) == log.data(event, lane):
                yield offer, source
