"""The forward dataflow analysis that finds missing waits.

The lattice is that of `queues`, with a few flags that join by "or". Every path of the graph is taken as
possible; `checkers.feasibility` refines that afterwards.

After a violation the analysis goes on as if it had been repaired. A repair only retires operations, so
every violation that is found is also one in the unrepaired code.
"""

from typing import Final

from wavefence.checkers.finding import Rule
from wavefence.checkers.waits import effects, events, rules, sequences
from wavefence.checkers.waits.dma_scopes import DmaScopes
from wavefence.checkers.waits.effects import Drain, Effect, wait_model
from wavefence.checkers.waits.in_flight import InFlight
from wavefence.checkers.waits.scoreboard import Scoreboard
from wavefence.checkers.waits.state import (
    UNKNOWN_BARRIER,
    RequiredWait,
    WaitState,
    barrier_of,
    is_vccz_stale_after,
    joined_barrier,
)
from wavefence.graph.dataflow import Problem, solve
from wavefence.ir.function import Block, Function
from wavefence.ir.instruction import Instruction, Site
from wavefence.isa import kinds
from wavefence.isa import wait_fields as counters
from wavefence.isa.registers import EXEC, SGPR_UNITS, VCC, VECTOR_UNITS

_COHERENT: Final = 1  # the glc bit of a cache policy
_REPLAYS: Final = events.VMEM_REPLAY.bit | events.SMEM_REPLAY.bit

# Waits whose absence is a warning. Each row has an instruction's role, the mark of the operations that it
# should not overtake, and the rule.
_ADVISORY_WAITS: Final = [
    (effects.RUNS_ONCE, events.REPEATABLE, Drain(rules.REPLAYED_ATOMIC, counters.X, _REPLAYS)),
    (effects.BARS_REPLAY, events.OPERATION, Drain(rules.REPLAY_BARRED, counters.X, _REPLAYS)),
    (effects.PUBLISHES, events.WRITES_BACK, Drain(rules.WRITE_BACK, counters.LOAD, events.VMEM.bit)),
    (effects.PUBLISHES, events.WRITES_BACK, Drain(rules.WRITE_BACK, counters.STORE, events.STORE.bit)),
]
_DUE_AT_ONCE: Final = events.ALWAYS_GDS | events.AWAITED
_MORE_THAN_REGISTERS: Final = _DUE_AT_ONCE | events.WRITES_LDS
_ADVISORY_ROLES: Final = effects.RUNS_ONCE | effects.BARS_REPLAY | effects.PUBLISHES
_ADVISORY_RULES: Final = (rules.REPLAYED_ATOMIC, rules.REPLAY_BARRED, rules.WRITE_BACK)


def _advisory_needs(roles: int, counted: WaitState) -> list[RequiredWait]:
    needs: list[RequiredWait] = []
    for role, mark, drain in _ADVISORY_WAITS:
        if roles & role and counted.queues.watched & mark:
            for need in counted.needs_for(drain.counter, mark):
                need.drain = drain
                needs.append(need)
    return needs


class Violation:
    """Either waits that an instruction lacks, or a breach of another of the wait rules."""

    def __init__(
        self, block: Block, position: int, needs: list[RequiredWait], rule: Rule | None = None
    ) -> None:
        self.block = block
        self.position = position
        self.site = block.sites[position]
        self.needs = needs
        self.rule = rule


class FlowState:
    def __init__(self, counted: WaitState) -> None:
        self.counted = counted
        self.inherited = 0  # bits of the counters that may still hold the caller's operations
        self.is_expert = False
        self.vccz_is_stale = False
        self.scalar_cache_is_dirty = False
        self.barrier = UNKNOWN_BARRIER

    def copy(self) -> "FlowState":
        copy = FlowState(self.counted.copy())
        copy.inherited = self.inherited
        copy.is_expert = self.is_expert
        copy.vccz_is_stale = self.vccz_is_stale
        copy.scalar_cache_is_dirty = self.scalar_cache_is_dirty
        copy.barrier = self.barrier
        return copy

    def _flags(self) -> tuple[int, bool, bool, bool, int]:
        return self.inherited, self.is_expert, self.vccz_is_stale, self.scalar_cache_is_dirty, self.barrier

    def join(self, other: "FlowState") -> bool:
        before = self._flags()
        self.inherited |= other.inherited
        self.is_expert |= other.is_expert
        self.vccz_is_stale |= other.vccz_is_stale
        self.scalar_cache_is_dirty |= other.scalar_cache_is_dirty
        self.barrier = joined_barrier(self.barrier, self.counted, other.barrier, other.counted)
        return self.counted.join(other.counted) or self._flags() != before


def _turns_expert_on(instruction: Instruction) -> bool:
    """A mode that comes from a register may be anything."""
    return "IMM32" not in instruction.opcode.name or instruction.operand("imm").value & 3 != 0


