"""The halves of a kernel and of a launch that the rest of this package builds on.

Staging, replay, profiling and variants need only what is here. kernel.py adds the methods that
users call, which in turn use those modules.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from nbcuda import ast
from nbcuda.analysis import Occupancy
from nbcuda.compiler import rebuild
from nbcuda.devices import Device
from nbcuda.diagnostics import CompileError, Diagnostic, LaunchError
from nbcuda.engine import ptx
from nbcuda.engine.machine_code import required_cluster
from nbcuda.hardware import (
    Block,
    Gpu,
    Grid,
    LaunchConfig,
    Resources,
    ShapeLike,
    find_gpu,
    nearest_capability,
    whole_number,
)
from nbcuda.kernels.arguments.fast_packing import FastPacker
from nbcuda.kernels.arguments.signature import Signature
from nbcuda.kernels.configuration import ConfigError, check_config, kernel_occupancy
from nbcuda.kernels.module_state import ModuleState, Staleness
from nbcuda.toolchain import Arch


class BaseKernel:
    """A compiled kernel: its signature, its module's state, its resources and its limits."""

    def __init__(
        self,
        signature: Signature,
        symbol: str,
        loaded: ModuleState,
        tree: ast.TranslationUnit,
        staleness: Staleness,
        template_params: tuple[str, ...] = (),
    ) -> None:
        self.signature, self.loaded, self.staleness = signature, loaded, staleness
        self.symbol, self.tree, self.template_params = symbol, tree, template_params
        self._job = loaded.image.job
        self.fast_packer = FastPacker(signature)
        self._last_checked: LaunchConfig | None = None
        self._resources = {self._job.arch: loaded.image.build.resources[symbol]}

    @property
    def name(self) -> str:
        return self.signature.name

    @property
    def device(self) -> Device:
        return self.loaded.device

    @property
    def _entry(self) -> ptx.Function:
        return self.loaded.image.kernels[self.symbol]

    def reads(self, register: str) -> bool:
        """Tells whether the kernel's code reads a special register, such as `%tid.y`."""
        return register in self._names

    @cached_property
    def tells_lanes_apart(self) -> bool:
        """Whether the threads can do different work without `threadIdx`, as on tensor cores."""
        return self.loaded.image.tells_lanes_apart(self._entry.name)

    @cached_property
    def _names(self) -> set[str]:
        return self.loaded.image.names(self._entry.name)

    @cached_property
    def gpu(self) -> Gpu:
        """The GPU whose limits apply to the kernel. On the engine, `gpu=` or `-arch` chooses it."""
        gpu = self.loaded.image.gpu if self.device.id == "cpu" else self.device.gpu
        if self._job.flags.gpu == gpu or (arch := self._job.arch).cc == gpu.capability.cc:
            return gpu
        return Gpu(str(arch), replace(nearest_capability(arch.cc), cc=arch.cc), gpu.sms)

    def arch_for(self, gpu: Gpu) -> Arch:
        own, cc = self._job.arch, gpu.capability.cc
        return own if own.cc == cc else self._job.nvcc.nearest(Arch(*cc))

    def resources(self, gpu: str | Gpu | None = None) -> Resources:
        """Returns what ptxas reports when it compiles the kernel for a GPU."""
        arch = self.arch_for(gpu := find_gpu(gpu or self.gpu))
        if arch not in self._resources:
            try:
                image = rebuild(self.loaded.image, replace(self._job, arch=arch))
            except CompileError as error:
                raise CompileError([self._unfit_for(gpu, error)]) from None
            self._resources[arch] = image.build.resources[self.symbol]
        return self._resources[arch]

    def _unfit_for(self, gpu: Gpu, error: CompileError) -> Diagnostic:
        """Explains that a source which compiled for its own GPU does not for another."""
        first = next(found for found in error.diagnostics if found.severity == "error")
        cause = first.message.partition(": use -arch=")[0]
        message = f"the source of {self.name} does not compile for {gpu.name}: {cause}"
        return replace(first, message=message, help=f"choose a GPU that runs {self._job.arch}")

    @cached_property
    def cluster(self) -> Grid | None:
        """The kernel's `__cluster_dims__`, if it has them."""
        return required_cluster(self._entry)

    def occupancy(
        self,
        block: ShapeLike,
        shared: int = 0,
        gpu: str | Gpu | None = None,
        cluster: ShapeLike | None = None,
    ) -> Occupancy:
        """Returns the occupancy of blocks that have `shared` bytes of dynamic shared memory.

        Without a `cluster`, the kernel's `__cluster_dims__` apply.
        """
        gpu = find_gpu(gpu or self.gpu)
        used, arch = self.resources(gpu), self.arch_for(gpu)
        cluster = self.cluster if cluster is None else cluster
        result = kernel_occupancy(gpu, used, block, whole_number(shared, "shared"), cluster)
        if arch.cc == gpu.capability.cc:
            return result
        note = f"with {arch}'s registers; CUDA {self._job.nvcc.version} cannot compile for it"
        return replace(result, note=note)

    def check(self, grid: Grid, block: Block, shared: int) -> None:
        """Raises a `LaunchError` if the kernel cannot be launched with this configuration."""
        self.check_config(BaseLaunch(self, grid, block, shared).config)

    def check_for(self, gpu: Gpu, grid: Grid, block: Block, shared: int) -> None:
        self.check_config_for(gpu, BaseLaunch(self, grid, block, shared).config)

    def check_config(self, config: LaunchConfig) -> None:
        """Does as `check` does, for a launch that may have options."""
        if self.staleness.reason:
            self.staleness.announce(self.name)
        if config is not self._last_checked and config != self._last_checked:
            self.check_config_for(self.gpu, config)
            self._last_checked = config

    def check_config_for(self, gpu: Gpu, config: LaunchConfig) -> None:
        try:
            check_config(config, self.name, self._entry, self.resources(gpu), gpu)
        except ConfigError as error:  # A notebook shows the name of an error's class.
            raise LaunchError(str(error)) from None

    @cached_property
    def synchronises_grid(self) -> bool:
        return self.loaded.image.synchronises_grid(self._entry.name)


@dataclass(frozen=True, repr=False)
class BaseLaunch:
    """A kernel with its grid, its block, its dynamic shared memory, its stream and its options."""

    kernel: BaseKernel
    grid: Grid
    block: Block
    shared: int = 0
    stream: Any = None
    cluster: Grid | None = None
    is_cooperative: bool = False

    @cached_property
    def config(self) -> LaunchConfig:
        """The launch's configuration, with the options that the kernel's own code calls for."""
        is_cooperative = self.is_cooperative or self.kernel.synchronises_grid
        cluster = self.cluster or self.kernel.cluster
        return LaunchConfig(self.grid, self.block, self.shared, is_cooperative, cluster)

    def spell(self, kernel: str) -> str:
        """Returns the launch as Python, with only the options that the user gave."""
        given = self.grid, self.block, self.shared, self.is_cooperative, self.cluster
        return LaunchConfig(*given).spell(kernel)

    def __repr__(self) -> str:
        return self.spell(self.kernel.name)
