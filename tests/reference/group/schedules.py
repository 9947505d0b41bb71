"""Plays the waves' events against the barrier and the queues, once for each wave as the victim.

The victim moves only when no other wave can, and its accesses land only when a wait forces them to. The
others run as far ahead as the barrier lets them, and their accesses land as they issue. No wave is ever held
up by another's progress, so what can land before an access of the victim in any schedule does so here.
"""

from collections import defaultdict, deque

from .wave import BARRIER_WAIT, END, SIGNAL, Access, Wait


class HangError(Exception):
    """A wave waits for a barrier that never completes."""


class Barrier:
    """The work-group's barrier, as in the RDNA4 manual's "Barrier State". It sees no instruction address."""

    def __init__(self, waves):
        self.members = waves
        self.signalled = 0
        self.is_complete = [False] * waves

    def take(self, wave, event):
        """Lets a wave signal, wait or end. False if it has to go on waiting."""
        if event is BARRIER_WAIT:
            passes, self.is_complete[wave] = self.is_complete[wave], False
            return passes
        if event is SIGNAL:
            self.signalled += 1
        else:
            self.members -= 1
        if self.signalled >= self.members:
            self.signalled = 0
            self.is_complete = [True] * len(self.is_complete)
        return True


def _stops(events):
    """Each event that the barrier sees, and how many accesses the wave has issued by then."""
    stops, issued = [], 0
    for event in events:
        if type(event) is Access:
            issued += 1
        elif type(event) is str:
            stops.append((event, issued))
    return stops


def _run_ahead(barrier, remaining, issued):
    has_moved = True
    while has_moved:
        has_moved = False
        for wave, stops in remaining:
            while stops:
                event, issued[wave] = stops[0]
                if not barrier.take(wave, event):
                    break
                stops.popleft()
                has_moved = True


def _starve(victim, events, stops):
    barrier, issued = Barrier(len(stops)), [0] * len(stops)
    others = [(wave, deque(each)) for wave, each in enumerate(stops) if wave != victim]
    queues, horizons = defaultdict(deque), {}

    def retire(queue, count):
        while len(queue) > count:
            horizons[queue.popleft()] = tuple(issued)

    _run_ahead(barrier, others, issued)
    for event in events:
        if type(event) is Access:
            queues[event.queue].append(issued[victim])
            issued[victim] += 1
        elif type(event) is Wait:
            retire(queues[event.queue], event.count)
        elif type(event) is not str:
            queues[event.queue].append(None)
        elif event is END:  # s_endpgm waits for all counters first
            for queue in queues.values():
                retire(queue, 0)
        elif not barrier.take(victim, event):
            raise HangError(f"wave {victim}")
        elif event is SIGNAL:
            _run_ahead(barrier, others, issued)
    return [horizons[index] for index in range(issued[victim])]


def horizons(traces):
    """For each access of each wave in turn: how many accesses each wave can have issued before it lands."""
    stops = [_stops(events) for events in traces]
    return [each for victim, events in enumerate(traces) for each in _starve(victim, events, stops)]
