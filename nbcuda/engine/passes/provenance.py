"""Provenance analysis: finds the shared array or the kernel's argument that a pointer comes from.

After `p = &tile[0][0] + 4 * t`, an access through `p` is tested against the bounds of `tile`, which
are constants. After `p = x + i`, the bounds are those of the array that `x` points into, which are
looked up once for all such accesses. The result is only a hint. An address that fails the test goes
to the core, which finds its array by the address alone.
"""

from collections import Counter
from collections.abc import Iterator

from nbcuda.engine.passes.uniformity import dependents
from nbcuda.engine.ptx import Instruction, Operand, Register, Symbol

ARITHMETIC = {"mov", "add", "sub", "mad", "selp", "cvt", "cvta"}


def origins(instructions: list[Instruction]) -> dict[Operand, Symbol]:
    """Maps a register to a shared array or to the place of an argument, if it has just one."""
    arithmetic = [i for i in instructions if i.opcode in ARITHMETIC]
    takers: dict[Symbol, list[Register]] = {}
    for origin, register in _first_pointers(instructions):
        takers.setdefault(origin, []).append(register)
    pairs = [(r, origin) for origin, own in takers.items() for r in dependents(arithmetic, own)]
    counts = Counter(register for register, _ in pairs)
    return {register: origin for register, origin in pairs if counts[register] == 1}


def _first_pointers(instructions: list[Instruction]) -> Iterator[tuple[Symbol, Register]]:
    arguments: dict[object, Symbol] = {}
    for i in instructions:
        symbols = [leaf for leaf in i.leaves if isinstance(leaf, Symbol)]
        if i.opcode == "ld" and len(i.writes) == 1 and i.type in ("u64", "b64"):
            for symbol in (s for s in symbols if s.variable.space == "kernel_param"):
                offset = symbol.offset + i.addresses[0].offset
                if 0 <= offset <= symbol.variable.size - 8:
                    arguments[i.writes[0]] = Symbol(symbol.variable, offset)
        elif i.mnemonic == "cvta.to.global.u64" and i.operands[1] in arguments:
            yield arguments[i.operands[1]], i.writes[0]
        elif i.opcode in ARITHMETIC:
            for symbol in (s for s in symbols if s.variable.space == "shared"):
                yield from ((Symbol(symbol.variable), register) for register in i.writes)
