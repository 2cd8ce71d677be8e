"""Decides which other runs of a launch to make once the first has no error, and judges them.

If the blocks watched each other through atomics or flags, the launch is replayed with its blocks
in hostile orders. If a value was undefined, it is replayed with other values in that place, and an
output that changes depends on it. Any other launch runs once.

A replay starts from the memory that the first run started from. `launch.sanitize` copies the
arguments again for that, and a program forks. So the functions here are generators, which yield
each variation that they want and are sent its run.
"""

from collections import defaultdict
from collections.abc import Generator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TypeVar

from nbcuda.diagnostics import Diagnostic
from nbcuda.engine.runtime.abi import BlockOrdering
from nbcuda.hardware import WARP_SIZE
from nbcuda.tools.reports import Finding, Report
from nbcuda.tools.sanitizer.findings import Explainer
from nbcuda.tools.sanitizer.library import Fill, Log, Record, RecordKind
from nbcuda.tools.sanitizer.records import RecordReader

_UNDEFINED = (RecordKind.ABSENT_SOURCE, RecordKind.ZERO_DIVISOR)
_MOST_SUSPECTS = 8
# A replay is cut short once it has made this many times the first run's accesses, and some more.
_SLOWDOWN, _SPARE_TIME, _MOST_TIME = 100, 5_000_000, 1 << 31
_FAULT, _PRINTED = "a fault", "what the kernel prints"
_REVERSED = "run from last to first"
ORDER_WORDS = {
    BlockOrdering.REVERSED: _REVERSED,
    BlockOrdering.REVERSED_IN_WAVES: _REVERSED,
    BlockOrdering.LOCKSTEP: "run side by side",
    BlockOrdering.OVERTAKEN: "are overtaken by later ones",
}


@dataclass(frozen=True)
class Variation:
    """The arguments of `nbcuda_sanitizer_vary`. A `stack` of 0 fills every undefined value."""

    order: BlockOrdering = BlockOrdering.BY_INDEX
    fill: Fill = Fill.NONE
    stack: int = 0
    most_time: int = _MOST_TIME


@dataclass(frozen=True)
class Run:
    """One run of a launch under the sanitizer."""

    log: Log
    reader: RecordReader
    fault: Finding | None
    printed: str

    def records(self, *kinds: RecordKind) -> list[Record]:
        return [record for record in self.log.records if record.kind in kinds]

    @cached_property
    def findings(self) -> list[Diagnostic]:
        faults = [self.fault] if self.fault and not self.log.limit else []
        return [*faults, *Explainer(self.reader).explain(self.log.records)]

    @cached_property
    def outputs(self) -> dict[str, object]:
        """The hashes of what the run wrote and printed, by the words for each."""
        hashes = defaultdict(list)
        for record in self.records(RecordKind.OUTPUT):
            for sample in record.samples:
                name = self.reader.array(record, sample).name
                hashes[name or "global memory"].append((sample.later, sample.earlier))
        return {name: sorted(hashes[name]) for name in sorted(hashes)} | {_PRINTED: self.printed}


_T = TypeVar("_T")
Replays = Generator[Variation, Run, _T]


def hostile_orders(may_wait: bool) -> tuple[BlockOrdering, ...]:
    """Returns the orders to try on blocks that communicate.

    Blocks that wait are reversed only within a wave. CUB's scans, among others, count on a GPU to
    start a block no later than the blocks that wait for it, and would never end otherwise.
    """
    backwards = BlockOrdering.REVERSED_IN_WAVES if may_wait else BlockOrdering.REVERSED
    return BlockOrdering.LOCKSTEP, BlockOrdering.OVERTAKEN, backwards


def replays(first: Run, has_every_block: bool = True) -> Replays[list[Diagnostic]]:
    """Returns the findings that the first run lacks."""
    usual = Variation(most_time=min(_SLOWDOWN * first.log.time + _SPARE_TIME, _MOST_TIME))
    found = yield from _undefined_values(first, usual)
    if has_every_block and not found and first.records(RecordKind.COMMUNICATION):
        found = yield from _other_orders(first, usual)
    return found


