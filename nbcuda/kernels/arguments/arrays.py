"""Arrays that stay on a device."""

import functools
import math
from dataclasses import dataclass, field
from numbers import Number
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from nbcuda.devices import Buffer, Bytes, Device, get_device
from nbcuda.devices.protocol import ALIGNMENT
from nbcuda.diagnostics import LaunchError
from nbcuda.engine.runtime import bindings
from nbcuda.kernels.arguments import dlpack, foreign, indexing


def as_bytes(array: NDArray[Any]) -> Bytes:
    """Returns an array's bytes in C order: a view if it is contiguous, and otherwise a copy."""
    return np.ascontiguousarray(array).reshape(-1).view(np.uint8)


def as_pointer(buffer: Buffer) -> Bytes:
    return as_bytes(np.array(buffer.address, np.uint64))


def read_array(device: Device, address: int, shape: tuple[int, ...], dtype: Any) -> NDArray[Any]:
    array = np.empty(shape, dtype)
    device.read(address, as_bytes(array))
    return array


def check_plain(array: NDArray[Any], what: str) -> None:
    if isinstance(array, np.ma.MaskedArray):
        raise LaunchError(f"{what} is a masked array, and a kernel cannot see masks; use .filled()")
    if array.dtype.hasobject:
        raise LaunchError(f"{what} holds Python objects, which a kernel cannot read")


@functools.lru_cache(4096)
def _form(*facts: object) -> object:
    """Returns one token for equal facts, since a token is quicker to hash and to compare."""
    return object()


