"""From one or several files to an executable."""

import os
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from nbcuda.devices import Device, Image, get_device
from nbcuda.diagnostics import MAIN_FILE, CompileError, Diagnostic, LaunchError, Source
from nbcuda.engine import abi, ptx
from nbcuda.frontend.text import has_main
from nbcuda.hardware import Gpu, find_gpu
from nbcuda.kernels import Module
from nbcuda.kernels.compiler import job_for
from nbcuda.programs import libraries
from nbcuda.programs.linking import link
from nbcuda.toolchain import Arch
from nbcuda.toolchain.debug import unoptimised

_SOURCES = (".cu", ".c", ".cc", ".cpp", ".cxx")
SUFFIXES = (*_SOURCES, ".h", ".cuh", ".hpp")


@dataclass(frozen=True)
class Executable:
    module: Module  # the kernels of the file with main()
    images: list[Image]  # one for each CUDA file or, with -rdc, one for all
    gpu: Gpu
    is_sanitized: bool
    is_profiled: bool

    @property
    def is_emulated(self) -> bool:
        return self.module.device.id == "cpu"


def build(
    source: Source,
    flags: str | Iterable[str] = (),
    device: str | Device | None = None,
    gpu: str | None = None,
    others: Iterable[str] = (),
    sanitize: bool = False,
    profile: bool = False,
) -> Executable:
    """`others` are those of the source's saved files that are compiled with it.

    `gpu` is the one that the CPU engine imitates.
    """
    gpu = gpu or os.environ.get("NBCUDA_GPU")
    if sanitize and profile:
        raise LaunchError("the sanitizer runs an unoptimised build, so profile in another run")
    target = get_device("cpu" if sanitize or profile else device)
    job, chosen = job_for(source, flags, target), target.gpu
    job = replace(job, phase="program", others=tuple(others))
    if target.id == "cpu":
        chosen = find_gpu(gpu or chosen)
        arch = job.flags.arch or job.nvcc.nearest(min(Arch(*chosen.capability.cc), abi.NEWEST_ARCH))
        job = replace(job, arch=arch, flags=libraries.unlinked(job.flags))
    try:
        module = Module(unoptimised(job) if sanitize else job, target)
    except CompileError as error:
        explain = libraries.explain if target.id == "cpu" else lambda found: found
        raise CompileError(dict.fromkeys(map(explain, error.diagnostics))) from None
    first = module.image
    images, texts = [first], first.build.other_ptx
    if texts and job.flags.is_relocatable:
        images, texts = [], [link([first.ptx, *texts])]
    images += (replace(first, ptx=text, code=ptx.parse(text)) for text in texts)
    return Executable(module, images, chosen, sanitize, profile)


def is_compiled(name: str) -> bool:
    return name.endswith(_SOURCES)


def gather(
    files: Mapping[str, str], folder: Path, headers: Mapping[str, str] | None = None
) -> tuple[Source, list[str]]:
    """The file with `main()` as a source that has the rest, and those of them to compile."""
    compiled = list(filter(is_compiled, files))
    if not compiled:
        raise CompileError([Diagnostic("error", "no-main", "there is no .cu file to build")])
    # The compilers know the first file by one name, which no other can have.
    first = max(compiled, key=lambda n: (n == MAIN_FILE, n.endswith(".cu"), has_main(files[n])))
    text, namesake = files[first], folder / MAIN_FILE
    if first != MAIN_FILE and namesake.is_file():
        include = rf'(#\s*include\s*)"{re.escape(MAIN_FILE)}"'
        text = re.sub(include, lambda match: f'{match[1]}"{namesake}"', text)
    rest = {name: other for name, other in {**(headers or {}), **files}.items() if name != first}
    return Source(text, first, rest, folder), [name for name in compiled if name != first]
