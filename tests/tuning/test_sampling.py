"""Launches that are too large to run whole are checked on sampled blocks, or on smaller inputs."""

import functools
import json
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import cloudpickle
import numpy as np
import pytest

import nbcuda
from nbcuda.kernels.kernel import Kernel
from nbcuda.tuning.evaluator import Evaluator
from nbcuda.tuning.problems.problem import Problem
from nbcuda.tuning.problems.space import Rules
from nbcuda.tuning.verdicts import scope
from nbcuda.tuning.verdicts.evidence import is_nonzero
from nbcuda.tuning.verdicts.runner import Runner
from tests.tuning import test_mutants
from tests.tuning.kernels import errors

pytestmark = pytest.mark.end_to_end
N, K = 192, 24
SOURCE = """
#include <mma.h>
using namespace nvcuda;
constexpr int K = 24;
__device__ float dot(const float* a, const float* b, int x, int y, int n, int from = 0, int to = K) {
  float sum = 0;
  for (int k = from; k < to; k++) sum += a[y * K + k] * b[k * n + x];
  return sum;
}
#define PRODUCT(name) __global__ void name(const float* a, const float* b, float* c, int n)
#define XY int x = blockIdx.x * blockDim.x + threadIdx.x, y = blockIdx.y * blockDim.y + threadIdx.y
PRODUCT(product) { XY; if (x < n && y < n) c[y * n + x] = dot(a, b, x, y, n); }
PRODUCT(unguarded) { XY; c[y * n + x] = dot(a, b, x, y, n); }
PRODUCT(fixed) {
  int x = blockIdx.x * 16 + threadIdx.x, y = blockIdx.y * 16 + threadIdx.y;
  if (x < n && y < n) c[y * n + x] = dot(a, b, x, y, n);
}
PRODUCT(swapping) {  // Each shape of block takes the tiles in another order.
  XY;
  if (blockDim.x == 8) x = n - 1 - x;
  if (blockDim.x == 32) { int t = x; x = y; y = t; }
  c[y * n + x] = dot(a, b, x, y, n);
}
PRODUCT(split) {  // Blocks far apart in the grid add to the same elements.
  XY;
  int parts = gridDim.z, z = blockIdx.z;
  atomicAdd(c + y * n + x, dot(a, b, x, y, n, K * z / parts, K * (z + 1) / parts));
}
PRODUCT(adding) { XY; for (int k = 0; k < n / 8; k++) c[y * n + x] += a[y * K + k] * b[k * n + x]; }
PRODUCT(holed) {  // One block, which no sample holds, skips a row.
  XY;
  if (!(blockDim.x == 8 && blockIdx.x == 17 && y == 42)) c[y * n + x] += dot(a, b, x, y, n);
}
PRODUCT(rewriting) {  // One shape stores the old value where the others store nothing.
  XY;
  float kept = x != 130 || y != 41, sum = dot(a, b, x, y, n);
  if (kept || blockDim.x == 8) c[y * n + x] += kept * sum;
}
PRODUCT(dropping) { XY; c[y * n + x] = dot(a, b, x, y, n, 0, K - (threadIdx.y == 20)); }
__device__ int tickets;
PRODUCT(ticketed) {
  __shared__ int tile;
  if (!threadIdx.x && !threadIdx.y) tile = atomicAdd(&tickets, 1);
  __syncthreads();
  int x = tile % gridDim.x * blockDim.x + threadIdx.x, y = tile / gridDim.x * blockDim.y + threadIdx.y;
  c[y * n + x] = dot(a, b, x, y, n);
}

#define STORES(name) __global__ void name(const int* in, char* out, int n)
#define I int i = blockIdx.x * blockDim.x + threadIdx.x
STORES(bytes) { I; if (i % 3) out[2 * i + 1] = 1 + (sinf(in[i]) > 2); }
STORES(vectors) { I; if (i < n - 20) ((int4*)out)[i ^ 5] = make_int4(-1, -1, -1, -1); }
STORES(scatter) { I; if (in[i] & 1) ((short*)out)[in[i]] = -1; }
STORES(triangle) { I; for (int j = 0; j < i % 7; j++) { if (j == 4 && i & 8) break; out[8 * i + j] = 1; } }
STORES(strided) { for (I; i < 3 * n; i += gridDim.x * blockDim.x) atomicOr((int*)out + i, -1); }
STORES(cases) { I; switch (in[i] % 5) { case 0: out[i] = 1; case 3: out[n + i] = 2; break; case 4: return; } out[3 * n + i] = 3; }
STORES(shuffled) { I; out[__shfl_xor_sync(~0u, in[i], 3)] = 1; }
STORES(fragments) {
  wmma::fragment<wmma::accumulator, 16, 16, 16, int> tile;
  wmma::fill_fragment(tile, -1);
  if (blockIdx.x < 2) wmma::store_matrix_sync((int*)out + 24 * blockIdx.x, tile, 48, wmma::mem_row_major);
}
STORES(through_shared) { __shared__ int s[32]; I; s[threadIdx.x] = in[i]; __syncthreads(); out[s[31 - threadIdx.x]] = 1; }
STORES(appending) { out[4 + atomicAdd((int*)out, 1)] = 1; }
STORES(chasing) { I; if (out[i + 1]) out[i] = 1; }
__device__ __noinline__ void put(char* at) { *at = 1; }
STORES(calling) { I; out[i] = 1; put(out + n + i); }
"""
RNG = np.random.default_rng(0)
A, B = RNG.standard_normal((N, K), np.float32), RNG.standard_normal((K, N), np.float32)
ANSWER, START = A @ B, RNG.standard_normal((N, N), np.float32)
SQUARES = [(16, 16), (8, 8), (32, 32)]


