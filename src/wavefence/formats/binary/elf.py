"""The parts of an ELF file that we need, with every offset checked against the file's size.

pyelftools reads the file's header. Its `ELFFile` builds its parsers anew for each file, which takes longer
than reading a kernel, so one set is shared here; and the tables are unpacked in bulk.
"""

import struct
from functools import cache
from typing import Any, Final

from wavefence.errors import InputError
from wavefence.formats.binary.sources import ByteSource, Window

_LITTLE_ENDIAN_64: Final = b"\2\1"
_AMDGPU: Final = 224
_HEADER_SIZE: Final = 64  # of the file's header, and of a section's
_EXECUTABLE: Final = 4
_EXTENDED_INDEX: Final = 0xFFFF
_FIRST_RESERVED_INDEX: Final = 0xFF00
_SYMBOL: Final = "<IBBHQQ"
_SECTION_HEADER: Final = "<IIQQQQII16x"
_MAX_SHARING: Final = 64
_R_AMDGPU_ABS64: Final = 3
_R_AMDGPU_RELATIVE64: Final = 13
_NOTE_HEADER_SIZE: Final = 12

# Types of section.
_NULL: Final = 0
_SYMTAB: Final = 2
_RELA: Final = 4
_NOTE: Final = 7
_NOBITS: Final = 8
_REL: Final = 9
_DYNSYM: Final = 11
_SYMTAB_SHNDX: Final = 18

# Types of symbol.
UNTYPED: Final = 0
OBJECT: Final = 1
FUNCTION: Final = 2
SECTION: Final = 3
HSA_KERNEL: Final = 10  # code object version 2


@cache
def _structures() -> Any:
    from elftools.elf.structs import ELFStructs

    structures: Any = ELFStructs(little_endian=True, elfclass=64)
    structures.create_basic_structs()
    structures.create_advanced_structs()
    return structures


def is_elf64(source: ByteSource) -> bool:
    """Whether it is 64-bit and little-endian, as all AMD GPU code and its hosts are."""
    return source.read(0, 6, "the ELF header")[4:] == _LITTLE_ENDIAN_64


def is_for_gpu(source: ByteSource) -> bool:
    return int.from_bytes(source.read(18, 2, "the ELF header"), "little") == _AMDGPU


class _Names:
    """A string table. The total length of its names is limited, as overlapping ones could fill memory."""

    def __init__(self, content: bytes) -> None:
        self._content = content
        self._budget = _MAX_SHARING * len(content) + (1 << 20)

    def at(self, offset: int) -> str:
        end = self._content.find(b"\0", offset)
        self._budget -= end - offset
        if end < 0 or self._budget < 0:
            raise InputError("corrupt ELF file: its names do not fit their string table")
        return self._content[offset:end].decode("utf-8", "replace")


class Section:
    def __init__(self, index: int, header: tuple[int, ...]) -> None:
        self.index = index
        self.name = ""
        self.name_offset, self.type, flags, self.address, self.offset, size, self.link, self.info = header
        self.size = 0 if self.type in (_NOBITS, _NULL) else size
        self.is_code = flags & _EXECUTABLE != 0 and self.size > 0


class Symbol:
    def __init__(self, name: str, info: int, section: Section | None, offset: int, size: int) -> None:
        self.name = name
        self.type = info & 15
        self.is_global = info >> 4 != 0
        self.section = section  # none if it is undefined or absolute
        self.offset = offset  # within that section
        self.size = size


class Relocation:
    def __init__(self, kind: int, symbol: Symbol, addend: int | None) -> None:
        self.kind = kind
        self.symbol = symbol
        self.addend = addend  # none if the place itself holds it


