"""Variables by their names and types, at any pass through any line."""

import functools

import ml_dtypes
import numpy as np
import pytest

import nbcuda
from nbcuda.tools.debugger import log
from tests.tools.debugger.kernels import compiled, line_of, ramp

TYPES = """#include <cuda_bf16.h>
#include <cuda_fp16.h>
struct Base { int id; };
struct Body : Base { float v[2]; double mass; __device__ float speed(int axis) const {
  return v[axis] + id;  // member
} };
enum Mode { Off, On = 4 };
__device__ int total = 7;
template <class T, int N> __device__ T sum(const T* v, int from) {
  T acc = 0;
  for (int j = 0; j < N; j++)  // for
    acc += v[from + j];  // add
  return acc;  // summed
}
__device__ __forceinline__ float twice(float q, Body copy, float& out) {
  float w = q * 2;
  out = w;  // inlined
  return w;  // returned
}
__device__ int factorial(int n) {
  if (n < 2) return 1;  // base
  return n * factorial(n - 1);
}
__global__ void k(const float* x, float* y, int n, Body given) {  // kernel
  __shared__ float tile[4][8];
  __shared__ int count;
  extern __shared__ short extra[];
  int i = threadIdx.y * blockDim.x + threadIdx.x;  // first
  int never = i * 3;
  int maybe;  // bare
  bool low = i < n;  // low
  signed char letter = -i;
  float4 vector = make_float4(1, 2, 3, i);
  half h = __float2half(i + 0.5f);
  __nv_bfloat162 pair = __floats2bfloat162_rn(i, 2); __nv_bfloat16 brain = pair.x;
  Mode mode = On;
  enum class Byte : unsigned char { Large = 200 } byte = Byte::Large;
  half2 halves = __floats2half2_rn(1, 2);
  int two[2] = {5, 6};
  for (int& each : two) each += 10;  // each
  two[1] = 0;
  Body part;
  part.mass = i;  // mass
  float local[40] = {1}, result;  // filled
  if (low) {
    maybe = 3;  // branch
  }  // brace
  for (int s = 0; s < 3; s++) {
    int once;
    if (s == 0) once = i;
    int i = 100 + s;  // shadow
    local[s] = i;  // loop
  }
  n += 1;  // after
  if (i < 30) tile[i / 8][i % 8] = sum<float, 3>(x, i);
  extra[i] = i, count = 5;
  __syncthreads();
  auto plus = [=](int a) {
    return a + never;  // lambda
  };
  never = 4;  // changed
  y[i] = twice(vector.w, part, result) + given.speed(1) + plus(1) + factorial(3) + total;  // calls
  y[i] += 1;  // last
}"""
at = functools.partial(line_of, TYPES)
T = np.arange(32)


@pytest.fixture(scope="module")
def recording():
    body = (9, (1.5, 2.5), 4.0)
    return compiled(TYPES)["k"][1, (8, 4), 64].debug(ramp(64), np.zeros(32, "f4"), 20, body)


@pytest.mark.parametrize(
    ("name", "dtype", "expected"),
    [
        ("i", "i4", T),
        ("n", "i4", 21),
        ("never", "i4", 4),
        ("low", "?", T < 20),
        ("letter", "i1", -T),
        ("h", "f2", T + 0.5),
        ("mode", "i4", 4),
        ("byte", "u1", 200),
        ("result", "f4", 2 * T),
        ("count", "i4", 5),
        ("total", "i4", 7),
    ],
)
def test_a_number_has_its_own_type(recording, name, dtype, expected):
    values = recording.values(name, line=at("last"))
    assert (values.dtype, values.shape, values.count()) == (dtype, (32,), 32)
    assert (values == expected).all()


@pytest.mark.filterwarnings("error")
def test_structs_vectors_and_local_arrays(recording):
    values = functools.partial(recording.values, line=at("last"))
    assert values("vector").tolist() == [(1, 2, 3, t) for t in T]
    assert values("pair").tolist() == [(t, 2) for t in T]
    assert values("brain").dtype == ml_dtypes.bfloat16
    assert values("brain").astype(int).tolist() == T.tolist()
    given = values("given")
    assert (given["id"][5], given["v"][5].tolist(), given["mass"][5]) == (9, [1.5, 2.5], 4)
    assert values("local").tolist() == [[100, 101, 102] + [0] * 37] * 32
    assert values("halves")[0]["y"] == 2  # NumPy would warn of its default fill value.
    assert "31" in repr(values("brain")) and "1.5" in repr(given)