@dataclass(eq=False, repr=False)
class DeviceArray:
    """A C-ordered array in device memory. Launches use it in place, with no copy.

    `array[a:b]` and `array.reshape(...)` give views, which share its memory.
    Other libraries can use it in place too: `torch.from_dlpack(array)` or `cupy.asarray(array)`.
    """

    device: Device
    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    buffer: Buffer
    is_read_only: bool = False
    form: object = field(init=False)  # Arrays that suit the same parameters have the same form.

    def __post_init__(self) -> None:
        facts: Any = self.device, self.shape, self.dtype, self.is_read_only
        self.form = _form(*facts, self.buffer.address % ALIGNMENT, self.is_slice)
        if self.buffer.owner is None and not self.buffer.label:
            self.buffer.label = f"{self.dtype}{list(self.shape)}"

    @property
    def address(self) -> int:
        if self.buffer.loss:
            raise LaunchError(f"{self!r} was lost {self.buffer.loss}; make it again")
        return self.buffer.address

    @property
    def is_slice(self) -> bool:
        """Whether the array is a view of only a part of another."""
        return self.buffer.whole is not self.buffer

    @property
    def nbytes(self) -> int:
        return self.buffer.size

    @property
    def size(self) -> int:
        return self.nbytes // self.dtype.itemsize

    @property
    def ndim(self) -> int:
        return len(self.shape)

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError("an array with no dimensions has no length")
        return self.shape[0]

    def item(self) -> Any:
        """Returns the one element of an array such as `total[0]`, as a Python number."""
        return self.to_host().item()

    def __float__(self) -> float:
        return float(self.item())

    def __int__(self) -> int:
        return int(self.item())

    def __bool__(self) -> bool:
        return bool(len(self) if self.shape else self.item())

    def __eq__(self, other: object) -> bool:
        """An element, such as `array[0]`, compares its value. Any other array is only itself."""
        if self.shape or not isinstance(other, Number | np.generic | DeviceArray):
            return NotImplemented
        return bool(self.to_host()[()] == other)

    __hash__ = object.__hash__

    def __getitem__(self, index: Any) -> "DeviceArray":
        """Returns a view of elements that lie side by side, such as `[10:20]`, or the row `[3]`."""
        first, shape = indexing.selected(self.shape, index)
        address, size = (
            self.address + first * self.dtype.itemsize,
            math.prod(shape) * self.dtype.itemsize,
        )
        buffer = self.buffer
        if size < self.nbytes:
            buffer = self.device.part(buffer.whole, address, size)
        return DeviceArray(self.device, shape, self.dtype, buffer, self.is_read_only)

    def __setitem__(self, index: Any, values: Any) -> None:
        """Copies values to a view's elements, broadcast and converted as NumPy would."""
        view = self[index]
        if self.is_read_only:
            raise LaunchError("the array is read-only; assign to its .copy()")
        host = np.empty(view.shape, view.dtype)
        host[...] = adopt(values, "the value")
        self.device.synchronize()  # A launch on a stream may still be using the elements.
        self.device.write(view.address, as_bytes(host))
        self.device.synchronize()  # Another library's stream would not wait for the copy.

    def reshape(self, *shape: Any) -> "DeviceArray":
        """Returns a view with another shape, in which one side may be -1."""
        try:
            sides = indexing.outline(self.shape).reshape(*shape).shape
        except ValueError as error:
            raise LaunchError(str(error)) from None
        return DeviceArray(self.device, sides, self.dtype, self.buffer, self.is_read_only)

    def to_host(self) -> NDArray[Any]:
        return read_array(self.device, self.address, self.shape, self.dtype)

    def copy(self) -> "DeviceArray":
        source, buffer = self.address, self.device.allocate(self.nbytes)
        self.device.copy(buffer.address, source, self.nbytes)
        self.device.synchronize()  # Another library's stream would not wait for the copy.
        return DeviceArray(self.device, self.shape, self.dtype, buffer)

    def astype(self, dtype: DTypeLike) -> "DeviceArray":
        """Returns a converted copy, which goes through the host."""
        return to_device(self.to_host().astype(dtype), self.device)

    def __deepcopy__(self, memo: object) -> "DeviceArray":
        return self.copy()

    def __reduce__(self) -> tuple[Any, ...]:
        return to_device, (self.to_host(), self.device.id)

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        if copy is False:
            raise ValueError("a DeviceArray cannot be seen from the host without a copy")
        return np.asarray(self.to_host(), dtype)

    def view(self) -> dlpack.View:
        """Returns the array's memory, as this process can address it."""
        address = self.address
        if self.device.id == "cpu":
            address = bindings.translate(address, self.nbytes) if self.nbytes else 0
        elif not self.device.is_shared:
            raise BufferError("the array is in a worker process; copy it with .to_host()")
        self.device.synchronize()  # The consumer may use the array on any stream.
        return dlpack.View(self, address, self.shape, None, self.dtype, self.is_read_only)

    @property
    def __cuda_array_interface__(self) -> dict[str, Any]:
        if not self.device.is_shared:
            raise AttributeError(f"the array is on {self.device.id}, not on a GPU in this process")
        view, is_record = self.view(), self.dtype.names is not None
        return {
            "version": 3,
            "data": (view.address if self.nbytes else 0, self.is_read_only),
            "shape": self.shape,
            "strides": None,
            "typestr": self.dtype.str,
            "descr": self.dtype.descr if is_record else [("", self.dtype.str)],
            "stream": None,
        }

    def __dlpack_device__(self) -> tuple[int, int]:
        kind, _, number = self.device.id.partition(":")
        return (dlpack.CPU, 0) if kind == "cpu" else (dlpack.CUDA, int(number))

    def __dlpack__(
        self,
        *,
        stream: int | None = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> object:
        device = self.__dlpack_device__()
        if dl_device is not None and tuple(dl_device) != device:
            if dl_device[0] != dlpack.CPU or copy is False:
                raise BufferError(f"the array is on {self.device.id}")
            return to_device(self, "cpu").__dlpack__(max_version=max_version)
        return dlpack.export((self.copy() if copy else self).view(), device, max_version)

    def __repr__(self) -> str:
        return f"DeviceArray(shape={self.shape}, dtype={self.dtype}, device={self.device.id!r})"


def adopt(value: Any, what: str, stream: int | None = None) -> Any:
    """Views another library's array as a `DeviceArray` or NumPy's. Other values pass through."""
    if isinstance(value, np.ndarray | DeviceArray) or not foreign.is_foreign(value):
        return value
    try:
        view, place = foreign.look_at(value, stream)
    except LaunchError as error:
        raise LaunchError(f"{what} cannot take this {type(value).__name__}: {error}") from None
    if place is None:
        return view.as_numpy()
    return DeviceArray(place[0], view.shape, view.dtype, place[1], view.is_read_only)


def as_device_array(array: Any) -> DeviceArray:
    """Returns a view of another library's GPU array, checked once, for launches in a tight loop.

    Those launches do not wait for that library's streams, so give them the one that it uses.
    """
    if not isinstance(view := adopt(array, "as_device_array"), DeviceArray):
        raise LaunchError("the array is not on a GPU; copy it to a device with nbcuda.to_device")
    return view


def on_host(value: Any, what: str) -> NDArray[Any]:
    array: NDArray[Any] = np.asanyarray(adopt(value, what))
    return array


def to_device(array: ArrayLike, device: str | Device | None = None) -> DeviceArray:
    """Copies an array to a device, where it stays between launches."""
    source, target = adopt(array, "to_device"), get_device(device)
    if isinstance(source, DeviceArray) and source.device is target:
        return source.copy()
    check_plain(host := np.asanyarray(source), "the array")
    buffer = target.allocate(host.nbytes)
    target.write(buffer.address, as_bytes(host))
    return DeviceArray(target, host.shape, host.dtype, buffer)
