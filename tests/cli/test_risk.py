"""`--risk`."""

import pytest
from binary_files import assemble, function
from command_line import END, FAULT, TARGET, json_report, run, write

import wavefence

pytestmark = pytest.mark.usefixtures("workdir")

REPLAY = "s_load_dwordx2 s[0:1], s[0:1], 0\ns_load_dword s2, s[4:5], 0\ns_waitcnt lgkmcnt(0)\n"  # a warning
FULL_COUNTER = "ds_read_b32 v5, v0\n" + "ds_read_b32 v6, v0\n" * 16 + "v_mov_b32 v7, v5\n"  # a note
EVERY_RISK = FAULT + REPLAY + FULL_COUNTER + END


def risks(*words):
    return [each["risk"] for each in json_report(*words)["files"][0]["findings"]]


def test_findings_below_the_risk_are_left_out():
    write("a.s", TARGET + EVERY_RISK)
    assert risks("a.s") == risks("a.s", "--risk=low") == ["high", "medium", "low"]
    assert risks("a.s", "--risk=medium") == ["high", "medium"]
    write("wavefence.toml", 'risk = "high"')
    assert risks("a.s") == ["high"]
    assert risks("a.s", "--risk=medium") == ["high", "medium"]


def test_a_repeated_function_is_judged_at_each_risk(llvm):
    binary = assemble(function("f", EVERY_RISK))
    assert [len(wavefence.check(binary, risk=each).findings) for each in ("high", None, "medium")] == [
        1,
        3,
        2,
    ]


@pytest.mark.parametrize("baseline", [[], ["--baseline=known.json"]])
def test_the_repair_of_what_is_left_out_hides_nothing(baseline):
    run("check", write("a.s", TARGET + FAULT + END), "--write-baseline=known.json")
    far = "s_load_dword s2, s[0:1], 0\n" + "s_nop 15\n" * 5
    write("a.s", f"{TARGET}{far}ds_read_b32 v5, v0\ns_mov_b32 s3, s2\nv_mov_b32 v6, v5\n{END}")
    findings = json_report("a.s", "--risk=high", *baseline)["files"][0]["findings"]
    assert [(each["line"], each["risk"]) for each in findings] == [(10, "high")]


def test_what_is_left_out_does_not_fail_the_check():
    write("a.s", TARGET + REPLAY + END)
    assert run("check", "a.s", "--strict").status == 1
    assert run("check", "a.s", "--strict", "--risk=high").status == 0
    assert wavefence.sweep(["a.s"], risk="high").findings == []


def test_an_unknown_risk_is_refused():
    assert "did you mean 'high'" in run("check", write("a.s", TARGET + END), "--risk=hihg").err
    with pytest.raises(wavefence.UsageError, match="high, medium or low"):
        wavefence.check(TARGET + END, risk="severe")
    write("wavefence.toml", 'risk = "all"')
    assert "wavefence.toml: error: risk takes" in run("check", "a.s").err
