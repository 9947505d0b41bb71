"""The offload binaries that Clang's new driver and OpenMP put in `.llvm.offloading`.

Source: LLVM's Object/OffloadBinary.h.
"""

import struct
from typing import Final, NamedTuple

from wavefence.errors import InputError
from wavefence.formats.binary.sources import Source, Window

_HEADER: Final = "<4xIQQ8x"  # version, size, offset of the entry
_ENTRY: Final = "<8xQQQQ"  # offset and number of the pairs of strings, offset and size of the image
_PAIR: Final = "<QQ"
_VERSION: Final = 1
_MOST_PAIRS: Final = 256
_LONGEST_STRING: Final = 256


class Image(NamedTuple):
    triple: str
    arch: str
    offset: int
    size: int


def _string(source: Source, offset: int) -> str:
    return source.head(offset, _LONGEST_STRING).partition(b"\0")[0].decode("utf-8", "replace")


def read_offload_binary(source: Source) -> tuple[Image, int]:
    """The image of the one at the start, and how many bytes that one takes."""
    what = "the offload binary"
    version, size, entry = struct.unpack(_HEADER, source.read(0, struct.calcsize(_HEADER), what))
    if version != _VERSION:
        raise InputError(f"version {version} of the offload binary format is not known")
    whole = Window(source, 0, size, what)
    pairs, count, offset, length = struct.unpack(_ENTRY, whole.read(entry, struct.calcsize(_ENTRY), what))
    whole.require(offset, length, f"{what}'s image")
    if count > _MOST_PAIRS:
        raise InputError(f"corrupt offload binary: it claims {count:,} strings")
    table = struct.iter_unpack(_PAIR, whole.read(pairs, count * struct.calcsize(_PAIR), what))
    strings = {_string(whole, key): _string(whole, value) for key, value in table}
    return Image(strings.get("triple", ""), strings.get("arch", ""), offset, length), size
