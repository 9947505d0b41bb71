"""The places where LDS is used while a write to the same bytes, or a read of them, may be in flight."""

from collections.abc import Callable

from wavefence.checkers.finding import Rule
from wavefence.checkers.lds import rules as lds
from wavefence.checkers.lds.flight import QUEUES, Flight, Pending, Point
from wavefence.checkers.lds.footprints import MAYBE, MAYBE_OTHER, MAYBE_OWN, OTHER_WAVE, OWN_WAVE
from wavefence.checkers.lds.judge import Judge
from wavefence.checkers.lds.rules import READS, TENSOR_QUEUE, WRITES
from wavefence.checkers.waits.queues import Queues
from wavefence.graph.dataflow import solve
from wavefence.ir.function import Block
from wavefence.ir.instruction import Site
from wavefence.isa.wait_fields import NO_WAIT

Waives = Callable[[Rule, Site], bool]


def rule_for(place: Point, access: Point, pending: Point) -> Rule:
    if place is not access:
        return lds.REUSE if pending.use.roles == READS else lds.BARRIER
    return lds.DMA if pending.use.roles & lds.FILLS else lds.COPY


class Clash:
    """A wait that is missing before a barrier or an access."""

    def __init__(self, place: Point, access: Point, write: Point, counts: list[int], is_sure: bool) -> None:
        self.place = place
        self.access = access  # the place itself, or an access after the barrier
        self.write = write  # the youngest that it needs; a read, if the access overwrites its bytes
        self.counts = counts  # for each queue
        self.is_sure = is_sure
        self.path: list[Block] = []  # from the write to the place


def _counts_for(queues: Queues, bits: int) -> list[int]:
    return [queues.age(queue, bits) if queues.units[queue] & bits else NO_WAIT for queue in range(QUEUES)]


