"""The graph of everything that a work-group may do. Each run of the real code is a path through it."""

from typing import Final

from wavefence.checkers.lds.footprints import Footprint
from wavefence.checkers.lds.register_file import Value
from wavefence.checkers.lds.state import State
from wavefence.checkers.lds.steps import Jump, Point
from wavefence.ir.function import Block

# Kinds of event.
COUNTS: Final = 0  # it waits, or takes a place on a counter
ACCESSES: Final = 1
SIGNALS: Final = 2
COMPLETES: Final = 3
PASSES: Final = 4  # a wait at a barrier
ENDS: Final = 5
REJOINS: Final = 6  # the arms of a branch on which the waves may have disagreed
GUESSES: Final = 7  # a branch goes a way that may be impossible


class Event:
    def __init__(self, kind: int, waves: int, point: Point | None = None, barrier: int = 0) -> None:
        self.kind = kind
        self.waves = waves
        self.point = point
        self.barrier = barrier
        self.region: list[Access] = []  # of a rejoin, the accesses in all its arms


class Access(Event):
    """One instruction with one footprint. It is shared by all the nodes in which it has that."""

    def __init__(self, point: Point, footprint: Footprint, node: "Node") -> None:
        super().__init__(ACCESSES, footprint.waves, point)
        self.instruction = point
        self.footprint = footprint
        self.node = node  # the first that has it
        self.number = 0
        self.data: list[Value] = []  # what it stores, if that is watched


class Node:
    """Some waves run some steps, from one state."""

    def __init__(self, index: int, state: State, parent: "Node | None") -> None:
        self.index = index
        self.state = state
        self.parent = parent  # the one from which it was first reached
        self.successors: list[Node] = []
        self.events: list[Event] = []
        self.block: Block | None = None  # in which its steps lie
        self.has_run = False
        self.cost = 0  # in steps
        self.guessed: Jump | None = None  # the branch that ends it, if that tests an unknown
        self.is_doubtful: bool = parent is not None and parent.is_doubtful  # reached after a guess
        # Some waves took a branch whose condition was lost while others were elsewhere. They may now be out
        # of step as they never really are, so no conflict between them is certain until they meet again.
        self.is_astray: bool = parent is not None and parent.is_astray and len(state.cohorts) > 1
        self.trip = 0  # of the innermost loop, counted from 1; 0 outside loops

    def link(self, successor: "Node") -> None:
        if successor not in self.successors:
            self.successors.append(successor)

    def lineage(self) -> "list[Node]":
        """This node and those on the first way to it, latest first."""
        nodes = [self]
        while nodes[-1].parent is not None:
            nodes.append(nodes[-1].parent)
        return nodes
