"""The headers of formats that wrap GPU code: static libraries, Windows files and Clang's offload binaries.

Sources: Microsoft's "PE Format"; LLVM's Object/COFF.h for /bigobj, and its Object/OffloadBinary.h.
"""

import os
import struct
from collections.abc import Iterator
from typing import Final, NamedTuple

from wavefence.errors import InputError
from wavefence.formats.binary.identify import ARCHIVE_MAGIC
from wavefence.formats.binary.sources import ByteSource, Window

_MEMBER_HEADER: Final = "16s32x10s2s"
_MEMBER_HEADER_SIZE: Final = 60
_LONG_NAMES: Final = b"//"
_TABLES: Final = (b"/", b"/SYM64/", _LONG_NAMES)
_LONGEST_PATH: Final = 4096

_COFF_HEADER: Final = "<2xH4xIIH2x"  # sections, where the symbols are, symbols, size of the optional header
_BIG_COFF_HEADER: Final = "<44xIII"
_SECTION: Final = "<8sI4xII16x"  # name, size in memory, size in the file, offset
_SYMBOL_SIZE: Final = 18
_BIG_SYMBOL_SIZE: Final = 20
_PE_POINTER: Final = 0x3C
_PE_MAGIC: Final = b"PE\0\0"
_LONGEST_NAME: Final = 256
# A linker cuts names to eight characters.
_FULL_NAMES: Final = {".hip_fat": ".hip_fatbin", ".llvm.of": ".llvm.offloading"}

_OFFLOAD_HEADER: Final = "<4xIQQ8x"  # version, size, offset of the entry
_OFFLOAD_ENTRY: Final = "<8xQQQQ"  # offset and number of the pairs of strings, offset and size of the image
_PAIR: Final = "<QQ"
_OFFLOAD_VERSION: Final = 1
_MAX_PAIRS: Final = 256
_LONGEST_STRING: Final = 256


def _archive_entries(source: ByteSource, is_thin: bool) -> Iterator[tuple[bytes, int, int]]:
    """The name, offset and size of each entry. In a thin archive only the tables have content."""
    offset = len(ARCHIVE_MAGIC)
    while offset < source.size:
        name, digits, ending = source.unpack(_MEMBER_HEADER, offset, "a member's header")
        if ending != b"`\n" or not digits.strip().isdigit():
            raise InputError("corrupt archive: a member's header has no size")
        name, offset = name.rstrip(), offset + _MEMBER_HEADER_SIZE
        size = 0 if is_thin and name not in _TABLES else int(digits)
        source.require(offset, size, "a member of the archive")
        yield name, offset, size
        offset += size + size % 2


def archive_members(source: ByteSource) -> Iterator[tuple[int, int]]:
    """The offset and size of each member of a static library."""
    for name, offset, size in _archive_entries(source, False):
        # BSD's long names stand before the content.
        skipped = int(name[3:]) if name.startswith(b"#1/") and name[3:].isdigit() else 0
        if name not in _TABLES:
            yield offset + skipped, size - skipped


def thin_members(source: ByteSource) -> Iterator[str]:
    """The paths that a thin archive lists, relative to its folder."""
    long_names = b""
    for name, offset, size in _archive_entries(source, True):
        if name == _LONG_NAMES:
            long_names = source.fetch(offset, size)
        elif name not in _TABLES:
            start = name[1:].partition(b":")[0]  # after a colon comes a place inside another archive
            if name.startswith(b"/") and start.isdigit():
                name = long_names[int(start) : int(start) + _LONGEST_PATH].partition(b"\n")[0]
            yield os.fsdecode(name.removesuffix(b"/"))


class CoffSection(NamedTuple):
    name: str
    offset: int
    size: int


def _coff_tables(source: ByteSource) -> tuple[int, int, int]:
    """How many sections there are, and the offsets of their headers and of the string table."""
    start = 0
    if source.head(0, 2) == b"\0\0":
        count, symbols, symbol_count = source.unpack(_BIG_COFF_HEADER, 0, "the COFF header")
        return count, struct.calcsize(_BIG_COFF_HEADER), symbols + symbol_count * _BIG_SYMBOL_SIZE
    if source.head(0, 2) == b"MZ":
        start = int.from_bytes(source.head(_PE_POINTER, 4), "little") + len(_PE_MAGIC)
        if source.head(start - len(_PE_MAGIC), len(_PE_MAGIC)) != _PE_MAGIC:  # a program for DOS
            return 0, 0, 0
    count, symbols, symbol_count, optional = source.unpack(_COFF_HEADER, start, "the COFF header")
    return count, start + struct.calcsize(_COFF_HEADER) + optional, symbols + symbol_count * _SYMBOL_SIZE


def coff_sections(source: ByteSource) -> list[CoffSection]:
    count, headers, strings = _coff_tables(source)
    table = source.read(headers, count * struct.calcsize(_SECTION), "the section headers")
    sections = []
    for name, loaded_size, size, offset in struct.iter_unpack(_SECTION, table):
        if name.startswith(b"/") and name[1:].rstrip(b"\0").isdigit():
            name = source.head(strings + int(name[1:].rstrip(b"\0")), _LONGEST_NAME)
        text = name.partition(b"\0")[0].decode("utf-8", "replace")
        sections.append(CoffSection(_FULL_NAMES.get(text, text), offset, min(size, loaded_size or size)))
    return sections


class OffloadImage(NamedTuple):
    triple: str
    arch: str
    offset: int
    size: int


def _string(source: ByteSource, offset: int) -> str:
    return source.head(offset, _LONGEST_STRING).partition(b"\0")[0].decode("utf-8", "replace")


def read_offload_binary(source: ByteSource) -> tuple[OffloadImage, int]:
    """The image of the offload binary that the source starts with, and that binary's size."""
    what = "the offload binary"
    version, size, entry = source.unpack(_OFFLOAD_HEADER, 0, what)
    if version != _OFFLOAD_VERSION:
        raise InputError(f"version {version} of the offload binary format is not known")
    whole = Window(source, 0, size, what)
    pairs, count, offset, length = whole.unpack(_OFFLOAD_ENTRY, entry, what)
    whole.require(offset, length, f"{what}'s image")
    if count > _MAX_PAIRS:
        raise InputError(f"corrupt offload binary: it claims {count:,} strings")
    table = struct.iter_unpack(_PAIR, whole.read(pairs, count * struct.calcsize(_PAIR), what))
    strings = {_string(whole, key): _string(whole, value) for key, value in table}
    return OffloadImage(strings.get("triple", ""), strings.get("arch", ""), offset, length), size
