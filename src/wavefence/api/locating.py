"""From `FILE:LINE` or `FILE:0xADDRESS` to the instructions that are there."""

import os
import re
from collections.abc import Iterator
from typing import NamedTuple

from wavefence.code.function import Block, Function
from wavefence.code.instruction import Site
from wavefence.errors import InputError, UsageError
from wavefence.formats.load import Unit, open_unit, required_units
from wavefence.formats.program import Program, ReadOptions


class Occurrence(NamedTuple):
    program: Program
    function: Function
    block: Block
    position: int


def _occurrences(program: Program) -> Iterator[tuple[Site, Occurrence]]:
    for function in program.functions():
        for block in function.blocks:
            for position, site in enumerate(block.sites):
                yield site, Occurrence(program, function, block, position)


def _calls_from(site: Site, program: Program) -> list[int]:
    """The lines of the named file whose macros or includes led to it."""
    return [line for file, line in site.origin.expanded_from if file == program.name] if site.origin else []


def _at_line(program: Program, line: int) -> list[Occurrence]:
    """A macro's call stands for its first instruction, and a label or comment for the next one."""
    written: dict[int, list[Occurrence]] = {}
    called: dict[int, list[Occurrence]] = {}
    for site, occurrence in _occurrences(program):
        if site.line >= line and (site.origin is None or site.origin.file == program.name):
            written.setdefault(site.line, []).append(occurrence)
        for call in _calls_from(site, program):
            called.setdefault(call, [occurrence])
    by_line = called | written
    nearest = min((each for each in by_line if each >= line), default=0)
    if not nearest:
        raise InputError("no instruction that can be reached is at or after this line", program.name, line)
    return by_line[nearest]


def _at_address(units: list[Unit], options: ReadOptions, address: int) -> list[Occurrence]:
    found: list[Occurrence] = []
    for unit in units:
        program = open_unit(unit, options)
        if len(units) == 1 or options.mcpu in ("", program.gpu):
            found += [occurrence for site, occurrence in _occurrences(program) if site.address == address]
    if not found:
        raise InputError(f"no instruction that can be reached starts at {address:#x}", units[0].path)
    return found


class Spot:
    """In a container, FILE may also be a code object as `check` names it."""

    def __init__(self, text: str) -> None:
        parts = re.fullmatch(r"(.+):(?:0[xX]([0-9a-fA-F]+)|0*([1-9][0-9]{0,17})):?", text, re.DOTALL)
        if parts is None:
            raise UsageError(f"expected FILE:LINE or FILE:0xADDRESS, not '{text}'")
        self._name = parts[1]
        self._is_address = parts[2] is not None
        self._number = int(parts[2], 16) if self._is_address else int(parts[3])
        is_member = self._name.endswith(")") and not os.path.exists(self._name)
        self.path = self._name.rpartition("(")[0] if is_member else self._name

    def occurrences(self, options: ReadOptions) -> list[Occurrence]:
        """A line of a macro or a subroutine has several, and so may an address in a library."""
        units = [unit for unit in required_units(self.path) if self._name in (self.path, unit.name)]
        if not units:
            raise InputError("there is no such code object", self._name)
        if self._is_address != (units[0].handle is not None):
            needed = (
                "a source file takes a line" if self._is_address else "a binary takes an address, as in 0x100"
            )
            raise InputError(needed, units[0].path)
        if self._is_address:
            return _at_address(units, options, self._number)
        return _at_line(open_unit(units[0], options), self._number)
