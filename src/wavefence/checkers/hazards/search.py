"""The exact answer for one row at one consumer: the worst producer over all paths, loops included.

The search goes backwards, and enters a block once for each state in which it can arrive there. A
distance in wait states ends it within that many instructions. For the other rows, what one search has
learnt about a block is kept for the next, so that no stretch of code is read twice for the same question.
"""

from typing import Final

from wavefence.checkers.hazards.row import FOUND, GONE, HARMLESS, Fault, Hazard, Pattern, Progress
from wavefence.checkers.hazards.table import Facts, Row, Table
from wavefence.checkers.hazards.terms import WAIT_STATES
from wavefence.ir.function import Block
from wavefence.ir.instruction import Instruction, Site

_NO_PROGRESS: Final[Progress] = ()
_LONG_RUN: Final = 16  # instructions
_NEARBY: Final = 100  # blocks; within so many, a finding names the nearest producer

# A row's index, a block's, and the state of a walk at that block's end.
Arrival = tuple[int, int, int, int, int, Progress]


class Walk:
    """One path back from the consumer, as far as it has come."""

    def __init__(self, block: Block, units: int, progress: Progress) -> None:
        self.block = block
        self.units = units  # those for which no producer has been met yet
        self.progress = progress
        self.ticks = 0
        self.marks = 0
        self.later: Walk | None = None
        self.arrival: Arrival | None = None

    def into(self, block: Block, arrival: Arrival) -> "Walk":
        earlier = Walk(block, self.units, self.progress)
        earlier.ticks = self.ticks
        earlier.marks = self.marks
        earlier.later = self
        earlier.arrival = arrival
        return earlier

    def blocks(self) -> list[Block]:
        blocks: list[Block] = []
        walk: Walk | None = self
        while walk is not None:
            blocks.append(walk.block)
            walk = walk.later
        return blocks


class Inert:
    """Instructions in a row that mean nothing to some hazard. An edit among them moves the last."""

    def __init__(self, sites: list[Site], start: int, end: int) -> None:
        self.start = start
        self.end = end
        self._first = sites[start]
        self._last = sites[end - 1]

    def is_in(self, sites: list[Site], end: int) -> bool:
        return self.end <= end and sites[self.start] is self._first and sites[self.end - 1] is self._last


