"""One instruction type for every format, and the places where it occurs."""

from typing import Final

from wavefence.ir.memory import MemoryAccess
from wavefence.ir.operand import ABSENT, DEF, IMPLICIT, REGISTER, Operand, define, immediate, use
from wavefence.isa.opcodes import Opcode, opcode

NO_ADDRESS: Final = -1
NO_MEMORY: Final[list[MemoryAccess]] = []
NO_NOTES: Final[list[str]] = []


class Instruction:
    """An opcode with its operands: those of `opcode.slots` in order, then the implicit ones.

    Readers make one for each distinct line or encoding and share it between all its sites. So it
    never changes once it is built, and an analysis can work out its facts once.
    """

    def __init__(self, code: Opcode, operands: list[Operand]) -> None:
        self.opcode = code
        self.operands = operands
        # The opcode's, unless the reader knows better: inline assembly says whether it loads,
        # and a call to a local subroutine is a branch.
        self.kind = code.kind
        self.memory = NO_MEMORY
        self.flags = NO_NOTES  # MIR's `frame-setup`, `nofpexcept`, ...
        self.notes = NO_NOTES  # MIR's `debug-location !7`, `mmra !2`, ...
        self.text = ""  # its spelling in the format that it came from; empty if we built it
        reads = writes = 0
        for operand in operands:
            if operand.kind == REGISTER:
                if operand.flags & DEF:
                    writes = writes | operand.units if writes else operand.units
                else:
                    reads = reads | operand.units if reads else operand.units
        self.reads = reads  # register units, implicit and undefined ones included
        self.writes = writes

    def operand(self, name: str) -> Operand:
        """The operand with this LLVM name, or ABSENT, whose value and units are 0."""
        position = self.opcode.positions.get(name, -1)
        return self.operands[position] if 0 <= position < len(self.operands) else ABSENT

    def note(self, name: str) -> str:
        """The value of a note such as `mmra`, or nothing."""
        for note in self.notes:
            if note.startswith(name + " "):
                return note[len(name) + 1 :]
        return ""

    def with_operands(self, operands: list[Operand]) -> "Instruction":
        changed = self._like(self.opcode, operands)
        changed.kind = self.kind
        return changed

    def with_opcode(self, code: Opcode) -> "Instruction":
        return self._like(code, self.operands)

    def with_value(self, name: str, value: int) -> "Instruction":
        """A copy with one immediate operand changed."""
        operands = self.operands.copy()
        operands[self.opcode.positions[name]] = immediate(value)
        return self.with_operands(operands)

    def located_like(self, other: "Instruction") -> "Instruction":
        """A new instruction with the debug location of another, if that has one."""
        location = other.note("debug-location") if other.notes else ""
        if not location:
            return self
        located = self.with_operands(self.operands)
        located.notes = ["debug-location " + location]
        return located

    def _like(self, code: Opcode, operands: list[Operand]) -> "Instruction":
        changed = Instruction(code, operands)
        changed.memory = self.memory
        changed.flags = self.flags
        changed.notes = self.notes
        return changed

    def __repr__(self) -> str:
        return self.text or f"{self.opcode.name} {self.operands}"


def build(name: str, *operands: Operand | int) -> Instruction:
    """A new instruction from its explicit operands. The opcode's implicit ones are added."""
    code = opcode(name)
    given = [immediate(each) if isinstance(each, int) else each for each in operands]
    given += [define(register, IMPLICIT) for register in code.implicit_defs]
    given += [use(register, IMPLICIT) for register in code.implicit_uses]
    return Instruction(code, given)


class Origin:
    """Where a line is, when that is not simply the file that was named."""

    def __init__(self, file: str, expanded_from: list[tuple[str, int]]) -> None:
        self.file = file
        self.expanded_from = expanded_from  # macro calls and includes as (file, line), innermost first
        self.is_shared = False  # its line is not this instruction's alone, or is in another file


class Site:
    """One occurrence of an instruction. A pass edits code by replacing `instruction`, or sites."""

    def __init__(self, instruction: Instruction, line: int = 0, bundled: bool = False) -> None:
        self.instruction = instruction
        self.line = line  # 0 in a binary, and for what a pass added
        self.bundled = bundled  # whether it is in one bundle with the site before it
        self.address = NO_ADDRESS
        self.origin: Origin | None = None

    def __repr__(self) -> str:
        return f"{self.line}: {self.instruction}"


def bundle_kind(sites: list[Site], position: int) -> int:
    """The kinds of the instruction at this position and of all that are bundled after it."""
    kind = sites[position].instruction.kind
    position += 1
    while position < len(sites) and sites[position].bundled:
        kind |= sites[position].instruction.kind
        position += 1
    return kind
