"""Trace partitioning: symbolic execution of a slice, with one copy of a block for each state on entry.

Every run of the real code is a path through the copies, which form the exploded graph. Three things
keep it small, and each only loses precision: at joins, values are renamed; a register that keeps
changing round a loop is widened; and a block with many copies gets coarser ones, and at last one
that knows nothing.
"""

from abc import ABC, abstractmethod
from heapq import heappop, heappush
from typing import Final

from wavefence.graph.cloning import clone_blocks
from wavefence.graph.flow import reverse_post_order
from wavefence.ir.function import Block, Function
from wavefence.isa import arithmetic as op
from wavefence.isa.arithmetic import Formula
from wavefence.values.constraints import Facts, Renaming
from wavefence.values.ranges import Ranges
from wavefence.values.slices import Branch, Slice, SliceStep
from wavefence.values.terms import Term, Terms

_EXACT_COPIES: Final = 2  # of one block, before its states are renamed
_DETAILED_COPIES: Final = 24  # before they keep only known values
_MOST_COPIES: Final = 64
_EXTRA_BUDGET: Final = 20_000  # instructions that any function may grow by

_Key = tuple[int, frozenset[tuple[int, Term]], frozenset[tuple[Term, Ranges]]]


class SymbolicState:
    def __init__(self, values: dict[int, Term], facts: Facts) -> None:
        self.values = values  # by register key; one that is missing may hold anything
        self.facts = facts
        self.symbols = 0  # at least those that it mentions
        for term in values.values():
            self.symbols |= term.symbols
        for term in facts:
            self.symbols |= term.symbols

    def with_facts(self, facts: Facts) -> "SymbolicState":
        return SymbolicState(self.values.copy(), facts)


class ExplodedNode:
    """One copy of a block, for one state."""

    def __init__(self, block: Block, state: SymbolicState, parent: "ExplodedNode | None") -> None:
        self.block = block
        self.state = state  # on entry
        self.parent = parent  # the one from which it was first reached
        self.successors: list[ExplodedNode] = []
        self.is_repeat = False  # whether that was over a loop's back edge
        self.subject: Term | None = None  # what its branch tests, if that is not a constant


