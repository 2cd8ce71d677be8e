"""Warns of code that counts in elements where a function works in bytes.

For a `float* d`, `cudaMalloc(&d, n)` allocates a quarter of the memory that n elements need, and
`cudaMemset(d, 1, size)` sets each float to 2.4e-38, not to 1.
"""

import math
import re
import struct
from collections.abc import Iterator

from nbcuda import ast
from nbcuda.ast.expressions import bare
from nbcuda.ast.types import innermost
from nbcuda.diagnostics import Diagnostic
from nbcuda.frontend.warnings.semantic_model import SemanticModel, text_of, without_implicit_casts
from nbcuda.frontend.warnings.variables import SourceVariable

_COUNT = re.compile(r"[nN]|(?i:width|height|rows|cols|n_?(um)?_?elem\w*|elements)")
_DEEPEST = 6
# Each function has the positions of its pointer and its size among the arguments.
_CALLS = {
    "cudaMallocManaged": (0, 1),
    "cudaMallocHost": (0, 1),
    "cudaMemcpyAsync": (0, 2),
    "cudaMemcpyToSymbol": (0, 2),
    "cudaMemcpyFromSymbol": (0, 2),
    "cudaMemset": (0, 2),
    "memset": (0, 2),
}
# Each function has the position of its value argument. The size in bytes follows the value.
_VALUE_PLACES = {
    **dict.fromkeys(("cudaMemset", "cudaMemsetAsync", "memset"), 1),
    **dict.fromkeys(("cudaMemset2D", "cudaMemset2DAsync"), 2),
}
# These bytes are the usual ways to get a very large number, a very negative one, or all ones.
_IDIOMS = (0x3F, 0x7F, 0x80, 0xFF)
_FLOAT_CODES = {4: "f", 8: "d"}


def missing_sizeof(model: SemanticModel) -> Iterator[Diagnostic]:
    counts = _counts(model)
    for pointer, size in _byte_counts(model):
        element = _element_of(pointer)
        if element is None or (each := element.size or 0) < 2:
            continue
        name = str(element).removeprefix("const ")
        is_uneven = isinstance(bare(size), ast.Constant) and (model.number(size) or 0) % each
        if _measures_a_pointer(size, element):
            message = (
                f"`{text_of(size)}` is the size of a pointer, not of the array that it leads to"
            )
            help = f"multiply the number of elements by `sizeof({name})`"
            yield model.warn(size, "missing-sizeof", message, help)
        elif is_uneven or _is_count(size, each, model, counts):
            count = ast.OpaqueExpression(text_of(size), operator=getattr(bare(size), "op", None))
            mended = ast.unparse(ast.BinaryOp(count, "*", ast.SizeOf(element.parse(name))))
            yield model.warn(
                size,
                "missing-sizeof",
                f"`{text_of(size)}` counts elements, but the size is in bytes, "
                f"and each {name} has {element.size}",
                f"write `{mended}`",
                mended,
            )


def _measures_a_pointer(size: ast.Expression, element: ast.Type) -> bool:
    match bare(size):
        case ast.SizeOf(ast.Name(type=ast.PointerType(ast.ScalarType(name)))):
            return name == getattr(element, "name", None)
    return False


def _byte_counts(model: SemanticModel) -> Iterator[tuple[ast.Expression, ast.Expression]]:
    yield from ((node.ptr, node.size) for node in model.all(ast.CudaMalloc))
    for copy in model.all(ast.CudaMemcpy):
        if _element_of(copy.dst) and getattr(_element_of(copy.src), "size", 0) != 1:
            yield copy.dst, copy.size
    for call in model.all(ast.Call):
        name = getattr(call.function, "name", "")
        if name in _CALLS and len(call.args) > _CALLS[name][1]:
            pointer, size = (call.args[place] for place in _CALLS[name])
            # A symbol that is a pointer is itself what gets copied.
            if name == "cudaMemcpyToSymbol" and isinstance(bare(pointer).type, ast.PointerType):
                continue
            yield getattr(bare(pointer), "operand", pointer) if "Malloc" in name else pointer, size
        elif name == "malloc" and isinstance(cast := next(model.ancestors(call)), ast.Cast):
            yield from ((cast, size) for size in call.args[:1])


def _element_of(pointer: ast.Expression) -> ast.Type | None:
    while isinstance(pointer, ast.Cast) and str(pointer.type) in ("void*", "const void*"):
        pointer = pointer.value
    match pointer.type:
        case ast.PointerType(element) | ast.ArrayType(element):
            return element
    return None


def _is_name(node: ast.Expression) -> bool:
    return isinstance(bare(node), ast.Name | ast.Macro)


def _key(node: ast.Expression, model: SemanticModel) -> SourceVariable | str:
    """Identifies a size by its variable: one function's `size` may be elements, another's bytes."""
    return model.variable(bare(node)) or text_of(node)


def _counts(model: SemanticModel) -> set[SourceVariable | str]:
    """Returns the names that the source multiplies by a sizeof, or gives as an array's length."""
    counts = set()
    for size in model.all(ast.SizeOf):
        parent = next(model.ancestors(size))
        if isinstance(parent, ast.BinaryOp) and parent.op == "*":
            counts |= {_key(side, model) for side in (parent.left, parent.right) if _is_name(side)}
    for node in model.all(ast.VarDecl):
        if isinstance(node.type, ast.ArrayType) and (node.type.element.size or 0) > 1:
            counts.update(re.findall(r"\[([^\W\d]\w*)\]", str(node.type)))
    return counts


