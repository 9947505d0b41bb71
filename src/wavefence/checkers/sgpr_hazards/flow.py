"""Where gfx12's SGPR hazards need an s_wait_alu.

The state is two sets that grow at joins: the SGPR pairs that a VALU may have read, and the writes to
such pairs that may be pending. A block is always run as if what it needs were there.
"""

from collections.abc import Callable
from typing import Final

from wavefence.checkers.sgpr_hazards import rules
from wavefence.checkers.sgpr_hazards.rules import ALL_SGPRS, Part
from wavefence.errors import InputError
from wavefence.graph.dataflow import Problem, solve
from wavefence.ir.function import Block, Function
from wavefence.ir.instruction import Site, bundle_kind
from wavefence.isa import kinds

NEVER: Final = 1000  # more pairs than there are
_ENTRY_CONVENTIONS: Final = (
    "amdgpu_kernel", "spir_kernel", "amdgpu_vs", "amdgpu_gs", "amdgpu_ps", "amdgpu_cs", "amdgpu_es",
    "amdgpu_hs", "amdgpu_ls",
)  # fmt: skip
_CONTROL: Final = kinds.CALL | kinds.RETURN | kinds.INDIRECT_BRANCH

Waived = Callable[[Site], int]  # the pending writes for which no wait will be added before a site


def number_attribute(function: Function, name: str, default: int) -> int:
    text = function.mir.attributes.get(name)
    if text is None:
        return default
    try:
        return int(text, 8 if text.isdigit() and text.startswith("0") else 0)
    except ValueError:
        raise InputError(f"the attribute \"{name}\" takes a whole number, not '{text}'") from None


class Culling:
    """Where runs of ds_nop are to be put, so that fewer waits are needed after them."""

    def __init__(self, at_boundaries: bool, memory_wait_threshold: int) -> None:
        self.at_boundaries = at_boundaries  # before calls and returns, in callers and callees alike
        self.memory_wait_threshold = memory_wait_threshold  # at full waits, from this many read pairs on


def culls_at_boundaries(function: Function) -> bool:
    return "amdgpu-sgpr-hazard-boundary-cull" in function.mir.attributes


class Need:
    """What must come before the instruction at one position of a block, or at its end."""

    def __init__(self, position: int, writes: int, cull: bool, quiet_from: int) -> None:
        self.position = position
        self.writes = writes  # the pending writes that it would meet
        self.cull = cull
        self.quiet_from = quiet_from  # no write became pending from this position on


class State:
    def __init__(self, read: int, pending: int, flat_in_flight: bool) -> None:
        self.read = read
        self.pending = pending
        self.flat_in_flight = flat_in_flight

    def equals(self, other: "State") -> bool:
        return (
            self.read == other.read
            and self.pending == other.pending
            and self.flat_in_flight == other.flat_in_flight
        )


