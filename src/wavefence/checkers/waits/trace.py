"""Finding the operation that a missing wait is for, and the path from it.

The search goes backwards from the violation. Where many violations lie far from their producers, that takes
quadratic time. So once a budget is spent, one search forwards from each set of producers serves them all.
"""

from collections.abc import Callable
from heapq import heappop, heappush
from typing import Final

from wavefence.checkers.waits import effects, events
from wavefence.checkers.waits.events import Event
from wavefence.checkers.waits.flow import WaitFlow
from wavefence.checkers.waits.state import RequiredWait, barrier_of
from wavefence.graph.paths import PathSearch
from wavefence.ir.function import Block, Function
from wavefence.ir.instruction import Instruction, Site
from wavefence.isa import wait_fields as counters
from wavefence.isa.registers import VECTOR_UNITS
from wavefence.isa.wait_fields import NO_WAIT

_BUDGET: Final = 10_000  # blocks that the searches backwards may enter, besides the function's own number
_NO_UNITS: Final = 0


# A wait on a path, its count, and how many of the younger operations come after it.
PassedWait = tuple[Site, int, int]


def _followed_by(wait: PassedWait | None, younger: int) -> PassedWait | None:
    return None if wait is None else (wait[0], wait[1], wait[2] + younger)


class Trace:
    """The end of a path, read backwards from the instruction that lacks a wait."""

    def __init__(self, block: Block, later: "Trace | None") -> None:
        self.block = block
        self.later = later
        self.younger: int = later.younger if later else 0  # operations of the producer's kind that follow it
        self.ordered: int = later.ordered if later else 0  # those of them that finish in order
        # How many more of those the waits on the way would let stay in flight.
        self.slack: int = later.slack if later else NO_WAIT
        self.kinds: int = later.kinds if later else 0  # of the younger operations
        self.last_wait: PassedWait | None = later.last_wait if later else None
        self.barriers: tuple[int, ...] = later.barriers if later else ()  # those waited at on the way
        self.forwarded: int = later.forwarded if later else 0  # VGPRs that other ALU pipelines use later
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


class _BackwardSearch(PathSearch[Trace]):
    """The search backwards for the operation that guards `units`."""

    def __init__(self, flow: WaitFlow, need: RequiredWait, counts_in_order: bool, units: int) -> None:
        self.entered = 0  # blocks
        self._flow = flow
        self._need = need
        self._counts_in_order = counts_in_order
        self._event_bits = need.event_bits
        if need.event_bits & events.VMEM.bit:  # cache operations stand in the same queue
            self._event_bits |= events.INVALIDATE.bit
        self._can_be_forwarded = counts_in_order and any(
            each.bit == need.event_bits for each in events.PIPELINES
        )
        self._units = units
        self._most_slack: dict[Block, int] = {}  # with which each block was entered

    def only_counts(self) -> bool:
        """Whether counts alone decide where a path is cut off."""
        return not self._can_be_forwarded and not self._event_bits & events.BARRIER_SCC.bit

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
                    if issue.units & self._units & ~trace.forwarded:
                        trace.producer, trace.event = site, issue.event
                        return True
                    trace.younger += 1
                    trace.kinds |= effect.kind
                    trace.issued |= issue.units
                    if self._counts_in_order and issue.event.in_order:
                        trace.ordered += 1
                        trace.slack -= int(trace.slack != NO_WAIT)
                elif self._can_be_forwarded and issue.units and issue.event in events.PIPELINES:
                    trace.forwarded |= effect.touches & VECTOR_UNITS
            count = NO_WAIT if effect.counts is None else effect.counts[need.counter]
            if count != NO_WAIT:
                trace.slack = min(trace.slack, count)
                trace.last_wait = trace.last_wait or (site, count, trace.younger)
            if trace.slack <= 0 or (self._units and trace.forwarded & self._units == self._units):
                return False
        return True

    def extend(self, path: Trace, block: Block) -> Trace | None:
        if self._flow.incoming[block.index] is None or self._most_slack.get(block, 0) >= path.slack:
            return None
        self._most_slack[block] = path.slack
        self.entered += 1
        earlier = Trace(block, path)
        return earlier if self.walk(earlier, len(block.sites)) else None

    def cost(self, path: Trace) -> int:
        return path.younger

    def is_goal(self, path: Trace) -> bool:
        return path.producer is not None

    def run(self, block: Block, position: int) -> Trace | None:
        """The path with the fewest younger operations, which is the one that sets the count."""
        last = Trace(block, None)
        return self.cheapest_path(last, block, backwards=True) if self.walk(last, position) else None


class _ForwardPath:
    """A path from a producer to the end of `block`. Its counts are relative to those at its start."""

    def __init__(self, block: Block, before: "_ForwardPath | None", younger: int, ordered: int) -> None:
        self.block = block
        self.before = before
        self.source: Block = before.source if before else block
        self.length: int = before.length + 1 if before else 1
        self.younger = younger
        self.ordered = ordered
        self.kinds = 0
        self.last_wait: PassedWait | None = None
        self._start_of: list[Block] = []  # a path that begins with this one

    def path_into(self, block: Block) -> list[Block]:
        new: list[_ForwardPath] = []
        way: _ForwardPath | None = self
        while way is not None and not way._start_of:
            new.append(way)
            way = way.before
        path = way._start_of[: way.length] if way else []
        for each in reversed(new):
            path.append(each.block)
            each._start_of = path
        path.append(block)
        return path


