"""What the branches taken so far say about unknown values.

A condition is reduced to a test: a subject, and the set in which its value must lie. Tests of one
subject combine exactly. Between subjects, only constants and upper bounds carry over.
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
# Past these, the oldest knowledge is forgotten.
_MOST_FACTS: Final = 32
_MOST_BOUNDS: Final = 32


class Test:
    def __init__(self, subject: Term, passing: Ranges) -> None:
        self.subject = subject
        self.passing = passing

    def negated(self) -> "Test":
        return Test(self.subject, ranges.complement(self.passing))


def _comparison(terms: Terms, term: Term) -> Test:
    left, right = term.operands
    bias = SIGN if term.kind == op.LESS else 0
    if right.kind == op.CONSTANT:
        if term.kind == op.EQUAL:
            return Test(left, ranges.only(right.offset))
        return Test(left, ranges.moved(ranges.between(0, right.offset ^ bias), bias))
    if left.kind == op.CONSTANT:
        return Test(right, ranges.moved(ranges.between((left.offset ^ bias) + 1, END), bias))
    if left.number < right.number:
        return Test(terms.apply(ORDER, left, right), _ORDERS[term.kind][0])
    return Test(terms.apply(ORDER, right, left), _ORDERS[term.kind][1])


def _reduced(terms: Terms, test: Test) -> Test | None:
    """The same test, of an operand of its subject."""
    term, passing = test.subject, test.passing
    if term.kind == SUM and term.base is not None and term.table is None:
        return Test(term.base, ranges.moved(passing, -term.offset))
    if not term.operands:
        return None
    left, right = term.operands
    if term.kind == op.SHIFT_RIGHT and right.kind == op.CONSTANT:
        return Test(left, ranges.before_shift(passing, right.offset & 31))
    if term.kind == op.SUBTRACT and passing in ((0, 1), (1, END)):
        equal = Test(terms.apply(op.EQUAL, left, right), ranges.only(1))
        return equal if passing[0] == 0 else equal.negated()
    passes_one = ranges.holds(passing, 1)
    if passes_one == ranges.holds(passing, 0):
        return None
    if term.kind in _ORDERS:
        return _comparison(terms, term) if passes_one else _comparison(terms, term).negated()
    if term.kind == op.XOR and left.most == 1 and right is terms.constant(1):
        return Test(left, ranges.only(0 if passes_one else 1))
    return None


def test_of(terms: Terms, condition: Term) -> Test:
    """The test that passes if the condition is not 0."""
    test = Test(condition, (1, END))
    while (simpler := _reduced(terms, test)) is not None:
        test = simpler
    return test


def _order_of(left: int, right: int) -> int:
    return 0 if left == right else 4 - 2 * fold(op.LESS, left, right) - fold(op.BELOW, left, right)


def values_of(term: Term, facts: Facts, depth: int = 4) -> Ranges:
    """A superset of the values that the term can have."""
    if term.kind == op.CONSTANT:
        return ranges.only(term.offset)
    if term.kind == SUM and term.base is not None and term.table is None:
        return ranges.moved(values_of(term.base, facts, depth), term.offset)
    possible = _ANY_ORDER if term.kind == ORDER else (0, term.most + 1)
    if term.operands and depth and (term.kind < op.BALLOT or term.kind == ORDER):
        lefts, rights = [values_of(each, facts, depth - 1) for each in term.operands]
        left, right = ranges.single(lefts), ranges.single(rights)
        if left >= 0 and right >= 0:
            value = _order_of(left, right) if term.kind == ORDER else fold(term.kind, left, right)
            possible = ranges.only(value)
        elif term.kind == ORDER and not ranges.intersection(lefts, rights):
            possible = (1, 5)
        elif term.kind == op.SHIFT_RIGHT and right >= 0:
            possible = ranges.after_shift(lefts, right & 31)
        elif term.kind == op.AND and right > 0 and right & right - 1 == 0:
            possible = ranges.union(ranges.only(0), ranges.only(right))
    known = facts.get(term)
    return possible if known is None else ranges.intersection(possible, known)


def assuming(facts: Facts, test: Test) -> Facts | None:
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
