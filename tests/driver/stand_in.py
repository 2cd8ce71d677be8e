"""A CUDA driver for real PyCUDA to run on, with the engine as its GPU.

It holds callers to what cuda.h demands: a current context on each thread, opting in to large shared
memory, no allocation of nothing, and errors that stick after a fault.
"""

import atexit
import ctypes
import itertools
import os
import re
import shlex
import tempfile
import threading
import time
import traceback
from ctypes import c_float, c_int, c_uint64
from pathlib import Path
from types import SimpleNamespace

from nbcuda import engine
from nbcuda.engine import core, ptx
from nbcuda.engine.layout import SharedLayout, pack
from nbcuda.hardware import Block, Grid
from nbcuda.toolchain import find_nvcc
from tests.driver.build import build_driver, cuda_header

NAME = "Stand-in GPU"
MEMORY = 1 << 30
CONTEXT = 0xC0DE
CUDA = SimpleNamespace(
    **{n: int(v) for n, v in re.findall(r"\b(CU(?:DA)?_[A-Z_\d]+)\s*=\s*(\d+)\b", cuda_header())}
)
ATTRIBUTES = {
    "MULTIPROCESSOR_COUNT": 10,
    "CLOCK_RATE": 1_500_000,
    "MEMORY_CLOCK_RATE": 7_000_000,
    "GLOBAL_MEMORY_BUS_WIDTH": 128,
    "L2_CACHE_SIZE": 1 << 21,
}
FAULTS = {
    engine.FaultKind.MISALIGNED: CUDA.CUDA_ERROR_MISALIGNED_ADDRESS,
    engine.FaultKind.ASSERT: CUDA.CUDA_ERROR_ASSERT,
    engine.FaultKind.OUT_OF_BOUNDS: CUDA.CUDA_ERROR_ILLEGAL_ADDRESS,
}
MESSAGES = {
    CUDA.CUDA_ERROR_ILLEGAL_ADDRESS: b"an illegal memory access was encountered",
    CUDA.CUDA_ERROR_MISALIGNED_ADDRESS: b"misaligned address",
    CUDA.CUDA_ERROR_ASSERT: b"device-side assert triggered",
    CUDA.CUDA_ERROR_OUT_OF_MEMORY: b"out of memory",
}
NEED_A_CONTEXT = ("cuMem", "cuModule", "cuFunc", "cuLaunch", "cuEvent", "cuCtxSync", "cuCtxSet")


def put(pointer, type, value):
    type.from_address(pointer).value = value


def as_int(word):
    """Only the low half of a register that holds an int is defined."""
    return word & 0xFFFFFFFF