@functools.cache
def module():
    return nbcuda.compile(SOURCE)


@pytest.fixture(autouse=True)
def all_launches_are_large(monkeypatch):
    monkeypatch.setattr(scope, "MOST_RUN_WHOLE", 0)


def tune(name, c=0 * START, **options):
    options = {"size": (N, N), "blocks": SQUARES, "gpu": "T4"} | options
    return nbcuda.tune(module()[name], A, B, c, N, **options)


def footprint(name):
    kernel, n = module()[name], 256
    args = np.random.default_rng(1).permutation(n).astype(np.int32), np.zeros(16 * n, np.int8), n
    runner = Runner(Problem.of(kernel, kernel, args, None, None, 60))
    with runner.sampled(Rules(n).setting(nbcuda.Block(32), {})) as launch:
        return launch and launch.footprint({}).stored["out"], kernel.over(n, 32), args


@pytest.mark.parametrize(
    "name", ["bytes", "vectors", "scatter", "triangle", "strided", "cases", "shuffled", "fragments"]
)
def test_the_slice_marks_the_bytes_that_the_kernel_stores(name):
    stored, launch, args = footprint(name)
    real = launch.preview(*args)["out"] != 0
    assert 0 < real.sum() < real.size
    assert np.array_equal(is_nonzero(stored), real)


@pytest.mark.parametrize("name", ["through_shared", "appending", "chasing", "calling"])
def test_a_kernel_whose_stores_depend_on_its_own_work_has_no_slice(name):
    assert footprint(name)[0] is None


@pytest.mark.parametrize("expected", [None, ANSWER, lambda a, b: a @ b])
def test_no_launch_runs_whole_and_each_trial_says_so(expected, monkeypatch):
    monkeypatch.setattr(Kernel, "run", lambda *_, **__: pytest.fail("a launch ran whole"))
    tuning = tune("product", blocks=[*SQUARES, (20, 5)], expected=expected)
    assert errors(tuning) == [None] * 4
    assert set(tuning.to_dataframe().checked_on) == {"sampled blocks"}
    assert "checked on sampled blocks" in repr(tuning.best)
    assert "Outputs were checked on sampled blocks" in repr(tuning)


def test_a_small_launch_or_a_measured_one_is_checked_whole(monkeypatch):
    tunings = [tune("product", gpu=None), tune("product", check_on="all")]
    monkeypatch.undo()
    for tuning in [*tunings, tune("product")]:
        assert {trial.checked_on for trial in tuning.trials} == {"all"}
        assert "checked" not in repr(tuning)


