"""The sections of a Windows object, program or library.

Source: Microsoft's "PE Format", and LLVM's Object/COFF.h for the header of a /bigobj object.
"""

import struct
from typing import Final, NamedTuple

from wavefence.formats.binary.sources import Source

_HEADER: Final = "<2xH4xIIH2x"  # sections, where the symbols are, symbols, size of the optional header
_BIG_HEADER: Final = "<44xIII"
_SECTION: Final = "<8sI4xII16x"  # name, size in memory, size in the file, offset
_SYMBOL_SIZE: Final = 18
_BIG_SYMBOL_SIZE: Final = 20
_PE_POINTER: Final = 0x3C
_PE_MAGIC: Final = b"PE\0\0"
_LONGEST_NAME: Final = 256
# A linker cuts names to eight characters.
_FULL_NAMES: Final = {".hip_fat": ".hip_fatbin", ".llvm.of": ".llvm.offloading"}


class Section(NamedTuple):
    name: str
    offset: int
    size: int


def _unpack(layout: str, source: Source, offset: int) -> tuple[int, ...]:
    return struct.unpack(layout, source.read(offset, struct.calcsize(layout), "the COFF header"))


def _tables(source: Source) -> tuple[int, int, int]:
    """How many sections there are, and the offsets of their headers and of the string table."""
    start = 0
    if source.head(0, 2) == b"\0\0":
        count, symbols, symbol_count = _unpack(_BIG_HEADER, source, 0)
        return count, struct.calcsize(_BIG_HEADER), symbols + symbol_count * _BIG_SYMBOL_SIZE
    if source.head(0, 2) == b"MZ":
        start = int.from_bytes(source.head(_PE_POINTER, 4), "little") + len(_PE_MAGIC)
        if source.head(start - len(_PE_MAGIC), len(_PE_MAGIC)) != _PE_MAGIC:  # a program for DOS
            return 0, 0, 0
    count, symbols, symbol_count, optional = _unpack(_HEADER, source, start)
    return count, start + struct.calcsize(_HEADER) + optional, symbols + symbol_count * _SYMBOL_SIZE


def sections_of(source: Source) -> list[Section]:
    count, headers, strings = _tables(source)
    table = source.read(headers, count * struct.calcsize(_SECTION), "the section headers")
    sections = []
    for name, loaded_size, size, offset in struct.iter_unpack(_SECTION, table):
        if name.startswith(b"/") and name[1:].rstrip(b"\0").isdigit():
            name = source.head(strings + int(name[1:].rstrip(b"\0")), _LONGEST_NAME)
        text = name.partition(b"\0")[0].decode("utf-8", "replace")
        sections.append(Section(_FULL_NAMES.get(text, text), offset, min(size, loaded_size or size)))
    return sections
