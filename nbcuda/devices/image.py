"""The PTX that nvcc has made of a source, which any device can load."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property

from nbcuda.diagnostics import MAIN_FILE, LaunchError
from nbcuda.engine.ptx import Effect, Function, Module, Name
from nbcuda.engine.runtime import abi
from nbcuda.hardware import Gpu, find_gpu
from nbcuda.toolchain import Arch, Build, Job
from nbcuda.toolchain.host import demangle


@dataclass(frozen=True, eq=False)
class PtxImage:
    job: Job
    build: Build
    ptx: str
    code: Module

    @cached_property
    def gpu(self) -> Gpu:
        """The GPU that the CPU engine imitates for this image."""
        return self.job.flags.gpu or default_gpu(self.job.arch)

    @cached_property
    def kernels(self) -> dict[str, Function]:
        """The kernels' entries, by demangled symbol."""
        return {demangle(kernel.name): kernel for kernel in self.code.kernels}

    @cached_property
    def own_files(self) -> frozenset[int]:
        """The PTX's numbers for the files that the user wrote."""
        own = (MAIN_FILE, *self.job.source.headers, *self.build.headers)
        return frozenset(number for number, file in self.code.files.items() if file in own)

    def names(self, symbol: str) -> set[str]:
        """Returns the special registers and the functions that a kernel or its callees use."""
        functions = self.code.reachable(self.code.functions[symbol])
        operands = (x for f in functions for i in f.instructions for x in i.operands)
        return {operand.name for operand in operands if isinstance(operand, Name)}

    def tells_lanes_apart(self, symbol: str) -> bool:
        """Tells whether a kernel's threads can be given different work without `threadIdx`."""
        if any(name.startswith(("%lane", "%warpid")) for name in self.names(symbol)):
            return True
        functions = self.code.reachable(self.code.functions[symbol])
        sharing = Effect.COLLECTIVE | Effect.WARP_SYNC | Effect.MEETS_OTHERS
        return any(i.opcode == "wmma" or i.has(sharing) for f in functions for i in f.instructions)

    @cached_property
    def is_debug(self) -> bool:
        """Whether this is a `-G` build."""
        target = re.search(r"^\.target .*", self.ptx, re.MULTILINE)
        return bool(target and "debug" in target[0])

    def synchronises_grid(self, symbol: str) -> bool:
        """Tells whether a kernel calls `grid.sync()`.

        Cooperative groups find the grid's barrier through the special register %envreg1. An
        unoptimised build reads that register even if it never waits, so there it proves nothing.
        """
        if "%envreg1" not in self.ptx or self.is_debug:
            return False
        return "%envreg1" in self.names(symbol)


def default_gpu(arch: Arch, usual: Gpu = abi.GPU) -> Gpu:
    """Returns the GPU to imitate if none is named: an H100 for code that needs one or later."""
    return find_gpu("H100") if arch.cc >= (9, 0) else usual


def check_headers(build: Build) -> None:
    """Refuses to go on if building the source again would read other headers than it did."""
    if build.is_current:
        return
    changed = (p for p, d in build.headers.items() if not replace(build, headers={p: d}).is_current)
    raise header_changed(changed)


def header_changed(paths: Iterable[str]) -> LaunchError:
    return LaunchError(
        f"a header has changed since this source was compiled ({', '.join(paths)}); "
        "compile the source again, or run its cell again"
    )
