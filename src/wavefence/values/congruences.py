"""Follows a loop's counter modulo its step, so that an exit tells the trip count modulo the unrolling.

A congruence is an ordinary path constraint, on the low bits of a word or of the difference of two. Moduli
are powers of two, since only those survive wrapping and can be tested with a mask.
"""

from typing import Final

from wavefence.isa import arithmetic as op
from wavefence.isa.arithmetic import WORD
from wavefence.values import ranges
from wavefence.values.constraints import Facts, RangeTest, assuming, test_of, values_of
from wavefence.values.patterns import trailing_zeros
from wavefence.values.ranges import Ranges
from wavefence.values.terms import ORDER, SUM, Term, Terms

_MOST_BITS: Final = 24


def _modulo(values: Ranges, bits: int) -> Ranges:
    modulus = 1 << bits
    result = ranges.NONE
    for at in range(0, len(values), 2):
        first = values[at] % modulus
        end = first + min(values[at + 1] - values[at], modulus)
        result = ranges.union(result, ranges.between(first, min(end, modulus)))
        result = ranges.union(result, ranges.between(0, end - modulus))
    return result


def _low_bits(term: Term) -> int:
    """How many low bits of its first operand it is; 0 if it is something else."""
    if term.kind != op.AND or term.operands[1].kind != op.CONSTANT:
        return 0
    mask = term.operands[1].offset
    return 0 if mask & mask + 1 else mask.bit_length()


def _residues(term: Term, bits: int, facts: Facts) -> Ranges:
    """A superset of the values of the term's low bits."""
    if term.kind == SUM and term.base is not None and term.pattern is None:
        return _modulo(ranges.moved(_residues(term.base, bits, facts), term.offset), bits)
    possible = _modulo(values_of(term, facts), bits)
    if term.operands and term.operands[1].kind == op.CONSTANT:
        left, shift = term.operands[0], term.operands[1].offset & 31
        if term.kind in (op.SHIFT_RIGHT, op.SHIFT_SIGNED) and bits + shift <= 32:
            possible = ranges.intersection(
                possible, ranges.after_shift(_residues(left, bits + shift, facts), shift)
            )
        elif _low_bits(term) >= bits:
            possible = ranges.intersection(possible, _residues(left, bits, facts))
    for subject, known in facts.items():
        if _low_bits(subject) >= bits and subject.operands[0] is term:
            possible = ranges.intersection(possible, _modulo(known, bits))
    return possible


def may_pass(test: RangeTest, facts: Facts) -> bool:
    """False if it tests the low bits of a word, or one bit, and the congruences rule that out."""
    term = test.subject
    if term.kind != op.AND or term.operands[1].kind != op.CONSTANT or not term.operands[1].offset:
        return True
    mask = term.operands[1].offset
    possible = _residues(term.operands[0], mask.bit_length(), facts)
    if not _low_bits(term):
        if mask & mask - 1 or not possible:
            return True
        clear = ranges.only(0) if possible[0] < mask else ranges.NONE
        possible = ranges.union(clear, ranges.only(mask) if possible[-1] > mask else ranges.NONE)
    return bool(ranges.intersection(possible, test.passing))


def _with_residues(terms: Terms, facts: Facts, term: Term, bits: int, values: Ranges) -> Facts | None:
    """The facts once the term is known to be congruent to one of these values; None if it cannot be."""
    if term.base is None:
        return facts
    residues = _modulo(ranges.moved(values, -term.offset), bits)
    low_bits = terms.apply(op.AND, term.base, terms.constant((1 << bits) - 1))
    return assuming(facts, RangeTest(low_bits, residues))


def _entails(terms: Terms, facts: Facts, condition: Term, holds: bool) -> bool:
    test = test_of(terms, condition)
    return not ranges.intersection(
        values_of(test.subject, facts), (test.negated() if holds else test).passing
    )


def _congruences(counter: Term, facts: Facts) -> list[tuple[Term | None, int, int]]:
    """Each as (anchor, bits, residue): the counter is the anchor, if any, plus the residue."""
    found: list[tuple[Term | None, int, int]] = []
    for subject, known in facts.items():
        bits, residue = _low_bits(subject), ranges.single(known)
        if bits and residue >= 0:
            word = subject.operands[0]
            if word is counter:
                found.append((None, bits, residue))
            elif word.kind == op.SUBTRACT and word.operands[0] is counter:
                found.append((word.operands[1], bits, residue))
    return found


