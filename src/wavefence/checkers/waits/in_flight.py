"""Exact counting: one queue for each kind of event.

If an operation is still in flight, then so are all younger ones of its kind, and its counter is
above its age. So a wait for `count` retires all entries of that age or more in every ordered queue
of the counter, whatever else is pending there. An unordered queue is only emptied by a wait for 0.

Along straight code this is exact. At a join each unit keeps its youngest age, which is exact for
every single question, though not for how answers on different paths relate.
"""

from typing import Final

from wavefence.checkers.waits import effects, events
from wavefence.checkers.waits.accesses import PLAIN
from wavefence.checkers.waits.effects import Effect, WaitModel
from wavefence.checkers.waits.events import EVENTS, Event
from wavefence.checkers.waits.queues import Queues, empty_queues
from wavefence.checkers.waits.state import RequiredWait, WaitState
from wavefence.isa import kinds
from wavefence.isa import wait_fields as counters
from wavefence.isa.registers import VECTOR_UNITS

# The queues of sources that are free again once their instruction is done.
_SOURCE_QUEUES: Final = [events.VMEM_REPLAY, events.LDS_SOURCES, events.FLAT_SOURCES, events.VMEM_SOURCES]


def queue_event(event: Event) -> Event:
    return events.VMEM if event is events.INVALIDATE else event


class InFlight(WaitState):
    def __init__(self, model: WaitModel, queues: Queues | None = None) -> None:
        super().__init__(model, queues or empty_queues(len(EVENTS)))

    def copy(self) -> "InFlight":
        copy = InFlight(self.model, self.queues.copy())
        copy.copy_load_types(self)
        return copy

    def join(self, other: WaitState) -> bool:
        grew = self.join_load_types(other)
        return self.queues.join(other.queues) or grew

    def is_pending(self, event_bits: int) -> bool:
        for event in EVENTS:
            if event_bits & event.bit and self.queues.units[event.index] & events.OPERATION:
                return True
        return False

    def _need(self, event: Event, counter: int, units: int) -> RequiredWait:
        age = self.queues.age(event.index, units) if event.in_order else 0
        limit = self.model.limits[counter]
        need = RequiredWait(counter, min(age, limit - 1), units, event.bit)
        need.is_saturated = age >= limit
        return need

    def queue_of(self, need: RequiredWait) -> int:
        return need.event_bits.bit_length() - 1

    def needs_for(self, counter: int, units: int) -> list[RequiredWait]:
        needs: list[RequiredWait] = []
        for event in self.model.events_of[counter]:
            held = self.queues.units[event.index] & units
            if held:
                needs.append(self._need(event, counter, held))
        return needs

    def register_needs(self, effect: Effect) -> list[RequiredWait]:
        needs: list[RequiredWait] = []
        for event in EVENTS:
            pending = self.queues.units[event.index]
            if pending and pending & effect.touches:
                counter = event.counter(self.model.target)
                held = pending & self._conflicting_with(event, counter, effect)
                if effect.spared_half and (not effect.writes or event is effect.issues[0].event):
                    held &= ~effect.spared_half
                if held:
                    needs.append(self._need(event, counter, held))
        return needs

    def _conflicting_with(self, event: Event, counter: int, effect: Effect) -> int:
        """The instruction's units that an operation of this kind must not guard."""
        if event is events.ALU_SOURCES:
            return effect.writes & self.conflicting_units(effect, counter)
        if event is events.LDS_DIRECT and effect.kind & kinds.LDSDIR:
            return 0  # these return in order, and read no VGPR
        if event is events.EARLY_FLAT_VMEM and effect.load_types == PLAIN:
            return effect.touches_besides_result  # it may count early, but its data comes back in order
        if event is events.LDS_DIRECT or event is events.EARLY_FLAT_VMEM:
            return effect.touches
        if (
            event is events.LDS
            and effect.kind & kinds.DS
            and effect.issues
            and effect.issues[0].event is event
        ):
            return effect.touches_besides_result  # LDS returns in order
        if event is events.VMEM and effect.load_types and self.model.loads_keep_order:
            return effect.touches_besides_result | self.overtaken_by(effect)
        if counter == counters.X and effect.roles & effects.ENDS_REPLAY:
            return 0
        if (
            counter == counters.X
            and effect.kind & (kinds.SMEM | kinds.VMEM)
            and event is not _replay_of(effect)
        ):
            return 0  # the hardware finishes one kind of translation before it starts the other
        return self.conflicting_units(effect, counter)

    def apply(self, counter: int, count: int) -> None:
        queues = self.queues
        for event in self.model.events_of[counter]:
            if event.in_order or count == 0:
                queues.keep(event.index, count)
        if counter == counters.LOAD and self.any_typed:
            self.keep_load_types(queues.units[events.VMEM.index])
        if counter == counters.KM and count == 0:
            queues.keep(events.SMEM_REPLAY.index, 0)
        if queues.watched & events.FINISHES_ON[counter]:
            for event in _SOURCE_QUEUES:
                self._free_sources(event.index, counter, count)

    def _free_sources(self, queue: int, counter: int, count: int) -> None:
        """Sources are read in order, so an instruction that is done frees its own and all older ones."""
        mark = events.FINISHES_ON[counter]
        if not self.queues.units[queue] & mark or (count and counter in (counters.STORE, counters.ASYNC)):
            return
        entries = self.queues.entries[queue]
        kept: list[int] = []
        younger = 0
        for position in range(len(entries) - 1, -1, -1):
            if entries[position] & events.ANY_FINISH == mark:
                if younger == count:
                    break
                younger += 1
            kept.append(entries[position] if count else entries[position] & ~mark)
        kept.reverse()
        self.queues.replace(queue, kept)

    def retire_saturated(self, need: RequiredWait) -> None:
        for event in self.model.events_of[need.counter]:
            if need.event_bits & event.bit:
                self.queues.keep(event.index, self.model.limits[need.counter])

    def settle(self, effect: Effect) -> None:
        if effect.roles & effects.ENDS_REPLAY:
            self.apply(counters.X, 0)

    def issue(self, effect: Effect, marks: int = 0) -> None:
        for issue in effect.issues:
            event = queue_event(issue.event)
            if issue.counter == counters.X:
                other = events.SMEM_REPLAY if event is events.VMEM_REPLAY else events.VMEM_REPLAY
                self.queues.keep(other.index, 0)
            elif issue.counter == counters.VA_VDST and issue.units and event in events.PIPELINES:
                self._forward_results(effect.touches & VECTOR_UNITS, event)
            units = issue.units | marks if marks and issue.units & events.WRITES_LDS else issue.units
            self.queues.push(event.index, units, self.model.limits[issue.counter] if event.in_order else 0)
            if event is events.VMEM and effect.load_types and effect.writes:
                self.record_load_types(effect)

    def _forward_results(self, results: int, event: Event) -> None:
        """A VALU that uses the result of one in another pipeline has waited for it."""
        for other in events.PIPELINES:
            if other is not event and self.queues.units[other.index] & results:
                entries = self.queues.entries[other.index]
                self.queues.replace(other.index, [entry & ~results for entry in entries])

    def inherit_stores(self) -> None:
        if self.model.limits[counters.STORE]:
            for event in self.model.events_of[counters.STORE]:
                self.queues.push(event.index, events.OPERATION, self.model.limits[counters.STORE])

    def land_barrier_signal(self) -> None:
        self.queues.keep(events.BARRIER_SCC.index, 0)


def _replay_of(effect: Effect) -> Event:
    return events.SMEM_REPLAY if effect.kind & kinds.SMEM else events.VMEM_REPLAY
