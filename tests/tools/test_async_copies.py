"""The sanitizer finds accesses to what a `cp.async` may still be copying."""

import numpy as np
import pytest

import nbcuda
from tests.support import kernel
from tests.tools.ordering import NEEDED, findings, needed_lines

HEAD = r"""#include <cuda_pipeline.h>
#define PTX(text) asm volatile(text ::: "memory")
#define COPY_PREFIX(to, from, length) asm volatile("cp.async.ca.shared.global [%0], [%1], 4, %2;" :: "r"((unsigned)__cvta_generic_to_shared(to)), "l"(from), "r"(length) : "memory")
"""
LIBRARY_HEAD = """#include <cooperative_groups/memcpy_async.h>
#include <cuda/barrier>
#include <cuda/pipeline>
#pragma nv_diag_suppress static_var_with_dynamic_init
namespace cg = cooperative_groups;
"""
LOCALS = "__shared__ __align__(16) int s[256]; int t = threadIdx.x;"
COPY, SECOND = (f"__pipeline_memcpy_async(s + t + {n}, x + t + {n}, 4);" for n in (0, 64))
COMMIT, WAIT, SYNC = "__pipeline_commit();", "__pipeline_wait_prior(0);", "__syncthreads();"
OWN, OTHER = "y[t] = s[t];", "y[t] = s[63 - t];"
# Each case has the finding's line, the line that it names, words of its help, and a body's lines.
# fmt: off
CASES = [
    (3, 1, "add `__pipeline_wait_prior(0)`", [COPY, f"{COMMIT} if (!bug) {WAIT} {SYNC}", OTHER]),
    (3, 1, "add `__pipeline_wait_prior(0)`", [COPY, f"{COMMIT} if (!bug) {WAIT}", OWN]),
    (3, 1, "add `__pipeline_commit()`", [COPY, f"if (!bug) {COMMIT} {WAIT} {SYNC}", OTHER]),
    (3, 1, "leaves this copy's group pending", [COPY, f"{COMMIT} __pipeline_wait_prior(bug); {SYNC}", OTHER]),
    (4, 2, "leaves this copy's group pending", [COPY + COMMIT, SECOND + COMMIT, f"__pipeline_wait_prior(1); {SYNC}", "y[t] = s[63 - t + 64 * bug];"]),
    (3, 1, "leaves this copy's group pending", [COPY, f"{COMMIT} if (!bug) {COMMIT} __pipeline_wait_prior(1);", OWN]),
    (3, 1, "must come after the wait", [COPY, f"{COMMIT} {SYNC} {WAIT} if (!bug) {SYNC}", OTHER]),
    (3, 1, "must come after the wait", [COPY, f"{COMMIT} {WAIT} if (!bug) __syncwarp();", "y[t] = s[t ^ 1];"]),
    (3, 1, "add `__pipeline_wait_prior(0)`", [COPY, f"{COMMIT} if (!bug || !t) {WAIT} {SYNC}", OWN]),
    (3, 1, "add `__pipeline_wait_prior(0)`", [COPY, f"{COMMIT} if (!bug) {WAIT}", "s[t] = 0;", WAIT]),
    (3, 1, "add `__pipeline_wait_prior(0)`", [COPY, f"{COMMIT} if (!bug) {WAIT}", "__pipeline_memcpy_async(s + t, x + 64 + t, 4);", COMMIT + WAIT + OWN]),
    (3, 1, "before this store", [COPY, f"{COMMIT} if (!bug) {WAIT}", "x[t] = 0;", WAIT + OWN]),
    (3, 1, "add `__pipeline_wait_prior(0)`", [COPY, f"{COMMIT} if (!bug) {WAIT}", "atomicAdd(s + t, 1);", WAIT]),
    (3, 2, "add `__syncthreads()` between them", [f"s[t] = t; {SYNC}", f"y[t] = s[t ^ 1]; if (!bug) {SYNC}", COPY, COMMIT + WAIT]),
    (3, 1, "add `__pipeline_wait_prior(0)`", ["__pipeline_memcpy_async(s + 4 * t, x + 4 * t, 16);", f"{COMMIT} if (!bug) {WAIT}", "y[t] = ((char*)s)[16 * t + 15];"]),
    (3, 1, "add `cp.async.commit_group`", ["COPY_PREFIX(s + t, t < 9 ? x + t : nullptr, t < 9 ? 4 : 0);", 'if (bug) PTX("cp.async.wait_group 0;"); else PTX("cp.async.wait_all;");', OWN]),
    # Two copies of one element to one place may be in flight together.
    (2, 1, "add `__pipeline_commit()`", [COPY, "__pipeline_memcpy_async(s + t, x + t + bug, 4);", COMMIT + WAIT + OWN]),
]
BARRIER = f"__shared__ cuda::barrier<cuda::thread_scope_block> b; if (t < 2) init(&b, 64); {SYNC}"
LIBRARY_CASES = [
    (3, 1, "`cg::wait(group)`", ["auto g = cg::this_thread_block(); cg::memcpy_async(g, s, x, 256);", "if (bug) g.sync(); else cg::wait(g);", OTHER]),
    (3, 1, "group pending", ["auto g = cg::this_thread_block(); cg::memcpy_async(g, s, x, 256);", "if (!bug) cg::memcpy_async(g, s + 64, x, 256); cg::wait_prior<1>(g);", OTHER]),
    (3, 1, "`consumer_wait()`", ["auto p = cuda::make_pipeline(); p.producer_acquire(); cuda::memcpy_async(s + t, x + t, 4, p);", "p.producer_commit(); if (!bug) p.consumer_wait();", OWN]),
    (3, 1, "`producer_commit()`", ["auto p = cuda::make_pipeline(); p.producer_acquire(); cuda::memcpy_async(s + t, x + t, 4, p);", "if (!bug) p.producer_commit(); p.consumer_wait();", OWN]),
    (4, 2, "`arrive_and_wait()`", [BARRIER, "cuda::memcpy_async(cg::this_thread_block(), s, x, 256, b);", f"if (bug) {SYNC} else b.arrive_and_wait();", OTHER]),
    (4, 2, "`arrive_and_wait()`", [BARRIER, "cuda::memcpy_async(s + t, x + t, 4, b);", "auto token = b.arrive(); if (!bug) b.wait(std::move(token));", OWN]),
]
# fmt: on
X, Y = np.arange(1024, dtype=np.int32), np.zeros(64, np.int32)


