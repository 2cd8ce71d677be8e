import itertools
import statistics

import numpy as np
import pytest

import nbcuda
from benchmarks.published.measurements import measurements
from nbcuda.hardware import GPUS
from tests.support import kernel


@pytest.mark.end_to_end
@pytest.mark.parametrize("family", ["sgemm", "reduction", "nsight"])
def test_the_published_ladders(family):
    rows = [(row.gpu, row.seconds, row.estimate().seconds) for row in measurements(family)]
    ratios = [estimated / published for _, published, estimated in rows]
    assert statistics.median(abs(ratio - 1) for ratio in ratios) < 0.2
    assert 0.5 < min(ratios) < max(ratios) < 2
    for a, b in itertools.permutations(rows, 2):
        assert a[2] > b[2] or a[0] != b[0] or a[1] <= 1.2 * b[1]


def test_stores_that_are_a_row_apart():
    for row in (row for row in measurements("transpose") if row.settings.startswith("way=1")):
        assert 0.7 < row.estimate().seconds / row.seconds < 1.4


SOURCE = """
#define INDEX int i = blockIdx.x * blockDim.x + threadIdx.x
__global__ void copy(float* x, float* y) { INDEX; y[i] = x[i]; }
__global__ void queue(float* x, float* y) { INDEX; atomicAdd(y, x[i]); }
template <class T> __global__ void spin(float* x, float* y) {
  INDEX;
  T v = x[i];
  for (int k = 0; k < 1024; k++) v = v * v + 1;
  y[i] = v;
}
__global__ void chase(float* x, float* y) {
  int at = 0;
  for (int k = 1; k < 1000; k++) at = x[at] + 64 * k;
  *y = at;
}
__global__ void twice(float* x, float* y) {
  float sum = 0;
  for (int round = 0; round < 2; round++)
    for (int i = threadIdx.x; i < *y; i += blockDim.x) sum += x[blockIdx.x * 65536 + i];
  if (sum < 0) *x = sum;
}"""
N = 2**24


@pytest.fixture(scope="module")
def module():
    return nbcuda.compile(SOURCE)


@pytest.fixture(scope="module")
def arrays():
    return np.zeros((2, N), np.float32)


@pytest.mark.parametrize(
    ("name", "threads", "block", "limiter"),
    [
        ("copy", N, 256, "DRAM"),
        ("copy", 64, 64, "launch"),
        ("queue", N, 256, "atomics"),
        ("spin<float>", N, 256, "FP32"),
        ("spin<double>", N, 256, "FP64"),
        ("chase", 1, 1, "latency"),
    ],
)
def test_the_limiter(module, arrays, name, threads, block, limiter):
    assert module[name].over(threads, block).estimate(*arrays, gpu="T4").limiter == limiter


# NVIDIA's data sheets give these peaks: GB/s, and FP32 and FP64 TFLOP/s.
@pytest.mark.parametrize(
    ("gpu", "peaks"),
    [("A100", (2039e9, 19.5e12, 9.7e12)), ("RTX 4090", (1008e9, 82.6e12, 1.29e12))],
)
def test_simple_kernels_come_near_the_peaks(module, arrays, gpu, peaks):
    works = {"copy": 8 * N, "spin<float>": 2048 * N, "spin<double>": 2048 * N}
    for (name, work), peak in zip(works.items(), peaks, strict=True):
        assert (
            0.7 < work / module[name].over(N, 256).estimate(*arrays, gpu=gpu).seconds / peak < 1.01
        )


def test_a_last_wave_of_one_block_takes_its_time(module, arrays):
    whole, more = (module["spin<double>"][n, 1024].estimate(*arrays, gpu="T4") for n in (40, 41))
    assert more.seconds / whole.seconds == pytest.approx(2, rel=0.05)


