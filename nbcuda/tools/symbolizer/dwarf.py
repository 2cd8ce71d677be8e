"""Reads the local variables and the inlined calls from the DWARF data of a `-G` build."""

import inspect
import io
import math
import re
from collections import defaultdict
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from typing import Any

from nbcuda.engine.ptx import Location

_SECTION = r"\.section\s+\.debug_{}\s*\{{([^}}]*)\}}"
_DATA = re.compile(r"\.b(8|16|32|64)\s+(\S+)")
# With a number, this prefix names the array that holds all of a function's variables.
DEPOT = "__local_depot"
_IS_DEPOT = 0xDE << 56  # This tag and the depot's number stand in for a depot's address.
_LABEL = "$L__tmp"  # With a number, this prefix labels the start or end of a range of code.
_IS_LABEL = 0x1A << 56
_DW_OP_ADDR, _DW_OP_PLUS_UCONST = 0x03, 0x23


@dataclass(frozen=True)
class LocalVariable:
    name: str
    offset: int
    size: int
    shape: tuple[int, ...]  # The shape is empty unless the variable is an array.


@dataclass(frozen=True)
class InlinedCall:
    """The code up to the label `end` is the body of a function that was called at `place`."""

    place: Location
    end: str


@dataclass(frozen=True)
class DebugInfo:
    locals_by_depot: defaultdict[str, list[LocalVariable]]
    # Calls that start at one label are listed from the outermost.
    calls_by_label: defaultdict[str, list[InlinedCall]]


def read_debug_info(text: str, files: Collection[int]) -> DebugInfo:
    """Reads what is declared or called in `files`. PTX joined from several units gives nothing."""
    found = DebugInfo(defaultdict(list), defaultdict(list))
    for entry in entries_of(text):
        if entry.tag == "DW_TAG_inlined_subroutine" and value_of(entry, "call_file") in files:
            start, end = labels_of(entry)
            caller = Location(value_of(entry, "call_file"), value_of(entry, "call_line"), 0)
            if start and end:
                found.calls_by_label[start].append(InlinedCall(caller, end))
        elif place := depot_location(entry):
            entry = follow(entry, "abstract_origin") or entry
            size, shape = _measure(entry)
            if size and value_of(entry, "decl_file") in files and (name := value_of(entry, "name")):
                local = LocalVariable(name.decode(errors="replace"), place[1], size, shape)
                found.locals_by_depot[place[0]].append(local)
    return found


def labels_of(entry: Any) -> tuple[str | None, str | None]:
    """Returns the labels at which the code of a scope or of an inlined call starts and ends."""
    return _label(value_of(entry, "low_pc")), _label(value_of(entry, "high_pc"))


def _label(address: int | None) -> str | None:
    if address and address >> 56 == _IS_LABEL >> 56:
        return f"{_LABEL}{address - _IS_LABEL}"
    return None


def entries_of(text: str) -> Iterator[Any]:
    """Yields the DWARF entries of one unit's PTX, as pyelftools reads them."""
    from elftools.dwarf.dwarfinfo import DebugSectionDescriptor, DwarfConfig, DWARFInfo

    info, abbreviations = (re.findall(_SECTION.format(name), text) for name in ("info", "abbrev"))
    if len(info) != 1:
        return
    sections: Any = dict.fromkeys(inspect.signature(DWARFInfo).parameters)
    sections["config"] = DwarfConfig(True, "x64", 8)
    for name, data in (("info", _assemble(info[0])), ("abbrev", _assemble(abbreviations[0]))):
        descriptor = DebugSectionDescriptor(io.BytesIO(data), name, 0, len(data), 0)
        sections[f"debug_{name}_sec"] = descriptor
    for unit in DWARFInfo(**sections).iter_CUs():
        yield from unit.iter_DIEs()


def _assemble(section: str) -> bytes:
    def number(word: str) -> int:
        if word.startswith(DEPOT):
            return _IS_DEPOT | int(word.removeprefix(DEPOT))
        if word.startswith(_LABEL) and word.removeprefix(_LABEL).isdigit():
            return _IS_LABEL | int(word.removeprefix(_LABEL))
        return int(word) if word.removeprefix("-").isdigit() else 0

    return b"".join(
        (number(word) % 2 ** int(bits)).to_bytes(int(bits) // 8, "little")
        for bits, words in _DATA.findall(section)
        for word in words.split(",")
    )


def value_of(entry: Any, name: str) -> Any:
    """Returns the value of an entry's `DW_AT_` attribute, or None if the entry lacks it."""
    return getattr(entry.attributes.get(f"DW_AT_{name}"), "value", None)


def follow(entry: Any, name: str) -> Any:
    """Returns the entry that a `DW_AT_` attribute refers to, or None if there is no attribute."""
    full_name = f"DW_AT_{name}"
    return entry.get_DIE_from_attribute(full_name) if full_name in entry.attributes else None


def depot_location(entry: Any) -> tuple[str, int] | None:
    """Returns the depot that holds a variable, and the variable's offset in that depot."""
    code = value_of(entry, "location")
    if not isinstance(code, list) or code[:1] + code[9:10] != [_DW_OP_ADDR, _DW_OP_PLUS_UCONST]:
        return None
    address, digits = int.from_bytes(bytes(code[1:9]), "little"), code[10:]
    if address & _IS_DEPOT != _IS_DEPOT or any(digit < 128 for digit in digits[:-1]):
        return None
    offset = sum((digit & 127) << 7 * n for n, digit in enumerate(digits))
    return f"{DEPOT}{address - _IS_DEPOT}", offset


def _measure(entry: Any) -> tuple[int, tuple[int, ...]]:
    """Returns a variable's size, or 0 if that is not known, and its dimensions."""
    shape: list[int] = []
    while entry := follow(entry, "type"):
        if entry.tag == "DW_TAG_array_type":
            for side in entry.iter_children():
                last = value_of(side, "upper_bound")
                shape.append((value_of(side, "count") or 0) if last is None else last + 1)
        elif entry.tag in ("DW_TAG_pointer_type", "DW_TAG_reference_type"):
            return 8 * math.prod(shape), tuple(shape)
        elif size := value_of(entry, "byte_size"):
            return size * math.prod(shape), tuple(shape)
    return 0, ()
