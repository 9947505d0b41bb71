"""gfx10's errata. Most last until something clears them, however long that takes."""

from typing import Final

from wavefence.checkers.finding import Rule
from wavefence.checkers.hazards.model import (
    CHECK,
    READS,
    RESULTS,
    SCALARS,
    WRITES,
    Between,
    Editor,
    Hazard,
    HazardViolation,
    Matcher,
    OpcodePredicate,
    all_known_rules,
    disputed,
)
from wavefence.checkers.hazards.rules.common import (
    BY_COUNTER,
    PERMLANE,
    VALU,
    VALU_WRITES_SGPR,
    VCMPX,
    awaits,
    awaits_sources,
    drains,
    having,
    is_v_nop,
    wait_for,
)
from wavefence.ir import operand as op
from wavefence.ir.instruction import Instruction, build
from wavefence.ir.operand import Operand, define, use
from wavefence.isa import kinds, wait_fields
from wavefence.isa.opcodes import Opcode
from wavefence.isa.registers import EXEC, MODE, NULL
from wavefence.isa.target import Target

_SOURCES: Final = "LLVM's GCNHazardRecognizer.cpp; Mesa's ACO, aco_insert_NOPs.cpp"


def _only_manual_has_permlane(target: Target) -> bool:
    """LLVM and ACO take the erratum to be mended in gfx10.3, but RDNA2's manual still has it."""
    return target.generation == 10 and target.has("gfx10-3-insts") and all_known_rules(target)


_VMEM_SGPR: Final = Rule(
    "hazard-vmem-scalar-write",
    having("vmem-to-scalar-write-hazard"),
    "Before a scalar instruction overwrites an SGPR that a vector memory or LDS instruction reads, a VALU "
    "instruction or a wait must run.",
    _SOURCES,
)
_PERMLANE: Final = Rule(
    "hazard-vcmpx-permlane",
    lambda target: target.has("vcmpx-permlane-hazard") or _only_manual_has_permlane(target),
    "A VALU instruction must run between v_cmpx and v_permlane; on gfx10 v_nop does not count.",
    'AMD\'s RDNA and CDNA5 ISA manuals, "PERMLANE Specific Rules"; ' + _SOURCES,
)
_SMEM_SGPR: Final = Rule(
    "hazard-smem-valu-write",
    having("smem-to-vector-write-hazard"),
    "Before a VALU overwrites an SGPR that a scalar load reads, a SALU instruction or lgkmcnt(0) must run.",
    _SOURCES,
)
_EXEC: Final = Rule(
    "hazard-exec-read-vcmpx",
    having("vcmpx-exec-war-hazard"),
    "Before a VALU overwrites EXEC that another unit reads, a VALU SGPR write or sa_sdst(0) must run.",
    _SOURCES,
)
_BRANCH: Final = Rule(
    "hazard-lds-branch-vmem",
    having("lds-branch-vmem-war-hazard"),
    "An LDS and a vector memory instruction, in either order, need s_waitcnt_vscnt 0 across a branch.",
    _SOURCES,
)
_NSA: Final = Rule(
    "hazard-nsa-buffer",
    having("nsa-to-vmem-bug"),
    "A buffer instruction with bit 1 or 2 of its offset set needs 1 wait state after a long NSA image "
    "instruction.",
    _SOURCES,
)
_WRITELANE_NSA: Final = Rule(
    "hazard-writelane-nsa",
    having("nsa-to-vmem-bug"),
    "An NSA image instruction needs 1 wait state after v_writelane.",
    "Mesa's ACO, aco_insert_NOPs.cpp",
)
_DENORM: Final = Rule(
    "hazard-atomic-denorm-mode",
    lambda target: target.generation == 10,
    "s_denorm_mode needs 3 wait states, a VALU instruction or a wait after a floating-point atomic.",
    _SOURCES,
)


def _scalar_result(instruction: Instruction) -> list[Operand]:
    return [each for each in VALU_WRITES_SGPR.operands_of(instruction) if each.register is not MODE][:1]


def _is_working_valu(instruction: Instruction, target: Target) -> bool:
    return instruction.kind & kinds.VALU != 0 and not is_v_nop(instruction.opcode)


def _copy_source_to_itself(editor: Editor, violation: HazardViolation) -> None:
    source = editor.consumer.operand("src0")
    if source.flags & op.UNDEF:
        copy = build("V_MOV_B32_e32", define(source.register, op.DEAD), use(source.register, op.UNDEF))
    else:
        copy = build("V_MOV_B32_e32", define(source.register), use(source.register, op.KILLED))
    editor.before([copy])


def _ends_scalar_load_hazard(instruction: Instruction, target: Target) -> bool:
    if not instruction.kind & kinds.SALU:
        return False
    name = instruction.opcode.name
    if name.startswith("S_WAITCNT") and not name.endswith("_soft"):
        return drains(instruction, target, wait_fields.DS)
    return not instruction.kind & kinds.SOPP and name not in ("S_SETVSKIP", "S_VERSION")


