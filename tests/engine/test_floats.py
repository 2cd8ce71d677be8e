"""Floating-point instructions against NumPy and exact fractions, and the math library."""

import math
from fractions import Fraction

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import nbcuda
from tests.engine.instructions import Instructions, dtype, operands

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


def flush(x):
    return np.where(np.abs(x) < np.finfo(x.dtype).tiny, np.copysign(0, x), x).astype(x.dtype)


def to_integer(round, low, high, for_nan):
    def convert(x):
        return for_nan if x != x else int(min(max(float(round(x)), low), high))

    return lambda column: [convert(x) for x in column]


def minimum(a, b):
    return np.where(
        (a == 0) & (b == 0), np.where(np.signbit(a), a, b), np.where(np.isnan(a) | (b < a), b, a)
    )


F1, F2, D1, D2 = ("f32",), ("f32",) * 2, ("f64",), ("f64",) * 2
EXACT = {
    ("add.f32", "f32", F2): np.add,
    ("mul.ftz.f32", "f32", F2): lambda a, b: flush(flush(a) * flush(b)),
    ("add.sat.f32", "f32", F2): lambda a, b: np.where(a + b > 0, np.minimum(a + b, 1), 0),
    ("div.rn.f64", "f64", D2): np.divide,
    ("sqrt.rn.f32", "f32", F1): np.sqrt,
    ("rcp.rn.f64", "f64", D1): np.reciprocal,
    ("min.f32", "f32", F2): minimum,
    ("max.f64", "f64", D2): lambda a, b: -minimum(-a, -b),
    ("copysign.f32", "f32", F2): lambda a, b: np.copysign(b, a),
    ("set.ltu.f32.f32", "f32", F2): lambda a, b: ~(a >= b),
    ("set.ne.f32.f64", "f32", D2): lambda a, b: (a < b) | (a > b),
    ("cvt.rni.f32.f32", "f32", F1): np.rint,
    ("cvt.rmi.f64.f64", "f64", D1): np.floor,
    ("cvt.rn.f32.f64", "f32", D1): lambda a: a,
    ("cvt.rn.f32.u64", "f32", ("u64",)): lambda a: a,
    ("cvt.rzi.s32.f32", "s32", F1): to_integer(np.trunc, -(2**31), 2**31 - 1, 0),
    ("cvt.rpi.u32.f32", "u32", F1): to_integer(np.ceil, 0, 2**32 - 1, 0),
    ("cvt.rni.s32.f64", "s32", D1): to_integer(np.rint, -(2**31), 2**31 - 1, -(2**31)),
    ("cvt.rmi.s64.f32", "s64", F1): to_integer(np.floor, -(2**63), 2**63 - 1, -(2**63)),
    ("cvt.rzi.u64.f64", "u64", D1): to_integer(np.trunc, 0, 2**64 - 1, 2**63),
}
ROUNDED = {
    ("fma.rm.f32", "f32", ("f32",) * 3): lambda a, b, c: a * b + c,
    ("fma.rp.f64", "f64", ("f64",) * 3): lambda a, b, c: a * b + c,
    ("add.rz.f32", "f32", F2): lambda a, b: a + b,
    ("mul.rp.f32", "f32", F2): lambda a, b: a * b,
    ("div.rm.f64", "f64", D2): lambda a, b: a / b,
    ("cvt.rz.f32.f64", "f32", D1): lambda a: a,
    ("cvt.rp.f32.s32", "f32", ("s32",)): lambda a: a,
    ("cvt.rm.f64.u64", "f64", ("u64",)): lambda a: a,
}
EX2 = ("ex2.approx.f32", "f32", F1)


@pytest.fixture(scope="module")
def instructions(device):
    return Instructions([*EXACT, *ROUNDED, EX2], device)


@pytest.mark.parametrize("case", EXACT, ids=lambda case: case[0])
def test_exact(instructions, case):
    columns = operands(case[2])
    expected = np.array(EXACT[case](*columns), dtype(case[1]))
    for result in instructions.run(case, columns):
        assert_array_equal(result, expected)
        assert_array_equal(np.signbit(result[result == 0]), np.signbit(expected[result == 0]))


@pytest.mark.parametrize("case", ROUNDED, ids=lambda case: case[0])
def test_directed_rounding(instructions, case):
    columns, checked = operands(case[2]), 0
    results = instructions.run(case, columns)
    assert_array_equal(*results)
    for *inputs, result in zip(*(c.tolist() for c in columns), results[0], strict=True):
        if all(x and math.isfinite(x) for x in inputs) and abs(result) < np.finfo(result).max:
            exact = ROUNDED[case](*map(Fraction, inputs))
            down = ".rm" in case[0] or (".rz" in case[0] and exact > 0)
            beyond = np.nextafter(result, type(result)(np.inf if down else -np.inf))
            low, high = sorted(Fraction(float(x)) for x in (result, beyond))
            assert low <= exact < high if down else low < exact <= high, inputs
            checked += 1
    assert checked > 500