def _other_orders(first: Run, usual: Variation) -> Replays[list[Diagnostic]]:
    found: list[Diagnostic] = []
    seen = {(other.severity, other.code, other.file, other.line) for other in first.findings}
    for order in hostile_orders(first.reader.blocks_may_wait):
        run, words = (yield replace(usual, order=order)), ORDER_WORDS[order]
        for new in run.findings:
            key = new.severity, new.code, new.file, new.line
            if isinstance(new, Finding) and key not in seen:
                note = f"this shows when blocks {words}, as they may on a GPU"
                found.append(replace(new, notes=(*new.notes, note)))
                seen.add(key)
        if not Report(tuple(found)).ok:
            return found
        if run.log.limit:
            message = f"the sanitizer gave up on a run in which blocks {words}"
            help = "that run took far longer than the first; look for a wait that may never end"
            return [*found, Diagnostic("note", "limit", message, help)]
    return found


def _undefined_values(first: Run, usual: Variation) -> Replays[list[Diagnostic]]:
    reader = first.reader
    suspects = [record for record in first.records(*_UNDEFINED) if reader.stack(record.later)]
    # A kernel that reads a clock may write something else each time.
    if not suspects or any(name.startswith(("%clock", "%globaltimer")) for name in reader.names):
        return []
    if not (changed := (yield from _changes(first, usual, ignored=set()))):
        return []
    # So may a kernel that stores an address, which a run with the usual values shows.
    unsteady = set(_differences(first, (yield usual)))
    if set(changed) <= unsteady and not (changed := (yield from _changes(first, usual, unsteady))):
        return []
    blamed: dict[object, Diagnostic] = {}
    for record in suspects[:_MOST_SUSPECTS] * (len(suspects) > 1):
        alone = replace(usual, stack=record.samples[0].address >> 32)
        key = record.kind, reader.origin(record.later)
        if key not in blamed and (own := (yield from _changes(first, alone, unsteady))):
            blamed[key] = _undefined(record, reader, own[0])
    if blamed:
        return [*blamed.values()]
    output = next(name for name in changed if name not in unsteady)
    return [_undefined((suspects[_MOST_SUSPECTS:] or suspects)[0], reader, output)]


def _changes(first: Run, variation: Variation, ignored: set[str]) -> Replays[list[str]]:
    """Returns the outputs that change with the first fill that changes any."""
    for fill in Fill.HIGH, Fill.LOW:
        run = yield replace(variation, fill=fill)
        if changed := [name for name in _differences(first, run) if name not in ignored]:
            return changed
    return []


def _differences(first: Run, other: Run) -> list[str]:
    if other.fault:
        return [_FAULT]
    names = first.outputs | other.outputs
    return [name for name in names if first.outputs.get(name) != other.outputs.get(name)]


def _undefined(record: Record, reader: RecordReader, output: str) -> Finding:
    sample, size = record.samples[0], reader.symbolizer.block.size
    effect = f"reaches {output}"
    if output == _FAULT:
        effect = "decides whether the kernel faults or ever ends"
    if record.kind is RecordKind.ZERO_DIVISOR:
        action, help = "divides an integer by zero", "test the divisor first"
    else:
        lane, thread = sample.address % WARP_SIZE, sample.later[1]
        is_lacking = thread - thread % WARP_SIZE + lane >= size
        why = f"a block of {size} threads lacks" if is_lacking else "takes no part in this call"
        action = f"shuffles from lane {lane}, which {why}"
        help = (
            "use the result only if its lane takes part, or keep the whole warp in the call and "
            "give its spare lanes a neutral value"
        )
    message = f"{reader.who(sample.later)} {action}; the result is undefined, and {effect}"
    found = reader.symbolizer.at(reader.stack(record.later), "undefined-value", message, help)
    return replace(found, culprit=sample.later)
