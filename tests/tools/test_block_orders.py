"""The sanitizer checks a reader's fence, and runs blocks that communicate in hostile orders."""

import numpy as np
import pytest

import nbcuda
from nbcuda.course import Exercise
from nbcuda.tools.sanitizer.sanitizer import Sanitizer
from tests.tools.ordering import NEEDED, compile_cases, findings, needed_lines

HEAD = """#include <cassert>
__device__ int load(int* p, bool is_relaxed) {
  int v;
  if (is_relaxed) asm volatile("ld.relaxed.gpu.b32 %0, [%1];" : "=r"(v) : "l"(p) : "memory");
  else asm volatile("ld.acquire.gpu.b32 %0, [%1];" : "=r"(v) : "l"(p) : "memory");
  return v;
}
"""
LOCALS = "int t = threadIdx.x, b = blockIdx.x; volatile int* v = g; __shared__ int s;"
FENCE, SYNC = "__threadfence();", "__syncthreads();"
PUBLISH = f"if (!b && !t) {{ *x = 42; {FENCE} atomicExch(g, 1); }}"
POLL, READ = "if (b == 1 && !t) while (!atomicAdd(g, 0));", "if (b == 1 && !t) x[1] = *x;"
ALL_READ = "if (b == 1) x[1 + t] = *x;"
# Each case has the finding's severity, code and line, some of its words, and a body's lines. Three
# blocks of 64 threads run it.
# fmt: off
CASES = [
    ("warning", "race", 4, "`__threadfence()`", [PUBLISH, POLL, f"if (!bug) {FENCE}", READ]),
    ("warning", "race", 3, "`__threadfence()`", [PUBLISH, POLL, "if (b == 1 && !t) x[1] = bug ? +*x : +*(volatile int*)x;"]),
    ("warning", "race", 3, "`__threadfence()`", [PUBLISH, POLL, "if (b == 1 && !t) x[1] = bug ? *x : __ldcg(x);"]),
    ("warning", "race", 4, "`__threadfence()`", [PUBLISH, POLL, f"if (bug) __threadfence_block(); else {FENCE}", READ]),
    ("warning", "race", 4, "`__threadfence()`", [PUBLISH, f"{FENCE} if (b == 1 && !t) while (!*v);", f"if (!bug && !t) {FENCE} {SYNC}", ALL_READ]),
    ("warning", "race", 4, "`__threadfence()`", [PUBLISH, POLL, f"{SYNC} if (!bug) {FENCE}", ALL_READ]),
    ("warning", "race", 3, "`__threadfence()`", [f"if (!t) {{ x[b] = b; {FENCE} s = atomicInc((unsigned*)g, 9) == 2; }}", f"{SYNC} if (!bug) {FENCE}", "if (s && t < 3) x[9 + t] = x[t];"]),
    ("error", "race", 3, "memory_order_acquire", [PUBLISH, "if (b == 1 && !t) while (!load(g, bug));", READ]),
    ("error", "race", 4, "has read the element before", [f"if (b == 1 && !t) {{ x[2] = *x; {FENCE} atomicExch(g + 1, 1); }}", f"if (!b && !t) {{ while (!atomicAdd(g + 1, 0)); {FENCE} }} {PUBLISH}", f"{POLL} if (!bug) {FENCE}", READ]),
    # These go wrong only if the blocks do not run one after another, from first to last.
    ("error", "assert", 3, "as they may on a GPU", ["if (t || b == 1) return;", "int before = atomicAdd(g, 1); if (bug ? b == 2 : before == 1)", "assert(before == 1);"]),
    ("error", "assert", 3, "as they may on a GPU", ["if (t) return; if (!b) atomicExch(g, 1);", "if (!bug) while (!atomicAdd(g, 0));", "assert(atomicAdd(g, 0));"]),
    ("error", "assert", 3, "side by side", ["if (t) return; int old = atomicAdd(g, !bug);", "if (bug) atomicExch(g, old + 1);", "assert(!atomicExch(x + old, 1));"]),
    ("error", "out-of-bounds", 3, "as they may on a GPU", ["if (t) return; int mine = atomicAdd(g, 1); atomicExch(g + 1 + mine, 1);", "if (mine && !bug) while (!atomicAdd(g + mine, 0));", "if (mine) x[mine + 999 * !atomicAdd(g + mine, 0)] = 1;"]),
    ("error", "deadlock", 3, "side by side", ["if (t || b == 2) return; int first = bug ? b % 2 : 0;", "while (atomicCAS(g + first, 0, 1));", "while (atomicCAS(g + 1 - first, 0, 1));", "atomicExch(g, 0), atomicExch(g + 1, 0);"]),
]
# fmt: on


