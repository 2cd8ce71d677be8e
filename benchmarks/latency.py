"""How long a user waits: for a cell, beside nvcc4jupyter, nvcc and the first release."""

import itertools
import os
import signal
import statistics
import subprocess
import tempfile
import threading
import time
from collections.abc import Callable
from pathlib import Path

import installs
import numpy as np
from IPython.core.completer import provisionalcompleter
from IPython.core.interactiveshell import InteractiveShell
from IPython.utils.capture import capture_output
from nvcc4jupyter.plugin import NVCCPlugin

import nbcuda
from nbcuda.analysis.units import format_seconds
from nbcuda.toolchain import find_nvcc

SAXPY = """__global__ void saxpy(float a, const float* x, float* y, int n) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n) y[i] += a * x[i] + %d;
}"""
MAIN = """
#include <cstdio>
int main() { float* x; cudaMalloc(&x, 128); saxpy<<<1, 32>>>(2, x, x, 32); puts("ran %d"); }"""
LOADS = """__global__ void loads(const float* x, float* y, int n) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  float sum = %d;
  #pragma unroll
  for (int k = 0; k < 1000; k++) sum += x[i + k * n];
  y[i] = sum;
}"""
LINES = """__global__ void lines(const float* x, float* y, int n) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  float a = 1, b = %d * x[0];
BODY
  y[i] = a + b;
}""".replace(
    "BODY",
    "\n".join(
        f"  a = a * {k} + x[(i + {k}) & n];\n  if (a > {k}) b += x[i + {k}] / a;\n"
        f"  b = fmaxf(b, a) - {k};\n  if (b < a) y[i + {k}] = b;"
        for k in range(250)
    ),
)
# Tab is pressed at the end of each of these.
TYPED = [
    "__global__ void k(float* x) { int i = threadIdx.",
    "__global__ void k(float* x) { int i = blo",
    "__global__ void k(float* x) { __sy",
    "__global__ void k(float* x) { ",
    "#include <cstdio>\nint main() { cudaMem",
    "#include <cuda_fp16.h>\n__global__ void k(half* x) { __hf",
    "#include <iostream>\n#include <vector>\nint main() { std::ve",
    "#include <cub/cub.cuh>\n__global__ void k() { cub::Bl",
    "#include <thrust/device_vector.h>\nint main() { thrust::device_vector<int> v; v.",
]
ENDLESS = "__global__ void endless(bool go) { while (go) {} }"
EDITS = itertools.count(1)


def medians(*actions: Callable[[], object], runs: int = 7) -> list[float]:
    """Their runs alternate, after one of each to build whatever is built only once."""
    rounds = [[seconds(action) for action in actions] for _ in range(1 + runs)]
    return list(map(statistics.median, zip(*rounds[1:], strict=True)))


def seconds(action: Callable[[], object]) -> float:
    start = time.perf_counter()
    action()
    return time.perf_counter() - start


def seconds_to_stop(launch: nbcuda.Launch) -> float:
    sent = []

    def interrupt() -> None:
        sent.append(time.perf_counter())
        os.kill(os.getpid(), signal.SIGINT)

    signal.signal(signal.SIGINT, signal.default_int_handler)
    launch(False)
    threading.Timer(0.21, interrupt).start()
    try:
        launch(True)
    except KeyboardInterrupt:
        return time.perf_counter() - sent[0]
    raise AssertionError("the endless kernel ended")


def notebook() -> InteractiveShell:
    return InteractiveShell.instance(user_ns={"x": np.ones(2048, np.float32)})


def cell(edit: int) -> None:
    with capture_output():
        for text in ("%%cuda\n" + SAXPY % edit, "saxpy[1, 32](2, x, x, 32)"):
            notebook().run_cell(text).raise_error()


def first_cell(cache: Path) -> float:
    """Times `%load_ext nbcuda`, a cell and a launch, in a new process with an empty cache."""
    os.environ["NBCUDA_CACHE"], shell = str(cache), notebook()
    return seconds(lambda: (shell.run_line_magic("load_ext", "nbcuda"), cell(0)))


def long_kernel(edit: int) -> None:
    x = np.ones(2048, np.float32)
    nbcuda.compile(LINES % edit)["lines"][1, 32](x, x.copy(), 1023)


def long_kernel_by_nvrtc(edit: int) -> None:
    from nbcuda import compiler, devices, toolchain  # The first release has no `compiler`.

    job = compiler.job_for(compiler.source_of(LINES % edit), (), devices.get_device("cpu"))
    assert toolchain.nvrtc.try_build(job)


