"""How LLVM 22 measures hazards where that is not the exact answer. Only `--compat=llvm22` comes here.

It searches depth first and enters each block once, so it can miss the shorter path. On each path
it stops at the nearest producer, and it pairs the least distance with the last producer that it saw.
Its rules for hazards without a distance, and for gfx11's forwarding, are exact.
"""

from typing import Final

from wavefence.checkers.hazards.row import FOUND, Fault
from wavefence.checkers.hazards.rules.matrix import cycles, is_mfma
from wavefence.checkers.hazards.sides import NO_OPERANDS
from wavefence.checkers.hazards.sweep import Sweep
from wavefence.checkers.hazards.table import Facts, Row, Table
from wavefence.checkers.hazards.terms import MEMORY, only_llvm22_rules, used_units
from wavefence.ir.function import Block, Function
from wavefence.ir.instruction import Instruction, Site, bundle_kind
from wavefence.isa import kinds, registers

_FAR: Final = 1 << 30
_MFMA_LIMIT: Final = 19
_SOFT_CLAUSES: Final = ("hazard-replay-smem", "hazard-replay-vmem")

# How far it searches, where that is not the row's distance. A longer search hides more blocks.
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
# Only the first row of these that finds a fault counts.
_FIRST_ROW_ONLY: Final = ("hazard-wmma-coexecution", "hazard-wmma-valu")
# These are skipped for an instruction that also has a hazard with m0.
_NOT_WITH_M0: Final = ("hazard-accvgpr-memory", "hazard-accvgpr-between")


def reaches(table: Table, function: Function) -> list[int]:
    """How far back each row looks."""
    target = function.target
    if not only_llvm22_rules(target):
        return table.distances
    found = table.distances.copy()
    uses_agprs = target.may_replay and used_units(function) & registers.named("agpr0").units != 0
    for row in table.rows:
        if row.hazard.rule.name in _SOFT_CLAUSES:
            found[row.index] = _MFMA_LIMIT if uses_agprs else 5
        elif target.has("llvm22-mfma-19"):
            found[row.index] = min(found[row.index], _MFMA_LIMIT)
    return found


def is_skipped(row: Row, facts: Facts) -> bool:
    if row.hazard.rule.name in _NOT_WITH_M0:
        for other in facts.consumer_in:
            if other.hazard.rule.name.startswith("hazard-m0") and facts.units(other.consumer):
                return True
    return False


class Trip:
    """The result of one depth-first search."""

    def __init__(self) -> None:
        self.least = _FAR
        self.producer: Site | None = None
        self.passed: list[Instruction] = []  # the MFMAs
        self.least_to_mark = _FAR


