"""Crashes of host code. One program has them all, each on its own line, and an argument chooses."""

import platform
import resource
import signal

import pytest

import nbcuda

HEADER = """template <class T, int N> T sum() {
  T held[N];
  keep(held);
  return held[0];
}"""
PRELUDE = r"""#include <cassert>
#include <climits>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <thread>
#include <vector>
__attribute__((noinline)) void keep(const void* p) { asm volatile("" : : "r"(p) : "memory"); }
template <class T> T hidden(T value) { keep(&value); return value; }
#include "sum.h"
struct Pair { int first, second; };
#define CASE(name) __attribute__((noinline)) void name()
CASE(inner) { char piece[5000000]; keep(piece); }
__attribute__((noinline)) int endless(int n) { int r = endless(hidden(n) + 1); keep(&r); return r; }
__attribute__((noinline)) int heavy(int n) { float row[100000]; keep(row); return heavy(n + 1) + row[0]; }
CASE(small) { keep(0); }
"""
SEGV, ABRT, FPE = signal.SIGSEGV, signal.SIGABRT, signal.SIGFPE
IS_ARM = platform.machine() == "aarch64"
# The code, the signal, and words of the message. The line is the case's own, unless one is given.
CASES = {
    "arrays": (
        "int a[1000000], b[1000000], c[1000000]; keep(a), keep(b), keep(c);",
        SEGV,
        ["`a` (4,000,000 bytes)", "`c` (4,000,000 bytes)", "11.4 MiB in all", "holds 8 MiB", "malloc", "std::vector<int> a(1000000);"],
    ),
    "huge": (
        "static int kept[9000000]; double m[20000][20000]; keep(m), keep(kept);",
        SEGV,
        ["overflow: `m` (3,200,000,000 bytes) is a local"],
    ),
    "nested": ("char outer[4000000]; keep(outer); inner(); keep(outer);", SEGV, ["`piece` (5,000,000", "`outer` (4,000,000"], 14),
    "in_header": ("sum<double, 2000000>();", SEGV, ["`held` (16,000,000 bytes)", "sum.h, line 2"], 2),
    "run_time": ("int n = hidden(9000000); float v[n]; keep(v);", SEGV, ["`v` (sized at run time)"]),
    "in_thread": ("std::thread([] { int t[5000000]; keep(t); }).join();", SEGV, ["`t` (20,000,000 bytes)"]),
    "recursion": ("keep((void*)long(endless(0)));", SEGV, ["recursion of `endless`", "base case"], 15),
    "heavy_recursion": ("keep((void*)long(heavy(0)));", SEGV, ["`heavy` is 21 calls deep", "`row` (400,000 bytes)"], 16),
    "null_write": ("*hidden<int*>(0) = 1;", SEGV, ["this writes through a null pointer"]),
    "null_read": ('printf("%d", *hidden<int*>(0));', SEGV, ["this reads through a null pointer"]),
    "null_member": ("hidden<Pair*>(0)->second = 1;", SEGV, ["writes", "4 bytes past a null pointer"]),
    "null_memcpy": ("char c[99] = {}; memcpy(hidden<char*>(0), c, hidden(1)); small();", SEGV, ["`memcpy` writes through a null"]),
    "null_cuda": ("int* d; cudaMalloc(&d, 4); cudaMemcpy(hidden((int*)8), d, 4, cudaMemcpyDeviceToHost); small();", SEGV, ["`cudaMemcpy` writes"]),
    "null_vector": ("std::vector<int> v; keep(&v); v[0] = 1; keep(&v);", SEGV, ["writes through a null pointer"]),
    "null_call": ("hidden<void (*)()>(0)(); small();", SEGV, ["calls a null function pointer"]),
    "scanned": ('sscanf("1", "%d", hidden(7L)); small();', SEGV, ["`sscanf` writes at address 0x7", "`&n`"]),
    "no_file": ('int n; fscanf(fopen("/no/such/file", "r"), "%d", &n); small();', SEGV, ["`fscanf` reads", "fopen found"]),
    "off_the_stack": ("int a[9]; for (volatile int* p = hidden(a + 99);; p++) *p = 1;", SEGV, ["this writes at 0x", "index out of range"]),
    "smashed": ("int a[4]; memset(hidden(a), 1, hidden(64)); keep(a);", ABRT, ["wrote past the end of a local array"]),
    "into_a_library": ("extern char __ehdr_start[]; *hidden(__ehdr_start) = 0;", SEGV, ["this writes at 0x", "index out of range"]),
    "literal": ('*hidden((char*)"text") = 0;', SEGV, ["read-only memory"]),
    "far": ("int* p = (int*)malloc(4); hidden(p)[1L << 36] = 1;", SEGV, ["writes at 0x", "index out of range"]),
    "wild": ("*hidden((int*)0xdeadbeefdeadbeef) = 1;", SEGV, ["an invalid address"]),
    "division": ('printf("%d", hidden(5) / hidden(0));', FPE, ["divides an integer by zero"]),
    "modulo": ('printf("%lu", hidden(5ul) % hidden(0ul));', FPE, ["divides an integer by zero"]),
    "lowest": ('printf("%d", hidden(INT_MIN) / hidden(-1));', FPE, ["by -1"]),
    "aborted": ("abort();", ABRT, ["abort() was called"]),
    "asserted": ("assert(hidden(1) == 2);", ABRT, ["the assertion `hidden(1) == 2` failed"]),
    "thrown": ("throw 3;", ABRT, ["type int was thrown here and never caught"]),
    "thrown_by_library": ("std::vector<int> v(2); v.at(hidden(5)) = 1;", ABRT, ["std::out_of_range", "(which is 5)"]),
    "too_much": ("keep(new char[hidden(1L << 60)]);", ABRT, ["std::bad_alloc", "check the size"]),
    "freed_twice": ("void* p = malloc(8); free(hidden(p)); free(hidden(p)); small();", ABRT, ["a double free: the memory has already"]),
    "large_freed_twice": ("void* p = malloc(1 << 26); free(hidden(p)); free(hidden(p)); small();", SEGV, ["already free"]),
    "not_allocated": ("char* p = (char*)calloc(64, 1); free(hidden(p + 1)); small();", ABRT, ["malloc or new did not give"]),
    "overrun": ("char* p = (char*)malloc(100000); memset(hidden(p), 1, 100100); keep(malloc(100000));", ABRT, ["the heap was damaged before this line"]),
    "trapped": ("__builtin_trap();", signal.SIGTRAP if IS_ARM else signal.SIGILL, ["illegal instruction"]),
    "raised": ("raise(SIGSEGV); small();", SEGV, ["was sent a fatal signal"]),
}  # fmt: skip
SOURCE = "".join(
    [
        PRELUDE,
        *(f"CASE({name}) {{ {case[0]} }}\n" for name, case in CASES.items()),
        "int main(int, char** argv) {",
        *(f'if (!strcmp(argv[1], "{name}")) {name}();' for name in CASES),
        "}",
    ]
)