def test_what_is_not_set_is_masked(recording):
    assert recording.values("maybe", at("last")).tolist() == [3] * 20 + [None] * 12
    assert recording.values("i", at("first")).count() == 0
    assert recording.values("result", at("low")).count() == 0  # It is declared later.
    assert recording.values("s", at("after")).count() == 0  # Its scope has ended.
    for name, line in ("part", "last"), ("copy", "inlined"):
        part = recording.values(name, at(line))
        assert part["mass"].tolist() == T.tolist()
        assert part["v"].count() == part["id"].count() == 0
    assert recording.values("once", at("loop"), hit=1).tolist() == T.tolist()
    assert recording.values("once", at("loop"), hit=2).count() == 0


def test_a_thread_that_never_gets_there_is_masked(recording):
    assert recording.values("i", at("branch")).tolist() == [*range(20), *[None] * 12]
    assert recording.values("s", at("loop"), hit=4).count() == 0


def test_an_assignment_that_nothing_reads_is_kept(recording):
    assert recording.values("never", at("low")).tolist() == (3 * T).tolist()


def test_passes_through_lines(recording):
    def first_thread(name, label, hits):
        return [recording.values(name, at(label), hit).tolist()[0] for hit in range(1, hits + 1)]

    assert first_thread("i", "loop", 3) == [100, 101, 102]
    assert first_thread("j", "for", 5) == [None, 1, 2, 3, None]
    assert first_thread("acc", "add", 3) == [0, 0, 1]
    assert first_thread("n", "base", 4) == [3, 2, 1, None]
    assert first_thread("i", "calls", 2) == [0, None]
    assert first_thread("i", "filled", 2) == [0, None]
    assert first_thread("never", "bare", 2) == [0, None]
    assert first_thread("n", "kernel", 1) == [20]


def test_called_functions_see_their_own_variables_and_their_callers(recording):
    assert recording.values("acc", at("summed"))[:30].tolist() == (3 * T[:30] + 3).tolist()
    assert recording.values("w", at("inlined")).tolist() == (2 * T).tolist()
    assert recording.values("out", at("inlined")).count() == 0
    assert recording.values("out", at("returned")).tolist() == (2 * T).tolist()
    assert recording.values("letter", at("summed"))[:30].tolist() == (-T[:30]).tolist()
    assert recording.values("v", at("member"))[0].tolist() == [1.5, 2.5]
    assert recording.values("never", at("lambda")).tolist() == (3 * T).tolist()  # It is a copy.


def test_a_shared_array_has_its_own_shape(recording):
    tile = recording.values("tile", at("last"))
    assert tile.shape == (4, 8)
    assert tile.ravel().tolist() == [*(3 * T[:30] + 3), None, None]
    assert recording.values("tile", at("after")).count() == 0
    assert recording.values("extra", at("last")).tolist() == T.tolist()


def test_a_history_has_each_assignment(recording):
    loop = at("for")
    assert recording.history("acc", thread=3) == [
        (loop - 1, 0),
        (loop + 1, 3),
        (loop + 1, 7),
        (loop + 1, 12),
    ]
    assert recording.history("j", thread=(3, 0)) == [(loop, j) for j in range(4)]
    assert recording.history("never", thread=(1, 1)) == [(at("first") + 1, 27), (at("changed"), 4)]
    assert recording.history("result", thread=3) == [(at("inlined"), 6)]
    assert recording.history("each") == [(at("each"), 15), (at("each"), 16)]
    assert recording.history("maybe", thread=31) == []
    ((line, vector),) = recording.history("vector", thread=3)
    assert (line, vector.tolist()) == (at("low") + 2, (1, 2, 3, 3))
    assert [line for line, _ in recording.history("local")] == [at("filled"), *[at("loop")] * 3]
    assert recording.history("tile", thread=3) == [(at("after") + 1, 12)]


@pytest.mark.parametrize(
    ("ask", "words"),
    [
        (lambda r: r.values("vectr", at("last")), "no variable 'vectr'; did you mean `vector`"),
        (
            lambda r: r.values("i", at("brace")),
            f"line {at('brace')} has no code.*line {at('branch')} and",
        ),
        (lambda r: r.values("i", 999), "line 999 has no code"),
        (lambda r: r.values("i", at("last"), hit=0), "from 1"),
        (lambda r: r.values("i", "7"), "the line must be a whole number"),
        (lambda r: r.values("i", 7, file="a.h"), "no header 'a.h'"),
        (lambda r: r.history("i", thread=32), "a block of 8 × 4 has no thread 32; its last is 31"),
        (lambda r: r.of_block((0, 1)), r"has no block \(0, 1\)"),
        (lambda r: r.why("i", 0), "history"),
        (lambda r: r.why("y", 32), r"shape \(32,\), so it has no element 32"),
        (lambda r: r.why("y", 1.5), "whole number"),
        (lambda r: r.why(np.zeros(3), 1), "in quotes, and not the ndarray itself"),
    ],
)
def test_a_wrong_question_is_refused(recording, ask, words):
    with pytest.raises(nbcuda.LaunchError, match=words):
        ask(recording)


