"""What the machine is made of: queues, the parts of operations that sit in them, and steps."""

from typing import NamedTuple

from wavefence.isa import wait_fields as counters

STALE_READ = "stale read"
LATE_WRITE = "late write"
LOST_SOURCE = "overwritten source"

# Points at which some operations must be over, whatever registers they use.
RETURN = "return"
GS_DONE = "gs-done"
INVALIDATE = "invalidate"
GDS_SYNC = "gds"
RELEASE = "release"
ANY_WORK = "next instruction"

# The VALU instructions that have yet to read their sources. Waits for va_vdst also bound their number.
ALU_READS = counters.COUNTERS


class Hardware(NamedTuple):
    """The choices that the code does not make, or on which the sources differ."""

    flat_is_global: bool = False  # otherwise each lane of a flat access may also be in LDS or scratch
    full_counters_stall: bool = False  # on every GPU, and not only where AMD documents it
    cautious: bool = False  # with the conservative rules of docs/machine-model.md


WORST_CASE = Hardware()
BEST_CASE = Hardware(flat_is_global=True, full_counters_stall=True)


class Queue(NamedTuple):
    """A counter's value is the number of parts in all its queues."""

    name: str
    counter: int
    ordered: bool = True


class Part(NamedTuple):
    """What an operation leaves in one queue. It touches its registers at any time until it leaves."""

    queue: Queue
    writes: int = 0
    holds: int = 0  # sources that it has yet to read
    path: str = ""  # a later instruction on the same path cannot overtake it
    after: tuple[Queue, ...] = ()  # the parts of its own operation that finish before it
    due: frozenset[str] = frozenset()  # the points that it must not be in flight at


class Step(NamedTuple):
    """One instruction: it waits, uses its registers, does its late waits and issues its parts."""

    waits: tuple[tuple[int, int], ...] = ()  # until each counter is at most this
    drains: frozenset[Queue] = frozenset()  # and these queues are empty
    frees: int = 0  # and no address translation holds these registers
    reads: int = 0
    writes: int = 0
    other_half: int = 0  # of the register that a 16-bit memory access moves
    paths: frozenset[str] = frozenset()
    points: frozenset[str] = frozenset()
    parts: tuple[Part, ...] = ()
    late_waits: tuple[tuple[int, int], ...] = ()  # those of a callee, and for room on a full counter
    expert: bool = False  # the scheduling mode that it leaves behind


class Fault(NamedTuple):
    line: int
    producer: int  # its line; 0 for what the caller left in flight
    counter: int
    kind: str


def clash(part: Part, step: Step) -> str:
    """What goes wrong if the step runs while the part is in flight, if anything."""
    in_order = part.path in step.paths
    keeps_to_its_half = not step.writes or any(own.queue == part.queue for own in step.parts)
    pending = part.writes & ~step.other_half if keeps_to_its_half else part.writes
    # The ALU forwards its results. A load that follows another does not see the first one's.
    if pending & step.reads and not (in_order and part.queue.counter == counters.VA_VDST):
        return STALE_READ
    if not in_order and pending & step.writes:
        return LATE_WRITE
    if part.holds & step.writes and not (in_order and part.path == "ALU"):
        return LOST_SOURCE
    return min(part.due & step.points, default="") if part.due else ""


def after(part: Part, step: Step) -> Part:
    """The part once the step has issued. A VALU waits for the results that it uses from other pipelines."""
    pipelines = [own.queue for own in step.parts if own.queue.counter == counters.VA_VDST]
    if part.queue.counter == counters.VA_VDST and pipelines and part.queue not in pipelines:
        return part._replace(writes=part.writes & ~(step.reads | step.writes))
    return part
