"""A filter hides only what it names."""

import json
import random
import re
from itertools import pairwise
from pathlib import Path

import pytest
from command_line import END, TARGET, found, json_report, run, write
from reference.programs import random_program

pytestmark = pytest.mark.usefixtures("workdir")

IGNORE = " ; wavefence: ignore"


def load(register):
    return f"global_load_dword{'x4' * (':' in register)} {register}, v[0:1], off"


def kernel(*lines, target=TARGET):
    """Its first line is line 2."""
    return write("a.s", target + "\n".join(lines) + "\n" + END)


def accept(*words):
    assert run("check", *words, "--write-baseline=known.json").status == 0
    return "--baseline=known.json"


@pytest.mark.parametrize("compat", [[], ["--compat=llvm22"]])
def test_older_loads_stay_in_flight(compat):
    path = kernel(load("v2"), load("v7"), "v_mov_b32 v9, v7" + IGNORE, "v_mov_b32 v9, v2")
    assert found(path, *compat) == [("wait-vmcnt", 5)]


def test_later_uses_of_the_same_producer_are_covered():
    assert found(kernel(load("v[4:7]"), "v_mov_b32 v9, v4" + IGNORE, "v_add_u32 v9, v4, v5")) == []


def test_a_younger_load_to_the_same_registers_is_not_covered():
    path = kernel(load("v[4:7]"), load("v5"), "v_mov_b32 v9, v4" + IGNORE, "v_mov_b32 v9, v5")
    assert found(path) == [("wait-vmcnt", 5)]


def test_a_load_on_another_path_is_not_covered():
    diamond = ["s_cbranch_scc1 .Lb", load("v[4:7]"), "s_branch .Lc", ".Lb:", load("v5"), ".Lc:"]
    assert found(kernel(*diamond, "v_mov_b32 v9, v4" + IGNORE, "v_mov_b32 v9, v5")) == [("wait-vmcnt", 9)]


def test_scalar_loads_are_told_apart():
    loads = ["s_load_dword s4, s[0:1], 0", "s_load_dword s5, s[0:1], 4"]
    path = kernel(*loads, "s_mov_b32 s8, s5" + IGNORE, "s_mov_b32 s8, s5", "s_mov_b32 s8, s4")
    assert found(path) == [("wait-lgkmcnt", 6)]


def test_one_loose_wait_does_not_merge_an_ignored_place_with_another():
    loads = [load("v2"), load("v7"), "s_waitcnt vmcnt(2)"]
    assert found(kernel(*loads, "v_mov_b32 v9, v2" + IGNORE, "v_mov_b32 v9, v7")) == [("wait-vmcnt", 6)]


def test_an_ignored_hazard_gets_no_nops():
    producers = ["v_readfirstlane_b32 s4, v20", "v_readfirstlane_b32 s6, v20"]
    uses = ["global_load_dword v30, v21, s[6:7]" + IGNORE, "global_load_dword v31, v21, s[6:7]"]
    path = kernel(*producers, *uses, "global_load_dword v32, v21, s[4:5]")
    assert found(path) == [("hazard-sgpr-vmem", 6)]


def test_an_ignored_sgpr_hazard_gets_no_wait():
    reads = ["v_add_f32 v1, s2, v0", "v_add_f32 v1, s4, v0", "s_mov_b32 s2, 0", "s_mov_b32 s4, 0"]
    path = kernel(
        *reads, "v_add_f32 v1, s2, v0" + IGNORE, "v_add_f32 v2, s2, v0", "v_add_f32 v3, s4, v0", target=""
    )
    assert [line for _, line in found(path, "--mcpu=gfx1201")] == [7]


def test_an_ignored_member_does_not_end_its_clause():
    members = [
        "global_load_b32 v2, v[0:1], off",
        "s_load_b32 s4, s[0:1], 0" + IGNORE,
        "s_load_b32 s5, s[0:1], 0",
    ]
    assert found(kernel("s_clause 2", *members, target=""), "--mcpu=gfx1100") == [("clause-class", 4)]


def test_an_ignored_dma_leaves_older_ones_in_flight():
    dma = ["s_mov_b32 m0, {}", "s_nop 0", "buffer_load_dword v1, s[4:7], 0 offen lds"]
    fills = [line.format(start) for start in (0, 1024) for line in dma]
    reads = [
        "ds_read_b32 v3, v2 offset:1024" + IGNORE,
        "ds_read_b32 v4, v2 offset:1024",
        "ds_read_b32 v5, v2",
    ]
    assert found(kernel("v_mov_b32 v2, 0", *fills, *reads), "--workgroup-size=64") == [("lds-dma", 11)]


@pytest.mark.parametrize(
    ("rest", "is_silenced"),
    [
        (" hazard-dpp", False),
        (": hazard-dpp, clause", False),
        (" (hazard-dpp)", False),
        (" wait-vmcnt any value will do", True),
        (" any value will do", True),
        ("[hazard] ; wavefence: ignore[wait]", True),
    ],
)
def test_names_without_brackets_are_names(rest, is_silenced):
    assert (found(kernel(load("v2"), "v_mov_b32 v9, v2" + IGNORE + rest)) == []) == is_silenced


