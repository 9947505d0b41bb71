"""Correlated branches on the path to a fault: those that contradict each other, and those that might.

A contradiction comes from the path's constraints. Two undecided branches *might* contradict each other
if one value flows into both, by arithmetic that the constraints do not capture.
"""

from typing import Final

from wavefence.graph.dataflow import Problem, solve
from wavefence.graph.flow import Loop, dominators, innermost_loops, post_dominators
from wavefence.ir.function import Block, Function
from wavefence.isa import arithmetic as op
from wavefence.isa import kinds
from wavefence.isa.arithmetic import keys_in
from wavefence.isa.registers import EXEC
from wavefence.values.constraints import are_independent
from wavefence.values.slices import Branch, Slice, SliceStep, Writes, sources_of
from wavefence.values.symbolic_paths import SymbolicPath

_Taints = dict[int, int]  # for each register key, a bit for each value that went into it


class _TaintFlow(Problem[_Taints]):
    """Taint analysis: which inputs, loads and counters flow into each branch. Sets join by union.

    Constants and EXEC carry no taint, since they would relate all branches.
    """

    def __init__(self, writes: Writes, branches: dict[Block, Branch]) -> None:
        self.of_branch: dict[Block, int] = dict.fromkeys(branches, 0)
        self._branches = branches
        self._code = Slice(writes, branches, through_unknown=True)
        self._bits: dict[tuple[int, int, int], int] = {}

    def _bit(self, name: tuple[int, int, int]) -> int:
        return 1 << self._bits.setdefault(name, len(self._bits))

    def initial(self, block: Block) -> _Taints:
        return {key: self._bit((-1, 0, key)) for key in keys_in(self._code.live_in[block.index])}

    def copy(self, state: _Taints) -> _Taints:
        return state.copy()

    def join(self, state: _Taints, other: _Taints) -> bool:
        grew = False
        for key, taints in other.items():
            if taints & ~state.get(key, 0):
                state[key] = state.get(key, 0) | taints
                grew = True
        return grew

    def transfer(self, block: Block, state: _Taints) -> _Taints | None:
        for step in self._code.steps[block.index]:
            state.update({key: self._result(block, step, at, state) for at, key in enumerate(step.keys)})
        if block in self._branches:
            reads = self._branches[block].condition.reads
            self.of_branch[block] = _taints_in(reads & ~EXEC.units or reads, state)
        live = 0
        for successor in block.successors:
            live |= self._code.live_in[successor.index]
        return {key: taints for key, taints in state.items() if live >> 2 * key & 1}

    def _result(self, block: Block, step: SliceStep, at: int, state: _Taints) -> int:
        instruction = block.sites[step.position].instruction
        key, formula = step.keys[at], step.formulas[at]
        if instruction.kind & kinds.SMEM and instruction.operand("sbase").units:  # one address, one value
            word = key - instruction.operands[0].register.key
            address = instruction.operand("offset").value + 4 * word
            return self._bit((-2, instruction.operand("sbase").register.first, address))
        taints = _taints_in(
            formula.reads & ~EXEC.units if formula.is_known else sources_of(instruction), state
        )
        if formula.operation in (op.CONSTANT, op.REGISTER) or (taints and formula.is_known):
            return taints
        is_new = not formula.is_known or formula.operation in (op.ADD, op.SUBTRACT)  # a load or a counter
        return taints | self._bit((block.index, step.position, key)) if is_new else taints


def _taints_in(units: int, state: _Taints) -> int:
    taints = 0
    for key in keys_in(units):
        taints |= state.get(key, 0)
    return taints


class BranchTaints:
    def __init__(self, writes: Writes, branches: dict[Block, Branch]) -> None:
        flow = _TaintFlow(writes, branches)
        solve(writes.function, flow)
        self._taints = flow.of_branch

    def are_related(self, first: Block, second: Block) -> bool:
        """Whether some value goes into the branches of both."""
        return self._taints[first] & self._taints[second] != 0

    def related_to(self, blocks: list[Block]) -> set[Block]:
        """These blocks, and those whose branches share a value with one of theirs."""
        taints = 0
        for block in blocks:
            taints |= self._taints[block]
        return {block for block, mine in self._taints.items() if mine & taints}.union(blocks)


