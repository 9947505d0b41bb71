"""gfx11 in wave64: an SGPR that a VALU read as a lane mask, and that is then written and read again.

The pass waits straight after the write, and so need not look for readers. `check` looks from each
reader, so that it accepts a wait anywhere between.
"""

from typing import Final

from wavefence.checkers.finding import Rule
from wavefence.checkers.hazards.model import (
    CHECK,
    FAILED,
    MATCHED,
    NO_CODE,
    PASS,
    READS,
    WRITES,
    Editor,
    Hazard,
    HazardViolation,
    Matcher,
    MatchState,
    Pattern,
    all_known_rules,
)
from wavefence.checkers.hazards.rules.common import awaits, depctr, depctr_wait, stricter, wait_for
from wavefence.ir import operand as op
from wavefence.ir.edit import offsets_after_wait
from wavefence.ir.instruction import Instruction
from wavefence.ir.operand import Operand
from wavefence.isa import kinds, registers
from wavefence.isa.registers import VCC

_RULE: Final = Rule(
    "hazard-lane-mask-write",
    lambda target: target.generation == 11,
    "In wave64, an SGPR that served as a lane mask and is then written needs a wait before it is read.",
    "LLVM's GCNHazardRecognizer.cpp; Mesa's ACO, aco_insert_NOPs.cpp",
)
_ALU: Final = kinds.SALU | kinds.VALU
_TAKE_A_MASK: Final = (
    "V_ADDC_U32",
    "V_SUBB_U32",
    "V_SUBBREV_U32",
    "V_CNDMASK_B16",
    "V_CNDMASK_B32",
    "V_DIV_FMAS",
)
_NEVER_MASKS: Final = (
    registers.EXEC.units | registers.M0.units | registers.SCC.units | registers.named("sgpr_null64").units
)
_WRITE_COUNTERS: Final = "sa_sdst va_sdst va_vcc"


def _sgprs(instruction: Instruction, is_def: bool) -> list[Operand]:
    return [
        each
        for each in instruction.operands
        if each.kind == op.REGISTER
        and each.is_def == is_def
        and not each.register.is_vector
        and each.units & ~_NEVER_MASKS
        and (not each.is_implicit or each.units & VCC.units)
    ]


def _read(instruction: Instruction) -> list[Operand]:
    return _sgprs(instruction, False)


def _written(instruction: Instruction) -> list[Operand]:
    return _sgprs(instruction, True)


def _units(operands: list[Operand]) -> int:
    units = 0
    for operand in operands:
        units |= operand.units
    return units


def _mask(instruction: Instruction) -> list[Operand]:
    name = instruction.opcode.name
    if not name.startswith(_TAKE_A_MASK):
        return []
    is_named = "_e64" in name and not name.startswith("V_DIV_FMAS")
    return [instruction.operand("src2") if is_named else op.use(VCC)]


def _counter(writer: Instruction, units: int) -> str:
    return "sa_sdst" if not writer.kind & kinds.VALU else "va_vcc" if units & VCC.units else "va_sdst"


def _wait_after(editor: Editor, violation: HazardViolation) -> None:
    """Earlier waits for SGPR writes move down into this one, as far as no SGPR is read on the way."""
    target = editor.function.target
    immediate = depctr(target, _counter(editor.consumer, violation.shared))
    others = depctr(target, _WRITE_COUNTERS)
    position = editor.position
    while position >= 0:
        site = editor.sites[position]
        instruction = site.instruction
        if not instruction.kind & (NO_CODE | kinds.INLINE_ASM) and _read(instruction):
            break
        if instruction.opcode.name == "S_WAITCNT_DEPCTR" and not site.bundled:
            earlier = instruction.operands[0].value
            if earlier & others == others:
                immediate = stricter(immediate, earlier)
                editor.replace(position, None)
        position -= 1
    editor.after([depctr_wait(immediate)])
    for edit in offsets_after_wait(editor.sites, editor.position + 1):
        edit.site.instruction = edit.instructions[0]


def _reader_row(writers: int, counter: str, units: int, is_lenient: bool) -> Hazard:
    """The match state is (units whose write is yet to be found, units whose mask read is)."""

    def step(match: MatchState, instruction: Instruction, has_waited: bool) -> MatchState:
        unwritten, written = 0 if has_waited else match[0], match[1]
        if written and written & _units(_mask(instruction)):
            return MATCHED
        if is_lenient and written and instruction.kind & kinds.VALU and _read(instruction):
            written = 0  # by ACO's account, any later VALU read of an SGPR ends the mask read
        if instruction.writes & (unwritten | written) and not instruction.kind & (NO_CODE | kinds.INLINE_ASM):
            writes = _units(_written(instruction))
            written = written & ~writes | (unwritten & writes if instruction.kind & writers else 0)
            unwritten &= ~writes
        return (unwritten, written) if unwritten or written else FAILED

    return Hazard(
        _RULE,
        Matcher(writers, WRITES, pick=_written, units=units),
        Matcher(_ALU if writers == kinds.SALU else kinds.VALU, READS, pick=_read, units=units),
        pattern=Pattern(lambda consumer: (_units(_read(consumer)) & units, 0), step),
        cleared_by=lambda instruction, target: awaits(instruction, counter),
        also_cleared_by=lambda instruction, target: (
            writers == kinds.VALU and _awaits_valu_writes(instruction, units)
        ),
        remedy=wait_for(counter),
        only=lambda target: not target.wave32 and all_known_rules(target) == is_lenient,
        used_by=CHECK,
    )


def _awaits_valu_writes(instruction: Instruction, units: int) -> bool:
    """Other units wait by themselves for the SGPRs that a VALU has yet to write."""
    if instruction.kind & kinds.SALU:
        return awaits(instruction, "va_vdst") or _units(_read(instruction)) & units != 0
    return instruction.kind & (kinds.SMEM | kinds.VMEM | kinds.DS | kinds.EXPORT) != 0


_PLAIN_SGPRS: Final = registers.SCALAR_UNITS & ~VCC.units

ROWS: Final = [
    Hazard(
        _RULE,
        Matcher(lambda code: code.name.startswith(_TAKE_A_MASK), READS, pick=_mask),
        Matcher(_ALU, WRITES, pick=lambda instruction: _written(instruction)[:1]),
        # An earlier write to the mask has already been given a wait.
        killed_by=Matcher(lambda code: not code.kind & (NO_CODE | kinds.INLINE_ASM), WRITES, pick=_written),
        remedy=_wait_after,
        only=lambda target: not target.wave32,
        used_by=PASS,
    ),
    *[
        _reader_row(writers, counter, units, is_lenient)
        for is_lenient in (False, True)
        for writers, counter, units in (
            (kinds.SALU, "sa_sdst", registers.SCALAR_UNITS),
            (kinds.VALU, "va_sdst", _PLAIN_SGPRS),
            (kinds.VALU, "va_vcc", VCC.units),
        )
    ],
]
