"""LLVM's inexact search for hazards, which the quirk `llvm22-first-path` selects for the pass.

It goes depth first and enters each block once, so it can miss the shorter path. On each path it
stops at the nearest producer, and it pairs the least distance with the last producer that it saw.
Its rules for hazards without a distance, and for gfx11's forwarding, are exact.
"""

from typing import Final

from wavefence.checkers.hazards.llvm_limits import MFMA_LIMIT, SOFT_CLAUSES, is_skipped
from wavefence.checkers.hazards.model import MATCHED, NO_OPERANDS, HazardViolation
from wavefence.checkers.hazards.rules.common import MEMORY, cycles, is_mfma
from wavefence.checkers.hazards.sweep import HazardSweep
from wavefence.checkers.hazards.table import HazardInfo, HazardRow
from wavefence.ir.function import Block, Function
from wavefence.ir.instruction import Instruction, Site, bundle_kind
from wavefence.isa import kinds

_FAR: Final = 1 << 30

# How far it searches, where that is not the row's distance. A longer search marks more blocks as entered.
_LIMITS: Final = {
    "hazard-mai-overlap": 18, "hazard-mai-result-write": 18, "hazard-accvgpr-write": 18,
    "hazard-mfma-input": 19, "hazard-mfma-accumulator": 19, "hazard-mfma-factor": 19,
    "hazard-mfma-read": 19, "hazard-mfma-write": 19, "hazard-dot": 19,
}  # fmt: skip
# It searches once for each operand, except for these.
_ALL_OPERANDS_AT_ONCE: Final = (
    "hazard-trans-forwarding", "hazard-partial-write", "hazard-wmma", "hazard-trans-coexecution",
    "hazard-wmma-coexecution", "hazard-wmma-valu",
)  # fmt: skip
# The distance goes by the last MFMA on the way, or by the slowest, whichever registers that has.
_BY_LAST_MFMA: Final = ("hazard-mfma-accumulator", "hazard-mfma-factor")
_BY_SLOWEST_MFMA: Final = ("hazard-mai-result-read", "hazard-mai-result-write", "hazard-mai-source-write")
# Only the first row of these that finds a violation counts. From LLVM 23 on, that of the nearest WMMA.
AFTER_WMMA: Final = ("hazard-wmma-coexecution", "hazard-wmma-valu")


def conflicts_with_wmma(consumer: HazardInfo, earlier: HazardInfo) -> bool:
    """Whether the earlier instruction is a WMMA that the consumer must keep any distance from."""
    for row in consumer.consumer_in:
        condition = row.hazard.condition
        if (
            row.hazard.rule.name in AFTER_WMMA
            and earlier.produced_units(row) & consumer.units(row.consumer)
            and (condition is None or condition(earlier.instruction, consumer.instruction))
        ):
            return True
    return False


class FirstPathResult:
    """The result of one depth-first search."""

    def __init__(self) -> None:
        self.least = _FAR
        self.producer: Site | None = None
        self.passed: list[Instruction] = []  # the MFMAs
        self.least_to_counted = _FAR


