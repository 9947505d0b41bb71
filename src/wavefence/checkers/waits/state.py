"""The abstract state of the counters, and the waits that it requires of an instruction.

`InFlight` is exact, with one queue for each kind of event. `Scoreboard` counts as LLVM does, with one for
each counter. The checker and wait insertion also share how VCCZ and barrier signals are tracked beside it.
"""

from abc import ABC, abstractmethod
from typing import Final

from wavefence.checkers.finding import Rule
from wavefence.checkers.waits import effects, events, rules
from wavefence.checkers.waits.effects import Drain, Effect, WaitModel
from wavefence.checkers.waits.queues import Queues
from wavefence.ir.instruction import Instruction, build
from wavefence.ir.operand import define, use
from wavefence.isa import wait_fields as counters
from wavefence.isa.registers import VCC, VECTOR_UNITS
from wavefence.isa.wait_fields import NO_WAIT

_LOAD_TYPES: Final = 3


class RequiredWait:
    """A wait on one counter that an instruction needs and does not have."""

    def __init__(self, counter: int, count: int, units: int, event_bits: int) -> None:
        self.counter = counter
        self.count = count
        self.units = units  # the registers that the instruction and the operation share, or a mark
        self.event_bits = event_bits  # the kinds of operation that may hold them
        self.drain: Drain | None = None  # set if it is no register that calls for the wait
        self.is_saturated = False  # so many younger ones followed that the counter must have filled up

    def rule(self, model: WaitModel) -> Rule:
        if self.drain is not None:
            return self.drain.rule
        if self.units & (events.USES_GDS | events.ALWAYS_GDS):
            return rules.GDS_ORDER
        return rules.register_rule(self.counter, model.target)


