import numpy as np
import pytest
from numpy.testing import assert_array_equal

import nbcuda
from nbcuda import Block, Grid, LaunchError
from tests.support import kernel

SOURCE = r"""
#include <cstdio>
__device__ int launches;
__global__ void count(int* x) { x[0]++; if (x[0] > 1 || launches++) __trap(); printf("ran\n"); }
__global__ void shape(unsigned* out) {
  out[0] = gridDim.x, out[1] = gridDim.y, out[2] = gridDim.z;
  out[3] = blockDim.x, out[4] = blockDim.y, out[5] = blockDim.z;
}
__global__ void far_end(int* out, int n) {
  __shared__ volatile int fixed[100];
  extern __shared__ volatile int more[];
  fixed[99] = 1, more[n - 1] = 2;
  *out = fixed[99] + more[n - 1];
}
__global__ void __launch_bounds__(64) bounded(int* out) { *out = blockDim.x; }
__global__ void hungry(double* x, int rounds) {
  double held[48];
  for (int i = 0; i < 48; i++) held[i] = x[i];
  while (rounds--)
    for (int i = 0; i < 48; i++) held[i] = held[i] * held[(i + 7) % 48] + 1;
  for (int i = 0; i < 48; i++) x[i] = held[i];
}
"""


@pytest.fixture(scope="module")
def module(device):
    return nbcuda.compile(SOURCE, device=device)


@pytest.mark.parametrize(
    ("grid", "block", "expected"),
    [
        (64.0, np.int64(3), [64, 1, 1, 3, 1, 1]),
        ([2, 3], (4, 5, 6), [2, 3, 1, 4, 5, 6]),
        (np.array([1, 2, 3]), Block.xy(2, 2), [1, 2, 3, 2, 2, 1]),
        (Grid(2), np.ceil(2.5), [2, 1, 1, 3, 1, 1]),
    ],
)
def test_shapes(module, grid, block, expected):
    out = np.zeros(6, np.uint32)
    module["shape"][grid, block, 0, None](out)
    assert_array_equal(out, expected)


@pytest.mark.parametrize(
    ("configuration", "words"),
    [
        ((70 / 32, 32), r"2.1875.*\(n \+ 31\) // 32"),
        ((1, (64, 64)), "64 × 64 = 4096 threads, but the limit is 1024"),
        ((0, 32), "grid's x is 0, but must be at least 1"),
        ((1, (4, 0)), "block's y is 0"),
        ((1, (1, 1, 65)), "block's z is 65, but the limit is 64"),
        (((1, 65536), 1), "grid's y is 65536, but the limit is 65535"),
        ((2**31, 1), "limit is 2147483647"),
        ((Block(32), Grid(1)), r"kernel\[grid, block\]"),
        ((1, 1, -4), "dynamic shared memory"),
        ((1, 1, 0, "stream"), "must be an nbcuda.Stream"),
        (256, r"shape\[grid, block\]"),
    ],
)
def test_wrong_shapes(module, configuration, words):
    with pytest.raises(LaunchError, match=words):
        module["shape"][configuration](np.zeros(6, np.uint32))


def test_a_kernel_needs_a_shape(module):
    with pytest.raises(LaunchError, match=r"shape\[grid, block\]"):
        module["shape"](np.zeros(6, np.uint32))


def test_over_rounds_up(module):
    assert module["shape"].over(70, 32).grid == Grid(3)
    assert module["shape"].over(0).grid == Grid(1)
    assert repr(module["shape"].over((100, 17))) == "shape[(7, 2), (16, 16)]"


def test_large_shared_memory_is_opted_in(module):
    out = np.zeros(1, np.int32)
    module["far_end"][1, 1, 60_000](out, 15_000)
    assert out[0] == 3
    limit = module["far_end"].gpu.capability.smem_per_block_optin
    with pytest.raises(LaunchError, match=rf"400 static \+ 300000 dynamic = 300400.*{limit}"):
        module["far_end"][1, 1, 300_000](out, 1)


def test_launch_bounds(module):
    out = np.zeros(1, np.int32)
    module["bounded"].over(1000)(out)
    assert out[0] == 64
    with pytest.raises(LaunchError, match=r"128 threads.*allow 64"):
        module["bounded"][1, 128](out)


def test_too_many_registers(module):
    registers = module["hungry"].resources().registers
    with pytest.raises(LaunchError, match=rf"1024 threads × {registers} registers.*65536"):
        module["hungry"][1, 1024](np.zeros(48), 1)
    assert module["hungry"].occupancy(1024).blocks_per_sm == 0


@pytest.mark.parametrize("on_device", [False, True])
def test_timing_starts_afresh_and_leaves_no_trace(module, device, on_device, capfd):
    x = np.zeros(1, np.int32)
    x = nbcuda.to_device(x, device) if on_device else x
    timing = module["count"][1, 1].time(x, repeats=4)
    assert len(timing.samples) == 4
    assert timing.median == np.median(timing.samples) > 0
    assert timing.device == module.device.name
    assert f"measured on {module.device.name}" in repr(timing)
    assert module["count"][1, 1].preview(x)["x"][0] == 1
    assert np.asarray(x)[0] == module.get("launches") == 0
    assert capfd.readouterr().out == ""


def test_a_kernel_describes_itself(module):
    text = repr(module["far_end"])
    assert "far_end(int* out, int n)" in text
    assert "registers, 400 bytes shared" in text
    assert module.device.name in text


def test_repeated_launches_on_device_arrays_are_checked_like_the_first(device):
    add = kernel("__global__ void add(char n, float* x, double d) { *x += n + d; }", device)[1, 1]
    x = nbcuda.to_device(np.zeros(1, np.float32), device)
    for n in (1, 2, -4):
        add(n, x, 0.5)
    for args in ((128, x, 0.5), (1.5, x, 0.5), (1, nbcuda.to_device(np.zeros(1), device), 0.5)):
        with pytest.raises(nbcuda.LaunchError):
            add(*args)
    assert x.to_host()[0] == 0.5
