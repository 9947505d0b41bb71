"""`fix` changes the lines that it must, and no other byte."""

import pytest
from assembly_sources import LOAD, USE, WAIT, fault_lines, fixed, source

import wavefence

pytestmark = pytest.mark.usefixtures("no_llvm")
TWO_LOADS = f"{LOAD} / global_load_dword v3, v0, s[0:1]"


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("\ts_waitcnt vmcnt(2)  ; why", "\ts_waitcnt vmcnt(1)  ; why"),
        ("S_WAITCNT  lgkmcnt(N) & vmcnt(N+1)// why", "S_WAITCNT  lgkmcnt(N) & vmcnt(1)// why"),
        ("s_waitcnt lgkmcnt(N)", "s_waitcnt lgkmcnt(N) vmcnt(1)"),
        ("l: /* a */ s_waitcnt vmcnt(2) /* b / c */", "l: /* a */ s_waitcnt vmcnt(1) /* b / c */"),
        ("s_waitcnt vmcnt(2) /* b */ lgkmcnt(0)", "s_waitcnt vmcnt(1) /* b */ lgkmcnt(0)"),
        ("s_waitcnt 0xf72", "s_waitcnt vmcnt(1)"),
    ],
)
def test_a_wait_is_lowered_in_its_own_spelling(before, after):
    def kernel(wait):
        return source("N = 1", TWO_LOADS, wait, USE, "s_endpgm")

    assert fixed(kernel(before)) == kernel(after)


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (f"\t{USE} ; use", f"\t{WAIT} / \t{USE} ; use"),
        (f"l: /   {USE}", f"l: /   {WAIT} /   {USE}"),
        (f"l: {USE} ; use", f"l: /    {WAIT} /    {USE} ; use"),
        (f"/* a / b */ {USE}", f"     {WAIT} / /* a / b */ {USE}"),
    ],
)
def test_a_wait_is_added_after_labels_at_the_same_indent(before, after):
    assert fixed(source(LOAD, before, "s_endpgm")) == source(LOAD, after, "s_endpgm")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "latin-1", "utf-16"])
@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r"])
def test_encoding_and_line_ends_are_kept(encoding, ending):
    def saved(*lines):  # with no line end after the last
        return ending.join(["; größe\x85\x0c  ", "", LOAD, *lines]).encode(encoding)

    assert fault_lines(saved(USE)) == [4]
    assert fixed(saved(USE)) == saved(WAIT, USE)


def test_mixed_line_ends_stay_mixed():
    assert fixed(f"{LOAD}\n{USE}\r\ns_endpgm\n") == f"{LOAD}\n{WAIT}\r\n{USE}\r\ns_endpgm\n"


def test_a_kernel_with_no_waits_is_filled_in():
    wanted = source(
        "s_load_dwordx2 s[0:1], s[4:5], 0",
        "s_waitcnt lgkmcnt(0)",
        "loop:",
        TWO_LOADS,
        "s_waitcnt vmcnt(1)",
        "ds_read_b32 v4, v1",
        "s_waitcnt vmcnt(0) lgkmcnt(0)",
        "v_add_u32 v0, v3, v4",
        "s_cbranch_scc1 loop",
        "s_endpgm",
    )
    lines = wanted.splitlines(True)
    bare = "".join(line for line in lines if "s_waitcnt" not in line)
    result = fixed(bare, "gfx942:xnack-").splitlines(True)
    assert result in (lines, [lines[0], lines[2], lines[1], *lines[3:]])


def test_changes_name_the_lines_of_the_users_file():
    hazard = "v_readfirstlane_b32 s0, v2 / global_load_dword v5, v0, s[0:1]"
    changes = wavefence.fix(source(LOAD, USE, "s_nop 7", hazard, "s_endpgm"), "gfx942").changes
    assert [(each.line, each.description) for each in changes] == [
        (2, f"insert {WAIT} before line 2"),
        (5, "insert s_nop 4 before line 5"),
    ]
