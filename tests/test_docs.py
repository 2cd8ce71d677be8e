"""Each page's examples run in order, in one notebook, and its links lead somewhere."""

import re

import pytest

from tests.notebook.conftest import notebook  # noqa: F401
from tests.support import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
# What the pages take as given. The README stands alone.
GIVEN = [
    """%%cuda
    __global__ void saxpy(float a, const float* x, float* y, int n) {
      int i = blockIdx.x * blockDim.x + threadIdx.x;
      if (i < n) y[i] += a * x[i];
    }
    __global__ void blur(const float* image, float* out) { if (threadIdx.x == 9999) *out = *image; }""",
    """%%cuda
    #define TILE 16
    __global__ void matmul(const float* a, const float* b, float* c, int n) {
      int x = blockIdx.x * TILE + threadIdx.x, y = blockIdx.y * TILE + threadIdx.y;
      if (x >= n || y >= n) return;
      float sum = 0;
      for (int k = 0; k < n; k++) sum += a[y * n + k] * b[k * n + x];
      c[y * n + x] = sum;
    }""",
    """n = width = height = 128; blocks, grid, block = 1, (8, 8), (16, 16)
x, y = np.ones((2, n), np.float32)
a, b, c, image, out = np.ones((5, n, n), np.float32)""",
]


def examples(page):
    return re.findall(r"^```(?:python|cuda)\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)


# tests/cuda/python/test_pycuda.py runs the page on PyCUDA, in a process of its own.
@pytest.mark.end_to_end
@pytest.mark.parametrize(
    "page", [p for p in PAGES if examples(p) and p.name != "pycuda.md"], ids=lambda page: page.name
)
def test_examples(page, notebook, tmp_path, monkeypatch):  # noqa: F811
    monkeypatch.chdir(tmp_path)
    for cell in GIVEN * (page.name != "README.md") + examples(page):
        ran = notebook(cell)
        assert ran.error is None and "SyntaxError" not in ran.text, ran.text


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links(page):
    prose = re.sub(r"```.*?```|`.*?`", "", page.read_text(), flags=re.DOTALL)
    for file, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / file if file else page
        assert target.exists(), file
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text().lower(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h).replace(" ", "-") for h in headings]


def test_the_paths_that_the_architecture_names_exist():
    text = (ROOT / "docs/architecture.md").read_text()
    paths = re.findall(r"`(?!__)([\w/]+(?:/|\.py|\.cpp|\.h|\.csv))`", text)
    missing = [p for p in paths if not any((base / p).exists() for base in (ROOT, ROOT / "nbcuda"))]
    assert paths and not missing
