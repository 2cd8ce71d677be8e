"""Prefetching of the global memory that the next blocks are likely to use.

A 2-D block touches a line or two in each of many rows, which the processor's own prefetcher cannot
follow. The next block usually loads from further along those rows. It may store anywhere, as a
transpose does, so each store goes by the distance from its own last address in the same warp.
"""

from nbcuda.engine.lowering.ir import Value
from nbcuda.engine.lowering.state import WarpState
from nbcuda.engine.runtime import abi

# A block that is one long row covers more of it, so the next block's part is further along.
_DISTANCE, _DISTANCE_IF_WIDE = 128, 2048
_STRIDES_AHEAD = 2


def after_load(warp: WarpState, starts: list[Value], offset: int) -> None:
    distance = _DISTANCE_IF_WIDE if warp.unit.form.is_warp_wide else _DISTANCE
    for start in dict.fromkeys(starts):
        warp.ir.prefetch(start, offset + distance)


def after_store(warp: WarpState, starts: list[Value], offset: int) -> None:
    ir, at = warp.ir, (warp.site & abi.STORE_SITES - 1) * 8 + abi.Warp.last_stores.offset
    stride = starts[0] - ir.load(warp.pointer, at, "i64")
    ir.store(starts[0], warp.pointer, at)
    for start in dict.fromkeys(starts):
        ir.prefetch(start + stride * _STRIDES_AHEAD, offset)