class Search:
    """`code` holds each block's sites. Blocks before the consumer's must no longer change."""

    def __init__(self, table: Table, code: list[list[Site]], reaches: list[int]) -> None:
        self._table = table
        self._code = code
        self._reaches = reaches  # how far back each row looks
        self._worst: Fault | None = None
        self.met_producer = False  # by the last search, at fault or not
        self._dead_ends: set[Arrival] = set()
        self._leads_to: dict[Arrival, tuple[Fault, int]] = {}  # and how much of its path lies before
        self._harmless: dict[Instruction, set[Arrival]] = {}  # to a consumer, though producers lie there
        self._inert: dict[tuple[int, Block], Inert] = {}
        self.set_aside: list[list[Site]] = []  # the end of the consumer's block, last piece first

    def worst(self, row: Row, consumer: Facts, block: Block, position: int) -> Fault | None:
        pattern = row.hazard.pattern
        progress = _NO_PROGRESS if pattern is None else pattern.start(consumer.instruction)
        walk = Walk(block, consumer.units(row.consumer), progress)
        self.met_producer = pattern is not None and not row.is_lasting
        sites = self._code[block.index]
        end = self._past_inert(row, block, position)
        if self._go_back(row, consumer.instruction, walk, sites, end) and block.predecessors:
            self._cross_blocks(row, consumer.instruction, walk)
        worst = self._worst
        self._worst = None
        return worst

    def _past_inert(self, row: Row, block: Block, end: int) -> int:
        """Where a walk back from `end` first meets something. A clock that stands still sets it no bound."""
        if row.hazard.clock is WAIT_STATES or row.hazard.pattern is not None or end < _LONG_RUN:
            return end
        sites = self._code[block.index]
        known = self._inert.get((row.index, block))
        if known is not None and not known.is_in(sites, end):
            known = None
        start = end
        while start:
            if known is not None and start == known.end:
                start = known.start
                continue
            facts = self._table.facts(sites[start - 1].instruction)
            if (facts.marks | facts.produces | facts.hides | facts.clears) & row.bit or facts.ticks[
                row.clock
            ]:
                break
            start -= 1
        if end - start >= _LONG_RUN:
            self._inert[row.index, block] = Inert(sites, start, end)
        return start

    def _go_through(self, row: Row, consumer: Instruction, walk: Walk, current: Block) -> bool:
        if walk.block is current:
            for piece in self.set_aside:
                if not self._go_back(row, consumer, walk, piece, len(piece)):
                    return False
        sites = self._code[walk.block.index]
        is_final = walk.block.index < current.index
        end = self._past_inert(row, walk.block, len(sites)) if is_final else len(sites)
        return self._go_back(row, consumer, walk, sites, end)

    def _cross_blocks(self, row: Row, consumer: Instruction, first: Walk) -> None:
        harmless = self._harmless.get(consumer)
        seen: set[Arrival] = set()
        walks = [first]
        for walk in walks:
            for block in walk.block.predecessors:
                arrival = (row.index, block.index, walk.ticks, walk.marks, walk.units, walk.progress)
                if arrival in seen or arrival in self._dead_ends:
                    continue
                if harmless is not None and arrival in harmless:
                    self.met_producer = True
                    continue
                seen.add(arrival)
                earlier = walk.into(block, arrival)
                if arrival in self._leads_to and (len(walks) > _NEARBY or not self._table.is_for_check):
                    self._worst = self._recalled(earlier, arrival)
                elif self._go_through(row, consumer, earlier, first.block):
                    walks.append(earlier)
                if row.is_lasting and self._worst is not None:
                    self._remember(earlier, self._worst, first.block)
                    return
        if row.is_lasting or not (self.met_producer or row.hazard.clock is WAIT_STATES):
            self._dead_ends.update(seen)  # remedies only ever clear, so this stays true
        elif self._worst is None and row.hazard.clock is not WAIT_STATES and row.hazard.pattern is None:
            self._harmless.setdefault(consumer, set()).update(seen)

    def _recalled(self, walk: Walk, arrival: Arrival) -> Fault:
        known, before = self._leads_to[arrival]
        if not self._table.is_for_check:
            return known
        fault = Fault(known.hazard, known.producer, known.shared, known.there, known.needed)
        fault.grade, fault.doubt = known.grade, known.doubt
        fault.path = known.path[:before] + walk.blocks()
        return fault

    def _remember(self, found: Walk, fault: Fault, current: Block) -> None:
        hazard = fault.hazard
        if self._table.is_for_check and (
            hazard.doubts or hazard.meets is not None or hazard.needs is not None
        ):
            return  # another consumer may get another finding
        before = len(fault.path) - len(found.blocks())
        walk: Walk | None = found
        while walk is not None and walk.arrival is not None and walk.block.index < current.index:
            self._leads_to[walk.arrival] = (fault, before)
            walk = walk.later
            before += 1

    def _go_back(self, row: Row, consumer: Instruction, walk: Walk, sites: list[Site], end: int) -> bool:
        """Read some of the walk's block, from `end` to the start, and say whether the walk goes on."""
        pattern = row.hazard.pattern
        if pattern is not None:
            return self._match_back(row, pattern, consumer, walk, sites, end)
        reach = self._reaches[row.index]
        bit = row.bit
        for position in range(end - 1, -1, -1):
            facts = self._table.facts(sites[position].instruction)
            if facts.marks & bit and not _count_mark(row.hazard, walk):
                return False
            if facts.produces & bit:
                shared = facts.units(row.producer) & walk.units
                if shared and not self._meet(row.hazard, sites[position], consumer, shared, walk):
                    return False
            if facts.hides & bit:
                walk.units &= ~facts.units(row.hider)
            walk.ticks += facts.ticks[row.clock]
            if facts.clears & bit or walk.ticks >= reach or not walk.units:
                return False
        return True

    def _meet(self, hazard: Hazard, site: Site, consumer: Instruction, shared: int, walk: Walk) -> bool:
        """Judge one producer, and say whether older ones can still matter."""
        self.met_producer = True
        meets, needs, between = hazard.meets, hazard.needs, hazard.between
        if meets is not None and not meets(site.instruction, consumer):
            return True
        needed = hazard.distance if needs is None else needs(site.instruction, consumer, self._table.target)
        if needed > walk.ticks and (between is None or walk.marks >= between.at_least):
            self._offer(Fault(hazard, site, shared, walk.ticks, needed), site.instruction, consumer, walk)
            if needs is None and not hazard.doubts:
                return False
        walk.units ^= shared
        return True

    def _match_back(
        self, row: Row, pattern: Pattern, consumer: Instruction, walk: Walk, sites: list[Site], end: int
    ) -> bool:
        for position in range(end - 1, -1, -1):
            site = sites[position]
            facts = self._table.facts(site.instruction)
            walk.progress = pattern.step(walk.progress, site.instruction, facts.clears & row.bit != 0)
            if walk.progress == FOUND:
                fault = Fault(row.hazard, site, walk.units, walk.ticks, row.hazard.distance)
                self._offer(fault, site.instruction, consumer, walk)
                return False
            walk.ticks += facts.ticks[row.clock]
            if walk.progress == GONE or walk.ticks >= self._reaches[row.index]:
                return False
        return True

    def _offer(self, fault: Fault, producer: Instruction, consumer: Instruction, walk: Walk) -> None:
        weigh(fault, producer, consumer, self._table)
        worst = self._worst
        if fault.grade == HARMLESS:
            return
        if (
            worst is None
            or fault.grade > worst.grade
            or (fault.grade == worst.grade and fault.missing > worst.missing)
        ):
            self._worst = fault
            if self._table.is_for_check:
                fault.path = walk.blocks()


def _count_mark(hazard: Hazard, walk: Walk) -> bool:
    between = hazard.between
    if between is None or not between.at_most:
        walk.marks = min(walk.marks + 1, between.at_least if between else 0)
        return True
    walk.marks += 1
    return walk.marks <= between.at_most


def weigh(fault: Fault, producer: Instruction, consumer: Instruction, table: Table) -> None:
    """Grade a fault down by the first of its row's doubts that holds."""
    if table.is_lenient:
        for doubt in fault.hazard.doubts:
            test, from_distance = doubt.test, doubt.from_distance
            if from_distance is not None and fault.there < from_distance(producer):
                continue
            if test is None or test(producer, consumer, fault.shared, table.target):
                fault.doubt = doubt
                fault.grade = doubt.grade
                return
