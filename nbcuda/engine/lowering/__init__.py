"""Lowering: translates PTX to LLVM IR, with a warp as one vector of 32 lanes and a mask.

`add.s32 %r3, %r1, %r2` becomes `add <32 x i32>`, or a scalar `add i32` if its operands are uniform.
`control.py` walks a function's blocks, and finds each instruction's rule in `table.py`. The rules
are in `instructions/`, where each file's first line lists its opcodes.
"""

from nbcuda.engine.layout import SharedLayout
from nbcuda.engine.lowering.control import FunctionLowering
from nbcuda.engine.lowering.instructions import (  # noqa: F401 - Importing a family adds its rules.
    atomics,
    barriers,
    bits,
    bulk_copies,
    calls,
    clusters,
    comparisons,
    conversions,
    floats,
    halves,
    integers,
    mbarriers,
    memory,
    moves,
    shuffle_vote,
    tensor,
    textures,
    video,
    wgmma,
)
from nbcuda.engine.lowering.ir import METADATA, Builder
from nbcuda.engine.lowering.outlining import Outliner
from nbcuda.engine.lowering.probes import Probes
from nbcuda.engine.lowering.state import Unsupported
from nbcuda.engine.lowering.unit import Unit
from nbcuda.engine.passes.launch_form import ROW, LaunchForm
from nbcuda.engine.ptx import Function, Module
from nbcuda.engine.runtime.processor import Target

__all__ = ["Unsupported", "lower", "lower_for"]


def lower(module: Module, kernel: Function, isa: Target, has_rows: bool, probes: Probes) -> str:
    """Returns IR for any block, or with `has_rows` for any that is 1-D or a multiple of 16 wide."""
    form = LaunchForm(ROW if has_rows else 0, has_full_warps=False, is_warp_wide=False)
    return lower_for(module, kernel, isa, form, probes)


def lower_for(
    module: Module, kernel: Function, isa: Target, form: LaunchForm, probes: Probes
) -> str:
    """Returns the LLVM IR of a kernel and of the functions that it calls."""
    shared = SharedLayout.of(module, kernel)
    unit = Unit(module, kernel, module.reachable(kernel), shared, isa, form)
    declarations = {unit.symbol(function): "" for function in unit.functions}
    outliner = Outliner()
    bodies = [
        FunctionLowering(unit, function, Builder(declarations), outliner, probes).run()
        for function in unit.functions
    ]
    attributes = f"attributes #0 = {{ nounwind noinline {unit.target.attributes} }}"
    return "\n".join([*bodies, *outliner.definitions, *declarations.values(), attributes, METADATA])
