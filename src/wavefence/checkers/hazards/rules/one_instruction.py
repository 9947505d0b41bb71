"""Errata within one instruction. Only other registers cure them, so `check` reports and nothing repairs."""

from collections.abc import Callable
from typing import Final

from wavefence.checkers.finding import Rule
from wavefence.checkers.hazards.model import (
    CHECK,
    SOURCES,
    VGPRS,
    Editor,
    Hazard,
    HazardViolation,
    Matcher,
    SeverityOverride,
    all_known_rules,
    anything,
    disputed,
    undecided,
)
from wavefence.checkers.hazards.rules.common import having
from wavefence.ir.function import Function
from wavefence.ir.instruction import Instruction
from wavefence.isa import kinds
from wavefence.isa.opcodes import Opcode
from wavefence.isa.registers import VGPR, numbered
from wavefence.isa.target import Target

_GFX1250: Final = having("gfx125x")
_GRANULE: Final = 16  # gfx1250 allocates VGPRs in blocks of this many
_MAX_VGPRS: Final = 1024

_MAD64: Final = Rule(
    "hazard-mad64-overlap",
    having("mad-intra-fwd-bug"),
    "The result of v_mad_u64_u32 or v_mad_i64_i32 must not share just one VGPR with its addend.",
    "LLVM's mad_64_32.ll; llvm#57610, llvm#79460",
)
_CONVERSION: Final = Rule(
    "hazard-conversion-overlap",
    lambda target: target.has("gfx950-insts") or _GFX1250(target),
    "The result of a scaled conversion that takes several passes must not overlap a source.",
    "AMD's CDNA5 ISA manual, V_CVT_SCALE; llvm#188809",
)
_DUAL_F64: Final = Rule(
    "hazard-dual-issue-last-vgpr",
    _GFX1250,
    "Beside an F64 operation, the second half of a dual-issue instruction must not read the last allocated "
    "VGPR.",
    "llvm#224741",
)
_DUAL_OVERWRITE: Final = Rule(
    "hazard-dual-issue-overwrite",
    lambda target: target.generation >= 12,
    "The first half of a dual-issue instruction must not overwrite a source of the second; on gfx1250 only "
    "if it is an F64 operation.",
    "AMD's RDNA4 and CDNA5 ISA manuals, 7.8",
)
_OWN_ADDRESS: Final = Rule(
    "hazard-replay-own-address",
    lambda target: target.may_replay and (target.generation == 9 or target.generation == 10),
    "In code built for xnack+, a scalar load of several words must not overwrite its own address.",
    'AMD\'s Vega, CDNA and RDNA1 ISA manuals, "Scalar Memory Addressing"',
)
_ORDERED_COUNT: Final = Rule(
    "hazard-ordered-count-overlap",
    lambda target: target.generation == 11,
    "The result of ds_ordered_count must not be its source, which a replay reads again.",
    "AMD's RDNA3 ISA manual, 13.4.1",
)


def no_remedy(editor: Editor, violation: HazardViolation) -> None:
    """Only another register allocation helps, and that is left to the author."""


def _straddles_addend(mad: Instruction, target: Target) -> bool:
    result = mad.operand("vdst").units
    return result & mad.operand("src2").units not in (0, result)


def _starts_in_addend(producer: Instruction, mad: Instruction, shared: int, target: Target) -> bool:
    """LLVM itself allocates so where the addend's high half is undefined."""
    return mad.operand("vdst").register.first > mad.operand("src2").register.first


def _converts_in_passes(code: Opcode) -> bool:
    """LLVM 22 marks all but gfx950's 2xpk16 forms and gfx1250's conversions from FP4."""
    name = code.name
    return name.startswith("V_CVT_SCALE") and (
        code.slots[0].early_clobber or "_2XPK16_" in name or name.startswith("V_CVT_SCALE_")
    )


def _overwrites_source(conversion: Instruction, target: Target) -> bool:
    return conversion.operand("vdst").units & _INPUTS.units_from(conversion) != 0


def _starts_with_f64(code: Opcode) -> bool:
    return code.name.startswith("V_DUAL_") and "_F64" in code.name.partition("_X_")[0]


def _overwrites_other_half(dual: Instruction, target: Target) -> bool:
    return dual.operand("vdstX").units & _SECOND_SOURCES.units_from(dual) != 0


def _loads_words(code: Opcode) -> bool:
    result = code.positions.get("sdst", -1)
    return (
        code.kind & kinds.SMEM != 0 and "_LOAD_" in code.name and result >= 0 and code.slots[result].bits > 32
    )


def _overwrites_address(load: Instruction, target: Target) -> bool:
    return load.operand("sdst").units & (load.operand("sbase").units | load.operand("soffset").units) != 0


def _counts_in_place(count: Instruction, target: Target) -> bool:
    return count.operand("vdst").units & count.operand("addr").units != 0


def _last_vgpr(function: Function) -> int:
    last = (function.kernel.reserved_vgprs - 1) | (_GRANULE - 1)
    return numbered(VGPR, last).units if 0 < last < _MAX_VGPRS else 0


def _row(
    rule: Rule,
    matcher: Matcher,
    override: SeverityOverride | None = None,
    only: Callable[[Target], bool] = all_known_rules,
    at_risk_in: Callable[[Function], int] | None = None,
) -> Hazard:
    return Hazard(
        rule,
        None,
        matcher,
        remedy=no_remedy,
        overrides=None if override is None else [override],
        only=lambda target: all_known_rules(target) and only(target),
        at_risk_in=at_risk_in,
        used_by=CHECK,
    )


_INPUTS: Final = Matcher(anything, SOURCES, VGPRS, named="src0 src1 src2")
_SECOND_SOURCES: Final = Matcher(_starts_with_f64, SOURCES, VGPRS, named="src0Y vsrc1Y vsrc2Y")
_CONVERTS_IN_PLACE: Final = Matcher(_converts_in_passes, when=_overwrites_source)

ROWS: Final = [
    _row(
        _MAD64,
        Matcher("V_MAD_U64_U32_ V_MAD_I64_I32_", when=_straddles_addend),
        disputed("compilers do this where only the result's low half is used", _starts_in_addend),
    ),
    _row(_CONVERSION, _CONVERTS_IN_PLACE, only=_GFX1250),
    _row(
        _CONVERSION,
        _CONVERTS_IN_PLACE,
        undecided("this GPU's manual allows it; LLVM avoids it, but for the 2xpk16 forms only after LLVM 22"),
        only=having("gfx950-insts"),
    ),
    _row(
        _DUAL_F64,
        _SECOND_SOURCES,
        undecided("the report of this erratum is still open"),
        at_risk_in=_last_vgpr,
    ),
    _row(
        _DUAL_OVERWRITE,
        Matcher(kinds.VOPD, when=_overwrites_other_half),
        disputed("the manual forbids it, but compilers do it often"),
        only=lambda target: not _GFX1250(target),
    ),
    _row(
        _DUAL_OVERWRITE,
        Matcher(_starts_with_f64, when=_overwrites_other_half),
        undecided("it matters only in products on which that operation takes several cycles"),
        only=_GFX1250,
    ),
    _row(
        _OWN_ADDRESS,
        Matcher(_loads_words, when=_overwrites_address),
        disputed("compilers do this with aligned loads, which cannot fault in part"),
        only=having("xnack"),
    ),
    _row(
        _ORDERED_COUNT,
        Matcher("DS_ORDERED_COUNT", when=_counts_in_place),
        disputed("LLVM allocates so, and it takes a context switch to do harm"),
    ),
]
