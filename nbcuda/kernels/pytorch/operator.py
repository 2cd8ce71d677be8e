"""Registering an operator with PyTorch, and running it."""

import threading
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import torch

from nbcuda.devices import get_device
from nbcuda.diagnostics import LaunchError
from nbcuda.kernels.base import BaseKernel, BaseLaunch
from nbcuda.kernels.names import python_name
from nbcuda.kernels.pytorch.definition import Definition, Values
from nbcuda.kernels.pytorch.gradients import Gradients, definitions
from nbcuda.kernels.variants import Recipe

_WIDEST_ACCESS = 16


def register(kernel: BaseKernel, definition: Definition, backward: Any) -> Any:
    gradients = None if backward is None else Gradients.of(definition, backward)
    implementation = _Implementation(kernel, definition)
    operator = torch.library.custom_op(
        definition.name,
        implementation.run,
        mutates_args=list(map(python_name, definition.mutated)),
        device_types=("cpu", "cuda"),
        schema=definition.schema,
        tags=(torch.Tag.cudagraph_unsafe,),  # A launch from nbcuda cannot be captured.
    )
    operator.register_fake(implementation.fake)
    if gradients:
        operator.register_autograd(gradients.backward, setup_context=gradients.save)
    definitions[operator] = definition
    return operator


class _Implementation:
    def __init__(self, kernel: BaseKernel, definition: Definition) -> None:
        self._kernel, self._definition = kernel, definition
        # Each other device has its own build, with the variables' values that it was last given.
        self._builds: dict[str, tuple[BaseKernel, list[object]]] = {}
        self._lock = threading.Lock()

    def fake(self, *inputs: Any) -> Any:
        """Gives the outputs' shapes and types, for `torch.compile`."""
        return self._result(self._values(inputs))

    def run(self, *inputs: Any) -> Any:
        definition, values = self._definition, self._values(list(map(_aligned, inputs)))
        given = dict(zip(definition.inputs, inputs, strict=True))
        self._check_outputs(values, inputs)
        written = [values[name] for name in (*definition.outputs, *definition.mutated)]
        if any(tensor.numel() for tensor in written):
            self._launch(values, written[0].device)
        for name in definition.mutated:
            if values[name].data_ptr() != given[name].data_ptr():
                given[name].copy_(values[name])
        return self._result(values)

    def _values(self, inputs: Sequence[Any]) -> dict[str, Any]:
        """Returns the kernel's arguments by name. Each tensor is in C order."""
        definition = self._definition
        values = {name: _plain(v) for name, v in zip(definition.inputs, inputs, strict=True)}
        for name, rule in definition.derived.items():
            values[name] = _plain(rule(values))
        made = {name: _plain(maker(values)) for name, maker in definition.outputs.items()}
        for name in (name for name, output in made.items() if not torch.is_tensor(output)):
            raise LaunchError(f"the output `{name}` must be a tensor, not {made[name]!r}")
        values |= made
        devices = {name: value.device for name, value in values.items() if torch.is_tensor(value)}
        if len(set(devices.values())) > 1:
            places = ", ".join(f"`{name}` is on {device}" for name, device in devices.items())
            raise LaunchError(f"{definition.name} needs all tensors on one device, but {places}")
        return values

    def _check_outputs(self, values: Values, inputs: Sequence[Any]) -> None:
        taken = {x.untyped_storage().data_ptr() for x in inputs if torch.is_tensor(x)}
        for name in (name for name in self._definition.outputs if values[name].numel()):
            if values[name].untyped_storage().data_ptr() in taken:
                raise LaunchError(f"the output `{name}` shares an input's memory; use .clone()")

    def _launch(self, values: Values, device: Any) -> None:
        is_cuda = device.type == "cuda"
        kernel = self._on(f"gpu:{device.index}" if is_cuda else "cpu")
        launch: Any = self._definition.launch({**values, "kernel": kernel})
        if not isinstance(launch, BaseLaunch):
            raise LaunchError("launch= must give one, as in lambda kernel, n: kernel.over(n)")
        stream = torch.cuda.current_stream(device) if is_cuda else None
        launch = replace(launch, stream=stream)
        launch(*(values[param.name] for param in kernel.signature.params))

    def _on(self, device_id: str) -> BaseKernel:
        """Returns the kernel on a device, where it has what `module.set` gave the original."""
        original, state = self._kernel, self._kernel.loaded
        if original.device.id == device_id:
            return original
        original.staleness.announce(original.name)
        with self._lock:
            kernel, seen = self._builds.get(device_id, (None, []))
            assigned: list[object] = list(state.assigned.values())
            if kernel is None:
                _, kernel = state.compile_variant(
                    Recipe.of_kernel(original), get_device(device_id), {}
                )
            elif list(map(id, assigned)) != list(map(id, seen)):
                recipe = Recipe.of_kernel(original)
                variables = {**state.assigned, **recipe.variables}  # One may be back at its start.
                kernel.device.synchronize()
                replace(recipe, variables=variables).write_variables(kernel.loaded)
            self._builds[device_id] = kernel, assigned
            return kernel

    def _result(self, values: Values) -> Any:
        outputs = tuple(values[name] for name in self._definition.outputs)
        return outputs[0] if len(outputs) == 1 else outputs or None


def _aligned(value: Any) -> Any:
    """Copies a view such as `x[1:]`, on which a GPU would fault if a kernel loaded a `float4`."""
    is_skewed = torch.is_tensor(value) and value.data_ptr() % _WIDEST_ACCESS
    return value.detach().clone(memory_format=torch.contiguous_format) if is_skewed else value


def _plain(value: Any) -> Any:
    return value.detach().contiguous() if torch.is_tensor(value) else value
