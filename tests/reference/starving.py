"""The machine's worst schedules only, which is enough to find every fault, on paths of any length.

A fault needs just one late part. So take each part in turn as the victim, hold it back for as long
as the waits allow, and finish everything else as early as the queues allow. What remains is stuck
behind the victim, so the state is only the length of each queue, and shorter queues can do all that
longer ones can. A test checks that this finds just what `machine` finds.
"""

from collections import deque

from wavefence.isa.wait_fields import X

from .semantics import stretches_of
from .steps import Fault, after, clash


class Backlog:
    """The victim, and all that is stuck behind it."""

    def __init__(self, victim, lengths, untranslated=0):
        self.victim = victim
        self.lengths = lengths  # by queue
        self.untranslated = untranslated  # the registers that stuck translations hold

    def copy(self):
        return Backlog(self.victim, self.lengths.copy(), self.untranslated)

    def exceeds(self, waits):
        for counter, count in waits:
            if sum([length for queue, length in self.lengths.items() if queue.counter == counter]) > count:
                return True
        return False

    def blocks(self, step):
        return (
            self.untranslated & step.frees
            or not step.drains.isdisjoint(self.lengths)
            or self.exceeds(step.waits)
        )

    def add(self, parts, victim=None):
        stuck = set()
        for part in parts:
            queue = part.queue
            if (
                part is victim
                or (queue.ordered and queue in self.lengths)
                or not stuck.isdisjoint(part.after)
            ):
                stuck.add(queue)
                self.lengths[queue] = self.lengths.get(queue, 0) + 1
                if queue.counter == X:
                    self.untranslated |= part.holds

    def is_within(self, other):
        is_as_harmful = not other.victim.writes & ~self.victim.writes
        return (
            is_as_harmful
            and not self.untranslated & ~other.untranslated
            and all(length <= other.lengths.get(queue, 0) for queue, length in self.lengths.items())
        )


def overtakers(stretch, position, victim):
    """Yields (line, step, victim) for each step that can run while this part of a step is in flight."""
    backlog = Backlog(victim, {})
    backlog.add(stretch.steps[position][1].parts, victim)
    pending = deque([(stretch, position + 1, backlog)])
    arrivals = {}
    while pending:
        stretch, start, backlog = pending.popleft()
        for line, step in stretch.steps[start:]:
            if backlog.blocks(step):
                break
            yield line, step, backlog.victim
            if step.late_waits and backlog.exceeds(step.late_waits):
                break
            if step.parts:
                backlog.add(step.parts)
                backlog.victim = after(backlog.victim, step)
        else:
            for successor in stretch.successors:
                earlier = arrivals.setdefault(successor, [])
                if not any(each.is_within(backlog) for each in earlier):
                    earlier.append(backlog)
                    pending.append((successor, 0, backlog.copy()))


def faults_of(function, hardware):
    stretches = stretches_of(function, hardware)
    writes = 0
    points = set()
    for stretch in stretches:
        for _, step in stretch.steps:
            writes |= step.writes
            points |= step.points
    faults = set()
    for stretch in stretches:
        for position, (producer, issuer) in enumerate(stretch.steps):
            for part in issuer.parts:
                if part.writes or part.holds & writes or not part.due.isdisjoint(points):
                    for line, step, victim in overtakers(stretch, position, part):
                        if kind := clash(victim, step):
                            faults.add(Fault(line, producer, part.queue.counter, kind))
    return faults
