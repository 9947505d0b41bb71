"""Hazards that last while a memory instruction has yet to read its operands."""

from typing import Final

from wavefence.checkers.hazards.sides import OpcodeTest, Test
from wavefence.checkers.hazards.terms import awaits
from wavefence.ir.instruction import Instruction
from wavefence.isa import kinds, wait_fields
from wavefence.isa.opcodes import Opcode
from wavefence.isa.registers import NULL
from wavefence.isa.target import Target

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
        return (
            value & 63 == 0
            if counter == wait_fields.DS
            else counter == _PAIRED_WAITS[name] and value >> 8 & 63 == 0
        )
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
        return code.kind & (kinds.DS | kinds.FLAT) != 0 and not code.kind & (
            kinds.FLAT_GLOBAL | kinds.FLAT_SCRATCH
        )
    if code.kind & kinds.VSAMPLE:
        return counter == wait_fields.SAMPLE
    if code.kind & kinds.VIMAGE and "bvh" in code.traits:
        return counter == wait_fields.BVH
    return code.kind & kinds.VMEM != 0 and counter == (
        wait_fields.LOAD if code.results else wait_fields.STORE
    )


def _sort(counter: int) -> tuple[OpcodeTest, Test]:
    return (
        lambda code: _counts_on(code, counter),
        lambda instruction, target: drains(instruction, target, counter),
    )


# Every vector memory and LDS instruction, by the counter that shows that it has finished.
BY_COUNTER: Final = [_sort(counter) for counter in (wait_fields.LOAD, wait_fields.DS, wait_fields.STORE)]
BY_COUNTER_OF_GFX12: Final = [_sort(counter) for counter in (wait_fields.SAMPLE, wait_fields.BVH)]
