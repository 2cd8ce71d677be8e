"""Each solution passes, and a plausible mistake fails. The lessons' test sees each starter fail."""

import re
from pathlib import Path

import pytest

import nbcuda
from nbcuda import course

FORM = r"// exercise (\w+)\n(.*?)// wrong (\w+)\n// - (.*?)\n// \+ (.*?)\n"
TEXT = "".join(path.read_text() for path in (Path(__file__).parent / "answers").glob("*.cu"))
ANSWERS = {name: rest for name, *rest in re.findall(FORM, TEXT, re.DOTALL)}


def attempt(name, source):
    module = nbcuda.compile(source)
    return course.check(module if "int main" in source else module[name], name)


def test_each_exercise_has_an_answer():
    assert ANSWERS.keys() == course.EXERCISES.keys() and len(ANSWERS) >= 30


@pytest.mark.parametrize("name", course.EXERCISES)
def test_exercise(name):
    solution, failure, old, new = ANSWERS[name]
    assert (result := attempt(name, solution)), result
    assert solution.count(old) == 1
    result = attempt(name, solution.replace(old, new))
    assert result.failure == failure and result.hints, result
