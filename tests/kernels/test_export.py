"""Exports, built by their own makefiles in the shell and called from plain C++."""

import json
import os
import subprocess

import numpy as np
import pytest

import nbcuda
from nbcuda import Error, LaunchError, ResultsError
from nbcuda.cuda.shell.environment import environment
from tests.support import kernel

SOURCE = """
#include <cuda_fp16.h>
#include <lib/maths.h>
#include "saved.cuh"
#define TILE 8
#define config a macro that the launch function must not see
namespace dsp {
enum class Mode : short { plain, twice = 7 };
struct Range { int first; double gain; float offsets[2]; const float* source; };
__constant__ float taps[4];
__constant__ float untouched = 3;
__device__ int calls;
__device__ float* elsewhere;
template <class T, int STEP = 1>
static __global__ void filter(Range range, T* out, int grid, __half stream, Mode mode, float2 pair) {
  extern __shared__ float staged[];
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  staged[15000 + threadIdx.x] = range.source[i + range.first];
  __syncthreads();
  float sum = staged[15000 + (threadIdx.x + STEP) % blockDim.x] * taps[i % 4] / TILE + untouched;
  out[i] = wave(sum * range.gain + range.offsets[1]) * BIAS + saved() + grid + float(stream) * pair.y * int(mode);
  atomicAdd(&calls, 1);
}
}
__global__ void other() { *dsp::elsewhere = 1; }
void launch_filter() {}
int main() { return 1; }
"""
CALLER = """
#include <cstdio>
#include "first/exported_filter.cuh"
#include "second/launch_scale.cuh"
int main() {
  float x[200], out[3][128], *source, *target;
  fread(x, sizeof x, 1, stdin);
  cudaMalloc(&source, sizeof x), cudaMalloc(&target, sizeof out);
  cudaMemcpy(source, x, sizeof x, cudaMemcpyHostToDevice);
  auto mode = exported_filter_types::dsp_Mode::twice;
  auto run = [&](float* to) { return exported_filter({5, 0.1, {1, 2}, source}, to, 9, __half(1.5f), mode, {3, 4}); };
  float taps[] = {9, 8};
  if (run(target) || exported_filter_set_dsp_taps(taps, sizeof taps) || run(target + 128)) return 2;
  cudaStream_t stream;
  cudaStreamCreate(&stream);
  if (launch_scale(source, target + 256, 128, dim3(128 / launch_scale_block.x), stream)) return 3;
  int calls;
  if (exported_filter_get_dsp_calls(&calls, sizeof calls) || calls != 1000 + 256) return 4;
  cudaMemcpy(out, target, sizeof out, cudaMemcpyDeviceToHost);
  fwrite(out, sizeof out, 1, stdout);
}
"""
SCALE = """
#define FACTOR 3
__global__ void other() {}
__global__ void scale(const float* x, float* y, int n) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n) y[i] = x[i] / FACTOR;
}
"""


def sh(line, folder, given=b""):
    variables = os.environ | environment() | {"NBCUDA_GPU": "A100"}
    options = {"cwd": folder, "env": variables, "capture_output": True, "input": given}
    result = subprocess.run(line, shell=True, timeout=600, **options)
    assert result.returncode == 0, result.stderr.decode()
    return result.stdout


@pytest.fixture(scope="module")
def scale():
    return nbcuda.compile(SCALE)["scale"]


@pytest.fixture(scope="module")
def tuning(scale, tmp_path_factory):
    x, results = np.arange(64, dtype=np.float32), tmp_path_factory.mktemp("tuned") / "results.json"
    options = {"blocks": [32], "defines": {"FACTOR": [3, 7]}, "gpu": "T4", "results": results}
    return nbcuda.tune(scale, x, 0 * x, 64, size=64, expected={"y": x / 7}, **options), results


