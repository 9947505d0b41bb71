"""The exact test of one row at one consumer: the worst producer over all paths, loops included.

The search goes backwards, and enters a block once for each state in which it can arrive there. A
distance in wait states ends it within that many instructions. Other rows have no such bound, so
results are cached by block and state, and no stretch of code is read twice for the same question.
"""

from collections.abc import Callable
from typing import Final

from wavefence.checkers.finding import Rule
from wavefence.checkers.hazards.model import (
    FAILED,
    HARMLESS,
    MATCHED,
    WAIT_STATES,
    Hazard,
    HazardViolation,
    MatchState,
    Pattern,
    SeverityOverride,
)
from wavefence.checkers.hazards.table import HazardInfo, HazardRow, HazardTable
from wavefence.graph.paths import PathSearch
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
    """What the searches in one function share. Blocks before the consumer's must no longer change."""

    def __init__(self, table: HazardTable, code: list[list[Site]], limits: list[int]) -> None:
        self.table = table
        self.code = code  # each block's sites
        self.limits = limits  # by row, the ticks after which a path ends
        self.detached: list[list[Site]] = []  # the tail of the consumer's block, last chunk first
        self.saw_producer = False  # in the last search, even one that was far enough away
        self.dead_ends: set[SearchKey] = set()
        self.harmless: dict[Instruction, set[SearchKey]] = {}  # by consumer, if all producers are safe
        # With each violation, how many blocks of its path lie before the key's.
        self.violations: dict[SearchKey, tuple[HazardViolation, int]] = {}
        # It may lower the certainty of each violation, before the worst is chosen.
        self.review: Callable[[HazardViolation], None] | None = None
        self._irrelevant: dict[tuple[int, Block], IrrelevantRun] = {}
        self._waived: dict[tuple[Rule, Site], set[Block]] = {}

    def worst(
        self, row: HazardRow, consumer: HazardInfo, block: Block, position: int
    ) -> HazardViolation | None:
        self.saw_producer = row.hazard.pattern is not None and not row.is_lasting
        return _Query(self, row, consumer.instruction, block).run(consumer.units(row.consumer), position)

    def waive(self, rule: Rule, producer: Site, block: Block) -> None:
        """Ignore this producer on the paths through a block that holds a waived consumer of it."""
        self._waived.setdefault((rule, producer), set()).add(block)

    def is_waived(self, rule: Rule, producer: Site, state: SearchState) -> bool:
        blocks = self._waived.get((rule, producer)) if self._waived else None
        return blocks is not None and not blocks.isdisjoint(state.blocks())

    def skip_irrelevant(self, row: HazardRow, block: Block, end: int) -> int:
        """Skip what does not affect the row, back from `end`. Such runs use no ticks, so they can be long."""
        if row.hazard.clock is WAIT_STATES or row.hazard.pattern is not None or end < _LONG_RUN:
            return end
        sites = self.code[block.index]
        known = self._irrelevant.get((row.index, block))
        if known is not None and not known.is_in(sites, end):
            known = None
        start = end
        while start:
            if known is not None and start == known.end:
                start = known.start
                continue
            info = self.table.info(sites[start - 1].instruction)
            if (info.counted | info.produces | info.kills | info.clears) & row.bit or info.ticks[row.clock]:
                break
            start -= 1
        if end - start >= _LONG_RUN:
            self._irrelevant[row.index, block] = IrrelevantRun(sites, start, end)
        return start