class TracePartitioning(ABC):
    def __init__(self, function: Function, terms: Terms, code: Slice, branches: dict[Block, Branch]) -> None:
        self.function = function
        self.terms = terms
        self.code = code
        self.branches = branches
        self.copies: list[ExplodedNode] = []
        self._known: dict[_Key, ExplodedNode] = {}
        self._counts = [0] * len(function.blocks)
        self.is_vague = False  # whether some block was entered with its facts forgotten
        self.overflowed = False  # whether some block has got its last copy
        self._ranks = [0] * len(function.blocks)
        for rank, block in enumerate(reverse_post_order(function)):
            self._ranks[block.index] = rank
        self._pending: list[tuple[int, int]] = []
        self._budget = self._reserve = 0  # in instructions

    @abstractmethod
    def run(self, copy: ExplodedNode, state: SymbolicState) -> list[tuple[Block, SymbolicState]]:
        """Run a block on a state that may be changed, and return the ways out."""

    @abstractmethod
    def widened(self, state: SymbolicState, visits: list[ExplodedNode]) -> SymbolicState:
        """The state for another trip round a loop, given the earlier visits of its head, latest first."""

    def unfold(self, entry: SymbolicState, growth: int) -> None:
        """Blocks are taken in reverse post order, so a loop is done before what follows it.

        The copies may be about `growth` times as large as the function.
        """
        self._budget = growth * size_of(self.function) + _EXTRA_BUDGET
        self._reserve = self._budget // 3
        self._copy_for(self.function.blocks[0], entry, None)
        while self._pending:
            copy = self.copies[heappop(self._pending)[1]]
            for block, state in self.run(copy, copy.state.with_facts(copy.state.facts)):
                entered = self.trimmed(block, state)
                if self._goes_back(copy.block, block):
                    visits = _visits(block, copy)
                    entered = self.trimmed(block, self.widened(entered, visits)) if visits else entered
                successor = self._copy_for(block, entered, copy)
                if successor not in copy.successors:
                    copy.successors.append(successor)

    def _goes_back(self, source: Block, target: Block) -> bool:
        return self._ranks[target.index] <= self._ranks[source.index]

    def trimmed(self, block: Block, state: SymbolicState) -> SymbolicState:
        """Without dead registers and the constraints on them, so that more states are equal."""
        live = self.code.live_keys(block)
        values = {key: term for key, term in state.values.items() if key in live}
        symbols = 0
        for term in values.values():
            symbols |= term.symbols
        facts = {term: known for term, known in state.facts.items() if term.symbols & ~symbols == 0}
        return SymbolicState(values, facts)

    def _coarser(self, block: Block, state: SymbolicState) -> SymbolicState:
        """The more copies a block has, the less the next one may know."""
        count = self._counts[block.index]
        if count >= _MOST_COPIES or self._budget < 0:
            self.overflowed = self.is_vague = True
            return SymbolicState({}, {})
        if count >= _DETAILED_COPIES or self._budget < self._reserve:
            values = {key: term for key, term in state.values.items() if not term.base}
            self.is_vague |= bool(state.facts) or len(values) < len(state.values)
            return SymbolicState(values, {})
        if count < _EXACT_COPIES or len(block.predecessors) < 2:
            return state
        values, facts = Renaming(self.terms, block.index << 32).applied(state.values, state.facts)
        return SymbolicState(values, facts)

    def _copy_for(self, block: Block, state: SymbolicState, parent: ExplodedNode | None) -> ExplodedNode:
        key = _key_of(block, state)
        if key not in self._known and self._counts[block.index]:
            state = self._coarser(block, state)
            key = _key_of(block, state)
        copy = self._known.get(key)
        if copy is None:
            copy = self._known[key] = ExplodedNode(block, state, parent)
            copy.is_repeat = parent is not None and self._goes_back(parent.block, block)
            heappush(self._pending, (self._ranks[block.index], len(self.copies)))
            self.copies.append(copy)
            self._counts[block.index] += 1
            self._budget -= len(block.sites) + 1
        return copy

    def fresh(self, state: SymbolicState, block: Block, position: int, key: int) -> Term:
        """Put a new unknown in a register. Position -1 stands for the block's start."""
        term = self.terms.symbol(block.index << 32 | position + 1, key, state.symbols, False)
        state.symbols |= term.symbols
        state.values[key] = term
        return term

    def evaluate(self, formula: Formula, state: SymbolicState, block: Block) -> Term:
        operation = formula.operation
        if operation == op.REGISTER:
            return state.values.get(formula.value) or self.fresh(state, block, -1, formula.value)
        if operation == op.CONSTANT:
            return self.terms.constant(formula.value)
        if operation == op.LANE:
            return self.terms.lane
        first = self.evaluate(formula.operands[0], state, block)
        second = self.evaluate(formula.operands[1], state, block)
        if operation == op.SELECT:
            return self.terms.select(first, second, self.evaluate(formula.operands[2], state, block))
        return self.terms.apply(operation, first, second)

    def assign(self, step: SliceStep, formulas: list[Formula], state: SymbolicState, block: Block) -> None:
        results = [self.evaluate(each, state, block) if each.is_known else None for each in formulas]
        for at, key in enumerate(step.keys):
            result = results[at]
            if result is None:
                self.fresh(state, block, step.position, key)
            else:
                state.values[key] = result

    def as_function(self) -> tuple[Function, list[ExplodedNode]]:
        """A function with a block for each copy, and the copy behind each."""
        copies = sorted(self.copies, key=lambda copy: copy.block.index)
        return function_of(self.function, {copy: copy.successors for copy in copies}), copies

    def release(self) -> None:
        """Unlink the copies, so that freeing them does not take the cycle collector."""
        for copy in self.copies:
            copy.successors = []


def size_of(function: Function) -> int:
    return sum([len(block.sites) + 1 for block in function.blocks])


def function_of(original: Function, graph: dict[ExplodedNode, list[ExplodedNode]]) -> Function:
    """The first copy is the entry. The sites are shared with the original."""
    function = original.without_blocks()
    places = {copy: place for place, copy in enumerate(graph)}
    edges = [
        [
            places[each]
            for block in copy.block.successors
            for each in successors
            if each.block is block and each in places
        ]
        for copy, successors in graph.items()
    ]
    clone_blocks(function, [copy.block for copy in graph], edges)
    return function


def _key_of(block: Block, state: SymbolicState) -> _Key:
    return (block.index, frozenset(state.values.items()), frozenset(state.facts.items()))


def _visits(block: Block, last: ExplodedNode) -> list[ExplodedNode]:
    """The copies of a loop's head on the way to `last`, since the loop was entered."""
    visits: list[ExplodedNode] = []
    copy: ExplodedNode | None = last
    while copy is not None:
        if copy.block is block:
            visits.append(copy)
            if not copy.is_repeat:
                break
        copy = copy.parent
    return visits


def changing_keys(state: SymbolicState, visits: list[ExplodedNode]) -> list[int]:
    """The registers that hold something that they held at none of the visits."""
    return [
        key
        for key, term in state.values.items()
        if not any(visit.state.values.get(key) is term for visit in visits)
    ]
