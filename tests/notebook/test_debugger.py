"""The debugger's widget without a browser, and the ways into it from a notebook."""

import base64
import re

import numpy as np
import pytest

import nbcuda
from nbcuda.notebook.debugger import grids
from nbcuda.notebook.debugger.cursor import Cursor
from nbcuda.notebook.debugger.widget import DebuggerWidget
from tests.tools.debugger.kernels import compiled, line_of, ramp

SOURCE = """struct Pair { float a; int b; };
__device__ int twice(int v) {
  return 2 * v;  // callee
}
__global__ void uneven(int* y, Pair* pairs, const float* none) {
  __shared__ int s[96];
  int t = threadIdx.x, sum = 0;  // first
  for (int k = 0; k < t / 32; k++) {  // for
    if (t % 2) continue;  // skip
    sum += twice(k);  // add
  }
  s[t] = sum;  // store
  __syncthreads();  // barrier
  Pair pair = {0.5f, s[95 - t]};  // load
  pairs[t] = pair, y[t] = pair.b;  // last
}  // end"""


@pytest.fixture(scope="module")
def recording():
    pairs = np.zeros(96, [("a", "f4"), ("b", "i4")])
    return compiled(SOURCE)["uneven"][1, 96].debug(ramp(96, "i4"), pairs, np.zeros(0, "f4"))


def test_warps_that_loop_for_different_times_are_shown_in_lockstep(recording):
    cursor, seen = Cursor(recording), []
    while cursor.place:
        seen.append((cursor.place.line, cursor.steps.active(cursor.step).sum()))
        cursor.go_to(cursor.step + 1)
    expected = [("first", 96), ("for", 96), ("skip", 64), ("add", 32), ("callee", 32), ("for", 64)]
    expected += [("skip", 32), ("add", 16), ("callee", 16), ("for", 32)]
    expected += [(label, 96) for label in ("store", "barrier", "load", "last", "end")]
    assert seen == [(line_of(SOURCE, label), count) for label, count in expected]


def test_the_arrays_show_what_every_warp_has_just_touched(recording):
    cursor, windows = Cursor(recording), grids.ArrayWindows()
    cursor.run_to(1, line_of(SOURCE, "store"))
    assert windows.grids(cursor)[0].values.count() == 0
    cursor.next_barrier()
    shared = windows.grids(cursor)[0]
    assert shared.values.tolist() == [0] * 64 + [2, 0] * 16
    assert shared.marks.ravel().tolist() == [grids.WRITTEN | grids.OWN] + [grids.WRITTEN] * 95
    cursor.run_to(1, line_of(SOURCE, "last"))
    assert windows.grids(cursor)[0].marks.ravel().tolist() == [grids.READ] * 95 + [
        grids.READ | grids.OWN
    ]
    assert grids.thread_grid(cursor, "pair.b").values.tolist() == [0, 2] * 16 + [0] * 64


def test_every_step_draws_and_careless_input_gets_a_remark(recording):
    widget = DebuggerWidget(recording)
    widget.do("thread", "64")
    for _ in range(widget.cursor.steps.count + 2):
        widget.do("step")
    assert "every thread has ended" in widget._status.value
    assert 'title="pairs[1] = {a: 0.5, b: 2}"' in widget._arrays.value
    for box, text, words in [
        (widget._why, "y[96]", "so it has no element 96"),
        (widget._why, "y[t]", "by its numbers"),
        (widget._why, "<b>[0]", "by its numbers"),
        (widget._why, "none[0]", "has no element 0"),
        (widget._thread, "-1", "whole number"),
        (widget._thread, "", "has no thread"),
        (widget._block, "<i>", "whole number, not &#x27;&lt;i&gt;"),
    ]:
        box.value = text
        assert words in widget._status.value
    widget._why.value = " pairs [ 1 ] "
    widget.do("read", "0")
    assert "s[94] = 2, written by thread (94, 0, 0)" in widget._trail.value
    widget.do("read", "7")  # A click may come from a trail that has gone.


def test_a_recording_shows_as_a_widget_with_a_picture(notebook):
    notebook("%%cuda --debug k:2\n__global__ void k(int* x, int n) { *x += n; }")
    (shown,) = notebook("for n in range(3): k[1, 1](x, n)").shown
    assert notebook.names["x"][0] == 3
    assert "model_id" in shown["application/vnd.jupyter.widget-view+json"]
    assert base64.b64decode(shown["image/png"]).startswith(b"\x89PNG")
    assert shown["text/plain"] == "A recording of block (0, 0, 0) of k[1, 1]"
    assert "no kernel called j" in notebook("%%cuda --debug j\n__global__ void k() {}").text
    assert "chooses no launch" in notebook("%%cuda --debug 0\n__global__ void k() {}").text


def opened(notebook, text):
    """Runs the call that a text offers, and gives the block, the thread and the line that it shows."""
    (call,) = re.findall(r"(?:debug:|run) (.*\.debug\(.*\))$", text, re.MULTILINE)
    assert not notebook(f"recording = {call}").error
    cursor = Cursor(notebook.names["recording"])
    return cursor.block.number, cursor.thread, cursor.place.line


def test_a_finding_and_a_fault_offer_a_call_that_runs_as_it_is(notebook):
    notebook("""%%cuda
    template <int N> __global__ void shift(int* v, float unused) {
      int i = threadIdx.y * 4 + threadIdx.x;
      if (blockIdx.y == 1 && i > 4)
        v[i] += v[i + N];
    }""")
    notebook("data = np.ones(9, 'i4'); report = shift['1'][(2, 2), (4, 2)].sanitize(data, -np.inf)")
    (race,) = notebook.names["report"].diagnostics
    assert "(data, float('-inf'), block=(" in race.debug_call
    assert opened(notebook, str(race)) == (race.later[0].block, race.later[0].thread, 5)
    faulty = notebook("shift['3'][(1, 2), (4, 2)](data, 0)")
    assert isinstance(faulty.error, nbcuda.KernelFault)
    assert opened(notebook, faulty.text) == (1, 6, 5)
    assert ".debug(your_v, 0," in notebook("v = data; shift['3'][(1, 2), (4, 2)](v[1:], 0)").text


@pytest.mark.parametrize(
    ("body", "place"),
    [
        ("if (i < n) out[i] = i == 70 ? 0 : 2 * i;", (2, 6, 4)),
        ("if (i <= n) out[i] = 2 * i;", (3, 4, 4)),
        ("if (i < n - 1) out[i] = 2 * i;", (0, 0, 3)),
    ],
)
def test_a_failed_exercise_offers_the_debugger(notebook, body, place):
    notebook("""from nbcuda import course
double = course.Exercise("double", lambda n: {}, lambda n: {"out": 2 * np.arange(n)},
                         launch=lambda kernel, n: kernel.over(n, 32))""")
    index = "int i = blockIdx.x * blockDim.x + threadIdx.x;"
    notebook(f"%%cuda\n__global__ void mine(int* out, int n) {{\n{index}\n{body}\n}}")
    notebook("result = double.check(mine)")
    result = notebook.names["result"]
    assert "<code>double.check(mine).debug()</code>" in result._repr_html_()
    assert opened(notebook, repr(result)) == place