class _ForwardSearch:
    """The best paths from producers of one kind to every block."""

    def __init__(self, flow: WaitFlow, need: RequiredWait, counts_in_order: bool) -> None:
        search = _BackwardSearch(flow, need, counts_in_order, _NO_UNITS)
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
        self._by_units: dict[int, tuple[dict[Block, Trace], dict[Block, _ForwardPath]]] = {}
        self._by_starts: dict[tuple[tuple[int, int, int], ...], dict[Block, _ForwardPath]] = {}

    def _from_producers(
        self, search: _BackwardSearch, units: int
    ) -> tuple[dict[Block, Trace], dict[Block, _ForwardPath]]:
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
            self._by_starts[key] = self._best_paths(
                [_ForwardPath(block, None, younger, ordered) for block, younger, ordered in starts]
            )
        return sources, self._by_starts[key]

    def _best_paths(self, ways: list[_ForwardPath]) -> dict[Block, _ForwardPath]:
        """Dijkstra's algorithm, on the younger operations and then the length."""
        best = {way.block: way for way in ways}
        queue = sorted([(way.younger, way.length, number) for number, way in enumerate(ways)])
        while queue:
            nearest = ways[heappop(queue)[2]]
            for block in nearest.block.successors:
                through = self._through.get(block)
                if through is not None and block not in best and _outlasts(nearest.ordered, through):
                    way = _first_as_good(nearest, block, best)
                    onward = _ForwardPath(
                        block, way, way.younger + through.younger, way.ordered + through.ordered
                    )
                    onward.last_wait = through.last_wait or _followed_by(way.last_wait, through.younger)
                    onward.kinds = way.kinds | through.kinds
                    best[block] = onward
                    heappush(queue, (onward.younger, onward.length, len(ways)))
                    ways.append(onward)
        return best

    def trace(self, search: _BackwardSearch, units: int, block: Block, position: int) -> Trace | None:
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
                between = way.younger - start.younger
                earlier = way.last_wait or _followed_by(source.last_wait, between)
                last.last_wait = last.last_wait or _followed_by(earlier, last.younger)
                last.younger += source.younger + between
                last.kinds |= source.kinds | way.kinds
                last.whole_path = way.path_into(block)
                return last
        return None


def _first_as_good(way: _ForwardPath, block: Block, best: dict[Block, _ForwardPath]) -> _ForwardPath:
    """Of equally good paths into a block, the one that the search backwards would take."""
    for predecessor in block.predecessors:
        other = best.get(predecessor)
        if other and (other.younger, other.ordered, other.length) == (way.younger, way.ordered, way.length):
            return other
    return way


def _outlasts(ordered: int, trace: Trace) -> bool:
    """Whether an operation with so many after it is still in flight after the trace's waits."""
    return trace.slack == NO_WAIT or ordered < trace.slack


class Tracer:
    """Traces the violations of one flow, and holds the searches that they share."""

    def __init__(self, flow: WaitFlow) -> None:
        self._flow = flow
        self._budget = _BUDGET + len(flow.function.blocks)
        self._forward_searches: dict[tuple[int, int, bool], _ForwardSearch] = {}

    def trace(self, block: Block, position: int, need: RequiredWait, counts_in_order: bool) -> Trace | None:
        # A drain, or a mark of one DMA slot, is traced to any operation of the kind.
        units = events.WRITES_LDS if need.units >> events.FIRST_SLOT_UNIT else need.units
        search = _BackwardSearch(self._flow, need, counts_in_order, units)
        if self._budget > 0 or not search.only_counts():
            trace = search.run(block, position)
            self._budget -= search.entered
            return trace
        key = (need.counter, need.event_bits, counts_in_order)
        if key not in self._forward_searches:
            self._forward_searches[key] = _ForwardSearch(self._flow, need, counts_in_order)
        return self._forward_searches[key].trace(search, units, block, position)

    def producer_of(self, block: Block, position: int, need: RequiredWait) -> Trace | None:
        """None if the operation comes from the function's caller."""
        # `Scoreboard` may hold on to operations that a wait has retired, so try again without counting.
        return self.trace(block, position, need, True) or self.trace(block, position, need, False)


class NearestBefore:
    """Finds the nearest earlier instruction of some sort, in blocks crossed. Ties go to the earlier edge.

    One breadth-first search from all such instructions serves every question about the function.
    """

    def __init__(self, function: Function, matches: Callable[[Instruction], bool]) -> None:
        self._matches = matches
        self._at_end: dict[Block, tuple[int, Site]] = {}  # the nearest for each block, and its distance
        for block in function.blocks:
            site = self._last_in(block, len(block.sites))
            if site is not None:
                self._at_end[block] = (0, site)
        queue = list(self._at_end)
        for block in queue:
            for successor in block.successors:
                nearest = None if successor in self._at_end else self._at_start(successor)
                if nearest is not None:
                    self._at_end[successor] = (nearest[0] + 1, nearest[1])
                    queue.append(successor)

    def _last_in(self, block: Block, end: int) -> Site | None:
        for position in range(end - 1, -1, -1):
            if self._matches(block.sites[position].instruction):
                return block.sites[position]
        return None

    def _at_start(self, block: Block) -> tuple[int, Site] | None:
        known = [self._at_end[each] for each in block.predecessors if each in self._at_end]
        return min(known, key=lambda each: each[0]) if known else None

    def find(self, block: Block, position: int) -> Site | None:
        site = self._last_in(block, position)
        nearest = self._at_start(block) if site is None else None
        return site if nearest is None else nearest[1]
