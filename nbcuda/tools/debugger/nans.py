"""The tool behind `sanitize(nan=True)`, which reports where the output's NaNs and infinities began.

The search goes backwards from the output, so it never meets a value that reaches none, such as the
infinity of a softmax's mask. births.py follows each value.
"""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nbcuda.analysis.small_floats import is_small_float
from nbcuda.diagnostics import Diagnostic
from nbcuda.tools.debugger.arrays import NamedArray
from nbcuda.tools.debugger.births import Birth, BirthSearch, spell_float
from nbcuda.tools.debugger.instrumentation.dwarf_types import DType, scalar_at
from nbcuda.tools.debugger.log import END
from nbcuda.tools.debugger.origins import Tracer
from nbcuda.tools.debugger.snapshot import Snapshot
from nbcuda.tools.reports import Finding
from nbcuda.tools.run import Subject
from nbcuda.tools.tool import Tool

# These limit the elements that are followed, for each array and each of NaN, inf and -inf.
_MOST_BLOCKS, _MOST_IN_A_BLOCK, _MOST_WATCHED = 8, 32, 1 << 18
_MOST_STEPS = 20_000  # No further element is begun once the search has gone back this far.


class NanFinder(Tool):
    def run(self, subject: Subject) -> list[Diagnostic]:
        """Returns a finding for each line at which a value that was followed began."""
        tracer = Tracer(Snapshot(subject, only_changes=True))
        found: dict[object, Diagnostic] = {}
        for array, data in tracer.snapshot.results().items():
            for dtype, addresses in _not_finite(array, data):
                for finding in _findings(tracer, array, dtype, addresses):
                    found.setdefault((finding.severity, finding.file, finding.line), finding)
        has_error = any(finding.severity == "error" for finding in found.values())
        kept = (finding for finding in found.values() if finding.line or not has_error)
        return sorted(kept, key=lambda finding: finding.severity != "error")


def _not_finite(
    array: NamedArray, data: NDArray[np.uint8]
) -> Iterator[tuple[DType, NDArray[np.uint64]]]:
    """Yields the addresses of an array's NaNs, and then those of each sign's infinities."""
    rows = data.reshape(array.length, array.dtype.itemsize)
    for offset, dtype in _floats_in(array.dtype):
        numbers = np.ascontiguousarray(rows[:, offset : offset + dtype.itemsize]).view(dtype)
        is_infinite, is_negative = np.isinf(numbers), np.signbit(numbers)
        for is_wrong in np.isnan(numbers), is_infinite & ~is_negative, is_infinite & is_negative:
            if len(places := np.flatnonzero(is_wrong)):
                yield dtype, (array.address + offset + places * rows.shape[1]).astype(np.uint64)


def _floats_in(dtype: DType) -> Iterator[tuple[int, DType]]:
    offset = 0
    while offset < dtype.itemsize:
        _, scalar, offset = scalar_at(dtype, offset)
        if scalar.kind == "c":
            part = np.dtype(f"f{scalar.itemsize // 2}")
            yield from ((offset, part), (offset + part.itemsize, part))
        elif scalar.kind == "f" or is_small_float(scalar):
            yield offset, scalar
        offset += scalar.itemsize


def _spread(items: NDArray[Any], most: int) -> NDArray[Any]:
    """Picks some items evenly, with the first among them."""
    return np.take(items, np.linspace(0, len(items) - 1, min(most, len(items))).astype(int))


def _chosen(writes: NDArray[Any]) -> Iterator[tuple[int, int]]:
    """Yields the block and the address of each of the writes that are to be followed."""
    for block in _spread(np.unique(writes["block"]), _MOST_BLOCKS).tolist():
        own = np.sort(writes["address"][writes["block"] == block])
        yield from ((block, address) for address in _spread(own, _MOST_IN_A_BLOCK).tolist())


def _findings(
    tracer: Tracer, array: NamedArray, dtype: DType, addresses: NDArray[np.uint64]
) -> Iterator[Diagnostic]:
    """Follows some of the elements that the launch has written, and says if it leaves others."""
    writes, _ = tracer.last_writes(_spread(addresses, _MOST_WATCHED))
    search, followed = BirthSearch(tracer), 0
    for number, address in _chosen(writes):
        if search.steps > _MOST_STEPS:
            break
        block = tracer.block(number, False)
        write = None if block.log.is_full else tracer.write(block, address, dtype.itemsize, END)
        if write and len(write.data) == dtype.itemsize:
            value = np.frombuffer(write.data, dtype)[0]
            # There is no birth if only the optimised build's rounding gives this value.
            if not np.isfinite(value) and (births := search.births(write, value)):
                followed += 1
                yield _finding(births, array, address, value)
    if followed < len(writes):
        message = f"only {followed:,} of the NaNs and infinities in {array.name} were followed back"
        help = "the others may have begun elsewhere; use a smaller input to see them all"
        yield Diagnostic("note" if followed else "warning", "nan", message, help)


def _finding(found: list[Birth], array: NamedArray, address: int, value: Any) -> Finding:
    """Words the first birth that was computed, or else the constant or the input."""
    first = next((birth for birth in found[::-1] if birth.is_computed), found[-1])
    member, _, _ = scalar_at(array.dtype, (address - array.address) % array.dtype.itemsize)
    output = array.element_at(address) + member
    message = f"{first.who} {first.how}, and so {output} ends as {spell_float(value)}"
    symbolizer, stack = first.block.snapshot.symbolizer, first.stack
    finding = symbolizer.at(stack, "nan", message, first.help)
    notes = [
        f"{other.who} {other.how}, at {symbolizer.line_name(place, next(iter(stack), None))}"
        for other in found
        for place in other.stack[: other is not first]
    ]
    finding = replace(finding, notes=(*finding.notes, *notes), culprit=first.culprit)
    return finding if first.is_computed else replace(finding, severity="warning")
