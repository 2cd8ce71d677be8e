"""Running the host's tools; g++ and its demangler."""

import ctypes
import functools
import os
import re
import shutil
import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path

from nbcuda.diagnostics import ToolchainError


def run(command: Sequence[str | Path], cwd: Path | None = None) -> subprocess.CompletedProcess[str]:
    """Runs a tool with its messages in English, and both streams in `.stdout`."""
    try:
        return subprocess.run(
            command,
            cwd=cwd,
            env=os.environ | {"LC_ALL": "C"},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            encoding="utf-8",
            errors="replace",
            check=False,
        )
    except OSError as error:
        raise ToolchainError(f"cannot run {command[0]}: {error.strerror}") from error


def output(command: Sequence[str | Path], cwd: Path | None = None) -> str:
    result = run(command, cwd)
    if result.returncode:
        raise ToolchainError(f"{command[0]} failed:\n{result.stdout.strip()}")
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
    with tempfile.TemporaryDirectory(prefix="nbcuda-") as folder:
        library = Path(folder, "library.so")
        output([gxx(), "-shared", "-fPIC", "-o", library, *inputs])
        return library.read_bytes()


@functools.cache
def demangle(symbol: str) -> str:
    """A symbol as the source spells it: `void ns::scale<float>(float*, int)`.

    This leaves out nvcc's private namespaces, whose names differ from build to build, so it is
    what identifies a kernel or a variable across builds.
    """
    if not symbol.startswith("_Z"):
        return symbol
    runtime = ctypes.CDLL("libstdc++.so.6")
    demangler = ctypes.CFUNCTYPE(ctypes.c_void_p, ctypes.c_char_p, *[ctypes.c_void_p] * 3)
    pointer = demangler(("__cxa_demangle", runtime))(symbol.encode(), None, None, None)
    if not pointer:
        return symbol
    name = ctypes.string_at(pointer).decode()
    runtime.free(ctypes.c_void_p(pointer))
    return re.sub(r"\(anonymous namespace\)::|\b_INTERNAL_\w+::", "", name)