class _ControlStructure:
    def __init__(self, function: Function) -> None:
        self._dominators = dominators(function)
        self._post_dominators = post_dominators(function)
        self._loops = innermost_loops(function)
        self._dependences: dict[Block, list[Block]] = {}

    def must_take(self, source: Block, target: Block, end: Block) -> bool:
        """Whether all paths to `end` go over this edge."""
        others = [each for each in target.predecessors if each is not source]
        return all(self._dominators.dominates(target, each) for each in [end] + others)

    def rejoins(self, block: Block, path: list[Block], start: int) -> bool:
        """Whether another block of the path, from `start` on, post-dominates this one."""
        for at in range(start, len(path)):
            if path[at] is not block and self._post_dominators.dominates(path[at], block):
                return True
        return False

    def leaves_loop(self, block: Block) -> bool:
        return self._loop_left_by(block) is not None

    def _direct_dependences(self, block: Block) -> list[Block]:
        """Found on demand, as few blocks are asked about. Unlike in `graph.flow`, never the block itself."""
        dependences = self._dependences.get(block)
        if dependences is None:
            dependences = self._dependences[block] = []
            seen = {block}
            post_dominated = [block]
            for later in post_dominated:
                known = None if later is block else self._dependences.get(later)  # skip its region
                for earlier in later.predecessors if known is None else known:
                    if earlier not in seen:
                        seen.add(earlier)
                        (
                            post_dominated if self._post_dominators.dominates(block, earlier) else dependences
                        ).append(earlier)
        return dependences

    def control_dependences(self, block: Block) -> set[Block]:
        """The blocks on whose branches this one is control dependent, transitively."""
        found: set[Block] = set()
        pending = [block]
        while pending:
            new = [each for each in self._direct_dependences(pending.pop()) if each not in found]
            found.update(new)
            pending += new
        return found

    def _is_in(self, block: Block, loop: Loop) -> bool:
        around = self._loops[block.index]
        while around is not None and around is not loop:
            around = around.parent
        return around is not None

    def _loop_left_by(self, block: Block) -> Loop | None:
        loop = self._loops[block.index]
        return None if loop is None or all(self._is_in(each, loop) for each in block.successors) else loop

    def only_counts_trips(self, block: Block, other: Block) -> bool:
        """Whether this block's branch leaves a loop, and the other is outside that loop or leaves it too."""
        loop = self._loop_left_by(block)
        return loop is not None and (not self._is_in(other, loop) or self._loop_left_by(other) is loop)


Edge = tuple[Block, Block]

_MOST_UNDECIDED: Final = 32  # at each end of a path, that are compared pairwise


def _symbols(link: SymbolicPath) -> int:
    symbols = 0
    for subject in link.subjects:
        symbols |= subject.symbols
    return symbols


def _combine_exactly(first: SymbolicPath, second: SymbolicPath) -> bool:
    pairs = [(mine, theirs) for mine in first.subjects for theirs in second.subjects]
    return bool(pairs) and all(mine is theirs or are_independent(mine, theirs) for mine, theirs in pairs)


class _Summary:
    """The branches from the end of a head up to some link."""

    def __init__(self, symbols: int, is_contradicted: bool, first_undecided: list[SymbolicPath]) -> None:
        self.symbols = symbols  # that they test
        self.is_contradicted = is_contradicted
        self.first_undecided = first_undecided  # latest first, with those before the head that decide it


class _Head:
    """What is known of the routes that start with one head. Many faults may share them."""

    def __init__(self, route: SymbolicPath) -> None:
        self.branches = route.recent_branches()
        self.infeasible = [link for link in self.branches if link.is_infeasible]
        self.summaries: dict[SymbolicPath, _Summary] = {}


