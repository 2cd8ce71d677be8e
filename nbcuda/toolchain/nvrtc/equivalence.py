"""Deciding whether NVRTC would make the same code of a job as nvcc.

The two share a front end and an optimiser. They differ in what is declared before the source
begins: nvcc reads the host's C and C++ headers, and NVRTC has a short header of its own. So
`#ifndef M_PI` takes different branches, and `pow(2.0f, n)` is a `double` for nvcc but a `float` for
NVRTC. Each rule here admits only what is known to be alike.
"""

import functools
import json
import re
from collections.abc import Iterable
from dataclasses import dataclass

from nbcuda.diagnostics import MAIN_FILE
from nbcuda.toolchain import cache, host, scratch
from nbcuda.toolchain.job import QUIET_ON_OLD_GPUS, Job, compiler_settings
from nbcuda.toolchain.nvcc import Nvcc

_UNSIGNED = """typedef unsigned char uint8_t;
typedef unsigned short uint16_t;
typedef unsigned uint32_t;
typedef unsigned long uint64_t;
typedef long intptr_t;
typedef unsigned long uintptr_t;
"""
_EMPTY = (
    "assert.h cassert float.h cfloat limits.h climits math.h cmath stddef.h cstddef stdio.h cstdio "
    "stdlib.h cstdlib string.h cstring time.h cuda.h cuda_runtime.h device_launch_parameters.h"
)
# These texts take the place of headers. If a source needs more of one, NVRTC fails.
STAND_INS = dict.fromkeys(_EMPTY.split(), "") | {"stdint.h": _UNSIGNED, "cstdint": _UNSIGNED}
# NVIDIA writes these headers for both compilers.
_FOR_BOTH = {
    *("cuda_fp16.h", "cuda_bf16.h", "cuda_fp8.h", "mma.h", "cuda_pipeline.h"),
    *("cooperative_groups.h", "cooperative_groups/reduce.h", "cooperative_groups/scan.h"),
}
# These names have other overloads or result types.
_UNLIKE = {"std", "pow", "isnan", "isinf", "isfinite", "signbit", "_Pragma", "__CUDACC_RTC__"}
_ALIKE_IN_CONDITIONS = {"__CUDA_ARCH__", "__CUDACC__", "__cplusplus"}
_SHARED_OPTION = re.compile(
    r"-G|-lineinfo|--?use_fast_math|--?(fmad|ftz|prec-div|prec-sqrt|maxrregcount)=\w+"
)
_HOST_OPTION = re.compile(r"-O[0-3]|-g")
_DIRECTIVE = re.compile(r"(?m)^[ \t]*#[ \t]*(\w*)(.*)")
# A directive could hide behind a comment or a digraph. Only g++ joins lines at a backslash that has
# spaces after it, and the two preprocessors treat wide characters differently.
_OBSCURE = re.compile(r"(?m)\*/[ \t]*#|#[ \t]*/\*|#.*/\*(?!.*\*/)|%:|\\[ \t]+$|\\[uU]|[\f\v\r]")
_COMMENT = re.compile(r"//.*|/\*.*?\*/")
_NAME = re.compile(r"\b[A-Za-z_]\w*")
_HEADER = re.compile(r"""\s*(?:<(.*)>|"(.*)")\s*""")


@dataclass(frozen=True)
class _HostHeaders:
    """What nvcc has read before the first line of a source's own code."""

    names: frozenset[str]
    macros: dict[str, str]  # A value starts with its parameter list, or else with a space.


def options_for(job: Job) -> list[str] | None:
    """Returns NVRTC's spelling of a job's flags, or None if the job needs more than NVRTC has."""
    if job.phase != "device" or job.restored or job.nvcc.is_wrapped or compiler_settings():
        return None
    if job.virtual_arch != job.arch.virtual:
        return None
    options = []
    for name, value in job.flags.options:
        # nvcc splits a value at its commas.
        if name in ("-D", "-std") and value and "," not in value:
            options.append(f"-D{value}" if name == "-D" else f"-std={value}")
        elif _SHARED_OPTION.fullmatch(name):
            options.append(name)
        elif not _HOST_OPTION.fullmatch(name):
            return None
    return options if {"-G", "-lineinfo"} & set(options) else [*options, "-lineinfo"]


