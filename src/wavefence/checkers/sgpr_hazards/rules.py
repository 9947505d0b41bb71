"""gfx12's SGPR hazards, and each instruction's effect on them.

Once a VALU has read a pair of SGPRs, the hardware no longer holds back a read of that pair until an
earlier ALU write has landed. An s_wait_alu must do so instead.

Sets of SGPRs are integers with one bit for each register number. A set of pending writes holds two
of them: the SALU's in the low half and the VALU's in the high half.
"""

from typing import Final

from wavefence.checkers.finding import Rule
from wavefence.ir.instruction import Instruction
from wavefence.ir.operand import IMMEDIATE, Operand
from wavefence.isa import kinds, registers
from wavefence.isa.registers import VCC, VCC_HI, VCC_LO, Register
from wavefence.isa.target import Target
from wavefence.isa.wait_fields import DEPCTR_FIELDS, idle_depctr

SGPR_NUMBERS: Final = 128
ALL_SGPRS: Final = (1 << SGPR_NUMBERS) - 1
_VCC_NUMBER: Final = 106
_FIRST_TTMP_NUMBER: Final = 108
_VCC: Final = 3 << _VCC_NUMBER
_SALU_WRITES: Final = ALL_SGPRS
_VALU_VCC_WRITES: Final = _VCC << SGPR_NUMBERS
_VALU_SGPR_WRITES: Final = (ALL_SGPRS & ~_VCC) << SGPR_NUMBERS
_ALL_WRITES: Final = _SALU_WRITES | _VALU_VCC_WRITES | _VALU_SGPR_WRITES


def has_sgpr_hazards(target: Target) -> bool:
    return target.has("gfx12-insts") and not target.has("gfx1250-insts")


class SgprHazard:
    def __init__(self, name: str, writer: str, writes: int, field: str, summary: str, source: str) -> None:
        self.rule = Rule(name, has_sgpr_hazards, f"{summary} needs s_wait_alu {field}(0) first.", source)
        self.writer = writer
        self.writes = writes  # the pending writes that it covers; its wait completes them all
        self.field = field


HAZARDS: Final = [
    SgprHazard(
        "sgpr-salu-write", "SALU", _SALU_WRITES, "sa_sdst",
        "When the SALU rewrites an SGPR that a VALU has read, the next ALU read, call or return",
        "LLVM's AMDGPUWaitSGPRHazards.cpp; llvm#100067",
    ),
    SgprHazard(
        "sgpr-valu-write", "VALU", _VALU_SGPR_WRITES, "va_sdst",
        "When a VALU rewrites an SGPR that a VALU has read, the next VALU read, call or return",
        "LLVM's AMDGPUWaitSGPRHazards.cpp; llvm#118750",
    ),
    SgprHazard(
        "vcc-valu-write", "VALU", _VALU_VCC_WRITES, "va_vcc",
        "When a VALU rewrites VCC after a VALU has read it, the next VALU read, call or return",
        "LLVM's AMDGPUWaitSGPRHazards.cpp; llvm#118750",
    ),
]  # fmt: skip
RULES: Final = [hazard.rule for hazard in HAZARDS]


def cull_length(target: Target) -> int:
    """How many ds_nops in a row make the hardware forget which SGPRs a VALU has read."""
    return 4 if target.wave32 else 8


def completed_with(writes: int) -> int:
    """Every write that the weakest wait for these pending writes completes."""
    completed = 0
    for hazard in HAZARDS:
        if writes & hazard.writes:
            completed |= hazard.writes
    return completed


def wait_for(writes: int, target: Target, widening: int = 0xFFFF) -> int:
    """The weakest s_wait_alu immediate that completes these writes and includes the wait `widening`."""
    immediate = widening & idle_depctr(target)
    for hazard in HAZARDS:
        if writes & hazard.writes:
            immediate = DEPCTR_FIELDS[hazard.field].put(immediate, 0)
    return immediate


def register_numbered(number: int) -> Register:
    if number < _VCC_NUMBER:
        return registers.numbered(registers.SGPR, number)
    if number < _FIRST_TTMP_NUMBER:
        return VCC_LO if number == _VCC_NUMBER else VCC_HI
    return registers.numbered(registers.TTMP, number - _FIRST_TTMP_NUMBER)


class SgprAccess:
    """A read or write of one register operand. It matters only once a VALU has read `pair`."""

    def __init__(self, pair: int, writes: int, completes: int, drops: int) -> None:
        self.pair = pair
        self.writes = writes  # the pending writes that a read must not meet, or that a write adds
        self.completes = completes  # those that the hardware waits for, or that a write replaces
        self.drops = drops  # those that stop being pending if any of `completes` was pending


# Categories of instruction.
NO_CODE: Final = 0
UNRELATED: Final = 1
ALU: Final = 2
COMPLETES_WRITES: Final = 3
CULL_NOP: Final = 4
FULL_MEMORY_WAIT: Final = 5  # this and the next only decide where the pass puts culls
FLAT_ACCESS: Final = 6

_MEMORY_WAITS: Final = ("S_WAIT_LOADCNT", "S_WAIT_SAMPLECNT", "S_WAIT_BVHCNT")
CONTROL_TRANSFERS: Final = kinds.CALL | kinds.RETURN | kinds.INDIRECT_BRANCH
_NO_ACCESSES: Final[list[SgprAccess]] = []


class SgprEffect:
    """What one distinct instruction does to the state of the analysis."""

    def __init__(self, category: int, completes: int = 0) -> None:
        self.category = category
        self.completes = completes
        self.is_valu = False
        self.is_call = False
        self.exits = False  # to code that cannot know what is pending: a call, return or indirect jump
        self.reads = _NO_ACCESSES
        self.writes = _NO_ACCESSES


