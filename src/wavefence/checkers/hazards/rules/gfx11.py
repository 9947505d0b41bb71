"""gfx11 and later: loads that bypass the scoreboard, forwarding between VALU instructions, and WMMA."""

from typing import Final

from wavefence.checkers.finding import Rule
from wavefence.checkers.hazards.model import (
    CHECK,
    FAILED,
    MATCHED,
    PASS,
    READS,
    RESULTS,
    SOURCES,
    VALU_SLOTS,
    VGPRS,
    WRITES,
    Between,
    Editor,
    Hazard,
    HazardViolation,
    Matcher,
    MatchState,
    OpcodePredicate,
    Pattern,
    Predicate,
    SeverityOverride,
    all_known_rules,
    clobbered_by,
    disputed,
    kind,
    undecided,
)
from wavefence.checkers.hazards.rules.common import (
    BY_COUNTER,
    BY_COUNTER_OF_GFX12,
    MEMORY,
    SALU,
    TRANS,
    VALU,
    VALU_WRITES_VGPR,
    awaits,
    awaits_sources,
    depctr,
    having,
    v_nops,
    wait_for,
)
from wavefence.ir.instruction import Instruction, build
from wavefence.ir.operand import Operand
from wavefence.isa import kinds
from wavefence.isa.registers import EXEC, VGPR
from wavefence.isa.target import Target

_SOURCES: Final = "LLVM's GCNHazardRecognizer.cpp; Mesa's ACO, README-ISA.md"
_NO_VALU_WAIT: Final = 15


def _has_lds_direct(target: Target) -> bool:
    return target.generation >= 11 and not target.has("gfx125x")


_DIRECT_VALU: Final = Rule(
    "hazard-lds-direct-valu",
    _has_lds_direct,
    "A parameter or direct LDS load must wait, by its own field, for a VALU instruction that uses its VGPR.",
    _SOURCES,
)
_DIRECT_VMEM: Final = Rule(
    "hazard-lds-direct-vmem",
    _has_lds_direct,
    "A parameter or direct LDS load must wait for a memory instruction that uses its VGPR.",
    _SOURCES,
)
_FORWARDING: Final = Rule(
    "hazard-partial-forwarding",
    lambda target: target.generation == 11,
    "In wave64, a VALU needs va_vdst(0) to read two fresh VGPRs if the SALU wrote EXEC between their writes.",
    _SOURCES,
)
_TRANS_USE: Final = Rule(
    "hazard-trans-use",
    having("valu-trans-use-hazard"),
    "A transcendental result needs 6 VALU instructions, 2 transcendental ones or va_vdst(0) to be read.",
    _SOURCES,
)
_WMMA: Final = Rule(
    "hazard-wmma",
    lambda target: target.generation >= 11,
    "A WMMA needs 1 VALU instruction or v_nop before another reads its result as A, B or index.",
    "AMD's RDNA4 ISA manual, 7.12.1",
)
_DUAL: Final = Rule(
    "hazard-dual-issue-parity",
    lambda target: target.generation == 11,
    "A dual-issue instruction needs va_vdst(0) to read a fresh VGPR if the same source of its other half is "
    "a VGPR of the same parity.",
    "llvm#220348; ROCm/aotriton#183",
)
_GWS_END: Final = Rule(
    "hazard-gws-end",
    lambda target: target.generation == 11,
    "An instruction must lie between the wait for a GWS or ordered-count instruction and s_endpgm.",
    "AMD's RDNA3 ISA manual, 13.4.1",
)


def _is_trans(instruction: Instruction, target: Target) -> bool:
    return instruction.kind & kinds.TRANS != 0


def _waits_for_valu(instruction: Instruction, target: Target) -> bool:
    return instruction.kind & (MEMORY | kinds.EXPORT) != 0


def _awaits_valu(instruction: Instruction, target: Target) -> bool:
    return _waits_for_valu(instruction, target) or awaits(instruction, "va_vdst")


def _also_awaits_valu(instruction: Instruction, target: Target) -> bool:
    if instruction.kind & kinds.LDSDIR:
        return instruction.operand("waitvdst").value == 0
    return awaits(instruction, "va_vdst")


