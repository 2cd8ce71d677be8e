"""Lowers `mov`, the special registers such as `%tid`, and `cvta` and `isspacep`."""

import functools
import operator

from nbcuda.engine.lowering.accesses.addressing import WINDOWS
from nbcuda.engine.lowering.instructions.clusters import cluster_register
from nbcuda.engine.lowering.ir import Value
from nbcuda.engine.lowering.state import Unsupported, WarpState
from nbcuda.engine.lowering.table import lowers
from nbcuda.engine.ptx import (
    Function,
    Group,
    Instruction,
    Name,
    Symbol,
    function_address,
    items_of,
    type_size,
)
from nbcuda.engine.runtime import abi
from nbcuda.hardware import WARP_SIZE

_SPACE = r"\.(global|const|shared(::cta|::cluster)?|local|param(::entry)?)"
_SHARED_UNIT = 128  # A GPU allocates shared memory in units of this many bytes.
_LANE_MASKS = {name: getattr(operator, name) for name in ("eq", "lt", "le", "gt", "ge")}


def _special_register(warp: WarpState, name: str) -> Value:
    stem, _, axis = name.removeprefix("%").partition(".")
    if name == "%tid.x" and warp.row is not None and warp.unit.form.is_row_wide:
        return warp.ir.constant(0)
    if stem == "tid" and warp.row is not None:
        lane = warp.unit.form.row * warp.row
        return warp.field(stem, "i32", 4 * (WARP_SIZE * "xyz".index(axis) + lane))
    if stem == "tid":
        return warp.field(stem, "i32", 4 * WARP_SIZE * "xyz".index(axis), WARP_SIZE)
    if stem in ("ntid", "ctaid", "nctaid"):
        return warp.field(stem, "i32", 4 * "xyz".index(axis))
    if stem == "laneid":
        return warp.lane_ids
    if holds := _LANE_MASKS.get(stem.removeprefix("lanemask_")):
        lanes = range(WARP_SIZE)
        return warp.ir.vector(sum(holds(n, lane) << n for n in lanes) for lane in lanes)
    if field := {"warpid": "index", "dynamic_smem_size": "dynamic_shared"}.get(stem):
        return warp.field(field, "i32")
    if stem == "total_smem_size":
        ends = (at + array.size for array, at in warp.unit.shared.offsets.items())
        total = warp.field("dynamic_shared", "i32") + max(ends, default=0)
        return total + (_SHARED_UNIT - 1) & -_SHARED_UNIT
    if stem in ("clock", "clock64"):  # The clock counts the CPU's cycles.
        return warp.ir.call("llvm.readcyclecounter", [], "i64")
    if stem in ("globaltimer", "globaltimer_lo", "globaltimer_hi"):
        return warp.ir.call("nbcuda_nanoseconds", [], "i64") >> 32 * stem.endswith("hi")
    if stem in ("envreg1", "envreg2"):
        return warp.field("grid_barrier", "i32", 4 * (stem == "envreg1"))
    if stem == "smid":  # Blocks are dealt out to the SMs in turn.
        x, y, z = (warp.field("ctaid", "i32", at) for at in (0, 4, 8))
        width, height = (warp.field("nctaid", "i32", at) for at in (0, 4))
        return (x + width * (y + height * z)).op("urem", abi.GPU.sms)
    if count := {"nsmid": abi.GPU.sms, "nwarpid": abi.GPU.capability.max_warps_per_sm}.get(stem):
        return warp.ir.constant(count)
    if value := cluster_register(warp, stem, axis):
        return value
    if name in warp.unit.module.functions:
        return warp.ir.constant(function_address(name), "i64")
    raise Unsupported(f"the special register `{name}`")


def _names_the_lane(i: Instruction, _: Function) -> bool:
    return isinstance(source := i.operands[1], Name) and source.name.startswith(("%tid", "%lane"))


@lowers(r"mov\.(pred|[bsu](16|32|64)|b128|f32|f64)", varies=_names_the_lane)
def _move(warp: WarpState, i: Instruction) -> None:
    target, source = i.operands
    bits = 8 * type_size(i.type)
    if isinstance(source, Name):
        warp.write(target, _special_register(warp, source.name))
    elif isinstance(source, Group):
        step = bits // len(source.items)
        parts = [warp.read(item, f"b{step}").resize(bits) for item in source.items]
        shifted = (part << index * step for index, part in enumerate(parts))
        warp.write(target, functools.reduce(operator.or_, shifted))
    elif isinstance(target, Group):
        whole, step = warp.read(source, i.type), bits // len(target.items)
        warp.outputs(i, ((whole >> n * step).resize(step) for n in range(len(target.items))))
    else:
        warp.write(target, warp.read(source, i.type))


@lowers(r"mov\.v[248]\.([bsu](16|32|64)|f32|f64)")
def _move_vector(warp: WarpState, i: Instruction) -> None:
    warp.outputs(i, [warp.read(item, i.type) for item in items_of(i.operands[1])])


def _window(i: Instruction) -> int:
    return next((WINDOWS[p] for part in i.parts if (p := part.split("::")[0]) in WINDOWS), 0)


@lowers(rf"cvta(\.to)?{_SPACE}\.u64")
def _convert_address(warp: WarpState, i: Instruction) -> None:
    (address,) = warp.inputs(i)
    warp.output(i, address - _window(i) if "to" in i.parts else address + _window(i))


@lowers(rf"isspacep{_SPACE}")
def _is_in_space(warp: WarpState, i: Instruction) -> None:
    """In the engine, constants lie among the global arrays, and parameters among the shared."""
    (address,), space = (
        warp.inputs(i, "u64"),
        i.parts[1].removesuffix("::cta").removesuffix("::entry"),
    )
    if space == "local":
        return warp.output(i, address - abi.LOCAL_WINDOW < 1 << 32)
    if space in ("shared", "shared::cluster", "param"):
        slot = address - abi.SHARED_WINDOW >> abi.SHARED_SHIFT
        is_param = slot.equals(abi.PARAMS_SLOT)
        slots = warp.unit.shared.slots if space == "shared" else abi.SHARED_SLOTS
        holds = is_param if space == "param" else (slot < slots) & ~is_param
        return warp.output(i, holds)
    is_constant = address < 0
    for variable in warp.unit.module.variables:
        if variable.space == "const" and not variable.extern:
            is_constant |= address - warp.address_of(Symbol(variable)) < variable.size
    holds = is_constant if space == "const" else (address < abi.SHARED_WINDOW) & ~is_constant
    warp.output(i, holds)
