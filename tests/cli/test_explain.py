"""`wavefence explain`."""

import re

import pytest
from binary_files import assemble, bundle, function
from command_line import CLEAN, END, FAULT, FAULTY, MACRO, NOT_UNDERSTOOD, TARGET, run, write

pytestmark = pytest.mark.usefixtures("workdir")

LOADS = "".join(f"global_load_dword v{number}, v[0:1], off\n" for number in (2, 3, 4))


def explain(source, line, gpu="gfx942"):
    """With runs of spaces as one."""
    result = run("explain", f"{write('a.s', source + END)}:{line}", "--mcpu", gpu)
    assert (result.status, result.err) == (0, "")
    return re.sub(" +", " ", result.out)


def verdict(source, line, gpu="gfx942"):
    return explain(source, line, gpu).partition("this wait:\n")[2].partition("\n\n")[0].strip()


def test_each_counter_lists_its_operations_oldest_first():
    out = explain(LOADS + "s_load_dword s4, s[0:1], 0\ns_waitcnt vmcnt(2)\ns_nop 0\n", 6)
    assert (
        " vmcnt:\n"
        " 2 | global_load_dword v3, v[0:1], off load: done at vmcnt(1)\n"
        " 3 | global_load_dword v4, v[0:1], off load: done at vmcnt(0)\n"
        " lgkmcnt:\n"
        " 4 | s_load_dword s4, s[0:1], 0 scalar load, in any order: done at lgkmcnt(0)\n"
        " expcnt: nothing\n"
    ) in out


def test_counters_have_the_gpus_own_names():
    out = explain("global_load_b32 v2, v[0:1], off\nds_load_b32 v3, v0\ns_nop 0\n", 3, "gfx1201")
    assert "done at loadcnt(0)" in out
    assert "done at dscnt(0)" in out


def test_what_comes_round_a_loop_is_in_flight():
    loop = "top:\ns_nop 0\ns_waitcnt vmcnt(0)\nglobal_load_dword v2, v[0:1], off\ns_cbranch_scc1 top\n"
    assert " 4 | global_load_dword v2" in explain(loop, 2)


@pytest.mark.parametrize(
    ("count", "sentence"),
    [
        (0, "vmcnt(0) is stricter than needed: the loosest that would do is vmcnt(1)"),
        (1, "vmcnt(1) is needed, and is the loosest that would do"),
        (2, "vmcnt(2) is too loose: the loosest that would do is vmcnt(1)"),
    ],
)
def test_a_wait_names_who_needs_it_and_the_loosest_count(count, sentence):
    source = f"{LOADS}s_waitcnt vmcnt({count})\ns_nop 0\nv_mov_b32 v5, v3\n"
    assert verdict(source, 4) == f"{sentence}\n 6 | v_mov_b32 v5, v3 needs it"


def test_a_wait_that_nothing_needs():
    assert verdict(LOADS + "s_waitcnt vmcnt(0)\n", 4) == "vmcnt(0) is not needed by any rule"


def test_a_wait_before_a_store_may_be_there_for_order():
    source = "global_store_dword v[0:1], v2, off\ns_waitcnt vmcnt(0)\nglobal_store_dword v[4:5], v3, off\n"
    assert "3 | global_store_dword v[4:5], v3, off but this may rely on the order" in verdict(source, 2)


@pytest.mark.parametrize(
    ("count", "sentence"),
    [
        (2, "s_nop 2 is too loose: the loosest that would do is s_nop 4"),
        (4, "s_nop 4 is needed, and is the loosest that would do"),
        (7, "s_nop 7 is stricter than needed: the loosest that would do is s_nop 4"),
    ],
)
def test_a_nop_is_explained_as_a_wait_is(count, sentence):
    source = f"v_readfirstlane_b32 s4, v0\ns_nop {count}\nglobal_load_dword v2, v1, s[4:5]\n"
    assert verdict(source, 2) == f"{sentence}\n 3 | global_load_dword v2, v1, s[4:5] needs it"


def test_a_nop_that_nothing_needs():
    assert verdict("v_nop\ns_nop 1\n", 1) == "v_nop is not needed by any rule"
    assert verdict("v_nop\ns_nop 1\n", 2) == "s_nop 1 is not needed by any rule"


def test_each_field_of_a_depctr_wait_is_explained():
    source = "v_rcp_f32 v1, v0\ns_waitcnt_depctr depctr_va_vdst(0) depctr_sa_sdst(0)\nv_add_f32 v2, v1, v1\n"
    assert verdict(source, 2, "gfx1100") == (
        "sa_sdst(0) is not needed by any rule\n va_vdst(0) is needed\n 3 | v_add_f32 v2, v1, v1 needs it"
    )


