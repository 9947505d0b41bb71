"""The rows of the DWARF line table that llvm-mc writes for a shadow copy.

pyelftools takes longer over one than LLVM takes to assemble the file, and only a few of DWARF's
opcodes occur here. Source: DWARF 4, "Line Number Information".
"""

import struct
from typing import Final

from wavefence.formats.binary.elf import Elf

_EXTENDED: Final = 0
_COPY: Final = 1
_ADVANCE_ADDRESS: Final = 2
_ADVANCE_LINE: Final = 3
_ADD_CONSTANT: Final = 8
_END_SEQUENCE: Final = 1
_SET_ADDRESS: Final = 2
_SET_DISCRIMINATOR: Final = 4


class Row:
    def __init__(self, section: str, address: int, line: int, discriminator: int) -> None:
        self.section = section
        self.address = address
        self.line = line
        self.discriminator = discriminator


class _Program:
    def __init__(self, content: bytes, sections: dict[int, tuple[str, int]]) -> None:
        self.rows: list[Row] = []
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
        self._row = Row("", 0, 1, 0)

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
        self._row = Row(row.section, row.address, row.line, 0)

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
            self._row = Row("", 0, 1, 0)
        elif code == _SET_ADDRESS:
            self._row.section, addend = self._sections.get(self._at, ("", 0))
            self._row.address = addend + int.from_bytes(self._content[self._at : end], "little")
        elif code == _SET_DISCRIMINATOR:
            self._row.discriminator = self._number()
        self._at = end


def read_rows(file: Elf) -> list[Row]:
    """Each section's rows are together, in the order that they were written."""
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
    program = _Program(file.bytes_of(table), sections)
    program.run()
    return program.rows
