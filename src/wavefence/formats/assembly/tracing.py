"""Which statement made each byte, and in which calls, from the line table of an instrumented source.

Source: DWARF 4, "Line Number Information".
"""

import struct
from bisect import bisect_right
from typing import Final

from wavefence.formats.assembly import instrumented
from wavefence.formats.assembly.directives import ALIGNMENTS, REPEATS
from wavefence.formats.assembly.source import Statement
from wavefence.formats.binary.elf import Elf
from wavefence.formats.listing.linear import SourceOrigin
from wavefence.ir.instruction import NO_ADDRESS, Site

_EXTENDED: Final = 0
_COPY: Final = 1
_ADVANCE_ADDRESS: Final = 2
_ADVANCE_LINE: Final = 3
_ADD_CONSTANT: Final = 8
_END_SEQUENCE: Final = 1
_SET_ADDRESS: Final = 2
_SET_DISCRIMINATOR: Final = 4

_MNEMONICS: Final = ("s_", "v_", "ds_", "buffer_", "tbuffer_", "flat_", "global_", "scratch_", "image_")


class LineRow:
    def __init__(self, section: str, address: int, line: int, discriminator: int) -> None:
        self.section = section
        self.address = address
        self.line = line
        self.discriminator = discriminator


class _LineProgram:
    """Runs a DWARF line program, as far as llvm-mc writes one. pyelftools is several times slower."""

    def __init__(self, content: bytes, sections: dict[int, tuple[str, int]]) -> None:
        self.rows: list[LineRow] = []
        self._content = content
        self._sections = sections  # what each relocated address is in, and how far in
        length, _, header_length, step, _, _, line_base, line_range, first_special = struct.unpack_from(
            "<IHIBBBbBB", content
        )
        self._at: int = 10 + header_length
        self._end: int = 4 + length
        self._step: int = step
        self._line_base: int = line_base
        self._line_range: int = line_range
        self._first_special: int = first_special
        self._row = LineRow("", 0, 1, 0)

    def _number(self, is_signed: bool = False) -> int:
        value = shift = 0
        while True:
            byte = self._content[self._at]
            self._at += 1
            value |= (byte & 127) << shift
            shift += 7
            if byte < 128:
                return value - (1 << shift) if is_signed and byte & 64 else value

    def _emit(self) -> None:
        row = self._row
        self.rows.append(row)
        self._row = LineRow(row.section, row.address, row.line, 0)

    def run(self) -> None:
        while self._at < self._end:
            code = self._content[self._at]
            self._at += 1
            if code >= self._first_special:
                self._row.address += self._step * ((code - self._first_special) // self._line_range)
                self._row.line += self._line_base + (code - self._first_special) % self._line_range
                self._emit()
            elif code == _EXTENDED:
                self._run_extended()
            elif code == _COPY:
                self._emit()
            elif code == _ADVANCE_ADDRESS:
                self._row.address += self._step * self._number()
            elif code == _ADVANCE_LINE:
                self._row.line += self._number(is_signed=True)
            elif code == _ADD_CONSTANT:
                self._row.address += self._step * ((255 - self._first_special) // self._line_range)
            else:
                for _ in range(self._content[15 + code]):  # the header says how many operands it has
                    self._number()

    def _run_extended(self) -> None:
        length = self._number()
        code, end = self._content[self._at], self._at + length
        self._at += 1
        if code == _END_SEQUENCE:
            self._row = LineRow("", 0, 1, 0)
        elif code == _SET_ADDRESS:
            self._row.section, addend = self._sections.get(self._at, ("", 0))
            self._row.address = addend + int.from_bytes(self._content[self._at : end], "little")
        elif code == _SET_DISCRIMINATOR:
            self._row.discriminator = self._number()
        self._at = end


def _read_rows(file: Elf) -> list[LineRow]:
    """The rows of the line table, grouped by section and in the order that they were written."""
    table = file.named(".debug_line")
    if table is None:
        return []
    sections = {
        offset: (
            each.symbol.section.name if each.symbol.section else "",
            each.symbol.offset + (each.addend or 0),
        )
        for offset, each in file.relocations(file.symbols(), [table])[table.index].items()
    }
    program = _LineProgram(file.bytes_of(table), sections)
    program.run()
    return program.rows


class Execution:
    """One time that the assembler ran a statement. Those of a macro run once for each call."""

    def __init__(self, statement: Statement, caller: "Execution | None") -> None:
        self.statement = statement
        self.caller = caller  # the macro call, repeat or `.include` that it runs in
        self.first_label: dict[str, int] = {}  # by section: the offset of the first label inside it

    def chain(self) -> "list[Execution]":
        """This execution, then its callers from the inside out."""
        runs = [self]
        while runs[-1].caller is not None:
            runs.append(runs[-1].caller)
        return runs


class Emission(SourceOrigin):
    """The origin of the one instruction at some offset in a section."""

    def __init__(self, run: Execution, section: str, offset: int, calls: list[tuple[str, int]]) -> None:
        super().__init__(run.statement.source.name, calls, run.statement.directive != "")
        self.is_shared = run.caller is not None or run.statement.directive != ""
        self.run = run
        self.section = section
        self.offset = offset


class Trace:
    """For each offset in each section, the execution of a statement that made the bytes there."""

    def __init__(self, file: Elf, statements: dict[int, Statement]) -> None:
        self._offsets: dict[str, list[int]] = {}
        self._runs: dict[str, list[Execution]] = {}
        self._calls: dict[Execution | None, list[tuple[str, int]]] = {None: []}
        latest: dict[str, Execution] = {}
        caller: Execution | None = None
        # The discriminator counts events, and each event comes before the statements that share its count.
        for row in sorted(
            _read_rows(file), key=lambda row: 2 * row.discriminator + int(row.line > instrumented.LEAVE)
        ):
            if row.line == instrumented.ENTER:
                caller = latest.get(row.section, caller)
            elif row.line == instrumented.LEAVE:
                caller = caller.caller if caller else None
            elif row.line == instrumented.LABEL:
                for each in caller.chain() if caller else []:
                    each.first_label.setdefault(row.section, row.address)
            elif row.line in statements:
                run = latest[row.section] = Execution(statements[row.line], caller)
                self._offsets.setdefault(row.section, []).append(row.address)
                self._runs.setdefault(row.section, []).append(run)

    def run_at(self, section: str, offset: int) -> Execution | None:
        index = bisect_right(self._offsets.get(section, []), offset) - 1
        return self._runs[section][index] if index >= 0 else None

    def first_instruction(self, section: str, macros: set[str]) -> Statement | None:
        for run in self._runs.get(section, []):
            word = run.statement.split()[0]
            if word.lower().startswith(_MNEMONICS) and word not in macros:
                return run.statement
        return None

    def run_before(self, section: str, offset: int) -> Execution | None:
        """The last execution before this offset that is not an alignment."""
        run = self.run_at(section, offset - 1)
        while run is not None and run.statement.directive in ALIGNMENTS:
            offsets = self._offsets[section]
            offset = offsets[bisect_right(offsets, offset - 1) - 1]
            run = self.run_at(section, offset - 1)
        return run

    def locate(self, site: Site, section: str) -> None:
        """Replaces a site's address by its line and its origin in the source."""
        run = self.run_at(section, site.address)
        if run is not None:
            site.line = run.statement.line
            site.origin = Emission(run, section, site.address, self._calls_of(run.caller))
        site.address = NO_ADDRESS

    def _calls_of(self, caller: Execution | None) -> list[tuple[str, int]]:
        calls = self._calls.get(caller)
        if calls is None:
            chain = caller.chain() if caller else []
            calls = self._calls[caller] = [
                (run.statement.source.name, run.statement.line)
                for run in chain
                if run.statement.directive not in REPEATS
            ]
        return calls
