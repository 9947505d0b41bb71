"""Reading MIR lines from their parts. Few lines repeat, but nearly all are made of parts that do."""

import re
from typing import Final

from wavefence.errors import InputError
from wavefence.formats.mir.instructions import InstructionReader, split_opcode
from wavefence.ir.instruction import Instruction
from wavefence.ir.operand import Operand
from wavefence.isa import kinds

# With no string, comment, bracket or note, text can be cut at any comma.
_PLAIN: Final = re.compile(r"[-\w$%., ]*")
_UNUSUAL: Final = "this line needs lexing"


class _Opening:
    """From the `=` to the first comma."""

    def __init__(self, text: str, reader: InstructionReader) -> None:
        self.flags, self.code, first = split_opcode(text)
        if self.code.kind & kinds.INLINE_ASM or self.code.name == "CFI_INSTRUCTION":
            raise InputError(_UNUSUAL)
        self.operands: list[Operand] = []
        reader.add_operands([first] if first else [], False, self.operands)


class LineReader:
    """Has what the lines of a file, or of one hand-written function, share."""

    def __init__(self, instructions: InstructionReader) -> None:
        self.instructions = instructions
        self.known: dict[str, Instruction] = {}  # by the whole line
        self.live_ins: dict[str, tuple[int, str]] = {}  # the units and the spelling of each
        self._openings: dict[str, _Opening] = {}
        self._results: dict[str, list[Operand]] = {}
        self._sources: dict[str, list[Operand]] = {}

    def read_usual(self, text: str) -> Instruction | None:
        """An instruction as llc prints most. None for any other line, right or wrong."""
        try:
            return self._read(text)
        except InputError:
            return None

    def _read(self, text: str) -> Instruction:
        colons = text.find("::")
        end = len(text) if colons < 0 else colons
        equals = text.find("=", 0, end)
        implicit = text.find(", implicit", equals + 1, end)
        pieces = text[equals + 1 : end if implicit < 0 else implicit].split(",")
        opening = self._openings.get(pieces[0])
        if opening is None:
            opening = self._openings[pieces[0]] = _Opening(_plain(pieces[0]), self.instructions)
        if equals < 0:
            operands = opening.operands.copy()
        else:
            operands = self._operands(text[:equals], True) + opening.operands
        for position in range(1, len(pieces)):
            operands.append(self._operands(pieces[position], False)[0])
        if implicit >= 0:
            operands.extend(self._operands(text[implicit + 1 : end], False))
        instruction = self.instructions.assemble(opening.code, operands)
        instruction.flags = opening.flags
        instruction.text = text
        if colons >= 0:
            if ";" in text:
                raise InputError(_UNUSUAL)
            instruction.memory = self.instructions.memory(text[colons + 2 :])
        return instruction

    def _operands(self, text: str, are_results: bool) -> list[Operand]:
        known = self._results if are_results else self._sources
        operands = known.get(text)
        if operands is None:
            operands = []
            self.instructions.add_operands(_plain(text).split(","), are_results, operands)
            known[text] = operands
        return operands


def _plain(text: str) -> str:
    if _PLAIN.fullmatch(text) is None:
        raise InputError(_UNUSUAL)
    return text