def as_one_kernel(head, cases):
    """Returns a launch whose argument chooses a case, and the line before each case's first part.

    In a `-G` build, a kernel for each case would compile the header's dozens of functions again.
    """
    text, starts = f"{head}__global__ void k(int* x, int* y, int n, bool bug) {{ {LOCALS}\n", []
    for n, (*_, body) in enumerate(cases):
        text += f"if (n == {n}) {{\n"
        starts.append(text.count("\n"))
        text += "\n".join(body) + "\n}\n"
    return kernel(text + "}")[1, 64], starts


def check(compiled, n, case):
    (launch, starts), (line, other, words, _) = compiled, case
    (found,) = findings(launch, X, Y, n, True)
    assert (found.severity, found.code) == ("error", "missing-sync"), found
    assert found.line == starts[n] + line, found
    assert f"on line {starts[n] + other}," in found.message
    assert words in found.help, found
    assert findings(launch, X, Y, n, False) == []


@pytest.fixture(scope="module")
def primitives():
    return as_one_kernel(HEAD, CASES)


@pytest.mark.parametrize("n", range(len(CASES)))
def test_a_bug_and_its_twin(primitives, n):
    check(primitives, n, CASES[n])


@pytest.fixture(scope="module")
def libraries():
    return as_one_kernel(LIBRARY_HEAD, LIBRARY_CASES)


@pytest.mark.slow
@pytest.mark.parametrize("n", range(len(LIBRARY_CASES)))
def test_a_bug_and_its_twin_in_each_library(libraries, n):
    check(libraries, n, LIBRARY_CASES[n])


# Each kernel adds up 16 tiles of 64 elements, and a thread reads what another has copied.
STAGES = f"""#include <cuda_pipeline.h>
{NEEDED}
__global__ void three_stages(const int* x, int* y, int skip) {{
  __shared__ int s[3][64];
  int t = threadIdx.x, sum = 0;
  for (int k = 0; k < 2; k++) {{
    __pipeline_memcpy_async(&s[k][t], x + 64 * k + t, 4);
    NEEDED(__pipeline_commit());
  }}
  for (int k = 0; k < 16; k++) {{
    NEEDED(__pipeline_wait_prior(1));
    NEEDED(__syncthreads());
    if (k + 2 < 16) __pipeline_memcpy_async(&s[(k + 2) % 3][t], x + 64 * (k + 2) + t, 4);
    NEEDED(__pipeline_commit());
    sum += s[k % 3][63 - t];
  }}
  y[t] = sum;
}}
__global__ void two_stages(const int* x, int* y, int skip) {{
  __shared__ int s[2][64];
  int t = threadIdx.x, sum = 0;
  __pipeline_memcpy_async(&s[0][t], x + t, 4);
  NEEDED(__pipeline_commit());
  for (int k = 0; k < 16; k++) {{
    if (k < 15) __pipeline_memcpy_async(&s[~k & 1][t], x + 64 * (k + 1) + t, 4);
    NEEDED(__pipeline_commit());
    NEEDED(__pipeline_wait_prior(1));
    NEEDED(__syncthreads());
    sum += s[k & 1][63 - t];
    NEEDED(__syncthreads());
  }}
  y[t] = sum;
}}
"""
SHARED_PIPELINE = f"""{LIBRARY_HEAD}{NEEDED}
__global__ void shared_pipeline(const int* x, int* y, int skip) {{
  __shared__ int s[2][64];
  __shared__ cuda::pipeline_shared_state<cuda::thread_scope_block, 2> state;
  auto block = cg::this_thread_block();
  auto pipe = cuda::make_pipeline(block, &state);
  int t = threadIdx.x, sum = 0;
  for (int k = 0, next = 0; k < 16; k++) {{
    for (; next < 16 && next < k + 2; next++) {{
      NEEDED(pipe.producer_acquire());
      cuda::memcpy_async(block, s[next % 2], x + 64 * next, 256, pipe);
      pipe.producer_commit();
    }}
    NEEDED(pipe.consumer_wait());
    sum += s[k % 2][63 - t];
    pipe.consumer_release();
  }}
  y[t] = sum;
}}
"""


@pytest.mark.parametrize(
    ("source", "name", "count"),
    [
        (STAGES, "three_stages", 4),
        (STAGES, "two_stages", 5),
        pytest.param(SHARED_PIPELINE, "shared_pipeline", 2, marks=pytest.mark.slow),
    ],
    ids=["three stages", "two stages", "a block's pipeline"],
)
def test_each_removal_from_a_pipeline_is_caught(source, name, count):
    launch, y = nbcuda.compile(source)[name][1, 64], Y.copy()
    launch(X, y, 0)
    assert np.array_equal(y, X.reshape(16, 64).sum(0)[::-1])
    assert findings(launch, X, Y, 0) == []
    lines = needed_lines(source, name)
    assert len(lines) == count
    for line, statement in lines:
        assert "missing-sync" in {found.code for found in findings(launch, X, Y, line)}, statement
