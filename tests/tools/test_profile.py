import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import nbcuda
from benchmarks.published import launches
from benchmarks.published.measurements import measurements
from tests.engine import test_libraries
from tests.support import kernel

ACCESSES = [
    f"{space}_{deed}_{what}"
    for space, unit in (("global", "sectors"), ("shared", "wavefronts"))
    for deed in ("load", "store")
    for what in ("requests", unit)
]
M = 2**21
# These counts come from the sample reports of Nsight Compute 2026.1. They are in the order of
# ACCESSES, and the last is the bank conflicts.
NSIGHT = [
    (M, 4 * M, M, 4 * M, M, 32 * M, M, M, 65011712),
    (M, 4 * M, M, 4 * M, M, M, M, M, 0),
    (98304, 786432, 98304, 786432, 0, 0, 0, 0, 0),
    (98304, 2359296, 98304, 2359296, 0, 0, 0, 0, 0),
]


def test_the_counts_are_nsight_computes():
    for row, expected in zip(measurements("nsight"), NSIGHT, strict=True):
        launch, args = row.call()
        metrics = launch.profile(*args).metrics
        assert tuple(metrics[name] for name in [*ACCESSES, "bank_conflicts"]) == expected


@pytest.fixture(scope="module")
def gathers():
    return nbcuda.compile(
        """template <class T> __global__ void k(const T* in, const int* at, T* out) {
          __shared__ T s[256];
          int i = at[threadIdx.x];
          if (i >= 0) s[i] = in[i];
          __syncthreads();
          if (i >= 0)
            out[threadIdx.x] = s[i];
        }"""
    )


TYPES = {"char": 1, "short": 2, "int": 4, "long": 8, "int4": 16}


def gather(gathers, type, indices):
    size = TYPES[type]
    data = np.zeros((256, 4), "i4") if size == 16 else np.zeros(256, f"i{size}")
    return gathers[f"k<{type}>"][1, 32].profile(data, np.array(indices, "i4"), data.copy())


