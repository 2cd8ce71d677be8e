"""NVIDIA's own header libraries."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import nbcuda

pytestmark = pytest.mark.end_to_end
SOURCE = """
#include <cooperative_groups.h>
#include <cooperative_groups/memcpy_async.h>
#include <cooperative_groups/reduce.h>
#include <cooperative_groups/scan.h>
#include <cub/block/block_histogram.cuh>
#include <cub/block/block_load.cuh>
#include <cub/block/block_merge_sort.cuh>
#include <cub/block/block_radix_sort.cuh>
#include <cub/block/block_reduce.cuh>
#include <cub/block/block_scan.cuh>
#include <cub/warp/warp_reduce.cuh>
#include <cub/warp/warp_scan.cuh>
#include <cuda/barrier>
#include <cuda/pipeline>
#include <cuda/semaphore>
namespace cg = cooperative_groups;
#define KERNEL(name, ...) __global__ void name(int* x) { \\
  int t = threadIdx.x, &v = x[t]; auto block = cg::this_thread_block(); __VA_ARGS__; }
#define PAIR (*(int(*)[2])(x + 2 * t))
KERNEL(block_sum, int sum = cub::BlockReduce<int, 128>().Sum(v); __syncthreads(); if (!t) v = sum)
KERNEL(block_scan, cub::BlockScan<int, 128>().InclusiveSum(PAIR, PAIR))
KERNEL(radix_sort, int keys[2] = {PAIR[0], PAIR[1]}; cub::BlockRadixSort<int, 128, 2>().Sort(keys); PAIR[0] = keys[0], PAIR[1] = keys[1])
KERNEL(merge_sort, cub::BlockMergeSort<int, 128, 2>().Sort(PAIR, cuda::std::less<>()))
KERNEL(histogram, __shared__ int bins[256]; cub::BlockHistogram<int, 128, 2, 256>().Histogram(PAIR, bins); __syncthreads(); v = bins[t], x[t + 128] = bins[t + 128])
KERNEL(warp_scan, __shared__ cub::WarpScan<int, 8>::TempStorage temp[16]; cub::WarpScan<int, 8>(temp[t / 8]).InclusiveSum(v, v))
KERNEL(tiles, v = cg::reduce(cg::tiled_partition<16>(block), v, cg::greater<int>()))
KERNEL(big_tiles, v = cg::reduce(cg::tiled_partition<64>(block), v, cg::plus<int>()))
KERNEL(labelled, v = cg::inclusive_scan(cg::labeled_partition(cg::tiled_partition<32>(block), t % 2), v))
KERNEL(coalesced, if (t % 4 == 1) v = cg::coalesced_threads().thread_rank())
KERNEL(copy_async, __shared__ int s[128]; cg::memcpy_async(block, s, x + 128, sizeof s); cg::wait(block); v = s[127 - t])
#pragma nv_diag_suppress static_var_with_dynamic_init
KERNEL(barrier, __shared__ cuda::barrier<cuda::thread_scope_block> ready; __shared__ int s[128];
  if (!t) init(&ready, 128);
  block.sync();
  cuda::memcpy_async(block, s, x, cuda::aligned_size_t<4>(sizeof s), ready);
  for (int i = 0; i < 3; i++) { ready.arrive_and_wait(); v = s[(t + 1) % 128]; ready.arrive_and_wait(); s[t] = v; })
KERNEL(pipeline, __shared__ cuda::pipeline_shared_state<cuda::thread_scope_block, 2> state; __shared__ int s[128];
  auto pipe = cuda::make_pipeline(block, &state);
  pipe.producer_acquire(); cuda::memcpy_async(block, s, x + 128, sizeof s, pipe); pipe.producer_commit();
  pipe.consumer_wait(); v = s[127 - t]; pipe.consumer_release())
__device__ cuda::binary_semaphore<cuda::thread_scope_device> lock(1);
KERNEL(semaphore, lock.acquire(); x[0] += t; lock.release())
"""
X = np.random.default_rng(0).integers(0, 256, 256, np.int32)
HALF = X[:128]
EXPECTED = {
    "block_sum": [HALF.sum()],
    "block_scan": X.cumsum(),
    "radix_sort": np.sort(X),
    "merge_sort": np.sort(X),
    "histogram": np.bincount(X, minlength=256),
    "warp_scan": HALF.reshape(-1, 8).cumsum(1).ravel(),
    "tiles": HALF.reshape(-1, 16).max(1).repeat(16),
    "big_tiles": HALF.reshape(-1, 64).sum(1).repeat(64),
    "labelled": HALF.reshape(-1, 16, 2).cumsum(1).ravel(),
    "coalesced": [t % 32 // 4 if t % 4 == 1 else x for t, x in enumerate(HALF)],
    "copy_async": X[:127:-1],
    "barrier": np.roll(HALF, -3),
    "pipeline": X[:127:-1],
    "semaphore": [X[0] + sum(range(128))],
}


@pytest.fixture(scope="module")
def module():
    return nbcuda.compile(SOURCE)


@pytest.mark.parametrize("name", EXPECTED)
def test_cub_groups_and_libcu(module, name):
    module[name][1, 128](x := X.copy())
    assert_array_equal(x[: len(EXPECTED[name])], EXPECTED[name])


def test_curand(device):
    source = """#include <curand_kernel.h>
    __global__ void k(unsigned* known, float* normal) {
      int i = blockIdx.x * blockDim.x + threadIdx.x;
      curandStatePhilox4_32_10_t philox;
      curand_init(0, 0, 0, &philox);
      if (i == 0) *(uint4*)known = curand4(&philox);
      curandState state;
      curand_init(1234, i, 0, &state);
      for (int n = 0; n < 100; n++) normal[100 * i + n] = curand_normal(&state);
    }"""
    known, normal = np.zeros(4, np.uint32), np.zeros(25_600, np.float32)
    nbcuda.compile(source, device=device)["k"][2, 128](known, normal)
    # This is Random123's known answer for a zero counter and key.
    assert known.tolist() == [0x6627E8D5, 0xE169C58D, 0xBC57AC4C, 0x9B00DBD8]
    assert (normal.mean(), normal.std()) == pytest.approx((0, 1), abs=0.02)
