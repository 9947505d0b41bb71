"""Decodes an encoding from its fields, if it differs from a known one only in its vector registers.

Most of a kernel's instructions do. A template is learnt from LLVM's decoding of one probe, and is used only
if it predicts LLVM's decoding of another, so a field that is misplaced here costs time and nothing else.

Source for the fields: the "Microcode Formats" chapter of each ISA manual.
"""

import re
from collections.abc import Callable
from typing import Final

from wavefence.formats.binary.lengths import EXTENSIONS
from wavefence.ir.instruction import Instruction
from wavefence.ir.operand import ABSENT, Operand
from wavefence.isa.registers import shifted
from wavefence.isa.target import Target

_NUMBERS: Final = 256  # that a field can hold
_WORTH_LEARNING: Final = 5  # encodings of one template; learning it costs about as much as decoding four
# For each field, its number in the two probes. The second's are high and odd, which some opcodes read
# otherwise. Both leave room for the widest tuple.
_PROBES: Final = ([24, 56, 88, 120], [223, 191, 159, 129])
_NAME: Final = r"\b([va](?:\d+(?:\.[lh])?|\[\d+:\d+\]))"
_EXTENSION_BYTES: Final = frozenset(EXTENSIONS)


class _Field:
    """Eight bits that may number a vector register. A source has a ninth, which says whether they do."""

    def __init__(self, low_bit: int, is_source: bool = False) -> None:
        self.low_bit = low_bit
        self._byte = low_bit // 8
        self._shift = low_bit % 8
        self._is_source = is_source

    def number(self, encoding: bytes) -> int:
        """0 also if it names none. An unused field must be 0, so that value is part of the template."""
        if not self._shift and not self._is_source:
            return encoding[self._byte]
        bits = (encoding[self._byte] | encoding[self._byte + 1] << 8) >> self._shift
        return 0 if self._is_source and not bits & _NUMBERS else bits & _NUMBERS - 1


class _Bank:
    """An operand at each register number, with its name."""

    def __init__(self, lowest: Operand) -> None:
        self._lowest = lowest
        self.end = _NUMBERS - (lowest.register.count - 1) // 2  # from here on, a tuple would not fit
        self._operands = [ABSENT] * _NUMBERS
        self.names = [""] * _NUMBERS

    def operand(self, number: int) -> Operand:
        operand = self._operands[number]
        if operand is ABSENT:
            register = shifted(self._lowest.register, number)
            operand = self._operands[number] = self._lowest.with_register(register)
            self.names[number] = register.assembly_name()
        return operand


class _Hole:
    """An operand that a field decides, and the pieces of the text that name it."""

    def __init__(self, position: int, field: _Field, bank: _Bank, pieces: list[int]) -> None:
        self.position = position
        self.field = field
        self.bank = bank
        self.pieces = pieces


class _Template:
    def __init__(self, fields: list[_Field], bits: int, size: int) -> None:
        self.fields = fields
        self._bits = bits  # all but those of the fields
        self._size = size
        self.misses = 0
        self.example: Instruction | None = None  # once it has been learnt
        self.holes: list[_Hole] = []
        self.pieces: list[str] = []

    def probe(self, numbers: list[int]) -> bytes:
        filled = sum([numbers[at] << field.low_bit for at, field in enumerate(self.fields)])
        return (self._bits | filled).to_bytes(self._size, "little")

    def filled(self, encoding: bytes) -> Instruction | None:
        example = self.example
        if example is None:
            return None
        operands, pieces = example.operands.copy(), self.pieces
        for hole in self.holes:
            number, bank = hole.field.number(encoding), hole.bank
            if number >= bank.end:
                return None
            operands[hole.position] = bank.operand(number)
            for piece in hole.pieces:
                pieces[piece] = bank.names[number]
        instruction = Instruction(example.opcode, operands)
        instruction.text = "".join(pieces)
        return instruction


class _Family:
    """The templates of one size in which the same fields vary, by their other bits."""

    def __init__(self, fields: list[_Field], size: int) -> None:
        self.fields = fields
        self.mask = (1 << 8 * size) - 1 - sum([_NUMBERS - 1 << each.low_bit for each in fields])
        self.templates: dict[int, _Template] = {}


