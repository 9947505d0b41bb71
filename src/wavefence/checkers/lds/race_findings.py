"""The `race-*` and `barrier-*` findings."""

from wavefence.checkers.finding import ERROR, NOTE, WARNING, Finding, Rule, Waivers
from wavefence.checkers.lds import rules, uses
from wavefence.checkers.lds.analysis import Analysis
from wavefence.checkers.lds.distant_races import joined_cuts
from wavefence.checkers.lds.overlaps import Part
from wavefence.checkers.lds.phases import Conflict, counts_for
from wavefence.checkers.lds.placement import Cut, Placement
from wavefence.checkers.lds.wait_findings import describe_wait, path_between, place_text, wait_for
from wavefence.checkers.lds.witness import (
    Shift,
    barrier_after,
    barrier_before,
    lasting_shift,
    race_witness,
    witness_of,
)
from wavefence.checkers.waits.effects import wait_model
from wavefence.ir.edit import INSERT_BEFORE, Edit
from wavefence.ir.instruction import Instruction, build
from wavefence.isa.target import Target
from wavefence.isa.wait_fields import NO_WAIT


def race_rule(race: Conflict) -> Rule:
    if not race.earlier.roles & uses.WRITES:
        return rules.WRITE_AFTER_READ
    return rules.WRITE_AFTER_WRITE if race.later.roles & uses.WRITES else rules.READ_AFTER_WRITE


def verb_of(part: Part) -> str:
    return "update" if part.roles & uses.ATOMIC else "write" if part.roles & uses.WRITES else "read"


def _barrier(target: Target) -> list[Instruction]:
    if target.generation < 12:
        return [build("S_BARRIER")]
    return [build("S_BARRIER_SIGNAL_IMM", -1), build("S_BARRIER_WAIT", -1)]


def _actor(part: Part, wave: int, lane: int) -> str:
    return f"wave {wave}" + (f", lane {lane}," if part.access.footprint.width else "")


def _on_trip(part: Part) -> str:
    return f" on trip {part.access.node.trip}" if part.access.node.trip else ""


def with_producer(finding: Finding, race: Conflict, remark: str) -> Finding:
    first = race.earlier.access.instruction
    finding.producer = first.site
    finding.steps = [(first.site, remark)]
    finding.path = path_between(first, race.later.access.instruction)
    return finding


def describe_race(race: Conflict) -> Finding:
    earlier, later = race.earlier, race.later
    witness = witness_of(earlier, later)
    (first, second), (first_lane, second_lane) = witness.waves, witness.lanes
    base = earlier.access.footprint.base
    is_relative = base is not None and base is later.access.footprint.base
    byte = f"byte {witness.byte:#x} {'past a base in' if is_relative else 'of'} LDS"
    before, after = barrier_before(earlier.access, first), barrier_after(later.access, second)
    start = f"the barrier at {place_text(before.site)}" if before else "the start"
    end = f"the barrier at {place_text(after.site)}" if after else "the end"
    phase = f"{start} and {end}"
    if before and after and before.site is after.site:
        phase = f"two passes of {start}"
    message = (
        f"{_actor(later, second, second_lane)} {verb_of(later)}s {byte}{_on_trip(later)}, which "
        f"{_actor(earlier, first, first_lane)} {verb_of(earlier)}s{_on_trip(earlier)}, and no barrier "
        f"keeps them apart: both lie between {phase}"
    )
    finding = Finding(race_rule(race), ERROR, later.access.instruction.site, message)
    finding.race = race_witness(earlier, later, witness, False)
    return with_producer(finding, race, f"wave {first} {verb_of(earlier)}s it here")


