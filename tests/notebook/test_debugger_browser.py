"""Ten wrong kernels, each traced to its line in real JupyterLab with the debugger's widget alone."""

import contextlib

import pytest
from playwright.sync_api import expect

from tests.notebook.browser import SCREENSHOTS, cell_with, wait_for_all
from tests.tools.debugger.kernels import line_of

pytestmark = pytest.mark.browser
KERNELS = """%%cuda
__global__ void transpose(const float* in, float* out) {
  __shared__ float tile[8][8];
  int x = threadIdx.x, y = threadIdx.y;
  tile[y][x] = in[(blockIdx.y * 8 + y) * 16 + blockIdx.x * 8 + x];
  __syncthreads();
  out[(blockIdx.x * 8 + y) * 16 + blockIdx.y * 8 + x] = tile[y][x];  // swapped
}
__global__ void blur(const float* in, float* out) {
  __shared__ float s[34];
  int t = threadIdx.x, i = 1 + blockIdx.x * 32 + t;
  s[t + 1] = in[i];
  if (t == 0) s[0] = in[i - 1];
  if (t == 31) s[33] = in[i];  // halo
  __syncthreads();
  out[i] = s[t] + s[t + 1] + s[t + 2];
}
__global__ void reduce(const float* in, float* out) {
  __shared__ float s[64];
  int t = threadIdx.x;
  s[t] = in[t];
  for (int stride = 32; stride > 1; stride /= 2) {  // stride
    __syncthreads();
    if (t < stride)
      s[t] += s[t + stride];  // pair
  }
  if (t == 0) out[0] = s[0];
}
__global__ void softmax(const float* in, float* out) {
  float v = in[threadIdx.x];
  float e = expf(v);  // overflow
  float sum = e;
  for (int d = 16; d; d /= 2) sum += __shfl_xor_sync(~0u, sum, d);
  out[threadIdx.x] = e / sum;
}
__global__ void reverse(const float* in, float* out) {
  __shared__ float s[64];
  s[threadIdx.x] = in[threadIdx.x];
  out[threadIdx.x] = s[63 - threadIdx.x];  // early
}
__global__ void scale(float* v, int n) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i <= n)
    v[i] *= 2;  // overrun
}
__device__ float mean(int sum, int count) {
  float result = sum / count;  // truncated
  return result;  // <b>$x$</b> & return
}
__global__ void average(const int* in, float* out) {
  int a$b = in[threadIdx.x] + in[threadIdx.x + 1];
  out[threadIdx.x] = mean(a$b, 2);
}
__global__ void rows(const float* in, float* out) {
  float sum = 0;
  for (int row = 0; row < 2; row++) {
    for (int k = 0; k < 4; k++)  // stale
      sum += in[(2 * threadIdx.x + row) * 4 + k];
    out[2 * threadIdx.x + row] = sum;
  }
}
__global__ void fill(float* out) {
  int i = blockIdx.x + blockDim.x + threadIdx.x;  // plus
  out[i] = 1;
}
__global__ void brightest(const float* in, float* out) {
  float best = 0;  // start
  for (int k = 0; k < 4; k++) best = fmaxf(best, in[4 * threadIdx.x + k]);
  out[threadIdx.x] = best;
}"""
CELLS = [
    "%load_ext nbcuda\nimport numpy as np\nx, y = np.arange(256, dtype='f'), np.zeros(256, 'f')",
    KERNELS,
    "transpose[(2, 2), (8, 8)].debug(x.reshape(16, 16), y.reshape(16, 16))",
    "blur[2, 32].debug(x, y)",
    "reduce[1, 64].debug(x, y)",
    "softmax[1, 32].debug(3 * x, y)",
    "reverse[1, 64].debug(x, y)",
    "scale[2, 32].debug(x[:40], 40, block=1)",
    "average[1, 32].debug(x.astype('i'), y)",
    "rows[1, 32].debug(x, y)",
    "fill[4, 32].debug(y)",
    "brightest[1, 32].debug(x - 50, y)",
]


def at(label):
    return line_of(KERNELS, label)


@pytest.fixture(scope="module")
def page(lab):
    page = lab("debugger", CELLS)
    page.set_viewport_size({"width": 1300, "height": 1000})
    wait_for_all(page)
    yield page
    page.close()


