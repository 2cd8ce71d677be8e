"""Mapping C++ types to NumPy's dtypes, and checking that an array suits a pointer."""

import functools
import itertools
import math
import operator
import re
import sys
from collections.abc import Iterator
from typing import Any

import numpy as np

from nbcuda import ast
from nbcuda.analysis.small_floats import SMALL_FLOATS, dtype_named, is_small_float
from nbcuda.diagnostics import LaunchError

DType = np.dtype[Any]
_LETTERS = {"bool": "b", "signed": "i", "unsigned": "u", "float": "f"}
_PAIRS = {"__half2": "__half", "__nv_bfloat162": "__nv_bfloat16"}
_COMPLEX = re.compile(r"(?:\w+::)+complex<[\w ]+>")


@functools.lru_cache(maxsize=1024)
def dtype_of(type: ast.Type) -> DType | None:
    """Returns the dtype of a C++ type, or None if NumPy cannot describe the type."""
    match type:
        case ast.ScalarType(kind=kind, size=1 | 2 | 4 | 8):
            return np.dtype(f"{_LETTERS[kind]}{type.size}")
        case ast.PointerType():
            return np.dtype(np.uint64)
        case ast.ArrayType(element, int(length)) if (inner := dtype_of(element)) is not None:
            return np.dtype((inner.base, (length, *inner.shape)))
        case ast.OpaqueType("_Complex float" | "_Complex double"):  # std::complex holds these.
            return np.dtype(f"c{type.size}")
        case ast.RecordType(name) if name in SMALL_FLOATS:
            return dtype_named(SMALL_FLOATS[name])
        case ast.RecordType(name) if name in _PAIRS:
            return np.dtype([(axis, dtype_named(SMALL_FLOATS[_PAIRS[name]])) for axis in "xy"])
        case ast.RecordType(fields=tuple(fields)) if len({f.name for f in fields}) == len(fields):
            formats = [dtype_of(field.type) for field in fields]
            layout: Any = {
                "names": [field.name for field in fields],
                "formats": [
                    f"V{field.type.size or 0}" if format is None else format
                    for field, format in zip(fields, formats, strict=True)
                ],
                "offsets": [field.offset for field in fields],
                "itemsize": type.size,
            }
            record: DType = np.dtype(layout)
            return record
    return None


def complex_part(type: ast.Type) -> DType | None:
    """Returns the dtype of each half of a complex type such as `thrust::complex<float>`.

    The libraries wrap the two numbers in private fields of their own, so only the layout is used.
    """
    is_complex = isinstance(type, ast.RecordType) and _COMPLEX.fullmatch(type.name)
    if not is_complex or (dtype := dtype_of(type)) is None:
        return None
    match _layout(dtype):
        case [(0, part, 2)] if part.kind == "f" or is_small_float(part):
            return part
    return None


def is_character(type: ast.Type) -> bool:
    return isinstance(type, ast.ScalarType) and type.name.endswith("char")


def spell(dtype: DType) -> str:
    """Spells a dtype as Python code."""
    if dtype.names is None and not dtype.shape:
        return f"{dtype.type.__module__.replace('numpy', 'np')}.{dtype.type.__name__}"
    aligned = np.dtype([(name, dtype[name]) for name in dtype.names or ()], align=True)
    if aligned == dtype and all(dtype[name].base.kind != "V" for name in dtype.names or ()):
        fields = [
            (n, dtype[n].base.name, *[dtype[n].shape] * bool(dtype[n].shape))
            for n in aligned.names or ()
        ]
        return f"np.dtype({fields}, align=True)"
    return f"np.{dtype!r}"


def _runs(dtype: DType, offset: int = 0) -> Iterator[tuple[int, DType, int]]:
    """Yields each run of numbers in a dtype, as an offset, a type and a count."""
    count, base = math.prod(dtype.shape), dtype.base
    if base.fields is not None:
        for index, (field, at, *_) in itertools.product(range(count), base.fields.values()):
            yield from _runs(field, offset + index * base.itemsize + at)
    elif base.kind == "c" and base.isnative:
        yield offset, np.dtype(f"f{base.itemsize // 2}"), 2 * count
    elif base.type is np.void:
        yield offset, np.dtype(np.uint8), base.itemsize * count
    elif base.kind == "S":
        yield offset, np.dtype(np.int8), base.itemsize * count
    else:
        yield offset, base, count


