"""Taking a launch's arrays to the device, and the results back."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nbcuda.devices import Buffer, Device
from nbcuda.diagnostics import LaunchError
from nbcuda.engine import Extent
from nbcuda.kernels.arrays import DeviceArray, as_bytes
from nbcuda.kernels.dtypes import innermost
from nbcuda.kernels.faults import Array
from nbcuda.kernels.values import Packed, Pointer

_OVERLAP_EFFORT = 10_000


@dataclass(frozen=True, eq=False)
class Placed:
    pointer: Pointer
    address: int
    buffer: Buffer | None  # None for a device array that is used in place


class Transfer:
    """With `scratch`, device arrays are copied too, so that the launch changes no argument."""

    def __init__(self, device: Device, packed: Packed, *, scratch: bool = False) -> None:
        self.device = device
        self.placed: list[Placed] = []
        for pointer in packed.pointers:
            if isinstance(array := pointer.array, DeviceArray) and array.device is not device:
                raise LaunchError(
                    f"`{pointer.name}` is on {array.device.id}, but the kernel is on {device.id}; "
                    f"move it with nbcuda.to_device({pointer.name}, {device.id!r})"
                )
        for group in aliases(packed.pointers):
            if isinstance(array := group[0].array, DeviceArray) and not scratch:
                self.placed += [Placed(pointer, array.address, None) for pointer in group]
                continue
            start = min(start_of(pointer) for pointer in group)
            buffer = device.allocate(max(start_of(p) + p.array.nbytes for p in group) - start)
            self.placed += [Placed(p, buffer.address + start_of(p) - start, buffer) for p in group]
            self._fill(self.placed[-len(group) :])
        for item in self.placed:
            packed.point(item.pointer, item.address)
        self.params = bytes(packed.data)

    @property
    def arrays(self) -> list[Array]:
        """For explaining a fault."""
        return [
            Array(
                item.pointer.name,
                Extent(item.pointer.name, item.address, item.pointer.array.nbytes),
                innermost(item.pointer.element).size or item.pointer.array.dtype.itemsize,
            )
            for item in self.placed
        ]

    def refill(self) -> None:
        self._fill(self.placed)

    def _fill(self, items: list[Placed]) -> None:
        for item in items:
            if isinstance(array := item.pointer.array, DeviceArray):
                self.device.copy(item.address, array.address, array.nbytes)
            else:
                self.device.write(item.address, as_bytes(array))

    def result(self, item: Placed) -> NDArray[Any]:
        array = np.empty(item.pointer.array.shape, item.pointer.array.dtype)
        self.device.read(item.address, as_bytes(array))
        return array

    def copy_back(self) -> None:
        """Even a `const` pointer's array comes back, since a cast can write through it."""
        hosts = [
            (p, p.pointer.array) for p in self.placed if isinstance(p.pointer.array, np.ndarray)
        ]
        direct = []
        changed: list[tuple[Placed, NDArray[Any], NDArray[Any]]] = []
        for item, array in hosts:
            rivals = [p for p, b in hosts if p.buffer is not item.buffer and _overlap(array, b)]
            if array.flags.writeable and not rivals:
                direct.append((item, array))
            elif not _equal(result := self.result(item), array):
                # A read-only view may see what the kernel wrote through another.
                writers = [p for p, b in hosts if p.buffer is item.buffer and b.flags.writeable]
                if array.flags.writeable or not writers:
                    _check_write(item, array, [p for p, _, _ in changed if p in rivals])
                    changed.append((item, array, result))
        for _, array, result in changed:
            array[...] = result
        for item, array in direct:
            if array.flags.c_contiguous:
                self.device.read(item.address, as_bytes(array))
            else:
                array[...] = self.result(item)


def _check_write(item: Placed, array: NDArray[Any], changed_rivals: list[Placed]) -> None:
    name = item.pointer.name
    if not array.flags.writeable:
        raise LaunchError(f"the kernel wrote to `{name}`, which is read-only; pass {name}.copy()")
    if changed_rivals:
        raise LaunchError(
            f"the kernel wrote to both `{changed_rivals[0].pointer.name}` and `{name}`, which are "
            "different views of the same memory; pass a copy of one"
        )


def _equal(a: NDArray[Any], b: NDArray[Any]) -> bool:
    """Bit for bit, padding aside."""
    if a.dtype.names:
        return all(_equal(a[name], b[name]) for name in a.dtype.names)
    return np.array_equal(as_bytes(a), as_bytes(b))


def _overlap(a: NDArray[Any], b: NDArray[Any]) -> bool:
    return np.may_share_memory(a, b, max_work=_OVERLAP_EFFORT)  # type: ignore[arg-type,unused-ignore]


def start_of(pointer: Pointer) -> int:
    array = pointer.array
    return array.address if isinstance(array, DeviceArray) else int(array.ctypes.data)


def aliases(pointers: list[Pointer]) -> Iterator[list[Pointer]]:
    """Groups that get one buffer: equal views, and contiguous ones that overlap."""
    groups: dict[object, list[Pointer]] = {}
    run_start = run_end = 0
    for pointer in sorted(pointers, key=start_of):
        array, start = pointer.array, start_of(pointer)
        key: object
        if isinstance(array, DeviceArray) or not array.size:
            key = "object", id(array)
        elif not array.flags.c_contiguous:
            key = "view", start, array.shape, array.strides, array.itemsize
        else:
            run_start = run_start if start < run_end else start
            run_end = max(run_end, start + array.nbytes)
            key = "run", run_start
        groups.setdefault(key, []).append(pointer)
    return iter(groups.values())
