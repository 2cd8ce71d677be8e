"""Address space inference: gives a generic access the state space that its pointer seems to have.

A `-G` build reaches `tile[t]` through a generic pointer, which only the core can follow. As
`ld.shared`, the same access is inline. The inference is a guess, and an access with a wrong guess
faults, so it serves only a run that can be repeated without it.
"""

from collections.abc import Iterator
from dataclasses import replace

from nbcuda.engine.passes.provenance import ARITHMETIC
from nbcuda.engine.passes.uniformity import dependents
from nbcuda.engine.ptx import Address, Function, Instruction, Label, Register, Symbol

_SPACES = {"global", "const", "shared", "local", "param"}


def with_inferred_spaces(function: Function) -> Iterator[Instruction | Label]:
    instructions = list(function.instructions)
    spaces = {x: space for space in ("shared", "local") for x in _pointers(instructions, space)}
    for item in function.body or ():
        if isinstance(item, Instruction) and _is_generic_access(item):
            yield from _in_its_space(item, spaces)
        else:
            yield item


def _pointers(instructions: list[Instruction], space: str) -> set[Register]:
    """Returns the registers that only ever get a pointer into a space, plus some offset."""
    arithmetic, cast = [i for i in instructions if i.opcode in ARITHMETIC], f"cvta.{space}.u64"
    found = dependents(arithmetic, [i.writes[0] for i in arithmetic if i.mnemonic == cast])

    def keeps_space(i: Instruction) -> bool:
        sources = sum(operand in found for operand in i.operands[1:])
        return i.mnemonic == cast or (
            i.opcode in ARITHMETIC and sources == 1 + (i.opcode == "selp")
        )

    mixed = [x for i in instructions for x in i.writes if x in found and not keeps_space(i)]
    return found - dependents(arithmetic, mixed)


def _is_generic_access(i: Instruction) -> bool:
    names_space = any(part.split("::")[0] in _SPACES for part in i.parts)
    return i.opcode in ("ld", "st") and len(i.addresses) == 1 and not names_space


def _in_its_space(i: Instruction, spaces: dict[Register, str]) -> Iterator[Instruction]:
    (address,) = i.addresses
    if isinstance(base := address.base, Symbol) and base.variable.space in ("shared", "local"):
        space = base.variable.space
    elif isinstance(base, Register) and base in spaces:
        space, base = spaces[base], Register(f"{base.name}.in_space", 64)
        yield i.derive(f"cvta.to.{space}.u64", base, address.base)
    else:
        yield i
        return
    operands = (Address(base, x.offset) if x is address else x for x in i.operands)
    yield replace(i, mnemonic=".".join([i.opcode, space, *i.parts[1:]]), operands=tuple(operands))