_NO_CODE: Final = SgprEffect(NO_CODE)
_UNRELATED: Final = SgprEffect(UNRELATED)


def effect_of(instruction: Instruction, kind: int, target: Target) -> SgprEffect:
    """`kind` is the instruction's own, plus what it inherits as the head of a bundle."""
    name = instruction.opcode.name
    if kind & kinds.META:
        return _NO_CODE
    if name == "DS_NOP":
        return SgprEffect(CULL_NOP)
    if kind & (kinds.BUFFER | kinds.IMAGE | kinds.SMEM):
        return SgprEffect(COMPLETES_WRITES, _ALL_WRITES)
    if name == "S_WAITCNT_DEPCTR":
        immediate = instruction.operands[0].value
        waited = [hazard.writes for hazard in HAZARDS if DEPCTR_FIELDS[hazard.field].get(immediate) == 0]
        return SgprEffect(COMPLETES_WRITES, sum(waited))
    if name in _MEMORY_WAITS and _is_zero(instruction.operands[0]):
        return SgprEffect(FULL_MEMORY_WAIT)
    if kind & kinds.FLAT and not kind & kinds.FLAT_GLOBAL:
        return SgprEffect(FLAT_ACCESS)
    return _alu_effect(instruction, kind, target) if kind & (kinds.SALU | kinds.VALU) else _UNRELATED


def fallthrough_exit() -> SgprEffect:
    """The end of a shader that runs on into an epilog, which the driver adds."""
    effect = SgprEffect(ALU)
    effect.exits = True
    return effect


def _is_zero(operand: Operand) -> bool:
    return operand.kind == IMMEDIATE and operand.value == 0


def _is_vcc(register: Register) -> bool:
    return register is VCC or register is VCC_LO or register is VCC_HI


def _alu_effect(instruction: Instruction, kind: int, target: Target) -> SgprEffect:
    code = instruction.opcode
    effect = SgprEffect(ALU)
    effect.is_valu = kind & kinds.VALU != 0
    effect.is_call = kind & kinds.CALL != 0
    effect.exits = kind & CONTROL_TRANSFERS != 0 and code.name not in ("S_ENDPGM", "S_ENDPGM_SAVED")
    read: list[Register] = []
    written: list[Register] = []
    for operand in instruction.operands:
        register = operand.register
        if register.is_vector or not register.count:
            continue
        if operand.is_implicit:
            # Other implicit operands only keep registers alive.
            if not _is_vcc(register) or not any(map(_is_vcc, code.implicit_uses + code.implicit_defs)):
                continue
            register = target.vcc if register is VCC else register
        found = written if operand.is_def else read
        if register not in found and _number(register, target) >= 0:
            found.append(register)
    effect.reads = [_read(register, effect.is_valu, target) for register in read]
    effect.writes = [_write(register, effect.is_valu, target) for register in written]
    return effect if read or written or effect.exits else _UNRELATED


# LLVM 22 numbers registers by an encoding that is 0 wherever the true one depends on the GPU.
_LLVM22_NUMBERS: Final = {
    "flat_scr": 0, "flat_scr_lo": 0, "flat_scr_hi": 0, "sgpr_null_hi": 0, "fp_reg": 0, "sp_reg": 0,
    "xnack_mask": 104, "xnack_mask_lo": 104, "xnack_mask_hi": 105,
    "tba": 108, "tba_lo": 108, "tba_hi": 109, "tma": 110, "tma_lo": 110, "tma_hi": 111,
}  # fmt: skip


def _number(register: Register, target: Target) -> int:
    """Its number in an instruction's encoding; -1 for those that have no hazards, such as m0 and exec."""
    if register.file == registers.SGPR and not register.is_virtual:
        return register.index
    if _is_vcc(register):
        return _VCC_NUMBER + int(register is VCC_HI)
    if target.has("llvm22-ttmp-is-s0"):
        return 0 if register.file == registers.TTMP else _LLVM22_NUMBERS.get(register.name, -1)
    return _FIRST_TTMP_NUMBER + register.index if register.file == registers.TTMP else -1


def _pair(register: Register, target: Target) -> int:
    return 3 << (_number(register, target) & ~1)


def _sgprs(register: Register, target: Target) -> int:
    if _is_vcc(register) and target.has("llvm22-one-vcc-writer"):
        return _VCC
    return ((1 << (register.count >> 1)) - 1) << _number(register, target)


def _read(register: Register, by_valu: bool, target: Target) -> SgprAccess:
    pair = _pair(register, target)
    sgprs = _sgprs(register, target)
    if by_valu:
        return SgprAccess(pair, sgprs | sgprs << SGPR_NUMBERS, 0, 0)
    # The SALU does wait for the VALU's writes, and cannot tell them apart.
    if not _is_vcc(register):
        return SgprAccess(pair, sgprs, _VALU_SGPR_WRITES, _VALU_SGPR_WRITES)
    overlooked = _VCC if target.has("llvm22-one-vcc-writer") else 0
    return SgprAccess(pair, sgprs, _VALU_VCC_WRITES, _VALU_VCC_WRITES | overlooked)


def _write(register: Register, by_valu: bool, target: Target) -> SgprAccess:
    sgprs = _sgprs(register, target)
    replaced = sgprs | sgprs << SGPR_NUMBERS if _is_vcc(register) else 0
    return SgprAccess(
        _pair(register, target), sgprs << SGPR_NUMBERS if by_valu else sgprs, replaced, replaced
    )
