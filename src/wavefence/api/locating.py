"""From `FILE:LINE` or `FILE:0xADDRESS` to the instructions that are there."""

import os
import re
from collections.abc import Iterator
from functools import cache
from typing import NamedTuple

from wavefence.errors import InputError, UncheckedError, UsageError
from wavefence.formats.load import Unit, open_unit, required_units
from wavefence.formats.program import Program, ReadOptions
from wavefence.ir.function import Block, Function, Gap
from wavefence.ir.instruction import Site


class Occurrence(NamedTuple):
    program: Program
    function: Function
    block: Block
    position: int


class _Search:
    """Goes through programs, and keeps in mind whether it saw all of their code."""

    def __init__(self) -> None:
        self._gaps: list[Gap] = []

    def occurrences(self, program: Program) -> Iterator[tuple[Site, Occurrence]]:
        for function in program.functions():
            self._gaps += function.gaps
            for block in function.blocks:
                for position, site in enumerate(block.sites):
                    yield site, Occurrence(program, function, block, position)
        self._gaps += program.gaps

    def failure(self, where: str, file: str, line: int = 0) -> InputError:
        if self._gaps:
            return UncheckedError(
                f"no instruction that was understood {where}: {self._gaps[0].reason}", file, line
            )
        return InputError(f"no instruction that can be reached {where}", file, line)


def _at_line(program: Program, file: str, line: int) -> list[Occurrence]:
    """A macro's call stands for its first instruction, and a label or comment for the next one."""
    real_path = cache(os.path.realpath)
    written: dict[int, list[Occurrence]] = {}
    called: dict[int, list[Occurrence]] = {}
    search = _Search()
    for site, occurrence in search.occurrences(program):
        if real_path(site.origin.file if site.origin else program.name) == real_path(file):
            written.setdefault(site.line, []).append(occurrence)
        for caller, call in site.origin.expanded_from if site.origin else []:
            if real_path(caller) == real_path(file):
                called.setdefault(call, [occurrence])
    by_line = called | written
    nearest = min((each for each in by_line if each >= line), default=0)
    if not nearest:
        raise search.failure("is at or after this line", file, line)
    return by_line[nearest]


def _at_address(units: list[Unit], options: ReadOptions, address: int) -> list[Occurrence]:
    found: list[Occurrence] = []
    search = _Search()
    for unit in units:
        program = open_unit(unit, options)
        if len(units) == 1 or options.mcpu in ("", program.gpu):
            found += [each for site, each in search.occurrences(program) if site.address == address]
    if not found:
        raise search.failure(f"starts at {address:#x}", units[0].path)
    return found


class Spot:
    """FILE may be a code object in a container, as `check` names it, or a file that `includer` includes."""

    def __init__(self, text: str, includer: str | None) -> None:
        parts = re.fullmatch(r"(.+):(?:0[xX]([0-9a-fA-F]+)|0*([1-9][0-9]{0,17})):?", text, re.DOTALL)
        if parts is None:
            raise UsageError(f"expected FILE:LINE or FILE:0xADDRESS, not '{text}'")
        self._name = includer or parts[1]
        self._included = parts[1] if includer else None
        self._is_address = parts[2] is not None
        self._number = int(parts[2], 16) if self._is_address else int(parts[3])
        is_member = self._name.endswith(")") and not os.path.exists(self._name)
        self.path = self._name.rpartition("(")[0] if is_member else self._name

    def occurrences(self, options: ReadOptions) -> list[Occurrence]:
        """A line of a macro or a subroutine has several, and so may an address in a library."""
        units = [unit for unit in required_units(self.path) if self._name in (self.path, unit.name)]
        if not units:
            raise InputError("there is no such code object", self._name)
        if units[0].handle is None:
            if self._is_address:
                raise InputError("a source file takes a line, not an address", units[0].path)
            program = open_unit(units[0], options)
            return _at_line(program, self._included or program.name, self._number)
        if not self._is_address:
            raise InputError("a binary takes an address, as in 0x100", units[0].path)
        return _at_address(units, options, self._number)
