"""The findings of one run of a work-group."""

from typing import Final

from wavefence.checkers.finding import ERROR, WARNING, Finding, Waivers
from wavefence.checkers.lds import rules, uses
from wavefence.checkers.lds.analysis import Analysis
from wavefence.checkers.lds.extents import fits_one_wave_only
from wavefence.checkers.lds.layouts import OTHER_WAVE, OWN_WAVE
from wavefence.checkers.lds.loaded_data import LoadedData
from wavefence.checkers.lds.model import GroupRun
from wavefence.checkers.lds.overlaps import ways_to_meet
from wavefence.checkers.lds.phases import Conflict
from wavefence.checkers.lds.precision import COARSE, EXACT
from wavefence.checkers.lds.race_findings import (
    RaceReporter,
    describe_doubt,
    describe_harmless,
    describe_same_stores,
    describe_shift,
    first_shift,
)
from wavefence.checkers.lds.steps import Point
from wavefence.checkers.lds.wait_findings import wait_findings
from wavefence.checkers.lds.witness import meet_in_first, stores_differ
from wavefence.ir.instruction import Site

_USUAL_GROUP: Final = 256  # work-items. With no size given, `lds-undecided` looks no further


def _undecided(site: Site, cause: str) -> Finding:
    return Finding(rules.RACE_UNDECIDED, WARNING, site, f"waves may race on LDS: {cause}")


def _is_one_store(race: Conflict) -> bool:
    return race.earlier.access.instruction.site is race.later.access.instruction.site


def _has_unknown_data(run: GroupRun) -> bool:
    words = [word for access in run.execution.accesses for word in access.data]
    return not all(term.is_uniform for word in words for term in word.terms)