def tab(typed: str) -> None:
    with provisionalcompleter():
        text = f"%%cuda\n// {next(EDITS)}\n{typed}"
        assert len(list(notebook().Completer.completions(text, len(text)))) > 0


def main(folder: Path) -> None:
    os.environ.update(NBCUDA_CACHE=str(folder), NBCUDA_DEVICE="cpu")
    nvcc, x, shell = find_nvcc().path, np.ones(2048, np.float32), notebook()
    os.environ["PATH"] = f"{nvcc.parent}:{os.environ['PATH']}"  # for nvcc4jupyter
    with capture_output():
        peer = NVCCPlugin(shell)
    unshadowed = dict(os.environ)
    shell.run_line_magic("load_ext", "nbcuda")
    os.environ.clear()
    os.environ.update(unshadowed)  # The peers get NVIDIA's own nvcc and runtime.

    def peer_cell() -> None:
        with capture_output() as captured:
            peer.cuda("", SAXPY % next(EDITS) + MAIN % 0)
        assert "ran" in captured.stdout, captured.stdout

    def program(edit: int, host_edit: int) -> None:
        with capture_output() as captured:
            shell.run_cell("%%cuda\n" + SAXPY % edit + MAIN % host_edit).raise_error()
        assert "ran" in captured.stdout, captured.stdout

    def loads_by_nvcc() -> None:
        (folder / "loads.cu").write_text(LOADS % next(EDITS))
        subprocess.run([nvcc, "-arch=sm_80", "-cubin", "loads.cu"], cwd=folder, check=True)

    def loads() -> None:
        nbcuda.compile(LOADS % next(EDITS))["loads"][1, 32](x, x.copy(), 1)

    def first() -> float:
        with installs.process(installs.INSTALLED) as call:
            return float(call(first_cell, folder / f"empty{next(EDITS)}"))

    firsts = statistics.median(first() for _ in range(5))
    edited, whole, kernel_only, peers = medians(
        lambda: cell(next(EDITS)),
        lambda: program(0, next(EDITS)),
        lambda: program(next(EDITS), 0),
        peer_cell,
    )
    first_tabs = [seconds(lambda typed=typed: tab(typed)) for typed in TYPED]
    tabs = [medians(lambda typed=typed: tab(typed))[0] for typed in TYPED]
    with installs.process(installs.RELEASE) as in_release:
        lines, lines_in_release, lines_by_nvrtc = medians(
            lambda: long_kernel(next(EDITS)),
            lambda: in_release(long_kernel, next(EDITS)),
            lambda: long_kernel_by_nvrtc(next(EDITS)),
            runs=3,
        )
    long, nvccs = medians(loads, loads_by_nvcc, runs=5)
    saxpy, d = shell.user_ns["saxpy"], nbcuda.to_device(x)
    (tiny,) = medians(lambda: saxpy[1, 32](2, d, d, 32), runs=9999)
    endless = nbcuda.compile(ENDLESS)["endless"][99, 64]
    rows = {
        "The very first cell, to its first result": firsts,
        "An edited cell, to its first result": edited,
        "The same kernel with a `main()`, after an edit to `main()`": whole,
        "That program after an edit to its kernel alone": kernel_only,
        "That program by nvcc4jupyter": peers,
        "That program again, unchanged": medians(lambda: program(0, 0))[0],
        "An unchanged cell, to its first result": medians(lambda: cell(0))[0],
        "Tab, the median of nine places": statistics.median(tabs),
        "Tab, the worst of them": max(tabs),
        "The first Tab after a new `#include`, the worst of them": max(first_tabs),
        "A kernel of 1,000 lines, from source to its first result": lines,
        f"That kernel in release {installs.RELEASE}": lines_in_release,
        "NVRTC and its ptxas alone on that kernel": lines_by_nvrtc,
        "A kernel with 1,000 unrolled loads, from source to its first result": long,
        "`nvcc -cubin` alone on that kernel": nvccs,
        "A launch of one warp on device arrays": tiny,
        "From an interrupt to `KeyboardInterrupt`, the worst of five": max(
            seconds_to_stop(endless) for _ in range(5)
        ),
    }
    print("\n| Wait | Time |\n|---|--:|")
    for name, duration in rows.items():
        print(f"| {name} | {format_seconds(duration)} |")


if __name__ == "__main__":
    import latency  # IPython replaces `__main__`, so other processes need this name for the file.

    with tempfile.TemporaryDirectory() as name:
        latency.main(Path(name))
