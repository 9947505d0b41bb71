"""`; wavefence: assume s4 > 1`."""

import pytest
from marked_kernels import kernel

import wavefence

LOAD, WAIT, USE = "global_load_dword v1, v0, s[2:3]", "s_waitcnt vmcnt(0)", "v_mov_b32 v2, v1"
ASSUME = "; wavefence: assume "
USED, FALSE = ("note", "assumption-used"), ("warning", "assumption-false")
FAULT = ("error", "wait-vmcnt")


def skipping_the_wait_if(test):
    return f"{LOAD} | {test} | s_cbranch_scc1 .La | {WAIT} | .La: | {USE}"


SHORT = skipping_the_wait_if("s_cmp_le_i32 s4, 1")


def findings(body, **options):
    return wavefence.check(kernel(body), "gfx90a", **options).findings


def verdicts(body, **options):
    return [(each.severity, each.rule) for each in findings(body, **options)]


@pytest.mark.parametrize(
    ("stated", "test", "is_ruled_out"),
    [
        ("s4 > 1", "s_cmp_le_i32 s4, 1", True),
        ("s4 > 1", "s_cmp_lt_u32 s4, 2", True),
        ("s4 > 1", "s_cmp_le_i32 s4, 2", False),
        ("s5 > 1", "s_cmp_le_i32 s4, 1", False),
        ("s[4] >= 0x2: K is two tiles or more", "s_cmp_eq_u32 s4, 1", True),
        ("s4 != 0", "s_cmp_eq_u32 s4, 0", True),
        ("s4 == -1", "s_cmp_ge_i32 s4, 0", True),
        ("0 < s4 <= 64", "s_cmp_gt_u32 s4, 64", True),
        ("s4 < 8", "s_cmp_ge_u32 s4, 8", True),
        ("-4 <= s4 < 8", "s_cmp_ge_u32 s4, 8", False),
        ("s4 <= 0", "s_cmp_lt_i32 s4, 0", False),
        ("s4 >= 0x80000000", "s_cmp_gt_i32 s4, -1", True),
        ("s4 < s5", "s_cmp_ge_u32 s4, s5", True),
        ("s4 <= s5", "s_cmp_ge_u32 s4, s5", False),
        ("s4 % 16 == 0", "s_bitcmp1_b32 s4, 3", True),
        ("s4 % 16 == 0", "s_bitcmp1_b32 s4, 4", False),
        ("s5 == 3 and s4 & 1 == 0", "s_and_b32 s6, s4, 1", True),
        ("s4 >= 128", "s_lshr_b32 s6, s4, 6 | s_sub_u32 s6, s6, 1 | s_cmp_eq_u32 s6, 0", True),
    ],
)
def test_an_assumption_rules_out_just_the_paths_that_break_it(stated, test, is_ruled_out):
    assert verdicts(f"{ASSUME}{stated} | {skipping_the_wait_if(test)}") == [USED if is_ruled_out else FAULT]


def test_the_report_lists_only_what_it_used_at_any_risk():
    (note,) = findings(f"{ASSUME}s5 > 7 | s_nop 0 | {ASSUME}s4 > 1 | {SHORT}", risk="high")
    assert (note.line, note.message) == (6, "assumed s4 > 1, without which there is a fault")


def test_it_is_about_the_value_at_its_line():
    load = "s_load_dword s4, s[0:1], 0"
    assert verdicts(f"{load} {ASSUME}s4 > 1 | s_waitcnt lgkmcnt(0) | {SHORT}") == [USED]
    assert verdicts(f"{ASSUME}s4 > 1 | {load} | s_waitcnt lgkmcnt(0) | {SHORT}") == [FAULT]
    assert verdicts(f"{SHORT} | s_nop 0 {ASSUME}s4 > 1") == [USED]


def test_it_holds_only_on_the_paths_through_it():
    assert verdicts(f"s_cmp_eq_u32 s5, 0 | s_cbranch_scc1 .Lb | {ASSUME}s4 > 1 | .Lb: | {SHORT}") == [FAULT]
    assert verdicts(f"s_cmp_eq_u32 s5, 0 | s_cbranch_scc1 .Lb | .Lb: | {ASSUME}s4 > 1 | {SHORT}") == [USED]


def test_before_a_loop_it_says_nothing_of_later_trips():
    again = "s_sub_i32 s4, s4, 1 | s_cmp_gt_i32 s4, 0 | s_cbranch_scc1 .Lloop"
    assert verdicts(f"{ASSUME}s4 > 1 | .Lloop: | {SHORT} | {again}") == [FAULT]
    assert verdicts(f"{ASSUME}s4 > 1 | .Lloop: | {SHORT} | s_cmp_eq_u32 s5, 0 | s_cbranch_scc1 .Lloop") == [
        USED
    ]


def test_a_fault_behind_the_one_that_is_ruled_out_comes_to_light():
    body = f"{LOAD} | s_cmp_gt_i32 s4, 1 | s_cbranch_scc1 .La | {USE} | s_branch .Lb | .La:"
    body += f" | s_nop 0 | .Lb: | {USE}"
    found = findings(f"{ASSUME}s4 > 1 | {body}")
    assert [(each.line, each.rule) for each in found] == [(4, USED[1]), (12, FAULT[1])]
    assert wavefence.check(wavefence.fix(kernel(f"{ASSUME}s4 > 1 | {body}"), "gfx90a").text, "gfx90a").ok


