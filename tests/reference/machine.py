"""The machine itself: every path, and every order and time at which parts may finish.

A state is a place in the program and the parts in flight, oldest first. The number of states grows
exponentially, so this is for small programs. It defines the answer that `starving` finds quickly.
"""

from wavefence.isa.wait_fields import X

from .semantics import stretches_of
from .steps import Fault, after, clash


def _may_finish(flight, position):
    operation, _, part = flight[position]
    for older_operation, _, older in flight[:position]:
        if older.queue == part.queue and part.queue.ordered:
            return False
        if older_operation == operation and older.queue in part.after:
            return False
    return True


def _futures(flight):
    """All that may still be in flight after any length of time."""
    found = {flight}
    pending = [flight]
    while pending:
        now = pending.pop()
        for position in range(len(now)):
            later = now[:position] + now[position + 1 :]
            if later not in found and _may_finish(now, position):
                found.add(later)
                pending.append(later)
    return found


def _lets_through(flight, waits, drains=frozenset()):
    queues = [part.queue for _, _, part in flight]
    values = [queue.counter for queue in queues]
    return drains.isdisjoint(queues) and all(values.count(counter) <= count for counter, count in waits)


def _take(flight, line, step, faults):
    """Yields each state that the step can lead to."""
    for now in _futures(flight):
        is_free = not any(part.queue.counter == X and part.holds & step.frees for _, _, part in now)
        if is_free and _lets_through(now, step.waits, step.drains):
            for _, producer, part in now:
                if kind := clash(part, step):
                    faults.add(Fault(line, producer, part.queue.counter, kind))
            operation = now[-1][0] + 1 if now else 0
            issued = tuple((operation, line, part) for part in step.parts)
            for later in _futures(now) if step.late_waits else [now]:
                if _lets_through(later, step.late_waits):
                    yield tuple((number, at, after(part, step)) for number, at, part in later) + issued


def faults_of(function, hardware, longest_path=12):
    """The faults on all paths of up to this many blocks."""
    faults = set()
    arrivals = {stretches_of(function, hardware)[0]: {()}}
    for _ in range(longest_path + 1):
        departures = {}
        for stretch, flights in arrivals.items():
            for line, step in stretch.steps:
                flights = {later for flight in flights for later in _take(flight, line, step, faults)}
            for successor in stretch.successors:
                departures.setdefault(successor, set()).update(flights)
        arrivals = departures
    return faults
