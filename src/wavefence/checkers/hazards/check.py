"""Pipeline hazards as findings. The sweep repairs a copy of the code, so one cause gives one finding."""

from typing import Final

from wavefence.checkers.finding import ERROR, NOTE, WARNING, Finding
from wavefence.checkers.hazards.llvm22 import is_skipped, reaches
from wavefence.checkers.hazards.remedies import depctr_wait, s_nops, stricter
from wavefence.checkers.hazards.row import CERTAIN, CHECK, DISPUTED, UNDECIDED, Fault, Hazard
from wavefence.checkers.hazards.search import Search, Walk
from wavefence.checkers.hazards.sides import NO_OPERANDS, PIPELINE, RESULTS, Side
from wavefence.checkers.hazards.sweep import Sweep
from wavefence.checkers.hazards.table import Facts, Row, Table, table_for
from wavefence.checkers.hazards.terms import NEVER, longest_nop, wait_states
from wavefence.checkers.rule import Rule
from wavefence.checkers.waivers import NO_WAIVERS, Waivers
from wavefence.ir.edit import INSERT_AFTER, INSERT_BEFORE, REPLACE, Edit
from wavefence.ir.function import Block, Function
from wavefence.ir.instruction import Instruction, Site
from wavefence.isa.registers import registers_in

_SEVERITIES: Final = {CERTAIN: ERROR, UNDECIDED: WARNING, DISPUTED: NOTE}


def check_hazards(function: Function, waivers: Waivers = NO_WAIVERS) -> list[Finding]:
    checker = _Checker(function, waivers)
    checker.run()
    return checker.findings


class _WaivedSearch(Search):
    """Passes over a producer on the paths that have met a waived consumer of it."""

    def __init__(self, table: Table, code: list[list[Site]], reach: list[int]) -> None:
        super().__init__(table, code, reach)
        self.waived_in: dict[tuple[Rule, Site], set[Block]] = {}

    def _meet(self, hazard: Hazard, site: Site, consumer: Instruction, shared: int, walk: Walk) -> bool:
        blocks = self.waived_in.get((hazard.rule, site)) if self.waived_in else None
        if blocks is None or blocks.isdisjoint(walk.blocks()):
            return super()._meet(hazard, site, consumer, shared, walk)
        self.met_producer = True
        walk.units ^= shared
        return True


