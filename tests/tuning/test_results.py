import json
import os
import resource
import signal
import subprocess
import sys
from dataclasses import replace

import jsonschema
import numpy as np
import pytest
from kernel_tuner.file_utils import output_file_schema

import nbcuda
from nbcuda.notebook.displays import tunings
from nbcuda.tuning.evaluator import Evaluator
from nbcuda.tuning.verdicts.runner import Runner
from tests.notebook.conftest import notebook  # noqa: F401
from tests.support import ROOT
from tests.tuning.kernels import BUMPED, N, data, errors, module, tune

SWEEP = {"blocks": [64, 256, 2048], "defines": {"STRIDE": [1, 3]}, "expected": BUMPED}


@pytest.fixture
def tried(monkeypatch):
    """The settings that are run."""
    settings, real = [], Evaluator.trial
    monkeypatch.setattr(
        Evaluator, "trial", lambda evaluator, s: settings.append(s) or real(evaluator, s)
    )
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
from nbcuda.tuning.evaluator import Evaluator
from tests.tuning.test_results import SWEEP, tune
real = Evaluator.trial
Evaluator.trial = lambda evaluator, s: os.kill(os.getpid(), 9) if s.defines["STRIDE"] == 3 else real(evaluator, s)
tune(results={str(path := tmp_path / "t.json")!r}, **SWEEP)"""
    assert subprocess.run([sys.executable, "-c", script], cwd=ROOT).returncode == -9
    before = nbcuda.Tuning.load(path).trials
    after = tune(results=path, **SWEEP).trials
    assert [setting.defines for setting in tried] == [{"STRIDE": 3}] * 3
    assert [t.seconds for t in after[:3]] == [t.seconds for t in before]
    assert len(nbcuda.Tuning.load(path).trials) == len(after) == 6


def test_other_inputs_keep_the_times_of_passes_and_another_check_overrules_them(tmp_path, tried):
    options = {"results": tmp_path / "t.json", "blocks": [64], "defines": {"STRIDE": [1, 3]}}
    tune(expected=BUMPED, **options)
    nbcuda.tune(module()["bump"], 2 * data(), N, size=N, expected=BUMPED + data(), **options)
    assert len(tried) == 3
    assert errors(tune(expected=data(), **options)) == ["correctness"] * 2


def test_a_file_of_something_else_is_left_alone(tmp_path):
    tune(results=(path := tmp_path / "t.json"), blocks=[64])
    own = path.read_text()
    for text, kernel, n, words in [
        (own, "strided", N, "another kernel"),
        (own, "bump", N - 1, "another kernel"),
        (own.replace('"version": 2', '"version": 3'), "bump", N, "newer nbcuda"),
        (own[:-20], "bump", N, "does not hold"),
        ("[1]", "bump", N, "does not hold"),
    ]:
        path.write_text(text)
        with pytest.raises(nbcuda.ResultsError, match=words):
            nbcuda.tune(module()[kernel], data(), n, size=N, results=path)
        assert path.read_text() == text


def outcomes(tuning):
    """A trial that is checked again with expected= no longer names a launch to compare with."""
    errors = (t.error and t.error.partition(", compared with")[0] for t in tuning.trials)
    return [replace(t, error=error) for t, error in zip(tuning.trials, errors, strict=True)]


def test_a_file_of_version_1_loads_plots_and_resumes(tmp_path, tried):
    path = tmp_path / "t.json"
    path.write_bytes((ROOT / "tests/tuning/version-1.json").read_bytes())
    saved = nbcuda.Tuning.load(path)
    assert errors(saved) == [None, None, "constraints", *["correctness"] * 2, "constraints"] * 2
    assert (saved.on("T4").best.block.x, saved.on("T4").best.defines) == (64, {"STRIDE": 1})
    titles = [axes.get_title().replace("\n", " ") for axes in saved.plot().axes]
    assert "Time, an estimate for T4" in titles
    assert any(title.startswith("Time, measured on the CPU engine (2 cores)") for title in titles)
    assert "an older nbcuda passed" in repr(saved)
    assert outcomes(tune(results=path, gpu="T4", **SWEEP)) == outcomes(saved.on("T4"))
    assert not tried
    assert outcomes(nbcuda.Tuning.load(path)) == outcomes(saved)


def test_a_pass_of_version_1_is_checked_again(tmp_path):
    whole = json.loads((ROOT / "tests/tuning/version-1.json").read_text())
    wrong = whole["results"][9]  # STRIDE=3, which is made the fastest pass
    wrong |= {"invalidity": "correct", "correctness": 1}
    wrong["nbcuda"] |= {"error": None, "seconds": 1e-9}
    (path := tmp_path / "t.json").write_text(json.dumps(whole, indent=1))
    assert nbcuda.Tuning.load(path).on("T4").best.defines == {"STRIDE": 3}
    assert tune(results=path, gpu="T4", **SWEEP).best.defines == {"STRIDE": 1}
    assert nbcuda.Tuning.load(path).on("T4").best.defines == {"STRIDE": 1}


def test_a_file_of_version_2_loads_and_resumes(tmp_path, tried):
    path = tmp_path / "t.json"
    path.write_bytes((ROOT / "tests/tuning/version-2.json").read_bytes())
    saved = nbcuda.Tuning.load(path)
    assert errors(saved) == [None, None, "constraints", *["correctness"] * 2, "constraints"]
    assert (saved.best.block.x, saved.best.defines, saved.notes) == (64, {"STRIDE": 1}, ())
    assert outcomes(tune(results=path, gpu="T4", **SWEEP)) == outcomes(saved)
    assert not tried


def test_an_older_models_estimates_are_never_ranked_with_new_ones(tmp_path, tried):
    tune(results=(path := tmp_path / "t.json"), gpu="T4", blocks=[32, 64])
    whole = json.loads(path.read_text())
    for row in whole["results"]:
        row["nbcuda"] |= {"seconds": 1e-9, "model_version": "older"}
    path.write_text(json.dumps(whole))
    assert tune(results=path, gpu="T4", blocks=[32, 64]).best.seconds == 1e-9

    tried.clear()
    assert tune(results=path, gpu="T4", blocks=[64, 128]).best.seconds > 1e-6
    assert [setting.block.x for setting in tried] == [64, 128]
    assert "the same version of nbcuda" in repr(nbcuda.Tuning.load(path))

    assert tune(results=path, gpu="T4", blocks=[32, 64, 128]).best.seconds > 1e-6
    assert [setting.block.x for setting in tried] == [64, 128, 32]
    assert "the same version of nbcuda" not in repr(nbcuda.Tuning.load(path))


def test_new_inputs_expectations_and_tolerances_are_checked_again(tmp_path):
    rng, kernel = np.random.default_rng(0), module()["bump"]
    options = {"size": N, "blocks": [64, 256], "results": tmp_path / "t.json"}
    x = rng.random(N, np.float32)
    first = nbcuda.tune(kernel, x, N, expected=x + 1, **options)
    assert repr(first).startswith("2 trials, measured")
    x = rng.random(N, np.float32)
    again = nbcuda.tune(kernel, x, N, expected=x + 1, **options)
    assert [t.seconds for t in again.trials] == [t.seconds for t in first.trials]
    for shown in (repr(again), tunings.as_html(again)):
        assert "2 trials, 2 of them from the results file" in shown
    x = rng.random(N, np.float32)
    assert nbcuda.tune(kernel, x, N, expected=x + 2, **options).best is None
    assert nbcuda.tune(kernel, x, N, expected=x + 1.01, tolerance=0.1, **options).best
    assert nbcuda.tune(kernel, x, N, expected=x + 1.01, **options).best is None
    for step in (1, 2):  # The function's code is the same, and only what it sees differs.
        tuning = nbcuda.tune(kernel, x, N, expected=lambda step=step: x + step, **options)
        assert bool(tuning.best) == (step == 1)
    assert len(json.loads(options["results"].read_text())["results"]) == 2


def test_the_same_call_runs_no_trial_again(tmp_path, monkeypatch):
    options = {"results": tmp_path / "t.json", "blocks": [32, 64, 128, 256]}
    tune(**options)
    blocks, real = set(), Runner.evidence
    monkeypatch.setattr(Runner, "evidence", lambda r, s: blocks.add(s.block.x) or real(r, s))
    assert tune(**options).best.is_resumed
    assert blocks == {256}  # the reference


def test_the_bytes_written_grow_with_the_file(tmp_path, monkeypatch):
    sizes, real = [], os.pwrite
    monkeypatch.setattr(os, "pwrite", lambda *a: sizes.append(len(a[1])) or real(*a))
    tune(results=(path := tmp_path / "t.json"), blocks=range(1025, 1425))
    assert len(json.loads(path.read_text())["results"]) == 400
    assert path.stat().st_size <= sum(sizes) < 2.1 * path.stat().st_size


def test_a_second_writer_is_refused(tmp_path):
    path, refusals = tmp_path / "t.json", []

    def meanwhile(x):
        with pytest.raises(nbcuda.ResultsError, match="another search is writing") as refusal:
            tune(results=path, blocks=[32])
        refusals.append(refusal)

    tune(results=path, blocks=[64, 128], expected=meanwhile)
    assert refusals
    tune(results=path, blocks=[32])
    assert [t.block.x for t in nbcuda.Tuning.load(path).trials] == [64, 128, 32]


def test_a_row_that_a_kill_cut_short_loses_no_other_and_drafts_go(tmp_path):
    tune(results=(path := tmp_path / "t.json"), blocks=[64, 128])
    whole = path.read_bytes()
    end = whole.rindex(b",\n")
    reserved = (whole[:end] + b"\n]}\n").ljust(len(whole))
    for cut in range(end, len(whole) - 1):
        path.write_bytes(whole[:cut] + reserved[cut:])
        blocks = [t.block.x for t in nbcuda.Tuning.load(path).trials]
        assert blocks == [64] or (blocks == [64, 128] and cut >= len(whole) - 4)
    for name in (".t.json.draft", ".t.json.4242", ".t.json.swp"):
        (tmp_path / name).touch()
    tune(results=path, blocks=[64, 128, 256])
    assert len(json.loads(path.read_text())["results"]) == 3
    assert sorted(file.name for file in tmp_path.iterdir()) == [".t.json.swp", "t.json"]


def test_a_full_disk_leaves_a_whole_file_and_no_draft(tmp_path):
    tune(results=(path := tmp_path / "t.json"), blocks=[2000])
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    for room in (5000, 3000):  # The first fails in an append, and the second in a rewrite.
        resource.setrlimit(resource.RLIMIT_FSIZE, (room, limits[1]))
        try:
            with pytest.raises(nbcuda.ResultsError, match="cannot write"):
                tune(results=path, blocks=range(2000, 2020))
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        assert len(json.loads(path.read_text())["results"]) >= 5
        assert list(tmp_path.iterdir()) == [path]


def test_an_interrupt_is_one_line_and_stops_a_script(tmp_path):
    script = f"""
