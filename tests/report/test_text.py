"""The report for people: groups, caps, colour, and input that must stay text."""

import json
import os
import re

import pytest
from binary_files import assemble, function
from command_line import END, FAULT, FAULTY, TARGET, found, on_terminal, run, write

import wavefence
from wavefence.report.terminal import Style
from wavefence.report.text import as_text, finding_lines
from wavefence.results import FileReport, Finding, Place, SourceLine, Unchecked

pytestmark = pytest.mark.usefixtures("workdir")


def without_colour(text):
    return re.sub(r"\x1b\[[\d;]+m", "", text)


def test_the_expansions_of_one_line_are_one_cause(llvm):
    write("a.s", f"{TARGET}.macro step\n{FAULT}.endm\n" + "step\n" * 8 + END)
    out = run("check", "a.s").out
    assert out.count("error: ") == 1
    assert "  the same cause shows in 7 more places: 7, 8, 9, 10, 11, ...\n8 errors in 1 file" in out
    assert run("check", "a.s", "--max-findings=0").out.count("error: ") == len(found("a.s")) == 8


def test_the_uses_of_one_load_are_one_cause():
    use = "v_add_u32 v3, v2, v2\n" + END
    write("a.s", f"{TARGET}global_load_dword v2, v[0:1], off\ns_cbranch_scc1 other\n{use}other:\n{use}")
    assert "  the same cause shows in 1 more place: 7\n2 errors in 1 file" in run("check", "a.s").out


TRANS = "v_rcp_f32 v4, v5\nv_add_f32 v6, v4, v4\n"
REPLAY = "s_load_dwordx2 s[0:1], s[0:1], 0\ns_load_dword s2, s[4:5], 0\ns_waitcnt lgkmcnt(0)\n"


def table_of(out):
    return [line.split(maxsplit=7) for line in out.partition("\n\n")[0].splitlines()]


def test_the_most_serious_cause_comes_first():
    write("a.s", TARGET + REPLAY + TRANS + END)
    write("b.s", FAULTY)
    rules = re.findall(r"\[(\S+)\]$", run("check", "a.s", "b.s").out, re.M)
    assert rules == ["wait-vmcnt", "hazard-trans-forwarding", "hazard-replay-smem"]
    assert re.findall(r"\[(\S+)\]$", run("check", "a.s", "b.s", "--max-findings=0").out, re.M) == rules[::-1]


def test_a_large_run_opens_with_a_table_and_shows_one_example_of_each_group():
    write("a.s", TARGET + REPLAY + FAULT * 60 + END)
    write("b.s", TARGET + FAULT * 5 + TRANS + END)
    out = run("check", "a.s", "b.s").out
    assert table_of(out)[1:] == [
        ["1", "high", "65", "-", "-", "65", "2", "wait/load/v_add"],
        ["2", "high", "1", "-", "-", "1", "1", "hazard-trans-forwarding/v_rcp/v_add"],
        ["3", "medium", "-", "1", "-", "1", "1", "hazard-replay-smem/s_load/s_load"],
        ["66", "1", "-", "67", "2", "in", "all"],
    ]
    assert (out.count("error: "), out.count("warning: ")) == (2, 1)
    assert "\ngroup 1, high risk: wait/load/v_add\na.s:6: error: " in out
    assert "  the same pattern shows in 1 more file: b.s\n" in out
    assert re.search(r"\n3 examples of 67 causes shown; .*\n66 errors, 1 warning in 2 files", out)
    assert without_colour(run("check", "a.s", "b.s", "--color=always").out) == out
    assert str(wavefence.sweep(["a.s", "b.s"])) == out.rstrip()


@pytest.mark.parametrize(("count", "has_table"), [(20, False), (21, True), (50, True)])
def test_a_small_run_shows_every_cause(count, has_table):
    out = run("check", write("a.s", TARGET + FAULT * count + END)).out
    assert (out.count("error: "), "in all\n" in out, "shown" in out) == (count, has_table, False)


def test_max_findings_caps_each_rule_and_only_the_text():
    write("a.s", TARGET + FAULT * 60 + TRANS + END)
    out = run("check", "a.s", "--max-findings=2").out
    assert out.count("error: ") == 3
    assert "3 examples of 61 causes shown" in out
    assert run("check", "a.s", "--max-findings=60").out.count("error: ") == 61
    assert len(found("a.s", "--max-findings=2")) == 61


