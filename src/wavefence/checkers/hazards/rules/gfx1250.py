"""gfx1250 and gfx1251: co-execution of VALU instructions, and errata of particular instructions."""

from collections.abc import Callable
from typing import Final

from wavefence.checkers.finding import Rule
from wavefence.checkers.hazards.model import (
    CHECK,
    DISPUTED,
    FAILED,
    MATCHED,
    NO_CODE,
    PASS,
    RESULTS,
    SCALARS,
    SOURCES,
    VALU_SLOTS,
    WRITES,
    Clock,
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
    anything,
    disputed,
    kind,
    named,
    only_llvm_rules,
    undecided,
)
from wavefence.checkers.hazards.rules.common import (
    GETREG,
    MEMORY,
    TRANS,
    awaits,
    cycles,
    depctr,
    depctr_wait,
    hardware_register,
    having,
    may_be_past_a0,
    v_nops,
    wait_for,
)
from wavefence.ir.instruction import Instruction, build
from wavefence.isa import kinds, registers
from wavefence.isa.opcodes import Opcode
from wavefence.isa.target import Target

_LLVM: Final = "LLVM's GCNHazardRecognizer.cpp"
_MANUAL: Final = "AMD's CDNA5 ISA manual, 5.7"


def _rule(name: str, summary: str, source: str = _MANUAL) -> Rule:
    return Rule(name, having("gfx125x"), summary, source)


# VALU instructions run beside a transcendental, a WMMA or a table look-up. Only VALU instructions and
# v_nop fill these windows; s_nop does not.

_WMMA_SOURCE: Final = "AMD's CDNA5 ISA manual, 7.12.1; llvm#202522, llvm#202523, llvm#203145"
_MATRIX: Final = kinds.WMMA | kinds.SWMMAC
_FP4: Final = 4  # among the F8F6F4 formats

_TRANS: Final = _rule(
    "hazard-trans-coexecution",
    "A transcendental instruction needs 1 VALU instruction before its result is read or its source written.",
)
_WMMA_WMMA: Final = _rule(
    "hazard-wmma-coexecution",
    "An XDL WMMA needs 2 to 17 VALU instructions before another reads its result as A, B or index.",
    _WMMA_SOURCE,
)
_WMMA_VALU: Final = _rule(
    "hazard-wmma-valu",
    "An XDL WMMA needs 1 to 16 VALU instructions before a VALU uses its result or overwrites an input.",
    _WMMA_SOURCE + ", llvm#186269, llvm#222932",
)
_LOOK_UP: Final = _rule(
    "hazard-perm-pk16",
    "The instruction after v_perm_pk16 must be v_nop or another sort of VALU instruction.",
    _LLVM + "; llvm#214406",
)

# By a WMMA's kind and cycles on the first stepping: the VALU instructions that run beside it. A
# dependent VALU has to come after them, and a dependent WMMA after one more.
_SLOTS: Final = [(kinds.WMMA, 8, 4), (kinds.WMMA, 16, 8), (kinds.SWMMAC, 8, 2), (kinds.SWMMAC, 16, 4)]


def _xdl(group: int) -> OpcodePredicate:
    return lambda code: code.kind & group != 0 and "wmma-xdl" in code.traits


def _takes_cycles(duration: int) -> Predicate:
    return lambda wmma, target: cycles(wmma, target) == duration


def _is_all_fp4(wmma: Instruction) -> bool:
    return wmma.operand("matrix_a_fmt").value == wmma.operand("matrix_b_fmt").value == _FP4


def _slots_from_b0(wmma: Instruction, slots: int) -> int:
    """Later steppings of gfx1250 run some narrow formats faster."""
    name = wmma.opcode.name
    if "_F8F6F4" in name:
        return 1 if _is_all_fp4(wmma) else 4
    return 1 if "_16X16X64_FP8" in name or "_16X16X64_BF8" in name else slots