def _layout(dtype: DType) -> list[tuple[int, DType, int]]:
    merged: list[tuple[int, DType, int]] = []
    for offset, number, count in sorted(_runs(dtype), key=operator.itemgetter(0)):
        start, last, length = merged[-1] if merged else (0, number, 0)
        if merged and last == number and start + length * last.itemsize == offset:
            merged[-1] = start, last, length + count
        else:
            merged.append((offset, number, count))
    return merged


def same_layout(given: DType, wanted: DType) -> bool:
    """Tells whether two dtypes have the same numbers at the same offsets.

    Fields may have other names than the struct's, but a name that both have must be at one offset.
    """
    if given == wanted:
        return True
    if given.itemsize != wanted.itemsize or _layout(given) != _layout(wanted):
        return False
    ours, theirs = given.base.fields, wanted.base.fields
    if ours is None or theirs is None:
        return True
    return all(
        ours[name][1] == theirs[name][1] and same_layout(ours[name][0], theirs[name][0])
        for name in set(ours) & set(theirs)
    )


def _conversion(dtype: DType) -> str:
    """Spells the call that converts an array. A tensor, which has another, is a view by now."""
    for_tensors = f" (in PyTorch, .to(torch.{dtype}))" * ("torch" in sys.modules)
    return f".astype({spell(dtype)}){for_tensors}"


def check_array(dtype: DType, shape: tuple[int, ...], element: ast.Type, what: str) -> None:
    """Raises unless an array suits a pointer to `element`. `what` is like "`x` (float*)"."""
    wanted = dtype_of(element)
    if wanted is None:
        if element.size is None or dtype.itemsize in (1, element.size):
            return  # This is void*, or raw storage for a type that NumPy cannot describe.
        raise LaunchError(
            f"{what} needs items of {element.size} bytes, or np.uint8 for the raw bytes, "
            f"but the array is {dtype}"
        )
    if same_layout(dtype, wanted) or _is_alike(dtype, element):
        return
    if isinstance(element, ast.PointerType):
        raise LaunchError(
            f"{what} is a table of pointers, which an array of {dtype} is not; declare it "
            f"`{element}`, and index the flat array as [row * width + column]"
        )
    runs = _layout(wanted)
    is_uniform = len(runs) == 1 and runs[0][1].itemsize * runs[0][2] == wanted.itemsize
    if is_character(element) and dtype.itemsize > 1:
        values = "" if dtype.names else f"convert its values with {_conversion(wanted)}, or "
        raise LaunchError(
            f"{what} needs an array of {wanted}, but this one is {dtype}; "
            f"{values}pass its bytes with .view({spell(wanted)})"
        )
    if dtype.names is not None or not is_uniform:
        raise LaunchError(
            f"{what} does not have the layout of the array's dtype, {dtype}; "
            f"the right dtype is {spell(wanted)}"
        )
    _, number, count = runs[0]
    if dtype != number:
        if dtype.kind == "c" and (number.kind, count) == ("f", 2) and number.itemsize > 2:
            number = np.dtype(f"c{wanted.itemsize}")
        raise LaunchError(
            f"{what} needs an array of {number}, but this one is {dtype}; "
            f"convert it with {_conversion(number)}"
        )
    # A row of floats may also be read as several float2 or float4.
    trailing = set(itertools.accumulate(reversed(shape), operator.mul))
    divisible = len(shape) == 1 or count.bit_count() == 1
    if count not in trailing and not (divisible and shape and shape[-1] % count == 0):
        raise LaunchError(
            f"{what} needs {count} numbers for each element, as in the shape (n, {count}), "
            f"but the array's shape is {shape}"
        )


def _is_alike(dtype: DType, element: ast.Type) -> bool:
    """Tells whether a dtype can stand for a type that NumPy lacks, or whose sign is open."""
    if isinstance(element, ast.RecordType) and element.name.startswith(("__nv_bf", "__nv_fp8")):
        return dtype.kind == "u" and dtype.itemsize in (1, element.size)
    if isinstance(element, ast.RecordType) and element.name.startswith("std::complex<"):
        return dtype == np.uint8  # These are the raw bytes.
    if not isinstance(element, ast.ScalarType):
        return False
    if dtype.kind == "S":
        return is_character(element)
    either_sign = element.name == "char" or element.enumerators is not None
    return either_sign and dtype.kind in "iu" and dtype.itemsize == element.size and dtype.isnative
