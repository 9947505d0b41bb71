"""Walking back from a missing wait to the operation that it is missing for.

Where many faults lie far from their producers, a search for each would take quadratic time. Such a
function gets one search forwards from each set of producers instead, which serves all their faults.
"""

from collections.abc import Callable
from heapq import heappop, heappush
from typing import Final

from wavefence.checkers.waits import effects, events
from wavefence.checkers.waits.barrier_signal import barrier_of
from wavefence.checkers.waits.events import Event
from wavefence.checkers.waits.flow import WaitFlow
from wavefence.checkers.waits.state import Need
from wavefence.ir.function import Block
from wavefence.ir.instruction import Site
from wavefence.ir.memo import memo
from wavefence.isa import wait_fields as counters
from wavefence.isa.registers import VECTOR_UNITS
from wavefence.isa.wait_fields import NO_WAIT

_ALLOWANCE: Final = 10_000  # blocks that the searches backwards may enter, besides the function's own number
_NO_UNITS: Final = 0


class Trace:
    """The end of a path, read backwards from the instruction in need."""

    def __init__(self, block: Block, later: "Trace | None") -> None:
        self.block = block
        self.later = later
        self.younger: int = later.younger if later else 0  # operations of the producer's kind that follow it
        self.ordered: int = later.ordered if later else 0  # those of them that finish in order
        # How many more of those the waits on the way would let stay in flight.
        self.slack: int = later.slack if later else NO_WAIT
        self.last_wait: tuple[Site, int] | None = later.last_wait if later else None
        self.barriers: tuple[int, ...] = later.barriers if later else ()  # those waited at on the way
        self.taken_over: int = later.taken_over if later else 0  # VGPRs that other ALU pipelines use later
        self.producer: Site | None = None
        self.event: Event | None = None
        self.issued = 0  # the units of the younger operations in this block
        self.whole_path: list[Block] = []  # if it was found forwards

    def path(self) -> list[Block]:
        if self.whole_path:
            return self.whole_path
        blocks: list[Block] = []
        step: Trace | None = self
        while step is not None:
            blocks.append(step.block)
            step = step.later
        return blocks


class _Search:
    """`units` are those of the producer that is wanted."""

    def __init__(self, flow: WaitFlow, need: Need, counts_in_order: bool, units: int) -> None:
        self.entered = 0  # blocks
        self._flow = flow
        self._need = need
        self._counts_in_order = counts_in_order
        self._event_bits = need.event_bits
        if need.event_bits & events.VMEM.bit:  # cache operations stand in the same queue
            self._event_bits |= events.INVALIDATE.bit
        self._can_be_taken_over = counts_in_order and any(
            each.bit == need.event_bits for each in events.PIPELINES
        )
        self._units = units

    def only_counts(self) -> bool:
        """Whether counts alone decide where a path is cut off."""
        return not self._can_be_taken_over and not self._event_bits & events.BARRIER_SCC.bit

    def walk(self, trace: Trace, end: int) -> bool:
        """Go back through the block from `end`. Return false if the path is cut off."""
        need = self._need
        model = self._flow.expert_model
        for position in range(end - 1, -1, -1):
            site = trace.block.sites[position]
            effect = model.effect(site.instruction, self._flow.function.mir.ir)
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
                    trace.issued |= issue.units
                    if self._counts_in_order and issue.event.in_order:
                        trace.ordered += 1
                        trace.slack -= int(trace.slack != NO_WAIT)
                elif self._can_be_taken_over and issue.units and issue.event in events.PIPELINES:
                    trace.taken_over |= effect.touches & VECTOR_UNITS
            count = NO_WAIT if effect.counts is None else effect.counts[need.counter]
            if count != NO_WAIT:
                trace.slack = min(trace.slack, count)
                trace.last_wait = trace.last_wait or (site, count)
            if trace.slack <= 0 or (self._units and trace.taken_over & self._units == self._units):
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
                    self.entered += 1
                    earlier = Trace(predecessor, trace)
                    if self.walk(earlier, len(predecessor.sites)):
                        heappush(queue, (earlier.younger, len(traces)))
                        traces.append(earlier)
        return None


class _Way:
    """A path from a producer to the end of `block`. Its counts are relative to those at its start."""

    def __init__(self, block: Block, before: "_Way | None", younger: int, ordered: int) -> None:
        self.block = block
        self.before = before
        self.source: Block = before.source if before else block
        self.length: int = before.length + 1 if before else 1
        self.younger = younger
        self.ordered = ordered
        self.last_wait: tuple[Site, int] | None = None
        self._start_of: list[Block] = []  # a path that begins with this one

    def path_into(self, block: Block) -> list[Block]:
        new: list[_Way] = []
        way: _Way | None = self
        while way is not None and not way._start_of:
            new.append(way)
            way = way.before
        path = way._start_of[: way.length] if way else []
        for each in reversed(new):
            path.append(each.block)
            each._start_of = path
        path.append(block)
        return path


