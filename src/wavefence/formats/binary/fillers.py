"""Fields that the hardware ignores. Assemblers fill them differently, and LLVM decodes only its own way."""

from typing import Final

ATTEMPTS: Final = 2


class _Filler:
    """Masks are over the whole encoding, read as one little-endian number."""

    def __init__(self, mask: int, value: int, field: int, *fillings: int) -> None:
        self.mask = mask
        self.value = value
        self.field = field
        self.fillings = fillings * (ATTEMPTS // len(fillings))  # LLVM 22's, then that of later versions


_OPCODE: Final = 0xFFFF_0000  # with the format's own bits, in VOP3P
_SCALE_SOURCE: Final = 0x1FF << 50
_FP4_WMMA: Final = 0xCC88_0000
_FP4_SELECT: Final = 1 << 14
_SECOND_HALF: Final = 64  # of a scaled WMMA

_ON_GFX1250: Final = [
    # The third source of a WMMA's scale prefix (llvm#178404).
    _Filler(_OPCODE, 0xCC35_0000, _SCALE_SOURCE, 0x100 << 50, 0x80 << 50),
    _Filler(_OPCODE, 0xCC3A_0000, _SCALE_SOURCE, 0x100 << 50, 0x80 << 50),
    # The rest are as AMD's own assembler leaves them in AITER's kernels. An FP4 WMMA selects no halves.
    _Filler(_OPCODE, _FP4_WMMA, _FP4_SELECT, _FP4_SELECT),
    _Filler(
        _OPCODE << _SECOND_HALF,
        _FP4_WMMA << _SECOND_HALF,
        _FP4_SELECT << _SECOND_HALF,
        _FP4_SELECT << _SECOND_HALF,
    ),
    # A tensor transfer has the form of an image access, but no dim, dmask or fifth address.
    _Filler(0xFC3F_8000, 0xD031_0000, 0xFF << 56 | 0xF << 22 | 7, 0x7C << 56 | 1 << 22 | 1),
]


def refilled(encoding: bytes, attempt: int) -> bytes:
    """A gfx1250 encoding with the same meaning, which LLVM may know."""
    bits = int.from_bytes(encoding, "little")
    for filler in _ON_GFX1250:
        if bits & filler.mask == filler.value and filler.field >> 8 * len(encoding) == 0:
            bits = bits & ~filler.field | filler.fillings[attempt]
    return bits.to_bytes(len(encoding), "little")
