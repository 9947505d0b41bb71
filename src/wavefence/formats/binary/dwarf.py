"""The source lines of a code object, from its DWARF."""

import struct
from typing import Final

from wavefence.errors import LlvmError
from wavefence.formats.binary.elf import Elf, Section
from wavefence.formats.binary.layout import Layout
from wavefence.formats.debug_lines import DebugLines, Frame, known_frames
from wavefence.ir.function import Function
from wavefence.ir.instruction import Site
from wavefence.llvm.symbols import Symbolizer
from wavefence.llvm.tools import find_tool

_SECTION_HEADERS: Final = 0x28  # where the ELF header has their offset
_HEADER_SIZE: Final = 64
_ADDRESS_FIELD: Final = 16


class DwarfReader:
    """Without llvm-symbolizer, or with damaged DWARF, it knows no lines."""

    def __init__(self, file: Elf) -> None:
        self._bases: dict[Section, int] = {}
        self._known: dict[int, list[Frame]] = {}
        self._symbolizer: Symbolizer | None = None
        try:
            tool = find_tool("llvm-symbolizer")
            self._symbolizer = Symbolizer(tool, file.whole() if file.is_linked else self._placed(file))
        except LlvmError:
            self._symbolizer = None

    def _placed(self, file: Elf) -> bytes:
        """A copy in which each code section has its own address, since all start at 0 before linking."""
        content = bytearray(file.whole())
        headers: int = struct.unpack_from("<Q", content, _SECTION_HEADERS)[0]
        address = 0
        for section in file.sections:
            if section.is_code:
                self._bases[section] = address
                field = headers + section.index * _HEADER_SIZE + _ADDRESS_FIELD
                struct.pack_into("<Q", content, field, address)
                address += section.size
        return bytes(content)

    def frames(self, section: Section | None, address: int) -> list[Frame]:
        """In an object that is not linked, the address is an offset in the section."""
        if section is not None:
            address += self._bases.get(section, 0)
        if address not in self._known and self._symbolizer is not None:
            self._known[address] = known_frames(self._symbolizer.frames(address))
        return self._known.get(address, [])

    def close(self) -> None:
        if self._symbolizer is not None:
            self._symbolizer.close()
        self._symbolizer = None


class DwarfLines(DebugLines):
    def __init__(self, layout: Layout) -> None:
        self._layout = layout
        self._reader = DwarfReader(layout.file)
        self._is_ambiguous = not layout.file.is_linked and sum([s.is_code for s in layout.file.sections]) > 1

    def frames(self, site: Site, function: Function) -> list[Frame]:
        if not self._is_ambiguous:
            return self._reader.frames(None, site.address)
        region = self._layout.region_at(self._layout.addresses.get(function.name, -1))
        if region is None or (function.calls.has_callees and not _has_site(function, site)):
            return []  # a site does not say which section its address counts in
        return self._reader.frames(region.section, site.address)

    def close(self) -> None:
        self._reader.close()


def _has_site(function: Function, wanted: Site) -> bool:
    for block in function.blocks:
        for site in block.sites:
            if site.address == wanted.address and site.instruction.text == wanted.instruction.text:
                return True
    return False
