"""The sanitizer's note on output that no thread wrote."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from nbcuda.diagnostics import Diagnostic
from nbcuda.tools.sanitizer import library
from nbcuda.tools.symbolizer.arrays import Array
from nbcuda.tools.symbolizer.symbolizer import Symbolizer

_WRITTEN = 2  # native/allocations.cpp sets this bit for an element that was written.


def touched_in_full_run(array: Array) -> tuple[NDArray[np.bool_], NDArray[np.bool_]]:
    """Tells for each element whether the run touched it, and whether it wrote it."""
    marks = np.zeros(array.length, np.uint8)
    address, size = array.extent.address, array.element_size
    library.load().nbcuda_sanitizer_touched(address, len(marks), size, marks.ctypes.data)
    return marks > 0, marks >= _WRITTEN


def unwritten(
    array: Array, touched: NDArray[np.bool_], written: NDArray[np.bool_], symbolizer: Symbolizer
) -> Iterator[Diagnostic]:
    """Yields a note if part of an array is unwritten, and the launch's shape is the likely cause.

    Other gaps get no note, because many kernels skip elements on purpose.
    """
    whole = array.length
    done, threads = np.count_nonzero(written), symbolizer.grid.size * symbolizer.block.size
    if touched.all() or not done:
        return
    width, height = symbolizer.grid.x * symbolizer.block.x, symbolizer.grid.y * symbolizer.block.y
    # A scatter, a stencil's interior and a loop in each thread all fail one of these two tests.
    is_from_an_end = written[0] if height > 1 else written[:done].all() or written[-done:].all()
    is_by_threads = threads // 2 <= done <= threads or done % threads == 0
    area, is_oblong = f"{width} × {height}", height > 1 and width != height
    if threads < whole and is_from_an_end and is_by_threads:
        help = f"the launch has {threads:,} threads; round the grid up, as in (n + 31) // 32"
        if is_oblong:
            help += f"; they cover {area}, where x comes first and is usually the column"
    elif is_oblong and threads // 16 <= done < 0.9 * whole and written[0]:
        help = f"the grid covers {area} threads; x comes first, and is usually the column"
    else:
        return
    message = (
        f"no thread wrote {whole - done:,} of the {whole:,} elements of {array.name}; "
        f"the first is {array.name}[{written.argmin()}]"
    )
    yield Diagnostic("note", "unwritten", message, help)
