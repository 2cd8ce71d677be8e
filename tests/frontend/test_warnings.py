"""Each pitfall beside its mended twin, which must be met with silence."""

import pytest

import nbcuda

KERNEL = "__global__ void k(float* x, int n) { int i = blockIdx.x * blockDim.x + threadIdx.x; if (i < n) x[i] = 1; }"
HEAD = [
    *(f"#include <{name}>" for name in ("cstdio", "cstring", "vector")),
    *("#define THREADS 256", "#define MANY 2048", "#define TID threadIdx.x"),
    "__device__ void wait_for_all() { __syncthreads(); }",
    "void use(float*); " + KERNEL,
]
SETUP = "const int n = 1000; float h[n] = {}, *d; cudaMalloc(&d, n * sizeof(float));"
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
    "code", ["missing-sizeof", "grid-rounded-down", "double-literal", "no-effect"]
)
def test_the_fix_gives_the_twin(found, code):
    warning = next(warning for warning in found if warning.code == code and warning.fixes)
    mended, twin = warning.mend(program(2)).split("\n"), program(3).split("\n")
    assert mended[warning.line - 1] == twin[warning.line - 1]


def test_a_name_may_count_elements_in_one_function_and_bytes_in_another():
    source = """
    void make(float** p, int size) { cudaMalloc(p, size * sizeof(float)); }
    void clear(float* p, size_t size, size_t len) { cudaMemset(p, 0, size), cudaMemset(p, 1, len); }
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
