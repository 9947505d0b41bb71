"""How the hardware counts barriers. Source: AMD's CDNA5 ISA manual, "Barriers".

It does not care at which instruction a wave arrives. The work-group's barrier is complete when every wave has
signalled it or ended, and a named one when it has had as many signals as it has members.
"""

from typing import Final, NamedTuple

WORKGROUP: Final = 0
NAMED_BARRIERS: Final = 16  # numbered from 1


class Barrier(NamedTuple):
    """Its sets of waves have a bit for each."""

    members: int  # of a named barrier, how many signals complete it; 0 if that has not been set
    listeners: int  # the waves that have joined a named barrier
    signalled: int  # since it was last complete
    released: int  # the waves that may pass a wait


IDLE: Final = Barrier(0, 0, 0, 0)
Barriers = tuple[Barrier, ...]  # by number, as far as any has been used


def barrier_at(barriers: Barriers, number: int) -> Barrier:
    return barriers[number] if number < len(barriers) else IDLE


def with_barrier(barriers: Barriers, number: int, barrier: Barrier) -> Barriers:
    changed = list(barriers) + [IDLE] * (number + 1 - len(barriers))
    changed[number] = barrier
    return tuple(changed)


def is_complete(barrier: Barrier, number: int, running: int) -> bool:
    if number == WORKGROUP:
        return barrier.signalled != 0 and running & ~barrier.signalled == 0
    return 0 < barrier.members <= barrier.signalled.bit_count()


def completed(barrier: Barrier, number: int) -> Barrier:
    released = barrier.signalled if number == WORKGROUP else barrier.listeners
    return Barrier(barrier.members, barrier.listeners, 0, barrier.released | released)


def joined_by(barriers: Barriers, waves: int) -> int:
    """The number of the named barrier that these waves listen to, or 0."""
    for number, barrier in enumerate(barriers):
        if barrier.listeners & waves:
            return number
    return 0


def with_listeners(barriers: Barriers, number: int, waves: int) -> Barriers:
    """A wave listens to one named barrier at most, and to none after joining number 0."""
    left = tuple(
        [Barrier(each.members, each.listeners & ~waves, each.signalled, each.released) for each in barriers]
    )
    if not number:
        return left
    old = barrier_at(left, number)
    return with_barrier(
        left, number, Barrier(old.members, old.listeners | waves, old.signalled, old.released)
    )
