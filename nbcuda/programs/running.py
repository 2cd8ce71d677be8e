"""The running of a built program, with its compile server and its libraries."""

import base64
import os
import signal
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

from nbcuda.analysis.timeline import Timeline
from nbcuda.compiler import source_of
from nbcuda.cuda.cudart import build as cudart
from nbcuda.cuda.driver import build as driver
from nbcuda.cuda.executable import Executable
from nbcuda.cuda.libraries import linking
from nbcuda.cuda.server.program import BuiltProgram
from nbcuda.cuda.server.server import Server
from nbcuda.cuda.server.session import Session, Settings
from nbcuda.devices import Device
from nbcuda.devices.choice import check_admits_program
from nbcuda.diagnostics import Diagnostic, KernelFault, ProgramError
from nbcuda.hardware import whole_number
from nbcuda.kernels.debugging import LaunchChoice
from nbcuda.programs.building import build
from nbcuda.programs.process import OutputLimitError, Terminal, run_process
from nbcuda.toolchain import scratch
from nbcuda.tools.profiler.profile import Profile

if TYPE_CHECKING:
    from nbcuda.tools.debugger.recording import Recording

MAX_OUTPUT = 64 << 20


@dataclass(frozen=True)
class ProgramResult:
    """How a program ended. A negative `returncode` is the signal that ended it."""

    returncode: int
    diagnostics: tuple[Diagnostic, ...]
    seconds: float  # This is wall time.
    stdout: str = ""
    stderr: str = ""
    profiles: tuple[Profile, ...] = ()
    copies: int = 0  # A profiled program counts its copies between the host and the device.
    timeline: Timeline | None = (
        None  # A program has one if it ran on the engine with a GPU's clock.
    )
    recording: "Recording | None" = None  # A program has one if it ran with `debug`.

    @property
    def ending(self) -> str:
        if (number := -self.returncode) <= 0:
            return f"exited with status {self.returncode}"
        name = next((known.name for known in signal.Signals if known == number), f"signal {number}")
        return f"was ended by {name} ({signal.strsignal(number)})"

    def check(self) -> None:
        """Raises if the program failed, or if it took no notice of a kernel's fault."""
        errors = [found for found in self.diagnostics if found.severity == "error"]
        if self.returncode:
            message = "\n\n".join([f"the program {self.ending}", *map(str, errors)])
            raise ProgramError(message, self.returncode)
        if errors:
            raise KernelFault(errors)


def run(
    source: str | os.PathLike[str],
    *,
    flags: str | Iterable[str] = (),
    args: Iterable[object] = (),
    stdin: str | bytes | None = None,
    device: str | Device | None = None,
    sanitize: bool = False,
    profile: bool = False,
    gpu: str | None = None,
    headers: Mapping[str, str] | None = None,
    max_output: int | None = MAX_OUTPUT,
    clock: str | None = None,
    gpus: int | None = None,
    debug: bool | int | str = False,
) -> ProgramResult:
    """Builds and runs a source with a `main()`. A failure to run is in the result, not raised.

    `gpu` is the GPU that the CPU engine imitates, and `gpus` is how many of them. With
    `clock="gpu"`, events give that GPU's estimated times, and the result has a `timeline`.

    A program that prints more than `max_output` bytes is stopped, and the result has what it
    printed until then. None means no limit.

    With `debug`, the program runs on the CPU engine, and the result has a `recording` of a launch:
    the one that faults or else the first, or one such as `3`, `"scan"` or `"scan:3"`.
    """
    if max_output is not None:
        max_output = whole_number(max_output, "max_output")
    code = source_of(source, headers=headers)
    debugged = None if debug is False or debug is None else LaunchChoice.parse(debug)
    program = build(
        code, flags, "cpu" if debugged else device, gpu, (), sanitize, profile, clock, gpus
    )
    out: list[str] = []
    err: list[str] = []
    given = stdin.encode() if isinstance(stdin, str) else stdin or b""
    words = [args] if isinstance(args, str) else list(map(str, args))
    terminal = Terminal(out.append, err.append, given, max_output)
    result = execute(program, words, terminal, debugged=debugged)
    diagnostics = program.module.diagnostics + result.diagnostics
    return replace(result, stdout="".join(out), stderr="".join(err), diagnostics=diagnostics)


