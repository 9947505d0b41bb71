"""Words that several families use: sorts of instruction, ways to count, and waits that clear."""

from collections.abc import Callable
from typing import Final

from wavefence.checkers.hazards.sides import (
    SCALARS,
    VGPRS,
    WRITES,
    OpcodeTest,
    Side,
    clobbered_by,
    kind,
    named,
)
from wavefence.ir.function import Function
from wavefence.ir.instruction import Instruction
from wavefence.isa import kinds, registers
from wavefence.isa.opcodes import Opcode
from wavefence.isa.target import Target
from wavefence.isa.wait_fields import DEPCTR_FIELDS

NO_CODE: Final = kinds.META | kinds.BUNDLE
MEMORY: Final = kinds.VMEM | kinds.DS

VALU: Final = kind(kinds.VALU)
SALU: Final = kind(kinds.SALU)
TRANS: Final = kind(kinds.TRANS)
INLINE_ASM: Final = kind(kinds.INLINE_ASM)
SETREG: Final = named("S_SETREG_")
GETREG: Final = named("S_GETREG_")
PERMLANE: Final = named("V_PERMLANE")

VALU_WRITES_SGPR: Final = Side(VALU, WRITES, SCALARS)
SALU_WRITES_SGPR: Final = Side(SALU, WRITES, SCALARS)
VALU_WRITES_VGPR: Final = Side(VALU, WRITES, VGPRS)
VCMPX: Final = Side(
    lambda code: code.kind & kinds.VALU != 0 and (code.kind & kinds.VOPC != 0 or "compare" in code.traits),
    WRITES,
    units=registers.EXEC.units,
)

# Hardware registers, by their number in s_getreg and s_setreg.
HW_MODE: Final = 1


class Clock:
    """What a distance is counted in."""

    def __init__(self, unit: str, ticks: Callable[[Instruction, Target], int]) -> None:
        self.unit = unit
        self.ticks = ticks


def longest_nop(target: Target) -> int:
    """The most wait states that one s_nop gives. The hardware ignores higher bits of its operand."""
    return 128 if target.generation >= 12 else 16 if target.generation >= 8 else 8


def wait_states(instruction: Instruction, target: Target) -> int:
    if instruction.kind & (NO_CODE | kinds.INLINE_ASM):
        return 0
    if not instruction.kind & kinds.SOPP or instruction.opcode.name != "S_NOP":
        return 1
    repeats = instruction.operands[0].value
    return 1 + (repeats if only_llvm22_rules(target) else repeats & (longest_nop(target) - 1))


def _valu_slots(instruction: Instruction, target: Target) -> int:
    if instruction.kind & kinds.VMEM and not only_llvm22_rules(target):
        return 0  # LDS DMA is marked as VALU, but is none
    return 1 if instruction.kind & kinds.VALU else 0


WAIT_STATES: Final = Clock("wait state", wait_states)
VALU_SLOTS: Final = Clock("VALU instruction", _valu_slots)
NEVER: Final = Clock("", lambda instruction, target: 0)


def only_llvm22_rules(target: Target) -> bool:
    return target.has("llvm22-hazard-table")


def all_known_rules(target: Target) -> bool:
    return not only_llvm22_rules(target)


def lacks_interlocks(target: Target) -> bool:
    return not target.has("no-data-dep-hazard")


def having(feature: str) -> Callable[[Target], bool]:
    return lambda target: target.has(feature)


def hardware_register(instruction: Instruction) -> int:
    return instruction.operand("simm16").value & 63


def accessing(opcodes: OpcodeTest, *numbers: int) -> Side:
    """An s_getreg or s_setreg of one of these hardware registers."""
    return Side(opcodes, when=lambda instruction, target: hardware_register(instruction) in numbers)


def is_v_nop(code: Opcode) -> bool:
    return code.name.startswith("V_NOP_")


def awaits(instruction: Instruction, field: str) -> bool:
    """Whether it is an s_waitcnt_depctr that lets this counter run down to zero."""
    return (
        instruction.kind & kinds.SOPP != 0
        and instruction.opcode.name == "S_WAITCNT_DEPCTR"
        and DEPCTR_FIELDS[field].get(instruction.operands[0].value) == 0
    )


def used_units(function: Function) -> int:
    """Every register that the function names, or that one of its calls clobbers."""
    units = 0
    for instruction in {site.instruction for block in function.blocks for site in block.sites}:
        if not instruction.opcode.name.startswith("DBG_"):
            units |= instruction.reads | instruction.writes
        if instruction.kind & kinds.CALL:
            units |= clobbered_by(instruction)
    return units
