"""Each pitfall beside its mended twin, which must be met with silence."""

import numpy as np
import pytest

import nbcuda

KERNEL = "__global__ void k(float* x, int n) { int i = blockIdx.x * blockDim.x + threadIdx.x; if (i < n) x[i] = 1; }"
HEAD = [
    *(f"#include <{name}>" for name in ("cstdio", "cstring", "vector")),
    *("#define THREADS 256", "#define MANY 2048", "#define TID threadIdx.x"),
    "__device__ void wait_for_all() { __syncthreads(); }",
    "struct Pair { float* p; }; __device__ float *pointer, table[8];",
    "void use(float*); " + KERNEL,
]
SETUP = "const int n = 1000; float h[n] = {}, *d; cudaMalloc(&d, n * sizeof(float));"
TWO = "extern __shared__ float a[]; extern __shared__ int b[];"
# A code, a line with a hole, what is wrong in the hole, and what is right.
ON_THE_HOST = [
    ("host-pointer", "k<<<4, 256>>>(@, n);", "h", "d"),
    ("host-pointer", "float* p = @; k<<<4, 256>>>(p + 1, 9);", "new float[n]", "d"),
    ("device-pointer", "h[0] = @;", "d[3]", "sizeof d[3] + (&d[3] - d)"),
    ("device-pointer", "float* p; @(&p, 64); *p = 1;", "cudaMalloc", "cudaMallocManaged"),
    ("memcpy-direction", "cudaMemcpy(@, sizeof h, cudaMemcpyHostToDevice);", "h, d", "d, h"),
    ("missing-sizeof", "cudaMemcpy(d, h, @, cudaMemcpyHostToDevice);", "n", "n * sizeof(float)"),
    ("missing-sizeof", "@* p; cudaMalloc(&p, n);", "int", "char"),
    ("grid-rounded-down", "k<<<@, 256>>>(d, n);", "n / 256", "(n + 256 - 1) / 256"),
    ("grid-rounded-down", "const int t = @; k<<<n / t, t>>>(d, n);", "128", "125"),
    ("block-too-large", "k<<<1, @>>>(d, n);", "2 * n", "n"),
    ("block-too-large", "dim3 block(32, @); k<<<1, block>>>(d, n);", "64", "32"),
    ("host-pointer", "std::vector<float> v(n); k<<<4, 256>>>(&@[0], n);", "v", "d"),
    (
        "host-pointer",
        "float m[4][4], *r[] = {d}; k<<<1, 4>>>(&@[0][0], 4); use(*m), use(*r);",
        "m",
        "r",
    ),
    (
        "device-pointer",
        "float* p; @(reinterpret_cast<void**>(&p), 8); *p = 1;",
        "cudaMalloc",
        "cudaMallocHost",
    ),
    ("device-pointer", "std::memset(@, 0, 8);", "d", "h"),
    ("memcpy-direction", "cudaMemcpy(@, h, sizeof h, cudaMemcpyHostToDevice);", "&d", "d"),
    (
        "memcpy-direction",
        "cudaMemcpy2D(h, 8, d, 8, 8, 2, cudaMemcpy@);",
        "HostToDevice",
        "DeviceToHost",
    ),
    ("missing-sizeof", "cudaMemset(d, 0, @ * n);", "2", "4"),
    ("missing-sizeof", "cudaMemcpyToSymbol(@, sizeof d);", "table, d", "pointer, &d"),
    ("missing-sizeof", "cudaMemset(d, 0, sizeof(@));", "d", "h"),
    ("missing-sizeof", "size_t size = n; @ cudaMemset(d, 0, size);", "", "size *= sizeof(float);"),
    ("missing-sizeof", "size_t rows = n@; cudaMemset(d, 0, rows);", "", " * 4"),
    ("grid-rounded-down", "k<<<@ / THREADS, THREADS>>>(d, n);", "n", "1024"),
    ("grid-rounded-down", 'int m = @ * atoi("3"); k<<<m / 256, 256>>>(d, m);', "100", "512"),
    ("block-too-large", "k<<<1, @>>>(d, n);", "MANY", "THREADS"),
    ("block-too-large", "enum { B = @ }; k<<<1, B>>>(d, n);", "2048", "1024"),
    ("block-too-large", "@ k<<<1, 2 * n>>>(d, n);", "", "if (2 * n <= 1024)"),
    ("host-thread-index", "h[@] = 1;", "TID", "THREADS"),
    ("host-thread-index", "@ h[0] = blockDim.x;", "", "dim3 blockDim(4);"),
    ("memset-value", "cudaMemset(d, @, sizeof h);", "1.0f", "0.0f"),
    ("memset-value", "cudaMemsetAsync(d, @, sizeof h, 0);", "-1.0f", "0xff"),
    ("memset-value", "cudaMemset2D(d, 64, @, 32, 2);", "5", "0"),
    ("memset-value", "cudaMemset((int*)d, @, sizeof h);", "1", "-1"),
    ("memset-value", "cudaMemset((int*)d, @, sizeof h);", "0x7fffffff", "0x3f3f3f3f"),
    ("memset-value", "cudaMemset((@*)d, 1, sizeof h);", "short", "bool"),
    ("memset-value", "const int v = @; int a[2][2]; memset(a, v, sizeof a);", "-2", "0xAB"),
    ("memset-value", "@ v = h[0]; cudaMemset(d, v, sizeof h);", "float", "int"),
    ("memset-value", "cudaMemset((@*)d, -1, sizeof h);", "double", "int2"),
    ("memset-value", "cudaMemset((@*)d, 1, sizeof h);", "float4", "uchar4"),
    ("memset-value", "cudaMemset(d, @);", "sizeof h, 0", "0, sizeof h"),
    ("address-of-pointer", "cudaMemset(@, 0, sizeof h);", "&d", "d"),
    ("address-of-pointer", "cudaFree((void*)@);", "&d", "d"),
    ("address-of-pointer", "Pair s = {d}; cudaMemsetAsync(&s@, 0, 8);", ".p", ".p[1]"),
    (
        "address-of-pointer",
        "float* p = h; cudaMemcpy(@, d, 40, cudaMemcpyDeviceToHost);",
        "&p",
        "p",
    ),
    (
        "address-of-pointer",
        "Pair* s; cudaMalloc(&s, 8); cudaMemcpy(&s->p, &d, sizeof @, cudaMemcpyHostToDevice);",
        "h",
        "d",
    ),
]
ON_THE_DEVICE = [
    ("divergent-barrier", "if (@.x < 5) __syncthreads();", "threadIdx", "blockIdx"),
    ("divergent-barrier", "for (int s = @; s; s /= 2) __syncthreads();", "i", "n"),
    ("divergent-barrier", "if (@ < n) __syncthreads();", "TID", "THREADS"),
    ("divergent-barrier", "if (@ < 5) wait_for_all();", "i", "n"),
    ("divergent-barrier", "int g = blockIdx.x * 64 + i; if (@ < n) __syncthreads();", "g", "g - i"),
    ("divergent-barrier", "while (i < n) { __syncthreads(); i += @; }", "1", "blockDim.x"),
    ("double-literal", "x[i] = x[i] * @;", "0.1", "0.1f"),
    ("double-literal", "x[i] = x[i] * (@ / 3);", "1.0", "1.0f"),
    ("no-effect", "x[i@ n] = 1;", ",", " +"),
    ("no-effect", "if (i < n)@ x[n] = 1;", ";", ""),
    (
        "array-bounds",
        "float a[4]; for (int j = 0; j @ 4; j++) a[j] = x[j]; x[n] = a[i];",
        "<=",
        "<",
    ),
    ("uninitialized", "float sum@; sum += x[i]; x[n] = sum;", "", " = 0"),
    ("assignment-in-condition", "if (n @ 3) x[n] = 1;", "=", "=="),
    ("no-effect", "__syncthreads@;", "", "()"),
    ("printf-format", 'printf("%@", x[i]);', "d", "f"),
    ("thread-index", "x[blockIdx.x @ blockDim.x + i] = 1;", "+", "*"),
    ("thread-index", "x[n + TID + blockDim.x @ blockIdx.x] = 1;", "+", "*"),
    (
        "thread-index",
        "int b = blockIdx.y, d = blockDim.y, g = b @ d + threadIdx.y; x[g + 1] = 1;",
        "+",
        "*",
    ),
    ("thread-index", "x[blockIdx.x * blockDim.x @ i] = 1;", "*", "+"),
    ("thread-index", "x[blockIdx.x * blockDim.x @ i] = 1;", "-", "+ blockDim.x - 1 -"),
    ("thread-index", "x[blockIdx.x * @] = 1;", "(blockDim.x + i)", "blockDim.x + i"),
    ("thread-index", "x[(size_t)blockIdx.x * @.x + i] = 1;", "gridDim", "blockDim"),
    ("thread-index", "x[i * @.x + blockIdx.x] = 1;", "blockDim", "gridDim"),
    ("thread-index", "x[(blockIdx.y * blockDim.@ + threadIdx.y) * n] = 1;", "x", "y"),
    ("thread-index", "x[blockIdx.y * blockDim.y + i] = @;", "1", "threadIdx.y"),
    (
        "thread-index",
        "x[blockIdx.x * blockDim.x + i] = blockIdx.@ * blockDim.y + threadIdx.y;",
        "x",
        "y",
    ),
    ("thread-index", "x[gridDim.x * blockDim.x + i] = @;", "1", "blockIdx.x"),
    ("thread-index", "x[blockIdx.x + i + blockDim.x] = @;", "1", "x[blockIdx.x + i]"),
    ("thread-index", "for (; i < n; i += blockDim.x @ gridDim.x) x[i] = 1;", "+", "*"),
    ("shared-alias", f"{TWO} a[i] = 1, b[@] = 2; x[n] = a[0] + b[n];", "i", "n + i"),
    ("shared-alias", f"{TWO} a[i] = 1; @ b[i] = 2; x[n] = b[0];", "", "x[1] = a[0];"),
    ("shared-alias", f"{TWO} a[i] = 1; x[1] = a[0]; b[i] = 2; x[n] = @[0];", "a", "b"),
    ("shared-alias", f"{TWO} a[i] = 1; b[i] @ 2; x[n] = a[0];", "=", "+="),
    (
        "shared-alias",
        f"{TWO} for (int j = i; j < n; j += 32) {{ a[j] = 1; b[@] = 2; }} x[n] = a[0] + b[0];",
        "2 * j",
        "n + j",
    ),
]