def sweep_of(findings_of_file, files):
    reports = [FileReport(f"{number}.s", "gfx942") for number in range(files)]
    for number, report in enumerate(reports):
        report.findings = findings_of_file(number, report.path)
        report.unchecked = [Unchecked("a jump", None, Place(report.path, 9))]
    return as_text(reports, [])


def made(file, line, group, severity="error"):
    finding = Finding("wait-vmcnt", severity, "", "a fault", Place(file, line))
    finding.group = group
    return finding


def test_the_length_of_a_report_is_bounded_and_its_totals_are_true():
    out = sweep_of(lambda _, file: [made(file, line + 1, f"g{line}") for line in range(100)], 200)
    assert table_of(out)[-2:] == [
        ["high", "4,000", "-", "-", "4,000", "200", "20", "more groups"],
        ["20,000", "-", "-", "20,000", "200", "in", "all"],
    ]
    assert "\nnot fully checked: 150 places in 150 more files\n" in out
    assert len(out.splitlines()) < 500


def test_the_last_file_of_a_sweep_can_lead_the_report():
    def findings_of_file(number, file):
        return [made(file, line + 1, "g", "error" if number == 99 else "warning") for line in range(100)]

    assert "\ngroup 1, high risk: g\n99.s:1: error: " in sweep_of(findings_of_file, 100)


def test_the_source_line_and_the_readable_name_are_shown():
    finding = Finding("wait-vmcnt", "error", "_Z4axpy", "a fault", Place("k.s", 30))
    finding.source = SourceLine("tile.h", 16, [SourceLine("k.hip", line) for line in range(1, 8)])
    finding.producer, finding.demangled = Place("k.s", 20), "ck::axpy<\x1b>"
    finding.producer.source = SourceLine("load.h", 6)
    assert finding_lines(finding, Style())[1:] == [
        "  compiled from tile.h:16, inlined from k.hip:1, k.hip:2, ..., k.hip:7",
        "  20 is compiled from load.h:6",
        "  in ck::axpy<\\x1b>",
    ]


def test_many_unchecked_places_are_capped_too():
    write(
        "a.s",
        TARGET
        + "".join(function(f"f{number}", "s_cbranch_g_fork s[4:5], s[6:7]\n" + END) for number in range(13)),
    )
    out = run("check", "a.s").out
    assert out.count(": not fully checked: ") == 11
    assert "a.s: not fully checked: and 3 more places\n" in out


@pytest.mark.parametrize("words", ["check a.s", "explain a.s:3", "fix a.s", "rules wait-vmcnt"])
def test_colour_adds_nothing_but_colour(words):
    write("a.s", FAULTY)
    plain, coloured = run(*words.split()).out, run(*words.split(), "--color=always").out
    assert plain == without_colour(coloured) != coloured


@pytest.mark.parametrize(
    ("flags", "environment", "has_colour"),
    [
        ([], {}, True),
        ([], {"NO_COLOR": "1"}, False),
        ([], {"NO_COLOR": ""}, True),
        ([], {"TERM": "dumb"}, False),
        (["--color=never"], {}, False),
    ],
)
def test_colour_on_a_terminal(program, flags, environment, has_colour):
    assert (
        "\x1b" in on_terminal([program, "check", write("a.s", FAULTY), *flags], **environment)
    ) == has_colour


@pytest.mark.parametrize(
    "words", ["check NAME", "check NAME --format=github", "check .", "explain NAME:3", "fix NAME"]
)
def test_file_names_stay_text(words):
    name = write(os.fsdecode("\x1b[2J\r\n\x9b\u202e$(x)".encode() + b"\xff.s"), FAULTY)
    for path in (name, name + ".gone"):
        _, out, err = run(*[word.replace("NAME", path) for word in words.split()])
        assert (out + err).replace("\n", "").isprintable()
        assert "\\x1b[2J" in out + err


def test_symbols_stay_text(llvm):
    binary = assemble(function("aXXXXb", FAULT + END)).replace(b"XXXX", b"\x1b[2J")
    assert "  in a\\x1b[2Jb\n" in run("check", write("a.co", binary)).out
    assert "  in a\\x1b[2Jb, on" in run("explain", "a.co:0x0").out
    assert (
        json.loads(run("check", "a.co", "--format=json").out)["files"][0]["findings"][0]["function"]
        == "a\x1b[2Jb"
    )


def test_an_output_that_is_only_ascii_takes_any_name(program):
    shown = on_terminal([program, "check", write("é.s", FAULTY)], PYTHONIOENCODING="ascii")
    assert without_colour(shown).startswith("\\xe9.s:3: error")
