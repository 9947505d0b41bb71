"""The one solver for forward dataflow problems."""

from abc import ABC, abstractmethod
from heapq import heappop, heappush
from typing import Generic, TypeVar

from wavefence.graph.flow import reverse_post_order
from wavefence.ir.function import Block, Function

State = TypeVar("State")


class Problem(ABC, Generic[State]):
    """States must form a lattice of finite height, so that `join` stops reporting growth."""

    @abstractmethod
    def initial(self, block: Block) -> State:
        """The state at the function's entry, and at a block to which nothing was handed on."""

    @abstractmethod
    def transfer(self, block: Block, state: State) -> State | None:
        """Run the block on a state that it may change. None hands nothing on."""

    @abstractmethod
    def copy(self, state: State) -> State:
        """A state that can change without changing this one."""

    @abstractmethod
    def join(self, state: State, other: State) -> bool:
        """Merge `other` into `state`, and say whether the block must be run again."""


def solve(function: Function, problem: Problem[State]) -> list[State | None]:
    """Return the state on entry to each block; None where nothing arrived.

    Every reachable block is run, in sweeps in reverse post order, and its last run sees its final
    state. LLVM's passes go in the same order, which matters to those that edit as they go.
    """
    incoming: list[State | None] = [None] * len(function.blocks)
    order = reverse_post_order(function)
    if not order:
        return incoming
    incoming[0] = problem.initial(order[0])
    rank = [0] * len(function.blocks)
    for position, block in enumerate(order):
        rank[block.index] = position
    queued = [True] * len(order)
    sweep = list(range(len(order)))
    next_sweep: list[int] = []
    while sweep:
        position = heappop(sweep)
        queued[position] = False
        block = order[position]
        before = incoming[block.index]
        after = problem.transfer(block, problem.initial(block) if before is None else problem.copy(before))
        if after is not None:
            for successor in block.successors:
                known = incoming[successor.index]
                if known is None:
                    incoming[successor.index] = problem.copy(after)
                elif not problem.join(known, after):
                    continue
                place = rank[successor.index]
                if not queued[place]:
                    queued[place] = True
                    heappush(sweep if place > position else next_sweep, place)
        if not sweep:
            sweep, next_sweep = next_sweep, sweep
    return incoming
