"""What an operator takes, gives and changes. Nothing here needs PyTorch."""

import inspect
import re
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from typing import Any

from nbcuda import ast
from nbcuda.analysis.small_floats import SMALL_FLOATS
from nbcuda.ast.types import innermost
from nbcuda.diagnostics import LaunchError
from nbcuda.engine.passes.mod_ref import mod_ref
from nbcuda.kernels.base import BaseKernel
from nbcuda.kernels.names import by_python_name, python_name

Values = Mapping[str, Any]
_SCALAR_TYPES = {"bool": "bool", "signed": "SymInt", "unsigned": "SymInt", "float": "float"}


@dataclass(frozen=True)
class Rule:
    """A function of the user's, with the names of the values that it asks for."""

    function: Callable[..., Any]
    names: Mapping[str, str]  # This has the function's own spelling of each, such as `in_`.

    @classmethod
    def of(cls, option: str, function: Any, known: Collection[str]) -> "Rule":
        try:
            params = inspect.signature(function).parameters.values()
        except (TypeError, ValueError):
            raise LaunchError(
                f"{option} must be a function whose parameters name what it needs, not {function!r}"
            ) from None
        if any(param.kind is param.VAR_KEYWORD for param in params):
            return cls(function, {name: name for name in known})
        spelt = by_python_name(known)
        check_names(
            option, (spelt.get(p.name, p.name) for p in params if p.default is p.empty), known
        )
        return cls(function, {spelt[p.name]: p.name for p in params if p.name in spelt})

    def __call__(self, values: Values) -> Any:
        return self.function(**{own: values[name] for name, own in self.names.items()})


def check_names(option: str, names: Any, known: Collection[str]) -> None:
    for name in (name for name in names if name not in known):
        raise LaunchError(f"{option} names `{name}`, but it can name {', '.join(known)}")


@dataclass(frozen=True)
class Definition:
    name: str
    inputs: Mapping[str, str]  # This has each input's type in a schema, in the kernel's order.
    mutated: tuple[str, ...]
    derived: Mapping[str, Rule]
    outputs: Mapping[str, Rule]
    launch: Rule

    @classmethod
    def of(
        cls, kernel: BaseKernel, name: str, outputs: Values, launch: Any, derived: Values
    ) -> "Definition":
        name = _qualified(name)
        params = {param.name: param.type for param in kernel.signature.params}
        if not isinstance(outputs, Mapping) or not isinstance(derived, Mapping):
            raise LaunchError(
                "outputs= and derived= give a function for each of some parameters, as in "
                'outputs={"y": lambda x: torch.empty_like(x)}'
            )
        pointers = [n for n, type in params.items() if isinstance(type, ast.PointerType)]
        check_names("outputs=", outputs, pointers)
        check_names("derived=", derived, [n for n in params if n not in outputs])
        makers = {n: Rule.of(f"the output `{n}`", f, params) for n, f in outputs.items()}
        # An output that is made from a value of its own name is an input too.
        made = [n for n, maker in makers.items() if n not in maker.names]
        inputs = {n: _schema_type(n, t) for n, t in params.items() if n not in (*made, *derived)}
        if "Tensor" not in inputs.values():
            raise LaunchError("an operator needs a tensor among its inputs, to choose its device")
        rules, known = {}, list(inputs)
        for own, value in derived.items():
            is_function = callable(value)
            rules[own] = Rule.of(f"`{own}`", value, known) if is_function else _constant(value)
            known.append(own)
        for own, maker in makers.items():
            check_names(f"the output `{own}`", maker.names, known)
        mutated = tuple(n for n in _written(kernel) if n in inputs and n not in outputs)
        if not outputs and not mutated:
            raise LaunchError(f"{kernel.name} writes none of its inputs, so it needs outputs=")
        known = list(dict.fromkeys(["kernel", *known, *outputs]))
        return cls(name, inputs, mutated, rules, makers, Rule.of("launch=", launch, known))

    @property
    def schema(self) -> str:
        """The operator's type as PyTorch spells it, such as `(Tensor x, float eps) -> Tensor`."""
        marks = {name: f"(a{n}!)" for n, name in enumerate(self.mutated)}
        inputs = (f"{type}{marks.get(n, '')} {python_name(n)}" for n, type in self.inputs.items())
        return f"({', '.join(inputs)}) -> ({', '.join(['Tensor'] * len(self.outputs))})"


def _qualified(name: str) -> str:
    if not isinstance(name, str) or not re.fullmatch(r"(?a)([^\W\d]\w*::)?[^\W\d]\w*", name):
        raise LaunchError(f'an operator\'s name is like "scale" or "mylib::scale", not {name!r}')
    return name if "::" in name else f"nbcuda::{name}"


def _constant(value: Any) -> Rule:
    return Rule(lambda: value, {})


def _schema_type(name: str, type: ast.Type) -> str:
    if isinstance(type, ast.PointerType):
        return "Tensor"
    if isinstance(type, ast.ScalarType):
        return _SCALAR_TYPES[type.kind]
    if isinstance(type, ast.RecordType) and type.name in SMALL_FLOATS:
        return "float"
    raise LaunchError(
        f"an operator takes tensors and numbers, but `{name}` has the type {type}; "
        "give it in derived="
    )


def _written(kernel: BaseKernel) -> list[str]:
    """Finds the pointers that the kernel's code may write through, and that are not const."""
    signature, image = kernel.signature, kernel.loaded.image
    offsets = {
        param.name: offset
        for param, offset in zip(signature.params, signature.offsets, strict=True)
        if isinstance(param.type, ast.PointerType)
        and not (param.type.pointee.const or innermost(param.type.pointee).const)
    }
    found = mod_ref(image.code, image.kernels[kernel.symbol], offsets, kernel.loaded.variables, ())
    return [name for name in offsets if name in found.writes]
