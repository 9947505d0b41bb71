"""Walking back from a missing wait to the operation that it is missing for."""

from collections.abc import Callable
from heapq import heappop, heappush

from wavefence.analysis.waits.barrier_signal import barrier_of
from wavefence.analysis.waits.flow import WaitFlow
from wavefence.analysis.waits.state import Need
from wavefence.code.function import Block
from wavefence.code.instruction import Site
from wavefence.isa import wait_fields as counters
from wavefence.isa.registers import VECTOR_UNITS
from wavefence.isa.wait_fields import NO_WAIT
from wavefence.rules.waits import effects, events
from wavefence.rules.waits.events import Event


class Trace:
    """The end of a path, read backwards from the instruction in need."""

    def __init__(self, block: Block, later: "Trace | None") -> None:
        self.block = block
        self.later = later
        self.younger: int = later.younger if later else 0  # operations of the producer's kind that follow it
        # How many more of those the waits on the way would let stay in flight.
        self.slack: int = later.slack if later else NO_WAIT
        self.last_wait: tuple[Site, int] | None = later.last_wait if later else None
        self.barriers: tuple[int, ...] = later.barriers if later else ()  # those waited at on the way
        self.taken_over: int = later.taken_over if later else 0  # VGPRs that other ALU pipelines use later
        self.producer: Site | None = None
        self.event: Event | None = None

    def path(self) -> list[Block]:
        blocks: list[Block] = []
        step: Trace | None = self
        while step is not None:
            blocks.append(step.block)
            step = step.later
        return blocks


class _Search:
    def __init__(self, flow: WaitFlow, need: Need, counts_in_order: bool) -> None:
        self._flow = flow
        self._need = need
        self._counts_in_order = counts_in_order
        self._event_bits = need.event_bits
        if need.event_bits & events.VMEM.bit:  # cache operations stand in the same queue
            self._event_bits |= events.INVALIDATE.bit
        self._can_be_taken_over = counts_in_order and any(
            each.bit == need.event_bits for each in events.PIPELINES
        )
        # A drain, or a mark of one DMA slot, is traced to any operation of the kind.
        self._units = events.WRITES_LDS if need.units >> events.FIRST_SLOT_UNIT else need.units

    def walk(self, trace: Trace, end: int) -> bool:
        """Go back through the block from `end`. Return false if the path is cut off."""
        need = self._need
        model = self._flow.expert_model
        for position in range(end - 1, -1, -1):
            site = trace.block.sites[position]
            effect = model.effect(site.instruction, self._flow.function.ir)
            if effect.is_plain:
                continue
            if effect.roles & effects.CALLS:
                trace.producer = site
                return need.counter == counters.STORE
            if effect.roles & effects.ENDS_REPLAY and need.counter == counters.X and self._counts_in_order:
                return False
            if effect.roles & effects.AWAITS_BARRIER and self._counts_in_order:
                trace.barriers += (barrier_of(site.instruction),)
            for issue in effect.issues:
                if issue.event.bit & self._event_bits:
                    if issue.event is events.BARRIER_SCC and barrier_of(site.instruction) in trace.barriers:
                        return False
                    if issue.units & self._units & ~trace.taken_over:
                        trace.producer, trace.event = site, issue.event
                        return True
                    trace.younger += 1
                    trace.slack -= int(
                        self._counts_in_order and issue.event.in_order and trace.slack != NO_WAIT
                    )
                elif self._can_be_taken_over and issue.units and issue.event in events.PIPELINES:
                    trace.taken_over |= effect.touches & VECTOR_UNITS
            count = NO_WAIT if effect.counts is None else effect.counts[need.counter]
            if count != NO_WAIT:
                trace.slack = min(trace.slack, count)
                trace.last_wait = trace.last_wait or (site, count)
            if trace.slack <= 0 or trace.taken_over & self._units == self._units:
                return False
        return True

    def run(self, block: Block, position: int) -> Trace | None:
        """The path with the fewest younger operations, which is the one that sets the count."""
        traces = [Trace(block, None)]
        queue = [(0, 0)] if self.walk(traces[0], position) else []
        most_slack: dict[Block, int] = {}
        while queue:
            trace = traces[heappop(queue)[1]]
            if trace.producer is not None:
                return trace
            for predecessor in trace.block.predecessors:
                is_reached = self._flow.incoming[predecessor.index] is not None
                if is_reached and most_slack.get(predecessor, 0) < trace.slack:
                    most_slack[predecessor] = trace.slack
                    earlier = Trace(predecessor, trace)
                    if self.walk(earlier, len(predecessor.sites)):
                        heappush(queue, (earlier.younger, len(traces)))
                        traces.append(earlier)
        return None


def trace_back(flow: WaitFlow, block: Block, position: int, need: Need) -> Trace | None:
    """None if the operation comes from the function's caller."""
    # LLVM's counting also holds on to operations that a wait has retired.
    return _Search(flow, need, True).run(block, position) or _Search(flow, need, False).run(block, position)


def last_before(block: Block, position: int, matches: Callable[[Site], bool]) -> Site | None:
    """The nearest instruction of some sort on any path to this place."""
    seen = {block}
    queue = [(block, position)]
    for earlier, end in queue:
        for site in reversed(earlier.sites[:end]):
            if matches(site):
                return site
        queue += [(each, len(each.sites)) for each in earlier.predecessors if each not in seen]
        seen.update(earlier.predecessors)
    return None
