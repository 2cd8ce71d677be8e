"""No wrong launch wins and no right one is rejected, whatever the outputs held at the start.

A launch is right if, from fresh data, it gives what NumPy does.
"""

import functools
from dataclasses import dataclass

import numpy as np
import pytest

import nbcuda
from nbcuda.hardware import find_gpu
from nbcuda.notebook.explorer.exploration import AUTO, BLOCK, GRID, Exploration
from nbcuda.tuning.problems.problem import Problem
from nbcuda.tuning.problems.space import Rules

pytestmark = [pytest.mark.end_to_end, pytest.mark.filterwarnings("ignore::UserWarning")]
N, ROOM = 960, 1200  # The arrays are longer than the problem, so a missing guard does not fault.
SEED = 0
BLOCKS = [32, 64, 256]
RIGHT, NO_STORE, HALF_THE_RANGE, NO_GUARD, WRONG_TILE = MUTATIONS = range(5)
SOURCE = """
#define MUTATION %d
#define KERNEL(name, X, Y, store) __global__ void name(X* x, Y* y, int n) {  \\
  int t = threadIdx.x, i = blockIdx.x * (MUTATION == 4 ? 64 : blockDim.x) + t;  \\
  if (MUTATION == 1 || (MUTATION == 4 && t >= 64)) return;  \\
  if (MUTATION == 3 || i < (MUTATION == 2 ? n / 2 : n)) { store; }  \\
}
__device__ int largest;
KERNEL(scale, float, float, y[i] = 2 * x[i])
KERNEL(bump, float, float, y[i]++)
KERNEL(total, float, float, atomicAdd(y, x[i]))
KERNEL(relu, float, float, if (y[i] < 0) y[i] = 0)
KERNEL(even, float, int, y[i] &= ~1)
KERNEL(peak, int, int, atomicMax(&largest, x[i]))
KERNEL(inside, float, float, if (i > 0 && i != n - 1) y[i] = x[i - 1] + x[i + 1])
KERNEL(masked, float, float, if (x[i] > 5) y[i] = x[i])
"""
INDEX = np.arange(ROOM)
IN_RANGE = INDEX < N
ANSWERS = {
    "scale": lambda x, y: np.where(IN_RANGE, 2 * x, y),
    "bump": lambda x, y: y + IN_RANGE,
    "total": lambda x, y: y + (INDEX == 0) * x[:N].sum(),
    "relu": lambda x, y: np.where(IN_RANGE, np.maximum(y, 0), y),
    "even": lambda x, y: np.where(IN_RANGE, y & ~1, y),
    "peak": lambda x, y: np.maximum(y, x[:N].max()),
    "inside": lambda x, y: np.where(
        (INDEX > 0) & (INDEX < N - 1), np.roll(x, 1) + np.roll(x, -1), y
    ),
    "masked": lambda x, y: np.where(IN_RANGE & (x > 5), x, y),
}


@functools.cache
def module(mutation):
    return nbcuda.compile(SOURCE % mutation)


@dataclass
class Case:
    name: str
    rng: np.random.Generator

    def __post_init__(self):
        self.output = "largest" if self.name == "peak" else "y"
        self.dtype = np.int32 if self.name in ("even", "peak") else np.float32
        self.x = self.rng.integers(1, 10, ROOM).astype(np.float32)
        if self.name == "peak":
            self.x = np.arange(ROOM, dtype=np.int32) + 100

    def noise(self):
        return self.rng.integers(-99, 99, () if self.name == "peak" else ROOM).astype(self.dtype)

    def answer(self, start):
        return np.asarray(ANSWERS[self.name](self.x, start), self.dtype)

    def start(self, fill):
        zeros = np.zeros_like(noise := self.noise())
        if self.name in ("relu", "even"):  # An overrun would change nothing in zeros.
            zeros[N:] = noise[N:]
        starts = {"zeros": zeros, "noise": noise, "answer": self.answer(zeros)}
        return starts.get(fill, self.answer(noise))

    def call(self, mutation, start):
        """The kernel and its arguments."""
        compiled = module(mutation)
        if self.name == "peak":
            compiled.set("largest", start)
        y = np.zeros(1, np.int32) if self.name == "peak" else start.copy()
        return compiled[self.name], self.x, y, N

    def is_right(self, mutation, block):
        kernel, x, y, n = self.call(mutation, start := self.noise())
        if mutation == WRONG_TILE and block < 64:  # It skips elements, and may overrun the arrays.
            return False
        kernel.over(N, block)(x, y, n)
        got = module(mutation).get("largest") if self.name == "peak" else y
        return np.array_equal(got, self.answer(start))

    def expected(self, form, start):
        answer = self.answer(start)
        return {
            "none": None,
            "array": answer,
            "dict": {self.output: answer},
            "list": [None, answer, None] if self.output == "y" else {self.output: answer},
            "function": lambda **arrays: np.array_equal(arrays[self.output], answer),
        }[form]


