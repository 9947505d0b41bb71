"""The conflicts in a work-group's run."""

from wavefence.checkers.lds import events, uses
from wavefence.checkers.lds.common_inputs import CommonInputs
from wavefence.checkers.lds.data_conditions import DataConditions
from wavefence.checkers.lds.layouts import OTHER_WAVE, OWN_WAVE
from wavefence.checkers.lds.model import GroupRun
from wavefence.checkers.lds.overlaps import Overlaps, Part
from wavefence.checkers.lds.phases import Conflict, Phases, Waives, missing_wait_rule
from wavefence.checkers.lds.prefetches import Prefetches
from wavefence.ir.instruction import Site


def _first_barriers(waits: list[Conflict]) -> list[Conflict]:
    """For each access that is late at several barriers, the one that follows it most closely."""
    nearest: dict[Site, tuple[tuple[bool, int, int], Conflict]] = {}
    for conflict in waits:
        access, place = conflict.earlier.access.instruction, conflict.place
        if place is not None and conflict.is_at_barrier:
            at = (place.block.index, place.position)
            distance = (at < (access.block.index, access.position), at[0], at[1])
            if access.site not in nearest or distance < nearest[access.site][0]:
                nearest[access.site] = distance, conflict
    return [conflict for _, conflict in nearest.values()]


