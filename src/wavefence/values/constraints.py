"""Path constraints: what the branches taken so far say about unknown values.

A condition is reduced to a range test: a subject term, and the set in which its value must lie. Tests
of one subject combine exactly. Between subjects, only constants and upper bounds carry over.
"""

from typing import Final

from wavefence.isa import arithmetic as op
from wavefence.isa.arithmetic import SIGN, fold
from wavefence.values import ranges
from wavefence.values.ranges import END, Ranges
from wavefence.values.terms import ORDER, SUM, Term, Terms

Facts = dict[Term, Ranges]  # never changed once it is built

# The values of an ORDER term: 0 if equal; else 1 if less and below, 2 if less and above, 3 if
# greater and below, 4 if greater and above. For each comparison, those that make it true as it
# stands and with its operands swapped.
_ORDERS: Final[dict[int, tuple[Ranges, Ranges]]] = {
    op.EQUAL: ((0, 1), (0, 1)),
    op.LESS: ((1, 3), (3, 5)),
    op.BELOW: ((1, 2, 3, 4), (2, 3, 4, 5)),
}
_ANY_ORDER: Final[Ranges] = (0, 5)
# Past these limits, the oldest constraints are dropped.
_SIGNS: Final[list[Ranges]] = [(0, SIGN), (SIGN, END)]
_MOST_FACTS: Final = 32
_MOST_BOUNDS: Final = 32


class RangeTest:
    def __init__(self, subject: Term, passing: Ranges) -> None:
        self.subject = subject
        self.passing = passing

    def negated(self) -> "RangeTest":
        return RangeTest(self.subject, ranges.complement(self.passing))


def _comparison(terms: Terms, term: Term) -> RangeTest:
    left, right = term.operands
    bias = SIGN if term.kind == op.LESS else 0
    if right.kind == op.CONSTANT:
        if term.kind == op.EQUAL:
            return RangeTest(left, ranges.only(right.offset))
        return RangeTest(left, ranges.moved(ranges.between(0, right.offset ^ bias), bias))
    if left.kind == op.CONSTANT:
        return RangeTest(right, ranges.moved(ranges.between((left.offset ^ bias) + 1, END), bias))
    if left.number < right.number:
        return RangeTest(terms.apply(ORDER, left, right), _ORDERS[term.kind][0])
    return RangeTest(terms.apply(ORDER, right, left), _ORDERS[term.kind][1])


def _reduced(terms: Terms, test: RangeTest) -> RangeTest | None:
    """An equivalent test of an operand of its subject, if there is one."""
    term, passing = test.subject, test.passing
    if term.kind == SUM and term.base is not None and term.pattern is None:
        return RangeTest(term.base, ranges.moved(passing, -term.offset))
    if not term.operands:
        return None
    left, right = term.operands
    if term.kind == op.SHIFT_RIGHT and right.kind == op.CONSTANT:
        return RangeTest(left, ranges.before_shift(passing, right.offset & 31))
    if term.kind == op.SUBTRACT and passing in ((0, 1), (1, END)):
        equal = RangeTest(terms.apply(op.EQUAL, left, right), ranges.only(1))
        return equal if passing[0] == 0 else equal.negated()
    passes_one = ranges.holds(passing, 1)
    if passes_one == ranges.holds(passing, 0):
        return None
    if term.kind in _ORDERS:
        return _comparison(terms, term) if passes_one else _comparison(terms, term).negated()
    if term.kind == op.XOR and left.upper_bound == 1 and right is terms.constant(1):
        return RangeTest(left, ranges.only(0 if passes_one else 1))
    return None


def test_of(terms: Terms, condition: Term) -> RangeTest:
    """The test that passes if the condition is not 0."""
    test = RangeTest(condition, (1, END))
    while (simpler := _reduced(terms, test)) is not None:
        test = simpler
    return test


def _order_of(left: int, right: int) -> int:
    return 0 if left == right else 4 - 2 * fold(op.LESS, left, right) - fold(op.BELOW, left, right)


