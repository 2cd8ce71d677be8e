"""Bugs beside their mended twins. Each kernel is one line, so a finding's line names its kernel."""

import numpy as np
import pytest

import nbcuda
from tests.engine import test_libraries
from tests.support import ROOT, kernel

SYNC, FENCE = "__syncthreads();", "__threadfence();"
ARRIVE = 'asm volatile("bar.arrive 1, 64;");'
LOCK = (
    "if (!t) { while (atomicCAS(g, 0, 1)) {} %s ((volatile int*)x)[0] += 1; %s atomicExch(g, 0); }"
)
PRELUDE = """#include <cooperative_groups.h>
#include <cuda/atomic>
#include <mma.h>
#define LEAVE_IF(condition) if (condition) return
namespace cg = cooperative_groups;
struct Padded { char tag; double value; };
__device__ int total;
"""
# Each case has the finding's code, a body with a hole, and a wrong and a right filling for it. Two
# blocks of 64 threads have `t`, `b`, `i`, `s[64]`, zeros in `g`, and `x[256]`.
# fmt: off
BUGS = [
    ("race", "s[t] = t; @ x[i] = s[63 - t];", "", SYNC),
    ("race", "s[t] = t; @ x[i] = s[t ^ 1];", "", "__syncwarp();"),
    ("race", "s[t] = t; @ x[i] = s[t ^ 32];", "__syncwarp();", SYNC),
    ("race", "s[t] = t; __syncwarp(@); x[i] = s[t ^ 16];", "0xffffu << (t & 16)", "~0u"),
    ("race", "s[t] = t; x[i] = __shfl_sync(~0u, t, 0); @ x[i] += s[t ^ 1];", "", "__syncwarp();"),
    ("race", "if (t == 0) *s = 42; @ x[i] = *s;", "", SYNC),
    ("race", f"s[t] = t; {SYNC} int v = s[(t + 1) % 64]; @ s[t] = v;", "", SYNC),
    ("race", f"for (int k = 0; k < 3; k++) {{ s[t] = k; {SYNC} x[i] += s[63 - t]; @ }}", "", SYNC),
    ("race", f"s[t] = 1; {SYNC} for (int n = 32; n; n /= 2) {{ if (t < n) s[t] += s[t + n]; @ }}", "", SYNC),
    ("race", f"s[t] = 1; {SYNC} for (int n = 1; n < 64; n *= 2) {{ int v = t >= n ? s[t - n] : 0; @ s[t] += v; {SYNC} }}", "", SYNC),
    ("race", f"volatile int* v = s; v[t] = 1; {SYNC} if (t < 32) for (int n = 32; n; n /= 2) {{ int a = v[t] + v[t + n]; @ v[t] = a; @ }}", "", "__syncwarp();"),
    ("race", f"s[t] = 0; {SYNC} @;", "s[t % 4]++", "atomicAdd(s + t % 4, 1)"),
    ("race", "s[t] = 0; @ atomicAdd(s, 1);", "", SYNC),
    ("race", f"s[t] = 0; {SYNC} atomicAdd(s, 1); @ x[i] = *s;", "", SYNC),
    ("race", "((char*)s)[t] = t; @ x[i] = ((char*)s)[t ^ 1];", "", SYNC),
    ("race", "((int2*)x)[@] = make_int2(t, b);", "t", "i"),
    ("race", "@;", "*x += i", "atomicAdd(x, i)"),
    ("race", "if (!t) @;", "total += b + 1", "atomicAdd(&total, b + 1)"),
    ("race", "float* f = (float*)x; int old = *x, seen; do { seen = old; old = @; } while (old != seen);", "*x, *f = fmaxf(t, __int_as_float(seen))", "atomicCAS(x, seen, __float_as_int(fmaxf(t, __int_as_float(seen))))"),
    ("race", "if (*x < i) @;", "atomicMax(x, i)", "atomicMax(x + 1, i)"),
    ("race", f"x[i] = 1; @ {SYNC} if (!t) atomicAdd(g, 1); while (!__syncthreads_or(*(volatile int*)g == 2)) {{}} {FENCE} x[128 + i] = x[127 - i];", "", FENCE),
    ("race", "if (!t) @(x, 1);", "atomicAdd_block", "atomicAdd"),
    ("race", "if (i > *x) @;", "*x = i", "x[1 + i] = i"),
    ("race", "x[@] = x[i + 1] + 1;", "i", "i + 1"),
    ("race", "x[i] = i + 1; @; x[128 + i] = x[127 - i];", "__syncthreads()", "cg::this_grid().sync()"),
    ("race", "if (!i) *x = 0; atomicAdd(x + @, 1);", "0", "1"),
    ("race", LOCK % (FENCE, "@"), "", FENCE),
    ("race", LOCK % ("@", FENCE), "", FENCE),
    ("race", LOCK % (FENCE, "@"), "__threadfence_block();", FENCE),
    ("race", "volatile int* flag = g; if (i == 70) { *x = 5; @ *flag = 1; } if (!i) { while (!*flag) {} __threadfence(); x[1] = *x; }", "", FENCE),
    ("race", f"__shared__ bool last; x[i] = 1; @ {SYNC} if (!t) last = atomicAdd(g, 1) == 1; {SYNC} {FENCE} if (last) x[128 + t] = x[t] + x[64 + t];", "", FENCE),
    ("race", f"if (!t) {{ x[b] = 1; {FENCE} if (atomicInc((unsigned*)g, 2) == @) *g = 0; }}", "0", "1"),
    ("race", f"if (!t) {{ {FENCE} @ if (atomicAdd(g, 1) == 1) __threadfence(), x[9] = x[0] + x[1]; }}", "x[b] = 1;", f"x[b] = 1; {FENCE}"),
    ("race", "cuda::atomic_ref<int, cuda::thread_scope_device> f(*g); if (i == 70) *x = 5, f.store(1, cuda::memory_order_@); if (!i) { while (!f.load(cuda::memory_order_acquire)) {} x[1] = *x; }", "relaxed", "release"),
    ("race", 'if (t < 32) { @ } else { asm volatile("bar.sync 1, 64;"); x[i] = s[t - 32]; }', f"{ARRIVE} s[t] = 1;", f"s[t] = 1; {ARRIVE}"),
    ("uninitialized", f"if (t < @) s[t] = t; {SYNC} x[i] = s[63 - t];", "60", "64"),
    ("uninitialized", f"@ {SYNC} atomicAdd(s, 1);", "", "s[t] = 0;"),
    ("uninitialized", f"if (b < @) s[t] = 1; {SYNC} x[i] = s[t];", "1", "2"),
    ("uninitialized", "int a[4]; for (int k = 0; k < @; k++) a[k] = k; x[i] = a[t % 4];", "3", "4"),
    ("uninitialized", "int a[8] @; a[t % 8] += 1; x[i] = a[t % 8];", "", "= {}"),
    ("uninitialized", "__shared__ Padded p[64]; Padded own; own.tag = 1; own.value = 2; @ x[i] = p[t].value;", "", "p[t] = own;"),
    ("uninitialized", f"struct Best {{ double v; int at; }}; __shared__ Best p[128]; p[t].v = 1; p[t].at = t; {SYNC} @;", "x[i] = p[64 + t].at", "p[64 + t] = p[63 - t]"),
    ("uninitialized", "int v @; x[i] = __dp4a(v, t, 0) + __dp2a_hi(1u, 2u, 3u);", "", "= b"),
    ("barrier-divergence", f"if (@ < 1) {SYNC}", "t / 40", "b"),
    ("barrier-divergence", f"if (@) {{ x[i] = 1; {SYNC} }} else {{ x[i] = 2; {SYNC} }}", "t < 32", "b"),
    ("barrier-divergence", f"for (int k = 0; k <= @; k++) {SYNC}", "t % 3", "b"),
    ("barrier-divergence", f"@ {{ s[t] = t; {SYNC} x[i] = s[0]; }}", "if (i < 100)", "if (i >= 100) return;"),
    ("warp-mask", "if (t < 16) x[i] = __shfl_xor_sync(@, t, 1);", "~0u", "0xffff"),
    ("warp-mask", "unsigned m = __ballot_sync(~0u, t % 32 < 9); if (t % 32 @ 9) __syncwarp(m);", "<=", "<"),
    ("out-of-bounds", "s[t + @] = 1;", "1", "0"),
    ("out-of-bounds", "__shared__ int u[64]; s[t] = 0; u[t - @] = 1;", "1", "0"),
    ("out-of-bounds", "int a[4], c[4] = {}; for (int k = 0; k @ 4; k++) a[k] = k; x[i] = a[t % 4] + c[t % 4];", "<=", "<"),
    ("out-of-bounds", "int c[4] = {}, a[4] = {}; x[i] = a[t % 4 - @] + c[t % 4];", "1", "0"),
    ("out-of-bounds", "int a[4] = {}, c[400] = {}; x[i] = a[t % 2 * @] + c[t];", "100", "1"),
    ("out-of-bounds", "int a[2], c[2] = {}; a[0] = 0, a[@] = 1; x[i] = a[0] + c[t % 2];", "2", "1"),
    ("out-of-bounds", "int a[3][2], c[4] = {}; auto set = [](int* p, int n) { while (n--) p[n] = 1; }; set(a[0], @); x[i] = a[1][t % 2] + c[t % 2];", "7", "6"),
    ("uninitialized", "float sum @; for (int k = 0; k < t; k++) sum += k; x[i] = sum;", "", "= 0"),
    ("uninitialized", "float sum @; sum += t; x[i] = sum;", "", "= 0"),
    ("uninitialized", "int v; if (t % 32 == 0) v = b; x[i] = @;", "v", "__shfl_sync(~0u, v, 0)"),
    ("uninitialized", "int* p = (int*)malloc(8); p[0] = 1; x[i] = p[@]; free(p);", "1", "0"),
    ("use-after-free", "int* p = (int*)malloc(8); @", "free(p); *p = 1;", "*p = 1; free(p);"),
    ("bad-free", "void* p = malloc(8); free(p); @", "free(p);", ""),
    ("barrier-divergence", f"if (i >= 100) return; if (@ < 1) {SYNC} x[i] = 1;", "t / 16", "b"),
    ("barrier-divergence", f"@ {SYNC} x[i] = 1;", "if (t < 5)", "LEAVE_IF(t >= 5);"),
    ("race", "using namespace nvcuda::wmma; __shared__ __align__(32) float m[256]; for (int k = t; k < 256; k += 64) m[k] = k; @ fragment<accumulator, 16, 16, 16, float> f; load_matrix_sync(f, m, 16, mem_row_major);", "", SYNC),
    ("race", "__shared__ int4 q[64]; q[t] = make_int4(t, t, t, t); @ x[i] = q[63 - t].w;", "", SYNC),
    ("race", f"s[t] = t; {SYNC} int v = *s; __syncwarp(); @ if (t == 63) *s = v;", "", SYNC),
]
# fmt: on
FIRST_LINE = PRELUDE.count("\n") + 1
HEAD = (
    "(int* x, int* g) { __shared__ int s[64]; int t = threadIdx.x, b = blockIdx.x, i = 64 * b + t;"
)


