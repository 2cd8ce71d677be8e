"""Running a program under a cell."""

import argparse
import contextlib
import shutil
import statistics
import sys
from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path

from IPython.display import display

from nbcuda.analysis.units import format_seconds
from nbcuda.cuda.executable import Executable
from nbcuda.devices import get_device
from nbcuda.devices.choice import get_program_device
from nbcuda.diagnostics import Diagnostic, Source
from nbcuda.notebook.displays.reports import show_pictures
from nbcuda.notebook.magics.console import Console
from nbcuda.programs import building
from nbcuda.programs.process import Terminal
from nbcuda.programs.running import MAX_OUTPUT, execute
from nbcuda.toolchain.shadowing import unshadowed_environment

_MOST_RUNS, _ENOUGH_SECONDS = 7, 5


def build(source: Source, others: list[str], parsed: argparse.Namespace) -> Executable:
    profiles = parsed.profile and not _profiler(parsed)
    if profiles and not parsed.debug and get_program_device(parsed.device)[1]:
        message = f"{parsed.profiler.value} was not found, so nbcuda profiles on the CPU engine"
        _show([Diagnostic("note", "no-profiler", message)])
    device = (
        get_device(parsed.device, isolate=True) if getattr(parsed, "isolate", 0) else parsed.device
    )
    options = (
        parsed.flags,
        "cpu" if parsed.debug else device,
        parsed.gpu,
        others,
        parsed.sanitize,
        profiles,
    )
    return building.build(source, *options, parsed.clock, parsed.gpus)


def run(program: Executable, parsed: argparse.Namespace) -> None:
    console = Console()
    stdin = None if parsed.stdin is None else parsed.stdin.replace("\\n", "\n").encode() + b"\n"
    terminal = Terminal(console.stdout, console.stderr, stdin or console.read, MAX_OUTPUT)
    found: list[Diagnostic] = []
    try:
        with contextlib.closing(console):
            tools = _profiler(parsed), parsed.debug
            result = execute(program, parsed.args, terminal, found.append, *tools)
    except KeyboardInterrupt as stop:  # IPython shows this line in place of a traceback.
        _show(found)
        vars(stop)["_render_traceback_"] = lambda: ["KeyboardInterrupt: the program was stopped"]
        raise
    _show(other for other in found if other.severity != "error")  # The errors end the cell.
    # A KernelFault has its pictures shown once it has ended the cell.
    show_pictures(d for d in result.diagnostics if result.returncode or d.severity != "error")
    display(*result.profiles, *filter(None, [result.recording]))
    if result.timeline and result.timeline.spans:
        display(result.timeline.plot())
    result.check()
    if parsed.timeit:
        silent = Terminal(len, len, stdin or console.typed.encode())
        _time(replace(program, is_profiled=False, has_gpu_clock=False), parsed.args, silent)


def run_files(
    files: Mapping[str, str], folder: Path, headers: Mapping[str, str], parsed: argparse.Namespace
) -> None:
    program = build(*building.gather(files, folder, headers), parsed)
    for diagnostic in program.module.diagnostics:
        print(diagnostic, end="\n\n", file=sys.stderr)
    run(program, parsed)


def _show(diagnostics: Iterable[Diagnostic]) -> None:
    for diagnostic in diagnostics:
        print(diagnostic, file=sys.stderr, flush=True)


def _time(program: Executable, args: list[str], silent: Terminal) -> None:
    samples: list[float] = []
    while len(samples) < _MOST_RUNS and sum(samples) < _ENOUGH_SECONDS:
        (result := execute(program, args, silent)).check()
        samples.append(result.seconds)
    mean, spread = map(format_seconds, (statistics.mean(samples), statistics.pstdev(samples)))
    print(
        f"{mean} ± {spread} per run of the whole program "
        f"(mean ± std. dev. of {len(samples)} runs), measured on {program.device_name}"
    )


def _profiler(parsed: argparse.Namespace) -> list[str]:
    """Finds the command of NVIDIA's profiler, if it is wanted and can run."""
    if not parsed.profile or parsed.debug or not (card := get_program_device(parsed.device)[1]):
        return []
    installed = *Path("/opt/nvidia").glob("*/*"), Path("/usr/local/cuda/bin")
    folders = unshadowed_environment().get("PATH"), card.nvcc.path.parent, *installed
    paths = (shutil.which(parsed.profiler.value, path=folder) for folder in folders)
    return next(([path, *parsed.profiler_args] for path in paths if path), [])