class _Query(PathSearch[SearchState]):
    """One search, for one row at one consumer."""

    def __init__(self, search: HazardSearch, row: HazardRow, consumer: Instruction, block: Block) -> None:
        self._search = search
        self._table = search.table
        self._row = row
        self._consumer = consumer
        self._block = block
        self._harmless = search.harmless.get(consumer)
        self._seen: set[SearchKey] = set()
        self._blocks_crossed = 0
        self._worst: HazardViolation | None = None
        self._is_finished = False  # a row with no distance needs only its first violation

    def run(self, units: int, position: int) -> HazardViolation | None:
        search, row, block = self._search, self._row, self._block
        pattern, clock = row.hazard.pattern, row.hazard.clock
        match = _NO_MATCH_STATE if pattern is None else pattern.start(self._consumer)
        first = SearchState(block, units, match)
        end = search.skip_irrelevant(row, block, position)
        if not self._scan_back(first, search.code[block.index], end) or not block.predecessors:
            return self._worst
        self.cheapest_path(first, block, backwards=True)
        if self._worst is not None:
            return self._worst
        if row.is_lasting or not (search.saw_producer or clock is WAIT_STATES):
            search.dead_ends.update(self._seen)  # remedies only ever clear, so this stays true
        elif clock is not WAIT_STATES and pattern is None:
            search.harmless.setdefault(self._consumer, set()).update(self._seen)
        return None

    def is_goal(self, path: SearchState) -> bool:
        return self._is_finished

    def extend(self, path: SearchState, block: Block) -> SearchState | None:
        search, row = self._search, self._row
        key = (row.index, block.index, path.ticks, path.counted, path.units, path.match)
        if self._is_finished or key in self._seen or key in search.dead_ends:
            return None
        if self._harmless is not None and key in self._harmless:
            search.saw_producer = True
            return None
        self._seen.add(key)
        earlier = path.into(block, key)
        goes_on = False
        if key in search.violations and (self._blocks_crossed >= _NEARBY or not self._table.is_for_check):
            self._worst = self._from_cache(earlier, key)
        elif self._scan_block(earlier):
            self._blocks_crossed += 1
            goes_on = True
        if row.is_lasting and self._worst is not None:
            self._cache(earlier, self._worst)
            self._is_finished = True
        return earlier if goes_on else None

    def _from_cache(self, state: SearchState, key: SearchKey) -> HazardViolation:
        known, before = self._search.violations[key]
        if not self._table.is_for_check:
            return known
        violation = HazardViolation(known.hazard, known.producer, known.shared, known.distance, known.needed)
        violation.certainty, violation.override = known.certainty, known.override
        violation.path = known.path[:before] + state.blocks()
        return violation

    def _cache(self, found: SearchState, violation: HazardViolation) -> None:
        hazard = violation.hazard
        if self._table.is_for_check and (
            hazard.overrides or hazard.condition is not None or hazard.distance_for is not None
        ):
            return  # another consumer may get another finding
        before = len(violation.path) - len(found.blocks())
        state: SearchState | None = found
        while state is not None and state.key is not None and state.block.index < self._block.index:
            self._search.violations[state.key] = (violation, before)
            state = state.later
            before += 1

    def _scan_block(self, state: SearchState) -> bool:
        search, block = self._search, state.block
        if block is self._block:
            for chunk in search.detached:
                if not self._scan_back(state, chunk, len(chunk)):
                    return False
        sites = search.code[block.index]
        is_final = block.index < self._block.index
        end = search.skip_irrelevant(self._row, block, len(sites)) if is_final else len(sites)
        return self._scan_back(state, sites, end)

    def _scan_back(self, state: SearchState, sites: list[Site], end: int) -> bool:
        """Read `sites` backwards from `end`, and say whether the path goes on past their start."""
        row = self._row
        pattern = row.hazard.pattern
        if pattern is not None:
            return self._match_back(pattern, state, sites, end)
        limit = self._search.limits[row.index]
        bit = row.bit
        for position in range(end - 1, -1, -1):
            info = self._table.info(sites[position].instruction)
            if info.counted & bit and not _count_between(row.hazard, state):
                return False
            if info.produces & bit:
                shared = info.units(row.producer) & state.units
                if shared and not self._judge_producer(sites[position], shared, state):
                    return False
            if info.kills & bit:
                state.units &= ~info.units(row.killer)
            state.ticks += info.ticks[row.clock]
            if info.clears & bit or state.ticks >= limit or not state.units:
                return False
        return True

    def _judge_producer(self, site: Site, shared: int, state: SearchState) -> bool:
        """Judge one producer, and say whether older ones can still matter."""
        hazard = self._row.hazard
        self._search.saw_producer = True
        if not self._search.is_waived(hazard.rule, site, state):
            condition, between = hazard.condition, hazard.between
            if condition is not None and not condition(site.instruction, self._consumer):
                return True
            needed = hazard.needed_between(site.instruction, self._consumer, self._table.target)
            if needed > state.ticks and (between is None or state.counted >= between.at_least):
                self._keep_if_worst(site, shared, needed, state)
                if hazard.distance_for is None and not hazard.overrides:
                    return False
        state.units ^= shared
        return True

    def _match_back(self, pattern: Pattern, state: SearchState, sites: list[Site], end: int) -> bool:
        row = self._row
        for position in range(end - 1, -1, -1):
            site = sites[position]
            info = self._table.info(site.instruction)
            last = state.match
            state.match = pattern.step(last, site.instruction, info.clears & row.bit != 0)
            if state.match == MATCHED:
                conflict = pattern.conflict
                shared = state.units if conflict is None else conflict(last, site.instruction)
                self._keep_if_worst(site, shared, row.hazard.distance, state)
                return False
            state.ticks += info.ticks[row.clock]
            if state.match == FAILED or state.ticks >= self._search.limits[row.index]:
                return False
        return True

    def _keep_if_worst(self, producer: Site, shared: int, needed: int, state: SearchState) -> None:
        violation = HazardViolation(self._row.hazard, producer, shared, state.ticks, needed)
        apply_overrides(violation, producer.instruction, self._consumer, self._table)
        worst, review = self._worst, self._search.review
        if violation.certainty == HARMLESS:
            return
        if review is not None:
            review(violation)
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
    violation: HazardViolation, producer: Instruction, consumer: Instruction, table: HazardTable
) -> None:
    """Lower a violation's certainty by the first of its hazard's overrides that holds, and add its detail."""
    if table.is_lenient:
        for override in violation.hazard.overrides:
            test, from_distance = override.test, override.from_distance
            if from_distance is not None and violation.distance < from_distance(producer):
                continue
            if test is None or test(producer, consumer, violation.shared, table.target):
                violation.override = override
                violation.certainty = override.certainty
                break
    detail, lowered = violation.hazard.detail, violation.override
    if detail is not None and table.is_for_check:
        reason = detail(producer, violation.shared) + ("" if lowered is None else f"; {lowered.reason}")
        violation.override = SeverityOverride(violation.certainty, reason, None)
