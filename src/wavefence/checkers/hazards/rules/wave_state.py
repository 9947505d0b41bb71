"""gfx10 and later: reading and writing the wave's hardware registers."""

from typing import Final

from wavefence.checkers.finding import Rule
from wavefence.checkers.hazards.model import (
    CHECK,
    PASS,
    VALU_SLOTS,
    Clock,
    Editor,
    Hazard,
    HazardViolation,
    Matcher,
    all_known_rules,
    disputed,
    kind,
    undecided,
    wait_states,
)
from wavefence.checkers.hazards.rules.common import (
    GETREG,
    HW_MODE,
    MEMORY,
    SETREG,
    SETREG_TWICE,
    accessing,
    hardware_register,
    having,
    is_v_nop,
    may_be_past_a0,
    same_hardware_register,
    v_nops,
)
from wavefence.ir.instruction import Instruction, build
from wavefence.isa import kinds
from wavefence.isa.opcodes import Opcode
from wavefence.isa.target import Target
from wavefence.isa.wait_fields import idle_depctr

# Their numbers on gfx12.
_HW_STATUS: Final = 2
_HW_STATE_PRIV: Final = 4
_HW_EXCEPTION_FLAGS: Final = (17, 18)
_HW_SCRATCH_BASE: Final = (20, 21)
_HW_XNACK: Final = (33, 34)

_GFX1250: Final = having("gfx125x")
_MANUAL: Final = "AMD's CDNA5 ISA manual, 5.7.2"

_OWN_STATE: Final = Rule(
    "hazard-state-getreg",
    lambda target: target.generation >= 12,
    "s_getreg needs 1 wait state to read what s_sethalt or s_setprio has set.",
    "AMD's RDNA4 and CDNA5 ISA manuals, 5.7.2",
)
_GETREG: Final = Rule(
    "hazard-getreg-idle",
    having("gfx1250-insts"),
    "s_getreg of the status, exception and scratch base registers needs s_wait_alu 0 after other work.",
    _MANUAL,
)
_XNACK_STATE: Final = Rule(
    "hazard-xnack-state",
    _GFX1250,
    "s_getreg and s_setreg of the XNACK state and mask need s_wait_idle after a memory instruction.",
    _MANUAL,
)
_SET_MODE: Final = Rule(
    "hazard-setreg-mode",
    _GFX1250,
    "s_setreg of MODE needs 2 v_nops after a VALU instruction; s_nops do too, unless it sets just bit 0.",
    "LLVM's GCNHazardRecognizer.cpp; ROCm/rocm-systems#10208; ROCm/aiter commit 258c7fcb63",
)
_MODE_MSB: Final = Rule(
    "hazard-setreg-vgpr-msb",
    _GFX1250,
    "s_set_vgpr_msb needs 1 wait state after s_setreg writes MODE.",
    _MANUAL,
)


def _is_wait_idle(instruction: Instruction, target: Target) -> bool:
    return instruction.opcode.name == "S_WAIT_IDLE"


def _is_idle(instruction: Instruction, target: Target) -> bool:
    is_alu_wait = instruction.opcode.name == "S_WAITCNT_DEPCTR"
    return _is_wait_idle(instruction, target) or (
        is_alu_wait and not instruction.operands[0].value & idle_depctr(target)
    )


def _wait_for_alus(editor: Editor, violation: HazardViolation) -> None:
    editor.wait(0)


def _wait_until_idle(editor: Editor, violation: HazardViolation) -> None:
    editor.before([build("S_WAIT_IDLE")])


def _is_working_valu(code: Opcode) -> bool:
    return code.kind & kinds.VALU != 0 and not is_v_nop(code)


def _nops(instruction: Instruction, target: Target) -> int:
    if instruction.opcode.name == "S_NOP":
        return wait_states(instruction, target)
    return 1 if is_v_nop(instruction.opcode) else 0


def _sets_first_bit(instruction: Instruction, target: Target) -> bool:
    """LLVM 22 compares the whole immediate with MODE's number, and so sees only this one field."""
    return instruction.operand("simm16").value == HW_MODE


def _sets_other_field(instruction: Instruction, target: Target) -> bool:
    return hardware_register(instruction) == HW_MODE and not _sets_first_bit(instruction, target)


_WORK: Final = Matcher(kind(kinds.VALU | kinds.SALU | MEMORY, but=kinds.SOPP))
_VALU_WORK: Final = Matcher(_is_working_valu)
_SETS_REGISTER: Final = Matcher(SETREG)
_READS_STATUS: Final = accessing(GETREG, _HW_STATUS, _HW_STATE_PRIV, *_HW_EXCEPTION_FLAGS)
_READS_SCRATCH_BASE: Final = accessing(GETREG, *_HW_SCRATCH_BASE)
_SETS_FIRST_BIT: Final = Matcher(SETREG, when=_sets_first_bit)

# For two of the errata LLVM's pass does not look for a producer, since that may be in a caller.
ROWS: Final = [
    Hazard(
        SETREG_TWICE,
        _SETS_REGISTER,
        _SETS_REGISTER,
        1,
        condition=same_hardware_register,
        overrides=[disputed("the manual also says that no s_nop is ever needed, and compilers add none")],
        only=lambda target: target.generation == 10 and all_known_rules(target),
        used_by=CHECK,
    ),
    Hazard(_GETREG, None, _READS_STATUS, remedy=_wait_for_alus, used_by=PASS),
    Hazard(_GETREG, _WORK, _READS_STATUS, cleared_by=_is_idle, remedy=_wait_for_alus, used_by=CHECK),
    Hazard(
        _GETREG, _WORK, _READS_SCRATCH_BASE, cleared_by=_is_idle, remedy=_wait_for_alus, only=all_known_rules
    ),
    Hazard(
        _XNACK_STATE,
        Matcher(MEMORY | kinds.SMEM),
        accessing(lambda code: GETREG(code) or SETREG(code), *_HW_XNACK),
        cleared_by=_is_wait_idle,
        remedy=_wait_until_idle,
        only=all_known_rules,
    ),
    Hazard(_SET_MODE, None, _SETS_FIRST_BIT, 2, remedy=v_nops, used_by=PASS),
    Hazard(_SET_MODE, _VALU_WORK, _SETS_FIRST_BIT, 2, clock=VALU_SLOTS, remedy=v_nops, used_by=CHECK),
    Hazard(
        _SET_MODE,
        _VALU_WORK,
        Matcher(SETREG, when=_sets_other_field),
        2,
        clock=Clock("nop", _nops),
        remedy=v_nops,
        overrides=[
            undecided(
                "AMD works round this for the A0 stepping, and the manual does not have it", may_be_past_a0
            )
        ],
        only=all_known_rules,
    ),
    Hazard(_MODE_MSB, accessing(SETREG, HW_MODE), Matcher("S_SET_VGPR_MSB"), 1, only=all_known_rules),
    Hazard(
        _OWN_STATE,
        Matcher("S_SETHALT"),
        accessing(GETREG, _HW_STATUS, _HW_STATE_PRIV),
        1,
        only=all_known_rules,
    ),
    Hazard(_OWN_STATE, Matcher("S_SETPRIO"), accessing(GETREG, _HW_STATE_PRIV), 1, only=all_known_rules),
]
