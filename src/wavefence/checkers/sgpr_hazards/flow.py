"""Forward dataflow that finds where gfx12's SGPR hazards need an s_wait_alu.

The state is two finite sets, joined by union: the SGPR pairs that a VALU may have read, and the writes
to such pairs that may be pending. The transfer function acts as if each required wait were present, so
one missing wait is reported once. A pending write never expires by distance alone.
"""

from collections.abc import Callable
from typing import Final

from wavefence.checkers.sgpr_hazards import rules
from wavefence.checkers.sgpr_hazards.rules import ALL_SGPRS, CONTROL_TRANSFERS, SgprEffect
from wavefence.graph.dataflow import Problem, solve
from wavefence.ir.function import Block, Function
from wavefence.ir.instruction import Instruction, Site, bundle_kind
from wavefence.isa import kinds
from wavefence.isa.target import Target

NO_CULLING: Final = 1000  # a threshold above the number of SGPR pairs
_ENTRY_CONVENTIONS: Final = (
    "amdgpu_kernel", "spir_kernel", "amdgpu_vs", "amdgpu_gs", "amdgpu_ps", "amdgpu_cs", "amdgpu_es",
    "amdgpu_hs", "amdgpu_ls",
)  # fmt: skip

Waived = Callable[[Site], int]  # the pending writes for which no wait will be added before a site


class Culling:
    """Where to put culls: runs of ds_nop that make the hardware forget which SGPRs a VALU has read."""

    def __init__(self, at_boundaries: bool, memory_wait_threshold: int) -> None:
        self.at_boundaries = at_boundaries  # before calls and returns, in callers and callees alike
        self.memory_wait_threshold = memory_wait_threshold  # at full waits, from this many read pairs on


def culls_at_boundaries(function: Function) -> bool:
    return "amdgpu-sgpr-hazard-boundary-cull" in function.mir.attributes


class SgprWait:
    """A wait or a cull that is required before one position of a block, or at its end."""

    def __init__(self, position: int, writes: int, cull: bool, after_last_write: int) -> None:
        self.position = position
        self.writes = writes  # the pending writes that it would meet
        self.cull = cull
        self.after_last_write = after_last_write  # no write became pending from this position on


class SgprState:
    def __init__(self, read: int, pending: int, flat_in_flight: bool) -> None:
        self.read = read
        self.pending = pending
        self.flat_in_flight = flat_in_flight

    def equals(self, other: "SgprState") -> bool:
        return (
            self.read == other.read
            and self.pending == other.pending
            and self.flat_in_flight == other.flat_in_flight
        )


def _effect_cache(target: Target) -> dict[Instruction, SgprEffect]:
    return {}


