"""What is wrong with a route: branches that contradict each other, and those that might."""

from typing import Final

from wavefence.analysis.facts.knowledge import are_independent
from wavefence.analysis.facts.relations import Origins, Shape
from wavefence.analysis.facts.routes import Route
from wavefence.analysis.facts.slices import Branch, Writes
from wavefence.code.function import Block

Edge = tuple[Block, Block]

_MOST_GUESSES: Final = 32  # at each end of a path, that are held against each other


def _symbols(link: Route) -> int:
    symbols = 0
    for subject in link.subjects:
        symbols |= subject.symbols
    return symbols


def _combine_exactly(first: Route, second: Route) -> bool:
    pairs = [(mine, theirs) for mine in first.subjects for theirs in second.subjects]
    return bool(pairs) and all(mine is theirs or are_independent(mine, theirs) for mine, theirs in pairs)


class Doubts:
    """A route here has two parts: `head` leads to a fault's producer, and `route` goes on to the fault."""

    def __init__(self, writes: Writes, branches: dict[Block, Branch]) -> None:
        self._writes = writes
        self._branches = branches
        self._known_origins: Origins | None = None
        self._known_shape: Shape | None = None

    def _origins(self) -> Origins:
        self._known_origins = self._known_origins or Origins(self._writes, self._branches)
        return self._known_origins

    def _shape(self) -> Shape:
        self._known_shape = self._known_shape or Shape(self._writes.function)
        return self._known_shape

    def _causes(self, link: Route, followed: set[Block]) -> list[Block]:
        """The earlier branches that made this one impossible: the likeliest, until those are followed."""
        earlier = link.branches(link)[1:]
        if link.subjects:
            same = [each.source for each in earlier if link.subjects[0] in each.subjects]
            if same and not followed.issuperset(same + [link.source]):
                return same
            return [each.source for each in earlier if _symbols(each) & _symbols(link)]
        if link.source not in followed:
            return []
        return [each.source for each in earlier if self._origins().are_related(each.source, link.source)]

    def to_follow(self, routes: list[tuple[Route, Route]], followed: set[Block]) -> set[Block]:
        """The branches that it takes to see why some links of these routes cannot be taken."""
        links = {link for head, route in routes for link in route.branches(head) if link.is_impossible}
        return {block for link in links for block in [link.source] + self._causes(link, followed)}

    def is_contradicted(self, head: Route, route: Route, followed: set[Block]) -> bool:
        """By a link that is on the fault's path, or that tests an unknown which is tested there."""
        symbols = 0
        for link in route.branches(head):
            is_on_path = link.length > head.length
            symbols |= _symbols(link) if is_on_path else 0
            if link.is_impossible and (is_on_path or _symbols(link) & symbols):
                blocks = [link.source] + self._causes(link, followed)
                # A route goes round a loop as few times as it can, which may well be too few.
                if not (followed.issuperset(blocks) and any(map(self._shape().leaves_loop, blocks[:2]))):
                    return True
        return False

    def _may_clash(self, first: Route, second: Route, end: Block) -> bool:
        one, other, shape = first.source, second.source, self._shape()
        if one is other or _combine_exactly(first, second) or not self._origins().are_related(one, other):
            return False
        if shape.only_counts_trips(one, other) or shape.only_counts_trips(other, one):
            return False
        # Code is there to be run, so the ways that all paths to it take can combine.
        return not (shape.must_take(one, first.block, end) and shape.must_take(other, second.block, end))

    def detour(self, head: Route, route: Route, path: list[Block]) -> frozenset[Edge] | None:
        """The edges without which a path has each pair of doubtful branches combine the other way.

        It is empty if nothing is in doubt, and None if the fault cannot be reached so.
        """
        guesses = [link for link in route.branches(head) if link.is_guess]
        if len(guesses) < 2 or guesses[0].length <= head.length:
            return frozenset()
        shape = self._shape()
        deciders = shape.deciders(head.block)
        guesses = [link for link in guesses if link.length > head.length or link.source in deciders]
        del guesses[_MOST_GUESSES:-_MOST_GUESSES]
        turned: set[Edge] = set()
        kept: set[Edge] = set()
        for at, later in enumerate(guesses):
            for earlier in guesses[at + 1 :] if later.length > head.length else []:
                edges = [(later.source, later.block), (earlier.source, earlier.block)]
                if not turned.isdisjoint(edges) or not self._may_clash(earlier, later, path[-1]):
                    continue
                if not shape.rejoins(later.source, path[later.length - head.length :]):
                    onward = path[earlier.length - head.length :] if earlier.length > head.length else []
                    if not shape.rejoins(earlier.source, onward):
                        return None
                    edges.reverse()
                turned.add(edges[0])
                kept.add(edges[1])
        held = [(block, each) for block, way in kept - turned for each in block.successors if each is not way]
        return frozenset(turned.union(held))
