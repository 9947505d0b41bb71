"""Reading MIR lines from their parts. Few lines repeat, but nearly all are made of parts that do."""

import re
from typing import Final

from wavefence.code.instruction import Instruction
from wavefence.code.operand import Operand
from wavefence.errors import InputError
from wavefence.formats.mir.instructions import InstructionReader, split_opcode

# With no string, comment, bracket or note, text can be cut at any comma.
_PLAIN: Final = re.compile(r"[-\w$%., ]*")


class _Opening:
    """From the `=` to the first comma."""

    def __init__(self, text: str, reader: InstructionReader) -> None:
        self.flags, self.code, first = split_opcode(text)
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
        self._implicit: dict[str, list[Operand]] = {}

    def read_usual(self, text: str) -> Instruction | None:
        """An instruction as llc prints most. None for any other line, right or wrong."""
        try:
            return self._read(text)
        except InputError:
            return None

    def _read(self, text: str) -> Instruction:
        operation, _, accesses = text.partition(" :: ")
        results, _, sources = operation.rpartition(" = ")
        explicit, has_implicit, implicit = sources.partition(", implicit")
        pieces = explicit.split(",")
        opening = self._openings.get(pieces[0])
        if opening is None:
            opening = self._openings[pieces[0]] = _Opening(_plain(pieces[0]), self.instructions)
        operands = (
            self._listed(self._results, "", results) + opening.operands
            if results
            else opening.operands.copy()
        )
        for position in range(1, len(pieces)):
            operands.append(self._listed(self._sources, "", pieces[position])[0])
        if has_implicit:
            operands.extend(self._listed(self._implicit, "implicit", implicit))
        if opening.code.name in ("CFI_INSTRUCTION", "INLINEASM", "INLINEASM_BR") or ";" in accesses:
            raise InputError("this line needs lexing")
        instruction = self.instructions.assemble(opening.code, operands)
        instruction.flags = opening.flags
        instruction.text = text
        if accesses:
            instruction.memory = self.instructions.memory(accesses)
        return instruction

    def _listed(self, known: dict[str, list[Operand]], prefix: str, text: str) -> list[Operand]:
        operands = known.get(text)
        if operands is None:
            operands = []
            self.instructions.add_operands(_plain(prefix + text).split(","), known is self._results, operands)
            known[text] = operands
        return operands


def _plain(text: str) -> str:
    if _PLAIN.fullmatch(text) is None:
        raise InputError("this line needs lexing")
    return text