def test_a_new_baseline_accepts_the_faults_that_a_repair_would_hide():
    path = kernel(load("v2"), load("v7"), "v_mov_b32 v9, v7", "v_mov_b32 v9, v2")
    assert len(found(path)) == 1
    assert json_report(path, accept(path))["summary"]["in_baseline"] == 2
    assert found(path, "--baseline=known.json") == []


def grouped(*more):
    return kernel(
        load("v2"),
        load("v7"),
        load("v8"),
        "s_waitcnt vmcnt(3)",
        "v_mov_b32 v9, v2",
        "v_mov_b32 v9, v7",
        *more,
    )


def test_a_released_baseline_covers_all_places_of_its_finding():
    entry = {"file": "a.s", "function": "", "rule": "wait-vmcnt", "severity": "error", "count": 1}
    entry |= {"instruction": "v_mov_b32 v9, v2", "producer": load("v2")}
    write("known.json", json.dumps({"version": 1, "findings": [entry]}))
    report = json_report(grouped(), "--baseline=known.json")
    assert (report["files"][0]["findings"], report["summary"]["in_baseline"]) == ([], 1)


@pytest.mark.parametrize("form", ["--write-baseline=known.json", "--format=json"])
@pytest.mark.parametrize("old_rule", ["lds-undecided", "a-rule-that-is-gone"])
def test_a_baseline_covers_a_finding_whose_rule_and_severity_changed(form, old_rule):
    path = kernel(load("v2"), "v_mov_b32 v9, v2")
    out = run("check", path, form).out
    stored = out if form == "--format=json" else Path("known.json").read_text()
    write("known.json", stored.replace("wait-vmcnt", old_rule).replace(': "error"', ': "warning"'))
    report = json_report(path, "--baseline=known.json")
    assert (report["files"][0]["findings"], report["summary"]["in_baseline"]) == ([], 1)
    twice = kernel(*[load("v2"), "v_mov_b32 v9, v2"] * 2)
    assert found(twice, "--baseline=known.json") == [("wait-vmcnt", 5)]


def test_the_entry_of_an_ignored_rule_covers_no_other_rule():
    path = kernel(load("v2"), "v_mov_b32 v9, v2")
    baseline = accept(path)
    write("known.json", Path("known.json").read_text().replace("wait-vmcnt", "hazard-dot"))
    assert found(path, baseline, "--ignore=hazard-dot") == [("wait-vmcnt", 3)]


@pytest.mark.parametrize(("count", "new_lines"), [(3, []), (2, [7]), (1, [6, 7])])
def test_a_report_covers_the_places_of_a_finding_that_is_now_several(count, new_lines):
    path = kernel(*[load(f"v{n}") for n in (2, 3, 4)], *[f"v_mov_b32 v9, v{n}" for n in (2, 3, 4)])
    report = json_report(path)
    report["files"][0]["findings"] = [report["files"][0]["findings"][0] | {"count": count}]
    write("known.json", json.dumps(report))
    assert [line for _, line in found(path, "--baseline=known.json")] == new_lines


def test_one_more_place_is_new():
    write("report.json", run("check", grouped(), "--format=json").out)
    baseline = accept("a.s")
    assert found("a.s", "--baseline=report.json") == []
    assert found(grouped("v_mov_b32 v9, v8"), baseline) == [("wait-vmcnt", 8)]
    assert found("a.s", "--baseline=report.json")


def test_a_slip_in_a_baseline_names_its_line():
    write("known.json", '{\n"version": 1,\n"findings": [],\n}')
    assert run("check", grouped(), "--baseline=known.json").err.startswith("known.json:4: error: ")


@pytest.mark.parametrize("gpu", ["gfx803", "gfx90a", "gfx942", "gfx1030", "gfx1100", "gfx1201", "gfx1250"])
def test_a_planted_fault_is_reported_whatever_else_is_accepted(gpu):
    chance = random.Random(gpu)
    for _ in range(25):
        lines = random_program(gpu, chance, bursts=False).text().splitlines()
        flags = [write("a.s", "\n".join(lines)), f"--mcpu={gpu}"]
        baseline = accept(*flags)
        assert found(*flags, baseline) == []
        # Nothing between the planted load and its use waits or branches.
        stops = [
            at
            for at, line in enumerate(lines)
            if re.match(r"\.|\w+:|s_(wait|c?branch|\w+pc|call|endpgm)", line)
        ]
        start, end = chance.choice(
            [
                pair
                for pair in pairwise(stops)
                if not lines[pair[0]].startswith(("s_branch", "s_setpc", "s_endpgm", ".type"))
            ]
        )
        lines[end:end] = ["s_mov_b32 s27, s25"]
        lines[start + 1 : start + 1] = [
            f"s_load_{'dword' if gpu < 'gfx11' or gpu > 'gfx8' else 'b32'} s25, s[8:9], 0"
        ]
        Path("a.s").write_text("\n".join(lines))
        planted = [
            each for each in json_report(*flags, baseline)["files"][0]["findings"] if "s25" in each["message"]
        ]
        assert [each["line"] for each in planted] == [end + 2], "\n".join(lines)