class WaitState(ABC):
    def __init__(self, model: WaitModel, queues: Queues) -> None:
        self.model = model
        self.queues = queues
        # For each type of vector load, the VGPRs that one may still write; and all three together.
        self._typed = [0] * _LOAD_TYPES
        self.any_typed = 0
        # For `is_unaffected_by`: the units that matter, and the two sets from which they were worked out.
        self._unreadable, self._unwritable = 0, model.flags
        self._known_watched = self._known_typed = 0

    @abstractmethod
    def copy(self) -> "WaitState":
        """A state that can change without changing this one."""

    @abstractmethod
    def join(self, other: "WaitState") -> bool:
        """Merge in a state of the same class, and say whether more waits may now be needed."""

    @abstractmethod
    def is_pending(self, event_bits: int) -> bool:
        """Whether any operation of these kinds may be in flight."""

    @abstractmethod
    def needs_for(self, counter: int, units: int) -> list[RequiredWait]:
        """What it takes on one counter to free these units."""

    @abstractmethod
    def register_needs(self, effect: Effect) -> list[RequiredWait]:
        """What it takes before the instruction may use its registers."""

    @abstractmethod
    def apply(self, counter: int, count: int) -> None:
        """Wait until at most `count` operations are in flight on the counter."""

    @abstractmethod
    def issue(self, effect: Effect, marks: int = 0) -> None:
        """Start the instruction's operations. `marks` are added to those that write LDS."""

    @abstractmethod
    def inherit_stores(self) -> None:
        """Another function has run, and may have left any stores in flight."""

    @abstractmethod
    def land_barrier_signal(self) -> None:
        """Waiting at a barrier proves that the signal for it has written SCC."""

    @abstractmethod
    def settle(self, effect: Effect) -> None:
        """The instruction has had its waits and is about to issue."""

    @abstractmethod
    def queue_of(self, need: RequiredWait) -> int:
        """The queue that holds what an instruction's registers wait for."""

    def release(self, need: RequiredWait, units: int) -> None:
        """Stop guarding these units of the operation that is waited for, without retiring anything."""
        queue = self.queue_of(need)
        if self.queues.units[queue] & need.units:
            self.queues.release(queue, units, self.queues.age(queue, need.units))

    def is_near(self, effect: Effect) -> bool:
        """A quick test: false means that the instruction's registers need nothing."""
        return self.queues.watched & effect.touches != 0

    def is_unaffected_by(self, instruction: Instruction) -> bool:
        """Whether it neither needs nor changes anything. This spares most instructions an `Effect`."""
        if not self.model.is_arithmetic(instruction):
            return False
        watched, typed = self.queues.watched, self.any_typed
        if watched != self._known_watched or typed != self._known_typed:
            self._known_watched, self._known_typed = watched, typed
            self._unreadable = watched | typed
            self._unwritable = self._unreadable | self.model.flags
        return not (instruction.reads & self._unreadable or instruction.writes & self._unwritable)

    def needs(self, effect: Effect) -> list[RequiredWait]:
        needs = self.register_needs(effect) if self.is_near(effect) else []
        for drain in effect.drains:
            if self.is_pending(drain.event_bits):
                pending = [each.bit for each in events.EVENTS if self.is_pending(each.bit & drain.event_bits)]
                needs.append(RequiredWait(drain.counter, 0, events.OPERATION, sum(pending)))
                needs[-1].drain = drain
        return needs

    def apply_all(self, wait: list[int]) -> None:
        for counter in range(counters.COUNTERS):
            if wait[counter] != NO_WAIT:
                self.apply(counter, wait[counter])

    def mark_copies(self) -> None:
        """An asyncmark ends a group of asynchronous copies, and makes all groups one older."""
        oldest = events.UNMARKED << events.LAST_MARK + 1
        moving = events.COPY_GROUPS & ~oldest
        for queue, units in enumerate(self.queues.units):
            if units & moving:
                entries = self.queues.entries[queue]
                self.queues.replace(queue, [entry & ~moving | (entry & moving) << 1 for entry in entries])

    def await_copies(self, pending: int) -> None:
        """A wait_asyncmark: only the groups of the last `pending` marks may stay in flight."""
        group = events.UNMARKED << 1 + min(pending & 0xFFFF, events.LAST_MARK)
        earlier = events.COPY_GROUPS & -group
        awaited = group if self.model.target.has("llvm23-empty-mark") else earlier
        for queue, units in enumerate(self.queues.units):
            if units & earlier:
                entries = self.queues.entries[queue]
                self.queues.replace(
                    queue,
                    [entry & ~earlier | (events.AWAITED if entry & awaited else 0) for entry in entries],
                )

    def copy_needs(self) -> list[RequiredWait]:
        needs: list[RequiredWait] = []
        for counter in (counters.LOAD, counters.ASYNC, counters.TENSOR):
            for need in self.needs_for(counter, events.AWAITED):
                need.drain = Drain(rules.ASYNC_MARK, counter, need.event_bits)
                needs.append(need)
        return needs

    def return_from_call(self) -> None:
        for counter in self.model.abi_counters:
            self.apply(counter, 0)
        self.inherit_stores()

    def conflicting_units(self, effect: Effect, counter: int) -> int:
        """The instruction's units that an operation on this counter must not hold."""
        if counter == counters.VA_VDST:
            return 0 if self.model.setting.is_alu(effect.kind) else effect.touches
        if events.SOURCE_COUNTERS >> counter & 1:
            return effect.writes
        if counter == counters.LOAD and self._keeps_order(effect):
            return effect.touches_besides_result
        return effect.touches

    def _keeps_order(self, effect: Effect) -> bool:
        """Whether a load's result lands after those of all pending loads to the same VGPRs."""
        return effect.load_types != 0 and self.model.loads_keep_order and not self.overtaken_by(effect)

    def overtaken_by(self, effect: Effect) -> int:
        """The units of a load's result that a load of another type may still write."""
        units = 0
        for position in range(_LOAD_TYPES):
            if effect.load_types != 1 << position:
                units |= self._typed[position] & effect.writes
        return units

    def record_load_types(self, effect: Effect) -> None:
        results = effect.writes & VECTOR_UNITS
        self._typed = [
            units | results if effect.load_types >> at & 1 else units for at, units in enumerate(self._typed)
        ]
        self.any_typed |= results

    def keep_load_types(self, units: int) -> None:
        kept = self.any_typed & units
        if kept != self.any_typed:
            self._typed = [typed & kept if typed else 0 for typed in self._typed]
            self.any_typed = kept

    def copy_load_types(self, other: "WaitState") -> None:
        self._typed = other._typed
        self.any_typed = other.any_typed

    def join_load_types(self, other: "WaitState") -> bool:
        if self._typed is other._typed:
            return False
        before = self._typed
        self._typed = [mine | theirs for mine, theirs in zip(before, other._typed, strict=True)]
        self.any_typed |= other.any_typed
        return self._typed != before


def is_vccz_stale_after(effect: Effect, state: WaitState, was_stale: bool) -> bool:
    """Whether VCCZ may be out of step with VCC. `state` is that before the instruction issues."""
    if effect.roles & (effects.WRITES_HALF_VCC | effects.SPOILS_VCCZ):
        return True
    if effect.roles & effects.WRITES_VCC:
        return state.model.target.generation < 8 and state.is_pending(events.SMEM.bit)
    return was_stale


def vccz_refresh() -> Instruction:
    """Writing all of VCC recomputes VCCZ."""
    return build("S_MOV_B64", define(VCC), use(VCC))


UNKNOWN_BARRIER: Final = 1 << 16


def barrier_of(instruction: Instruction) -> int:
    """The barrier that a signal or a wait names."""
    is_constant = instruction.opcode.name in ("S_BARRIER_SIGNAL_ISFIRST_IMM", "S_BARRIER_WAIT")
    return instruction.operands[0].value & 0xFFFF if is_constant else UNKNOWN_BARRIER


def joined_barrier(mine: int, my_state: WaitState, theirs: int, their_state: WaitState) -> int:
    """The barrier whose signal has yet to write SCC after a join. Call this before the states are joined."""
    if not their_state.is_pending(events.BARRIER_SCC.bit):
        return mine
    return theirs if mine == theirs or not my_state.is_pending(events.BARRIER_SCC.bit) else UNKNOWN_BARRIER
