"""gfx908: MFMA, and the moves to and from its accumulator registers."""

from collections.abc import Callable
from typing import Final

from wavefence.checkers.finding import Rule
from wavefence.checkers.hazards.model import (
    AGPRS,
    CHECK,
    RESULTS,
    SOURCES,
    VGPRS,
    WRITES,
    Between,
    Hazard,
    Matcher,
    all_known_rules,
    disputed,
    kind,
    named,
)
from wavefence.checkers.hazards.rules.common import MEMORY, cycles, is_mfma
from wavefence.ir.instruction import Instruction
from wavefence.isa import kinds
from wavefence.isa.opcodes import Opcode
from wavefence.isa.registers import EXEC
from wavefence.isa.target import Target

_LLVM: Final = "LLVM's GCNHazardRecognizer.cpp"


def _rule(name: str, summary: str, source: str = "AMD's CDNA1 ISA manual, 7.2") -> Rule:
    return Rule(
        name,
        lambda target: target.has("mai-insts") and not target.has("gfx90a-insts"),
        summary,
        source,
    )


_VALU_MAI: Final = _rule(
    "hazard-mai-input",
    "MFMA and v_accvgpr_write need 2 wait states after a VALU writes their VGPRs, and 4 for EXEC.",
)
_MFMA_MFMA: Final = _rule(
    "hazard-mai-overlap",
    "An MFMA needs 4 wait states to read another's result as A or B, and 2 to read only part of it as C.",
)
_MFMA_READ: Final = _rule(
    "hazard-mai-result-read",
    "v_accvgpr_read needs 4, 10 or 18 wait states after a 2, 8 or 16-pass MFMA writes its register.",
)
_MFMA_WRITE: Final = _rule(
    "hazard-mai-result-write",
    "v_accvgpr_write needs 1, 7 or 15 wait states after a 2, 8 or 16-pass MFMA writes its register.",
)
_MFMA_SOURCE: Final = _rule(
    "hazard-mai-source-write",
    "v_accvgpr_write needs 5 or 13 wait states after an 8 or 16-pass MFMA reads its register as C.",
)
_ACC_WRITE: Final = _rule(
    "hazard-accvgpr-write",
    "After v_accvgpr_write, its register needs 1 wait state to be read as C, and 3 for any other use.",
)
_ACC_MEMORY: Final = _rule(
    "hazard-accvgpr-memory",
    "A memory instruction needs 2 wait states after v_accvgpr_read writes its VGPR.",
    _LLVM,
)
_ACC_BETWEEN: Final = _rule(
    "hazard-accvgpr-between",
    "A v_accvgpr move does not count as a wait state between a VALU and a memory instruction that reads "
    "its result.",
    _LLVM,
)

_READ: Final = named("V_ACCVGPR_READ_")
_WRITE: Final = named("V_ACCVGPR_WRITE_")
_VALU_WRITES: Final = Matcher(kinds.VALU | kinds.INLINE_ASM, WRITES)
_MFMA_WRITES: Final = Matcher(is_mfma, RESULTS)
_MOVE_WRITES_AGPR: Final = Matcher(_WRITE, RESULTS, AGPRS)
_MOVE_READS_AGPR: Final = Matcher(_READ, SOURCES, AGPRS)
_READS_C: Final = Matcher(is_mfma, SOURCES, AGPRS, named="src2")
_READS_A_OR_B: Final = Matcher(is_mfma, SOURCES, AGPRS, but="src2")
_MEMORY_READS_VGPR: Final = Matcher(MEMORY, SOURCES, VGPRS)


def _takes_vgprs(code: Opcode) -> bool:
    return code.kind & kinds.MAI != 0 and not _READ(code)


def _by_passes(two: int, eight: int, sixteen: int) -> Callable[[Instruction, Instruction, Target], int]:
    distances = {2: two, 8: eight}
    return lambda producer, consumer, target: distances.get(cycles(producer, target), sixteen)


def _is_not_accumulating(producer: Instruction, consumer: Instruction) -> bool:
    return producer.operands[0].register is not consumer.operand("src2").register


def _after_other_passes(producer: Instruction, consumer: Instruction, target: Target) -> int:
    is_alike = cycles(producer, target) == cycles(consumer, target)
    return 0 if is_alike or _is_not_accumulating(producer, consumer) else 2


def _is_move(instruction: Instruction, target: Target) -> bool:
    return instruction.kind & kinds.MAI != 0 and not is_mfma(instruction.opcode)


ROWS: Final = [
    Hazard(_VALU_MAI, _VALU_WRITES, Matcher(_takes_vgprs, units=EXEC.units), 4),
    Hazard(_VALU_MAI, _VALU_WRITES, Matcher(_takes_vgprs, SOURCES, VGPRS), 2),
    Hazard(_MFMA_MFMA, _MFMA_WRITES, _READS_C, 2, condition=_is_not_accumulating),
    Hazard(
        _MFMA_MFMA,
        _MFMA_WRITES,
        _READS_C,
        2,
        distance_for=_after_other_passes,
        overrides=[disputed("the manual exempts only MFMAs of as many passes, and LLVM all")],
        only=all_known_rules,
        used_by=CHECK,
    ),
    Hazard(_MFMA_MFMA, _MFMA_WRITES, _READS_A_OR_B, 4),
    Hazard(_MFMA_READ, _MFMA_WRITES, _MOVE_READS_AGPR, 18, distance_for=_by_passes(4, 10, 18)),
    Hazard(_MFMA_WRITE, _MFMA_WRITES, _MOVE_WRITES_AGPR, 15, distance_for=_by_passes(1, 7, 15)),
    Hazard(_MFMA_SOURCE, _READS_C, _MOVE_WRITES_AGPR, 13, distance_for=_by_passes(0, 5, 13)),
    Hazard(_ACC_WRITE, _MOVE_WRITES_AGPR, _READS_C, 1),
    Hazard(_ACC_WRITE, _MOVE_WRITES_AGPR, _READS_A_OR_B, 3),
    Hazard(_ACC_WRITE, _MOVE_WRITES_AGPR, _MOVE_READS_AGPR, 3),
    Hazard(
        _ACC_WRITE,
        _MOVE_WRITES_AGPR,
        _MOVE_WRITES_AGPR,
        3,
        overrides=[disputed("LLVM waits before a second write, and the manual does not")],
    ),
    Hazard(_ACC_MEMORY, Matcher(_READ, WRITES), _MEMORY_READS_VGPR, 2),
    Hazard(
        _ACC_BETWEEN,
        Matcher(kind(kinds.VALU, but=kinds.MAI), WRITES),
        _MEMORY_READS_VGPR,
        2,
        between=Between(_is_move, at_least=1),
    ),
]
