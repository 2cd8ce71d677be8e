"""Programs that use cuBLAS and cuRAND, in cells and in the shell."""

import base64
import importlib
import os
import subprocess
from dataclasses import replace

import numpy as np
import pytest

import nbcuda
from nbcuda import toolchain
from nbcuda.compiler import job_for, source_of
from nbcuda.cuda import elf
from nbcuda.cuda.libraries import build, installing, linking
from nbcuda.cuda.shell.environment import environment
from nbcuda.devices import get_device
from nbcuda.toolchain import CudaVersion, find_nvcc, libraries
from tests.cuda.libraries.test_curand import XORWOW, Reference, seeded

pytestmark = pytest.mark.end_to_end
# The macros have names that a header must not use for its own parameters or macros.
BOTH = """#define D 2
#define H 3
#define S 4
#include <cstdio>
#include <cublas_v2.h>
#include <cuda.h>
#include <curand.h>
__global__ void show(const float* x, int n) { for (int i = 0; i < n; i++) printf("%.9g ", x[i]); }
int main() {
  float *a, *c, *gaps, *one, *zero;
  cudaMalloc(&a, 24), cudaMalloc(&c, 16), cudaMalloc(&gaps, 20);
  cudaMallocManaged(&one, 4), cudaMallocHost(&zero, 4), *one = 1, *zero = 0;
  curandGenerator_t generator;
  curandCreateGenerator(&generator, CURAND_RNG_PSEUDO_DEFAULT);
  curandSetPseudoRandomGeneratorSeed(generator, 42);
  curandGenerateUniform(generator, a, 6);
  cublasHandle_t handle;
  cublasCreate(&handle);
  cublasSgemm(handle, CUBLAS_OP_N, CUBLAS_OP_T, D, D, H, one, a, D, a, D, zero, c, D);
  show<<<1, 1>>>(c, S);
  cublasScopy_v2(handle, 3, a, 1, gaps, 2);
  show<<<1, 1>>>(gaps, 2);
  cudaFree(a), cudaFree(c), cudaFree(gaps), cudaFree(one), cudaFreeHost(zero);
  return cuCtxSynchronize();
}"""


def check_output(text):
    a = Reference(XORWOW, **seeded(42)).generate("Uniform", np.float32, 6).reshape(3, 2).T
    printed = [float(word) for word in text.split()]
    assert printed[:5] == pytest.approx([*(a @ a.T).ravel(), a[0, 0]], rel=1e-6)


def test_a_captured_call_runs_at_each_launch_with_the_scalars_of_its_capture():
    source = """#include <cstdio>
#include <cublas_v2.h>
__global__ void next(float* x) { x[threadIdx.x]++; }
int main() {
  float *x, alpha = 2, sum;
  cudaMallocManaged(&x, 16), x[0] = 1, x[1] = 2, x[2] = x[3] = 0;
  cudaStream_t s; cudaGraph_t graph; cudaGraphExec_t ready; cublasHandle_t handle;
  cudaStreamCreate(&s), cublasCreate(&handle), cublasSetStream(handle, s);
  cudaStreamBeginCapture(s, cudaStreamCaptureModeGlobal);
  next<<<1, 2, 0, s>>>(x), cublasSaxpy(handle, 2, &alpha, x, 1, x + 2, 1), alpha = 100;
  printf("%d ", cublasSaxpy(handle, 9, &alpha, x, 1, x, 1) != 0);
  printf("%d ", cublasSasum(handle, 2, x, 1, &sum) != 0);
  cudaStreamEndCapture(s, &graph), cudaGraphInstantiate(&ready, graph), printf("%g ", x[2]);
  cudaGraphLaunch(ready, s), cudaGraphLaunch(ready, s), cudaStreamSynchronize(s);
  printf("%g %g", x[2], x[3]), cudaFree(x);
}"""
    result = nbcuda.run(source)
    assert result.stdout == f"1 1 0 {2 * 2 + 2 * 3} {2 * 3 + 2 * 4}"
    assert [(found.code, found.line) for found in result.diagnostics] == [
        ("failed-call", 11),
        ("failed-call", 12),
    ]


def test_no_flag_is_needed_and_the_sanitizer_knows_what_was_written():
    result = nbcuda.run(BOTH, sanitize=True)
    check_output(result.stdout)
    # Only the gap that the copy skips is unset.
    (unset,) = result.diagnostics
    assert (unset.code, "x[1]" in unset.message) == ("uninitialized", True), str(unset)


