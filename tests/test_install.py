"""Installing outside the checkout, with no system CUDA and no Node, and running lessons there."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support import ROOT

pytestmark = pytest.mark.install
OLDEST, NEWEST = "3.10", "3.14"
COLAB = [
    "cuda-toolkit==13.0.*",
    "ipykernel==6.17.1",
    "ipython==7.34.0",
    "ipywidgets==7.7.1",
    "libclang==18.1.1",
    "llvmlite==0.44.0",
    "matplotlib==3.10.0",
    "ml_dtypes==0.5.*",
    "numba==0.61.*",
    "numpy==2.1.*",
    "pandas==2.2.*",
]
LESSON_RUNNER = ROOT / "tests/notebook/lesson.py"


class Environment:
    """Another Python than this one comes from conda-forge, as Binder's does."""

    def __init__(self, folder, python=None):
        self.folder, self.prefix = folder, folder / "environment"
        if python:
            conda = next(filter(shutil.which, ("micromamba", "mamba", "conda")), None)
            if not conda:
                pytest.skip(f"Python {python} needs micromamba, mamba or conda")
            create = [conda, "create", "--yes", "--quiet", "--channel", "conda-forge", "--prefix"]
            subprocess.run([*create, self.prefix, f"python={python}", "pip"], check=True)
        else:
            subprocess.run([sys.executable, "-m", "venv", self.prefix], check=True)
        (hidden := folder / "hidden").mkdir()
        for tool in ("node", "npm", "nvcc"):
            (hidden / tool).symlink_to(shutil.which("false"))
        names = [name for name in os.environ if not name.startswith(("CUDA", "NBCUDA", "PYTHON"))]
        self.variables = {name: os.environ[name] for name in names}
        self.variables["PATH"] = f"{self.prefix}/bin:{hidden}:{os.environ['PATH']}"
        self.variables["NBCUDA_CACHE"] = str(folder / "cache")

    def run(self, *command, cwd=None):
        options = {"cwd": cwd or self.folder, "env": self.variables, "text": True}
        return subprocess.run(command, check=True, stdout=subprocess.PIPE, **options).stdout

    def install(self, *requirements):
        self.run("pip", "install", "--quiet", *requirements)

    def check(self, lessons):
        self.install("nbclient", "ipykernel")
        assert str(self.prefix) in self.run("nbcuda", "doctor")
        assert any(self.prefix.glob("share/jupyter/labextensions/nbcuda/static/remoteEntry.*.js"))
        assert "Copied 13 lessons" in self.run("nbcuda", "lab", "--copy-only")
        report = self.run("python", LESSON_RUNNER, self.folder / "nbcuda-course", lessons)
        assert int(report.split()[0]) > 0
        shutil.rmtree(self.prefix)


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("dist")
    subprocess.run([sys.executable, "-m", "build", "--outdir", folder, ROOT], check=True)
    return next(folder.glob("*.whl"))


def test_the_newest_python(tmp_path, wheel):
    environment = Environment(tmp_path, NEWEST)
    environment.install(wheel)
    environment.check("*.ipynb")


def test_from_a_git_url(tmp_path):
    """This installs the last commit, not the work tree."""
    environment = Environment(tmp_path)
    environment.install(f"git+{ROOT.as_uri()}")
    environment.check("02-*")


def test_beside_colabs_versions(tmp_path, wheel):
    environment = Environment(tmp_path, "3.12")
    environment.install(*COLAB)
    before = set(environment.run("pip", "freeze").splitlines())
    environment.install(wheel)
    assert before - set(environment.run("pip", "freeze").splitlines()) == set()
    environment.check("0[246]-*")


def test_as_binder_builds_it_on_the_oldest_python(tmp_path):
    """repo2docker's steps, on the last commit. No image is built."""
    environment, repository = Environment(tmp_path, OLDEST), tmp_path / "repository"
    environment.run("git", "clone", "--quiet", ROOT, repository)
    assert all(map(shutil.which, (repository / "binder/apt.txt").read_text().split()))
    environment.install("-r", repository / "binder/requirements.txt")
    environment.run("binder/postBuild", cwd=repository)
    assert environment.run("git", "status", "--porcelain", cwd=repository) == ""

    def compiled():
        return {path for path in Path(tmp_path, "cache").rglob("*") if path.is_file()}

    warm = compiled()
    report = environment.run("python", LESSON_RUNNER, repository / "notebooks", "*.ipynb")
    assert report == f"13 ran on Python {OLDEST}\n"
    assert compiled() == warm
    shutil.rmtree(environment.prefix)
