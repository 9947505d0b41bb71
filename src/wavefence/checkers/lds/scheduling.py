"""Lays a slice out as one list of steps."""

from wavefence.checkers.lds import uses
from wavefence.checkers.lds.slicing import Live, Slice
from wavefence.checkers.lds.steps import Jump, Liveness, Loop, Point, Schedule
from wavefence.graph.flow import loops_first_order, post_order
from wavefence.graph.summaries import summaries_of
from wavefence.ir.function import Block
from wavefence.isa.registers import VECTOR_UNITS


class _Layout:
    def __init__(self, code: Slice) -> None:
        self._code = code
        self._schedule = Schedule()
        self._starts: dict[Block, int] = {}
        self._latches: dict[Block, int] = {}  # by the loop's first block
        self._summaries = summaries_of(code.function)
        self._liveness: dict[tuple[int, int], Liveness] = {}
        reached = self._reached()
        self._order = [block for block in loops_first_order(code.function) if block in reached]
        self._ranks = {block: rank for rank, block in enumerate(self._order)}

    def _successors(self, block: Block) -> list[Block | None]:
        """A branch that decides nothing goes straight to where its arms meet. None is the end."""
        if block in self._code.deciding or len(block.successors) < 2:
            return [*block.successors] or [None]
        return [self._rejoin(block)]

    def _reached(self) -> set[Block]:
        blocks, useful = self._code.function.blocks, self._code.useful
        edges = [
            [each.index for each in self._successors(block) if each and each in useful] for block in blocks
        ]
        return {blocks[index] for index in post_order(0, edges)} & useful

    def _rejoin(self, block: Block) -> Block | None:
        blocks, index = self._code.function.blocks, self._code.post_dominators.parent(block.index)
        return blocks[index] if 0 <= index < len(blocks) else None

    def _live(self, live: Live) -> Liveness:
        key = (live.units | live.dormant, live.addressing)
        if key not in self._liveness:
            self._liveness[key] = Liveness(key[0], key[1])
        return self._liveness[key]

    def _loops_ending_at(self) -> dict[Block, list[Block]]:
        """For the last block of some loops, their first blocks, innermost first."""
        last: dict[Block, Block] = {}
        for block in self._order:
            for target in self._successors(block):
                if target is not None and self._ranks.get(target, len(self._order)) <= self._ranks[block]:
                    last[target] = block
        heads: dict[Block, list[Block]] = {}
        for head in sorted(last, key=lambda each: -self._ranks[each]):
            heads.setdefault(last[head], []).append(head)
        return heads

    def _place(self, source: Block, target: Block | None) -> int:
        if target is None or target not in self._starts:
            return self._schedule.end
        goes_back = self._ranks[target] <= self._ranks[source] and target in self._latches
        return self._latches[target] if goes_back else self._starts[target]

    def _is_idle(self, block: Block | None) -> bool:
        """Whether waves only pass through it. Its registers matter to `prefetches`."""
        return (
            block in self._starts
            and block is not None
            and not self._code.steps[block.index]
            and block not in self._latches
            and not self._summaries[block.index].reads & VECTOR_UNITS
        )

    def _shortcut(self, source: Block, target: Block | None, stops: set[Block | None]) -> int:
        while target is not None and target not in stops and self._is_idle(target):
            onward = self._successors(target)
            if len(onward) > 1 or self._ranks[target] <= self._ranks[source]:
                break
            source, target = target, onward[0]
        return self._place(source, target)

    def _add_steps(self, block: Block) -> None:
        schedule, code = self._schedule, self._code
        self._starts[block] = len(schedule.steps)
        schedule.live[len(schedule.steps)] = self._live(code.live_in[block.index])
        for step in code.steps[block.index]:
            if isinstance(step, Point) and step in code.live_at_wait:
                schedule.live[len(schedule.steps)] = self._live(code.live_at_wait[step])
            schedule.steps.append(step)

    def build(self) -> Schedule:
        schedule, code = self._schedule, self._code
        jumps: list[Jump] = []
        heads = self._loops_ending_at()
        for block in self._order:
            self._add_steps(block)
            is_decided = block in code.deciding and block in code.branches
            jumps.append(Jump(block, [], code.branches[block].condition if is_decided else None))
            schedule.steps.append(jumps[-1])
            for head in heads.get(block, []):
                latch = self._latches[head] = len(schedule.steps)
                schedule.loops[latch] = Loop(self._starts[head], latch)
                schedule.live[latch] = schedule.live[self._starts[head]]
                schedule.steps.append(Jump(block, [self._starts[head]], None))
        schedule.end = len(schedule.steps)
        schedule.live[schedule.end] = self._live(Live())
        entered: set[int] = set()
        rejoins = {self._rejoin(block) for block in code.deciding}
        for jump in jumps:
            targets = self._successors(jump.block)
            jump.targets = [self._place(jump.block, each) for each in targets]
            if len(targets) == 1:
                jump.targets = [self._shortcut(jump.block, targets[0], rejoins)]
            jump.rejoin = self._place(jump.block, self._rejoin(jump.block))
            jump.guards_barrier = jump.block in code.guards_barrier
            schedule.joins |= entered.intersection(jump.targets)
            entered.update(jump.targets)
        schedule.joins.update(schedule.loops)
        # Paths that met with different flags often become alike once a branch has tested those.
        tests = [each for each in jumps if each.condition and self._starts[each.block] in schedule.joins]
        schedule.joins.update([target for each in tests for target in each.targets])
        for loop in schedule.loops.values():
            schedule.joins.add(loop.head)
            for step in schedule.steps[loop.head : loop.latch]:
                if isinstance(step, Jump) and not all(loop.holds(target) for target in step.targets):
                    step.leaves_loop = True
                elif isinstance(step, Point) and step.roles & (uses.WRITES | uses.USES_BARRIER):
                    loop.only_reads = False
        return schedule


def schedule_of(code: Slice) -> Schedule:
    return _Layout(code).build()
