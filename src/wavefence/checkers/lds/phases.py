"""Which accesses are not yet ordered before a wave's next one, and so which pairs conflict.

Waves that always run together form a class, and an access has a bit for each class that makes it. For each
class, the state holds the bits that it has in flight, and those of other waves that no barrier has put behind
it. A barrier orders only what a wave had finished when it signalled. States are joined by union.
"""

from collections.abc import Callable
from typing import Final

from wavefence.checkers.finding import Rule
from wavefence.checkers.lds import events, rules, uses
from wavefence.checkers.lds.barriers import WORKGROUP
from wavefence.checkers.lds.events import Access, Event
from wavefence.checkers.lds.execution import Execution
from wavefence.checkers.lds.layouts import MAYBE_OTHER, MAYBE_OWN, OTHER_WAVE, OWN_WAVE
from wavefence.checkers.lds.overlaps import Overlaps, Part
from wavefence.checkers.lds.prefetches import Prefetches
from wavefence.checkers.lds.steps import Point
from wavefence.checkers.lds.uses import ASYNC_LOAD_QUEUE, QUEUES
from wavefence.checkers.waits.queues import Queues, empty_queues
from wavefence.graph.dataflow import GraphProblem, solve_graph
from wavefence.graph.flow import post_order
from wavefence.ir.function import Block
from wavefence.ir.instruction import Site
from wavefence.isa.registers import without
from wavefence.isa.wait_fields import NO_WAIT

Waives = Callable[[Rule, Site], bool]
_NOTHING_LATE: "Final[dict[Signal, int]]" = {}


class Signal:
    """One class's arrival at a barrier, with what it then has in flight."""

    def __init__(self, point: Point, queues: Queues) -> None:
        self.point = point
        self.queues = queues


class Unordered:
    """The accesses that some waves cannot count on being done. It never changes once it is made."""

    def __init__(self, racing: int, late: dict[Signal, int]) -> None:
        self.racing = racing  # no barrier lies after these
        self.late = late  # these were still in flight at one
        self.bits = racing
        for bits in late.values():
            self.bits |= bits

    def union(self, other: "Unordered") -> "Unordered":
        """The same object if nothing is new."""
        late = self.late
        for signal, bits in other.late.items():
            known = late.get(signal, 0)
            if bits & known != bits:
                late = {**late, signal: known | bits}
        if late is self.late and other.racing & self.racing == other.racing:
            return self
        return Unordered(self.racing | other.racing, late)


_ALL_ORDERED: Final = Unordered(0, _NOTHING_LATE)


def _only(late: dict[Signal, int], bits: int) -> dict[Signal, int]:
    return {signal: each & bits for signal, each in late.items() if each & bits} if late else late


class Conflict:
    """`place` is where a wait is missing: at a barrier, or at the later access. It is None for a race."""

    def __init__(self, earlier: Part, later: Part, place: Point | None, is_certain: bool) -> None:
        self.earlier = earlier
        self.later = later
        self.place = place
        self.is_at_barrier = place is not None and place is not later.access.instruction
        self.is_certain = is_certain
        self.counts: list[int] = []  # for each queue, the loosest wait that would do
        self.needed_by: list[tuple[Point, int]] = []  # each access that needs that wait, and for which parts

    def needed_parts(self) -> int:
        parts = 0
        for _, bits in self.needed_by:
            parts |= bits
        return parts


def counts_for(queues: Queues, bits: int) -> list[int]:
    return [queues.age(queue, bits) if queues.units[queue] & bits else NO_WAIT for queue in range(QUEUES)]


def missing_wait_rule(earlier: Part, is_at_barrier: bool) -> Rule:
    if is_at_barrier:
        return rules.BARRIER if earlier.roles & uses.WRITES else rules.REUSE
    return rules.DMA if earlier.roles & uses.COPIES and earlier.roles & uses.WRITES else rules.COPY


def _wait(queues: Queues, counts: list[int]) -> None:
    for queue in range(QUEUES):
        if queues.units[queue]:
            queues.keep(queue, counts[queue])


