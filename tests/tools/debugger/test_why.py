"""`why` finds the thread that wrote an element, and exactly the elements that it came from."""

import functools

import numpy as np
import pytest

from tests.tools.debugger.kernels import compiled, leaves, line_of, ramp

SOURCE = """struct Body { float x; int tag; };
__constant__ float weight[2] = {2, 3};
__global__ void product(const float* a, const float* b, float* c, int n) {
  __shared__ float left[4][4], right[4][4];
  int x = threadIdx.x, y = threadIdx.y, row = blockIdx.y * 4 + y, column = blockIdx.x * 4 + x;
  float sum = 0;
  for (int at = 0; at < n; at += 4) {
    left[y][x] = a[row * n + at + x];  // left
    right[y][x] = b[(at + y) * n + column];
    __syncthreads();
    for (int k = 0; k < 4; k++) sum += left[y][k] * right[k][x];
    __syncthreads();
  }
  if (row < n - 1) c[row * n + column] = sum;  // product
}
__global__ void sums(const float* x, float* y) {
  __shared__ float partial[2];
  float v = x[blockIdx.x * 64 + threadIdx.x];
  for (int d = 16; d > 1; d /= 2) v += __shfl_down_sync(~0u, v, d);
  if (threadIdx.x % 32 == 0) partial[threadIdx.x / 32] = v;  // partial
  __syncthreads();
  if (threadIdx.x == 0) y[blockIdx.x] = partial[0] + partial[1];
}
__global__ void split(const float* x, float* y) {
  float v = x[threadIdx.x];
  for (int n = 0; n < 2; n++) {
    if (threadIdx.x % 2) v = __shfl_xor_sync(~0u, v, 1);
    else v = __shfl_xor_sync(~0u, v, 3);
  }
  y[threadIdx.x] = v;
}
__device__ float pick(const float* v, int depth) { return depth ? pick(v + 1, depth - 1) : *v; }
__global__ void choose(const float* x, const int* order, float* y) {
  int t = threadIdx.x;
  float kept[2] = {x[0], x[1]}, unused = x[9];
  y[t] = x[8];
  y[t] = t ? kept[1] * weight[1] : pick(x + order[t], 2);  // chosen
}
__global__ void pieces(const float4* x, float4* y, const Body* bodies, float* z) {
  float4 v = x[0];
  y[0] = make_float4(v.w, v.z, v.y, v.x);
  Body copy = bodies[1];
  z[0] = copy.tag;
}
__global__ void count(const int* x, int* bins) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  atomicAdd(&bins[i % 2], x[i]);  // count
}
__global__ void chain(int* v) {
  v[blockIdx.x + 1] += v[blockIdx.x];
}
__global__ void early(const float* x, float* y) {
  __shared__ float s[64];
  s[threadIdx.x] = x[threadIdx.x];
  y[threadIdx.x] = s[63 - threadIdx.x];
}
__global__ void aliases(const float* a, const float* b, float* y) {
  y[0] = a[1] + b[1];
  y[1] = logf(a[0]);
}
__global__ void storage(const int* x, int* y) {
  __shared__ long long words[1];
  ((int*)words)[threadIdx.x] = x[threadIdx.x];
  __syncthreads();
  y[threadIdx.x] = ((int*)words)[1 - threadIdx.x];
}
template <int N> __device__ int kept(int v) {
  __shared__ int s[1];
  return s[0] = v + N;  // kept
}
__global__ void twins(int* y) { y[0] = kept<1>(5); int s = kept<2>(5); y[1] = s; }
__global__ void same(int* y, const int* x) { y[0] = x[threadIdx.x]; }"""
at = functools.partial(line_of, SOURCE)


def debug(name, grid, block, *args):
    return compiled(SOURCE)[name][grid, block].debug(*args)


