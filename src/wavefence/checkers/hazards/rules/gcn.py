"""gfx6 to gfx9, CDNA included: dependencies for which the hardware has no interlock."""

from collections.abc import Callable
from typing import Final

from wavefence.checkers.finding import Rule
from wavefence.checkers.hazards.model import (
    CHECK,
    FAILED,
    IMPLICIT_WRITES,
    MATCHED,
    NO_CODE,
    READS,
    RESULTS,
    SCALARS,
    SOURCES,
    VECTORS,
    VGPRS,
    WRITES,
    Editor,
    Hazard,
    HazardViolation,
    Matcher,
    MatchState,
    Pattern,
    all_known_rules,
    anything,
    disputed,
    harmless,
    undecided,
)
from wavefence.checkers.hazards.rules.common import (
    GETREG,
    HW_MODE,
    INLINE_ASM,
    MEMORY,
    SALU,
    SALU_WRITES_SGPR,
    SETREG,
    SETREG_TWICE,
    VALU,
    VALU_WRITES_SGPR,
    accessing,
    hardware_register,
    having,
    lacks_interlocks,
    same_hardware_register,
)
from wavefence.ir.instruction import Instruction, build
from wavefence.ir.operand import REGISTER
from wavefence.isa import kinds, registers
from wavefence.isa.opcodes import Opcode
from wavefence.isa.registers import EXEC, M0, VCC
from wavefence.isa.target import Target

_MANUAL: Final = "AMD's Vega and CDNA ISA manuals, 4.5"
_LLVM: Final = "LLVM's GCNHazardRecognizer.cpp"
_HW_TRAPSTS: Final = 3
_VSKIP_BIT: Final = 28
_BUFFERED_WORDS: Final = 16  # that a wave has fetched ahead
_INPUTS: Final = READS | IMPLICIT_WRITES  # an implicit write stands for a partly written tuple
_LDS_DIRECT: Final = registers.named("lds_direct").units


def _generations(first: int, last: int = 9) -> Callable[[Target], bool]:
    return lambda target: first <= target.generation <= last and lacks_interlocks(target)


def _has_dpp(target: Target) -> bool:
    """LLVM takes DPP in MIR for any GPU."""
    return lacks_interlocks(target) and (target.generation >= 8 or not all_known_rules(target))


def _rule(name: str, summary: str) -> Rule:
    return Rule(name, _generations(6), summary, _MANUAL)


