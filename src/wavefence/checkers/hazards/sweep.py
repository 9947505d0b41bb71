"""The hazard engine: one sweep over a function that stops wherever a hazard may be violated.

Going forwards, it posts each producer on a scoreboard. At a join, it also posts the last producers
of the other predecessors. Only a consumer that the scoreboard puts at risk costs a search, which
gives the exact answer from the code as it then stands, with every earlier remedy in place. The pass
and `check` are subclasses.
"""

from abc import abstractmethod
from collections.abc import Callable
from typing import Final

from wavefence.checkers.hazards.model import Editor, HazardViolation
from wavefence.checkers.hazards.scoreboard import HazardBoard
from wavefence.checkers.hazards.search import HazardSearch, apply_overrides
from wavefence.checkers.hazards.table import HazardInfo, HazardRow, HazardTable
from wavefence.ir.function import Block, Function
from wavefence.ir.instruction import Instruction, Site

_ALL_ROWS: Final = -1
_CHUNK: Final = 1000  # instructions of a long block; no remedy looks further ahead
_JOIN_BUDGET: Final = 100  # instructions and blocks, so that a join has a bounded cost


class Top:
    """The state of a row after a join ran out of budget: any register may be at risk, up to `until`."""

    def __init__(self, until: int) -> None:
        self.until = until
        self.ruled_out = 0  # the units for which a search has since found none