class Judge:
    def __init__(self, run: GroupRun, waivers: Waivers) -> None:
        self._run = run
        self._function = run.function
        self._waivers = waivers
        self._analysis = Analysis(run, gives_up=run.precision == COARSE)
        self._analysis.find_conflicts(waivers.waives)

    def _blind_spots(self) -> list[Finding]:
        """What the model does not follow."""
        analysis, execution = self._analysis, self._analysis.execution
        if not self._run.roles & uses.WRITES or analysis.launch.waves < 2 or not analysis.launch.has_ids:
            return []
        found = [
            _undecided(point.site, "the number or the members of this barrier are not known")
            for point in execution.synchroniser.unknown
        ]
        found += [
            _undecided(jump.site, "they may disagree on this branch, and a barrier depends on it")
            for jump in execution.unfollowed
        ]
        found += [
            _undecided(point.site, "this flat address may lie there, and its origin could not be followed")
            for point in execution.untraced
        ]
        if self._run.roles & uses.CALLS:
            found.append(
                _undecided(self._run.model.first(uses.CALLS).site, "what this call does there is not known")
            )
        return found

    def _may_store_known_data(self, store: Point) -> bool:
        loaded = self._function.context.get_for(LoadedData, self._function).at_accesses.get(store.site, 0)
        return store.use.range is not None and any(not each.reads & loaded for each in store.use.range.data)

    def _differing_stores(self, races: list[Conflict]) -> list[Conflict]:
        """Run again, now following the data of these stores too."""
        # Where the function is undecided anyway, one more doubt is not worth a second run.
        has_doubts = any(not (each.is_certain or _is_one_store(each)) for each in self._analysis.races)
        points = [race.later.access.instruction for race in races if race.is_certain or not has_doubts]
        watched = {point.site for point in points if self._may_store_known_data(point)}
        if not watched or not self._run.launch.has_ids or not self._run.is_complete:
            return []
        run = self._watching(watched, self._run.precision)
        if run.precision != COARSE:
            return self._differing_in(run)
        if not run.is_complete:
            return races
        found = self._differing_in(run)
        # A coarse run does not know the words that a test of the inputs chooses, and those may differ.
        if not found and _has_unknown_data(run) and self._differing_in(self._watching(watched, EXACT)):
            return races
        return found

    def _watching(self, stores: set[Site], precision: int) -> GroupRun:
        return GroupRun(self._run.model, precision, self._run.is_probe, stores, self._run.stated)

    def _differing_in(self, run: GroupRun) -> list[Conflict]:
        if not run.is_complete:
            return []
        again = Analysis(run)
        again.find_conflicts(self._waivers.waives)
        alike = [race for race in again.races if _is_one_store(race)]
        for race in alike:
            race.is_certain = race.is_certain and stores_differ(race.earlier, race.later, True)
        return [race for race in alike if race.is_certain or stores_differ(race.earlier, race.later, False)]

    def _is_for_larger_groups(self, conflict: Conflict) -> bool:
        """Whether a missing wait needs more waves than the code implies, or makes sense with."""
        analysis, later = self._analysis, conflict.later
        if conflict.is_certain or analysis.launch.is_sized or not analysis.launch.has_ids:
            return False
        if conflict.earlier.access.footprint.unknowns() or later.access.footprint.unknowns():
            return False
        if ways_to_meet(conflict.earlier, later) & (OWN_WAVE | OTHER_WAVE):
            return False
        if not meet_in_first(conflict.earlier, later, _USUAL_GROUP // analysis.launch.wave_size):
            return True
        if not (conflict.is_at_barrier and conflict.earlier.roles & uses.WRITES and later.roles & uses.READS):
            return True
        writes = [each for each in analysis.overlaps.parts_in(later.near) if each.roles & uses.WRITES]
        return any(ways_to_meet(each, later) & (OWN_WAVE | OTHER_WAVE) for each in writes)

    def has_conflicts(self, ignores_same_store: bool = False) -> bool:
        """Reported or not."""
        analysis = self._analysis
        has_races = any(not (ignores_same_store and _is_one_store(each)) for each in analysis.races)
        return has_races or bool(analysis.waits or analysis.harmless or self._blind_spots())

    def needs_exact_run(self) -> bool:
        """Whether a coarse run has left something open that an exact one may settle."""
        analysis = self._analysis
        conflicts = analysis.waits + [each for each in analysis.races if not _is_one_store(each)]
        is_open = analysis.needs_exact_run or bool(analysis.harmless or self._blind_spots())
        return is_open or any(each.is_certain for each in conflicts)

    def findings(self) -> list[Finding]:
        analysis, synchroniser = self._analysis, self._analysis.execution.synchroniser
        if synchroniser.unknown or self._run.roles & uses.SYNCHRONISES_IN_LDS:
            for conflict in analysis.waits + analysis.races:
                conflict.is_certain = False
        if analysis.races and not analysis.launch.is_sized and fits_one_wave_only(self._run):
            for race in analysis.races:
                race.is_certain = False
        if not rules.judges_groups(self._function.target):
            filled = [each for each in analysis.waits if each.is_certain and not each.is_at_barrier]
            return [
                each
                for each in wait_findings(self._function, filled, self._waivers)
                if each.rule is rules.DMA
            ]
        larger = [each for each in analysis.waits if self._is_for_larger_groups(each)]
        waits = [each for each in analysis.waits if each not in larger]
        races = self._race_findings(larger, waits)
        findings = wait_findings(self._function, waits, self._waivers)
        for misuse in synchroniser.misuses:
            findings.append(
                Finding(
                    misuse.rule, ERROR if misuse.is_certain else WARNING, misuse.step.site, misuse.message
                )
            )
        return findings + races

    def findings_so_far(self) -> list[Finding]:
        """The errors on the paths that were followed. The others may rule out a place for a barrier."""
        errors = [each for each in self.findings() if each.severity == ERROR]
        for error in errors:
            if error.rule.name.startswith("race-"):
                error.edits.clear()  # in place, since the waits that go with its barrier share them
        doubt = _undecided(self._run.model.first(-1).site, "this function has too many paths to follow")
        return errors + [*self._blind_spots(), doubt][:1]

    def _race_findings(self, doubts: list[Conflict], waits: list[Conflict]) -> list[Finding]:
        analysis, waivers = self._analysis, self._waivers
        one_store = [race for race in analysis.races if _is_one_store(race)]
        differing = self._differing_stores(one_store)
        races = [race for race in analysis.races if not _is_one_store(race)] + differing
        certain = [race for race in races if race.is_certain]
        doubts += [race for race in races if not race.is_certain]
        shift = first_shift(analysis)
        findings = [] if shift is None else [describe_shift(shift, bool(certain))]
        if certain:
            reporter = RaceReporter(analysis, waivers)
            findings += reporter.errors(certain, shift, waits)
            doubts = [race for race in doubts if waivers.lists_all or not reporter.is_covered(race)]
        errors = {race.later.access.instruction for race in differing}
        one_store = [race for race in one_store if race.later.access.instruction not in errors]
        one_store = [
            each
            for each in one_store
            if waivers.reports(rules.SAME_STORE, each.later.access.instruction.site)
        ]
        groups = [[race] for race in one_store] if waivers.lists_all else [one_store]
        findings += [describe_same_stores(group) for group in groups if group and analysis.launch.is_sized]
        if analysis.harmless and not certain:
            findings.append(describe_harmless(analysis.harmless))
        return findings + self._doubts(doubts)

    def _doubts(self, races: list[Conflict]) -> list[Finding]:
        """One for the function."""
        waivers = self._waivers
        by_site = {race.later.access.instruction.site: race for race in reversed(races)}
        wanted = [
            race for site, race in reversed(by_site.items()) if waivers.reports(rules.RACE_UNDECIDED, site)
        ]
        found = [each for each in self._blind_spots() if waivers.reports(each.rule, each.site)]
        found += [
            describe_doubt(race, self._analysis) for race in (wanted if waivers.lists_all else wanted[:1])
        ]
        if waivers.lists_all or not found:
            return found
        for site in dict.fromkeys(
            [each.site for each in found] + [race.later.access.instruction.site for race in wanted]
        ):
            if site is not found[0].site:
                found[0].add_place(site)
        if wanted and not self._blind_spots():
            found[0].edits = RaceReporter(self._analysis, waivers).edits_for_doubts(wanted)
        return found[:1]
