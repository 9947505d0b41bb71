"""Combining and splitting waits and nops. An extra one, or a stricter one, is safe on any path."""

from wavefence.ir.instruction import Instruction
from wavefence.isa.target import Target
from wavefence.isa.wait_fields import immediate_fields


def is_wait(instruction: Instruction) -> bool:
    return instruction.opcode.name.startswith("S_WAIT") and "simm16" in instruction.opcode.positions


def is_counter_wait(instruction: Instruction) -> bool:
    return is_wait(instruction) and instruction.opcode.name != "S_WAITCNT_DEPCTR"


def are_waits_or_nops(instructions: list[Instruction]) -> bool:
    return all(is_wait(each) or each.opcode.name in ("S_NOP", "V_NOP_e32") for each in instructions)


def _immediate(instruction: Instruction) -> int:
    return instruction.operand("simm16").value


def drained(wait: Instruction, target: Target) -> Instruction:
    """The same wait with a count of 0 for each counter that it names."""
    value = _immediate(wait)
    for field in immediate_fields(wait.opcode.name, target):
        if field.get(value) != field.limit:
            value = field.put(value, 0)
    return wait.with_value("simm16", value)


def addition(old: Instruction, new: Instruction, target: Target) -> Instruction:
    """The instruction to add after `old`, so that the two together have the effect of `new`."""
    if not is_wait(new) or old.opcode is not new.opcode:
        return new
    value = _immediate(new)
    for field in immediate_fields(new.opcode.name, target):
        if field.get(value) == field.get(_immediate(old)):
            value = field.put(value, field.limit)
    return new.with_value("simm16", value)


def stricter(first: Instruction, second: Instruction, target: Target) -> Instruction:
    """A wait or nop that covers both, which have the same opcode. It is `first` itself if that suffices."""
    value = _immediate(first) if is_wait(first) else max(_immediate(first), _immediate(second))
    for field in immediate_fields(first.opcode.name, target) if is_wait(first) else []:
        value = field.put(value, min(field.get(value), field.get(_immediate(second))))
    return first if value == _immediate(first) else first.with_value("simm16", value)


def merged(first: list[Instruction], second: list[Instruction], target: Target) -> list[Instruction]:
    """Waits and nops that do the job of both lists."""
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
