"""The structures and constants of native/'s headers, for generated code and for ctypes.

The headers explain the fields, and tests/native/test_abi.py checks that both sides agree.
"""

import ctypes
import enum
from ctypes import (
    c_bool,
    c_char,
    c_double,
    c_int64,
    c_uint8,
    c_uint16,
    c_uint32,
    c_uint64,
    c_void_p,
)

from nbcuda.hardware import find_gpu
from nbcuda.toolchain.versions import NEWEST_ON_ENGINE

GPU = find_gpu("A100")  # The engine has this GPU's size and limits.
NEWEST_ARCH = NEWEST_ON_ENGINE
GLOBAL_SHIFT, GLOBAL_SLOTS = 24, 1 << 21
SHARED_SHIFT, SHARED_SLOTS = 22, 1 << 10
SHARED_MARK = 1 << 19
PARAMS_SLOT = 1
SHARED_WINDOW, LOCAL_WINDOW = 1 << 48, 1 << 49
LOCAL_LIMIT = 512 << 10
STORE_SITES = 16
SAVED_SIZE = 4608
OUTPUT_LIMIT = 8 << 20
MOST_DIMENSIONS, TENSOR_MAP_TAG = 5, 0x70616D726F736E74
KERNEL_SYMBOL = "nbcuda_kernel"

# Helpers take up to three operands in a scratch buffer, and put their result after them.
OPERAND_STRIDE = 256
RESULT_OFFSET = 3 * OPERAND_STRIDE
SCRATCH_SIZE = 4 * OPERAND_STRIDE


class Space(enum.IntEnum):
    GENERIC = 0
    GLOBAL = 1
    SHARED = 2
    LOCAL = 3


class BlockOrdering(enum.IntEnum):
    BY_INDEX = 0
    REVERSED = 1
    REVERSED_IN_WAVES = 2
    LOCKSTEP = 3
    OVERTAKEN = 4


class FaultKind(enum.IntEnum):
    NONE = 0
    OUT_OF_BOUNDS = 1
    MISALIGNED = 2
    USE_AFTER_FREE = 3
    LOCAL_ATOMIC = 4
    ASSERT = 5
    TRAP = 6
    DEADLOCK = 7
    STACK_OVERFLOW = 8
    OUT_OF_MEMORY = 9
    ENDLESS_WAIT = 10
    BAD_CALL = 11
    BAD_FREE = 12
    BAD_TEXTURE = 13
    OFF_SURFACE = 14
    STUCK_MBARRIER = 15
    MISUSE = 16


class Misuse(enum.IntEnum):
    MBARRIER_NOT_SHARED = 0
    MBARRIER_COUNT = 1
    MBARRIER_BYTES = 2
    MBARRIER_UNSET = 3
    MBARRIER_OVERWRITTEN = 4
    MBARRIER_OF_PEER = 5
    MBARRIER_APART = 6
    EXTRA_ARRIVAL = 7
    WAIT_WITHOUT_ARRIVAL = 8
    COPY_SIZE = 9
    MULTICAST_MASK = 10
    MAP_MISPLACED = 11
    MAP_UNREACHABLE = 12
    MAP_UNSET = 13
    MAP_MISALIGNED = 14
    MAP_RANK = 15
    MAP_REDUCTION = 16
    BOX_MISALIGNED = 17
    BOX_NEGATIVE = 18
    DESCRIPTOR_ADDRESS = 19
    WARPGROUP_DIFFERS = 20
    DESCRIPTOR_UNMASKED = 21
    MAP_BROKEN = 22
    MAP_MODE = 23
    PIXEL_OUTSIDE = 24
    OF_PEER = 25
    REGISTERS_SHORT = 26


class Turn(enum.IntEnum):
    DEADLOCKED = 0
    STUCK = 1
    SPINNING = 2
    BUSY = 3
    FINISHED = 4


class TensorType(enum.IntEnum):
    U8 = 0
    U16 = 1
    U32 = 2
    S32 = 3
    U64 = 4
    S64 = 5
    F16 = 6
    F32 = 7
    F64 = 8
    BF16 = 9
    F32_FTZ = 10
    TF32 = 11
    TF32_FTZ = 12


class Reduction(enum.IntEnum):
    NONE = 0
    ADD = 1
    MIN = 2
    MAX = 3
    INC = 4
    DEC = 5
    AND = 6
    OR = 7
    XOR = 8


class Region(ctypes.Structure):
    _fields_ = (
        ("begin", c_uint64),
        ("size", c_uint64),
        ("host", c_void_p),
        ("freed_size", c_uint64),
    )


class Call(ctypes.Structure):
    _fields_ = (("outer", c_void_p), ("site", c_uint32))


