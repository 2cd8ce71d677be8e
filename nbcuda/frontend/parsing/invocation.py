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

_HERE = Path(__file__).parent
_PRELUDE, _SHIM = _HERE / "prelude.h", _HERE / "shim"
# clang is told that the source and the saved headers are in this folder.
CELL_FOLDER = "/nbcuda-cell"
CELL_PATH = f"{CELL_FOLDER}/{MAIN_FILE}"
_WITH_MACROS = cindex.TranslationUnit.PARSE_DETAILED_PROCESSING_RECORD
# Of what old code needs, these groups change CUDA's own headers, and clang has never lost these.
_PRECOMPILED_GROUPS, _CLANGS_OWN_GROUPS = {"PROPERTIES", "DIALECT"}, {"SHUFFLES", "VOTES"}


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


def _precompile(header: Path, options: list[str], how: int) -> bytes:
    how |= cindex.TranslationUnit.PARSE_INCOMPLETE
    unit = cindex.Index.create().parse(str(header), options, options=how)
    with scratch.folder() as folder:
        try:
            unit.save(str(folder / "prelude.pch"))
        except cindex.TranslationUnitSaveError as error:
            # libclang gives ERROR_UNKNOWN for a failed write.
            if error.save_error != error.ERROR_UNKNOWN:
                raise
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC)) from None
        return (folder / "prelude.pch").read_bytes()


def cell_files(job: Job) -> list[tuple[str, bytes]]:
    files = {**job.source.headers, MAIN_FILE: job.source.text}
    return [(f"{CELL_FOLDER}/{name}", text.encode() + b"\n") for name, text in files.items()]


def run_clang(job: Job, outlined: Sequence[str] = ()) -> Any:
    """Returns clang's translation unit, whose cursors are valid only while the unit lives.

    The system headers in `outlined` are precompiled too, without their functions' bodies.
    """
    options, how = _options(job), _WITH_MACROS
    if outlined:
        options += [word for folder in job.library_folders for word in ("-isystem", str(folder))]
        how = cindex.TranslationUnit.PARSE_SKIP_FUNCTION_BODIES
    headers = [_PRELUDE, *(folder / "cuda_runtime.h" for folder in job.nvcc.include_folders)]
    # A container image keeps only the whole seconds of a file's time.
    stamps = [(p, int(p.stat().st_mtime), p.stat().st_size) for p in headers if p.exists()]
    precompiled = cache.entry(
        "clang", libclang.version(), host.gxx_version(), options, stamps, outlined
    )
    includes = [word for name in (str(_PRELUDE), *outlined) for word in ("-include", name)]
    given = (_PRELUDE, options + includes) if outlined else (_PRELUDE, options)

    arguments = [*options, "-include-pch", str(precompiled)]
    if groups := set(job.restored) - _PRECOMPILED_GROUPS - _CLANGS_OWN_GROUPS:
        arguments = legacy.restoring(groups, [*arguments, "-include", "cuda_runtime.h"], job.nvcc)
    arguments += [f"-I{folder}" for folder in (CELL_FOLDER, *job.include_folders)]
    arguments += [word for folder in job.library_folders for word in ("-isystem", str(folder))]
    for name in ("-D", "-U", "-include"):
        arguments += [word for value in job.flags.values(name) for word in (name, value)]

    for _attempt in range(2):
        try:
            cache.ensure(precompiled, lambda: _precompile(*given, how))
            index = cindex.Index.create(excludeDecls=True)
            return index.parse(CELL_PATH, arguments, cell_files(job), _WITH_MACROS)
        except (cindex.TranslationUnitLoadError, cindex.TranslationUnitSaveError):
            # A system header has changed since the precompiled header was made.
            precompiled.unlink(missing_ok=True)
    raise ToolchainError(f"libclang cannot read the headers of {job.nvcc.path}")
