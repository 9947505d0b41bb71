"""Bare machine code, given the least ELF file that holds it, so that it is read like any other."""

import struct
from typing import Final

from wavefence.errors import InputError
from wavefence.formats.binary.identify import ELF_MAGIC, HEAD_SIZE, is_binary, is_coff

_HEADER: Final = "<16sHHI16xQIH4xHHH"
_SECTION: Final = "<IIQ8xQQ24x"  # name, type, flags, offset, size
_SIZE: Final = 64  # of either
_IDENTIFICATION: Final = ELF_MAGIC + b"\2\1\1\x40\2"  # 64 bits, little-endian, HSA, code object version 4
_RELOCATABLE: Final = 1
_AMDGPU: Final = 224
_PROGBITS: Final = 1
_STRTAB: Final = 3
_EXECUTABLE: Final = 6
_NAMES: Final = b"\0.text\0"


def as_code_object(code: bytes) -> bytes:
    """It names no GPU and has no symbols, and its addresses are the offsets in the code."""
    if is_binary(code[:HEAD_SIZE]) and not is_coff(code[:HEAD_SIZE]):  # COFF's magic is too short to tell by
        raise InputError("this is not bare machine code, since it has a header; leave out --raw")
    if len(code) % 4:
        raise InputError(f"machine code is made of 4-byte words, but this has {len(code):,} bytes")
    header = struct.pack(_HEADER, _IDENTIFICATION, _RELOCATABLE, _AMDGPU, 1, _SIZE, 0, _SIZE, _SIZE, 3, 2)
    text = struct.pack(_SECTION, 1, _PROGBITS, _EXECUTABLE, 4 * _SIZE, len(code))
    names = struct.pack(_SECTION, 0, _STRTAB, 0, 4 * _SIZE + len(code), len(_NAMES))
    return b"".join([header, bytes(_SIZE), text, names, code, _NAMES])
