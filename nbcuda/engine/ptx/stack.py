"""Frames that vary in size, rewritten as fixed ones: for variadic functions, and for `alloca`."""

from collections.abc import Iterator
from dataclasses import replace

from nbcuda.engine.ptx.syntax import (
    Function,
    Immediate,
    Instruction,
    Label,
    Module,
    Operand,
    Register,
    Symbol,
    Variable,
)

_ARENA_SIZE = 16 << 10  # for each call; a GPU's whole stack has 1 KiB unless the host asks for more
_ALIGN = 16
_TOP, _ROOM = Register("%arena_top", 64), Register("%arena_room", 64)
_IS_FULL = Register("%arena_is_full", 1)


def fix_frame_sizes(module: Module) -> None:
    for function in module.functions.values():
        for call in (item for item in function.instructions if item.opcode == "call"):
            _make_room_for_arguments(call, module)
        if any(item.opcode in ("alloca", "stacksave") for item in function.instructions):
            function.body = list(_with_arena(function))


def _make_room_for_arguments(call: Instruction, module: Module) -> None:
    """A variadic function's last parameter is as long as the longest that any call gives it."""
    given = [leaf.variable for leaf in call.leaves if isinstance(leaf, Symbol)]
    callee = module.functions.get(call.callee)
    if callee and callee.params and len(given) == len(callee.returns + callee.params):
        callee.params[-1].size = max(callee.params[-1].size, given[-1].size)


def _with_arena(function: Function) -> Iterator[Instruction | Label]:
    """Each thread takes from the top of a local array, and keeps how far down it has come."""
    arena = Symbol(Variable("%arena", "local", "b8", _ARENA_SIZE, _ALIGN))
    first = replace(next(function.instructions), guard=None)
    yield replace(first, mnemonic="mov.u64", operands=(_TOP, replace(arena, offset=_ARENA_SIZE)))
    for item in function.body or ():
        yield from [item] if isinstance(item, Label) or item.guard else _in_arena(item, arena)


def _in_arena(i: Instruction, arena: Symbol) -> Iterator[Instruction]:
    def make(mnemonic: str, *operands: Operand, guard: Register | None = None) -> Instruction:
        return replace(i, mnemonic=mnemonic, operands=operands, guard=guard)

    match i.mnemonic, i.operands:
        case "stacksave.u64", (result,):
            yield make("mov.u64", result, _TOP)
        case "stackrestore.u64", (saved,):
            yield make("mov.u64", _TOP, saved)
        case "alloca.u64", (result, size, *rest):
            align = max([_ALIGN, *(x.value for x in rest if isinstance(x, Immediate))])
            yield make("sub.u64", _ROOM, _TOP, replace(arena, offset=align - _ALIGN))
            yield make("max.s64", _ROOM, _ROOM, Immediate(0))
            yield make("setp.gt.u64", _IS_FULL, size, _ROOM)
            yield make("trap.stack", guard=_IS_FULL)
            yield make("sub.u64", _TOP, _TOP, size)
            yield make("and.b64", _TOP, _TOP, Immediate(-align))
            yield make("mov.u64", result, _TOP)
        case _:
            yield i
