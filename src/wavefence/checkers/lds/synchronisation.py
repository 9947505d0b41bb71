"""Runs the barrier instructions, and notes those that are misused."""

from typing import Final

from wavefence.checkers.finding import Rule
from wavefence.checkers.lds import events, rules, uses
from wavefence.checkers.lds.barriers import (
    NAMED_BARRIERS,
    WORKGROUP,
    Barrier,
    barrier_at,
    completed,
    is_complete,
    joined_by,
    with_barrier,
    with_listeners,
)
from wavefence.checkers.lds.branching import waves_by_term
from wavefence.checkers.lds.events import Event, Node
from wavefence.checkers.lds.machine import Machine
from wavefence.checkers.lds.state import State, waves_in
from wavefence.checkers.lds.steps import Point, Step
from wavefence.isa import arithmetic as op
from wavefence.isa.constants import signed

_NO_BARRIER: Final = -1  # the null barrier, or that of a cluster or of the trap handler
_MEMBERS_SHIFT: Final = 16  # in m0


class Misuse:
    def __init__(self, rule: Rule, step: Step, message: str, node: Node) -> None:
        self.rule = rule
        self.step = step
        self.message = message
        self.is_certain = not node.is_doubtful


class Synchroniser:
    def __init__(self, machine: Machine) -> None:
        self._machine = machine
        # A lone wave's barriers do nothing, and a called function's may have their partners outside it.
        self._checks_pairs = machine.launch.waves > 1 and machine.launch.has_ids
        self.misuses: list[Misuse] = []
        self.unknown: list[Point] = []  # the barriers whose numbers or members are not known
        self._signallers: dict[int, int] = {}  # by the number of a named barrier

    def _numbers(self, point: Point, state: State, waves: int) -> dict[int, int]:
        """The waves that mean each barrier."""
        if not point.formulas:
            return {WORKGROUP: waves}
        numbers: dict[int, int] = {}
        is_immediate = point.formulas[0].operation == op.CONSTANT
        for term, group in waves_by_term(self._machine.evaluate(point.formulas[0], state), waves).items():
            given = signed(term.offset, 16) if is_immediate else term.offset & 31
            number = WORKGROUP if given == -1 else given if 0 < given <= NAMED_BARRIERS else _NO_BARRIER
            if term.kind != op.CONSTANT:
                self.unknown.append(point)
                number = _NO_BARRIER
            numbers[number] = numbers.get(number, 0) | group
        return numbers

    def _awaited(self, point: Point, state: State, waves: int) -> dict[int, int]:
        """A wait for any named barrier is one for that which the wave has joined."""
        (number,) = self._numbers(point, state, waves)
        if number <= WORKGROUP:
            return {number: waves}
        numbers: dict[int, int] = {}
        for wave in waves_in(waves):
            joined = joined_by(state.barriers, 1 << wave) or _NO_BARRIER
            numbers[joined] = numbers.get(joined, 0) | 1 << wave
        return numbers

    def free_to_pass(self, point: Point, state: State, waves: int) -> int:
        """A wave that waits without having signalled is reported, and then let through."""
        free = 0
        for number, group in self._awaited(point, state, waves).items():
            if number == _NO_BARRIER:
                free |= group
            else:
                barrier = barrier_at(state.barriers, number)
                free |= group & (~barrier.signalled if number == WORKGROUP else barrier.released)
        return free

    def _misuse(self, rule: Rule, step: Step, message: str, node: Node) -> None:
        if self._checks_pairs:
            self.misuses.append(Misuse(rule, step, message, node))

    def step(self, node: Node, point: Point, state: State, waves: int) -> bool:
        """False if some of the waves must wait."""
        if point.roles & uses.AWAITS:
            if self.free_to_pass(point, state, waves) != waves:
                return False
            for number, group in self._awaited(point, state, waves).items():
                if number != _NO_BARRIER:
                    self._pass(node, point, state, number, group)
        elif point.roles & uses.LEAVES:
            for wave in waves_in(waves):
                self._leave(node, state, 1 << wave)
        else:
            for number, group in self._numbers(point, state, waves).items():
                if point.roles & uses.JOINS:
                    state.barriers = with_listeners(state.barriers, max(number, 0), group)
                elif number != _NO_BARRIER:
                    self._signal(node, point, state, number, group)
        return True

    def _pass(self, node: Node, point: Point, state: State, number: int, waves: int) -> None:
        members, listeners, signalled, released = barrier_at(state.barriers, number)
        if waves & ~released:
            wave = waves_in(waves & ~released)[0]
            self._misuse(
                rules.UNPAIRED, point, f"wave {wave} waits for a barrier that it has not signalled", node
            )
        node.events.append(Event(events.PASSES, waves & released, point, number))
        state.barriers = with_barrier(
            state.barriers, number, Barrier(members, listeners, signalled, released & ~waves)
        )

    def _members(self, point: Point, state: State, waves: int) -> int:
        """Those that m0 gives, or 0."""
        if point.formulas[-1].operation == op.CONSTANT:
            return 0
        term = self._machine.evaluate(point.formulas[-1], state).in_wave(waves_in(waves)[0])
        return term.offset >> _MEMBERS_SHIFT & 0x7F if term.kind == op.CONSTANT else 0

    def _signal(self, node: Node, point: Point, state: State, number: int, waves: int) -> None:
        members, listeners, signalled, released = barrier_at(state.barriers, number)
        if number != WORKGROUP:
            members = self._members(point, state, waves) or members
        if point.roles & uses.INITIALISES:
            state.barriers = with_barrier(state.barriers, number, Barrier(members, listeners, 0, released))
            return
        if number != WORKGROUP:
            # The hardware only counts signals. With more of them than members, timing decides who meets whom.
            signallers = self._signallers[number] = self._signallers.get(number, 0) | waves
            if signallers.bit_count() > members or waves & signalled:
                self.unknown.append(point)
        elif waves & (signalled | released):
            wave = waves_in(waves & (signalled | released))[0]
            self._misuse(
                rules.UNPAIRED, point, f"wave {wave} signals the barrier again without having waited", node
            )
        node.events.append(Event(events.SIGNALS, waves, point, number))
        released &= ~waves if number == WORKGROUP else -1
        self._settle(node, state, number, Barrier(members, listeners, signalled | waves, released))

    def _leave(self, node: Node, state: State, wave: int) -> None:
        number = joined_by(state.barriers, wave)
        if number:
            members, listeners, signalled, released = barrier_at(state.barriers, number)
            self._signallers[number] = self._signallers.get(number, 0) & ~wave
            self._settle(
                node, state, number, Barrier(members - 1, listeners & ~wave, signalled, released & ~wave)
            )

    def _settle(self, node: Node, state: State, number: int, barrier: Barrier) -> None:
        if is_complete(barrier, number, state.waves):
            node.events.append(Event(events.COMPLETES, barrier.signalled, None, number))
            barrier = completed(barrier, number)
        state.barriers = with_barrier(state.barriers, number, barrier)

    def end(self, node: Node, state: State, waves: int) -> None:
        barrier = barrier_at(state.barriers, WORKGROUP)
        unpaired = waves & (barrier.signalled | barrier.released)
        signals = [
            event.point
            for each in (node.lineage() if unpaired else [])
            for event in reversed(each.events)
            if event.kind == events.SIGNALS
            and event.barrier == WORKGROUP
            and event.waves & unpaired
            and event.point
        ]
        if signals:
            message = f"wave {waves_in(unpaired)[0]} signals the barrier, and ends without waiting for it"
            self._misuse(rules.UNPAIRED, signals[0], message, node)
        node.events.append(Event(events.ENDS, waves))
        state.move(waves, None)
        self._settle(
            node, state, WORKGROUP, Barrier(0, 0, barrier.signalled & ~waves, barrier.released & ~waves)
        )

    def note_deadlock(self, node: Node, step: Step, waves: int) -> None:
        if not self.unknown:
            message = f"wave {waves_in(waves)[0]} waits for ever: the barrier does not get all its signals"
            self._misuse(rules.HANG, step, message, node)