@pytest.mark.parametrize(("length", "passes"), [(1024, 0), (8192, 1), (65536, 2)])
def test_data_comes_from_dram_as_often_as_the_l2_loses_it(module, arrays, length, passes):
    estimate = module["twice"][256, 1024].estimate(arrays[0], np.float32([length]), gpu="T4")
    assert estimate.dram_bytes == pytest.approx(passes * 256 * 4 * length, rel=0.1)


@pytest.mark.parametrize("block", [(4, 32), (8, 8), (16, 16), (128, 4), (24, 3)])
def test_a_transpose_moves_each_byte_once_whatever_the_block(block):
    turn = nbcuda.compile("""__global__ void turn(const float* in, float* out, int n) {
      int x = blockIdx.x * blockDim.x + threadIdx.x, y = blockIdx.y * blockDim.y + threadIdx.y;
      if (x < n && y < n) out[x * n + y] = in[y * n + x];
    }""")["turn"]
    a, b = np.zeros((2, 1024, 1024), np.float32)
    estimate = turn.over((1024, 1024), block).estimate(a, b, 1024, gpu="T4")
    assert estimate.dram_bytes == pytest.approx(a.nbytes + b.nbytes, rel=0.2)


def test_every_gpu_and_what_the_estimate_says(module, arrays):
    for gpu in GPUS:
        estimate = module["copy"].over(N, 256).estimate(*arrays, gpu=gpu.name.lower())
        assert f"an estimate for {gpu.name} at {gpu.max_clock_mhz} MHz" in repr(estimate)
        assert estimate.seconds >= max(estimate.breakdown.values()) > 0
        assert 0 < estimate.low < estimate.seconds < estimate.high


def test_the_clock_slows_arithmetic_but_not_dram(module, arrays):
    for name, ratio in (("spin<float>", 1.5), ("copy", 1)):
        slow, fast = (
            module[name].over(N, 256).estimate(*arrays, gpu="T4", clock_mhz=mhz)
            for mhz in (1000, 1500)
        )
        assert slow.seconds / fast.seconds == pytest.approx(ratio, rel=0.1)


@pytest.mark.parametrize(
    ("shared", "options", "words"),
    [
        (70_000, {"gpu": "T4"}, "on T4, 0 static \\+ 70000 dynamic"),
        (0, {"gpu": "GTX 9"}, "no GPU is called"),
        (0, {"clock_mhz": 1.4}, "megahertz"),
        (0, {"clock_mhz": "1410"}, "megahertz"),
    ],
)
def test_refusals(module, arrays, shared, options, words):
    with pytest.raises(nbcuda.LaunchError, match=words):
        module["copy"][1, 32, shared].estimate(*arrays, **options)


def test_a_kernel_that_does_nothing_on_a_huge_grid():
    estimate = kernel("__global__ void k() {}")[(2**31 - 1, 99), 32].estimate(gpu="H100")
    assert (estimate.limiter, estimate.is_sample) == ("launch", True)


PRODUCT = """using namespace nvcuda::wmma; fragment<accumulator, 16, 16, 16, {1}> c{{}};
  fragment<matrix_a, 16, 16, 16, {0}, row_major> a{{}};
  fragment<matrix_b, 16, 16, 16, {0}, row_major> b{{}};
  for (int k = 0; k < {2}; k++) mma_sync(c, a, b, c);
  *x = *c.x;"""


@pytest.mark.parametrize(
    ("body", "unchecked"),
    [
        ("atomicAdd(x, 1);", ("atomics",)),
        ("__shared__ float s[8]; atomicAdd(s + threadIdx.x % 8, 1); *x = *s;", ("atomics",)),
        ("atomicAdd((int*)x, 1);", ()),
        (PRODUCT.format("half", "float", 1), ()),
        (PRODUCT.format("half", "float", 64), ("tensor cores",)),
        (PRODUCT.format("signed char", "int", 1), ("tensor cores",)),
        ("x[threadIdx.x] = 1;", ()),
    ],
)
def test_an_estimate_says_where_its_error_is_unknown(body, unchecked):
    source = f"#include <mma.h>\n__global__ void k(float* x) {{ {body} }}"
    estimate = kernel(source)[400, 256].estimate(np.zeros(256, np.float32), gpu="T4")
    assert estimate.unchecked == unchecked
    assert ("never been measured" in repr(estimate)) == bool(unchecked)


