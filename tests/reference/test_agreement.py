"""wavefence against the reference machine, on programs that Hypothesis draws and shrinks."""

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from . import agreement, long_run, machine, starving
from .programs import random_program
from .run_files import functions_in
from .steps import BEST_CASE, WORST_CASE
from .three_formats import formats_agree
from .vocabulary import FAMILIES

each_family = pytest.mark.parametrize("family", FAMILIES)


def programs(family, **shape):
    randoms = st.randoms(use_true_random=False)
    return st.builds(
        lambda gpu, random: random_program(gpu, random, **shape), st.sampled_from(FAMILIES[family]), randoms
    )


@each_family
@settings(max_examples=20, suppress_health_check=[HealthCheck.too_slow])
@given(data=st.data())
def test_check_fix_and_tighten_agree_with_the_machine(family, data):
    batch = agreement.Batch([data.draw(programs(family))])
    for holds in agreement.PROPERTIES:
        assert long_run.disagreements(batch, holds) == []


@each_family
@settings(max_examples=12, suppress_health_check=[HealthCheck.too_slow])
@given(data=st.data(), hardware=st.sampled_from([BEST_CASE, WORST_CASE]))
def test_the_worst_schedules_find_all_that_any_schedule_does(family, data, hardware):
    program = data.draw(
        programs(family, pieces=2, bursts=False, loops=False).filter(lambda each: len(each.lines) <= 13)
    )
    (function,) = functions_in(program.text(), program.gpu)
    assert starving.faults_of(function, hardware) == machine.faults_of(function, hardware)


@pytest.mark.usefixtures("llvm")
@pytest.mark.parametrize("number", range(len(FAMILIES)))
def test_assembly_mir_and_binaries_get_the_same_findings(number):
    batch = long_run.batch_number(number, "formats", 20)
    assert any(batch.findings.values())
    assert long_run.disagreements(batch, formats_agree) == []


@each_family
@pytest.mark.usefixtures("llvm")
def test_the_start_of_the_long_run_agrees(family):
    assert long_run.main(["--programs=250", f"--family={family}"]) == 0


@pytest.mark.usefixtures("llvm")
def test_the_long_run_reports_what_it_did(capsys):
    assert long_run.main(["--programs=30", "--family=gfx9", "--share=1"]) == 0
    lines = [line.strip() for line in capsys.readouterr().out.splitlines()]
    assert {
        "0 disagreements",
        "30 programs through check_agrees",
        "30 programs through formats_agree",
    } <= set(lines)