@pytest.fixture(autouse=True)
def usual_stack():
    before = resource.getrlimit(resource.RLIMIT_STACK)
    resource.setrlimit(resource.RLIMIT_STACK, (8 << 20, before[1]))
    yield
    resource.setrlimit(resource.RLIMIT_STACK, before)


def crash_of(source, **options):
    result = nbcuda.run(source, **options)
    (error,) = (found for found in result.diagnostics if found.severity == "error")
    return -result.returncode, error


@pytest.mark.parametrize("flags", ["", pytest.param("-O2", marks=pytest.mark.slow)])
@pytest.mark.parametrize("name", CASES)
def test_a_crash_has_its_cause_and_its_line(name, flags):
    _, expected_signal, words, *line = CASES[name]
    if expected_signal == FPE and IS_ARM:
        pytest.skip("an integer division never traps on Arm")
    number, error = crash_of(SOURCE, args=[name], headers={"sum.h": HEADER}, flags=flags)
    own_line = PRELUDE.count("\n") + 1 + list(CASES).index(name)
    assert (number, error.line) == (expected_signal, [*line, own_line][0]), str(error)
    assert [word for word in words if word not in str(error)] == [], str(error)


def test_large_arrays_in_main_on_either_device(device):
    source = """#include <cstdio>
    int main() {
      int n = 5;
      int a[1000000], b[1000000], c[1000000];
      printf("%p %p %p %d", a, b, c, n);
    }"""
    number, error = crash_of(source, device=device)
    assert (number, error.code, error.line) == (signal.SIGSEGV, "stack-overflow", 4)
    assert "`b` (4,000,000 bytes)" in error.message
