"""Choosing a device."""

import functools
import os
import re
import threading
import warnings

from nbcuda.devices.cpu import CpuDevice
from nbcuda.devices.driver import find_driver
from nbcuda.devices.protocol import Device
from nbcuda.diagnostics import DeviceError, ToolchainError

_CPU = CpuDevice()
_choosing = threading.Lock()


def get_device(name: str | Device | None = None, *, isolate: bool = False) -> Device:
    """`"cpu"`, `"gpu"` or `"gpu:N"`. The default is `NBCUDA_DEVICE`, else a GPU, else the CPU.

    `isolate`, or `"isolated:N"`, puts a GPU in a worker process. The engine needs none.
    """
    if name is not None and not isinstance(name, str) and hasattr(name, "load"):
        return get_device(name.id, isolate=True) if isolate else name
    wanted = str(os.environ.get("NBCUDA_DEVICE", "") if name is None else name).strip().lower()
    with _choosing:
        if not wanted:
            return _default(isolate)
        if wanted == "cpu":
            return _CPU
        if match := re.fullmatch(r"(gpu|cuda|isolated)(?::(\d+))?", wanted):
            return _gpu(int(match[2] or 0), isolate or match[1] == "isolated")
    origin = "NBCUDA_DEVICE" if name is None else "the device"
    raise DeviceError(f"{origin} is {wanted!r}, but must be 'cpu', 'gpu', 'gpu:N' or 'isolated:N'")


@functools.cache
def _default(isolate: bool) -> Device:
    driver = find_driver()
    if driver and (driver.gpus or driver.error):
        try:
            return _gpu(0, isolate)
        except (DeviceError, ToolchainError) as error:
            warnings.warn(f"{error}. Meanwhile, kernels run on the CPU.", stacklevel=1)
    return _CPU


@functools.cache
def _gpu(number: int, isolate: bool) -> Device:
    driver = find_driver()
    if driver is None:
        raise DeviceError("there is no NVIDIA driver on this machine; use device='cpu'")
    if driver.error:
        raise DeviceError(f"NVIDIA's driver does not start ({driver.error}); see `nvidia-smi`")
    if number >= driver.gpus:
        raise DeviceError(f"there is no gpu:{number}; the driver sees {driver.gpus} GPUs")
    try:
        from nbcuda.devices.gpu import Card, GpuDevice
    except ImportError as error:
        raise DeviceError(
            f"there is a GPU, but PyCUDA does not load ({error}). Install it with "
            "`pip install pycuda`, which needs a system CUDA toolkit's nvcc on the PATH to build, "
            "or with `conda install -c conda-forge pycuda`"
        ) from error
    return GpuDevice(Card.of(number, driver.version), isolate=isolate)
