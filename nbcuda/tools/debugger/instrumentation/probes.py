"""Lowers the debugger's `probe` instructions to calls into native/probes.cpp."""

import ctypes
import functools
from dataclasses import dataclass, replace
from pathlib import Path

from nbcuda.engine import Space
from nbcuda.engine.lowering.accesses.addressing import MemoryOperand, call_helper
from nbcuda.engine.lowering.instructions.bulk_copies import pass_copy
from nbcuda.engine.lowering.instructions.shuffle_vote import source_lanes
from nbcuda.engine.lowering.instructions.tensor import giving_lanes, matrix_in_memory
from nbcuda.engine.lowering.instructions.wgmma import pass_product
from nbcuda.engine.lowering.probes import Probes
from nbcuda.engine.lowering.state import WarpState
from nbcuda.engine.lowering.table import lowers
from nbcuda.engine.ptx import Instruction, Register, Symbol
from nbcuda.engine.runtime import bindings
from nbcuda.tools.debugger.instrumentation.rewriting import ROW_MOVES


@functools.cache
def library() -> ctypes.CDLL:
    loaded = bindings.load_extension(Path(__file__).parents[1] / "native")
    loaded.nbcuda_log_begin.restype = ctypes.c_void_p
    return loaded


@dataclass(frozen=True)
class DebuggerProbes(Probes):
    only_stores: bool = False

    def load(self) -> None:
        library()


def _probed(i: Instruction) -> Instruction:
    """Returns the instruction whose mnemonic follows a probe's own two words."""
    return replace(i, mnemonic=".".join(i.parts[2:]))


@lowers(r"probe\.mark")
def _mark(warp: WarpState, i: Instruction) -> None:
    """Logs the active lanes, except those for which an optional predicate holds."""
    excluded = [warp.to_bits(warp.read(flag, "pred")) for flag in i.operands]
    warp.call_core("record_mark", i.site, warp.frame_start, *excluded or [warp.ir.constant(0)])


@lowers(r"probe\.birth")
def _birth(warp: WarpState, i: Instruction) -> None:
    warp.call_core("record_birth", i.site, warp.frame_start, warp.read(i.operands[0], "b64"))


@lowers(r"probe\.result")
def _result(warp: WarpState, i: Instruction) -> None:
    (register,) = i.operands
    assert isinstance(register, Register)
    value = warp.read(register, "pred" if register.bits == 1 else f"b{register.bits}")
    warp.pass_operands(value.resize(64))
    warp.call_core("record_value", i.site, warp.frame_start, warp.scratch)


@lowers(r"probe\.offer\..*")
def _offer(warp: WarpState, i: Instruction) -> None:
    sources, _ = source_lanes(warp, _probed(i))
    warp.pass_operands(warp.read(i.operands[1], "b32").resize(64), sources.resize(64))
    warp.call_core("record_value", i.site, warp.frame_start, warp.scratch)


@lowers(r"probe\.access\..*")
def _access(warp: WarpState, i: Instruction) -> None:
    mask = giving_lanes(warp, i) if i.parts[2] in ROW_MOVES else None
    access = MemoryOperand.of(i, warp.function, size=1)
    if access.space is Space.LOCAL and isinstance(access.base, Symbol):
        address = access.base_value(warp) + access.offset
        warp.call_core("record_local", i.site, warp.frame_start, address)
        return
    call_helper(warp, "record_access", access, mask=mask, data=[warp.frame_start])


@lowers(r"probe\.matrix\..*")
def _matrix(warp: WarpState, i: Instruction) -> None:
    rows, width, stride = matrix_in_memory(warp, _probed(i))
    data = [warp.frame_start, warp.ir.constant(rows), warp.ir.constant(width), stride]
    data.append(warp.ir.constant("store" in i.parts))
    call_helper(warp, "record_matrix", MemoryOperand.of(i, warp.function, size=1), data=data)


@lowers(r"probe\.tiles\..*")
def _tiles(warp: WarpState, i: Instruction) -> None:
    """Logs what a `wgmma` or a bulk copy will move. The last operand is that one's own site."""
    probed = replace(_probed(i), operands=i.operands[:-1])
    place = i.site, warp.frame_start, warp.read(i.operands[-1], "u32")
    if probed.opcode == "wgmma":
        warp.call_core("record_product", *place, pass_product(warp, probed))
    else:
        warp.call_core("record_bulk_copy", *place, *pass_copy(warp, probed))
