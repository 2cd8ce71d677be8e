"""How g++ compiles the C++ of CUDA's stand-ins, and the object files that a wheel has ready.

The driver and the runtime library take g++ a quarter of a minute. Their code depends only on the
version of CUDA's headers, so hatch_build.py runs `python -m nbcuda.cuda.objects FOLDER` to compile
it. What depends on the machine, such as paths, is added when `native.py` links a library.
"""

import functools
import hashlib
import importlib.metadata
import re
import sys
from collections.abc import Sequence
from pathlib import Path

from nbcuda.cuda.protocol.header import header_text, write_header
from nbcuda.engine.runtime import recipes
from nbcuda.toolchain import host, scratch

DRIVER = Path(__file__).parent / "driver/native"
_IN_A_WHEEL = DRIVER, Path(__file__).parent / "cudart/native"
_OPTIONS = ("-std=c++17", "-O1", "-w", "-pthread", "-fvisibility=hidden", "-fno-strict-aliasing")


def sources(code: Path) -> list[str]:
    """Returns g++'s inputs for the C++ under a folder, or in one file."""
    return recipes.one_unit(code) if code.is_dir() else [str(code)]


def options(code: Path, toolkit: Sequence[Path]) -> list[str]:
    """Returns g++'s options, given the toolkit's include folders. messages.h must be in `.`."""
    return [*_OPTIONS, *(f"-I{path}" for path in (recipes.NATIVE, DRIVER, code, ".", *toolkit))]


def name_for(code: Path, toolkit: tuple[Path, ...]) -> str:
    """Returns a name for the object file, which changes with all that goes into that file."""
    own = [recipes.digest_of(path) for path in (code, DRIVER, recipes.NATIVE)]
    has_nvtx = any(Path(folder, "nvtx3/nvToolsExtMem.h").is_file() for folder in toolkit)
    inputs = _OPTIONS, own, header_text(), _cuda_version(toolkit), has_nvtx
    return f"{hashlib.sha256(repr(inputs).encode()).hexdigest()[:32]}.o"


@functools.cache
def _cuda_version(toolkit: tuple[Path, ...]) -> list[bytes]:
    """Reads the version from cuda.h. The releases of one version have the same interface."""
    headers = filter(Path.is_file, (folder / "cuda.h" for folder in toolkit))
    text = next(map(Path.read_bytes, headers), b"")
    return re.findall(rb"#define CUDA_VERSION (\d+)", text)[:1]


def compile_for_a_wheel(target: Path) -> None:
    """Compiles the objects into a folder, with the headers that pip has installed."""
    files = importlib.metadata.files("nvidia-cuda-runtime") or []
    toolkit = tuple(Path(str(file.locate())).parent for file in files if file.name == "cuda.h")
    with scratch.folder() as folder:
        write_header(folder)
        for code in _IN_A_WHEEL:
            words = [*options(code, toolkit), *sources(code)]
            output = target / name_for(code, toolkit)
            host.output([host.gxx(), "-c", "-fPIC", "-o", output, *words], folder)


if __name__ == "__main__":
    compile_for_a_wheel(Path(sys.argv[1]).absolute())
