"""What the families with matrix instructions share, and the optional padding between MFMAs."""

from typing import Final

from wavefence.checkers.hazards.row import PASS, Hazard
from wavefence.checkers.hazards.sides import PIPELINE, RESULTS, Side
from wavefence.checkers.hazards.terms import having
from wavefence.checkers.rule import Rule
from wavefence.ir.function import Function
from wavefence.ir.instruction import Instruction
from wavefence.isa import kinds
from wavefence.isa.opcodes import Opcode
from wavefence.isa.target import Target

_LAST_8_BIT_FORMAT: Final = 1  # fp8 and bf8 come first among the F8F6F4 formats
_cycles: Final[dict[Target, dict[Opcode, int]]] = {}


def is_mfma(code: Opcode) -> bool:
    """SMFMAC is one too."""
    return code.kind & kinds.MAI != 0 and not code.name.startswith("V_ACCVGPR_")


MFMA_WRITES: Final = Side(is_mfma, RESULTS)


def fixed_cycles(code: Opcode, target: Target) -> int:
    """0 where the operands decide."""
    known = _cycles.get(target)
    if known is None:
        known = _cycles[target] = {}
    fixed = known.get(code)
    if fixed is None:
        fixed = known[code] = max(target.latencies(code), default=0)
    return fixed


def cycles(instruction: Instruction, target: Target) -> int:
    """The passes of an MFMA, or the cycles of a WMMA."""
    code = instruction.opcode
    fixed = fixed_cycles(code, target)
    if fixed:
        return fixed
    # The F8F6F4 instructions take twice as long if either matrix has an 8-bit format.
    if code.kind & kinds.MAI:
        fastest = 8 if "_32X32X" in code.name else 4
        formats = min(instruction.operand("cbsz").value, instruction.operand("blgp").value)
    else:
        fastest = 8
        formats = min(instruction.operand("matrix_a_fmt").value, instruction.operand("matrix_b_fmt").value)
    return 2 * fastest if formats <= _LAST_8_BIT_FORMAT else fastest


def _shares_its_simd(function: Function) -> int:
    occupancy = function.mir.setting("occupancy")
    if occupancy.isdigit() and int(occupancy):
        return PIPELINE if int(occupancy) > 1 else 0
    lds = function.mir.setting("ldsSize")
    capacity = 163840 if function.target.has("gfx950-insts") else 65536
    groups = capacity // max(int(lds) if lds.isdigit() else 0, 1)
    lanes = function.mir.attributes.get("amdgpu-flat-work-group-size", "").rpartition(",")[2].strip()
    waves_in_group = (int(lanes) + 63) // 64 if lanes.isdigit() else 16
    return PIPELINE if groups * waves_in_group > 4 else 0  # a compute unit has four SIMDs


_PADDING: Final = Rule(
    "mfma-padding",
    having("mai-insts"),
    "Idle time after an MFMA lets other waves use the SIMD. It is only for speed, so `check` ignores it.",
    "llc's -amdgpu-mfma-padding-ratio",
)


def padding_row(percent: int) -> Hazard:
    return Hazard(
        _PADDING,
        Side(is_mfma),
        Side(is_mfma),
        16,
        needs=lambda producer, consumer, target: cycles(producer, target) * percent // 100,
        exposed=_shares_its_simd,
        serves=PASS,
    )
