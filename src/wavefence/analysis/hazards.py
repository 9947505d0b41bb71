"""The hazard engine: one sweep over a function that stops wherever a hazard may bite.

Going forwards, it keeps for each row a window: registers that producers may have left at risk, and
the tick at which the youngest is safe. Windows err on the open side, and over a back edge all are
open. Only a consumer that falls in a window costs a search, which gives the exact answer from the
code as it then stands, with every earlier remedy in place. The pass and `check` are subclasses.
"""

from abc import abstractmethod
from typing import Final

from wavefence.analysis.hazard_search import Search, weigh
from wavefence.analysis.hazard_table import Facts, Row, Table
from wavefence.code.function import Block, Function
from wavefence.code.instruction import Instruction, Site
from wavefence.rules.hazards.row import Editor, Fault

_EVERYTHING: Final = -1


class Window:
    def __init__(self, row: Row, units: int, closes: int) -> None:
        self.row = row
        self.units = units
        self.closes = closes


class Sweep(Editor):
    """Blocks are taken in layout order. Edits go to `code`, which holds each block's sites."""

    def __init__(self, function: Function, table: Table, code: list[list[Site]], reaches: list[int]) -> None:
        super().__init__(function)
        self.table = table
        self.code = code
        self.block = Block(0, "")
        self.search = Search(table, code, reaches)
        self.stops_everywhere = False
        # Rows that are looked at whatever came before.
        self.pinned = sum([row.bit for row in table.rows if row.hazard.producer is None])
        self._reaches = reaches
        self._windows = [Window(row, 0, 0) for row in table.rows]
        self._open = 0  # a bit for each row; one whose time is up is dropped when it is next asked for
        self._now = [0] * len(table.clocks)
        self._left_open: list[list[Window]] = []  # by each finished block, with the ticks that remain
        self._exposed: dict[int, int] = {}

    @abstractmethod
    def settle(self, rows: list[Row], at_risk: int) -> None:
        """Deal with the consumer in hand. Of its rows, those with a bit in `at_risk` may have faults."""

    def run(self) -> None:
        table = self.table
        for block in self.function.blocks:
            self._enter(block)
            sites = self.sites
            while self.position < len(sites):
                facts = table.facts(sites[self.position].instruction)
                at_risk = self._at_risk(facts) if facts.consumes & (self._open | self.pinned) else 0
                if at_risk or self.stops_everywhere:
                    self.settle(facts.consumer_in, at_risk)
                    facts = table.facts(sites[self.position].instruction)
                self._pass(facts)
                self.position += 1
            self._leave()

    def _enter(self, block: Block) -> None:
        self.block = block
        self.sites = self.code[block.index]
        self.position = 0
        self._open = 0
        for predecessor in block.predecessors:
            if predecessor.index >= block.index:
                for row in self.table.rows:
                    self._widen(row, _EVERYTHING, self._reaches[row.index])
                return
            for window in self._left_open[predecessor.index]:
                self._widen(window.row, window.units, window.closes)

    def _leave(self) -> None:
        left: list[Window] = []
        if self._open and self.block.successors:
            for window in self._windows:
                row = window.row
                if self._open & row.bit and window.closes > self._now[row.clock]:
                    left.append(Window(row, window.units, window.closes - self._now[row.clock]))
        self._left_open.append(left)

    def _widen(self, row: Row, units: int, ticks: int) -> None:
        window = self._windows[row.index]
        now = self._now[row.clock]
        if self._open & row.bit and window.closes > now:
            window.units |= units
            window.closes = max(window.closes, now + ticks)
        else:
            window.units = units
            window.closes = now + ticks
            self._open |= row.bit

    def _pass(self, facts: Facts) -> None:
        self._open &= ~facts.clears
        now = self._now
        for clock, ticks in enumerate(facts.ticks):
            now[clock] += ticks
        for row in facts.producer_in:
            self._widen(row, facts.units(row.producer), self._reaches[row.index])

    def _falls_in_window(self, row: Row, facts: Facts) -> bool:
        if self.pinned & row.bit:
            return facts.units(row.consumer) != 0
        if not self._open & row.bit:
            return False
        window = self._windows[row.index]
        if window.closes <= self._now[row.clock]:
            self._open ^= row.bit
            return False
        return window.units & facts.units(row.consumer) != 0

    def _at_risk(self, facts: Facts) -> int:
        live = self._open | self.pinned
        at_risk = 0
        for row in facts.consumer_in:
            if row.bit & live and self._falls_in_window(row, facts):
                at_risk |= row.bit
        return at_risk

    def find(self, row: Row) -> Fault | None:
        """The worst fault against one of its rows at the consumer in hand."""
        facts = self.table.facts(self.consumer)
        if not self._falls_in_window(row, facts):
            return None
        hazard = row.hazard
        units = facts.units(row.consumer)
        exposed = hazard.exposed
        if exposed is not None:
            if row.index not in self._exposed:
                self._exposed[row.index] = exposed(self.function)
            if not units & self._exposed[row.index]:
                return None
        if hazard.producer is not None:
            return self.look_back(row, facts)
        fault = Fault(hazard, None, units, 0, hazard.distance)
        weigh(fault, facts.instruction, facts.instruction, self.table)
        return fault

    def look_back(self, row: Row, facts: Facts) -> Fault | None:
        fault = self.search.worst(row, facts, self.block, self.position)
        if fault is None and not self.search.met_producer:
            self._windows[row.index].units &= ~facts.units(row.consumer)
        return fault

    def insert(self, position: int, instruction: Instruction) -> Site:
        """Add an instruction to the block. Before a later member of a bundle, it joins that bundle."""
        is_inside = position < len(self.sites) and self.sites[position].bundled
        site = Site(instruction, 0, is_inside)
        self.sites.insert(position, site)
        if position <= self.position:
            self.position += 1
        return site

    def insert_before(self, instruction: Instruction) -> Site:
        self._pass(self.table.facts(instruction))
        return self.insert(self.position, instruction)

    def settle_inserted(self, instruction: Instruction) -> None:
        """Insert an instruction before the one in hand, and give it its own turn."""
        self.insert(self.position, instruction)
        self.position -= 1
        facts = self.table.facts(instruction)
        self.settle(facts.consumer_in, self._at_risk(facts))
        self._pass(facts)
        self.position += 1
