"""The findings, reports and traces that the tools give to the user."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Literal

from nbcuda.analysis import plotting
from nbcuda.diagnostics import Diagnostic
from nbcuda.hardware import Block, Grid

if TYPE_CHECKING:
    from matplotlib.figure import Figure

Verb = Literal["reads", "writes", "updates"]


def position(number: int, shape: Block | Grid) -> tuple[int, int, int]:
    """Returns the x, y and z of the thread or the block with a flat number."""
    return number % shape.x, number // shape.x % shape.y, number // (shape.x * shape.y)


@dataclass(frozen=True)
class Access:
    """One thread's access. Blocks, threads and elements are numbered as if they were flat."""

    block: int
    thread: int
    verb: Verb
    array: str
    index: int
    line: int
    phase: int = 0  # The thread's block had passed this many barriers.
    is_shared: bool = False
    length: int | None = None  # This is how many elements the array has, if that is known.

    @property
    def is_outside(self) -> bool:
        return self.length is not None and not 0 <= self.index < self.length


@dataclass(frozen=True)
class DivergentThreads:
    """Threads that miss a barrier or a warp's operation, or come to one that is not for them."""

    block: int
    threads: frozenset[int]
    among: range
    labels: tuple[str, str]  # The first label is for the other threads, and the second for these.


@dataclass(frozen=True)
class Finding(Diagnostic):
    """A diagnostic of a running kernel, with the first few of its `count` cases.

    In a race, `earlier[n]` is the partner of `later[n]`. For an access outside an array, `later`
    has all that the faulting warp touches. `notes` give the lines of helper functions and callers.
    """

    count: int = 1
    later: tuple[Access, ...] = field(default=(), repr=False)
    earlier: tuple[Access, ...] = field(default=(), repr=False)
    divergent: DivergentThreads | None = field(default=None, repr=False)
    notes: tuple[str, ...] = ()
    grid: Grid | None = field(default=None, repr=False)
    block: Block | None = field(default=None, repr=False)
    # These are the flat numbers of the block and the thread that the message is about.
    culprit: tuple[int, int] | None = field(default=None, repr=False)
    # This Python opens the debugger at that thread.
    debug_call: str = field(default="", repr=False, compare=False)

    def __str__(self) -> str:
        gutter = " " * len(str(self.line or 0))
        lines = [super().__str__(), *(f"{gutter} = note: {note}" for note in self.notes)]
        return "\n".join(lines + [f"{gutter} = debug: {self.debug_call}"] * bool(self.debug_call))

    def plot(self) -> "Figure | None":
        """Draws the threads and elements involved, or returns None if the finding has none."""
        return plotting.plot(self)


@dataclass(frozen=True)
class Report:
    diagnostics: tuple[Diagnostic, ...]

    @property
    def ok(self) -> bool:
        return all(found.severity != "error" for found in self.diagnostics)

    def __repr__(self) -> str:
        return "\n\n".join(map(str, self.diagnostics)) or "The sanitizer found nothing."


@dataclass(frozen=True)
class Trace:
    """Every access of a launch to shared and global memory."""

    launch: str
    threads_per_block: int
    accesses: tuple[Access, ...]
    report: Report

    def plot(self, phases: range | None = None) -> "Figure":
        """Draws a panel for each array and phase between barriers, by default the first eight."""
        return plotting.plot(self, phases)

    def __repr__(self) -> str:
        lines: dict[tuple[int, int, str, str], list[Access]] = {}
        for a in sorted(self.accesses, key=lambda a: (a.phase, a.line)):
            lines.setdefault((a.phase, a.line, a.verb, a.array), []).append(a)
        rows = (
            f"after {phase} barrier{'s' * (phase != 1)}, line {line} {verb} {array}"
            f"[{min(a.index for a in group)}…{max(a.index for a in group)}] in "
            f"{(threads := len({(a.block, a.thread) for a in group}))} thread{'s' * (threads != 1)}"
            for (phase, line, verb, array), group in lines.items()
        )
        return "\n".join([f"{self.launch} makes {len(self.accesses):,} accesses", *rows])
