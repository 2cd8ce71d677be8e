"""Slices and reshapes of a DeviceArray."""

import gc
import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis.extra.numpy import array_shapes, basic_indices
from hypothesis.strategies import data

import nbcuda
from nbcuda import KernelFault, LaunchError, to_device

SOURCE = """
__global__ void bump(float* x, int at) { x[at + (int)threadIdx.x] += 100; }
__global__ void move(const float* from, float* to) { to[threadIdx.x] = from[threadIdx.x]; }
__global__ void gap(const float* a, const float* b, long* out) { *out = b - a; }
__global__ void wide(float* x, int at) { *(float4*)(x + at) = make_float4(1, 2, 3, 4); }
__global__ void typed(float4* x) { x->x = 1; }
__global__ void words(char* x, int at, int stride) { ((int*)(x + at))[threadIdx.x * stride] = threadIdx.x; }
__device__ float* kept;
__global__ void keep(float* x) { kept = x; }
__global__ void use() { *kept = -1; }
"""


@pytest.fixture(scope="module")
def on_device(device):
    return nbcuda.compile(SOURCE, device=device)


@pytest.fixture(scope="module")
def module():
    return nbcuda.compile(SOURCE)


def ramp(device="cpu"):
    return to_device(np.arange(64, dtype=np.float32), device)


@given(data())
def test_an_index_is_a_view_exactly_when_numpys_is_contiguous(data):
    shape = data.draw(array_shapes(min_dims=0, max_dims=3, min_side=0, max_side=4))
    index = data.draw(basic_indices(shape, allow_newaxis=True))
    host = np.arange(np.prod(shape, dtype=int)).reshape(shape)
    array = to_device(host)
    if not host[index].flags.c_contiguous:
        with pytest.raises(LaunchError, match="cannot be a view"):
            array[index]
        return
    np.testing.assert_array_equal(array[index].to_host(), host[index], strict=True)
    array[index] = host[index] = -1
    np.testing.assert_array_equal(array.to_host(), host)


@pytest.mark.parametrize("index", [[1, 2], np.ones(64, bool), True, 1.5, "x", (np.arange(2), 0)])
def test_an_index_that_would_copy_is_refused(index):
    with pytest.raises(LaunchError, match="takes whole numbers and slices"):
        ramp()[index]


def test_mistakes_in_an_index_or_a_shape():
    with pytest.raises(IndexError, match="index 64 is out of bounds"):
        ramp()[64]
    with pytest.raises(LaunchError, match="cannot reshape array of size 64"):
        ramp().reshape(5, -1)


def test_an_element_acts_as_its_number(device):
    array = ramp(device)
    assert (array[5] == 5, array[5] != 5, array[5] == 6, 5 in array) == (True, False, False, True)
    assert (array[5] == array[5], array[5] == array[6]) == (True, False)
    assert (bool(array[0]), bool(array[1]), array[7].item()) == (False, True, 7)
    assert (float(array[-1]), int(array[2])) == (63, 2)
    assert array in {array} and array != array.copy()


def test_a_wrong_dtype_gets_a_cure_that_a_device_array_has(module):
    array = to_device(np.arange(2.0), "cpu")
    with pytest.raises(LaunchError, match=r"convert it with \.astype\(np.float32\)"):
        module["bump"][1, 1](array, 0)
    module["bump"][1, 1](converted := array.astype(np.float32), 0)
    assert converted.to_host().tolist() == [100, 1]


def test_a_launch_on_a_view_changes_the_array(on_device, device):
    array, host = ramp(device), np.arange(64, dtype=np.float32)
    for row in array.reshape(-1, 8)[2:5]:  # The later launches may take the fast path.
        on_device["bump"][1, 3](row[1:], 0)
    host.reshape(-1, 8)[2:5, 1:4] += 100
    array[:2] = array[17:19]
    host[:2] = host[17:19]
    np.testing.assert_array_equal(array.to_host(), host)
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(array[15:20])), host[15:20])
    np.testing.assert_array_equal(on_device["bump"][1, 2].preview(array[5:7], 0)["x"], [105, 106])


def test_a_view_keeps_its_memory_alive(device):
    view = ramp(device)[8:][2:4]
    gc.collect()
    to_device(np.zeros(64, np.float32), device)
    np.testing.assert_array_equal(view.to_host(), [10, 11])


def test_views_that_overlap_keep_their_distance(on_device, device):
    array, out = ramp(device), to_device(np.zeros(1, np.int64), device)
    for start in 3, 3, 5:
        on_device["gap"][1, 1](array[1:], array[start:], out)
        assert out.to_host() == start - 1


@pytest.mark.parametrize("at, element", [(1, "x[8]"), (-1, "x[-1]")])
def test_the_engine_checks_a_views_own_bounds(module, at, element):
    view, launch = ramp()[9:17], module["bump"][1, 8]
    launch(to_device(np.zeros(8, np.float32)), 0)
    for _ in range(2):
        launch(view, 0)
    with pytest.raises(KernelFault) as fault:
        launch(view, at)
    assert element in str(fault.value)
    assert element in str(launch.sanitize(view, at))
    assert launch.sanitize(view, 0).ok


def test_the_sanitizer_sees_a_race_only_between_views_that_overlap(module):
    array, launch = ramp(), module["move"][1, 32]
    assert launch.sanitize(array[1:33], array[2:34]).diagnostics[0].code == "race"
    assert launch.sanitize(array[:32], array[32:]).ok


def test_a_view_keeps_its_alignment(module):
    view, launch = ramp()[1:], module["wide"][1, 1]
    with pytest.raises(KernelFault, match="x itself starts 4 bytes past a multiple of 16"):
        launch(view, 0)
    assert launch.sanitize(view, 0).diagnostics[0].code == "misaligned"
    assert launch.sanitize(view, 3).ok
    with pytest.raises(LaunchError, match="aligned to 16 bytes"):
        module["typed"][1, 1](view[:8])


def test_words_in_a_view_that_starts_at_an_odd_byte(module):
    view, launch = to_device(np.zeros(300, np.int8))[1:], module["words"][1, 64]
    assert launch.sanitize(view, 3, 1).ok
    assert not launch.sanitize(view, 3, 0).ok


def test_the_profiler_counts_a_misaligned_views_extra_sector(module):
    array, launch = ramp(), module["bump"][1, 32]
    sectors = [launch.profile(array[n:], 0).metrics["global_load_sectors"] for n in (0, 1, 8)]
    assert sectors == [4, 5, 4]


def test_a_kernel_can_keep_a_views_pointer(module):
    array = ramp()
    module["keep"][1, 1](array[5:7])
    gc.collect()
    module["use"][1, 1]()
    assert array[5].to_host() == -1


def test_another_library_sees_a_view_in_place():
    array = ramp()
    seen = np.from_dlpack(array.reshape(8, 8)[2:4])
    array[16] = -1
    assert seen.shape == (2, 8) and seen[0, 0] == -1
