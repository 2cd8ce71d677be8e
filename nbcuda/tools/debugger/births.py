"""Follows a NaN or an infinity back through a log, to the operation that first gave it.

For `y[t] = expf(x[t]) / sum` with x[t] = 100, the NaN in `y` is born in inf / inf, and that
infinity in `expf(100)`, whose operand is finite. A library's function counts as one operation.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from nbcuda.analysis.small_floats import dtype_named
from nbcuda.engine.ptx import Immediate, Instruction, Symbol, immediate_bits, items_of, type_size
from nbcuda.toolchain.host import demangle
from nbcuda.tools.debugger.block import RecordedBlock
from nbcuda.tools.debugger.dataflow import Dataflow, Piece, is_element, whole
from nbcuda.tools.debugger.instrumentation.dwarf_types import DType
from nbcuda.tools.debugger.instrumentation.points import PointKind
from nbcuda.tools.debugger.instrumentation.rewriting import FLOAT_TYPE, computes_with_floats
from nbcuda.tools.debugger.origins import Tracer, Write
from nbcuda.tools.debugger.snapshot import PARAMS
from nbcuda.tools.reports import position
from nbcuda.tools.symbolizer.symbolizer import CallStack

_MOST_OPERANDS = 6
_DTYPES = {"f16": "float16", "bf16": "bfloat16", "f32": "float32", "tf32": "float32"}
_DTYPES |= {"f64": "float64", "e4m3": "float8_e4m3fn", "e5m2": "float8_e5m2"}
_FORMS = {"add": "{} + {}", "sub": "{} - {}", "mul": "{} * {}", "div": "{} / {}", "rcp": "1 / {}"}
_FORMS |= dict.fromkeys(("fma", "mad"), "{} * {} + {}")


def spell_float(value: Any) -> str:
    return "NaN" if np.isnan(value) else str(value)


@dataclass(frozen=True)
class _Number:
    value: Any
    piece: Piece | None  # A literal has none.


@dataclass(frozen=True)
class _Operation:
    name: str
    operands: list[_Number]

    def __str__(self) -> str:
        words = [spell_float(operand.value) for operand in self.operands]
        if (form := _FORMS.get(self.name, "")).count("{}") == len(words):
            return form.format(*words)
        shown = words[:_MOST_OPERANDS] + ["…"] * (len(words) > _MOST_OPERANDS)
        return f"{self.name}({', '.join(shown)})"

    def help(self, result: Any) -> str:
        values = [operand.value for operand in self.operands]
        if not all(map(np.isfinite, values)):
            return "keep the infinity out of this operation, or test for it first"
        if self.name in ("div", "rcp") and not values[-1]:
            return "test the divisor first"
        if np.isnan(result):
            return "the operation is not defined for these operands; test them first"
        return f"{result.dtype} has no finite value for this result; scale or limit the operands"


@dataclass(frozen=True)
class Birth:
    block: RecordedBlock
    piece: Piece
    value: Any
    how: str  # This goes on from "thread t of block b".
    help: str = "this is no mistake if the output is meant to hold that value"
    is_computed: bool = False

    @property
    def culprit(self) -> tuple[int, int]:
        return self.block.number, self.block.log.thread(self.piece.event, self.piece.lane)

    @property
    def who(self) -> str:
        config, (block, thread) = self.block.snapshot.config, self.culprit
        return f"thread {position(thread, config.block)} of block {position(block, config.grid)}"

    @cached_property
    def stack(self) -> CallStack:
        return tuple(frame.place for frame in self.block.stack(self.piece.event, self.piece.lane))


def births(tracer: Tracer, write: Write, dtype: DType) -> Iterator[Birth]:
    """Yields where a stored value became NaN, if it was an infinity before, and where it began."""
    block, named = write.block, write.last  # `named` is the latest piece in the user's own code.
    number = _worst(_numbers(block, write.last, dtype))
    while number and (piece := number.piece):
        value, log = number.value, block.log
        if (place := log.point(piece.event).place) and place.file in block.build.image.own_files:
            named = piece if place.column else named
        if is_element(log, piece):
            address = log.address(piece.event, piece.lane) + piece.start
            if not (earlier := tracer.write(block, address, piece.size, piece.event)):
                yield Birth(block, piece, value, _reading(block, piece, value))
                return
            block, named = earlier.block, earlier.last
            number = _worst(_numbers(block, earlier.last, value.dtype))
            continue
        operation = _operation(block, piece)
        copied = (
            n for p in Dataflow(block).sources(piece) for n in _numbers(block, p, value.dtype)
        )
        source = _worst(operation.operands if operation else copied)
        is_passed_on = source and source.piece and not _is_worse(value, source)
        if not is_passed_on and (call := _library_call(block, piece)):
            operation, source = call, _worst(call.operands)
        if operation and _is_worse(value, source):
            how = f"computes {operation} = {spell_float(value)}"
            yield Birth(block, piece, value, how, operation.help(value), is_computed=True)
            if not source:
                return
        if not (source and source.piece):
            value, piece = (source.value, piece) if source else (value, named)
            yield Birth(block, piece, value, f"takes {spell_float(value)} from a constant")
        number = source


def _is_worse(value: Any, source: _Number | None) -> bool:
    return source is None or bool(np.isnan(value) and not np.isnan(source.value))


def _worst(numbers: Iterable[_Number]) -> _Number | None:
    """Returns the first NaN, or else the first infinity."""
    wrong = (number for number in numbers if not np.isfinite(number.value))
    return min(wrong, key=lambda number: not np.isnan(number.value), default=None)


def _numbers(block: RecordedBlock, piece: Piece, dtype: DType) -> Iterator[_Number]:
    """Yields the floats of a dtype that a piece overlaps."""
    data, size = block.log.data(piece.event, piece.lane), dtype.itemsize
    end = min(piece.start + piece.size, len(data) - size + 1)
    for start in range(piece.start // size * size, end, size):
        value = np.frombuffer(data, dtype, 1, start)[0]
        yield _Number(value, piece._replace(start=start, size=size))


def _reading(block: RecordedBlock, piece: Piece, value: Any) -> str:
    address, word = block.log.address(piece.event, piece.lane) + piece.start, spell_float(value)
    if not (array := block.array_at(address, piece.event, piece.lane)):
        return f"takes {word} from {'a parameter' if address >= PARAMS else 'memory'}"
    element = array.element(array.index((address - array.address) // array.dtype.itemsize))
    why = "no thread has written" if array.is_shared else "held that before the launch"
    return f"reads {word} from {element}, which {why}"


def _dtype(type: str) -> DType:
    return dtype_named(_DTYPES.get(type.removesuffix("x2"), "uint8"))


def _types(i: Instruction) -> list[str]:
    """Returns the types of an instruction's result and operands. The last stands for the rest."""
    types = [x for x in i.parts if FLOAT_TYPE.fullmatch(x) or (x[0] in "su" and x[1:].isdigit())]
    return [types[0], "f16", "f16", types[1]] if i.opcode == "wmma" and len(types) == 2 else types


