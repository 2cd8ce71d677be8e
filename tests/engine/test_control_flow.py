"""Random divergent programs, against the same code built by g++."""

import ctypes
import random
import subprocess

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import nbcuda

PROGRAMS, THREADS = 16, 150


class Writer:
    """`a` and `b` differ from thread to thread; `u` and `v` start out the same in all."""

    def __init__(self, seed):
        self.random, self.labels = random.Random(seed), 0

    def value(self, depth=2):
        if depth == 0 or self.random.random() < 0.3:
            return self.random.choice(["a", "b", "u", "v", "u", "own[v % 4]", "3u", "41u"])
        op = self.random.choice(["+", "-", "*", "^", "|", "+"])
        return f"({self.value(depth - 1)} {op} {self.value(depth - 1)})"

    def test(self):
        return f"({self.value(1)} >> {self.random.randrange(3)}) % {self.random.randint(2, 4)} == 0"

    def block(self, depth, in_loop):
        count = self.random.randint(1, 3)
        return "{ " + " ".join(self.statement(depth, in_loop) for _ in range(count)) + " }"

    def statement(self, depth, in_loop):
        simple = [
            lambda: f"{self.random.choice('abuv')} = {self.value()};",
            lambda: f"own[{self.value(1)} % 4] += {self.value(1)};",
            lambda: f"b = b * 31 + {self.value()};",
            lambda: f"a += nested({self.value(1)} % 5, u);",
            lambda: f"if ({self.test()} && {self.test()}) return a + b * u;",
            lambda: f"if ({self.test()} && --fuel > 0) goto place{self.random.randrange(3)};",
        ]
        simple += [
            lambda: f"if ({self.test()}) {self.random.choice(['break', 'continue'])};"
        ] * in_loop
        inner = depth - 1
        compound = [
            lambda: f"if ({self.test()}) {self.block(inner, in_loop)}",
            lambda: (
                f"if ({self.test()}) {self.block(inner, in_loop)} else {self.block(inner, in_loop)}"
            ),
            lambda: (
                f"for (c{depth} = {self.value(1)} % 4; c{depth}-- > 0;) {self.block(inner, True)}"
            ),
            lambda: f"do {self.block(inner, True)} while ({self.test()} && --fuel > 0);",
            lambda: (
                f"switch ({self.value(1)} % 7) {{ "
                + " ".join(
                    f"case {n}: {self.statement(0, in_loop)} {'break;' * (n % 2)}" for n in range(6)
                )
                + " }"
            ),
        ]
        text = self.random.choice(compound if depth and self.random.random() < 0.7 else simple)()
        if (
            self.labels < 3 and self.random.random() < 0.1
        ):  # A jump into a loop makes the loop irreducible.
            self.labels += 1
            return f"place{self.labels - 1}: {text}"
        return text

    def function(self, name):
        body = " ".join(self.statement(3, False) for _ in range(4))
        rest = " ".join(f"place{n}: a += v;" for n in range(self.labels, 3))
        return f"""__device__ unsigned {name}(unsigned a, unsigned u) {{
          unsigned b = a * 2654435761u >> 7, v = u + 1, own[4] = {{1, 2, 3, 4}};
          int fuel = 20, c1 = 0, c2 = 0, c3 = 0;
          {body} {rest}
          return a + 3 * b + 5 * u + 7 * v + own[0] + own[1] + own[2] + own[3];
        }}"""


FUNCTIONS = """__device__ unsigned nested(unsigned n, unsigned u) {
  return n < 2 ? u + n : nested(n - 1, u) * 3 + nested(n - 2, u + 1);
}""" + "\n".join(Writer(seed).function(f"f{seed}") for seed in range(PROGRAMS))


@pytest.fixture(scope="module")
def on_the_host(tmp_path_factory):
    library = tmp_path_factory.mktemp("host") / "reference.so"
    command = [
        "g++",
        "-xc++",
        "-w",
        "-shared",
        "-fPIC",
        '-D__device__=extern "C"',
        "-o",
        library,
        "-",
    ]
    subprocess.run(command, input=FUNCTIONS, text=True, check=True)
    return ctypes.CDLL(str(library))


@pytest.fixture(scope="module")
def module():
    kernels = (
        f"__global__ void k{n}(unsigned* out, unsigned u) {{ out[threadIdx.x] = f{n}(threadIdx.x, u); }}"
        for n in range(PROGRAMS)
    )
    return nbcuda.compile(FUNCTIONS + "\n".join(kernels))


@pytest.mark.end_to_end
@pytest.mark.parametrize("number", range(PROGRAMS))
def test_random_program(module, on_the_host, number):
    for u in range(12):
        out = np.zeros(THREADS, np.uint32)
        module[f"k{number}"][1, THREADS](out, u)
        expected = [on_the_host[f"f{number}"](thread, u) % 2**32 for thread in range(THREADS)]
        assert_array_equal(out, expected)
