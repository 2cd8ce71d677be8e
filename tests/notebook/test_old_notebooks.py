"""Notebooks that were written for `!nvcc` or for nvcc_plugin."""

import sys
from pathlib import Path

import pytest

from nbcuda.notebook.magics import colab

MAIN = """#include <cstdio>
#include "six.h"
__global__ void k() { printf("%d\\n", SIX * 7); }
int main() { k<<<1, 1>>>(); cudaDeviceSynchronize(); MORE; }
"""


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.end_to_end
def test_nvcc_plugins_files_run_alone_together_and_through_the_shell(notebook):
    saved = notebook("%%cuda --name six.h\n#define SIX 6\n#define MORE")
    assert Path("src/six.h").read_text().startswith("#define SIX 6")
    assert "warning[old-code]" in saved.text and "%%cuda_group_save" in saved.text
    assert "42\n" not in notebook(f"%%cuda --name a.cu --compile false\n{MAIN}").text
    assert "42\n" in notebook(f"%%cuda -n a.cu -c True\n{MAIN}").text
    notebook("lines = !nvcc src/a.cu -o a && ./a")
    assert notebook.names["lines"] == ["42"]

    notebook("%%cuda --name six.h\n#define SIX 5\nvoid more();\n#define MORE more()")
    notebook('%%cuda --name b.cu\n#include <cstdio>\nvoid more() { puts("more"); }')
    assert "35\nmore\n" in notebook("%%cuda_run\n# nvcc_plugin ignores this").text


@pytest.mark.parametrize(
    ("cell", "message"),
    [
        ("%%cuda --name ../a.cu\n//", "not a plain file name"),
        ("%%cuda --name a.cu --compile perhaps\n//", "true or false"),
        ("%cuda_run", "has no .cu file"),
    ],
)
def test_a_mistake_in_nvcc_plugins_magics(notebook, cell, message):
    assert message in notebook(cell).text
    assert not list(Path().rglob("*.cu"))


@pytest.mark.parametrize("name", ["nvcc_plugin", "nvcc4jupyter"])
def test_the_old_extensions_load_without_being_installed(notebook, name, monkeypatch):
    aliases = [folder for folder in sys.path if folder.endswith("aliases")]
    monkeypatch.setattr(sys, "path", aliases)
    cuda = notebook.shell.find_cell_magic("cuda")
    result = notebook(f"%load_ext {name}")
    assert (result.error, result.text) == (None, "")
    assert notebook.shell.find_cell_magic("cuda") == cuda
    del sys.modules[name]


def test_colabs_folder_is_the_notebooks_for_building_and_running_only(tmp_path):
    def redirected(cell):
        return "".join(colab.redirect(cell.splitlines(True), tmp_path / "my labs"))

    home = f"'{tmp_path}/my labs'"
    assert (
        redirected("!nvcc -I/content /content/a.cu -o /content/a && /content/a; rm /content/a\n")
        == f"!nvcc -I{home} {home}/a.cu -o {home}/a && {home}/a; rm /content/a\n"
    )
    for cell in ("!rm -rf /content/*", "!nvcc /contents/a b/content/a", "%%cuda\n!/content/a"):
        assert redirected(cell) == cell


@pytest.mark.skipif(Path("/content").exists(), reason="the folder is real here")
def test_a_program_is_written_and_run_in_colabs_folder(notebook):
    assert not notebook("%%writefile /content/a.sh\n#!/bin/sh\necho ran > mark").error
    Path("a.sh").chmod(0o755)
    notebook("!/content/a.sh")
    assert Path("mark").read_text() == "ran\n"


def test_comments_may_stand_above_a_cell_magic(notebook):
    assert not notebook("#@title Lab 1\n\n# %%cu\n%%writefile a.h\n#define SIX 6").error
    assert Path("a.h").read_text() == "#define SIX 6\n"
    broken = notebook("# Lab 1\n%%cuda\n__global__ void k() { missing(); }")
    assert "line 3" in str(broken.error)
