"""The debugger's waits and memory on a tiled product, beside a plain launch of the same product."""

import gc
import statistics
from functools import partial

import numpy as np
from cases import SOURCE
from sanitizer import added_bytes, medians, seconds

import nbcuda
from nbcuda.notebook.debugger import mime_bundle
from nbcuda.notebook.debugger.widget import DebuggerWidget

SIDE, TILE, STEPS = 1024, 16, 200


def main() -> None:
    kernel = nbcuda.compile(SOURCE, flags="-DGLOBAL=", device="cpu")["tiled_product"]
    a, b, c = np.random.default_rng(0).random((3, SIDE, SIDE), np.float32)
    launch, args = kernel[(SIDE // TILE, SIDE // TILE), (TILE, TILE)], (a, b, c, SIDE)
    recording = launch.debug(*args)
    assert np.isclose(recording.why("c", (700, 300)).value, a[700] @ b[:, 300])
    plain, recorded, opened, why = medians(
        partial(seconds, launch, *args),
        partial(seconds, launch.debug, *args),
        partial(seconds, lambda: mime_bundle(launch.debug(*args))),
        partial(seconds, lambda: repr(launch.debug(*args).why("c", (700, 300)))),
    )
    widget = DebuggerWidget(recording)
    widget.cursor.go_to(widget.cursor.steps.count // 2)
    steps = [seconds(widget.do, "step") for _ in range(STEPS)]
    print("\n| Wait | ms | / a plain launch |\n|---|--:|--:|")
    for name, time in {
        "A plain launch": plain,
        "Recording one block": recorded,
        "That, with the widget and its picture": opened,
        "Recording, and `why` for an element of another block": why,
        f"A step, the median of {STEPS}": statistics.median(steps),
        "A step, the worst": max(steps),
    }.items():
        print(f"| {name} | {1e3 * time:,.0f} | {time / plain:.2f}× |")

    print("\n| Grid | Products in a thread | Memory (MiB) |\n|---|--:|--:|")
    for blocks, side in (1, SIDE // 4), (1, SIDE), (SIDE // TILE, SIDE):
        arrays = [np.ones((side, side), np.float32) for _ in range(3)]
        gc.collect()  # What earlier recordings give back would hide what this one takes.
        added = added_bytes(kernel[(blocks, blocks), (TILE, TILE)].debug, *arrays, side)
        copies = 2 * sum(array.nbytes for array in arrays)
        print(f"| {blocks} × {blocks} | {side:,} | {(added - copies) / 2**20:.1f} |")


if __name__ == "__main__":
    main()
