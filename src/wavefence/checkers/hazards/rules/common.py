"""What several families of hazards share: matchers, predicates on instructions, and remedies."""

from collections.abc import Callable
from typing import Final

from wavefence.checkers.finding import Rule
from wavefence.checkers.hazards.model import (
    SCALARS,
    VGPRS,
    WRITES,
    Editor,
    HazardViolation,
    Matcher,
    OpcodePredicate,
    Predicate,
    Remedy,
    clobbered_by,
    kind,
    named,
)
from wavefence.ir.function import Function
from wavefence.ir.instruction import Instruction, build
from wavefence.isa import kinds, registers, wait_fields
from wavefence.isa.opcodes import Opcode
from wavefence.isa.registers import NULL
from wavefence.isa.target import Target
from wavefence.isa.wait_fields import DEPCTR_FIELDS, idle_depctr

MEMORY: Final = kinds.VMEM | kinds.DS

VALU: Final = kind(kinds.VALU)
SALU: Final = kind(kinds.SALU)
TRANS: Final = kind(kinds.TRANS)
INLINE_ASM: Final = kind(kinds.INLINE_ASM)
SETREG: Final = named("S_SETREG_")
GETREG: Final = named("S_GETREG_")
PERMLANE: Final = named("V_PERMLANE")

VALU_WRITES_SGPR: Final = Matcher(VALU, WRITES, SCALARS)
SALU_WRITES_SGPR: Final = Matcher(SALU, WRITES, SCALARS)
VALU_WRITES_VGPR: Final = Matcher(VALU, WRITES, VGPRS)
VCMPX: Final = Matcher(
    lambda code: code.kind & kinds.VALU != 0 and (code.kind & kinds.VOPC != 0 or "compare" in code.traits),
    WRITES,
    units=registers.EXEC.units,
)

# Hardware registers, by their number in s_getreg and s_setreg.
HW_MODE: Final = 1

SETREG_TWICE: Final = Rule(
    "hazard-setreg-setreg",
    lambda target: target.generation <= 10,
    "s_setreg needs 2 wait states (1 on gfx6, gfx7 and gfx10) after another to the same hardware register.",
    "AMD's Vega and CDNA ISA manuals, 4.5; the RDNA1 and RDNA2 manuals, 5.8",
)


def lacks_interlocks(target: Target) -> bool:
    return not target.has("no-data-dep-hazard")


def having(feature: str) -> Callable[[Target], bool]:
    return lambda target: target.has(feature)


def hardware_register(instruction: Instruction) -> int:
    return instruction.operand("simm16").value & 63


def same_hardware_register(producer: Instruction, consumer: Instruction) -> bool:
    return hardware_register(producer) == hardware_register(consumer)


def accessing(opcodes: OpcodePredicate, *numbers: int) -> Matcher:
    """An s_getreg or s_setreg of one of these hardware registers."""
    return Matcher(opcodes, when=lambda instruction, target: hardware_register(instruction) in numbers)


def is_v_nop(code: Opcode) -> bool:
    return code.name.startswith("V_NOP_")


def awaits(instruction: Instruction, field: str) -> bool:
    """Whether it is an s_waitcnt_depctr that lets this counter run down to zero."""
    return (
        instruction.kind & kinds.SOPP != 0
        and instruction.opcode.name == "S_WAITCNT_DEPCTR"
        and DEPCTR_FIELDS[field].get(instruction.operands[0].value) == 0
    )


def used_units(function: Function) -> int:
    """Every register that the function names, or that one of its calls clobbers."""
    units = 0
    for instruction in {site.instruction for block in function.blocks for site in block.sites}:
        if not instruction.opcode.name.startswith("DBG_"):
            units |= instruction.reads | instruction.writes
        if instruction.kind & kinds.CALL:
            units |= clobbered_by(instruction)
    return units


# Matrix instructions

_LAST_8_BIT_FORMAT: Final = 1  # fp8 and bf8 come first among the F8F6F4 formats
_cycles: Final[dict[Target, dict[Opcode, int]]] = {}  # parsed rows of the schedule table


def is_mfma(code: Opcode) -> bool:
    """SMFMAC counts as an MFMA."""
    return code.kind & kinds.MAI != 0 and not code.name.startswith("V_ACCVGPR_")


def may_be_past_a0(producer: Instruction, consumer: Instruction, shared: int, target: Target) -> bool:
    """gfx1250-strict is the A0 stepping, so there its errata are certain."""
    return not target.has("gfx1250-strict")


