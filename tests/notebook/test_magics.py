import pytest

import nbcuda


def cell(value, name="k", line=""):
    return f"%%cuda {line}\n__global__ void {name}(int* x) {{ *x = {value}; }}"


def launch(notebook, kernel="k"):
    notebook.names["x"][0] = 0
    ran = notebook(f"{kernel}[1, 1](x)")
    assert not ran.error, ran.text
    return notebook.names["x"][0]


def test_a_cell_defines_and_shows_its_kernels(notebook, device):
    ran = notebook(cell(5, line=f"--module m --device {device}"))
    assert launch(notebook) == launch(notebook, "m['k']") == 5
    assert ran.text == ""
    html = ran.shown[0]["text/html"]
    assert all(part in html for part in ("k(int* x)", "registers", notebook.names["m"].device.name))


def test_isolate(notebook, device):
    notebook(cell(5, line=f"--isolate --device {device}"))
    assert launch(notebook) == 5
    assert notebook.names["k"].device.id == {"cpu": "cpu", "gpu": "isolated:0"}[device]


@pytest.mark.parametrize(("above", "line"), [("", 3), ("\n \n", 5)])
def test_errors_show_the_editors_line_and_no_traceback(notebook, above, line):
    ran = notebook(f"{above}%%cuda\n__global__ void k(int* x) {{\n  *x = oops;\n}}")
    assert isinstance(ran.error, nbcuda.CompileError)
    assert f"--> In [2], line {line}\n" in ran.text
    assert f"{line} |   *x = oops;" in ran.text
    assert ".py" not in ran.text


@pytest.mark.parametrize(
    "line",
    ['-c "-O3 -DN=4"', "-c '-l curand' -c -DN=4", "-arch=sm_75 -DN=4", "--compiler-args=-DN={2+2}"],
)
def test_flags(notebook, line):
    notebook(cell("N", line=line))
    assert launch(notebook) == 4


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("-c '-O3", "no closing quotation"),
        ("--module 1x", "Python name"),
        ("-t", "no main() to run"),
    ],
)
def test_wrong_flags(notebook, line, words):
    ran = notebook(cell(1, line=line))
    assert ran.error
    assert words in ran.text


def test_headers(notebook):
    for value in (1, 2):
        notebook(f"%%cuda --header value.cuh\n#define N {value}")
        notebook(cell("N").replace("\n", '\n#include "value.cuh"\n'))
        assert launch(notebook) == value
    assert "plain file name" in notebook("%%cuda --header ../value.cuh\nint x;").text


def test_templates_and_overloads(notebook):
    ran = notebook("""%%cuda
    template <class T, int N> __global__ void made(T* x) { *x = N; }
    __global__ void over(int* x) { *x = 1; }
    __global__ void over(float* x) {}
    namespace ns { __global__ void inner(int* x) { *x = 2; } }""")
    assert "made&lt;T, N&gt;" in ran.shown[0]["text/html"]
    assert launch(notebook, "made['int, 7']") == launch(notebook, "made['made<int, 7>']") == 7
    assert (launch(notebook, "over['(int*)']"), launch(notebook, "inner")) == (1, 2)
    assert "over(float*)" in notebook("over[1, 1](x)").text
    assert "is a template" in notebook("made.over(1)(x)").text


@pytest.mark.parametrize(
    ("name", "variable", "note"),
    [
        ("sum", "sum", "hides Python's built-in"),
        ("lambda", "lambda_", "`lambda_`"),
        ("np", "np", "replaces a module"),
    ],
)
def test_names_that_clash(notebook, name, variable, note):
    assert note in notebook(cell(3, name)).text
    assert launch(notebook, variable) == 3


def test_an_edited_cell_runs_its_new_code_and_announces_the_old(notebook):
    notebook(cell(1), id="a")
    notebook("old = k[1, 1]")
    notebook(cell(2), id="a")
    assert launch(notebook) == 2
    notebook(cell(3, "renamed"), id="a")
    for stale in ("old(x)", "k[1, 1](x)"):
        with pytest.warns(nbcuda.StaleKernelWarning, match="k is out of date: In"):
            notebook(stale)


@pytest.mark.filterwarnings("error")
def test_other_cells_and_unchanged_ones_are_not_stale(notebook):
    notebook(cell(1), id="a")
    notebook("first = k")
    notebook(cell(1), id="a")
    notebook(cell(2), id="b")
    assert (launch(notebook, "first"), launch(notebook)) == (1, 2)


@pytest.mark.parametrize(
    ("broken", "id"), [(cell("oops"), "b"), ("%%cuda\n__glbal__ void k() {}", "a")]
)
def test_after_a_failed_build_the_old_kernel_does_not_run(notebook, broken, id):
    notebook(cell(1), id="a")
    assert notebook(broken, id=id).error
    assert "did not compile" in notebook("k[1, 1](x)").text
    assert notebook.names["x"][0] == 0
    notebook(cell(1), id=id)
    assert launch(notebook) == 1


def test_warnings_are_shown(notebook):
    ran = notebook("%%cuda\n__global__ void k(int* x) { int a; *x = a; }\nint main() {}")
    assert "warning[uninitialized]" in ran.text


def test_after_a_wrong_flag_the_old_kernel_does_not_run(notebook):
    notebook(cell(1), id="a")
    assert notebook(cell(2, line="--module 1x"), id="a").error
    assert "did not compile" in notebook("k[1, 1](x)").text


def test_a_changed_header_makes_only_its_includers_stale(notebook):
    notebook("%%cuda --header inner.cuh\n#define N 1")
    notebook('%%cuda --header outer.cuh\n#include "inner.cuh"')
    notebook(cell("N").replace("\n", '\n#include "outer.cuh"\n'))
    notebook(cell(5, "other"))
    notebook("%%cuda --header inner.cuh\n#define N 2")
    with pytest.warns(nbcuda.StaleKernelWarning, match="inner.cuh has changed") as caught:
        assert (launch(notebook), launch(notebook, "other")) == (1, 5)
    assert len(caught) == 1
