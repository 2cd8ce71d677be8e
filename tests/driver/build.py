"""Builds the stand-in `libcuda.so.1`, and real PyCUDA against it.

`python -m tests.driver.build` installs PyCUDA into the running environment. It needs no driver
and no system CUDA: the headers come from the pip toolkit.
"""

import functools
import importlib.metadata
import importlib.util
import re
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path
from types import SimpleNamespace

PYCUDA = "pycuda==2026.1"

# Every driver function takes at most 12 integers or pointers, so one shape of forwarder fits all.
# PyCUDA's destructors call the driver while an exception is pending, which Python code must not
# see.
FORWARDER = """
extern int PyGILState_Ensure(void);
extern void PyGILState_Release(int), PyErr_Fetch(void**, void**, void**),
    PyErr_Restore(void*, void*, void*);
int (*stand_in)(const char* name, unsigned long* arguments);

static int forward(const char* name, unsigned long* arguments) {
  if (!stand_in) return 0;
  void *type, *value, *traceback;
  int gil = PyGILState_Ensure();
  PyErr_Fetch(&type, &value, &traceback);
  int result = stand_in(name, arguments);
  PyErr_Restore(type, value, traceback);
  PyGILState_Release(gil);
  return result;
}
typedef unsigned long W;
#define FORWARD(name) int name(W a, W b, W c, W d, W e, W f, W g, W h, W i, W j, W k, W l) { \\
  return forward(#name, (W[]){a, b, c, d, e, f, g, h, i, j, k, l}); }
"""


def toolkit_include():
    files = importlib.metadata.files("nvidia-cuda-runtime")
    return next(Path(file.locate()).parent for file in files if file.name == "cuda.h")


@functools.cache
def cuda_header(*defines):
    command = ["gcc", "-E", "-P", *defines, toolkit_include() / "cuda.h"]
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout


def constants():
    found = re.findall(r"\b(CU(?:DA)?_[A-Z_\d]+)\s*=\s*(0x\w+|\d+)\b", cuda_header())
    return SimpleNamespace(**{name: int(value, 0) for name, value in found})


def build_driver(folder):
    """Writes a library that hands every function of cuda.h to the `stand_in` callback."""
    declarations = cuda_header() + cuda_header("-D__CUDA_API_VERSION_INTERNAL")
    names = {*re.findall(r"CUresult\s+(cu\w+)\s*\(", declarations)}
    names |= {"cuProfilerInitialize", "cuProfilerStart", "cuProfilerStop"}
    source = FORWARDER + "".join(f"FORWARD({name})\n" for name in sorted(names))
    library, stamp = folder / "libcuda.so", folder / "libcuda.c"
    if not stamp.exists() or stamp.read_text() != source:
        command = ["gcc", "-xc", "-shared", "-fPIC", "-Wl,-soname,libcuda.so.1", "-o", library, "-"]
        subprocess.run(command, input=source, text=True, check=True)
        stamp.write_text(source)
    return library


def install_pycuda():
    pip = [sys.executable, "-m", "pip", "--quiet"]
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        build_driver(folder)
        subprocess.run([*pip, "download", "--no-deps", "--dest", folder, PYCUDA], check=True)
        with tarfile.open(next(folder.glob("pycuda-*.tar.gz"))) as archive:
            archive.extractall(folder / "source", filter="data")
        (source,) = (folder / "source").iterdir()
        settings = {
            "CUDA_ROOT": str(toolkit_include().parent),
            "CUDADRV_LIB_DIR": [name],
            "CUDA_ENABLE_CURAND": False,
            "CXXFLAGS": ["-O1", "-g0"],
        }
        lines = [f"{key} = {value!r}\n" for key, value in settings.items()]
        (source / "siteconf.py").write_text("".join(lines))
        subprocess.run([*pip, "install", source], check=True)


if __name__ == "__main__" and not importlib.util.find_spec("pycuda"):
    print("Building PyCUDA; this takes a few minutes, once.", flush=True)
    install_pycuda()
