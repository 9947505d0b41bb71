"""The dataflow analysis under `--tighten`: where waits are needed once all movable ones are taken out.

The state is `InFlight`'s. A movable wait retires nothing: it marks the operations that it would have retired
as *owed*. A wait then falls due where a register needs it. It may also have ordered memory, and does not say
so. Therefore what is owed falls due too at the next instruction through which another wave, or the host,
could tell.
"""

from typing import Final

from wavefence.checkers.waits import effects, events, rules, sequences
from wavefence.checkers.waits.accesses import is_dma, is_generic_flat
from wavefence.checkers.waits.effects import Effect, wait_model
from wavefence.checkers.waits.in_flight import InFlight, queue_event
from wavefence.checkers.waits.state import RequiredWait
from wavefence.graph.dataflow import Problem, solve
from wavefence.ir.function import Block, Function
from wavefence.ir.instruction import Instruction, Site
from wavefence.isa import kinds
from wavefence.isa import wait_fields as counters
from wavefence.isa.registers import VCC
from wavefence.isa.target import Target
from wavefence.isa.wait_fields import COUNTERS, NO_WAIT, no_wait, tighten

# Stores and asynchronous copies write no registers, so their waits can only be about order.
_MOVABLE_COUNTERS: Final = [
    counters.LOAD, counters.DS, counters.EXP, counters.SAMPLE, counters.BVH, counters.KM, counters.X,
]  # fmt: skip

_ALL_COUNTERS: Final = (1 << counters.COUNTERS) - 1
_COHERENT_BEFORE_GFX12: Final = 0b11101  # glc or sc0, dlc, swz, and scc or sc1: all but slc or nt
_SCOPE: Final = 0b11000
_MEMORY_UNITS: Final = kinds.VMEM | kinds.DS | kinds.SMEM | kinds.LDSDIR
# LLVM says that these have side effects, but none concerns memory.
_HARMLESS: Final = (
    "S_NOP", "V_NOP", "S_DELAY_ALU", "S_CLAUSE", "S_SETPRIO", "S_SET_VGPR_MSB", "S_SET_GPR_IDX",
    "S_WAITCNT_DEPCTR", "S_DENORM_MODE", "S_ROUND_MODE", "S_INST_PREFETCH",
)  # fmt: skip


def _is_coherent(instruction: Instruction, target: Target) -> bool:
    bits = _SCOPE if target.generation >= 12 else _COHERENT_BEFORE_GFX12
    if instruction.operand("cpol").value & bits or instruction.operand("gds").value:
        return True
    return any(access.ordering or "volatile" in access.flags for access in instruction.memory)


def _synchronizes(instruction: Instruction, target: Target) -> bool:
    """Whether this memory instruction may be how one wave signals another."""
    if instruction.kind & kinds.ATOMIC or is_dma(instruction) or _is_coherent(instruction, target):
        return True
    if not instruction.kind & kinds.ACCESSES_MEMORY:  # a cache operation, a clock or a lane shuffle
        return "side-effects" in instruction.opcode.traits
    return instruction.kind & kinds.STORES != 0 and not instruction.memory


def _is_visible(instruction: Instruction, target: Target) -> bool:
    """Whether even a plain access may have to come after this operation, once it was waited for."""
    if (
        not instruction.kind & _MEMORY_UNITS
        or instruction.kind & kinds.STORES
        or _synchronizes(instruction, target)
    ):
        return True
    # A store could overtake a scalar load, which goes through another cache.
    is_scalar = instruction.kind & kinds.SMEM != 0
    return is_scalar and any("invariant" not in access.flags for access in instruction.memory)


def _needs_finished(instruction: Instruction, target: Target) -> int:
    """The mark of the owed operations that must be finished before it, or 0."""
    kind = instruction.kind
    name = instruction.opcode.name
    if kind & _MEMORY_UNITS:
        return events.OWED if _synchronizes(instruction, target) else events.OWED_VISIBLE
    if name == "S_ENDPGM":
        return events.OWED_VISIBLE
    if kind & (kinds.CALL | kinds.RETURN | kinds.EXPORT | kinds.INLINE_ASM | kinds.ACCESSES_MEMORY):
        return events.OWED
    if target.generation < 8 and instruction.writes & VCC.units:  # a scalar load in flight spoils VCCZ
        return events.OWED
    has_effects = "side-effects" in instruction.opcode.traits and not kind & (kinds.BRANCH | kinds.VALU)
    return events.OWED if has_effects and not name.startswith(_HARMLESS) else 0


def _uncounted_on(instruction: Instruction) -> int:
    """Bits of the counters that this may move in ways that we cannot follow. Their waits must stay."""
    if instruction.kind & kinds.INLINE_ASM:
        return _ALL_COUNTERS
    if "buffer-invalidate" in instruction.opcode.traits:
        return 1 << counters.LOAD
    if is_generic_flat(instruction) and not instruction.memory:
        return 1 << counters.LOAD | 1 << counters.DS
    return 0


_FREED_BY_OTHERS: Final = (counters.EXP, counters.X)  # a wait for an instruction's result frees its sources


class DueWait:
    """A wait that falls due before a site, or at the end of a block if there is none."""

    def __init__(self, block: Block, site: Site | None, needs: list[RequiredWait]) -> None:
        self.block = block
        self.site = site
        self.needs = needs
        self.wait = no_wait()
        for need in needs:
            tighten(self.wait, need.counter, need.count)


class _State:
    def __init__(self, counted: InFlight, uncounted: int) -> None:
        self.counted = counted
        self.uncounted = uncounted  # bits of the counters that hold operations which we cannot follow


