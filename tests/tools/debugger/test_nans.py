"""`sanitize(nan=True)` names where a NaN or an infinity in the output was born."""

import functools

import numpy as np
import pytest

from nbcuda.tools.debugger import nans
from nbcuda.tools.debugger.snapshot import Snapshot
from tests.tools.debugger.kernels import compiled, line_of, ramp

SOURCE = """#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <math.h>
__global__ void softmax(const float* x, float* y, int kept, bool is_stable) {
  __shared__ float total;
  int t = threadIdx.x, i = blockIdx.x * 32 + t;
  float v = t < kept ? x[i] : -INFINITY, most = v;
  for (int d = 16; d; d /= 2) most = fmaxf(most, __shfl_xor_sync(~0u, most, d));
  if (is_stable) v -= most;  // shift
  float e = expf(v), sum = e;  // exp
  for (int d = 16; d; d /= 2) sum += __shfl_down_sync(~0u, sum, d);
  if (t == 0) total = sum;
  __syncthreads();
  y[i] = e / total;  // divide
}
__device__ double root(double v) {
  return sqrt(v - 3);  // root
}
__global__ void several(const float* x, float* y, double* z, half* h, float2* pairs) {
  int t = threadIdx.x;
  float spare = logf(x[t] - 2) + 1 / (x[t] - 2);
  y[t] = x[t] / x[t];  // zero
  z[t] = root(x[t]);
  h[t] = __float2half(x[t]) * __float2half(20000);  // half
  pairs[t].y = logf(fabsf(x[t] - 5));  // log
  if (!(spare < 1e30f)) pairs[t].x = 1;
}
__global__ void least(const float* x, float* y, int n) {
  float best = INFINITY;  // start
  for (int j = 0; j < n; j++) best = fminf(best, x[j]);
  y[0] = best;
}
__global__ void total(const float* x, float* y) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  float square = x[i] * x[i];  // square
  atomicAdd(y, square);  // atomic
}
__global__ void moved(const float* x, double* shuffled, float* copied, float* widened, float* most) {
  int t = threadIdx.x;
  double wide = 1.0 / x[t];  // shuffled
  shuffled[t] = __shfl_xor_sync(3, wide, 1);
  float v = 2 / x[t];  // copied
  memcpy(copied + t, &v, sizeof v);
  __nv_bfloat16 brain = 3 / x[t];  // widened
  widened[t] = brain;
  float lowest = -INFINITY, ignored = sqrtf(-1 - x[t]);
  float big = 4 / x[t];  // most
  most[t] = fmaxf(ignored, fmaxf(lowest, big));
}
__global__ void odd(float* y, float nan) { y[0] = nan; }"""
at = functools.partial(line_of, SOURCE)


def findings(name, grid, block, *args):
    report = compiled(SOURCE)[name][grid, block].sanitize(*args, nan=True)
    assert {found.code for found in report.diagnostics} <= {"nan", "unwritten"}
    return [found for found in report.diagnostics if found.code == "nan"]


def test_an_overflow_is_reported_where_it_begins_with_its_operands():
    x, y = ramp(96) % 7, np.zeros(96, "f4")
    x[70] = 100
    assert compiled(SOURCE)["softmax"][3, 32].sanitize(x, y, 32, False).diagnostics == ()
    (found,) = findings("softmax", 3, 32, x, y, 32, False)
    assert (found.severity, found.line) == ("error", at("exp"))
    assert found.message == (
        "thread (6, 0, 0) of block (2, 0, 0) computes expf(100.0) = inf, and so y[70] ends as NaN"
    )
    assert f"computes inf / inf = NaN, at line {at('divide')}" in found.notes[0]
    assert found.debug_call.endswith(f"block=2, thread=6, line={at('exp')})")
    assert not y.any()


def test_an_infinity_that_reaches_no_output_is_not_reported():
    x = ramp(64) * 50
    assert findings("softmax", 2, 32, x, np.full(64, np.nan, "f4"), 20, True) == []
    x[25] = np.nan  # The mask hides this input, and nothing writes the end of the output.
    assert findings("softmax", 1, 32, x, np.full(64, np.inf, "f4"), 20, True) == []


