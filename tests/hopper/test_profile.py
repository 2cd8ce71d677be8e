"""The profiler, the estimate and the tuner take Hopper's kernels."""

import ml_dtypes
import numpy as np
import pytest

import nbcuda
from tests.hopper import test_clusters, test_instructions, test_libcudacxx
from tests.hopper.support import compile_hopper, run_clean
from tests.support import ROOT

N, STAGES_BYTES = 256, 3 * 2 * 128 * 64 * 2
FACTORS = np.random.default_rng(0).integers(-4, 5, (2, N, N)).astype(np.float32)


def pipelined_product(device):
    module = nbcuda.compile(ROOT / "benchmarks/hopper.cu", flags="-arch=sm_90a", device=device)
    arrays = (nbcuda.to_device(x.astype(ml_dtypes.bfloat16), device) for x in FACTORS)
    maps = [nbcuda.TensorMap(x, (128, 64), swizzle=128) for x in arrays]
    return module["by_wgmma"][(2, 2), 384, STAGES_BYTES], *maps, np.zeros((N, N), np.float32), N


def test_a_pipelined_product_is_right_and_clean(hopper):
    run_clean(*(call := pipelined_product(hopper)))
    np.testing.assert_array_equal(call[3], FACTORS[0] @ FACTORS[1].T)


def test_a_profile_counts_the_copies_and_the_products():
    launch, *arguments = pipelined_product("cpu")
    profile, copied = launch.profile(*arguments, gpu="H100"), 4 * 2 * 128 * N * 2
    assert profile.metrics["global_load_sectors"] == copied / 32
    assert profile.metrics["shared_store_wavefronts"] == copied / 128
    assert profile.metrics["flops"] == 2 * N**3
    assert profile.estimate.unchecked == ("tensor cores", "bulk copies")
    # Each of four SMs makes a quarter of the products, at the data sheet's 2,048 FMAs a cycle.
    cycles = profile.estimate.breakdown["tensor"] * profile.estimate.clock_mhz * 1e6
    assert cycles == pytest.approx(N**3 / 4 / 2048)


def test_stmatrix_is_a_store_to_shared_memory():
    launch = compile_hopper(test_instructions.SOURCE)["rows"][1, 32]
    totals = launch.profile(np.zeros(128, np.uint32), np.zeros(448, np.uint16), gpu="H100").metrics
    assert (totals["shared_store_requests"], totals["shared_store_wavefronts"]) == (3, 7)


def test_a_sample_takes_whole_clusters():
    ring, x = compile_hopper(test_clusters.SOURCE)["ring"], np.zeros(40 * 30_000, np.int32)
    sampled = ring[30_000, 64].estimate(x, 20, gpu="H100")
    whole = ring[30_000, 64].profile(x, 20, gpu="H100").estimate
    assert sampled.blocks_run % 3 == 0 and sampled.blocks_run < whole.blocks_run / 2
    assert sampled.breakdown["issue"] == pytest.approx(whole.breakdown["issue"], rel=1e-6)


@pytest.mark.end_to_end
def test_the_tuner_checks_what_a_kernel_stores_by_tma():
    source = test_libcudacxx.SOURCE.replace("s[t / 8][t % 8]++;", "if (t < 64) s[t / 8][t % 8]++;")
    tensor = nbcuda.TensorMap(nbcuda.to_device(test_libcudacxx.X.reshape(24, 8), "cpu"), (8, 8))
    kernel = compile_hopper(source)["incremented"]
    expected = {"map": np.int32([*range(65, 129), *range(64, 192)]).reshape(24, 8)}
    options = {"grids": [1], "blocks": [64, 32, 128], "gpu": "H100", "expected": expected}
    trials = nbcuda.tune(kernel, tensor, **options).trials
    assert {trial.block.size for trial in trials if trial.error} == {32}
