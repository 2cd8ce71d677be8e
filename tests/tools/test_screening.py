"""Screening must never change a report. The full run, which has its own tests, is the reference."""

import itertools
import re

import numpy as np
import pytest

from nbcuda.tools.sanitizer import sanitizer
from tests.support import kernel
from tests.tools.test_sanitizer import BUGS, HEAD, PRELUDE


def words(report):
    return re.sub(r"0x\w{12}", "an address on the heap", str(report))


@pytest.fixture
def is_cleared(monkeypatch):
    """Checks that a launch has one report with and without screening, and tells how it ended."""
    screen, results = sanitizer.screen, []

    def noted(*arguments):
        results.append(screen(*arguments))
        return results[-1]

    def compare(launch, *arguments):
        results.clear()
        with monkeypatch.context() as patch:
            patch.setattr(sanitizer, "can_be_screened", lambda _: False)
            expected = launch.sanitize(*arguments)
        assert words(launch.sanitize(*arguments)) == words(expected)
        return any(results)

    monkeypatch.setattr(sanitizer, "screen", noted)
    monkeypatch.setattr(sanitizer, "SCREENED_THREADS", 0)
    return compare


# In each step, the plan gives every thread an operation and a place, and may end with a barrier.
OBEDIENT = """__global__ void k(const int* operations, const int* places, const bool* waits, int* x,
                  int* sums) {
  __shared__ __align__(8) int s[512];
  int t = threadIdx.x, i = blockIdx.x * blockDim.x + t, sum = 0;
  for (int n = t; n < 500; n += blockDim.x) s[n] = 0;
  __syncthreads();
  for (int step = 0; step < 4; step++) {
    int at = step * gridDim.x * blockDim.x + i, operation = operations[at];
    int* p = (operation & 8 ? s : x) + places[at];
    switch (operation & 7) {
      case 1: sum += *p; break;
      case 2: *p = i + step + 1; break;
      case 3: atomicAdd(p, 1); break;
      case 4: sum += *(long long*)(p - places[at] % 2) % 7; break;
      case 5: *(long long*)(p - places[at] % 2) = i + step + 1; break;
      case 6: sum += ((char*)p)[t % 4]; break;
    }
    if (waits[step]) __syncthreads();
  }
  sums[i] = sum;
}"""


def random_plan(random, blocks, threads):
    """Returns a plan of regular patterns, in which a thread may stray."""
    t, b = np.tile(np.arange(threads), blocks), np.repeat(np.arange(blocks), threads)
    patterns = t, threads - 1 - t, 2 * t, t // 2, t + 1, t ^ 1, 0 * t, t % 16 * 5 + t // 16
    operations, places = np.zeros((2, 4, blocks * threads), np.int32)
    for step in range(4):
        is_shared, operation = random.random() < 0.5, random.choice([0, 1, 1, 2, 2, 3, 4, 5, 6])
        takes_part = random.choice([t >= 0, t < 5, t % 2 == 0, b == 0])
        operations[step] = (operation + 8 * is_shared) * takes_part
        start = 0 if is_shared else b * random.choice([160, 160, 160, threads, 0])
        places[step] = start + random.choice(patterns) + random.choice([0, 0, 0, 3])
    if random.random() < 0.3:
        places[random.integers(4), random.integers(blocks * threads)] = random.integers(400, 512)
    return operations, places, random.random(4) < 0.7


@pytest.mark.end_to_end
def test_random_patterns_of_access(is_cleared):
    random, launch = np.random.default_rng(18), kernel(OBEDIENT)
    cleared = []
    for _ in range(150):
        blocks, threads = int(random.integers(1, 4)), int(random.choice([40, 72]))
        x, sums = np.zeros(512, np.int32), np.zeros(blocks * threads, np.int32)
        plan = random_plan(random, blocks, threads)
        cleared.append(is_cleared(launch[blocks, threads], *plan, x, sums))
    assert 0.2 < np.mean(cleared) < 0.8


# The strides are constants, so the engine hands these accesses over by rows.
AFFINE = """__global__ void k(int* x, int* sums, int row, int start, int block, int most, int waits) {
  __shared__ int s[1024];
  int a = threadIdx.x, b = threadIdx.y, t = b * blockDim.x + a;
  for (int n = t; n < 1000; n += blockDim.x * blockDim.y) s[n] = 0;
  __syncthreads();
  if (a < most) PLACE[t] = t + 1;
  if (waits) __syncthreads();
  if (a < most) sums[64 * blockIdx.x + t] = PLACE[start + row * b + STEP * a];
}"""


