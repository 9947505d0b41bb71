"""A repair goes into the body if every expansion needs it, else to the call, and into no other file."""

import pytest
from assembly_sources import LOAD, USE, WAIT, fixed, source

import wavefence
from wavefence.cli.main import main

pytestmark = pytest.mark.usefixtures("llvm")
MOVE = ".macro m r / v_mov_b32 v2, \\r / .endm"
LOADS = "global_load_dword v3, v0, s[0:1] / global_load_dword v4, v0, s[0:1]"


def before_and_after(sketch):
    """`+line` is added by the fix, and `old => new` is changed by it."""
    lines = source(sketch, "s_endpgm").splitlines()
    before = [line.partition(" => ")[0] for line in lines if not line.startswith("+")]
    return source(*before), source(*[line.rpartition(" => ")[2].removeprefix("+") for line in lines])


CASES = {
    "in the body": f".macro m / {LOAD} / +{WAIT} / {USE} / .endm / m / m",
    "in the body, for causes outside": f".macro m / +{WAIT} / {USE} / .endm / {LOAD} / m / {LOAD} / m",
    "at the one call": f"{MOVE} / {LOAD} / m v5 / +{WAIT} / m v1",
    "at each call, with its count": f"{MOVE} / {LOADS} / +s_waitcnt vmcnt(1) / m v3 / +{WAIT} / m v4",
    "at the inner call": f"{MOVE} / .macro n / m v5 / +{WAIT} / m v1 / .endm / {LOAD} / n / {LOAD} / n",
    "once for two uses": (
        f".macro m a, b / v_mov_b32 v2, \\a / v_mov_b32 v2, \\b / .endm / "
        f"m v7, v8 / {LOADS} / +{WAIT} / m v3, v4"
    ),
    "in the body, where the cause is too": (
        f".macro m r / {LOAD} / +{WAIT} / v_mov_b32 v2, \\r / .endm / m v1 / m v5"
    ),
    "in the body, after a label": (
        f".macro m r / 1: / +{WAIT} / v_mov_b32 v2, \\r / {LOAD} / "
        f"v_cmp_ne_u32 vcc, v2, v0 / s_cbranch_vccnz 1b / .endm / m v5 / {WAIT} / m v1"
    ),
    "lowered in the body": f".macro m / {LOAD} / s_waitcnt vmcnt(1) => {WAIT} / {USE} / .endm / m / m",
    "added rather than lowered for all": (
        f".macro w / s_waitcnt vmcnt(1) lgkmcnt(0) / s_nop 0 / .endm / w / {LOAD} / w / +{WAIT} / {USE}"
    ),
    "not over a parameter": f".macro w n / s_waitcnt vmcnt(\\n) / .endm / {LOAD} / w 1 / +{WAIT} / {USE}",
    "in a repeat": f".rept 3 / {LOAD} / +{WAIT} / {USE} / .endr",
    "before a repeat": f"{LOAD} / +{WAIT} / .rept 3 / {USE} / .endr",
    "before a repeat, for all its turns": f"{LOADS} / +{WAIT} / .irp r, v3, v4 / v_mov_b32 v2, \\r / .endr",
    "in the arm that runs": f"{LOAD} / .if 0 / {USE} / .else / +{WAIT} / {USE} / .endif",
    "in place of a word": f"{LOAD} / .long 0xbf8c0f71 => {WAIT} / .long 0x7e040301",
    "beside several words": f"{LOAD} / .long 0xbf800000, 0xbf8c0f71 / +{WAIT} / .long 0x7e040301",
    "through a macro": f".macro s_waitcnt a / .long 0xbf8c0f70 / .endm / {LOAD} / +{WAIT} / {USE}",
    "a nop at the call": (
        ".macro m s / global_load_dword v5, v0, \\s / .endm / "
        "v_readfirstlane_b32 s0, v2 / +s_nop 4 / m s[0:1] / m s[2:3]"
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_the_repair_goes(name):
    before, after = before_and_after(CASES[name])
    assert wavefence.fix(before, "gfx942:xnack-", ignore=["order"]).content.decode() == after


def test_many_turns_with_counts_of_their_own_settle():
    loads = "i = 0 / .rept 60 / global_load_dword v[10+i], v0, s[0:1] / i = i + 1 / .endr"
    uses = f"i = 0 / +{WAIT} / .rept 60 / v_mov_b32 v2, v[10+i] / i = i + 1 / .endr"
    before, after = before_and_after(f"{loads} / {uses}")
    assert fixed(before) == after


def test_changes_say_what_was_done_to_the_text():
    text = source(MOVE, "m v5", LOAD, "s_cbranch_vccz 1", "m v1", ".rept 2", LOAD, USE, ".endr", "s_endpgm")
    assert [each.description for each in wavefence.fix(text, "gfx942:xnack-").changes] == [
        "change line 6 to s_cbranch_vccz 2",
        f"insert {WAIT} before line 7",
        f"insert {WAIT} before line 10",
    ]


def test_encoding_and_line_ends_are_kept():
    sketch = f"\xef\xbb\xbf; größe / {MOVE} / m v5 / {LOAD} / +{WAIT} / m v1"
    before, after = (text.replace("\n", "\r\n").encode("latin-1") for text in before_and_after(sketch))
    assert fixed(before) == after


def test_an_included_macro_is_repaired_at_its_call(folder):
    before, after = before_and_after(f'.include "m.inc" / {LOAD} / +{WAIT} / m v1')
    (folder / "m.inc").write_text(source(MOVE))
    (folder / "k.s").write_text(before)
    assert main(["fix", "--mcpu=gfx942", "--in-place", "k.s"]) == 0
    assert [path.read_text() for path in sorted(folder.iterdir())] == [after, source(MOVE)]


def test_a_repair_inside_an_included_file_is_refused(folder, capsys):
    texts = [source('.include "m.inc"', "m", "s_endpgm"), source(".macro m", LOAD, USE, ".endm")]
    (folder / "k.s").write_text(texts[0])
    (folder / "m.inc").write_text(texts[1])
    assert main(["fix", "--mcpu=gfx942", "--in-place", "k.s"]) == 1
    assert "m.inc:3: cannot make the repair: it belongs inside this included file" in capsys.readouterr().err
    assert [path.read_text() for path in sorted(folder.iterdir())] == texts


def test_a_repair_between_two_words_of_a_statement_is_refused():
    with pytest.raises(wavefence.FixError, match="inside this statement"):
        wavefence.fix(source(".long 0xdc508000, 0x01000000, 0x7e040301", "s_endpgm"), "gfx942")


@pytest.mark.parametrize(
    "rest",
    [
        "s_mov_b32 s9, end - start",
        "s_mov_b32 s9, . - start",
        "size = end - start / s_mov_b32 s9, size",
        "s_endpgm / .Ltable: .long end - start, 0x7e000000 + (end - start) * 512",
    ],
)
def test_the_assembler_may_work_out_a_distance_anew(rest):
    text = source(".if 1 / .endif / start:", LOAD, WAIT, USE, "end:", rest, "s_endpgm")
    assert fixed(text.replace(WAIT + "\n", "")) == text


def test_a_repair_that_would_change_other_code_is_refused():
    sized = "v_mov_b32 v9, 0 / .if end - start < 16 / s_nop 0 / .endif"
    with pytest.raises(wavefence.FixError, match="other instructions"):
        wavefence.fix(source(".if 1 / .endif", "start:", LOAD, USE, "end:", sized, "s_endpgm"), "gfx942")


def test_tightening_leaves_a_repeat_alone():
    text = source(f".rept 2 / {LOAD} / {LOADS} / {WAIT} / {USE} / .endr", "s_endpgm")
    assert wavefence.fix(text, "gfx942:xnack-", True).content.decode() == text
