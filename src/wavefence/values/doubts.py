"""What is wrong with a route: branches that contradict each other, and those that might."""

from typing import Final

from wavefence.ir.function import Block
from wavefence.values.knowledge import are_independent
from wavefence.values.relations import Origins, Shape
from wavefence.values.routes import Route
from wavefence.values.slices import Branch, Writes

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


class _Stretch:
    """What the branches from a head up to some link come to."""

    def __init__(self, symbols: int, is_contradicted: bool, first_guesses: list[Route]) -> None:
        self.symbols = symbols  # that they test
        self.is_contradicted = is_contradicted
        self.first_guesses = first_guesses  # latest first, with those before the head that decide it


class _Head:
    """What is known of the routes that start with one head. Many faults may share them."""

    def __init__(self, route: Route) -> None:
        self.branches = route.recent_branches()
        self.impossible = [link for link in self.branches if link.is_impossible]
        self.stretches: dict[Route, _Stretch] = {}


class Doubts:
    """A route here has two parts: `head` leads to a fault's producer, and `route` goes on to the fault."""

    def __init__(self, writes: Writes, branches: dict[Block, Branch]) -> None:
        self._writes = writes
        self._branches = branches
        self._known_origins: Origins | None = None
        self._known_shape: Shape | None = None
        self._followed: set[Block] = set()
        self._heads: dict[Route, _Head] = {}
        self._contradictions: dict[Route, bool] = {}
        self._compared: dict[Route, tuple[set[Route], set[Route]]] = {}  # earlier guesses, and the related

    def _origins(self) -> Origins:
        self._known_origins = self._known_origins or Origins(self._writes, self._branches)
        return self._known_origins

    def _shape(self) -> Shape:
        self._known_shape = self._known_shape or Shape(self._writes.function)
        return self._known_shape

    def _causes(self, link: Route, followed: set[Block]) -> list[Block]:
        """The earlier branches that made this one impossible: the likeliest, until those are followed."""
        earlier = link.recent_branches()[1:]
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
        links: set[Route] = set()
        seen: set[tuple[Route, Route]] = set()
        for head, route in routes:
            link = route.latest_branch()
            while link is not None and link.length > head.length and (head, link) not in seen:
                seen.add((head, link))
                links.add(link)
                link = link.last_branch
        for head in {head for head, _ in routes}:
            links.update(head.recent_branches())
        impossible = [link for link in links if link.is_impossible]
        return {block for link in impossible for block in [link.source] + self._causes(link, followed)}

    def settle(self, followed: set[Block]) -> None:
        """Say which branches are followed in the end, before any route is judged."""
        self._followed = followed

    def _contradicts(self, link: Route) -> bool:
        if link.is_impossible and link not in self._contradictions:
            blocks = [link.source] + self._causes(link, self._followed)
            # A route goes round a loop as few times as it can, which may well be too few.
            is_excused = self._followed.issuperset(blocks) and any(map(self._shape().leaves_loop, blocks[:2]))
            self._contradictions[link] = not is_excused
        return link.is_impossible and self._contradictions[link]

    def _head(self, head: Route) -> _Head:
        if head not in self._heads:
            known = self._heads[head] = _Head(head)
            guesses = [link for link in known.branches if link.is_guess]
            deciders = self._shape().deciders(head.block) if guesses else set()
            deciding = [link for link in guesses if link.source in deciders]
            known.stretches[head] = _Stretch(0, False, deciding)
        return self._heads[head]

    def _stretch(self, head: Route, route: Route) -> _Stretch:
        stretches = self._head(head).stretches
        new: list[Route] = []
        link = route.latest_branch()
        while link is not None and link.length > head.length and link not in stretches:
            new.append(link)
            link = link.last_branch
        stretch = stretches[link if link is not None and link.length > head.length else head]
        for each in reversed(new):
            guesses = stretch.first_guesses
            if each.is_guess and len(guesses) < _MOST_GUESSES:
                guesses = [each] + guesses
            is_contradicted = stretch.is_contradicted or self._contradicts(each)
            stretch = stretches[each] = _Stretch(stretch.symbols | _symbols(each), is_contradicted, guesses)
        return stretch

    def is_contradicted(self, head: Route, route: Route) -> bool:
        """By a link that is on the fault's path, or that tests an unknown which is tested there."""
        stretch = self._stretch(head, route)
        return stretch.is_contradicted or any(
            _symbols(link) & stretch.symbols and self._contradicts(link)
            for link in self._head(head).impossible
        )

    def _guesses(self, head: Route, route: Route) -> list[Route]:
        """Latest first, and only the two ends of many. Empty if none is on the fault's path."""
        latest: list[Route] = []
        link = route.latest_guess()
        while link is not None and link.length > head.length and len(latest) < _MOST_GUESSES:
            latest.append(link)
            link = link.last_guess
        if not latest:
            return latest
        guesses = latest + [
            each for each in self._stretch(head, route).first_guesses if each.length < latest[-1].length
        ]
        del guesses[_MOST_GUESSES:-_MOST_GUESSES]
        return guesses

    def _are_related(self, first: Route, second: Route) -> bool:
        one, other, shape = first.source, second.source, self._shape()
        if one is other or not self._origins().are_related(one, other) or _combine_exactly(first, second):
            return False
        return not (shape.only_counts_trips(one, other) or shape.only_counts_trips(other, one))

    def _relatives(self, later: Route, earlier: list[Route]) -> list[Route]:
        """Those of the earlier guesses of which it cannot be told how they combine with this one."""
        if later not in self._compared:
            self._compared[later] = (set(), set())
        compared, related = self._compared[later]
        if not compared.issuperset(earlier):
            related.update(
                [each for each in earlier if each not in compared and self._are_related(each, later)]
            )
            compared.update(earlier)
        return [each for each in earlier if each in related] if related else []

    def _must_combine(self, first: Route, second: Route, end: Block) -> bool:
        """Code is there to be run, so the ways that all paths to it take can combine."""
        shape = self._shape()
        return shape.must_take(first.source, first.block, end) and shape.must_take(
            second.source, second.block, end
        )

    def detour(self, head: Route, route: Route, path: list[Block]) -> frozenset[Edge] | None:
        """The edges without which a path has each pair of doubtful branches combine the other way.

        It is empty if nothing is in doubt, and None if the fault cannot be reached so.
        """
        guesses = self._guesses(head, route)
        if len(guesses) < 2:
            return frozenset()
        shape = self._shape()
        turned: set[Edge] = set()
        kept: set[Edge] = set()
        for at, later in enumerate(guesses):
            for earlier in self._relatives(later, guesses[at + 1 :]) if later.length > head.length else []:
                if (later.source, later.block) in turned:
                    break
                edges = [(later.source, later.block), (earlier.source, earlier.block)]
                if not turned.isdisjoint(edges) or self._must_combine(earlier, later, path[-1]):
                    continue
                if not shape.rejoins(later.source, path, later.length - head.length):
                    start = earlier.length - head.length
                    if start <= 0 or not shape.rejoins(earlier.source, path, start):
                        return None
                    edges.reverse()
                turned.add(edges[0])
                kept.add(edges[1])
        held = [(block, each) for block, way in kept - turned for each in block.successors if each is not way]
        return frozenset(turned.union(held))