def definitions_for(job: Job) -> str | None:
    """Defines the host's constants that a source uses, such as `M_PI`.

    The result is None if the source could tell the two compilers apart.
    """
    if (texts := _own_texts(job)) is None or any(map(_OBSCURE.search, texts.values())):
        return None
    code = "\n".join([*texts.values(), *job.flags.values("-D")])
    if _UNLIKE & (names := set(_NAME.findall(code))):
        return None
    included, tested, defined = list[str](), set[str](), set[str]()
    for file, text in texts.items():
        for kind, rest in _directives(text):
            if kind == "include":
                included += filter(STAND_INS.__contains__, [_header(rest)])
            elif kind in ("if", "elif", "ifdef", "ifndef"):
                tested |= set(_NAME.findall(rest)) - _ALIKE_IN_CONDITIONS
            elif kind in ("define", "undef"):
                defined.update(_NAME.findall(rest)[:1])
            elif kind == "pragma":  # Only NVRTC would expand a macro here.
                if not re.fullmatch(
                    r"\s*unroll[\s\d()]*" + r"|\s*once\s*" * (file != MAIN_FILE), rest
                ):
                    return None
            elif kind not in ("else", "endif", "error"):
                return None
    known = _host_headers(job.nvcc, tuple(sorted(set(included))), *job.flags.values("-std")[-1:])
    # A macro on the command line would change nvcc's headers too.
    early = {name for flag in job.flags.values("-D") for name in _NAME.findall(flag)[:1]}
    if not known or early & known.names:
        return None
    if any(name in known.macros or name[0] == "_" for name in tested | defined | early):
        return None
    reserved = {name for name in names if name[0] == "_"}
    if any(
        known.macros.get(name, "").strip().isdigit() for name in reserved - _ALIKE_IN_CONDITIONS
    ):
        return None  # A number such as `__GNUC__` describes the host's compiler.
    return _constants(names - reserved, known.macros)


def _directives(text: str) -> list[tuple[str, str]]:
    found = _DIRECTIVE.findall(text.replace("\\\n", ""))
    return [(kind, _COMMENT.sub(" ", rest)) for kind, rest in found]


def _header(operand: str) -> str:
    match = _HEADER.fullmatch(operand)
    return match[1] or match[2] or "" if match else ""


def _own_texts(job: Job) -> dict[str, str] | None:
    """Returns the source and the saved headers that it includes, unless it needs other files."""
    texts, unread = {MAIN_FILE: job.source.text}, [job.source.text]
    while unread:
        for name in (
            _header(rest) for kind, rest in _directives(unread.pop()) if kind == "include"
        ):
            if name in job.source.headers:
                unread += [job.source.headers[name]] * (name not in texts)
                texts[name] = job.source.headers[name]
            elif name not in STAND_INS and name not in _FOR_BOTH:
                return None
    # A file of the user's could take the place of one that nvcc includes by itself.
    shadows = (folder / name for folder in job.include_folders for name in (*STAND_INS, *_FOR_BOTH))
    is_shadowed = STAND_INS.keys() & job.source.headers.keys() or any(p.exists() for p in shadows)
    return None if is_shadowed else texts


@functools.cache
def _host_headers(nvcc: Nvcc, included: tuple[str, ...], *dialect: str) -> _HostHeaders | None:
    def make() -> bytes:
        with scratch.folder() as folder:
            (folder / MAIN_FILE).write_text("".join(f"#include <{name}>\n" for name in included))
            words = [
                "-E",
                "-Xcompiler",
                "-dD,-P",
                QUIET_ON_OLD_GPUS,
                *(f"-std={d}" for d in dialect),
            ]
            result = host.run([nvcc.path, *words, MAIN_FILE], folder)
        macros = dict(re.findall(r"(?m)^#define (\w+)(.*)", result.stdout))
        names = sorted(set(_NAME.findall(result.stdout)))
        return json.dumps(None if result.returncode else [names, macros]).encode()

    entry = cache.entry("nvcc", "headers", nvcc, host.gxx_version(), included, dialect)
    found = json.loads(cache.read(cache.ensure(entry, make)) or "null")
    return _HostHeaders(frozenset(found[0]), found[1]) if found else None


def _constants(names: Iterable[str], macros: dict[str, str]) -> str:
    """Defines the names that are macros with no parameters, and the macros that those use."""
    wanted, unvisited = {}, list(names)
    while unvisited:
        name = unvisited.pop()
        if name not in wanted and macros.get(name, "").startswith(" "):
            wanted[name] = macros[name]
            unvisited += _NAME.findall(macros[name])
    return "".join(f"#ifndef {n}\n#define {n}{wanted[n]}\n#endif\n" for n in sorted(wanted))