def _orders_of(lefts: Ranges, rights: Ranges) -> Ranges:
    """The values of an ORDER term whose operands lie in these sets."""
    orders = 1 if ranges.intersection(lefts, rights) else 0  # a bit for each
    others = [ranges.intersection(rights, sign) for sign in _SIGNS]
    for sign in _SIGNS:
        mine = ranges.intersection(lefts, sign)
        for theirs in others:
            if mine and theirs:
                orders |= 1 << _order_of(mine[0], theirs[-1] - 1) | 1 << _order_of(mine[-1] - 1, theirs[0])
    return tuple([order for order in range(6) if (orders ^ orders << 1) >> order & 1])


def values_of(term: Term, facts: Facts, depth: int = 4) -> Ranges:
    """A superset of the values that the term can have."""
    if term.kind == op.CONSTANT:
        return ranges.only(term.offset)
    if term.kind == SUM and term.base is not None and term.pattern is None:
        return ranges.moved(values_of(term.base, facts, depth), term.offset)
    possible = _ANY_ORDER if term.kind == ORDER else (0, term.upper_bound + 1)
    if term.operands and depth and (term.kind < op.BALLOT or term.kind == ORDER):
        lefts, rights = [values_of(each, facts, depth - 1) for each in term.operands]
        left, right = ranges.single(lefts), ranges.single(rights)
        if left >= 0 and right >= 0:
            value = _order_of(left, right) if term.kind == ORDER else fold(term.kind, left, right)
            possible = ranges.only(value)
        elif term.kind == ORDER:
            possible = _orders_of(lefts, rights)
        elif term.kind in (op.ADD, op.SUBTRACT) and right >= 0:
            possible = ranges.moved(lefts, right if term.kind == op.ADD else -right)
        elif term.kind == op.ADD and left >= 0:
            possible = ranges.moved(rights, left)
        elif term.kind == op.SHIFT_RIGHT and right >= 0:
            possible = ranges.after_shift(lefts, right & 31)
        elif term.kind == op.AND and right > 0 and right & right - 1 == 0:
            possible = ranges.union(ranges.only(0), ranges.only(right))
    known = facts.get(term)
    return possible if known is None else ranges.intersection(possible, known)


def assuming(facts: Facts, test: RangeTest) -> Facts | None:
    """The facts once the test has passed, or None if it cannot. The same object if it must."""
    subject = test.subject
    possible = values_of(subject, facts)
    left = ranges.intersection(possible, test.passing)
    if not left or left == possible:
        return facts if left else None
    recent = dict(list(facts.items())[-_MOST_FACTS:]) if len(facts) > _MOST_FACTS else facts
    learnt = {**recent, subject: left if len(left) <= _MOST_BOUNDS else test.passing}
    for other in recent:
        if other.symbols & subject.symbols and not values_of(other, learnt):
            return None
    return learnt


def are_independent(first: Term, second: Term) -> bool:
    """Whether two subjects are different bits of one word."""
    if first.kind != op.AND or second.kind != op.AND or first.operands[0] is not second.operands[0]:
        return False
    mine, theirs = first.operands[1], second.operands[1]
    return mine.kind == op.CONSTANT and theirs.kind == op.CONSTANT and not mine.offset & theirs.offset


def _mirrored(orders: Ranges) -> Ranges:
    """The values of an ORDER term with its operands swapped."""
    swapped = ranges.NONE
    for order in range(5):
        if ranges.holds(orders, order):
            swapped = ranges.union(swapped, ranges.only((5 - order) % 5))
    return swapped


class Renaming:
    """Restates a state without its history, so that more states come out equal.

    A value that cannot be computed from those of other registers becomes a symbol, named after its register.
    """

    def __init__(self, terms: Terms, place: int) -> None:
        self._terms = terms
        self._place = place
        self._new: dict[Term, Term | None] = {}
        self._taken = 0

    def _restated(self, term: Term) -> Term | None:
        if term.base is None:
            return term
        if term in self._new:
            return self._new[term]
        result: Term | None = None
        if term.kind == SUM:
            base = self._restated(term.base)
            known = self._terms.sum(None, term.pattern, term.offset)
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
            if subject is None and term.kind == ORDER and term.operands:
                left, right = self._restated(term.operands[0]), self._restated(term.operands[1])
                if left is not None and right is not None and left.base and right.base:
                    subject, known = self._terms.apply(ORDER, right, left), _mirrored(known)
            if subject is not None and subject is subject.base and subject not in new_facts:
                new_facts[subject] = known
        return {key: self._restated(term) or term for key, term in values.items()}, new_facts
