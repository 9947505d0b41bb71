"""The exact test of one row at one consumer: the worst producer over all paths, loops included.

The search goes backwards, and enters a block once for each state in which it can arrive there. A
distance in wait states ends it within that many instructions. Other rows have no such bound, so
results are cached by block and state, and no stretch of code is read twice for the same question.
"""

from typing import Final

from wavefence.checkers.hazards.model import (
    FAILED,
    HARMLESS,
    MATCHED,
    WAIT_STATES,
    Hazard,
    MatchState,
    Pattern,
    Violation,
)
from wavefence.checkers.hazards.table import HazardInfo, HazardRow, HazardTable
from wavefence.checkers.rule import Rule
from wavefence.ir.function import Block
from wavefence.ir.instruction import Instruction, Site

_NO_MATCH_STATE: Final[MatchState] = ()
_LONG_RUN: Final = 16  # instructions
_NEARBY: Final = 100  # blocks searched before the cache is used, so that findings name the nearest producer

# A search at the end of a block: (row index, block index, ticks, counted, units, match state).
SearchKey = tuple[int, int, int, int, int, MatchState]


class SearchState:
    """One path back from the consumer, as far as it has come."""

    def __init__(self, block: Block, units: int, match: MatchState) -> None:
        self.block = block
        self.units = units  # those for which no producer has been met yet
        self.match = match
        self.ticks = 0
        self.counted = 0
        self.later: SearchState | None = None
        self.key: SearchKey | None = None

    def into(self, block: Block, key: SearchKey) -> "SearchState":
        earlier = SearchState(block, self.units, self.match)
        earlier.ticks = self.ticks
        earlier.counted = self.counted
        earlier.later = self
        earlier.key = key
        return earlier

    def blocks(self) -> list[Block]:
        blocks: list[Block] = []
        state: SearchState | None = self
        while state is not None:
            blocks.append(state.block)
            state = state.later
        return blocks


class IrrelevantRun:
    """Consecutive instructions that do not affect one row. An edit among them shifts the last one."""

    def __init__(self, sites: list[Site], start: int, end: int) -> None:
        self.start = start
        self.end = end
        self._first = sites[start]
        self._last = sites[end - 1]

    def is_in(self, sites: list[Site], end: int) -> bool:
        return self.end <= end and sites[self.start] is self._first and sites[self.end - 1] is self._last


