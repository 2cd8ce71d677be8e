"""DLPack's capsules, as dlpack.h lays them out."""

import ctypes
from ctypes import POINTER, c_int32, c_int64, c_uint8, c_uint16, c_uint32, c_uint64
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nbcuda.analysis.small_floats import dtype_named

CPU, CUDA, CUDA_HOST, CUDA_MANAGED = 1, 2, 3, 13
_READ_ONLY, _IS_COPIED = 1, 2
# Each of DLPack's type codes has NumPy's kind for items of 1, 2, 4, 8 and 16 bytes, or a space.
_KINDS = {0: "iiii", 1: "uuuu", 2: " fff", 5: "   cc", 6: "b"}
_DTYPES: dict[tuple[int, int], np.dtype[Any]] = {
    (code, 8 << power): np.dtype(f"{kind}{1 << power}")
    for code, kinds in _KINDS.items()
    for power, kind in enumerate(kinds)
    if kind != " "
}
_OTHERS = {(4, 16): "bfloat16", (10, 8): "float8_e4m3fn", (12, 8): "float8_e5m2"}
_CODES = {dtype: code for (code, _), dtype in _DTYPES.items()}
_OTHER_CODES = {name: code for (code, _), name in _OTHERS.items()}
_name_of = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(
    ("PyCapsule_GetName", ctypes.pythonapi)
)
_pointer_of = ctypes.PYFUNCTYPE(c_uint64, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


class _Tensor(ctypes.Structure):
    _fields_ = (
        ("data", c_uint64),
        ("device_type", c_int32),
        ("device_id", c_int32),
        ("ndim", c_int32),
        ("code", c_uint8),
        ("bits", c_uint8),
        ("lanes", c_uint16),
        ("shape", POINTER(c_int64)),
        ("strides", POINTER(c_int64)),
        ("byte_offset", c_uint64),
    )


class _Versioned(ctypes.Structure):
    _fields_ = (
        ("version", c_uint32 * 2),
        ("manager", c_uint64 * 2),
        ("flags", c_uint64),
        ("tensor", _Tensor),
    )


@dataclass
class View:
    """An array in memory that belongs to `owner`, and that lives as long as the view does."""

    owner: object
    address: int
    shape: tuple[int, ...]
    strides: tuple[int, ...] | None  # Strides are in bytes, and None means C order.
    dtype: np.dtype[Any]
    is_read_only: bool = False

    @property
    def __array_interface__(self) -> dict[str, Any]:
        return {
            "version": 3,
            "data": (self.address or 1, self.is_read_only),  # Only an empty array is at 0.
            "shape": self.shape,
            "strides": self.strides,
            "typestr": f"|V{self.dtype.itemsize}",
        }

    def as_numpy(self) -> NDArray[Any]:
        """Returns the view as NumPy's array, whose elements must not be touched if on a GPU."""
        return np.asarray(self).view(self.dtype)

    @property
    def is_contiguous(self) -> bool:
        step = self.dtype.itemsize
        for side, stride in zip(self.shape[::-1], (self.strides or ())[::-1], strict=False):
            if side > 1 and stride != step:
                return 0 in self.shape
            step *= side
        return True


def _open(capsule: object) -> tuple[_Tensor, int]:
    """Returns a capsule's tensor and its flags."""
    address = _pointer_of(capsule, name := _name_of(capsule))
    if name == b"dltensor":
        return _Tensor.from_address(address), 0
    managed = _Versioned.from_address(address)
    if managed.version[0] != 1:
        raise BufferError(f"it uses version {managed.version[0]} of DLPack")
    return managed.tensor, managed.flags


def view_of(array: Any, stream: int | None) -> View:
    """Views an array. Its capsule stays unconsumed, so its own destructor frees the memory."""
    try:
        capsule = array.__dlpack__(stream=stream, max_version=(1, 1))
    except TypeError:  # This is the standard's way to detect an older producer.
        capsule = array.__dlpack__(stream=stream)
    tensor, flags = _open(capsule)
    kind = tensor.code, tensor.bits
    dtype = dtype_named(_OTHERS[kind]) if kind in _OTHERS else _DTYPES.get(kind)
    if dtype is None or tensor.lanes != 1:
        raise BufferError(f"NumPy has no type like its {getattr(array, 'dtype', 'elements')}")
    rank, size = tensor.ndim, dtype.itemsize
    strides = tuple([size * step for step in tensor.strides[:rank]]) if tensor.strides else None
    address, shape = tensor.data + tensor.byte_offset, tuple(tensor.shape[:rank] if rank else ())
    return View(capsule, address, shape, strides, dtype, bool(flags & (_READ_ONLY | _IS_COPIED)))


def export(view: View, device: tuple[int, int], max_version: tuple[int, int] | None) -> object:
    """Has NumPy make a capsule, whose deleter is safe on any thread, and then relabels it."""
    if (code := _CODES.get(view.dtype, _OTHER_CODES.get(view.dtype.type.__name__))) is None:
        raise BufferError(f"DLPack has no type like {view.dtype}")
    known_to_numpy = view.dtype if view.dtype.kind == "c" else f"u{view.dtype.itemsize}"
    array = view.as_numpy().view(known_to_numpy)
    is_versioned = max_version and np.lib.NumpyVersion(np.__version__) >= "2.1.0"
    capsule = array.__dlpack__(max_version=max_version) if is_versioned else array.__dlpack__()
    tensor, _ = _open(capsule)
    tensor.code, (tensor.device_type, tensor.device_id) = code, device
    return capsule
