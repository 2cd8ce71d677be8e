"""Random index arithmetic, which the engine may keep as a base and a stride, against Python's."""

import itertools
import random

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import nbcuda
from tests.support import kernel

BLOCKS = [(100, 1), (16, 3), (32, 2), (8, 5), (16, 4), (8, 8), (24, 4), (48, 2), (7, 5), (128, 1)]
COUNT = 120


def wrap(value, type):
    bits = 64 if "long" in type else 32
    value = value % 2**bits
    return value if "unsigned" in type else (value + 2 ** (bits - 1)) % 2**bits - 2 ** (bits - 1)


def expression(rng, depth):
    """As unsigned C, and as a function of the thread's x and y, the argument and the width."""
    if depth == 0:
        n = rng.choice([4, 8, 16, 32])
        return rng.choice(
            [("threadIdx.x", lambda x, y, u, w: x)] * 3
            + [("threadIdx.y", lambda x, y, u, w: y), ("u", lambda x, y, u, w: u)]
            + [("(u * blockDim.x + threadIdx.x)", lambda x, y, u, w: (u * w + x) % 2**32)]
            + [
                (
                    f"((u + threadIdx.y) * {n} + threadIdx.x)",
                    lambda x, y, u, w: ((u + y) * n + x) % 2**32,
                )
            ]
        )
    (a, f), (b, g) = expression(rng, depth - 1), expression(rng, rng.randrange(depth))
    a = f"(unsigned long){a}"
    narrow, wide = rng.choice(["int", "unsigned"]), rng.choice(["unsigned", "unsigned long"])
    n = rng.choice([1, 3, 4, 5, 7, 8, 15, 16, 31, 48])
    text, function = rng.choice(
        [
            (f"{a} + ({wide}){b}", lambda *t: f(*t) + wrap(g(*t), wide)),
            (f"{a} - ({wide}){b}", lambda *t: f(*t) - wrap(g(*t), wide)),
            (f"({narrow}){a}", lambda *t: wrap(f(*t), narrow)),
            (f"({narrow}){a} * -{n}l", lambda *t: wrap(f(*t), narrow) * -n),
            (f"{a} * {n}", lambda *t: f(*t) * n),
            (f"{a} << {n}", lambda *t: f(*t) << n),
            (f"{a} >> {n}", lambda *t: f(*t) >> n),
            (f"{a} & {n}", lambda *t: f(*t) & n),
            (f"{a} & ~{n}ul", lambda *t: f(*t) & ~n),
        ]
    )
    return f"(({wide})({text}))", lambda *t: wrap(function(*t), wide)


@pytest.mark.end_to_end
def test_random_indices():
    rng = random.Random(1)
    cases = [expression(rng, rng.randint(1, 4)) for _ in range(COUNT)]
    stores = "".join(f"out[{n} * 128] = {text};\n" for n, (text, _) in enumerate(cases))
    source = f"""__global__ void k(unsigned long* out, unsigned u) {{
      out += threadIdx.y * blockDim.x + threadIdx.x; {stores} }}"""
    indices = kernel(source)
    for width, height in BLOCKS:
        for u in (5, 2**31 - 9, 2**32 - 20):
            indices[1, (width, height)](out := np.zeros((COUNT, 128), np.uint64), u)
            for (text, f), row in zip(cases, out.tolist(), strict=True):
                expected = [f(x, y, u, width) for y in range(height) for x in range(width)]
                assert row[: len(expected)] == expected, (text, width, u)


@pytest.mark.parametrize("type", ["int", "unsigned"])
def test_comparisons_of_indices(type):
    sides = {"x": "x", "u": "u + x", "y": "u + y", "v": "v", "i": "u * blockDim.x + x"}
    pairs = ["uv", "vu", "xv", "yv", "uy", "xy", "iv"]
    tests = [(a, sign, b) for a, b in pairs for sign in ("<", "<=", ">", ">=", "==", "!=")]
    body = "".join(
        f"if (({type})({sides[a]}) {sign} ({type})({sides[b]})) out[{n} * 128] = 1;"
        for n, (a, sign, b) in enumerate(tests)
    )
    compare = kernel(f"""__global__ void k(char* out, unsigned u, unsigned v) {{
      unsigned x = threadIdx.x, y = threadIdx.y; out += y * blockDim.x + x; {body} }}""")
    edges = [0, 5, 15, 31, 32, 37, 2**31 - 9, 2**31, 2**32 - 20, 2**32 - 1]
    for (width, height), u, v in itertools.product(
        [(100, 1), (16, 3), (64, 2), (8, 8), (48, 2)], edges, edges
    ):
        compare[1, (width, height)](out := np.zeros((len(tests), 128), np.int8), u, v)
        y, x = np.divmod(np.arange(width * height), width)
        values = {"x": x, "u": u + x, "y": u + y, "v": v + 0 * x, "i": u * width + x}
        values = {name: wrap(value, type) for name, value in values.items()}
        expected = [eval(f"{a} {sign} {b}", {}, values) for a, sign, b in tests]
        assert_array_equal(out[:, : x.size], expected, f"{width}, {u}, {v}")