class Widening:
    """Restates for a loop's widened values what plain ranges lose: each counter's congruence and bounds."""

    def __init__(self, terms: Terms, facts: Facts, widened: dict[Term, Term]) -> None:
        self._terms = terms
        self._facts = facts  # about the values before widening
        self._widened = widened  # every live value, and what stands for it now
        self._kept_symbols = 0
        for old, new in widened.items():
            self._kept_symbols |= old.symbols if old is new else 0

    def _congruent(self, counter: Term, step_bits: int, facts: Facts) -> Facts:
        terms, base = self._terms, counter.base
        known = [(base, step_bits, 0)] + ([] if base is None else _congruences(base, self._facts))
        for anchor, bits, residue in known:
            word = self._widened[counter]
            if anchor is not None:
                start = self._widened.get(anchor) if anchor.symbols & ~self._kept_symbols else anchor
                if start is None:
                    continue
                word = terms.apply(op.SUBTRACT, word, start)
            value = ranges.only(residue + counter.offset & WORD)
            facts = _with_residues(terms, facts, word, min(bits, step_bits), value) or facts
        return facts

    def _ordered(self, left: Term, right: Term, facts: Facts) -> Facts:
        terms = self._terms
        for operation in (op.LESS, op.BELOW):
            for holds in (True, False):
                if _entails(terms, self._facts, terms.apply(operation, left, right), holds):
                    test = test_of(terms, terms.apply(operation, self._widened[left], self._widened[right]))
                    facts = assuming(facts, test if holds else test.negated()) or facts
        return facts

    def with_counter(self, facts: Facts, before: Term, now: Term) -> Facts:
        """`before` is its value a trip earlier. That only picks the modulus, so it may have been renamed."""
        step = now.offset - before.offset & WORD
        if not step or step & 1 or (before.base is None) != (now.base is None):
            return facts
        congruent = self._congruent(now, min(trailing_zeros(step), _MOST_BITS), facts)
        for bound in self._widened if congruent is not facts else {}:
            if bound is not now:
                congruent = self._ordered(bound, now, self._ordered(now, bound, congruent))
        return congruent


def _bracketed(terms: Terms, facts: Facts, counter: Term, bound: Term) -> Facts | None:
    """A bound that lies between two values of a counter, or equals one, has their low bits."""
    values = [
        each
        for subject in facts
        if subject.kind == ORDER and bound in subject.operands
        for each in subject.operands
        if each.base is counter
    ]
    for anchor, bits, residue in _congruences(counter, facts):
        for operation in (op.LESS, op.BELOW) if anchor is None else ():
            for low in values:
                for high in values:
                    if not (
                        _entails(terms, facts, terms.apply(operation, bound, low), False)
                        and _entails(terms, facts, terms.apply(operation, high, bound), False)
                    ):
                        continue
                    first = int(_entails(terms, facts, terms.apply(operation, low, bound), True))
                    end = (high.offset - low.offset & WORD) + 1
                    end -= int(_entails(terms, facts, terms.apply(operation, bound, high), True))
                    if 0 < end - first < 1 << bits:
                        between = ranges.moved((first, end), residue + low.offset)
                        learnt = _with_residues(terms, facts, bound, bits, between)
                        if learnt is None:
                            return None
                        facts = learnt
    return facts


def after_test(terms: Terms, facts: Facts, subject: Term) -> Facts | None:
    """The facts with what a test of a counter says of its bound or its start; None if that cannot be."""
    learnt: Facts | None = facts
    if subject.kind == ORDER:
        for counter, bound in (subject.operands, subject.operands[::-1]):
            if learnt is not None and counter.base is not None and counter.base is not bound.base:
                learnt = _bracketed(terms, learnt, counter.base, bound)
        return learnt
    for anchor, bits, residue in _congruences(subject, facts):
        if anchor is None and not _residues(subject, bits, facts):
            return None
        if learnt is not None and anchor is not None:
            learnt = _with_residues(
                terms, learnt, anchor, bits, ranges.moved(values_of(subject, facts), -residue)
            )
    return learnt
