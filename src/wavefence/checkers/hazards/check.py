"""Pipeline hazards as findings. The sweep repairs a copy of the code, so one cause gives one finding."""

from typing import Final

from wavefence.checkers.finding import ERROR, NO_WAIVERS, NOTE, WARNING, Finding, Rule, Waivers
from wavefence.checkers.hazards.llvm_limits import is_skipped, lookback_limits
from wavefence.checkers.hazards.model import (
    CERTAIN,
    CHECK,
    DISPUTED,
    NEVER,
    NO_OPERANDS,
    PIPELINE,
    RESULTS,
    UNDECIDED,
    WAIT_STATES,
    HazardViolation,
    Matcher,
    disputed,
    longest_nop,
    wait_states,
)
from wavefence.checkers.hazards.rules.common import depctr_wait, stricter
from wavefence.checkers.hazards.sweep import HazardSweep
from wavefence.checkers.hazards.table import HazardInfo, HazardRow, table_for
from wavefence.checkers.hazards.timing import Stopwatch
from wavefence.ir.edit import INSERT_AFTER, INSERT_BEFORE, REPLACE, Edit
from wavefence.ir.function import Function
from wavefence.ir.instruction import Instruction, Site
from wavefence.isa.registers import registers_in

_SEVERITIES: Final = {CERTAIN: ERROR, UNDECIDED: WARNING, DISPUTED: NOTE}
_COVERED_BY_TIME: Final = disputed("the MFMAs in between hold the matrix pipe for longer than that")

# A rule with a producer and a consumer that break it.
HazardPair = tuple[Rule, Site, Site]


class HazardFinding(Finding):
    def __init__(self, violation: HazardViolation, site: Site, message: str) -> None:
        super().__init__(violation.hazard.rule, _SEVERITIES[violation.certainty], site, message)
        self.violation = violation


def check_hazards(function: Function, waivers: Waivers = NO_WAIVERS) -> list[Finding]:
    checker = _HazardChecker(function, waivers)
    checker.run()
    return checker.findings


def covered_by_time(function: Function) -> dict[HazardPair, int]:
    """The hazards that only the matrix pipe covers, each with the wait states that it lacks."""
    if not function.target.has("mai-insts"):
        return {}
    checker = _HazardChecker(function, NO_WAIVERS)
    checker.run()
    return checker.covered


