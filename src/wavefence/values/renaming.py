"""Restating what registers hold without its history, so that more states come out equal."""

from wavefence.isa import arithmetic as op
from wavefence.values import ranges
from wavefence.values.knowledge import Facts, values_of
from wavefence.values.terms import ORDER, SUM, Term, Terms


class Renaming:
    """A value that cannot be made from those of other registers becomes a symbol, named after its own."""

    def __init__(self, terms: Terms, place: int, kept: list[Term]) -> None:
        self._terms = terms
        self._place = place
        self._new: dict[Term, Term | None] = {}
        self._taken = 0
        for term in kept:
            self._taken |= term.symbols
            if term.base is not None:
                self._new[term.base] = term.base

    def _restated(self, term: Term) -> Term | None:
        if term.base is None:
            return term
        if term in self._new:
            return self._new[term]
        result: Term | None = None
        if term.kind == SUM:
            base = self._restated(term.base)
            known = self._terms.sum(None, term.table, term.offset)
            result = None if base is None else self._terms.apply(op.ADD, base, known)
        elif term.operands:
            left, right = self._restated(term.operands[0]), self._restated(term.operands[1])
            if left is not None and right is not None:
                # Which operand of an ORDER comes first goes by their age, and must stay so.
                is_swapped = term.kind == ORDER and (
                    left.number > right.number or not (left.base and right.base)
                )
                result = None if is_swapped else self._terms.apply(term.kind, left, right)
        self._new[term] = result
        return result

    def applied(self, values: dict[int, Term], facts: Facts) -> tuple[dict[int, Term], Facts]:
        new_facts: Facts = {}
        bases = [(term.base.number, key, term.base) for key, term in values.items() if term.base is not None]
        for _, key, base in sorted(bases, key=lambda each: each[:2]):  # operands are older than their results
            if self._restated(base) is not None:
                continue
            possible = values_of(base, facts)
            if ranges.single(possible) >= 0:
                self._new[base] = self._terms.constant(possible[0])
                continue
            symbol = self._new[base] = self._terms.symbol(self._place, key, self._taken, False)
            self._taken |= symbol.symbols
            if possible != ranges.EVERY:
                new_facts[symbol] = possible
        for term, known in facts.items():
            subject = self._restated(term)
            if subject is not None and subject is subject.base and subject not in new_facts:
                new_facts[subject] = known
        return {key: self._restated(term) or term for key, term in values.items()}, new_facts