def program(side):
    """A function for each case, on the line of its number."""
    host = (
        f"void @name() {{ {SETUP} {case[1].replace('@', case[side])} cudaFree(d); use(h); }}"
        for case in ON_THE_HOST
    )
    device = (
        f"__global__ void @name(float* x, int n) {{ int i = threadIdx.x; x[i]++; {case[1].replace('@', case[side])} }}"
        for case in ON_THE_DEVICE
    )
    lines = [line.replace("@name", f"f{n}") for n, line in enumerate([*host, *device])]
    return "\n".join([*HEAD, *lines])


@pytest.fixture(scope="module")
def found():
    return nbcuda.compile(program(2)).diagnostics


def test_each_pitfall_gets_one_warning(found):
    expected = [
        (line, case[0]) for line, case in enumerate(ON_THE_HOST + ON_THE_DEVICE, len(HEAD) + 1)
    ]
    assert [(warning.line, warning.code) for warning in found] == expected


def test_no_twin_gets_any():
    assert nbcuda.compile(program(3)).diagnostics == ()


@pytest.mark.parametrize(
    "code",
    [
        "missing-sizeof",
        "grid-rounded-down",
        "double-literal",
        "no-effect",
        "memcpy-direction",
        "address-of-pointer",
        "thread-index",
    ],
)
def test_the_fix_gives_the_twin(found, code):
    warning = next(warning for warning in found if warning.code == code and warning.fixes)
    mended, twin = warning.mend(program(2)).split("\n"), program(3).split("\n")
    assert mended[warning.line - 1] == twin[warning.line - 1]