@pytest.mark.parametrize("type", ["char", "short", "int", "long", "int4"])
def test_strides(type):
    steps = [1, 2, 3, 5, 17, -1, -4, 0]
    body = "".join(
        f"if (x % 5 < keep) out[{n} * 9000 + 3000 + y * 1000 + x * {step or 1}] = in[500 + y + x * {step}];"
        for n, step in enumerate(steps)
    )
    copy = kernel(
        f"""__global__ void k(const {type}* in, {type}* out, int keep) {{
          int x = threadIdx.x, y = threadIdx.y; {body} }}"""
    )
    dtype, shape = (
        {"char": "i1", "short": "i2", "long": "i8"}.get(type, "i4"),
        (4,) * (type == "int4"),
    )
    data = np.random.default_rng(0).integers(1, 100, (2500, *shape)).astype(dtype)
    for width, height in BLOCKS[:5]:
        for keep in (5, 2):
            out, expected = np.zeros((2, 9000 * len(steps), *shape), dtype)
            copy[1, (width, height)](data, out, keep)
            y, x = np.nonzero(np.tile(np.arange(width) % 5 < keep, (height, 1)))
            for n, step in enumerate(steps):
                expected[n * 9000 + 3000 + y * 1000 + x * (step or 1)] = data[500 + y + x * step]
            assert_array_equal(out, expected)


@pytest.mark.parametrize(("type", "start"), [("int", 2**31 - 5), ("unsigned", 2**32 - 5)])
def test_an_index_that_wraps_in_mid_row_is_out_of_bounds(type, start):
    source = f"""__global__ void k(int* x, long back, unsigned start) {{
      (x - back)[({type})(start + threadIdx.x)] = 1;
    }}"""
    with pytest.raises(nbcuda.KernelFault, match=r"thread \(5, 0, 0\)"):
        kernel(source)[1, 32](np.zeros(64, np.int32), start, start)


@pytest.mark.parametrize("index", ["t * 4 + by * 2", "t * 4 + (by << 1) + (by & 4)"])
def test_an_address_that_is_only_partly_known_to_be_aligned_is_tested(index):
    k = kernel(f"""__global__ void k(int* out, int by) {{
      __shared__ int s[64];
      int t = threadIdx.x;
      s[t] = s[t + 32] = t, __syncthreads();
      out[t] = *(int*)((char*)s + {index});
    }}""")
    k[1, 32](out := np.zeros(32, np.int32), 2)
    assert_array_equal(out, np.roll(np.arange(32), -1))
    with pytest.raises(nbcuda.KernelFault) as caught:
        k[1, 32](out, 1)
    assert caught.value.diagnostics[0].code == "misaligned"


def test_indices_that_are_put_together_from_bits():
    """Each shift leaves the lane's bits alone for some blocks, and overlaps them for others."""
    forms = [
        "x * {k} | u << {n}",
        "x * {k} ^ (u + y) << {n}",
        "x * {k} % (1 << {n}) + (u << {n})",
        "x * {k} & ~((1 << {n}) - 1)",
        "(x * {k} & (1 << {n}) - 1) + u * {k}",
        "(x * {k} + (u << 9)) % 2**32 >> {n}",
    ]
    cases = [form.format(k=k, n=n) for form in forms for k in (1, 4) for n in range(3, 8)]
    stores = "".join(
        f"out[{n} * 128] = {text.replace(' % 2**32', '')};" for n, text in enumerate(cases)
    )
    indices = kernel(f"""__global__ void k(unsigned* out, unsigned u) {{
      unsigned x = threadIdx.x, y = threadIdx.y; out += y * blockDim.x + x; {stores} }}""")
    for (width, height), u in itertools.product(BLOCKS, (5, 2**32 - 3)):
        indices[1, (width, height)](out := np.zeros((len(cases), 128), np.uint32), u)
        y, x = np.divmod(np.arange(width * height), width)
        expected = [eval(text, {}, {"x": x, "y": y, "u": u}) % 2**32 for text in cases]
        assert_array_equal(out[:, : x.size], expected, f"{width}, {u}")
