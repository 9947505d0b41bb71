"""gfx1250: VALU instructions that run beside a transcendental or a WMMA.

Only VALU instructions and v_nop fill these windows; s_nop does not.
"""

from collections.abc import Callable
from typing import Final

from wavefence.code.instruction import Instruction
from wavefence.isa import kinds
from wavefence.isa.target import Target
from wavefence.rules.hazards.matrix import cycles
from wavefence.rules.hazards.remedies import v_nops
from wavefence.rules.hazards.row import Hazard
from wavefence.rules.hazards.sides import (
    RESULTS,
    SOURCES,
    OpcodeTest,
    Side,
    anything,
    kind,
)
from wavefence.rules.hazards.terms import (
    TRANS,
    VALU_SLOTS,
    all_known_rules,
    having,
    only_llvm22_rules,
)
from wavefence.rules.rule import Rule

_GFX1250: Final = having("gfx1250-insts")
_WMMA_SOURCE: Final = "AMD's CDNA5 ISA manual, 7.12.1; llvm#202523"
_MATRIX: Final = kinds.WMMA | kinds.SWMMAC

_TRANS: Final = Rule(
    "hazard-trans-coexecution",
    _GFX1250,
    "A transcendental instruction needs 1 VALU instruction before its result is read or its source written.",
    "AMD's CDNA5 ISA manual, 5.7",
)
_WMMA_WMMA: Final = Rule(
    "hazard-wmma-coexecution",
    _GFX1250,
    "An XDL WMMA needs 3 to 9 VALU instructions before another reads its result as A, B or index.",
    _WMMA_SOURCE,
)
_WMMA_VALU: Final = Rule(
    "hazard-wmma-valu",
    _GFX1250,
    "An XDL WMMA needs 2 to 8 VALU instructions before a VALU uses its result or overwrites a factor.",
    _WMMA_SOURCE,
)

# By a WMMA's kind and cycles: the VALU instructions needed before another WMMA, and before a VALU.
_WMMA_DISTANCES: Final = [
    (kinds.WMMA, 8, 5, 4),
    (kinds.WMMA, 16, 9, 8),
    (kinds.SWMMAC, 8, 3, 2),
    (kinds.SWMMAC, 16, 5, 4),
]


def _xdl(sort: int) -> OpcodeTest:
    return lambda code: code.kind & sort != 0 and "wmma-xdl" in code.traits


def _factors(code_kind: int) -> str:
    return "src0 src1 src2" if code_kind & kinds.SWMMAC else "src0 src1"


def _all_results(instruction: Instruction) -> int:
    return _RESULTS.units_from(instruction)


def _first_result(instruction: Instruction) -> int:
    """LLVM 22 overlooks the results of dual-issue instructions, and any second result."""
    return instruction.operand("vdst").units


def _trans_conflict(results: Callable[[Instruction], int]) -> Callable[[Instruction, Instruction], bool]:
    return lambda trans, valu: (
        _first_result(trans) & _SOURCES.units_from(valu) != 0
        or results(valu) & _SOURCES.units_from(trans) != 0
    )


def _wmma_conflict(results: Callable[[Instruction], int]) -> Callable[[Instruction, Instruction], bool]:
    """Both have a register in common, and it is enough that either writes it."""
    return lambda wmma, valu: (
        _first_result(wmma) & (_SOURCES.units_from(valu) | results(valu)) != 0
        or results(valu) & _FACTORS[wmma.kind & _MATRIX].units_from(wmma) != 0
    )


_SOURCES: Final = Side(anything, SOURCES)
_RESULTS: Final = Side(anything, RESULTS)
_FACTORS: Final = {
    sort: Side(_xdl(sort), SOURCES, named=_factors(sort)) for sort in (kinds.WMMA, kinds.SWMMAC)
}
_OTHER_VALU: Final = Side(kind(kinds.VALU, but=kinds.TRANS), SOURCES | RESULTS)
_PLAIN_VALU: Final = Side(kind(kinds.VALU, but=kinds.TRANS | _MATRIX), SOURCES | RESULTS)
_VIEWS: Final = [(only_llvm22_rules, _first_result), (all_known_rules, _all_results)]


def _wmma_rows(sort: int, duration: int, to_wmma: int, to_valu: int) -> list[Hazard]:
    def lasts(instruction: Instruction, target: Target) -> bool:
        return cycles(instruction, target) == duration

    writes = Side(_xdl(sort), RESULTS, when=lasts)
    uses = Side(_xdl(sort), SOURCES | RESULTS, named="vdst " + _factors(sort), when=lasts)
    rows = [
        Hazard(_WMMA_WMMA, writes, reads, to_wmma, clock=VALU_SLOTS, remedy=v_nops)
        for reads in _FACTORS.values()
    ]
    for only, results in _VIEWS:
        meets = _wmma_conflict(results)
        rows.append(
            Hazard(
                _WMMA_VALU,
                uses,
                _PLAIN_VALU,
                to_valu,
                clock=VALU_SLOTS,
                meets=meets,
                remedy=v_nops,
                only=only,
            )
        )
    return rows


ROWS: Final = [
    *[
        Hazard(
            _TRANS,
            Side(TRANS, SOURCES | RESULTS),
            _OTHER_VALU,
            1,
            clock=VALU_SLOTS,
            meets=_trans_conflict(results),
            remedy=v_nops,
            only=only,
        )
        for only, results in _VIEWS
    ],
    *[
        row
        for sort, duration, to_wmma, to_valu in _WMMA_DISTANCES
        for row in _wmma_rows(sort, duration, to_wmma, to_valu)
    ],
]
