"""Finds each instruction's length from a few bits, so that code can be split before LLVM decodes it.

Source: the "Microcode Formats" chapter of each ISA manual. If LLVM finds another length for an instruction,
that counts as undecodable.
"""

from typing import Final

from wavefence.isa.target import Target

PADDING: Final = bytes(8)  # after the code, as room to look ahead
_PREFIX_BITS: Final = 9
_LITERAL: Final = 255
_LITERAL64: Final = 254
_SDWA: Final = 249
_DPP: Final = [250]
_DPP8: Final = [233, 234]
EXTENSIONS: Final = _DPP + _DPP8 + [_SDWA]  # as a first source, each of these announces one more word
_PROGRAM_CONTROL: Final = 0b101111111  # the prefix of SOPP: branches, waits and nops
_LONGEST_CHUNK: Final = 256  # bytes


class _Rule:
    """The instruction has `length` words if a field of one of them has one of these values."""

    def __init__(self, length: int, word: int, low_bit: int, width: int, values: list[int]) -> None:
        self.length = length
        self.byte = 4 * word + low_bit // 8  # no field spans more than two
        self.low_bit = low_bit % 8
        self.mask = (1 << width) - 1
        self.matches = bytes([value in values for value in range(1 << width)])


class _Format:
    def __init__(self, length: int, rules: list[_Rule]) -> None:
        self.length = length
        self.rules = rules  # the first that matches overrides `length`


def _scalar_formats(target: Target) -> dict[str, _Format]:
    wide = [_LITERAL64] if target.has("64-bit-literals") else []
    one_source = [_Rule(2, 0, 0, 8, [_LITERAL]), _Rule(3, 0, 0, 8, wide)]
    two_sources = one_source + [_Rule(2, 0, 8, 8, [_LITERAL]), _Rule(3, 0, 8, 8, wide)]
    fused = [0x45, 0x46] if target.has("salu-float") else []  # s_fmaak_f32, s_fmamk_f32
    setreg_imm32 = 20 if target.generation in (8, 9) else 19 if target.generation in (11, 12) else 21
    return {
        "10": _Format(1, two_sources + [_Rule(2, 0, 23, 7, fused)]),  # SOP2
        "1011": _Format(1, [_Rule(2, 0, 23, 5, [setreg_imm32])]),  # SOPK
        "101111101": _Format(1, one_source),  # SOP1
        "101111110": _Format(1, two_sources),  # SOPC
        "101111111": _Format(1, []),  # SOPP
    }


def _short_vector_format(target: Target) -> _Format:
    """VOP1, VOP2 and VOPC. The opcodes are those of v_fmamk, v_fmaak and the like."""
    extensions: list[int]
    if target.generation < 8:
        extensions, with_constant = [], [0x20, 0x21]
    elif target.generation < 10:
        extensions, with_constant = _DPP + [_SDWA], [0x17, 0x18, 0x24, 0x25]
    elif target.generation == 10:
        extensions, with_constant = EXTENSIONS, [0x20, 0x21, 0x2C, 0x2D, 0x37, 0x38]
    else:
        extensions, with_constant = _DPP + _DPP8, [0x2C, 0x2D, 0x37, 0x38]
    rules = [_Rule(2, 0, 0, 9, extensions + [_LITERAL]), _Rule(2, 0, 25, 6, with_constant)]
    if target.has("64-bit-literals"):
        with_double = [0x20, 0x21] if target.generation >= 13 else [0x23, 0x24]
        rules = [_Rule(3, 0, 25, 6, with_double), _Rule(3, 0, 0, 9, [_LITERAL64])] + rules
    return _Format(1, rules)


