"""What other libraries do with the GPU."""

import contextlib
import ctypes
import functools

from nbcuda.devices import get_device


def by_pycuda(source, symbol):
    """A context must be current. The function keeps its module alive."""
    from pycuda.compiler import SourceModule

    device = get_device("gpu")
    options = {"arch": device.arch.virtual, "code": str(device.arch), "cache_dir": False}
    module = SourceModule(source, nvcc=str(device.nvcc.path), no_extern_c=True, **options)
    return module.get_function(symbol)


@functools.cache
def _primary():
    """PyCUDA leaves a context pushed when it destroys the object, so this one is never destroyed."""
    from pycuda import driver

    driver.init()
    context = driver.Device(0).retain_primary_context()
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(context))
    return context


@contextlib.contextmanager
def primary_context():
    from pycuda import driver

    _primary().push()
    try:
        yield driver
    finally:
        driver.Context.pop()
