"""The system headers that begin a source are precompiled, unless that could change their meaning."""

import pytest

import nbcuda
from nbcuda import ast
from nbcuda.compiler import job_for, source_of
from nbcuda.devices import get_device
from nbcuda.frontend.parsing import invocation
from nbcuda.toolchain import cache


@pytest.mark.parametrize(
    ("text", "flags", "expected"),
    [
        ("// a\n#include <cstdio>\n/* b */\n#include <mma.h>\nint x;", "-DN=1", "cstdio mma.h"),
        ("#include <cstdio>\n#include <math.h>", "", ""),
        ("#include <vector>\n#define A\n#include <map>", "", "vector"),
        ("// a \\\n#include <vector>", "", ""),
        ("/*\n#include <vector>\n*/", "", ""),
        ("#include <saved.h>\n#include <vector>", "", ""),
        ("#include <queue>", "", ""),
        ("#include <cuda_fp16.h>", "-D__CUDA_NO_HALF_OPERATORS__", ""),
    ],
)
def test_which_headers(text, flags, expected, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "queue").touch()
    job = job_for(source_of(text, headers={"saved.h": ""}), flags, get_device("cpu"))
    assert invocation._leading_includes(job) == tuple(expected.split())


def test_their_macros_and_types_are_in_the_tree():
    text = "#include <cuda_fp16.h>\n__global__ void k(half* x) { *x = CUDART_ONE_FP16; }"
    tree = nbcuda.parse(text)
    assert not tree.partial and "*x = CUDART_ONE_FP16;" in ast.unparse(tree)


def test_a_missing_header_is_still_an_error():
    with pytest.raises(nbcuda.CompileError, match="vectr"):
        nbcuda.parse("#include <vectr>\n__global__ void k() {}")


def test_clang_does_not_read_the_digest_that_ends_a_cache_entry(tmp_path, monkeypatch):
    """One digest in about a thousand starts with 0x49, which opens a block in LLVM's bitstream."""
    job = job_for(source_of("__global__ void k() {}"), "", get_device("cpu"))
    header = cache.read(invocation._precompiled(job, (), may_have_errors=True))
    entry = tmp_path / "entry"
    entry.write_bytes(header + bytes.fromhex("4920ed14").ljust(32, b"\xff"))
    monkeypatch.setattr(invocation, "_precompiled", lambda *_, **__: entry)
    assert "k" in [cursor.spelling for cursor in invocation.run_clang(job).cursor.get_children()]