@pytest.fixture(scope="module")
def module():
    kernels = (
        f"__global__ void {name}{n}{HEAD} {bug[1].replace('@', bug[side])} }}\n"
        for name, side in (("wrong", 2), ("right", 3))
        for n, bug in enumerate(BUGS)
    )
    return nbcuda.compile(PRELUDE + "".join(kernels))


@pytest.mark.parametrize("n", range(len(BUGS)))
def test_a_bug_and_its_twin(module, n):
    x, g = np.zeros(256, np.int32), np.zeros(4, np.int32)
    report = module[f"wrong{n}"][2, 64].sanitize(x, g)
    errors = {(found.code, found.line) for found in report.diagnostics if found.severity == "error"}
    assert (errors, report.ok) == ({(BUGS[n][0], FIRST_LINE + n)}, False), report
    twin = module[f"right{n}"][2, 64].sanitize(x, g)
    assert {found.code for found in twin.diagnostics} <= {"unwritten"}, twin  # x is too long.
    assert not x.any()


TRANSPOSE = """__constant__ int scale;
__global__ void k(const int* in, int* out) {
  __shared__ int tile[16][16];
  for (int round = 0; round < scale; round++) {
    tile[threadIdx.y][threadIdx.x] = in[threadIdx.y * 16 + threadIdx.x];
    out[threadIdx.y * 16 + threadIdx.x] = tile[threadIdx.x][threadIdx.y];
  }
}"""


