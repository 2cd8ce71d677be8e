"""Running clang on a job's source, with CUDA's headers precompiled."""

import errno
import functools
import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from nbcuda.diagnostics import MAIN_FILE, ToolchainError
from nbcuda.frontend import libclang
from nbcuda.frontend.libclang import cindex
from nbcuda.toolchain import Job, cache, host, legacy, scratch
from nbcuda.toolchain.job import C_HEADER

_HERE = Path(__file__).parent
_PRELUDE, _SHIM = _HERE / "prelude.h", _HERE / "shim"
# clang is told that the source and the saved headers are in this folder.
CELL_FOLDER = "/nbcuda-cell"
CELL_PATH = f"{CELL_FOLDER}/{MAIN_FILE}"
_WITH_MACROS = cindex.TranslationUnit.PARSE_DETAILED_PROCESSING_RECORD
# Of what old code needs, these groups change CUDA's own headers, and clang has never lost these.
_PRECOMPILED_GROUPS, _CLANGS_OWN_GROUPS = {"PROPERTIES", "DIALECT"}, {"SHUFFLES", "VOTES"}
# This matches an include that only spaces and comments come before.
_NEXT_INCLUDE = re.compile(
    r"(?:\s|//[^\n\\]*\n|/\*(?:[^*]|\*(?!/))*\*/)*#[ \t]*include[ \t]*<([\w./-]+)>"
)
_CONFIGURES_A_HEADER = re.compile(r"_|(CCCL|CU|LIBCU|NV|THRUST)\w*_")
# clang looks for extension blocks after a precompiled header's last block, where the cache keeps a
# digest. A zero word is END_BLOCK in LLVM's bitstream, and stops clang before that digest.
_END_OF_STREAM = bytes(4)


@functools.cache
def _host_includes() -> list[str]:
    """Returns the options that give clang the same system headers and C++ library as g++."""
    listing = host.output([host.gxx(), "-xc++", "-E", "-v", os.devnull])
    folders = re.findall(r"^ (/\S*)$", listing.partition("#include <...>")[2], re.MULTILINE)
    words = []
    for folder in map(os.path.normpath, folders):
        words += ["-stdlib++-isystem" if "/c++" in folder else "-idirafter", folder]
    return words


def _options(job: Job) -> list[str]:
    """Returns clang's options, as far as the precompiled header depends on them."""
    version, dialect = job.nvcc.version, f"-std={['c++17', *job.flags.values('-std')][-1]}"
    return [
        "-xcuda",
        "--cuda-host-only",
        "--cuda-gpu-arch=sm_80",
        "-nocudainc",
        "-nocudalib",
        f"--cuda-path={_SHIM}",
        *("-Xclang", "-target-sdk-version=12.0"),
        *legacy.restoring(_PRECOMPILED_GROUPS.intersection(job.restored), [dialect], job.nvcc),
        *["-fgpu-rdc"] * job.flags.is_relocatable,
        *(word for folder in job.nvcc.include_folders for word in ("-isystem", str(folder))),
        *_host_includes(),
        *("-idirafter", str(_SHIM)),
        *("-Wuninitialized", "-Wno-register", "-Wno-c++11-narrowing", "-fbracket-depth=300"),
        "-fspell-checking",
        "-fpch-instantiate-templates",  # Otherwise each parse would instantiate them again.
        f"-D__CUDACC_VER_MAJOR__={version.major}",
        f"-D__CUDACC_VER_MINOR__={version.minor}",
    ]


def _precompile(options: list[str], may_have_errors: bool) -> bytes:
    """Returns the precompiled header, or nothing if it has errors that it may not have.

    The functions' bodies are skipped, as in clangd, since the tree has only the user's own.
    """
    how = _WITH_MACROS | cindex.TranslationUnit.PARSE_INCOMPLETE
    how |= cindex.TranslationUnit.PARSE_SKIP_FUNCTION_BODIES
    unit = cindex.Index.create().parse(str(_PRELUDE), options, options=how)
    if not may_have_errors and any(d.severity >= cindex.Diagnostic.Error for d in unit.diagnostics):
        return b""
    with scratch.folder() as folder:
        try:
            unit.save(str(folder / "prelude.pch"))
        except cindex.TranslationUnitSaveError as error:
            # libclang gives ERROR_UNKNOWN for a failed write.
            if error.save_error != error.ERROR_UNKNOWN:
                raise
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC)) from None
        return (folder / "prelude.pch").read_bytes() + _END_OF_STREAM


