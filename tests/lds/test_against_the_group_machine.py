"""The race check agrees with the reference machine on a sample of its random programs."""

import pytest
from reference.group.agreement import CAUGHT, CLEAN, compare, compare_fixed
from reference.group.divergence import divergent_program
from reference.group.programs import random_program


@pytest.mark.parametrize("program", [random_program, divergent_program])
def test_no_race_is_missed_and_no_error_is_false(program):
    comparisons = [compare(program(number, 0)) for number in range(96)]
    assert [str(each) for each in comparisons if each.disagrees] == []
    assert {CAUGHT, CLEAN} <= {each.outcome for each in comparisons}


def test_what_fix_makes_of_a_race_is_safe():
    programs = [random_program(number, 1) for number in range(32)]
    fixed = [compare_fixed(each) for each in programs if compare(each).outcome == CAUGHT]
    assert any(fixed)
    assert [str(each) for each in fixed if each and (each.disagrees or each.outcome == CAUGHT)] == []