BLOCKS = """__device__ int tickets;
__global__ void place(int* y, int n) {
  int i = (blockIdx.y * gridDim.x + blockIdx.x) * blockDim.x + threadIdx.x;
  y[i] += n;  // store
}
__global__ void queue(int* y) {
  int ticket = atomicAdd(&tickets, 1);
  y[ticket] = blockIdx.x;  // ticket
}
__global__ void wait_for_last(volatile int* flag, int* y) {
  if (blockIdx.x == gridDim.x - 1) *flag = 42;
  int seen;
  do seen = *flag; while (!seen);
  y[blockIdx.x] = seen;  // waited
}
__global__ void endless(int* y) {
  for (unsigned n = 0; y[0] >= 0; n++)
    y[1] = n;  // endless
}"""


def test_any_block_is_recorded_and_no_argument_changes(device):
    place = nbcuda.compile(BLOCKS, device=device)["place"]
    y, there = ramp(24, "i4"), nbcuda.to_device(ramp(24, "i4"), device)
    for array, block in (y, (1, 2)), (there, 5):
        recording = place[(2, 3), 4].debug(array, n=1, block=block)
        assert recording.block == (1, 2, 0)
        assert recording.values("i", line_of(BLOCKS, "store")).tolist() == [20, 21, 22, 23]
    assert y.tolist() == there.to_host().tolist() == list(range(24))
    y[:] = -1
    assert (
        place[(2, 3), 4].debug(ramp(24, "i4"), 1).why("y", 7).value
        == recording.why("y", 7).value
        == 8
    )


def test_a_block_sees_what_it_depends_on():
    module = compiled(BLOCKS)
    recording = module["queue"][5, 2].debug(np.zeros(10, "i4"), block=3)
    assert recording.values("ticket", line_of(BLOCKS, "ticket")).tolist() == [6, 7]
    assert module.get("tickets") == 0
    recording = module["wait_for_last"][3, 1].debug(np.zeros(1, "i4"), np.zeros(3, "i4"))
    assert recording.values("seen", line_of(BLOCKS, "waited")).tolist() == [42]
    assert recording.why("y", 0).reads[0].block == (2, 0, 0)


def test_a_fault_ends_the_recording():
    recording = compiled(BLOCKS)["place"][2, 64].debug(np.zeros(70, "i4"), 1, block=1)
    assert not recording.is_complete
    assert (recording.fault.code, recording.fault.line) == (
        "out-of-bounds",
        line_of(BLOCKS, "store"),
    )
    assert "thread (6, 0, 0) of block (1, 0, 0) reads y[70]" in repr(recording)
    assert recording.values("i", line_of(BLOCKS, "store"))[6] == 70
    assert "the launch ends early" in repr(recording.why("y", 69))


def test_a_recording_stops_at_its_limit(monkeypatch):
    monkeypatch.setattr(log, "MOST_STEPS", 1001)
    recording = compiled(BLOCKS)["endless"][1, 1].debug(np.zeros(2, "i4"))
    assert not recording.is_complete and not recording.fault
    assert "stops before the block's end" in repr(recording)
    assert recording.values("n", line_of(BLOCKS, "endless"), hit=500).tolist() == [499]
    assert recording.values("n", line_of(BLOCKS, "endless"), hit=501).count() == 0
    with pytest.raises(nbcuda.LaunchError, match="may never end"):
        recording.why("y", 1)


def test_a_line_of_a_header_and_an_instance_of_a_template():
    header = "template <class T> __device__ T half_of(T v) {\n  T h = v / 2;\n  return h;\n}"
    source = """#include "h.cuh"
    template <class T, int N> __global__ void k(T* y, int, const __grid_constant__ int2 pair) {
      __shared__ T s[N][2];
      s[threadIdx.x][1] = half_of(y[threadIdx.x]);
      y[0] = s[0][1] + pair.y;
    }"""
    flags = "-Xptxas -O3"  # ptxas refuses this together with -G.
    kernel = nbcuda.compile(source, headers={"h.cuh": header}, flags=flags)["k<double, 3>"]
    recording = kernel[1, 3].debug(ramp(3, "f8"), 9, (1, 2))
    assert recording.values("h", 3, file="h.cuh").tolist() == [0, 0.5, 1]
    assert recording.values("s", 5).tolist() == [[None, 0], [None, 0.5], [None, 1]]
    assert recording.values("pair", 5).tolist() == [(1, 2)] * 3


def test_an_offered_call_runs_where_only_the_module_has_a_name():
    module = nbcuda.compile("__global__ void racy(int* x) { *x = threadIdx.x; }")
    x = np.zeros(1, np.int32)
    (race,) = module["racy"][1, 64].sanitize(x).diagnostics
    assert race.debug_call.startswith("module['racy'][1, 64].debug(x, ")
    assert eval(race.debug_call).values("x", line=1).shape == (64,)
