"""Matching the names that people type to demangled symbols."""

import difflib
import keyword
import re
from collections.abc import Collection
from dataclasses import dataclass

from nbcuda.diagnostics import UnknownNameError


def python_name(name: str) -> str:
    """Returns a C++ name as Python can spell it. A keyword such as `in` becomes `in_`."""
    return name.replace("$", "_") + "_" * keyword.iskeyword(name)


def by_python_name(names: Collection[str]) -> dict[str, str]:
    """Returns each name under its own spelling and, unless another has that, under Python's."""
    return {python_name(name): name for name in names} | {name: name for name in names}


def _split(text: str) -> list[str]:
    """Splits a list at the commas that are outside all brackets."""
    parts, depth = [""], 0
    for character in text:
        depth += (character in "<([") - (character in ">)]")
        if character == "," and depth == 0:
            parts.append("")
        else:
            parts[-1] += character
    return [part.strip() for part in parts if part.strip()]


def _words(text: str) -> list[str]:
    return re.findall(r"\w+|\S", text)


@dataclass(frozen=True)
class KernelName:
    name: str  # An example is "ns::scale<float>".
    parameters: str | None  # An example is "float*, int". An extern "C" symbol gives None.

    @classmethod
    def parse(cls, text: str) -> "KernelName":
        text = text.strip().removeprefix("void ").removeprefix("::")
        depth = 0
        for index in reversed(range(len(text) if text.endswith(")") else 0)):
            depth += (text[index] == ")") - (text[index] == "(")
            if depth == 0:
                return cls(text[:index].strip(), text[index + 1 : -1])
        return cls(text, None)

    @property
    def stem(self) -> str:
        """The name without the template's arguments."""
        return self.name.partition("<")[0].strip()

    @property
    def is_instance(self) -> bool:
        return "<" in self.name

    @property
    def arguments(self) -> list[str]:
        return _split(self.name.partition("<")[2].rpartition(">")[0])

    @property
    def parameter_list(self) -> list[str]:
        return _split(self.parameters or "")

    def fits(self, other: "KernelName") -> bool:
        """Tells whether `other` has the template arguments and parameters that this name gives."""
        arguments = [_words(n.name.partition("<")[2]) for n in (self, other)]
        # The words of a type are sorted, so that `const float*` is `float const*`.
        types = [[sorted(_words(p)) for p in n.parameter_list] for n in (self, other)]
        return (not self.is_instance or arguments[0] == arguments[1]) and (
            self.parameters is None or types[0] == types[1]
        )

    def __str__(self) -> str:
        return self.name if self.parameters is None else f"{self.name}({self.parameters})"


def in_scope(name: str, known: Collection[str]) -> list[str]:
    """Returns the exact name if it is known, or else the names that only add namespaces to it."""
    return [name] if name in known else [other for other in known if other.endswith(f"::{name}")]


def unknown(kind: str, name: str, known: list[str]) -> UnknownNameError:
    close = difflib.get_close_matches(name, known, 1)
    hint = f"did you mean `{close[0]}`? " if close and len(known) > 1 else ""
    return UnknownNameError(
        f"`{name}` does not name one {kind}; {hint}the source has {', '.join(known) or 'none'}"
    )
