"""A seeded part of benchmarks/order_removal.py."""

import random

import pytest
from message_passing import SCOPES, SHAPES, TARGETS, compiled, faults, removals, with_comments

import wavefence

_draw = random.Random(0)
PROGRAMS = [(_draw.choice(list(SHAPES)), *target, _draw.choice(SCOPES)) for target in TARGETS]


@pytest.fixture(scope="module")
def texts():
    return {program: compiled(*program) for program in PROGRAMS}


@pytest.mark.parametrize("program", PROGRAMS, ids="-".join)
def test_compiled_code_is_quiet_and_each_stated_removal_is_an_error_that_fix_repairs(program, texts):
    text, (_, gpu, _, scope) = texts[program], program
    assert faults(text) == faults(with_comments(text, scope)) == []
    for _, what, mutant in removals(text, gpu):
        stated = with_comments(mutant, scope)
        assert "error" in [each.severity for each in faults(stated)], what
        assert faults(wavefence.fix(stated, strict=True, ignore=["entry-sequence"]).text) == [], what


def test_nine_in_ten_removals_are_noticed_without_comments(texts):
    noticed = [
        bool(faults(mutant)) for program, text in texts.items() for *_, mutant in removals(text, program[1])
    ]
    assert len(noticed) > 40
    assert sum(noticed) >= 0.9 * len(noticed)
