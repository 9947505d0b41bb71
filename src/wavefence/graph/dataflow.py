"""The dataflow solver, for any graph whose nodes are numbered.

Facts flow along the edges that it is given, so a backward problem is solved on the predecessors.
States must form a lattice of finite height, or the solver does not end.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from heapq import heappop, heappush
from typing import Final, Generic, TypeVar

from wavefence.graph.flow import post_order, successor_indexes
from wavefence.ir.function import Block, Function

State = TypeVar("State")
NO_NODE: Final = -1


class Worklist:
    """Hands out nodes in sweeps over `order`. All are pending at first."""

    def __init__(self, order: list[int], node_count: int) -> None:
        self._order = order
        self._ranks = [-1] * node_count
        for rank, node in enumerate(order):
            self._ranks[node] = rank
        self._is_pending = [True] * len(order)
        self._sweep = list(range(len(order)))
        self._next_sweep: list[int] = []
        self._current = -1

    def add(self, node: int) -> None:
        """A node that is not in the order is ignored."""
        rank = self._ranks[node]
        if rank >= 0 and not self._is_pending[rank]:
            self._is_pending[rank] = True
            heappush(self._sweep if rank > self._current else self._next_sweep, rank)

    def take(self) -> int:
        """NO_NODE once none is pending."""
        if not self._sweep:
            if not self._next_sweep:
                return NO_NODE
            self._sweep, self._next_sweep = self._next_sweep, self._sweep
        self._current = heappop(self._sweep)
        self._is_pending[self._current] = False
        return self._order[self._current]


class GraphProblem(ABC, Generic[State]):
    """A dataflow problem over numbered nodes."""

    @abstractmethod
    def initial(self, node: int) -> State:
        """The state at an entry, and at a node to which nothing was handed on."""

    @abstractmethod
    def transfer(self, node: int, state: State) -> State | None:
        """Run the node on a state that it may change. None hands nothing on."""

    @abstractmethod
    def copy(self, state: State) -> State:
        """A state that can change without changing this one."""

    @abstractmethod
    def join(self, state: State, other: State) -> bool:
        """Merge `other` into `state`, and say whether the node must be run again."""


def solve_graph(
    edges: list[list[int]], order: list[int], entries: list[int], problem: GraphProblem[State]
) -> list[State | None]:
    """Return the state that flows into each node; None where nothing arrived.

    Every node of `order` is run, in sweeps in that order, and its last run sees its final state.
    """
    incoming: list[State | None] = [None] * len(edges)
    for entry in entries:
        incoming[entry] = problem.initial(entry)
    worklist = Worklist(order, len(edges))
    while (node := worklist.take()) != NO_NODE:
        before = incoming[node]
        after = problem.transfer(node, problem.initial(node) if before is None else problem.copy(before))
        if after is None:
            continue
        for target in edges[node]:
            known = incoming[target]
            if known is None:
                incoming[target] = problem.copy(after)
            elif not problem.join(known, after):
                continue
            worklist.add(target)
    return incoming


def solve_bits(edges: list[list[int]], order: list[int], transfer: Callable[[int, int], int]) -> list[int]:
    """The same for bit sets that start empty and join by union, as in liveness.

    `transfer(node, bits)` must be monotone. Returns the bits that flow *out of* each node.
    """
    incoming = [0] * len(edges)
    outgoing = [0] * len(edges)
    worklist = Worklist(order, len(edges))
    while (node := worklist.take()) != NO_NODE:
        bits = outgoing[node] = transfer(node, incoming[node])
        for target in edges[node]:
            joined = incoming[target] | bits
            if joined != incoming[target]:
                incoming[target] = joined
                worklist.add(target)
    return outgoing


class Problem(ABC, Generic[State]):
    """A forward problem over a function's blocks. The methods are those of `GraphProblem`."""

    @abstractmethod
    def initial(self, block: Block) -> State: ...

    @abstractmethod
    def transfer(self, block: Block, state: State) -> State | None: ...

    @abstractmethod
    def copy(self, state: State) -> State: ...

    @abstractmethod
    def join(self, state: State, other: State) -> bool: ...


class _OverBlocks(GraphProblem[State]):
    def __init__(self, blocks: list[Block], problem: Problem[State]) -> None:
        self._blocks = blocks
        self._problem = problem

    def initial(self, node: int) -> State:
        return self._problem.initial(self._blocks[node])

    def transfer(self, node: int, state: State) -> State | None:
        return self._problem.transfer(self._blocks[node], state)

    def copy(self, state: State) -> State:
        return self._problem.copy(state)

    def join(self, state: State, other: State) -> bool:
        return self._problem.join(state, other)


def solve(function: Function, problem: Problem[State]) -> list[State | None]:
    """Return the state on entry to each block; None where nothing arrived.

    Reachable blocks are swept in reverse post order. LLVM's passes go in the same order, which
    matters to those that edit as they go.
    """
    if not function.blocks:
        return []
    edges = successor_indexes(function)
    return solve_graph(edges, post_order(0, edges)[::-1], [0], _OverBlocks(function.blocks, problem))