class HazardSearch:
    """`code` holds each block's sites. Blocks before the consumer's must no longer change."""

    def __init__(self, table: HazardTable, code: list[list[Site]], limits: list[int]) -> None:
        self._table = table
        self._code = code
        self._limits = limits  # by row, the ticks after which a path ends
        self._worst: Violation | None = None
        self.saw_producer = False  # in the last search, even one that was far enough away
        self._dead_ends: set[SearchKey] = set()
        self._known_violations: dict[SearchKey, tuple[Violation, int]] = {}  # and its path's prefix length
        self._harmless: dict[Instruction, set[SearchKey]] = {}  # by consumer, if all producers are safe
        self._irrelevant: dict[tuple[int, Block], IrrelevantRun] = {}
        self._waived: dict[tuple[Rule, Site], set[Block]] = {}
        self.detached: list[list[Site]] = []  # the tail of the consumer's block, last chunk first

    def waive(self, rule: Rule, producer: Site, block: Block) -> None:
        """Ignore this producer on the paths through a block that holds a waived consumer of it."""
        self._waived.setdefault((rule, producer), set()).add(block)

    def _is_waived(self, rule: Rule, producer: Site, state: SearchState) -> bool:
        blocks = self._waived.get((rule, producer))
        return blocks is not None and not blocks.isdisjoint(state.blocks())

    def worst(self, row: HazardRow, consumer: HazardInfo, block: Block, position: int) -> Violation | None:
        pattern = row.hazard.pattern
        match = _NO_MATCH_STATE if pattern is None else pattern.start(consumer.instruction)
        state = SearchState(block, consumer.units(row.consumer), match)
        self.saw_producer = pattern is not None and not row.is_lasting
        sites = self._code[block.index]
        end = self._skip_irrelevant(row, block, position)
        if self._scan_back(row, consumer.instruction, state, sites, end) and block.predecessors:
            self._cross_blocks(row, consumer.instruction, state)
        worst = self._worst
        self._worst = None
        return worst

    def _skip_irrelevant(self, row: HazardRow, block: Block, end: int) -> int:
        """Skip what does not affect the row, back from `end`. Such runs use no ticks, so they can be long."""
        if row.hazard.clock is WAIT_STATES or row.hazard.pattern is not None or end < _LONG_RUN:
            return end
        sites = self._code[block.index]
        known = self._irrelevant.get((row.index, block))
        if known is not None and not known.is_in(sites, end):
            known = None
        start = end
        while start:
            if known is not None and start == known.end:
                start = known.start
                continue
            info = self._table.info(sites[start - 1].instruction)
            if (info.counted | info.produces | info.kills | info.clears) & row.bit or info.ticks[row.clock]:
                break
            start -= 1
        if end - start >= _LONG_RUN:
            self._irrelevant[row.index, block] = IrrelevantRun(sites, start, end)
        return start

    def _scan_block(self, row: HazardRow, consumer: Instruction, state: SearchState, current: Block) -> bool:
        if state.block is current:
            for chunk in self.detached:
                if not self._scan_back(row, consumer, state, chunk, len(chunk)):
                    return False
        sites = self._code[state.block.index]
        is_final = state.block.index < current.index
        end = self._skip_irrelevant(row, state.block, len(sites)) if is_final else len(sites)
        return self._scan_back(row, consumer, state, sites, end)

    def _cross_blocks(self, row: HazardRow, consumer: Instruction, first: SearchState) -> None:
        harmless = self._harmless.get(consumer)
        seen: set[SearchKey] = set()
        states = [first]
        for state in states:
            for block in state.block.predecessors:
                key = (row.index, block.index, state.ticks, state.counted, state.units, state.match)
                if key in seen or key in self._dead_ends:
                    continue
                if harmless is not None and key in harmless:
                    self.saw_producer = True
                    continue
                seen.add(key)
                earlier = state.into(block, key)
                if key in self._known_violations and (len(states) > _NEARBY or not self._table.is_for_check):
                    self._worst = self._from_cache(earlier, key)
                elif self._scan_block(row, consumer, earlier, first.block):
                    states.append(earlier)
                if row.is_lasting and self._worst is not None:
                    self._cache(earlier, self._worst, first.block)
                    return
        if row.is_lasting or not (self.saw_producer or row.hazard.clock is WAIT_STATES):
            self._dead_ends.update(seen)  # remedies only ever clear, so this stays true
        elif self._worst is None and row.hazard.clock is not WAIT_STATES and row.hazard.pattern is None:
            self._harmless.setdefault(consumer, set()).update(seen)

    def _from_cache(self, state: SearchState, key: SearchKey) -> Violation:
        known, before = self._known_violations[key]
        if not self._table.is_for_check:
            return known
        violation = Violation(known.hazard, known.producer, known.shared, known.distance, known.needed)
        violation.certainty, violation.override = known.certainty, known.override
        violation.path = known.path[:before] + state.blocks()
        return violation

    def _cache(self, found: SearchState, violation: Violation, current: Block) -> None:
        hazard = violation.hazard
        if self._table.is_for_check and (
            hazard.overrides or hazard.condition is not None or hazard.distance_for is not None
        ):
            return  # another consumer may get another finding
        before = len(violation.path) - len(found.blocks())
        state: SearchState | None = found
        while state is not None and state.key is not None and state.block.index < current.index:
            self._known_violations[state.key] = (violation, before)
            state = state.later
            before += 1

    def _scan_back(
        self, row: HazardRow, consumer: Instruction, state: SearchState, sites: list[Site], end: int
    ) -> bool:
        """Read `sites` backwards from `end`, and say whether the path goes on past their start."""
        pattern = row.hazard.pattern
        if pattern is not None:
            return self._match_back(row, pattern, consumer, state, sites, end)
        window = self._limits[row.index]
        bit = row.bit
        for position in range(end - 1, -1, -1):
            info = self._table.info(sites[position].instruction)
            if info.counted & bit and not _count_between(row.hazard, state):
                return False
            if info.produces & bit:
                shared = info.units(row.producer) & state.units
                if shared and not self._judge_producer(row.hazard, sites[position], consumer, shared, state):
                    return False
            if info.kills & bit:
                state.units &= ~info.units(row.killer)
            state.ticks += info.ticks[row.clock]
            if info.clears & bit or state.ticks >= window or not state.units:
                return False
        return True

    def _judge_producer(
        self, hazard: Hazard, site: Site, consumer: Instruction, shared: int, state: SearchState
    ) -> bool:
        """Judge one producer, and say whether older ones can still matter."""
        self.saw_producer = True
        if self._waived and self._is_waived(hazard.rule, site, state):
            state.units ^= shared
            return True
        condition, distance_for, between = hazard.condition, hazard.distance_for, hazard.between
        if condition is not None and not condition(site.instruction, consumer):
            return True
        needed = (
            hazard.distance
            if distance_for is None
            else distance_for(site.instruction, consumer, self._table.target)
        )
        if needed > state.ticks and (between is None or state.counted >= between.at_least):
            self._keep_if_worst(
                Violation(hazard, site, shared, state.ticks, needed), site.instruction, consumer, state
            )
            if distance_for is None and not hazard.overrides:
                return False
        state.units ^= shared
        return True

    def _match_back(
        self,
        row: HazardRow,
        pattern: Pattern,
        consumer: Instruction,
        state: SearchState,
        sites: list[Site],
        end: int,
    ) -> bool:
        for position in range(end - 1, -1, -1):
            site = sites[position]
            info = self._table.info(site.instruction)
            state.match = pattern.step(state.match, site.instruction, info.clears & row.bit != 0)
            if state.match == MATCHED:
                violation = Violation(row.hazard, site, state.units, state.ticks, row.hazard.distance)
                self._keep_if_worst(violation, site.instruction, consumer, state)
                return False
            state.ticks += info.ticks[row.clock]
            if state.match == FAILED or state.ticks >= self._limits[row.index]:
                return False
        return True

    def _keep_if_worst(
        self, violation: Violation, producer: Instruction, consumer: Instruction, state: SearchState
    ) -> None:
        apply_overrides(violation, producer, consumer, self._table)
        worst = self._worst
        if violation.certainty == HARMLESS:
            return
        if (
            worst is None
            or violation.certainty > worst.certainty
            or (violation.certainty == worst.certainty and violation.missing > worst.missing)
        ):
            self._worst = violation
            if self._table.is_for_check:
                violation.path = state.blocks()


def _count_between(hazard: Hazard, state: SearchState) -> bool:
    between = hazard.between
    if between is None or not between.at_most:
        state.counted = min(state.counted + 1, between.at_least if between else 0)
        return True
    state.counted += 1
    return state.counted <= between.at_most


def apply_overrides(
    violation: Violation, producer: Instruction, consumer: Instruction, table: HazardTable
) -> None:
    """Lower a violation's certainty by the first of its hazard's overrides that holds."""
    if table.is_lenient:
        for override in violation.hazard.overrides:
            test, from_distance = override.test, override.from_distance
            if from_distance is not None and violation.distance < from_distance(producer):
                continue
            if test is None or test(producer, consumer, violation.shared, table.target):
                violation.override = override
                violation.certainty = override.certainty
                return
