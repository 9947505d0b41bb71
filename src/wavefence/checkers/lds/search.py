"""Runs all waves of a work-group on symbolic values, and builds the graph of what they may do.

The waves that are at one place run together, and those that lag behind go first. One order of the waves is
enough, since which accesses a barrier keeps apart does not depend on it.
"""

from heapq import heappop, heappush
from typing import Final

from wavefence.checkers.lds import events, uses
from wavefence.checkers.lds.branching import Decision
from wavefence.checkers.lds.events import Access, Event, Node
from wavefence.checkers.lds.execution import Execution, Skip, TooComplexError
from wavefence.checkers.lds.footprints import Footprint
from wavefence.checkers.lds.launch import EXEC_KEY
from wavefence.checkers.lds.loops import Trip
from wavefence.checkers.lds.precision import HASTY
from wavefence.checkers.lds.register_file import RegisterFile, Slots, Value
from wavefence.checkers.lds.state import Snapshot, State
from wavefence.checkers.lds.steps import Assignment, Assumed, Jump, Liveness, Loop, Point, Step
from wavefence.checkers.lds.widening import Summary
from wavefence.isa import arithmetic as op
from wavefence.isa.arithmetic import Formula, keys_in
from wavefence.isa.registers import VECTOR_UNITS

_MOST_ALIKE: Final = 3  # states at one place that differ in nothing that feeds an address
_MOST_STATES: Final = 24  # at one place, in one trip of the loops around it
_DEEPEST_DIVERGENCE: Final = 48

Trips = dict[int, Trip]  # the latest of each loop that some wave is in, by its latch. Never changed
_NO_TRIPS: Final[Trips] = {}


def _is_led(latch: int, trips: Trips, loops: dict[int, Loop]) -> bool:
    """Whether other waves are going round a loop of their own, whose induction then serves both."""
    previous = trips[latch].previous
    for other, trip in trips.items():
        if other < loops[latch].head and (previous is None or trip.last.index > previous.last.index):
            return True
    return False


class _Merger:
    """Counts the states at one place, and stands for all those past a limit."""

    def __init__(self) -> None:
        self.count = 0
        self.summary: Summary | None = None
        self.node: Node | None = None
        self.by_addresses: dict[tuple[Value | None, ...], _Merger] = {}  # of those that are alike in these


