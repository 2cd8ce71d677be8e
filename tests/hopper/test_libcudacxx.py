"""libcu++ on sm_90, where its barriers and copies become mbarriers and TMA's instructions."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import nbcuda
from tests.hopper.support import compile_hopper, run_clean

pytestmark = pytest.mark.end_to_end
SOURCE = r"""#include <cooperative_groups.h>
#include <cuda/barrier>
#include <cuda/ptx>
#pragma nv_diag_suppress static_var_with_dynamic_init
namespace ptx = cuda::ptx;
#define BARRIER __shared__ cuda::barrier<cuda::thread_scope_block> bar; int t = threadIdx.x; \
  if (!t) init(&bar, blockDim.x), ptx::fence_proxy_async(ptx::space_shared); \
  __syncthreads();

__global__ void reversed(const int* x, int* y, bool waits) {
  __shared__ alignas(16) int s[64];
  BARRIER
  for (int part = 0; part < 3; part++) {
    cuda::memcpy_async(cooperative_groups::this_thread_block(), s, x + 64 * part, cuda::aligned_size_t<16>(sizeof s), bar);
    if (waits) bar.arrive_and_wait();
    y[64 * part + t] = s[63 - t];
    bar.arrive_and_wait();
  }
}

__global__ void incremented(MAP map) {
  __shared__ alignas(128) int s[8][8];
  BARRIER
  if (!t) ptx::cp_async_bulk_tensor(ptx::space_cluster, ptx::space_global, s, &map, {0, 8}, cuda::device::barrier_native_handle(bar));
  bar.wait(t ? bar.arrive() : cuda::device::barrier_arrive_tx(bar, 1, sizeof s));
  s[t / 8][t % 8]++;
  ptx::fence_proxy_async(ptx::space_shared);
  __syncthreads();
  if (t) return;
  ptx::cp_async_bulk_tensor(ptx::space_global, ptx::space_shared, &map, {0, 0}, s);
  ptx::cp_async_bulk_commit_group();
  ptx::cp_async_bulk_wait_group_read(ptx::n32_t<0>());
  (&bar)->~barrier();
}"""
X = np.arange(192, dtype=np.int32)


@pytest.fixture(scope="module")
def module(hopper):
    return compile_hopper(SOURCE, hopper)


def test_an_aligned_copy_with_a_barrier(module):
    assert "cp.async.bulk.shared" in module.ptx
    run_clean(module["reversed"][1, 64], X, y := np.zeros_like(X), True)
    assert_array_equal(y, X.reshape(3, 64)[:, ::-1].ravel())
    found = module["reversed"][1, 64].sanitize(X, y, False).diagnostics[0]
    assert (found.code, found.line) == ("missing-sync", 16)


def test_a_tile_with_a_barrier_that_counts_bytes(module, hopper):
    array = nbcuda.to_device(X.reshape(24, 8), hopper)
    run_clean(module["incremented"][1, 64], nbcuda.TensorMap(array, (8, 8)))
    assert_array_equal(array.to_host().ravel(), [*X[64:128] + 1, *X[64:]])
