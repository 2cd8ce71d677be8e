"""The explorer's launch as Python, with the expressions that the user passed to `explore`."""

import ast
import linecache
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from numbers import Real
from types import FrameType
from typing import Any

import numpy as np

from nbcuda.hardware import LaunchConfig
from nbcuda.kernels.names import KernelName, python_name
from nbcuda.tuning import Setting


@dataclass(frozen=True)
class LaunchCode:
    kernel: str
    arguments: Mapping[str, str]  # Each argument's text is under the name of its slider.
    uses: Callable[[str], bool]  # Kernels that are compared may lack each other's defines.

    def spell(self, setting: Setting) -> str:
        defines = [f"{n}={value!r}" for n, value in setting.defines.items() if self.uses(n)]
        kernel = self.kernel + f".variant({', '.join(defines)})" * bool(defines)
        moved = {name: _literal(value) for name, value in setting.scalars.items()}
        arguments = ", ".join({**self.arguments, **moved}.values())
        config = LaunchConfig(setting.grid, setting.block, setting.shared)
        return f"{config.spell(kernel)}({arguments})"


class CallSite:
    """The call of `function(kernels, *args, ...)` that a frame is making.

    Where the source cannot be read, as under `exec`, a value goes by a variable that holds it.
    """

    def __init__(self, frame: FrameType, function: object, count: int) -> None:
        """`count` is the number of positional arguments that the function was given."""
        self._globals, self._variables = frame.f_globals, frame.f_globals | dict(frame.f_locals)
        self._positional: list[ast.expr | None] = [None] * count
        self._keywords: list[ast.keyword] = []
        calls = [call for call in _calls_on_line(frame) if self._value_of(call.func) is function]
        if len(calls) == 1:
            self._positional = self._unpacked(calls[0].args, count)
            self._keywords = calls[0].keywords

    def kernels(self, passed: Any) -> list[str]:
        node = self._positional[0]
        if not isinstance(passed, list | tuple):
            return [self._kernel(passed, node)]
        items = (
            node.elts if isinstance(node, ast.List | ast.Tuple) else node and [ast.Starred(node)]
        )
        nodes = self._unpacked(items, len(passed)) if items else [None] * len(passed)
        return list(map(self._kernel, passed, nodes))

    def arguments(self, values: Mapping[str, Any]) -> dict[str, str]:
        """Spells each argument in `values`, which are keyed by parameter. Numbers are literals."""
        nodes = {each.arg: each.value for each in self._keywords}
        if [each.arg for each in self._keywords].count(None) == 1:
            for name in values:
                nodes.setdefault(name, ast.Subscript(nodes[None], ast.Constant(name)))
        positional = dict(zip(values, self._positional[1:], strict=False))
        texts = {}
        for name, value in values.items():
            if isinstance(value, Real | None):
                texts[name] = _literal(value)
            elif node := positional.get(name) or nodes.get(name) or nodes.get(python_name(name)):
                texts[name] = ast.unparse(node)
            else:
                texts[name] = self._variable(value) or python_name(name)
        return texts

    def _kernel(self, kernel: Any, node: ast.expr | None) -> str:
        """A loop's variable changes, and a function's is gone, so the kernel's own name is best."""
        name = KernelName.parse(kernel.name)
        own = name.stem.rpartition("::")[2]
        is_local = isinstance(node, ast.Name) and self._globals.get(node.id) is not kernel
        if self._globals.get(own) is kernel:
            return own
        if node and not (is_local and own not in self._globals):
            is_atom = isinstance(node, ast.Name | ast.Attribute | ast.Subscript | ast.Call)
            return ast.unparse(node) if is_atom else f"({ast.unparse(node)})"
        variable = None if node else self._variable(kernel)
        return variable or own + f"[{', '.join(name.arguments)!r}]" * name.is_instance

    def _unpacked(self, nodes: Sequence[ast.expr], count: int) -> list[ast.expr | None]:
        """Gives an expression for each of `count` values, with `x[0], x[1]` in place of `*x`."""
        starred = {n: node.value for n, node in enumerate(nodes) if isinstance(node, ast.Starred)}
        if not starred:
            return list(nodes) if len(nodes) == count else [None] * count
        before, after = nodes[: min(starred)], nodes[max(starred) + 1 :]
        between = range(count - len(before) - len(after))
        if len(starred) > 1:
            return [*before, *(None for _ in between), *after]
        (items,) = starred.values()
        if not isinstance(self._value_of(items), list | tuple | np.ndarray):
            items = ast.List([ast.Starred(items)])
        return [*before, *(ast.Subscript(items, ast.Constant(n)) for n in between), *after]

    def _value_of(self, node: ast.expr) -> object:
        """Looks up a dotted name. Any other expression gives None, since it may have effects."""
        if isinstance(node, ast.Attribute):
            return getattr(self._value_of(node.value), node.attr, None)
        return self._variables.get(node.id) if isinstance(node, ast.Name) else None

    def _variable(self, value: object) -> str | None:
        names = (name for name, held in self._variables.items() if held is value)
        return next((name for name in names if not name.startswith("_")), None)


def _calls_on_line(frame: FrameType) -> list[ast.Call]:
    """IPython puts each cell's Python in `linecache`, as if it were a file."""
    try:
        tree = ast.parse("".join(linecache.getlines(frame.f_code.co_filename, frame.f_globals)))
    except SyntaxError:  # The file has been edited since it was imported.
        return []
    calls = (node for node in ast.walk(tree) if isinstance(node, ast.Call))
    return [call for call in calls if call.lineno <= frame.f_lineno <= (call.end_lineno or 0)]


def _literal(value: object) -> str:
    if isinstance(value, float | np.floating) and not math.isfinite(value):
        return f"float('{value}')"
    return str(value)
