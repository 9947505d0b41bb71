"""The exact answer for one row at one consumer: the worst producer over all paths, loops included.

The search goes backwards, and enters a block once for each state in which it can arrive there. A
distance in wait states ends it within that many instructions. For the other rows, what one search has
learnt about a block is kept for the next, so that no stretch of code is read twice for the same question.
"""

from typing import Final

from wavefence.analysis.hazard_table import Facts, Row, Table
from wavefence.code.function import Block
from wavefence.code.instruction import Instruction, Site
from wavefence.rules.hazards.row import FOUND, GONE, HARMLESS, Fault, Hazard, Pattern, Progress
from wavefence.rules.hazards.terms import WAIT_STATES

_NO_PROGRESS: Final[Progress] = ()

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


class Search:
    """`code` holds each block's sites. Blocks before the consumer's must no longer change."""

    def __init__(self, table: Table, code: list[list[Site]], reaches: list[int]) -> None:
        self._table = table
        self._code = code
        self._reaches = reaches  # how far back each row looks
        self._worst: Fault | None = None
        self.met_producer = False  # by the last search, at fault or not
        self._dead_ends: set[Arrival] = set()
        self._leads_to: dict[Arrival, Fault] = {}

    def worst(self, row: Row, consumer: Facts, block: Block, position: int) -> Fault | None:
        pattern = row.hazard.pattern
        progress = _NO_PROGRESS if pattern is None else pattern.start(consumer.instruction)
        walk = Walk(block, consumer.units(row.consumer), progress)
        self.met_producer = pattern is not None and not row.is_lasting
        if self._go_back(row, consumer.instruction, walk, position) and block.predecessors:
            self._cross_blocks(row, consumer.instruction, walk)
        worst = self._worst
        self._worst = None
        return worst

    def _cross_blocks(self, row: Row, consumer: Instruction, first: Walk) -> None:
        seen: set[Arrival] = set()
        walks = [first]
        for walk in walks:
            for block in walk.block.predecessors:
                arrival = (row.index, block.index, walk.ticks, walk.marks, walk.units, walk.progress)
                if arrival in seen or arrival in self._dead_ends:
                    continue
                seen.add(arrival)
                earlier = walk.into(block, arrival)
                if arrival in self._leads_to:
                    self._worst = self._leads_to[arrival]
                elif self._go_back(row, consumer, earlier, len(self._code[block.index])):
                    walks.append(earlier)
                if row.is_lasting and self._worst is not None:
                    self._remember(earlier, self._worst, first.block)
                    return
        if row.is_lasting or not (self.met_producer or row.hazard.clock is WAIT_STATES):
            self._dead_ends.update(seen)  # remedies only ever clear, so this stays true

    def _remember(self, found: Walk, fault: Fault, current: Block) -> None:
        walk: Walk | None = None if self._table.is_for_check else found  # a finding needs its own path
        while walk is not None and walk.arrival is not None and walk.block.index < current.index:
            self._leads_to[walk.arrival] = fault
            walk = walk.later

    def _go_back(self, row: Row, consumer: Instruction, walk: Walk, end: int) -> bool:
        """Read the walk's block from `end` to its start, and say whether the walk goes on."""
        pattern = row.hazard.pattern
        if pattern is not None:
            return self._match_back(row, pattern, consumer, walk, end)
        sites = self._code[walk.block.index]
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

    def _match_back(self, row: Row, pattern: Pattern, consumer: Instruction, walk: Walk, end: int) -> bool:
        sites = self._code[walk.block.index]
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