class Deferral(Problem[_State]):
    """Solves on construction."""

    def __init__(self, function: Function, movable: set[Site]) -> None:
        self.function = function
        self.model = wait_model(function, flat_is_global=True)
        self.staying: dict[Site, list[int]] = {}  # for each movable wait, the counts that must stay there
        self.outgoing: dict[Block, InFlight] = {}
        self.busy: set[Site] = set()  # the waits that are not movable and retire something
        self._movable = movable
        self._dues: list[list[DueWait]] = [[] for _ in function.blocks]
        self._owed_marks: dict[Instruction, int] = {}
        solve(function, self)

    def dues(self, block: Block) -> list[DueWait]:
        return self._dues[block.index]

    def initial(self, block: Block) -> _State:
        inherited = [] if self.function.is_entry else sequences.inherited_counters(self.model)
        return _State(InFlight(self.model), sum([1 << counter for counter in inherited]))

    def copy(self, state: _State) -> _State:
        return _State(state.counted.copy(), state.uncounted)

    def join(self, state: _State, other: _State) -> bool:
        grew = other.uncounted & ~state.uncounted != 0
        state.uncounted |= other.uncounted
        return state.counted.join(other.counted) or grew

    def transfer(self, block: Block, state: _State) -> _State | None:
        self._dues[block.index] = []
        for site in block.sites:
            effect = self.model.effect(site.instruction, self.function.mir.ir)
            if effect.counts is not None:
                self._pass_wait(site, effect.counts, state)
            if not effect.kind & (kinds.META | kinds.BUNDLE) and (
                effect.counts is None or effect.kind & kinds.VINTERP
            ):
                self._place_wait(block, site, self._needs(site, effect, state.counted), state.counted)
                self._execute(site.instruction, effect, state)
        if not block.successors and block.sites and not block.sites[-1].instruction.kind & kinds.TERMINATOR:
            self._place_wait(
                block, None, _owed_waits(state.counted, events.OWED), state.counted
            )  # other code follows
        self.outgoing[block] = state.counted
        return state

    def _pass_wait(self, site: Site, counts: list[int], state: _State) -> None:
        staying = self.staying.setdefault(site, no_wait()) if site in self._movable else counts.copy()
        for counter, count in enumerate(counts):
            if counter not in _MOVABLE_COUNTERS or state.uncounted >> counter & 1:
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

    def _owed_mark(self, instruction: Instruction) -> int:
        mark = self._owed_marks.get(instruction)
        if mark is None:
            mark = self._owed_marks[instruction] = _needs_finished(instruction, self.function.target)
        return mark

    def _needs(self, site: Site, effect: Effect, counted: InFlight) -> list[RequiredWait]:
        needs: list[RequiredWait] = []
        for need in counted.needs(effect) + counted.needs_for(counters.DS, events.ALWAYS_GDS):
            if need.counter == counters.X and effect.kind & kinds.VMEM:
                counted.apply(counters.X, need.count)
            # If the old code waited at these, that wait is owed. If it did not, none is added.
            elif need.drain is None or need.drain.rule not in (rules.BARRIER, rules.INVALIDATE):
                needs.append(need)
        if not self.model.setting.code.takes_all_paths:
            needs = _capped_by_owed(needs, counted)
        # A flat load that goes to LDS overtakes older loads of its VGPRs.
        if (
            effect.kind & kinds.FLAT
            and counted.queues.watched & events.OWED
            and is_generic_flat(site.instruction)
        ):
            needs += counted.needs_for(counters.LOAD, effect.writes)
        return needs + _owed_waits(counted, self._owed_mark(site.instruction))

    def _place_wait(
        self, block: Block, site: Site | None, needs: list[RequiredWait], counted: InFlight
    ) -> None:
        needs = [need for need in needs if need.counter in _MOVABLE_COUNTERS]
        if needs:
            due = DueWait(block, site, _without_implied(needs, counted))
            self._dues[block.index].append(due)
            counted.apply_all(due.wait)

    def _execute(self, instruction: Instruction, effect: Effect, state: _State) -> None:
        counted = state.counted
        counted.settle(effect)
        counted.issue(effect)
        if effect.issues and _is_visible(instruction, self.function.target):
            for issue in effect.issues:
                queue = queue_event(issue.event).index
                entries = counted.queues.entries[queue]
                counted.queues.replace(queue, [*entries[:-1], entries[-1] | events.VISIBLE])
        if effect.roles & effects.CALLS:
            counted.return_from_call()
        if effect.kind & (kinds.VMEM | kinds.INLINE_ASM):
            state.uncounted |= _uncounted_on(instruction)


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


def _capped_by_owed(needs: list[RequiredWait], counted: InFlight) -> list[RequiredWait]:
    """No more than the old waits did. Anything stricter is for an infeasible path or a waived finding."""
    limited: list[RequiredWait] = []
    for need in needs if counted.queues.watched & events.OWED else []:
        counts = [owed.count for owed in counted.needs_for(need.counter, events.OWED)]
        if need.counter in _FREED_BY_OTHERS:
            limited.append(need)
        elif counts:
            need.count = max(need.count, min(counts))
            limited.append(need)
    return limited


def _owed_waits(counted: InFlight, mark: int) -> list[RequiredWait]:
    if not counted.queues.watched & mark:
        return []
    return [need for counter in range(COUNTERS) for need in counted.needs_for(counter, mark)]


def _without_implied(needs: list[RequiredWait], counted: InFlight) -> list[RequiredWait]:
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
