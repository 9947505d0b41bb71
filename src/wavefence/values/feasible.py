"""Trace partitioning on chosen branches: an edge is dropped where the path constraints rule it out."""

from typing import Final

from wavefence.ir.function import Block, Function
from wavefence.isa import arithmetic as op
from wavefence.isa import kinds
from wavefence.isa.arithmetic import SIGN, WORD, Formula
from wavefence.values import ranges
from wavefence.values.congruences import Widening, after_test, may_pass
from wavefence.values.constraints import Facts, RangeTest, assuming, test_of, values_of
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


def _has_mask(formula: Formula) -> bool:
    if formula.operation == op.AND and any(each.operation == op.CONSTANT for each in formula.operands):
        return True
    return any(_has_mask(each) for each in formula.operands)


def _is_scalar_select(block: Block, step: SliceStep) -> bool:
    for formula in step.formulas:
        if formula.operation == op.SELECT:
            return not block.sites[step.position].instruction.kind & kinds.VALU
    return False


class FeasiblePaths(TracePartitioning):
    def __init__(self, function: Function, terms: Terms, code: Slice, branches: dict[Block, Branch]) -> None:
        super().__init__(function, terms, code, branches)
        self._thresholds: list[int] = []
        self.splits_at_selects = True
        # Only a mask can test a congruence, so without one they would split states for nothing.
        self._has_congruences = any(
            _has_mask(formula) for steps in code.steps for step in steps for formula in step.formulas
        )

    def run(self, copy: ExplodedNode, state: SymbolicState) -> list[tuple[Block, SymbolicState]]:
        block = copy.block
        states = [state]
        for step in self.code.steps[block.index]:
            if _is_scalar_select(block, step):
                splits = self.splits_at_selects and len(states) < _MOST_CASES
                states = [after for before in states for after in self._cases(step, before, copy, splits)]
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
            facts = self._assuming(state.facts, test if passes else test.negated())
            if facts is not None:
                outcomes.append((passes, state.with_facts(facts)))
        copy.subject = None if test.subject.kind == op.CONSTANT else test.subject
        return outcomes

    def _assuming(self, facts: Facts, test: RangeTest) -> Facts | None:
        learnt = assuming(facts, test)
        if learnt is None or not self._has_congruences:
            return learnt
        return after_test(self.terms, learnt, test.subject) if may_pass(test, facts) else None

    def _cases(
        self, step: SliceStep, state: SymbolicState, copy: ExplodedNode, splits: bool
    ) -> list[SymbolicState]:
        """Split the state at a select on a scalar condition, or else keep just the result's range."""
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
        if splits or len(states) < 2:
            return states
        for key in step.keys:
            possible = ranges.NONE
            for each in states:
                possible = ranges.union(possible, values_of(each.values[key], each.facts))
            result = self.fresh(state, block, step.position, key)
            if possible != ranges.EVERY:
                state.facts = {**state.facts, result: possible}
        return [state]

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
        if self._has_congruences:
            pairs = {state.values[key]: term for key, term in wide.values.items()}
            widening = Widening(self.terms, state.facts, pairs)
            for key in sorted(changing):
                before, now = visits[0].state.values.get(key), state.values[key]
                if before is not None and pairs[now] is replacements[now]:
                    wide.facts = widening.with_counter(wide.facts, before, now)
        return wide


def feasible_paths(writes: Writes, branches: dict[Block, Branch]) -> FeasiblePaths:
    """Where the cases of selects make too many states, it tries again without them."""
    paths = _unfolded(writes, branches, True)
    if paths.is_vague:
        coarse = _unfolded(writes, branches, False)
        if not coarse.is_vague:
            paths.release()
            return coarse
        coarse.release()
    return paths


def _unfolded(writes: Writes, branches: dict[Block, Branch], splits_at_selects: bool) -> FeasiblePaths:
    function = writes.function
    terms = Terms(32 if function.target.wave32 else 64, function.context.get(Patterns))
    paths = FeasiblePaths(function, terms, Slice(writes, branches), branches)
    paths.splits_at_selects = splits_at_selects
    paths.unfold(SymbolicState({}, {}), _MOST_GROWTH)
    return paths
