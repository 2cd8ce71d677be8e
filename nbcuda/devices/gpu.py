"""A real GPU, through PyCUDA."""

import contextlib
import ctypes
import os
import re
import tempfile
import threading
import warnings
import weakref
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from pycuda import driver
from pycuda.compiler import SourceModule

from nbcuda.devices.protocol import Buffer, Bytes, Image
from nbcuda.diagnostics import (
    CompileError,
    DeviceError,
    Diagnostic,
    KernelFault,
    LaunchError,
    OutOfMemoryError,
)
from nbcuda.engine import Extent, Outcome
from nbcuda.engine.abi import OUTPUT_LIMIT
from nbcuda.hardware import Block, Gpu, Grid, nearest_capability
from nbcuda.toolchain import Arch, CudaVersion, cache, find_nvcc
from nbcuda.toolchain.build import workspace
from nbcuda.toolchain.host import demangle

_FAULT_CODES = {"illegal memory": "out-of-bounds", "misaligned": "misaligned", "assert": "assert"}


class GpuDevice:
    def __init__(self, number: int, driver_version: CudaVersion) -> None:
        self.id = f"gpu:{number}"
        self.lost = False
        self.launching = threading.Lock()
        try:
            driver.init()
            device = driver.Device(number)
            self.arch = Arch(*device.compute_capability())
            self.nvcc = find_nvcc(driver_version, self.arch)
            # The primary context is the one that PyTorch and CuPy use too.
            self._context = device.retain_primary_context()
        except driver.Error as error:
            raise DeviceError(f"{self.id} cannot be used: {error}") from error
        self.name: str = device.name()
        self.model, self.unit, self.gpu = self.name, device.pci_bus_id(), _describe(device)
        # CUDA refuses this once another library has run a kernel that prints.
        with self.current(), contextlib.suppress(driver.Error):
            driver.Context.set_limit(driver.limit.PRINTF_FIFO_SIZE, OUTPUT_LIMIT)

    @contextlib.contextmanager
    def current(self) -> Iterator[None]:
        """Each thread has its own stack of contexts, and one left on it at exit aborts Python."""
        if self.lost:
            raise DeviceError(
                f"{self.name} cannot be used after a kernel's fault until Python is restarted; "
                "device='cpu' still works"
            )
        self._context.push()
        try:
            yield
        except driver.MemoryError as error:
            raise OutOfMemoryError(f"{self.name} is out of memory") from error
        except driver.Error as error:
            raise DeviceError(f"{self.name}: {error}") from error
        finally:
            driver.Context.pop()

    def release_with(self, owner: object, held: list[Any]) -> None:
        """PyCUDA's objects can be destroyed on any thread only while their context is current."""

        def release() -> None:
            if self.lost:  # nothing can be freed any more, and PyCUDA would say so for each
                ctypes.pythonapi.Py_IncRef(ctypes.py_object(held))
                return
            self._context.push()
            held.clear()
            driver.Context.pop()

        weakref.finalize(owner, release)

    def target(self, wanted: Arch | None) -> Arch:
        if wanted and wanted.cc > self.arch.cc:
            message = f"-arch={wanted} is newer than {self.name}, which is {self.arch}"
            raise CompileError([Diagnostic("error", "bad-flag", message, "leave out -arch")])
        return wanted if wanted and wanted.cc == self.arch.cc else self.arch

    def load(self, image: Image) -> "GpuProgram":
        return GpuProgram(self, image)

    def allocate(self, size: int) -> Buffer:
        with self.current():
            held = [driver.mem_alloc(max(size, 1))]  # CUDA refuses to allocate nothing
        buffer = Buffer(int(held[0]), size)
        self.release_with(buffer, held)
        return buffer

    def write(self, address: int, data: Bytes) -> None:
        with self.current():
            if data.size:
                driver.memcpy_htod(address, data)

    def read(self, address: int, out: Bytes) -> None:
        with self.current():
            if out.size:
                driver.memcpy_dtoh(out, address)

    def copy(self, target: int, source: int, size: int) -> None:
        with self.current():
            if size:
                driver.memcpy_dtod(target, source, size)

    def __repr__(self) -> str:
        return f"<{self.id}: {self.name}>"


def _describe(device: Any) -> Gpu:
    def attribute(name: str) -> int:
        return int(device.get_attribute(getattr(driver.device_attribute, name)))

    cc = device.compute_capability()
    memory_khz, bus_bits = attribute("MEMORY_CLOCK_RATE"), attribute("GLOBAL_MEMORY_BUS_WIDTH")
    return Gpu(
        device.name(),
        replace(nearest_capability(cc), cc=cc),
        sms=attribute("MULTIPROCESSOR_COUNT"),
        max_clock_mhz=attribute("CLOCK_RATE") // 1000,
        mem_clock_mhz=memory_khz // 1000,
        bus_bits=bus_bits,
        l2_bytes=attribute("L2_CACHE_SIZE"),
        dram_bytes_per_second=2e3 * memory_khz * bus_bits / 8,  # on both edges of the clock
    )


