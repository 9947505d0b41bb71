"""For showing to people: which instructions' operations are in flight, and what a wait is for."""

from collections.abc import Callable
from typing import Final

from wavefence.checkers.waits import events
from wavefence.checkers.waits.effects import Effect, wait_model
from wavefence.checkers.waits.events import Event
from wavefence.checkers.waits.flow import FlowState, WaitFlow
from wavefence.checkers.waits.in_flight import InFlight, queue_event
from wavefence.checkers.waits.issues import IssuedOperation
from wavefence.graph.cloning import draft_of
from wavefence.ir.edit import REPLACE, Edit
from wavefence.ir.function import Block, Function
from wavefence.ir.instruction import Site
from wavefence.isa.wait_fields import NO_WAIT

_FIRST_TAG: Final = events.FIRST_SLOT_UNIT
_KEPT_MARKS: Final = events.OPERATION | events.ANY_FINISH


class Operation:
    def __init__(self, site: Site, event: Event, counter: int, number: int) -> None:
        self.site = site
        self.event = event
        self.counter = counter
        self.number = number


class Span:
    """Instructions, counted in layout order, over which an operation is in flight."""

    def __init__(self, operation: Operation, first: int, is_issued: bool) -> None:
        self.operation = operation
        self.first = first
        self.last = first
        self.is_issued = is_issued  # at `first`; if not, a branch brings it there
        self.is_retired = False  # at `last`


def _numbers_in(tags: int) -> list[int]:
    numbers: list[int] = []
    while tags:
        numbers.append(tags.bit_length() - 1)
        tags ^= 1 << numbers[-1]
    return numbers


def _oldest_first(found: list[tuple[Operation, int]]) -> list[tuple[Operation, int]]:
    """Only operations of one kind have an order on all paths. The kinds stay mixed as they were met."""
    queues: dict[Event, list[tuple[Operation, int]]] = {}
    for entry in sorted(found, key=lambda each: (each[1], -each[0].number)):
        queues.setdefault(queue_event(entry[0].event), []).append(entry)
    return [queues[queue_event(operation.event)].pop() for operation, _ in found]


class OperationFlow(WaitFlow):
    """Counts as `InFlight` does, with one more unit on each entry that says which instruction issued it.

    The code is taken as it stands: a missing wait retires nothing. Where a loop issues an operation again
    before the last one is done, the youngest stands for them all.
    """

    def __init__(self, function: Function) -> None:
        super().__init__(function, True)
        self._operations: list[Operation] = []
        self._known: dict[tuple[Site, Event], Operation] = {}
        self._just_issued: list[Operation] = []

    def initial(self, block: Block) -> FlowState:
        return FlowState(InFlight(self.model))

    def _check_required_waits(self, site: Site, effect: Effect, state: FlowState) -> None:
        """No violation is taken as repaired."""

    def _issue(self, site: Site, effect: Effect, state: FlowState) -> None:
        tagged: list[IssuedOperation] = []
        self._just_issued = []
        for issue in effect.issues:
            operation = self._known.get((site, issue.event))
            if operation is None:
                operation = Operation(site, issue.event, issue.counter, len(self._operations))
                self._known[site, issue.event] = operation
                self._operations.append(operation)
            self._just_issued.append(operation)
            units = issue.units & _KEPT_MARKS | 1 << _FIRST_TAG + operation.number
            tagged.append(IssuedOperation(issue.event, issue.counter, units))
        super()._issue(site, Effect(effect.kind, tagged), state)

    def _state_before(self, block: Block, position: int) -> FlowState:
        incoming = self.incoming[block.index]
        state = self.initial(block) if incoming is None else incoming.copy()
        self.run(block, state, 0, position)
        return state

    def in_flight(self, block: Block, position: int) -> list[tuple[Operation, int]]:
        """After `solve`: oldest first, each with how many younger ones of its kind follow on every path."""
        queues = self._state_before(block, position).counted.queues
        found: list[tuple[Operation, int]] = []
        for number in _numbers_in(queues.watched >> _FIRST_TAG):
            operation = self._operations[number]
            found.append(
                (operation, queues.age(queue_event(operation.event).index, 1 << _FIRST_TAG + number))
            )
        return _oldest_first(found[::-1])

    def spans(self) -> list[Span]:
        """After `solve`: those of all operations, in the order in which they start."""
        tracer = _SpanTracer(self._operations)
        for block in self.function.blocks:
            state = self._state_before(block, 0)
            tracer.enter(state.counted.queues.watched >> _FIRST_TAG)
            for position, site in enumerate(block.sites):
                if not self.effect(site, state).is_plain:
                    self._just_issued = []
                    self.run(block, state, position, position + 1)
                    tracer.step(state.counted.queues.watched >> _FIRST_TAG, self._just_issued)
                tracer.now += 1
        tracer.enter(0)
        return tracer.spans


