"""Every pattern of addresses gives NumPy's result or a fault, and never more."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

import nbcuda
from nbcuda.engine.runtime import bindings, machine

SOURCE = """
template <class T> __global__ void copy(const T* in, T* out, const int* from, const int* to, unsigned on) {
  if (on >> threadIdx.x & 1) out[to[threadIdx.x]] = in[from[threadIdx.x]];
}
template <class T> __global__ void staged(const T* in, T* out, const int* from, const int* to, unsigned on) {
  __shared__ T left[80], right[80];
  for (int i = threadIdx.x; i < 80; i += 32) left[i] = in[i], right[i] = out[i];
  __syncthreads();
  if (on >> threadIdx.x & 1) right[to[threadIdx.x]] = left[from[threadIdx.x]];
  __syncthreads();
  for (int i = threadIdx.x; i < 80; i += 32) out[i] = right[i];
}
__global__ void neighbours(const int* in, int* out, int shift) {
  const int* p = in + threadIdx.x + shift;
  out[threadIdx.x] = p[-2] + p[0] + p[3];
}
"""
TYPES = {"char": 1, "short": 2, "int": 4, "double": 8, "int4": 16}
LANES = np.arange(32)
patterns = st.builds(
    lambda pattern, start: (pattern + start).astype(np.int32),
    st.sampled_from(
        [LANES, 0 * LANES, LANES // 16, LANES % 16, LANES % 8, 31 - LANES, LANES ^ 1, 2 * LANES]
    ).flatmap(lambda p: st.just(p) | st.just(p + LANES // 16 * 20))
    | st.permutations(range(32)).map(np.array),
    st.integers(-3, 52),
)
masks = st.sampled_from([2**32 - 1, 2**32 - 2, 0xFFFF, 0xFFFE0000, 1 << 31]) | st.integers(
    0, 2**32 - 1
)


@pytest.fixture(scope="module")
def module():
    return nbcuda.compile(SOURCE)


@pytest.mark.parametrize("name", ["copy", "staged"])
@pytest.mark.parametrize("type", TYPES)
@given(source=patterns, target=patterns, mask=masks)
def test_gather_and_scatter(module, name, type, source, target, mask):
    dtype = {"double": "f8", "int4": "4i4"}.get(type, f"i{TYPES[type]}")
    data, out = np.zeros((2, 80), dtype)
    data.flat = np.arange(1, data.size + 1)
    launch, on = module[f"{name}<{type}>"][1, 32], (mask >> LANES & 1).astype(bool)
    if not all(0 <= index < 80 for index in (*source[on], *target[on])):
        with pytest.raises(nbcuda.KernelFault, match="out-of-bounds"):
            launch(data, out, source, target, mask)
        return
    launch(data, out, source, target, mask)
    for index in range(80):  # When lanes write to one element, any of them may win.
        writers = data[source[on & (target == index)]].tolist()
        assert out[index].tolist() in (writers or [np.zeros_like(out[0]).tolist()])


@pytest.mark.parametrize("shift", range(7))
def test_accesses_that_share_a_test(module, shift):
    data, out = np.arange(39, dtype=np.int32), np.zeros(32, np.int32)
    if 2 <= shift <= 4:
        module["neighbours"][1, 32](data, out, shift)
        assert_array_equal(out, 3 * (LANES + shift) + 1)
    else:
        with pytest.raises(nbcuda.KernelFault):
            module["neighbours"][1, 32](data, out, shift)


def test_many_live_allocations_are_aligned_and_apart():
    addresses = [bindings.allocate(8) for _ in range(200_000)]
    assert all(address % 256 == 0 for address in addresses)
    assert np.diff(sorted(addresses)).min() > 1 << 20
    for address in addresses:
        bindings.free(address)
    with pytest.raises(nbcuda.DeviceError):
        bindings.translate(addresses[0], 1)


@pytest.fixture
def container(tmp_path, monkeypatch):
    monkeypatch.setattr(machine, "CGROUP", tmp_path)
    monkeypatch.delenv("NBCUDA_THREADS", raising=False)
    machine._core_quota.cache_clear()
    yield tmp_path
    machine._core_quota.cache_clear()


def test_the_containers_memory_is_the_limit(container):
    (container / "memory.max").write_text(f"{1000 << 20}\n")
    (container / "memory.current").write_text(f"{950 << 20}\n")
    (container / "memory.stat").write_text(f"anon 5\ninactive_file {100 << 20}\n")
    nbcuda.to_device(np.zeros(50 << 20, np.uint8))
    with pytest.raises(nbcuda.OutOfMemoryError, match="does not fit"):
        nbcuda.to_device(np.zeros(100 << 20, np.uint8))


def test_the_containers_cores_are_the_limit(container):
    (container / "cpu.max").write_text("50000 100000\n")
    assert machine.cores() == 1


def test_an_overrun_is_not_taken_for_a_use_of_a_large_array_that_was_there_before():
    overrun = nbcuda.compile("__global__ void k(char* x) { x[40 << 20] = 1; }")["k"][1, 1]
    for _ in range(2 * 512):  # The allocator's zones are all used, and then used again.
        bindings.free(bindings.allocate(64 << 20))
    with pytest.raises(nbcuda.KernelFault) as caught:
        overrun(np.zeros(8, np.int8))
    assert caught.value.diagnostics[0].code == "out-of-bounds"