def test_an_estimate_says_when_it_leaves_out_a_large_cost():
    module = nbcuda.compile("""
      __global__ void own(int* x) {
        int a[64] = {};
        for (int k = 0; k < 99; k++) a[x[0] + k % 64] += k;
        x[threadIdx.x + 2] = a[x[1]];
      }
      __global__ void bins(int* x) { for (int k = threadIdx.x; k < 512; k += 32) atomicAdd(x + k, k); }
      """)
    x = np.zeros(512, np.int32)
    for name, words in ("own", "local memory"), ("bins", "nearby words"):
        small, large = (module[name][n, 32].estimate(x, gpu="A100") for n in (4, 10**5))
        assert not small.left_out and words in repr(large)


def test_a_warps_atomics_are_combined_only_if_ptxas_sees_one_address():
    module = nbcuda.compile("""
      __global__ void known(int* x, int* at) { atomicAdd(x + at[0], 2); }
      __global__ void hidden(int* x, int* at) { atomicAdd(x + at[threadIdx.x], 2); }""")
    known, hidden = (
        module[name][4000, 256].estimate(*np.zeros((2, 256), np.int32), gpu="T4").breakdown
        for name in ("known", "hidden")
    )
    assert hidden["atomics"] == pytest.approx(32 * known["atomics"])


def test_a_sample_of_three_blocks_allows_for_a_half_empty_edge():
    rows = kernel("""__global__ void k(float* x, int height) {
      float v = threadIdx.x;
      for (int row = 4000 * blockIdx.y; row < min(height, 4000 * (blockIdx.y + 1)); row++)
        for (int k = 0; k < 16; k++) v = v * v + 1;
      *x = v;
    }""")[(400, 3), 1024]
    full, short = (rows.estimate(np.zeros(1, np.float32), n, gpu="T4") for n in (12000, 8400))
    assert short.blocks_run < 8
    assert short.breakdown["FP32"] / full.breakdown["FP32"] == pytest.approx(0.7, rel=0.02)


def test_a_warpgroups_products_run_at_the_tensor_cores_peak():
    source = """__global__ void k(float* x, int n) {
      __shared__ __align__(128) short tiles[2048];
      unsigned long long matrix = __cvta_generic_to_shared(tiles) % (1 << 18) >> 4;
      matrix |= 8ull << 16 | 16ull << 32;
      float a = 0, b = 0, c = 0, d = 0;
      asm volatile("wgmma.fence.sync.aligned;");
      for (int k = 0; k < n; k++)
        asm volatile("wgmma.mma_async.sync.aligned.m64n8k16.f32.f16.f16 {%0, %1, %2, %3}, %4, %4,"
                     "1, 1, 1, 0, 0;" : "+f"(a), "+f"(b), "+f"(c), "+f"(d) : "l"(matrix));
      asm volatile("wgmma.commit_group.sync.aligned; wgmma.wait_group.sync.aligned 0;"
                   : "+f"(a), "+f"(b), "+f"(c), "+f"(d));
      *x = a + b + c + d;
    }"""
    launch = kernel(source, flags="-arch=sm_90a")[132, 128]
    estimate = launch.estimate(np.zeros(1, np.float32), 100, gpu="H100", clock_mhz=1830)
    # NVIDIA's data sheet gives 989 TFLOP/s, which is for that clock.
    rate = 132 * 100 * 2 * 64 * 8 * 16 / estimate.breakdown["tensor"]
    assert rate == pytest.approx(989e12, rel=0.01)
    assert (estimate.machine_code, estimate.unchecked) == ("sm_90a", ("tensor cores",))
