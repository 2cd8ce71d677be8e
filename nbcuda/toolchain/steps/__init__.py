"""Running nvcc's own steps, with less waiting than nvcc's order has.

`nvcc --dryrun` lists the commands that build a program. They form two branches that meet in g++:

    g++ -E ─► cudafe++ ─────────────────┬─► g++ -c ─► link
    g++ -E ─► cicc ─► ptxas ─► fatbinary ┘

nvcc runs them one after another. Here the branches run side by side, and `g++ -c` reads the
system's headers precompiled. Every step still runs on the whole source, so no code can be stale and
each message is the tool's own.

| File | Its job |
|---|---|
| `plan.py` | reads nvcc's list of commands, and runs the two branches |
| `precompiled.py` | compiles the host's code with a precompiled header |
| `special_functions.py` | leaves out a large part of `<cmath>` that few sources use |
"""

from nbcuda.toolchain.steps.plan import run_nvcc
from nbcuda.toolchain.steps.special_functions import options_to_skip

__all__ = ["options_to_skip", "run_nvcc"]
