"""Whether VCCZ may be out of step with VCC (rule `stale-vccz`)."""

from wavefence.checkers.waits import effects, events
from wavefence.checkers.waits.effects import Effect
from wavefence.checkers.waits.state import WaitState
from wavefence.ir.instruction import Instruction, build
from wavefence.ir.operand import define, use
from wavefence.isa.registers import VCC


def is_stale_after(effect: Effect, state: WaitState, was_stale: bool) -> bool:
    """`state` is that before the instruction issues."""
    if effect.roles & (effects.WRITES_HALF_VCC | effects.SPOILS_VCCZ):
        return True
    if effect.roles & effects.WRITES_VCC:
        return state.model.target.generation < 8 and state.is_pending(events.SMEM.bit)
    return was_stale


def refresh() -> Instruction:
    return build("S_MOV_B64", define(VCC), use(VCC))