def test_a_nan_from_infinities_that_were_meant_is_reported_where_it_is_computed():
    (found,) = findings("softmax", 1, 32, ramp(32), np.zeros(32, "f4"), 0, True)
    assert (found.severity, found.line) == ("error", at("shift"))
    assert "computes -inf - -inf = NaN" in found.message


def test_each_line_has_its_finding_in_each_kind_of_float():
    outputs = (
        np.zeros(shape, dtype) for shape, dtype in ((8, "f4"), (8, "f8"), (8, "f2"), ((8, 2), "f4"))
    )
    found = {found.line: found for found in findings("several", 1, 8, ramp(8), *outputs)}
    expected = {"zero": "0.0 / 0.0 = NaN", "root": "sqrt(-3.0) = NaN", "half": "4.0 * 2e+04 = inf"}
    expected["log"] = "logf(0.0) = -inf, and so pairs[5][1] ends as -inf"
    assert found.keys() == set(map(at, expected))
    for label, words in expected.items():
        assert words.replace("2e+04", str(np.float16(20000))) in found[at(label)].message
    assert "called from" in found[at("root")].notes[0]


def test_a_constant_or_an_input_that_reaches_the_output_is_only_a_warning():
    (found,) = findings("least", 1, 1, ramp(1), np.zeros(1, "f4"), 0)
    assert (found.severity, found.line) == ("warning", at("start"))
    (found,) = findings("total", 2, 2, np.array([1, 2, np.nan, 4], "f4"), np.zeros(1, "f4"))
    assert found.severity == "warning"
    assert "reads NaN from x[2], which held that before the launch" in found.message


@pytest.mark.parametrize(("big", "label", "block"), [(1e20, "square", 1), (1.5e19, "atomic", 2)])
def test_the_search_goes_through_atomics_into_other_blocks(big, label, block):
    x = np.array([1, 1, big, 1, 1.5e19, 1, 1, 1], "f4")
    (found,) = findings("total", 4, 2, x, np.zeros(1, "f4"))
    assert (found.severity, found.line, found.culprit[0]) == ("error", at(label), block)


def test_a_value_is_followed_in_parts_and_past_operands_that_are_not_its_cause():
    outputs = (np.zeros(2, dtype) for dtype in ("f8", "f4", "f4", "f4"))
    found = findings("moved", 1, 2, ramp(2), *outputs)
    labels = "shuffled", "copied", "widened", "most"
    assert [(x.severity, x.line) for x in found] == [("error", at(label)) for label in labels]
    assert all(" / 0.0 = inf, and so" in x.message and x.message.endswith("as inf") for x in found)


def test_blocks_that_only_add_to_an_infinite_sum_are_not_recorded(monkeypatch):
    recorded, record = set(), Snapshot.record
    monkeypatch.setattr(Snapshot, "record", lambda *x: recorded.add(x[1]) or record(*x))
    (found,) = findings("total", 50, 1, np.array([1, 1, 1e20] + [1] * 47, "f4"), np.zeros(1, "f4"))
    assert (found.line, recorded) == (at("square"), {2})


def test_a_long_search_says_that_it_has_left_elements(monkeypatch):
    monkeypatch.setattr(nans, "_MOST_STEPS", 1)
    _, note = findings("softmax", 1, 32, np.full(32, np.nan, "f4"), np.zeros(32, "f4"), 32, False)
    assert note.message.startswith("only 1 of the NaNs and infinities in y")


def test_a_parameter_called_nan_can_still_be_given_by_name():
    launch, y = compiled(SOURCE)["odd"][1, 1], np.zeros(1, "f4")
    assert launch.sanitize(y, nan=np.inf).diagnostics == ()
    assert "inf from a parameter" in launch.sanitize(y, np.inf, nan=True).diagnostics[0].message