@pytest.mark.parametrize("before", ["s_mov_b32 s5, 0", f"s_nop 0 {ASSUME}s5 == 0"])
def test_a_false_assumption_hides_nothing(before):
    assert verdicts(f"{before} | {ASSUME}s5 > 1 | {SHORT}") == [FALSE, FAULT]


def test_fix_leaves_what_is_ruled_out_and_llvms_rules_do_not():
    body = f"{ASSUME}s4 > 1 | {SHORT}"
    assert wavefence.fix(kernel(body), "gfx90a").changes == []
    assert verdicts(body, compat="llvm22") == [FAULT]


def test_a_hazard_can_be_ruled_out():
    body = "s_cmp_eq_u32 s4, 0 | v_readfirstlane_b32 s8, v0 | s_cbranch_scc1 .La | s_nop 4 | .La:"
    body += " | global_load_dword v1, v0, s[8:9]"
    assert verdicts(body) == [("error", "hazard-sgpr-vmem")]
    assert verdicts(f"{ASSUME}s4 != 0 | {body}") == [USED]


@pytest.mark.parametrize(
    "before",
    [
        "",
        ".macro m | .endm",
        ".if 0 | .set K, 9 | .endif",
        ".amdgpu_metadata | x: K = 9 | .end_amdgpu_metadata",
    ],
)
@pytest.mark.parametrize(
    ("register", "verdict"),
    [("s[K]", USED), ("s[ base + (1 << 1) ]", USED), ("s[0x4]", USED), ("s[given]", USED), ("s[K+1]", FAULT)],
)
def test_a_symbol_has_the_value_that_it_has_at_the_comment(before, register, verdict):
    symbols = f".set K, 7 | base = 2 | .equ K, base + 2 | {before}"
    body = f"{symbols} | {ASSUME}{register} > 1: two tiles | .set K, UNDEF | {SHORT}"
    assert verdicts(body, defsym={"given": 4}) == [verdict]


def test_symbols_come_from_macros_and_includes_too(tmp_path):
    (tmp_path / "alloc.inc").write_text(
        ".set next, 3\n.macro alloc name\n.set \\name, next\n.set next, next + 1\n.endm\n"
        f".macro test reg\ns_cmp_le_i32 s[\\reg], 1 {ASSUME}s[\\reg] > 1\n.endm\n"
    )
    start = '.include "alloc.inc" | alloc M | alloc K'
    options = {"include": [tmp_path]}
    assert verdicts(f"{start} | {ASSUME}s[K] > 1 | {SHORT}", **options) == [USED]
    assert verdicts(f"{start} | {ASSUME}s[M] > 1 | {SHORT}", **options) == [FAULT]
    assert verdicts(f"{start} | {skipping_the_wait_if('test K')}", **options) == [USED]
    assert verdicts(f"{start} | .if 0 | s_nop 0 {ASSUME}s[N] > 1 | .endif | {SHORT}", **options) == [FAULT]
    for body, problem in [
        ("test M | test K", "a different value in each expansion"),
        (f"s_nop 0 {ASSUME}s[N] > 1", "'N' has no constant value"),
        (f"s_nop 0 {ASSUME}s[k] > 1", "a register without a number"),
        (f"s_nop 0 {ASSUME}s[K +] > 1", "a register without a number"),
    ]:
        with pytest.raises(wavefence.InputError, match=problem):
            findings(f"{start} | {body}", **options)


def test_at_a_macros_call_it_is_about_the_start():
    macro = ".macro m | s_nop 0 | s_sub_u32 s4, s4, 1 | s_nop 0 | .endm"
    assert verdicts(f"{macro} | {ASSUME}s4 > 1 | m | {SHORT}") == [FAULT]
    assert verdicts(f"{macro} | {ASSUME}s4 > 2 | m | {SHORT}") == [USED]
    with pytest.raises(wavefence.InputError, match="this macro writes the register"):
        findings(f"{macro} | m {ASSUME}s4 > 1 | {SHORT}")


@pytest.mark.parametrize(
    ("text", "problem"),
    [
        ("", "takes comparisons"),
        ("s4", "takes comparisons"),
        ("s4 >", "takes comparisons"),
        ("s4 = 1", "takes comparisons"),
        ("v4 > 1", "'v4' is neither"),
        ("s999 > 1", "'s999' is neither"),
        ("s4 > 1 or s5 > 1", "takes no alternatives"),
        ("2 > 1", "names no scalar register"),
        ("s[K] > 1", "'K' has no constant value here"),
        ("s[4:5] > 1", r"'s\[4:5\]' is neither"),
        ("s[100 + 100] > 1", "is neither"),
        ("s4 % 3 == 0", "power of two"),
        ("s4 < 0x100000000", "does not fit"),
        ("s4 > 1 | .if 1 | s_nop 0 | .endif", "with no .if between"),
    ],
)
def test_a_slip_is_an_error_with_its_line(text, problem):
    with pytest.raises(wavefence.InputError, match=problem) as caught:
        findings(f"{ASSUME}{text} | {SHORT}")
    assert caught.value.line == 3
