"""Function pointers, virtual methods and the device's heap."""

import numpy as np
import pytest

import nbcuda
from tests.engine.test_warps import T, run

SHAPES = """struct Shape {
  __device__ virtual int area() const = 0;
  __device__ virtual ~Shape() {}
};
struct Square : Shape { int s; __device__ Square(int s) : s(s) {} __device__ int area() const override { return s * s; } };
struct Line : Shape { __device__ int area() const override { return -1; } };"""


@pytest.mark.parametrize("flags", ["-O3", "-G"])
def test_a_table_of_functions(device, flags):
    prelude = """__device__ int twice(int x) { return 2 * x; }
    __device__ int square(int x) { return x * x; }
    __device__ int same(int x) { return x; }
    __device__ int (*table[])(int) = {twice, square};"""
    out, _ = run("r = (t % 3 < 2 ? table[t % 3] : same)(t);", device, prelude=prelude, flags=flags)
    assert out.tolist() == np.choose(T % 3, [2 * T, T * T, T]).tolist()


def test_objects_outlive_the_kernel_that_made_them(device):
    source = """__device__ Shape* shapes[64];
    __global__ void make() { int t = threadIdx.x; shapes[t] = t % 2 ? (Shape*)new Square(t) : new Line; }
    __global__ void use(int* out) { Shape* s = shapes[63 - threadIdx.x]; out[63 - threadIdx.x] = s->area(); delete s; }"""
    module, out = nbcuda.compile(SHAPES + source, device=device), np.zeros(64, np.int32)
    module["make"][1, 64]()
    module["use"][1, 64](out)
    assert out.tolist() == np.where(T % 2, T * T, -1).tolist()


def test_malloc_gives_null_past_the_heap(device):
    body = """volatile int* p = (int*)malloc(t == 5 ? 1 << 30 : 4 * t + 4);
    if (p) p[t] = t;
    r = p ? p[t] : -1;
    free((void*)p);"""
    assert (
        run(body, device, blocks=500 if device == "cpu" else 20)[0].tolist()
        == np.where(T == 5, -1, T).tolist()
    )


@pytest.mark.parametrize(
    ("body", "code"),
    [
        ("volatile int* p = (int*)malloc(40); p[t] = 1; free((void*)p);", "out-of-bounds"),
        ("volatile int* p = (int*)malloc(40); free((void*)p); r = *p;", "use-after-free"),
        ("void* p = malloc(40); free(p); free(p);", "bad-free"),
        ("free(g);", "bad-free"),
        ("r = (*(int (**)(int))g)(t);", "bad-call"),
    ],
)
def test_misuse(body, code):
    with pytest.raises(nbcuda.KernelFault) as caught:
        run(body, "cpu")
    assert (caught.value.diagnostics[0].code, caught.value.diagnostics[0].line) == (code, 3)


def test_the_space_of_a_generic_address(device):
    prelude = """__constant__ int c[2];
    __device__ __noinline__ int space(const int* p) { return __isGlobal(p) + 2 * __isShared(p) + 4 * __isConstant(p) + 8 * __isLocal(p); }"""
    body = "__shared__ int s; int own = t; const int* all[] = {g, &s, c + 1, &own}; r = space(all[t % 4]);"
    assert run(body, device, prelude=prelude)[0].tolist() == (1 << T % 4).tolist()


def test_an_argument_that_another_warp_has_freed():
    module = nbcuda.compile("""__global__ void make(int** out) { *out = (int*)malloc(256); }
    __global__ void use(unsigned long address) {
      int* p = (int*)address;
      if (threadIdx.x == 0) free(p);
      if (threadIdx.x >= 32) *p = 1;
    }""")
    module["make"][1, 1](address := np.zeros(1, np.uint64))
    with pytest.raises(nbcuda.KernelFault) as caught:
        module["use"][1, 64](int(address[0]))
    assert caught.value.diagnostics[0].code == "use-after-free"
