"""The counts that LLVM's wait insertion leaves out, because they would retire nothing."""

from typing import Final

from wavefence.checkers.waits import events
from wavefence.checkers.waits.scoreboard import REPLAYS, Scoreboard
from wavefence.isa import wait_fields as counters
from wavefence.isa.wait_fields import COUNTERS, NO_WAIT

_MEMORY_COUNTERS: Final = [counters.LOAD, counters.STORE, counters.SAMPLE, counters.BVH, counters.DS]


def drop_idle_counts(board: Scoreboard, wait: list[int], alongside: list[int]) -> None:
    """Take the counts that would retire nothing out of `wait`, given all that is waited for there."""
    if wait[counters.X] != NO_WAIT and _covers_replays(board, alongside):
        wait[counters.X] = NO_WAIT
    if wait[counters.VM_VSRC] != NO_WAIT and _covers_sources(board, alongside):
        wait[counters.VM_VSRC] = NO_WAIT
    for counter in range(COUNTERS):
        if wait[counter] >= board.queues.length(counter):
            wait[counter] = NO_WAIT


def _covers_replays(board: Scoreboard, wait: list[int]) -> bool:
    ended = board.replays_ended_by(counters.KM, wait[counters.KM])
    if wait[counters.LOAD] <= wait[counters.X]:
        ended |= board.replays_ended_by(counters.LOAD, wait[counters.LOAD])
    return ended != 0 and (board.model.quirks.trusts_implied_waits or ended == board.event_bits & REPLAYS)


def _covers_sources(board: Scoreboard, wait: list[int]) -> bool:
    """An access that is done has read its sources. LLVM 22 does not ask whose counter is waited on."""
    finishes = board.queues.units[counters.VM_VSRC] & events.ANY_FINISH
    for counter in _MEMORY_COUNTERS:
        is_theirs = board.model.quirks.trusts_implied_waits or finishes == events.FINISHES_ON[counter]
        if is_theirs and wait[counter] <= wait[counters.VM_VSRC]:
            return True
    return False