class Analysis:
    def __init__(self, run: GroupRun, gives_up: bool = False) -> None:
        """With `gives_up`, it stops at the first conflict that an exact run may settle."""
        self.launch = run.launch
        self.code = run.code
        self.execution = run.execution
        self.overlaps = Overlaps(run.execution)
        self._is_complete = run.is_complete  # otherwise only what is certain is wanted
        self._limits = uses.queue_limits(run.function.target)
        self.waits: list[Conflict] = []  # the certain ones first
        self.races: list[Conflict] = []
        self.harmless: list[Conflict] = []  # with reads whose results are not used
        self._prefetches: Prefetches | None = None
        self._assumed: dict[Site, list[int]] = {}
        self._conditions = DataConditions(run.execution.machine)
        self._inputs = CommonInputs(run.execution)
        self.phases: Phases | None = None
        self._gives_up = gives_up
        self.needs_exact_run = False  # and so the conflicts have not been worked out

    def _solved(self, is_certain: bool, waives: Waives, repairs: dict[Site, list[int]]) -> Phases:
        phases = Phases(self.execution, self.overlaps, self._limits, is_certain, waives)
        phases.repairs, phases.is_cut_short = repairs, not self._is_complete
        if self._gives_up:
            phases.tolerated = self._at_loaded_addresses()
        phases.solve(self._prefetches)
        self.needs_exact_run |= phases.is_abandoned
        return phases

    def _at_loaded_addresses(self) -> int:
        """The parts whose addresses come from memory, so that no precision would reveal them."""
        loaded, bits = self.code.loaded, 0
        for point, parts in self.overlaps.bits_of_point.items():
            extent = point.use.range
            if loaded and extent and extent.address.reads & loaded.at_accesses.get(point.site, 0):
                bits |= parts
        return bits

    def _repairs(self, waits: list[Conflict], waives: Waives) -> dict[Site, list[int]]:
        return {
            each.place.site: each.counts
            for each in waits
            if each.place is not None
            and not waives(missing_wait_rule(each.earlier, each.is_at_barrier), each.place.site)
        }

    def _assume_repaired(self, first: list[Conflict], waives: Waives) -> None:
        """Keep those of the other missing waits that these repairs leave."""
        if 0 < len(first) < len(self.waits) and self._repairs(first, waives) != self._assumed:
            self._assumed = self._repairs(first, waives)
            places = {each.place.site for each in first if each.place is not None}
            again = self._solved(True, waives, self._assumed).missing_waits()
            self.waits = first + [each for each in again if each.place and each.place.site not in places]

    def _may_be_off(self, part: Part, conflict: Conflict, phases: Phases) -> bool:
        """Whether the data that lets a wave skip what would finish an access may also turn this one off."""
        symbols, gathered = 0, self.execution.machine.gathered
        for mask in part.access.footprint.lanes:
            symbols |= mask.symbols | (gathered if mask.symbols & gathered else 0)
        was_too_young = phases.too_young & conflict.earlier.bit != 0
        queue = conflict.earlier.access.instruction.use.queue
        return any(
            (skip.has_wait and part.access not in skip.accesses) or (was_too_young and queue in skip.queues)
            for skip in self.execution.skips
            if skip.tested & symbols
        )

    def _may_never_meet(self, earlier: Part, later: Part, ways: int) -> bool:
        """Whether it may be that no data and no inputs give both their lanes."""
        if any(self._conditions.may_be_impossible(each.access.footprint) for each in (earlier, later)):
            return True
        return self._inputs.may_be_lacking(earlier, later, ways)

    def find_conflicts(self, waives: Waives) -> None:
        """The doubtful ones come last, lest their repairs should hide a certain one."""
        kinds = {event.kind for node in self.execution.nodes if node.has_run for event in node.events[:1]}
        has_guesses = events.GUESSES in kinds or events.REJOINS in kinds or not self.launch.is_sized
        has_guesses = (has_guesses or self._gives_up) and self._is_complete
        if has_guesses:
            possible = self._solved(False, waives, {})
            if self.needs_exact_run or not (possible.races or possible.late or possible.own):
                return
        certain = self.phases = self._solved(True, waives, {})
        self.waits = certain.missing_waits()
        # A barrier's need shows late, but its repair may serve later barriers, and the wave's own accesses.
        self._assume_repaired(_first_barriers(self.waits), waives)
        self._assume_repaired([each for each in self.waits if each.is_at_barrier], waives)
        for conflict in self.waits:
            earlier, later = conflict.earlier, conflict.later
            conflict.is_certain = not (
                any(self._may_be_off(each, conflict, certain) for each in (earlier, later))
                or self._may_never_meet(earlier, later, OWN_WAVE | OTHER_WAVE)
            )
        self._add_races(certain, {}, True)
        is_reusable = has_guesses and not self.waits
        reads = [
            part for race in self.races for part in (race.earlier, race.later) if part.roles == uses.READS
        ]
        prefetches = Prefetches(self.code.function, self.execution.schedule) if reads else None
        if prefetches is not None and any(prefetches.reads_ahead(each.access.instruction) for each in reads):
            self._prefetches = prefetches
            certain, self.harmless, self.races, is_reusable = (
                self._solved(True, waives, {}),
                self.races,
                [],
                False,
            )
            self._add_races(certain, {}, True)
            self.harmless = [
                each for each in self.harmless if not certain.races.get(each.later, 0) & each.earlier.bit
            ]
        if has_guesses or (self.overlaps.has_doubts and self._is_complete):
            if not is_reusable:
                possible = self._solved(False, waives, self._repairs(self.waits, waives))
            places = {
                each.place.site
                for each in self.waits
                if each.place is not None
                and waives(missing_wait_rule(each.earlier, each.is_at_barrier), each.place.site)
            }
            self.waits += [
                each for each in possible.missing_waits() if each.place and each.place.site not in places
            ]
            self._add_races(possible, certain.races, False)

    def _add_races(self, phases: Phases, known: "dict[Part, int]", is_certain: bool) -> None:
        """One for each pair of instructions, in the order in which the later ones first run."""
        races = {
            (each.earlier.access.instruction, each.later.access.instruction): each for each in self.races
        }
        for later in sorted(phases.races, key=lambda part: part.access.number):
            for earlier in self.overlaps.parts_in(phases.races[later] & ~known.get(later, 0)):
                pair = (earlier.access.instruction, later.access.instruction)
                if pair not in races or (is_certain and not races[pair].is_certain):
                    is_real = is_certain and not self._may_never_meet(earlier, later, OTHER_WAVE)
                    if is_real or pair not in races:
                        races[pair] = Conflict(earlier, later, None, is_real)
        self.races = list(races.values())