@pytest.mark.parametrize("place", ["s", "(x + block * blockIdx.x)"])
@pytest.mark.parametrize(("width", "step"), [(16, 1), (8, 1), (32, 0), (16, -1), (16, 17)])
@pytest.mark.end_to_end
def test_affine_patterns_of_access(is_cleared, place, width, step):
    source = AFFINE.replace("PLACE", place).replace("STEP", str(step))
    launch = kernel(source)[2, (width, 32 // width)]
    x, sums = np.zeros(1024, np.int32), np.zeros(128, np.int32)
    cases = itertools.product((0, width, width + 1), (0, 15, 990), (0, 512), (5, 32), (0, 1))
    assert {is_cleared(launch, x, sums, *case) for case in cases} == {True, False}


def test_a_launch_with_more_barriers_than_stamps_is_cleared(is_cleared):
    body = "for (int n = 0; n < 3000; n++) __syncthreads(); x[blockIdx.x] = 1;"
    launch = kernel(f"__global__ void k(int* x) {{ {body} }}")[1000, 1]
    assert is_cleared(launch, np.zeros(1000, np.int32))


# Each body has its fault if `wrong` is set.
SWITCHED = [
    "if (t < 32 || !wrong) __syncthreads(); x[i] = 1;",
    "if (t % 32 < 16) x[i] = __shfl_xor_sync(0xffff, t, wrong ? 16 : 1); else x[i] = 0;",
    "int a[4] = {}; x[i] = a[t % 4 + wrong];",
    "int a[4]; for (int k = wrong; k < 4; k++) a[k] = k; x[i] = a[t % 4];",
    "int v; if (t >= wrong) v = t; x[i] = v;",
    "x[i] = 100 / (t + 1 - wrong);",
    "x[i + wrong] = 1;",
]


@pytest.mark.parametrize("body", SWITCHED)
def test_only_the_launch_without_a_fault_is_cleared(is_cleared, body):
    head = "__global__ void k(int* x, int wrong) { int t = threadIdx.x, i = 64 * blockIdx.x + t;"
    launch, x = kernel(f"{head} {body} }}")[2, 64], np.zeros(128, np.int32)
    assert [is_cleared(launch, x, wrong) for wrong in (0, 1)] == [True, False]


def test_a_pointer_into_either_space_is_followed(is_cleared):
    body = "__shared__ int s[64]; int *p = is_global ? x : s; p[t] = t; x[t] = p[t] + 1;"
    launch = kernel(f"__global__ void k(int* x, int is_global) {{ int t = threadIdx.x; {body} }}")
    assert all(is_cleared(launch[1, 64], np.zeros(64, np.int32), flag) for flag in (0, 1))


def test_an_input_that_is_also_the_output_is_watched(is_cleared):
    source = "__global__ void k(const int* x, int* y) { y[threadIdx.x] = x[63 - threadIdx.x]; }"
    launch, (x, y) = kernel(source)[1, 64], np.zeros((2, 64), np.int32)
    assert is_cleared(launch, x.copy(), y)
    assert not is_cleared(launch, y, y)


def test_a_cleared_launch_keeps_its_note_on_unwritten_output(is_cleared):
    launch = kernel("__global__ void k(short* x) { x[blockIdx.x * 64 + threadIdx.x] = 1; }")[2, 64]
    x = np.zeros(200, np.int16)[3:]
    assert is_cleared(launch, x)
    assert [found.code for found in launch.sanitize(x).diagnostics] == ["unwritten"]


@pytest.mark.slow
@pytest.mark.parametrize("bug", BUGS, ids=range(len(BUGS)))
def test_every_bug_and_its_twin(is_cleared, bug):
    x, g = np.zeros(256, np.int32), np.zeros(4, np.int32)
    for filling in bug[2:]:
        source = f"{PRELUDE}__global__ void k{HEAD} {bug[1].replace('@', filling)} }}"
        is_cleared(kernel(source)[2, 64], x, g)  # The comparison of the reports is the test.
