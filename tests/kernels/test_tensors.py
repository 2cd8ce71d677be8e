"""Other libraries' arrays in host memory, small floats and streams, on either device."""

import gc

import ml_dtypes
import numpy as np
import pytest
from numpy.testing import assert_array_equal

import nbcuda
from tests.support import kernel

ADD = "__global__ void k(float* x, float a) { x[threadIdx.x] += a * threadIdx.x; }"
SMALL = """#include <cuda_bf16.h>
#include <cuda_fp8.h>
__global__ void k({0}* x, {0} a) {{ x[threadIdx.x] = {0}(float(x[threadIdx.x]) * float(a)); }}"""


class Tensor:
    """An array with DLPack alone, in the form from before DLPack had versions."""

    def __init__(self, array):
        self.array = array

    def __dlpack_device__(self):
        return self.array.__dlpack_device__()

    def __dlpack__(self, stream=None):
        return self.array.__dlpack__(stream=stream)


def test_a_tensor_works_as_a_numpy_array_does(device):
    x, add = np.zeros((2, 3), np.float32), kernel(ADD, device)
    add[1, 6](Tensor(x.T), Tensor(np.array(2.0)))
    assert_array_equal(x.T.ravel(), 2 * np.arange(6))
    with pytest.raises(
        nbcuda.LaunchError, match="needs an array of float32, but this one is float64"
    ):
        add[1, 6](Tensor(np.zeros(6)), 1)
    with pytest.raises(nbcuda.LaunchError, match="wrote to `x`, which is read-only"):
        add[1, 6](Tensor(np.lib.stride_tricks.as_strided(x, (6,), (0,))), 1)
    assert_array_equal(nbcuda.to_device(Tensor(x), device), x)


@pytest.mark.parametrize(
    ("type", "dtype"),
    [
        ("__nv_bfloat16", "bfloat16"),
        ("__nv_fp8_e4m3", "float8_e4m3fn"),
        ("__nv_fp8_e5m2", "float8_e5m2"),
    ],
)
def test_small_floats(device, type, dtype):
    scale, x = kernel(SMALL.format(type), device)[1, 4], np.array([1, -3, 0.25, 7]).astype(dtype)
    expected = (x.astype(float) * 1.5).astype(dtype)
    held = nbcuda.to_device(x, "cpu")
    scale(x, 1.5)
    scale(Tensor(held), x[0])
    assert x.tolist() == held.to_host().tolist() == expected.tolist()
    with pytest.raises(nbcuda.LaunchError, match=rf"convert it with .astype\(ml_dtypes.{dtype}\)"):
        scale(np.zeros(4, np.float16), 1)
    with pytest.raises(nbcuda.LaunchError, match="no larger than"):
        scale(x, 2 * float(ml_dtypes.finfo(dtype).max))


@pytest.mark.parametrize("dtype", ["?", "i1", "u2", "i8", "f2", "f4", "f8", "c8", "c16"])
def test_numpy_reads_what_a_device_array_exports(dtype):
    host = np.arange(6).reshape(2, 3).astype(dtype)
    view = np.from_dlpack(nbcuda.to_device(host, "cpu"))
    gc.collect()
    assert_array_equal(view, host, strict=True)


def test_an_export_is_no_copy():
    held, add = nbcuda.to_device(np.zeros(4, np.float32), "cpu"), kernel(ADD)
    view = np.from_dlpack(held)
    add[1, 4](held, 1)
    assert view.tolist() == [0, 1, 2, 3]
    assert not hasattr(held, "__cuda_array_interface__")
    with pytest.raises(nbcuda.LaunchError, match="`y` is a view of `x`"):
        kernel("__global__ void k(float* x, float* y) {}")[1, 1](held, view[1:])


def test_pytorch(device):
    torch = pytest.importorskip("torch")
    add, x = kernel(ADD, device), torch.zeros(2, 3)
    add[1, 6](x.T, torch.tensor(2))
    assert x.T.flatten().tolist() == [0, 2, 4, 6, 8, 10]
    half = torch.tensor([1, -3, 0.25, 7], dtype=torch.bfloat16)
    expected = half * 1.5
    kernel(SMALL.format("__nv_bfloat16"), device)[1, 4](half, 1.5)
    assert torch.equal(half, expected)
    assert torch.equal(torch.from_dlpack(nbcuda.to_device(half, "cpu")), expected)
    assert nbcuda.tune(add, x, 0, size=6, blocks=[6], expected={"x": x}).best
    for tensor, words in [
        (torch.zeros(6, requires_grad=True), "detach"),
        (torch.ones(6, dtype=torch.cfloat).conj().imag, "resolve_neg"),
        (torch.zeros(6, dtype=torch.float64), r"in PyTorch, \.to\(torch.float32\)"),
        (torch.zeros(6).to_sparse(), "cannot take this Tensor"),
        (torch.zeros(6, device="meta"), "cannot take this Tensor"),
    ]:
        with pytest.raises(nbcuda.LaunchError, match=words):
            add[1, 6](tensor, 1)


def test_streams(device):
    add, streams = kernel(ADD, device), [nbcuda.Stream(device) for _ in range(2)]
    held = [nbcuda.to_device(np.zeros(4, np.float32), device) for _ in streams]
    for _ in range(100):
        for x, stream in zip(held, streams, strict=True):
            add[1, 4, 0, stream](x, 1)
    streams[0].synchronize()
    nbcuda.synchronize(device)
    assert_array_equal(held, [100 * np.arange(4)] * 2)
    add[1, 4, 0, streams[0]](host := np.zeros(4, np.float32), 1)
    assert host.tolist() == [0, 1, 2, 3]
    for wrong in 256, "stream", host:
        with pytest.raises(nbcuda.LaunchError, match=r"must be an nbcuda\.Stream"):
            add[1, 4, 0, wrong]


def test_copies_are_timed_apart(device):
    add, x = kernel(ADD, device)[1, 4], np.zeros(4, np.float32)
    copied, held = add.time(x, 1), add.time(nbcuda.to_device(x, device), 1)
    assert copied.copy_in > 0 and copied.copy_out > 0 and "copies" in repr(copied)
    assert held.copy_in == held.copy_out == 0 and "copies" not in repr(held)
    assert add.time(x, 1, flush=True).is_flushed == (device == "gpu")
