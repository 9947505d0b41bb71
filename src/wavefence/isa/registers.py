"""Registers, and sets of them as integers with one bit for each 16-bit unit."""

import itertools
import re
from typing import Final

from wavefence.isa.tables import Table

# Register files.
NONE: Final = 0
SGPR: Final = 1
TTMP: Final = 2
SPECIAL: Final = 3  # vcc, exec, m0, scc and the like
AGPR: Final = 4
VGPR: Final = 5

_PREFIXES: Final = {SGPR: "sgpr", TTMP: "ttmp", AGPR: "agpr", VGPR: "vgpr"}
_ASSEMBLY_PREFIXES: Final = {SGPR: "s", TTMP: "ttmp", AGPR: "a", VGPR: "v"}
_FILE_OF_PREFIX: Final = {prefix: file for file, prefix in _PREFIXES.items()}
_FILE_SIZES: Final = {SGPR: 106, TTMP: 16, SPECIAL: 54, AGPR: 256, VGPR: 1024}
_FIRST_UNITS: Final = {NONE: 0, SGPR: 0, TTMP: 212, SPECIAL: 244, AGPR: 352, VGPR: 864}
_FIRST_VIRTUAL_UNIT: Final = 2912
_SPECIALS: Final = Table("special_registers")
_MASKS: Final = Table("register_masks")


def _span(first: int, count: int) -> int:
    return ((1 << count) - 1) << first


_WHOLE_FILES: Final = {file: _span(_FIRST_UNITS[file], 2 * size) for file, size in _FILE_SIZES.items()}
SGPR_UNITS: Final = _WHOLE_FILES[SGPR]
AGPR_UNITS: Final = _WHOLE_FILES[AGPR]
VGPR_UNITS: Final = _WHOLE_FILES[VGPR]
VECTOR_UNITS: Final = AGPR_UNITS | VGPR_UNITS
PHYSICAL_UNITS: Final = _span(0, _FIRST_VIRTUAL_UNIT)
SCALAR_UNITS: Final = PHYSICAL_UNITS & ~VECTOR_UNITS  # special registers included
_LOW_HALVES: Final = PHYSICAL_UNITS // 3


class Register:
    """A register, a tuple or a half. There is one object for each, so compare with `is`."""

    def __init__(self, name: str, file: int, first: int, count: int, allocatable: bool) -> None:
        self.name = name  # as MIR spells it, without `$`; a virtual one keeps its `%`
        self.file = file
        self.first = first  # its first unit
        self.key = first >> 1  # the number of its first 32-bit register among those of all files
        self.count = count  # how many units
        self.units = _span(first, count)
        self.allocatable = allocatable
        self.is_vector = file >= AGPR
        self.is_virtual = first >= _FIRST_VIRTUAL_UNIT

    @property
    def index(self) -> int:
        """The number of its first 32-bit register within its file."""
        return (self.first - _FIRST_UNITS[self.file]) >> 1

    def assembly_name(self) -> str:
        if self.file not in _PREFIXES or self.is_virtual:
            return re.sub("^flat_scr", "flat_scratch", self.name.replace("sgpr_null", "null"))
        prefix = _ASSEMBLY_PREFIXES[self.file]
        if self.count > 2:
            return f"{prefix}[{self.index}:{self.index + self.count // 2 - 1}]"
        half = "" if self.count == 2 else ".h" if self.first & 1 else ".l"
        return f"{prefix}{self.index}{half}"

    def __repr__(self) -> str:
        return f"<{self.name}>"


NO_REGISTER: Final = Register("noreg", NONE, 0, 0, False)
# These are filled by `setdefault`, so that threads agree on the one object for each register.
_by_name: Final[dict[str, Register]] = {"noreg": NO_REGISTER}
_by_place: Final[dict[int, Register]] = {}
_widest_specials_first: Final[list[Register]] = []
_virtual_numbers: Final[dict[str, int]] = {}
_unused_numbers: Final = itertools.count()
_virtuals: Final[dict[tuple[str, int], Register]] = {}


def file_size(file: int) -> int:
    """The most 32-bit registers that any GPU has in this file."""
    return _FILE_SIZES[file]


def _in_file(file: int, first: int, count: int) -> Register:
    key = (_FIRST_UNITS[file] + first) << 12 | count
    register = _by_place.get(key)
    if register is None:
        prefix = _PREFIXES[file]
        if count == 1:
            name = f"{prefix}{first >> 1}_{'hi' if first & 1 else 'lo'}16"
        else:
            name = "_".join([f"{prefix}{unit >> 1}" for unit in range(first, first + count, 2)])
        register = _by_place.setdefault(key, Register(name, file, _FIRST_UNITS[file] + first, count, True))
    return register


def numbered(file: int, index: int, dwords: int = 1) -> Register:
    """`dwords` registers of a numbered file from `index` on. The caller checks `file_size`."""
    return _in_file(file, 2 * index, 2 * dwords)


