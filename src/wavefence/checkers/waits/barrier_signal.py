"""Which barrier's signal has yet to write SCC. Waiting at that barrier proves that it has."""

from typing import Final

from wavefence.checkers.waits import events
from wavefence.checkers.waits.state import WaitState
from wavefence.ir.instruction import Instruction

UNKNOWN_BARRIER: Final = 1 << 16


def barrier_of(instruction: Instruction) -> int:
    is_constant = instruction.opcode.name in ("S_BARRIER_SIGNAL_ISFIRST_IMM", "S_BARRIER_WAIT")
    return instruction.operands[0].value & 0xFFFF if is_constant else UNKNOWN_BARRIER


def joined_barrier(mine: int, my_state: WaitState, theirs: int, their_state: WaitState) -> int:
    """Call this before the states are joined."""
    if not their_state.is_pending(events.BARRIER_SCC.bit):
        return mine
    return theirs if mine == theirs or not my_state.is_pending(events.BARRIER_SCC.bit) else UNKNOWN_BARRIER
