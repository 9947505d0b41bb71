"""Cuts a function down to its LDS accesses, barriers and waits, and all that these depend on."""

import re
from typing import Final

from wavefence.checkers.lds import steps, uses
from wavefence.checkers.lds.launch import EXEC_KEY
from wavefence.checkers.lds.loaded_data import LoadedData
from wavefence.checkers.lds.reconvergence import Reconvergence
from wavefence.checkers.lds.steps import Assignment, Assumed, Point, Step
from wavefence.graph.flow import control_dependences
from wavefence.ir.assumption import Assumption
from wavefence.ir.function import Block, Function
from wavefence.ir.instruction import Instruction, Site
from wavefence.isa import arithmetic as op
from wavefence.isa import kinds
from wavefence.isa.arithmetic import NOT_FOLLOWED, Formula, keys_in
from wavefence.isa.registers import EXEC, EXEC_LO, MODE, VECTOR_UNITS, whole_registers
from wavefence.values.formulas import SemanticsCache, word_of
from wavefence.values.slices import Writes, branches_of

Stated = tuple[Site, Assumption]

_NOT_TRACED: Final = kinds.MAI | kinds.WMMA | kinds.SWMMAC | kinds.DPP | kinds.CALL | kinds.VINTRP
_ACROSS_LANES: Final = re.compile(
    "PERMLANE|PERMUTE|SWIZZLE|MOVREL|S_GETREG|S_MEMTIME|S_SENDMSG|S_BARRIER|S_GET_"
)
_NARROW_LOAD: Final = re.compile(r"_(?:(UBYTE|U8)|USHORT|U16)(?!_D16)")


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


class Live:
    """Sets of register units at one place, walking backwards.

    A vector instruction writes only the lanes that are on. An earlier value of its result can still matter
    if other lanes are on at the use, and EXEC was set otherwise when that value was written.
    """

    def __init__(self) -> None:
        self.units = 0
        self.addressing = 0  # those that feed addresses
        self.exposed = 0  # the VGPRs that are used in lanes to which their last write may not have gone
        self.dormant = 0  # the VGPRs that matter again beyond the previous change of EXEC

    def add(self, other: "Live") -> bool:
        before = (self.units, self.addressing, self.exposed, self.dormant)
        self.units |= other.units
        self.addressing |= other.addressing
        self.exposed |= other.exposed
        self.dormant |= other.dormant
        return before != (self.units, self.addressing, self.exposed, self.dormant)


