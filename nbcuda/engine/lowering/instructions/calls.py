"""Lowers `call`, including `printf`, `malloc` and `assert`, and `exit` and `trap`."""

import ctypes

from nbcuda.engine.lowering.accesses.parts import recut
from nbcuda.engine.lowering.ir import Value
from nbcuda.engine.lowering.state import WORD_BYTES, Unsupported, WarpState
from nbcuda.engine.lowering.table import lowers
from nbcuda.engine.ptx import DEVICE_RUNTIME_PREFIX, Function, Instruction, Symbol, Variable
from nbcuda.engine.runtime import abi
from nbcuda.hardware import WARP_SIZE
from nbcuda.toolchain.host import demangle


@lowers(r"call(\.uni)?")
def _call(warp: WarpState, i: Instruction) -> None:
    name = i.callee
    callee = warp.unit.module.functions.get(name)
    if callee and callee.body is not None:
        _call_function(warp, i, callee)
    elif name == "vprintf":
        _call_for_result(warp, i, "vprintf")
    elif name == "malloc":
        _call_for_result(warp, i, "device_malloc")
    elif name == "free":
        _call_runtime(warp, i, "device_free", i.call_variables)
    elif name == "cudaGraphSetConditional":
        _call_runtime(warp, i, "set_conditional", i.call_variables)
    elif name == "__assertfail":
        _call_runtime(warp, i, "assert_failed", i.call_variables[:1])
    elif name.startswith(DEVICE_RUNTIME_PREFIX):
        raise Unsupported(
            f"dynamic parallelism, with `cuda{name.removeprefix(DEVICE_RUNTIME_PREFIX + '2')}`"
        )
    else:
        raise Unsupported(f"a call to `{demangle(name).partition('(')[0]}`")


def _call_function(warp: WarpState, i: Instruction, callee: Function) -> None:
    """Calls a device function, with a record that leads a fault in it back to the caller's line."""
    ir, outer = warp.ir, warp.field("call", "i8*")
    record = ir.buffer(ctypes.sizeof(abi.Call))
    ir.store(outer, record, abi.Call.outer.offset)
    ir.store(ir.constant(i.site), record, abi.Call.site.offset)
    warp.set_field("call", record)
    frame = warp.frame_start + warp.frame.callee_offset
    ir.call(warp.unit.symbol(callee), [warp.pointer, warp.mask, frame])
    warp.set_field("call", outer)
    warp.resume()


def _words(warp: WarpState, variable: Variable) -> Value:
    return warp.field("local", "i64") + warp.address_of(Symbol(variable)) * WARP_SIZE


def _call_runtime(warp: WarpState, i: Instruction, name: str, pointers: list[Variable]) -> None:
    def read(pointer: Variable) -> Value:
        low, high = warp.load_words(2, _words(warp, pointer))
        return low.resize(64) | high.resize(64) << 32

    warp.pass_operands(*map(read, pointers))
    warp.publish_frame()
    warp.call_core(name, i.site, warp.scratch)


def _call_for_result(warp: WarpState, i: Instruction, name: str) -> None:
    result, *pointers = i.call_variables
    _call_runtime(warp, i, name, pointers)
    values = warp.ir.load(warp.scratch, abi.RESULT_OFFSET, f"i{8 * result.size}", WARP_SIZE)
    for index, word in enumerate(recut([values], 32)):
        warp.ir.masked_store(word, _words(warp, result), WORD_BYTES * index, warp.active)


@lowers(r"exit")
def _exit(warp: WarpState, i: Instruction) -> None:
    warp.retire(warp.mask)
    warp.resume()


@lowers(r"trap(\.call|\.stack)?|brkpt")
def _trap(warp: WarpState, i: Instruction) -> None:
    """`trap.call` and `trap.stack` are the engine's own, and come from ptx/rewrites.py."""
    kinds = {"call": abi.FaultKind.BAD_CALL, "stack": abi.FaultKind.STACK_OVERFLOW}
    kind = kinds.get(i.parts[-1], abi.FaultKind.TRAP)
    warp.call_core("fault", i.site, warp.ir.constant(kind))
