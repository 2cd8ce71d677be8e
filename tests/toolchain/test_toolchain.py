import os
import re
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from packaging.requirements import Requirement

import nbcuda
from nbcuda import CompileError, ToolchainError
from nbcuda.toolchain import Arch, CudaVersion, Flags, cache, find_nvcc
from tests.support import ROOT, kernel, run_python

SOURCE = "__global__ void k(int* x) { *x = N; }"


def result(source=SOURCE, **options):
    x = np.zeros(1, np.int32)
    kernel(source, **options)[1, 1](x)
    return x[0]


def script(path, text):
    path.parent.mkdir(exist_ok=True)
    path.write_text(f"#!/bin/sh\n{text}\n")
    path.chmod(0o755)
    return path


@pytest.fixture
def builds(tmp_path, monkeypatch):
    """An nvcc that counts its builds, and fails while the file `broken` exists."""
    log = tmp_path / "log"
    log.touch()
    text = f"""if echo "$@" | grep -q -e -cubin; then
      echo >> {log}; [ -e {tmp_path}/broken ] && {{ echo "Killed"; exit 137; }}
    fi
    exec {find_nvcc().path} "$@" """
    monkeypatch.setenv("NBCUDA_NVCC", str(script(tmp_path / "nvcc", text)))
    monkeypatch.setenv("NBCUDA_CACHE", str(tmp_path / "cache"))
    return lambda: len(log.read_text())


def test_an_unchanged_source_is_not_rebuilt(builds):
    assert [result(flags=f"-DN={n}") for n in (1, 2, 1, 2)] == [1, 2, 1, 2]
    assert builds() == 2


def test_a_failure_is_never_cached(builds, tmp_path):
    (tmp_path / "broken").touch()
    with pytest.raises(ToolchainError, match="Killed"):
        result(flags="-DN=1")
    (tmp_path / "broken").unlink()
    assert result(flags="-DN=1") == 1


@pytest.mark.parametrize("folder", ["my notes", 'Ana\'s, "new" `x` $HOME é'])
def test_the_cache_notices_headers(device, tmp_path, monkeypatch, folder):
    here = tmp_path / folder
    (here / "more headers").mkdir(parents=True)
    monkeypatch.chdir(here)
    options = {"flags": "-I 'more headers'", "device": device}
    source = '#include "my n.h"\n' + SOURCE
    for path, n in (("more headers/my n.h", 1), ("more headers/my n.h", 2), ("my n.h", 3)):
        (here / path).write_text(f"#define N {n}")
        os.utime(here / path, (0, 0))
        assert result(source, **options) == n
    (here / "my n.h").write_text("\n#error stop")
    with pytest.raises(CompileError, match=r"--> my n.h, line 2"):
        result(source, **options)


@pytest.mark.slow
def test_two_processes_share_a_cold_cache_and_mend_a_damaged_one(tmp_path):
    code = "from tests.toolchain.test_toolchain import result; print(result(flags='-DN=5'))"
    environment = os.environ | {"NBCUDA_CACHE": str(tmp_path)}
    with ThreadPoolExecutor() as pool:
        runs = list(pool.map(lambda _: run_python(code, env=environment), range(2)))
    entries = [path for path in tmp_path.rglob("*") if path.is_file()]
    assert {path.parent.name for path in entries} == {"clang", "core", "kernels", "nvcc"}
    for path in entries:
        os.truncate(path, path.stat().st_size // 2)
    runs.append(run_python(code, env=environment))
    assert [(run.stdout, run.stderr) for run in runs] == [("5\n", "")] * 3


@pytest.mark.parametrize(
    "flags",
    [
        "-O3 -DN=4",
        "-D N=4 -l curand -lcublas -L /nowhere -o out",
        ["--define-macro=N=(2 + 2)", "-std=c++20", "-lineinfo"],
        "-arch sm_75 -DN=4 -Xptxas -O2 --use_fast_math",
        "-gencode arch=compute_86,code=sm_86 -DN=4 -rdc=true",
        "-arch=native\u00a0-DN=4 -Xcompiler -Wall",
    ],
)
def test_flags(flags):
    assert result(flags=flags) == 4


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ("\u2013O3", "en dash"),
        ("-DN='4", "no closing quotation"),
        ("-arch", "needs a value"),
        ("-arch=75", "sm_80"),
        ("-arch=sm_36", "no architecture sm_36"),
        ("--no-such-flag", "no-such-flag"),
    ],
)
def test_wrong_flags(flags, words):
    with pytest.raises(CompileError, match=words):
        result(flags=flags)