def _operation(block: RecordedBlock, piece: Piece) -> _Operation | None:
    """Returns the instruction that has computed a piece from floats, if one has."""
    point, flow = block.log.point(piece.event), Dataflow(block)
    i = point.instruction
    if not computes_with_floats(i) or point.kind is PointKind.LOAD:
        return None
    types = _types(i)
    operands = [n for load in flow.loads(piece) for n in _numbers(block, load, _dtype(types[-1]))]
    is_loaded = point.kind is PointKind.RESULT and i.addresses
    for place, operand in enumerate(() if is_loaded else i.operands[bool(i.writes) :], 1):
        type = types[min(place, len(types) - 1)]
        # Each half of a pair comes from the same half of the operands.
        span = (piece.start, piece.size) if types == [type] and type.endswith("x2") else ()
        for item in items_of(operand) if FLOAT_TYPE.fullmatch(type) else ():
            if isinstance(item, Immediate) and type in ("f32", "f64") and i.opcode != "wmma":
                data = immediate_bits(item, type).to_bytes(type_size(type), "little")
                operands.append(_Number(np.frombuffer(data, _dtype(type))[0], None))
            for lane in flow.lanes(piece):
                for source in flow.of_operand(item, piece.event, lane, *span):
                    operands += _numbers(block, source, _dtype(type))
    name = next((part for part in i.parts if part in _FORMS), i.opcode)
    return _Operation(_dtype(types[0]).name if name == "cvt" else name, operands)


def _library_call(block: RecordedBlock, piece: Piece) -> _Operation | None:
    """Returns the call from the user's code that a piece is in, if it has floats as arguments."""
    log, thread = block.log, block.log.thread(piece.event, piece.lane)
    calls = block.calls(piece.event, piece.lane)
    own = (e for e in calls if block.snapshot.symbolizer.origin(log.point(e).instruction))
    if (event := next(own, piece.event)) == piece.event:
        return None
    call, arguments = log.point(event), list[_Number]()
    for point in (p for p in log.points[: call.number] if p.kind is PointKind.STORE):
        base, type = point.instruction.addresses[0].base, point.instruction.type
        is_argument = isinstance(base, Symbol) and base.variable in call.instruction.call_variables
        if is_argument and type in _DTYPES:
            stored = log.latest([point], thread, event, int(log.frames[event]))
            assert stored is not None
            arguments += _numbers(block, whole(log, stored, piece.lane), _dtype(type))
    name = demangle(call.instruction.callee).partition("(")[0].rpartition("::")[2]
    return _Operation(name, arguments) if arguments else None
