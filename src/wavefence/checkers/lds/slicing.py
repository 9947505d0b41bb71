"""Cuts a function down to its LDS accesses, barriers and waits, and all that these depend on."""

from typing import Final

from wavefence.checkers.lds import steps, uses
from wavefence.checkers.lds.assignments import Assignments
from wavefence.checkers.lds.input_tests import input_tests
from wavefence.checkers.lds.loaded_data import LoadedData
from wavefence.checkers.lds.reconvergence import Reconvergence
from wavefence.checkers.lds.steps import Assignment, Assumed, Point, Step
from wavefence.graph.dataflow import NO_NODE, Worklist
from wavefence.graph.flow import control_dependences
from wavefence.ir.assumption import Assumption
from wavefence.ir.function import Block, Function
from wavefence.ir.instruction import Site
from wavefence.isa import kinds
from wavefence.isa.arithmetic import NOT_FOLLOWED, keys_in
from wavefence.isa.registers import EXEC, EXEC_LO, VECTOR_UNITS, whole_registers, without
from wavefence.values.slices import Writes, branches_of

_WHOLE_WAVE: Final = kinds.MAI | kinds.WMMA | kinds.SWMMAC | kinds.CALL

Stated = tuple[Site, Assumption]


def _closure(blocks: list[Block], edges: list[list[Block]]) -> set[Block]:
    reached = set(blocks)
    pending = blocks.copy()
    while pending:
        for block in edges[pending.pop().index]:
            if block not in reached:
                reached.add(block)
                pending.append(block)
    return reached


def _by_place(function: Function, stated: list[Stated]) -> dict[Block, dict[int, list[Stated]]]:
    """By the position of the instruction before which each holds."""
    places: dict[Block, dict[int, list[Stated]]] = {}
    for block in function.blocks:
        for site, assumption in [each for each in stated if each[0] in block.sites]:
            where, position = block, block.sites.index(site) + assumption.holds_after(site.instruction)
            if assumption.precedes_label and not position and block.predecessors:
                where = function.blocks[block.index - 1]
                position = len(where.sites) if block.index and where.successors == [block] else -1
                position = -1 if where.sites and where.sites[-1].instruction.kind & kinds.BRANCH else position
            places.setdefault(where, {}).setdefault(position, []).append((site, assumption))
    return places


def _ignores_exec(site: Site) -> bool:
    """Whether it may write lanes that are off."""
    instruction = site.instruction
    return instruction.kind & _WHOLE_WAVE != 0 or instruction.opcode.name.startswith("V_WRITELANE")


def _union(first: int, second: int) -> int:
    """These are long integers, of which a new one costs far more than a comparison."""
    return second if not first or first == second else first | second


class Live:
    """Sets of register units at one place, walking backwards.

    A vector instruction writes only the lanes that are on. If a use may read others, the write is *exposed*,
    and is run with its mask; otherwise it is run as if it wrote all lanes. Before an exposed write, the VGPR
    is *dormant*: only its idle lanes matter, so that earlier writes under the same EXEC can be left out,
    unless something else reads them. Before the previous change of EXEC it is live and exposed again.
    """

    def __init__(self) -> None:
        self.units = 0
        self.addressing = 0  # those that feed addresses
        self.guarding = 0  # in a coarse slice, those that decide whether a barrier is reached
        self.exposed = 0  # the VGPRs that are used in lanes to which their last write may not have gone
        self.dormant = 0  # the VGPRs whose idle lanes are used later

    def add(self, other: "Live") -> bool:
        units, addressing, exposed, dormant = self.units, self.addressing, self.exposed, self.dormant
        guarding = self.guarding
        self.guarding = _union(guarding, other.guarding)
        self.units = _union(units, other.units)
        self.addressing = _union(addressing, other.addressing)
        self.exposed = _union(exposed, other.exposed)
        self.dormant = _union(dormant, other.dormant)
        return (
            units != self.units
            or addressing != self.addressing
            or guarding != self.guarding
            or exposed != self.exposed
            or dormant != self.dormant
        )