@pytest.mark.parametrize("has_expected", [False, True])
@pytest.mark.parametrize(
    ("name", "start", "answer", "options", "wrong"),
    [
        ("swapping", START, ANSWER, {}, []),
        ("fixed", START, ANSWER, {}, [1, 2]),
        ("fixed", ANSWER, ANSWER, {}, [1, 2]),
        ("product", START, ANSWER, {"blocks": [(16, 16)], "grids": [(12, 12), (12, 11)]}, [1]),
        ("split", START, START + ANSWER, {"blocks": [(16, 16)], "grids": [(12, 12, 1), (12, 12, 4)]}, []),
        ("adding", START, START + ANSWER, {}, []),
        ("holed", START, START + ANSWER, {}, [1]),
        ("rewriting", START, START + ANSWER * (np.arange(N * N) != 41 * N + 130).reshape(N, N), {}, []),
    ],
)  # fmt: skip
def test_right_launches_pass_and_wrong_ones_fail(name, start, answer, options, wrong, has_expected):
    tuning = tune(name, start, expected=answer if has_expected else None, **options)
    assert [n for n, trial in enumerate(tuning.trials) if trial.error] == wrong
    assert {trial.checked_on for trial in tuning.trials} == {"sampled blocks"}


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize(
    "name",
    [
        name if name in ("inside", "even") else pytest.param(name, marks=pytest.mark.slow)
        for name in test_mutants.ANSWERS
    ],
)
def test_a_sample_gives_the_mutants_the_verdicts_that_whole_runs_do(name, monkeypatch):
    monkeypatch.setattr(nbcuda, "tune", functools.partial(nbcuda.tune, gpu="A100"))
    test_mutants.test_the_tuner_passes_just_the_right_mutants(name)
    test_mutants.test_a_mutant_with_no_right_kernel_beside_it_does_not_win(name)


def test_wrong_values_are_found_and_quoted_truly():
    error = tune("dropping", expected=ANSWER).trials[2].error
    y, x = map(int, error[2 : error.index("]")].split(","))
    assert y % 32 == 20
    assert float(error.split()[3].rstrip(",")) == pytest.approx(A[y, :-1] @ B[:-1, x], abs=1e-4)


@pytest.mark.parametrize("check_on", [None, "smaller"])
def test_a_first_setting_that_cannot_launch_only_fails(check_on):
    options = {"blocks": [(16, 16)], "grids": [(0, 1), (12, 12)], "size": None}
    given = check_on and smaller(grids=[(4, 4), (4, 4)], size=None)
    assert errors(tune("product", check_on=given, **options)) == ["constraints", None]
    too_large = tune("product", blocks=[(64, 64), (16, 8)], check_on=check_on and smaller())
    assert errors(too_large) == ["constraints", None]


def test_a_store_out_of_bounds_is_the_kernels_own_fault():
    trial = tune("unguarded", blocks=[(16, 16), (16, 10)]).trials[1]
    assert trial.failure == "runtime" and "out-of-bounds" in trial.error


@pytest.mark.parametrize(
    ("name", "expected", "reason"),
    [
        ("ticketed", ANSWER, "where this kernel stores"),
        ("product", lambda c: np.allclose(c, ANSWER, atol=1e-4), "may need the whole output"),
    ],
)
def test_what_no_sample_can_check_runs_whole_with_a_warning(name, expected, reason):
    with pytest.warns(UserWarning, match=f"{reason}.*check_on="):
        tuning = tune(name, expected=expected)
    assert [(trial.error, trial.checked_on) for trial in tuning.trials] == [(None, "all")] * 3


def test_a_results_file_keeps_the_scope_and_a_wider_check_does_not_trust_it(tmp_path):
    file = tmp_path / "trials.json"
    tune("product", results=file)
    assert {trial.checked_on for trial in nbcuda.Tuning.load(file).trials} == {"sampled blocks"}
    rows = json.loads(file.read_text())["results"]
    tune("product", results=file)
    assert json.loads(file.read_text())["results"] == rows
    again = tune("product", results=file, check_on="all")
    assert [(trial.is_resumed, trial.checked_on) for trial in again.trials] == [(True, "all")] * 3


