"""docs/manuals.md is true: each row's numbers, rule and severity hold on the GPUs of its manuals."""

import re
from itertools import product
from pathlib import Path

import pytest
from hazard_cases import source
from manual_examples import EXAMPLES, Twins

import wavefence
from wavefence.checkers.hazards.rules.families import hazard_rules
from wavefence.isa.target import get_target, gpu_names

PAGE = (Path(__file__).parents[2] / "docs" / "manuals.md").read_text()
GPUS, ROWS = (
    [[cell.strip() for cell in line.split("|")[1:-1]] for line in table.splitlines()[2:]]
    for table in re.findall(r"(?:^\|.*\n)+", PAGE, re.MULTILINE)
)
MANUALS = {manual: gpus.split(", ") for manual, gpus, _ in GPUS}
CHECKED = [row for row in ROWS if row[-1]]
UNDOCUMENTED = ("gfx11-7-generic", "gfx13-generic")  # no manual covers their members
GENERIC = [get_target(gpu) for gpu in gpu_names() if gpu.endswith("-generic") and gpu not in UNDOCUMENTED]
LACKING = {"gfx9-4-generic": "fp8|bf8|_swap", "gfx12-5-generic": "v_swmmac"}  # instructions of some members


def gpus_of(manuals):
    names = list(MANUALS)
    spans = [[names.index(name) for name in span.split(" to ")] for span in manuals.split(", ")]
    return [gpu for span in spans for name in names[span[0] : span[-1] + 1] for gpu in MANUALS[name]]


def as_list(texts):
    return [texts] if isinstance(texts, str) else texts


def twins(example, needs):
    """Programs that just break the row, each with one that just keeps it."""
    if isinstance(example, Twins):
        return [example[:2]]
    listed = re.match(r"\d+(, \d+)*", needs)
    numbers = [int(number) for number in listed[0].split(", ")] if listed else [1]
    firsts = as_list(example.firsts)
    spaced = zip(firsts, numbers * len(firsts) if len(numbers) == 1 else numbers, strict=True)
    return [
        [" | ".join([first, *[example.filler] * count, second]) for count in (number - 1, number)]
        for (first, number), second in product(spaced, as_list(example.seconds))
    ]


def severities(text, gpu, features, rule):
    if not gpu.startswith("gfx12"):
        text = text.replace(" wait_vm_vsrc:1", "")
    else:
        text = text.replace("lds_param_load", "ds_param_load").replace("wait_vdst", "wait_va_vdst")
        text = text.replace("s_waitcnt expcnt(0)", "s_wait_expcnt 0")
    report = wavefence.check(source(text + " | s_endpgm"), gpu, mattr=features)
    return {finding.severity for finding in report.findings if finding.rule == rule}


@pytest.mark.parametrize("row", CHECKED, ids=lambda row: f"{row[-1]}-{row[0]}")
def test_the_row_holds(row):
    manuals, _, _, needs, rule, severity, name = row
    example, rule = EXAMPLES[name], rule.strip("`")
    for gpu, (faulty, correct) in product(gpus_of(manuals), twins(example, needs)):
        assert severities(faulty, gpu, example.features, rule) == {severity}, (gpu, faulty)
        assert severities(correct, gpu, example.features, rule) == set(), (gpu, correct)


@pytest.mark.parametrize("generic", GENERIC, ids=lambda target: target.gpu)
def test_a_generic_target_has_the_rows_of_its_members(generic):
    members = {member.gpu for member in generic.members}
    tried = 0
    for manuals, _, _, needs, rule, severity, name in CHECKED:
        example = EXAMPLES[name]
        for faulty, _ in twins(example, needs) if members & set(gpus_of(manuals)) else []:
            if not re.search(LACKING.get(generic.gpu, "^$"), faulty):
                assert severity in severities(faulty, generic.gpu, example.features, rule.strip("`")), faulty
                tried += 1
    assert tried


def test_a_generic_target_has_its_members_errata():
    samples = " | ".join(["image_sample v[4:7], v[0:1], s[0:7], s[8:11] dmask:0xf dim:SQ_RSRC_IMG_2D"] * 2)
    found = [severities(samples, gpu, "", "wait-vmcnt") for gpu in ("gfx1100", "gfx1150", "gfx11-generic")]
    assert found == [set(), {"error"}, {"error"}]
    assert not get_target("gfx11-generic", llvm_version=22).has("point-sample-accel")


def test_every_example_is_named_and_every_other_row_has_a_reason():
    assert {row[-1] for row in CHECKED} == set(EXAMPLES)
    assert all(row[4].startswith("none: ") for row in ROWS if not row[-1])


def test_every_hazard_that_cites_a_manual_has_a_row():
    citing = {rule.name for rule in hazard_rules() if "manual" in rule.source}
    assert citing <= {row[4].strip("`") for row in CHECKED}