class SgprFlow(Problem[SgprState]):
    """After a solver has run it, `waits` holds what each block requires."""

    def __init__(self, function: Function, culling: Culling, waived: Waived | None = None) -> None:
        self._waived = waived
        self.waits: list[list[SgprWait]] = [[] for _ in function.blocks]
        self.read_at_end = [0] * len(function.blocks)  # the union over all visits of the block
        self.pending_at_end = [0] * len(function.blocks)
        self.read_at_start = [0] * len(function.blocks)  # added to the state on entry
        self._function = function
        self._culling = culling
        self._known = function.context.get_for(_effect_cache, function.target)
        self._cull_length = rules.cull_length(function.target)
        self.effects = [self._effects_of(block) for block in function.blocks]
        is_entry = (
            function.mir.calling_convention in _ENTRY_CONVENTIONS if function.is_mir else function.is_entry
        )
        if function.blocks and not is_entry and not culling.at_boundaries:
            self.read_at_start[0] = ALL_SGPRS

    def _effects_of(self, block: Block) -> list[SgprEffect]:
        effects: list[SgprEffect] = []
        head = 0
        for position, site in enumerate(block.sites):
            instruction = site.instruction
            effect = self._known.get(instruction)
            if effect is None:
                effect = rules.effect_of(instruction, instruction.kind, self._function.target)
                self._known[instruction] = effect
            effects.append(effect)
            if not site.bundled:
                head = position
            elif instruction.kind & CONTROL_TRANSFERS:
                effects[head] = self._effect_as(
                    block.sites[head], bundle_kind(block.sites, head) & CONTROL_TRANSFERS
                )
        if effects and not self._function.is_mir:
            self._adjust_exit(block, effects)
        return effects

    def _adjust_exit(self, block: Block, effects: list[SgprEffect]) -> None:
        """Handle two exits that MIR lacks when the pass runs: a long branch, and falling off the end."""
        last = block.sites[-1]
        if last.instruction.kind & kinds.CALL:
            return
        if block.successors:
            if effects[-1].exits:  # a long branch, whose target we follow
                effects[-1] = self._effect_as(last, 0)
        elif not last.instruction.kind & kinds.TERMINATOR and self._function.name and not self._function.gaps:
            effects.append(rules.fallthrough_exit())

    def _effect_as(self, site: Site, control: int) -> SgprEffect:
        kind = site.instruction.kind & ~CONTROL_TRANSFERS | control
        return rules.effect_of(site.instruction, kind, self._function.target)

    def initial(self, block: Block) -> SgprState:
        return SgprState(0, 0, False)

    def copy(self, state: SgprState) -> SgprState:
        return SgprState(state.read, state.pending, state.flat_in_flight)

    def join(self, state: SgprState, other: SgprState) -> bool:
        before = self.copy(state)
        state.read |= other.read
        state.pending |= other.pending
        state.flat_in_flight |= other.flat_in_flight
        return not state.equals(before)

    def transfer(self, block: Block, state: SgprState) -> SgprState:
        waits: list[SgprWait] = []
        state.read |= self.read_at_start[block.index]
        nops = after_last_write = 0
        for position, effect in enumerate(self.effects[block.index]):
            category = effect.category
            if category == rules.NO_CODE:
                continue
            nops = nops + 1 if category == rules.CULL_NOP else 0
            if category == rules.ALU:
                cull = effect.exits and self._culling.at_boundaries and state.read != 0
                met = state.pending if effect.exits else _run_reads(effect, state)
                if met or cull:
                    waits.append(SgprWait(position, met, cull, after_last_write))
                    state.pending &= ~self._completed(block, position, met)
                if self._culling.at_boundaries and effect.exits:
                    state.read = 0
                elif effect.is_call:
                    state.read = ALL_SGPRS
                if _run_writes(effect, state):
                    after_last_write = position + 1
            elif category == rules.COMPLETES_WRITES:
                state.pending &= ~effect.completes
            elif category == rules.FLAT_ACCESS:
                state.flat_in_flight = True
            elif nops >= self._cull_length:
                state.read = 0
            elif category == rules.FULL_MEMORY_WAIT and self._culls_at(block.sites[position], state):
                waits.append(SgprWait(position, 0, True, after_last_write))
        self.waits[block.index] = waits
        self.read_at_end[block.index] |= state.read
        self.pending_at_end[block.index] |= state.pending
        return state

    def _completed(self, block: Block, position: int, met: int) -> int:
        waived = self._waived
        left = 0 if waived is None else met & waived(block.sites[min(position, len(block.sites) - 1)])
        return left | rules.completed_with(met & ~left)

    def _culls_at(self, wait: Site, state: SgprState) -> bool:
        if state.read.bit_count() < 2 * self._culling.memory_wait_threshold:
            return False
        # A flat or scratch load may be back too soon to hide the cost of a cull.
        if state.flat_in_flight and wait.instruction.opcode.name == "S_WAIT_LOADCNT":
            state.flat_in_flight = False
            return False
        state.read = 0
        return True


def _run_reads(effect: SgprEffect, state: SgprState) -> int:
    """Return the pending writes that the instruction meets."""
    met = 0
    for access in effect.reads:
        if not state.read & access.pair:
            if effect.is_valu:
                state.read |= access.pair
        elif state.pending:
            if state.pending & access.completes:
                state.pending &= ~access.drops
            met |= state.pending & access.writes
    return met


def _run_writes(effect: SgprEffect, state: SgprState) -> bool:
    """Say whether any write became pending."""
    added = False
    for access in effect.writes:
        if state.read & access.pair:
            state.pending = state.pending & ~access.drops | access.writes
            added = True
    return added


def required_waits(function: Function, culling: Culling, waived: Waived | None = None) -> SgprFlow:
    """Waits that are each required on some path, and that together suffice.

    Whether an SALU read completes writes depends on what has been read. So writes that seemed to be
    pending on an early trip round a loop may not be, and the answer is worked out again once the
    read pairs are known.
    """
    first = SgprFlow(function, culling, waived)
    incoming = solve(function, first)
    if not any(first.waits):
        return first
    second = SgprFlow(function, culling, waived)
    for index, state in enumerate(incoming):
        if state is not None:
            second.read_at_start[index] |= state.read
    solve(function, second)
    return second


def pending_before(function: Function, block: Block, position: int) -> int:
    """The writes that may be pending before one instruction."""
    problem = SgprFlow(function, Culling(culls_at_boundaries(function), NO_CULLING))
    state = solve(function, problem)[block.index] or problem.initial(block)
    problem.effects[block.index] = problem.effects[block.index][:position]
    return problem.transfer(block, state).pending
