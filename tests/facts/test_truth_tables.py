"""Masks that are combined through shared truth tables hold what each lane would compute for itself."""

import random
from itertools import product

import pytest

from wavefence.isa import arithmetic as op
from wavefence.isa.arithmetic import WORD, fold
from wavefence.values.lanes import LaneTerms, Substitution
from wavefence.values.patterns import Patterns
from wavefence.values.truth_tables import TruthTables

SHARED = TruthTables()


@pytest.mark.parametrize("seed", range(20))
def test_combined_masks_have_the_bits_of_each_lane(seed):
    draw, terms = random.Random(seed), LaneTerms(64, Patterns(), SHARED)
    atoms = [terms.new_symbol(False) for _ in range(4)]
    outcomes = [draw.getrandbits(64) for _ in atoms]
    masks = [(terms.table([atom], [0, WORD]), bits) for atom, bits in zip(atoms, outcomes, strict=True)]
    masks.append((terms.constant(0xF0F0), 0xF0F0 | 0xF0F0 << 32))
    for _ in range(30):
        operation = draw.choice([op.AND, op.OR, op.XOR])
        (left, mine), (right, theirs) = draw.choices(masks, k=2)
        masks.append((terms.apply(operation, left, right), fold(operation, mine, theirs)))
    known = [terms.known([bits >> lane & 1 for lane in range(64)]) for bits in outcomes]
    for half, (mask, bits) in product(range(2), masks):
        decided = Substitution(terms, dict(zip(atoms, known, strict=True)), half).of(mask)
        assert decided is terms.constant(bits >> 32 * half)


def test_a_condition_that_makes_no_difference_is_dropped():
    terms = LaneTerms(64, Patterns(), SHARED)
    first, second = [terms.table([terms.new_symbol(False)], [0, WORD]) for _ in range(2)]
    then, otherwise = [
        terms.apply(op.AND, first, each) for each in (second, terms.apply(op.XOR, second, terms.ones))
    ]
    assert terms.apply(op.OR, then, otherwise) is first