class _SpanTracer:
    def __init__(self, operations: list[Operation]) -> None:
        self.spans: list[Span] = []
        self.now = 0
        self._operations = operations
        self._open: dict[int, Span] = {}
        self._tags = 0

    def _start(self, operation: Operation, is_issued: bool) -> None:
        span = self._open[operation.number] = Span(operation, self.now, is_issued)
        self.spans.append(span)

    def _end(self, number: int, last: int, is_retired: bool) -> None:
        span = self._open.pop(number)
        span.last = max(last, span.first)
        span.is_retired = is_retired

    def enter(self, tags: int) -> None:
        for number in _numbers_in(self._tags & ~tags):
            self._end(number, self.now - 1, False)
        for number in reversed(_numbers_in(tags & ~self._tags)):
            self._start(self._operations[number], False)
        self._tags = tags

    def step(self, tags: int, issued: list[Operation]) -> None:
        for number in _numbers_in(self._tags & ~tags):
            self._end(number, self.now, True)
        for operation in issued:
            if operation.number in self._open:
                self._end(operation.number, self.now - 1, False)
            if tags >> operation.number & 1:
                self._start(operation, True)
        self._tags = tags


class Purpose:
    """What one count of a wait is for."""

    def __init__(self, counter: int, count: int, loosest: int, needed_by: Site | None) -> None:
        self.counter = counter
        self.count = count
        self.loosest = loosest  # the largest count that breaks no rule; NO_WAIT if none is needed
        self.needed_by = needed_by  # the instruction that any looser count would fail


def purposes_of(
    function: Function, site: Site, faulty_sites: Callable[[Function], list[Site]]
) -> list[Purpose]:
    """One for each counter that the site waits on, found by loosening the count until a rule breaks.

    `faulty_sites` checks a function, and lists in layout order.
    """
    forms = wait_model(function).forms
    form, counts = forms.form_of(site.instruction), forms.counts_of(site.instruction)
    if form is None or counts is None:
        return []
    known = set(faulty_sites(function))

    def first_new_fault(counter: int, count: int) -> Site | None:
        value = form.fields[counter].put(site.instruction.operand("simm16").value, count)
        draft = draft_of(function, [Edit(REPLACE, site, [site.instruction.with_value("simm16", value)])])
        return next((each for each in faulty_sites(draft) if each not in known), None)

    purposes: list[Purpose] = []
    for counter in [each for each in form.counters if counts[each] != NO_WAIT]:
        safe, broken = counts[counter], forms.limits[counter]
        needed_by = first_new_fault(counter, broken)
        while needed_by is not None and broken - safe > 1:
            middle = (safe + broken) // 2
            fault = first_new_fault(counter, middle)
            safe, broken, needed_by = (middle, broken, needed_by) if fault is None else (safe, middle, fault)
        purposes.append(Purpose(counter, counts[counter], NO_WAIT if needed_by is None else safe, needed_by))
    return purposes
