"""The record of a work-group's run: its graph, its accesses, and what it has cost. `search` makes it."""

from itertools import pairwise
from typing import Final

from wavefence.checkers.lds import events
from wavefence.checkers.lds.assumed import Assumer
from wavefence.checkers.lds.bounds_checks import LargeLaunch
from wavefence.checkers.lds.events import Access, Event, Node
from wavefence.checkers.lds.footprints import Footprint, Footprints
from wavefence.checkers.lds.launch import EXEC_KEY
from wavefence.checkers.lds.loops import Induction
from wavefence.checkers.lds.machine import Machine
from wavefence.checkers.lds.precision import EXACT, HASTY
from wavefence.checkers.lds.register_file import Value, register_of
from wavefence.checkers.lds.state import Cohort, State
from wavefence.checkers.lds.steps import Jump, Liveness, Point, Schedule
from wavefence.checkers.lds.synchronisation import Synchroniser
from wavefence.values.constraints import Facts

_ALLOWANCE: Final = 240_000  # steps that a function may take
_NESTED_ALLOWANCE: Final = 36_000  # if it has nested loops, which settle soon or not at all
_MOST_GROWTH: Final = 50  # and so many more for each of its own
_INEXACT_SHARE: Final = 2
_BRIEF_ALLOWANCE: Final = 4_000
_BRIEF_GROWTH: Final = 4
_SHORT_RUN: Final = 3_000
_NO_DATA: Final[list[Value]] = []


class TooComplexError(Exception):
    """The paths of a function are too many to follow."""


class Skip:
    """A branch on data that lets some waves leave out waits, or operations that take places on counters."""

    def __init__(self, tested: int, inside: list[Event]) -> None:
        self.tested = tested  # the symbols of its condition
        self.accesses = {each for each in inside if isinstance(each, Access)}
        self.has_wait = False
        self.queues: set[int] = set()
        for each in inside:
            if each.point is not None:
                self.has_wait |= bool(each.point.use.counts)
                self.queues.update(each.point.use.queues)