def _long_formats(target: Target) -> dict[str, _Format]:
    """The formats whose first bits are 11 and that are not always two words long."""
    if target.generation < 8:
        wide_offset = [_LITERAL] if target.generation == 7 else []
        return {
            "11000": _Format(1, [_Rule(2, 0, 0, 9, wide_offset)]),  # SMRD
            "110010": _Format(1, []),  # VINTRP
        }
    if target.generation < 10:
        scaled = [0x2C] if target.has("gfx950-insts") else []  # v_mfma_scale is two instructions in one
        return {
            "110101": _Format(1, []),
            "110100111": _Format(2, [_Rule(4, 0, 16, 7, scaled)]),
        }
    first_source = [_LITERAL] + (_DPP + _DPP8 if target.generation > 10 else [])
    sources = [
        _Rule(3, 1, 0, 9, first_source),
        _Rule(3, 1, 9, 9, [_LITERAL]),
        _Rule(3, 1, 18, 9, [_LITERAL]),
    ]
    scaled = [0x35, 0x3A] if target.has("gfx125x") else []  # and so is v_wmma_scale
    formats = {
        "110101": _Format(2, sources),
        "11001100": _Format(2, [_Rule(4, 0, 16, 8, scaled)] + sources),
    }
    if target.generation == 10:
        formats["110010"] = _Format(1, [])  # VINTRP
        formats["111100"] = _Format(2, [_Rule(2 + extra, 0, 1, 2, [extra]) for extra in (1, 2, 3)])  # MIMG
        return formats
    literals = [_Rule(3, word, 0, 9, [_LITERAL]) for word in (0, 1)]
    formats["110010"] = _Format(
        2, literals + [_Rule(3, 0, 22, 4, [1, 2]), _Rule(3, 0, 17, 5, [1, 2])]
    )  # VOPD
    formats["11001110"] = _Format(1, [])  # LDSDIR
    if target.generation == 11:
        formats["111100"] = _Format(2, [_Rule(3, 0, 0, 1, [1])])  # MIMG
    else:  # VBUFFER, VIMAGE, VSAMPLE, VFLAT, VOPD3
        formats.update(dict.fromkeys(["110001", "110100", "111001", "111011", "11001111"], _Format(3, [])))
    return formats


def _prefix_at(code: bytes, offset: int) -> int:
    return code[offset + 3] << 1 | code[offset + 2] >> 7


class Lengths:
    def __init__(self, target: Target) -> None:
        formats = {"0": _short_vector_format(target), "11": _Format(2, [])}
        formats.update(_scalar_formats(target))
        formats.update(_long_formats(target))
        self._by_prefix = [formats["11"]] * (1 << _PREFIX_BITS)
        for prefix in sorted(formats, key=len):  # a longer prefix overrides a shorter one
            count = 1 << _PREFIX_BITS - len(prefix)
            first = int(prefix, 2) * count
            useful = [each for each in formats[prefix].rules if any(each.matches)]
            self._by_prefix[first : first + count] = [_Format(formats[prefix].length, useful)] * count

    def at(self, code: bytes, offset: int) -> int:
        """The length in bytes of the instruction that starts here. The code must be padded."""
        form = self._by_prefix[_prefix_at(code, offset)]
        for rule in form.rules:
            start = offset + rule.byte
            field = (code[start] | code[start + 1] << 8) >> rule.low_bit & rule.mask
            if rule.matches[field]:
                return 4 * rule.length
        return 4 * form.length

    def chunks(self, code: bytes, padded: bytes, offset: int, end: int) -> list[bytes]:
        """The last is short if the code ends inside an instruction."""
        pieces: list[bytes] = []
        while offset < end:
            following = self._chunk_end(padded, offset, end)
            pieces.append(code[offset:following])
            offset = following
        return pieces

    def _chunk_end(self, code: bytes, offset: int, end: int) -> int:
        """A chunk ends after a branch, wait or nop, so equal code is cut alike at any address."""
        end = min(end, offset + _LONGEST_CHUNK)
        while offset < end:
            if _prefix_at(code, offset) == _PROGRAM_CONTROL:
                return offset + 4
            offset += self.at(code, offset)
        return offset

    def split(self, code: bytes) -> list[bytes]:
        """The encoding of each instruction. The last is short if the code ends inside it."""
        padded = code + PADDING
        encodings: list[bytes] = []
        offset = 0
        while offset < len(code):
            following = offset + self.at(padded, offset)
            encodings.append(code[offset:following])
            offset = following
        return encodings
