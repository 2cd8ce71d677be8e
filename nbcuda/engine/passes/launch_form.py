"""What the generated code may assume of a launch, which is mostly its block's shape.

A kernel is compiled once for each form that it is launched with, and not for each shape. Blocks of
64, 256 and 32 × 8 threads all have one form, and those of 16 × 16 have another.
"""

from dataclasses import dataclass

from nbcuda.hardware import WARP_SIZE, Block

ROW, NARROW_ROW = 16, 8


@dataclass(frozen=True)
class LaunchForm:
    # The threads in each row of this many lanes differ only in `threadIdx.x`. It is 0 for no rows.
    row: int
    has_full_warps: bool
    is_warp_wide: bool  # The width is a multiple of 32.
    is_row_wide: bool = False  # The width is one row, so every row has the same `threadIdx.x`.
    is_threaded: bool = False  # Few blocks run a huge kernel. See `lowering/threaded_code.py`.

    @classmethod
    def of(cls, block: Block) -> "LaunchForm":
        rows = (row for row in (ROW, NARROW_ROW) if block.size == block.x or block.x % row == 0)
        row, has_full_warps = next(rows, 0), block.size % WARP_SIZE == 0
        is_row_wide = has_full_warps and block.x == row
        return cls(row, has_full_warps, block.x % WARP_SIZE == 0, is_row_wide)
