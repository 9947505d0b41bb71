"""gfx90a to gfx950: a 64-bit shift reads its amount as a register pair, so the next VGPR must exist."""

from typing import Final

from wavefence.checkers.hazards.row import CHECK, PASS, UNDECIDED, Doubt, Editor, Fault, Hazard
from wavefence.checkers.hazards.sides import SOURCES, VGPRS, Side, named
from wavefence.checkers.hazards.terms import all_known_rules, used_units
from wavefence.checkers.rule import Rule
from wavefence.ir import operand as op
from wavefence.ir.function import Function
from wavefence.ir.instruction import Instruction, build
from wavefence.ir.operand import define, use
from wavefence.isa import kinds
from wavefence.isa.registers import AGPR_UNITS, VGPR, VGPR_UNITS, Register, numbered
from wavefence.isa.target import Target

_GRANULE: Final = 8  # VGPRs are allocated in blocks of this many
_MOST_VGPRS: Final = 256

_RULE: Final = Rule(
    "hazard-shift64",
    lambda target: (
        target.has("gfx90a-insts")
        and target.generation < 10
        and (all_known_rules(target) or not target.has("gfx940-insts"))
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
    for index in range(_GRANULE - 1, _MOST_VGPRS, _GRANULE):
        if not used & numbered(VGPR, index + 1).units:
            units |= numbered(VGPR, index).units
    return units


def _highest_vgpr(function: Function) -> int:
    if function.kernel.reserved_vgprs > 0:
        last = (function.kernel.reserved_vgprs - 1) | (_GRANULE - 1)
        return numbered(VGPR, last).units if last < _MOST_VGPRS else 0
    used = used_units(function)
    calls = [site for block in function.blocks for site in block.sites if site.instruction.kind & kinds.CALL]
    if calls or used & AGPR_UNITS:  # then more is allocated
        return 0
    return 3 << (((used & VGPR_UNITS).bit_length() - 1) & ~1)


def _swap(first: Register, second: Register, flags: int) -> Instruction:
    return build("V_SWAP_B32", define(first), define(second), use(second, flags), use(first, flags))


def _moved(operand: op.Operand, register: Register, add: int) -> op.Operand:
    return operand.with_register(register).with_flags(operand.flags & ~(op.RENAMABLE | op.KILLED) | add)


def _move_amount(editor: Editor, fault: Fault) -> None:
    """Take the amount from the result's own register or, if that holds the input, from a borrowed one."""
    shift = editor.consumer
    operands = shift.operands.copy()
    at, value_at = shift.opcode.positions["src0"], shift.opcode.positions["src1"]
    amount, result = operands[at].register, operands[0].register
    if operands[value_at].register is not result:
        low = numbered(VGPR, result.index)
        editor.before_with_remedies(build("V_MOV_B32_e32", define(low), operands[at]))
        operands[at] = _moved(operands[at], low, op.KILLED)
        editor.replace(editor.position, shift.with_operands(operands))
        return
    # If the amount is the upper half of the value, the whole pair has to move.
    size = 2 if amount.units & shift.writes else 1
    free = 0
    while numbered(VGPR, free, size).units & (shift.reads | shift.writes):
        free += size
    pairs = [
        (numbered(VGPR, free + each), numbered(VGPR, amount.index + 1 - size + each)) for each in range(size)
    ]
    editor.before([build("S_WAITCNT", 0)])  # a load into the borrowed register may be in flight
    for borrowed, own in pairs:
        editor.before_with_remedies(_swap(borrowed, own, op.UNDEF))
    editor.after([_swap(own, borrowed, 0) for borrowed, own in pairs])
    operands[at] = _moved(operands[at], pairs[-1][0], op.UNDEF)
    if size == 2:
        pair = numbered(VGPR, free, 2)
        operands[0] = _moved(operands[0], pair, 0)
        operands[value_at] = _moved(operands[value_at], pair, op.UNDEF)
    editor.replace(editor.position, shift.with_operands(operands))


_SHIFTS: Final = Side(
    named("V_LSHLREV_B64_ V_LSHRREV_B64_ V_ASHRREV_I64_"), SOURCES, VGPRS, named="src0", when=_ends_a_granule
)

ROWS: Final = [
    Hazard(_RULE, None, _SHIFTS, exposed=_before_an_unused_vgpr, remedy=_move_amount, serves=PASS),
    Hazard(
        _RULE,
        None,
        _SHIFTS,
        exposed=_highest_vgpr,
        remedy=_move_amount,
        doubts=[Doubt(UNDECIDED, "it matters only if no higher VGPR is allocated", None)],
        serves=CHECK,
    ),
]