class Elf:
    def __init__(self, source: ByteSource) -> None:
        self._source = source
        header = _structures().Elf_Ehdr.parse(source.read(0, _HEADER_SIZE, "the ELF header"))
        self.os_abi = source.fetch(7, 1)[0]
        self.abi_version: int = header.e_ident.EI_ABIVERSION
        self.flags: int = header.e_flags
        self.is_linked: bool = header.e_type != "ET_REL"
        if not header.e_shoff:
            raise InputError("this ELF file has no section headers, so its code cannot be found")
        if header.e_shentsize != _HEADER_SIZE:
            raise InputError(f"corrupt ELF file: its section headers are {header.e_shentsize} bytes each")
        # Numbers too large for the file's header are in that of section 0.
        *_, size, link, _ = self._section_headers(header.e_shoff, 1)[0]
        headers = self._section_headers(header.e_shoff, header.e_shnum or size)
        self.sections = [Section(index, each) for index, each in enumerate(headers)]
        names_index = link if header.e_shstrndx == _EXTENDED_INDEX else header.e_shstrndx
        names = _Names(self.bytes_of(self._section(names_index)))
        for section in self.sections:
            section.name = names.at(section.name_offset)
            if section.size:
                source.require(section.offset, section.size, f"section {section.index}")

    def _section_headers(self, offset: int, count: int) -> list[tuple[int, ...]]:
        content = self._source.read(offset, count * _HEADER_SIZE, "the section headers")
        return list(struct.iter_unpack(_SECTION_HEADER, content))

    def _section(self, index: int) -> Section:
        if index >= len(self.sections):
            raise InputError(f"corrupt ELF file: it refers to section {index}, but has {len(self.sections)}")
        return self.sections[index]

    def whole(self) -> bytes:
        return self._source.fetch(0, self._source.size)

    def content(self, section: Section) -> ByteSource:
        return Window(
            self._source, section.offset if section.size else 0, section.size, f"section {section.index}"
        )

    def bytes_of(self, section: Section) -> bytes:
        return self.content(section).fetch(0, section.size)

    def _records(self, section: Section, layout: str) -> list[tuple[Any, ...]]:
        if section.size % struct.calcsize(layout):
            raise InputError(f"corrupt ELF file: section {section.index} does not hold whole entries")
        return list(struct.iter_unpack(layout, self.bytes_of(section)))

    def named(self, name: str) -> Section | None:
        """The first section of this name that has any content."""
        return next((section for section in self.sections if section.name == name and section.size), None)

    def _of_type(self, *types: int) -> list[Section]:
        return [section for section in self.sections if section.type in types]

    def notes(self, owner: bytes, kind: int) -> list[bytes]:
        """The content of each note with this owner and type. A note that is cut off comes back short."""
        found: list[bytes] = []
        sections = self._of_type(_NOTE)
        if sum([section.size for section in sections]) > self._source.size:
            raise InputError("corrupt ELF file: its notes overlap")
        for section in sections:
            content, at = self.bytes_of(section), 0
            while at + _NOTE_HEADER_SIZE <= len(content):
                name_size, size, note_kind = struct.unpack_from("<III", content, at)
                name_at = at + _NOTE_HEADER_SIZE
                at = name_at + name_size + -name_size % 4
                if note_kind == kind and content[name_at : name_at + name_size].rstrip(b"\0") == owner:
                    found.append(content[at : at + size])
                at += size + -size % 4
        return found

    def symbols(self) -> list[Symbol]:
        """The symbols of .symtab, or of .dynsym if the file is stripped."""
        tables = self._of_type(_SYMTAB) or self._of_type(_DYNSYM)
        if not tables:
            return []
        names = _Names(self.bytes_of(self._section(tables[0].link)))
        extended = [
            row[0] for table in self._of_type(_SYMTAB_SHNDX)[:1] for row in self._records(table, "<I")
        ]
        symbols: list[Symbol] = []
        for name, info, _, index, value, size in self._records(tables[0], _SYMBOL):
            section = self._section(index) if 0 < index < _FIRST_RESERVED_INDEX else None
            if index == _EXTENDED_INDEX and len(symbols) < len(extended):
                section = self._section(extended[len(symbols)])
            offset = value - section.address if section and self.is_linked else value
            symbols.append(Symbol(names.at(name), info, section, offset, size))
        return symbols

    def table_entries(self) -> dict[int, int]:
        """The addresses of this file that the loader puts in the global offset table, by where each goes."""
        table, dynamic = self.named(".got"), self._of_type(_DYNSYM)
        found: dict[int, int] = {}
        if table is None or not dynamic:
            return found
        symbols = self._records(dynamic[0], _SYMBOL)
        for section in self._of_type(_RELA):
            rows = self._records(section, "<QIIq") if section.link == dynamic[0].index else []
            for place, kind, number, addend in rows:
                if not 0 <= place - table.address < table.size:
                    continue
                if kind == _R_AMDGPU_RELATIVE64:
                    found[place] = addend
                elif kind == _R_AMDGPU_ABS64 and number < len(symbols) and symbols[number][3]:
                    found[place] = symbols[number][4] + addend
        return found

    def relocations(self, symbols: list[Symbol], sections: list[Section]) -> dict[int, dict[int, Relocation]]:
        """The relocations of these sections, by section index and offset. A linked file has none."""
        found: dict[int, dict[int, Relocation]] = {section.index: {} for section in sections}
        for table in [] if self.is_linked else self._of_type(_RELA, _REL):
            places = found.get(self._section(table.info).index)
            if places is not None:
                for row in self._records(table, "<QIIq" if table.type == _RELA else "<QII"):
                    if row[2] >= len(symbols):
                        raise InputError("corrupt ELF file: a relocation names a symbol that is not there")
                    places[row[0]] = Relocation(row[1], symbols[row[2]], row[3] if len(row) > 3 else None)
        return found