@pytest.mark.parametrize(
    "flags",
    [
        ["-DN=$(touch {})"],
        ["-DN=`touch {}`"],
        ["-Xcompiler", ";touch {};"],
        ['-DN=\\";touch {};\\"'],
        ['-DN=";touch {};"'],
    ],
)
def test_flags_never_reach_a_shell(flags, tmp_path):
    with pytest.raises(CompileError):
        result(flags=[flag.format(tmp_path / "touched") for flag in flags])
    assert not (tmp_path / "touched").exists()


def test_flags_are_understood():
    flags = Flags.parse("-arch=sm_90a -Iinc --include-path '/a b' -O3", Path("/here"))
    assert flags == Flags(Arch(9, 0, "a"), (Path("/here/inc"), Path("/a b")), (("-O3", None),))


def test_the_nvcc_suits_the_driver(tmp_path, monkeypatch):
    text = """case $1 in
      --version) echo "Cuda compilation tools, release 12.4, V12.4.131";;
      --list-gpu-code) echo sm_70 sm_75;;
    esac"""
    old = script(tmp_path / "bin/nvcc", text)
    monkeypatch.setenv("PATH", f"{old.parent}:{os.environ['PATH']}")
    assert "site-packages" in find_nvcc().path.parts
    assert find_nvcc(CudaVersion(13, 0), Arch(7, 5)) == find_nvcc()
    assert find_nvcc(CudaVersion(12, 2), Arch(7, 5)).path == old
    assert find_nvcc(CudaVersion(13, 0), Arch(7, 0)).path == old
    with pytest.raises(ToolchainError, match=r"newer than the driver's 10\.2"):
        find_nvcc(CudaVersion(10, 2), Arch(7, 5))


def test_an_old_gpu_gets_no_deprecation_warning(tmp_path, monkeypatch):
    """This nvcc warns as CUDA 12.8's does. tests/test_install.py asks the real one."""
    text = f"""case "$*" in *-Wno-deprecated-gpu-targets*) ;; *-code=*)
      echo "nvcc warning : Support for offline compilation for architectures prior to ..."
    esac
    exec {find_nvcc().path} "$@" """
    monkeypatch.setenv("NBCUDA_NVCC", str(script(tmp_path / "nvcc", text)))
    assert nbcuda.compile(SOURCE, flags="-DN=1").diagnostics == ()


def test_the_requirements_admit_colabs_cuda_12():
    """The extra `cccl` would pin an older version than Colab has."""
    line = re.search(r'"(cuda-toolkit\[nvcc.*)"', (ROOT / "pyproject.toml").read_text())
    toolkit = Requirement(line[1])
    assert "12.8.1" in toolkit.specifier and "cccl" not in toolkit.extras


def test_a_broken_nvcc_is_passed_over_and_a_missing_one_has_a_way_out(tmp_path, monkeypatch):
    working, broken = find_nvcc(), script(tmp_path / "nvcc", "exit 3")
    candidates = [broken, working.path]
    monkeypatch.setattr("nbcuda.toolchain.nvcc._candidates", lambda: candidates)
    assert find_nvcc() == working
    for words in ("failed with status 3", "pip install nvidia-cuda-nvcc"):
        candidates.pop()
        with pytest.raises(ToolchainError, match=words):
            find_nvcc()


def test_long_texts_have_one_entry_only_if_they_are_equal():
    texts = ["x" * 100_000 + end for end in ("a", "a", "b", "\udc80")]
    first, again, *others = (cache.entry("kernels", text) for text in texts)
    assert first == again and len({first, *others}) == 3