def test_a_product_leads_through_shared_memory_to_a_row_and_a_column():
    a, b, c = ramp(64).reshape(8, 8), ramp(64).reshape(8, 8) + 1, np.full((8, 8), 7, "f4")
    recording = debug("product", (2, 2), (4, 4), a, b, c, 8)
    origin = recording.why("c", (6, 5))
    assert (origin.name, origin.index, origin.value) == ("c", (6, 5), (a @ b)[6, 5])
    assert (origin.line, origin.block, origin.thread) == (at("product"), (1, 1, 0), (1, 2, 0))
    reads = [(read.name, read.index) for read in origin.reads]
    assert reads == [x for k in range(4) for x in (("left", (2, k)), ("right", (k, 1)))] * 2
    last = origin.reads[-2]
    assert (last.value, last.line, last.block, last.thread) == (
        a[6, 7],
        at("left"),
        (1, 1, 0),
        (3, 2, 0),
    )
    assert leaves(origin) == {x for k in range(8) for x in (("a", (6, k)), ("b", (k, 5)))}
    assert recording.why("c", 53).thread == origin.thread
    assert recording.why("left", (1, 2)).reads[0].index == (1, 6)
    assert (
        f"left[2][0] = 48.0, written by thread (0, 2, 0) of block (1, 1, 0) at line {at('left')}"
        in repr(origin)
    )

    unwritten = recording.why("c", (-1, 0))
    assert (unwritten.line, unwritten.block, unwritten.thread) == (None, None, None)
    assert (unwritten.value, unwritten.reads) == (7, ())
    assert repr(unwritten) == "c[7][0] = 7.0, which the launch did not write"


def test_shuffles_are_followed_to_their_lanes():
    origin = debug("sums", 2, 64, ramp(128), np.zeros(2, "f4")).why("y", 1)
    assert [(read.name, read.thread[0], read.line) for read in origin.reads] == [
        ("partial", 0, at("partial")),
        ("partial", 32, at("partial")),
    ]
    assert leaves(origin) == {("x", i) for i in range(64, 128, 2)}  # The stride stops early.


def test_shuffles_between_branches():
    x, y = ramp(32), np.zeros(32, "f4")
    recording = debug("split", 1, 32, x, y)
    compiled(SOURCE)["split"][1, 32](x, y)
    assert [leaves(recording.why("y", t)) for t in range(8)] == [{("x", int(v))} for v in y[:8]]


def test_only_the_data_that_was_chosen_counts():
    recording = debug("choose", 1, 2, ramp(10), np.array([3, 3], "i4"), np.zeros(2, "f4"))
    assert recording.why("y", 0).line == at("chosen")
    assert leaves(recording.why("y", 0)) == {("x", 5)}
    assert leaves(recording.why("y", 1)) == {("x", 1), ("weight", 1)}


def test_vectors_and_structs_are_followed_number_by_number():
    bodies = np.array([(1, 2), (3, 4)], [("x", "f4"), ("tag", "i4")])
    recording = debug("pieces", 1, 1, ramp(4), np.zeros(4, "f4"), bodies, np.zeros(1, "f4"))
    assert [leaves(recording.why("y", n)) for n in range(4)] == [{("x", 3 - n)} for n in range(4)]
    (read,) = recording.why("z", 0).reads
    assert (read.element, read.value) == ("bodies[1].tag", 4)


def test_an_alias_has_the_name_of_its_pointer_and_a_function_depends_on_its_argument():
    x = ramp(4)
    recording = debug("aliases", 1, 1, x[:3], x[1:], np.zeros(2, "f4"))
    assert [read.element for read in recording.why("y", 0).reads] == ["a[1]", "b[1]"]
    assert leaves(recording.why("y", 1)) == {("a", 0)}  # logf(0) returns a constant.


def test_values_that_share_a_wide_word_are_kept_apart():
    origin = debug("storage", 1, 2, np.array([5, 6], "i4"), np.zeros(2, "i4")).why("y", 0)
    (read,) = origin.reads
    assert (read.element, read.value, read.thread[0]) == ("words[0] at byte 4", 6, 1)
    assert leaves(origin) == {("x", 1)}


