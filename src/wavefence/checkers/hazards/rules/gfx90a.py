"""gfx90a, gfx942 and gfx950: MFMA, SMFMAC and dot products.

An MFMA runs on one of three pipes: DGEMM for F64, XDL for narrow types, and SGEMM for F32. Before
gfx942, XDL also does SGEMM's work. Most distances grow with the producer's number of passes.
"""

from typing import Final

from wavefence.checkers.finding import Rule
from wavefence.checkers.hazards.model import (
    CHECK,
    RESULTS,
    SOURCES,
    VECTORS,
    WRITES,
    Between,
    Hazard,
    Matcher,
    all_known_rules,
    disputed,
    only_llvm_rules,
)
from wavefence.checkers.hazards.rules.common import (
    MEMORY,
    VALU,
    cycles,
    fixed_cycles,
    is_mfma,
    lacks_interlocks,
)
from wavefence.ir.function import Function
from wavefence.ir.instruction import Instruction
from wavefence.isa import kinds
from wavefence.isa.opcodes import Opcode
from wavefence.isa.registers import EXEC, Register
from wavefence.isa.target import Target

_MANUALS: Final = "AMD's CDNA2 to CDNA4 ISA manuals, Dependency Resolution"
_LLVM: Final = "LLVM's GCNHazardRecognizer.cpp"
_MAX_DISTANCE: Final = 20


def _applies(target: Target) -> bool:
    return target.has("gfx90a-insts") and lacks_interlocks(target)


def _rule(name: str, summary: str, source: str = _MANUALS) -> Rule:
    return Rule(name, _applies, summary, source)


_VALU_MFMA: Final = _rule("hazard-mfma-input", "An MFMA needs 2 wait states after a VALU writes its input.")
_EXEC_MFMA: Final = _rule("hazard-mfma-exec", "An MFMA needs 4 wait states after a VALU writes EXEC.")
_ACCUMULATOR: Final = _rule(
    "hazard-mfma-accumulator",
    "An MFMA needs up to 18 wait states to read another's result as C, unless it takes it over whole.",
)
_MIXED: Final = _rule(
    "hazard-mfma-mixed-accumulator",
    "An MFMA that takes over the accumulator of a different MFMA may need as long as for a partial overlap.",
    "llvm#218363",
)
_FACTOR: Final = _rule(
    "hazard-mfma-factor", "An MFMA needs 4 to 20 wait states to read another's result as A, B or index."
)
_READ: Final = _rule(
    "hazard-mfma-read",
    "A VALU or memory instruction needs 4 to 20 wait states to read an MFMA's result.",
    _MANUALS + "; llvm#222040",
)
_WRITE: Final = _rule("hazard-mfma-write", "Overwriting an MFMA's result needs 4 to 20 wait states.")
_SOURCE_WRITE: Final = _rule(
    "hazard-mfma-source-write",
    "Overwriting what an XDL MFMA reads as C needs one wait state fewer than it has passes.",
)
_DOT: Final = _rule(
    "hazard-dot",
    "A dot product's result needs 3 wait states, unless the same opcode adds to it or overwrites it.",
)
_FMA64: Final = _rule(
    "hazard-dgemm-fma64", "v_fma_f64 and v_fmac_f64 need 2 wait states after an F64 MFMA.", _LLVM
)
_DGEMM_BETWEEN: Final = Rule(
    "hazard-dgemm-between",
    lambda target: _applies(target) and not target.has("gfx940-insts"),
    "An F64 MFMA is no wait state between a VALU and a memory instruction that reads its result.",
    _LLVM,
)


def _is_dgemm(instruction: Instruction, target: Target) -> bool:
    return "dgemm" in instruction.opcode.traits


def _is_xdl(instruction: Instruction, target: Target) -> bool:
    if target.has("gfx940-insts"):
        return "gfx940-xdl" in instruction.opcode.traits
    return not _is_dgemm(instruction, target)


