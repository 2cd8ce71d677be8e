"""A PTX module compiled for the core, in a form that any process can load and run."""

import functools
import importlib.metadata
import inspect
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

from nbcuda.diagnostics import OutOfMemoryError
from nbcuda.engine import ptx
from nbcuda.engine.faults import Extent, Fault, MbarrierWait
from nbcuda.engine.layout import PARAMS_ADDRESS, SharedLayout, pack, stack_sizes
from nbcuda.engine.lowering import Unsupported, lower_for
from nbcuda.engine.lowering.probes import Probes
from nbcuda.engine.lowering.threaded_code import is_worthwhile
from nbcuda.engine.passes.control_flow import has_loop
from nbcuda.engine.passes.launch_form import LaunchForm
from nbcuda.engine.runtime import abi, machine
from nbcuda.hardware import WARP_SIZE, Block, Gpu, Grid
from nbcuda.toolchain import cache

Variables = Mapping[str, Extent]  # These are a loaded module's variables, by their symbols.


@dataclass(frozen=True, eq=False)
class MachineCode:
    """A module's compiled kernels, with what is needed to launch them and to decode a fault."""

    text: str
    module: ptx.Module
    gpu: Gpu = abi.GPU
    probes: Probes = field(default_factory=Probes)

    def form_for(self, symbol: str, grid: Grid, block: Block) -> LaunchForm:
        is_threaded = is_worthwhile(self.module.functions[symbol], grid.size * block.size)
        return replace(LaunchForm.of(block), is_threaded=is_threaded)

    def object_file(self, symbol: str, form: LaunchForm) -> Path:
        """Returns the path of a kernel's object file, and compiles it if it is not cached."""
        variant = form, self.probes

        def make() -> bytes:
            # The import is late because a cached kernel needs no LLVM.
            from nbcuda.engine.lowering.codegen import compile_ir

            kernel = self.module.functions[symbol]
            ir = lower_for(self.module, kernel, machine.isa(), *variant)
            # A loop with probes spends its time in them, so LLVM's loop passes would gain nothing.
            is_plain = self.probes == Probes()
            has_hot_loops = is_plain and any(map(has_loop, self.module.reachable(kernel)))
            return compile_ir(ir, machine.isa(), has_hot_loops)

        entry = cache.entry("kernels", self.text, symbol, variant, machine.isa(), self._version)
        return cache.ensure(entry, make)

    @property
    def _version(self) -> object:
        """A value that changes whenever the code that the engine or the probes generate might."""
        folders = Path(__file__).parent, Path(inspect.getfile(type(self.probes))).parent
        return *map(cache.source_digest, folders), _llvm_version()

    def describe(
        self, symbol: str, grid: Grid, block: Block, shared: int, cluster: Grid | None = None
    ) -> abi.Launch:
        """Returns the part of a launch that does not depend on the kernel's arguments.

        Without a `cluster`, the kernel's `__cluster_dims__` apply, if it has any.
        """
        kernel = self.module.functions[symbol]
        layout, cluster = SharedLayout.of(self.module, kernel), cluster or required_cluster(kernel)
        if "blocksareclusters" in kernel.directives and cluster != Grid(1):
            raise Unsupported("`__block_size__` with a grid that counts clusters")
        if cluster and layout.slots * (cluster.size + 2) > abi.SHARED_SLOTS:
            raise Unsupported(f"{len(layout.offsets)} shared arrays in each block of a cluster")
        arrays = [
            abi.SharedArray(address, layout.offsets[array], shared if array.extern else array.size)
            for array, address in layout.addresses.items()
        ]
        limits = self.gpu.capability
        blocks_per_sm = min(limits.max_blocks_per_sm, limits.max_warps_per_sm // block.warps)
        stack_size, local_size = stack_sizes(self.module, kernel)
        return abi.Launch(
            shared_arrays=(abi.SharedArray * len(arrays))(*arrays),
            params_address=PARAMS_ADDRESS,
            shared_array_count=len(arrays),
            shared_size=max((array.offset + array.size for array in arrays), default=0),
            dynamic_shared=shared,
            grid=tuple(grid),
            block=tuple(block),
            cluster=tuple(cluster or Grid(1)),
            is_explicit_cluster=cluster is not None,
            shared_slots=layout.slots,
            resident_blocks=self.gpu.sms * blocks_per_sm,
            stack_size=stack_size,
            local_size=local_size,
        )

    def sites(self, symbol: str) -> dict[int, ptx.Instruction]:
        """Returns the instructions that a kernel can reach, by their lines in the PTX."""
        functions = self.module.reachable(self.module.functions[symbol])
        return {item.site: item for function in functions for item in function.instructions}

    def extents(
        self, symbol: str, space: abi.Space, shared: int, variables: Variables
    ) -> tuple[Extent, ...]:
        """Returns the named ranges of addresses that a kernel can use in a state space."""
        if space != abi.Space.SHARED:
            return tuple(variables.values())
        kernel = self.module.functions[symbol]
        arrays = (
            Extent(v.name, address, shared if v.extern else v.size, v.extern)
            for v, address in SharedLayout.of(self.module, kernel).addresses.items()
        )
        return *arrays, Extent("", PARAMS_ADDRESS, pack(kernel.params)[1])

    def peer_window(self, symbol: str) -> int:
        """Returns the distance between blocks' shared addresses, or 0 if a kernel names no peer."""
        names_peers = ("mapa", "multicast::cluster")
        if all(part not in names_peers for i in self.sites(symbol).values() for part in i.parts):
            return 0
        return SharedLayout.of(self.module, self.module.functions[symbol]).slots << abi.SHARED_SHIFT

    def fault(
        self, fault: abi.Fault, symbol: str, shared: int, variables: Variables, params: bytes
    ) -> Fault:
        """Decodes the core's record of a fault."""
        if fault.kind == abi.FaultKind.OUT_OF_MEMORY:
            raise OutOfMemoryError(
                "the CPU engine cannot map a stack for each warp" + machine.address_limit_advice()
            )
        sites, space = self.sites(symbol), abi.Space(fault.space)
        extents = self.extents(symbol, space, shared, variables)
        if space is abi.Space.LOCAL:
            extents = (Extent("", 0, fault.local_top),)
        window = self.peer_window(symbol) if space is abi.Space.SHARED else 0
        peer, address = divmod(fault.address, window) if window else (0, fault.address)
        lanes = (lane for lane in range(WARP_SIZE) if fault.lanes >> lane & 1 and not peer)
        waits = (
            MbarrierWait(
                tuple(sites[site] for site in wait.sites if site),
                tuple(wait.block),
                tuple(wait.thread),
                wait.address,
                wait.state,
            )
            for wait in fault.waits
            if wait.sites[0]
        )
        return Fault(
            kind=abi.FaultKind(fault.kind),
            block=tuple(fault.block),
            thread=tuple(fault.thread),
            instruction=sites.get(fault.site),
            calls=tuple(sites[site] for site in fault.call_sites if site),
            other_instruction=sites.get(fault.other_site),
            space=space,
            address=address,
            size=fault.size,
            text=fault.text.decode(errors="replace"),
            extents=extents,
            functions=self.module.reachable(self.module.functions[symbol]),
            params=params,
            addresses={lane: fault.addresses[lane] for lane in lanes},
            peer=peer - 1 if peer else None,
            misuse=abi.Misuse(fault.misuse),
            figures=tuple(fault.figures),
            waits=tuple(waits),
        )


def required_cluster(kernel: ptx.Function) -> Grid | None:
    """Returns a kernel's `__cluster_dims__`, if it has them."""
    sides = kernel.directives.get("reqnctapercluster")
    return Grid.of(sides) if sides else None


def initial_value(variable: ptx.Variable, variables: Variables) -> bytes:
    """Returns a variable's bytes as far as its initializer goes. The rest are zeros."""

    def value(item: ptx.Immediate | ptx.Symbol | ptx.Name) -> int:
        if isinstance(item, ptx.Immediate):
            return ptx.immediate_bits(item, variable.type)
        if isinstance(item, ptx.Symbol):
            return variables[item.variable.name].address + item.offset >> 8 * (item.byte or 0)
        return ptx.function_address(item.name)

    size = ptx.type_size(variable.type)
    return b"".join((value(x) % 256**size).to_bytes(size, "little") for x in variable.initializer)


@functools.cache
def _llvm_version() -> str:
    return importlib.metadata.version("llvmlite")