class Slice:
    """`watched` are the stores whose data is wanted too."""

    def __init__(
        self, function: Function, points: list[list[Point]], watched: set[Site], stated: list[Stated]
    ) -> None:
        blocks = function.blocks
        self._stated = _by_place(function, stated) if stated else {}
        self.used: dict[Assumption, Site] = {}  # the assumptions that are about its registers
        self.function = function
        self.branches = branches_of(function)
        self._writes = Writes(function, exec_spoils_vectors=False).of_block
        self._semantics = function.context.get_for(SemanticsCache, function.target)
        self._exec = (EXEC_LO if function.target.wave32 else EXEC).units
        self._points = points
        self._watched = watched
        self.post_dominators, self._controllers = control_dependences(function)
        self.steps: list[list[Step]] = []
        self.live_in: list[Live] = []
        self.live_at_wait: dict[Point, Live] = {}
        self.deciding: set[Block] = set()  # the blocks whose branches matter
        self._loaded: LoadedData | None = None  # worked out once the slice has met a vector load
        self._has_met_load = False

        def having(roles: int) -> list[Block]:
            return [block for block in blocks if any(point.roles & roles for point in points[block.index])]

        essential = having(~uses.CALLS)
        self.useful = _closure(essential, [block.predecessors for block in blocks])
        counting = _closure(having(uses.ACCESSES), [block.successors for block in blocks]) & self.useful
        guards = [each for block in having(uses.USES_BARRIER) for each in self._controllers[block.index]]
        self.guards_barrier = _closure(guards, self._controllers)
        counted = [block for block in blocks if points[block.index] and block in counting]
        needed = essential + [block for block in counted if not self._is_optional(block)]
        self._solve(needed)
        if self._has_met_load:
            self._loaded = function.context.get_for(LoadedData, function)
            self._solve(needed)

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
        self.live_at_wait, self.deciding, self.used, self._has_met_load = {}, set(), {}, False
        kept = set(needed)
        pending = sorted(kept, key=lambda block: block.index)
        queued = set(pending)
        while pending and not self._has_met_load:
            block = pending.pop()
            queued.remove(block)
            grew = self.live_in[block.index].add(self._walk(block, block in kept))
            stale = block.predecessors.copy() if grew else []
            if self.steps[block.index] or block in self.deciding:
                new = [each for each in self._controllers[block.index] if each not in self.deciding]
                self.deciding.update(new)
                stale += new
            for each in stale:
                if each not in queued:
                    queued.add(each)
                    pending.append(each)

    def _live_out(self, block: Block) -> Live:
        live = Live()
        for successor in block.successors:
            live.add(self.live_in[successor.index])
        if block in self.deciding and block in self.branches:
            live.units |= self.branches[block].condition.reads
        return live

    def _walk(self, block: Block, has_points: bool) -> Live:
        live = self._live_out(block)
        found: list[Step] = []
        written = self._writes[block.index]
        points = self._points[block.index] if has_points else []
        last = len(points) - 1
        stated = self._stated.get(block)
        for position in range(len(written) - 1, -1, -1):
            if stated is not None:
                found += self._assumed(block, position, stated.get(position + 1, []), live)
            if written[position] & live.units:
                step = self._assignment(block, position, whole_registers(written[position]), live)
                found.append(step)
                if step.is_masked and self._loaded is not None:
                    found += _loaded_before(step, self._loaded, live)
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
        needed = written & live.units
        keys = keys_in(needed)
        step = Assignment(block, position, keys, [NOT_FOLLOWED] * len(keys))
        step.feeds_address = needed & live.addressing != 0
        self._find_formulas(step, needed & live.exposed != 0)
        sources = 0
        for formula in step.formulas:
            sources |= formula.reads
        if step.feeds_address:
            live.addressing = live.addressing & ~(needed & ~live.exposed) | sources
        for formula in step.sources:
            sources |= formula.reads
        if step.origin == steps.ONE_LANE and step.feeds_address:
            live.addressing |= sources
        exposed = needed & live.exposed
        if exposed:
            step.is_masked = step.origin not in (steps.ONE_LANE, steps.GATHERED)
            live.dormant = (
                live.dormant & ~exposed if step.origin == steps.GATHERED else live.dormant | exposed
            )
            live.exposed ^= exposed
        live.units ^= needed
        if needed & EXEC.units:
            step.sets_exec = True
            covered = self._reconvergence().covered[block.index].get(position, 0)
            live.units |= live.dormant
            live.exposed |= live.dormant | whole_registers(live.units & ~covered) & VECTOR_UNITS
            live.dormant = 0
        if (needed | sources) & VECTOR_UNITS or step.origin == steps.GATHERED:
            sources |= self._exec
            if "LANE_B" in step.site.instruction.opcode.name:  # it may read a lane that is off
                live.exposed |= sources & VECTOR_UNITS
        live.units |= sources
        return step

    def _reconvergence(self) -> Reconvergence:
        return self.function.context.get_for(Reconvergence, self.function)

    def _find_formulas(self, step: Assignment, is_exposed: bool) -> None:
        instruction = step.site.instruction
        name = instruction.opcode.name
        is_loaded = self._loaded is not None and step.site in self._loaded.results
        if is_loaded and (instruction.kind & kinds.LOADS or not step.feeds_address):
            step.origin, step.upper_bound = steps.GATHERED, 0 if is_exposed else _largest_loaded(name)
            return
        results = self._semantics.of(instruction).results
        step.formulas = [results.get(key, NOT_FOLLOWED) for key in step.keys]
        step.reads_first_lane = name.startswith("V_READFIRSTLANE")
        if any(not formula.is_known for formula in step.formulas):
            _find_origin(step, instruction)
            self._has_met_load |= step.origin == steps.LOADED and self._loaded is None
        elif name.startswith("S_OR_B") and instruction.writes & EXEC.units:
            saved = self._reconvergence().restores[step.block.index].get(step.position)
            for at, key in enumerate(step.keys):
                if saved is not None and op.units_of(key) & EXEC.units:
                    step.origin, step.formulas[at] = steps.RESTORED, word_of(saved, key - EXEC_KEY)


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


def _largest_loaded(name: str) -> int:
    """0 for a whole word."""
    narrow = _NARROW_LOAD.search(name) if "LOAD" in name or "READ" in name else None
    return 0 if narrow is None else 0xFF if narrow[1] else 0xFFFF


def _register_words(units: int) -> list[Formula]:
    return [Formula(op.REGISTER, key, []) for key in keys_in(whole_registers(units))]


def _find_origin(step: Assignment, instruction: Instruction) -> None:
    kind, name = instruction.kind, instruction.opcode.name
    reads = instruction.reads & ~(EXEC.units | MODE.units)
    if name.startswith("V_WRITELANE"):
        step.origin = steps.ONE_LANE
        step.sources = _register_words(instruction.writes)
        step.sources += [word_of(instruction.operand("src1")), word_of(instruction.operand("src0"))]
    elif kind & _NOT_TRACED or _ACROSS_LANES.search(name) or not instruction.writes:
        step.origin = steps.UNTRACED
    elif kind & kinds.LOADS and kind & kinds.STORES:
        step.origin = steps.EXCHANGED
    elif kind & kinds.LOADS:
        step.origin = steps.LOADED_ONCE if kind & kinds.SMEM else steps.LOADED
        step.upper_bound = _largest_loaded(name)
        step.sources = _register_words(reads)
        if (
            kind & kinds.FLAT_SCRATCH
            or "ADDTID" in name
            or (kind & kinds.BUFFER and not reads & VECTOR_UNITS)
        ):
            step.sources.append(Formula(op.LANE, 0, []))  # each lane may have memory of its own
    else:
        step.sources = _register_words(
            reads | (instruction.reads & EXEC_LO.units if kind & kinds.SALU else 0)
        )
        if instruction.writes != whole_registers(instruction.writes):
            step.sources += _register_words(instruction.writes)