def _ends_exec_read_hazard(instruction: Instruction, target: Target) -> bool:
    if not instruction.kind & kinds.VALU:
        return awaits(instruction, "sa_sdst")
    is_implicit = [each for each in VALU_WRITES_SGPR.operands_of(instruction) if each.is_implicit]
    return "sdst" in instruction.opcode.positions or len(is_implicit) > 0


def _is_lds(code: Opcode) -> bool:
    return code.kind & kinds.DS != 0 or (code.kind & kinds.VMEM != 0 and code.kind & kinds.VALU != 0)


def _is_vmem(code: Opcode) -> bool:
    return code.kind & kinds.VMEM != 0 and not _is_lds(code)


def _across_branch(first: OpcodePredicate, second: OpcodePredicate) -> Hazard:
    return Hazard(
        _BRANCH,
        Matcher(first),
        Matcher(second),
        between=Between(lambda instruction, target: instruction.kind & kinds.BRANCH != 0, at_least=1),
        cleared_by=lambda instruction, target: (
            second(instruction.opcode) or drains(instruction, target, wait_fields.STORE)
        ),
        remedy=lambda editor, violation: editor.before([build("S_WAITCNT_VSCNT", use(NULL, op.UNDEF), 0)]),
    )


def _nsa_addresses(code: Opcode) -> int:
    if code.traits.get("image-encoding") != "gfx10-nsa":
        return 0
    return code.positions["srsrc"] - code.positions["vaddr0"]


def _is_valu_or_wait(instruction: Instruction, target: Target) -> bool:
    name = instruction.opcode.name
    is_wait = name.startswith(("S_WAITCNT", "S_WAIT_IDLE")) and not name.endswith(("DEPCTR", "lds_direct"))
    return is_wait or instruction.kind & kinds.VALU != 0


_PERMUTES: Final = Matcher(PERMLANE, units=EXEC.units)
_SCALAR_WRITES: Final = Matcher(kinds.SALU | kinds.SMEM, RESULTS)

ROWS: Final = [
    *[
        Hazard(
            _VMEM_SGPR,
            Matcher(group, READS, SCALARS),
            _SCALAR_WRITES,
            cleared_by=awaits_sources,
            also_cleared_by=has_finished,
            remedy=wait_for("vm_vsrc"),
        )
        for group, has_finished in BY_COUNTER
    ],
    Hazard(
        _PERMLANE,
        VCMPX,
        _PERMUTES,
        cleared_by=_is_working_valu,
        also_cleared_by=lambda instruction, target: target.generation > 10 and is_v_nop(instruction.opcode),
        remedy=_copy_source_to_itself,
        only=having("vcmpx-permlane-hazard"),
    ),
    Hazard(
        _PERMLANE,
        VCMPX,
        _PERMUTES,
        1,
        detail=lambda producer, shared: (
            "the manual asks for a VALU instruction between v_cmpx and v_permlane"
        ),
        remedy=_copy_source_to_itself,
        only=_only_manual_has_permlane,
    ),
    Hazard(
        _PERMLANE,
        VCMPX,
        _PERMUTES,
        cleared_by=_is_working_valu,
        remedy=_copy_source_to_itself,
        overrides=[
            disputed("the manual forbids only the very next place, and compilers keep no such rule here")
        ],
        only=_only_manual_has_permlane,
        used_by=CHECK,
    ),
    Hazard(
        _SMEM_SGPR,
        Matcher(kinds.SMEM, READS),
        Matcher(VALU, WRITES, pick=_scalar_result),
        cleared_by=_ends_scalar_load_hazard,
        remedy=lambda editor, violation: editor.before([build("S_MOV_B32", define(NULL), 0)]),
    ),
    Hazard(
        _EXEC,
        Matcher(
            lambda code: not code.kind & kinds.VALU,
            units=EXEC.units,
            when=lambda instruction, target: instruction.reads & EXEC.units != 0,
        ),
        Matcher(VALU, WRITES, units=EXEC.units),
        cleared_by=_ends_exec_read_hazard,
        also_cleared_by=lambda instruction, target: instruction.opcode.name.startswith(
            ("V_READLANE_", "V_READFIRSTLANE_")
        ),
        remedy=wait_for("sa_sdst"),
    ),
    _across_branch(_is_lds, _is_vmem),
    _across_branch(_is_vmem, _is_lds),
    Hazard(
        _NSA,
        Matcher(lambda code: _nsa_addresses(code) > 5),
        Matcher(kinds.BUFFER, when=lambda instruction, target: instruction.operand("offset").value & 6 != 0),
        1,
    ),
    Hazard(
        _WRITELANE_NSA,
        Matcher("V_WRITELANE_"),
        Matcher(lambda code: _nsa_addresses(code) > 0),
        1,
        overrides=[disputed("Mesa's ACO keeps this rule, and LLVM does not")],
        only=all_known_rules,
        used_by=CHECK,
    ),
    Hazard(
        _DENORM,
        Matcher(lambda code: code.kind & kinds.VMEM != 0 and "fp-atomic" in code.traits),
        Matcher("S_DENORM_MODE"),
        3,
        cleared_by=_is_valu_or_wait,
    ),
]
