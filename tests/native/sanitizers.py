"""Runs tests with the native libraries under AddressSanitizer and UndefinedBehaviorSanitizer.

`python -m tests.native.sanitizers` takes pytest's arguments. It puts sanitized/g++ first on the
PATH, so that the libraries are built with the sanitizers into a cache of their own, and preloads
libasan into Python and the programs that Python starts. The sanitizers write their reports to
files, and any report fails the run, even one from a child process that a test expected to die.

Generated kernel code is not instrumented, and leaks are not checked, since Python has its own.
"""

import hashlib
import os
import shutil
import subprocess
import sys
from pathlib import Path

from nbcuda.toolchain import host
from tests.support import ROOT

SANITIZED = Path(__file__).with_name("sanitized")
BUILD = ROOT / "build/native"
CRASH = "tests/cuda/test_crashes.py::test_a_crash_has_its_cause_and_its_line"
LEFT_OUT = (
    # libasan reserves terabytes for its shadow memory, so it cannot start under `ulimit -v`.
    "tests/engine/test_address_limit.py",
    # These tests run nvcc themselves, which crashes with libasan, and use no native library.
    "tests/cuda/test_fatbin.py",
    # These programs misuse the heap on purpose, and their tests expect glibc's allocator.
    *(f"{CRASH}[{x}-" for x in ("far", "too_much", "overrun", "not_allocated")),
    *(f"{CRASH}[{x}-" for x in ("freed_twice", "large_freed_twice")),
)
ASAN_OPTIONS = (
    "detect_leaks=0",
    "detect_stack_use_after_return=0",  # Two warp splits would share their fake frames.
    "allocator_may_return_null=1",  # Some tests ask for more memory than there is.
    "alloc_dealloc_mismatch=0",  # Uninstrumented libraries, such as libclang, have their own `new`.
    "verify_asan_link_order=0",  # A shell, which may run nvcc, starts programs with no preload.
    "use_sigaltstack=0",  # libclang and the crash handler set up signal stacks of their own.
)


def environment(reports: Path) -> dict[str, str]:
    def library(name: str) -> str:
        return host.output([host.gxx(), f"-print-file-name={name}"]).strip()

    recipe = b"".join(x.read_bytes() for x in [SANITIZED / "g++", *sorted(SANITIZED.glob("*.h"))])
    return os.environ | {
        "PATH": f"{SANITIZED}:{os.environ['PATH']}",
        "PYTHONPATH": f"{SANITIZED}:{ROOT}",
        "REAL_GXX": host.gxx(),
        "NBCUDA_CACHE": str(BUILD / hashlib.sha256(recipe).hexdigest()[:8]),
        # libasan looks for the C++ library's functions at start-up, and Python does not link that.
        "LD_PRELOAD": f"{library('libasan.so')}:{library('libstdc++.so')}",
        "ASAN_OPTIONS": ":".join([*ASAN_OPTIONS, f"log_path={reports}/address"]),
        "UBSAN_OPTIONS": f"log_path={reports}/undefined",
    }


def main(arguments: list[str]) -> int:
    reports = BUILD / "reports"
    shutil.rmtree(reports, ignore_errors=True)
    reports.mkdir(parents=True)
    command = [sys.executable, "-m", "pytest", *(f"--deselect={x}" for x in LEFT_OUT), *arguments]
    status = subprocess.call(command, env=environment(reports))
    for report in sorted(reports.iterdir()):
        print(f"{report}:\n{report.read_text()}")
        status = 1
    return status


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