class _Search(Flight):
    """Finds the clashes of some kinds, and goes on after each as if it had been repaired."""

    def __init__(
        self, judge: Judge, limits: list[int], ways: int, earlier: list[Clash], waives: Waives
    ) -> None:
        super().__init__(judge.points, limits)
        self._judge = judge
        self._ways = ways
        self._waives = waives
        self._repairs = {
            clash.place.site: clash.counts
            for clash in earlier
            if not waives(rule_for(clash.place, clash.access, clash.write), clash.place.site)
        }
        self._at: dict[Point, tuple[Block, Queues]] = {}  # what is in flight at a place
        self._needs: dict[Point, dict[Point, int]] = {}  # for a place, the writes that each access needs

    def _repair(self, point: Point, state: Pending) -> None:
        if self._repairs and point.site in self._repairs:
            state.wait(self._repairs[point.site])

    def signal(self, block: Block, point: Point, state: Pending) -> None:
        self._repair(point, state)
        self._at[point] = (block, state.queues.copy())
        super().signal(block, point, state)

    def _need(self, place: Point, access: Point, bits: int, state: Pending) -> None:
        needs = self._needs.setdefault(place, {})
        needs[access] = needs.get(access, 0) | bits
        pending = self._judge.writes[bits.bit_length() - 1]
        if not self._waives(
            lds.UNDECIDED if self._ways & MAYBE else rule_for(place, access, pending), place.site
        ):
            state.wait(_counts_for(state.queues, bits))
        elif place is access:
            for queue in range(QUEUES):
                state.queues.release(queue, bits, 0)

    def access(self, block: Block, point: Point, state: Pending) -> None:
        footprint = point.footprint
        if footprint is None:
            return
        self._repair(point, state)
        reads = point.use.roles & READS != 0
        ways = self._ways & (OTHER_WAVE | MAYBE_OTHER)
        if reads and ways:
            for barrier, unpublished in state.unpublished.items():
                bits = self._judge.writes_met(footprint, unpublished & ~self._judge.reads, ways)
                if bits:
                    self._need(barrier, point, bits, state)
        ways = self._ways & (OWN_WAVE | MAYBE_OWN if reads else OWN_WAVE)
        filling = state.filling()
        if TENSOR_QUEUE in point.use.queues:  # tensor transfers finish in order
            filling &= ~state.queues.units[TENSOR_QUEUE]
        if not point.use.roles & WRITES:
            filling &= ~self._judge.reads
        self._meet_own(block, point, filling, ways, state)

    def start_copy(self, block: Block, point: Point, state: Pending) -> None:
        self._repair(point, state)
        overtaken = state.overtaken_by(point.use, self._judge.reads)
        self._meet_own(block, point, overtaken, self._ways & OWN_WAVE, state)

    def _meet_own(self, block: Block, point: Point, pending: int, ways: int, state: Pending) -> None:
        footprint = point.footprint
        bits = self._judge.writes_met(footprint, pending, ways) if ways and footprint is not None else 0
        if bits:
            self._at[point] = (block, state.queues.copy())
            self._need(point, point, bits, state)

    def overwrite(self, point: Point, state: Pending) -> None:
        ways = self._ways & (OTHER_WAVE | MAYBE_OTHER)
        if point.footprint is not None and ways:
            for barrier, unpublished in state.unpublished.items():
                bits = self._judge.writes_met(point.footprint, unpublished & self._judge.reads, ways)
                if bits:
                    self._need(barrier, point, bits, state)

    def clashes(self) -> list[Clash]:
        """One for each instruction, whatever copies of it there are."""
        solve(self._judge.graph, self)
        found: dict[Site, Clash] = {}
        for place, needs in self._needs.items():
            block, queues = self._at[place]
            for access, bits in needs.items():
                counts = _counts_for(queues, bits)
                known = found.get(place.site)
                if known is not None:
                    counts = [min(pair) for pair in zip(counts, known.counts, strict=True)]
                if min(counts) != NO_WAIT and (known is None or counts != known.counts):
                    found[place.site] = self._clash(block, place, access, bits, counts)
        return sorted(found.values(), key=lambda clash: (clash.place.block.index, clash.place.position))

    def _clash(self, block: Block, place: Point, access: Point, bits: int, counts: list[int]) -> Clash:
        queues = self._at[place][1]
        queue = next(each for each in range(QUEUES) if queues.units[each] & bits)
        youngest = queues.entries[queue][-1 - queues.age(queue, bits)] & bits
        write = self._judge.writes[youngest.bit_length() - 1]
        clash = Clash(place, access, write, counts, not self._ways & MAYBE)
        clash.path = [self._judge.originals[each.index] for each in self._way_back(block, place, write)]
        return clash

    def _way_back(self, last: Block, place: Point, write: Point) -> list[Block]:
        if write.block is place.block and write.position < place.position:
            return [last]
        ways = [[last]]
        seen: set[Block] = set()
        for way in ways:
            for earlier in way[0].predecessors:
                if earlier not in seen and self.leaving[earlier.index] & write.bit:
                    if any(point.bit == write.bit for point in self.points[earlier.index]):
                        return [earlier] + way
                    seen.add(earlier)
                    ways.append([earlier] + way)
        return [last]


def some_clashes(judge: Judge, limits: list[int], waives: Waives) -> list[Clash]:
    """In one search. It finds a clash if there is any, but does not say how sure that is."""
    return _Search(judge, limits, OWN_WAVE | OTHER_WAVE | MAYBE, [], waives).clashes()


def graded_clashes(judge: Judge, limits: list[int], waives: Waives) -> list[Clash]:
    """The doubtful ones come last, lest their repairs should hide a sure one."""
    clashes = _Search(judge, limits, OWN_WAVE | OTHER_WAVE, [], waives).clashes()
    at_barriers = [clash for clash in clashes if clash.place is not clash.access]
    if 0 < len(at_barriers) < len(clashes):  # a barrier's need shows late, but its repair may serve others
        clashes = at_barriers + _Search(judge, limits, OWN_WAVE, at_barriers, waives).clashes()
    return clashes + _Search(judge, limits, MAYBE, clashes, waives).clashes() if judge.has_doubts else clashes
