"""Where barriers are missing: the fewest places that lie between the two accesses of every race.

Each race can be cut at a set of places, which is an integer with a bit for each instruction. Races are taken
in the order of their later accesses, and each joins the first group with which it still shares a place. Along
straight code that is optimal, and the races that one lost barrier leaves always form one group.
"""

from wavefence.checkers.lds import uses
from wavefence.checkers.lds.execution import Execution
from wavefence.checkers.lds.phases import Conflict
from wavefence.checkers.lds.slicing import Slice
from wavefence.checkers.lds.steps import Point
from wavefence.graph.flow import DominatorTree, innermost_loops
from wavefence.ir.function import Block


class Cut:
    """Races that one barrier would end."""

    def __init__(self, places: int, is_legal: bool, race: Conflict) -> None:
        self.places = places  # none, if no one place lies on all paths between the accesses
        self.is_legal = is_legal  # whether all waves pass them equally often
        self.races = [race]
        self.late: list[Conflict] = []  # waits that earlier barriers lack, and that can be made here


class Placement:
    def __init__(self, code: Slice, execution: Execution) -> None:
        self._blocks = code.function.blocks
        self._starts = [0]
        for block in self._blocks:
            self._starts.append(self._starts[-1] + len(block.sites))
        self._barriers = [
            [each for each in steps if isinstance(each, Point) and each.roles & (uses.SIGNALS | uses.AWAITS)]
            for steps in code.steps
        ]
        self._trees: dict[Block, DominatorTree] = {}
        self._passed: dict[tuple[Block, Block], int] = {}
        self._loops = innermost_loops(code.function)
        end = execution.schedule.end
        # Waves that have left for good no longer count at a barrier, and the code already relies on that.
        parting = {
            each.block for each in execution.splitting if not (each.guards_barrier and end in each.targets)
        }
        self._legal = self._span(self._blocks[0], 0, self._starts[-1]) & ~self._inside_barriers()
        for block in code.controlled_by(parting):
            self._legal &= ~self._span(block, 0, len(block.sites))

    def _span(self, block: Block, first: int, end: int) -> int:
        return (1 << max(end - first, 0)) - 1 << self._starts[block.index] + first

    def only(self, block: Block, position: int) -> int:
        return self._span(block, position, position + 1)

    def _inside_barriers(self) -> int:
        """The places between a signal and its wait."""
        places = 0
        pending = [
            (point.block, point.position + 1)
            for points in self._barriers
            for point in points
            if point.use.roles & (uses.SIGNALS | uses.AWAITS) == uses.SIGNALS
        ]
        seen = set(pending)
        for block, first in pending:
            wait = self._next_wait(block, first)
            places |= self._span(block, first, len(block.sites) if wait < 0 else wait + 1)
            new = [(each, 0) for each in block.successors if wait < 0 and (each, 0) not in seen]
            seen.update(new)
            pending += new
        return places

    def _next_wait(self, block: Block, first: int) -> int:
        waits = [each.position for each in self._barriers[block.index] if each.roles & uses.AWAITS]
        return next((position for position in waits if position >= first), -1)

    def _has_barrier(self, block: Block, first: int, end: int) -> bool:
        """Whether a signal and then a wait lie between these positions."""
        is_signalled = False
        for point in self._barriers[block.index]:
            if first <= point.position < end:
                if is_signalled and point.roles & uses.AWAITS:
                    return True
                is_signalled |= point.roles & uses.SIGNALS != 0
        return False

    def _always_passed(self, source: Block, target: Block) -> int:
        """The places on every path between two blocks that has no barrier. -1 if all have one."""
        root = len(self._blocks)
        if source not in self._trees:
            edges = [
                []
                if self._has_barrier(block, 0, len(block.sites))
                else [each.index for each in block.successors]
                for block in self._blocks
            ]
            self._trees[source] = DominatorTree(root, [*edges, [each.index for each in source.successors]])
        if (source, target) not in self._passed:
            tree, places = self._trees[source], 0
            index = tree.parent(target.index)
            while 0 <= index < root:
                places |= self._span(self._blocks[index], 0, len(self._blocks[index].sites))
                index = tree.parent(index)
            self._passed[source, target] = places if index == root else -1
        return self._passed[source, target]

    def places_between(self, race: Conflict) -> int:
        if race.earlier.access is race.later.access:
            return 0
        return self._places_from(race.earlier.access.instruction, race.later.access.instruction)

    def _places_from(self, first: Point, last: Point) -> int:
        source, target, start = first.block, last.block, first.position + 1
        is_direct = source is target and first.position < last.position
        if is_direct and not self._has_barrier(source, start, last.position):
            return self._span(source, start, last.position + 1)
        if self._has_barrier(source, start, len(source.sites)) or self._has_barrier(target, 0, last.position):
            return 0
        between = self._always_passed(source, target)
        ends = self._span(source, start, len(source.sites)) | self._span(target, 0, last.position + 1)
        return 0 if between < 0 else between | ends

    def absorbs(self, cut: Cut, late: Conflict) -> bool:
        """Whether a wait that is missing at a barrier can be made at the cut instead. If so, it will be."""
        places = cut.places if late.is_at_barrier else 0
        for later, _ in late.needed_by:
            places &= self._places_from(late.place, later) if places and late.place else 0
        if places:
            cut.places = places
            cut.late.append(late)
        return places != 0

    def _stretch_of(self, race: Conflict) -> tuple[Block, int]:
        """The later access's block, and the barrier there that follows it."""
        later = race.later.access.instruction
        return later.block, self._next_wait(later.block, later.position)

    def cuts(self, races: list[Conflict]) -> list[Cut]:
        """Races with no place at all, as between two copies of a loop, go by the stretch that they end in."""
        places = {race: self.places_between(race) for race in races}
        cuts = self._shared_cuts({race: each for race, each in places.items() if each})
        stretches = {self._stretch_of(race): cut for cut in cuts if not cut.is_legal for race in cut.races}
        for race in [each for each in races if not places[each]]:
            if self._stretch_of(race) in stretches:
                stretches[self._stretch_of(race)].races.append(race)
            else:
                cuts.append(stretches.setdefault(self._stretch_of(race), Cut(0, False, race)))
        return cuts

    def _shared_cuts(self, races: dict[Conflict, int]) -> list[Cut]:
        cuts: list[Cut] = []
        for race, places in races.items():
            is_legal = places & self._legal != 0
            places &= self._legal if is_legal else -1
            alike = (each for each in reversed(cuts) if each.is_legal == is_legal)
            cut = next((each for each in alike if each.places & places), None)
            if cut is None:
                cuts.append(Cut(places, is_legal, race))
            else:
                cut.places &= places
                cut.races.append(race)
        return cuts

    def depth(self, block: Block) -> int:
        depth, loop = 0, self._loops[block.index]
        while loop is not None:
            depth, loop = depth + 1, loop.parent
        return depth

    def best_place(self, cut: Cut) -> tuple[Block, int]:
        """In as few loops as can be, and there as late as can be."""
        own = cut.races[0].later.access.instruction
        choices: list[tuple[int, bool, int, int]] = []
        for block in self._blocks:
            places = cut.places >> self._starts[block.index] & (1 << len(block.sites)) - 1
            is_own = block is own.block and places >> own.position & 1 == 1
            if places:
                choices.append(
                    (
                        -self.depth(block),
                        is_own,
                        block.index,
                        own.position if is_own else places.bit_length() - 1,
                    )
                )
        _, _, index, position = max(choices)
        return self._blocks[index], position
