import os
import re

import nbformat
import pytest
from nbformat.v4 import new_code_cell, new_notebook

from nbcuda.course import EXERCISES
from tests.driver.installing import plain_environment
from tests.notebook.lesson import LESSONS, check, execute


def needs_pycuda(path):
    return "import pycuda" in path.read_text()


# `make test-driver` installs PyCUDA, and runs the tests that are marked `stand_in`.
@pytest.mark.end_to_end
@pytest.mark.parametrize(
    "path",
    [pytest.param(path, marks=[pytest.mark.stand_in] * needs_pycuda(path)) for path in LESSONS],
    ids=lambda path: path.name,
)
def test_lesson(path, tmp_path, monkeypatch):
    if needs_pycuda(path):
        monkeypatch.setattr(os, "environ", plain_environment())
    book = nbformat.read(path, 4)
    assert "widgets" not in book.metadata
    assert not any(cell.get("outputs") for cell in book.cells)
    assert check(path, tmp_path) == exercises_of(path)


def exercises_of(path):
    return re.findall(r"course\.check\((\w+)", path.read_text())


def test_each_exercise_is_in_one_lesson():
    assert len(LESSONS) >= 17
    assert sorted(name for path in LESSONS for name in exercises_of(path)) == sorted(EXERCISES)


def test_printf_appears_under_the_cell_that_launched(tmp_path):
    cells = [
        "%load_ext nbcuda",
        '%%cuda\n#include <stdio.h>\n__global__ void k(int n) { printf("%d ", n + threadIdx.x); }',
        "print('before'); k[1, 2](10); print('after')",
        "k[1, 1](20)",
    ]
    outputs = execute(new_notebook(cells=list(map(new_code_cell, cells))), tmp_path)
    printed = ["".join(output.get("text", "") for output in cell) for cell in outputs]
    assert printed == ["", "", "before\n10 11 after\n", "20 "]