def _awaits_memory_itself(instruction: Instruction, target: Target) -> bool:
    return "waitvsrc" in instruction.opcode.positions and instruction.operand("waitvsrc").value == 0


def _awaits_memory(instruction: Instruction, target: Target) -> bool:
    is_export = instruction.kind & kinds.EXPORT != 0
    return is_export or awaits_sources(instruction, target) or _awaits_memory_itself(instruction, target)


def _allowed_in_flight(producer: Instruction, consumer: Instruction, target: Target) -> int:
    return consumer.operand("waitvdst").value


def _set_field(editor: Editor, name: str, value: int) -> None:
    if editor.consumer.operand(name).value != value:
        editor.replace(editor.position, editor.consumer.with_value(name, value))


def _wait_for_memory(editor: Editor, violation: HazardViolation) -> None:
    if "waitvsrc" in editor.consumer.opcode.positions:
        _set_field(editor, "waitvsrc", 0)
    else:
        editor.wait(depctr(editor.function.target, "vm_vsrc"))


# Partial forwarding, read backwards: within 4 VALU instructions one source is written, before that
# the SALU writes EXEC, and with at most 2 more between the two writes another source is written.
# The match state is: VALUs passed, VALUs passed at the nearest write and at the EXEC write, and the
# sources whose writes are still to be met.
_UNSEEN: Final = -1
_READS_VGPRS: Final = Matcher(VALU, SOURCES, VGPRS)


def _start_forwarding(consumer: Instruction) -> MatchState:
    return (0, _UNSEEN, _UNSEEN, *sorted({each.units for each in _READS_VGPRS.operands_of(consumer)}))


def _step_forwarding(match: MatchState, instruction: Instruction, clears: bool) -> MatchState:
    passed, nearest, switch, sources = match[0], match[1], match[2], match[3:]
    if clears or (passed > 4 and nearest == _UNSEEN):
        return FAILED
    if instruction.kind & kinds.VALU:
        unmet = tuple([units for units in sources if not units & instruction.writes])
        if len(unmet) < len(sources) and switch != _UNSEEN:
            return MATCHED if passed - nearest - 1 <= 2 else FAILED
        if len(unmet) < len(sources) and nearest == _UNSEEN:
            nearest = passed
        return (passed + 1, nearest, switch, *unmet)
    if instruction.kind & kinds.SALU and switch == _UNSEEN and nearest != _UNSEEN:
        writes_exec = (instruction.writes | clobbered_by(instruction)) & EXEC.units
        return (passed, nearest, passed, *sources) if writes_exec else match
    return match


def _has_two_sources(instruction: Instruction, target: Target) -> bool:
    return len({each.register for each in _READS_VGPRS.operands_of(instruction)}) > 1


def _sources_of_one_parity(dual: Instruction) -> list[Operand]:
    found: list[Operand] = []
    for place in ("src0", "vsrc1"):
        x, y = dual.operand(place + "X"), dual.operand(place + "Y")
        are_vgprs = x.units != 0 and y.units != 0 and x.register.file == y.register.file == VGPR
        if are_vgprs and (x.register.index ^ y.register.index) & 1 == 0:
            found += [x, y]
    return found


def _dual_row(writers: OpcodePredicate, override: SeverityOverride, used_by: int) -> Hazard:
    """No source gives the distance. This one is as far back as s_delay_alu can name a result."""
    return Hazard(
        _DUAL,
        Matcher(writers, RESULTS, VGPRS),
        _DUAL_READS,
        4,
        clock=VALU_SLOTS,
        cleared_by=_awaits_valu,
        killed_by=VALU_WRITES_VGPR,
        remedy=wait_for("va_vdst"),
        overrides=[override],
        only=all_known_rules,
        used_by=used_by,
    )


def _direct_load(when: Predicate) -> Matcher:
    return Matcher(kinds.LDSDIR, RESULTS, when=when)


