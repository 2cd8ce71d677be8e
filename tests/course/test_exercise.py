"""What a lecturer writes, and what a student is told."""

import numpy as np
import pytest

import nbcuda
from nbcuda import course
from nbcuda.course import Exercise, ProgramExercise
from tests.support import kernel

DOUBLE = Exercise(
    "<b>double</b>",
    inputs=lambda n, rng: {"x": rng.integers(1, 99, n, np.int32)},
    reference=lambda x: {"out": 2 * x},
    hints="Multiply by <2>.",
    timeout=0.3,
)


def attempt(body, device="cpu", parameters="int* x, int* out, int n"):
    source = (
        f"__global__ void k({parameters}) {{\n int i = blockIdx.x * 256 + threadIdx.x;\n{body} }}"
    )
    return DOUBLE.check(kernel(source, device))


def test_a_reference_can_ask_for_a_parameter_called_in():
    exercise = Exercise("copy", lambda n: {"in": np.arange(n)}, lambda in_: {"out": in_}, sizes=[9])
    source = (
        "__global__ void k(int* in, int* out) { if (int i = threadIdx.x; i < 9) out[i] = in[i]; }"
    )
    assert exercise.check(kernel(source))


def test_a_result_can_be_asserted(device):
    assert attempt("if (i < n) out[i] = 2 * x[i];", device, "int n, int* out, const int* x")
    result = attempt("out[i + (1ll << 32)] = 2 * x[i];", device)
    with pytest.raises(AssertionError, match=r"not solved yet(.|\n)*out-of-bounds"):
        assert result, result


@pytest.mark.parametrize(
    ("body", "failure", "words"),
    [
        ("if (i < n - 1) out[i] = 2 * x[i];", "output", "n = 100, out[99] was never written"),
        ("if (i < n) out[i] += 2 * x[i];", "output", "Of its 100 elements, 100 are wrong"),
        ("if (i < n) out[i] = i ? 2 * x[i - 1] : 0;", "output", "one place too late"),
        ("if (i < n) out[i] = x[i] *= 2;", "output", "the input `x` was changed"),
        ("if (i < min(n, 256)) out[i] = 2 * x[i];", "output", "With n = 257"),
        ("while (n) atomicAdd(out, 1);", "timeout", "endless loop"),
    ],
)
def test_what_a_student_is_told(body, failure, words):
    result = attempt(body)
    assert (result.ok, result.failure) == (False, failure) and words in result.message
    html = result._repr_html_()
    assert "&lt;b&gt;double" in html and "Multiply by &lt;2&gt;." in html
    assert ("<img" in html) == (failure == "output")


def test_what_is_no_answer():
    assert "must be called x, out, n" in attempt("", parameters="int* x, int* y").message
    assert "needs an array of float32" in attempt("", parameters="float* x, int* out").message
    assert "needs a kernel, not a ndarray" in DOUBLE.check(np.zeros(1)).message
    with pytest.raises(nbcuda.UnknownNameError, match="no exercise is called `k`"):
        course.check(kernel("__global__ void k() {}"))


def test_swapped_axes_are_named_and_drawn():
    result = course.check(
        kernel("""__global__ void mirror(const float* image, float* out, int width, int height) {
          int x = blockIdx.x * 16 + threadIdx.x, y = blockIdx.y * 16 + threadIdx.y;
          if (x < width && y < height) out[x * height + y] = image[y * width + width - 1 - x];
        }""")
    )
    assert "Rows and columns are swapped" in result.message and "<img" in result._repr_html_()


def test_a_lecturers_mistakes_are_raised():
    with pytest.raises(nbcuda.LaunchError, match="cannot limit `sectors`"):
        Exercise("e", lambda n: {}, dict, budget={"sectors": 1})
    with pytest.raises(nbcuda.LaunchError, match=r"a number for each of \(width, height\)"):
        Exercise("e", lambda width, height: {}, dict, sizes=[8])
    with pytest.raises(nbcuda.LaunchError, match="must name its outputs"):
        Exercise("e", lambda n: {}, lambda n: np.zeros(n)).check(kernel("__global__ void k() {}"))
    with pytest.raises(nbcuda.LaunchError, match="inputs must name"):
        Exercise("e", lambda n: (n,), dict, sizes=100).check(kernel("__global__ void k() {}"))


def test_an_unwritten_bool_is_not_true():
    exercise = Exercise("e", lambda n: {}, lambda n: {"out": np.ones(n, bool)})
    assert (
        "nothing was written" in exercise.check(kernel("__global__ void k(bool* out) {}")).message
    )


def test_a_programs_integers_must_be_exact():
    module = nbcuda.compile('#include <cstdio>\nint main() { int unused; puts("123456789"); }')
    assert ProgramExercise("e", lambda n: n, sizes=123456789).check(module)
    assert ProgramExercise("e", float, sizes=123456788).check(module)
    result = ProgramExercise("e", lambda n: n, sizes=123456788).check(module)
    assert "is 123456789, but should be 123456788" in result.message


def test_an_endless_program_is_stopped():
    module = nbcuda.compile("int main() { for (volatile int go = 1; go;) {} }")
    assert ProgramExercise("e", np.arange, timeout=0.3).check(module).failure == "timeout"
