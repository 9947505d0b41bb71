"""Drops the findings on paths that cannot happen, and lowers those on doubtful paths to warnings.

This is trace partitioning, refined by counterexamples. Each finding's path is executed symbolically. Where
its branches contradict each other, the function is partitioned on just those and checked again. That
finds other paths to the same fault, and faults that the assumed repair of an infeasible one had hidden.
"""

from collections.abc import Callable
from typing import Final

from wavefence.checkers.finding import ERROR, NOTE, WARNING, Finding
from wavefence.ir.function import Block, Function
from wavefence.ir.instruction import Site
from wavefence.values.correlation import BranchCorrelation, Edge
from wavefence.values.feasible import feasible_paths
from wavefence.values.partitioning import ExplodedNode, function_of, size_of
from wavefence.values.slices import Branch, Writes, branches_of, registers_tested
from wavefence.values.symbolic_paths import Prefix, Prefixes, SymbolicPath, SymbolicPaths

Check = Callable[[Function], list[Finding]]
_Place = tuple[Site, str]

_MOST_REFINEMENTS: Final = 16  # rounds of taking in more branches
_RECHECK_BUDGET: Final = 20_000  # instructions to check again, besides twice the function's


def _place(finding: Finding) -> _Place:
    return finding.site, finding.rule.name


class _Partition:
    """A function with a copy of each block for every state in which some branches may leave it."""

    def __init__(self, writes: Writes, branches: dict[Block, Branch], routes: SymbolicPaths) -> None:
        self.paths = feasible_paths(writes, branches)
        self._routes = routes
        self._copies: dict[Block, list[ExplodedNode]] = {}
        self._reached: dict[
            ExplodedNode, dict[Prefix, set[ExplodedNode]]
        ] = {}  # from a copy, along each path
        self._heads: dict[ExplodedNode, SymbolicPath] = {self.paths.copies[0]: routes.start}
        for copy in self.paths.copies:
            self._copies.setdefault(copy.block, []).append(copy)

    def _goes_along(self, copy: ExplodedNode, path: Prefix) -> bool:
        ends = self._reached.setdefault(copy, {})
        known, rest = path.since(lambda each: each in ends)
        reached = {copy} if known is None else ends[known]
        for prefix in rest:
            if reached and prefix.before is not None:
                block = prefix.block
                reached = {each for earlier in reached for each in earlier.successors if each.block is block}
            ends[prefix] = reached
        return bool(reached)

    def _start_of(self, path: Prefix) -> ExplodedNode | None:
        return next(
            (each for each in self._copies.get(path.path[0], []) if self._goes_along(each, path)), None
        )

    def head_for(self, path: Prefix) -> SymbolicPath | None:
        """A route to the path's start, from which the path can be taken."""
        copy = self._start_of(path)
        way: list[ExplodedNode] = []
        while copy is not None and copy not in self._heads:
            way.append(copy)
            copy = copy.parent
        if copy is None:
            return None
        route = self._heads[copy]
        for each in reversed(way):
            route = self._heads[each] = self._routes.into(route, each.block)
        return route

    def check(self, checker: Check) -> list[Finding]:
        function, copies = self.paths.as_function()
        findings = checker(function)
        prefixes = Prefixes()
        originals: dict[Prefix, list[Block]] = {}  # a path of the original blocks that starts so
        for finding in findings:
            if finding.path:
                known, rest = prefixes.of(finding.path).since(lambda each: each in originals)
                finding.path = [] if known is None else originals[known][: known.length]
                for prefix in rest:
                    finding.path.append(copies[prefix.block.index].block)
                    originals[prefix] = finding.path
        return findings

    def around(self, path: Prefix, without: frozenset[Edge]) -> Function:
        """A function of just the other paths from the path's start to its end."""
        reached = [self._start_of(path) or self.paths.copies[0]]
        graph: dict[ExplodedNode, list[ExplodedNode]] = {}
        sources: dict[ExplodedNode, list[ExplodedNode]] = {reached[0]: []}
        for copy in reached:
            goes_on = copy.block is not path.block or not graph
            graph[copy] = [
                each for each in copy.successors if goes_on and (copy.block, each.block) not in without
            ]
            for each in graph[copy]:
                reached += [] if each in sources else [each]
                sources.setdefault(each, []).append(copy)
        useful = {copy for copy in reached if copy.block is path.block} | {reached[0]}
        pending = list(useful)
        while pending:
            new = {each for each in sources[pending.pop()] if each not in useful}
            useful |= new
            pending += new
        return function_of(self.paths.function, {copy: graph[copy] for copy in reached if copy in useful})