class Slice:
    """`watched` are the stores whose data is wanted too. See `precision` for a coarse one."""

    def __init__(
        self,
        function: Function,
        points: list[list[Point]],
        watched: set[Site],
        stated: list[Stated],
        is_coarse: bool,
    ) -> None:
        blocks = function.blocks
        self._stated = _by_place(function, stated) if stated else {}
        self.used: dict[Assumption, Site] = {}  # the assumptions that are about its registers
        self.function = function
        self.branches = branches_of(function)
        self._writes = Writes(function, exec_spoils_vectors=False).of_block
        self._exec = (EXEC_LO if function.target.wave32 else EXEC).units
        self._masks = function.context.get_for(Reconvergence, function)
        self._points = points
        self._watched = watched
        self._sets_flag = False  # whether the last block walked puts a constant in a `guarding` register
        self._input_tests = input_tests(function) if is_coarse else set()
        self.post_dominators, self._controllers = control_dependences(function)
        self.steps: list[list[Step]] = []
        self.live_in: list[Live] = []
        self.live_at_wait: dict[Point, Live] = {}
        self.deciding: set[Block] = set()  # the blocks whose branches matter
        self._assignments = Assignments(function, None, is_coarse)
        essential = self._having(~uses.CALLS)
        self.useful = _closure(essential, [block.predecessors for block in blocks])
        counting = _closure(self._having(uses.ACCESSES), [block.successors for block in blocks]) & self.useful
        guards = [
            each for block in self._having(uses.USES_BARRIER) for each in self._controllers[block.index]
        ]
        self.guards_barrier = _closure(guards, self._controllers)
        # Those whose conditions are `guarding`. The scalar branches that choose such a constant join them.
        self._exact_branches = self._barrier_branches() if self._input_tests else set()
        counted = [block for block in blocks if points[block.index] and block in counting]
        needed = essential + [block for block in counted if not self._is_optional(block)]
        self._solve(needed)
        if self._assignments.needs_loaded_data:
            self._assignments = Assignments(
                function, function.context.get_for(LoadedData, function), is_coarse
            )
            self._solve(needed)
        self.loaded = self._assignments.loaded  # None if nothing in the slice is loaded
        self.leaves_out = is_coarse and any(  # whether it differs from an exact slice
            isinstance(step, Assignment) and step.is_coarse for each in self.steps for step in each
        )

    def _having(self, roles: int) -> list[Block]:
        blocks = self.function.blocks
        return [block for block in blocks if any(point.roles & roles for point in self._points[block.index])]

    def _barrier_branches(self) -> set[Block]:
        """Those on which waves must agree to meet at a barrier. Waves that end on EXEC do no harm later."""
        return {
            block
            for block, branch in self.branches.items()
            if block in self.guards_barrier
            and (self.useful.issuperset(block.successors) or not branch.condition.reads & self._exec)
        }

    def _is_optional(self, block: Block) -> bool:
        """Whether it only takes places on counters, and may be skipped on a condition that is not followed.

        That is so under `s_setvskip`. Leaving it out gives the worse case, since less is then younger.
        """
        return all(not each.roles and not each.use.counts for each in self._points[block.index]) and any(
            each not in self.branches for each in self._controllers[block.index]
        )

    def controlled_by(self, branches: set[Block]) -> set[Block]:
        """The blocks that run or not as these branches go."""
        controlled: list[list[Block]] = [[] for _ in self.function.blocks]
        for block in self.function.blocks:
            for controller in self._controllers[block.index]:
                controlled[controller.index].append(block)
        return _closure([each for branch in branches for each in controlled[branch.index]], controlled)

    def _solve(self, needed: list[Block]) -> None:
        self.steps = [[] for _ in self.function.blocks]
        self.live_in = [Live() for _ in self.function.blocks]
        self.live_at_wait, self.deciding, self.used = {}, set(), {}
        blocks, kept = self.function.blocks, set(needed)
        pending = Worklist([block.index for block in reversed(blocks) if block in self.useful], len(blocks))
        while (index := pending.take()) != NO_NODE and not self._assignments.needs_loaded_data:
            block = blocks[index]
            if self.live_in[index].add(self._walk(block, block in kept)):
                for each in block.predecessors:
                    pending.add(each.index)
            if self.steps[index] or block in self.deciding:
                for each in self._controllers[index]:
                    if each not in self.deciding:
                        self.deciding.add(each)
                        pending.add(each.index)
            for each in self._controllers[index] if self._sets_flag else []:
                is_scalar = each in self.branches and self.branches[each].condition.reads & ~self._exec != 0
                if is_scalar and each not in self._exact_branches:
                    self._exact_branches.add(each)
                    pending.add(each.index)

    def _live_out(self, block: Block) -> Live:
        live = Live()
        for successor in block.successors:
            live.add(self.live_in[successor.index])
        if block in self.deciding and block in self.branches:
            reads = self.branches[block].condition.reads
            live.units |= reads
            if block in self._exact_branches:
                live.guarding |= reads
        return live

    def _walk(self, block: Block, has_points: bool) -> Live:
        live = self._live_out(block)
        self._sets_flag = False
        found: list[Step] = []
        written = self._writes[block.index]
        points = self._points[block.index] if has_points else []
        last = len(points) - 1
        stated, shadows = self._stated.get(block), self._masks.shadows[block.index]
        for position in range(len(written) - 1, -1, -1):
            if stated is not None:
                found += self._assumed(block, position, stated.get(position + 1, []), live)
            if live.dormant and written[position] & live.dormant and _ignores_exec(block.sites[position]):
                live.units |= whole_registers(written[position]) & live.dormant
            if written[position] & live.units:
                step = self._assignment(block, position, written[position], live)
                found.append(step)
                if step.is_masked and self._assignments.loaded is not None:
                    found += _loaded_before(step, self._assignments.loaded, live)
            if shadows and position in shadows and live.units >> 2 * shadows[position][0] & 15:
                copy = self._assignments.of_shadow(block, position, *shadows[position])
                if copy.writes & live.units:
                    found.append(copy)
                    live.units = live.units & ~copy.writes | copy.reads
                    if live.guarding & copy.writes:
                        live.guarding = live.guarding & ~copy.writes | copy.reads
            while last >= 0 and points[last].position == position:
                found.append(points[last])
                self._add_uses(points[last], live)
                last -= 1
        if stated is not None:
            found += self._assumed(block, 0, stated.get(0, []), live)
        found.reverse()
        self.steps[block.index] = found
        return live

    def _assumed(self, block: Block, position: int, stated: list[Stated], live: Live) -> list[Step]:
        found: list[Step] = []
        for site, assumption in stated:
            reads = 0
            for condition in assumption.conditions:
                reads |= condition.reads
            if reads & live.units:
                found.append(Assumed(block, position, assumption.conditions, reads & live.addressing))
                self.used[assumption] = site
                live.units |= reads
        return found

    def _add_uses(self, point: Point, live: Live) -> None:
        extent = point.use.range
        if extent is not None and point.roles:
            addressing = extent.address.reads
            for formula in extent.tile:
                addressing |= formula.reads
            if extent.aperture is not None:
                live.units |= extent.aperture.reads
            if self._watched and point.site in self._watched:
                point.formulas = extent.data
            if addressing & live.addressing != addressing:
                live.addressing |= addressing
            live.units |= addressing | self._exec
        elif point.roles & uses.AWAITS:
            self.live_at_wait.setdefault(point, Live()).add(live)
        for formula in point.formulas:
            live.units |= formula.reads

    def _assignment(self, block: Block, position: int, written: int, live: Live) -> Assignment:
        needed = whole_registers(written) & live.units
        feeds_address, exposed = needed & live.addressing != 0, needed & live.exposed
        if live.dormant:
            exposed |= needed & live.dormant
        if (
            exposed
            and self._masks.has_all_lanes(block, position)
            and not _ignores_exec(block.sites[position])
        ):
            live.dormant, live.exposed = without(live.dormant, exposed), without(live.exposed, exposed)
            exposed = 0
        is_guarding = needed & live.guarding != 0
        is_free_test = not (feeds_address or is_guarding) and block.sites[position] in self._input_tests
        step = self._assignments.at(block, position, needed, feeds_address, exposed != 0, is_free_test)
        if is_guarding:
            self._sets_flag |= not step.reads  # a constant, so the branches to here choose it
            live.guarding = without(live.guarding, needed ^ exposed) | step.reads
        if feeds_address:
            live.addressing = without(live.addressing, needed ^ exposed) | step.address_reads
        if exposed:
            is_whole = step.origin == steps.GATHERED and not step.is_masked
            live.dormant = without(live.dormant, exposed) if is_whole else live.dormant | exposed
            live.exposed = without(live.exposed, exposed)
        live.units ^= needed
        if step.sets_exec:
            live.units |= live.dormant
            live.exposed |= live.dormant | whole_registers(without(live.units, step.covered)) & VECTOR_UNITS
            live.dormant = 0
        if step.reads_idle_lanes:
            live.exposed |= step.reads & VECTOR_UNITS
        live.units |= step.reads
        return step


def _loaded_before(step: Assignment, loaded: LoadedData, live: Live) -> list[Step]:
    """If the lanes that a step leaves alone hold loaded data, no earlier write to them need be followed."""
    units = whole_registers(loaded.overwritten.get(step.site, 0)) & live.dormant & ~live.units
    if not units:
        return []
    live.dormant ^= units
    keys = keys_in(units)
    earlier = Assignment(step.block, step.position, keys, [NOT_FOLLOWED] * len(keys))
    earlier.origin = steps.GATHERED
    return [earlier]
