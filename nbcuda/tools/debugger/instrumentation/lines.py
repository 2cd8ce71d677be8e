"""Decides where the passes through a source's lines begin.

A thread passes through a line once, however many pieces of code the line has, until it goes round a
loop that holds the line. So a statement over two lines passes through its first line once, and a
`for` passes through its own line once for each test of its condition. A line that has several
pieces gets a predicate, which is true for the threads that have begun their pass.
"""

from collections import Counter
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass

from nbcuda.engine.ptx import Function, Instruction, Label, Register
from nbcuda.tools.debugger.instrumentation.scopes import Scope


@dataclass(frozen=True)
class Latch:
    """A jump back to the start of a loop."""

    flags: tuple[Register, ...]  # These are the predicates of the loop's lines.
    end: Instruction  # A `continue` jumps back too, but the loop ends at this jump.


@dataclass(frozen=True)
class Lines:
    starts: dict[Instruction, Register | None]  # Each piece of a line has that line's predicate.
    latches: dict[Instruction, Latch]

    @property
    def flags(self) -> list[Register]:
        return list(dict.fromkeys(filter(None, self.starts.values())))

    @classmethod
    def of(
        cls, function: Function, scopes: Mapping[Instruction, Scope], files: Collection[int]
    ) -> "Lines":
        body = function.body or []
        keys = dict(_pieces(body, scopes, files))
        # A library's loop has no piece, nor has one that nvcc has made to fill or copy an array.
        loops = [(jump, code) for jump, code in _loops(body) if any(i in keys for i in code)]
        divided = [key for key, count in Counter(keys.values()).items() if count > 1]
        flags = {key: Register(f"%has_passed{n}", 1) for n, key in enumerate(divided)}
        starts = {i: flags.get(key) for i, key in keys.items()}
        ends = {jump.operands[0]: jump for jump, _ in loops}
        latches = {}
        for jump, code in loops:
            inside = dict.fromkeys(filter(None, map(starts.get, code)))
            latches[jump] = Latch(tuple(inside), ends[jump.operands[0]])
        return cls(starts, latches)


def _pieces(
    body: list[Instruction | Label], scopes: Mapping[Instruction, Scope], files: Collection[int]
) -> Iterator[tuple[Instruction, object]]:
    """Yields the first instruction of each piece, with a key for its line in that inlined call."""
    previous, seen = None, set()
    for i in body:
        if isinstance(i, Label):
            previous = None
        # Column 0 marks code of no statement, such as a prologue that stores the parameters.
        elif i.origins and i.origins[0].column and i.origins[0].file in files:
            key = i.origins[0].file, i.origins[0].line, scopes[i].inlined_call
            # A jump that only joins two paths has no line of its own, and seems to be on the last.
            is_link = i.opcode == "bra" and not i.guard and key in seen
            if key != previous and not is_link:
                seen.add(previous := key)
                yield i, key


def _loops(body: list[Instruction | Label]) -> Iterator[tuple[Instruction, list[Instruction]]]:
    """Yields each backward jump, with the code that it jumps over."""
    positions: dict[object, int] = {}
    for position, i in enumerate(body):
        if isinstance(i, Label):
            positions[i] = position
        elif i.opcode == "bra" and i.operands[0] in positions:
            code = body[positions[i.operands[0]] : position + 1]
            yield i, [item for item in code if isinstance(item, Instruction)]