class Debugger:
    """The parts of one kernel's widget. Each action waits until the status has the given words."""

    def __init__(self, page, kernel):
        self.kernel, cell = kernel, cell_with(page, f"{kernel}[")
        self.box = page.locator(f'[data-windowed-list-index="{cell}"] .nbcuda-debugger')
        self.status, self.trail = self.box.get_by_role("status"), self.box.locator(".nbcuda-why")
        self.sees("Block")

    def sees(self, words):
        expect(self.box).to_contain_text(words, timeout=20_000)

    def is_at(self, line):
        expect(self.status).to_contain_text(f"about to run line {line}.", timeout=20_000)

    def type(self, label, text):
        self.box.get_by_label(label, exact=True).fill(text)
        self.box.get_by_label(label, exact=True).press("Enter")

    def click_line(self, line):
        self.box.locator(".nbcuda-source").get_by_text(
            f"{line}\N{NO-BREAK SPACE}\N{NO-BREAK SPACE}"
        ).last.click()
        self.is_at(line)

    def button(self, name):
        self.box.get_by_role("button", name=name, exact=True).click()

    def cell(self, title):
        return self.box.locator(f'i[title="{title}"]')

    def has_cell(self, title):
        expect(self.cell(title)).to_be_visible(timeout=20_000)

    def shoot(self, name=""):
        self.box.screenshot(path=SCREENSHOTS / f"debugger-{name or self.kernel}.png")


def test_a_swapped_tile_index(page):
    debugger = Debugger(page, "transpose")
    debugger.type("why", "out[9, 2]")  # It should be in[2][9].
    debugger.sees(
        f"out[9][2] = 26.0, written by thread (2, 1, 0) of block (1, 0, 0) at line {at('swapped')}"
    )
    debugger.has_cell("tile[2][1] = 41.0")
    debugger.shoot()
    debugger.button("tile[1][2] = 26.0")
    debugger.sees("in[1][10] = 26.0")
    debugger.button("out[9][2]")
    debugger.is_at(at("swapped"))


def test_a_halo_that_is_off_by_one(page):
    debugger = Debugger(page, "blur")
    debugger.button("Next barrier")
    debugger.cell("s[33] = 32.0").click()  # Its neighbour has the same value.
    debugger.is_at(at("halo"))
    debugger.sees("in[32] = 32.0")
    debugger.shoot()


def test_a_stride_that_stops_early_by_the_keyboard(page):
    debugger = Debugger(page, "reduce")
    debugger.box.get_by_label("colour by").select_option("stride")
    debugger.click_line(at("pair"))
    keys = debugger.box.locator(".nbcuda-keys")
    for active in 16, 8, 4, 2:
        keys.press("n")
        debugger.sees(f"{active} of 64 threads are")
    debugger.has_cell("thread (1, 0, 0): stride = 2")
    debugger.has_cell("thread (2, 0, 0) is off")
    keys.press("ArrowRight")
    debugger.is_at(at("stride"))
    debugger.has_cell("thread (0, 0, 0): stride = 1")
    debugger.shoot()
    keys.press("ArrowRight")
    debugger.is_at(at("pair") + 2)  # The loop has ended, and s[1] was never added.
    keys.press("ArrowDown")
    debugger.sees("Thread (1, 0, 0)")
    keys.press("ArrowLeft")
    debugger.is_at(at("stride"))
    keys.press("b")
    debugger.sees("There is none later")
    debugger.type("line", str(at("pair") - 1))
    debugger.is_at(at("pair") - 1)
    assert page.evaluate("jupyterapp.shell.currentWidget.content.model.cells.length") == len(CELLS)


def test_an_overflow_in_softmax_in_the_dark_theme(page):
    debugger = Debugger(page, "softmax")
    debugger.click_line(at("overflow"))
    debugger.has_cell("thread (30, 0, 0): v = 90.0")
    debugger.button("Step")
    debugger.cell("thread (30, 0, 0): e = inf").click()
    debugger.sees("Thread (30, 0, 0)")
    with theme(page, "Dark"):
        debugger.shoot()
        ink = debugger.status.evaluate("status => getComputedStyle(status).color")
        assert ink.startswith(("rgb(255, 255, 255", "rgba(255, 255, 255"))


