"""Symbolic execution of single paths from a function's entry, to see what each branch on them assumes.

Paths are kept in tries, so that what is worked out along one serves all that start as it does.
"""

from collections.abc import Callable
from typing import Final

from wavefence.ir.function import Block
from wavefence.values.feasible import FeasiblePaths
from wavefence.values.partitioning import ExplodedNode, SymbolicState
from wavefence.values.patterns import Patterns
from wavefence.values.slices import Branch, Slice, Writes
from wavefence.values.terms import Term, Terms


class Prefix:
    """The first `length` blocks of `path`."""

    def __init__(self, path: list[Block], before: "Prefix | None") -> None:
        self.path = path
        self.before = before
        self.length: int = 1 if before is None else before.length + 1
        self.block = path[self.length - 1]
        self.onward: dict[Block, Prefix] = {}

    def since(self, is_known: Callable[["Prefix"], bool]) -> tuple["Prefix | None", list["Prefix"]]:
        """The longest of its prefixes that is known, and those that are longer, in order."""
        unknown: list[Prefix] = []
        prefix: Prefix | None = self
        while prefix is not None and not is_known(prefix):
            unknown.append(prefix)
            prefix = prefix.before
        unknown.reverse()
        return prefix, unknown


class Prefixes:
    def __init__(self) -> None:
        self._latest: dict[tuple[Block, int, Block], Prefix] = {}  # by first block, length and last block
        self._roots: dict[Block, Prefix] = {}

    def _known_start(self, path: list[Block]) -> Prefix:
        """A prefix that is in the trie. Paths mostly differ near their ends, so the search starts there."""
        for length in range(len(path), 1, -1):
            prefix = self._latest.get((path[0], length, path[length - 1]))
            if prefix is not None:
                if prefix.path is path or prefix.path[:length] == path[:length]:
                    return prefix
                break
        if path[0] not in self._roots:
            self._roots[path[0]] = Prefix(path, None)
        return self._roots[path[0]]

    def of(self, path: list[Block]) -> Prefix:
        """The path must not be changed afterwards."""
        prefix = self._known_start(path)
        for block in path[prefix.length :]:
            if block not in prefix.onward:
                prefix.onward[block] = Prefix(path, prefix)
            prefix = prefix.onward[block]
            self._latest[path[0], prefix.length, block] = prefix
        return prefix


_MOST_STATES: Final = 8  # that selects may split a path into, before they keep only ranges
_LOOKBACK: Final = 400  # how many blocks back a branch is compared with earlier ones


class SymbolicPath:
    """A path up to the start of `block`. Each link of the trie is one edge taken."""

    def __init__(self, block: Block, before: "SymbolicPath | None", states: list[SymbolicState]) -> None:
        self.block = block
        self.before = before
        self.length: int = 0 if before is None else before.length + 1
        self.states = states
        self.onward: dict[Block, SymbolicPath] = {}
        # About the branch that led here:
        self.is_branch = False  # whether there was one
        self.subjects: list[Term] = []  # the unknowns that it tested
        self.is_undecided = False  # the constraints allowed both ways
        self.is_infeasible = False  # they allowed only the other way
        self.last_branch: SymbolicPath | None = None if before is None else before.latest_branch()
        self.last_undecided: SymbolicPath | None = None if before is None else before.latest_undecided()
        self.ends: dict[Prefix, SymbolicPath] = {}  # of the paths that start here

    def latest_branch(self) -> "SymbolicPath | None":
        return self if self.is_branch else self.last_branch

    def latest_undecided(self) -> "SymbolicPath | None":
        return self if self.is_undecided else self.last_undecided

    def recent_branches(self) -> list["SymbolicPath"]:
        """The last links that a conditional branch leads to, latest first."""
        found: list[SymbolicPath] = []
        link = self.latest_branch()
        while link is not None and link.length > self.length - _LOOKBACK:
            found.append(link)
            link = link.last_branch
        return found

    @property
    def source(self) -> Block:
        assert self.before is not None
        return self.before.block


class SymbolicPaths:
    def __init__(self, writes: Writes, branches: dict[Block, Branch]) -> None:
        function = writes.function
        terms = Terms(32 if function.target.wave32 else 64, function.context.get(Patterns))
        self._runner = FeasiblePaths(function, terms, Slice(writes, branches), branches)
        self.start = SymbolicPath(function.blocks[0], None, [SymbolicState({}, {})])

    def into(self, route: SymbolicPath, block: Block) -> SymbolicPath:
        known = route.onward.get(block)
        if known is None:
            known = route.onward[block] = self._extended(route, block)
        return known

    def along(self, head: SymbolicPath, path: Prefix) -> SymbolicPath:
        """`head` leads to the path's first block."""
        known, rest = path.since(lambda each: each in head.ends)
        route = head if known is None else head.ends[known]
        for each in rest:
            route = head.ends[each] = head if each.before is None else self.into(route, each.block)
        return route

    def _extended(self, route: SymbolicPath, block: Block) -> SymbolicPath:
        """An infeasible edge is taken all the same, so that later ones can be judged too."""
        kept: list[SymbolicState] = []
        refused: list[SymbolicState] = []
        subject: Term | None = None
        for splits in (True, False):
            self._runner.splits_at_selects = splits
            kept, refused, subject = [], [], None
            for state in route.states:
                copy = ExplodedNode(route.block, state, None)
                for successor, after in self._runner.run(copy, state.with_facts(state.facts)):
                    (kept if successor is block else refused).append(after)
                subject = subject or copy.subject
            if len(kept) <= _MOST_STATES:
                break
        states = [self._runner.trimmed(block, each) for each in (kept or refused)[:_MOST_STATES]]
        if len(kept) > _MOST_STATES:
            states = [SymbolicState({}, {})]
        extended = SymbolicPath(block, route, states)
        if route.block in self._runner.branches:
            extended.is_branch = True
            extended.is_undecided, extended.is_infeasible = bool(kept and refused), not kept
            if subject is not None:
                extended.subjects = [subject]
            elif extended.is_undecided:  # earlier selects decided it, so it tests what they tested
                theirs = refused[0].facts
                extended.subjects = [
                    term for term, known in kept[0].facts.items() if theirs.get(term) != known
                ]
        return extended