class _HazardChecker(HazardSweep):
    def __init__(self, function: Function, waivers: Waivers) -> None:
        table = table_for(function, CHECK)
        code = [block.sites.copy() for block in function.blocks]
        super().__init__(function, table, code, lookback_limits(table, function))
        self._waivers = waivers
        self.findings: list[Finding] = []
        self._edits: list[Edit] = []
        self._repairs = False  # whether the edits are also made in the copy
        self._changed: dict[Site, Site] = {}  # from the copy's site to the original
        self._added: dict[Site, Site] = {}  # from an added site to the original next to it
        self._notes: dict[tuple[Rule, bool], Finding] = {}  # by rule, and whether time covers it
        self._reported: set[tuple[Rule, Site, int]] = set()
        self._stopwatch = Stopwatch(function)
        self.covered: dict[HazardPair, int] = {}

    def run(self) -> None:
        if self.table.is_lenient and self.function.target.has("mai-insts"):
            self.search.review = self._lower_if_covered
        super().run()
        self.search.review = None  # or the two would keep each other alive

    def _lower_if_covered(self, violation: HazardViolation) -> None:
        """Wait states stand for time. If that passes on every path of the unrepaired code, it is a note."""
        hazard, producer = violation.hazard, violation.producer
        if violation.certainty == DISPUTED or producer is None or producer in self._added:
            return
        if hazard.clock is not WAIT_STATES or hazard.pattern or hazard.between or hazard.ended_by_nops:
            return
        producer, consumer = self._original(producer), self._original(self.sites[self.position])
        enough = (violation.needed + 1) * self._stopwatch.model.slot
        if self._stopwatch.between(producer, consumer, enough) == enough:
            violation.certainty, violation.override = DISPUTED, _COVERED_BY_TIME
            pair = (hazard.rule, producer, consumer)
            self.covered[pair] = max(self.covered.get(pair, 0), violation.missing)

    def resolve(self, rows: list[HazardRow], at_risk: int) -> None:
        """Report the worst violation first, since its repair may remove the others."""
        while at_risk and self.sites[self.position] not in self._added:
            worst: HazardViolation | None = None
            worst_bit = 0
            for row in rows:
                violation = self.find(row) if row.bit & at_risk else None
                if violation is None:
                    at_risk &= ~row.bit
                elif worst is None or _rank(violation) > _rank(worst):
                    worst, worst_bit = violation, row.bit
            if worst is not None:
                self._report(worst)
            at_risk ^= worst_bit

    def look_back(self, row: HazardRow, info: HazardInfo) -> HazardViolation | None:
        if not self.table.is_lenient and is_skipped(row, info):
            return None
        return super().look_back(row, info)

    def _original(self, site: Site) -> Site:
        return self._added.get(site) or self._changed.get(site, site)

    def _report(self, violation: HazardViolation) -> None:
        hazard = violation.hazard
        site = self._original(self.sites[self.position])
        producer = None if violation.producer is None else self._original(violation.producer)
        is_waived = self._waivers.waives(hazard.rule, site)
        # Only errors are repaired in the copy: a repair that nobody makes must not hide a later error.
        self._repairs = violation.certainty == CERTAIN and not is_waived
        if is_waived and violation.producer is not None:
            self.search.waive(hazard.rule, violation.producer, self.block)
        if not self._waivers.reports(hazard.rule, site):
            return
        note = (hazard.rule, violation.override is _COVERED_BY_TIME)
        if violation.certainty != CERTAIN and not is_waived:
            if (hazard.rule, producer or site, violation.certainty) in self._reported:
                return
            self._reported.add((hazard.rule, producer or site, violation.certainty))
            if violation.certainty == DISPUTED and note in self._notes:
                self._notes[note].add_place(site)  # one note for each rule and function
                return
        finding = HazardFinding(violation, site, _message(violation, self.consumer))
        if producer is not None:
            finding.producer = producer
            finding.steps = [(producer, f"opens the hazard; see {hazard.rule.source}")]
            finding.path = violation.path
        self._edits = finding.edits
        remedy = hazard.remedy
        if remedy is None:
            self._pad(violation)
        else:
            remedy(self, violation)
        self.findings.append(finding)
        if violation.certainty == DISPUTED:
            self._notes[note] = finding

    def _widenable(self, name: str, start: int) -> int:
        """The position of the nearest such instruction from `start` on and before the consumer, or -1."""
        for position in range(self.position - 1, max(start, 0) - 1, -1):
            site = self.sites[position]
            if site.instruction.opcode.name == name and site not in self._added:
                return position
        return -1

    def _pad(self, violation: HazardViolation) -> None:
        target = self.function.target
        missing, longest = violation.missing, longest_nop(target)
        position = (
            -1
            if violation.hazard.ended_by_nops
            else self._widenable("S_NOP", self._after_last_producer(violation))
        )
        if position >= 0:
            nop = self.sites[position].instruction
            present = wait_states(nop, target)
            if present < longest:
                self.replace(position, nop.with_value("simm16", min(present + missing, longest) - 1))
                missing -= longest - present
        if missing > 0:
            self.before(self.table.s_nops(missing, longest))

    def _after_last_producer(self, violation: HazardViolation) -> int:
        """The position after the row's last producer, looking back no further than the violation's."""
        (row,) = [each for each in self.table.rows if each.hazard is violation.hazard]
        position = self.position
        while position > max(self.position - violation.distance, 0):
            info = self.table.info(self.sites[position - 1].instruction)
            if info.produced_units(row):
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
        site = self._original(self.sites[self.position])
        self._record(INSERT_BEFORE, site, instructions)
        for instruction in instructions if self._repairs else []:
            self._added[self.insert_before(instruction)] = site

    def before_with_remedies(self, instruction: Instruction) -> None:
        self.before([instruction])  # `fix` checks its own result

    def after(self, instructions: list[Instruction]) -> None:
        site = self._original(self.sites[self.position])
        self._record(INSERT_AFTER, site, instructions)
        for instruction in instructions[::-1] if self._repairs else []:
            self._added[self.insert(self.position + 1, instruction)] = site

    def at_entry(self, instruction: Instruction) -> None:
        self._record(INSERT_BEFORE, self.function.blocks[0].sites[0], [instruction])

    def replace(self, position: int, instruction: Instruction | None) -> None:
        site = self._original(self.sites[position])
        self._record(REPLACE, site, [] if instruction is None else [instruction])
        if self._repairs and instruction is not None:
            self.sites[position] = Site(instruction, site.line, site.bundled)
            self._changed[self.sites[position]] = site


def _rank(violation: HazardViolation) -> tuple[int, int, int]:
    """Other remedies outrank s_nop, since what they insert also counts as a wait state."""
    return (violation.certainty, 0 if violation.hazard.remedy is None else 1, violation.missing)


def _use(matcher: Matcher, instruction: Instruction, units: int) -> str:
    return "written" if matcher.roles & RESULTS and instruction.writes & units else "read"


def _count(number: int, unit: str) -> str:
    return f"{number} {unit}{'' if number == 1 else 's'}"


def _as_clause(sentence: str) -> str:
    """Without its full stop, and without its capital unless it opens with an acronym."""
    is_word = sentence[1].islower() or sentence[1] == " "
    return (sentence[0].lower() if is_word else sentence[0]) + sentence[1:-1]


def _message(violation: HazardViolation, consumer: Instruction) -> str:
    override = violation.override
    return _description(violation, consumer) + ("" if override is None else f" ({override.reason})")


def _description(violation: HazardViolation, consumer: Instruction) -> str:
    hazard, producer, matcher = violation.hazard, violation.producer, violation.hazard.producer
    if producer is None or matcher is None or hazard.pattern is not None or hazard.ended_by_nops:
        return _as_clause(hazard.rule.summary)
    names = ", ".join([register.assembly_name() for register in registers_in(violation.shared & ~PIPELINE)])
    has_count = hazard.clock is not NEVER and hazard.between is None
    counts = f"{_count(violation.distance, hazard.clock.unit)} after"
    needed = f"{violation.needed} {'is' if violation.needed == 1 else 'are'} needed"
    if not names or matcher.roles == NO_OPERANDS:
        rule = _as_clause(hazard.rule.summary)
        return f"this comes {counts} its producer, and {needed}: {rule}" if has_count else rule
    now = _use(hazard.consumer, consumer, violation.shared)
    earlier = _use(matcher, producer.instruction, violation.shared)
    if has_count:
        return f"{names} is {now} {counts} it is {earlier}; {needed}"
    return f"{names} is {now} too soon after it is {earlier}: {_as_clause(hazard.rule.summary)}"