class _Search:
    """Runs some waves until all are at one place. With -1 for that, they run to their ends."""

    def __init__(self, execution: Execution, waves: int, until: int, depth: int) -> None:
        self._execution = execution
        self._schedule = execution.schedule
        self._machine = execution.machine
        self._waves = waves
        self._until = until
        self._depth = depth
        self._queue: list[tuple[int, int]] = []
        self._trips: dict[Node, Trips] = {}
        self._known: dict[Snapshot, Node] = {}
        self._mergers: dict[tuple[object, ...], _Merger] = {}
        self.arrivals: list[Node] = []

    def run(self) -> None:
        while self._queue:
            node = self._execution.nodes[heappop(self._queue)[1]]
            node.has_run = True
            self._run_node(node, node.state.copy(), self._trips.pop(node))

    def _add(self, state: State, parent: Node | None, trips: Trips) -> Node:
        node = self._execution.add_node(state, parent)
        self._trips[node] = trips
        heappush(self._queue, (state.cohorts[0][0] if state.cohorts else 0, node.index))
        return node

    def go_on(self, parent: Node | None, state: State, trips: Trips, places: list[int] | None = None) -> Node:
        """`places` are those to which waves have just gone. Returns the node that follows."""
        joins = [place for place in places or [] if place in self._schedule.joins]
        if parent is None or not joins or not all(place in self._schedule.live for place, _ in state.cohorts):
            return self._add(state, parent, trips)
        if self._execution.induction.precision == HASTY and any(
            place in self._schedule.loops for place in joins
        ):
            state.forget_facts()
        live = self._execution.trim(state)
        self._execution.spend(state.registers.count() + 4 * len(state.facts))
        key = Snapshot(state)
        node = self._known.get(key)
        if node is None or state.forgotten & ~node.state.forgotten:
            node = self._known[key] = self._enter(parent, state, trips, min(joins), live)
        parent.link(node)
        return node

    def _enter(self, parent: Node, state: State, trips: Trips, place: int, live: Liveness) -> Node:
        loops = self._schedule.loops
        trips = {
            at: trip for at, trip in trips.items() if any(loops[at].holds(each) for each, _ in state.cohorts)
        }
        trip: Trip | None = None
        if place in loops and place != self._until:
            trip = trips[place] = Trip(trips.get(place), state, parent)
            earlier = (
                None
                if _is_led(place, trips, loops)
                else self._execution.induction.settled_by(trip, loops[place], live)
            )
            if earlier is not None:
                return earlier
        if trip is not None and trip.summary is not None:
            node = self._add(trip.state, parent, trips)
        else:
            node = self._merged(parent, state, trips, live)
        if trip is not None:
            trip.node = node
        if node.parent is parent:
            node.trip = trips[min(trips)].number + 1 if trips else 0
        return node

    def _merged(self, parent: Node, state: State, trips: Trips, live: Liveness) -> Node:
        place = (state.cohorts, state.barriers, tuple([(at, trip.number) for at, trip in trips.items()]))
        addresses = tuple([state.registers.get(key) for key in live.addressing_keys()])
        is_hurried = self._execution.induction.is_hurried or self._execution.induction.precision == HASTY
        overall = self._mergers.get(place)
        if overall is None:
            overall = self._mergers[place] = _Merger()
        merger = overall.by_addresses.get(addresses)
        if merger is None:
            merger = overall.by_addresses[addresses] = _Merger()
        if not merger.count:
            overall.count += 1
            merger = overall if overall.count > (2 if is_hurried else _MOST_STATES) else merger
        merger.count += 1
        if merger.count < (1 if is_hurried else _MOST_ALIKE):
            return self._add(state, parent, trips)
        if merger.summary is None or merger.node is None:
            merger.summary, merger.node = Summary(self._machine, state), self._add(state, parent, trips)
        elif not merger.summary.covers(state):
            merger.summary = merger.summary.widened(state)
            if merger.node.has_run:
                merger.node = self._add(merger.summary.state, parent, trips)
            merger.node.state = merger.summary.state
        else:
            merger.summary.note_forgotten(state)
        return merger.node

    def _next_cohort(self, state: State) -> tuple[int, int]:
        steps = self._schedule.steps
        for place, there in state.cohorts:
            waves = there & self._waves if place != self._until else 0
            step = steps[place] if waves and place < len(steps) else None
            if isinstance(step, Point) and step.roles & uses.AWAITS:
                waves = self._execution.synchroniser.free_to_pass(step, state, waves)
            if waves:
                return place, waves
        return -1, 0

    def _run_node(self, node: Node, state: State, trips: Trips) -> None:
        execution, steps = self._execution, self._schedule.steps
        start, waves = self._next_cohort(state)
        if not waves:
            if state.cohorts and self._until < 0:
                execution.synchroniser.note_deadlock(node, steps[state.cohorts[0][0]], state.cohorts[0][1])
            self.arrivals.append(node)
            return
        if start == len(steps):
            execution.synchroniser.end(node, state, waves)
            self.go_on(node, state, trips)
            return
        place = self._run_steps(node, state, start, waves)
        node.cost = place - start + 1
        while not node.events and len(state.cohorts) == 1 and (onward := self._only_way(steps[place])) >= 0:
            start, place = onward, self._run_steps(node, state, onward, waves)
            node.cost += place - start + 1
        node.block = steps[start].block
        execution.spend(node.cost + 4)
        state.move(waves, place)
        step = steps[place]
        if isinstance(step, Jump):
            self._branch(node, step, state, waves, trips)
        elif isinstance(step, Assignment):
            self._split_select(node, step, state, waves, trips)
        else:
            self.go_on(node, state, trips)

    def _only_way(self, step: Step) -> int:
        """The target of a plain jump that the current node can run through, or -1."""
        if not isinstance(step, Jump) or len(step.targets) > 1 or step.leaves_loop:
            return -1
        target = step.targets[0]
        return -1 if target in self._schedule.joins or target in (self._until, self._schedule.end) else target

    def _run_steps(self, node: Node, state: State, place: int, waves: int) -> int:
        """Return the place of the step that the waves cannot simply pass."""
        execution, steps = self._execution, self._schedule.steps
        recent: dict[int, Footprint] = {}
        while True:
            step = steps[place]
            if isinstance(step, Point):
                if step.roles & uses.ACCESSES:
                    node.events.append(execution.access(step, place, state, waves, node, recent))
                elif not step.roles & uses.USES_BARRIER:
                    node.events.append(execution.counting(step, place, waves))
                elif not execution.synchroniser.step(node, step, state, waves):
                    return place
            elif isinstance(step, Assignment):
                formulas = self._decided(step, state, waves) if step.feeds_address else step.formulas
                if formulas is None:
                    return place
                self._machine.assign(step, formulas, place, state, waves)
                if step.feeds_address or step.sets_exec:
                    recent.clear()
            elif isinstance(step, Assumed):
                execution.assumer.apply(step, state, waves)
                recent.clear()
            else:
                return place
            place += 1

    def _selection(self, step: Assignment, state: State, waves: int) -> Decision | None:
        """A choice between known addresses on an unknown scalar condition is a branch in all but name."""
        formula = step.formulas[0]
        if formula.operation != op.SELECT:
            return None
        condition, chosen, other = [self._machine.evaluate(each, state) for each in formula.operands]
        if not condition.symbols or chosen.symbols or other.symbols or chosen is other:
            return None
        return Decision(self._machine.terms, condition, waves, state.facts)

    def _decided(self, step: Assignment, state: State, waves: int) -> list[Formula] | None:
        decision = self._selection(step, state, waves)
        if decision is None or op.units_of(step.keys[0]) & VECTOR_UNITS:
            return step.formulas
        if waves in (decision.holds, decision.fails):
            side = 1 if decision.holds else 2
            return [each.operands[side] if each.operation == op.SELECT else each for each in step.formulas]
        return None if decision.is_uniform and not decision.holds | decision.fails else step.formulas

    def _split_select(self, node: Node, step: Assignment, state: State, waves: int, trips: Trips) -> None:
        decision = self._selection(step, state, waves)
        place = next(each for each, there in state.cohorts if there & waves)
        for outcome in decision.outcomes() if decision else []:
            after = state.copy()
            after.facts = outcome.facts
            side = 1 if outcome.taken else 2
            chosen = [each.operands[side] if each.operation == op.SELECT else each for each in step.formulas]
            self._machine.assign(step, chosen, place, after, waves)
            after.move(waves, place + 1)
            is_guess = decision is not None and (decision.is_imprecise(state) or decision.is_related(outcome))
            origin = self._guess(node, after) if is_guess else node
            edge = (origin, self.go_on(origin, after, trips))
            self._execution.conditions.setdefault(edge, []).append(outcome.facts)

    def _guess(self, node: Node, state: State) -> Node:
        guess = self._execution.add_node(state, node)
        guess.events.append(Event(events.GUESSES, 0))
        guess.is_doubtful = guess.has_run = True
        return guess

    def _take(self, node: Node, jump: Jump, state: State, waves: int, taken: int, trips: Trips) -> Node:
        moves = [(taken, jump.targets[0]), (waves & ~taken, jump.targets[-1])]
        moves = [each for each in moves if each[0]]
        for group, target in moves:
            state.move(group, target)
        for latch, trip in trips.items() if jump.leaves_loop else _NO_TRIPS.items():
            trip.was_left |= not any(self._schedule.loops[latch].holds(each) for each, _ in state.cohorts)
        return self.go_on(node, state, trips, [target for _, target in moves])

    def _branch(self, node: Node, jump: Jump, state: State, waves: int, trips: Trips) -> None:
        if jump.condition is None:
            node.guessed = jump if len(jump.targets) > 1 else None
            for target in jump.targets:
                after = state.copy()
                after.move(waves, target)
                self.go_on(self._guess(node, after) if node.guessed else node, after, trips, [target])
            return
        condition = self._machine.evaluate(jump.condition, state)
        decision = Decision(self._machine.terms, condition, waves, state.facts)
        if waves not in (decision.holds, decision.fails) and (
            decision.holds | decision.fails or not decision.is_uniform
        ):
            self._execution.splitting.add(jump)
        node.guessed = jump if condition.symbols else None
        if not decision.open:
            self._take(node, jump, state, waves, decision.holds, trips)
            return
        # Waves that leave early take no part in what follows, so it is enough to try all and none of them.
        shifts_phases = jump.guards_barrier and self._schedule.end not in jump.targets
        outcomes = decision.outcomes() if decision.is_uniform or shifts_phases else []
        is_lost = decision.is_imprecise(state)
        for outcome in outcomes:
            after, origin = state.copy(), node
            after.facts = outcome.facts
            if is_lost or (not jump.leaves_loop and decision.is_related(outcome)):
                origin = self._guess(node, after)
                origin.is_astray |= is_lost and jump.guards_barrier and len(state.cohorts) > 1
            edge = (origin, self._take(origin, jump, after, waves, outcome.taken, trips))
            self._execution.conditions.setdefault(edge, []).append(outcome.facts)
        if not outcomes:
            state.move(decision.holds, jump.targets[0])
            state.move(decision.fails, jump.targets[1])
            self._diverge(node, jump, state, waves & ~decision.holds & ~decision.fails, trips)

    def _diverge(self, node: Node, jump: Jump, state: State, waves: int, trips: Trips) -> None:
        """Each wave may go either way. With no barrier ahead, running both arms in turn covers that."""
        execution = self._execution
        if jump.guards_barrier and self._schedule.end not in jump.targets and waves & waves - 1:
            execution.lose_track_at(jump)
            node = self._guess(node, state)
        if jump.guards_barrier or jump.rejoin == self._until:
            for taken in (waves, 0):
                self._take(node, jump, state.copy(), waves, taken, trips)
            return
        if self._depth > _DEEPEST_DIVERGENCE:
            raise TooComplexError
        first = len(execution.nodes)
        arms = _Search(execution, waves, jump.rejoin, self._depth + 1)
        for taken in (waves, 0):
            arms._take(node, jump, state.copy(), waves, taken, {})
        arms.run()
        if arms.arrivals:
            inside = [each for inner in execution.nodes[first:] for each in inner.events]
            region = [each for each in inside if isinstance(each, Access)]
            if jump.condition is not None and inside:
                execution.skips.append(Skip(self._machine.evaluate(jump.condition, state).symbols, inside))
            self._rejoin(arms.arrivals, list(dict.fromkeys(region)), waves, jump.rejoin, trips, node)

    def _rejoin(
        self, arrivals: list[Node], region: list[Access], waves: int, place: int, trips: Trips, fork: Node
    ) -> None:
        execution = self._execution
        summary = Summary(self._machine, arrivals[0].state)
        for arrival in arrivals:
            if all(each in self._schedule.live for each, _ in arrival.state.cohorts):
                execution.trim(arrival.state)
            if arrival is not arrivals[0]:
                summary = summary.widened(arrival.state, is_divergent=True)
        node = execution.add_node(summary.state, arrivals[-1])
        node.events.append(Event(events.REJOINS, waves))
        node.events[0].region, node.has_run = region, True
        node.trip, node.is_doubtful = fork.trip, fork.is_doubtful
        for arrival in arrivals:
            arrival.link(node)
        self.go_on(node, summary.state.copy(), trips, [place])


def run_waves(execution: Execution) -> None:
    """From the launch to the end of every wave. Raises `TooComplexError` if that takes too many steps."""
    machine = execution.machine
    keys = {*keys_in(execution.schedule.live[0].units), *range(EXEC_KEY, EXEC_KEY + machine.halves)}
    registers = RegisterFile(Slots(), [])
    for key in sorted(keys):
        registers.set(key, machine.value(machine.initial.of(key)))
    state = State(registers, {}, ((0, machine.launch.all_waves),), ())
    state.count_symbols()
    search = _Search(execution, machine.launch.all_waves, -1, 0)
    search.go_on(None, state, {})
    search.run()
    execution.ends = search.arrivals
