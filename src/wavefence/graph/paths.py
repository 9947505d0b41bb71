"""Path searches over blocks, forwards or backwards."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from heapq import heappop, heappush
from typing import Generic, TypeVar

from wavefence.ir.function import Block

Path = TypeVar("Path")


def shortest_path(
    start: Block,
    is_goal: Callable[[Block], bool],
    may_cross: Callable[[Block], bool] | None = None,
    backwards: bool = False,
    crossed: dict[Block, Block] | None = None,
) -> list[Block]:
    """The blocks from `start` to the nearest goal, in the order of the search; empty if there is none.

    A path has at least one edge, so `start` is a goal only round a loop. `may_cross` filters the
    blocks between the ends. `crossed` receives each of those with the block from which it was reached.
    Ties go to the earlier edge.
    """
    reached_from: dict[Block, Block] = {} if crossed is None else crossed
    queue = [start]
    for block in queue:
        for neighbour in block.predecessors if backwards else block.successors:
            if neighbour in reached_from:
                continue
            if is_goal(neighbour):
                path = [neighbour, block]
                while path[-1] is not start:
                    path.append(reached_from[path[-1]])
                return path[::-1]
            if neighbour is not start and (may_cross is None or may_cross(neighbour)):
                reached_from[neighbour] = block
                queue.append(neighbour)
    return []


class PathSearch(ABC, Generic[Path]):
    """A best-first search for paths that carry a state, such as a distance or the registers still sought."""

    @abstractmethod
    def extend(self, path: Path, block: Block) -> Path | None:
        """The path continued through a block; None if it ends there.

        The search ends only if this refuses a block that was entered before in a state as good.
        """

    def cost(self, path: Path) -> int:
        """It never falls as a path grows. Paths of one cost are taken breadth first."""
        return 0

    def is_goal(self, path: Path) -> bool:
        """With no goal, every path is followed to its end."""
        return False

    def cheapest_path(self, first: Path, start: Block, backwards: bool = False) -> Path | None:
        """The cheapest goal among `first`, which has been through `start`, and its extensions."""
        paths = [first]
        ends = [start]
        queue = [(0, 0)]
        while queue:
            number = heappop(queue)[1]
            path, end = paths[number], ends[number]
            if self.is_goal(path):
                return path
            for block in end.predecessors if backwards else end.successors:
                longer = self.extend(path, block)
                if longer is not None:
                    heappush(queue, (self.cost(longer), len(paths)))
                    paths.append(longer)
                    ends.append(block)
        return None
