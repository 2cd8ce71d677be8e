"""Running the host's tools, among them g++, and demangling C++ symbols."""

import contextlib
import ctypes
import errno
import functools
import os
import re
import shutil
import signal
import subprocess
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import psutil

from nbcuda.diagnostics import ToolchainError
from nbcuda.toolchain import scratch
from nbcuda.toolchain.shadowing import unshadowed_environment

_LEAST_ROOM = 1 << 16
# nvcc exports these to its tools, and reads them too. So one nvcc would pass them on to another.
_NVCC_SETTINGS = ("INCLUDES", "SYSTEM_INCLUDES", "LIBRARIES")
Finish = Callable[[], "subprocess.CompletedProcess[str]"]


def run(command: Sequence[str | Path], cwd: Path | None = None) -> subprocess.CompletedProcess[str]:
    """Runs a tool with its messages in English, and both streams in `.stdout`.

    The tool's own temporary files go to a folder that is removed however the tool ends. A failure
    that is the machine's fault, and not the input's, raises `ToolchainError`.
    """
    with _started(command, cwd, {}, command[0]) as finish:
        return finish()


@dataclass(frozen=True)
class Shell:
    """A place to run nvcc's steps as `run` would. They are command lines for a shell."""

    folder: Path
    variables: Mapping[str, str]

    def started(self, line: str) -> contextlib.AbstractContextManager[Finish]:
        return _started(["/bin/sh", "-c", line], self.folder, self.variables, "a step of nvcc")

    def run(self, line: str) -> subprocess.CompletedProcess[str]:
        with self.started(line) as finish:
            return finish()


@contextlib.contextmanager
def _started(
    command: Sequence[str | Path], cwd: Path | None, variables: Mapping[str, str], name: str | Path
) -> Iterator[Finish]:
    """Starts a tool, and yields the function that waits for it. An unfinished tool is killed."""

    def finish() -> subprocess.CompletedProcess[str]:
        text, _ = process.communicate()
        if process.returncode:
            _check_room(folder, process.returncode, text)
            _check_signal(name, process.returncode, text)
        return subprocess.CompletedProcess(command, process.returncode, text)

    with (
        scratch.folder() as folder,
        _start(command, cwd, {**variables, "LC_ALL": "C", "TMPDIR": str(folder)}) as process,
    ):
        try:
            yield finish
        finally:
            if process.returncode is None:
                _kill_with_children(process.pid)


def _start(
    command: Sequence[str | Path], cwd: Path | None, variables: dict[str, str]
) -> "subprocess.Popen[str]":
    environment = {k: v for k, v in unshadowed_environment().items() if k not in _NVCC_SETTINGS}
    try:
        return subprocess.Popen(
            command,
            cwd=cwd,
            env=environment | variables,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            encoding="utf-8",
            errors="replace",
        )
    except OSError as error:
        raise ToolchainError(f"cannot run {command[0]}: {error.strerror}") from error


def _kill_with_children(pid: int) -> None:
    """Kills a process tree, since the children of nvcc and g++ would go on compiling alone."""
    with contextlib.suppress(psutil.Error):
        process = psutil.Process(pid)
        process.suspend()  # A suspended process starts no more children.
        for child in process.children():
            _kill_with_children(child.pid)
        process.kill()


def _check_room(folder: Path, status: int, text: str) -> None:
    """Raises the `OSError` that a tool met if it could not write, which it does not always say."""
    said = [n for n in scratch.NO_ROOM if re.search(rf"(?m)^\S.*: '?{os.strerror(n)}'?$", text)]
    if _signal(status) == signal.SIGXFSZ or str(signal.strsignal(signal.SIGXFSZ)) in text:
        said.append(errno.EFBIG)
    if said:
        raise OSError(said[0], os.strerror(said[0]))
    (folder / "room").write_bytes(bytes(_LEAST_ROOM))


def _check_signal(tool: str | Path, status: int, text: str) -> None:
    if number := _signal(status):
        cause = f"{tool} was ended by a signal ({signal.strsignal(number)})"
        if number == signal.SIGKILL:
            cause += ", which is how Linux ends a process when the machine runs out of memory"
        raise ToolchainError(f"{cause}\n{text}".strip())


def _signal(status: int) -> int | None:
    """Returns the signal behind an exit status. nvcc passes on a shell's, which is 128 more."""
    number = -status if status < 0 else status - 128
    return number if number in signal.valid_signals() else None


def output(command: Sequence[str | Path], cwd: Path | None = None) -> str:
    result = run(command, cwd)
    if result.returncode:
        said = result.stdout.strip()
        raise ToolchainError(f"{command[0]} failed with status {result.returncode}:\n{said}")
    return result.stdout


def gxx() -> str:
    path = shutil.which("g++")
    if path is None:
        raise ToolchainError(
            "g++ was not found, and nvcc needs it; install it, as with `sudo apt install g++`"
        )
    return path


@functools.cache
def gxx_version() -> str:
    return output([gxx(), "--version"]).partition("\n")[0]


def shared_object(inputs: Sequence[str | Path]) -> bytes:
    """Compiles or links sources, objects and options into a shared object."""
    with scratch.folder() as folder:
        library = folder / "library.so"
        output([gxx(), "-shared", "-fPIC", "-o", library, *inputs])
        return library.read_bytes()


@functools.cache
def demangle(symbol: str) -> str:
    """Returns a symbol as the source spells it: `void ns::scale<float>(float*, int)`.

    The result leaves out nvcc's private namespaces, whose names differ from build to build, so it
    identifies a kernel or a variable across builds.
    """
    if symbol.startswith("__nv_static_"):  # With -rdc, a static name has two hashes of its file.
        return re.sub(r"(?<=_)[0-9a-f]{8}(?=_)", "", symbol, count=2)
    if not symbol.startswith("_Z"):
        return symbol
    runtime = ctypes.CDLL("libstdc++.so.6")
    demangler = ctypes.CFUNCTYPE(ctypes.c_void_p, ctypes.c_char_p, *[ctypes.c_void_p] * 3)
    pointer = demangler(("__cxa_demangle", runtime))(symbol.encode(), None, None, None)
    if not pointer:
        return symbol
    name = ctypes.string_at(pointer).decode()
    # The name came from the process's malloc, which a preloaded allocator may have replaced.
    ctypes.CDLL(None).free(ctypes.c_void_p(pointer))
    return re.sub(r"\(anonymous namespace\)::|\b_INTERNAL_\w+::", "", name)