class FirstPath:
    def __init__(self, sweep: Sweep, row_reaches: list[int]) -> None:
        self._sweep = sweep
        self._table = sweep.table
        self._reaches = row_reaches
        self._hidden = _in_headless_bundles(sweep.function)
        self.unseen = set(self._hidden)  # what its list of recent instructions lacks
        self._last_fault: tuple[Site, str] | None = None
        self._skipped = 0
        for row in self._table.rows:
            name = row.hazard.rule.name
            if name in _SOFT_CLAUSES or (name == "hazard-lds-direct-valu" and row.hazard.between):
                sweep.pinned |= row.bit
            if name == "hazard-lds-branch-vmem" and not _has_lds_and_vmem_outside_bundles(sweep.function):
                self._skipped |= row.bit

    def overlooks(self, position: int) -> bool:
        """It passes over the later members of a bundle that has no BUNDLE header."""
        return self._sweep.sites[position] in self._hidden

    def measure(self, row: Row, facts: Facts, exact: Fault | None) -> Fault | None:
        """LLVM's answer, given ours from the search that has just run."""
        sweep = self._sweep
        name = row.hazard.rule.name
        if row.bit & self._skipped or is_skipped(row, facts):
            return None
        if name in _SOFT_CLAUSES:
            return self._soft_clause(row, facts)
        if row.is_lasting or name in ("hazard-partial-forwarding", "hazard-trans-use"):
            return exact
        if not sweep.search.met_producer and not row.bit & sweep.pinned:
            return None
        if name not in _FIRST_ROW_ONLY:
            return self._worst_operand(row, facts)
        here = (sweep.sites[sweep.position], name)
        fault = None if here == self._last_fault else self._worst_operand(row, facts)
        if fault is not None:
            self._last_fault = here
        return fault

    def _worst_operand(self, row: Row, facts: Facts) -> Fault | None:
        side = row.hazard.consumer
        if side.roles == NO_OPERANDS or row.hazard.rule.name in _ALL_OPERANDS_AT_ONCE:
            return self._for_units(row, facts.instruction, facts.units(row.consumer))
        worst: Fault | None = None
        for operand in side.operands_of(facts.instruction):
            fault = self._for_units(row, facts.instruction, operand.units)
            if fault is not None and (worst is None or fault.missing > worst.missing):
                worst = fault
                if worst.missing == _MFMA_LIMIT:  # it takes this for the most that there can be
                    break
        return worst

    def _for_units(self, row: Row, consumer: Instruction, units: int) -> Fault | None:
        hazard = row.hazard
        name = hazard.rule.name
        trip = self._search(row, consumer, units)
        if name == "hazard-lds-direct-valu" and hazard.between:
            return Fault(hazard, None, units, 0, 1) if trip.least_to_mark < _FAR else None
        if trip.producer is None:
            return None
        if name == "hazard-accvgpr-between":
            is_after_move = self._search(row, consumer, 0).least_to_mark == 0
            return Fault(hazard, trip.producer, units, 0, 1) if is_after_move else None
        target = self._table.target
        producer = trip.producer.instruction
        if name in _BY_LAST_MFMA:
            producer = trip.passed[-1]
        elif name in _BY_SLOWEST_MFMA:
            for passed in trip.passed:
                if cycles(passed, target) > cycles(producer, target):
                    producer = passed
        needs = hazard.needs
        needed = hazard.distance if needs is None else needs(producer, consumer, target)
        return Fault(hazard, trip.producer, units, trip.least, needed) if needed > trip.least else None

    def _search(self, row: Row, consumer: Instruction, units: int) -> Trip:
        sweep = self._sweep
        trip = Trip()
        limit = _LIMITS.get(row.hazard.rule.name, row.hazard.distance)
        ticks = self._go_back(row, consumer, units, trip, sweep.sites, sweep.position, 0, limit)
        if ticks >= limit:
            return trip
        entered: set[int] = set()
        stack: list[tuple[Block, int]] = [(block, ticks) for block in reversed(sweep.block.predecessors)]
        while stack:
            block, ticks = stack.pop()
            if block.index not in entered:
                entered.add(block.index)
                set_aside = sweep.search.set_aside if block is sweep.block else []
                for sites in set_aside + [sweep.code[block.index]]:
                    ticks = self._go_back(row, consumer, units, trip, sites, len(sites), ticks, limit)
                    if ticks == _FAR:
                        break
                if ticks < limit:
                    stack += [(earlier, ticks) for earlier in reversed(block.predecessors)]
        return trip

    def _go_back(
        self,
        row: Row,
        consumer: Instruction,
        units: int,
        trip: Trip,
        sites: list[Site],
        end: int,
        ticks: int,
        limit: int,
    ) -> int:
        """The ticks at the block's start, or _FAR if the path ends in it."""
        meets = row.hazard.meets
        needs_mark = row.hazard.rule.name == "hazard-dgemm-between"
        for position in range(end - 1, -1, -1):
            instruction = sites[position].instruction
            facts = self._table.facts(instruction)
            if instruction.kind & kinds.MAI and is_mfma(instruction.opcode):
                trip.passed.append(instruction)
            if facts.marks & row.bit:
                trip.least_to_mark = min(trip.least_to_mark, ticks)
            if (
                facts.produced_units(row) & units
                and (meets is None or meets(instruction, consumer))
                and (not needs_mark or trip.least_to_mark < _FAR)
            ):
                trip.least = min(trip.least, ticks)
                trip.producer = sites[position]
                return _FAR
            ticks += facts.ticks[row.clock]
            if facts.clears & row.bit or ticks >= limit:
                return _FAR
        return ticks

    def _ends_clause(self, row: Row, site: Site) -> bool:
        return self._table.facts(site.instruction).clears & row.bit != 0 and site not in self.unseen

    def _soft_clause(self, row: Row, facts: Facts) -> Fault | None:
        """It goes by the last few instructions in layout order, whatever the branches."""
        sweep = self._sweep
        if sweep.position and self._ends_clause(row, sweep.sites[sweep.position - 1]):
            return None
        is_head = not sweep.sites[sweep.position].bundled  # a head stores if any member does
        stores = is_head and bundle_kind(sweep.sites, sweep.position) & kinds.STORES != 0
        pattern = None if stores else row.hazard.pattern
        progress = () if pattern is None else pattern.start(facts.instruction)
        index, position, room = sweep.block.index, sweep.position, self._reaches[row.index]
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
                progress = pattern.step(progress, instruction, False)
            if progress == FOUND or (pattern is None and instruction.writes):
                return Fault(row.hazard, site, 0, 0, 1)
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