@pytest.mark.end_to_end
def test_two_exports_link_into_one_program_and_give_the_same_bits(tuning, tmp_path):
    (library := tmp_path / "my headers/lib").mkdir(parents=True)
    (library / "maths.h").write_text('#include "inner.h"\n#define wave(x) (sinf(x) + INNER)\n')
    (library / "inner.h").write_text("#define INNER 1\n")
    headers = {"saved.cuh": "__device__ float saved() { return 2; }", "unused.cuh": "private"}
    flags = ["--use_fast_math", "-DBIAS=(1 + 0.5f)", "-I", str(library.parent)]
    module = nbcuda.compile(SOURCE, flags=flags, headers=headers)
    module.set("taps", np.float32([0.1, 0.2, 0.3, 0.4]))
    module.set("calls", 1000)
    module.set("elsewhere", nbcuda.to_device(np.zeros(1, np.float32)))
    variant = module["filter<float>"].variant(TILE=3, STEP=2, INNER=5)
    launch = variant[2, 64, 61_000]
    paths = launch.export(tmp_path / "first")
    assert sorted(paths) == sorted((tmp_path / "first").iterdir())
    assert not any("private" in (text := p.read_text()) or str(tmp_path) in text for p in paths)
    tuning[0].best.export(tmp_path / "second")

    x = np.random.default_rng(0).normal(size=200).astype(np.float32)
    out = np.zeros((3, 128), np.float32)
    rest = 9, 1.5, "twice", (3, 4)
    launch((5, 0.1, [1, 2], x), out[0], *rest)
    variant.loaded.assign("dsp::taps", np.float32([9, 8]).view(np.uint8))
    launch((5, 0.1, [1, 2], x), out[1], *rest)
    out[2] = x[:128] / np.float32(7)

    library.parent.rename(tmp_path / "gone")
    (tmp_path / "main.cpp").write_text(CALLER)
    sh("make -C first && make -C second", tmp_path)
    sh("nvcc main.cpp first/libfilter.so second/libscale.so", tmp_path)
    assert sh("./a.out", tmp_path, x.tobytes()) == out.tobytes()


@pytest.mark.slow
@pytest.mark.parametrize("flags", ["-DSCOPE=namespace", ["-rdc=true", "-DSCOPE=namespace named"]])
def test_odd_parameters_overloads_and_a_grid_wide_barrier(tmp_path, flags):
    source = """
    #include <cooperative_groups.h>
    union Either { int i; float f; };
    struct Node;
    struct List { Node* first; };
    struct Node { List rest; Node* next; struct { char c; } inner; Either either; };
    struct Padded { char c; alignas(16) int i; };
    __global__ void k(int* x) {}
    SCOPE { __global__ void k(int (*rows)[2], const Node* node, Padded padded, int& out, List* list, void (*f)(), bool b) {
      rows[blockIdx.x][1] = node->either.i + padded.i + b;
      cooperative_groups::this_grid().sync();
      if (blockIdx.x == 0) out = rows[0][1] + rows[1][1] + rows[2][1];
    } }"""
    module = nbcuda.compile(source, flags=flags)
    symbol = max(module.image.kernels, key=len)
    module.kernel_at(symbol)[3, 1].export(tmp_path)
    (tmp_path / "main.cpp").write_text("""
    #include <cstdio>
    #include "launch_k.cuh"
    int main() {
      int* x; launch_k_types::Node* node; launch_k_types::Padded padded = {};
      cudaMallocManaged(&x, 28), cudaMallocManaged(&node, sizeof *node);
      node->either.bytes[0] = 10, padded.bytes[16] = 20;
      if (launch_k((int (*)[2])x, node, padded, x + 6, nullptr, nullptr, true) || cudaDeviceSynchronize()) return 1;
      printf("%d", x[6]);
    }""")
    assert sh("make -s && nvcc main.cpp ./libk.so && ./a.out", tmp_path) == b"93"


def test_nothing_is_overwritten(scale, tmp_path):
    launch = scale[1, 32]
    (tmp_path / "Makefile").write_text("mine")
    with pytest.raises(Error, match="already has another Makefile"):
        launch.export(tmp_path)
    assert [(p.name, p.read_text()) for p in tmp_path.iterdir()] == [("Makefile", "mine")]
    with pytest.raises(Error, match="cannot export to"):
        launch.export(tmp_path / "Makefile")
    assert launch.export(tmp_path / "a/b") == launch.export(str(tmp_path / "a/b"))
    with pytest.raises(Error, match=r"already has another launch_scale\.cuh"):
        scale[2, 32].export(tmp_path / "a/b")