@contextlib.contextmanager
def theme(page, name):
    def change(name):
        page.evaluate(
            f"jupyterapp.commands.execute('apputils:change-theme', {{theme: 'JupyterLab {name}'}})"
        )
        expect(page.locator("body")).to_have_attribute("data-jp-theme-name", f"JupyterLab {name}")
        expect(page.locator("#jupyterlab-splash")).to_have_count(0)

    change(name)
    try:
        yield
    finally:
        change("Light")


def test_a_missing_barrier(page):
    debugger = Debugger(page, "reverse")
    debugger.type("why", "out[0]")
    debugger.is_at(at("early"))
    debugger.button("s[63] = unset")
    debugger.sees("s[63] had no value, as no thread had written it")
    debugger.shoot()


def test_a_fault_opens_at_its_line_and_thread(page):
    debugger = Debugger(page, "scale")
    debugger.is_at(at("overrun"))
    debugger.sees("Thread (8, 0, 0)")
    debugger.sees("reads v[40], but v has 40 elements")
    debugger.has_cell("thread (8, 0, 0): i = 40")
    debugger.shoot()
    debugger.type("block", "7")
    debugger.sees("a grid of 2 has no block 7")


def test_an_integer_division_in_a_called_function_whose_text_stays_text(page):
    debugger = Debugger(page, "average")
    debugger.type("thread", "3")
    debugger.sees("Thread (3, 0, 0)")
    debugger.click_line(at("truncated") + 1)
    rows = debugger.box.locator("tr")
    expected = [f"in mean, at line {at('truncated') + 1}", "sum7int", "count2int", "result3.0float"]
    expect(rows).to_contain_text([*expected, "in average", "a$b7int"])
    debugger.sees("<b>$x$</b> & return")
    assert debugger.box.locator("mjx-container, option b").count() == 0
    debugger.shoot()


def test_a_sum_that_is_not_reset_by_dragging_through_time(page):
    debugger = Debugger(page, "rows")
    debugger.type("why", "out[1]")
    debugger.sees("It came from 8 elements")  # A row has four.
    handle = debugger.box.locator(".noUi-handle")
    handle.drag_to(debugger.box.get_by_role("button", name="Back"))
    debugger.sees("step 1 of")
    debugger.click_line(at("stale"))
    for step in range(5):
        debugger.button("Next pass")
        debugger.sees(f"step {5 + 2 * step + (step == 4)} of")
    expect(debugger.box.locator("tr")).to_contain_text(["sum6.0float", "row1int"])
    debugger.shoot()


def test_a_plus_for_a_times(page):
    debugger = Debugger(page, "fill")
    debugger.type("why", "out[5]")
    debugger.sees("out[5] = 0.0, which the launch did not write")
    debugger.button("Step")
    debugger.sees(f"line {at('plus')} has just")
    debugger.has_cell("thread (5, 0, 0): i = 37")
    debugger.type("block", "1")
    debugger.sees("Block (1, 0, 0), step 1")
    debugger.button("Step")
    debugger.has_cell("thread (5, 0, 0): i = 38")
    debugger.shoot()


def test_a_maximum_that_starts_at_zero_and_the_saved_picture(page, lab):
    debugger = Debugger(page, "brightest")
    debugger.type("why", "out[0]")
    debugger.sees("out[0] = 0.0")
    debugger.sees("in[3] = -47.0")  # None of the four inputs is the result.
    debugger.box.get_by_label("colour by").select_option("best")
    debugger.click_line(at("start") + 1)
    debugger.has_cell("thread (0, 0, 0): best = 0.0")
    debugger.sees(f"line {at('start')} has just")
    debugger.shoot()
    assert page.get_by_text("Traceback").count() == 0

    page.evaluate("jupyterapp.shell.currentWidget.context.save()")
    page.evaluate("jupyterapp.shell.currentWidget.sessionContext.shutdown()")
    reopened = lab("debugger", run=False)
    cell = cell_with(reopened, "scale[")
    saved = reopened.locator(f'[data-windowed-list-index="{cell}"] .nbcuda-saved')
    expect(saved.locator("img")).to_be_visible()
    saved.screenshot(path=SCREENSHOTS / "debugger-saved.png")
    reopened.close()