class Phase:
    def __init__(self, in_flight: list[Queues], views: list[Unordered]) -> None:
        self.in_flight = in_flight  # for each class
        # For each class. Then for each barrier: what its signals leave, and what it left when complete.
        self.views = views
        self.repeated = 0  # the last node's accesses that were still racing from an earlier trip


class Phases(GraphProblem[Phase]):
    """Finds the certain conflicts or the possible ones.

    After a missing wait it goes on as if that were there, and so with those of `repairs`.
    """

    def __init__(
        self, execution: Execution, overlaps: Overlaps, limits: list[int], is_certain: bool, waives: Waives
    ) -> None:
        self._nodes = execution.nodes
        self._wasted: list[int] = []  # for each detour on an edge, the reads that no longer count
        self._dead_in: dict[int, int] = {}  # for a node, the reads that no way on from it uses
        self._dead = 0
        self._is_astray = False  # so only waves that run together surely meet
        self._overlaps = overlaps
        self._classes = overlaps.classes
        self._limits = limits
        self._is_certain = is_certain
        self._waives = waives
        self._may_have_rows = not is_certain and not execution.machine.launch.is_sized
        self._barriers = 1 + max([event.barrier for node in self._nodes for event in node.events], default=0)
        self._signals: dict[tuple[Event, int], Signal] = {}
        self._members: dict[int, list[int]] = {}
        self._recent = 0  # the accesses that the views do not have yet
        self._has_skips = bool(execution.skips)
        self.too_young = 0  # with skips, the accesses that some wait has let stay in flight
        self.is_cut_short = False
        # Solving is abandoned at the first conflict between two instructions that has none of these parts.
        self.tolerated = -1
        self.is_abandoned = False
        self.repairs: dict[Site, list[int]] = {}
        self.races: dict[Part, int] = {}  # for each access, the earlier ones
        self.late: dict[tuple[Signal, Part], int] = {}
        self.own: dict[Part, tuple[int, Queues]] = {}
        self.incoming: list[Phase | None] = []

    def solve(self, prefetches: Prefetches | None = None) -> None:
        edges = [[each.index for each in node.successors] for node in self._nodes]
        for node in self._nodes if prefetches else []:
            dead = -1 if node.successors else 0
            for at, successor in enumerate(node.successors):
                wasted = prefetches.wasted(node, successor) if prefetches else []
                bits = sum({part.bit for each in wasted for part in self._overlaps.parts[each.number]})
                dead &= bits
                if bits:
                    self._wasted.append(bits)
                    edges[node.index][at] = len(edges)
                    edges.append([successor.index])
            self._dead_in[node.index] = dead
        self.incoming = solve_graph(edges, post_order(0, edges)[::-1], [0], self)

    def initial(self, node: int) -> Phase:
        views = [_ALL_ORDERED] * (len(self._classes) + 2 * self._barriers)
        return Phase([empty_queues(QUEUES) for _ in self._classes], views)

    def copy(self, state: Phase) -> Phase:
        copy = Phase([queues.copy() for queues in state.in_flight], state.views.copy())
        copy.repeated = state.repeated
        return copy

    def join(self, state: Phase, other: Phase) -> bool:
        grew = bool(self._wasted) and other.repeated & ~state.repeated != 0
        state.repeated |= other.repeated
        for at, view in enumerate(state.views):
            if view is not other.views[at]:
                state.views[at] = view.union(other.views[at])
                grew |= state.views[at] is not view
        for at, queues in enumerate(state.in_flight):
            grew |= queues.join(other.in_flight[at])
        return grew

    def transfer(self, node: int, state: Phase) -> Phase | None:
        if self.is_abandoned:
            return None
        if node < len(self._nodes):
            # Waves that drift apart as they never really do are what most often cuts a run short.
            is_suspect = self.is_cut_short and len(self._nodes[node].state.cohorts) > 1
            self._is_astray = self._is_certain and (is_suspect or self._nodes[node].is_astray)
            state.repeated, self._dead = 0, self._dead_in.get(node, 0)
            return self.run(self._nodes[node].events, state)
        kept = ~self._wasted[node - len(self._nodes)] | state.repeated
        state.views = [Unordered(view.racing & kept, view.late) for view in state.views]
        return state

    def _classes_in(self, waves: int) -> list[int]:
        members = self._members.get(waves)
        if members is None:
            members = self._members[waves] = [at for at, each in enumerate(self._classes) if each & waves]
        return members

    def run(self, happenings: list[Event], state: Phase) -> Phase:
        for event in happenings:
            if isinstance(event, Access):
                for part in self._overlaps.parts[event.number]:
                    self._access(part, state)
            elif event.kind == events.COUNTS and event.point is not None:
                for member in self._classes_in(event.waves):
                    if state.in_flight[member].watched:
                        self._count(event.point, 0, state.in_flight[member])
            elif event.kind == events.GUESSES:
                if self._is_certain:
                    self._recent, state = 0, self.initial(0)
            else:
                self._flush(state)
                self._synchronise(event, state)
        self._flush(state)
        return state

    def _flush(self, state: Phase) -> None:
        if self._recent:
            state.views = [Unordered(view.racing | self._recent, view.late) for view in state.views]
            self._recent = 0

    def _count(self, point: Point, bit: int, queues: Queues) -> None:
        use = point.use
        if use.counts:
            _wait(queues, use.counts)
            for queue in range(QUEUES if self._has_skips else 0):
                if use.counts[queue] != NO_WAIT:
                    self.too_young |= queues.units[queue]
        for queue in use.queues:
            mine = bit if queue == use.queue else 0
            if mine or queues.units[queue]:
                limit = self._limits[queue]
                queues.push(queue, mine, limit)
                queues.keep(queue, limit)  # a full counter stalls issue

    def _access(self, part: Part, state: Phase) -> None:
        point, queues = part.access.instruction, state.in_flight[part.member]
        if self.repairs and point.site in self.repairs:
            _wait(queues, self.repairs[point.site])
        if self._wasted:
            state.repeated |= part.bit & state.views[part.member].racing
        self._recent |= part.bit
        if part.near:
            self._meet_own(part, queues)
            view = state.views[part.member]
            if part.near & self._recent or part.near & view.bits:
                self._meet_others(part, view, state)
        self._count(point, part.bit, queues)

    def _meet_own(self, part: Part, queues: Queues) -> None:
        pending = queues.watched & part.near
        if not pending:
            return
        queue = part.access.instruction.use.queue
        if queue != ASYNC_LOAD_QUEUE:
            pending = without(pending, queues.units[queue])
        bits = self._overlaps.meeting(part, pending, OWN_WAVE if self._is_certain else OWN_WAVE | MAYBE_OWN)
        if bits:
            self._note_conflict(part, bits)
            self.own[part] = (bits | self.own[part][0] if part in self.own else bits, queues.copy())
            if self._is_waived(bits, part.access.instruction, False):
                for each in range(QUEUES):
                    queues.release(each, bits, 0)
            else:
                _wait(queues, counts_for(queues, bits))

    def _note_conflict(self, part: Part, others: int) -> None:
        if self.tolerated >= 0 and not part.bit & self.tolerated and others & ~self.tolerated:
            self.is_abandoned = True

    def _is_waived(self, bits: int, place: Point, is_at_barrier: bool) -> bool:
        rule = missing_wait_rule(self._overlaps.part_at(bits), is_at_barrier)
        return self._waives(rule if self._is_certain else rules.LDS_UNDECIDED, place.site)

    def _meet_others(self, part: Part, view: Unordered, state: Phase) -> None:
        ways = OTHER_WAVE if self._is_certain else OTHER_WAVE | MAYBE_OTHER
        near = part.near & self._overlaps.bits_of_class[part.member] if self._is_astray else part.near
        bits = self._overlaps.meeting(part, (view.bits | self._recent) & near, ways)
        racing = bits & (view.racing | self._recent)
        if racing and not part.bit & self._dead:
            self.races[part] = self.races.get(part, 0) | racing
            self._note_conflict(part, racing & ~self._overlaps.bits_of_point[part.access.instruction])
        if self._may_have_rows and view.late and part.roles & uses.READS:
            # In a group of several rows, other waves have the same ids in x.
            bits |= self._overlaps.meeting(part, view.bits & part.near & ~self._overlaps.copies, OWN_WAVE)
        for signal, late in view.late.items() if bits else _NOTHING_LATE.items():
            missed = late & bits
            if missed:
                self._note_conflict(part, missed)
                self.late[signal, part] = self.late.get((signal, part), 0) | missed
                if not self._is_waived(missed, signal.point, True):
                    queues = state.in_flight[self._overlaps.part_at(missed).member]
                    _wait(queues, counts_for(queues, missed & ~racing))

    def _synchronise(self, event: Event, state: Phase) -> None:
        views, gathering = state.views, len(self._classes) + 2 * event.barrier
        if event.kind == events.COMPLETES:
            views[gathering + 1] = views[gathering]
        elif event.kind == events.REJOINS:
            for access in [] if self._is_certain else event.region:
                for part in self._overlaps.parts[access.number]:
                    view = views[part.member]
                    self._meet_others(part, Unordered(view.racing, _NOTHING_LATE), state)
        for member in self._classes_in(event.waves):
            if event.kind == events.PASSES:
                mine, published = views[member], views[gathering + 1]
                late = _only(published.late, mine.bits)
                if event.barrier != WORKGROUP:
                    late = {**_only(mine.late, published.racing), **late}
                views[member] = Unordered(mine.racing & published.racing, late)
            elif event.kind in (events.SIGNALS, events.ENDS):
                views[gathering] = self._signalled(event, member, views[gathering], state)

    def _signalled(self, event: Event, member: int, gathered: Unordered, state: Phase) -> Unordered:
        """A class vouches for its own finished accesses, and for all that it knows to be done."""
        queues, point = state.in_flight[member], event.point
        unknown = without(state.views[member].bits, self._overlaps.bits_of_class[member])
        late = _only(gathered.late, unknown)
        if point is None:
            state.in_flight[member] = empty_queues(QUEUES)
        elif queues.watched:
            for counts in (point.use.counts, self.repairs.get(point.site, [])):
                if counts:
                    _wait(queues, counts)
            signal = self._signals.setdefault((event, member), Signal(point, queues))
            signal.queues = queues.copy()
            late = {**late, signal: queues.watched}
        return Unordered(gathered.racing & unknown, late)

    def missing_waits(self) -> list[Conflict]:
        """One for each instruction before which a wait is missing, whatever copies of it there are."""
        needs = [(signal.point, part, bits, signal.queues) for (signal, part), bits in self.late.items()]
        needs += [(part.access.instruction, part, bits, queues) for part, (bits, queues) in self.own.items()]
        found: dict[Site, Conflict] = {}
        needed_by: dict[Site, list[tuple[Point, int]]] = {}
        for place, later, bits, queues in needs:
            counts = counts_for(queues, bits)
            known = found.get(place.site)
            if min(counts) == NO_WAIT:
                continue
            needed_by.setdefault(place.site, []).append((later.access.instruction, bits))
            if known is not None:
                counts = [min(pair) for pair in zip(counts, known.counts, strict=True)]
            if known is None or counts != known.counts:
                queue = next(each for each in range(QUEUES) if queues.units[each] & bits)
                youngest = queues.entries[queue][-1 - queues.age(queue, bits)] & bits
                found[place.site] = Conflict(self._overlaps.part_at(youngest), later, place, self._is_certain)
                found[place.site].counts, found[place.site].needed_by = counts, needed_by[place.site]
        return list(found.values())

    def in_flight_before(self, block: Block, position: int) -> list[Queues]:
        """What each class has in flight at an instruction."""
        found: list[Queues] = []
        for node in self._nodes:
            state = self.incoming[node.index]
            if state is not None and node.block is block:
                earlier = [
                    each
                    for each in node.events
                    if each.point and each.point.block is block and each.point.position < position
                ]
                found += self.run(earlier, self.copy(state)).in_flight
        return found
