"""Recognizes binaries by their magic numbers. Every run imports this, so it imports none of the readers."""

from typing import Final, NamedTuple

HEAD_SIZE: Final = 24  # how much of a file `is_binary` needs
ELF_MAGIC: Final = b"\x7fELF"
ARCHIVE_MAGIC: Final = b"!<arch>\n"
THIN_MAGIC: Final = b"!<thin>\n"
BUNDLE_MAGIC: Final = b"__CLANG_OFFLOAD_BUNDLE__"
COMPRESSED_MAGIC: Final = b"CCOB"
OFFLOAD_MAGIC: Final = b"\x10\xff\x10\xad"
BITCODE_MAGICS: Final = (b"BC\xc0\xde", b"\xde\xc0\x17\x0b")
ZIP_MAGICS: Final = (b"PK\3\4", b"PK\5\6")  # the second is that of an empty one
_MAGICS: Final = (*ZIP_MAGICS, ELF_MAGIC, ARCHIVE_MAGIC, THIN_MAGIC, *BITCODE_MAGICS)
_COFF_MACHINES: Final = (b"\x64\x86", b"\x64\xaa")  # x86-64 and AArch64
_BIG_COFF_CLASS: Final = b"\xc7\xa1\xba\xd1"

# The steps from a file to a code object inside it. Each is (offset, size), or (-1, -1) to decompress,
# or (-2, index) for a member of a zip file.
Route = tuple[tuple[int, int], ...]


def is_coff(head: bytes) -> bool:
    """Whether it is a Windows object, plain or made with /bigobj, or a Windows program or library."""
    if head.startswith(_COFF_MACHINES):
        return head[16:18] == b"\0\0"  # no optional header
    if head.startswith(b"\0\0\xff\xff"):
        return head[12:16] == _BIG_COFF_CLASS
    return head.startswith(b"MZ") and b"\0" in head[:HEAD_SIZE]


def is_bundle(head: bytes) -> bool:
    is_compressed = head.startswith(COMPRESSED_MAGIC) and head[5:6] == b"\0"
    return is_compressed or head.startswith((BUNDLE_MAGIC, OFFLOAD_MAGIC))


def is_binary(head: bytes) -> bool:
    """Whether a file that starts so is a code object, or of a kind that may hold some."""
    return head.startswith(_MAGICS) or is_bundle(head) or is_coff(head)


class Handle(NamedTuple):
    """Where one code object is. It is small and can be pickled, to be opened in another process."""

    path: str  # for a member of a thin archive, that member's own
    name: str  # the path, and in a container the target too: `librocrand.so(gfx90a:xnack-)`
    route: Route
    problem: str  # if set, it stands for a damaged part of the file, and opening it raises that
    is_member: bool  # of a bundle, a library or a host program, and not a file by itself
    target: str = ""  # its GPU, with the modes that a bundle names; empty if only opening it tells
    is_source: bool = False  # it is assembly in a zip file
