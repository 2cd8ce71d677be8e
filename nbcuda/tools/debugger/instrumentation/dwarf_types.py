"""The NumPy dtype and the C++ spelling of a type in DWARF."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from nbcuda.analysis.small_floats import SMALL_FLOATS, dtype_named
from nbcuda.tools.symbolizer.dwarf import follow, value_of

DType = np.dtype[Any]
POINTER = np.dtype(np.uint64)
_ALIASES = ("typedef", "const_type", "volatile_type", "restrict_type")
_REFERENCES = ("reference_type", "rvalue_reference_type")
_RECORDS = ("structure_type", "class_type", "union_type")
_LETTERS = {2: "b", 4: "f", 5: "i", 6: "i", 7: "u", 8: "u"}  # The keys are DWARF's encodings.
_BASE_PREFIX = "__b_"  # CUDA 12 makes a base class a member whose name starts with this.
_DW_OP_PLUS_UCONST = 0x23


def kind_of(entry: Any) -> str:
    return str(entry.tag).removeprefix("DW_TAG_") if entry else "void"


def name_of(entry: Any) -> str:
    return str((value_of(entry, "name") or b"").decode(errors="replace"))


def underlying(type: Any) -> Any:
    """Returns a type without its typedefs and qualifiers."""
    while kind_of(type) in _ALIASES:
        type = follow(type, "type")
    return type


def is_reference(type: Any) -> bool:
    return kind_of(underlying(type)) in _REFERENCES


def pointee(type: Any) -> Any:
    """Returns the type that a pointer or a reference leads to, or None for any other type."""
    type = underlying(type)
    return follow(type, "type") if kind_of(type) in ("pointer_type", *_REFERENCES) else None


def dtype_of(type: Any) -> DType:
    """Returns a type's dtype. A type that NumPy cannot describe becomes plain bytes."""
    type = underlying(type)
    kind, size = kind_of(type), (value_of(type, "byte_size") if type else 0) or 0
    if kind in ("pointer_type", *_REFERENCES):
        return POINTER
    if kind == "array_type":
        element = dtype_of(follow(type, "type"))
        return np.dtype((element.base, (*_lengths(type), *element.shape)))
    if kind in _RECORDS and name_of(type) in SMALL_FLOATS:
        return dtype_named(SMALL_FLOATS[name_of(type)])
    if kind in _RECORDS and (found := {name: rest for name, *rest in members(type)}):
        offsets, types = zip(*found.values(), strict=True)
        layout: Any = {"names": list(found), "formats": list(map(dtype_of, types))}
        record: DType = np.dtype(layout | {"offsets": offsets, "itemsize": size})
        return record
    if kind == "enumeration_type":
        # nvcc does not give the underlying type, so only a large enumerator shows an unsigned one.
        values = [value_of(item, "const_value") or 0 for item in type.iter_children()]
        return np.dtype(f"{'u' if max(values, default=0) >= 1 << 8 * size - 1 else 'i'}{size}")
    letter = _LETTERS.get(value_of(type, "encoding")) if kind == "base_type" else None
    return np.dtype(f"{letter}{size}" if letter and size <= 8 else f"V{size}")


def members(record: Any) -> Iterator[tuple[str, int, Any]]:
    """Yields the name, offset and type of each member, its bases' too, except bit fields."""
    for member in record.iter_children():
        place, name = value_of(member, "data_member_location"), name_of(member)
        if kind_of(member) not in ("member", "inheritance") or value_of(member, "bit_size"):
            continue
        if isinstance(place, list) and place[0] == _DW_OP_PLUS_UCONST:
            place = sum((digit & 127) << 7 * n for n, digit in enumerate(place[1:]))
        if not isinstance(place, int):
            continue
        type = follow(member, "type")
        if name and not name.startswith(_BASE_PREFIX):
            yield name, place, type
        else:
            yield from ((inner, place + at, its) for inner, at, its in members(underlying(type)))


def spelling(type: Any) -> str:
    kind = kind_of(type)
    inner = follow(type, "type") if type else None
    if kind == "array_type":
        return spelling(inner) + "".join(f"[{length or ''}]" for length in _lengths(type))
    if kind == "pointer_type" or kind in _REFERENCES:
        return spelling(inner) + "*&"[kind in _REFERENCES]
    if kind in _ALIASES and kind != "typedef":
        return spelling(inner)
    return name_of(type) if type else "void"


def _lengths(array: Any) -> Iterator[int]:
    for side in array.iter_children():
        last = value_of(side, "upper_bound")
        yield (value_of(side, "count") or 0) if last is None else last + 1


def scalar_at(dtype: DType, offset: int) -> tuple[str, DType, int]:
    """Finds the number at a byte of a struct: its path such as `.v[1]`, dtype and offset."""
    if dtype.shape:
        index, size = offset // dtype.base.itemsize, dtype.base.itemsize
        path, scalar, start = scalar_at(dtype.base, offset - index * size)
        indices = "".join(f"[{n}]" for n in np.unravel_index(index, dtype.shape))
        return indices + path, scalar, start + index * size
    for name, (member, at, *_) in (dtype.fields or {}).items():
        if at <= offset < at + member.itemsize:
            path, scalar, start = scalar_at(member, offset - at)
            return f".{name}{path}", scalar, start + at
    return ("", np.dtype("V1"), offset) if dtype.fields else ("", dtype, 0)
