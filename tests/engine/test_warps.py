"""Shuffles, votes, barriers and atomics, with the warp together and apart."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import nbcuda
from tests.support import kernel

T = np.arange(64)
LANE = T % 32


def run(body, device, threads=64, blocks=1, prelude="", flags=()):
    """The body has `t`, `lane`, its own result `r`, and zeroed memory in `g`."""
    source = f"""{prelude}
    __global__ void k(int* out, int* g) {{
      int t = threadIdx.x, lane = t % 32; int& r = out[t]; {body}
    }}"""
    out, scratch = np.zeros(threads, np.int32), np.zeros(8, np.int32)
    kernel(source, device, flags=flags)[blocks, threads](out, scratch)
    return out, scratch


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("r = __shfl_sync(~0u, t, 35 - lane);", T - LANE + (35 - LANE) % 32),
        ("r = __shfl_sync(~0u, t, 3, 8);", T // 8 * 8 + 3),
        ("r = __shfl_up_sync(~0u, t, 3, 16);", np.where(T % 16 < 3, T, T - 3)),
        ("r = __shfl_down_sync(~0u, t + 0.5, 5) * 2;", 2 * np.where(LANE > 26, T, T + 5) + 1),
        ("r = __shfl_xor_sync(~0u, t, 17);", T ^ 17),
        ("r = __ballot_sync(~0u, t % 4 == 0 && t < 40);", np.where(T < 32, 0x11111111, 0x11)),
        ("r = __all_sync(~0u, t < 40) + 2 * __any_sync(~0u, t == 50);", np.where(T < 32, 1, 2)),
        ("if (lane < 4) r = __ballot_sync(15, 1);", np.where(LANE < 4, 15, 0)),
        (
            "r = __popc(__ballot_sync(255u << (lane & 24), lane < 12));",
            np.clip(12 - (LANE & 24), 0, 8),
        ),
        ("r = __syncthreads_count(t % 3 == 0);", 0 * T + 22),
        ("r = __syncthreads_and(t < 63) + 2 * __syncthreads_or(t == 63);", 0 * T + 2),
        (
            "r = __match_any_sync(~0u, (long long)(t % 2) << 40);",
            np.int32([0x55555555, ~0x55555555])[T % 2],
        ),
        ("int same; r = __match_all_sync(~0u, t / 40, &same) + 2 * same;", np.where(T < 32, 1, 0)),
        ("if (lane < 3) r = __reduce_add_sync(7, t);", np.where(LANE < 3, 3 * (T - LANE) + 3, 0)),
        ("r = __reduce_min_sync(0xffffu << (lane & 16), 5 - t);", 5 - (T | 15)),
        (
            "if (t & 1) r = __reduce_or_sync(~0u, 1); else g[1] = 1, r = -__reduce_or_sync(~0u, 4);",
            np.where(T & 1, 5, -5),
        ),
        # The two halves of one shuffle are in different branches.
        (
            "if (t & 1) r = __shfl_xor_sync(~0u, t, 1); else g[1] = 1, r = -__shfl_xor_sync(~0u, 2 * t, 1);",
            np.where(T & 1, 2 * (T ^ 1), -(T ^ 1)),
        ),
        (
            "__shared__ int s[64]; if (t & 1) { s[t] = t; __syncwarp(); } else { __syncwarp(); r = s[t + 1]; }",
            np.where(T & 1, 0, T + 1),
        ),
        # A barrier does not wait for threads that have exited, whether early or late.
        ("if (t >= 40) return; r = __syncthreads_count(1);", np.where(T < 40, 40, 0)),
        (
            "__shared__ int s[64]; if (t % 3 == 0) { r = -1; return; } s[t] = t; __syncthreads(); r = s[62];",
            np.where(T % 3, 62, -1),
        ),
        (
            "for (int i = 0; i <= t % 5; i++) r += __syncthreads_count(1) * (i + 1);",
            np.cumsum([(i <= T % 5).sum() * (i + 1) for i in range(5)])[T % 5],
        ),
    ],
)
@pytest.mark.parametrize("flags", ["-O3", "-G"])
def test_cooperation(body, expected, flags):
    assert_array_equal(run(body, "cpu", flags=flags)[0], expected)


def test_a_barrier_inside_a_call_that_only_some_lanes_make():
    """It is undefined, and can hang a GPU."""
    prelude = """__device__ __noinline__ int swap(int value, int with) {
      __shared__ int s[64];
      s[threadIdx.x] = value; __syncthreads();
      return s[with];
    }"""
    out, _ = run("if (t < 50) r = swap(3 * t, 49 - t); else r = -1;", "cpu", prelude=prelude)
    assert_array_equal(out, np.where(T < 50, 3 * (49 - T), -1))


@pytest.mark.parametrize("flags", ["-O3", "-G"])
def test_a_spin_lock_inside_a_warp(device, flags):
    body = """while (atomicCAS(g, 0, 1)) {}
    __threadfence(); ((volatile int*)g)[1] += 1; __threadfence(); atomicExch(g, 0);"""
    assert run(body, device, threads=96, blocks=9, flags=flags)[1][1] == 96 * 9


def test_a_warp_that_waits_for_a_later_one(device):
    body = "volatile int* flag = g; if (t == 63) *flag = 5; else while (!*flag) {} r = *flag;"
    assert_array_equal(run(body, device)[0], 5)


N = 200 * 100
IDS = np.arange(N)


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("atomicAdd(g, i); atomicSub(g + 1 + i % 2, 1);", [IDS.sum(), -N // 2, -N // 2]),
        ("atomicMin(g, 5 - i); atomicMax((unsigned*)g + 1, 5 - i);", [6 - N, -1]),
        ("atomicOr(g, 1 << i % 9); atomicXor(g + 1, i * i);", [511, np.bitwise_xor.reduce(IDS**2)]),
        ("atomicInc((unsigned*)g, 6); atomicDec((unsigned*)g + 1, 6);", [N % 7, -N % 7]),
        ("atomicAdd((float*)g, 1.0f);", np.float32([N]).view(np.int32)),
        ("atomicAdd((double*)g, 0.5 * i);", np.float64([IDS.sum() / 2]).view(np.int32)),
        (
            "for (int seen = *g, old; (old = atomicCAS(g, seen, seen + 2)) != seen;) seen = old;",
            [2 * N],
        ),
        ("atomicAdd(g + 1, atomicAdd(g, 1));", [N, IDS.sum()]),
    ],
)
def test_atomics(device, body, expected):
    _, scratch = run("int i = blockIdx.x * 100 + t; " + body, device, threads=100, blocks=200)
    assert_array_equal(scratch[: len(expected)], expected)


@pytest.mark.parametrize("threads", [100, 128])
def test_atomics_in_shared_memory(device, threads):
    body = """__shared__ int s[8];
    if (t < 8) s[t] = 0;
    __syncthreads();
    atomicAdd(s + t * t % 5, 3), atomicAdd(s + 5 + t % 2, t);
    if (t % 3) atomicAdd(s + t % 5, 2);
    r = atomicAdd(s + 7 + t / 1000, 1);
    __syncthreads();
    if (t < 8) g[t] = s[t];"""
    tickets, sums = run(body, device, threads=threads)
    t, expected = np.arange(threads), np.zeros(8, int)
    for index, addend in (t * t % 5, 3), (5 + t % 2, t), (t[t % 3 > 0] % 5, 2), (7 + 0 * t, 1):
        np.add.at(expected, index, addend)
    assert_array_equal(sums, expected)
    assert_array_equal(np.sort(tickets), t)


def test_an_atomic_past_a_shared_array_faults():
    body = "__shared__ int s[40]; atomicAdd(s + t, 1); __syncthreads(); r = s[t % 40];"
    with pytest.raises(nbcuda.KernelFault, match=r"thread \(40, 0, 0\)"):
        run(body, "cpu")