def test_how_a_race_reads(device):
    module, x = nbcuda.compile(TRANSPOSE, device=device), np.zeros(256, np.int32)
    module.set("scale", 1)
    (race,) = module["k"][1, (16, 16)].sanitize(x, nbcuda.to_device(x, device)).diagnostics
    assert race.message == (
        "thread (0, 2, 0) of block (0, 0, 0) writes tile[2][0], which thread (2, 0, 0) of block "
        "(0, 0, 0) reads on line 6, and nothing orders the two (240 times)"
    )
    assert race.help.startswith("add `__syncthreads()` between lines 5 and 6, and after line 6")


@pytest.mark.parametrize(("type", "dtype"), [("int", "i4"), ("double", "f8"), ("int4", "4i4")])
@pytest.mark.parametrize("early", ["y[i] = x[i]", "x[i] = y[i]"])
def test_the_last_block_races_with_a_coalesced_access_of_an_earlier_one(type, dtype, early):
    k = kernel(f"""__global__ void k({type}* x, {type}* y) {{
      int i = blockIdx.x * blockDim.x + threadIdx.x;
      {early};
      if (i == 511) x[3 * 64 + 21] = {{}};
    }}""")
    (race,) = k[8, 64].sanitize(*np.ones((2, 512), dtype)).diagnostics
    assert (race.code, race.line) in (("race", 3), ("race", 4)), race
    assert "x[213]" in race.message and "thread (21, 0, 0) of block (3, 0, 0)" in race.message