def execute(
    program: Executable,
    args: Sequence[str],
    terminal: Terminal,
    report: Callable[[Diagnostic], object] = lambda found: None,
    wrapper: Sequence[str] = (),
    debugged: LaunchChoice | None = None,
) -> ProgramResult:
    """Runs a built program, under the command `wrapper` (such as a profiler) if there is one.

    `report` gets each diagnostic once the program has ended or been interrupted, so that none
    lands in the middle of its output.
    """
    image, found = program.module.image, []

    def keep(diagnostic: Diagnostic) -> None:
        if diagnostic not in found:
            found.append(diagnostic)

    if program.card:
        check_admits_program(program.card)
        found += _unused_on_a_gpu(program)
    with scratch.folder() as folder:
        path = folder / "program"
        path.write_bytes(base64.b64decode(image.build.executable))
        path.chmod(0o700)
        environment = _environment(program, folder)
        settings = Settings(
            program.gpu,
            program.is_sanitized,
            program.is_profiled,
            has_gpu_clock=program.has_gpu_clock and not program.card,
            other_gpus=(program.gpu,) * (program.gpus - 1),
            debugged=debugged,
        )
        server = Server(Session(BuiltProgram(path, image.job.nvcc, program), settings, keep))
        start, recording = time.perf_counter(), None
        try:
            status = run_process([*wrapper, path, *args], environment, terminal, server.answer)
            seconds = time.perf_counter() - start
            server.finish(status)
            recording = server.debugger.recording()
        except OutputLimitError:
            status, seconds = -signal.SIGKILL.value, time.perf_counter() - start
            keep(_too_much_output(terminal))
        finally:
            for diagnostic in found:
                report(diagnostic)
    profiles, copies = tuple(server.profiler.profiles), server.profiler.copies
    result = ProgramResult(status, tuple(found), seconds, profiles=profiles, copies=copies)
    return replace(result, timeline=server.clock.timeline, recording=recording)


def _unused_on_a_gpu(program: Executable) -> Iterator[Diagnostic]:
    help = "choose the CPU engine with --device cpu"
    if program.has_gpu_clock:
        message = f"events measured the real {program.gpu.name}; only an estimate has a timeline"
        yield Diagnostic("note", "gpu-time", message, f"use nsys, or {help}")
    if program.gpus > 1:
        message = f"the program saw this machine's own GPUs, and not {program.gpus} imitated ones"
        yield Diagnostic("note", "limit", message, help)


def _too_much_output(terminal: Terminal) -> Diagnostic:
    message = f"the program printed more than {terminal.max_output:,} bytes, so it was stopped"
    help = (
        "look for a loop that never ends; if the output is meant to be this long, "
        "write it to a file, or use nbcuda.run(..., max_output=None)"
    )
    return Diagnostic("error", "limit", message, help)


def _environment(program: Executable, folder: Path) -> dict[str, str]:
    """Returns a program's environment, and links the libraries that it needs into `folder`.

    The links are needed because the loader's lists cannot hold a path with a colon or a space.
    """
    job, environment = program.module.image.job, dict(os.environ)

    def prepend(name: str, *paths: Path | str) -> None:
        environment[name] = ":".join(filter(None, [*map(str, paths), environment.get(name)]))

    prepend("LD_LIBRARY_PATH", folder, job.nvcc.runtime.parent, *job.flags.values("-L"))
    for soname, library in linking.needed(program).items():
        (folder / soname).symlink_to(library)
    if program.card is None:
        (folder / job.nvcc.runtime.name).symlink_to(cudart.library(job.nvcc))
        (folder / driver.SONAME).symlink_to(driver.library(job.nvcc))
        if program.is_sanitized:
            environment["NVTX_INJECTION64_PATH"] = str(folder / driver.SONAME)
        return environment
    (folder / "watcher.so").symlink_to(cudart.watcher(job.nvcc))
    prepend("LD_PRELOAD", folder / "watcher.so")
    if number := program.card.number:  # That GPU becomes the program's device 0.
        visible = environment.get("CUDA_VISIBLE_DEVICES")
        environment["CUDA_VISIBLE_DEVICES"] = visible.split(",")[number] if visible else str(number)
    return environment
