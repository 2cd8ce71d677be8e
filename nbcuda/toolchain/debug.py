"""The debug (`-G`) build of a job."""

import re
from dataclasses import replace

from nbcuda.toolchain.job import Job

_DROPPED = ("-lineinfo", "--generate-line-info", "-G", "--device-debug")
# The user's own options for these steps could turn the optimiser on again.
_OPTIMISING = "-dopt", "--dopt", "-Xcicc", "-Xptxas", "--ptxas-options"
# nvcc 13.5 cannot compile its built-ins for __dp4a and __dp2a with -G, so a header replaces them.
_DOTS_FILE = "nbcuda_dots.h"
_DOTS = {
    f"__nv_i{opcode.replace('.', '_')}_{sign}_{sign}_impl": (type, f"{opcode}.{sign}32.{sign}32")
    for opcode in ("dp4a", "dp2a.lo", "dp2a.hi")
    for sign, type in (("s", "int"), ("u", "unsigned"))
}
_DOT = """extern "C" inline __device__ {1} nbcuda{0}({1} a, {1} b, {1} c) {{
  asm("{2} %0, %1, %2, %0;" : "+r"(c) : "r"(a), "r"(b));
  return c;
}}
"""


def unoptimised(job: Job) -> Job:
    """Returns the job with `-G`, since the optimiser removes many bugs along with their code."""
    source, headers = job.source, job.source.headers
    kept = (x for x in job.flags.options if not (x[0] in _DROPPED or x[0].startswith(_OPTIMISING)))
    options = [*kept, ("-G", None)]
    has_dots = re.search("__dp[24]a", "".join([source.text, *headers.values()]))
    if has_dots and _DOTS_FILE not in headers:
        text = "".join(_DOT.format(name, *parts) for name, parts in _DOTS.items())
        source = replace(source, headers={**headers, _DOTS_FILE: text})
        options += [("-include", _DOTS_FILE), *(("-D", f"{name}=nbcuda{name}") for name in _DOTS)]
    return replace(job, source=source, flags=replace(job.flags, options=tuple(options)))