class SgprHazards(Problem[State]):
    """After a solver has run it, `needs` holds what each block needs."""

    def __init__(self, function: Function, culling: Culling, waived: Waived | None = None) -> None:
        self._waived = waived
        self.needs: list[list[Need]] = [[] for _ in function.blocks]
        self.read_at_end = [0] * len(function.blocks)  # on any run of the block
        self.pending_at_end = [0] * len(function.blocks)
        self.read_at_start = [0] * len(function.blocks)  # known beforehand
        self._function = function
        self._culling = culling
        self._known = rules.known_parts(function.target)
        self._cull_length = rules.cull_length(function.target)
        self.parts = [self._parts_of(block) for block in function.blocks]
        is_entry = (
            function.mir.calling_convention in _ENTRY_CONVENTIONS if function.is_mir else function.is_entry
        )
        if function.blocks and not is_entry and not culling.at_boundaries:
            self.read_at_start[0] = ALL_SGPRS

    def _parts_of(self, block: Block) -> list[Part]:
        parts: list[Part] = []
        head = 0
        for position, site in enumerate(block.sites):
            instruction = site.instruction
            part = self._known.get(instruction)
            if part is None:
                part = rules.part_of(instruction, instruction.kind, self._function.target)
                self._known[instruction] = part
            parts.append(part)
            if not site.bundled:
                head = position
            elif instruction.kind & _CONTROL:
                parts[head] = self._part_as(block.sites[head], bundle_kind(block.sites, head) & _CONTROL)
        if parts and not self._function.is_mir:
            self._settle_ending(block, parts)
        return parts

    def _settle_ending(self, block: Block, parts: list[Part]) -> None:
        """Assembly has two ways out of a block that MIR, when the pass runs, has not."""
        last = block.sites[-1]
        if last.instruction.kind & kinds.CALL:
            return
        if block.successors:
            if parts[-1].leaves:  # a long branch, whose target we follow
                parts[-1] = self._part_as(last, 0)
        elif not last.instruction.kind & kinds.TERMINATOR and self._function.name and not self._function.gaps:
            parts.append(rules.falling_off())

    def _part_as(self, site: Site, control: int) -> Part:
        kind = site.instruction.kind & ~_CONTROL | control
        return rules.part_of(site.instruction, kind, self._function.target)

    def initial(self, block: Block) -> State:
        return State(0, 0, False)

    def copy(self, state: State) -> State:
        return State(state.read, state.pending, state.flat_in_flight)

    def join(self, state: State, other: State) -> bool:
        before = self.copy(state)
        state.read |= other.read
        state.pending |= other.pending
        state.flat_in_flight |= other.flat_in_flight
        return not state.equals(before)

    def transfer(self, block: Block, state: State) -> State:
        needs: list[Need] = []
        state.read |= self.read_at_start[block.index]
        nops = quiet_from = 0
        for position, part in enumerate(self.parts[block.index]):
            role = part.role
            if role == rules.NO_CODE:
                continue
            nops = nops + 1 if role == rules.CULL_NOP else 0
            if role == rules.ALU:
                cull = part.leaves and self._culling.at_boundaries and state.read != 0
                met = state.pending if part.leaves else _run_reads(part, state)
                if met or cull:
                    needs.append(Need(position, met, cull, quiet_from))
                    state.pending &= ~self._settled(block, position, met)
                if self._culling.at_boundaries and part.leaves:
                    state.read = 0
                elif part.is_call:
                    state.read = ALL_SGPRS
                if _run_writes(part, state):
                    quiet_from = position + 1
            elif role == rules.SETTLES:
                state.pending &= ~part.settles
            elif role == rules.FLAT_ACCESS:
                state.flat_in_flight = True
            elif nops >= self._cull_length:
                state.read = 0
            elif role == rules.FULL_MEMORY_WAIT and self._culls_at(block.sites[position], state):
                needs.append(Need(position, 0, True, quiet_from))
        self.needs[block.index] = needs
        self.read_at_end[block.index] |= state.read
        self.pending_at_end[block.index] |= state.pending
        return state

    def _settled(self, block: Block, position: int, met: int) -> int:
        waived = self._waived
        left = 0 if waived is None else met & waived(block.sites[min(position, len(block.sites) - 1)])
        return left | rules.settled_with(met & ~left)

    def _culls_at(self, wait: Site, state: State) -> bool:
        if state.read.bit_count() < 2 * self._culling.memory_wait_threshold:
            return False
        # A flat or scratch load may be back too soon to hide the cost of a cull.
        if state.flat_in_flight and wait.instruction.opcode.name == "S_WAIT_LOADCNT":
            state.flat_in_flight = False
            return False
        state.read = 0
        return True


def _run_reads(part: Part, state: State) -> int:
    """Return the pending writes that the instruction meets."""
    met = 0
    for access in part.reads:
        if not state.read & access.pair:
            if part.is_valu:
                state.read |= access.pair
        elif state.pending:
            if state.pending & access.settles:
                state.pending &= ~access.drops
            met |= state.pending & access.writes
    return met


def _run_writes(part: Part, state: State) -> bool:
    """Say whether any write became pending."""
    added = False
    for access in part.writes:
        if state.read & access.pair:
            state.pending = state.pending & ~access.drops | access.writes
            added = True
    return added


def exact_needs(function: Function, culling: Culling, waived: Waived | None = None) -> SgprHazards:
    """Needs that are each real on some path, and that together leave none.

    Whether an SALU read settles writes depends on what has been read. So writes that seemed to be
    pending on an early trip round a loop may not be, and the answer is worked out again once the
    read pairs are known.
    """
    first = SgprHazards(function, culling, waived)
    incoming = solve(function, first)
    if not any(first.needs):
        return first
    second = SgprHazards(function, culling, waived)
    for index, state in enumerate(incoming):
        if state is not None:
            second.read_at_start[index] |= state.read
    solve(function, second)
    return second


def pending_before(function: Function, block: Block, position: int) -> int:
    """The writes that may be pending before one instruction."""
    problem = SgprHazards(function, Culling(culls_at_boundaries(function), NEVER))
    state = solve(function, problem)[block.index] or problem.initial(block)
    problem.parts[block.index] = problem.parts[block.index][:position]
    return problem.transfer(block, state).pending