_SGPR_SMEM: Final = Rule(
    "hazard-sgpr-smem",
    _generations(6, 6),
    "A scalar load needs 4 wait states after a VALU writes its SGPRs, or the SALU its buffer descriptor.",
    _LLVM,
)
_SGPR_VMEM: Final = _rule(
    "hazard-sgpr-vmem",
    "A vector memory instruction needs 5 wait states after a VALU writes an SGPR that it reads.",
)
_LANE_SELECT: Final = _rule(
    "hazard-lane-select",
    "v_readlane and v_writelane need 4 wait states after a VALU writes their lane select.",
)
_DIV_FMAS: Final = _rule("hazard-div-fmas", "v_div_fmas needs 4 wait states after a VALU writes VCC.")
_ZERO_FLAG: Final = _rule(
    "hazard-vccz-execz",
    "A VALU that reads VCCZ or EXECZ as data needs 5 wait states after a VALU writes VCC or EXEC.",
)
_DPP_VGPR: Final = Rule(
    "hazard-dpp-vgpr", _has_dpp, "DPP needs 2 wait states after its VGPR is written.", _MANUAL
)
_DPP_EXEC: Final = Rule(
    "hazard-dpp-exec", _has_dpp, "DPP needs 5 wait states after a VALU writes EXEC.", _MANUAL
)
_INTERP_READLANE: Final = Rule(
    "hazard-interp-readlane",
    _generations(6, 6),
    "v_readlane and v_readfirstlane need 1 wait state after v_interp writes their source.",
    "Mesa's ACO, README-ISA.md",
)
_GETREG: Final = _rule(
    "hazard-setreg-getreg",
    "s_getreg needs 2 wait states after s_setreg or s_setvskip writes the same hardware register.",
)
_RFE: Final = Rule(
    "hazard-setreg-rfe", _generations(8), "s_rfe needs 1 wait state after s_setreg writes TRAPSTS.", _MANUAL
)
_VSKIP: Final = _rule(
    "hazard-setreg-vskip",
    "A vector instruction needs 2 wait states after s_setreg writes the VSKIP bit of MODE.",
)
_M0: Final = Rule(
    "hazard-m0",
    _generations(8),
    "Messages and GDS need 1 wait state after the SALU writes m0; on gfx9 so do s_movrel, v_interp, "
    "LDS-direct reads and ds_*_addtid.",
    _MANUAL,
)
_M0_DMA: Final = Rule(
    "hazard-m0-lds-dma",
    _generations(9),
    "A load straight to LDS needs 1 wait state after the SALU writes m0.",
    _MANUAL,
)
_STORE_DATA: Final = Rule(
    "hazard-wide-store",
    _generations(7),
    "A VALU may overwrite the data of a store wider than 64 bits only after 1 wait state; on gfx942 and "
    "gfx950 after 2, or 1 with an SGPR offset.",
    _MANUAL + "; llvm#197267",
)
_ICACHE: Final = Rule(
    "hazard-icache-inv",
    _generations(9),
    "A jump or 16 separate s_nops must follow s_icache_inv, to empty the instruction buffer.",
    "AMD's Vega and CDNA ISA manuals, S_ICACHE_INV",
)


def _is_buffer_load(code: Opcode) -> bool:
    base = code.positions.get("sbase", -1)
    return code.kind & kinds.SMEM != 0 and base >= 0 and code.slots[base].bits == 128


def _writes_vskip(instruction: Instruction, target: Target) -> bool:
    field = instruction.operand("simm16").value
    first, size = field >> 6 & 31, (field >> 11 & 31) + 1
    return hardware_register(instruction) == HW_MODE and first <= _VSKIP_BIT < first + size


def _reads_m0_early(instruction: Instruction, target: Target) -> bool:
    name = instruction.opcode.name
    if instruction.kind & kinds.DS:
        is_gds = instruction.kind & kinds.GWS != 0 or instruction.operand("gds").value != 0
        return is_gds or name == "DS_ORDERED_COUNT" or (target.generation == 9 and "_ADDTID_" in name)
    if name in ("S_SENDMSG", "S_SENDMSGHALT", "S_TTRACEDATA"):
        return True
    return target.generation == 9 and (
        instruction.kind & (kinds.VINTRP | kinds.SALU) != 0 or instruction.reads & _LDS_DIRECT != 0
    )


def _may_read_m0_early(code: Opcode) -> bool:
    is_vector = code.kind & (kinds.DS | kinds.VINTRP | kinds.VALU) != 0
    return is_vector or code.name.startswith(("S_SENDMSG", "S_MOVREL")) or code.name == "S_TTRACEDATA"


def _is_wide_store(code: Opcode) -> bool:
    data = code.positions.get("vdata", -1)
    is_store = code.kind & kinds.STORES != 0 and code.kind & (kinds.BUFFER | kinds.FLAT) != 0
    return is_store and data >= 0 and code.slots[data].bits > 64


def _has_sgpr_offset(instruction: Instruction, target: Target) -> bool:
    return instruction.operand("soffset").kind == REGISTER


def _has_hazard_despite_offset(target: Target) -> bool:
    return target.has("gfx940-insts") and not target.has("llvm22-wide-store-offset")


def _needs_fresh_fetch(code: Opcode) -> bool:
    is_jump = code.kind & (kinds.BRANCH | kinds.CALL | kinds.RETURN | kinds.TERMINATOR) != 0
    return not is_jump and not code.kind & (NO_CODE | kinds.INLINE_ASM) and code.name != "S_NOP"


