"""Placing waits: a forward dataflow over the wait checker's scoreboard that edits each block as it visits it.

Like LLVM, it edits before the fixpoint is reached. A wait from an earlier visit counts as a hard one, so a
later visit can tighten it but never remove it. Unlike LLVM, every visit sees the soft waits, since what a
fence must wait for may only arrive over a back edge.
"""

from wavefence.checkers.waits import effects, events
from wavefence.checkers.waits.accesses import is_always_gds
from wavefence.checkers.waits.dma_scopes import DmaScopes
from wavefence.checkers.waits.effects import Effect, WaitModel
from wavefence.checkers.waits.instructions import is_soft
from wavefence.checkers.waits.scoreboard import Scoreboard
from wavefence.checkers.waits.state import (
    UNKNOWN_BARRIER,
    barrier_of,
    is_vccz_stale_after,
    joined_barrier,
    vccz_refresh,
)
from wavefence.graph.dataflow import Problem, solve
from wavefence.graph.flow import DominatorTree, post_dominators
from wavefence.ir.function import Block, Function
from wavefence.ir.instruction import Instruction, Site, build, bundle_kind
from wavefence.isa import kinds
from wavefence.isa import wait_fields as counters
from wavefence.isa.wait_fields import NO_WAIT, WaitForm, no_wait, tighten, wait_for_zero
from wavefence.llc.passes.bundles import first_terminator
from wavefence.llc.passes.waits.idle_counts import drop_idle_counts
from wavefence.llc.passes.waits.merging import WaitMerger
from wavefence.llc.passes.waits.preheaders import Preheaders


class _ScalarLoads:
    """The IR pointers of scalar loads, each with its block. A store to one must wait for the load.

    Scalar loads use another cache, so the store could overtake them. As in LLVM, one table serves the whole
    function, in the order of visits: it is not part of the dataflow state.
    """

    def __init__(self, function: Function) -> None:
        self._function = function
        self._blocks: dict[str, Block] = {}
        self._post_dominators: DominatorTree | None = None

    def record(self, load: Instruction, block: Block) -> None:
        for access in load.memory:
            if "invariant" not in access.flags:
                self._blocks.setdefault(access.value, block)

    def is_overwritten_by(self, instruction: Instruction, block: Block) -> bool:
        overwrites = False
        for access in instruction.memory:
            if access.stores and access.value in self._blocks:
                overwrites = True
                if self._post_dominates(block, self._blocks[access.value]):
                    del self._blocks[access.value]
        return overwrites

    def _post_dominates(self, later: Block, earlier: Block) -> bool:
        if later is earlier:
            return True
        if self._post_dominators is None:
            self._post_dominators = post_dominators(self._function)
        return self._post_dominators.dominates(later, earlier)


def _countdown(form: WaitForm, counter: int, count: int, board: Scoreboard) -> list[Instruction]:
    in_flight = min(board.queues.length(counter), board.model.limits[counter] - 1)
    steps: list[Instruction] = []
    for step in range(max(in_flight - 1, count), count - 1, -1):
        wait = no_wait()
        wait[counter] = step
        steps.append(board.model.forms.build(form, wait))
    return steps


def _profiling_waits(wait: list[int], board: Scoreboard) -> list[Instruction]:
    """`amdgpu-expand-waitcnt-profiling`: a wait for each operation, so that PC samples tell them apart."""
    instructions: list[Instruction] = []
    for form in board.model.forms.usual:
        if (
            form.is_pair
            or not form.is_wanted(wait)
            or (form.is_depctr and board.model.quirks.profiles_no_expert_waits)
        ):
            continue
        waited = [counter for counter in form.counters if wait[counter] != NO_WAIT]
        if form.is_depctr or any(board.is_unordered(counter) for counter in waited):
            instructions.append(board.model.forms.build(form, wait))
        else:
            for counter in waited:
                instructions += _countdown(form, counter, wait[counter], board)
    return instructions


class _BlockState:
    """The dataflow state. `barrier` is the one whose signal is pending; `dma_slots` is not joined."""

    def __init__(self, board: Scoreboard, barrier: int, dma_slots: list[Instruction]) -> None:
        self.board = board
        self.barrier = barrier
        self.dma_slots = dma_slots


