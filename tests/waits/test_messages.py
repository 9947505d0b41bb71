"""The numbers and names in a finding about a wait agree with each other and with the source."""

import random
import re

import pytest
from hazard_cases import source

import wavefence


def check(text, gpu="gfx942"):
    findings = wavefence.check(source(text + " | s_endpgm"), mcpu=gpu).findings
    return [each for each in findings if each.rule.startswith("wait-")]


def remarks(text):
    (finding,) = check(text)
    return [step.remark for step in finding.steps[:-1]]


def reads(*numbers):
    return " | ".join(f"ds_read_b32 v{number}, v0" for number in numbers)


def test_a_wait_says_how_many_younger_operations_come_before_it():
    assert remarks(f"{reads(1, 2)} | s_waitcnt lgkmcnt(2) | {reads(3)} | v_mov_b32 v9, v1") == [
        "issued here; 2 younger operations follow",
        "lets 2 stay in flight, and comes after only 1 of the younger ones",
    ]
    assert remarks(f"{reads(1)} | s_waitcnt lgkmcnt(2) | {reads(2, 3)} | v_mov_b32 v9, v1")[1] == (
        "lets 2 stay in flight, and comes before all the younger ones"
    )


def test_a_repair_for_several_places_says_why_it_is_stricter():
    text = f"{reads(1, 2)} | s_waitcnt lgkmcnt(2) | v_mov_b32 v9, v1 | v_mov_b32 v9, v2"
    assert remarks(text)[1] == "lets 2 stay in flight; a later use needs lgkmcnt(0)"


def test_a_store_is_not_called_a_load():
    text = "global_load_dword v2, v[0:1], off | global_store_dword v[0:1], v3, off | v_mov_b32 v4, v2"
    assert remarks(text) == ["issued here; 1 younger operation follows"]


@pytest.mark.parametrize("seed", range(40))
def test_the_counts_add_up(seed):
    chance = random.Random(seed)
    lines = [reads(1)]
    for number in range(5):
        lines += chance.choices([reads(2), reads(3), f"s_waitcnt lgkmcnt({chance.randint(4, 9)})"], k=2)
        lines += [f"s_cbranch_scc0 b{number}", *[reads(4)] * chance.randrange(2), f"b{number}:"]
    for finding in check(" | ".join([*lines, "v_mov_b32 v9, v1"])):
        told = " ".join(step.remark for step in finding.steps)
        younger = int((re.search(r"(\d+) younger", told) or [0, 0])[1])
        assert f"lgkmcnt({younger})" in finding.fix
        if allowed := re.search(r"lets (\d+)", told):
            before = re.search(r"after only (\d+)", told)
            issued = int(before[1]) if before else 0 if "comes before" in told else younger
            assert issued < int(allowed[1])
            lines_before = source(" | ".join(lines)).splitlines()[1 : finding.steps[1].line - 1]
            assert issued == sum(each in (reads(2), reads(3)) for each in lines_before)


@pytest.mark.parametrize(
    ("load", "use", "opening"),
    [
        ("v[A+1]", "v_add_f32 v[B], v3, -v[A+1]", "v9 (v[A+1]) is read"),
        ("v[A+1]", "v_pk_mul_f32 v[B:B+1], v[A:A+1], v[2:3]", "v9 (in v[A:A+1]) is read"),
        ("v[A+1]", "v_mov_b32 v2, v9", "v9 (v[A+1]) is read"),
        ("v9", "v_mov_b32 v[B], v[9]", "v9 is read"),
        ("v9", "v_mov_b32 v[8 + 1], v1", "v9 (v[8 + 1]) is overwritten"),
    ],
)
def test_a_register_is_also_named_as_the_source_spells_it(load, use, opening):
    (finding,) = check(f".set A, 8 | .set B, 20 | ds_read_b32 {load}, v0 | {use}")
    assert finding.message.startswith(opening)