class FirstPath:
    def __init__(self, sweep: HazardSweep, limits: list[int]) -> None:
        self._sweep = sweep
        self._table = sweep.table
        self._limits = limits
        self._hidden = _in_headless_bundles(sweep.function)
        self.unseen = set(self._hidden)  # missing from LLVM's list of recent instructions
        self._last_violation: tuple[Site, str] | None = None
        self._skipped = 0
        for row in self._table.rows:
            name = row.hazard.rule.name
            if name in SOFT_CLAUSES or (name == "hazard-lds-direct-valu" and row.hazard.between):
                sweep.always_searched |= row.bit
            if name == "hazard-lds-branch-vmem" and not _has_lds_and_vmem_outside_bundles(sweep.function):
                self._skipped |= row.bit

    def overlooks(self, position: int) -> bool:
        """LLVM skips the later members of a bundle that has no BUNDLE header."""
        return self._sweep.sites[position] in self._hidden

    def measure(
        self, row: HazardRow, info: HazardInfo, exact: HazardViolation | None
    ) -> HazardViolation | None:
        """LLVM's answer, given ours from the search that has just run."""
        sweep = self._sweep
        name = row.hazard.rule.name
        if row.bit & self._skipped or is_skipped(row, info):
            return None
        if name in SOFT_CLAUSES:
            return self._soft_clause(row, info)
        if row.is_lasting or name in ("hazard-partial-forwarding", "hazard-trans-use"):
            return exact
        if not sweep.search.saw_producer and not row.bit & sweep.always_searched:
            return None
        if name not in AFTER_WMMA:
            return self._worst_operand(row, info)
        here = (sweep.sites[sweep.position], name)
        violation = None if here == self._last_violation else self._worst_operand(row, info)
        if violation is not None:
            self._last_violation = here
        return violation

    def _worst_operand(self, row: HazardRow, info: HazardInfo) -> HazardViolation | None:
        matcher = row.hazard.consumer
        if matcher.roles == NO_OPERANDS or row.hazard.rule.name in _ALL_OPERANDS_AT_ONCE:
            return self._for_units(row, info.instruction, info.units(row.consumer))
        worst: HazardViolation | None = None
        for operand in matcher.operands_of(info.instruction):
            violation = self._for_units(row, info.instruction, operand.units)
            if violation is not None and (worst is None or violation.missing > worst.missing):
                worst = violation
                if worst.missing == MFMA_LIMIT:  # it takes this for the most that there can be
                    break
        return worst

    def _for_units(self, row: HazardRow, consumer: Instruction, units: int) -> HazardViolation | None:
        hazard = row.hazard
        name = hazard.rule.name
        result = self._search(row, consumer, units)
        if name == "hazard-lds-direct-valu" and hazard.between:
            return HazardViolation(hazard, None, units, 0, 1) if result.least_to_counted < _FAR else None
        if result.producer is None:
            return None
        if name == "hazard-accvgpr-between":
            is_after_move = self._search(row, consumer, 0).least_to_counted == 0
            return HazardViolation(hazard, result.producer, units, 0, 1) if is_after_move else None
        target = self._table.target
        producer = result.producer.instruction
        if name in _BY_LAST_MFMA:
            producer = result.passed[-1]
        elif name in _BY_SLOWEST_MFMA:
            for passed in result.passed:
                if cycles(passed, target) > cycles(producer, target):
                    producer = passed
        needed = hazard.needed_between(producer, consumer, target)
        return (
            HazardViolation(hazard, result.producer, units, result.least, needed)
            if needed > result.least
            else None
        )

    def _search(self, row: HazardRow, consumer: Instruction, units: int) -> FirstPathResult:
        sweep = self._sweep
        result = FirstPathResult()
        limit = _LIMITS.get(row.hazard.rule.name, row.hazard.distance)
        ticks = self._scan_back(row, consumer, units, result, sweep.sites, sweep.position, 0, limit)
        if ticks >= limit:
            return result
        entered: set[int] = set()
        stack: list[tuple[Block, int]] = [(block, ticks) for block in reversed(sweep.block.predecessors)]
        while stack:
            block, ticks = stack.pop()
            if block.index not in entered:
                entered.add(block.index)
                detached = sweep.search.detached if block is sweep.block else []
                for sites in detached + [sweep.code[block.index]]:
                    ticks = self._scan_back(row, consumer, units, result, sites, len(sites), ticks, limit)
                    if ticks == _FAR:
                        break
                if ticks < limit:
                    stack += [(earlier, ticks) for earlier in reversed(block.predecessors)]
        return result

    def _scan_back(
        self,
        row: HazardRow,
        consumer: Instruction,
        units: int,
        result: FirstPathResult,
        sites: list[Site],
        end: int,
        ticks: int,
        limit: int,
    ) -> int:
        """The ticks at the block's start, or _FAR if the path ends in it."""
        condition = row.hazard.condition
        name = row.hazard.rule.name
        needs_counted = name == "hazard-dgemm-between"
        is_nearest_only = name in AFTER_WMMA and not self._table.target.has("llvm22-beside-wmma")
        for position in range(end - 1, -1, -1):
            instruction = sites[position].instruction
            info = self._table.info(instruction)
            if instruction.kind & kinds.MAI and is_mfma(instruction.opcode):
                result.passed.append(instruction)
            if info.counted & row.bit:
                result.least_to_counted = min(result.least_to_counted, ticks)
            if (
                info.produced_units(row) & units
                and (condition is None or condition(instruction, consumer))
                and (not needs_counted or result.least_to_counted < _FAR)
            ):
                result.least = min(result.least, ticks)
                result.producer = sites[position]
                return _FAR
            if is_nearest_only and conflicts_with_wmma(self._table.info(consumer), info):
                return _FAR
            ticks += info.ticks[row.clock]
            if info.clears & row.bit or ticks >= limit:
                return _FAR
        return ticks

    def _ends_clause(self, row: HazardRow, site: Site) -> bool:
        return self._table.info(site.instruction).clears & row.bit != 0 and site not in self.unseen

    def _soft_clause(self, row: HazardRow, info: HazardInfo) -> HazardViolation | None:
        """LLVM goes by the last few instructions in layout order, whatever the branches."""
        sweep = self._sweep
        if sweep.position and self._ends_clause(row, sweep.sites[sweep.position - 1]):
            return None
        is_head = not sweep.sites[sweep.position].bundled  # a head stores if any member does
        stores = is_head and bundle_kind(sweep.sites, sweep.position) & kinds.STORES != 0
        pattern = None if stores else row.hazard.pattern
        match = () if pattern is None else pattern.start(info.instruction)
        index, position, room = sweep.block.index, sweep.position, self._limits[row.index]
        while room and (position or index):
            if not position:
                index -= 1
                position = len(sweep.code[index])
                continue
            position -= 1
            site = sweep.code[index][position]
            instruction = site.instruction
            is_meta = instruction.kind & kinds.META != 0
            if site in self.unseen or instruction.kind & kinds.BUNDLE or (is_meta and not site.bundled):
                continue
            if is_meta or self._ends_clause(row, site):
                break
            if pattern is not None:
                match = pattern.step(match, instruction, False)
            if match == MATCHED or (pattern is None and instruction.writes):
                return HazardViolation(row.hazard, site, 0, 0, 1)
            room -= 1
        return None


def _has_lds_and_vmem_outside_bundles(function: Function) -> bool:
    has_lds = has_vmem = False
    for block in function.blocks:
        for site in block.sites:
            kind = site.instruction.kind
            if kind & MEMORY and not site.bundled:
                has_lds |= kind & (kinds.DS | kinds.VALU) != 0
                has_vmem |= kind & kinds.VMEM != 0
    return has_lds and has_vmem


def _in_headless_bundles(function: Function) -> set[Site]:
    members: set[Site] = set()
    has_header = False
    for block in function.blocks:
        for site in block.sites:
            if not site.bundled:
                has_header = site.instruction.kind & kinds.BUNDLE != 0
            elif not has_header:
                members.add(site)
    return members