class Execution:
    def __init__(
        self, schedule: Schedule, machine: Machine, footprints: Footprints, precision: int, is_brief: bool
    ) -> None:
        """A brief run has a small budget, with which it goes through the steps only a few times."""
        self.schedule = schedule
        self.machine = machine
        self.nodes: list[Node] = []
        self.accesses: list[Access] = []
        self.synchroniser = Synchroniser(machine)
        self.assumer = Assumer(machine)
        self.induction = Induction(machine, precision)
        self.splitting: set[Jump] = set()  # the branches at which waves may part
        self.unfollowed: list[Jump] = []  # those at which any waves may, with a barrier before they meet
        # The flat accesses whose pointers came through memory or were lost, and so may lead to LDS.
        self.untraced: dict[Point, None] = {}
        self.skips: list[Skip] = []
        self.ends: list[Node] = []
        # For an edge that a test of unknowns chooses: what is known on each way that takes it.
        self.conditions: dict[tuple[Node, Node], list[Facts]] = {}
        self._footprints = footprints
        self._large_launch = LargeLaunch(machine)
        self._accesses: dict[tuple[Point, Footprint, tuple[Value, ...]], Access] = {}
        self._counting: dict[tuple[Point, int], Event] = {}
        self._latest: list[Event | None] = [None] * len(schedule.steps)  # most steps do the same each time
        latches = sorted(schedule.loops)
        is_nested = any(schedule.loops[outer].holds(inner) for inner, outer in pairwise(latches))
        self._budget = (_NESTED_ALLOWANCE if is_nested else _ALLOWANCE) + _MOST_GROWTH * len(schedule.steps)
        self._brief_budget = _BRIEF_ALLOWANCE + _BRIEF_GROWTH * len(schedule.steps)
        if is_brief:
            self._budget = self._brief_budget
        elif precision != EXACT:
            self._budget //= _INEXACT_SHARE
        self._spent = 0

    @property
    def is_short(self) -> bool:
        return self._spent + self.machine.terms.work < _SHORT_RUN

    def release(self) -> None:
        for node in self.nodes:
            node.successors, node.events = [], []
        self._footprints.release()

    def add_node(self, state: State, parent: Node | None) -> Node:
        node = Node(len(self.nodes), state, parent)
        self.nodes.append(node)
        if parent is not None:
            node.trip = parent.trip
            parent.link(node)
        return node

    def spend(self, steps: int) -> None:
        self._spent += steps
        spent = self._spent + self.machine.terms.work
        self.induction.is_hurried = 2 * spent > self._budget and self.induction.precision != HASTY
        if spent > self._budget:
            raise TooComplexError

    def lose_track_at(self, jump: Jump) -> None:
        """The function is undecided now, so what follows gets only a brief run's budget."""
        self.unfollowed.append(jump)
        self._budget = min(self._budget, self._spent + self.machine.terms.work + self._brief_budget)

    def counting(self, point: Point, place: int, waves: int) -> Event:
        event = self._latest[place]
        if event is None or event.waves != waves or event.kind != events.COUNTS:
            event = self._counting.setdefault((point, waves), Event(events.COUNTS, waves, point))
            self._latest[place] = event
        return event

    def _footprint(self, point: Point, state: State, waves: int) -> Footprint | None:
        machine, extent = self.machine, point.use.range
        if extent is None:
            return None
        address = machine.evaluate(extent.address, state)
        if extent.tile:
            fields = [machine.evaluate(each, state) for each in extent.tile]
            if fields[-1].symbols and not fields[-1].symbols & ~machine.initial.given_symbols():
                fields[-1] = machine.same(machine.terms.constant(1))  # nothing in the code switches it off
            return self._footprints.of_tile(address, fields, waves)
        if extent.unmasked is not None and address.symbols:
            # An unknown base in m0 is taken to be an address, so that it cancels against the same in a VGPR.
            whole = machine.evaluate(extent.unmasked, state)
            if all(self._footprints.is_past_free_base(each) for each in whole.terms):
                address = whole
        if extent.aperture is not None:
            terms, symbols = machine.terms, machine.evaluate(extent.aperture, state).symbols
            if not symbols & machine.initial.aperture.symbols:
                if symbols & (terms.unstable | terms.imprecise) & ~terms.counters:
                    self.untraced[point] = None
                return None
        low = machine.raw(EXEC_KEY, state)
        high = machine.raw(EXEC_KEY + 1, state) if machine.halves > 1 else machine.zero
        lanes = (
            low,
            high,
            self._large_launch.lanes_on(low, 0, state),
            self._large_launch.lanes_on(high, 1, state),
        )
        return self._footprints.of_lanes(address, lanes, extent.width, waves)

    def access(
        self, point: Point, place: int, state: State, waves: int, node: Node, recent: dict[int, Footprint]
    ) -> Event:
        """`recent` has the footprints since an address or EXEC last changed, by register and width."""
        footprint = recent.get(point.use.footprint_key) if point.use.footprint_key else None
        if footprint is None:
            footprint = self._footprint(point, state, waves)
            if footprint is None:
                return self.counting(point, place, waves)
            recent[point.use.footprint_key] = footprint
        latest = self._latest[place]
        if isinstance(latest, Access) and latest.footprint is footprint and not point.formulas:
            return latest
        data = [self.machine.evaluate(each, state) for each in point.formulas] if point.formulas else _NO_DATA
        key = (point, footprint, tuple(data))
        access = self._accesses.get(key)
        if access is None:
            access = self._accesses[key] = Access(point, footprint, node)
            access.number, access.data = len(self.accesses), data
            self.accesses.append(access)
        self._latest[place] = access
        return access

    def trim(self, state: State) -> Liveness:
        """Drop what no wave will use, so that more states are alike."""
        live, cohorts = self.schedule.live, state.cohorts
        union = self._live_at(cohorts)
        registers, machine = state.registers, self.machine
        registers.keep(union)
        is_whole = len(cohorts) == 1 and cohorts[0][1] == machine.launch.all_waves
        for key in [] if is_whole else registers.keys_by_wave():
            value, users = machine.raw(key, state), 0
            for place, waves in cohorts:
                if live[place].has(register_of(key)):
                    users |= waves
            first = machine.same(value.terms[(users & -users).bit_length() - 1])
            registers.set(key, machine.blend(users, value, first))
        state.count_symbols()
        return union

    def _live_at(self, cohorts: tuple[Cohort, ...]) -> Liveness:
        if len(cohorts) == 1:
            return self.schedule.live[cohorts[0][0]]
        units = addressing = 0
        for place, _ in cohorts:
            units |= self.schedule.live[place].units
            addressing |= self.schedule.live[place].addressing
        return Liveness(units, addressing)
