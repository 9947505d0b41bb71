"""The machine's worst schedules only, which is enough to find every fault, on paths of any length.

A fault needs just one late part. So take each part in turn as the victim, hold it back for as long
as the waits allow, and finish everything else as early as the queues allow. What remains is stuck
behind the victim, so the state is only the length of each queue, and shorter queues can do all that
longer ones can. A test checks that this finds just what `machine` finds.
"""

from collections import deque

from .semantics import stretches_of
from .steps import Fault, clash


def _forces_out(queues, waits):
    for counter, count in waits:
        if sum([length for queue, length in queues.items() if queue.counter == counter]) > count:
            return True
    return False


def _enqueue(queues, parts, victim=None):
    stuck = []
    for part in parts:
        queue = part.queue
        if part is victim or (queue.ordered and queue in queues) or any(map(stuck.__contains__, part.after)):
            stuck.append(queue)
            queues[queue] = queues.get(queue, 0) + 1


def _is_within(shorter, longer):
    return all(length <= longer.get(queue, 0) for queue, length in shorter.items())


def overtakers(stretch, position, victim):
    """Yields (line, step) for each step that can run while this part of a step is in flight."""
    queues = {}
    _enqueue(queues, stretch.steps[position][1].parts, victim)
    pending = deque([(stretch, position + 1, queues)])
    arrivals = {}
    while pending:
        stretch, start, queues = pending.popleft()
        for line, step in stretch.steps[start:]:
            if _forces_out(queues, step.waits) or not step.drains.isdisjoint(queues):
                break
            yield line, step
            if step.callee_waits and _forces_out(queues, step.callee_waits):
                break
            _enqueue(queues, step.parts)
        else:
            for successor in stretch.successors:
                earlier = arrivals.setdefault(successor, [])
                if not any(_is_within(each, queues) for each in earlier):
                    earlier.append(queues)
                    pending.append((successor, 0, queues.copy()))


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
                    for line, step in overtakers(stretch, position, part):
                        if kind := clash(part, step):
                            faults.add(Fault(line, producer, part.queue.counter, kind))
    return faults
