import argparse
import os
import re
import subprocess
import sys
import time
import traceback

import nbcuda
from benchmarks import launches
from nbcuda.devices import get_device
from tests.driver import installing
from tests.gpu import counters, estimates, instructions, occupancy

VERDICTS = {True: "pass", False: "FAIL", None: ""}


def suite(options):
    workers = str(min(8, len(os.sched_getaffinity(0))))
    command = [
        "timeout",
        "--signal=KILL",
        "400",
        sys.executable,
        "-m",
        "pytest",
        "-q",
        "--tb=short",
    ]
    command += ["-n", workers, "--dist=loadfile"]
    command.append("--stand-in" if options.stand_in else "--gpu")
    result = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=False)
    print(result.stdout, file=sys.stderr)
    summary = re.sub(r" in [\d.]+s.*", "", result.stdout.strip().rpartition("\n")[2])
    yield "The device suite", summary, result.returncode == 0


def overhead(options):
    medians = launches.measure(installing.driver, 3 if options.stand_in else launches.ROUNDS)
    for name, seconds in medians.items():
        ratio = seconds / medians["PyCUDA"]
        verdict = ratio <= 1.2 if name == "nbcuda" and not options.stand_in else None
        yield (
            f"A launch and a wait: {name}",
            f"{1e6 * seconds:.1f} µs, {ratio:.2f}× PyCUDA's",
            verdict,
        )
    if "CuPy" not in medians:
        yield "A launch and a wait: CuPy", "skipped: it is not installed", None


CHECKS = {
    "suite": suite,
    "instructions": instructions.compare,
    "occupancy": occupancy.compare,
    "counters": counters.compare,
    "estimates": estimates.compare,
    "overhead": overhead,
}


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.gpu")
    parser.add_argument("--stand-in", action="store_true", help="try the checks without a GPU")
    parser.add_argument("--skip", action="append", default=[], choices=CHECKS)
    options, started = parser.parse_args(), time.monotonic()
    os.environ.setdefault("NBCUDA_CACHE", str(installing.ROOT / "build/cache"))
    if options.stand_in:
        installing.install()
    try:
        device = get_device("gpu")
    except nbcuda.Error as error:
        sys.exit(str(error))
    rows = []
    for name in (name for name in CHECKS if name not in options.skip):
        print(f"{name}...", file=sys.stderr, flush=True)
        try:
            rows += CHECKS[name](options)
        except Exception as error:
            traceback.print_exc()
            rows.append((name.capitalize(), f"stopped by {type(error).__name__}", False))
    print(f"\n{device.name}, CUDA {device.nvcc.release}, {time.monotonic() - started:.0f} s\n")
    print("| Check | Result | |\n|---|---|---|")
    for what, result, verdict in rows:
        print(f"| {what} | {result} | {VERDICTS[verdict]} |")
    sys.exit(any(verdict is False for _, _, verdict in rows))


main()