@pytest.fixture(scope="module")
def compiled():
    return compile_cases(HEAD, "int* x, int* g", LOCALS, [case[-1] for case in CASES])


@pytest.mark.parametrize("n", range(len(CASES)))
def test_a_bug_and_its_twin(compiled, n):
    (module, starts), (severity, code, line, words, _) = compiled, CASES[n]
    launch, x, g = module[f"case{n}"][3, 64], np.zeros(99, np.int32), np.zeros(8, np.int32)
    (found,) = findings(launch, x, g, True)
    assert (found.severity, found.code, found.line) == (severity, code, starts[n] + line), found
    assert words in str(found), found
    assert [str(again) for again in findings(launch, x, g, True)] == [str(found)]
    assert findings(launch, x, g, False) == []


def test_a_missing_fence_names_the_store_and_the_wait(compiled):
    module, (start, *_) = compiled
    (found,) = findings(module["case0"][3, 64], np.zeros(2, "i4"), np.zeros(1, "i4"), True)
    assert found.message == (
        "thread (0, 0, 0) of block (1, 0, 0) reads x[0], which thread (0, 0, 0) of block (0, 0, 0) "
        f"writes on line {start + 1}, with no fence after the flag is read on line {start + 2}"
    )


# `scan` is a single-pass scan with decoupled look-back, over one sum for each block. A flag is 1
# once a block's own sum is there, and 2 once its prefix is.
SCAN = f"""{NEEDED}
enum {{ TRAP_IF_UNFINISHED = -1, TRAP_IF_UNSTARTED = -2, NO_TICKET = -3, FORGET_SUM = -4 }};
__global__ void scan(const int* x, int* y, int* sums, int* prefixes, int* flags, int skip) {{
  __shared__ int ticket, before;
  int t = threadIdx.x;
  if (!t) ticket = skip == NO_TICKET ? blockIdx.x : atomicAdd(flags + gridDim.x, 1);
  NEEDED(__syncthreads());
  int b = ticket, own = 0;
  for (int k = 0; k <= t; k++) own += x[b * blockDim.x + k];
  if (t == blockDim.x - 1) {{
    sums[b] = own;
    NEEDED(__threadfence());
    atomicExch(flags + b, 1);
    int total = 0;
    for (int p = b - 1, flag; p >= 0; p--) {{
      while (!(flag = atomicAdd(flags + p, 0)))
        if (skip == TRAP_IF_UNSTARTED) __trap();
      if (flag == 2) {{
        NEEDED(__threadfence());
        total += prefixes[p];
        break;
      }}
      if (skip == TRAP_IF_UNFINISHED) __trap();
      NEEDED(__threadfence());
      if (skip != FORGET_SUM) total += sums[p];
    }}
    prefixes[b] = total + own;
    NEEDED(__threadfence());
    atomicExch(flags + b, 2);
    before = total;
  }}
  NEEDED(__syncthreads());
  y[b * blockDim.x + t] = before + own;
}}
__global__ void count(int* bins) {{ atomicAdd(bins + threadIdx.x, 1); }}
"""


@pytest.fixture(scope="module")
def scans():
    return nbcuda.compile(SCAN)