class Warp(ctypes.Structure):
    _fields_ = (
        ("tid", c_uint32 * 32 * 3),
        ("ntid", c_uint32 * 3),
        ("ctaid", c_uint32 * 3),
        ("nctaid", c_uint32 * 3),
        ("index", c_uint32),
        ("dynamic_shared", c_uint32),
        ("alive", c_uint32),
        ("owned", c_uint32),
        ("params", c_void_p),
        ("variables", c_void_p),
        ("global_regions", c_void_p),
        ("shared_regions", c_void_p),
        ("local", c_void_p),
        ("local_top", c_uint64),
        ("stack_limit", c_void_p),
        ("grid_barrier", c_uint64),
        ("stop", c_void_p),
        ("call", c_void_p),
        ("block", c_void_p),
        ("follower", c_void_p),
        ("successor", c_void_p),
        ("resume", c_uint32),
        ("saved_size", c_uint32),
        ("cluster", c_uint32 * 3),
        ("is_explicit_cluster", c_uint32),
        ("padding", c_uint32 * 2),
        ("last_stores", c_uint64 * STORE_SITES),
        ("saved", c_char * SAVED_SIZE),
    )


class SharedArray(ctypes.Structure):
    _fields_ = (("address", c_uint32), ("offset", c_uint32), ("size", c_uint32))


class Launch(ctypes.Structure):
    _fields_ = (
        ("kernel", c_void_p),
        ("params", ctypes.c_char_p),
        ("variables", ctypes.POINTER(c_uint64)),
        ("shared_arrays", ctypes.POINTER(SharedArray)),
        ("params_address", c_uint32),
        ("params_size", c_uint32),
        ("shared_array_count", c_uint32),
        ("shared_size", c_uint32),
        ("dynamic_shared", c_uint32),
        ("grid", c_uint32 * 3),
        ("block", c_uint32 * 3),
        ("cluster", c_uint32 * 3),
        ("is_explicit_cluster", c_uint32),
        ("shared_slots", c_uint32),
        ("threads", c_uint32),
        ("resident_blocks", c_uint32),
        ("stack_size", c_uint32),
        ("local_size", c_uint32),
        ("may_wait", c_uint32),
        ("order", c_uint32),
        ("chosen", c_void_p),
        ("chosen_count", c_uint64),
    )


class TensorMap(ctypes.Structure):
    _fields_ = (
        ("address", c_uint64),
        ("unused", c_uint64),
        ("strides", c_uint64 * (MOST_DIMENSIONS - 1)),
        ("sizes", c_uint32 * MOST_DIMENSIONS),
        ("box", c_uint16 * MOST_DIMENSIONS),
        ("steps", c_uint8 * MOST_DIMENSIONS),
        ("rank", c_uint8),
        ("type", c_uint8),
        ("swizzle", c_uint8),
        ("fills_nan", c_bool),
        ("is_im2col", c_bool),
        ("lower", ctypes.c_int16 * (MOST_DIMENSIONS - 2)),
        ("upper", ctypes.c_int16 * (MOST_DIMENSIONS - 2)),
        ("padding", c_uint8 * 20),
        ("tag", c_uint64),
    )


class BulkForm(ctypes.Structure):
    _fields_ = (
        ("source", c_uint8),
        ("target", c_uint8),
        ("rank", c_uint8),
        ("reduction", c_uint8),
        ("type", c_uint8),
        ("is_multicast", c_bool),
        ("is_im2col", c_bool),
        ("padding", c_uint8),
    )


class BulkOperands(ctypes.Structure):
    _fields_ = (
        ("target", c_uint64 * 32),
        ("source", c_uint64 * 32),
        ("size", c_uint64 * 32),
        ("mbarrier", c_uint64 * 32),
        ("ranks", c_uint64 * 32),
        ("coordinates", c_int64 * 32 * MOST_DIMENSIONS),
        ("offsets", c_int64 * 32 * (MOST_DIMENSIONS - 2)),
    )


class WarpgroupProduct(ctypes.Structure):
    _fields_ = (
        ("d", c_uint64),
        ("a", c_uint64),
        ("b", c_uint64),
        ("a_descriptor", c_uint64),
        ("b_descriptor", c_uint64),
        ("accumulates", c_uint32),
        ("negates", c_uint32),
        ("saturates", c_uint32),
        ("is_a_transposed", c_uint32),
        ("is_b_transposed", c_uint32),
    )


class Mbarrier(ctypes.Structure):
    _fields_ = (
        ("count", c_uint32),
        ("awaited", c_uint32),
        ("phases", c_uint32),
        ("arrivals", c_uint32),
        ("expected_bytes", c_uint32),
        ("bytes", c_uint32),
    )


class MbarrierWait(ctypes.Structure):
    _fields_ = (
        ("sites", c_uint32 * 16),
        ("block", c_uint32 * 3),
        ("thread", c_uint32 * 3),
        ("address", c_uint32),
        ("state", Mbarrier),
    )


class Fault(ctypes.Structure):
    _fields_ = (
        ("kind", c_uint32),
        ("site", c_uint32),
        ("other_site", c_uint32),
        ("space", c_uint32),
        ("size", c_uint32),
        ("address", c_uint64),
        ("local_top", c_uint64),
        ("block", c_uint32 * 3),
        ("thread", c_uint32 * 3),
        ("call_sites", c_uint32 * 32),
        ("text", c_char * 1024),
        ("lanes", c_uint32),
        ("addresses", c_uint64 * 32),
        ("misuse", c_uint32),
        ("figures", c_int64 * 2),
        ("waits", MbarrierWait * 4),
    )


class Outcome(ctypes.Structure):
    _fields_ = (
        ("fault", Fault),
        ("seconds", c_double),
        ("output", c_void_p),
        ("output_size", c_uint64),
        ("output_truncated", c_uint32),
    )