class BranchCorrelation:
    """`head` is a path from the entry to a fault's producer, and `route` continues it to the fault.

    A branch is "followed" if the function has been partitioned on it.
    """

    def __init__(self, writes: Writes, branches: dict[Block, Branch]) -> None:
        self._writes = writes
        self._branches = branches
        self._known_taints: BranchTaints | None = None
        self._known_structure: _ControlStructure | None = None
        self._followed: set[Block] = set()
        self._heads: dict[SymbolicPath, _Head] = {}
        self._contradictions: dict[SymbolicPath, bool] = {}
        # For each undecided branch: the earlier ones that it was compared with, and those that are related.
        self._compared: dict[SymbolicPath, tuple[set[SymbolicPath], set[SymbolicPath]]] = {}

    def _taints(self) -> BranchTaints:
        self._known_taints = self._known_taints or BranchTaints(self._writes, self._branches)
        return self._known_taints

    def _structure(self) -> _ControlStructure:
        self._known_structure = self._known_structure or _ControlStructure(self._writes.function)
        return self._known_structure

    def _causes(self, link: SymbolicPath, followed: set[Block]) -> list[Block]:
        """The earlier branches that may have made this edge infeasible.

        Those that test the same subject come first. The net widens once they are followed.
        """
        earlier = link.recent_branches()[1:]
        if link.subjects:
            same = [each.source for each in earlier if link.subjects[0] in each.subjects]
            if same and not followed.issuperset(same + [link.source]):
                return same
            return [each.source for each in earlier if _symbols(each) & _symbols(link)]
        if link.source not in followed:
            return []
        return [each.source for each in earlier if self._taints().are_related(each.source, link.source)]

    def to_follow(self, routes: list[tuple[SymbolicPath, SymbolicPath]], followed: set[Block]) -> set[Block]:
        """The branches to partition on, so that the infeasible edges of these paths disappear."""
        links: set[SymbolicPath] = set()
        seen: set[tuple[SymbolicPath, SymbolicPath]] = set()
        for head, route in routes:
            link = route.latest_branch()
            while link is not None and link.length > head.length and (head, link) not in seen:
                seen.add((head, link))
                links.add(link)
                link = link.last_branch
        for head in {head for head, _ in routes}:
            links.update(head.recent_branches())
        infeasible = [link for link in links if link.is_infeasible]
        return {block for link in infeasible for block in [link.source] + self._causes(link, followed)}

    def settle(self, followed: set[Block]) -> None:
        """Say which branches are followed in the end, before any route is judged."""
        self._followed = followed

    def _contradicts(self, link: SymbolicPath) -> bool:
        if link.is_infeasible and link not in self._contradictions:
            blocks = [link.source] + self._causes(link, self._followed)
            # A route goes round a loop as few times as it can, which may well be too few.
            is_excused = self._followed.issuperset(blocks) and any(
                map(self._structure().leaves_loop, blocks[:2])
            )
            self._contradictions[link] = not is_excused
        return link.is_infeasible and self._contradictions[link]

    def _head(self, head: SymbolicPath) -> _Head:
        if head not in self._heads:
            known = self._heads[head] = _Head(head)
            undecided = [link for link in known.branches if link.is_undecided]
            dependences = self._structure().control_dependences(head.block) if undecided else set()
            deciding = [link for link in undecided if link.source in dependences]
            known.summaries[head] = _Summary(0, False, deciding)
        return self._heads[head]

    def _summary(self, head: SymbolicPath, route: SymbolicPath) -> _Summary:
        summaries = self._head(head).summaries
        new: list[SymbolicPath] = []
        link = route.latest_branch()
        while link is not None and link.length > head.length and link not in summaries:
            new.append(link)
            link = link.last_branch
        summary = summaries[link if link is not None and link.length > head.length else head]
        for each in reversed(new):
            undecided = summary.first_undecided
            if each.is_undecided and len(undecided) < _MOST_UNDECIDED:
                undecided = [each] + undecided
            is_contradicted = summary.is_contradicted or self._contradicts(each)
            summary = summaries[each] = _Summary(summary.symbols | _symbols(each), is_contradicted, undecided)
        return summary

    def is_contradicted(self, head: SymbolicPath, route: SymbolicPath) -> bool:
        """Whether an infeasible edge is on the fault's path, or tests an unknown that is tested there."""
        summary = self._summary(head, route)
        return summary.is_contradicted or any(
            _symbols(link) & summary.symbols and self._contradicts(link)
            for link in self._head(head).infeasible
        )

    def _undecided(self, head: SymbolicPath, route: SymbolicPath) -> list[SymbolicPath]:
        """The undecided branches, latest first; of many, only the first and the last few.

        Empty if none lies between the producer and the fault.
        """
        latest: list[SymbolicPath] = []
        link = route.latest_undecided()
        while link is not None and link.length > head.length and len(latest) < _MOST_UNDECIDED:
            latest.append(link)
            link = link.last_undecided
        if not latest:
            return latest
        undecided = latest + [
            each for each in self._summary(head, route).first_undecided if each.length < latest[-1].length
        ]
        del undecided[_MOST_UNDECIDED:-_MOST_UNDECIDED]
        return undecided

    def _are_related(self, first: SymbolicPath, second: SymbolicPath) -> bool:
        one, other, structure = first.source, second.source, self._structure()
        if one is other or not self._taints().are_related(one, other) or _combine_exactly(first, second):
            return False
        return not (structure.only_counts_trips(one, other) or structure.only_counts_trips(other, one))

    def _relatives(self, later: SymbolicPath, earlier: list[SymbolicPath]) -> list[SymbolicPath]:
        """Those earlier branches that share a value with this one, in a way that the constraints miss."""
        if later not in self._compared:
            self._compared[later] = (set(), set())
        compared, related = self._compared[later]
        if not compared.issuperset(earlier):
            related.update(
                [each for each in earlier if each not in compared and self._are_related(each, later)]
            )
            compared.update(earlier)
        return [each for each in earlier if each in related] if related else []

    def _must_combine(self, first: SymbolicPath, second: SymbolicPath, end: Block) -> bool:
        """Whether every path to `end` takes both edges. Code is assumed reachable, so they are compatible."""
        structure = self._structure()
        return structure.must_take(first.source, first.block, end) and structure.must_take(
            second.source, second.block, end
        )

    def detour(self, head: SymbolicPath, route: SymbolicPath, path: list[Block]) -> frozenset[Edge] | None:
        """The edges to remove, so that of each related pair of branches, one goes the other way.

        If the fault is still found without them, it does not depend on how the pairs are correlated.
        Empty if no branches are related; None if a flipped branch would not rejoin the path.
        """
        undecided = self._undecided(head, route)
        if len(undecided) < 2:
            return frozenset()
        structure = self._structure()
        flipped: set[Edge] = set()
        kept: set[Edge] = set()
        for at, later in enumerate(undecided):
            for earlier in self._relatives(later, undecided[at + 1 :]) if later.length > head.length else []:
                if (later.source, later.block) in flipped:
                    break
                edges = [(later.source, later.block), (earlier.source, earlier.block)]
                if not flipped.isdisjoint(edges) or self._must_combine(earlier, later, path[-1]):
                    continue
                if not structure.rejoins(later.source, path, later.length - head.length):
                    start = earlier.length - head.length
                    if start <= 0 or not structure.rejoins(earlier.source, path, start):
                        return None
                    edges.reverse()
                flipped.add(edges[0])
                kept.add(edges[1])
        held = [
            (block, each) for block, way in kept - flipped for each in block.successors if each is not way
        ]
        return frozenset(flipped.union(held))
