"""Connecting an operator's `backward` to autograd.

`backward` asks by name for inputs, outputs and `grad_y`, the gradient of the output `y`.
Only what it asks for is saved.
"""

import weakref
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import torch

from nbcuda.diagnostics import LaunchError
from nbcuda.kernels.base import BaseKernel
from nbcuda.kernels.pytorch.definition import Definition, Rule, check_names

_GRADIENT = "grad_"
# An operator that serves as another's `backward` is known by its definition.
definitions: weakref.WeakKeyDictionary[Any, Definition] = weakref.WeakKeyDictionary()


@dataclass(frozen=True)
class Gradients:
    forward: Definition
    rule: Rule

    @classmethod
    def of(cls, forward: Definition, backward: Any) -> "Gradients":
        if forward.mutated:
            name = forward.mutated[0]
            raise LaunchError(
                f"autograd cannot follow an operator that changes its input `{name}`; declare it "
                f'const, or add "{name}": lambda {name}: {name}.clone() to outputs='
            )
        if isinstance(backward, BaseKernel):
            raise LaunchError(f"backward= needs an operator: {backward.name}.to_torch(...)")
        gradients = [_GRADIENT + name for name in forward.outputs]
        known = list(dict.fromkeys([*forward.inputs, *forward.outputs, *gradients]))
        if isinstance(backward, torch.library.CustomOpDef) and backward in definitions:
            rule = _from_operator(backward, forward, known)
        else:
            rule = Rule.of("backward=", backward, known)
        if not set(gradients) & set(rule.names):
            raise LaunchError(f"backward= must ask for {' or '.join(gradients)}")
        return cls(forward, rule)

    def save(self, ctx: Any, inputs: tuple[Any, ...], output: Any) -> None:
        made = output if isinstance(output, tuple) else (output,)
        outputs = dict(zip(self.forward.outputs, made, strict=True))
        values = outputs | dict(zip(self.forward.inputs, inputs, strict=True))
        asked = {name: values[name] for name in self.rule.names if name in values}
        ctx.numbers = {name: value for name, value in asked.items() if not torch.is_tensor(value)}
        ctx.tensor_names = [name for name in asked if name not in ctx.numbers]
        ctx.save_for_backward(*(asked[name] for name in ctx.tensor_names))
        ignored = (out for name, out in outputs.items() if _GRADIENT + name not in self.rule.names)
        ctx.mark_non_differentiable(*ignored)

    def backward(self, ctx: Any, *of_outputs: Any) -> tuple[Any, ...]:
        names, inputs = [_GRADIENT + name for name in self.forward.outputs], self.forward.inputs
        values = dict(zip(names, of_outputs, strict=True)) | ctx.numbers
        found = self.rule(values | dict(zip(ctx.tensor_names, ctx.saved_tensors, strict=True)))
        if not isinstance(found, Mapping):
            raise LaunchError('backward= must give the gradients by input, as in {"x": grad_x}')
        check_names("the result of backward=", found, inputs)
        for name, is_needed in zip(inputs, ctx.needs_input_grad, strict=True):
            if is_needed and name not in found:
                raise LaunchError(f"`{name}` requires a gradient, but backward= gives it none")
        return tuple(found.get(name) for name in inputs)


def _from_operator(operator: Any, forward: Definition, known: list[str]) -> Rule:
    """Calls an operator with the values of its inputs' names. It outputs `grad_x` for each `x`."""
    own, gradients = definitions[operator], [_GRADIENT + name for name in forward.inputs]
    strangers = [name for name in own.inputs if name not in known]
    if strangers := strangers + [name for name in own.outputs if name not in gradients]:
        raise LaunchError(
            f"{own.name} has `{strangers[0]}`, but as backward= it can take {', '.join(known)} "
            f"and give {', '.join(gradients)}; for other names, call it from a function"
        )

    def gradients_by_input(**values: Any) -> dict[str, Any]:
        result = operator(*(values[name] for name in own.inputs))
        pairs = zip(own.outputs, result if len(own.outputs) > 1 else [result], strict=True)
        return {name.removeprefix(_GRADIENT): gradient for name, gradient in pairs}

    return Rule(gradients_by_input, {name: name for name in own.inputs})
