"""The usual mistakes in lessons 1, 2 and 10 get advice that names them."""

import numpy as np
import pytest

import nbcuda
from nbcuda import course

SOURCE = """
#define I int(blockIdx.x * blockDim.x + threadIdx.x)
__global__ void times_ten(const float* x, float* out) { out[threadIdx.x] = 10 * x[threadIdx.x]; }
__global__ void squares_racing(int* out) { out[blockIdx.x] = threadIdx.x * threadIdx.x; }
__global__ void subtract_blocks(const float* a, const float* b, float* out) {
  out[blockIdx.x] = a[blockIdx.x] - b[blockIdx.x];
}
__global__ void relu_threads(const float* x, float* out, int n) {
  if (threadIdx.x < n) out[threadIdx.x] = fmaxf(x[threadIdx.x], 0);
}
__global__ void relu_lanes(const float* x, float* out, int n) {
  int lane;
  asm("mov.u32 %0, %%laneid;" : "=r"(lane));
  if (blockIdx.x * 32 + lane < n) out[blockIdx.x * 32 + lane] = 0;
}
__global__ void smallest_starter(const int* x, int* least, int n) {
  if (I < n && x[I] < *least) *least = x[I];
}
__global__ void smallest_testing(const int* x, int* least, int n) {
  if (I < n && x[I] < *least)
    atomicMin(least, x[I]);
}
__global__ void smallest_storing(const int* x, int* least, int n) {
  if (I < n) *least = atomicMin(least, x[I]);
}
"""


@pytest.fixture(scope="module")
def module():
    return nbcuda.compile(SOURCE, device="cpu")


@pytest.mark.parametrize("shape", [(16, 1), (2, 8)])
def test_a_grid_for_a_kernel_that_never_asks_for_its_block(module, shape):
    report = module["times_ten"][shape].sanitize(*np.ones((2, 16), np.float32))
    assert "blockIdx" in report.diagnostics[0].help


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("squares_racing", "give each thread an element of its own"),
        ("smallest_starter", "atomicMin"),
        ("smallest_testing", "plain"),
        ("smallest_storing", "plain"),
    ],
)
def test_the_help_for_a_race(module, name, words):
    help = course.check(module[name], name.partition("_")[0]).report.diagnostics[0].help
    assert words in help and "__syncthreads" not in help


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("subtract_blocks", "[1, 20], but the kernel never uses threadIdx.x"),
        ("relu_threads", "[2, 256], but the kernel never uses blockIdx.x"),
    ],
)
def test_an_index_that_does_not_fit_the_launch(module, name, words):
    assert words in course.check(module[name], name.partition("_")[0]).message


def test_threads_that_ask_for_their_lane_do_not_all_do_the_same_work(module):
    result = course.check(module["relu_lanes"], "relu")
    assert result.difference and "never uses" not in result.message


def test_threads_that_share_a_tile_do_not_all_do_the_same_work():
    source = """#include <mma.h>
    __global__ void zeros(const __half* a, const __half* b, float* c, int n, int m, int k) {
      nvcuda::wmma::fragment<nvcuda::wmma::accumulator, 16, 16, 16, float> sum;
      fill_fragment(sum, 0);
      store_matrix_sync(c + 16 * (blockIdx.y * n + blockIdx.x), sum, n, nvcuda::wmma::mem_row_major);
    }"""
    result = course.check(nbcuda.compile(source, device="cpu")["zeros"], "tensor_gemm")
    assert result.difference and "never uses" not in result.message
