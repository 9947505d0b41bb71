"""The members of a static library: each has a header with its name and size, and is padded to be even."""

import os
import struct
from collections.abc import Iterator
from typing import Final

from wavefence.errors import InputError
from wavefence.formats.binary.sources import Source

MAGIC: Final = b"!<arch>\n"
THIN_MAGIC: Final = b"!<thin>\n"
_HEADER: Final = "16s32x10s2s"
_HEADER_SIZE: Final = 60
_LONG_NAMES: Final = b"//"
_TABLES: Final = (b"/", b"/SYM64/", _LONG_NAMES)
_LONGEST_PATH: Final = 4096


def _entries(source: Source, is_thin: bool) -> Iterator[tuple[bytes, int, int]]:
    """Each name, offset and size. Of a thin archive's entries, only the tables have content."""
    offset = len(MAGIC)
    while offset < source.size:
        name, digits, ending = struct.unpack(_HEADER, source.read(offset, _HEADER_SIZE, "a member's header"))
        if ending != b"`\n" or not digits.strip().isdigit():
            raise InputError("corrupt archive: a member's header has no size")
        name, offset = name.rstrip(), offset + _HEADER_SIZE
        size = 0 if is_thin and name not in _TABLES else int(digits)
        source.require(offset, size, "a member of the archive")
        yield name, offset, size
        offset += size + size % 2


def members(source: Source) -> Iterator[tuple[int, int]]:
    """The offset and size of each."""
    for name, offset, size in _entries(source, False):
        # BSD's long names stand before the content.
        skipped = int(name[3:]) if name.startswith(b"#1/") and name[3:].isdigit() else 0
        if name not in _TABLES:
            yield offset + skipped, size - skipped


def thin_members(source: Source) -> Iterator[str]:
    """The paths that a thin archive lists, relative to its folder."""
    long_names = b""
    for name, offset, size in _entries(source, True):
        if name == _LONG_NAMES:
            long_names = source.fetch(offset, size)
        elif name not in _TABLES:
            start = name[1:].partition(b":")[0]  # after a colon comes a place inside another archive
            if name.startswith(b"/") and start.isdigit():
                name = long_names[int(start) : int(start) + _LONGEST_PATH].partition(b"\n")[0]
            yield os.fsdecode(name.removesuffix(b"/"))
