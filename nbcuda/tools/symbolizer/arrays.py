"""A named array in device memory, which turns an address into an element."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from nbcuda.engine import Extent

NULL_PAGES = 1 << 32  # An address this close to zero is taken to come from a null pointer.


@dataclass(frozen=True)
class Array:
    name: str
    extent: Extent
    element_size: int
    shape: tuple[int, ...] | None = None  # The shape is as declared, and is empty for a scalar.
    # An argument from Python was given with this dtype and this shape.
    given: tuple[np.dtype[Any], tuple[int, ...]] | None = None

    def element(self, index: int) -> str:
        """Returns an element's name as the source would spell it, such as `tile[1][2]`."""
        indices = ""
        for side in (self.shape or ())[:0:-1]:
            index, inner = divmod(index, side)
            indices = f"[{inner}]{indices}"
        return self.name + f"[{index}]{indices}" * (self.shape != () or index != 0)

    @property
    def length(self) -> int:
        return self.extent.size // self.element_size

    def index(self, address: int, size: int = 1) -> int:
        """Returns the element at an address, or the first past the end if the access overruns."""
        offset = self.offset(address)
        index = offset // self.element_size
        return max(index, self.length) if offset + size > self.extent.size else index

    def offset(self, address: int) -> int:
        return (address - self.extent.address + (1 << 63)) % (1 << 64) - (1 << 63)
