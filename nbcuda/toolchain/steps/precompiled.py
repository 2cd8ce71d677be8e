"""Compiling a program's host code, with the system's headers precompiled.

cudafe++ hands g++ one file, in which tens of thousands of lines from the system's headers come
before the user's first. That text is the key of a precompiled header, so the header is never stale.
"""

import re
from dataclasses import dataclass
from pathlib import Path
from subprocess import CompletedProcess

from nbcuda.toolchain import cache, host

_SOURCE, _HEADER = "kernel.cudafe1.cpp", "nbcuda_system.h"
FILES = f'"{_SOURCE}" -o "kernel.o"'
_MOST_BYTES = 3 << 20  # Thrust has more text than this, and its precompiled header would be huge.


@dataclass(frozen=True)
class Header:
    text: bytes
    precompiled: Path


def header_for(command: str, shell: host.Shell) -> Header | None:
    """Returns the precompiled start of cudafe++'s output, if an earlier build's was the same."""
    workspace = shell.folder.parent
    text = _system_part((shell.folder / _SOURCE).read_bytes(), workspace)
    if not 0 < len(text) <= _MOST_BYTES:
        return None

    def make() -> bytes:
        (shell.folder / _HEADER).write_bytes(text)
        as_header = command.replace(FILES, f"-x c++-header {_HEADER} -o precompiled")
        result = shell.run(as_header)
        is_quiet = not (result.returncode or result.stdout)
        return (shell.folder / "precompiled").read_bytes() if is_quiet else b""

    key = cache.digest(text), command.replace(str(workspace), ""), host.gxx_version()
    entry = cache.ensure_if_recurring(cache.entry("g++", *key), make)
    return Header(text, entry) if entry else None


def compile_host(command: str, shell: host.Shell, header: Header | None) -> "CompletedProcess[str]":
    """Runs nvcc's `g++ -c`. If g++ has anything to say, it says so of the file as nvcc made it."""
    if header:
        source = shell.folder / _SOURCE
        whole = source.read_bytes()
        # g++ reads the header's text if it cannot use the precompiled form.
        (shell.folder / _HEADER).write_bytes(header.text)
        (link := shell.folder / f"{_HEADER}.gch").unlink(missing_ok=True)
        link.symlink_to(header.precompiled)
        source.write_bytes(f'#include "{_HEADER}"\n'.encode() + whole[len(header.text) :])
        if not ((result := shell.run(command)).returncode or result.stdout):
            return result
        source.write_bytes(whole)
    return shell.run(command)


def _system_part(text: bytes, workspace: Path) -> bytes:
    """Returns the text up to where the line markers go from the system's files to the user's."""
    first_system = text.find(b'"/')
    users = re.compile(rb'(?m)^# \d+ "(?:[^/]|%b/)' % re.escape(bytes(workspace)))
    found = users.search(text, first_system) if first_system >= 0 else None
    return text[: found.start()] if found else b""