class _Ways:
    """The best paths from producers of one kind to every block."""

    def __init__(self, flow: WaitFlow, need: Need, counts_in_order: bool) -> None:
        search = _Search(flow, need, counts_in_order, _NO_UNITS)
        self._ends: list[Trace] = []  # of the blocks, as far back as a path could start
        self._through: dict[Block, Trace] = {}  # for the blocks that a path can go through
        self._loosest = 0  # past this many operations in order, every wait cuts a path off
        for block in flow.function.blocks:
            if flow.incoming[block.index] is not None:
                trace = Trace(block, None)
                if search.walk(trace, len(block.sites)) and trace.producer is None:
                    self._through[block] = trace
                    self._loosest = max(self._loosest, 0 if trace.slack == NO_WAIT else trace.slack)
                if trace.issued or trace.producer is not None:
                    self._ends.append(trace)
        self._by_units: dict[int, tuple[dict[Block, Trace], dict[Block, _Way]]] = {}
        self._by_starts: dict[tuple[tuple[int, int, int], ...], dict[Block, _Way]] = {}

    def _from_producers(self, search: _Search, units: int) -> tuple[dict[Block, Trace], dict[Block, _Way]]:
        sources: dict[Block, Trace] = {}
        for end in self._ends:
            if end.issued & units or end.producer is not None:
                trace = Trace(end.block, None)
                if search.walk(trace, len(end.block.sites)) and trace.producer is not None:
                    sources[end.block] = trace
        # Producers that stand in the same blocks mostly have the same paths.
        fewest = min([each.younger for each in sources.values()], default=0)
        starts = [
            (each.block, each.younger - fewest, min(each.ordered, self._loosest)) for each in sources.values()
        ]
        key = tuple([(block.index, younger, ordered) for block, younger, ordered in starts])
        if key not in self._by_starts:
            self._by_starts[key] = self._spread(
                [_Way(block, None, younger, ordered) for block, younger, ordered in starts]
            )
        return sources, self._by_starts[key]

    def _spread(self, ways: list[_Way]) -> dict[Block, _Way]:
        """Dijkstra's algorithm, on the younger operations and then the length."""
        best = {way.block: way for way in ways}
        queue = sorted([(way.younger, way.length, number) for number, way in enumerate(ways)])
        while queue:
            nearest = ways[heappop(queue)[2]]
            for block in nearest.block.successors:
                through = self._through.get(block)
                if through is not None and block not in best and _outlasts(nearest.ordered, through):
                    way = _first_as_good(nearest, block, best)
                    onward = _Way(block, way, way.younger + through.younger, way.ordered + through.ordered)
                    onward.last_wait = through.last_wait or way.last_wait
                    best[block] = onward
                    heappush(queue, (onward.younger, onward.length, len(ways)))
                    ways.append(onward)
        return best

    def trace(self, search: _Search, units: int, block: Block, position: int) -> Trace | None:
        last = Trace(block, None)
        if not search.walk(last, position):
            return None
        if last.producer is not None:
            return last
        if units not in self._by_units:
            self._by_units[units] = self._from_producers(search, units)
        sources, best = self._by_units[units]
        ways = [best[each] for each in block.predecessors if each in best]
        for way in sorted(ways, key=lambda each: (each.younger, each.length)):
            source, start = sources[way.source], best[way.source]
            if _outlasts(source.ordered + way.ordered - start.ordered, last):
                last.producer, last.event = source.producer, source.event
                last.younger += source.younger + way.younger - start.younger
                last.last_wait = last.last_wait or way.last_wait or source.last_wait
                last.whole_path = way.path_into(block)
                return last
        return None


def _first_as_good(way: _Way, block: Block, best: dict[Block, _Way]) -> _Way:
    """Of equal ways into a block, the one that the search backwards would take."""
    for predecessor in block.predecessors:
        other = best.get(predecessor)
        if other and (other.younger, other.ordered, other.length) == (way.younger, way.ordered, way.length):
            return other
    return way


def _outlasts(ordered: int, trace: Trace) -> bool:
    """Whether an operation with so many after it is still in flight after the trace's waits."""
    return trace.slack == NO_WAIT or ordered < trace.slack


class _Tracer:
    def __init__(self, flow: WaitFlow) -> None:
        self._flow = flow
        self._allowance = _ALLOWANCE + len(flow.function.blocks)
        self._ways: dict[tuple[int, int, bool], _Ways] = {}

    def trace(self, block: Block, position: int, need: Need, counts_in_order: bool) -> Trace | None:
        # A drain, or a mark of one DMA slot, is traced to any operation of the kind.
        units = events.WRITES_LDS if need.units >> events.FIRST_SLOT_UNIT else need.units
        search = _Search(self._flow, need, counts_in_order, units)
        if self._allowance > 0 or not search.only_counts():
            trace = search.run(block, position)
            self._allowance -= search.entered
            return trace
        key = (need.counter, need.event_bits, counts_in_order)
        if key not in self._ways:
            self._ways[key] = _Ways(self._flow, need, counts_in_order)
        return self._ways[key].trace(search, units, block, position)


_latest: Final[dict[WaitFlow, _Tracer]] = memo({})  # of one flow, as its faults are traced in a row


def trace_back(flow: WaitFlow, block: Block, position: int, need: Need) -> Trace | None:
    """None if the operation comes from the function's caller."""
    tracer = _latest.get(flow)
    if tracer is None:
        _latest.clear()
        tracer = _latest[flow] = _Tracer(flow)
    # LLVM's counting also holds on to operations that a wait has retired.
    return tracer.trace(block, position, need, True) or tracer.trace(block, position, need, False)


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
