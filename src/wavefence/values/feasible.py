"""Trace partitioning on chosen branches: an edge is dropped where the path constraints rule it out."""

from typing import Final

from wavefence.ir.function import Block, Function
from wavefence.isa import arithmetic as op
from wavefence.isa import kinds
from wavefence.isa.arithmetic import SIGN, WORD, Formula
from wavefence.values import ranges
from wavefence.values.constraints import assuming, test_of, values_of
from wavefence.values.partitioning import (
    ExplodedNode,
    SymbolicState,
    TracePartitioning,
    changing_keys,
)
from wavefence.values.patterns import Patterns
from wavefence.values.ranges import END
from wavefence.values.slices import Branch, Slice, SliceStep, Writes
from wavefence.values.terms import Term, Terms

_MOST_GROWTH: Final = 8
_MOST_CASES: Final = 8  # that the selects of one block may split a state into
# No loop runs long enough to take its counter from one sign to the other the long way round.
_BEYOND_COUNTERS: Final = ranges.complement((SIGN - (1 << 24), SIGN + (1 << 24)))


def _add_compared(formula: Formula, thresholds: set[int]) -> None:
    for each in formula.operands:
        if each.operation == op.CONSTANT and formula.operation in (op.EQUAL, op.BELOW, op.LESS):
            thresholds.update([each.value - 1 & WORD, each.value, each.value + 1, each.value + 2 & WORD])
        _add_compared(each, thresholds)


def _is_scalar_select(block: Block, step: SliceStep) -> bool:
    for formula in step.formulas:
        if formula.operation == op.SELECT:
            return not block.sites[step.position].instruction.kind & kinds.VALU
    return False


class FeasiblePaths(TracePartitioning):
    def __init__(self, function: Function, terms: Terms, code: Slice, branches: dict[Block, Branch]) -> None:
        super().__init__(function, terms, code, branches)
        self._thresholds: list[int] = []

    def run(self, copy: ExplodedNode, state: SymbolicState) -> list[tuple[Block, SymbolicState]]:
        block = copy.block
        states = [state]
        for step in self.code.steps[block.index]:
            if len(states) < _MOST_CASES and _is_scalar_select(block, step):
                states = [after for before in states for after in self._cases(step, before, copy)]
            else:
                for each in states:
                    self.assign(step, step.formulas, each, block)
        branch = self.branches.get(block)
        if branch is None:
            return [(successor, each) for each in states for successor in block.successors]
        ways: list[tuple[Block, SymbolicState]] = []
        for each in states:
            condition = self.evaluate(branch.condition, each, block)
            for passes, after in self._outcomes(condition, each, copy):
                ways.append((branch.taken if passes else branch.other, after))
        return ways

    def _outcomes(
        self, condition: Term, state: SymbolicState, copy: ExplodedNode
    ) -> list[tuple[bool, SymbolicState]]:
        test = test_of(self.terms, condition)
        outcomes: list[tuple[bool, SymbolicState]] = []
        for passes in (True, False):
            facts = assuming(state.facts, test if passes else test.negated())
            if facts is not None:
                outcomes.append((passes, state.with_facts(facts)))
        copy.subject = None if test.subject.kind == op.CONSTANT else test.subject
        return outcomes

    def _cases(self, step: SliceStep, state: SymbolicState, copy: ExplodedNode) -> list[SymbolicState]:
        """Split the state at a select on a scalar condition, as at a branch."""
        block = copy.block
        selects = [each for each in step.formulas if each.operation == op.SELECT]
        condition = self.evaluate(selects[0].operands[0], state, block)
        if condition.base is None:
            self.assign(step, step.formulas, state, block)
            return [state]
        states: list[SymbolicState] = []
        for passes, after in self._outcomes(condition, state, copy):
            chosen = [each.operands[2 - passes] if each in selects else each for each in step.formulas]
            self.assign(step, chosen, after, block)
            states.append(after)
        return states

    def _bounds(self) -> list[int]:
        """The thresholds for widening: the constants that the slice compares with, and their neighbours."""
        if not self._thresholds:
            thresholds = {0, 1, 2, SIGN, WORD, END}
            for steps in self.code.steps:
                for step in steps:
                    for formula in step.formulas:
                        _add_compared(formula, thresholds)
            self._thresholds = sorted(thresholds)
        return self._thresholds

    def widened(self, state: SymbolicState, visits: list[ExplodedNode]) -> SymbolicState:
        """Each value that changes round the loop becomes a new unknown, in a range between thresholds."""
        head = visits[0].block
        changing = changing_keys(state, visits)
        kept = {key: term for key, term in state.values.items() if key not in changing}
        wide = self.trimmed(head, SymbolicState(kept, state.facts))
        replacements: dict[Term, Term] = {}
        for key in sorted(changing):
            term = state.values[key]
            if term not in replacements:
                exact = values_of(term, state.facts)
                possible = ranges.rounded_out(
                    ranges.intersection(exact, _BEYOND_COUNTERS) or exact, self._bounds()
                )
                if ranges.single(possible) >= 0:
                    replacements[term] = self.terms.constant(possible[0])
                else:
                    replacements[term] = self.fresh(wide, head, -1, key)
                    if possible != ranges.EVERY:
                        wide.facts = {**wide.facts, replacements[term]: possible}
            wide.values[key] = replacements[term]
        return wide


def feasible_paths(writes: Writes, branches: dict[Block, Branch]) -> FeasiblePaths:
    function = writes.function
    terms = Terms(32 if function.target.wave32 else 64, function.context.get(Patterns))
    paths = FeasiblePaths(function, terms, Slice(writes, branches), branches)
    paths.unfold(SymbolicState({}, {}), _MOST_GROWTH)
    return paths