class WaitFlow(Problem[FlowState]):
    def __init__(self, function: Function, flat_is_global: bool) -> None:
        self.function = function
        self.model = wait_model(function, False, flat_is_global)
        self.expert_model = wait_model(function, function.target.generation >= 12, flat_is_global)
        self.incoming: list[FlowState | None] = []
        self.met_unknown_flat = False  # whether `flat_is_global` made any difference
        self._violations: list[list[Violation]] = [[] for _ in function.blocks]
        self._code = self.model.setting.code
        self._quirks = self.model.quirks
        self._dma = DmaScopes(function)
        self._early_releases: set[Site] = set()
        self._block = function.blocks[0]
        self._position = 0

    def solve(self) -> list[Violation]:
        """The violations, in layout order."""
        self.incoming = solve(self.function, self)
        return [violation for violations in self._violations for violation in violations]

    def initial(self, block: Block) -> FlowState:
        state = FlowState(
            Scoreboard(self.model) if self._quirks.one_queue_per_counter else InFlight(self.model)
        )
        if not self.function.is_entry:
            state.counted.inherit_stores()
            state.inherited = sum([1 << counter for counter in sequences.inherited_counters(self.model)])
        return state

    def copy(self, state: FlowState) -> FlowState:
        return state.copy()

    def join(self, state: FlowState, other: FlowState) -> bool:
        return state.join(other)

    def transfer(self, block: Block, state: FlowState) -> FlowState | None:
        self._violations[block.index] = []
        self.run(block, state, 0, len(block.sites))
        return state

    def effect(self, site: Site, state: FlowState) -> Effect:
        return (self.expert_model if state.is_expert else self.model).effect(
            site.instruction, self.function.mir.ir
        )

    def run(self, block: Block, state: FlowState, start: int, end: int) -> None:
        """Take the state through some of a block's instructions."""
        self._block = block
        counted = state.counted
        sites = block.sites
        must_look = True  # whether even a plain instruction with free registers may need a wait
        for position in range(start, end):
            site = sites[position]
            if not (must_look or state.is_expert) and counted.is_unaffected_by(site.instruction):
                continue
            effect = self.effect(site, state)
            if effect.is_plain and not must_look and not counted.is_near(effect):
                continue
            if not effect.kind & (kinds.META | kinds.BUNDLE):
                self._position = position
                self._step(site, effect, state)
            elif effect.roles & effects.MARKS_COPIES:
                counted.mark_copies()
            elif effect.roles & effects.AWAITS_COPIES:
                counted.await_copies(site.instruction.operand("simm16").value)
            must_look = state.inherited != 0 or counted.queues.watched & _DUE_AT_ONCE != 0

    def _report(self, needs: list[RequiredWait], rule: Rule | None = None) -> None:
        self._violations[self._block.index].append(Violation(self._block, self._position, needs, rule))

    def _step(self, site: Site, effect: Effect, state: FlowState) -> None:
        counted = state.counted
        counts = effect.counts
        if counts is not None:
            counted.apply_all(counts)
            if state.inherited:
                state.inherited &= ~sum([1 << counter for counter, count in enumerate(counts) if count == 0])
            if not effect.kind & kinds.VINTERP:
                return
        if state.inherited and state.inherited & self._inherited_conflicts(effect):
            self._report([], rules.CALLEE_ENTRY)
            state.inherited = 0
        self._check_required_waits(site, effect, state)
        counted.settle(effect)
        if effect.roles:
            self._apply_roles(site.instruction, effect, state)
        if effect.issues:
            self._issue(site, effect, state)
        if effect.roles & effects.CALLS:
            counted.return_from_call()
            if state.is_expert:
                counted.apply_all(counters.wait_for_zero(self.expert_model.abi_counters))
            state.inherited = 0

    def _inherited_conflicts(self, effect: Effect) -> int:
        """The counters whose unknown operations this instruction could conflict with."""
        if effect.roles & effects.RETURNS:
            return -1
        conflicts = 1 << self.model.scalar_counter if effect.touches & (SGPR_UNITS | VCC.units) else 0
        if effect.touches & VECTOR_UNITS:
            conflicts |= ~(1 << counters.KM | 1 << counters.EXP)
        # From gfx11 on, expcnt also guards the results of LDS-direct loads.
        guarded = effect.touches if self.model.target.generation >= 11 else effect.writes
        return (
            conflicts | 1 << counters.EXP
            if guarded & VECTOR_UNITS or effect.writes & EXEC.units
            else conflicts
        )

    def _needs(self, site: Site, effect: Effect, counted: WaitState) -> list[RequiredWait]:
        needs = counted.needs(effect)
        if counted.queues.watched & _MORE_THAN_REGISTERS:
            needs += counted.needs_for(counters.DS, events.ALWAYS_GDS)
            if counted.queues.watched & events.AWAITED:
                needs += counted.copy_needs()
            if effect.roles & (effects.MAY_ALIAS | effects.CALLS) == effects.MAY_ALIAS:
                needs += counted.needs_for(counters.LOAD, self._dma.marks_met_by(site.instruction))
        return needs

    def _note_release(self, site: Site, counted: WaitState) -> None:
        """LLVM is content if it finds no scratch store pending on any one visit."""
        if not counted.is_pending(events.SCRATCH_STORE.bit):
            self._early_releases.add(site)

    def _is_exempt(self, rule: Rule, site: Site) -> bool:
        if rule is rules.RELEASE:
            return site in self._early_releases
        return rule is rules.BARRIER and not self._quirks.drains_at_barrier

    def is_advisory(self, need: RequiredWait) -> bool:
        """Whether its absence is only a warning, since harm depends on what the code does not show."""
        rule = None if need.drain is None else need.drain.rule
        return rule in _ADVISORY_RULES or (rule is rules.INVALIDATE and not self._quirks.invalidate_is_error)

    def _check_required_waits(self, site: Site, effect: Effect, state: FlowState) -> None:
        counted = state.counted
        unmet: list[RequiredWait] = []
        if effect.roles & effects.RELEASES_VGPRS and self.model.target.has("llvm22-wait-rules"):
            self._note_release(site, counted)
        for need in self._needs(site, effect, counted):
            if need.drain is not None and self._is_exempt(need.drain.rule, site):
                continue
            if need.counter == counters.X and effect.kind & kinds.VMEM:
                # Addresses are translated in order. llc has each store of a spilled tuple lock all of
                # it, so that a reload waits for them all; its assembly no longer shows that.
                is_reload = self._quirks.reload_awaits_spills and effect.kind & kinds.FLAT_SCRATCH != 0
                counted.apply(
                    counters.X, 0 if is_reload and not self._code.has_spill_operands else need.count
                )
            else:
                unmet.append(need)
        if unmet:
            self._report(unmet)
        for need in unmet:
            if need.is_saturated and isinstance(counted, InFlight):
                counted.retire_saturated(need)
            elif not self.is_advisory(need):  # `fix` leaves warnings, so this must not hide an error
                self.assume_repaired(self._block, self._position, need, counted)

    def assume_repaired(self, block: Block, position: int, need: RequiredWait, counted: WaitState) -> None:
        counted.apply(need.counter, need.count)

    def _apply_roles(self, instruction: Instruction, effect: Effect, state: FlowState) -> None:
        roles = effect.roles
        if roles & effects.READS_VCCZ and state.vccz_is_stale:
            self._report([], rules.VCCZ)
            state.vccz_is_stale = False
        state.vccz_is_stale = is_vccz_stale_after(effect, state.counted, state.vccz_is_stale)
        if roles & _ADVISORY_ROLES:
            for need in _advisory_needs(roles, state.counted):
                self._report([need])
        if roles & effects.AWAITS_BARRIER and state.barrier == barrier_of(instruction):
            state.counted.land_barrier_signal()
        if roles & effects.SETS_SCHEDULING_MODE:
            state.is_expert = _turns_expert_on(instruction)
            if not state.is_expert:  # the hardware takes over
                state.counted.apply_all(counters.wait_for_zero([counters.VA_VDST, counters.VM_VSRC]))
        if roles & effects.STORES_SCALAR:
            goes_through = effect.kind & kinds.ATOMIC or instruction.operand("cpol").value & _COHERENT
            state.scalar_cache_is_dirty |= self._quirks.coherent_stores_dirty or not goes_through
        elif roles & effects.WRITES_BACK_SCALAR:
            state.scalar_cache_is_dirty = False
        elif roles & effects.ENDS_WAVE and state.scalar_cache_is_dirty:
            self._report([], rules.SCALAR_WRITE_BACK)

    def _issue(self, site: Site, effect: Effect, state: FlowState) -> None:
        instruction = site.instruction
        if effect.kind & (kinds.FLAT | kinds.FLAT_GLOBAL | kinds.FLAT_SCRATCH) == kinds.FLAT:
            self.met_unknown_flat |= not instruction.memory
        elif instruction.opcode.name == "GLOBAL_WB" and self._is_entry_write_back(site):
            return
        has_scopes = self._code.has_memory_operands and effect.kind & kinds.STORES != 0
        state.counted.issue(effect, self._dma.mark_for(instruction) if has_scopes else 0)
        if effect.issues[0].event is events.BARRIER_SCC:
            state.barrier = barrier_of(instruction)

    def _is_entry_write_back(self, site: Site) -> bool:
        """Compilers add this one after wait insertion, so their counts leave it out."""
        return sequences.has_entry_sequence(self.function) and site in sequences.opening_sites(self.function)
