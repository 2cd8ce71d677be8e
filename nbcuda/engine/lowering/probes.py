"""Instrumentation: the hooks through which code is added to a kernel while it is lowered.

There are two ways to add code, and they can be combined. One is to insert instructions with the
opcode `probe` into the PTX, and to register rules for them with `@lowers`. The other is to override
`Probes.enter`, and to emit code before and after each instruction.
"""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass

from nbcuda.engine.lowering.accesses.addressing import MemoryOperand, call_helper
from nbcuda.engine.lowering.state import WarpState
from nbcuda.engine.passes import spin_loops
from nbcuda.engine.passes.control_flow import BasicBlock
from nbcuda.engine.ptx import Effect, Instruction
from nbcuda.engine.runtime import abi, bindings

Around = Callable[[Instruction], AbstractContextManager[object]]


@dataclass(frozen=True)
class Probes:
    """The code to add to a kernel, which here is none. The repr is part of the cache's key."""

    @property
    def allows_warp_loops(self) -> bool:
        """Whether `enter` adds nothing, since warp loops lower a barrier without its wrapping."""
        return type(self) is Probes

    def load(self) -> None:
        """Loads the native library that the added code calls."""
        bindings.library()

    def enter(self, warp: WarpState, blocks: list[BasicBlock], polls: set[Instruction]) -> Around:
        """Emits code at the start of a function, and returns what to wrap each instruction in.

        `polls` are the loads that the function's spin loops wait on.
        """
        return nullcontext


@dataclass(frozen=True)
class Pauses(Probes):
    """The probes that let `abi.BlockOrdering` stop a block at each atomic and fence."""

    def enter(self, warp: WarpState, blocks: list[BasicBlock], polls: set[Instruction]) -> Around:
        def around(i: Instruction) -> AbstractContextManager[object]:
            pause_before(warp, i)
            return nullcontext()

        return around


def pause_before(warp: WarpState, i: Instruction) -> None:
    """Emits a pause if other blocks may signal or be signalled through an instruction."""
    if i.has(Effect.FENCE) and "cta" not in i.parts:
        warp.ir.call("nbcuda_pause", [warp.pointer])
    elif i.has(Effect.PER_THREAD) and (spin_loops.polls(i) or _signals(i)):
        access = MemoryOperand.of(i, warp.function)
        if access.space in (abi.Space.GLOBAL, abi.Space.GENERIC):
            call_helper(warp, "pause_if_global", access)


def _signals(i: Instruction) -> bool:
    return i.has(Effect.ATOMIC) or not {"volatile", "relaxed", "release"}.isdisjoint(i.parts)
