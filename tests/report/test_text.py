"""The report for people: groups, caps, colour, and input that must stay text."""

import json
import os
import re

import pytest
from binary_files import assemble, function
from command_line import END, FAULT, FAULTY, TARGET, found, on_terminal, run, write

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


def test_capped_output_has_true_totals_and_still_shows_a_rare_rule():
    write("a.s", TARGET + FAULT * 60 + END)
    write("b.s", TARGET + FAULT * 5 + "v_rcp_f32 v4, v5\nv_add_f32 v6, v4, v4\n" + END)
    out = run("check", "a.s", "b.s").out
    assert out.count("error: ") == 51
    assert "a.s: 10 errors not shown [wait-vmcnt]\n" in out
    assert "b.s: 5 errors not shown [wait-vmcnt]\n" in out
    assert re.search(r" 65 errors \[wait-vmcnt\]\n +1 error \[hazard-.*\]\n66 errors in 2 files", out)
    assert run("check", "a.s", "--max-findings=2").out.count("error: ") == 2
    assert len(found("a.s", "--max-findings=2")) == 60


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
