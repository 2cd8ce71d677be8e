"""Every struct, enum and constant that Python and C++ share has one layout and one value.

The tests find the definitions in Python, write a `static_assert` for each size, offset and value,
and have g++ read those after the library's own sources. A definition's twin has the same name:
the dtype `_EVENT_RECORD` is `struct EventRecord`, and the member `BAD_CALL` is `BadCall`.
"""

import ctypes
import enum
import importlib
import re
import subprocess
from collections.abc import Iterator

import numpy as np
import pytest

from nbcuda.engine.lowering.instructions import tensor, textures
from nbcuda.engine.passes import launch_form
from nbcuda.engine.runtime import abi
from nbcuda.hardware import WARP_SIZE, round_up
from tests.native.lint import PACKAGE, libraries, syntax_check

CORE = PACKAGE / "engine/runtime/native"
LIBRARIES = [CORE, *(folder for folder in libraries() if PACKAGE / "tools" in folder.parents)]


def camel_case(name: str) -> str:
    return name.title().replace("_", "") if name.isupper() else name.lstrip("_")


def equal(expression: str, value: object) -> str:
    return f'static_assert(({expression}) == {value}, "Python has {expression} == {value}");'


def struct_checks(name: str, dtype: np.dtype) -> Iterator[str]:
    # A struct with `alignas(64)` is padded to whole cache lines, which Python does not mirror.
    padded = round_up(dtype.itemsize, 64)
    yield equal(f"sizeof({name})", f"(alignof({name}) == 64 ? {padded} : {dtype.itemsize})")
    for field, (kind, offset) in dtype.fields.items():
        yield equal(f"offsetof({name}, {field})", offset)
        yield equal(f"sizeof({name}::{field})", kind.itemsize)
        if kind.names:
            yield from struct_checks(f"decltype({name}::{field})", kind)


def dtype_of(structure: type[ctypes.Structure]) -> np.dtype:
    """NumPy cannot convert pointers, so each field becomes plain bytes."""
    names = [name for name, _ in structure._fields_]
    fields = [getattr(structure, name) for name in names]
    formats, offsets = [f"V{x.size}" for x in fields], [x.offset for x in fields]
    size = ctypes.sizeof(structure)
    return np.dtype({"names": names, "formats": formats, "offsets": offsets, "itemsize": size})


def enum_checks(name: str, members: dict[str, int]) -> Iterator[str]:
    for member, value in members.items():
        yield equal(f"u64({name}::{member})", value)
    # With -Werror=switch, a member that only C++ has is an error too.
    cases = "".join(f"case {name}::{member}:" for member in members)
    yield f"void has_no_other_member({name} x) {{ switch (x) {{ {cases}; }} }}"


def checks(definitions: dict[str, object], constants: set[str]) -> Iterator[str]:
    for name, value in definitions.items():
        if isinstance(value, np.dtype) and value.names:
            yield from struct_checks(camel_case(name), value)
        elif isinstance(value, type) and issubclass(value, ctypes.Structure):
            yield from struct_checks(camel_case(name), dtype_of(value))
        elif isinstance(value, type) and issubclass(value, enum.Enum) and issubclass(value, int):
            members = {camel_case(key): int(x) for key, x in value.__members__.items()}
            yield from enum_checks(camel_case(name), members)
        elif isinstance(value, int) and name.lstrip("_") in constants:
            yield equal(name.lstrip("_"), value)


def definitions_beside(library) -> dict[str, object]:
    """Collects the top-level names of the Python modules beside a library, and of its probes."""
    found = {}
    folders = library.parent, library.parent / "instrumentation"
    for file in (file for folder in folders for file in folder.glob("[!_]*.py")):
        name = ".".join(file.relative_to(PACKAGE.parent).with_suffix("").parts)
        for key, value in vars(importlib.import_module(name)).items():
            if not isinstance(value, type) or value.__module__ == name:
                found[key] = value
    return found


def constants_of(library) -> set[str]:
    files = [CORE / "core.h", *library.rglob("*.h"), *library.rglob("*.cpp")]
    declarations = re.findall(r"(?m)^constexpr [^;]*", "".join(x.read_text() for x in files))
    return set(re.findall(r"(\w+) =", " ".join(declarations)))


def errors(library, lines) -> list[str]:
    command = [*syntax_check(library), "-Werror=switch", "-include", "cstddef", "-"]
    result = subprocess.run(command, input="\n".join(lines), capture_output=True, text=True)
    found = re.findall(r"error: (.*)", result.stderr)
    assert bool(found) == bool(result.returncode), result.stderr
    return found


def lowering_checks() -> Iterator[str]:
    """Checks what the lowering shares with the core outside abi.py."""
    yield equal("WARP_SIZE", WARP_SIZE)
    yield equal("ROW", launch_form.ROW)
    yield from enum_checks("Element", {name.upper(): n for n, name in enumerate(tensor._TYPES)})
    yield equal("offsetof(TextureOperands, coordinates)", textures._COORDINATES * 4 * WARP_SIZE)
    yield equal("offsetof(TextureOperands, values)", textures._VALUES * 4 * WARP_SIZE)
    yield equal("sizeof(TextureOperands)", textures._END * 4 * WARP_SIZE)
    yield equal("Texture::Clamp", textures._OUTSIDE["clamp"])
    yield equal("Texture::Border", textures._OUTSIDE["zero"])


@pytest.mark.parametrize("library", LIBRARIES, ids=lambda library: library.parent.name)
def test_python_and_cpp_agree(library):
    lines = list(checks(definitions_beside(library), constants_of(library)))
    assert any("offsetof" in line or "switch" in line for line in lines)
    assert not errors(library, [*lines, *(lowering_checks() if library == CORE else ())])


def test_each_kind_of_disagreement_is_found():
    class Call(ctypes.Structure):
        _fields_ = tuple(reversed(abi.Call._fields_))

    wrong = {
        "Call": Call,
        "_SHARED_ARRAY": np.dtype([("address", "u4"), ("offset", "u2")]),
        "Space": enum.IntEnum("Space", {"GENERIC": 0, "GLOBAL": 2, "SHARED": 1}),
        "PARAMS_SLOT": abi.PARAMS_SLOT + 1,
    }
    found = "\n".join(errors(CORE, checks(wrong, constants_of(CORE))))
    for part in (
        "offsetof(Call, site) == 0",
        "sizeof(SharedArray) ==",
        "sizeof(SharedArray::offset) == 2",
        "u64(Space::Global) == 2",
        "Local",
        "PARAMS_SLOT == 2",
    ):
        assert part in found