class RaceReporter:
    def __init__(self, analysis: Analysis, waivers: Waivers) -> None:
        self._analysis = analysis
        self._function = analysis.code.function
        self._waivers = waivers
        self._placement = Placement(analysis.code, analysis.execution)
        self._cuts: list[Cut] = []

    def _counts_at(self, cut: Cut, bits: int) -> list[int]:
        """For each queue, the loosest wait at the new barrier that finishes these parts."""
        block, position = self._placement.best_place(cut)
        counts = [NO_WAIT] * uses.QUEUES
        phases = self._analysis.phases
        for queues in phases.in_flight_before(block, position) if phases else []:
            counts = [min(pair) for pair in zip(counts, counts_for(queues, bits), strict=True)]
        return counts

    def _edits(self, cut: Cut) -> list[Edit]:
        """A barrier, after a wait for whatever it is to order."""
        block, position = self._placement.best_place(cut)
        bits = 0
        for late in cut.late:
            bits |= late.needed_parts()
        for race in cut.races:
            bits |= sum([part.bit for part in self._analysis.overlaps.parts[race.earlier.access.number]])
        waits = wait_model(self._function).forms.instructions_for(wait_for(self._counts_at(cut, bits)))
        return [Edit(INSERT_BEFORE, block.sites[position], waits + _barrier(self._function.target))]

    def _finding(self, cut: Cut, shift: Shift | None) -> Finding:
        finding = describe_race(cut.races[0])
        # One missing barrier counts once, however many accesses need it.
        sites = dict.fromkeys([race.later.access.instruction.site for race in cut.races])
        finding.also_at = [site for site in sites if site is not finding.site]
        if cut.is_legal and shift is None:
            finding.edits = self._edits(cut)
        elif cut.races[0].earlier.access is cut.races[0].later.access:
            finding.message += "; they store different values by one instruction"
        elif shift is None:
            finding.message += "; there is no place between them that all waves pass equally often"
        return finding

    def errors(self, races: list[Conflict], shift: Shift | None, waits: list[Conflict]) -> list[Finding]:
        """It takes out of `waits` those that can be made at a missing barrier."""
        wanted = [
            each
            for each in races
            if self._waivers.reports(race_rule(each), each.later.access.instruction.site)
        ]
        if self._waivers.lists_all:
            return [describe_race(race) for race in wanted]
        self._cuts = joined_cuts(self._placement.cuts(wanted), self._analysis, self._placement)
        waits[:] = [
            each for each in waits if not any(self._placement.absorbs(cut, each) for cut in self._cuts)
        ]
        findings: list[Finding] = []
        for cut in self._cuts:
            race = self._finding(cut, shift)
            findings += [race, *self._missing_waits(cut, race)]
        return findings

    def _missing_waits(self, cut: Cut, race: Finding) -> list[Finding]:
        """Those that the barrier alone would not make needless: faults of their own, with the same repair."""
        findings = [
            describe_wait(late)
            for late in cut.late
            if late.is_certain and min(self._counts_at(cut, late.needed_parts())) != NO_WAIT
        ]
        for finding in findings:
            finding.message += f"; a barrier is missing too, before {place_text(race.site)}"
            finding.edits, finding.cause = race.edits, race.site
        return [each for each in findings if self._waivers.reports(each.rule, each.site)]

    def edits_for_doubts(self, races: list[Conflict]) -> list[Edit]:
        return [edit for cut in self._placement.cuts(races) if cut.is_legal for edit in self._edits(cut)]

    def is_covered(self, race: Conflict) -> bool:
        """Whether a barrier that is already reported as missing would end it."""
        places = self._placement.places_between(race) if self._cuts else 0
        return any(cut.places & places for cut in self._cuts)


def first_shift(analysis: Analysis) -> Shift | None:
    execution = analysis.execution
    ends = [node for node in execution.ends if not node.is_doubtful and not node.state.cohorts]
    shifts = (lasting_shift(end, analysis.launch.waves) for end in (ends if execution.splitting else []))
    return next((shift for shift in shifts if shift is not None), None)


def describe_shift(shift: Shift, has_races: bool) -> Finding:
    (most, fewest), (more, fewer) = shift.waves, shift.counts
    message = (
        f"wave {most} passes this barrier more often than wave {fewest}, {more} barriers against "
        f"{fewer} in all, so they meet at different ones from here on"
    )
    return Finding(
        rules.DIVERGENT,
        ERROR if has_races else NOTE,
        shift.point.site,
        message + (", and race" if has_races else ""),
    )


def describe_same_stores(races: list[Conflict]) -> Finding:
    message = (
        "several waves may write the same bytes of LDS here, which is harmless only if they write one value"
    )
    sites = list(dict.fromkeys([race.later.access.instruction.site for race in races]))
    finding = Finding(rules.SAME_STORE, NOTE, sites[0], message)
    for site in sites[1:]:
        finding.add_place(site)
    return finding


def describe_harmless(races: list[Conflict]) -> Finding:
    finding = describe_race(races[0])
    finding.severity = NOTE
    finding.message += "; that does no harm, since on this path nothing uses what was read"
    for site in dict.fromkeys([race.later.access.instruction.site for race in races]):
        if site is not finding.site:
            finding.add_place(site)
    return finding


def describe_doubt(race: Conflict, analysis: Analysis) -> Finding:
    earlier, later = race.earlier, race.later
    mine, theirs = later.access.footprint.unknowns(), earlier.access.footprint.unknowns()
    launch = analysis.launch
    if not launch.has_ids:
        cause = "the work-items that call this function are not known; check it with a kernel that calls it"
    elif launch.has_rows:
        cause = "the shape of the work-group is not known; give it with --workgroup-size X,Y,Z"
    elif analysis.execution.machine.initial.reads_size:
        cause = "the code reads the size of the work-group, which is not known; give it with --workgroup-size"
    elif mine or theirs:
        which = place_text((later if mine else earlier).access.instruction.site)
        what = " and ".join(mine or theirs)
        cause = f"the {what} at {which} could not be worked out"
        is_one = earlier.access.instruction is later.access.instruction
        cause += (
            ", and the waves store different values"
            if is_one
            else "; a barrier between the two would decide it"
        )
    elif not launch.is_sized:
        cause = "the size of the work-group is not known; give it with --workgroup-size"
    else:
        cause = "the branches between them may not go that way; a barrier there would decide it"
    message = (
        f"this may {verb_of(later)} bytes of LDS that another wave {verb_of(earlier)}s, "
        f"with no barrier between: {cause}"
    )
    finding = Finding(rules.RACE_UNDECIDED, WARNING, later.access.instruction.site, message)
    return with_producer(finding, race, f"another wave may {verb_of(earlier)} them here")
