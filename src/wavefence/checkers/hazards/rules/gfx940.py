"""gfx942 and gfx950: results that are not forwarded to the next VALU instruction."""

from typing import Final

from wavefence.checkers.finding import Rule
from wavefence.checkers.hazards.model import (
    CHECK,
    READS,
    RESULTS,
    SCALARS,
    SOURCES,
    VGPRS,
    WRITES,
    Hazard,
    Matcher,
    all_known_rules,
    disputed,
    harmless,
    kind,
)
from wavefence.checkers.hazards.rules.common import (
    INLINE_ASM,
    PERMLANE,
    SALU_WRITES_SGPR,
    TRANS,
    VALU,
    VALU_WRITES_SGPR,
    VALU_WRITES_VGPR,
    VCMPX,
    having,
)
from wavefence.ir.instruction import Instruction
from wavefence.isa import kinds
from wavefence.isa.opcodes import Opcode
from wavefence.isa.registers import EXEC, VCC
from wavefence.isa.target import Target

_WHOLE_DWORD: Final = 6  # as SDWA's dst_sel
_HIGH_RESULT: Final = 8  # in src0_modifiers
_ODD_BYTE: Final = 4  # in src2_modifiers


def _rule(name: str, summary: str) -> Rule:
    return Rule(name, having("gfx940-insts"), summary, "AMD's CDNA3 and CDNA4 ISA manuals, 4.5")


_TRANS: Final = _rule(
    "hazard-trans-forwarding",
    "A transcendental result needs 1 wait state before another sort of VALU instruction reads it.",
)
_PARTIAL: Final = _rule(
    "hazard-partial-write",
    "A result that SDWA or op_sel moves within its register needs 1 wait state before a VALU uses it.",
)
_HALVES: Final = Rule(
    "hazard-conversion-halves",
    having("gfx940-insts"),
    "Two conversions to parts of one VGPR need 1 wait state between them, whichever part comes first.",
    "AMD's CDNA3 ISA manual, 7.2; the CDNA4 manual, 7.3",
)
_SGPR: Final = _rule(
    "hazard-sgpr-valu", "A VALU needs 2 wait states to read an SGPR or VCC that a VALU wrote."
)
_READLANE: Final = _rule(
    "hazard-readlane-vgpr",
    "v_readlane and v_readfirstlane need 1 wait state after a VALU writes their source.",
)
_LANE_EXEC: Final = _rule(
    "hazard-lane-exec",
    "v_readlane, v_readfirstlane and v_writelane need 4 wait states after a VALU writes EXEC.",
)
_PERMLANE: Final = Rule(
    "hazard-permlane-swap",
    having("gfx950-insts"),
    "v_permlane*_swap needs 2 wait states after a VALU writes its VGPRs, and 4 after v_cmpx.",
    "AMD's CDNA4 ISA manual, 4.5",
)


def _can_move_result(code: Opcode) -> bool:
    selects = "dst_sel" in code.positions or "op_sel" in code.positions or "fp4-result" in code.traits
    return code.kind & kinds.VALU != 0 and selects


def _moves_result(instruction: Instruction, target: Target) -> bool:
    code = instruction.opcode
    if "dst_sel" in code.positions and instruction.operand("dst_sel").value != _WHOLE_DWORD:
        return True
    if "op_sel" in code.positions and (
        instruction.operand("src0_modifiers").value & _HIGH_RESULT
        or ("fp8-result" in code.traits and instruction.operand("src2_modifiers").value & _ODD_BYTE)
    ):
        return True
    return "fp4-result" in code.traits or (_is_mix(instruction) and all_known_rules(target))


def _converts_to_part(code: Opcode) -> bool:
    name = code.name
    if not name.startswith("V_CVT_") or "op_sel" not in code.positions:
        return False
    is_narrow = any(f"_{small}_{large}" in name for small in ("FP8", "BF8", "FP4") for large in ("F", "BF"))
    return is_narrow or name.startswith(("V_CVT_SR_F16_", "V_CVT_SR_BF16_"))


def _is_mix(instruction: Instruction) -> bool:
    """v_fma_mixlo and v_fma_mixhi, which write one half of their result's register."""
    return instruction.kind & kinds.VOP3P != 0 and "vdst_in" in instruction.opcode.positions