def test_a_trial_is_exported_for_its_gpu_and_only_if_it_is_right(tuning, scale, tmp_path):
    live, results = tuning
    paths = live.best.export(tmp_path)
    assert "-code=sm_75" in (tmp_path / "Makefile").read_text()
    with pytest.raises(ResultsError, match="has failed"):
        live.trials[0].export(tmp_path / "wrong")
    loaded = nbcuda.Tuning.load(results).best
    with pytest.raises(ResultsError, match="pass the kernel too"):
        loaded.export(tmp_path)
    with pytest.raises(ResultsError, match="the trial is of scale, not of other"):
        loaded.export(tmp_path, nbcuda.compile(SCALE)["other"])
    assert loaded.export(tmp_path, scale) == paths  # Other text would be refused.


def test_what_cannot_be_exported(scale, tmp_path):
    with pytest.raises(LaunchError, match="limit is 1024"):
        scale[1, 2048].export(tmp_path)
    module = nbcuda.compile("__device__ int* p; __global__ void k() { *p = 1; }")
    module.set("p", nbcuda.to_device(np.zeros(1, np.int32)))
    with pytest.raises(LaunchError, match="`p` holds a device address"):
        module["k"][1, 1].export(tmp_path)
    (header := tmp_path / "far.h").write_text("#define ONE 1")
    computed = f"#define H {json.dumps(str(header))}\n#include H\n__global__ void k(int* x) {{ *x = ONE; }}"
    with pytest.raises(LaunchError, match="no plain #include line names it"):
        kernel(computed)[1, 1].export(tmp_path)
    assert list(tmp_path.iterdir()) == [header]
    module.set("p", None)
    assert "launch_k_set_p" in module["k"][1, 1].export(tmp_path)[2].read_text()


@pytest.mark.slow
def test_a_large_cluster_and_a_tensor_map(tmp_path):
    source = r"""
    #include <cuda.h>
    #include <cuda/barrier>
    #include <cuda/ptx>
    #include <cooperative_groups.h>
    __global__ void k(const __grid_constant__ CUtensorMap map, int* out) {
      __shared__ alignas(128) int tile[4];
      #pragma nv_diag_suppress static_var_with_dynamic_init
      __shared__ cuda::barrier<cuda::thread_scope_block> bar;
      init(&bar, 1);
      cuda::ptx::fence_proxy_async();
      int at[] = {4 * (int)blockIdx.x};
      cuda::ptx::cp_async_bulk_tensor(cuda::ptx::space_cluster, cuda::ptx::space_global, tile, &map, at, cuda::device::barrier_native_handle(bar));
      bar.wait(cuda::device::barrier_arrive_tx(bar, 1, sizeof tile));
      out[blockIdx.x] = 100 * tile[1] + cooperative_groups::this_cluster().block_rank();
    }"""
    kernel(source, flags="-arch=sm_90a")[32, 1].with_options(cluster=16).export(tmp_path)
    (tmp_path / "main.cpp").write_text("""
    #include <cstdio>
    #include "launch_k.cuh"
    int main() {
      int *x, *out; CUtensorMap map; cuuint64_t size = 128; cuuint32_t box = 4, step = 1;
      cudaMallocManaged(&x, 512), cudaMallocManaged(&out, 128);
      for (int i = 0; i < 128; i++) x[i] = i;
      if (cuTensorMapEncodeTiled(&map, CU_TENSOR_MAP_DATA_TYPE_INT32, 1, x, &size, &size, &box, &step, {}, {}, {}, {})) return 1;
      if (launch_k(map, out) || cudaDeviceSynchronize()) return 2;
      fwrite(out, 4, 32, stdout);
    }""")
    out = sh("make -s && nvcc main.cpp ./libk.so -lcuda && NBCUDA_GPU=H100 ./a.out", tmp_path)
    assert np.frombuffer(out, np.int32).tolist() == [100 * (4 * n + 1) + n % 16 for n in range(32)]