def one_for_each_place(findings: list[Finding], unpartitioned: list[Finding]) -> list[Finding]:
    """One finding for all the copies of a place."""
    counts = {_place(finding): finding.count for finding in unpartitioned}
    worst: dict[_Place, Finding] = {}
    for severity in (ERROR, WARNING, NOTE):
        for finding in findings:
            if finding.severity == severity:
                finding.count = min(finding.count, counts.get(_place(finding), 1))
                worst.setdefault(_place(finding), finding)
    return [finding for finding in findings if worst[_place(finding)] is finding]


class _Refinement:
    def __init__(self, function: Function, branches: dict[Block, Branch], checker: Check) -> None:
        self._branches = branches
        self._checker = checker
        self._writes = Writes(function, exec_spoils_vectors=True)
        self._routes = SymbolicPaths(self._writes, branches)
        self._doubts = BranchCorrelation(self._writes, branches)
        self._followed: set[Block] = set()
        self._is_full = False  # more branches would only be widened away
        self._prefixes = Prefixes()
        self._paths: dict[Finding, Prefix] = {}
        self._partition = _Partition(self._writes, {}, self._routes)
        self._rechecks: dict[tuple[Block, Block, frozenset[Edge]], set[_Place]] = {}
        self._budget = 2 * size_of(function) + _RECHECK_BUDGET

    def _heads(self, findings: list[Finding]) -> dict[Finding, SymbolicPath | None]:
        self._paths = {
            each: self._paths.get(each) or self._prefixes.of(each.path)
            for each in findings
            if each.may_depend_on_branches()
        }
        return {each: self._partition.head_for(path) for each, path in self._paths.items()}

    def _narrowed(self, routes: list[tuple[SymbolicPath, SymbolicPath]]) -> _Partition | None:
        """A partition on just the branches that test the same registers as an infeasible one on a path."""
        function = self._writes.function
        tested = {block: registers_tested(function, block, each) for block, each in self._branches.items()}
        registers = 0
        for head, route in routes:
            for link in route.recent_branches():
                if link.is_infeasible and link.length > head.length:
                    registers |= tested[link.source]
        chosen = {block: each for block, each in self._branches.items() if tested[block] & registers}
        partition = _Partition(self._writes, chosen, self._routes)
        return None if partition.paths.is_vague else partition

    def _ruled_out(self, partition: _Partition) -> int:
        return sum([partition.head_for(path) is None for path in self._paths.values()])

    def _follow_more(self, heads: dict[Finding, SymbolicPath | None]) -> bool:
        routes = [(head, self._routes.along(head, self._paths[each])) for each, head in heads.items() if head]
        wanted = self._followed | self._doubts.to_follow(routes, self._followed)
        if wanted == self._followed or self._is_full:
            return False
        chosen = {block: branch for block, branch in self._branches.items() if block in wanted}
        partition = _Partition(self._writes, chosen, self._routes)
        self._is_full = partition.paths.is_vague
        narrow = self._narrowed(routes) if partition.paths.is_vague else None
        if narrow is not None and self._ruled_out(narrow) > self._ruled_out(partition):
            partition = narrow
        elif partition.paths.overflowed and self._followed:
            return False
        self._partition, self._followed = partition, wanted
        return True

    def _is_certain(self, finding: Finding, head: SymbolicPath) -> bool:
        """A fault that also arises with its doubtful branches going the other way is certain too."""
        route = self._routes.along(head, self._paths[finding])
        if self._doubts.is_contradicted(head, route):
            return False
        edges = self._doubts.detour(head, route, finding.path)
        if not edges:
            return edges is not None
        key = (finding.path[0], finding.path[-1], edges)
        if key not in self._rechecks and self._budget > 0:
            trial = self._partition.around(self._paths[finding], edges)
            self._budget -= size_of(trial)
            self._rechecks[key] = {_place(each) for each in self._checker(trial) if each.severity == ERROR}
        return _place(finding) in self._rechecks.get(key, set())

    def run(self, findings: list[Finding]) -> list[Finding]:
        found = findings
        heads = self._heads(found)
        for _ in range(_MOST_REFINEMENTS):
            if not self._follow_more(heads):
                break
            heads = self._heads(found)
            if None in heads.values():
                found = self._partition.check(self._checker)
                heads = self._heads(found)
        self._doubts.settle(self._followed)
        for finding, head in heads.items():
            if finding.severity == ERROR and head is not None and not self._is_certain(finding, head):
                finding.severity = WARNING
                finding.message += ", if related branches can combine so"
        return found if found is findings else one_for_each_place(found, findings)


def on_feasible_paths(function: Function, checker: Check, findings: list[Finding]) -> list[Finding]:
    """`findings` are the checker's, on the function as it stands."""
    branches = branches_of(function)
    if not any(block in branches for finding in findings for block in finding.path[:-1]):
        return findings
    return _Refinement(function, branches, checker).run(findings)