def _is_packed(producer: Instruction, consumer: Instruction, shared: int, target: Target) -> bool:
    return producer.kind & kinds.VOP3P != 0 and not _is_mix(producer)


def _is_disputed_mix(producer: Instruction, consumer: Instruction, shared: int, target: Target) -> bool:
    selects = producer.operand("src0_modifiers").value & _HIGH_RESULT != 0
    return _is_mix(producer) and not (selects and "_MIXHI_" in producer.opcode.name)


def _replaces_whole(producer: Instruction, consumer: Instruction, shared: int, target: Target) -> bool:
    """An instruction that keeps part of its result's register has to read the register."""
    keeps_part = "op_sel" in consumer.opcode.positions and not consumer.kind & kinds.VOP3P
    return not keeps_part and not shared & consumer.reads


def _is_carry_in(producer: Instruction, consumer: Instruction, shared: int, target: Target) -> bool:
    if not consumer.opcode.name.startswith(("V_ADDC_", "V_SUBB", "V_CNDMASK_")):
        return False
    return not shared & (consumer.operand("src0").units | consumer.operand("src1").units)


_USES: Final = Matcher(kinds.VALU | kinds.INLINE_ASM, READS | WRITES)
_WRITES_PART: Final = Matcher(_converts_to_part, RESULTS, named="vdst")
_PICKS_LANE: Final = Matcher("V_READLANE_ V_READFIRSTLANE_ V_WRITELANE_", units=EXEC.units)
_CARRY_IN: Final = disputed("LLVM waits for a carry-in too, and the manuals do not", _is_carry_in)
_PARTIAL_OVERRIDES: Final = [
    harmless("in a packed instruction that bit is op_sel_hi, which moves no result", _is_packed),
    disputed("newer LLVM waits after every mixlo and mixhi, and the manuals do not", _is_disputed_mix),
    disputed("LLVM waits before an overwrite too, and the manuals only before a read", _replaces_whole),
]

ROWS: Final = [
    Hazard(_TRANS, Matcher(TRANS, RESULTS), Matcher(kind(kinds.VALU, but=kinds.TRANS), SOURCES), 1),
    Hazard(
        _PARTIAL,
        Matcher(_can_move_result, RESULTS, named="vdst", when=_moves_result),
        _USES,
        1,
        overrides=_PARTIAL_OVERRIDES,
    ),
    Hazard(_PARTIAL, Matcher(INLINE_ASM, WRITES), _USES, 1),
    Hazard(
        _HALVES,
        _WRITES_PART,
        _WRITES_PART,
        1,
        overrides=[disputed("compilers wait only after a conversion to a part other than the lowest")],
        only=all_known_rules,
        used_by=CHECK,
    ),
    Hazard(
        _SGPR,
        VALU_WRITES_SGPR,
        Matcher(VALU, SOURCES, SCALARS),
        2,
        also_killed_by=SALU_WRITES_SGPR,
        overrides=[_CARRY_IN],
    ),
    Hazard(
        _SGPR,
        VALU_WRITES_SGPR,
        Matcher(VALU, units=VCC.units, when=lambda instruction, target: instruction.reads & VCC.units != 0),
        2,
        also_killed_by=SALU_WRITES_SGPR,
        overrides=[_CARRY_IN],
    ),
    Hazard(_READLANE, VALU_WRITES_VGPR, Matcher("V_READLANE_ V_READFIRSTLANE_", SOURCES, named="src0"), 1),
    Hazard(_LANE_EXEC, VALU_WRITES_SGPR, _PICKS_LANE, 4, also_killed_by=SALU_WRITES_SGPR),
    # What the row above lets pass. Tensile's integer division does this.
    Hazard(
        _LANE_EXEC,
        VALU_WRITES_SGPR,
        _PICKS_LANE,
        4,
        overrides=[disputed("the SALU has replaced exec since, but the manuals make no exception for that")],
        only=all_known_rules,
        used_by=CHECK,
    ),
    Hazard(_PERMLANE, VALU_WRITES_VGPR, Matcher(PERMLANE, SOURCES, VGPRS), 2),
    Hazard(_PERMLANE, VCMPX, Matcher(PERMLANE, units=EXEC.units), 4),
]
