"""One cached build, which gives the PTX, ptxas's report and the compiler's messages."""

import base64
import json
import os
import re
import time
from collections.abc import Iterator
from dataclasses import asdict, replace
from pathlib import Path

from nbcuda.diagnostics import MAIN_FILE
from nbcuda.toolchain import cache, legacy, nvrtc, steps
from nbcuda.toolchain.job import Build, Job, Workspace, digest_of, workspace
from nbcuda.toolchain.messages import messages


def build(job: Job) -> Build:
    if cached := stored(job):
        return cached
    with cache.building(_entry(job)):
        if cached := stored(job):
            return cached
        started = time.time()
        result = nvrtc.try_build(job) or _build_with_nvcc(job)
        headers = [Path(path) for path, digest in result.headers.items() if digest]
        edited_meanwhile = any(started <= path.stat().st_mtime <= time.time() for path in headers)
        if result.ptx is not None and not edited_meanwhile:
            store(job, result)
        return result


def store(job: Job, built: Build) -> None:
    cache.write(_entry(job), json.dumps(asdict(built)).encode())


def stored(job: Job) -> Build | None:
    """Returns the build in the cache, unless one of its headers has changed since."""
    if not (text := cache.read(_entry(job))):
        return None
    fields = json.loads(text)
    uses = [legacy.Use(**use) for use in fields.pop("old_code", ())]
    cached = Build(**fields, old_code=uses)
    return cached if cached.is_current else None


def _entry(job: Job) -> Path:
    return cache.entry("nvcc", job.key)


def _build_with_nvcc(job: Job) -> Build:
    """Builds for the engine with fewer headers where it can. A GPU's code gets no such shortcut."""
    is_for_the_engine = job.allows_nvrtc or job.steps_at_once
    if is_for_the_engine and (skipping := steps.options_to_skip(job)):
        built = _run_nvcc(job, skipping)
        errors = (found for found in messages(built.log, job.source) if found.severity == "error")
        own_files = None, job.source.name, *job.source.headers
        # An error in a system header may come from what was left out.
        if all(error.file in own_files for error in errors):
            return built
    return _run_nvcc(job, [])


def _run_nvcc(job: Job, skipping: list[str]) -> Build:
    words = [*skipping, *job.flags.words]
    if not {"-G", "--device-debug", "-lineinfo"} & set(words):
        words.append("-lineinfo")
    with workspace(job) as space:
        # nvcc's own -MMD would preprocess the source once more.
        outputs = ["--keep", "-Xptxas", "-v", "-Xcompiler", "-MMD"]
        # nbcuda's own options come before the user's, so that the user's overrule them.
        own = [*job.target_words, *(job.program_words if job.phase == "program" else ())]
        command = [*outputs, *own, *space.include_flags, *words, MAIN_FILE]
        command += _phase_words(job, space.folder)
        outcome = legacy.run_nvcc(
            job.nvcc, command, lambda w: steps.run_nvcc(job, w, space.folder), space.folder
        )
        result = outcome.result
        uses = [replace(u, file=u.file and space.restore_paths(u.file)) for u in outcome.uses]
        log = re.sub(r"(?m)^\./", "", space.restore_paths(result.stdout))
        if result.returncode or not (space.folder / "kernel.ptx").exists():
            return Build(None, log, {}, old_code=uses)

        def read(path: Path) -> str:
            return path.read_text(encoding="utf-8", errors="replace")

        files = (space.folder / name for name in (MAIN_FILE, *job.others) if name.endswith(".cu"))
        ptx, *other_ptx = (space.restore_paths(read(file.with_suffix(".ptx"))) for file in files)
        rules = map(read, space.folder.glob("*.d"))
        headers = {str(p): digest_of(p) for rule in rules for p in _user_headers(rule, job, space)}
        executable = (space.folder / "a.out").read_bytes() if job.phase == "program" else b""
        return Build(ptx, log, headers, other_ptx, base64.b64encode(executable).decode(), uses)


def _phase_words(job: Job, folder: Path) -> list[str]:
    if job.phase != "program":
        return ["-cubin" if job.phase == "device" else "-cuda"]
    # pip's toolkit lacks the unversioned name.
    (folder / "libcudart.so").symlink_to(job.nvcc.runtime)
    # Told to link no runtime, nvcc skips the device link, which only -rdc needs.
    runtime = "shared" if job.flags.is_relocatable else "none"
    link = ["-cudart", runtime, "-L.", "-lcudart"]
    for name, path in job.libraries:
        (folder / name).symlink_to(path)
    # The user's own libraries come first, since they may call these.
    offered = [f"-l{name[3:-3]}" for name, _ in job.libraries if name.endswith(".so")]
    link += ["-Xlinker", "--as-needed", *job.flags.link_words, *offered]
    return [*(f"./{name}" for name in job.others), *link]


def _user_headers(rule: str, job: Job, space: Workspace) -> Iterator[Path]:
    """Yields the headers in a make rule, and the paths at which a new file would shadow them."""
    for word in re.findall(r"(?:\\.|[^\s\\])+", rule.partition(":")[2]):
        name = re.sub(r"\\([ #])|\$(\$)", r"\1\2", word)
        path = Path(space.restore_paths(name))
        in_toolkit = any(map(Path(os.path.normpath(path)).is_relative_to, job.nvcc.include_folders))
        if path.is_absolute() and not in_toolkit and not legacy.is_overlaid(path):
            yield path
            for found_in in filter(path.is_relative_to, job.include_folders):
                yield from (folder / path.relative_to(found_in) for folder in job.include_folders)
