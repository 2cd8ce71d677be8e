"""The first lesson in real JupyterLab. Screenshots go to build/screenshots."""

import json
import os
import re
import secrets
import shutil
import subprocess
import sys
import time

import nbformat
import pytest
from nbformat.v4 import new_code_cell, new_notebook
from playwright.sync_api import expect, sync_playwright

from tests.notebook.lesson import LESSONS
from tests.support import ROOT

pytestmark = pytest.mark.browser
SCREENSHOTS = ROOT / "build/screenshots"
ENDLESS = [
    "%load_ext nbcuda",
    "%%cuda\n__global__ void spin(bool go) { while (go) {} }",
    "spin[1, 1](False); print('spin' + 'ning', flush=True); spin[8, 64](True)",
    "spin[1, 1](False); print('still ' + 'here')",
]
SCALE = """%%cuda --module m --show {}
__global__ void scale(float* x, int n) {{
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n) x[i] *= 2;
}}"""
PROGRAM = """%%cuda
#include <cstdio>
__global__ void twice(int n) { printf("twice is %d\\n", 2 * n); while (!n) {} }
int main() {
  for (int n; printf("a number? "), scanf("%d", &n) == 1;) twice<<<1, 1>>>(n), cudaDeviceSynchronize();
}"""
ANALYSES = [
    "%load_ext nbcuda\nimport numpy as np\nx = np.ones((2, 512, 512), np.float32)",
    """%%cuda
__global__ void turn(const float* in, float* out, int n) {
  __shared__ float tile[32][32];
  int x = threadIdx.x, y = threadIdx.y, left = 32 * blockIdx.x, top = 32 * blockIdx.y;
  tile[y][x] = in[(top + y) * n + left + x];
  out[(top + x) * n + left + y] = 2 * tile[x][y];
}""",
    "turn[(16, 16), (32, 32)].sanitize(*x, 512)",
    "turn[(16, 16), (32, 32)].profile(*x, 512, gpu='T4')",
]
LANGUAGE = ["%load_ext nbcuda", SCALE.format("ptx"), SCALE.format("ast"), "m.ast", "%%cuda\n"]


@pytest.fixture(scope="module")
def chromium():
    names = (os.environ.get("CHROMIUM", "chromium"), "chromium-browser", "google-chrome")
    path = next(filter(None, map(shutil.which, names)), None)
    if not path:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("Chromium is not installed")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path)


@pytest.fixture(scope="module")
def lab(chromium, tmp_path_factory):
    """A function that opens a notebook and runs all its cells."""
    folder, token = tmp_path_factory.mktemp("lab"), secrets.token_hex()
    shutil.copy(LESSONS[0], folder / "lesson.ipynb")
    metadata = nbformat.read(LESSONS[0], 4).metadata
    books = {"endless": ENDLESS, "language": LANGUAGE, "program": ["%load_ext nbcuda", PROGRAM]}
    books["analyses"] = ANALYSES
    for name, cells in books.items():
        book = new_notebook(cells=list(map(new_code_cell, cells)), metadata=metadata)
        nbformat.write(book, folder / f"{name}.ipynb")
    places = ("JUPYTER_CONFIG_DIR", "JUPYTER_RUNTIME_DIR", "JUPYTER_DATA_DIR", "IPYTHONDIR")
    environment = os.environ | {name: str(folder / f".{name}") for name in places}
    options = [
        "--no-browser",
        "--allow-root",
        "--ip=127.0.0.1",
        f"--IdentityProvider.token={token}",
        "--LabApp.expose_app_in_browser=True",
        "--LabApp.news_url=None",
        "--LabApp.extension_manager=readonly",
        "--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate",
    ]
    server = subprocess.Popen(
        [sys.executable, "-m", "jupyterlab", *options], cwd=folder, env=environment
    )
    try:
        while not (started := list(folder.glob(".JUPYTER_RUNTIME_DIR/jpserver-*-open.html"))):
            assert server.poll() is None
            time.sleep(0.2)
        url = json.loads(next(started[0].parent.glob("jpserver-*.json")).read_text())["url"]

        def run_all(name):
            page = chromium.new_page(viewport={"width": 1400, "height": 900})
            page.goto(f"{url}lab/workspaces/{name}/tree/{name}.ipynb?token={token}")
            page.add_style_tag(content=".Toastify { display: none }")  # it covers screenshots
            page.wait_for_function(
                "window.jupyterapp?.shell.currentWidget?.sessionContext?.kernelDisplayStatus == 'idle'",
                timeout=120_000,
            )
            page.evaluate("void jupyterapp.commands.execute('notebook:run-all-cells')")
            return page

        expect.set_options(timeout=120_000)
        yield run_all
    finally:
        server.terminate()
        server.wait()