def test_a_million_threads_that_store_one_value():
    report = kernel("__global__ void k(int* x) { x[0] = 1, x[1] = 1; }")[4096, 256].sanitize(
        np.zeros(2, "i4")
    )
    assert ([found.severity for found in report.diagnostics], report.ok) == (["warning"], True)


@pytest.mark.parametrize(
    ("grid", "block", "words"),
    [
        ((2, 1), (32, 2), "round the grid up"),
        ((1, 5), (8, 16), "covers 8 × 80"),
        ((3, 2), (32, 1), None),
    ],
)
def test_elements_that_no_thread_wrote(grid, block, words):
    source = """__global__ void k(int* out) {
      int x = blockIdx.x * blockDim.x + threadIdx.x, y = blockIdx.y * blockDim.y + threadIdx.y;
      if (x < 70 && y < 2) out[y * 70 + x] = 1;
    }""".replace("y < 2", f"y < {(rows := 30 if block[0] == 8 else 2)}")
    report = kernel(source)[grid, block].sanitize(np.zeros((rows, 70), np.int32))
    assert report.ok
    assert words in str(report) if words else not report.diagnostics


@pytest.mark.parametrize("index", ["t * 7 % 100", "t + 1"])
def test_elements_that_are_skipped_on_purpose(index):
    source = f"__global__ void k(int* out) {{ int t = threadIdx.x; out[{index}] = 1; }}"
    assert not kernel(source)[1, 64].sanitize(np.zeros(100, np.int32)).diagnostics


@pytest.mark.parametrize("qualifier", ["volatile", ""])
def test_a_librarys_own_kernel_is_judged_like_any_other(qualifier):
    source = f'#line 1 "library.h"\n__global__ void k({qualifier} int* x) {{ *x = blockIdx.x; }}'
    report = kernel(source)[2, 1].sanitize(np.zeros(1, np.int32))
    assert ("writes in a library" in str(report), report.ok) == (True, False)


