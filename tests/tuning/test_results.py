import json
import subprocess
import sys

import jsonschema
import pytest
from kernel_tuner.file_utils import output_file_schema

import nbcuda
from nbcuda.tuning.bench import Bench
from tests.support import ROOT
from tests.tuning.kernels import N, data, errors, module, tune

SWEEP = {"blocks": [64, 256, 2048], "defines": {"STRIDE": [1, 3]}}


@pytest.fixture
def tried(monkeypatch):
    """The settings that are run."""
    settings, real = [], Bench.trial
    monkeypatch.setattr(Bench, "trial", lambda bench, s: settings.append(s) or real(bench, s))
    return settings


def test_kernel_tuners_schema_accepts_a_file(tmp_path):
    measured = tune(results=(path := tmp_path / "new/t.json"), **SWEEP)
    estimated = tune(results=path, gpu="T4", **SWEEP)
    saved, (version, schema) = json.loads(path.read_text()), output_file_schema("results")
    jsonschema.validate(saved, schema)
    assert saved["schema_version"] == version
    first, seventh = saved["results"][0], saved["results"][6]
    assert first["configuration"].items() >= {"block_size_x": 64, "STRIDE": 1}.items()
    time = {"name": "time", "value": 1e3 * measured.trials[0].seconds, "unit": "ms"}
    assert first["measurements"] == [time]
    assert (seventh["objectives"], seventh["times"]) == (["estimated_time"], {"runtimes": []})

    both = nbcuda.Tuning.load(path)
    with pytest.raises(nbcuda.ResultsError, match="cannot be ranked together"):
        _ = both.best
    assert both.on("t4").trials == estimated.trials
    assert both.on("CPU").best.seconds == measured.best.seconds


def test_it_resumes_after_a_kill(tmp_path, tried):
    script = f"""
import os
from nbcuda.tuning.bench import Bench
from tests.tuning.kernels import tune
real = Bench.trial
Bench.trial = lambda bench, s: os.kill(os.getpid(), 9) if s.defines["STRIDE"] == 3 else real(bench, s)
tune(results={str(path := tmp_path / "t.json")!r}, **{SWEEP})"""
    assert subprocess.run([sys.executable, "-c", script], cwd=ROOT).returncode == -9
    before = nbcuda.Tuning.load(path).trials
    after = tune(results=path, **SWEEP).trials
    assert [setting.defines for setting in tried] == [{"STRIDE": 3}] * 3
    assert [t.seconds for t in after[:3]] == [t.seconds for t in before]
    assert len(nbcuda.Tuning.load(path).trials) == len(after) == 6


def test_other_inputs_keep_the_passes_and_another_check_keeps_nothing(tmp_path, tried):
    options = {"results": tmp_path / "t.json", "blocks": [64], "defines": {"STRIDE": [1, 3]}}
    tune(**options)
    nbcuda.tune(module()["bump"], 2 * data(), N, size=N, **options)
    assert len(tried) == 3
    assert errors(tune(expected=data(), **options)) == ["correctness"] * 2


def test_a_file_of_something_else_is_left_alone(tmp_path):
    tune(results=(path := tmp_path / "t.json"), blocks=[64])
    own = path.read_text()
    for text, kernel, n, words in [
        (own, "strided", N, "another kernel"),
        (own, "bump", N - 1, "another kernel"),
        (own.replace('"version": 1', '"version": 2'), "bump", N, "newer nbcuda"),
        (own[:-20], "bump", N, "does not hold"),
        ("[1]", "bump", N, "does not hold"),
    ]:
        path.write_text(text)
        with pytest.raises(nbcuda.ResultsError, match=words):
            nbcuda.tune(module()[kernel], data(), n, size=N, results=path)
        assert path.read_text() == text


def test_a_file_of_version_1_loads_plots_and_resumes(tmp_path, tried):
    path = tmp_path / "t.json"
    path.write_bytes((ROOT / "tests/tuning/version-1.json").read_bytes())
    saved = nbcuda.Tuning.load(path)
    assert errors(saved) == [None, None, "constraints", *["correctness"] * 2, "constraints"] * 2
    assert (saved.on("T4").best.block.x, saved.on("T4").best.defines) == (64, {"STRIDE": 1})
    titles = [axes.get_title().replace("\n", " ") for axes in saved.plot().axes]
    assert "Time, an estimate for T4" in titles
    assert any(title.startswith("Time, measured on the CPU engine (2 cores)") for title in titles)
    assert tune(results=path, gpu="T4", **SWEEP).trials == saved.on("T4").trials
    assert not tried
