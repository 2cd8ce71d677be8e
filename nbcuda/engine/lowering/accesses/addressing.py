"""Memory operands, and the calls to the core for the accesses that have no inline path."""

import ctypes
from collections.abc import Sequence
from dataclasses import dataclass, replace

from nbcuda.engine.lowering.accesses.parts import separate
from nbcuda.engine.lowering.affine_values import AffineValue
from nbcuda.engine.lowering.ir import Value
from nbcuda.engine.lowering.state import Unsupported, WarpState
from nbcuda.engine.ptx import Function, Instruction, Operand, Register, Symbol, type_size
from nbcuda.engine.runtime import abi
from nbcuda.engine.runtime.abi import Space
from nbcuda.hardware import WARP_SIZE

# In the generic address space, each of these state spaces has a window that starts here.
WINDOWS = {"shared": abi.SHARED_WINDOW, "local": abi.LOCAL_WINDOW, "param": abi.SHARED_WINDOW}
_ORDERED = {"volatile", "relaxed", "acquire", "release", "cv", "cg"}
_SPACES = {
    "global": Space.GLOBAL,
    "const": Space.GLOBAL,
    "shared": Space.SHARED,
    "local": Space.LOCAL,
}


@dataclass(frozen=True)
class MemoryOperand:
    """The memory that an instruction accesses: `size` bytes a lane, at `base` plus `offset`."""

    space: Space
    base: Operand
    offset: int
    size: int
    is_ordered: bool = False  # The access is ordered if another thread may be using the memory.

    @classmethod
    def of(cls, i: Instruction, function: Function, size: int = 0) -> "MemoryOperand":
        if not i.addresses:
            raise Unsupported("this form of address", i)
        base, offset = i.addresses[0].base, i.addresses[0].offset
        if isinstance(base, Symbol):
            base, offset = Symbol(base.variable), offset + base.offset
        parts = [part.split("::")[0] for part in i.parts]
        space = next((_SPACES[part] for part in parts if part in _SPACES), Space.GENERIC)
        if "param" in parts:
            of_a_call = isinstance(base, Symbol) and base.variable.space == "param"
            space = Space.SHARED if function.is_kernel and not of_a_call else Space.LOCAL
        count = next((int(part[1]) for part in parts if part in ("v2", "v4", "v8")), 1)
        size = size or count * type_size(i.type)
        return cls(space, base, offset, size, is_ordered=not _ORDERED.isdisjoint(parts))

    @classmethod
    def of_copy(
        cls, i: Instruction, function: Function, size: int
    ) -> "tuple[MemoryOperand, MemoryOperand]":
        """Returns the source and the target of a `cp.async`."""
        source = cls.of(replace(i, operands=i.operands[1:]), function, size)
        return replace(source, space=Space.GLOBAL), cls.of(i, function, size)

    @property
    def shape(self) -> tuple[str, int]:
        """The kind of a lane's parts, and how many there are."""
        return f"i{8 * min(self.size, 4)}", max(1, self.size // 4)

    def is_known_aligned(self, warp: WarpState, offset: int) -> bool:
        """Whether the base plus an offset is sure to be a multiple of the size."""
        return (1 << warp.trailing_zeros(self.base) | offset) % self.size == 0

    def affine_base(self, warp: WarpState) -> AffineValue | None:
        is_address = isinstance(self.base, Register) and self.base.bits >= 32
        return warp.affine_value(self.base) if is_address else None

    def base_value(self, warp: WarpState) -> Value:
        if isinstance(self.base, Register):
            return warp.read(self.base, f"b{max(32, self.base.bits)}")
        value = warp.read(self.base, "b64")
        if isinstance(self.base, Symbol) and self.space is Space.GENERIC:
            return value + WINDOWS.get(self.base.variable.space, 0)
        return value


def call_helper(
    warp: WarpState,
    name: str,
    access: MemoryOperand,
    *,
    mask: Value | None = None,
    data: Sequence[Value] = (),
) -> None:
    """Hands an access to the core, with its data in the scratch buffer unless that is given."""
    ir, affine = warp.ir, access.affine_base(warp)
    if affine:
        _expand(affine, warp.addresses)
    else:
        ir.store(base := access.base_value(warp).widen(WARP_SIZE), warp.addresses)
    described = _describe(warp, access, affine.starts[0].bits if affine else base.bits)
    arguments = [warp.pointer, warp.addresses, ir.constant(access.offset, "i64"), mask or warp.mask]
    ir.call(f"nbcuda_{name}", [*arguments, described, *(data or [warp.scratch])])


def call_helper_rarely(
    warp: WarpState, name: str, access: MemoryOperand, base: AffineValue
) -> None:
    """Does what `call_helper` does, in far less code, for a path that seldom runs.

    Accesses of one form share a function that expands the addresses. LLVM's `preserve_all`
    convention would make the call shorter still, but it loses the upper halves of AVX registers.
    """
    ir, first = warp.ir, base.starts[0]
    offset, described = ir.constant(access.offset, "i64"), _describe(warp, access, first.bits)
    given = [warp.pointer, offset, warp.mask, described, warp.scratch, *base.scalars]

    def expand_and_call(pointer: Value, *rest: Value) -> None:
        addresses = pointer.builder.buffer(8 * WARP_SIZE)
        _expand(AffineValue.of(base.stride, list(rest[4:]), base.row), addresses)
        pointer.builder.call(f"nbcuda_{name}", [pointer, addresses, *rest[:4]])

    ir.call_shared(f"{name} {first.kind} {base.stride}", given, expand_and_call)


def _describe(warp: WarpState, access: MemoryOperand, address_bits: int) -> Value:
    """Returns the core's `Access` struct, packed into 64 bits."""
    if access.space in (Space.GENERIC, Space.LOCAL):
        warp.publish_frame()
    return warp.site.resize(64) | (access.space << 32 | access.size << 40 | address_bits // 8 << 48)


def _expand(affine: AffineValue, addresses: Value) -> None:
    """Has the core write each lane's address, because that code would be long inline."""
    ir, first = addresses.builder, affine.starts[0]
    length, step = ir.constant(affine.row), first.like(affine.stride.step)
    for row in range(0, len(affine.starts), 2):  # Each call expands two rows.
        out = ir.pointer(addresses, row * affine.row * first.size, "i8")
        ir.call(f"nbcuda_spread_u{first.bits}", [out, length, *affine.starts[row : row + 2], step])
        for widening, starts in affine.widenings:
            factors = ir.constant(widening.step), ir.constant(widening.scale, "i64")
            name = f"nbcuda_wrap_{'s' if widening.is_signed else 'u'}32"
            ir.call(name, [out, length, *starts[row : row + 2], *factors])


def loaded_parts(warp: WarpState, kind: str, count: int) -> list[Value]:
    """Reads the parts that one of the core's loads has left in the scratch buffer."""
    return separate(warp.ir.load(warp.scratch, 0, kind, count * WARP_SIZE), count)


def region(warp: WarpState, access: MemoryOperand, address: Value) -> list[Value]:
    """Returns the `begin`, `size` and `host` of the region that an address is in or near."""
    ir, array = warp.ir, None
    origin = access.base if isinstance(access.base, Symbol) else warp.origins.get(access.base)
    if origin and (origin.variable.space, access.space) == ("shared", Space.SHARED):
        array = origin.variable
        address = ir.constant(warp.unit.shared.addresses[array], "i64")
    elif origin and (origin.variable.space, access.space) == ("kernel_param", Space.GLOBAL):
        place = warp.param_offsets[origin.variable] + origin.offset
        address = ir.load(warp.field("params", "i8*"), place, "i64", constant=True)
    if access.space is Space.SHARED:
        table, shift, slots = "shared_regions", abi.SHARED_SHIFT, abi.SHARED_SLOTS
    else:
        table, shift, slots = "global_regions", abi.GLOBAL_SHIFT, abi.GLOBAL_SLOTS
    at = (address >> shift & slots - 1) * ctypes.sizeof(abi.Region)
    region = ir.pointer(warp.field(table, "i8*"), at, "i8")

    def load(member: str) -> Value:
        return ir.load(region, getattr(abi.Region, member).offset, "i64", constant=True)

    size = address.like(array.size) if array and not array.extern else load("size")
    return [address if array else load("begin"), size, load("host")]
