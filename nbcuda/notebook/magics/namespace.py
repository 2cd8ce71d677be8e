"""A cell's kernels as Python variables, and what becomes of the ones that they replace."""

import builtins
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Any
from weakref import WeakKeyDictionary, WeakSet

from nbcuda.diagnostics import Diagnostic, Source
from nbcuda.kernels import Kernel, KernelFamily, Module
from nbcuda.kernels.module_state import Staleness
from nbcuda.kernels.names import python_name

_Key = tuple[str, str]  # A key is "cell" and an id, or else "module" or "kernel" and a name.


class Cells:
    """The modules that each cell has made. Where cells have no ids, the kernels' names serve."""

    def __init__(self, variables: dict[str, Any]) -> None:
        self._variables = variables
        # This tracks every module that a cell has made and that is still held, as by an explorer.
        self._made: defaultdict[_Key, WeakSet[Staleness]] = defaultdict(WeakSet)
        self._sources: WeakKeyDictionary[Staleness, Source] = WeakKeyDictionary()

    def define(self, cell_id: str | None, module: Module, name: str | None) -> list[Diagnostic]:
        kernels = list(dict.fromkeys(name.rpartition("::")[2] for name in module.kernel_names))
        keys = _keys(cell_id, kernels, name)
        for staleness in [staleness for key in keys for staleness in self._made[key]]:
            same = staleness.original == module.staleness.original
            staleness.mark(None if same else f"{module.source.name} has replaced it")
        notes = [note for kernel in kernels for note in self._bind(kernel, module)]
        if name:
            self._variables[name] = module
        self._sources[module.staleness] = module.source
        for key in keys:
            self._made[key].add(module.staleness)
        return notes

    def fail(self, cell_id: str | None, names: list[str], label: str) -> None:
        made = (staleness for key in _keys(cell_id, names, None) for staleness in self._made[key])
        current = [staleness for staleness in made if not staleness.reason]
        reason = f"its new source, {label}, did not compile; mend that cell and run it again"
        for staleness in self._holders(names) + current:
            staleness.mark(reason, is_fatal=True)

    def save_header(self, name: str, text: str) -> None:
        for staleness, source in self._sources.items():
            if not staleness.reason and source.includes(name) and source.headers[name] != text:
                staleness.mark(f"{name} has changed since {source.name}; run that cell again")

    def _holders(self, names: Iterable[str]) -> list[Staleness]:
        values = (self._variables.get(python_name(name)) for name in names)
        return [v.staleness for v in values if isinstance(v, Kernel | KernelFamily | Module)]

    def _bind(self, name: str, module: Module) -> Iterator[Diagnostic]:
        variable = python_name(name)
        if variable != name:
            yield _note(f"`{name}` cannot be a Python name, so the kernel is called `{variable}`")
        if variable in self._variables:
            if not isinstance(hidden := self._variables[variable], Kernel | KernelFamily):
                kind = type(hidden).__name__
                yield _note(f"the kernel `{variable}` replaces a {kind} of that name")
        elif hasattr(builtins, variable):
            help = f"use builtins.{name}, or rename the kernel and run `del {name}`"
            yield _note(f"the kernel `{name}` hides Python's built-in `{name}`", help)
        self._variables[variable] = module.family(name)


def _keys(cell_id: str | None, kernels: Iterable[str], module: str | None) -> list[_Key]:
    if cell_id:
        return [("cell", cell_id)]
    return [("module", module)] if module else [("kernel", name) for name in kernels]


def _note(message: str, help: str | None = None) -> Diagnostic:
    return Diagnostic("note", "hidden-name", message, help)