def _max_passes(code: Opcode, target: Target) -> int:
    return fixed_cycles(code, target) or (16 if "_32X32X" in code.name else 8)


def _max_distance(producer: Opcode, target: Target) -> int:
    if "dgemm" in producer.traits:
        return _MAX_DISTANCE
    return _max_passes(producer, target) + (4 if target.has("gfx950-insts") else 3)


def _until_written(producer: Instruction, consumer: Instruction, target: Target) -> int:
    """Until the result is in its registers."""
    passes = cycles(producer, target)
    if _is_dgemm(producer, target):
        return 6 if passes == 4 else passes + 3
    if not _is_xdl(producer, target):
        return passes + 2
    return passes + (4 if passes > 2 and target.has("gfx950-insts") else 3)


def _until_readable(producer: Instruction, consumer: Instruction, target: Target) -> int:
    if consumer.kind & (MEMORY | kinds.EXPORT) and _is_dgemm(producer, target):
        return 9 if cycles(producer, target) == 4 else 18
    return _until_written(producer, consumer, target)


def _until_writable(producer: Instruction, consumer: Instruction, target: Target) -> int:
    """LLVM 22 keeps gfx942's distance after gfx950's slower F64 MFMA. The manual has one for both uses."""
    distance = _until_written(producer, consumer, target)
    return min(distance, 11) if only_llvm_rules(target) and _is_dgemm(producer, target) else distance


def _after_overlap(producer: Instruction, consumer: Instruction, target: Target) -> int:
    """For a C operand that is not exactly the producer's result."""
    passes = cycles(producer, target)
    to_xdl = _is_xdl(consumer, target)
    if _is_dgemm(producer, target):
        return 0 if to_xdl else 4 if passes == 4 else passes + 1
    if not target.has("gfx940-insts"):
        return passes if to_xdl else passes + 1
    if not _is_xdl(producer, target):
        is_free = target.has("gfx950-insts") or only_llvm_rules(target)  # LLVM 22 has CDNA4's 0 for both
        return 0 if to_xdl and is_free else passes
    return passes + (2 if target.has("gfx950-insts") and (to_xdl or passes > 2) else 1)


def _has_same_accumulator(producer: Instruction, consumer: Instruction) -> bool:
    return producer.operands[0].register is consumer.operand("src2").register


def _until_accumulable(producer: Instruction, consumer: Instruction, target: Target) -> int:
    if not _has_same_accumulator(producer, consumer):
        return _after_overlap(producer, consumer, target)
    passes = cycles(producer, target)
    if passes == 4 and _is_dgemm(producer, target):
        return 4 if _is_dgemm(consumer, target) and cycles(consumer, target) == 4 else 0
    return 2 if passes == 2 and target.has("gfx940-insts") else 0


def _operation(instruction: Instruction) -> str:
    """An MFMA's name without what only tells how its operands are allocated."""
    return instruction.opcode.name.removesuffix("_e64").removesuffix("_vgprcd").removesuffix("_mac")


def _after_other_mfma(producer: Instruction, consumer: Instruction, target: Target) -> int:
    if producer.opcode is consumer.opcode or not _has_same_accumulator(producer, consumer):
        return 0
    return 0 if _operation(producer) == _operation(consumer) else _after_overlap(producer, consumer, target)


def _unchained(function: Function) -> int:
    """The accumulators that are not just handed whole from one MFMA to the next of the same opcode."""
    users: dict[Register, Opcode] = {}
    used = unchained = 0
    sites = [site for block in function.blocks for site in block.sites if site.instruction.kind & kinds.MAI]
    for mfma in {site.instruction for site in sites if is_mfma(site.instruction.opcode)}:
        result = mfma.operands[0].register
        if _is_dgemm(mfma, function.target) or cycles(mfma, function.target) == 2:
            unchained |= result.units
        for register in (result, mfma.operand("src2").register):
            if register not in users:
                users[register] = mfma.opcode
                unchained |= used & register.units
                used |= register.units
            elif users[register] is not mfma.opcode:
                unchained |= register.units
    return unchained