def half(file: int, index: int, high: bool) -> Register:
    return _in_file(file, 2 * index + int(high), 1)


def shifted(register: Register, dwords: int) -> Register:
    """The same shape further up its numbered file; no register if that is past the end."""
    first = register.first - _FIRST_UNITS[register.file] + 2 * dwords
    if first + register.count > 2 * _FILE_SIZES[register.file]:
        return NO_REGISTER
    return _in_file(register.file, first, register.count)


def _parse(name: str) -> Register | None:
    file = _FILE_OF_PREFIX.get(name[:4], NONE)
    first = name.partition("_")[0][4:]
    if not file or not (first.isascii() and first.isdigit()):
        row = _SPECIALS.find(name)
        if row is None:
            return None
        return Register(name, SPECIAL, _FIRST_UNITS[SPECIAL] + int(row[0]), int(row[1]), row[2] == "1")
    is_half = name.endswith(("_lo16", "_hi16"))
    dwords = 1 if is_half else name.count("_") + 1
    if len(first) > 4 or int(first) + dwords > _FILE_SIZES[file]:
        return None
    if is_half:
        register = half(file, int(first), name.endswith("_hi16"))
    else:
        register = numbered(file, int(first), dwords)
    return register if register.name == name else None


def find_register(name: str) -> Register | None:
    """The physical register with this MIR name, such as `vgpr0_vgpr1` or `vcc_lo`."""
    register = _by_name.get(name)
    if register is None:
        register = _parse(name)
        if register is not None:
            register = _by_name.setdefault(name, register)
    return register


def named(name: str) -> Register:
    """Like `find_register`, for a name that must exist."""
    register = find_register(name)
    if register is None:
        raise KeyError(name)
    return register


def virtual(name: str, file: int) -> Register:
    """A virtual register. It has units of its own, so it overlaps only itself."""
    register = _virtuals.get((name, file))
    if register is None:
        number = _virtual_numbers.get(name)
        if number is None:
            number = _virtual_numbers.setdefault(name, next(_unused_numbers))
        register = Register(name, file, _FIRST_VIRTUAL_UNIT + 2 * number, 2, True)
        register = _virtuals.setdefault((name, file), register)
    return register


def marker(number: int) -> int:
    """A unit that no register has, for an analysis to track something else beside registers.

    The first 24 lie among the special registers' units and keep masks short. Any others are those
    of virtual registers.
    """
    return 1 << (_FIRST_UNITS[AGPR] - 1 - number if number < 24 else _FIRST_VIRTUAL_UNIT + number)


def without(units: int, removed: int) -> int:
    """`units & ~removed`, which for long integers is several times slower, since one is negative."""
    common = units & removed
    return units ^ common if common else units


def whole_registers(units: int) -> int:
    """These units, and the other half of each register that they touch."""
    low = (units | units >> 1) & _LOW_HALVES
    return low | low << 1


def _runs_in(file: int, units: int) -> list[Register]:
    found: list[Register] = []
    bits = (units & _WHOLE_FILES[file]) >> _FIRST_UNITS[file]
    while bits:
        lowest = bits & -bits
        rest = (bits + lowest) & bits  # the carry runs through the lowest run of ones
        first, end = lowest.bit_length() - 1, (bits ^ rest).bit_length()
        bits = rest
        if first & 1:
            found.append(_in_file(file, first, 1))
            first += 1
        if end - first > 1:
            found.append(_in_file(file, first, (end - first) & ~1))
        if (end - first) & 1:
            found.append(_in_file(file, end - 1, 1))
    return found


def registers_in(units: int) -> list[Register]:
    """A set of physical units as few registers as can be, lowest first."""
    found = [register for file in (SGPR, TTMP, AGPR, VGPR) for register in _runs_in(file, units)]
    units &= _WHOLE_FILES[SPECIAL]
    if units and not _widest_specials_first:
        _widest_specials_first[:] = sorted(map(named, _SPECIALS.rows()), key=lambda each: -each.count)
    for register in _widest_specials_first if units else []:
        if register.units & units == register.units:
            found.append(register)
            units &= ~register.units
    return found


def preserved_by(mask: str) -> int | None:
    """The units that a call with this register mask leaves alone, or None if there is no such mask."""
    row = _MASKS.find(mask)
    if row is None:
        return None
    units = 0
    for name in row[0].split():
        units |= named(name).units
    return units


EXEC: Final = named("exec")
EXEC_LO: Final = named("exec_lo")
VCC: Final = named("vcc")
VCC_LO: Final = named("vcc_lo")
VCC_HI: Final = named("vcc_hi")
M0: Final = named("m0")
SCC: Final = named("scc")
MODE: Final = named("mode")
NULL: Final = named("sgpr_null")