def _slots_at_lowest_rate(wmma: Instruction, target: Target) -> int:
    name = wmma.opcode.name
    is_fp4 = (
        wmma.operand("matrix_a_fmt").value == _FP4 if target.has("llvm23-fp4-by-a") else _is_all_fp4(wmma)
    )
    is_deep = wmma.kind & kinds.WMMA != 0 and "X128_" in name and not is_fp4
    return 16 if is_deep or "_IU8" in name else 8


def _having_slots_at_lowest_rate(slots: int) -> Predicate:
    return lambda wmma, target: _slots_at_lowest_rate(wmma, target) == slots


def _all_results(instruction: Instruction) -> int:
    return _RESULTS.units_from(instruction)


def _first_result(instruction: Instruction) -> int:
    """LLVM overlooks the results of dual-issue instructions, and any second result."""
    return instruction.operand("vdst").units


def _trans_conflict(results: Callable[[Instruction], int]) -> Callable[[Instruction, Instruction], bool]:
    return lambda trans, valu: (
        _first_result(trans) & _SOURCES.units_from(valu) != 0
        or results(valu) & _SOURCES.units_from(trans) != 0
    )


def _wmma_conflict(wmma: Instruction, valu: Instruction) -> bool:
    """Both have a register in common, and it is enough that either writes it."""
    reads_result = _first_result(wmma) & _SOURCES.units_from(valu) != 0
    return reads_result or _all_results(valu) & _MATRICES.units_from(wmma) != 0


def _wmma_conflict_in_llvm(
    results: Callable[[Instruction], int],
) -> Callable[[Instruction, Instruction], bool]:
    """It overlooks a C that is not the result."""
    return lambda wmma, valu: (
        _first_result(wmma) & _SOURCES.units_from(valu) != 0
        or results(valu) & (_first_result(wmma) | _FACTORS[wmma.kind & _MATRIX].units_from(wmma)) != 0
    )


def _is_valu(code: Opcode) -> bool:
    return code.kind & kinds.VALU != 0 and not code.kind & (kinds.VMEM | kinds.TENSOR_CNT)


def _may_not_follow_look_up(code: Opcode) -> bool:
    if code.kind & NO_CODE or code.name.startswith(("S_DELAY_ALU", "S_SET_VGPR_MSB")):
        return False  # these take no issue slot
    return _LOOKS_UP(code) or not _is_valu(code)


_SOURCES: Final = Matcher(anything, SOURCES)
_RESULTS: Final = Matcher(anything, RESULTS)
_OPERANDS: Final = SOURCES | RESULTS
_MATRIX_NAMES: Final = "vdst src0 src1 src2"
_MATRICES: Final = Matcher(anything, _OPERANDS, named=_MATRIX_NAMES)
_FACTORS: Final = {
    kinds.WMMA: Matcher(_xdl(kinds.WMMA), SOURCES, named="src0 src1"),
    kinds.SWMMAC: Matcher(_xdl(kinds.SWMMAC), SOURCES, named="src0 src1 src2"),
}
_TRANS_USES: Final = Matcher(TRANS, _OPERANDS)
_OTHER_VALU: Final = Matcher(kind(kinds.VALU, but=kinds.TRANS), _OPERANDS)
_BESIDE_WMMA: Final = Matcher(lambda code: _is_valu(code) and not code.kind & _MATRIX, _OPERANDS)
_BESIDE_WMMA_IN_LLVM22: Final = Matcher(kind(kinds.VALU, but=kinds.TRANS | _MATRIX), _OPERANDS)
_LOOKS_UP: Final = named("V_PERM_PK16_")


def _trans_row(results: Callable[[Instruction], int], only: Callable[[Target], bool]) -> Hazard:
    condition = _trans_conflict(results)
    return Hazard(
        _TRANS, _TRANS_USES, _OTHER_VALU, 1, clock=VALU_SLOTS, condition=condition, remedy=v_nops, only=only
    )


def _only_on_a0(slots: int, more: int) -> list[SeverityOverride]:
    reason = "only the A0 stepping of gfx1250 needs so many"
    return [
        SeverityOverride(DISPUTED, reason, may_be_past_a0, lambda wmma: _slots_from_b0(wmma, slots) + more)
    ]


