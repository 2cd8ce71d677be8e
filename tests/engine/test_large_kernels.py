"""Kernels with so many accesses that they become calls, or that are not optimised at all."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import nbcuda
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