@pytest.mark.parametrize("type", TYPES)
@settings(max_examples=25)
@given(
    indices=st.lists(st.integers(-40, 255), min_size=32, max_size=32).filter(lambda x: max(x) >= 0)
)
def test_any_addresses(gathers, type, indices):
    size, at = TYPES[type], np.array(indices)
    wavefronts = 0
    for phase in np.split(at, max(1, size // 4)):
        words = np.unique((phase[phase >= 0, None] * size + np.arange(size)) // 4)
        wavefronts += np.bincount(words % 32, minlength=1).max()
    metrics = gather(gathers, type, indices).metrics
    assert metrics["global_load_sectors"] == 4 + len(np.unique(at[at >= 0] * size // 32))
    assert metrics["shared_store_wavefronts"] == wavefronts


@pytest.mark.parametrize(
    ("type", "indices", "wavefronts", "conflicts"),
    [
        ("long", np.arange(32), 2, 0),
        ("long", np.arange(32) // 2, 1, 0),
        ("long", np.arange(32) % 16, 2, 0),
        ("long", np.arange(32) * 2, 4, 2),
        ("int4", np.arange(32), 4, 0),
        ("int4", np.zeros(32), 2, 0),
        ("int4", np.arange(32) * 2, 8, 4),
    ],
)
def test_wide_loads_from_shared_memory(gathers, type, indices, wavefronts, conflicts):
    line = gather(gathers, type, indices).lines[7].metrics
    assert (line["shared_load_wavefronts"], line["bank_conflicts"]) == (wavefronts, conflicts)


@pytest.mark.parametrize("block", [(32, 4), (16, 16), (8, 8), (48, 2), (7, 3)])
@pytest.mark.parametrize("flags", ["", "-G"])
def test_any_block(block, flags, device):
    source = """__global__ void k(float* x, int n) {
      int row = blockIdx.y * blockDim.y + threadIdx.y, column = blockIdx.x * blockDim.x + threadIdx.x;
      if (row < n && column < n) x[row * n + column] = 1;
    }"""
    n, expected = 53, []
    launch = kernel(source, device, flags=flags).over((n, n), block)
    for bx, by in np.ndindex(launch.grid.x, launch.grid.y):
        ys, xs = np.divmod(np.arange(launch.block.size), block[0])
        ys, xs = ys + by * block[1], xs + bx * block[0]
        sectors = np.where((ys < n) & (xs < n), (ys * n + xs) // 8, -1)
        expected += [len(set(sectors[at : at + 32]) - {-1}) for at in range(0, len(sectors), 32)]
    metrics = launch.profile(x := np.zeros((n, n), "f4"), n).metrics
    assert metrics["global_store_requests"] == np.count_nonzero(expected)
    assert metrics["global_store_sectors"] == sum(expected)
    assert not x.any()


BRANCHES = """__global__ void k(double* x, int* bins, int n) {
  int t = threadIdx.x;
  if (t % 64 < 40)
    x[t] = x[t] * n + 1;
  atomicAdd(bins + t % 4, 1);
}"""


def test_branches_lanes_flops_and_atomics():
    profile = kernel(BRANCHES)[3, 128].profile(np.zeros(128), np.zeros(4, "i4"), 2)
    expected = {"branches": 12, "divergent_branches": 6, "fp64_flops": 3 * 80 * 2, "fp32_flops": 0}
    expected |= {"atomics": 384, "atomic_conflicts": 12 * 28, "global_load_bytes": 3 * 80 * 8}
    assert {name: profile.metrics[name] for name in expected} == expected
    assert profile.lines[4].metrics["active_lanes"] == 20
    assert profile.lines[3].metrics["divergent_branches"] == 6
    assert sum(line.heat for line in profile.lines.values()) == pytest.approx(1)


def test_each_instruction_of_straight_code_counts_once_a_warp():
    module = nbcuda.compile("__global__ void k(float* x) { x[threadIdx.x] *= 3; }")
    (entry,) = module.image.kernels.values()
    metrics = module["k"][5, 70].profile(np.zeros(70, "f4")).metrics
    assert metrics["warp_instructions"] == 5 * 3 * len(list(entry.instructions))


@pytest.mark.parametrize(
    ("body", "code", "words"),
    [
        (
            "y[i] = x[32 * i];",
            "uncoalesced",
            "line 3 touches 32 sectors a request where 4 would do",
        ),
        ("s[t * 8] = x[i]; __syncthreads(); y[i] = s[t];", "bank-conflict", "takes 8 wavefronts"),
        ("atomicAdd(y, x[i]);", "contention", "makes 262,144 atomics"),
        (
            "double v = x[i]; for (int k = 0; k < 99; k++) v = v * v + 1; y[i] = v;",
            "double-precision",
            "line 3",
        ),
        (
            "float v = x[i]; if (t % 8 == 0) for (int k = 0; k < 99; k++) v = sinf(v); y[i] = v;",
            "divergence",
            "4 of a warp's 32",
        ),
        ("y[i] = x[i];", None, None),
    ],
)
def test_the_first_finding(body, code, words):
    source = f"""__global__ void k(const float* x, float* y) {{ __shared__ float s[2048];
      int t = threadIdx.x, i = blockIdx.x * 256 + t;
      {body} }}"""
    findings = kernel(source)[1024, 256].profile(*np.zeros((2, 2**23), "f4"), gpu="T4").findings
    assert [(found.code, words in found.message) for found in findings[:1]] == [
        (code, True)
    ] * bool(code)


def test_a_large_launch_is_sampled_and_says_so():
    launch, args = launches.sgemm("coalesced", 2048)
    profile = launch.profile(*args)
    assert (profile.is_sample, "a sample of" in repr(profile)) == (True, True)
    assert profile.metrics["global_load_requests"] == 2048**2 // 32 * (2 * 2048 + 1)
    assert profile.to_dataframe().attrs["coverage"] == profile.coverage


def test_blocks_that_wait_for_each_other_count_the_same_each_time():
    source = """__global__ void k(volatile int* sums) {
      int sum = 0;
      while (blockIdx.x && !(sum = sums[blockIdx.x - 1])) {}
      for (int k = 0; k < 99; k++) sums[4096 + threadIdx.x] = k;
      sums[blockIdx.x] = sum + 1;
    }"""
    profile = kernel(source)[4096, 32].profile(np.zeros(8192, "i4"))
    assert profile.metrics["global_load_requests"] == 4095


def test_blocks_that_wait_for_each_other_all_run():
    source = """__global__ void k(volatile int* turn) {
      while (*turn != blockIdx.x) {}
      for (int k = 0; k < 9999; k++) turn[1] = k;
      *turn = blockIdx.x + 1;
    }"""
    assert not kernel(source)[300, 1].estimate(np.zeros(2, "i4")).is_sample


def test_a_fault_is_raised():
    with pytest.raises(nbcuda.KernelFault, match=r"bins\[3\]"):
        kernel(BRANCHES)[1, 32].profile(np.zeros(32), np.zeros(3, "i4"), 2)


def test_tensor_cores():
    source = """#include <mma.h>
    using namespace nvcuda::wmma;
    __global__ void k(const half* a, float* c) {
      fragment<matrix_a, 16, 16, 16, half, row_major> x;
      fragment<matrix_b, 16, 16, 16, half, row_major> y;
      fragment<accumulator, 16, 16, 16, float> sum;
      fill_fragment(sum, 0), load_matrix_sync(x, a, 64), load_matrix_sync(y, a, 16);
      mma_sync(sum, x, y, sum);
      store_matrix_sync(c, sum, 16, mem_row_major);
    }"""
    metrics = kernel(source)[1, 32].profile(np.zeros(1024, "f2"), np.zeros(256, "f4")).metrics
    assert metrics["tensor_flops"] == 2 * 16**3
    assert (metrics["global_load_sectors"], metrics["global_store_sectors"]) == (32, 32)


@pytest.mark.end_to_end
def test_a_library_counts_at_the_line_that_calls_it():
    profile = nbcuda.compile(test_libraries.SOURCE)["block_scan"][1, 128].profile(test_libraries.X)
    assert (
        profile.to_dataframe()["shared_store_requests"].sum()
        == profile.metrics["shared_store_requests"]
        > 0
    )


def test_side_by_side():
    launches = (kernel(BRANCHES)[blocks, 32] for blocks in (1, 5))
    comparison = nbcuda.compare(*(x.profile(np.zeros(32), np.zeros(4, "i4"), 2) for x in launches))
    assert comparison.to_dataframe()["atomics"].to_dict() == {"k[1, 32]": 32, "k[5, 32]": 160}
    assert "estimated time" in repr(comparison)


def test_a_program_has_a_profile_for_each_different_launch():
    source = """#include <cstdio>
    __global__ void k(int* x, int stride) { x[threadIdx.x * stride] += 1; }
    int main() {
      int* x;
      cudaMallocManaged(&x, 4096);
      for (int n = 0; n < 3; n++) k<<<1, 32>>>(x, 8);
      k<<<1, 16>>>(x, 1);
      cudaDeviceSynchronize();
      printf("%d", *x);
    }"""
    result = nbcuda.run(source, profile=True, gpu="L4")
    assert [p.lines[2].metrics["global_load_sectors"] for p in result.profiles] == [32, 2]
    assert (result.stdout, result.profiles[0].estimate.gpu) == ("4", "L4")


def test_a_grids_barrier_is_not_the_users_divergence():
    source = """#include <cooperative_groups.h>
    __global__ void k(float* a) {
      cooperative_groups::this_grid().sync();
      a[blockIdx.x * 128 + threadIdx.x]++;
    }"""
    profile = kernel(source)[80, 128].profile(np.ones(80 * 128, np.float32), gpu="T4")
    assert "divergence" not in {found.code for found in profile.findings}


def test_a_branch_round_a_free_instruction_is_no_finding():
    source = """__global__ void k(float* a) {
      asm("{ .reg .pred p; setp.ne.u32 p, %1, 0; @p bra end; neg.f32 %0, %0; end: }"
          : "+f"(a[threadIdx.x]) : "r"(threadIdx.x));
    }"""
    profile = kernel(source)[1, 32].profile(np.ones(32, np.float32))
    assert profile.metrics["divergent_branches"] == 1
    assert "divergence" not in {found.code for found in profile.findings}


HEADER = """#include "pick.cuh"

__global__ void gather(const float* x, float* y, int stride) {
  int i = blockIdx.x * 256 + threadIdx.x;
  y[i] = __shfl_xor_sync(~0u, pick(x, i * stride), 1);
}"""
PICK = "__device__ float pick(const float* x, int i) { return x[i]; }"


@pytest.fixture(scope="module")
def in_a_header():
    headers = {"gather.cuh": HEADER, "pick.cuh": PICK}
    return kernel('#include "gather.cuh"', headers=headers)[64, 256]


def test_a_kernel_in_a_header_has_the_headers_lines(in_a_header):
    profile = in_a_header.profile(*np.zeros((2, 2**19), "f4"), 32, gpu="T4")
    (found,) = (found for found in profile.findings if found.code == "uncoalesced")
    assert (found.file, found.line, found.excerpt) == ("gather.cuh", 5, HEADER.split("\n")[4])
    assert found.message.startswith("line 5 of gather.cuh touches 32 sectors")
    assert (profile.header, profile.lines[5].text) == ("gather.cuh", found.excerpt)
    assert profile.lines[5].metrics["global_load_sectors"] == 64 * 256


def test_a_programs_kernel_in_a_header_on_disk(tmp_path):
    (tmp_path / "gather.cuh").write_text(HEADER)
    (tmp_path / "pick.cuh").write_text(PICK)
    source = """#include "gather.cuh"
    int main() { float* x; cudaMalloc(&x, 4096); gather<<<1, 32>>>(x, x + 512, 8); }"""
    (profile,) = nbcuda.run(source, flags=["-I", str(tmp_path)], profile=True).profiles
    assert profile.header.endswith("gather.cuh") and "pick(x" in profile.lines[5].text
    assert profile.lines[5].metrics["global_load_sectors"] == 32


def test_a_shuffle_is_one_instruction(in_a_header):
    (entry,) = in_a_header.kernel.loaded.image.kernels.values()
    metrics = in_a_header.profile(*np.zeros((2, 2**14), "f4"), 1).metrics
    assert metrics["warp_instructions"] == 64 * 8 * len(list(entry.instructions))
    assert (metrics["warp_level_instructions"], metrics["active_lanes"]) == (64 * 8, 32)


def test_equal_launches_get_different_titles(in_a_header):
    one, two = (in_a_header.profile(*np.zeros((2, 2**15), "f4"), stride) for stride in (1, 2))
    titles = ["gather[64, 256] stride=1", "gather[64, 256] stride=2"]
    assert repr(nbcuda.compare(one, two)).splitlines()[1].split() == ["stride=1", "stride=2"]
    assert list(nbcuda.compare(one, two).to_dataframe().index) == titles
    assert nbcuda.compare(one, one).titles == ["gather[64, 256]\n#1", "gather[64, 256]\n#2"]