FILLS = ["zeros", "answer", "noise", "answer on noise"]
# All the mutants of these kernels write the same element, so only expected= tells them apart.
GATHERERS = ["total", "peak"]
FORMS = ["array", "dict", "list", "function"]


def cases(name):
    rng = np.random.default_rng([SEED, list(ANSWERS).index(name)])
    case = Case(name, rng)
    truth = {(m, b): case.is_right(m, b) for m in MUTATIONS for b in BLOCKS}
    assert all(truth[RIGHT, block] for block in BLOCKS)
    assert [truth[WRONG_TILE, block] for block in BLOCKS] == [False, True, False]
    assert not any(truth[m, b] for m in (NO_STORE, HALF_THE_RANGE) for b in BLOCKS)
    forms = [form for form in FORMS if (form, name) != ("array", "peak")]
    return case, truth, rng, forms


def verdicts(tuning, mutation=None):
    return {(t.defines.get("MUTATION", mutation), t.block.x): not t.error for t in tuning.trials}


@pytest.mark.parametrize("name", ANSWERS)
def test_the_tuner_passes_just_the_right_mutants(name):
    case, truth, rng, forms = cases(name)
    for fill in FILLS:
        for form in ("none", rng.choice(forms)):
            start = case.start(fill)
            tuning = nbcuda.tune(
                *case.call(RIGHT, start),
                size=N,
                blocks=list(rng.permutation(BLOCKS)),
                defines={"MUTATION": list(rng.permutation(MUTATIONS))},
                expected=case.expected(form, start),
            )
            if form == "none" and name in GATHERERS:
                assert not tuning.best and "nothing says which" in tuning.notes[0], (fill, tuning)
                continue
            assert verdicts(tuning) == truth, (fill, form, tuning.trials)
            assert truth[tuning.best.defines["MUTATION"], tuning.best.block.x]


@pytest.mark.parametrize("name", ANSWERS)
def test_a_mutant_with_no_right_kernel_beside_it_does_not_win(name):
    case, truth, rng, forms = cases(name)
    for fill in FILLS:
        for mutation in (NO_STORE, HALF_THE_RANGE, NO_GUARD, WRONG_TILE):
            start, form = case.start(fill), rng.choice(forms)
            tuning = nbcuda.tune(
                *case.call(mutation, start),
                size=N,
                blocks=list(rng.permutation(BLOCKS)),
                expected=case.expected(form, start),
            )
            right = {key: value for key, value in truth.items() if key[0] == mutation}
            assert verdicts(tuning, mutation) == right, (fill, form, mutation, tuning.trials)


@pytest.mark.parametrize("name", ["scale", "relu", "peak", "masked"])
def test_with_nothing_expected_a_right_launch_wins_or_none_does(name):
    case, truth, rng, _ = cases(name)
    for fill in FILLS:
        for mutation in (NO_STORE, NO_GUARD, WRONG_TILE):
            blocks = list(rng.permutation(BLOCKS))
            tuning = nbcuda.tune(*case.call(mutation, case.start(fill)), size=N, blocks=blocks)
            assert all(truth[mutation, t.block.x] for t in tuning.ranked), (fill, mutation, tuning)
            assert tuning.best or mutation == NO_STORE or "nothing says which" in repr(tuning)


@pytest.mark.parametrize("name", ["scale", "even", "inside"])
def test_the_explorer_passes_just_the_right_mutants(name):
    case, truth, rng, forms = cases(name)
    for fill, form in zip(FILLS, rng.permutation(["none", "none", *forms[:2]]), strict=True):
        start, blocks = case.start(fill), [int(block) for block in rng.permutation(BLOCKS)]
        kernel, *args = case.call(WRONG_TILE, start)
        problem = Problem.of(kernel, kernel, tuple(args), case.expected(form, start), None, 60)
        exploration = Exploration([problem], Rules(N), blocks[0], {}, {})
        exploration.begin(kernel, {})
        for block in blocks:
            choice = dict(zip(BLOCK, (block, 1, 1), strict=True)) | dict.fromkeys(GRID, AUTO)
            (point,) = exploration.take(choice, find_gpu("T4"))
            assert (not point.error) == truth[WRONG_TILE, block], (fill, form, blocks, point)
        assert exploration.fastest(choice, find_gpu("T4"), 0)[1].block.x == 64
