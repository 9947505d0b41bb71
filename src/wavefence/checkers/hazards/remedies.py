"""The common remedies. An unusual one stands beside its row."""

from typing import Final

from wavefence.checkers.hazards.row import Editor, Fault, Remedy
from wavefence.ir.instruction import Instruction, build
from wavefence.isa.target import Target
from wavefence.isa.wait_fields import DEPCTR_FIELDS, idle_depctr

_nops: Final[dict[int, Instruction]] = {}


def s_nops(wait_states: int, longest: int) -> list[Instruction]:
    nops: list[Instruction] = []
    while wait_states > 0:
        count = min(wait_states, longest)
        if count not in _nops:
            _nops[count] = build("S_NOP", count - 1)
        nops.append(_nops[count])
        wait_states -= count
    return nops


def depctr(target: Target, fields: str) -> int:
    """The s_waitcnt_depctr immediate that lets these counters run down to zero."""
    immediate = idle_depctr(target)
    for field in fields.split():
        immediate = DEPCTR_FIELDS[field].put(immediate, 0)
    return immediate


def depctr_wait(immediate: int) -> Instruction:
    return build("S_WAITCNT_DEPCTR", immediate)


def stricter(immediate: int, other: int) -> int:
    """The s_waitcnt_depctr immediate that waits for all that two do."""
    for field in DEPCTR_FIELDS.values():
        if field.get(other) < field.get(immediate):
            immediate = field.put(immediate, field.get(other))
    return immediate


def wait_for(fields: str) -> Remedy:
    return lambda editor, fault: editor.wait(depctr(editor.function.target, fields))


def v_nops(editor: Editor, fault: Fault) -> None:
    editor.before([build("V_NOP_e32")] * fault.missing)