@pytest.mark.parametrize("c", [12582913, -12582913, 1, -1, 2.0**-120])
def test_an_fma_that_stays_near_its_addend_is_rounded_down(instructions, c):
    """Some products are exact, some are zero, and some are too small to be floats."""
    rng = np.random.default_rng(0)
    a = rng.choice([0, 2.0**-149, 2.0**-100, 0.125, 1 / 7, 1e-5], 900) * rng.choice([1, -1], 900)
    b = c * rng.choice([1, 2.0**-24, 2.0**-60, *rng.random(9)], 900)
    columns = [*np.float32([a, b, np.full(900, c)])]
    results = instructions.run(("fma.rm.f32", "f32", ("f32",) * 3), columns)
    assert_array_equal(*results)
    for *inputs, result in zip(*columns, results[0], strict=True):
        a, b, c = (Fraction(float(x)) for x in inputs)
        assert float(result) <= a * b + c < float(np.nextafter(result, np.float32(np.inf))), inputs


def test_power_of_two_is_within_two_ulp(instructions):
    x = np.concatenate([*operands(F1), np.linspace(-155, 130, 5001, dtype=np.float32)])
    expected = np.exp2(x.astype(float)).astype(np.float32)
    for result in instructions.run(EX2, [x]):
        assert_allclose(result, expected, rtol=2**-22, atol=2**-148)


def test_a_power_of_two_does_not_depend_on_the_other_lanes(instructions):
    x = np.linspace(-124, 124, 999, dtype=np.float32)
    x[::16] = np.nan
    assert_array_equal(*instructions.run(EX2, [x]))


# Each case has an expression of x, NumPy's equivalent, and the range of x.
LIBRARY = [
    ("sin(x) + 2", lambda x: np.sin(x) + 2, (-1e9, 1e9)),
    ("tan(x)", np.tan, (-1.5, 1.5)),
    ("exp(x)", np.exp, (-80, 80)),
    ("log(x)", np.log, (2, 1e20)),
    ("log1p(x)", np.log1p, (-0.9, 0.9)),
    ("pow(x, x / 8)", lambda x: x ** (x / 8), (0.1, 50)),
    ("atan2(x, T(3))", lambda x: np.arctan2(x, 3), (-50, 50)),
    ("acos(x)", np.arccos, (-1, 1)),
    ("tanh(x)", np.tanh, (-10, 10)),
    ("cbrt(x)", np.cbrt, (-1e6, 1e6)),
    ("rsqrt(x)", lambda x: x**-0.5, (1e-3, 1e6)),
    ("hypot(x, T(2))", lambda x: np.hypot(x, 2), (-9, 9)),
    ("fmod(x, T(1.25))", lambda x: np.fmod(x, 1.25), (-1e5, 1e5)),
    ("erf(x)", np.vectorize(math.erf), (-4, 4)),
    ("tgamma(x)", np.vectorize(math.gamma), (0.1, 30)),
    ("round(x)", lambda x: np.trunc(x + np.copysign(0.5, x)), (-99, 99)),
]


@pytest.mark.parametrize(("name", "kind"), [("float", np.float32), ("double", np.float64)])
def test_math_library(device, name, kind):
    cases = "".join(f"case {n}: x = {text}; break;" for n, (text, _, _) in enumerate(LIBRARY))
    source = f"""using T = {name};
    __global__ void k(T* values) {{
      T& x = values[blockIdx.x * blockDim.x + threadIdx.x];
      switch (threadIdx.x) {{ {cases} }}
    }}"""
    rng = np.random.default_rng(3)
    inputs = np.stack([rng.uniform(*span, 500) for _, _, span in LIBRARY], 1).astype(kind)
    results = inputs.copy()
    nbcuda.compile(source, device=device)["k"][results.shape](results)
    for (text, reference, _), x, y in zip(LIBRARY, inputs.T, results.T, strict=True):
        assert_allclose(y, reference(x.astype(float)), rtol=10 * np.finfo(kind).eps, err_msg=text)


def test_fast_math(device):
    source = """__global__ void k(float* v) {
      float x = v[threadIdx.x];
      v[threadIdx.x] = sinf(x) * cosf(x) + logf(x) / sqrtf(x) + powf(x, 1.5f) + tanhf(x);
    }"""
    x = np.linspace(0.1, 3, 100, dtype=np.float32)
    expected = np.sin(x) * np.cos(x) + np.log(x) / np.sqrt(x) + x**1.5 + np.tanh(x)
    nbcuda.compile(source, flags="--use_fast_math", device=device)["k"][1, 100](x)
    assert_allclose(x, expected, atol=2e-3)