class HazardSweep(Editor):
    """Blocks are taken in layout order. Edits go to `code`, which holds each block's sites."""

    def __init__(
        self, function: Function, table: HazardTable, code: list[list[Site]], limits: list[int]
    ) -> None:
        super().__init__(function)
        self.table = table
        self.code = code
        self.block = Block(0, "")
        self.search = HazardSearch(table, code, limits)
        self.visits_every_instruction = False
        self.always_searched = table.unconditional  # rows that bypass the scoreboard
        self._open = 0  # the rows that have been posted, and have neither been cleared nor expired
        self._fresh = 0  # the rows posted in their board's current epoch
        self._top_rows = 0
        self._tops: dict[int, Top] = {}
        self._left_open: list[int] = []  # the open rows at the end of each finished block
        self._at_risk_in: dict[Callable[[Function], int], int] = {}
        self._impossible = 0  # the rows for which no register of this function is at risk

    @abstractmethod
    def resolve(self, rows: list[HazardRow], at_risk: int) -> None:
        """Handle the current consumer. Of its rows, those with a bit in `at_risk` may be violated."""

    def run(self) -> None:
        if not self.visits_every_instruction and not self._has_producer_and_consumer():
            return
        table = self.table
        for block in self.function.blocks:
            self._enter(block)
            sites = self.sites
            later = self.search.detached
            if len(sites) > 2 * _CHUNK:
                later += self._detach_tail()
            while self.position < len(sites):
                if later and self.position + _CHUNK > len(sites):
                    sites += later.pop()
                info = table.info(sites[self.position].instruction)
                at_risk = self._at_risk(info)
                if at_risk or self.visits_every_instruction:
                    self.resolve(info.consumer_in, at_risk)
                    info = table.info(sites[self.position].instruction)
                self._advance(info)
                self.position += 1
            self._left_open.append(self._open | self._top_rows)

    def _has_producer_and_consumer(self) -> bool:
        """Whether any row has both, by opcodes alone. On the newer GPUs, most functions end here."""
        produced, consumed = self.table.unconditional, 0
        for sites in self.code:
            for site in sites:
                by_opcode = self.table.by_opcode(site.instruction.opcode)
                produced |= by_opcode.produces
                consumed |= by_opcode.consumes
                if produced & consumed:
                    return True
        return False

    def _detach_tail(self) -> list[list[Site]]:
        """Cut a long block into chunks, last first, so that an insertion shifts only a chunk or two."""
        for row in self.table.rows:
            self._units_at_risk(row)  # while the function is whole
        starts = range(_CHUNK, len(self.sites), _CHUNK)
        chunks = [self.sites[start : start + _CHUNK] for start in reversed(starts)]
        del self.sites[_CHUNK:]
        return chunks

    def _enter(self, block: Block) -> None:
        self.block = block
        self.sites = self.code[block.index]
        self.position = 0
        others = [each for each in block.predecessors if each.index != block.index - 1]
        if len(others) == len(block.predecessors):
            self._open = self._top_rows = 0
            for board in self.table.boards:
                board.expire_all()
        may_be_open = 0
        for each in others:
            may_be_open |= self._open_after(each)
        for board in self.table.boards:
            if may_be_open & board.open_after[0]:
                self._post_predecessors(board, others)

    def _open_after(self, block: Block) -> int:
        return self._left_open[block.index] if block.index < self.block.index else _ALL_ROWS

    def _post_predecessors(self, board: HazardBoard, predecessors: list[Block]) -> None:
        """Post the producers whose windows are still open at the ends of these blocks."""
        budget = _JOIN_BUDGET
        worklist = [(block, board.open_after[0], 0) for block in predecessors]
        taken: dict[Block, tuple[int, int]] = {}
        for block, rows, age in worklist:
            rows &= self._open_after(block)
            known_rows, known_age = taken.get(block, (0, 0))
            if age >= known_age and rows & known_rows == rows:
                continue
            taken[block] = (rows, age)
            sites = self.code[block.index]
            position = len(sites)
            while rows and position and budget > 0:
                position -= 1
                budget -= 1
                info = self.table.info(sites[position].instruction)
                if info.produces & rows:
                    self._post(info, info.produces & rows, age)
                age += info.ticks[board.index]
                rows &= ~info.clears & (board.open_after[age] if age < len(board.open_after) else 0)
            budget -= len(block.predecessors)
            if rows and budget > 0:
                worklist += [(earlier, rows, age) for earlier in block.predecessors]
            elif rows:
                self._widen_to_top(rows)

    def _widen_to_top(self, rows: int) -> None:
        self._top_rows |= rows
        self._fresh |= rows
        for row in self.table.rows:
            if row.bit & rows:
                self._tops[row.index] = Top(row.board.now + row.hazard.distance)

    def _post(self, info: HazardInfo, rows: int, age: int) -> None:
        self._open |= rows
        self._fresh |= rows
        for access in info.accesses:
            if access.produces & rows:
                access.post(access.produces & rows, age)

    def _advance(self, info: HazardInfo) -> None:
        self._open &= ~info.clears
        self._top_rows &= ~info.clears
        for board in self.table.boards:
            board.now += info.ticks[board.index]
            if board.now >= board.epoch_end:
                self._close_expired(board)
        if info.produces:
            self._post(info, info.produces, 0)

    def _close_expired(self, board: HazardBoard) -> None:
        expired = board.begin_epoch() & ~self._fresh
        self._open &= ~expired
        self._top_rows &= ~expired
        self._fresh &= ~board.open_after[0]

    def _posted(self, info: HazardInfo, rows: int) -> int:
        """Those of the rows for which the scoreboard has one of a consumer's registers."""
        rows &= self._open
        found = 0
        if rows:
            for access in info.accesses:
                if access.consumes & rows:
                    found |= access.at_risk()
        return found & rows

    def _at_risk(self, info: HazardInfo) -> int:
        rows = info.consumes & ~self._impossible
        return self._posted(info, rows) | rows & (self.always_searched | self._top_rows)

    def _is_top_for(self, row: HazardRow, units: int) -> bool:
        if not self._top_rows & row.bit:
            return False
        top = self._tops[row.index]
        if top.until <= row.board.now:
            self._top_rows ^= row.bit
            return False
        return units & top.ruled_out != units

    def find(self, row: HazardRow) -> HazardViolation | None:
        """The worst violation of one row by the current consumer."""
        info = self.table.info(self.consumer)
        is_posted = self.always_searched & row.bit != 0 or self._posted(info, row.bit) != 0
        if not is_posted and not self._top_rows & row.bit:
            return None
        units = info.units(row.consumer)
        if not units:
            info.consumes &= ~row.bit
            return None
        if not is_posted and not self._is_top_for(row, units):
            return None
        possible = self._units_at_risk(row)
        if possible is not None and not units & possible:
            return None
        hazard = row.hazard
        if hazard.producer is not None:
            return self.look_back(row, info)
        violation = HazardViolation(hazard, None, units, 0, hazard.distance)
        apply_overrides(violation, info.instruction, info.instruction, self.table)
        return violation

    def _units_at_risk(self, row: HazardRow) -> int | None:
        """The register units that the row can affect in this function; None for all."""
        at_risk_in = row.hazard.at_risk_in
        if at_risk_in is None:
            return None
        if at_risk_in not in self._at_risk_in:
            self._at_risk_in[at_risk_in] = at_risk_in(self.function)
        if not self._at_risk_in[at_risk_in]:
            self._impossible |= row.bit
        return self._at_risk_in[at_risk_in]

    def look_back(self, row: HazardRow, info: HazardInfo) -> HazardViolation | None:
        violation = self.search.worst(row, info, self.block, self.position)
        if violation is None and not self.search.saw_producer:
            self._rule_out(row, info)
        return violation

    def _rule_out(self, row: HazardRow, info: HazardInfo) -> None:
        """Spare later consumers of the same registers a search that has just found nothing."""
        units = info.units(row.consumer)
        for access in info.accesses:
            if access.consumes & row.bit:
                access.rule_out(row.bit, units)
        if self._top_rows & row.bit:
            self._tops[row.index].ruled_out |= units

    def insert(self, position: int, instruction: Instruction) -> Site:
        """Add an instruction to the block. Before a later member of a bundle, it joins that bundle."""
        is_inside = position < len(self.sites) and self.sites[position].bundled
        site = Site(instruction, 0, is_inside)
        self.sites.insert(position, site)
        if position <= self.position:
            self.position += 1
        return site

    def insert_before(self, instruction: Instruction) -> Site:
        self._advance(self.table.info(instruction))
        return self.insert(self.position, instruction)

    def resolve_inserted(self, instruction: Instruction) -> None:
        """Insert an instruction before the current one, and resolve its own hazards."""
        self.insert(self.position, instruction)
        self.position -= 1
        info = self.table.info(instruction)
        self.resolve(info.consumer_in, self._at_risk(info))
        self._advance(info)
        self.position += 1
