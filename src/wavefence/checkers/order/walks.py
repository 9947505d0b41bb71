"""A search from one instruction along all paths, with a small state for each."""

from abc import abstractmethod
from typing import Final

from wavefence.graph.paths import PathSearch
from wavefence.ir.function import Block
from wavefence.ir.instruction import Site

State = tuple[int, ...]
ENDED: Final[State] = ()


class Place:
    def __init__(self, block: Block, position: int) -> None:
        self.block = block
        self.position = position
        self.site = block.sites[position]


class Trail:
    def __init__(self, block: Block, state: State, previous: "Trail | None") -> None:
        self.block = block
        self.state = state
        self.previous = previous

    def blocks(self) -> list[Block]:
        """From the latest that the search entered to its first."""
        blocks: list[Block] = []
        trail: Trail | None = self
        while trail is not None:
            blocks.append(trail.block)
            trail = trail.previous
        return blocks


class Walk(PathSearch[Trail]):
    """Each block is entered once in each state, nearest first."""

    def __init__(self, start: Place, backwards: bool) -> None:
        self.start = start
        self.trail = Trail(start.block, ENDED, None)  # that of the step being taken
        self._backwards = backwards
        self._seen: set[tuple[int, State]] = set()

    @abstractmethod
    def step(self, site: Site, state: State) -> State:
        """The state beyond this instruction, or ENDED."""

    def run(self, state: State) -> None:
        block, position = self.start.block, self.start.position
        sites = block.sites[:position] if self._backwards else block.sites[position + 1 :]
        first = self._through(Trail(block, state, None), sites)
        if first is not None:
            self.cheapest_path(first, block, self._backwards)

    def extend(self, path: Trail, block: Block) -> Trail | None:
        if (block.index, path.state) in self._seen:
            return None
        self._seen.add((block.index, path.state))
        return self._through(Trail(block, path.state, path), block.sites)

    def _through(self, trail: Trail, sites: list[Site]) -> Trail | None:
        self.trail = trail
        for site in sites[::-1] if self._backwards else sites:
            trail.state = self.step(site, trail.state)
            if not trail.state:
                return None
        return trail
