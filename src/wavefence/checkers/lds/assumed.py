"""Applies `; wavefence: assume` comments: they bound scalar registers, and decide the branches on them."""

from typing import Final

from wavefence.checkers.lds.machine import Machine
from wavefence.checkers.lds.state import State
from wavefence.checkers.lds.steps import Assumed
from wavefence.isa import arithmetic as op
from wavefence.isa.arithmetic import keys_in
from wavefence.values import ranges
from wavefence.values.constraints import Facts, assuming, test_of, values_of
from wavefence.values.terms import Term

_MOST_ZEROS: Final = 20


class Assumer:
    def __init__(self, machine: Machine) -> None:
        self._machine = machine
        self._bounded: dict[tuple[Term, int, int], Term] = {}

    def _facts(self, step: Assumed, state: State) -> Facts:
        """A condition that cannot hold on this path is passed over, which only keeps more paths."""
        facts = state.facts
        for condition in step.conditions:
            value = self._machine.evaluate(condition, state)
            if len(value.terms) == 1 and value.symbols and value.terms[0].is_uniform:
                facts = assuming(facts, test_of(self._machine.terms, value.terms[0])) or facts
        return facts

    def _narrowed(self, word: Term, facts: Facts) -> Term:
        terms, possible = self._machine.terms, values_of(word, facts)
        if ranges.single(possible) >= 0:
            return terms.constant(ranges.single(possible))
        zeros = word.zeros
        for bits in range(word.zeros + 1, _MOST_ZEROS):
            low = terms.apply(op.AND, word, terms.constant((1 << bits) - 1))
            zeros = bits if ranges.single(values_of(low, facts)) == 0 else zeros
        if not possible or (possible[-1] > op.SIGN >> 1 and zeros == word.zeros):
            return word
        key = (word, possible[-1] - 1 >> zeros << zeros, zeros)
        if key[1:] != (word.upper_bound, word.zeros) and key not in self._bounded:
            symbol = self._bounded[key] = terms.new_symbol(True)
            symbol.upper_bound, symbol.zeros = key[1], zeros
            terms.unstable |= symbol.symbols if word.symbols & terms.unstable else 0
            terms.imprecise |= symbol.symbols  # how it relates to the word's other copies is lost
        return self._bounded.get(key, word)

    def apply(self, step: Assumed, state: State, waves: int) -> None:
        machine = self._machine
        if waves != state.waves:  # facts hold for the whole group
            return
        facts = self._facts(step, state)
        for key in keys_in(step.addressing):
            value = machine.raw(key, state)
            if len(value.terms) == 1 and value.symbols and value.terms[0].is_uniform:
                narrowed = machine.same(self._narrowed(value.terms[0], facts))
                state.registers.set(key, narrowed)
                state.symbols |= narrowed.symbols
        state.facts = self._facts(step, state)