@pytest.mark.slow
def test_thrusts_sort_and_scan_are_clean():
    source = """#include <thrust/device_vector.h>
    #include <thrust/scan.h>
    #include <thrust/sequence.h>
    #include <thrust/sort.h>
    int main() {
      thrust::device_vector<int> v(30000);
      thrust::sequence(v.begin(), v.end(), 30000, -1);
      thrust::sort(v.begin(), v.end());
      thrust::inclusive_scan(v.begin(), v.end(), v.begin());
      printf("%d", (int)v.back());
    }"""
    result = nbcuda.run(source, sanitize=True)
    assert (result.stdout, list(result.diagnostics)) == (str(30000 * 30001 // 2), [])


def test_dot_products_are_the_same_unoptimised():
    calls = [
        f"(int)__{name}(({type})0x80ff0201, ({type})0xfe030405, ({type})7)"
        for name in ("dp4a", "dp2a_lo", "dp2a_hi")
        for type in ("int", "unsigned")
    ]
    halves, signed = np.array([0x80FF0201, 0xFE030405], "u4"), "iu"
    wanted = [
        7 + halves[:1].view(f"{sign}{size}").astype(int) @ halves[1:].view(f"{sign}1")[part]
        for size, part in ((1, slice(4)), (2, slice(2)), (2, slice(2, 4)))
        for sign in signed
    ]
    body = "".join(f"assert({call} == {n});" for call, n in zip(calls, wanted, strict=True))
    assert kernel(f"#include <cassert>\n__global__ void k() {{ {body} }}")[1, 1].sanitize().ok


def test_a_local_array_has_its_name_and_shape():
    source = """template <class T> __device__ T pick(int n) { T m[2][3]; m[0][0] = 1; return m[n][2]; }
    __global__ void k(double* out, int n) { *out = pick<double>(n); }"""
    launch = kernel(source)[1, 1]
    messages = [launch.sanitize(np.zeros(1), n).diagnostics[0].message for n in (1, 2)]
    assert messages[0].endswith("reads m[1][2], which nothing has written")
    assert messages[1].endswith("reads m[2][2], but m has 6 elements")


def test_device_memory_leaks_unless_a_pointer_to_it_is_kept():
    source = "__global__ void k(size_t* kept, bool keeps) { void* p = malloc(3 << 20); *kept = keeps ? (size_t)p : !p; }"
    launch, kept = kernel(source)[1, 1], np.ones(1, np.uint64)
    for _ in range(3):  # The runs need more than the heap holds, so each must give its memory back.
        (leak,) = launch.sanitize(kept, False).diagnostics
        assert (leak.code, leak.severity) == ("leak", "warning")
    assert launch.sanitize(kept, True).diagnostics == ()


def test_an_array_behind_a_variable_is_seen_and_left_alone(device):
    source = "__device__ int* v; __global__ void k() { v[threadIdx.x / 2] = threadIdx.x; }"
    module, array = (
        nbcuda.compile(source, device=device),
        nbcuda.to_device(np.zeros(4, "i4"), device),
    )
    module.set("v", array)
    assert [found.code for found in module["k"][1, 8].sanitize().diagnostics] == ["race"]
    assert not array.to_host().any()


REVERSE = """__global__ void k(const float2* in, float* out) {
  __shared__ float s[8];
  s[threadIdx.x] = in[blockIdx.x * 8 + threadIdx.x].y;
  __syncthreads();
  out[blockIdx.x * 8 + threadIdx.x] = s[7 - threadIdx.x];
}"""


def test_a_trace():
    trace = kernel(REVERSE)[2, 8].trace(np.ones((16, 2), "f4"), np.zeros(16, "f4"))
    seen = [(a.block, a.thread, a.phase, a.line, a.verb, a.array, a.index) for a in trace.accesses]
    expected = [
        (b, t, *access)
        for b, t in np.ndindex(2, 8)
        for access in [
            (0, 3, "reads", "in", 8 * b + t),
            (0, 3, "writes", "s", t),
            (1, 5, "reads", "s", 7 - t),
            (1, 5, "writes", "out", 8 * b + t),
        ]
    ]
    assert (sorted(seen), trace.report.ok) == (sorted(expected), True)
    assert len(trace.plot().axes) == 2 * 3


def test_a_long_trace_is_refused():
    with pytest.raises(nbcuda.LaunchError, match="at most 20,000 accesses"):
        kernel(REVERSE)[10**5, 8].trace(np.ones((8 * 10**5, 2), "f4"), np.zeros(8 * 10**5, "f4"))


def test_a_finding_keeps_its_first_cases():
    source = REVERSE.replace("__syncthreads();", "")
    (race,) = kernel(source)[1, 8].sanitize(np.ones((8, 2), "f4"), np.zeros(8, "f4")).diagnostics
    pairs = {(a.thread, b.thread, a.index) for a, b in zip(race.earlier, race.later, strict=True)}
    assert (pairs, race.count) == ({(t, 7 - t, t) for t in range(8)}, 8)


def test_a_program():
    source = """__global__ void add(int* v) { v[threadIdx.x] += 1; }
    int main() {
      int *a, *b;
      cudaMalloc(&a, 128);
      cudaMalloc(&b, 128);
      cudaMemset(a, 0, 128), cudaMemset(b, 0, 32);
      add<<<1, 32>>>(a), add<<<1, 32>>>(b);
      cudaFree(b);
      cudaFree(b);
    }"""
    found = [d for d in nbcuda.run(source, sanitize=True).diagnostics if d.code != "failed-call"]
    assert [(d.code, d.line) for d in found] == [
        ("uninitialized", 1),
        ("use-after-free", 9),
        ("leak", 4),
    ]
    assert "reads v[8], which nothing has written (24 times)" in found[0].message


def test_a_pool_that_nvtx_describes():
    source = """#include <nvtx3/nvToolsExtMem.h>
    __global__ void inside(int* v) { v[threadIdx.x] = 1; }
    __global__ void outside(int* v) { v[threadIdx.x] = 1; }
    int main() {
      int* pool;
      cudaMalloc(&pool, 1024);
      nvtxMemVirtualRangeDesc_t whole = {1024, pool}, part = {40, pool};
      nvtxMemHeapDesc_t heap = {};
      heap.usage = NVTX_MEM_HEAP_USAGE_TYPE_SUB_ALLOCATOR, heap.type = NVTX_MEM_TYPE_VIRTUAL_ADDRESS;
      heap.typeSpecificDesc = &whole;
      nvtxMemRegionsRegisterBatch_t batch = {};
      batch.heap = nvtxMemHeapRegister(nullptr, &heap), batch.regionType = heap.type;
      batch.regionCount = 1, batch.regionDescElements = &part;
      nvtxMemRegionsRegister(nullptr, &batch);
      inside<<<1, 10>>>(pool), outside<<<1, 11>>>(pool);
      cudaDeviceReset();
    }"""
    overrun, leak = nbcuda.run(source, sanitize=True).diagnostics
    assert (overrun.line, "writes v[10]" in overrun.message) == (3, True)
    assert (leak.code, leak.line) == ("leak", 6)


CLASSICS = (ROOT / "tests/kernels/classics.cu").read_text()
CLASSICS += "template __global__ void matmul<int, 8>(const int*, const int*, int*, int, int, int);"
BARRIERS = [n for n, line in enumerate(CLASSICS.splitlines(), 1) if SYNC in line]


def classic_reports(module):
    square, line = np.ones((20, 20), np.int32), np.ones(200, np.float32)
    data = np.arange(999).astype(np.uint8)
    yield (
        module["matmul<int, 8>"]
        .over((20, 20), (8, 8))
        .sanitize(square, square, square.copy(), 20, 20, 20)
    )
    yield module["total"][3, 96].sanitize(square, np.zeros(1, np.uint64), 400)
    yield module["scan_rows"][2, 64, 512].sanitize(np.ones((2, 128), np.int32))
    yield module["histogram"][2, 100].sanitize(data, np.zeros(256, np.uint32), 999)
    yield module["convolve"].over(200, 64, shared=280).sanitize(line, line.copy(), 200)
    yield module["sort_rows"][1, 40].sanitize(np.ones((40, 11), np.int16))


def test_the_classics_are_clean():
    reports = classic_reports(nbcuda.compile(CLASSICS))
    assert [report for report in reports if report.diagnostics] == []


@pytest.fixture(scope="module")
def skipping():
    """The classics, with a variable that names the line of a barrier to skip."""
    source = CLASSICS.replace(SYNC, f"{{ if (skip != __LINE__) {SYNC} }}")
    module = nbcuda.compile(f"__constant__ int skip; {source}")
    assert all(report.ok for report in classic_reports(module))
    return module


@pytest.mark.parametrize("line", BARRIERS)
def test_each_of_their_barriers_is_missed(skipping, line):
    skipping.set("skip", line)
    reports = classic_reports(skipping)
    assert any(found.code == "race" for report in reports for found in report.diagnostics)


@pytest.mark.end_to_end
@pytest.mark.parametrize("name", ["block_scan", "radix_sort", "tiles", "big_tiles", "barrier"])
def test_the_libraries_are_clean(libraries, name):
    report = libraries[name][1, 128].sanitize(test_libraries.X)
    assert {found.code for found in report.diagnostics} <= {"unwritten"}, report


@pytest.fixture(scope="module")
def libraries():
    return nbcuda.compile(test_libraries.SOURCE)


@pytest.mark.parametrize("flags", ["-Xptxas -O3", "-Xcicc -O3", "-dopt=on"])
def test_flags_for_the_optimiser_hide_no_bug(flags):
    source = "__global__ void k(int* x) { int a[2]; a[*x] = 1; x[0] = a[0] + a[1] * *x; }"
    report = kernel(source, flags=flags)[1, 1].sanitize(np.zeros(1, np.int32))
    assert [found.code for found in report.diagnostics] == ["uninitialized"]


def test_a_constant_overrun_is_found_in_a_callee_and_not_in_another_kernel():
    source = """__global__ void other(int* x) { int b[2] = {}; b[2] = 1; *x = b[0]; }
    namespace ns {
    __device__ int first(int v) {
      int a[2] = {v, v}; a[2] = 1; return a[0];
    }
    }
    __global__ void k(int* x) { *x = ns::first(*x); }"""
    report = nbcuda.compile(source)["k"][1, 1].sanitize(np.zeros(1, np.int32))
    assert [(found.code, found.line) for found in report.diagnostics] == [("out-of-bounds", 4)]
