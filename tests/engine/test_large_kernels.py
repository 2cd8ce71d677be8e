"""Kernels with so many accesses that they become calls, or that are not optimised at all."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import nbcuda
from nbcuda.engine.lowering import threaded_code
from tests.support import kernel

pytestmark = pytest.mark.end_to_end


@pytest.mark.parametrize("count", [90, 400])
@pytest.mark.parametrize("block", [(64, 1), (8, 8)])
def test_many_accesses(count, block):
    source = f"""__global__ void k(const int* x, int2* out, int n) {{
      int t = threadIdx.y * blockDim.x + threadIdx.x, sum = 0;
      #pragma unroll
      for (int k = 0; k < {count}; k++) {{
        sum += x[t + 3 * k] + x[(t * t + k) % n] * x[k];
        out[k * 64 + t] = make_int2(sum, k);
      }}
    }}"""
    x, out = np.arange(2000, dtype=np.int32) % 97, np.zeros((count, 64, 2), np.int32)
    launch, (k, t) = kernel(source)[1, block], np.indices((count, 64))
    launch(x, out, 1000)
    assert_array_equal(out, np.dstack([(x[t + 3 * k] + x[(t * t + k) % 1000] * x[k]).cumsum(0), k]))
    with pytest.raises(nbcuda.KernelFault, match=r"writes out\[320\], but out has 320") as caught:
        launch(x, out[:5], 1000)
    assert caught.value.diagnostics[0].line == 6


STEP = """
  a = a * 3 + x[(t * t + @) % n];
  if (a % 5 < 2) b ^= x[t + @] >> 1; else if (!(b & 8)) f = f * 0.5f + (a & 255);
  if (b % 7 == 1) out[@ * 96 + t] = make_uint2(a + b, f);
"""


def test_a_huge_kernel_in_a_small_launch_and_in_a_large_one(monkeypatch):
    """Few threads get threaded code, whose instructions are all calls."""
    monkeypatch.setattr(threaded_code, "_HUGE", 500)
    count = 8
    steps = "".join(STEP.replace("@", str(k)) for k in range(count))
    huge = kernel(f"""__global__ void k(const unsigned* x, uint2* out, unsigned n) {{
      if (blockIdx.x) return;
      __shared__ unsigned s[96];
      unsigned t = threadIdx.x, a = t, b = 1; float f = 0;
      s[t] = t * t, __syncthreads(), a += s[t ^ 1];
      {steps}
      for (unsigned k = 0; k < t % 4; k++) a += __shfl_sync(1 << t % 32, b, t % 32);
      out[{count} * 96 + t] = make_uint2(a, b);
    }}""")
    x, t = np.arange(1000, dtype=np.uint32) * 7919 % 1009, np.arange(90, dtype=np.uint32)
    a, b, f = t + (t ^ 1) ** 2, np.ones_like(t), np.zeros(90, np.float32)
    expected = np.zeros((count + 1, 96, 2), np.uint32)
    for k in range(count):
        a = a * 3 + x[(t * t + k) % 1000]
        f = np.where((a % 5 >= 2) & (b & 8 == 0), f * 0.5 + (a & 255).astype(np.float32), f)
        b = np.where(a % 5 < 2, b ^ x[t + k] >> 1, b)
        expected[k, :90][b % 7 == 1] = np.c_[a + b, f.astype(np.uint32)][b % 7 == 1]
    expected[count, :90] = np.c_[a + t % 4 * b, b]
    code = huge.loaded.image.code
    for blocks in 1, 1000:
        assert threaded_code.is_worthwhile(*code.kernels, 90 * blocks) == (blocks == 1)
        huge[blocks, 90](x, out := np.zeros_like(expected), 1000)
        assert_array_equal(out, expected)
    assert not huge[1, 90].sanitize(x, out, 1000).diagnostics
    with pytest.raises(nbcuda.KernelFault, match=r"reads x\[") as caught:
        huge[1, 90](x[:100], out, 1000)
    assert "t * t +" in str(caught.value)
