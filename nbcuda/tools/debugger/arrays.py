"""A launch's named arrays in global and shared memory, and the indices of their elements."""

import math
import operator
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from nbcuda.diagnostics import LaunchError
from nbcuda.engine import Extent, Space
from nbcuda.engine.runtime import abi
from nbcuda.tools.debugger.instrumentation.builds import DebugBuild
from nbcuda.tools.debugger.instrumentation.dwarf_types import DType
from nbcuda.tools.debugger.instrumentation.scopes import Storage
from nbcuda.tools.run import InstrumentedRun

Index = int | tuple[int, ...]


@dataclass(frozen=True)
class NamedArray:
    name: str
    address: int  # The address is a generic one.
    dtype: DType
    shape: tuple[int, ...]  # A variable that is no array has the empty shape.
    symbol: str = ""  # An argument has none.

    @property
    def is_shared(self) -> bool:
        return self.address >= abi.SHARED_WINDOW

    @property
    def length(self) -> int:
        return math.prod(self.shape)

    @property
    def end(self) -> int:
        return self.address + self.length * self.dtype.itemsize

    def index(self, number: int) -> Index:
        """Returns the index of the element with a flat number."""
        if len(self.shape) < 2:
            return number
        parts = []
        for side in self.shape[::-1]:
            number, part = divmod(number, side)
            parts.append(part)
        return tuple(parts[::-1])

    def number(self, index: Any) -> int:
        """Returns the flat number of an element. One integer counts as if the array were flat."""
        try:
            parts = list(map(operator.index, index if np.iterable(index) else [index]))
        except TypeError:
            message = f"an index is a whole number or a tuple of them, not {index!r}"
            raise LaunchError(message) from None
        shape = (self.length,) if len(parts) == 1 else self.shape
        is_inside = all(-n <= i < n for i, n in zip(parts, shape, strict=False))
        if len(parts) != len(shape) or not is_inside:
            message = f"{self.name} has the shape {self.shape}, so it has no element {index}"
            raise LaunchError(message)
        return int(np.ravel_multi_index(parts, shape, mode="wrap"))

    def element(self, index: Index) -> str:
        """Spells an element, as in `tile[1][2]`."""
        parts = index if isinstance(index, tuple) else (index,) * bool(self.shape)
        return self.name + "".join(f"[{part}]" for part in parts)

    def element_at(self, address: int) -> str:
        return self.element(self.index((address - self.address) // self.dtype.itemsize))


def named_arrays(build: DebugBuild, staged: InstrumentedRun) -> Iterator[NamedArray]:
    """Yields the arrays. Two functions may each have an `s`, and the second is then `s#2`."""
    counts = Counter[str]()
    for array in _arrays(build, staged):
        count = counts[array.name] = counts[array.name] + 1
        yield array if count == 1 else replace(array, name=f"{array.name}#{count}")


def _arrays(build: DebugBuild, staged: InstrumentedRun) -> Iterator[NamedArray]:
    """Yields the arguments, and then the shared, global and constant variables that are used."""
    own = build.scopes.functions.get(build.kernel.name)
    params = {v.name: v.pointee for v in (own.variables if own else ())}
    order = {name: place for place, name in enumerate(params)}
    for array in sorted(staged.symbolizer.arguments, key=lambda a: order.get(a.name, len(order))):
        dtype = params.get(array.name)
        if dtype is None or not dtype.itemsize:
            dtype = np.dtype(f"V{array.element_size}" if array.element_size > 1 else "u1")
        given = array.given or _layout(dtype, array.extent)
        yield NamedArray(array.name, array.extent.address, *given)
    shared = build.code.extents(staged.symbol, Space.SHARED, staged.config.shared, {})
    extents = {extent.name: (extent, abi.SHARED_WINDOW) for extent in shared}
    used = {v.name for f in build.image.code.reachable(build.kernel) for v in f.variables}
    extents |= {
        name: (extent, 0) for name, extent in staged.module.variables.items() if name in used
    }
    for variable in build.scopes.variables:
        if variable.storage is Storage.SYMBOL and variable.home in extents:
            (extent, window), dtype = extents.pop(variable.home), variable.dtype
            base, shape = dtype.base, dtype.shape
            if shape[:1] == (0,):
                base, shape = _layout(np.dtype((base, shape[1:])), extent)
            yield NamedArray(variable.name, extent.address + window, base, shape, variable.home)


def _layout(element: DType, extent: Extent) -> tuple[DType, tuple[int, ...]]:
    return element.base, (extent.size // max(1, element.itemsize), *element.shape)
