"""Running one path from a function's entry, to see what each branch on it had to assume."""

from typing import Final

from wavefence.ir.function import Block
from wavefence.values.feasible import FeasiblePaths
from wavefence.values.partitioning import ALL_WAVES, Copy, State
from wavefence.values.prefixes import Prefix
from wavefence.values.slices import Branch, Slice, Writes
from wavefence.values.terms import Term, Terms

_MOST_STATES: Final = 8
_HORIZON: Final = 400  # blocks


class Route:
    """A path up to the start of `block`. Paths that start alike share their first links."""

    def __init__(self, block: Block, before: "Route | None", states: list[State]) -> None:
        self.block = block
        self.before = before
        self.length: int = 0 if before is None else before.length + 1
        self.states = states
        self.onward: dict[Block, Route] = {}
        # About the branch that led here:
        self.is_branch = False  # whether there was one
        self.subjects: list[Term] = []  # the unknowns that it tested
        self.is_guess = False  # it could have gone the other way
        self.is_impossible = False  # it could only have gone the other way
        self.last_branch: Route | None = None if before is None else before.latest_branch()
        self.last_guess: Route | None = None if before is None else before.latest_guess()
        self.ends: dict[Prefix, Route] = {}  # of the paths that start here

    def latest_branch(self) -> "Route | None":
        return self if self.is_branch else self.last_branch

    def latest_guess(self) -> "Route | None":
        return self if self.is_guess else self.last_guess

    def recent_branches(self) -> list["Route"]:
        """The last links that a conditional branch leads to, latest first."""
        found: list[Route] = []
        link = self.latest_branch()
        while link is not None and link.length > self.length - _HORIZON:
            found.append(link)
            link = link.last_branch
        return found

    @property
    def source(self) -> Block:
        assert self.before is not None
        return self.before.block


class Routes:
    def __init__(self, writes: Writes, branches: dict[Block, Branch]) -> None:
        function = writes.function
        terms = Terms(0, 32 if function.target.wave32 else 64)
        self._runner = FeasiblePaths(function, terms, Slice(writes, {}, branches), branches)
        self.start = Route(function.blocks[0], None, [State({}, {}, ALL_WAVES)])

    def into(self, route: Route, block: Block) -> Route:
        known = route.onward.get(block)
        if known is None:
            known = route.onward[block] = self._extended(route, block)
        return known

    def along(self, head: Route, path: Prefix) -> Route:
        """`head` leads to the path's first block."""
        known, rest = path.since(lambda each: each in head.ends)
        route = head if known is None else head.ends[known]
        for each in rest:
            route = head.ends[each] = head if each.before is None else self.into(route, each.block)
        return route

    def _extended(self, route: Route, block: Block) -> Route:
        """An impossible way is taken all the same, so that later ones can be judged too."""
        kept: list[State] = []
        refused: list[State] = []
        subject: Term | None = None
        for state in route.states:
            copy = Copy(route.block, state, None)
            for successor, after in self._runner.run(copy, state.with_facts(state.facts)):
                (kept if successor is block else refused).append(after)
            subject = subject or copy.subject
        states = [self._runner.trimmed(block, each) for each in (kept or refused)[:_MOST_STATES]]
        if len(kept) > _MOST_STATES:
            states = [State({}, {}, ALL_WAVES)]
        extended = Route(block, route, states)
        if route.block in self._runner.branches:
            extended.is_branch = True
            extended.is_guess, extended.is_impossible = bool(kept and refused), not kept
            if subject is not None:
                extended.subjects = [subject]
            elif extended.is_guess:  # selects have decided it, on what tells their cases apart
                theirs = refused[0].facts
                extended.subjects = [
                    term for term, known in kept[0].facts.items() if theirs.get(term) != known
                ]
        return extended
