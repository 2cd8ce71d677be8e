"""The service that checks and compiles a program's launches, and explains their faults."""

import ctypes
from dataclasses import dataclass, field, replace

from nbcuda.cuda.protocol import messages as msg
from nbcuda.cuda.server.ordering.footprints import FootprintProbes
from nbcuda.cuda.server.profiling import ProfilerService
from nbcuda.cuda.server.session import Service
from nbcuda.cuda.server.units import ProgramKernel
from nbcuda.diagnostics import Diagnostic
from nbcuda.engine import Extent, FaultKind, Unsupported
from nbcuda.engine.lowering.probes import Probes
from nbcuda.engine.machine_code import MachineCode
from nbcuda.engine.runtime import abi, machine
from nbcuda.hardware import LaunchConfig
from nbcuda.kernels.configuration import ConfigError, check_config
from nbcuda.tools.sanitizer.sanitizer import check_size

# These numbers are values of cudaError_t. A fault that the table lacks is a launch failure.
_LAUNCH_FAILURE = 719
_FAULT_STATUSES = {
    FaultKind.OUT_OF_BOUNDS: 700,
    FaultKind.USE_AFTER_FREE: 700,
    FaultKind.OFF_SURFACE: 700,
    FaultKind.ASSERT: 710,
    FaultKind.MISALIGNED: 716,
    FaultKind.LOCAL_ATOMIC: 717,
}


@dataclass
class LaunchService(Service):
    profiler: ProfilerService
    widened: set[msg.KernelId] = field(default_factory=set)

    def on_prepare_launch(self, request: msg.PrepareLaunch) -> msg.PreparedLaunch | msg.Failure:
        session, config = self.session, request.config
        kernel = session.kernel(request.kernel)
        # A GPU would run the optimised build, so that build decides whether the launch fits.
        optimised, name = kernel.optimised, kernel.name.name
        entry, used = optimised.entry, optimised.resources
        try:
            check_config(config, name, entry, used, kernel.gpu, request.allowed_shared)
        except ConfigError as error:
            return msg.Failure(error.status, f"{name} did not run, because {error.reason}")
        if not config.is_cooperative and optimised.unit.image.synchronises_grid(entry.name):
            reason = f"{name} synchronises its grid, so it needs cudaLaunchCooperativeKernel"
            return msg.Failure(_LAUNCH_FAILURE, reason)
        code, setup = self.profiler.begin(kernel, config) or (kernel.unit.code, None)
        try:
            if not session.settings.is_sanitized:
                compiled = _compile(kernel, code, config, machine.cores())
                return msg.PreparedLaunch(compiled, None, setup)
            check_size(config)
            first = _compile(kernel, code, config, threads=1)
            if kernel is optimised:
                return msg.PreparedLaunch(first, None, None)
            kernel = optimised  # The handler below now locates an error in the optimised build.
            second = _compile(kernel, kernel.unit.code, config, machine.cores())
            return msg.PreparedLaunch(first, second, None)
        except Unsupported as error:
            return session.refuse(kernel.symbolizer(config, None).refusal(error))

    def on_get_code(self, request: msg.GetCode) -> msg.KernelCode:
        kernel = self.session.kernel(request.kernel).optimised
        probes = FootprintProbes() if request.records_footprint else Probes()
        code = replace(kernel.unit.code, module=kernel.unit.image.code, probes=probes)
        return _compile(kernel, code, request.config, machine.cores())

    def on_report_fault(self, request: msg.ReportFault) -> msg.FaultInfo:
        launch, native = request.launch, abi.Fault.from_buffer_copy(request.fault)
        kernel = self.session.kernel(launch.kernel)
        if request.is_optimised:
            # The function pointers in memory are the debug build's, which has already checked them.
            if native.kind == FaultKind.BAD_CALL:
                return msg.FaultInfo(0, "")
            kernel = kernel.optimised
        unit, shared = kernel.unit, launch.config.shared
        fault = unit.code.fault(native, kernel.entry.name, shared, unit.variables, launch.params)
        allocation = Extent("", request.allocation_start, request.allocation_size)
        found = kernel.symbolizer(launch.config, launch).explain(fault, allocation)
        return self.session.fault(found, _FAULT_STATUSES.get(fault.kind, _LAUNCH_FAILURE))

    def on_may_widen_last_argument(self, request: msg.MayWidenLastArgument) -> bool:
        if request.kernel in self.widened:
            return True
        kernel = self.session.kernel(request.kernel)
        if kernel.entry.params[-1].type not in ("u64", "s64"):
            return False
        self.widened.add(request.kernel)
        signature = kernel.unit.origin.signature(kernel.entry)
        message = f"the last argument has 4 bytes, but the last parameter of {signature} has 8"
        help = (
            "pass a 64-bit integer, such as np.uint64(n); nbcuda fills the missing bytes with "
            "zeros, which CUDA does not promise"
        )
        self.session.report(Diagnostic("warning", "wrong-arguments", message, help))
        return True

    def on_explain_arguments(self, request: msg.ExplainArguments) -> str:
        kernel = self.session.kernel(request.kernel)
        return (
            f"the arguments have {request.size} bytes, but "
            f"{kernel.unit.origin.signature(kernel.entry)} takes {request.needed}; "
            "check their number and their types"
        )


def _compile(
    kernel: ProgramKernel, code: MachineCode, config: LaunchConfig, threads: int
) -> msg.KernelCode:
    form = code.form_for(kernel.entry.name, config.grid, config.block)
    path = code.object_file(kernel.entry.name, form)
    shape = config.grid, config.block, config.shared
    launch = code.describe(kernel.entry.name, *shape, config.cluster)
    launch.threads = threads
    size = launch.shared_array_count * ctypes.sizeof(abi.SharedArray)
    arrays = ctypes.string_at(launch.shared_arrays, size)
    addresses = [kernel.unit.variables[v.name].address for v in code.module.variables]
    return msg.KernelCode(bytes(path), bytes(launch), arrays, addresses)