def test_a_name_may_count_elements_in_one_function_and_bytes_in_another():
    source = """
    void make(float** p, int size) { cudaMalloc(p, size * sizeof(float)); }
    void clear(float* p, size_t size, size_t len) { cudaMemset(p, 0, size), cudaMemset(p, 0, len); }
    """
    assert nbcuda.compile(source).diagnostics == ()


def test_a_pointer_that_may_be_either_is_not_blamed():
    source = f"""{KERNEL}
    void refill(float*& p);
    void f(bool on_gpu, float* given) {{
      {SETUP}
      float *either = h, *changed = h;
      if (on_gpu) either = d;
      refill(changed);
      k<<<4, 256>>>(either, n), k<<<4, 256>>>(changed, n), k<<<4, 256>>>(given, n);
      h[0] = either[0] + given[0];
    }}"""
    assert nbcuda.compile(source).diagnostics == ()


@pytest.mark.parametrize(
    "line", ["float* p = (float*)malloc();", "k<<<dim3(1, 1, 1, n / 32), 32>>>(0, n);"]
)
def test_a_wrong_number_of_arguments_is_left_to_the_compilers(line):
    with pytest.raises(nbcuda.CompileError) as caught:
        nbcuda.compile(f"{KERNEL} void f(int n) {{ {line} }}")
    assert caught.value.diagnostics[0].code == "wrong-arguments"


@pytest.mark.parametrize(("condition", "codes"), [("cudaStreamQuery(0)", []), ("n", ["no-effect"])])
def test_a_loop_that_polls_needs_no_body(condition, codes):
    source = f"void f(int n) {{ while ({condition}); {{ cudaFree(0); }} }}"
    assert [found.code for found in nbcuda.compile(source).diagnostics] == codes


def test_the_message_gives_what_a_memset_leaves_in_each_element(found):
    messages = [warning.message for warning in found if warning.code == "memset-value"]
    ones = np.ones(4, np.uint8)
    assert f"each float becomes {ones.view(np.float32)[0]:.2g}, not 1.0f" in messages[0]
    assert f"each int becomes {ones.view(np.int32)[0]}, not 1" in messages[3]


def test_an_index_is_not_blamed_if_the_launch_makes_it_right():
    kernels = """
    __global__ void a@(int* x) { x[threadIdx.x * blockDim.x + blockIdx.x] = 1; }
    __global__ void b@(int* x) { x[blockIdx.y * blockDim.x + threadIdx.y] = 1; }"""
    source = f"""{kernels.replace("@", "1")}{kernels.replace("@", "2")}
    void f(int* x, int n) {{
      a1<<<n, n>>>(x), b1<<<4, dim3(16, 16)>>>(x), a2<<<n, 64>>>(x), b2<<<4, dim3(32, 8)>>>(x);
    }}"""
    assert [warning.line for warning in nbcuda.compile(source).diagnostics] == [4, 5]