def test_each_failure_has_its_reason_and_line():
    source = """#include <cublas_v2.h>
    #include <curand.h>
    int main() {
      float *x, host[4] = {}, one = 1;
      cudaMalloc(&x, 16);
      cublasHandle_t h;
      cublasCreate(&h);
      curandGenerator_t g;
      curandCreateGenerator(&g, CURAND_RNG_PSEUDO_DEFAULT);
      cublasSgemm(h, CUBLAS_OP_N, CUBLAS_OP_N, 2, 1, 1, &one, x, 1, x, 1, &one, x, 2);
      cublasSaxpy(h, 5, &one, x, 1, x, 1);
      cublasSscal(h, 4, &one, host, 1);
      cublasSdot(h, 4, x, 1, x, 1, x);
      curandGenerateNormal(g, x, 3, 0, 1);
      cublasGemmEx(h, CUBLAS_OP_N, CUBLAS_OP_N, 1, 1, 1, &one, x, CUDA_R_16F, 1, x, CUDA_R_32F, 1, &one, x, CUDA_R_32F, 1, CUDA_R_32F, CUBLAS_GEMM_DEFAULT);
      cudaGetLastError();  // This tells nothing of a library's failures.
      if (getenv("GO_ON")) cublasCscal(h, 1, (cuComplex*)host, (cuComplex*)x, 1);
    }"""
    expected = [
        (
            10,
            "cublasSgemm failed with CUBLAS_STATUS_INVALID_VALUE: lda is 1, but must be at least m",
        ),
        (11, "x (5 elements): it covers 20 bytes, but the allocation has only 16"),
        (12, "host memory"),
        (13, "result points to device memory"),
        (14, "CURAND_STATUS_LENGTH_NOT_MULTIPLE: n is 3, but must be even"),
        (15, "cublasGemmEx failed with CUBLAS_STATUS_NOT_SUPPORTED"),
    ]
    flags = "-lcublas -lcurand -lcuda"
    found = nbcuda.run(source, flags=flags).diagnostics
    assert [(d.severity, d.line) for d in found] == [("warning", line) for line, _ in expected]
    for diagnostic, (_, words) in zip(found, expected, strict=True):
        assert words in diagnostic.message
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("GO_ON", "1")
        result = nbcuda.run(source, flags=flags)
    (error,) = (d for d in result.diagnostics if d.severity == "error")
    assert (error.code, error.line, error.message) == ("needs-gpu", 17, "cublasCscal needs a GPU")
    assert result.returncode


def test_a_library_that_is_not_called_is_not_built(monkeypatch):
    monkeypatch.delattr(build, "library")
    source = "#include <cublas.h>\n#include <curand.h>\nint main() { return CUBLAS_OP_C; }"
    result = nbcuda.run(source, flags="-lcublas -lcurand")
    assert (result.returncode, result.diagnostics) == (2, ())


def test_a_kernels_cell_may_include_the_header(device):
    source = "#include <cublas_v2.h>\n__global__ void k(float* x) { *x = __half(CUBLAS_OP_C); }"
    module = nbcuda.compile(source, device=device)
    module["k"][1, 1](x := np.zeros(1, np.float32))
    assert (x[0], module.diagnostics) == (2, ())


def test_a_gpu_gets_nvidias_library_and_never_nbcudas_header():
    """With no GPU, NVIDIA's cuRAND can still be linked and loaded."""
    source = source_of("#include <curand.h>\nint main() { int v; return curandGetVersion(&v); }")
    job = linking.for_gpu(replace(job_for(source, "-lcurand", get_device("cpu")), phase="program"))
    assert libraries.CUBLAS_HEADERS not in job.library_folders
    executable = base64.b64decode(toolchain.build(job).executable)
    assert [name for name in elf.needed(executable) if "curand" in name or "cublas" in name] == [
        "libcurand.so.10"
    ]


def test_pips_headers_for_cuda_12_come_before_nbcudas(tmp_path, monkeypatch):
    nvcc = replace(find_nvcc(), version=CudaVersion(12, 8), include_folders=(tmp_path,))
    monkeypatch.syspath_prepend(tmp_path)
    assert libraries.CUBLAS_HEADERS in libraries.include_folders(nvcc)
    (folder := tmp_path / "nvidia/cublas/include").mkdir(parents=True)
    (folder / "cublas.h").touch()
    importlib.invalidate_caches()
    found = libraries.include_folders(nvcc)
    assert folder in found and libraries.CUBLAS_HEADERS not in found


def test_in_the_shell(tmp_path):
    (tmp_path / "both.cu").write_text(BOTH)
    (tmp_path / "unused.c").write_text("#include <cublas_v2.h>\nint main(void) { return 0; }")
    script = "nvcc -lcublas -lcurand -lcuda both.cu && ./a.out && gcc -lcublas -lcublasLt -lcurand unused.c -o unused"
    variables = os.environ | environment()
    check_output(
        subprocess.check_output(script, shell=True, cwd=tmp_path, env=variables, text=True)
    )
    assert not [name for name in elf.needed((tmp_path / "unused").read_bytes()) if "cu" in name]


def test_setup_installs_only_what_is_missing(monkeypatch, capsys):
    commands = []
    monkeypatch.setattr(subprocess, "call", lambda command: commands.append(command) or 1)
    installing.setup()
    assert "ready for the CPU engine" in capsys.readouterr().out
    monkeypatch.setattr(libraries, "nvidia_library", lambda nvcc, name: None)
    with pytest.raises(nbcuda.Error, match="run `nbcuda setup libraries`"):
        build.library(find_nvcc(), "curand")
    with pytest.raises(nbcuda.Error, match="pip could not install nvidia-curand"):
        installing.setup()
    assert [command[-1].removesuffix("-cu12") for command in commands] == ["nvidia-curand"]
