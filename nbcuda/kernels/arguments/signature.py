"""A kernel's parameters, and binding arguments to them."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from nbcuda import ast
from nbcuda.diagnostics import LaunchError
from nbcuda.engine import ptx
from nbcuda.engine.layout import pack
from nbcuda.kernels.arguments.omissions import is_of_its_kind, omitted
from nbcuda.kernels.arguments.values import Packed
from nbcuda.kernels.names import KernelName, by_python_name


@dataclass(frozen=True)
class Signature:
    name: str
    params: tuple[ast.Parameter, ...]
    offsets: tuple[int, ...]
    size: int

    @classmethod
    def of(cls, name: KernelName, entry: ptx.Function, parsed: ast.Function | None) -> "Signature":
        """Uses clang's declaration if it agrees with nvcc's, and otherwise nvcc's symbol."""
        sizes = [param.size for param in entry.params]
        if parsed and [_size(param.type) for param in parsed.params] == sizes:
            params = parsed.params
        else:
            spellings = name.parameter_list or [""] * len(sizes)
            params = tuple(
                ast.Parameter(_type_from_symbol(spelling, declared), "")
                for spelling, declared in zip(spellings, entry.params, strict=False)
            )
        uses = Counter(param.name for param in params)  # The items of a pack share a name.
        named = (
            p if p.name and uses[p.name] == 1 else p.replace(name=f"{p.name or 'arg'}{n}")
            for n, p in enumerate(params)
        )
        offsets, size = pack(entry.params)
        return cls(name.name, tuple(named), tuple(offsets.values()), size)

    def __str__(self) -> str:
        return f"{self.name}({', '.join(p.type.declare(p.name) for p in self.params)})"

    @cached_property
    def labels(self) -> list[str]:
        """What messages call each pointer. Other parameters have empty labels."""
        return [f"`{p.name}` ({p.type})" * isinstance(p.type, ast.PointerType) for p in self.params]

    def bind(self, args: tuple[Any, ...], keywords: Mapping[str, Any]) -> Packed:
        """Converts and checks each argument. The arrays' addresses are left to a `Transfer`."""
        packed = Packed(bytearray(self.size))
        values = self.positional(args, keywords)
        for value, param, offset in zip(values, self.params, self.offsets, strict=True):
            packed.put(value, param.type, offset, param.name)
        return packed

    def positional(self, args: tuple[Any, ...], keywords: Mapping[str, Any]) -> tuple[Any, ...]:
        """Returns a value for each parameter, in order."""
        if len(args) == len(self.params) and not keywords:
            return args
        names = [param.name for param in self.params]
        values, spelt = dict(zip(names, args, strict=False)), by_python_name(names)
        for keyword, value in keywords.items():
            if keyword not in spelt or spelt[keyword] in values:
                problem = "is given twice" if keyword in spelt else "is not a parameter"
                raise LaunchError(f"`{keyword}` {problem} of {self}")
            values[spelt[keyword]] = value
        defaults, count = _defaults(self.params), len(args) + len(keywords)
        named = {spelt[keyword] for keyword in keywords}
        unnamed = [param for param in self.params if param.name not in named]
        required = [param for param in unnamed if param.name not in defaults]
        if len(args) > len(names):
            raise self._wrong_count(count, None)
        if not values.keys() >= {param.name for param in required}:
            raise self._wrong_count(
                count, omitted(args, unnamed[: unnamed.index(required[-1]) + 1])
            )
        # A default at the end can make up the number, and so hide an argument that was forgotten.
        is_shifted = len(args) < len(unnamed) and not all(map(is_of_its_kind, args, unnamed))
        if is_shifted and (missing := omitted(args, unnamed[: len(args) + 1])):
            raise self._wrong_count(count, missing)
        values = defaults | values
        return tuple(values[name] for name in names)

    def _wrong_count(self, count: int, missing: str | None) -> LaunchError:
        takes = f"{len(self.params)} argument{'s' * (len(self.params) != 1)}"
        hint = f"; missing: {missing}" if missing else ""
        return LaunchError(f"{self} takes {takes}, but got {count}{hint}")


def _size(type: ast.Type) -> int | None:
    return 8 if isinstance(type, ast.ReferenceType) else type.size


def _defaults(params: tuple[ast.Parameter, ...]) -> dict[str, Any]:
    return {p.name: p.default.value for p in params if isinstance(p.default, ast.Constant)}


def _type_from_symbol(spelling: str, declared: ptx.Variable) -> ast.Type:
    """Returns as much of a type as its demangled name or, for `extern "C"`, the PTX can tell."""
    if not spelling and declared.type in ("f32", "f64"):
        spelling = "float" if declared.type == "f32" else "double"
    type = ast.Type.parse(spelling or f"<{declared.size} bytes>")
    return type if type.size else replace(type, size=declared.size)
