"""gfx1250: hardware registers, the scratch base, asynchronous barriers and tensor transfers."""

from typing import Final

from wavefence.checkers.hazards.model import (
    CHECK,
    FAILED,
    MATCHED,
    PASS,
    SCALARS,
    UNDECIDED,
    VALU_SLOTS,
    WRITES,
    Clock,
    Editor,
    Hazard,
    Matcher,
    MatchState,
    Pattern,
    SeverityOverride,
    Violation,
    all_known_rules,
    anything,
    kind,
    named,
)
from wavefence.checkers.hazards.rules.common import (
    GETREG,
    HW_MODE,
    MEMORY,
    SETREG,
    accessing,
    awaits,
    depctr,
    depctr_wait,
    hardware_register,
    having,
    is_v_nop,
    v_nops,
    wait_for,
)
from wavefence.checkers.rule import Rule
from wavefence.ir.instruction import Instruction, build
from wavefence.isa import kinds, registers
from wavefence.isa.opcodes import Opcode
from wavefence.isa.target import Target
from wavefence.isa.wait_fields import idle_depctr

_GFX1250: Final = having("gfx1250-insts")
_LLVM: Final = "LLVM's GCNHazardRecognizer.cpp"
_MANUAL: Final = "AMD's CDNA5 ISA manual, 5.7"
_HW_STATUS: Final = 2
_HW_STATE_PRIV: Final = 4
_HW_EXCEPTION_FLAGS: Final = (17, 18)
_MAX_TENSORS: Final = 10  # in flight when another starts

_GETREG: Final = Rule(
    "hazard-getreg-idle",
    _GFX1250,
    "s_getreg of the status and exception registers needs s_wait_alu 0 after other work.",
    _MANUAL,
)
_ARRIVE: Final = Rule(
    "hazard-async-barrier-arrive",
    _GFX1250,
    "ds_atomic_async_barrier_arrive_b64 needs vm_vsrc(0) before it and after it.",
    _LLVM,
)
_SCRATCH_BASE: Final = Rule(
    "hazard-scratch-base",
    _GFX1250,
    "Reading the flat scratch base needs 10 SGPR writes, or sa_sdst(0) and va_sdst(0), after a write to s102 "
    "or s103.",
    _LLVM,
)
_SET_MODE: Final = Rule(
    "hazard-setreg-mode",
    _GFX1250,
    "s_setreg of MODE's first bit needs 2 v_nops after a VALU instruction.",
    _LLVM,
)

_MODE_MSB: Final = Rule(
    "hazard-setreg-vgpr-msb",
    _GFX1250,
    "s_set_vgpr_msb needs 1 wait state after s_setreg writes MODE.",
    _MANUAL,
)
_OWN_STATE: Final = Rule(
    "hazard-state-getreg",
    _GFX1250,
    "s_getreg needs 1 wait state to read what s_sethalt or s_setprio has set.",
    _MANUAL,
)
_TENSOR_DEPTH: Final = Rule(
    "hazard-tensor-depth",
    _GFX1250,
    "A tensor load or store may start only while 10 or fewer are in flight.",
    _LLVM + "; llvm#214885",
)


def _is_idle(instruction: Instruction, target: Target) -> bool:
    name = instruction.opcode.name
    return name == "S_WAIT_IDLE" or (
        name == "S_WAITCNT_DEPCTR" and not instruction.operands[0].value & idle_depctr(target)
    )


def _wait_until_idle(editor: Editor, violation: Violation) -> None:
    editor.wait(0)


def _wait_on_both_sides(editor: Editor, violation: Violation) -> None:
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


def _is_working_valu(code: Opcode) -> bool:
    return code.kind & kinds.VALU != 0 and not is_v_nop(code)


_WRITES_SCALAR: Final = Matcher(anything, WRITES, SCALARS)
_COUNTED_SCALARS: Final = ~(
    registers.MODE.units | registers.named("asynccnt").units | registers.named("tensorcnt").units
)
_SGPR_WRITES: Final = Clock("SGPR write", _sgpr_writes)
_READS_STATUS: Final = accessing(GETREG, _HW_STATUS, _HW_STATE_PRIV, *_HW_EXCEPTION_FLAGS)
_ARRIVES: Final = Matcher(named("DS_ATOMIC_ASYNC_BARRIER_ARRIVE_B64"))
_MOVES_TENSOR: Final = Matcher(named("TENSOR_LOAD_ TENSOR_STORE_"))
_SETS_MODE: Final = Matcher(
    SETREG, when=lambda instruction, target: instruction.operand("simm16").value == HW_MODE
)

# For three of the errata the pass does not look for a producer, since that may be in a caller.
ROWS: Final = [
    Hazard(_GETREG, None, _READS_STATUS, remedy=_wait_until_idle, used_by=PASS),
    Hazard(
        _GETREG,
        Matcher(kind(kinds.VALU | kinds.SALU | MEMORY, but=kinds.SOPP)),
        _READS_STATUS,
        cleared_by=_is_idle,
        remedy=_wait_until_idle,
        used_by=CHECK,
    ),
    Hazard(_ARRIVE, None, _ARRIVES, remedy=_wait_on_both_sides, used_by=PASS),
    Hazard(
        _ARRIVE,
        Matcher(kind(MEMORY)),
        _ARRIVES,
        cleared_by=_awaits_sources,
        remedy=wait_for("vm_vsrc"),
        used_by=CHECK,
    ),
    Hazard(
        _ARRIVE,
        _ARRIVES,
        Matcher(kind(MEMORY | kinds.VALU)),
        cleared_by=_awaits_sources,
        remedy=wait_for("vm_vsrc"),
        used_by=CHECK,
    ),
    _scratch_base_row("lo", 20, 102),
    _scratch_base_row("hi", 21, 103),
    Hazard(_SET_MODE, None, _SETS_MODE, 2, remedy=v_nops, used_by=PASS),
    Hazard(
        _SET_MODE, Matcher(_is_working_valu), _SETS_MODE, 2, clock=VALU_SLOTS, remedy=v_nops, used_by=CHECK
    ),
    Hazard(_MODE_MSB, accessing(SETREG, HW_MODE), Matcher(named("S_SET_VGPR_MSB")), 1, only=all_known_rules),
    Hazard(
        _OWN_STATE,
        Matcher(named("S_SETHALT")),
        accessing(GETREG, _HW_STATUS, _HW_STATE_PRIV),
        1,
        only=all_known_rules,
    ),
    Hazard(
        _OWN_STATE, Matcher(named("S_SETPRIO")), accessing(GETREG, _HW_STATE_PRIV), 1, only=all_known_rules
    ),
    Hazard(
        _TENSOR_DEPTH,
        _MOVES_TENSOR,
        _MOVES_TENSOR,
        pattern=Pattern(lambda consumer: (0,), _count_tensors),
        cleared_by=lambda instruction, target: instruction.opcode.name == "S_WAIT_IDLE",
        remedy=lambda editor, violation: editor.before([build("S_WAIT_TENSORCNT", _MAX_TENSORS)]),
        overrides=[
            SeverityOverride(UNDECIDED, "it matters only if that many are started and none has finished")
        ],
        only=all_known_rules,
    ),
]
