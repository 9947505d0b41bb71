"""Where waits are needed if all movable ones are taken out.

An old wait stays behind as a debt: the operations that it would have retired are marked as owed.
A wait falls due where a register needs it, or where `rules.waits.ordering` calls in the debts.
"""

from typing import Final

from wavefence.checkers.waits import effects, events, ordering, sequences
from wavefence.checkers.waits import rules as catalog
from wavefence.checkers.waits.accesses import is_generic_flat
from wavefence.checkers.waits.effects import Effect, wait_model
from wavefence.checkers.waits.in_flight import InFlight, queue_event
from wavefence.checkers.waits.instructions import no_wait, tighten
from wavefence.checkers.waits.state import Need
from wavefence.graph.dataflow import Problem, solve
from wavefence.ir.function import Block, Function
from wavefence.ir.instruction import Instruction, Site
from wavefence.isa import kinds
from wavefence.isa import wait_fields as counters
from wavefence.isa.wait_fields import COUNTERS, NO_WAIT

_DEBTS: Final = [0, events.OWED_VISIBLE, events.OWED]  # by what `ordering.needs_finished` says
_FREED_BY_OTHERS: Final = (counters.EXP, counters.X)  # a wait for an instruction's result frees its sources


class Due:
    """A wait that falls due before a site, or at the end of a block if there is none."""

    def __init__(self, block: Block, site: Site | None, needs: list[Need]) -> None:
        self.block = block
        self.site = site
        self.needs = needs
        self.wait = no_wait()
        for need in needs:
            tighten(self.wait, need.counter, need.count)


class Ledger:
    def __init__(self, counted: InFlight, uncounted: int) -> None:
        self.counted = counted
        self.uncounted = uncounted  # bits of the counters that hold operations which we cannot follow


class Deferral(Problem[Ledger]):
    def __init__(self, function: Function, movable: set[Site]) -> None:
        self.function = function
        self.model = wait_model(function, flat_is_global=True)
        self.staying: dict[Site, list[int]] = {}  # for each movable wait, the counts that must stay there
        self.outgoing: dict[Block, InFlight] = {}
        self.busy: set[Site] = set()  # the other waits, if they finish something that is counted
        self._movable = movable
        self._dues: list[list[Due]] = [[] for _ in function.blocks]
        self._demands: dict[Instruction, int] = {}
        solve(function, self)

    def dues(self, block: Block) -> list[Due]:
        return self._dues[block.index]

    def initial(self, block: Block) -> Ledger:
        inherited = [] if self.function.is_entry else sequences.inherited_counters(self.model)
        return Ledger(InFlight(self.model), sum([1 << counter for counter in inherited]))

    def copy(self, state: Ledger) -> Ledger:
        return Ledger(state.counted.copy(), state.uncounted)

    def join(self, state: Ledger, other: Ledger) -> bool:
        grew = other.uncounted & ~state.uncounted != 0
        state.uncounted |= other.uncounted
        return state.counted.join(other.counted) or grew

    def transfer(self, block: Block, state: Ledger) -> Ledger | None:
        self._dues[block.index] = []
        for site in block.sites:
            effect = self.model.effect(site.instruction, self.function.mir.ir)
            if effect.counts is not None:
                self._pass_wait(site, effect.counts, state)
            if not effect.kind & (kinds.META | kinds.BUNDLE) and (
                effect.counts is None or effect.kind & kinds.VINTERP
            ):
                self._pay(block, site, self._needs(site, effect, state.counted), state.counted)
                self._execute(site.instruction, effect, state)
        if not block.successors and block.sites and not block.sites[-1].instruction.kind & kinds.TERMINATOR:
            self._pay(block, None, _debts(state.counted, events.OWED), state.counted)  # other code follows
        self.outgoing[block] = state.counted
        return state

    def _pass_wait(self, site: Site, counts: list[int], state: Ledger) -> None:
        staying = self.staying.setdefault(site, no_wait()) if site in self._movable else counts.copy()
        for counter, count in enumerate(counts):
            if counter not in ordering.MOVABLE_COUNTERS or state.uncounted >> counter & 1:
                staying[counter] = count
            if count == NO_WAIT:
                continue
            if staying[counter] == NO_WAIT:
                _mark_owed(state.counted, counter, count)
            else:
                if site not in self._movable and _has_older(state.counted, counter, count):
                    self.busy.add(site)
                state.counted.apply(counter, count)
            if count == 0:
                state.uncounted &= ~(1 << counter)

    def demand(self, instruction: Instruction) -> int:
        demand = self._demands.get(instruction)
        if demand is None:
            demand = self._demands[instruction] = ordering.needs_finished(instruction, self.function.target)
        return demand

    def _needs(self, site: Site, effect: Effect, counted: InFlight) -> list[Need]:
        needs: list[Need] = []
        for need in counted.needs(effect) + counted.needs_for(counters.DS, events.ALWAYS_GDS):
            if need.counter == counters.X and effect.kind & kinds.VMEM:
                counted.apply(counters.X, need.count)
            # Code that waited at these is in debt there, and code that did not need not start to.
            elif need.drain is None or need.drain.rule not in (catalog.BARRIER, catalog.INVALIDATE):
                needs.append(need)
        if not self.function.is_mir:
            needs = _within_debts(needs, counted)
        # A flat load that goes to LDS overtakes older loads of its VGPRs.
        if (
            effect.kind & kinds.FLAT
            and counted.queues.watched & events.OWED
            and is_generic_flat(site.instruction)
        ):
            needs += counted.needs_for(counters.LOAD, effect.writes)
        return needs + _debts(counted, _DEBTS[self.demand(site.instruction)])

    def _pay(self, block: Block, site: Site | None, needs: list[Need], counted: InFlight) -> None:
        needs = [need for need in needs if need.counter in ordering.MOVABLE_COUNTERS]
        if needs:
            due = Due(block, site, _without_implied(needs, counted))
            self._dues[block.index].append(due)
            counted.apply_all(due.wait)

    def _execute(self, instruction: Instruction, effect: Effect, state: Ledger) -> None:
        counted = state.counted
        counted.settle(effect)
        counted.issue(effect)
        if effect.issues and ordering.is_visible(instruction, self.function.target):
            for issue in effect.issues:
                queue = queue_event(issue.event).index
                entries = counted.queues.entries[queue]
                counted.queues.replace(queue, [*entries[:-1], entries[-1] | events.VISIBLE])
        if effect.roles & effects.CALLS:
            counted.return_from_call()
        if effect.kind & (kinds.VMEM | kinds.INLINE_ASM):
            state.uncounted |= ordering.uncounted_on(instruction)