def _wmma_rows(group: int, when: Predicate, slots: int, at_lowest_rate: bool = False) -> list[Hazard]:
    """gfx1251 runs its WMMAs at the lowest rate, and so has longer windows."""

    def row(
        rule: Rule,
        producer: Matcher,
        consumer: Matcher,
        condition: Callable[[Instruction, Instruction], bool] | None,
        only: Callable[[Target], bool],
    ) -> Hazard:
        more = int(rule is _WMMA_WMMA)
        is_exact = at_lowest_rate or condition not in (None, _wmma_conflict)
        return Hazard(
            rule,
            producer,
            consumer,
            slots + more,
            clock=VALU_SLOTS,
            condition=condition,
            remedy=v_nops,
            overrides=None if is_exact else _only_on_a0(slots, more),
            only=lambda target: target.has("gfx125x-lowest-rate-wmma") == at_lowest_rate and only(target),
        )

    writes = Matcher(_xdl(group), RESULTS, when=when)
    uses = Matcher(_xdl(group), _OPERANDS, named=_MATRIX_NAMES, when=when)
    as_in_llvm22 = having("llvm22-beside-wmma")
    in_llvm22 = row(
        _WMMA_VALU, uses, _BESIDE_WMMA_IN_LLVM22, _wmma_conflict_in_llvm(_first_result), as_in_llvm22
    )
    return [
        *[row(_WMMA_WMMA, writes, reads, None, lambda target: True) for reads in _FACTORS.values()],
        row(_WMMA_VALU, uses, _BESIDE_WMMA, _wmma_conflict, all_known_rules),
        *([] if at_lowest_rate else [in_llvm22]),  # which knows of no lowest rate
        row(
            _WMMA_VALU,
            uses,
            _BESIDE_WMMA,
            _wmma_conflict_in_llvm(_all_results),
            lambda target: only_llvm_rules(target) and not as_in_llvm22(target),
        ),
    ]


_COEXECUTION_ROWS: Final = [
    _trans_row(_first_result, only_llvm_rules),
    _trans_row(_all_results, all_known_rules),
    Hazard(
        _TRANS,
        _TRANS_USES,
        _TRANS_USES,
        1,
        clock=VALU_SLOTS,
        condition=_trans_conflict(_all_results),
        remedy=v_nops,
        overrides=[disputed("hipBLASLt keeps two transcendentals apart too, and LLVM does not")],
        only=all_known_rules,
        used_by=CHECK,
    ),
    *[row for group, duration, slots in _SLOTS for row in _wmma_rows(group, _takes_cycles(duration), slots)],
    *[
        row
        for slots in (8, 16)
        for row in _wmma_rows(_MATRIX, _having_slots_at_lowest_rate(slots), slots, True)
    ],
    Hazard(
        _LOOK_UP,
        Matcher(_LOOKS_UP),
        Matcher(_may_not_follow_look_up),
        cleared_by=lambda instruction, target: _is_valu(instruction.opcode),
        remedy=v_nops,
        overrides=[undecided("newer LLVM keeps this rule, and the manual does not have it")],
        only=all_known_rules,
    ),
]


# The scratch base, asynchronous barriers and tensor transfers.

_MAX_TENSORS: Final = 10  # in flight when another starts

_ARRIVE: Final = _rule(
    "hazard-async-barrier-arrive",
    "ds_atomic_async_barrier_arrive_b64 needs vm_vsrc(0) before it and after it.",
    _LLVM,
)
_SCRATCH_BASE: Final = _rule(
    "hazard-scratch-base",
    "Reading the flat scratch base needs 10 SGPR writes, or sa_sdst(0) and va_sdst(0), after a write to s102 "
    "or s103.",
    _LLVM,
)
_TENSOR_DEPTH: Final = _rule(
    "hazard-tensor-depth",
    "A tensor load or store may start only while 10 or fewer are in flight.",
    _LLVM + "; llvm#214885",
)