class GpuProgram:
    def __init__(self, device: GpuDevice, image: Image) -> None:
        self._device = device
        self._prints = "vprintf" in image.code.functions
        self._cooperative = set(filter(image.synchronises_grid, image.code.functions))
        with device.current():
            module, cubin = _load_module(image)
            self._held = [module, driver.Event(), driver.Event()]
        device.release_with(self, self._held)
        # What is in an unnamed namespace has another symbol in each build.
        symbols = map(bytes.decode, set(re.findall(rb"\b_Z\w+", cubin)))
        self._symbols = {demangle(symbol): symbol for symbol in symbols}

    def _own(self, symbol: str) -> str:
        return self._symbols.get(demangle(symbol), symbol) if symbol.startswith("_Z") else symbol

    def variable(self, symbol: str) -> Extent:
        with self._device.current():
            address, size = self._held[0].get_global(self._own(symbol))
        return Extent(symbol, int(address), size)

    def launch(self, symbol: str, grid: Grid, block: Block, shared: int, params: bytes) -> Outcome:
        device, (module, start, end) = self._device, self._held
        if symbol in self._cooperative:
            raise LaunchError(
                "a kernel that synchronises its grid needs a cooperative launch, which PyCUDA "
                "cannot make; compile it with device='cpu'"
            )
        with device.launching, device.current(), _c_output(self._prints) as output:
            function = module.get_function(self._own(symbol))
            if function.shared_size_bytes + shared > device.gpu.capability.smem_per_block_default:
                attribute = driver.function_attribute.MAX_DYNAMIC_SHARED_SIZE_BYTES
                function.set_attribute(attribute, shared)
            function.prepare(f"{len(params)}s" if params else "")
            start.record()
            try:
                arguments = [params] if params else []
                function.prepared_call(tuple(grid), tuple(block), *arguments, shared_size=shared)
            except driver.Error as error:
                raise LaunchError(f"{device.name} refused the launch: {error}") from error
            try:
                end.record()
                driver.Context.synchronize()  # unlike an event's, this flushes the printf buffer
            except driver.Error as error:
                device.lost = True
                raise KernelFault([_fault(str(error), demangle(symbol), device.name)]) from error
            return Outcome(end.time_since(start) / 1000, output())


def _load_module(image: Image) -> tuple[Any, bytes]:
    """The module and its machine code."""
    job = image.job
    entry = cache.entry("cubins", job.key, image.build.headers)
    if cubin := cache.read(entry):
        return driver.module_from_buffer(cubin), cubin
    if not image.build.is_current:
        raise LaunchError("a header has changed since this source was compiled; compile it again")
    # PyCUDA's own cache is not safe against a kill in mid-write, so it only hands over the result.
    with workspace(job) as space, tempfile.TemporaryDirectory(prefix="nbcuda-") as private:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "The CUDA compiler succeeded")  # already reported
            module = SourceModule(
                job.source.text + "\n",
                nvcc=str(job.nvcc.path),
                options=[*space.include_flags, *job.flags.words],
                no_extern_c=True,
                arch=job.virtual_arch,
                code=str(job.arch),
                cache_dir=private,
            )
        cubin = b"".join(file.read_bytes() for file in Path(private).iterdir())
    cache.write(entry, cubin)
    return module, cubin


@contextlib.contextmanager
def _c_output(wanted: bool) -> Iterator[Callable[[], str]]:
    """The driver prints to the process's own stdout, which is not the cell's."""
    if not wanted:
        yield str
        return
    flush = ctypes.CDLL(None).fflush
    flush(None)
    with tempfile.TemporaryFile("w+", encoding="utf-8", errors="replace") as capture:

        def text() -> str:
            flush(None)
            capture.seek(0)
            return capture.read()

        original = os.dup(1)
        os.dup2(capture.fileno(), 1)
        try:
            yield text
        finally:
            flush(None)
            os.dup2(original, 1)
            os.close(original)


def _fault(error: str, kernel: str, gpu: str) -> Diagnostic:
    return Diagnostic(
        "error",
        next((code for words, code in _FAULT_CODES.items() if words in error), "gpu-fault"),
        f"{kernel} failed on {gpu}: {error.rpartition('failed: ')[2]}",
        "compile it with device='cpu' to see the line and the thread. "
        "CUDA cannot use the GPU again until Python is restarted",
    )
