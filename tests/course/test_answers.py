"""Each solution passes, and a plausible mistake fails. The lessons' test sees each starter fail."""

import functools
import re
from pathlib import Path

import pytest

from nbcuda import course
from tests.course.support import HOPPER, compiled

FORM = r"// exercise (\w+)\n(.*?)// wrong (\w+)\n// - (.*?)\n// \+ (.*?)\n"
TEXT = "".join(path.read_text() for path in (Path(__file__).parent / "answers").glob("*.cu"))
ANSWERS = {name: rest for name, *rest in re.findall(FORM, TEXT, re.DOTALL)}
SLOW = "replay", "causal", "dropout"


def source_of(name, is_wrong):
    solution, _, old, new = ANSWERS[name]
    assert solution.count(old) == 1
    return solution.replace(old, new) if is_wrong else solution


def special_header(source):
    """Answers that need another GPU, or a header that is slow to compile, are built apart."""
    return next((name for name in (HOPPER, "curand_kernel.h") if name in source), None)


@functools.cache
def all_kernels(is_wrong, header):
    """One source for all of them saves many runs of nvcc."""
    sources = (source_of(name, is_wrong) for name in ANSWERS)
    kernels = (source for source in sources if "int main" not in source)
    return compiled("".join(source for source in kernels if special_header(source) == header))


def attempt(name, is_wrong):
    source = source_of(name, is_wrong)
    if "int main" in source:
        return course.check(compiled(source), name)
    return course.check(all_kernels(is_wrong, special_header(source))[name], name)


def test_each_exercise_has_an_answer():
    assert ANSWERS.keys() == course.EXERCISES.keys() and len(ANSWERS) >= 30


@pytest.mark.end_to_end
@pytest.mark.parametrize(
    "name", [pytest.param(n, marks=[pytest.mark.slow] * (n in SLOW)) for n in course.EXERCISES]
)
def test_exercise(name):
    assert (result := attempt(name, is_wrong=False)), result
    result = attempt(name, is_wrong=True)
    assert result.failure == ANSWERS[name][1] and result.hints, result