def _wait_on_both_sides(editor: Editor, violation: HazardViolation) -> None:
    wait = depctr_wait(depctr(editor.function.target, "vm_vsrc"))
    editor.before([wait])
    editor.after([wait])


def _awaits_sources(instruction: Instruction, target: Target) -> bool:
    return awaits(instruction, "vm_vsrc")


def _sgpr_writes(instruction: Instruction, target: Target) -> int:
    if not instruction.kind & (kinds.SALU | kinds.VALU):
        return 0
    return 1 if _WRITES_SCALAR.units_from(instruction) & _COUNTED_SCALARS else 0


def _scratch_base_row(half: str, hardware: int, sgpr: int) -> Hazard:
    source = registers.named("src_flat_scratch_base_" + half).units
    units = registers.numbered(registers.SGPR, sgpr).units

    def reads_base(instruction: Instruction, target: Target) -> bool:
        if instruction.kind & kinds.SOPK and GETREG(instruction.opcode):
            return hardware_register(instruction) == hardware
        return instruction.reads & source != 0

    return Hazard(
        _SCRATCH_BASE,
        Matcher(anything, WRITES, SCALARS, units=units),
        Matcher(anything, units=units, when=reads_base),
        10,
        clock=_SGPR_WRITES,
        cleared_by=lambda instruction, target: (
            awaits(instruction, "sa_sdst") and awaits(instruction, "va_sdst")
        ),
        remedy=wait_for("sa_sdst va_sdst"),
    )


def _count_tensors(match: MatchState, instruction: Instruction, is_idle: bool) -> MatchState:
    """The match state is how many transfers have been passed."""
    passed = match[0]
    if _MOVES_TENSOR.opcodes(instruction.opcode):
        return MATCHED if passed == _MAX_TENSORS else (passed + 1,)
    is_wait = instruction.opcode.name == "S_WAIT_TENSORCNT"
    is_bounded = is_wait and passed + instruction.operands[0].value <= _MAX_TENSORS
    return FAILED if is_idle or is_bounded else match


_WRITES_SCALAR: Final = Matcher(anything, WRITES, SCALARS)
_COUNTED_SCALARS: Final = ~(
    registers.MODE.units | registers.named("asynccnt").units | registers.named("tensorcnt").units
)
_SGPR_WRITES: Final = Clock("SGPR write", _sgpr_writes)
_ARRIVES: Final = Matcher("DS_ATOMIC_ASYNC_BARRIER_ARRIVE_B64")
_MOVES_TENSOR: Final = Matcher("TENSOR_LOAD_ TENSOR_STORE_")

# For the asynchronous barrier the pass does not look for a producer, since that may be in a caller.
ROWS: Final = [
    *_COEXECUTION_ROWS,
    Hazard(_ARRIVE, None, _ARRIVES, remedy=_wait_on_both_sides, used_by=PASS),
    Hazard(
        _ARRIVE,
        Matcher(MEMORY),
        _ARRIVES,
        cleared_by=_awaits_sources,
        remedy=wait_for("vm_vsrc"),
        used_by=CHECK,
    ),
    Hazard(
        _ARRIVE,
        _ARRIVES,
        Matcher(MEMORY | kinds.VALU),
        cleared_by=_awaits_sources,
        remedy=wait_for("vm_vsrc"),
        used_by=CHECK,
    ),
    _scratch_base_row("lo", 20, 102),
    _scratch_base_row("hi", 21, 103),
    Hazard(
        _TENSOR_DEPTH,
        _MOVES_TENSOR,
        _MOVES_TENSOR,
        pattern=Pattern(lambda consumer: (0,), _count_tensors),
        cleared_by=lambda instruction, target: instruction.opcode.name == "S_WAIT_IDLE",
        remedy=lambda editor, violation: editor.before([build("S_WAIT_TENSORCNT", _MAX_TENSORS)]),
        overrides=[undecided("it matters only if that many are started and none has finished")],
        only=all_known_rules,
    ),
]
