"""A kernel compiled again, with other values for its macros, constants or template parameters."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nbcuda import ast
from nbcuda.devices import Bytes, Device
from nbcuda.devices.image import check_headers
from nbcuda.diagnostics import CompileError, LaunchError, Source, UnknownNameError
from nbcuda.kernels.arrays import as_pointer, to_device
from nbcuda.kernels.defines import Value, definitions, literal, plain, redefined, spell, uncommented
from nbcuda.kernels.family import KernelFamily
from nbcuda.kernels.kernel import Kernel
from nbcuda.kernels.module import Module
from nbcuda.kernels.names import KernelName
from nbcuda.toolchain import Flags, Job

_PARAMETER = r"\btemplate\s*<(?:[^<>]*,)?[\w\s:]*\w\s+{}\s*[,>=]"


@dataclass(frozen=True, eq=False)
class Recipe:
    """All that it takes to compile a kernel again, in any process."""

    source: Source
    flags: Flags
    headers: Mapping[str, str | None]  # those on disk, with their digests
    name: KernelName
    template: Mapping[str, str | None]  # each parameter's argument, if it has one
    variables: Mapping[str, Bytes]  # those that have been written
    referenced: Mapping[tuple[str, int], NDArray[Any]]

    @classmethod
    def of(cls, kernel: Kernel | KernelFamily) -> "Recipe":
        if isinstance(kernel, KernelFamily) and not kernel.template_params:
            kernel = kernel.module[kernel.name]
        loaded, template = kernel.loaded, dict(map(_parameter, kernel.template_params))
        check_headers(loaded.image.build)
        name = KernelName(kernel.name, None)
        if isinstance(kernel, Kernel):
            fits = len(name.arguments) == len(template)  # not with a parameter pack
            template = dict(zip(template, name.arguments, strict=True)) if fits else {}
            if _is_overloaded(kernel):
                name = KernelName.parse(kernel.symbol)
        referenced = {place: array.to_host() for place, array in loaded.referenced.items()}
        given = loaded.source, loaded.image.job.flags, loaded.image.build.headers, name, template
        return cls(*given, loaded.written(), referenced)

    def uses(self, name: str) -> bool:
        """Another template's parameter does not count."""
        if name in self.template or name not in self._words:
            return name in self.template
        is_foreign = re.search(_PARAMETER.format(name), uncommented(self.source.text))
        return not is_foreign or bool(definitions(self.source.text, name))

    @cached_property
    def _words(self) -> set[str]:
        texts = [self.source.text, *self.source.headers.values(), *self.flags.values("-D")]
        texts += (
            Path(path).read_text("utf-8", "replace") for path, on in self.headers.items() if on
        )
        return {word for text in texts for word in re.findall(r"\w+", uncommented(text))}

    def as_compiled(self, name: str) -> Value:
        """The value that a name has now. None if it has none, or only a header on disk knows."""
        given = (flag.partition("=") for flag in reversed(self.flags.values("-D")))
        texts = [self.template.get(name), *(v or "1" for key, _, v in given if key == name)]
        for text in (self.source.text, *self.source.headers.values()):
            texts += (text[slice(*found.span("value"))] for found in definitions(text, name))
        return next((literal(text) for text in texts if text is not None), None)

    def compile(self, device: Device, defines: Mapping[str, Value]) -> tuple[Module, Kernel]:
        source, flags = self.source, self.flags
        macros = {name: spell(v) for name, v in defines.items() if name not in self.template}
        for name, value in macros.items():
            source, flags = redefined(source, flags, name, value)
        module = Module(Job(source, flags, device.nvcc, device.target(flags.arch)), device)
        for found in module.diagnostics:
            if "redefin" in found.message and macros.keys() & re.findall(r"\w+", found.message):
                advice = "the header's value would win; put an #ifndef round its #define"
                raise CompileError([replace(found, severity="error", help=advice)])
        kernel = module[self._instance(defines)]
        self._write_variables(module)
        return module, kernel

    def _instance(self, defines: Mapping[str, Value]) -> str:
        given = {name: spell(defines[name]) for name in self.template if name in defines}
        if not given and (self.name.is_instance or not self.template):
            return str(self.name)
        arguments = {**self.template, **given}
        if missing := [f"`{name}`" for name, value in arguments.items() if value is None]:
            raise LaunchError(f"the template {self.name.stem} needs {' and '.join(missing)}")
        name = f"{self.name.stem}<{', '.join(map(str, arguments.values()))}>"
        return str(replace(self.name, name=name))

    def _write_variables(self, module: Module) -> None:
        loaded = module.loaded
        for name in self.variables.keys() & loaded.variables.keys():
            loaded.assign(name, self.variables[name][: loaded.variables[name].size])
        for (name, offset), host in self.referenced.items():
            if name in loaded.variables:
                loaded.referenced[name, offset] = array = to_device(host, module.device)
                before = loaded.read(name)[:offset]
                loaded.assign(name, np.concatenate([before, as_pointer(array.buffer)]))


def variant(kernel: Kernel | KernelFamily, defines: Mapping[str, Any]) -> Kernel:
    check_defines([recipe := Recipe.of(kernel)], defines)
    return recipe.compile(kernel.loaded.device, {n: plain(v) for n, v in defines.items()})[1]


def check_defines(recipes: Sequence[Recipe], names: Iterable[str]) -> None:
    """A misspelt name would make every variant the same."""
    for name in names:
        if not any(recipe.uses(name) for recipe in recipes):
            raise UnknownNameError(
                f"`{name}` is no macro, constant or template parameter of {recipes[0].name.stem}"
            )


def _is_overloaded(kernel: Kernel) -> bool:
    name = KernelName(kernel.name, None).stem.rpartition("::")[2]
    functions = (node for node in ast.walk(kernel.tree) if isinstance(node, ast.Function))
    return sum(function.name == name and function.body is not None for function in functions) > 1


def _parameter(declaration: str) -> tuple[str, str | None]:
    """`int N = 4` gives its name and its default."""
    head, _, default = declaration.partition("=")
    return re.findall(r"\w+", head)[-1], default.strip() or None
