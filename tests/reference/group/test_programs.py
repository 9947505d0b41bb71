"""The random programs are real kernels, vary enough, and show what they do on their own inputs."""

import re
import subprocess
from collections import Counter
from types import SimpleNamespace

import pytest

from . import agreement
from .dialect import GPUS
from .divergence import divergent_program
from .machine import BETWEEN_WAVES, DIFFERENT_VALUES, WITHIN_A_WAVE, races
from .programs import random_program
from .tree import ACCESS, walk


@pytest.fixture(scope="module")
def programs():
    return [random_program(number) for number in range(240)]


@pytest.fixture(scope="module")
def verdicts(programs):
    return [races(program.text, program.inputs()) for program in programs]


def test_a_number_and_a_seed_fix_the_program():
    assert random_program(5, seed=1).text == random_program(5, seed=1).text != random_program(5, seed=2).text


def test_llvm_assembles_them(programs, llvm):
    for program in programs[: 4 * len(GPUS)] + [divergent_program(n) for n in range(2 * len(GPUS))]:
        dialect = program.dialect
        command = [llvm / "llvm-mc", "-triple=amdgcn-amd-amdhsa", f"-mcpu={dialect.gpu}", "-filetype=null"]
        command += [f"-mattr={dialect.mattr}"] * bool(dialect.mattr)
        result = subprocess.run(command, input=program.text, text=True, capture_output=True)
        assert (result.returncode, result.stderr) == (0, "")


def test_about_half_have_a_race(verdicts):
    kinds = Counter(found[0].kind for found in verdicts if found)
    assert kinds.keys() == {BETWEEN_WAVES, WITHIN_A_WAVE, DIFFERENT_VALUES}
    assert 0.35 < kinds.total() / len(verdicts) < 0.65


@pytest.mark.parametrize(
    "pattern",
    [
        *("ttmp8", "v_readfirstlane", "v_cmpx", "execz", "vccn?z", "s_cselect", "s_xor", "v0, 20, 10"),
        *(
            "addtid",
            "2st64",
            "2addr_b",
            "_b128",
            "_rtn_",
            "offen.* lds",
            "global_load_lds",
            "async_to",
            "async_from",
        ),
        *(r"s_endpgm\n.L\d", r"signal -1\n +[vd]", r"vmcnt\([12]", "wavefront_size32 0"),
    ],
)
def test_they_use(programs, pattern):
    assert any(re.search(pattern, program.text) for program in programs)


def test_more_inputs_show_no_more_races(programs, verdicts):
    safe = [program for program, found in zip(programs, verdicts, strict=True) if not found][:40]
    assert any(len(program.inputs(is_thorough=True)) > len(program.inputs()) for program in safe)
    assert not any(races(program.text, program.inputs(is_thorough=True)) for program in safe)


def test_a_race_shrinks_to_two_accesses_at_most(programs, verdicts):
    for program in [program for program, found in zip(programs, verdicts, strict=True) if found][:5]:
        small = agreement.shrink(program, lambda each: races(each.text, each.inputs()))
        assert races(small.text, small.inputs())
        assert sum(statements[index].role == ACCESS for statements, index, _ in walk(small.statements)) <= 2


@pytest.mark.parametrize(
    ("finding", "if_racy", "if_safe"),
    [
        (None, agreement.MISSED, agreement.CLEAN),
        (("race-undecided", "warning"), agreement.RACE_UNDECIDED, agreement.SAFE_UNDECIDED),
        (("lds-dma", "error"), agreement.CAUGHT, agreement.FALSE_ERROR),
        (("barrier-divergent", "error"), agreement.CAUGHT, agreement.BARRIER_ONLY),
    ],
)
def test_outcomes(finding, if_racy, if_safe):
    findings = [SimpleNamespace(rule=finding[0], severity=finding[1])] if finding else []
    assert (agreement.outcome_of(True, findings), agreement.outcome_of(False, findings)) == (if_racy, if_safe)
