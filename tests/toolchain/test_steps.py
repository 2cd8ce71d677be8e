"""nbcuda's way through nvcc's steps gives what nvcc's own does."""

import re
from dataclasses import replace

import pytest

import nbcuda
from nbcuda.diagnostics import Source
from nbcuda.toolchain import Arch, Flags, Job, build, find_nvcc, host
from nbcuda.toolchain.steps import options_to_skip, precompiled

PROGRAM = """#include <cstdio>
FIRST
static __global__ void put(int* x) { *x = N; DEVICE }
int main() {
  int* x;
  cudaMallocManaged(&x, 4), put<<<1, 1>>>(x), cudaDeviceSynchronize();
  HOST
  printf("%d", *x);
}"""


def program(first="", device="", host=""):
    return PROGRAM.replace("FIRST", first).replace("DEVICE", device).replace("HOST", host)


def job_of(text, flags="", folder=None, **more):
    source = Source(text, folder=folder) if folder else Source(text)
    return Job(source, Flags.parse(flags, source.folder), find_nvcc(), Arch(8, 0), **more)


@pytest.fixture
def commands(monkeypatch):
    """The first word of each tool that runs, or "nvcc" for a whole run of nvcc."""
    seen, start = [], host._start

    def spy(command, *rest):
        if "--keep" in command and "--dryrun" not in command:
            seen.append("nvcc")
        elif command[0] == "/bin/sh":
            seen.append("g++ -c" if precompiled.FILES in command[2] else "other")
        return start(command, *rest)

    monkeypatch.setattr(host, "_start", spy)
    return seen


@pytest.mark.parametrize(
    ("text", "said", "steps_at_once"),
    [
        (program(device="int spare;", host="int idle;"), '"idle" was declared', 2),
        (program(host="nowhere();"), '"nowhere" is undefined', 2),
        (program("int host() { return 1; }", "*x = host();"), "calling a __host__ function", 2),
        (
            program(device="__shared__ int s[1 << 20]; s[*x] = 1; *x = s[x[1]];"),
            "too much shared",
            1,
        ),
        (program(host='asm("" :: "q"(x), "i"(x));'), "impossible constraint", 2),
        (program("void missing();", host="missing();"), "undefined reference", 2),
    ],
    ids=["warnings", "cudafe++", "cicc", "ptxas", "g++", "ld"],
)
def test_each_step_says_what_it_says_under_nvcc(text, said, steps_at_once, commands, tmp_path):
    def outcome(steps):
        # No build is taken from the cache, because the folder is part of the key.
        job = job_of(text, "'-DN=(2 + 2)'", tmp_path / str(steps), phase="program")
        built = build(replace(job, steps_at_once=steps))
        log = re.sub(r"Compile time = .*|_[0-9a-f]{8}_|/nbcuda-\w+", "", built.log)
        return log, built.ptx is None

    ours = outcome(steps_at_once)
    assert "nvcc" not in commands
    assert ours == outcome(0) and said in ours[0] and "nvcc" in commands


def test_the_headers_are_precompiled_and_the_code_is_new(commands, monkeypatch, tmp_path):
    def blinded(command, shell, header):
        """Spoils the header's text, so that g++ is quiet only with the precompiled form."""
        headers.append(header)
        spoiled = header and replace(header, text=b"@" * len(header.text))
        return compile_host(command, shell, spoiled)

    headers, compile_host = [], precompiled.compile_host
    monkeypatch.setattr(precompiled, "compile_host", blinded)
    monkeypatch.chdir(tmp_path)
    for n in range(2):
        result = nbcuda.run(program(host=f"*x += {n}0;"), flags=f"-DN={n}")
        assert (result.stdout, result.diagnostics) == (str(11 * n), ())
    assert headers[-1] and commands.count("g++ -c") == 2


def test_front_ends_that_see_other_symbols_agree_on_static_names(commands, monkeypatch, tmp_path):
    monkeypatch.setattr("nbcuda.programs.building._steps_at_once", lambda: 2)
    monkeypatch.chdir(tmp_path)
    first = (
        "#ifdef __CUDA_ARCH__\nint one() { return 1; }\n#endif\nnamespace { __managed__ int m; }"
    )
    assert nbcuda.run(program(first, "m = 3;", "*x += m;"), flags="-DN=4").stdout == "7"
    assert "nvcc" in commands


@pytest.mark.parametrize(
    ("text", "flags", "is_skipped"),
    [
        ("#include <stdio.h>\nfloat beta;", "-O3", True),
        ("#include <vector>\nstd::vector<int> v;", "", True),
        ("using namespace std;\nfloat beta;", "", False),
        ("double j = std::cyl_bessel_j(0, 1);", "", False),
        ("double j = std::F(0, 1);", "-DF=cyl_bessel_jf", False),
        ("#define F(x) std::cyl_##x", "", False),
        ("#ifdef __cpp_lib_math_special_functions\n#endif", "", False),
        ('#include "mine.h"', "", False),
        ("#include <vector>", "-Iown", False),
        ("#include NAME", "", False),
        ("", "-include mine.h", False),
    ],
)
def test_special_functions_stay_where_they_may_matter(text, flags, is_skipped, tmp_path):
    (tmp_path / "own").mkdir()
    for name in ("mine.h", "own/vector"):
        (tmp_path / name).touch()
    assert bool(options_to_skip(job_of(text, flags, tmp_path))) == is_skipped


def test_what_the_special_functions_include_is_still_there():
    text = program(host="*x = std::min(*x, std::numeric_limits<signed char>::max() + 0);")
    assert options_to_skip(job_of(text))
    assert nbcuda.run(text, flags="-DN=500").stdout == "127"
