"""Drops the findings on paths that cannot happen, and lowers those on doubtful paths to warnings.

The checker is simply run again, on a function whose blocks are split by what the branches near its
findings say. So a fault that the repair of an impossible one would have hidden comes to light.
"""

from collections.abc import Callable
from itertools import pairwise
from typing import Final

from wavefence.analysis.facts.feasible import FeasiblePaths, feasible_paths
from wavefence.analysis.facts.knowledge import are_independent
from wavefence.analysis.facts.relations import Relations
from wavefence.analysis.facts.slices import Writes, branches_of
from wavefence.analysis.facts.unfolding import Copy
from wavefence.check.finding import ERROR, NOTE, WARNING, Finding
from wavefence.code.flow import reverse_post_order
from wavefence.code.function import Block, Function
from wavefence.code.instruction import Site

Checker = Callable[[Function], list[Finding]]
Edge = tuple[Block, Block]

_MOST_ROUNDS: Final = 3  # of taking in the branches on the paths that are left
_MOST_TRIALS: Final = 6  # of whether findings depend on their doubtful branches


class _Refined:
    """A function split by some of its branches."""

    def __init__(self, paths: FeasiblePaths, relations: Relations) -> None:
        function, copies = paths.as_function()
        self.function = function
        self._copies = copies
        self._paths = paths
        self._relations = relations

    def originals(self, path: list[Block]) -> list[Block]:
        return [self._copies[block.index].block for block in path]

    def doubtful_edges(self, finding: Finding) -> frozenset[Edge]:
        """Where its path guesses at a branch that may be tied to another on which it depends."""
        path = self.originals(finding.path)
        others = {*path[:-1], *self._relations.deciders(path[0])} if path else set()
        return frozenset(
            [
                (block, following)
                for block, following in pairwise(finding.path)
                if any(self._may_clash(self._copies[block.index], other) for other in others)
            ]
        )

    def _may_clash(self, copy: Copy, other: Block) -> bool:
        relations = self._relations
        if not copy.is_open or other is copy.block or not relations.are_related(copy.block, other):
            return False
        if relations.only_counts_trips(copy.block, other) or relations.only_counts_trips(other, copy.block):
            return False
        subject = self._paths.guesses.get(copy)
        theirs = self._paths.subjects.get(other)
        if subject is None or theirs is None:
            return True
        return subject not in theirs and not all(are_independent(subject, each) for each in theirs)

    def without(self, edges: frozenset[Edge]) -> Function:
        """With the branches at these edges going the other way, in all their copies."""
        cut = {
            (self._copies[source.index].block, self._copies[target.index].block) for source, target in edges
        }
        function = self.function.without_blocks()
        for block in self.function.blocks:
            function.add_block(block.label).sites = block.sites
        for block, copy in zip(self.function.blocks, self._copies, strict=True):
            for successor in block.successors:
                if not copy.is_open or (copy.block, self._copies[successor.index].block) not in cut:
                    function.blocks[block.index].link(function.blocks[successor.index])
        reached = set(reverse_post_order(function))
        for block in function.blocks:
            if block not in reached:
                block.sites = []
        return function


def _place(finding: Finding) -> tuple[Site, str]:
    return finding.site, finding.rule.name


def _grade(refined: _Refined, checker: Checker, findings: list[Finding]) -> None:
    """An error stays one if it also arises with its doubtful branches going the other way."""
    errors = [(each, refined.doubtful_edges(each)) for each in findings if each.severity == ERROR]
    certain = {_place(finding) for finding, edges in errors if not edges}
    trials: dict[frozenset[Edge], set[tuple[Site, str]]] = {}
    for finding, edges in errors:
        if _place(finding) in certain:
            continue
        if edges not in trials and len(trials) < _MOST_TRIALS:
            trials[edges] = {
                _place(each) for each in checker(refined.without(edges)) if each.severity == ERROR
            }
        if _place(finding) not in trials.get(edges, set()):
            finding.severity = WARNING
            finding.message += ", if related branches can combine so"


def _merged(findings: list[Finding], unrefined: list[Finding]) -> list[Finding]:
    """One finding for all the copies of a place."""
    counts = {_place(finding): finding.count for finding in unrefined}
    worst: dict[tuple[Site, str], Finding] = {}
    for severity in (ERROR, WARNING, NOTE):
        for finding in findings:
            if finding.severity == severity:
                finding.count = min(finding.count, counts.get(_place(finding), 1))
                worst.setdefault(_place(finding), finding)
    return list(worst.values())


def _blocks_behind(paths: list[list[Block]], relations: Relations) -> set[Block]:
    blocks = {block for path in paths for block in path[:-1]}
    for end in {block for path in paths for block in (path[0], path[-1])}:
        blocks |= relations.deciders(end)
    return blocks


def on_feasible_paths(function: Function, checker: Checker, findings: list[Finding]) -> list[Finding]:
    """`findings` are the checker's, on the function as it stands."""
    branches = branches_of(function)
    if not branches:
        return findings
    writes = Writes(function, exec_spoils_vectors=True)
    relations = Relations(writes, branches)
    paths = [each.path or function.blocks for each in findings if each.may_depend_on_branches()]
    followed: set[Block] = set()
    refined: _Refined | None = None
    found = findings
    for _ in range(_MOST_ROUNDS):
        behind = _blocks_behind(paths, relations)
        wanted = {block for block in behind | relations.related_to(behind) if block in branches}
        if wanted <= followed:
            break
        followed |= wanted
        chosen = {block: branch for block, branch in branches.items() if block in followed}
        refined = _Refined(feasible_paths(writes, chosen), relations)
        found = checker(refined.function)
        paths = [
            refined.originals(each.path) for each in found if each.path and each.may_depend_on_branches()
        ]
    if refined is None:
        return findings
    _grade(refined, checker, found)
    return _merged(found, findings)