def _mark_owed(counted: InFlight, counter: int, count: int) -> None:
    for event in counted.model.events_of[counter]:
        entries = counted.queues.entries[event.index]
        owed = len(entries) - count
        if owed > 0 and (event.in_order or count == 0):
            marked = [
                entry | (events.OWED | events.OWED_VISIBLE if entry & events.VISIBLE else events.OWED)
                for entry in entries[:owed]
            ]
            counted.queues.replace(event.index, marked + entries[owed:])


def _has_older(counted: InFlight, counter: int, count: int) -> bool:
    return any(counted.queues.length(event.index) > count for event in counted.model.events_of[counter])


def _within_debts(needs: list[Need], counted: InFlight) -> list[Need]:
    """No more than the old waits did. The rest is on a path that cannot run, or was accepted as it is."""
    limited: list[Need] = []
    for need in needs if counted.queues.watched & events.OWED else []:
        counts = [debt.count for debt in counted.needs_for(need.counter, events.OWED)]
        if need.counter in _FREED_BY_OTHERS:
            limited.append(need)
        elif counts:
            need.count = max(need.count, min(counts))
            limited.append(need)
    return limited


def _debts(counted: InFlight, mark: int) -> list[Need]:
    if not counted.queues.watched & mark:
        return []
    return [need for counter in range(COUNTERS) for need in counted.needs_for(counter, mark)]


def _without_implied(needs: list[Need], counted: InFlight) -> list[Need]:
    """An access that is waited for cannot be replayed, so xcnt may have nothing left to do."""
    others = [need for need in needs if need.counter != counters.X]
    if len(others) in (0, len(needs)):
        return needs
    trial = counted.copy()
    for need in others:
        trial.apply(need.counter, need.count)
    return others + [
        left
        for need in needs
        if need.counter == counters.X
        for left in trial.needs_for(counters.X, need.units)
    ]
