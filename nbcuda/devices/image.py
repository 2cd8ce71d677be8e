"""What nvcc has made of a source, which any device can load."""

from dataclasses import dataclass
from functools import cached_property

from nbcuda.diagnostics import MAIN_FILE, LaunchError
from nbcuda.engine.ptx import Function, Module, Name
from nbcuda.toolchain import Build, Job
from nbcuda.toolchain.host import demangle


@dataclass(frozen=True, eq=False)
class Image:
    job: Job
    build: Build
    ptx: str
    code: Module

    @cached_property
    def kernels(self) -> dict[str, Function]:
        """By demangled symbol."""
        return {demangle(kernel.name): kernel for kernel in self.code.kernels}

    @cached_property
    def own_files(self) -> frozenset[int]:
        """The PTX's numbers for the files that the user wrote."""
        own = (MAIN_FILE, *self.job.source.headers, *self.build.headers)
        return frozenset(number for number, file in self.code.files.items() if file in own)

    def names(self, symbol: str) -> set[str]:
        """The special registers and the functions that a kernel or its callees use."""
        functions = self.code.reachable(self.code.functions[symbol])
        operands = (x for f in functions for i in f.instructions for x in i.operands)
        return {operand.name for operand in operands if isinstance(operand, Name)}

    def synchronises_grid(self, symbol: str) -> bool:
        """Cooperative groups find the grid's barrier through a special register.

        An unoptimised build reads that even if it never waits there, so it tells nothing.
        """
        if "%envreg1" not in self.ptx or {"-G", "--device-debug"} & set(self.job.flags.words):
            return False
        return "%envreg1" in self.names(symbol)


def check_headers(build: Build) -> None:
    """Before a source is built again, since that would read them anew."""
    if not build.is_current:
        raise LaunchError("a header has changed since this source was compiled; compile it again")