class Driver:
    """Each method is the driver function of its name, and returns its error if it has one."""

    def __init__(self):
        self.version = 1000 * find_nvcc().version.major
        self.calls = []
        self.sticky_error = 0
        self.printed = b""
        self.allocations = {}
        self.objects = {}
        self.handles = itertools.count(0x1000)
        self.thread = threading.local()

    @property
    def stack(self):
        return vars(self.thread).setdefault("stack", [])

    def dispatch(self, name, arguments):
        name = re.sub(r"_v\d$", "", name.decode())
        self.calls.append(name)
        try:
            if name.startswith(NEED_A_CONTEXT) and not self.stack:
                return CUDA.CUDA_ERROR_INVALID_CONTEXT
            if name.startswith(NEED_A_CONTEXT) and self.sticky_error:
                return self.sticky_error
            method = getattr(self, name)
            return method(*arguments[: method.__code__.co_argcount - 1]) or 0
        except Exception:
            traceback.print_exc()
            return CUDA.CUDA_ERROR_UNKNOWN

    def new(self, out, **fields):
        self.objects[handle := next(self.handles)] = SimpleNamespace(**fields)
        put(out, c_uint64, handle)

    def cuInit(self):
        pass

    def cuDriverGetVersion(self, out):
        put(out, c_int, self.version)

    def cuGetErrorString(self, error, out):
        text = MESSAGES.setdefault(as_int(error), b"error %d" % as_int(error))
        put(out, ctypes.c_char_p, text)

    def cuDeviceGetCount(self, out):
        put(out, c_int, 1)

    def cuDeviceGet(self, out, number):
        put(out, c_int, 0)
        return CUDA.CUDA_ERROR_INVALID_DEVICE if as_int(number) else 0

    def cuDeviceGetName(self, out):
        ctypes.memmove(out, NAME.encode() + b"\0", len(NAME) + 1)

    def cuDeviceComputeCapability(self, major, minor):
        put(major, c_int, 8)
        put(minor, c_int, 6)

    def cuDeviceGetAttribute(self, out, attribute):
        known = {getattr(CUDA, f"CU_DEVICE_ATTRIBUTE_{n}"): v for n, v in ATTRIBUTES.items()}
        put(out, c_int, known[as_int(attribute)])

    def cuDeviceGetPCIBusId(self, out):
        ctypes.memmove(out, b"0000:01:00.0\0", 13)

    def cuDevicePrimaryCtxRetain(self, out):
        put(out, c_uint64, CONTEXT)

    def cuDevicePrimaryCtxRelease(self):
        pass

    def cuCtxPushCurrent(self, context):
        self.stack.append(context)

    def cuCtxPopCurrent(self, out):
        if not self.stack:
            return CUDA.CUDA_ERROR_INVALID_CONTEXT
        put(out, c_uint64, self.stack.pop())

    def cuCtxGetDevice(self, out):
        put(out, c_int, 0)

    def cuCtxSetLimit(self):
        pass

    def cuCtxSynchronize(self):
        libc = ctypes.CDLL(None)
        libc.printf(b"%s", self.printed)  # through C's buffer, as the real one does
        self.printed = b""

    def cuMemAlloc(self, out, size):
        if size == 0:
            return CUDA.CUDA_ERROR_INVALID_VALUE
        if size + sum(self.allocations.values()) > MEMORY:
            return CUDA.CUDA_ERROR_OUT_OF_MEMORY
        self.allocations[address := core.allocate(size)] = size
        put(out, c_uint64, address)

    def cuMemFree(self, address):
        del self.allocations[address]
        core.free(address)

    def cuMemcpyHtoD(self, target, source, size):
        ctypes.memmove(core.translate(target, size), source, size)

    def cuMemcpyDtoH(self, target, source, size):
        ctypes.memmove(target, core.translate(source, size), size)

    def cuMemcpyDtoD(self, target, source, size):
        ctypes.memmove(core.translate(target, size), core.translate(source, size), size)

    def cuModuleLoadDataEx(self, out, image):
        header_size = ctypes.c_uint16.from_address(image + 6).value
        fatbin = ctypes.string_at(image, header_size + c_uint64.from_address(image + 8).value)
        text = max(re.findall(rb"\.version \d[^\0]*", fatbin), key=len).decode()
        code = ptx.parse(text)
        self.new(out, code=code, program=engine.Program(engine.code.Code(text, code)))

    def cuModuleUnload(self, module):
        del self.objects[module]

    def cuModuleGetFunction(self, out, module, name):
        code = self.objects[module].code
        if not (kernel := code.functions.get(ctypes.string_at(name).decode())):
            return CUDA.CUDA_ERROR_NOT_FOUND
        static = sum(array.size for array in SharedLayout.of(code, kernel).offsets)
        self.new(out, module=module, kernel=kernel, static=static, dynamic=49152 - static)

    def cuModuleGetGlobal(self, address, size, module, name):
        extent = self.objects[module].program.variable(ctypes.string_at(name).decode())
        put(address, c_uint64, extent.address)
        put(size, c_uint64, extent.size)

    def cuFuncGetAttribute(self, out, attribute, function):
        known = {CUDA.CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES: self.objects[function].static}
        put(out, c_int, known[as_int(attribute)])

    def cuFuncSetAttribute(self, function, attribute, value):
        assert as_int(attribute) == CUDA.CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES
        if self.objects[function].static + as_int(value) > 101376:
            return CUDA.CUDA_ERROR_INVALID_VALUE
        self.objects[function].dynamic = as_int(value)

    def cuFuncSetBlockShape(self):
        pass

    def cuLaunchKernel(self, handle, gx, gy, gz, bx, by, bz, shared, stream, arguments, extra):
        function = self.objects[handle]
        grid, block = Grid(*map(as_int, (gx, gy, gz))), Block(*map(as_int, (bx, by, bz)))
        _, buffer, _, size = (c_uint64 * 4).from_address(extra)
        params = ctypes.string_at(buffer, c_uint64.from_address(size).value)
        fits = 0 < block.size <= 1024 and grid.size and as_int(shared) <= function.dynamic
        if not fits or len(params) != pack(function.kernel.params)[1]:
            return CUDA.CUDA_ERROR_INVALID_VALUE
        program = self.objects[function.module].program
        outcome = program.launch(function.kernel.name, grid, block, as_int(shared), params)
        self.printed += outcome.output.encode()
        if outcome.fault:  # a launch is asynchronous, so only later calls report it
            self.sticky_error = FAULTS.get(outcome.fault.kind, CUDA.CUDA_ERROR_LAUNCH_FAILED)

    def cuEventCreate(self, out):
        self.new(out, time=None)

    def cuEventRecord(self, event):
        self.objects[event].time = time.perf_counter()

    def cuEventElapsedTime(self, out, start, end):
        put(out, c_float, 1000 * (self.objects[end].time - self.objects[start].time))

    def cuEventDestroy(self, event):
        del self.objects[event]


driver = None


def install(folder):
    """Loads the stand-in as `libcuda.so.1`. This must come before PyCUDA is imported."""
    global driver, callback
    driver = Driver()
    with tempfile.TemporaryDirectory() as scratch:
        library = ctypes.CDLL(str(build_driver(Path(scratch))), ctypes.RTLD_GLOBAL)
    callback = ctypes.CFUNCTYPE(c_int, ctypes.c_char_p, ctypes.POINTER(c_uint64))(driver.dispatch)
    hook = ctypes.c_void_p.in_dll(library, "stand_in")
    hook.value = ctypes.cast(callback, ctypes.c_void_p).value
    atexit.register(setattr, hook, "value", None)
    if "NBCUDA_NVCC" not in os.environ or Path(os.environ["NBCUDA_NVCC"]).parent != folder:
        os.environ["NBCUDA_NVCC"] = str(nvcc_that_keeps_ptx(folder))
    return driver


def nvcc_that_keeps_ptx(folder):
    """PyCUDA asks for `--cubin`. The engine needs PTX, so this gives it a fat binary with both."""
    folder.mkdir(parents=True, exist_ok=True)
    real = shlex.quote(str(find_nvcc().path))
    script = folder / "nvcc"
    script.write_text(f"""#!/bin/sh
[ "$1" = --cubin ] || exec {real} "$@"
shift
for word; do case $word in compute_*) virtual=$word;; esac; done
exec {real} --fatbin --no-compress -o kernel.cubin -code "$virtual" "$@"
""")
    script.chmod(0o755)
    return script