def test_arrays_of_one_name_are_told_apart():
    recording = debug("twins", 1, 1, np.zeros(2, "i4"))
    assert {recording.why(name).value for name in ("s", "s#2")} == {6, 7}
    assert recording.history("s") == [(at("kept"), 6), (at("kept"), 7), (at("kept") + 2, 7)]


def test_atomics_lead_back_through_earlier_blocks():
    origin = debug("count", 3, 4, ramp(12, "i4"), np.zeros(2, "i4")).why("bins", 1)
    assert (origin.value, origin.line, origin.block) == (36, at("count"), (2, 0, 0))
    (before,) = [read for read in origin.reads if read.name == "bins"]
    assert (before.value, before.block) == (16, (1, 0, 0))
    assert leaves(origin) == {("bins", 1), *(("x", i) for i in range(1, 12, 2))}


def test_a_block_that_races_with_an_earlier_one_is_run_after_it():
    origin = debug("chain", 4, 1, np.ones(5, "i4")).why("v", 4)
    assert origin.value == 5
    assert leaves(origin) == {("v", i) for i in range(5)}


def test_a_read_that_came_before_the_write_has_no_value():
    recording = debug("early", 1, 64, ramp(64), np.zeros(64, "f4"))
    (read,) = recording.why("y", 0).reads
    assert (read.index, read.line, read.value is np.ma.masked) == (63, None, True)
    assert "no thread had written it" in str(read)
    assert read.note.startswith("thread (63, 0, 0) writes it")
    assert recording.why("y", 63).reads[0].thread == (0, 0, 0)


@pytest.mark.parametrize("threads", [5, 32, 40])
def test_of_lanes_that_store_to_one_element_the_one_that_won_is_named(threads):
    origin = debug("same", 1, threads, np.zeros(1, "i4"), ramp(64, "i4")).why("y", 0)
    assert origin.value == origin.thread[0] == origin.reads[0].index


LIBRARIES = """#include <cuda_pipeline.h>
#include <mma.h>
using namespace nvcuda;
__global__ void staged(const float* x, float* y) {
  __shared__ __align__(16) float s[32];
  if (threadIdx.x < 8) __pipeline_memcpy_async(s + 4 * threadIdx.x, x + 28 - 4 * threadIdx.x, 16);
  __pipeline_commit(), __pipeline_wait_prior(0), __syncthreads();
  y[threadIdx.x] = s[threadIdx.x];
}
__global__ void tensor(const half* a, const half* b, float* c) {
  wmma::fragment<wmma::matrix_a, 16, 16, 16, half, wmma::row_major> left;
  wmma::fragment<wmma::matrix_b, 16, 16, 16, half, wmma::row_major> right;
  wmma::fragment<wmma::accumulator, 16, 16, 16, float> sum;
  wmma::fill_fragment(sum, 0);
  wmma::load_matrix_sync(left, a + 256, 16), wmma::load_matrix_sync(right, b, 16);
  wmma::mma_sync(sum, left, right, sum);
  wmma::store_matrix_sync(c, sum, 16, wmma::mem_row_major);  // matrix
}"""


def test_an_asynchronous_copy_is_a_write():
    recording = compiled(LIBRARIES)["staged"][1, 32].debug(ramp(32), np.zeros(32, "f4"))
    assert recording.why("y", 5).reads[0].thread == (1, 0, 0)
    assert leaves(recording.why("y", 5)) == {("x", 25)}


def test_a_tensor_cores_result_comes_from_its_whole_tiles():
    a, b = ramp(512, "f2") % 5, ramp(256, "f2") % 3
    recording = compiled(LIBRARIES)["tensor"][1, 32].debug(a, b, np.zeros(256, "f4"))
    origin = recording.why("c", 37)
    assert origin.value == (a[256:].reshape(16, 16) @ b.reshape(16, 16))[2, 5]
    assert origin.line == line_of(LIBRARIES, "matrix")
    assert leaves(origin) == {x for n in range(256) for x in (("a", 256 + n), ("b", n))}