_VALU_USES: Final = Matcher(VALU, READS | WRITES, VGPRS)
_SKIPS_VALU_WAIT: Final = _direct_load(lambda instruction, target: instruction.operand("waitvdst").value > 0)
_SKIPS_MEMORY_WAIT: Final = _direct_load(
    lambda instruction, target: not _awaits_memory_itself(instruction, target)
)
_DUAL_READS: Final = Matcher(kinds.VOPD, SOURCES, pick=_sources_of_one_parity)
_MAY_NOT_WAIT: Final = "a dual-issue instruction with two sources of one parity can lose its interlock"
_UNPROVEN: Final = ", though wrong results are known only after DPP"
_WMMA_WRITES: Final = Matcher(kinds.WMMA | kinds.SWMMAC, RESULTS)

ROWS: Final = [
    # The pass chooses the field anew: it starts from no wait, and the next two rows lower it.
    Hazard(
        _DIRECT_VALU,
        None,
        Matcher(kinds.LDSDIR),
        remedy=lambda editor, violation: _set_field(editor, "waitvdst", _NO_VALU_WAIT),
        used_by=PASS,
    ),
    # Transcendental instructions overtake the others, so with one on the way no count is safe.
    Hazard(
        _DIRECT_VALU,
        _VALU_USES,
        _SKIPS_VALU_WAIT,
        _NO_VALU_WAIT,
        clock=VALU_SLOTS,
        between=Between(_is_trans, at_least=1),
        cleared_by=_waits_for_valu,
        also_cleared_by=_also_awaits_valu,
        remedy=lambda editor, violation: _set_field(editor, "waitvdst", 0),
    ),
    Hazard(
        _DIRECT_VALU,
        _VALU_USES,
        _SKIPS_VALU_WAIT,
        _NO_VALU_WAIT,
        clock=VALU_SLOTS,
        distance_for=_allowed_in_flight,
        cleared_by=_waits_for_valu,
        also_cleared_by=_also_awaits_valu,
        remedy=lambda editor, violation: _set_field(editor, "waitvdst", violation.distance),
    ),
    *[
        Hazard(
            _DIRECT_VMEM,
            Matcher(group, READS | WRITES, VGPRS),
            _SKIPS_MEMORY_WAIT,
            cleared_by=_awaits_memory,
            also_cleared_by=has_finished,
            remedy=_wait_for_memory,
        )
        for group, has_finished in BY_COUNTER + BY_COUNTER_OF_GFX12
    ],
    Hazard(
        _FORWARDING,
        Matcher(SALU, WRITES, units=EXEC.units),
        Matcher(VALU, units=EXEC.units, when=_has_two_sources),
        9,
        clock=VALU_SLOTS,
        pattern=Pattern(_start_forwarding, _step_forwarding),
        cleared_by=_awaits_valu,
        also_cleared_by=_also_awaits_valu,
        remedy=wait_for("va_vdst"),
        only=lambda target: not target.wave32,
    ),
    Hazard(
        _TRANS_USE,
        Matcher(TRANS, WRITES, VGPRS),
        _READS_VGPRS,
        6,
        clock=VALU_SLOTS,
        between=Between(_is_trans, at_most=2),
        cleared_by=_awaits_valu,
        also_cleared_by=_also_awaits_valu,
        remedy=wait_for("va_vdst"),
    ),
    *[
        Hazard(
            _WMMA,
            _WMMA_WRITES,
            Matcher(group, SOURCES, named=factors),
            1,
            clock=VALU_SLOTS,
            remedy=v_nops,
            only=only,
        )
        for group, factors, only in (
            (kinds.WMMA, "src0 src1", None),
            (
                kinds.SWMMAC,
                "src0 src1 src2",
                lambda target: target.generation >= 12 or all_known_rules(target),
            ),
        )
    ],
    Hazard(
        _GWS_END,
        Matcher(lambda code: code.kind & kinds.GWS != 0 or code.name == "DS_ORDERED_COUNT"),
        Matcher("S_ENDPGM"),
        2,  # the wait itself is the first
        remedy=lambda editor, violation: editor.before([build("S_NOP", 0)] * violation.missing),
        overrides=[disputed("LLVM adds none")],
        only=all_known_rules,
        used_by=CHECK,
    ),
    _dual_row(kind(kinds.DPP), undecided(_MAY_NOT_WAIT), PASS | CHECK),
    _dual_row(kind(kinds.VALU, but=kinds.DPP), disputed(_MAY_NOT_WAIT + _UNPROVEN), CHECK),
]