def test_open_hazard_windows():
    source = "v_readfirstlane_b32 s4, v0\ns_nop 1\ns_nop 2\nglobal_load_dword v2, v1, s[4:5]\n"
    assert "1 | v_readfirstlane_b32 s4, v0 s4: 3 of 5 wait states to go" in explain(source, 3)
    assert "open hazard windows: none" in explain(source, 4)


def test_the_finding_at_the_line_is_shown_too():
    assert "a.s:2: error: v2 is read" in explain(FAULT, 2)


def test_a_label_or_comment_stands_for_the_next_instruction():
    assert explain("; nothing\nstart:\n" + FAULT, 1).startswith("a.s:3: global_load_dword")


def test_standard_input():
    assert run("explain", "-:3", stdin=CLEAN.encode()).out.startswith("<stdin>:3: s_waitcnt vmcnt(0)\n")


def test_a_line_of_a_macro_has_each_expansion(llvm):
    write("a.s", MACRO.replace("\nuse\n", "\n" + "use\n" * 4))
    assert re.findall(
        r"^  expanded from a.s:(\d)\n  \D*on ", run("explain", "a.s:3", "--all").out, re.M
    ) == list("6789")
    assert run("explain", "a.s:3").out.endswith("This instruction occurs 4 times; --all shows every one.\n")
    assert run("explain", "a.s:7").out.startswith("a.s:3: v_add_u32 v3, v2, v2\n  expanded from a.s:7\n")


def test_a_line_of_an_included_file(llvm):
    write("body.inc", FAULT)
    write("a.s", TARGET + '.include "body.inc"\n' + END)
    assert "body.inc:2: v_add_u32 v3, v2, v2\n" in run("explain", "body.inc:2", "--in", "a.s").out


def test_an_address_in_a_code_object_or_a_library(llvm):
    objects = {gpu: assemble(function("f", FAULT + END), gpu) for gpu in ("gfx90a", "gfx942")}
    assert "0x0 | global_load_dword v2" in run("explain", write("a.co", objects["gfx942"]) + ":0x8").out
    write("fat.bin", bundle(objects))
    for words, gpus in [
        ("fat.bin:0x8", list(objects)),
        ("fat.bin(gfx942):0x8", ["gfx942"]),
        ("fat.bin:0x8 --mcpu=gfx90a", ["gfx90a"]),
    ]:
        assert re.findall(r"in f, on (\w+)", run("explain", *words.split()).out) == gpus


@pytest.mark.parametrize(
    ("spot", "status", "complaint"),
    [
        ("a.s:99", 2, "a.s:99: error: no instruction that can be reached is at or after this line"),
        ("a.s:0x8", 2, "a source file takes a line"),
        ("a.co:3", 2, "a binary takes an address"),
        ("a.co:0x4", 2, "no instruction that can be reached starts at 0x4"),
        ("a.co(gfx900):0x0", 2, "there is no such code object"),
        ("gone.s:1", 2, "cannot read it"),
        ("jump.s:4", 3, "no instruction that was understood is at or after this line"),
    ],
)
def test_places_with_no_instruction(llvm, spot, status, complaint):
    write("a.s", FAULTY)
    write("a.co", assemble(function("f", FAULT + END)))
    write("jump.s", NOT_UNDERSTOOD)
    result = run("explain", spot)
    assert (result.status, result.out) == (status, "")
    assert complaint in result.err


def test_an_explanation_of_code_that_is_not_all_understood_says_so():
    result = run("explain", write("a.s", NOT_UNDERSTOOD) + ":2")
    assert result.status == 3
    assert "a.s:2: not fully checked: " in result.out


def test_the_verdict_comes_before_the_state():
    source = f"{LOADS}s_waitcnt vmcnt(2)\nv_mov_b32 v5, v3\ns_nop 0\nv_mov_b32 v6, v7\n"
    for line, words in [(4, "is too loose"), (5, "error: v3 is read"), (7, "no finding is reported")]:
        assert words in explain(source, line).partition("in flight before it")[0]


def test_lds_operations_have_their_own_names():
    out = explain("ds_write_b32 v0, v1\nds_add_u32 v0, v1\nds_read_b32 v2, v0\ns_nop 0\n", 4)
    assert re.findall(r"(LDS \w+): done", out) == ["LDS store", "LDS atomic", "LDS load"]