def _is_count(
    size: ast.Expression,
    each: int,
    model: SemanticModel,
    counts: set[SourceVariable | str],
    depth: int = 0,
) -> bool:
    """Tells whether a size names a number of elements of `each` bytes, or is made of such names."""

    def is_count(part: ast.Expression) -> bool:
        return depth < _DEEPEST and _is_count(part, each, model, counts, depth + 1)

    def is_small(part: ast.Expression) -> bool:
        return isinstance(bare(part), ast.Constant) and 0 < (model.number(part) or 0) < each

    match node := bare(size):
        case ast.Macro(name, None):
            is_named = name in counts or bool(_COUNT.fullmatch(name))
            return is_named and not model.macro_has(name, "sizeof")
        case ast.Name(name) if variable := model.variable(node):
            if variable.is_stepped or any(_may_be_bytes(v, model) for v in variable.values):
                return False
            is_length = variable.declaration.type.const and name in counts
            if is_length or variable in counts or _COUNT.fullmatch(name):
                return True
            return model.origin(node) is not node and is_count(variable.values[0])
        case ast.Name(name):
            return name in counts or bool(_COUNT.fullmatch(name))
        case ast.BinaryOp(left, "*" | "+" | "-", right):
            sides = [side for side in (left, right) if not is_small(side)]
            return bool(sides) and all(map(is_count, sides))
    return False


def _may_be_bytes(value: ast.Expression, model: SemanticModel) -> bool:
    """Tells whether a value has a sizeof, or scales a name as `n * 4` does."""
    for node in ast.walk(model.origin(value)):
        match node:
            case ast.SizeOf():
                return True
            case ast.BinaryOp(left, "*", right) if _is_name(left) != _is_name(right):
                if {model.number(left), model.number(right)} & {4, 8}:
                    return True
    return False


def wrong_fill_values(model: SemanticModel) -> Iterator[Diagnostic]:
    """Reports a `cudaMemset` or `memset` whose value is meant for each element, not each byte."""
    for call in model.all(ast.Call):
        name = getattr(call.function, "name", "").removeprefix("std::")
        if name not in _VALUE_PLACES or len(call.args) < _VALUE_PLACES[name] + 2:
            continue
        value, size = call.args[_VALUE_PLACES[name] :][:2]
        pointee = _element_of(call.args[0])
        element = pointee and innermost(pointee)
        if bare(size) == ast.Constant(0) and model.number(value) != 0:
            message = f"this {name} sets 0 bytes"
            yield model.warn(call, "memset-value", message, "the value comes before the size")
        elif element and (element.size or 0) > 1 and model.number(size) != 1:
            yield from _check_value(name, value, element, model)


def _check_value(
    name: str, value: ast.Expression, element: ast.Type, model: SemanticModel
) -> Iterator[Diagnostic]:
    number, given = _constant(value, model), without_implicit_casts(value)
    is_float = getattr(given.type, "kind", None) == "float"
    result = _filled_with(number, element)
    if number == 0 or not (is_float or _is_meant_for_elements(value, element, model)):
        return
    if number == -1 and not is_float and not isinstance(element, ast.ScalarType):
        return  # This is the usual way to set a struct's integers to -1.
    modulus = 1 << 8 * (element.size or 0)
    if isinstance(result, int) and number is not None and (result - number) % modulus == 0:
        return  # Each byte of the number is the same, as in -1 or 0x3f3f3f3f.
    outcome = f"cannot set each {element} to `{text_of(value)}`"
    if result is not None:
        shown = f"{result:.2g}" if isinstance(result, float) else result
        outcome = f"each {element} becomes {shown}, not {text_of(value)}"
    way = "a loop, or with std::fill" if name == "memset" else "a kernel, or copy it from the host"
    yield model.warn(
        value,
        "memset-value",
        f"{name} sets bytes, so {'it ' * (result is None)}{outcome}",
        f"use it for zeros; fill an array with any other value in {way}",
    )


def _is_meant_for_elements(value: ast.Expression, element: ast.Type, model: SemanticModel) -> bool:
    """Tells whether an integer reads as a number, and not as a pattern of bits."""
    number, origin = _constant(value, model), model.origin(value)
    if number is None or number in _IDIOMS or not _holds_wide_numbers(element):
        return False
    if isinstance(origin, ast.Macro):
        is_pattern = model.macro_has(origin.name, r"0[xXbB]|'")
    else:
        is_pattern = text_of(origin).lower().startswith(("0x", "0b", "'", "true"))
    return not is_pattern or not -128 <= number <= 255


def _holds_wide_numbers(type: ast.Type) -> bool:
    """Tells whether a type is a number of several bytes, or a struct of those, such as `float4`."""
    if isinstance(type, ast.RecordType) and type.fields:
        return all(_holds_wide_numbers(field.type) for field in type.fields)
    return isinstance(type, ast.ScalarType) and (type.size or 0) > 1


def _constant(node: ast.Expression, model: SemanticModel) -> int | float | None:
    """Evaluates a constant as `SemanticModel.number` does, but allows negatives and fractions."""
    node, sign = model.origin(node), 1
    if isinstance(node, ast.UnaryOp) and node.op == "-":
        node, sign = model.origin(node.operand), -1
    value = node.value if isinstance(node, ast.Constant | ast.Macro) else model.number(node)
    return sign * value if isinstance(value, int | float) else None


def _filled_with(number: int | float | None, element: ast.Type) -> int | float | None:
    """Returns the value of an element whose every byte is the number's lowest, if it is certain."""
    if number is None or not isinstance(element, ast.ScalarType) or not element.size:
        return None
    if isinstance(number, float) and not (math.isfinite(number) and abs(number) < 2**31):
        return None  # C++ leaves the conversion of such a float to an int undefined.
    data = bytes([int(number) % 256]) * element.size
    if element.kind != "float":
        return int.from_bytes(data, "little", signed=element.kind == "signed")
    format = _FLOAT_CODES.get(element.size)
    return float(struct.unpack(format, data)[0]) if format else None
