"""Waits whose absence does harm only in conditions that the code does not show. They give warnings."""

from typing import Final

from wavefence.checkers.waits import effects, events
from wavefence.checkers.waits import rules as catalog
from wavefence.checkers.waits.effects import Drain
from wavefence.checkers.waits.state import Need, WaitState
from wavefence.isa import wait_fields as counters

_REPLAYS: Final = events.VMEM_REPLAY.bit | events.SMEM_REPLAY.bit

# An instruction's role, the mark of the operations that it should not overtake, and the rule.
_CAUTIONS: Final = [
    (effects.RUNS_ONCE, events.REPEATABLE, Drain(catalog.REPLAYED_ATOMIC, counters.X, _REPLAYS)),
    (effects.BARS_REPLAY, events.OPERATION, Drain(catalog.REPLAY_BARRED, counters.X, _REPLAYS)),
    (effects.PUBLISHES, events.WRITES_BACK, Drain(catalog.WRITE_BACK, counters.LOAD, events.VMEM.bit)),
    (effects.PUBLISHES, events.WRITES_BACK, Drain(catalog.WRITE_BACK, counters.STORE, events.STORE.bit)),
]
CAUTIOUS_ROLES: Final = effects.RUNS_ONCE | effects.BARS_REPLAY | effects.PUBLISHES
CAUTIOUS_RULES: Final = (catalog.REPLAYED_ATOMIC, catalog.REPLAY_BARRED, catalog.WRITE_BACK)


def cautious_needs(roles: int, counted: WaitState) -> list[Need]:
    needs: list[Need] = []
    for role, mark, drain in _CAUTIONS:
        if roles & role and counted.queues.watched & mark:
            for need in counted.needs_for(drain.counter, mark):
                need.drain = drain
                needs.append(need)
    return needs