def _unless_same_opcode(producer: Instruction, consumer: Instruction, target: Target) -> int:
    return 0 if producer.opcode is consumer.opcode else 3


def _is_other_vector(code: Opcode) -> bool:
    return code.kind & (kinds.VALU | MEMORY | kinds.EXPORT) != 0 and not is_mfma(code)


def _is_plain_valu(code: Opcode) -> bool:
    return code.kind & kinds.VALU != 0 and not is_mfma(code)


_MFMA_WRITES: Final = Matcher(is_mfma, RESULTS, window=_max_distance)
_XDL_READS_C: Final = Matcher(
    is_mfma, SOURCES, named="src2", when=_is_xdl, window=lambda code, target: _max_passes(code, target) - 1
)
_READS_C: Final = Matcher(is_mfma, SOURCES, named="src2")
_OTHER_WRITES: Final = Matcher(_is_other_vector, RESULTS)
_DOT_WRITES: Final = Matcher(kinds.DOT, RESULTS)
_BY_A_LOAD: Final = disputed(
    "LLVM waits before a load too, and the manuals only before a VALU",
    lambda producer, consumer, shared, target: consumer.kind & MEMORY != 0,
)

ROWS: Final = [
    Hazard(
        _EXEC_MFMA, Matcher(_is_plain_valu, WRITES, units=EXEC.units), Matcher(is_mfma, units=EXEC.units), 4
    ),
    Hazard(
        _VALU_MFMA,
        Matcher(lambda code: _is_plain_valu(code) and not code.kind & kinds.DOT, WRITES),
        Matcher(is_mfma, SOURCES),
        2,
    ),
    Hazard(_ACCUMULATOR, _MFMA_WRITES, _READS_C, 18, distance_for=_until_accumulable, at_risk_in=_unchained),
    Hazard(
        _MIXED,
        _MFMA_WRITES,
        _READS_C,
        18,
        distance_for=_after_other_mfma,
        at_risk_in=_unchained,
        overrides=[disputed("whether the hardware needs this is an open question")],
        only=all_known_rules,
        used_by=CHECK,
    ),
    Hazard(
        _FACTOR,
        _MFMA_WRITES,
        Matcher(is_mfma, SOURCES, but="src2"),
        _MAX_DISTANCE,
        distance_for=_until_written,
    ),
    Hazard(
        _READ, _MFMA_WRITES, Matcher(_is_other_vector, SOURCES), _MAX_DISTANCE, distance_for=_until_readable
    ),
    Hazard(
        _WRITE,
        _MFMA_WRITES,
        _OTHER_WRITES,
        _MAX_DISTANCE,
        distance_for=_until_writable,
        overrides=[_BY_A_LOAD],
    ),
    Hazard(
        _SOURCE_WRITE,
        _XDL_READS_C,
        _OTHER_WRITES,
        15,
        distance_for=lambda producer, consumer, target: cycles(producer, target) - 1,
        overrides=[_BY_A_LOAD],
    ),
    Hazard(_DOT, _DOT_WRITES, Matcher(_is_other_vector, SOURCES, but="src2"), 3),
    Hazard(
        _DOT,
        _DOT_WRITES,
        Matcher(_is_other_vector, SOURCES, named="src2"),
        3,
        distance_for=_unless_same_opcode,
    ),
    Hazard(_DOT, _DOT_WRITES, _OTHER_WRITES, 3, distance_for=_unless_same_opcode),
    Hazard(_DOT, _DOT_WRITES, Matcher(is_mfma, SOURCES | RESULTS), 3, only=all_known_rules),
    Hazard(_FMA64, Matcher(is_mfma, when=_is_dgemm), Matcher("V_FMA_F64_ V_FMAC_F64_"), 2),
    Hazard(
        _DGEMM_BETWEEN,
        Matcher(VALU, WRITES),
        Matcher(MEMORY, SOURCES, VECTORS),
        2,
        between=Between(_is_dgemm, at_least=1),
    ),
]