class _Checker(Sweep):
    def __init__(self, function: Function, waivers: Waivers) -> None:
        table = table_for(function.target, CHECK)
        code = [block.sites.copy() for block in function.blocks]
        reach = reaches(table, function)
        super().__init__(function, table, code, reach)
        self._waivers = waivers
        self._waived_search = _WaivedSearch(table, code, reach)
        if not waivers.is_empty:
            self.search = self._waived_search
        self.findings: list[Finding] = []
        self._edits: list[Edit] = []
        self._repairs = False  # whether the edits are also made in the copy
        self._changed: dict[Site, Site] = {}  # from the copy's site to the real one
        self._added: dict[Site, Site] = {}  # from an added site to the real one that it stands beside
        self._notes: dict[Rule, Finding] = {}
        self._reported: set[tuple[Rule, Site]] = set()

    def settle(self, rows: list[Row], at_risk: int) -> None:
        """Errors go first, the worst first, since its repair may be all that the others need."""
        while at_risk and self.sites[self.position] not in self._added:
            worst: Fault | None = None
            worst_bit = 0
            for row in rows:
                fault = self.find(row) if row.bit & at_risk else None
                if fault is None:
                    at_risk &= ~row.bit
                elif worst is None or _rank(fault) > _rank(worst):
                    worst, worst_bit = fault, row.bit
            if worst is not None:
                self._report(worst)
            at_risk ^= worst_bit

    def look_back(self, row: Row, facts: Facts) -> Fault | None:
        if not self.table.is_lenient and is_skipped(row, facts):
            return None
        return super().look_back(row, facts)

    def _real(self, site: Site) -> Site:
        return self._added.get(site) or self._changed.get(site, site)

    def _report(self, fault: Fault) -> None:
        hazard = fault.hazard
        site = self._real(self.sites[self.position])
        producer = None if fault.producer is None else self._real(fault.producer)
        is_waived = self._waivers.waives(hazard.rule, site)
        # Only errors are taken as repaired, lest a repair that is never made should hide one.
        self._repairs = fault.grade == CERTAIN and not is_waived
        if is_waived and fault.producer is not None:
            self._waived_search.waived_in.setdefault((hazard.rule, fault.producer), set()).add(self.block)
        if not self._waivers.reports(hazard.rule, site):
            return
        if fault.grade != CERTAIN and not is_waived:
            if (hazard.rule, producer or site) in self._reported:
                return
            self._reported.add((hazard.rule, producer or site))
            if fault.grade == DISPUTED and hazard.rule in self._notes:
                self._notes[hazard.rule].add_place(site)  # an idiom, which the first place stands for
                return
        finding = Finding(hazard.rule, _SEVERITIES[fault.grade], site, _message(fault, self.consumer))
        if producer is not None:
            finding.producer = producer
            finding.steps = [(producer, f"opens the hazard; see {hazard.rule.source}")]
            finding.path = fault.path
        self._edits = finding.edits
        remedy = hazard.remedy
        if remedy is None:
            self._pad(fault)
        else:
            remedy(self, fault)
        self.findings.append(finding)
        if fault.grade == DISPUTED:
            self._notes[hazard.rule] = finding

    def _widenable(self, name: str, start: int) -> int:
        """The position of the nearest such instruction from `start` on and before the consumer, or -1."""
        for position in range(self.position - 1, max(start, 0) - 1, -1):
            site = self.sites[position]
            if site.instruction.opcode.name == name and site not in self._added:
                return position
        return -1

    def _pad(self, fault: Fault) -> None:
        target = self.function.target
        missing, longest = fault.missing, longest_nop(target)
        position = -1 if fault.hazard.ended_by_nops else self._widenable("S_NOP", self._quiet_from(fault))
        if position >= 0:
            nop = self.sites[position].instruction
            there = wait_states(nop, target)
            if there < longest:
                self.replace(position, nop.with_value("simm16", min(there + missing, longest) - 1))
                missing -= longest - there
        if missing > 0:
            self.before(s_nops(missing, longest))

    def _quiet_from(self, fault: Fault) -> int:
        """The position after the last producer of this row, within the fault's reach."""
        (row,) = [each for each in self.table.rows if each.hazard is fault.hazard]
        position = self.position
        while position > max(self.position - fault.there, 0):
            facts = self.table.facts(self.sites[position - 1].instruction)
            if facts.produced_units(row):
                break
            position -= 1
        return position

    def wait(self, immediate: int) -> None:
        position = self._widenable("S_WAITCNT_DEPCTR", self.position - 1)
        if position < 0:
            self.before([depctr_wait(immediate)])
            return
        wait = self.sites[position].instruction
        self.replace(position, wait.with_value("simm16", stricter(wait.operands[0].value, immediate)))

    def _record(self, action: int, site: Site, instructions: list[Instruction]) -> None:
        for edit in self._edits:
            if edit.action == action and edit.site is site:
                edit.instructions = edit.instructions + instructions
                return
        self._edits.append(Edit(action, site, instructions))

    def before(self, instructions: list[Instruction]) -> None:
        site = self._real(self.sites[self.position])
        self._record(INSERT_BEFORE, site, instructions)
        for instruction in instructions if self._repairs else []:
            self._added[self.insert_before(instruction)] = site

    def before_with_remedies(self, instruction: Instruction) -> None:
        self.before([instruction])  # `fix` checks its own result

    def after(self, instructions: list[Instruction]) -> None:
        site = self._real(self.sites[self.position])
        self._record(INSERT_AFTER, site, instructions)
        for instruction in instructions[::-1] if self._repairs else []:
            self._added[self.insert(self.position + 1, instruction)] = site

    def at_entry(self, instruction: Instruction) -> None:
        self._record(INSERT_BEFORE, self.function.blocks[0].sites[0], [instruction])

    def replace(self, position: int, instruction: Instruction | None) -> None:
        site = self._real(self.sites[position])
        self._record(REPLACE, site, [] if instruction is None else [instruction])
        if self._repairs and instruction is not None:
            self.sites[position] = Site(instruction, site.line, site.bundled)
            self._changed[self.sites[position]] = site


def _rank(fault: Fault) -> tuple[int, int, int]:
    """Another remedy goes before s_nop, as it is a wait state too."""
    return (fault.grade, 0 if fault.hazard.remedy is None else 1, fault.missing)


def _use(side: Side, instruction: Instruction, units: int) -> str:
    return "written" if side.roles & RESULTS and instruction.writes & units else "read"


def _count(number: int, unit: str) -> str:
    return f"{number} {unit}{'' if number == 1 else 's'}"


def _clause(sentence: str) -> str:
    return (sentence[0].lower() if sentence[1].islower() or sentence[1] == " " else sentence[0]) + sentence[
        1:-1
    ]


def _message(fault: Fault, consumer: Instruction) -> str:
    doubt = fault.doubt
    return _what_is_wrong(fault, consumer) + ("" if doubt is None else f" ({doubt.reason})")


def _what_is_wrong(fault: Fault, consumer: Instruction) -> str:
    hazard, producer, side = fault.hazard, fault.producer, fault.hazard.producer
    if producer is None or side is None or hazard.pattern is not None or hazard.ended_by_nops:
        return _clause(hazard.rule.summary)
    names = ", ".join([register.assembly_name() for register in registers_in(fault.shared & ~PIPELINE)])
    has_count = hazard.clock is not NEVER and hazard.between is None
    counts = f"{_count(fault.there, hazard.clock.unit)} after"
    needed = f"{fault.needed} {'is' if fault.needed == 1 else 'are'} needed"
    if not names or side.roles == NO_OPERANDS:
        rule = _clause(hazard.rule.summary)
        return f"this comes {counts} its producer, and {needed}: {rule}" if has_count else rule
    now = _use(hazard.consumer, consumer, fault.shared)
    earlier = _use(side, producer.instruction, fault.shared)
    if has_count:
        return f"{names} is {now} {counts} it is {earlier}; {needed}"
    return f"{names} is {now} too soon after it is {earlier}: {_clause(hazard.rule.summary)}"
