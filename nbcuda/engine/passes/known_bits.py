"""Known-bits analysis: finds how many of an integer register's lowest bits are always zero.

If a block's width is a multiple of 32, `blockIdx.x * blockDim.x` ends in five zeros. Adding
`threadIdx.x` then cannot wrap round inside a warp, so that needs no test. Nor does the alignment of
`&tile[t]`, which ends in two zeros.
"""

from collections.abc import Callable

from nbcuda.engine.passes.launch_form import LaunchForm
from nbcuda.engine.ptx import Immediate, Instruction, Name, Operand, Register, Symbol
from nbcuda.hardware import WARP_SIZE

TrailingZeros = Callable[[Operand], int]

_MOST = 16  # No use needs more, and a loop that shifts a value needs a limit.
_INTEGERS = {f"{kind}{bits}" for kind in "bsu" for bits in (32, 64)}


def trailing_zeros(instructions: list[Instruction], form: LaunchForm) -> TrailingZeros:
    """Returns the count for any operand. A register that nothing has written yet is zero."""
    width = WARP_SIZE if form.is_warp_wide else form.row * form.has_full_warps
    found = {register: _MOST for item in instructions for register in item.writes}

    def of(operand: Operand) -> int:
        match operand:
            case Register():
                return found.get(operand, 0)
            case Immediate(value, float_bits=0):
                return _zeros(value)
            case Symbol(variable, offset) if variable.space == "shared":
                return _zeros(variable.align | offset)
            case Name("%ntid.x") if width:
                return _zeros(width)
        return 0

    changed = True
    while changed:
        changed = False
        for item in instructions:
            for register in item.writes:
                if found[register] and (count := _result(item, of)) < found[register]:
                    found[register], changed = count, True
    return of


def _result(i: Instruction, of: TrailingZeros) -> int:
    if i.type not in _INTEGERS or i.operands[0] != i.writes[0] or len(i.writes) > 1:
        return 0
    if not {"lo", "wide", i.type}.issuperset(i.parts[1:]):
        return 0
    match i.opcode, i.operands[1:]:
        case "mov" | "add" | "sub" | "or" | "xor", operands:
            return min(map(of, operands))
        case "mul" | "mad", (a, b, *addend):
            return min([of(a) + of(b), *map(of, addend)])
        case "shl", (a, Immediate(amount)) if amount >= 0:
            return of(a) + amount
        case "and", (a, b):
            return max(of(a), of(b))
    return 0


def _zeros(number: int) -> int:
    return (number & -number).bit_length() - 1 if number else _MOST
