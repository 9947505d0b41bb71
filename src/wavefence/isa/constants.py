"""Numbers as operands hold them. A number type is spelled as in `syntax.Place`."""

import struct
from typing import Final

from wavefence.errors import InputError
from wavefence.isa.target import Target

_INLINE_REALS: Final = ("0.5", "-0.5", "1.0", "-1.0", "2.0", "-2.0", "4.0", "-4.0")
_INVERSE_TWO_PI: Final = "0.15915494309189532"


def signed(value: int, bits: int) -> int:
    sign = 1 << bits - 1
    return ((value & (1 << bits) - 1) ^ sign) - sign


def real_bits(real: float, number_type: str) -> int:
    """An operand that holds an integer gets a float's bits, or a double's if it is that wide."""
    try:
        if number_type.endswith("64"):
            return int.from_bytes(struct.pack("<d", real), "little", signed=True)
        if number_type in ("f16", "2f16"):
            return int.from_bytes(struct.pack("<e", real), "little")
        bits = int.from_bytes(struct.pack("<f", real), "little")
    except OverflowError:
        raise InputError(f"{real} is too large for this operand") from None
    if number_type.endswith("bf16"):  # rounded to nearest, but the hardware's 1/(2 pi) is cut short
        return bits >> 16 if bits == 0x3E22F983 else bits + 0x7FFF + (bits >> 16 & 1) >> 16
    return signed(bits, 32)


def inline_real(value: int, number_type: str, target: Target) -> str:
    """The inline constant, such as `-2.0`, that has these bits. Empty if there is none."""
    for text in _INLINE_REALS:
        if real_bits(float(text), number_type) == value:
            return text
    if target.has("inv-2pi-inline-imm") and real_bits(float(_INVERSE_TWO_PI), number_type) == value:
        return _INVERSE_TWO_PI
    return ""
