"""A right result by the wrong technique fails, and other honest styles pass."""

import functools
import re
from pathlib import Path

import pytest

from nbcuda import course
from nbcuda.course.exercises import modern
from tests.course.support import compiled

FORM = r"^// (?:passes|fails: (.*))\n(?:__global__ )?void ((\w+)_\w+)\("
SLOW = {exercise.name for exercise in modern.ALL}
ANSWERS = [
    pytest.param(
        path, name, exercise, words, id=name, marks=[pytest.mark.slow] * (exercise in SLOW)
    )
    for path in sorted((Path(__file__).parent / "styles").glob("*.cu"))
    for words, name, exercise in re.findall(FORM, path.read_text(), re.MULTILINE)
]


@functools.lru_cache(1)
def module_of(path):
    return compiled(path.read_text())


def test_each_exercise_has_a_lazy_answer_and_another_honest_one():
    lazy = {a.values[2] for a in ANSWERS if a.values[3]}
    honest = {a.values[2] for a in ANSWERS if not a.values[3]}
    assert lazy == honest == course.EXERCISES.keys()


@pytest.mark.end_to_end
@pytest.mark.parametrize(("path", "name", "exercise", "words"), ANSWERS)
def test_answer(path, name, exercise, words, monkeypatch):
    monkeypatch.setenv("ANSWER", name)
    module = module_of(path)
    result = course.check(module if path.stem == "programs" else module[name], exercise)
    if words:
        assert not result and words in result.message and result.hints, result
    else:
        assert result, result