def drag(page, slider, distance):
    handle = slider.locator(".noUi-handle")
    handle.hover()
    box = handle.bounding_box()
    page.mouse.down()
    page.mouse.move(box["x"] + box["width"] / 2 + distance, box["y"] + box["height"] / 2, steps=5)
    page.mouse.up()


def test_dragging_a_slider_adds_a_point(lab):
    page = lab("lesson")
    expect(page.get_by_text("tile 32:")).to_be_attached()
    page.evaluate("jupyterapp.shell.currentWidget.content.scrollToItem(7, 'center')")
    explorer = page.locator(".widget-vbox", has_text="the grid covers 1000000").first
    status, picture = explorer.locator(".nbcuda-status"), explorer.locator("img")
    expect(status).to_contain_text("add[3907, 256]")
    block, grid = (
        explorer.locator(".widget-slider", has_text=name) for name in ("block x", "grid x")
    )

    for distance in (-300, 40, 50):
        before, text = picture.screenshot(), status.inner_text()
        drag(page, block, distance)
        expect(status).not_to_have_text(text)
        threads = int(block.locator(".widget-readout").inner_text())
        blocks = -(-1_000_000 // threads)
        expect(status).to_contain_text(re.compile(rf"add\[{blocks}, {threads}\]: .* measured on"))
        expect(grid.locator(".widget-readout")).to_have_text(str(blocks))
        assert picture.screenshot() != before
    explorer.screenshot(path=SCREENSHOTS / "explorer.png")

    drag(page, grid, -40)
    expect(status).to_contain_text("sum comes out differently")
    explorer.locator("select").select_option(label="T4")
    expect(status).to_contain_text("occupancy on T4")
    page.screenshot(path=SCREENSHOTS / "lab.png")
    assert page.locator('[data-mime-type="application/vnd.jupyter.stderr"]').count() == 0


def test_the_interrupt_button_stops_an_endless_kernel(lab):
    page = lab("endless")
    expect(page.get_by_text("spinning")).to_be_visible()
    page.locator('.jp-NotebookPanel [data-command="notebook:interrupt-kernel"]').first.click()
    expect(page.get_by_text("KeyboardInterrupt").first).to_be_attached()
    page.evaluate("""jupyterapp.shell.currentWidget.content.activeCellIndex = 3;
        void jupyterapp.commands.execute('notebook:run-cell')""")
    expect(page.get_by_text("still here")).to_be_attached()


def test_the_outline_folds_and_tab_completes(lab):
    page = lab("language")
    page.set_viewport_size({"width": 1400, "height": 2200})
    tree = page.locator(".nbcuda-tree")
    expect(tree).to_be_visible()
    expect(tree.get_by_text("name='blockIdx'")).to_be_hidden()
    for _ in ("VarDecl", "Cast", "+", "*", "Member"):
        tree.locator("details:not([open]) > summary:visible").first.click()
    expect(tree.get_by_text("name='blockIdx'")).to_be_visible()
    page.locator(".jp-Cell .cm-content").nth(4).click()
    page.keyboard.press("Control+End")
    page.keyboard.type("__global__ void k() { __sync")
    page.keyboard.press("Tab")
    expect(page.locator(".jp-Completer").get_by_text("__syncwarp")).to_be_visible()
    page.screenshot(path=SCREENSHOTS / "language.png")


def test_a_program_prompts_and_can_be_interrupted(lab):
    page = lab("program")
    for number in ("21", "0"):
        field = page.locator(".jp-Stdin-input:not([data-answered])")
        expect(field).to_be_visible()
        field.fill(number)
        field.evaluate("input => input.dataset.answered = true")  # it lingers beside the next
        page.keyboard.press("Enter")
        expect(page.locator(".jp-OutputArea", has_text="twice is 42")).to_be_visible()
    page.locator('.jp-NotebookPanel [data-command="notebook:interrupt-kernel"]').first.click()
    expect(page.get_by_text("KeyboardInterrupt").first).to_be_attached()
    page.screenshot(path=SCREENSHOTS / "program.png")


def test_a_report_and_a_profile_show_their_pictures(lab):
    page = lab("analyses")
    for cell, (name, words) in enumerate([("race", "error[race]"), ("profile", "32 sectors")], 2):
        page.evaluate(f"jupyterapp.shell.currentWidget.content.scrollToItem({cell}, 'center')")
        output = page.locator(".jp-RenderedHTML", has_text=words)
        expect(output.locator("img")).to_be_visible()
        assert output.locator("img").evaluate("image => image.naturalWidth") > 500
        output.screenshot(path=SCREENSHOTS / f"{name}.png")