def test_a_saved_file_opens_with_its_scope_and_band_and_an_older_one_without():
    folder = Path(__file__).parent
    right, wrong = nbcuda.Tuning.load(folder / "version-2-sampled.json").trials
    assert right.low < right.seconds < right.high and wrong.failure == "correctness"
    assert right.checked_on == wrong.checked_on == "sampled blocks"
    for name in "version-1.json", "version-2.json":
        trials = nbcuda.Tuning.load(folder / name).trials
        assert {(trial.checked_on, trial.low) for trial in trials} == {("all", None)}


def smaller(n=64, **others):
    args = A[:n], np.ascontiguousarray(B[:, :n]), np.zeros((n, n), np.float32), n
    return {"args": args, "size": (n, n)} | others


@pytest.mark.parametrize("name", ["ticketed", "fixed"])
def test_smaller_inputs_get_the_verdicts_and_the_real_ones_the_times(name, monkeypatch):
    grids, run = [], Kernel.run

    def spy(self, launch, *args, **keywords):
        grids.append(launch.grid)
        return run(self, launch, *args, **keywords)

    monkeypatch.setattr(Kernel, "run", spy)
    tuning = tune(name, check_on=smaller(expected=ANSWER[:64, :64]))
    assert max(grid.x for grid in grids) <= 9
    assert errors(tuning) == [None, *[None if name == "ticketed" else "correctness"] * 2]
    assert all(t.error.startswith("with the smaller inputs, c[") for t in tuning.trials if t.error)
    direct = module()[name][(12, 12), (16, 16)].estimate(A, B, START, N, gpu="T4")
    assert (tuning.trials[0].grid, tuning.trials[0].seconds) == (
        nbcuda.Grid(12, 12),
        direct.seconds,
    )
    assert "checked on smaller inputs" in repr(tuning.best)


def test_a_grid_that_covers_only_the_smaller_inputs_does_not_pass():
    tuning = tune("product", blocks=[(16, 16)], grids=[(12, 12), (4, 4)], check_on=smaller())
    assert errors(tuning) == [None, "correctness"]
    assert "covers only 64 of 192" in tuning.trials[1].error


def test_smaller_inputs_by_name_with_their_own_grids_and_a_function():
    given = dict(zip("abcn", smaller()["args"], strict=True))
    options = {"blocks": [(16, 16)], "grids": [(12, 12), (12, 6)], "size": None}
    check_on = {"args": given, "grids": [(4, 4), (4, 2)]}
    with ThreadPoolExecutor(2) as pool:
        tuning = tune(
            "unguarded", expected=lambda a, b: a @ b, check_on=check_on, executor=pool, **options
        )
    assert errors(tuning) == [None, "correctness"]


def test_a_worker_gives_the_same_verdicts_from_a_pickle(monkeypatch):
    attempt = Evaluator.attempt

    def in_a_worker(self, task):
        sent = cloudpickle.dumps((self.problem, self.reference))
        return attempt(Evaluator(*cloudpickle.loads(sent)), task)

    monkeypatch.setattr(Evaluator, "attempt", in_a_worker)
    for check_on in None, smaller():
        assert errors(tune("fixed", check_on=check_on)) == [None, "correctness", "correctness"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"check_on": (A, B)}, 'must be "all", or the smaller inputs'),
        ({"check_on": "everything"}, 'must be "all"'),
        ({"check_on": smaller(sizes=3)}, "no 'sizes'"),
        ({"check_on": {"args": smaller()["args"]}}, "needs the smaller problem's size"),
        ({"check_on": smaller(args=(A, B))}, "in check_on, "),
        ({"check_on": smaller(grids=[1])}, "one grid for each"),
        ({"check_on": smaller(), "expected": ANSWER}, "inside check_on"),
        ({"expected": {"d": ANSWER}}, "expected names `d`"),
    ],
)
def test_bad_options_are_refused(options, message):
    with pytest.raises(nbcuda.LaunchError, match=message):
        tune("product", **options)