def _count_nops(match: MatchState, instruction: Instruction, clears: bool) -> MatchState:
    """The match state is how many s_nops have been passed."""
    name = instruction.opcode.name
    if name == "S_ICACHE_INV":
        return MATCHED
    if instruction.kind & NO_CODE:
        return match
    return (match[0] + 1,) if name == "S_NOP" and match[0] + 1 < _BUFFERED_WORDS else FAILED


def _drain_instruction_buffer(editor: Editor, violation: HazardViolation) -> None:
    present = 0
    while (
        present < editor.position
        and editor.sites[editor.position - present - 1].instruction.opcode.name == "S_NOP"
    ):
        present += 1
    editor.before([build("S_NOP", 0)] * (_BUFFERED_WORDS - present))


def _reads(name: str) -> Matcher:
    units = registers.named(name).units
    source = VCC if name == "src_vccz" else EXEC
    return Matcher(VALU, units=source.units, when=lambda instruction, target: instruction.reads & units != 0)


_SALU_WRITES_M0: Final = Matcher(SALU, WRITES, units=M0.units)
_VMEM_READS_SGPR: Final = Matcher(kinds.VMEM, _INPUTS, SCALARS)
_SETS_REGISTER: Final = Matcher(SETREG)
_STORES_WIDE: Final = Matcher(
    _is_wide_store,
    SOURCES | RESULTS,
    named="vdata",
    when=lambda instruction, target: not _has_sgpr_offset(instruction, target),
)
_STORES_WIDE_AT_OFFSET: Final = Matcher(
    _is_wide_store, SOURCES | RESULTS, named="vdata", when=_has_sgpr_offset
)

_NOT_IN_LLVM: Final = disputed("Mesa's ACO keeps this rule on this GPU, and LLVM does not")
_BUFFER_LOAD: Final = disputed(
    "LLVM waits before a buffer load too, and the manuals do not name it",
    lambda producer, consumer, shared, target: (
        consumer.kind & kinds.BUFFER != 0 and "_LOAD_" in consumer.opcode.name
    ),
)
_ONLY_EXEC: Final = undecided(
    "LLVM counts EXEC as an operand here, and the manuals and many shipped kernels do not",
    lambda producer, consumer, shared, target: not shared & ~EXEC.units,
)
_DPP_OVERRIDES: Final = [
    harmless(
        "the manuals name only VALU writes",
        lambda producer, consumer, shared, target: not producer.kind & (kinds.VALU | kinds.INLINE_ASM),
    ),
    disputed(
        "only the first source crosses lanes, and Mesa's ACO checks no other",
        lambda producer, consumer, shared, target: not shared & consumer.operand("src0").units,
    ),
]