class _Format:
    def __init__(self, size: int, numbers: list[int], sources: list[int]) -> None:
        """`size` is the least in bytes. The others are the lowest bits of its fields."""
        self.size = size
        self._fields = [_Field(each) for each in numbers] + [_Field(each, True) for each in sources]
        self._families: dict[int, _Family] = {}

    def template_of(self, encoding: bytes) -> _Template | None:
        used = 0
        for at, field in enumerate(self._fields):
            if field.number(encoding):
                used |= 1 << at
        if not used:
            return None
        key = len(encoding) << len(self._fields) | used
        family = self._families.get(key)
        if family is None:
            fields = [field for at, field in enumerate(self._fields) if used >> at & 1]
            family = self._families[key] = _Family(fields, len(encoding))
        bits = int.from_bytes(encoding, "little") & family.mask
        template = family.templates.get(bits)
        if template is None:
            template = family.templates[bits] = _Template(family.fields, bits, len(encoding))
        return template


def _long_formats(generation: int) -> dict[int, _Format]:
    """By their first six bits."""
    vop3 = _Format(8, [0], [32, 41, 50])
    formats = dict.fromkeys([0b110100] if generation < 10 else [0b110101, 0b110011], vop3)
    formats[0b110110] = _Format(8, [32, 40, 48, 56], [])  # DS
    if generation < 12:
        formats[0b111000] = _Format(8, [32, 40], [])  # MUBUF
        formats[0b110111] = _Format(8, [32, 40, 56], [])  # FLAT
    else:
        formats[0b110001] = _Format(12, [32, 64], [])  # VBUFFER
        formats[0b111011] = _Format(12, [32, 55, 64], [])  # VFLAT
    return formats


def _short_formats(numbers: list[int]) -> list[_Format]:
    """Without and with a word for DPP or SDWA, which then holds the first source."""
    return [_Format(4, numbers, [0]), _Format(8, [*numbers, 32], [])]


def _are_alike(first: Instruction, second: Instruction) -> bool:
    described = [
        [(each.kind, each.register, each.flags, each.value, each.text) for each in instruction.operands]
        for instruction in (first, second)
    ]
    return first.opcode is second.opcode and first.text == second.text and described[0] == described[1]


class Templates:
    def __init__(self, target: Target) -> None:
        self._long = _long_formats(target.generation)
        self._vop2 = _short_formats([17, 9])
        self._others = {0b0111111: _short_formats([17]), 0b0111110: _short_formats([9])}  # VOP1 and VOPC
        self._banks: dict[object, _Bank] = {}
        self._due: list[_Template] = []

    def _format_of(self, encoding: bytes) -> _Format | None:
        if encoding[3] >> 7:
            return self._long.get(encoding[3] >> 2)
        is_extended = not encoding[1] & 1 and encoding[0] in _EXTENSION_BYTES
        return self._others.get(encoding[3] >> 1, self._vop2)[is_extended]

    def decode(self, encoding: bytes) -> Instruction | None:
        """None if LLVM must do it. After `learn`, it is worth asking again."""
        form = self._format_of(encoding)
        template = None if form is None or len(encoding) < form.size else form.template_of(encoding)
        if template is None:
            return None
        if template.example is None:
            template.misses += 1
            if template.misses == _WORTH_LEARNING:
                self._due.append(template)
        return template.filled(encoding)

    def learn(self, decode: Callable[[list[bytes]], list[Instruction]]) -> bool:
        """The templates that have been missed often enough. Says whether there were any."""
        due, self._due = self._due, []
        decoded = decode([template.probe(numbers) for template in due for numbers in _PROBES]) if due else []
        for at, template in enumerate(due):
            self._find_holes(template, decoded[2 * at])
            predicted = template.filled(template.probe(_PROBES[1]))
            if predicted is None or not _are_alike(predicted, decoded[2 * at + 1]):
                template.example = None
        return len(due) > 0

    def _find_holes(self, template: _Template, example: Instruction) -> None:
        pieces = template.pieces = re.split(_NAME, example.text)
        fields = dict(zip(_PROBES[0], template.fields, strict=False))
        for position, operand in enumerate(example.operands):
            register = operand.register
            if register.is_vector and register.index in fields:
                name = register.assembly_name()
                named = [at for at, piece in enumerate(pieces) if piece == name]
                template.holes.append(_Hole(position, fields[register.index], self._bank(operand), named))
        if len({hole.field for hole in template.holes}) == len(fields):
            template.example = example

    def _bank(self, operand: Operand) -> _Bank:
        lowest = shifted(operand.register, -operand.register.index)
        key = (lowest, operand.flags)
        if key not in self._banks:
            self._banks[key] = _Bank(operand.with_register(lowest))
        return self._banks[key]
