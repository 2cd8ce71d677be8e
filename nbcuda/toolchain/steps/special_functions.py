"""Leaving C++17's special functions, such as `std::cyl_bessel_j`, out of a build that needs none.

nvcc includes `<cmath>` in every source, and these templates take a quarter of a front end's time.
Their include guard keeps them out of a source that cannot tell the difference.
"""

import re

from nbcuda.diagnostics import MAIN_FILE
from nbcuda.toolchain.job import C_HEADER, Job, compiler_settings

_GUARD = "-D_GLIBCXX_BITS_SPECFUN_H"
# libstdc++'s <bits/specfun.h> brings these along, and much code relies on that for `std::min`.
_BROUGHT_ALONG = ("bits/stl_algobase.h", "limits", "type_traits")
_FUNCTION = re.compile(
    r"\b(beta|expint|hermite|riemann_zeta|(assoc_|sph_)?(laguerre|legendre)|(comp_)?ellint_\d"
    r"|(cyl|sph)_(bessel|neumann)(_[ijk])?)[fl]?\b"
)
# With any of these, a source could reach the functions or their macros without naming them.
_INDIRECT = re.compile(r"##|%:|\\\s*\n\w|_GLIBCXX|__(gnu_cxx|cpp_lib|STDCPP|detail)")
_INCLUDE = re.compile(r"""\binclude\w*\s*(?:<(.*?)>|"(.*?)")?""")
_PLAIN_OPTION = re.compile(
    r"-[DUlL]|-O\d|-[gG]|-lineinfo|-std|-rdc|-Xptxas|--?use_fast_math|--?extended-lambda"
)


def options_to_skip(job: Job) -> list[str]:
    """Returns nvcc's options that leave the functions out, or none if the job may need them."""
    if compiler_settings() or not all(_PLAIN_OPTION.fullmatch(o[0]) for o in job.flags.options):
        return []
    code = "\n".join([job.source.text, *job.source.headers.values(), *job.flags.values("-D")])
    lines = re.findall(r"(?m)^.*#.*", code)
    names = {system or own for line in lines for system, own in _INCLUDE.findall(line)}
    names -= {*job.source.headers, MAIN_FILE}
    if _INDIRECT.search(code) or not all(map(job.is_system_header, names)):
        return []
    names_std = bool(re.search(r"\bstd\b", code))
    if names_std and _FUNCTION.search(code):
        return []
    if not names_std and all(map(C_HEADER.fullmatch, names)):
        return [_GUARD]
    return [_GUARD, *(word for name in _BROUGHT_ALONG for word in ("-include", name))]