ROWS: Final = [
    Hazard(_SGPR_SMEM, VALU_WRITES_SGPR, Matcher(kinds.SMEM, _INPUTS), 4),
    Hazard(_SGPR_SMEM, SALU_WRITES_SGPR, Matcher(_is_buffer_load, _INPUTS), 4),
    Hazard(
        _SGPR_VMEM,
        VALU_WRITES_SGPR,
        _VMEM_READS_SGPR,
        5,
        also_killed_by=SALU_WRITES_SGPR,
        only=_generations(8),
        overrides=[_ONLY_EXEC],
    ),
    Hazard(
        _SGPR_VMEM,
        VALU_WRITES_SGPR,
        _VMEM_READS_SGPR,
        5,
        also_killed_by=SALU_WRITES_SGPR,
        only=lambda target: target.generation < 8 and all_known_rules(target),
        overrides=[_NOT_IN_LLVM],
        used_by=CHECK,
    ),
    Hazard(
        _LANE_SELECT,
        VALU_WRITES_SGPR,
        Matcher("V_READLANE_ V_WRITELANE_", SOURCES, SCALARS, named="src1"),
        4,
        also_killed_by=SALU_WRITES_SGPR,
    ),
    Hazard(_DIV_FMAS, VALU_WRITES_SGPR, Matcher("V_DIV_FMAS_", units=VCC.units), 4),
    Hazard(_ZERO_FLAG, VALU_WRITES_SGPR, _reads("src_vccz"), 5, only=all_known_rules),
    Hazard(_ZERO_FLAG, VALU_WRITES_SGPR, _reads("src_execz"), 5, only=all_known_rules),
    Hazard(
        _DPP_VGPR,
        Matcher(anything, WRITES, VGPRS),
        Matcher(kinds.DPP, _INPUTS, VGPRS),
        2,
        overrides=_DPP_OVERRIDES,
    ),
    Hazard(_DPP_EXEC, VALU_WRITES_SGPR, Matcher(kinds.DPP, units=EXEC.units), 5),
    Hazard(
        _INTERP_READLANE,
        Matcher(kinds.VINTRP, RESULTS),
        Matcher("V_READLANE_ V_READFIRSTLANE_", SOURCES, VGPRS),
        1,
        only=all_known_rules,
    ),
    Hazard(_GETREG, _SETS_REGISTER, Matcher(GETREG), 2, condition=same_hardware_register),
    Hazard(_GETREG, Matcher("S_SETVSKIP"), accessing(GETREG, HW_MODE), 2, only=all_known_rules),
    Hazard(
        SETREG_TWICE,
        _SETS_REGISTER,
        _SETS_REGISTER,
        1,
        condition=same_hardware_register,
        only=_generations(6, 7),
    ),
    Hazard(
        SETREG_TWICE,
        _SETS_REGISTER,
        _SETS_REGISTER,
        2,
        condition=same_hardware_register,
        only=_generations(8),
    ),
    Hazard(_RFE, accessing(SETREG, _HW_TRAPSTS), Matcher("S_RFE_B64"), 1),
    Hazard(_RFE, accessing(SETREG, _HW_TRAPSTS), Matcher("S_RFE_RESTORE_B64"), 1, only=all_known_rules),
    Hazard(
        _ICACHE,
        Matcher("S_ICACHE_INV"),
        Matcher(_needs_fresh_fetch),
        4 * _BUFFERED_WORDS,  # only bounds the search: the pattern counts instructions, not wait states
        pattern=Pattern(lambda consumer: (0,), _count_nops),
        remedy=_drain_instruction_buffer,
        overrides=[undecided("it matters only if the code that follows has been rewritten")],
        only=all_known_rules,
    ),
    Hazard(
        _VSKIP,
        Matcher(SETREG, when=_writes_vskip),
        Matcher(kinds.VALU | MEMORY | kinds.EXPORT),
        2,
        only=all_known_rules,
        overrides=[undecided("it matters only if the bit changes")],
    ),
    Hazard(_M0, _SALU_WRITES_M0, Matcher(_may_read_m0_early, units=M0.units, when=_reads_m0_early), 1),
    Hazard(
        _M0_DMA,
        _SALU_WRITES_M0,
        Matcher(lambda code: code.kind & kinds.VALU != 0 and code.kind & kinds.VMEM != 0, units=M0.units),
        1,
        overrides=[_BUFFER_LOAD, undecided("many shipped kernels leave this wait state out")],
    ),
    *[
        Hazard(_STORE_DATA, store, overwrites, distance, only=only)
        for overwrites in (Matcher(VALU, RESULTS, VECTORS), Matcher(INLINE_ASM, WRITES, VECTORS))
        for store, distance, only in (
            (_STORES_WIDE, 1, lambda target: not target.has("gfx940-insts")),
            (_STORES_WIDE, 2, having("gfx940-insts")),
            (_STORES_WIDE_AT_OFFSET, 1, _has_hazard_despite_offset),
        )
    ],
]
