"""What the lowerings of a kernel and of its callees share."""

from dataclasses import dataclass, field
from functools import cached_property

from nbcuda.engine.layout import Frame, SharedLayout
from nbcuda.engine.passes.launch_form import LaunchForm
from nbcuda.engine.passes.spin_loops import may_wait
from nbcuda.engine.ptx import Function, Module
from nbcuda.engine.runtime import abi
from nbcuda.engine.runtime.processor import Target


@dataclass(frozen=True, eq=False)
class Unit:
    """A compilation unit, which is a kernel and the functions that it calls."""

    module: Module
    kernel: Function
    functions: list[Function]
    shared: SharedLayout
    target: Target
    form: LaunchForm
    threaded: dict[object, str] = field(default_factory=dict)  # See `threaded_code.py`.

    @cached_property
    def callees_poll(self) -> bool:
        return any(may_wait(i) for function in self.functions[1:] for i in function.instructions)

    @cached_property
    def frames(self) -> dict[Function, Frame]:
        return {function: Frame.of(function) for function in self.functions}

    @cached_property
    def frees(self) -> bool:
        """Whether the code calls `free`, after which an argument's array may be gone."""
        return any(i.callee == "free" for function in self.functions for i in function.calls)

    def symbol(self, function: Function) -> str:
        index = self.functions.index(function)
        return f"function{index}" if index else abi.KERNEL_SYMBOL
