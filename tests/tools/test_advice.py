"""Each piece of advice is taken here, and must lower the estimate by about what it promised."""

import re

import numpy as np
import pytest

import nbcuda
from nbcuda.kernels import profiling
from nbcuda.tools.profiler.profile import profile as profile_of
from tests.support import kernel

N = 1 << 22
HEAD = """(const float* x, float* y, int n) { __shared__ float s[32][33];
  int t = threadIdx.x, i = blockIdx.x * blockDim.x + t; float v = 0;"""
LOOP = "for (int k = 0; k < 64; k++)"
FILL = "for (int k = t; k < 32 * 33; k += blockDim.x) s[0][k] = k; __syncthreads();"
USUAL = N // 256 // 8, 256
# Each case has the finding's code, a body with a hole, and the filling before and after.
# fmt: off
CHANGES = [
    ("uncoalesced", "y[i] = x[@];", "8 * i", "i"),
    ("uncoalesced", "for (int k = 0; k < 8; k++) y[@] = t;", "i % 512 * 8192 + i / 512 * 8 + k", f"k * {N // 8} + i"),
    ("bank-conflict", f"{FILL} {LOOP} v += s[0][t % 32 * @ + (k + n) % 32]; y[i] = v;", "32", "33"),
    ("bank-conflict", f"{FILL} {LOOP} v += s[0][t % 32 * @ + (k + n) % 32]; y[i] = v;", "8", "1"),
    ("divergent-constant", f"{LOOP} v += @[(t + k) % 64]; y[i] = v;", "table", "x"),
    ("contention", "v = x[i]; @", "atomicAdd(y, v);", "for (int d = 16; d; d /= 2) v += __shfl_down_sync(~0u, v, d); if (t % 32 == 0) s[0][t / 32] = v; __syncthreads(); if (!t) { for (int w = 1; w < 8; w++) v += s[0][w]; atomicAdd(y, v); }"),
    ("contention", f"{FILL} {LOOP} {{ v = t * k; @ }} __syncthreads(); y[i] = s[0][t];", "atomicAdd(s[0], v);", "for (int d = 16; d; d /= 2) v += __shfl_down_sync(~0u, v, d); if (t % 32 == 0) atomicAdd(s[0], v);"),
    ("local-memory", f"float a[8] = {{}}; {LOOP} a[(k + @) % 8] += t * k; for (float e : a) v = 2 * v + e; y[i] = v;", "n", "0"),
    ("divergence", f"v = x[i]; if (@) {LOOP} v = __sinf(__sinf(__sinf(v))); y[i] = v;", "t % 4 == 0", "t < 64"),
    ("division", f"unsigned u = i; {LOOP} u = (u * u + k) % @; y[i] = u;", "(unsigned)(n + 1000)", "1001u"),
    ("double-precision", f"@ w = x[i]; {LOOP} w = w * w + 1; y[i] = w;", "double", "float"),
    ("narrow-access", "using T = @; int u = 0; for (int k = 0; k < 64 / sizeof(T); k++) u ^= ((const T*)x)[k * 256 + t]; y[i] = u;", "char", "int"),
]
# fmt: on
SPREAD = f"for (int j = i; j < {N // 8}; j += gridDim.x * blockDim.x) y[j] = __sinf(x[j]);"
CHAIN = "v = x[i]; for (int k = 0; k < 8; k++) v = x[int(v) + i + k * n]; y[i] = v;"
SHAPES = [
    ("small-grid", SPREAD, (4, 256), (40, 256)),
    ("low-occupancy", CHAIN, (N // 8 // 32, 32), USUAL),
    ("partial-warp", f"v = t; {LOOP} v = __sinf(__sinf(v)); y[i] = v;", (8192, 80), (2560, 256)),
]


@pytest.fixture(scope="module")
def module():
    bodies = [case[1].replace("@", filling) for case in CHANGES for filling in case[2:]]
    bodies += [case[1] for case in SHAPES]
    kernels = (f"__global__ void k{n}{HEAD} {body} }}\n" for n, body in enumerate(bodies))
    return nbcuda.compile("__constant__ float table[64];\n" + "".join(kernels), device="cpu")


def check_gain(code, before, after):
    (found,) = (found for found in before.findings if found.code == code)
    promised = int(re.search(r"about (\d+)%", found.help)[1]) / 100
    gained = 1 - after.estimate.seconds / before.estimate.seconds
    assert gained >= 0.05
    assert promised - 0.2 <= gained <= promised + 0.35


def profile(launch, gpu="T4", *args):
    """Profiles only as many blocks as an estimate runs."""
    seen = profiling.count(launch, args or (*np.zeros((2, N), np.float32), 1))
    baseline = profiling.baseline_for(launch, seen, *profiling.target(launch, gpu, None))
    return profile_of(repr(launch), baseline)


@pytest.mark.parametrize("n", range(len(CHANGES)), ids=[case[0] for case in CHANGES])
def test_a_change_to_the_code(module, n):
    before, after = (profile(module[f"k{2 * n + side}"][USUAL]) for side in (0, 1))
    assert before.findings[0].code == CHANGES[n][0]
    check_gain(CHANGES[n][0], before, after)
    assert CHANGES[n][0] not in {found.code for found in after.findings}


@pytest.mark.parametrize("n", range(len(SHAPES)), ids=[case[0] for case in SHAPES])
def test_a_change_to_the_launch(module, n):
    kernel, (code, _, *shapes) = module[f"k{2 * len(CHANGES) + n}"], SHAPES[n]
    check_gain(code, *(profile(kernel[shape]) for shape in shapes))


def test_lifting_the_limit_on_registers_ends_the_spills():
    source = f"""__global__ void k{HEAD} float a[40];
      for (int j = 0; j < 40; j++) a[j] = x[t + 256 * j];
      for (int k = 0; k < 64 * n; k++)
        for (int j = 0; j < 40; j++) a[j] = a[j] * a[(j + 1) % 40] + 1;
      for (float e : a) v += e;
      y[i] = v; }}"""
    before, after = (profile(kernel(source, flags=f"-maxrregcount={n}")[USUAL]) for n in (32, 64))
    assert "spills registers" in before.findings[0].message
    check_gain("local-memory", before, after)
    assert re.match(r"ptxas spills registers at lines? [\d, and]*5", before.changes[0])
    assert not after.changes


PRODUCTS = """
#define PARAMETERS const float *A, const float *B, float *C, int n
template <bool coalesced> __global__ void plain(PARAMETERS) {
  int row = blockIdx.y * 16 + (coalesced ? threadIdx.y : threadIdx.x);
  int column = blockIdx.x * 16 + (coalesced ? threadIdx.x : threadIdx.y);
  float sum = 0;
  for (int k = 0; k < n; k++) sum += A[row * n + k] * B[k * n + column];
  C[row * n + column] = sum;
}
// A thread has T x T results. If `wide`, its columns are in fours, each beside its neighbour's.
template <int T, bool wide> __global__ void tiled(PARAMETERS) {
  __shared__ __align__(16) float a[16 * T][16], b[16][16 * T];
  unsigned x = threadIdx.x, y = threadIdx.y, top = blockIdx.y * 16 * T, left = blockIdx.x * 16 * T;
  auto column = [&](int j) { return wide ? j / 4 * 64 + 4 * x + j % 4 : T * x + j; };
  float sums[T][T] = {};
  for (int start = 0; start < n; start += 16) {
    for (int i = 0; i < T; i++) {
      a[y + 16 * i][x] = A[(top + y + 16 * i) * n + start + x];
      (&b[0][0])[256 * i + 16 * y + x] =
          B[(start + (256 * i + 16 * y + x) / (16 * T)) * n + left + (16 * y + x) % (16 * T)];
    }
    __syncthreads();
#pragma unroll
    for (int k = 0; k < 16; k++)
      for (int i = 0; i < T; i++)
        for (int j = 0; j < T; j++) sums[i][j] += a[T * y + i][k] * b[k][column(j)];
    __syncthreads();
  }
  for (int i = 0; i < T; i++)
    for (int j = 0; j < T; j++) C[(top + T * y + i) * n + left + column(j)] = sums[i][j];
}"""


@pytest.mark.end_to_end
def test_the_advice_leads_from_the_naive_product_to_register_tiles():
    n, module = 4096, nbcuda.compile(PRODUCTS, device="cpu")
    arrays = np.zeros((3, n, n), np.float32)

    def step(name, tile=1):
        return profile(module[name][(n // 16 // tile,) * 2, (16, 16)], "RTX A6000", *arrays, n)

    steps = [step("plain<false>"), step("plain<true>")]
    steps += [*(step(f"tiled<{tile}, false>", tile) for tile in (1, 2, 4))]
    steps += [last := step("tiled<8, true>", 8)]
    codes = ["uncoalesced", "shared-tiles", *["register-tiles"] * 3]
    for code, before, after in zip(codes, steps, steps[1:], strict=False):
        assert before.findings[0].code == code
        check_gain(code, before, after)
    assert not last.findings
    # These lanes share a row, so padding would leave the conflict.
    conflicting = step("tiled<8, false>", 8)
    assert conflicting.findings[0].help.startswith("lanes are 32 bytes apart; let each use the 16")
    check_gain("bank-conflict", conflicting, last)


def test_one_atomic_for_each_block_is_no_finding():
    launch = kernel("__global__ void k(int* x) { if (!threadIdx.x) x[9] = atomicAdd(x, 1); }")
    found = launch[4096, 256].profile(np.zeros(10, np.int32), gpu="T4")
    assert "contention" not in {note.code for note in (*found.findings, *found.minor)}


def test_waste_in_a_small_launch_is_named_without_advice():
    launch = kernel("__global__ void k(float* x) { x[8 * threadIdx.x] = 1; }")[1, 32]
    found = launch.profile(np.zeros(256, np.float32), gpu="T4")
    assert not found.findings
    assert "under 5% of the estimated time: line 1 touches 32 sectors" in repr(found)


def test_a_profile_gives_its_share_of_the_peak():
    source = """__global__ void k(float* x) { float v = threadIdx.x, w = v + 1;
      for (int k = 0; k < 512; k++) v = v * v + 1, w = w * w + 2;
      x[0] = v + w; }"""
    found = kernel(source)[640, 256].profile(np.zeros(1, np.float32), gpu="T4")
    rate = 640 * 256 * (512 * 4 + 2) / found.estimate.seconds
    for text in repr(found), repr(nbcuda.compare(found)):
        printed, percent = re.search(r"([\d,]+) GFLOP/s in FP32, (\d+)% of the peak", text).groups()
        assert int(printed.replace(",", "")) == pytest.approx(rate / 1e9, rel=0.01)
        assert int(percent) == pytest.approx(100 * rate / 8.1e12, abs=1.5)  # NVIDIA's figure.
