"""gfx90a to gfx950: the amount of a 64-bit shift must not be in the last allocated VGPR.

Triggered by: an amount in the last VGPR of an allocation granule, when the next granule is not
allocated. The hardware reads the amount as a register pair, so the next VGPR must exist.
Mitigated by: running the shift with its amount in any other VGPR.
"""

from typing import Final

from wavefence.checkers.finding import Rule
from wavefence.checkers.hazards.model import (
    CHECK,
    PASS,
    SOURCES,
    VGPRS,
    Editor,
    Hazard,
    HazardViolation,
    Matcher,
    undecided,
)
from wavefence.checkers.hazards.rules.common import used_units
from wavefence.ir import operand as op
from wavefence.ir.function import Function
from wavefence.ir.instruction import Instruction, build
from wavefence.ir.operand import Operand, define, use
from wavefence.isa import kinds
from wavefence.isa.registers import AGPR_UNITS, VGPR, VGPR_UNITS, Register, numbered
from wavefence.isa.target import Target

_GRANULE: Final = 8  # VGPRs are allocated in blocks of this many
_MAX_VGPRS: Final = 256

_RULE: Final = Rule(
    "hazard-shift64",
    lambda target: (
        target.has("gfx90a-insts")
        and target.generation < 10
        and not (target.has("gfx940-insts") and target.has("llvm22-shift64"))
    ),
    "The amount of a 64-bit shift must not be in the last allocated VGPR.",
    "LLVM's GCNHazardRecognizer.cpp; llvm#183839",
)


def _ends_a_granule(instruction: Instruction, target: Target) -> bool:
    amount = instruction.operand("src0").register
    return amount.file == VGPR and not amount.is_virtual and amount.index % _GRANULE == _GRANULE - 1


def _before_an_unused_vgpr(function: Function) -> int:
    """A later pass may still compact the registers, so any gap may become the end."""
    used = used_units(function)
    units = 0
    for index in range(_GRANULE - 1, _MAX_VGPRS, _GRANULE):
        if not used & numbered(VGPR, index + 1).units:
            units |= numbered(VGPR, index).units
    return units


def _highest_vgpr(function: Function) -> int:
    """The last VGPR that the descriptor allocates or, with no descriptor, that the code uses."""
    if function.kernel.reserved_vgprs > 0:
        last = (function.kernel.reserved_vgprs - 1) | (_GRANULE - 1)
        return numbered(VGPR, last).units if last < _MAX_VGPRS else 0
    used = used_units(function)
    calls = [site for block in function.blocks for site in block.sites if site.instruction.kind & kinds.CALL]
    if calls or used & AGPR_UNITS:  # then more is allocated
        return 0
    return 3 << (((used & VGPR_UNITS).bit_length() - 1) & ~1)


def _retargeted(operand: Operand, register: Register, flags: int) -> Operand:
    """The operand with another register, and without the flags that described the old one."""
    return operand.with_register(register).with_flags(operand.flags & ~(op.RENAMABLE | op.KILLED) | flags)


def _exchange(first: Register, second: Register, flags: int) -> list[Instruction]:
    """Instructions that swap the contents of two VGPR tuples of one size."""
    swaps: list[Instruction] = []
    for offset in range(first.count // 2):
        one, other = numbered(VGPR, first.index + offset), numbered(VGPR, second.index + offset)
        swaps.append(build("V_SWAP_B32", define(one), define(other), use(other, flags), use(one, flags)))
    return swaps


def _renamed(operand: Operand, old: Register, new: Register) -> Operand:
    """An operand that lies within the tuple `old` moves to the same place in `new`."""
    register = operand.register
    if operand.is_implicit or not operand.units or operand.units & ~old.units:
        return operand
    moved = numbered(VGPR, register.index - old.index + new.index, register.count // 2)
    return _retargeted(operand, moved, 0 if operand.is_def else op.UNDEF)


def _copy_amount_to_result(editor: Editor, shift: Instruction) -> list[Operand]:
    """The result's registers are dead before the shift, so one of them can hold the amount."""
    amount, holder = shift.operand("src0"), numbered(VGPR, shift.operands[0].register.index)
    editor.before_with_remedies(build("V_MOV_B32_e32", define(holder), amount))
    operands = shift.operands.copy()
    operands[shift.opcode.positions["src0"]] = _retargeted(amount, holder, op.KILLED)
    return operands


def _run_in_other_registers(editor: Editor, shift: Instruction) -> list[Operand]:
    """No register is known to be dead, so exchange the amount with another register around the shift."""
    amount, value = shift.operand("src0").register, shift.operand("src1").register
    home = value if amount.units & value.units else amount  # a pair can only move as a whole
    size = home.count // 2
    candidates = [numbered(VGPR, index, size) for index in range(0, _MAX_VGPRS, size)]
    spare = next(each for each in candidates if not each.units & (shift.reads | shift.writes))
    editor.before([build("S_WAITCNT", 0)])  # a load into the spare register may be in flight
    for swap in _exchange(spare, home, op.UNDEF):
        editor.before_with_remedies(swap)
    editor.after(_exchange(home, spare, 0))
    return [_renamed(operand, home, spare) for operand in shift.operands]


def _move_amount(editor: Editor, violation: HazardViolation) -> None:
    shift = editor.consumer
    is_in_place = shift.operands[0].register is shift.operand("src1").register
    operands = (_run_in_other_registers if is_in_place else _copy_amount_to_result)(editor, shift)
    editor.replace(editor.position, shift.with_operands(operands))


_SHIFTS: Final = Matcher(
    "V_LSHLREV_B64_ V_LSHRREV_B64_ V_ASHRREV_I64_", SOURCES, VGPRS, named="src0", when=_ends_a_granule
)

ROWS: Final = [
    Hazard(_RULE, None, _SHIFTS, at_risk_in=_before_an_unused_vgpr, remedy=_move_amount, used_by=PASS),
    Hazard(
        _RULE,
        None,
        _SHIFTS,
        at_risk_in=_highest_vgpr,
        remedy=_move_amount,
        overrides=[undecided("it matters only if no higher VGPR is allocated")],
        used_by=CHECK,
    ),
]
