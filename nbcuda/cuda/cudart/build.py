"""Building the runtime library, and the library that watches a program on a real GPU."""

import re
from pathlib import Path

from nbcuda.cuda import native
from nbcuda.cuda.driver import build as driver
from nbcuda.engine.runtime import bindings, recipes
from nbcuda.toolchain import Nvcc, host

# With a soname of its own, the library is never taken for NVIDIA's by PyTorch and its kin.
SONAME = "libnbcudart.so"
_NATIVE = Path(__file__).with_name("native")


def watcher(nvcc: Nvcc) -> Path:
    """Returns the library that reports a program's crashes and ignored failures on a real GPU."""
    source = Path(__file__).with_name("watcher.cpp")
    return native.build_library(nvcc, source, "watcher.so", key=recipes.digest_of(_NATIVE))


def library(nvcc: Nvcc) -> Path:
    """Returns the `libcudart` of the CPU engine."""
    needs, vendor = [driver.library(nvcc), bindings.library_path()], nvcc.runtime

    def functions() -> list[str]:
        return re.findall(r" T (\w+)", host.output(["nm", "-D", "--defined-only", vendor]))

    def files() -> dict[str, str]:
        errors = native.table("ErrorName RUNTIME_ERRORS", native.runtime_errors(nvcc))
        return {
            "tables.cpp": native.TABLES_HEAD + errors,
            # Other names stay unversioned, so that pthread_create can come before the C library's.
            "versions": f"{vendor.name} {{ global: cuda*; __cuda*; }};",
        }

    options = ["-includetables.cpp", "-Wl,--version-script=versions"]
    key = Path(__file__).read_bytes()
    return native.build_library(nvcc, _NATIVE, SONAME, needs, functions, options, files, key)