def scan_arguments(blocks, threads=40):
    x = np.arange(blocks * threads, dtype=np.int32) % 7
    return x, np.zeros_like(x), *np.zeros((3, blocks + 1), np.int32)


@pytest.mark.parametrize("blocks", [3, 100, pytest.param(3907, marks=pytest.mark.slow)])
def test_a_look_back_meets_unfinished_blocks(scans, blocks):
    launch, arguments = scans["scan"][blocks, 40], scan_arguments(blocks)
    assert findings(launch, *arguments, 0) == findings(launch, *arguments, -3) == []
    for trap in -1, -2:
        assert [found.code for found in findings(launch, *arguments, trap)] == ["trap"]
    launch(*arguments, 0)
    assert np.array_equal(arguments[1], arguments[0].cumsum())


def test_each_removal_from_a_scan_is_caught(scans):
    lines = needed_lines(SCAN, "scan")
    assert len(lines) == 6
    for line, _ in lines:
        assert "race" in {f.code for f in findings(scans["scan"][5, 40], *scan_arguments(5), line)}


@pytest.mark.parametrize(("skip", "is_right"), [(0, True), (-3, True), (-4, False)])
def test_an_answer_that_is_wrong_only_beside_an_unfinished_block(
    scans, skip, is_right, monkeypatch
):
    monkeypatch.setenv("NBCUDA_THREADS", "1")  # On two, the plain run may be wrong already.

    def inputs(n):
        x, _, *spare = scan_arguments(n // 40)
        return dict(zip(("sums", "prefixes", "flags"), spare, strict=True), x=x, skip=skip)

    def reference(x):
        totals = np.pad(x.reshape(-1, 40).sum(1), (0, 1)).astype(np.int32)
        prefixes = np.pad(totals[:-1].cumsum(), (0, 1)).astype(np.int32)
        flags = np.int32([2] * (len(totals) - 1) + [(len(totals) - 1) * (skip != -3)])
        return {"y": x.cumsum(dtype=np.int32), "sums": totals, "prefixes": prefixes, "flags": flags}

    exercise = Exercise("scan", inputs, reference, lambda kernel: kernel[4, 40], [160])
    result = exercise.check(scans["scan"])
    assert (bool(result), "side by side" in result.message) == (is_right, not is_right), result


def test_blocks_that_do_not_communicate_run_once(scans, monkeypatch):
    runs, begin = [], Sanitizer.begin
    monkeypatch.setattr(Sanitizer, "begin", lambda *args: runs.append(begin(*args)))
    assert findings(scans["count"][9, 32], np.zeros(32, np.int32)) == []
    assert len(runs) == 1
    assert findings(scans["scan"][9, 40], *scan_arguments(9), 0) == []
    assert len(runs) == 1 + 4


PROGRAM = """#include <cassert>
#include <cstdio>
__global__ void share(int* x, bool keeps) {
  int each = 100 / (int)threadIdx.x;
  if (keeps || threadIdx.x) x[threadIdx.x] += each;
}
__global__ void finish(int* count, bool by_index) {
  int before = atomicAdd(count, 1);
  if (by_index ? blockIdx.x == 3 : before == 3) assert(before == 3);
}
int main() {
  int* x;
  cudaMallocManaged(&x, 40);
  cudaMemset(x, 0, 40);
  for (int bug = 0; bug < 2; bug++) {
    share<<<1, 8>>>(x, bug);
    finish<<<4, 1>>>(x + 8 + bug, bug);
    cudaDeviceSynchronize();
    printf("%d %d ", x[1], x[8 + bug]);
  }
  cudaFree(x);
}"""


def test_a_programs_launches_are_replayed_on_copies():
    result = nbcuda.run(PROGRAM, sanitize=True)
    found = [(other.code, other.line) for other in result.diagnostics]
    assert (result.stdout, found) == ("100 4 200 4 ", [("undefined-value", 4), ("assert", 9)])
