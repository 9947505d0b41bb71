"""When to stop running a loop trip by trip.

A loop runs exactly until its addresses come round again. Then its counters become multiples of one symbol,
and if another period leads back to that state, one period on, then by induction so do all the later ones.
If not, the state is made vaguer until it does.
"""

from typing import Final

from wavefence.checkers.lds.events import Access, Node
from wavefence.checkers.lds.footprints import Placed
from wavefence.checkers.lds.machine import Machine
from wavefence.checkers.lds.precision import COARSE, HASTY
from wavefence.checkers.lds.state import State
from wavefence.checkers.lds.steps import Liveness, Loop, Point
from wavefence.checkers.lds.widening import Summary

_LONGEST_PERIOD: Final = 16
_LONGEST_COARSE_RUN: Final = 3  # trips after the first, which are enough to tell a period of two
_LONGEST_EXACT_RUN: Final = 20_000  # steps of one loop
_MOST_PASSES: Final = 4 * _LONGEST_PERIOD  # of the latch, by any waves, for which a summary is waited for


class Trip:
    """One arrival at a loop's latch."""

    def __init__(self, previous: "Trip | None", state: State, last: Node) -> None:
        self.previous = previous
        self.state = state
        self.last = last  # the node that led here
        self.node = last  # the one that starts here
        self.number: int = 1 if previous is None else previous.number + 1
        self.cost: int = 0 if previous is None else previous.cost
        self.summary: Summary | None = None
        self.period = 1
        self.was_left = False  # whether some path from here leaves the loop before the next arrival
        self._placed: dict[Point, set[Placed]] | None = None
        self.nodes: list[Node] = []  # since the previous arrival
        node: Node | None = last
        while previous is not None and node is not None and node is not previous.last:
            self.nodes.append(node)
            self.cost += node.cost
            node = node.parent

    def is_like(self, other: "Trip") -> bool:
        return self.state.cohorts == other.state.cohorts and self.state.barriers == other.state.barriers

    def _footprints(self) -> dict[Point, set[Placed]]:
        if self._placed is not None:
            return self._placed
        found: dict[Point, set[Placed]] = {}
        self._placed = found
        for node in self.nodes:
            for event in node.events:
                for access in [event] if isinstance(event, Access) else event.region:
                    placed = access.footprint.placed(access.waves, 0, False)
                    found.setdefault(access.instruction, set()).add(placed)
        return found

    def repeats(self, other: "Trip") -> bool:
        """Whether the accesses on both trips' paths had the same bytes. This only suggests a period."""
        mine, theirs = self._footprints(), other._footprints()
        common = mine.keys() & theirs.keys()
        return bool(common or not (mine or theirs)) and all(mine[each] == theirs[each] for each in common)


def _may_leave(trips: list[Trip], loop: Loop) -> bool:
    jumps = [node.guessed for trip in trips for node in trip.nodes if node.guessed is not None]
    return any(len({loop.holds(target) for target in jump.targets}) > 1 for jump in jumps)


class Induction:
    def __init__(self, machine: Machine, precision: int) -> None:
        self._machine = machine
        self.is_hurried = False  # whether no loop gets more exact trips than it must
        self.precision = precision

    def settled_by(self, trip: Trip, loop: Loop, live: Liveness) -> Node | None:
        """The earlier node that stands for this trip too. Otherwise the trip may get a summary."""
        recent: list[Trip] = []
        earlier = trip.previous
        while earlier is not None and len(recent) < _MOST_PASSES:
            recent.append(earlier)
            earlier = None if earlier.summary is not None else earlier.previous
        alike = [each for each in recent if each.is_like(trip)]
        if not alike:
            return None
        summary = recent[-1].summary
        if summary is not None:
            is_due = alike[-1] is recent[-1] and len(alike) == recent[-1].period
            return self._go_on_from(recent[-1], summary, trip) if is_due else None
        is_counted = not _may_leave([trip] + recent[: recent.index(alike[0])], loop)
        can_go_on = trip.cost < _LONGEST_EXACT_RUN and not self.is_hurried
        if self.precision == HASTY and (loop.only_reads or not is_counted):
            can_go_on = False
        is_long = len(alike) > (_LONGEST_COARSE_RUN if self.precision == COARSE else _LONGEST_PERIOD)
        # Compilers lead a `break` to a second branch on a flag, and neither then looks like an open exit.
        has_break = is_long and alike[1].was_left
        period = 0 if is_counted and can_go_on and not has_break else self._period(trip, alike, live)
        if period or not can_go_on or (not is_counted and is_long):
            trip.period = period or 1
            trip.summary = Summary(self._machine, alike[trip.period - 1].state)
            trip.summary.extrapolate(trip.state, is_counted)
            if len(trip.state.cohorts) > 1 or any(
                each and len(each.terms) > 1 and each.symbols for each in trip.summary.state.registers.values
            ):
                trip.summary.pin_counter()
            trip.state = trip.summary.state
        return None

    def _period(self, trip: Trip, alike: list[Trip], live: Liveness) -> int:
        """A guess, which the induction then tests. 0 if there is none yet."""
        registers = trip.state.registers
        for distance, earlier in enumerate(alike[:_LONGEST_PERIOD], 1):
            if all(registers.get(key) is earlier.state.registers.get(key) for key in live.addressing_keys()):
                return distance
        for distance, earlier in enumerate(alike[:_LONGEST_PERIOD], 1):
            # A counter that is shifted right gives a run of equal trips before it moves on.
            if (
                earlier.previous is not None
                and len(alike) > distance + (0 if self.precision == COARSE else distance + 2)
                and earlier.repeats(trip)
                and alike[distance].repeats(alike[0])
            ):
                return distance
        return 0

    def _go_on_from(self, start: Trip, summary: Summary, trip: Trip) -> Node | None:
        if summary.covers(trip.state):
            return start.node
        trip.summary, trip.period = summary.widened(trip.state), start.period
        trip.state = trip.summary.state
        return None