class Placement(Problem[_BlockState]):
    def __init__(
        self, function: Function, model: WaitModel, force_zero: bool, force_zero_loads: bool
    ) -> None:
        self.ends_with_stores: dict[Site, bool] = {}
        self._function = function
        self._model = model
        self._force_zero = force_zero
        self._force_zero_loads = force_zero_loads
        self._profiles = "amdgpu-expand-waitcnt-profiling" in function.mir.attributes
        self._releases_early = model.target.has("llvm22-early-release")
        self._forgets_soft_waits = model.target.has("llvm22-first-trip-fences")
        self._soft_copies: dict[Block, set[Site]] = {}  # merging consumes the originals
        self._merger = WaitMerger(model, function.mir.optimized)
        self._preheaders = Preheaders(function)
        self._scalar_loads = _ScalarLoads(function)
        self._dma = DmaScopes(function)
        self._bundles: dict[tuple[Instruction, int], Effect] = {}
        # The state of the current visit to a block.
        self._block = function.blocks[0]
        self._state = self.initial(self._block)
        self._placed: list[Site] = []
        self._run_start = -1  # where in `_placed` the waits before the next instruction start
        self._vccz_is_stale = False

    def run(self) -> None:
        solve(self._function, self)
        for block, copies in self._soft_copies.items():
            block.sites = [site for site in block.sites if site not in copies]

    def initial(self, block: Block) -> _BlockState:
        board = Scoreboard(self._model)
        if block.index == 0 and not self._function.is_entry:
            board.inherit_stores()
        return _BlockState(board, UNKNOWN_BARRIER, [])

    def copy(self, state: _BlockState) -> _BlockState:
        return _BlockState(state.board.copy(), state.barrier, state.dma_slots)

    def join(self, state: _BlockState, other: _BlockState) -> bool:
        state.barrier = joined_barrier(state.barrier, state.board, other.barrier, other.board)
        return state.board.join(other.board)

    def transfer(self, block: Block, state: _BlockState) -> _BlockState | None:
        board = state.board
        self._start_visit(block, state)
        sites = block.sites
        terminator = first_terminator(sites)
        flush_before = sites[terminator] if terminator < len(sites) else None
        position = 0
        while position < len(sites):
            site = sites[position]
            position += 1
            may_pass = self._run_start < 0 and not (site is flush_before or self._force_zero)
            if may_pass and board.is_unaffected_by(site.instruction):
                self._placed.append(site)
                continue
            effect = self._effect(sites, position - 1)
            if effect.is_plain and may_pass:
                if board.is_near(effect):
                    self._wait_before(site, effect, False)
                    board.settle(effect)
            elif self._joins_run(site, effect):
                if self._run_start < 0:
                    self._run_start = len(self._placed)
            elif not effect.roles & effects.META:
                self._wait_before(site, effect, site is flush_before)
                self._execute(site, effect)
                if effect.roles & effects.NEEDS_WAIT_AFTER:
                    sites[position:position] = self._wait_after(site, effect, position)
            self._placed.append(site)
        wait = no_wait()
        if flush_before is None:
            self._flush_preheader(wait)
        self._place(wait, None)
        block.sites = self._placed
        state.dma_slots = self._dma.slots
        return state if board.event_bits else None

    def _start_visit(self, block: Block, state: _BlockState) -> None:
        self._block = block
        self._state = state
        self._placed = []
        self._soft_copies.pop(block, None)
        self._vccz_is_stale = True  # LLVM assumes so at the start of each block
        if self._model.target.has("llvm22-dma-scopes"):
            self._dma.slots = state.dma_slots

    def _effect(self, sites: list[Site], position: int) -> Effect:
        instruction = sites[position].instruction
        if not instruction.kind & kinds.BUNDLE:
            return self._model.effect(instruction, self._function.mir.ir)
        kind = instruction.kind | bundle_kind(sites, position) & (kinds.ACCESSES_MEMORY | kinds.TERMINATOR)
        effect = self._bundles.get((instruction, kind))
        if effect is None:
            effect = self._bundles[instruction, kind] = self._model.effect_as(
                instruction, kind, self._function.mir.ir
            )
        return effect

    def _joins_run(self, site: Site, effect: Effect) -> bool:
        """Whether it is an existing wait that `_place` may merge with the next instruction's."""
        form = effect.form
        if form is None:
            return effect.roles & effects.AWAITS_COPIES != 0 or site.instruction.opcode.name == "S_WAITCNT"
        return self._model.setting.expert if form.is_depctr else form in self._model.forms.usual

    def _wait_before(self, site: Site, effect: Effect, ends_block: bool) -> None:
        board = self._state.board
        if effect.roles & effects.AWAITS_BARRIER and self._state.barrier == barrier_of(site.instruction):
            board.land_barrier_signal()
            self._state.barrier = UNKNOWN_BARRIER
        if effect.roles & effects.ENDS_WAVE:
            self._record_end(site)  # as in LLVM, before the waits just ahead of it are applied
        needs = board.needs(effect)
        if effect.roles & effects.RELEASES_VGPRS and self._model.target.has("llvm22-wait-rules"):
            needs = [need for need in needs if need.drain is None]
        may_alias = effect.roles & (effects.MAY_ALIAS | effects.CALLS) == effects.MAY_ALIAS
        if may_alias and board.queues.units[counters.LOAD] & events.WRITES_LDS:
            needs += board.needs_for(counters.LOAD, self._dma.marks_met_by(site.instruction))
        overwrites = may_alias and self._scalar_loads.is_overwritten_by(site.instruction, self._block)
        if not (needs or overwrites or ends_block or self._force_zero) and self._run_start < 0:
            return
        wait = no_wait()
        for need in needs:
            tighten(wait, need.counter, need.count)
        if overwrites:
            wait[self._model.scalar_counter] = 0
        drop_idle_counts(board, wait, wait)
        if effect.kind & kinds.VMEM:
            # Addresses are translated in order, so the hardware itself waits here.
            board.apply(counters.X, wait[counters.X])
            wait[counters.X] = NO_WAIT
        if self._force_zero and not effect.kind & kinds.TERMINATOR:
            wait = wait_for_zero(self._model.abi_counters)
        if ends_block:
            self._flush_preheader(wait)
        if self._force_zero_loads and wait[counters.LOAD] != NO_WAIT:
            wait[counters.LOAD] = 0
        self._place(wait, site)

    def _flush_preheader(self, wait: list[int]) -> None:
        board = self._state.board
        for counter in self._preheaders.counters_to_flush(self._block, board):
            if board.is_busy(counter):
                wait[counter] = 0

    def _place(self, wait: list[int], before: Site | None) -> None:
        """Merge the wait into the run of waits just placed, if any, and emit what remains of it."""
        if self._run_start < 0:
            self._placed += self._new_waits(wait, before)
            return
        start, self._run_start = self._run_start, -1
        run = self._placed[start:]
        copies = self._copy_soft_waits(run)
        kept = self._merger.merge(run, wait, self._state.board)
        self._placed[start:] = kept + self._new_waits(wait, before) + copies

    def _copy_soft_waits(self, run: list[Site]) -> list[Site]:
        if self._forgets_soft_waits:
            return []
        copies = [
            Site(site.instruction, site.line, site.bundled) for site in run if is_soft(site.instruction)
        ]
        if copies:
            self._soft_copies.setdefault(self._block, set()).update(copies)
        return copies

    def _new_waits(self, wait: list[int], before: Site | None) -> list[Site]:
        if min(wait) == NO_WAIT:
            return []
        board = self._state.board
        own = wait
        if before is not None and before.instruction.kind & kinds.VINTERP and wait[counters.EXP] != NO_WAIT:
            if wait[counters.EXP] < before.instruction.operand("waitexp").value:
                before.instruction = before.instruction.with_value("waitexp", wait[counters.EXP])
            own = wait.copy()
            own[counters.EXP] = NO_WAIT
        instructions = (
            _profiling_waits(own, board) if self._profiles else self._model.forms.instructions_for(own)
        )
        board.apply_all(wait)
        if before is None:
            return [Site(instruction) for instruction in instructions]
        return [Site(each.located_like(before.instruction), 0, before.bundled) for each in instructions]

    def _execute(self, site: Site, effect: Effect) -> None:
        board = self._state.board
        instruction = site.instruction
        roles = effect.roles
        board.settle(effect)
        if roles & effects.READS_VCCZ and self._vccz_is_stale:
            self._placed.append(Site(vccz_refresh().located_like(instruction), 0, site.bundled))
            self._vccz_is_stale = False
        self._vccz_is_stale = is_vccz_stale_after(effect, board, self._vccz_is_stale)
        if effect.kind & kinds.SMEM:
            self._scalar_loads.record(instruction, self._block)
        if effect.issues:
            board.issue(effect, self._dma.mark_for(instruction) if effect.kind & kinds.STORES else 0)
            if effect.issues[0].event is events.BARRIER_SCC:
                self._state.barrier = barrier_of(instruction)
        if roles & effects.MARKS_COPIES:
            board.mark_copies()
        elif roles & effects.CALLS:
            board.return_from_call()
        elif effect.kind & kinds.VINTERP:
            board.apply(counters.EXP, instruction.operand("waitexp").value)

    def _record_end(self, site: Site) -> None:
        board = self._state.board
        has_stores = board.queues.length(counters.STORE) > 0 and not board.is_pending(
            events.SCRATCH_STORE.bit
        )
        if self._releases_early:
            has_stores |= self.ends_with_stores.get(site, False)
        self.ends_with_stores[site] = has_stores

    def _wait_after(self, site: Site, effect: Effect, position: int) -> list[Site]:
        """Precise memory mode waits for each access, and GWS must be waited for at once."""
        wait = no_wait()
        if self._model.target.has("precise-memory") and effect.kind & kinds.ACCESSES_MEMORY:
            wait = wait_for_zero(self._model.abi_counters)
            if effect.kind & (kinds.STORES | kinds.ATOMIC_RETURN) == kinds.STORES:
                wait[counters.STORE] = 0
        if is_always_gds(site.instruction):
            wait[counters.DS] = 0
        drop_idle_counts(self._state.board, wait, wait)
        sites = self._block.sites
        added = self._new_waits(wait, sites[position] if position < len(sites) else None)
        if added and is_always_gds(site.instruction) and self._ends_next(position):
            added.append(Site(build("S_NOP", 0).located_like(site.instruction), 0, added[-1].bundled))
        return added

    def _ends_next(self, position: int) -> bool:
        for block in self._function.blocks[self._block.index :]:
            for site in block.sites[position:]:
                if not site.instruction.kind & kinds.META:
                    return site.instruction.opcode.name == "S_ENDPGM"
            position = 0
        return False
