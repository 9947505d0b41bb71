"""One side of a hazard: which instructions take part, and through which registers."""

from collections.abc import Callable
from typing import Final

from wavefence.ir import operand as op
from wavefence.ir.instruction import Instruction
from wavefence.ir.operand import Operand
from wavefence.isa import kinds, registers
from wavefence.isa.opcodes import Opcode
from wavefence.isa.target import Target

OpcodeTest = Callable[[Opcode], bool]
Test = Callable[[Instruction, Target], bool]

# Which operands. The bit for an operand is found from its DEF and IMPLICIT flags.
SOURCES: Final = 1
RESULTS: Final = 1 << op.DEF
IMPLICIT_READS: Final = 1 << op.IMPLICIT
IMPLICIT_WRITES: Final = 1 << (op.IMPLICIT | op.DEF)
READS: Final = SOURCES | IMPLICIT_READS
WRITES: Final = RESULTS | IMPLICIT_WRITES  # what a call clobbers, too
NO_OPERANDS: Final = 0

# In which register files.
SCALARS: Final = 1 << registers.SGPR | 1 << registers.TTMP | 1 << registers.SPECIAL
VGPRS: Final = 1 << registers.VGPR
AGPRS: Final = 1 << registers.AGPR
VECTORS: Final = VGPRS | AGPRS
ALL_FILES: Final = SCALARS | VECTORS

# What two instructions share when the hazard is about no register.
PIPELINE: Final = registers.named("pc_reg").units


class Side:
    """With `NO_OPERANDS` it stands for `units`, whether or not an operand names them."""

    def __init__(
        self,
        opcodes: OpcodeTest,
        roles: int = NO_OPERANDS,
        files: int = ALL_FILES,
        *,
        units: int = 0,
        named: str = "",
        but: str = "",
        when: Test | None = None,
        pick: Callable[[Instruction], list[Operand]] | None = None,
    ) -> None:
        self.opcodes = opcodes
        self.roles = roles
        self.files = files
        self.units = units if units or roles else PIPELINE  # if given, only these count
        self.named = named.split()  # if given, only the operands with these names count
        self.but = but  # an operand that does not count
        self.when = when  # a further condition, on the operands or the GPU
        self.pick = pick  # finds the operands, where the fields above cannot say which
        self.takes_clobbers = roles == WRITES and pick is None

    def takes(self, code: Opcode, position: int, operand: Operand) -> bool:
        """Whether an operand counts, going by its place, its role and its register file."""
        role = 1 << (operand.flags & (op.DEF | op.IMPLICIT))
        if not role & self.roles or not 1 << operand.register.file & self.files:
            return False
        name = code.slots[position].name if position < len(code.slots) else ""
        return name in self.named if self.named else not self.but or name != self.but

    def operands_of(self, instruction: Instruction) -> list[Operand]:
        pick = self.pick
        if pick is not None:
            return pick(instruction)
        found: list[Operand] = []
        for position, operand in enumerate(instruction.operands):
            if self.takes(instruction.opcode, position, operand):
                found.append(operand)
        return found

    def units_from(self, instruction: Instruction) -> int:
        units = 0
        for operand in self.operands_of(instruction):
            units = units | operand.units if units else operand.units
        return units

    def units_of(self, instruction: Instruction, target: Target) -> int:
        """The register units through which an instruction with one of the opcodes takes part."""
        when = self.when
        if when is not None and not when(instruction, target):
            return 0
        if self.roles == NO_OPERANDS:
            return self.units
        units = self.units_from(instruction)
        if instruction.kind & kinds.CALL and self.takes_clobbers:
            units |= clobbered_by(instruction)
        return units & self.units if self.units else units


def clobbered_by(instruction: Instruction) -> int:
    for operand in instruction.operands:
        if operand.kind == op.MASK:
            return operand.value
    return 0


def kind(any_of: int, but: int = 0) -> OpcodeTest:
    return lambda code: code.kind & any_of != 0 and code.kind & but == 0


def named(prefixes: str) -> OpcodeTest:
    """The opcodes whose names start with one of these words."""
    starts = tuple(prefixes.split())
    return lambda code: code.name.startswith(starts)


def anything(code: Opcode) -> bool:
    return True