import atexit, signal, nbcuda
from tests.tuning.kernels import tune
signal.signal(signal.SIGINT, signal.default_int_handler)
atexit.register(lambda: print([t.block.x for t in nbcuda.Tuning.interrupted.ranked if t.block.x == 64]))
stop = lambda block: signal.raise_signal(signal.SIGINT) if block.x == 96 else None
tune(results={str(path := tmp_path / "t.json")!r}, blocks=[32, 64, 96, 256], expected=stop)
print("went on")"""
    ran = subprocess.run([sys.executable, "-c", script], cwd=ROOT, capture_output=True, text=True)
    assert (ran.returncode, ran.stdout) == (-signal.SIGINT, "[64]\n")
    (line,) = ran.stderr.splitlines()
    assert line.startswith("Interrupted after 2 of 4 trials") and str(path) in line
    assert len(nbcuda.Tuning.load(path).trials) == 2


def test_an_interrupt_is_one_line_in_a_notebook(notebook, monkeypatch):  # noqa: F811
    monkeypatch.setattr(sys, "excepthook", sys.excepthook)
    ran = notebook("""from tests.tuning.kernels import tune
def stop(block):
    if block.x == 96:
        raise KeyboardInterrupt
tune(blocks=[32, 96, 256], expected=stop)""")
    assert isinstance(ran.error, KeyboardInterrupt)
    assert "Interrupted after 1 of 3 trials" in ran.text and "Traceback" not in ran.text
