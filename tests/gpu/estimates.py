"""Estimates for this GPU beside its measured times. These are figures, with no pass mark."""

import functools
import statistics

import nbcuda
from benchmarks.published import ladders


def compare(options):
    on_gpu = functools.cache(lambda text: nbcuda.compile(text, device="gpu"))
    sets = ladders.sgemm(), ladders.reduction(), ladders.nsight()
    for rows in [ladders.reduction(1 << 16)] if options.stand_in else sets:
        ratios = []
        for row in rows:
            kernel = on_gpu(row.launch.kernel.loaded.source.text)[row.name]
            launch = kernel[row.launch.grid, row.launch.block]
            measured = launch.time(*row.args).median
            ratios.append(launch.estimate(*row.args).seconds / measured)
        error = statistics.median(abs(ratio - 1) for ratio in ratios)
        each = " ".join(f"{ratio:.2f}" for ratio in ratios)
        yield f"Estimate / measured: {row.set}", f"median error {error:.0%}: {each}", None