def cell_files(job: Job) -> list[tuple[str, bytes]]:
    files = {**job.source.headers, MAIN_FILE: job.source.text}
    return [(f"{CELL_FOLDER}/{name}", text.encode() + b"\n") for name, text in files.items()]


def _leading_includes(job: Job) -> tuple[str, ...]:
    """Returns the system headers with which a source begins, if they are worth precompiling."""
    flags = job.flags
    if job.restored or flags.values("-U") or flags.values("-include"):
        return ()
    if any(map(_CONFIGURES_A_HEADER.match, flags.values("-D"))):
        return ()
    found, at = [], 0
    while (match := _NEXT_INCLUDE.match(job.source.text, at)) and job.is_system_header(match[1]):
        found.append(match[1])
        at = match.end()
    return () if all(map(C_HEADER.fullmatch, found)) else tuple(dict.fromkeys(found))


def _precompiled(job: Job, included: Sequence[str], may_have_errors: bool) -> Path | None:
    """Returns the file with the prelude and these headers, unless they have errors."""
    options = _options(job)
    if included:
        options += [word for folder in job.library_folders for word in ("-isystem", str(folder))]
        options += [word for name in (str(_PRELUDE), *included) for word in ("-include", name)]
    folders, names = (
        (*job.nvcc.include_folders, *job.library_folders),
        ("cuda_runtime.h", *included),
    )
    headers = [_PRELUDE, *(folder / name for folder in folders for name in names)]
    # A container image keeps only the whole seconds of a file's time.
    stamps = [(p, int(p.stat().st_mtime), p.stat().st_size) for p in headers if p.exists()]
    key = libclang.version(), host.gxx_version(), options, stamps, may_have_errors, _END_OF_STREAM
    entry = cache.ensure(cache.entry("clang", *key), lambda: _precompile(options, may_have_errors))
    return None if cache.is_empty(entry) else entry


def run_clang(job: Job, included: Sequence[str] = ()) -> Any:
    """Returns clang's translation unit, whose cursors are valid only while the unit lives.

    The system headers that begin the source are precompiled. For completion, which forgives errors,
    `included` names the headers to precompile.
    """
    arguments = _options(job)
    if groups := set(job.restored) - _PRECOMPILED_GROUPS - _CLANGS_OWN_GROUPS:
        arguments = legacy.restoring(groups, [*arguments, "-include", "cuda_runtime.h"], job.nvcc)
    arguments += [f"-I{folder}" for folder in (CELL_FOLDER, *job.include_folders)]
    arguments += [word for folder in job.library_folders for word in ("-isystem", str(folder))]
    for name in ("-D", "-U", "-include"):
        arguments += [word for value in job.flags.values(name) for word in (name, value)]

    failure = None
    for _attempt in range(2):
        precompiled = None
        try:
            if leading := _leading_includes(job):
                precompiled = _precompiled(job, leading, may_have_errors=False)
            precompiled = precompiled or _precompiled(job, included, may_have_errors=True)
            words = [*arguments, "-include-pch", str(precompiled)]
            index = cindex.Index.create(excludeDecls=True)
            return index.parse(CELL_PATH, words, cell_files(job), _WITH_MACROS)
        except (cindex.TranslationUnitLoadError, cindex.TranslationUnitSaveError) as error:
            failure = error
            if precompiled:  # A system header has changed since the precompiled header was made.
                precompiled.unlink(missing_ok=True)
    raise ToolchainError(f"libclang cannot read the headers of {job.nvcc.path}") from failure
