"""A function without the paths that break some assumptions.

Each assumption becomes a branch whose other way leads nowhere. The function is partitioned on those and on
the branches that share a value with them, and the pieces of each block are then put together again.
"""

from typing import Final

from wavefence.graph.cloning import clone_blocks
from wavefence.ir.assumption import Assumption
from wavefence.ir.function import Block, Function
from wavefence.ir.instruction import Site
from wavefence.isa import kinds
from wavefence.isa.arithmetic import Formula
from wavefence.values.correlation import BranchTaints
from wavefence.values.feasible import FeasiblePaths, feasible_paths
from wavefence.values.partitioning import ExplodedNode
from wavefence.values.slices import Branch, Writes, branches_of

Stated = tuple[Site, Assumption]

_NONE: Final[list[Assumption]] = []


def _falls_into(source: Block, block: Block) -> bool:
    """A branch's target comes first among its block's successors."""
    kind = source.sites[-1].instruction.kind if source.sites else 0
    return not kind & kinds.NO_FALLTHROUGH and not (kind & kinds.BRANCH and source.successors[0] is block)


class _SplitFunction:
    """Its blocks are cut at each assumption, where a block that tests it stands between the pieces."""

    def __init__(self, original: Function, stated: list[Stated]) -> None:
        self.function = original.without_blocks()
        self.tests: dict[Block, Stated] = {}
        self.starts: dict[Block, Block] = {}  # from the first piece of a block to the whole
        self._conditions: dict[Block, Formula] = {}
        self._at: dict[Site, list[Assumption]] = {}
        for site, assumption in stated:
            self._at.setdefault(site, []).append(assumption)
        entry = self.function.add_block()
        self.nowhere = self.function.add_block()
        firsts = [self.function.add_block() for _ in original.blocks]
        self._link(entry, original.blocks[0], firsts[0], True)
        for block in original.blocks:
            self.starts[firsts[block.index]] = block
            last = self._cut(block, firsts[block.index])
            for successor in block.successors:
                self._link(last, successor, firsts[successor.index], _falls_into(block, successor))
        self.branches = branches_of(self.function)
        for test, condition in self._conditions.items():
            self.branches[test] = Branch(condition, test.successors[0], self.nowhere)

    def _tested(self, piece: Block, site: Site, assumption: Assumption) -> Block:
        """The piece that follows once the assumption has held."""
        for condition in assumption.conditions:
            test, passed = self.function.add_block(), self.function.add_block()
            self.tests[test], self._conditions[test] = (site, assumption), condition
            piece.link(test)
            test.link(passed)
            test.link(self.nowhere)
            piece = passed
        return piece

    def _link(self, piece: Block, block: Block, first: Block, falls: bool) -> None:
        for assumption in self._at.get(block.sites[0], _NONE) if falls and block.sites else _NONE:
            if assumption.precedes_label:
                piece = self._tested(piece, block.sites[0], assumption)
        piece.link(first)

    def _cut(self, block: Block, piece: Block) -> Block:
        for position, site in enumerate(block.sites):
            here = self._at.get(site, _NONE)
            for each in here:
                if not each.holds_after(site.instruction) and (position or not each.precedes_label):
                    piece = self._tested(piece, site, each)
            piece.sites.append(site)
            for each in here:
                if each.holds_after(site.instruction) and not site.instruction.kind & kinds.BRANCH:
                    piece = self._tested(piece, site, each)
        return piece


class AssumedPaths:
    def __init__(self, function: Function, stated: list[Stated]) -> None:
        self._function = function
        split = self._split = _SplitFunction(function, stated)
        writes = Writes(split.function, exec_spoils_vectors=True)
        related = BranchTaints(writes, split.branches).related_to(list(split.tests))
        followed = {block: each for block, each in split.branches.items() if block in related}
        self._paths: FeasiblePaths = feasible_paths(writes, followed)
        if self._paths.is_vague:  # too many states, so follow just the branches that were ever decided
            decided = {
                copy.block for copy in self._paths.copies if len({each.block for each in copy.successors}) < 2
            }
            self._paths = feasible_paths(
                writes,
                {block: each for block, each in followed.items() if block in decided or block in split.tests},
            )

    def false(self) -> list[Stated]:
        """The assumptions with a condition that is reached, and holds on no path."""
        split = self._split
        passes: dict[tuple[Stated, Formula], bool] = {}
        for copy in self._paths.copies:
            if copy.block in split.tests:
                key = (split.tests[copy.block], split.branches[copy.block].condition)
                passes[key] = passes.get(key, False) or any(
                    each.block is not split.nowhere for each in copy.successors
                )
        return list(dict.fromkeys([key[0] for key, passed in passes.items() if not passed]))

    def _doomed(self) -> set[ExplodedNode]:
        """The copies from which every way breaks an assumption."""
        copies = self._paths.copies
        ways = {copy: len(copy.successors) for copy in copies}
        sources: dict[ExplodedNode, list[ExplodedNode]] = {}
        for copy in copies:
            for successor in copy.successors:
                sources.setdefault(successor, []).append(copy)
        doomed = [copy for copy in copies if copy.block is self._split.nowhere]
        for copy in doomed:
            for source in sources.get(copy, []):
                ways[source] -= 1
                if not ways[source]:
                    doomed.append(source)
        return set(doomed)

    def _next_starts(self, copy: ExplodedNode, doomed: set[ExplodedNode]) -> list[ExplodedNode]:
        starts: list[ExplodedNode] = []
        seen = {copy}
        pending = [copy]
        for piece in pending:
            for each in piece.successors:
                if each in doomed:
                    continue
                if each.block in self._split.starts:
                    starts += [] if each in starts else [each]
                elif each not in seen:
                    seen.add(each)
                    pending.append(each)
        return starts

    def as_function(self) -> tuple[Function, list[Block]] | None:
        """The paths that are left, and the original of each block. None if there is no such path."""
        doomed, wholes = self._doomed(), self._split.starts
        entries = self._next_starts(self._paths.copies[0], doomed)
        if not entries:
            return None
        graph: dict[ExplodedNode, list[ExplodedNode]] = {}
        pending = entries.copy()
        for copy in pending:
            if copy not in graph:
                graph[copy] = self._next_starts(copy, doomed)
                pending += graph[copy]
        for other in entries[1:]:  # a function has one entry
            graph[entries[0]] = list(dict.fromkeys(graph[entries[0]] + graph[other]))
        copies = sorted(graph, key=lambda copy: wholes[copy.block].index)
        places = {copy: place for place, copy in enumerate(copies)}
        originals = [wholes[copy.block] for copy in copies]
        edges = [
            [
                places[each]
                for target in block.successors
                for each in graph[copy]
                if wholes[each.block] is target
            ]
            for copy, block in zip(copies, originals, strict=True)
        ]
        function = self._function.without_blocks()
        clone_blocks(function, originals, edges)
        return function, originals
