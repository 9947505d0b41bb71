"""Counting as LLVM's si-insert-waitcnts does, with one queue for each counter.

Once a counter holds events of several kinds, only a wait for 0 is known to retire anything, so this asks for
stricter waits than `InFlight`. It exists only to equal llc, and is here and not under `llc` because
`check --compat` counts with it too. Where LLVM retires more than the hardware promises, a quirk says so.
"""

from typing import Final

from wavefence.checkers.waits import events
from wavefence.checkers.waits.effects import ENDS_REPLAY, Effect, WaitModel
from wavefence.checkers.waits.queues import Queues, empty_queues
from wavefence.checkers.waits.state import RequiredWait, WaitState
from wavefence.isa import wait_fields as counters
from wavefence.isa.wait_fields import COUNTERS, NO_WAIT

REPLAYS: Final = events.VMEM_REPLAY.bit | events.SMEM_REPLAY.bit
_UNORDERED: Final = sum([event.bit for event in events.EVENTS if not event.in_order])
_ALU_SOURCES: Final = COUNTERS  # a queue beside that of va_vdst, which is always in order


class Scoreboard(WaitState):
    def __init__(self, model: WaitModel, queues: Queues | None = None) -> None:
        super().__init__(model, queues or empty_queues(COUNTERS + 1))
        self.event_bits = 0  # an event stays here until its counter is waited down to zero
        self._retired = [0] * COUNTERS

    def copy(self) -> "Scoreboard":
        copy = Scoreboard(self.model, self.queues.copy())
        copy.copy_load_types(self)
        copy.event_bits = self.event_bits
        copy._retired = self._retired.copy()
        return copy

    def join(self, other: WaitState) -> bool:
        assert isinstance(other, Scoreboard)
        grew = other.event_bits & ~self.event_bits != 0
        self.event_bits |= other.event_bits
        grew |= self.join_load_types(other)
        return self.queues.join(other.queues) or grew

    def is_pending(self, event_bits: int) -> bool:
        return self.event_bits & event_bits != 0

    def is_busy(self, counter: int) -> bool:
        return self.is_pending(self.model.events_on[counter])

    def is_unordered(self, counter: int) -> bool:
        pending = self.event_bits & self.model.events_on[counter] & ~events.INVALIDATE.bit
        return pending & _UNORDERED != 0 or pending & (pending - 1) != 0

    def _may_count_early(self, counter: int) -> bool:
        return counter <= counters.DS and self.queues.watched & events.EARLY_FLAT != 0

    def queue_of(self, need: RequiredWait) -> int:
        return _ALU_SOURCES if need.event_bits == events.ALU_SOURCES.bit else need.counter

    def needs_for(self, counter: int, units: int) -> list[RequiredWait]:
        units &= self.queues.units[counter]
        if not units:
            return []
        count = min(self.queues.age(counter, units), self.model.limits[counter] - 1)
        trusts_order = units == events.USES_GDS and self.model.quirks.trusts_gds_order
        if not trusts_order and (self.is_unordered(counter) or self._may_count_early(counter)):
            count = 0
        return [RequiredWait(counter, count, units, self.model.events_on[counter])]

    def register_needs(self, effect: Effect) -> list[RequiredWait]:
        needs: list[RequiredWait] = []
        for counter in range(COUNTERS):
            if self.queues.units[counter]:
                has_results = counter == counters.EXP and self.is_pending(events.LDS_DIRECT.bit)
                needs += self.needs_for(
                    counter, effect.touches if has_results else self.conflicting_units(effect, counter)
                )
        if self.queues.units[_ALU_SOURCES]:
            held = (
                self.queues.units[_ALU_SOURCES]
                & effect.writes
                & self.conflicting_units(effect, counters.VA_VDST)
            )
            if held:
                count = min(self.queues.age(_ALU_SOURCES, held), self.model.limits[counters.VA_VDST] - 1)
                needs.append(RequiredWait(counters.VA_VDST, count, held, events.ALU_SOURCES.bit))
        return needs

    def is_near(self, effect: Effect) -> bool:
        return super().is_near(effect) or self.any_typed & effect.touches != 0

    def settle(self, effect: Effect) -> None:
        """LLVM forgets a VGPR's load types when an instruction has had to check it, and only then."""
        if self.any_typed & effect.touches:
            self.keep_load_types(~self.conflicting_units(effect, counters.LOAD))
        if effect.roles & ENDS_REPLAY and self.model.quirks.trusts_xcnt_drains:
            self.apply(counters.X, 0)

    def apply(self, counter: int, count: int) -> None:
        if counter == counters.VA_VDST:
            self.queues.keep(_ALU_SOURCES, count)
        length = self.queues.length(counter)
        if count >= self._retired[counter] + length:
            return
        if count == 0:
            self.event_bits &= ~self.model.events_on[counter]
        elif self.is_unordered(counter) or (
            count >= self.model.limits[counter] and not self.model.quirks.trusts_largest_count
        ):
            return
        self._keep(counter, count)
        if self.event_bits & REPLAYS:
            self._end_replays(counter, count)

    def _keep(self, counter: int, count: int) -> None:
        self._retired[counter] += max(self.queues.length(counter) - count, 0)
        self.queues.keep(counter, count)

    def replays_ended_by(self, counter: int, count: int) -> int:
        """A finished access cannot be replayed. With stores pending, loadcnt does not tell which are."""
        if counter == counters.KM and count == 0:
            return self.event_bits & events.SMEM_REPLAY.bit
        if counter == counters.LOAD and count != NO_WAIT and not self.is_busy(counters.STORE):
            return self.event_bits & events.VMEM_REPLAY.bit
        return 0

    def _end_replays(self, counter: int, count: int) -> None:
        ended = self.replays_ended_by(counter, count)
        if ended == self.event_bits & REPLAYS:
            self.apply(counters.X, count)
        elif count == 0:
            self.event_bits &= ~ended

    def issue(self, effect: Effect, marks: int = 0) -> None:
        for issue in effect.issues:
            counter = issue.counter
            limit = self.model.limits[counter]
            if issue.event is events.ALU_SOURCES:
                self.queues.push(_ALU_SOURCES, issue.units, limit)
            if counter == counters.VA_VDST and (issue.event is events.ALU_SOURCES or not issue.units):
                continue  # the same operation, as another queue of `InFlight` sees it
            if counter == counters.X and self.event_bits & REPLAYS & ~issue.event.bit:
                # The hardware finishes one kind of translation before it starts the other.
                self._keep(counter, 0)
                self.event_bits &= ~REPLAYS
            self.event_bits |= issue.event.bit
            units = issue.units | marks if marks and issue.units & events.WRITES_LDS else issue.units
            self.queues.push(counter, units, limit)
            if counter == counters.EXP and (
                self.model.quirks.caps_mixed_exports or not self.is_unordered(counter)
            ):
                self._keep(counter, limit)
            elif counter == counters.LOAD and effect.load_types and effect.writes:
                self.record_load_types(effect)

    def inherit_stores(self) -> None:
        self.event_bits |= self.model.events_on[counters.STORE]
        limit = self.model.limits[counters.STORE]
        unknown = min(limit + 1, limit + self.queues.length(counters.STORE))
        self.queues.replace(counters.STORE, [events.OPERATION] * unknown)

    def land_barrier_signal(self) -> None:
        if self.event_bits & self.model.events_on[counters.KM] == events.BARRIER_SCC.bit:
            self._keep(counters.KM, 0)
        self.event_bits &= ~events.BARRIER_SCC.bit