def fixed_cycles(code: Opcode, target: Target) -> int:
    """The latency in the schedule model, or 0 if it depends on the operands."""
    known = _cycles.get(target)
    if known is None:
        known = _cycles.setdefault(target, {})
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


# Memory instructions that have yet to read their operands

_OWN_WAITS: Final = {
    wait_fields.LOAD: ("S_WAITCNT_VMCNT", "S_WAIT_LOADCNT"),
    wait_fields.DS: ("S_WAITCNT_LGKMCNT", "S_WAIT_DSCNT"),
    wait_fields.STORE: ("S_WAITCNT_VSCNT", "S_WAIT_STORECNT"),
    wait_fields.SAMPLE: ("", "S_WAIT_SAMPLECNT"),
    wait_fields.BVH: ("", "S_WAIT_BVHCNT"),
}
_PAIRED_WAITS: Final = {"S_WAIT_LOADCNT_DSCNT": wait_fields.LOAD, "S_WAIT_STORECNT_DSCNT": wait_fields.STORE}


def drains(instruction: Instruction, target: Target, counter: int) -> bool:
    """Whether it waits until this counter is zero."""
    name = instruction.opcode.name
    if not name.startswith("S_WAIT") or not instruction.operands:
        return False
    value = instruction.operand("simm16").value
    if name == "S_WAITCNT":
        field = wait_fields.waitcnt_fields(target).get(counter)
        return field is not None and field.get(value) == 0
    if name in _PAIRED_WAITS:
        other, ds = wait_fields.immediate_fields(name, target)
        if counter == wait_fields.DS:
            return ds.get(value) == 0
        return counter == _PAIRED_WAITS[name] and other.get(value) == 0
    older, newer = _OWN_WAITS[counter]
    return value == 0 and (name == newer or (name == older and instruction.operands[0].register is NULL))


def awaits_sources(instruction: Instruction, target: Target) -> bool:
    """Whether every earlier memory instruction has read its operands once this one has run."""
    if instruction.kind & kinds.VALU:
        return True
    is_full_wait = instruction.opcode.name == "S_WAITCNT" and instruction.operands[0].value == 0
    return is_full_wait or awaits(instruction, "vm_vsrc")


def _counts_on(code: Opcode, counter: int) -> bool:
    if counter == wait_fields.DS:
        never_lds = code.kind & (kinds.FLAT_GLOBAL | kinds.FLAT_SCRATCH)
        return code.kind & (kinds.DS | kinds.FLAT) != 0 and not never_lds
    if code.kind & kinds.VSAMPLE:
        return counter == wait_fields.SAMPLE
    if code.kind & kinds.VIMAGE and "bvh" in code.traits:
        return counter == wait_fields.BVH
    own_counter = wait_fields.LOAD if code.results else wait_fields.STORE
    return code.kind & kinds.VMEM != 0 and counter == own_counter


def _counter_group(counter: int) -> tuple[OpcodePredicate, Predicate]:
    return (
        lambda code: _counts_on(code, counter),
        lambda instruction, target: drains(instruction, target, counter),
    )


# Every vector memory and LDS instruction, by the counter that shows that it has finished.
BY_COUNTER: Final = [
    _counter_group(counter) for counter in (wait_fields.LOAD, wait_fields.DS, wait_fields.STORE)
]
BY_COUNTER_OF_GFX12: Final = [_counter_group(counter) for counter in (wait_fields.SAMPLE, wait_fields.BVH)]


# Common remedies. An unusual one is defined beside its hazard.


def depctr(target: Target, fields: str) -> int:
    """The s_waitcnt_depctr immediate that lets these counters run down to zero."""
    immediate = idle_depctr(target)
    for field in fields.split():
        immediate = DEPCTR_FIELDS[field].put(immediate, 0)
    return immediate


def depctr_wait(immediate: int) -> Instruction:
    return build("S_WAITCNT_DEPCTR", immediate)


def stricter(immediate: int, other: int) -> int:
    """The s_waitcnt_depctr immediate that waits for everything that either of two does."""
    for field in DEPCTR_FIELDS.values():
        if field.get(other) < field.get(immediate):
            immediate = field.put(immediate, field.get(other))
    return immediate


def wait_for(fields: str) -> Remedy:
    return lambda editor, violation: editor.wait(depctr(editor.function.target, fields))


def v_nops(editor: Editor, violation: HazardViolation) -> None:
    editor.before([build("V_NOP_e32")] * violation.missing)
