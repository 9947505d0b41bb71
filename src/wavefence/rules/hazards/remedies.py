"""The common remedies other than s_nop. An unusual one stands beside its row."""

from wavefence.code.instruction import build
from wavefence.isa.target import Target
from wavefence.isa.wait_fields import DEPCTR_FIELDS, idle_depctr
from wavefence.rules.hazards.row import Editor, Fault, Remedy


def depctr(target: Target, fields: str) -> int:
    """The s_waitcnt_depctr immediate that lets these counters run down to zero."""
    immediate = idle_depctr(target)
    for field in fields.split():
        immediate = DEPCTR_FIELDS[field].put(immediate, 0)
    return immediate


def wait_for(fields: str) -> Remedy:
    return lambda editor, fault: editor.wait(depctr(editor.function.target, fields))


def v_nops(editor: Editor, fault: Fault) -> None:
    editor.before([build("V_NOP_e32")] * fault.missing)
