"""Random kernels with barriers, which may run as loops or as coroutines, against NumPy."""

import random

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import nbcuda
from tests.support import kernel

PRELUDE = """__device__ __noinline__ void wait() { __syncthreads(); }
#define START \\
  __shared__ unsigned s[256]; \\
  unsigned n = blockDim.x * blockDim.y, t = threadIdx.y * blockDim.x + threadIdx.x; \\
  unsigned a = t * seed + blockIdx.x, b = 7, own[4] = {1, 2, 3, 4}; \\
  out += blockIdx.x * n + t, s[t] = 0, __syncthreads();
"""
BLOCKS = [(128, 1), (16, 6), (70, 1), (8, 8)]


class Threads:
    """One block's threads, which all take each step together."""

    def __init__(self, n, seed, block):
        self.n, self.t = n, np.arange(n, dtype=np.uint32)
        self.a, self.b = self.t * np.uint32(seed) + np.uint32(block), np.full(n, 7, np.uint32)
        self.s, self.own = np.zeros(n, np.uint32), np.tile(np.arange(1, 5, dtype=np.uint32), (n, 1))
        self.alive, self.out = np.ones(n, bool), np.zeros(n, np.uint32)

    def exchange(self, c):
        self.s[self.alive] = self.a[self.alive]
        self.b = self.b + self.s[(self.t + c) % self.n]

    def shift(self, c):
        self.s[self.alive] = self.b[self.alive]
        self.a[c:] += self.s[: max(0, self.n - c)]

    def some(self, c):
        self.a[:c] = 3 * self.a[:c] + self.b[:c]

    def meet(self, c):
        other = self.b[self.t ^ 1]
        self.a = np.where(self.t & 1, self.a + other, self.a ^ other)

    def local(self, c):
        self.own[self.t, self.a & 3] += self.b
        self.b = self.own[self.t, self.b & 3]

    def leave(self, c):
        leaving = self.alive & (self.t >= c)
        self.out[leaving] = (self.a + self.b)[leaving]
        self.alive &= ~leaving

    def leave_early(self, c):
        leaving = self.alive & (self.t < c)
        self.out[leaving] = (self.a + self.b)[leaving]
        self.alive &= ~leaving


SHUFFLE = 'asm volatile("shfl.sync.bfly.b32 %0, %1, 1, 31, -1; // {}" : "=r"(x) : "r"(b));'
STEPS = [
    (Threads.exchange, "s[t] = a; __syncthreads(); b += s[(t + @) % n]; __syncthreads();"),
    (Threads.exchange, "s[t] = a; wait(); b += s[(t + @) % n]; __syncthreads_or(1);"),
    (Threads.shift, "s[t] = b; __syncthreads(); if (t >= @) a += s[t - @]; __syncthreads();"),
    (Threads.some, "if (t < @) a = 3 * a + b;"),
    # The two halves of the warp wait at different shuffles, so the warp splits.
    (
        Threads.meet,
        f"{{ unsigned x; if (t & 1) {{ {SHUFFLE.format(1)} a += x; }} else {{ {SHUFFLE.format(2)} a ^= x; }} }}",
    ),
    (Threads.local, "own[a & 3] += b, b = own[b & 3];"),
    (Threads.leave, "if (t >= @) { *out = a + b; return; }"),
    (Threads.leave_early, "if (t < @) { *out = a + b; return; }"),
]


def steps(rng, depth):
    """Returns some statements as C, and as a list of the model's steps."""
    text, model = "", []
    for _ in range(rng.randint(2, 4)):
        if depth and rng.random() < 0.3:
            body, inner = steps(rng, depth - 1)
            text, model = f"{text}for (int i = 0; i < twice; i++) {{ {body} }}\n", model + 2 * inner
        else:
            ((step, statement),) = rng.choices(STEPS, [4, 1, 4, 3, 1, 2, 1, 1])
            c = rng.choice([2, 6, 32, 40])
            text += statement.replace("@", str(c)) + "\n"
            model.append((step, c))
    return text, model


@pytest.mark.end_to_end
@pytest.mark.parametrize("seed", range(3))
def test_random_kernels(seed):
    rng = random.Random(seed)
    bodies = [steps(rng, 2) for _ in range(8)]
    module = nbcuda.compile(
        PRELUDE
        + "".join(
            f"__global__ void k{n}(unsigned* out, unsigned seed, int twice) {{ START {text} *out = a + b; }}"
            for n, (text, _) in enumerate(bodies)
        )
    )
    for n, (text, model) in enumerate(bodies):
        for block in rng.sample(BLOCKS, 2):
            out = np.zeros((3, block[0] * block[1]), np.uint32)
            module[f"k{n}"][3, block](out, 2654435761, 2)
            for index, row in enumerate(out):
                threads = Threads(len(row), 2654435761, index)
                for step, c in (*model, (Threads.leave, 0)):
                    step(threads, c)
                assert_array_equal(row, threads.out, f"{block}\n{text}")


def test_warps_may_wait_at_different_barriers():
    k = kernel("""__global__ void k(int* out) {
      __shared__ int s[96];
      int t = threadIdx.x, warp = __shfl_sync(~0u, t / 32, 0), x = 3 * t;
      if (__any_sync(~0u, warp == 1)) { s[t] = x; __syncthreads(); out[t] = x + s[t - 32]; }
      else { s[t] = -x; asm volatile("bar.sync 0;" ::: "memory"); out[t] = s[32 + t % 32] - x; }
    }""")
    k[2, 96](out := np.zeros(96, np.int32))
    t = np.arange(96)
    assert_array_equal(out, np.where(t // 32 == 1, 96, 3 * (32 + t % 32) - 3 * t))


@pytest.mark.parametrize(("index", "thread"), [("t - 3", 2), ("t + 3", 61)])
def test_an_active_lane_in_the_margin_of_a_shared_array_faults(index, thread):
    k = kernel(f"""__global__ void k(int* out) {{
      __shared__ int s[64];
      int t = threadIdx.x;
      s[t] = t, __syncthreads();
      if (t >= 2 && t < 62) out[t] = s[{index}];
    }}""")
    with pytest.raises(nbcuda.KernelFault, match=rf"thread \({thread}, 0, 0\)"):
        k[1, 64](np.zeros(64, np.int32))


def test_each_block_runs_once_whatever_the_block_before_it_needed():
    """A coroutine goes on from block to block, unless its block had to wait in the scheduler."""
    source = """__global__ void k(int* runs, volatile int* done) {
      __shared__ int s[96];
      int t = threadIdx.x, n = (blockIdx.z * gridDim.y + blockIdx.y) * gridDim.x + blockIdx.x;
      s[t] = n;
      if (n % 3 == 0 && t < 32) { atomicAdd(&runs[n], 1); return; }
      if (n % 2) __syncthreads();
      if (n % 5 == 0 && t % 2) __syncwarp(0xaaaaaaaa);
      if (n % 50 == 7) while (!done[n + 1]) {}
      atomicAdd(&runs[s[n % 2 ? 95 - t % 32 : t]], 1);
      done[n] = 1;
    }"""
    runs = np.zeros(7 * 9 * 33, np.int32)
    kernel(source)[(7, 9, 33), 96](runs, np.zeros_like(runs))
    assert (runs == 96).all()
