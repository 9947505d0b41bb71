"""Leaving findings out: by rule, by comment, and by baseline."""

import json
import shutil
from pathlib import Path

import pytest
from binary_files import assemble, function
from command_line import CLEAN, END, FAULT, FAULTY, MACRO, TARGET, TWO_RULES, found, json_report, run, write

pytestmark = pytest.mark.usefixtures("workdir")


def lines(*words):
    return [line for _, line in found(*words)]


@pytest.mark.parametrize(
    ("words", "expected"),
    [
        ("", [3, 5]),
        ("--select wait-vmcnt", [3]),
        ("--select hazard", [5]),
        ("--select wait-*,hazard-*", [3, 5]),
        ("--select wait --select hazard", [3, 5]),
        ("--ignore wait-vmcnt", [5]),
        ("--select wait --ignore wait-vmcnt", []),
    ],
)
def test_select_and_ignore(words, expected):
    assert lines(write("a.s", TWO_RULES), *words.split()) == expected
    assert run("check", "a.s", *words.split()).status == bool(expected)


@pytest.mark.parametrize(
    ("comment", "is_silenced"),
    [
        ("; wavefence: ignore[wait-vmcnt]", True),
        ("// wavefence:ignore[clause-length, wait-vmcnt] the value is unused", True),
        ("/* wavefence: ignore[wait-*] */", True),
        ("; the value is unused; wavefence: ignore", True),
        ("; wavefence: ignore[wait-lgkmcnt]", False),
        ("; wavefence: ignore[]", False),
        ("; wavefence: ignored", False),
    ],
)
def test_a_comment_silences_its_own_line(comment, is_silenced):
    write("a.s", TARGET + FAULT.rstrip() + f" {comment}\r\n" + FAULT + END)
    assert lines("a.s") == ([5] if is_silenced else [3, 5])


def test_a_comment_counts_in_a_macro_and_at_its_call(llvm):
    assert lines(write("a.s", MACRO)) == [3]
    assert lines(write("a.s", MACRO.replace("v2, v2", "v2, v2 ; wavefence: ignore[wait-vmcnt]"))) == []
    assert lines(write("a.s", MACRO.replace("\nuse", "\nuse ; wavefence: ignore[wait-vmcnt]"))) == []


def test_fix_leaves_alone_what_is_ignored():
    assert run("fix", write("a.s", FAULTY), "--ignore=wait-vmcnt", "-o", "-").out == FAULTY
    silenced = FAULTY.replace("v2, v2", "v2, v2 ; wavefence: ignore[wait-vmcnt]")
    assert run("fix", write("a.s", silenced), "-o", "-").out == silenced


def accept(*paths):
    assert run("check", *paths, "--write-baseline", "known.json").status == 0
    return "--baseline=known.json"


def test_a_baseline_survives_moved_and_indented_lines():
    baseline = accept(write("a.s", TWO_RULES))
    assert json.loads(Path("known.json").read_text())["version"] == 1
    write("a.s", "; new\n\n" + TWO_RULES.replace("\nv_add_u32 ", "\ns_nop 0\n\tv_add_u32   "))
    assert run("check", "a.s", baseline) == (
        0,
        "nothing found in 1 file (6 instructions); 2 known from the baseline\n",
        "",
    )


def test_a_baseline_hides_no_new_finding():
    baseline = accept(write("a.s", FAULTY))
    assert lines(write("a.s", TARGET + FAULT * 2 + END), baseline) == [5]
    assert lines(write("a.s", FAULTY.replace("v2", "v4")), baseline) == [3]
    assert lines(write("b.s", FAULTY), baseline) == [3]


def test_a_baseline_moves_with_its_project(workdir, monkeypatch):
    assert run("check", write("old/src/a.s", FAULTY), "--write-baseline=old/known.json").status == 0
    shutil.move("old", "new")
    monkeypatch.chdir("new/src")
    assert lines("a.s", "--baseline=../known.json") == []
    assert lines(str(workdir / "new"), "--baseline=../known.json") == []


def test_a_baseline_survives_moved_addresses(llvm):
    baseline = accept(write("a.co", assemble(function("f", FAULT + END))))
    write("a.co", assemble(function("f", "s_nop 0\n" + FAULT + END)))
    assert json_report("a.co", baseline)["summary"]["in_baseline"] == 1


def test_a_json_report_serves_as_a_baseline():
    write("known.json", run("check", write("a.s", FAULTY), "--format=json").out)
    assert lines(write("a.s", "\n" + TWO_RULES), "--baseline=known.json") == [6]


@pytest.mark.parametrize(
    ("content", "complaint"),
    [
        (None, "there is no such baseline"),
        ("{}", "this is not a baseline"),
        (b"\xff\xfe\xfd", "this is not a baseline"),
        ("[]", "this is not a baseline"),
        ('{"version": 1, "findings": [{"rule": 1}]}', "this is not a baseline"),
        ('{"version": 2, "entries": {}}', "this baseline is version 2, and needs a newer wavefence"),
    ],
)
def test_a_bad_baseline_is_refused(content, complaint):
    if content is not None:
        write("known.json", content)
    status, out, err = run("check", write("a.s", FAULTY), "--baseline=known.json", "--format=json")
    assert (status, out) == (2, "")
    assert err.startswith(f"known.json: error: {complaint}")


def test_a_baseline_is_not_written_over_a_source():
    assert run("check", "--write-baseline", write("a.s", FAULTY), write("b.s", FAULTY)).status == 2
    assert Path("a.s").read_text() == FAULTY
    assert [run("check", "--write-baseline", "known", "b.s").status for _ in range(2)] == [0, 0]


@pytest.mark.parametrize(("encoding", "ending"), [("utf-16", "\r\n"), ("utf-8", "\r"), ("utf-8", "\r\r\n")])
def test_comments_count_in_any_encoding_and_with_any_line_end(encoding, ending):
    def saved(text):
        return write("folder/k.s", f"; first\n{text}".replace("\n", ending).encode(encoding))

    saved(FAULTY.replace("v2, v2", "v2, v2 ; wavefence: ignore"))
    assert run("check", "folder").status == 0
    early = CLEAN.replace("vmcnt(0)", "vmcnt(0) ; wavefence: keep\ns_mov_b32 s9, 0")
    assert run("fix", "--tighten", saved(early))[:2] == (0, "")


@pytest.mark.parametrize("comment", ["ignore(hazard)", "ignore=hazard"])
def test_a_miswritten_comment_does_not_silence_every_rule(comment):
    assert found(write("k.s", FAULTY.replace("v2, v2", f"v2, v2 ; wavefence: {comment}")))
