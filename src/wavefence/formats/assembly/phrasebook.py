"""Decoding for gfx6 and gfx7, which LLVM can assemble but not disassemble.

With `-show-encoding`, llvm-mc prints each instruction of a source beside its bytes. That is all the
disassembler that this one source needs.
"""

import re
from typing import Final

from wavefence.llvm.disassembler import Disassembler

# The text, the bytes with a letter for each that is filled in later, and the expression that fills them.
_ENTRY: Final = r"(?m)^\t(\S.*?)\s*; encoding: \[(.*)\](?:\n\s*;\s+fixup A - offset: \d+, value: (.*), kind)?"
_OFFSET_SIZE: Final = 2  # of a branch, at its start
_LITERAL_SIZE: Final = 4  # at the end of an instruction


class Phrasebook(Disassembler):
    def __init__(self, listing: str) -> None:
        self._texts: dict[bytes, str] = {}
        # These go by their fixed bytes, and have the text before the number.
        self._branches: dict[bytes, str] = {}
        self._literals: dict[bytes, tuple[str, str]] = {}  # and after it
        for text, encoding, expression in re.findall(_ENTRY, listing):
            parts = encoding.split(",")
            fixed = bytes([int(each, 16) for each in parts if each.startswith("0x")])
            before, found, after = text.rpartition(expression) if expression else ("", "", "")
            if len(fixed) == len(parts):
                self._texts[fixed] = text
            elif parts[:_OFFSET_SIZE] == ["A"] * _OFFSET_SIZE and len(fixed) == _OFFSET_SIZE:
                self._branches[fixed] = text.split()[0] + " " if "," not in text else before
            elif parts[len(fixed) :] == ["A"] * _LITERAL_SIZE and found and after[:1] in ("", ","):
                self._literals[fixed] = (before, after)

    def _text_of(self, encoding: bytes) -> str:
        if encoding in self._texts:
            return self._texts[encoding]
        if encoding[_OFFSET_SIZE:] in self._branches:
            offset = int.from_bytes(encoding[:_OFFSET_SIZE], "little")
            return f"{self._branches[encoding[_OFFSET_SIZE:]]}{offset}"
        if encoding[:-_LITERAL_SIZE] in self._literals:
            before, after = self._literals[encoding[:-_LITERAL_SIZE]]
            return f"{before}{int.from_bytes(encoding[-_LITERAL_SIZE:], 'little'):#x}{after}"
        return ""

    def disassemble(self, gpu: str, features: str, encodings: list[bytes]) -> list[str]:
        return [self._text_of(each) for each in encodings]
