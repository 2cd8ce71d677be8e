"""Lowers the video instructions, such as `vadd` and `vabsdiff4`, on words, halves or bytes."""

from nbcuda.engine.lowering.accesses.parts import recut
from nbcuda.engine.lowering.ir import Value
from nbcuda.engine.lowering.state import WarpState
from nbcuda.engine.lowering.table import lowers
from nbcuda.engine.ptx import Instruction

_TYPES = r"(\.sat)?(\.[su]32){3}"


def _combine(name: str, a: Value, b: Value) -> Value:
    match name:
        case "absdiff":
            return (a - b).intrinsic("abs", flag=True)
        case "avrg":  # An average that ends in .5 is rounded away from zero.
            return (a + b + (a + b).compare("sge", 0).resize(a.bits)).op("ashr", 1)
        case "min" | "max":
            return a.intrinsic(f"s{name}", b)
    return a.op("ashr" if name == "shr" else name, b)


def _saturate(i: Instruction, value: Value, bits: int) -> Value:
    if "sat" not in i.parts:
        return value
    low = -(1 << bits - 1) if i.parts[-3] == "s32" else 0
    return value.intrinsic("smax", low).intrinsic("smin", low + (1 << bits) - 1)


@lowers(rf"(vadd[24]|vsub[24]|vavrg[24]|vabsdiff[24]|vmin[24]|vmax[24])(\.add)?{_TYPES}")
def _packed(warp: WarpState, i: Instruction) -> None:
    (a, b, total), bits = warp.inputs(i), 32 // int(i.opcode[-1])
    left = [part.resize(32, i.parts[-2] == "s32") for part in recut([a], bits)]
    right = [part.resize(32, i.type == "s32") for part in recut([b], bits)]
    pairs = zip(left, right, strict=True)
    results = [_saturate(i, _combine(i.opcode[1:-1], x, y), bits) for x, y in pairs]
    merged = recut([result.resize(bits) for result in results], 32)[0]
    warp.output(i, sum(results, total) if "add" in i.parts else merged)


@lowers(rf"(vadd|vsub|vabsdiff|vmin|vmax|(vshl|vshr)\.(clamp|wrap))(\.add)?{_TYPES}")
def _whole(warp: WarpState, i: Instruction) -> None:
    a, b, *addend = warp.inputs(i)
    if i.opcode in ("vshl", "vshr"):
        b = b.intrinsic("umin", 32) if "clamp" in i.parts else b & 31
    bits = 128 if i.opcode == "vshl" else 64
    a, b = a.resize(bits, i.parts[-2] == "s32"), b.resize(bits, i.type == "s32")
    result = _saturate(i, _combine(i.opcode[1:], a, b), 32).resize(32)
    warp.output(i, result + addend[0] if "add" in i.parts else result)
