"""Waits and nops. One more of them, or a stricter one, does no harm anywhere."""

from typing import Final

from wavefence.formats.assembly.bit_fields import FIELDED_OPCODES, Fields
from wavefence.ir.instruction import Instruction
from wavefence.isa.target import Target
from wavefence.isa.wait_fields import Field

_PAIRED_FIELDS: Final = [Field(8, 6), Field(0, 6)]  # of s_wait_loadcnt_dscnt and its kin
_ONE_FIELD: Final = [Field(0, 16)]


def is_wait(instruction: Instruction) -> bool:
    return instruction.opcode.name.startswith("S_WAIT") and "simm16" in instruction.opcode.positions


def is_counter_wait(instruction: Instruction) -> bool:
    return is_wait(instruction) and instruction.opcode.name != "S_WAITCNT_DEPCTR"


def are_fillers(instructions: list[Instruction]) -> bool:
    return all(is_wait(each) or each.opcode.name in ("S_NOP", "V_NOP_e32") for each in instructions)


def _fields(wait: Instruction, target: Target) -> list[Field]:
    name = wait.opcode.name
    if name in FIELDED_OPCODES:
        return list(Fields(name, target).by_name.values())
    return _PAIRED_FIELDS if name.endswith("CNT_DSCNT") else _ONE_FIELD


def _count(instruction: Instruction) -> int:
    return instruction.operand("simm16").value


def drained(wait: Instruction, target: Target) -> Instruction:
    """A wait for all that is in flight on the counters that this one names."""
    value = _count(wait)
    for field in _fields(wait, target):
        if field.get(value) != field.limit:
            value = field.put(value, 0)
    return wait.with_value("simm16", value)


def addition(old: Instruction, new: Instruction, target: Target) -> Instruction:
    """What to run after `old` for the effect of `new` in its place."""
    if not is_wait(new) or old.opcode is not new.opcode:
        return new
    value = _count(new)
    for field in _fields(new, target):
        if field.get(value) == field.get(_count(old)):
            value = field.put(value, field.limit)
    return new.with_value("simm16", value)


def stricter(first: Instruction, second: Instruction, target: Target) -> Instruction:
    """One that does the job of both. They have one opcode, and `first` comes back if it will do."""
    value = _count(first) if is_wait(first) else max(_count(first), _count(second))
    for field in _fields(first, target) if is_wait(first) else []:
        value = field.put(value, min(field.get(value), field.get(_count(second))))
    return first if value == _count(first) else first.with_value("simm16", value)


def merged(first: list[Instruction], second: list[Instruction], target: Target) -> list[Instruction]:
    """Fillers that do the job of both lists."""
    result = first.copy()
    free = list(range(len(first)))
    for instruction in second:
        alike = [at for at in free if first[at].opcode is instruction.opcode]
        if alike:
            free.remove(alike[0])
            result[alike[0]] = stricter(first[alike[0]], instruction, target)
        else:
            result.append(instruction)
    return result
