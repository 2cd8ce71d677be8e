"""All that nbcuda's Python takes from the processor. `native/processor/` has the same for C++.

hatch_build.py runs this file by itself to build a wheel, so it imports nothing from the package.
"""

from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Target:
    """An instruction set to compile for. An intrinsic's name is empty if the set lacks it."""

    name: str
    triple: str
    cpu: str  # This is LLVM's name for the set.
    gxx_options: str
    cpu_flags: str  # /proc/cpuinfo lists these words if a CPU has the set.
    attributes: str  # Each function of the generated code has these attributes.
    register_constraint: str  # Inline assembly asks for a vector register with this letter.
    register_lanes: int  # A vector register holds this many 32-bit lanes.
    permute_lanes: int  # One permute picks from this many 32-bit lanes.
    permute_intrinsic: str = ""
    byte_table_intrinsic: str = ""  # This picks a register of bytes from several registers.
    sign_mask_intrinsic: str = ""  # This gathers the sign bits of a register's floats.
    rounding_fma_intrinsic: str = ""  # This fused multiply-add takes its own rounding mode.
    has_mask_registers: bool = False
    shifts_by_lane: bool = False  # A shift is the quickest way to give each lane its bit of a mask.
    converts_halves: bool = False
    is_weakly_ordered: bool = False  # Other cores may see two loads, or two stores, out of order.


@dataclass(frozen=True)
class Processor:
    """A family of processors, with its instruction sets from the narrowest, and its assembly."""

    targets: tuple[Target, ...]
    toolkit_folder: str  # A CUDA toolkit has the family's files in this folder of `targets/`.
    jump: str
    jump_with_text: str  # This jumps to a function whose first argument is to be some text.
    call_keeping_arguments: str
    call_mnemonic: str  # This pattern matches a direct call in objdump's listing.
    call_size: int


def _x86_64(name: str, level: int, options: str, flags: str, lanes: int, **rest: Any) -> Target:
    return Target(
        name,
        triple="x86_64-unknown-linux-gnu",
        cpu=f"x86-64-v{level}",
        gxx_options=f"-fcf-protection=none {options}",
        cpu_flags=flags,
        attributes='"prefer-vector-width"="512" "min-legal-vector-width"="512"',
        register_constraint="v",
        register_lanes=lanes,
        permute_lanes=max(8, lanes),
        **rest,
    )


SSE = _x86_64("SSE", level=2, options="-msse4.2 -mpopcnt", flags="", lanes=4)
AVX2 = _x86_64(
    "AVX2",
    level=3,
    options="-mavx2 -mfma -mbmi -mbmi2",
    flags="avx2 bmi1 bmi2 f16c fma movbe",
    lanes=8,
    permute_intrinsic="llvm.x86.avx2.permd",
    sign_mask_intrinsic="llvm.x86.avx.movmsk.ps.256",
    shifts_by_lane=True,
    converts_halves=True,
)
AVX512 = _x86_64(
    "AVX512",
    level=4,
    options="-mavx2 -mfma -mbmi -mbmi2 -mavx512f -mavx512bw -mavx512dq -mavx512vl",
    flags=f"{AVX2.cpu_flags} avx512f avx512bw avx512cd avx512dq avx512vl",
    lanes=16,
    permute_intrinsic="llvm.x86.avx512.permvar.si.512",
    rounding_fma_intrinsic="llvm.x86.avx512.vfmadd.ps.512",
    has_mask_registers=True,
    converts_halves=True,
)
NEON = Target(
    "NEON",
    triple="aarch64-unknown-linux-gnu",
    cpu="generic",
    # A switch of stacks ends in a jump to a return address, which branch protection would refuse.
    gxx_options="-mbranch-protection=none -Wno-psabi",
    cpu_flags="",
    attributes='"target-features"="+neon"',
    register_constraint="w",
    register_lanes=4,
    permute_lanes=8,
    byte_table_intrinsic="llvm.aarch64.neon.tbl2.v16i8",
    converts_halves=True,
    is_weakly_ordered=True,
)

# The keys are what `platform.machine()` returns.
PROCESSORS = {
    "x86_64": Processor(
        targets=(SSE, AVX2, AVX512),
        toolkit_folder="x86_64-linux",
        jump="jmp {function}@PLT",
        jump_with_text='lea 1f(%rip), %rdi; jmp {function}@PLT; 1: .asciz "{text}"',
        # The seventh register keeps the stack aligned.
        call_keeping_arguments=(
            "push %rdi; push %rsi; push %rdx; push %rcx; push %r8; push %r9; push %rax; "
            "call {function}@PLT; "
            "pop %rax; pop %r9; pop %r8; pop %rcx; pop %rdx; pop %rsi; pop %rdi"
        ),
        call_mnemonic="callq?",
        call_size=5,
    ),
    "aarch64": Processor(
        targets=(NEON,),
        toolkit_folder="sbsa-linux",
        jump="b {function}",
        jump_with_text='adr x0, 1f; b {function}; 1: .asciz "{text}"; .balign 4',
        call_keeping_arguments=(
            "stp x8, x30, [sp, -80]!; stp x0, x1, [sp, 16]; stp x2, x3, [sp, 32]; "
            "stp x4, x5, [sp, 48]; stp x6, x7, [sp, 64]; "
            "bl {function}; "
            "ldp x6, x7, [sp, 64]; ldp x4, x5, [sp, 48]; "
            "ldp x2, x3, [sp, 32]; ldp x0, x1, [sp, 16]; ldp x8, x30, [sp], 80"
        ),
        call_mnemonic="bl",
        call_size=4,
    ),
}
