"""The hazard engine: one sweep over a function that stops wherever a hazard may bite.

Going forwards, it posts each producer on a scoreboard. Where a branch comes in, it also posts the
last producers on that way. Only a consumer that the scoreboard puts at risk costs a search, which
gives the exact answer from the code as it then stands, with every earlier remedy in place. The pass
and `check` are subclasses.
"""

from abc import abstractmethod
from collections.abc import Callable
from typing import Final

from wavefence.checkers.hazards.board import Board
from wavefence.checkers.hazards.row import Editor, Fault
from wavefence.checkers.hazards.search import Search, weigh
from wavefence.checkers.hazards.table import Facts, Row, Table
from wavefence.ir.function import Block, Function
from wavefence.ir.instruction import Instruction, Site

_ALL_ROWS: Final = -1
_PIECE: Final = 1000  # instructions of a long block; no remedy looks further ahead
_LONGEST_RECALL: Final = 100  # instructions and blocks, so that a join has a bounded cost


class Blind:
    """A row whose producers before a join lay too far back to post. Any register may be at risk."""

    def __init__(self, until: int) -> None:
        self.until = until
        self.ruled_out = 0  # the units for which a search has since found none


class Sweep(Editor):
    """Blocks are taken in layout order. Edits go to `code`, which holds each block's sites."""

    def __init__(self, function: Function, table: Table, code: list[list[Site]], reaches: list[int]) -> None:
        super().__init__(function)
        self.table = table
        self.code = code
        self.block = Block(0, "")
        self.search = Search(table, code, reaches)
        self.stops_everywhere = False
        self.pinned = table.unconditional  # rows that are looked at whatever came before
        self._open = 0  # the rows that have been posted, and have neither been cleared nor expired
        self._fresh = 0  # those posted in their board's present epoch
        self._blind_rows = 0
        self._blind: dict[int, Blind] = {}
        self._left_open: list[int] = []  # by each finished block
        self._exposed: dict[Callable[[Function], int], int] = {}
        self._idle = 0  # the rows to which no register of this function is exposed

    @abstractmethod
    def settle(self, rows: list[Row], at_risk: int) -> None:
        """Deal with the consumer in hand. Of its rows, those with a bit in `at_risk` may have faults."""

    def run(self) -> None:
        if not self.stops_everywhere and not self._has_both_sides_of_a_row():
            return
        table = self.table
        for block in self.function.blocks:
            self._enter(block)
            sites = self.sites
            later = self.search.set_aside
            if len(sites) > 2 * _PIECE:
                later += self._set_aside()
            while self.position < len(sites):
                if later and self.position + _PIECE > len(sites):
                    sites += later.pop()
                facts = table.facts(sites[self.position].instruction)
                at_risk = self._at_risk(facts)
                if at_risk or self.stops_everywhere:
                    self.settle(facts.consumer_in, at_risk)
                    facts = table.facts(sites[self.position].instruction)
                self._pass(facts)
                self.position += 1
            self._left_open.append(self._open | self._blind_rows)

    def _has_both_sides_of_a_row(self) -> bool:
        """Going by opcodes alone. On the newer GPUs, most functions have not."""
        produced, consumed = self.table.unconditional, 0
        for sites in self.code:
            for site in sites:
                parts = self.table.parts(site.instruction.opcode)
                produced |= parts.produces
                consumed |= parts.consumes
                if produced & consumed:
                    return True
        return False

    def _set_aside(self) -> list[list[Site]]:
        """Take the end off a long block, last piece first, lest every insertion should move it all."""
        for row in self.table.rows:
            self._exposed_units(row)  # while the function is whole
        starts = range(_PIECE, len(self.sites), _PIECE)
        pieces = [self.sites[start : start + _PIECE] for start in reversed(starts)]
        del self.sites[_PIECE:]
        return pieces

    def _enter(self, block: Block) -> None:
        self.block = block
        self.sites = self.code[block.index]
        self.position = 0
        others = [each for each in block.predecessors if each.index != block.index - 1]
        if len(others) == len(block.predecessors):
            self._open = self._blind_rows = 0
            for board in self.table.boards:
                board.expire_all()
        if others:
            for board in self.table.boards:
                self._recall(board, others)

    def _recall(self, board: Board, predecessors: list[Block]) -> None:
        """Post the producers that are in reach through these blocks."""
        budget = _LONGEST_RECALL
        ways = [(block, board.reaching[0], 0) for block in predecessors]
        taken: dict[Block, tuple[int, int]] = {}
        for block, rows, age in ways:
            rows &= self._left_open[block.index] if block.index < self.block.index else _ALL_ROWS
            known_rows, known_age = taken.get(block, (0, 0))
            if age >= known_age and rows & known_rows == rows:
                continue
            taken[block] = (rows, age)
            sites = self.code[block.index]
            position = len(sites)
            while rows and position and budget > 0:
                position -= 1
                budget -= 1
                facts = self.table.facts(sites[position].instruction)
                if facts.produces & rows:
                    self._post(facts, facts.produces & rows, age)
                age += facts.ticks[board.index]
                rows &= ~facts.clears & (board.reaching[age] if age < len(board.reaching) else 0)
            budget -= len(block.predecessors)
            if rows and budget > 0:
                ways += [(earlier, rows, age) for earlier in block.predecessors]
            elif rows:
                self._go_blind(rows)

    def _go_blind(self, rows: int) -> None:
        self._blind_rows |= rows
        self._fresh |= rows
        for row in self.table.rows:
            if row.bit & rows:
                self._blind[row.index] = Blind(row.board.now + row.hazard.distance)

    def _post(self, facts: Facts, rows: int, age: int) -> None:
        self._open |= rows
        self._fresh |= rows
        for touch in facts.touches:
            if touch.produces & rows:
                touch.post(touch.produces & rows, age)

    def _pass(self, facts: Facts) -> None:
        self._open &= ~facts.clears
        self._blind_rows &= ~facts.clears
        for board in self.table.boards:
            board.now += facts.ticks[board.index]
            if board.now >= board.epoch_end:
                self._close_expired(board)
        if facts.produces:
            self._post(facts, facts.produces, 0)

    def _close_expired(self, board: Board) -> None:
        expired = board.begin_epoch() & ~self._fresh
        self._open &= ~expired
        self._blind_rows &= ~expired
        self._fresh &= ~board.reaching[0]

    def _posted(self, facts: Facts, rows: int) -> int:
        """Those of the rows for which the scoreboard has one of a consumer's registers."""
        rows &= self._open
        found = 0
        if rows:
            for touch in facts.touches:
                if touch.consumes & rows:
                    found |= touch.at_risk()
        return found & rows

    def _at_risk(self, facts: Facts) -> int:
        rows = facts.consumes & ~self._idle
        return self._posted(facts, rows) | rows & (self.pinned | self._blind_rows)

    def _is_blind_to(self, row: Row, units: int) -> bool:
        if not self._blind_rows & row.bit:
            return False
        blind = self._blind[row.index]
        if blind.until <= row.board.now:
            self._blind_rows ^= row.bit
            return False
        return units & blind.ruled_out != units

    def find(self, row: Row) -> Fault | None:
        """The worst fault against one of its rows at the consumer in hand."""
        facts = self.table.facts(self.consumer)
        is_suspect = self.pinned & row.bit != 0 or self._posted(facts, row.bit) != 0
        if not is_suspect and not self._blind_rows & row.bit:
            return None
        units = facts.units(row.consumer)
        if not units:
            facts.consumes &= ~row.bit
            return None
        if not is_suspect and not self._is_blind_to(row, units):
            return None
        exposed = self._exposed_units(row)
        if exposed is not None and not units & exposed:
            return None
        hazard = row.hazard
        if hazard.producer is not None:
            return self.look_back(row, facts)
        fault = Fault(hazard, None, units, 0, hazard.distance)
        weigh(fault, facts.instruction, facts.instruction, self.table)
        return fault

    def _exposed_units(self, row: Row) -> int | None:
        """None if all are."""
        exposed = row.hazard.exposed
        if exposed is None:
            return None
        if exposed not in self._exposed:
            self._exposed[exposed] = exposed(self.function)
        if not self._exposed[exposed]:
            self._idle |= row.bit
        return self._exposed[exposed]

    def look_back(self, row: Row, facts: Facts) -> Fault | None:
        fault = self.search.worst(row, facts, self.block, self.position)
        if fault is None and not self.search.met_producer:
            self._rule_out(row, facts)
        return fault

    def _rule_out(self, row: Row, facts: Facts) -> None:
        """Spare later consumers of the same registers a search that has just found nothing."""
        units = facts.units(row.consumer)
        for touch in facts.touches:
            if touch.consumes & row.bit:
                touch.rule_out(row.bit, units)
        if self._blind_rows & row.bit:
            self._blind[row.index].ruled_out |= units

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
