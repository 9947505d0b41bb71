"""Findings on paths that cannot happen, that may not, and that nothing rules out."""

import pytest
from marked_kernels import assert_as_marked, faults, kernel

START = "s_load_dwordx4 s[4:7], s[0:1], 0 | s_waitcnt lgkmcnt(0)\n"
LOAD = "global_load_dword v1, v0, s[2:3]"
WAIT = "s_waitcnt vmcnt(0)"
USE = "v_mov_b32 v2, v1"


def load_and_wait(skips_load, skips_wait, mark=""):
    """Each condition ends in a branch without its target."""
    return kernel(
        f"{START}{skips_load} .La | {LOAD} | .La: | {skips_wait} .Lb | {WAIT} | .Lb: | {USE} {mark}"
    )


IS_ZERO = "s_cmp_eq_u32 s4, 0 | s_cbranch_scc1"


@pytest.mark.parametrize(
    ("skips_load", "skips_wait"),
    [
        (IS_ZERO, IS_ZERO),
        (IS_ZERO, "s_cbranch_scc1"),
        (IS_ZERO, "s_cmp_lg_u32 s4, 0 | s_cbranch_scc0"),
        (IS_ZERO, "s_cmp_lt_u32 s4, 1 | s_cbranch_scc1"),
        (IS_ZERO, "s_cmpk_eq_u32 s4, 0 | s_cbranch_scc1"),
        (IS_ZERO, "s_mov_b32 s8, s4 | s_add_u32 s8, s8, 5 | s_cmp_eq_u32 s8, 5 | s_cbranch_scc1"),
        ("s_cmp_le_i32 s4, 2 | s_cbranch_scc1", "s_cmp_lt_i32 s4, -1 | s_cbranch_scc1"),
        ("s_cmp_lt_u32 s4, 64 | s_cbranch_scc1", "s_lshr_b32 s8, s4, 6 | s_cbranch_scc0"),
        ("s_cmp_lt_u32 s4, s5 | s_cbranch_scc1", "s_cmp_gt_u32 s5, s4 | s_cbranch_scc1"),
        ("s_cmp_le_i32 s4, s5 | s_cbranch_scc1", "s_cmp_eq_u32 s5, s4 | s_cbranch_scc1"),
        ("s_bitcmp1_b32 s4, 3 | s_cbranch_scc1", "s_and_b32 s8, s4, 8 | s_cbranch_scc1"),
        ("s_cmp_eq_u64 s[4:5], 0 | s_cbranch_scc1", "s_cmp_lg_u64 s[4:5], 0 | s_cbranch_scc0"),
        (
            "s_cmp_eq_u32 s4, 0 | s_cselect_b32 s8, 7, 9 | s_cbranch_scc1",
            "s_cmp_eq_u32 s8, 7 | s_cbranch_scc1",
        ),
        (
            "s_cmp_eq_u32 s4, 0 | s_cselect_b64 s[8:9], -1, 0 | s_cbranch_scc1",
            "s_and_b64 vcc, exec, s[8:9] | s_cbranch_vccnz",
        ),
        ("v_cmp_eq_u32 vcc, 0, v3 | s_cbranch_vccz", "v_cmp_eq_u32 vcc, 0, v3 | s_cbranch_vccz"),
        ("s_cbranch_execz", "s_cbranch_execz"),
        ("s_cmp_eq_u32 s5, 0 | s_cbranch_scc1", "s_mov_b32 s8, 1 | s_cmp_eq_u32 s8, 0 | s_cbranch_scc1"),
    ],
)
def test_a_wait_that_is_only_skipped_with_its_load_is_enough(skips_load, skips_wait):
    assert_as_marked(load_and_wait(skips_load, skips_wait), "gfx90a")


@pytest.mark.parametrize(
    ("skips_load", "skips_wait"),
    [
        (IS_ZERO, "s_cmp_eq_u32 s5, 0 | s_cbranch_scc1"),
        (IS_ZERO, "s_cbranch_scc0"),
        (IS_ZERO, "s_cmp_lt_u32 s4, 2 | s_cbranch_scc1"),
        (IS_ZERO, "s_mov_b32 s4, s6 | " + IS_ZERO),
        (IS_ZERO, "s_sub_u32 s4, s4, 1 | " + IS_ZERO),
        (IS_ZERO, "s_cmp_lt_i32 s4, 1 | s_cbranch_scc1"),
        ("s_bitcmp1_b32 s4, 3 | s_cbranch_scc1", "s_bitcmp1_b32 s4, 2 | s_cbranch_scc1"),
        ("s_cbranch_execz", "s_mov_b64 exec, s[6:7] | s_cbranch_execz"),
    ],
)
def test_branches_that_can_differ_leave_an_error(skips_load, skips_wait):
    assert_as_marked(load_and_wait(skips_load, skips_wait, "; error wait-vmcnt"), "gfx90a")


@pytest.mark.parametrize(
    "skips_wait",
    [
        "s_bcnt1_i32_b32 s8, s4 | s_cmp_eq_u32 s8, 0 | s_cbranch_scc1",
        "s_mul_i32 s8, s4, s5 | s_cmp_eq_u32 s8, 0 | s_cbranch_scc1",
        "s_load_dword s8, s[0:1], 0 | s_waitcnt lgkmcnt(0) | s_cmp_eq_u32 s8, 0 | s_cbranch_scc1",
    ],
)
def test_related_branches_that_cannot_be_decided_give_a_warning(skips_wait):
    assert_as_marked(load_and_wait(IS_ZERO, skips_wait, "; warning wait-vmcnt"), "gfx90a")


PROGRAMS = {
    "a flag that is set with the load": f"""
        s_mov_b32 s8, 0 | {IS_ZERO} .La | {LOAD} | s_mov_b32 s8, 1
        .La: | s_cmp_eq_u32 s8, 0 | s_cbranch_scc1 .Lb | {WAIT} | .Lb: | {USE}""",
    "a flag that is set before the load": f"""
        s_mov_b32 s8, 0 | {IS_ZERO} .La | s_mov_b32 s8, 1
        .La: | {IS_ZERO} .Lb | {LOAD}
        .Lb: | s_cmp_eq_u32 s8, 0 | s_cbranch_scc1 .Lc | {WAIT} | .Lc: | {USE}""",
    "a prefetch and the loop that uses it": f"""
        {IS_ZERO} .La | {LOAD} | .La: | {IS_ZERO} .Lend
        .Lloop: | {WAIT} | {USE} | s_sub_u32 s4, s4, 1 | s_cmp_eq_u32 s4, 0 | s_cbranch_scc1 .Lend
        {LOAD} | s_branch .Lloop | .Lend: | v_mov_b32 v1, 0""",
    "a prefetch that the last trip skips": f"""
        .Lloop: | {WAIT} | {USE} | s_cmp_eq_u32 s4, 1 | s_cbranch_scc1 .La | {LOAD}
        .La: | s_sub_u32 s4, s4, 1 | s_cmp_lg_u32 s4, 0 | s_cbranch_scc1 .Lloop | v_mov_b32 v1, 0""",
    "a count that suits how many loads were issued": f"""
        {LOAD} | {IS_ZERO} .La | global_load_dword v3, v0, s[2:3]
        .La: | {IS_ZERO} .Lb | s_waitcnt vmcnt(1) | s_branch .Lc | .Lb: | {WAIT} | .Lc: | {USE}""",
    "another path to the same fault": f"""
        {IS_ZERO} .La | {LOAD} | .La: | {IS_ZERO} .Lb
        s_cmp_eq_u32 s5, 0 | s_cbranch_scc1 .Lb | {WAIT} | .Lb: | {USE} ; error wait-vmcnt""",
    "a fault that an impossible one would hide": f"""
        {IS_ZERO} .La | {LOAD} | .La: | s_cmp_lg_u32 s4, 0 | s_cbranch_scc1 .Lb | {USE}
        .Lb: | v_mov_b32 v3, v1 ; error wait-vmcnt""",
    "doubtful branches that make no difference": f"""
        {IS_ZERO} .Lend | {LOAD} | s_bcnt1_i32_b32 s8, s4 | s_cmp_eq_u32 s8, 1 | s_cbranch_scc1 .La
        v_mov_b32 v5, 0 | .La: | {USE} ; error wait-vmcnt
        .Lend:""",
    "a loop with a fixed number of trips on the way": f"""
        {LOAD} | s_mov_b32 s8, 0
        .Lloop: | s_add_u32 s8, s8, 1 | s_cmp_lt_u32 s8, 100 | s_cbranch_scc1 .Lloop
        {USE} ; error wait-vmcnt""",
    "a fault on a later trip of a guarded loop": f"""
        {IS_ZERO} .Lend | s_mov_b32 s8, 0
        .Lloop: | {USE} ; error wait-vmcnt
        {LOAD} | s_add_u32 s8, s8, 1 | s_cmp_lt_u32 s8, s4 | s_cbranch_scc1 .Lloop | .Lend:""",
    "a loop that runs once": f"""
        s_mov_b32 s8, 1
        .Lloop: | {USE} | {LOAD} | s_sub_u32 s8, s8, 1 | s_cmp_lg_u32 s8, 0 | s_cbranch_scc1 .Lloop""",
    "a hazard on an impossible path": """
        s_cmp_eq_u32 s4, 0 | s_cbranch_scc1 .La | v_readfirstlane_b32 s8, v0
        .La: | s_cbranch_scc1 .Lb | s_nop 4 | .Lb: | buffer_load_dword v1, off, s[12:15], s8""",
    "a hazard on a possible path": """
        s_cmp_eq_u32 s4, 0 | s_cbranch_scc1 .La | v_readfirstlane_b32 s8, v0
        .La: | s_cbranch_scc0 .Lb | s_nop 4
        .Lb: | buffer_load_dword v1, off, s[12:15], s8 ; error hazard-sgpr-vmem""",
}


@pytest.mark.parametrize("name", PROGRAMS)
def test_whole_programs(name):
    assert_as_marked(kernel(START + PROGRAMS[name]), "gfx90a")


def test_llvm_takes_every_path_as_possible():
    assert_as_marked(load_and_wait(IS_ZERO, IS_ZERO, "; error wait-vmcnt"), "gfx90a", compat="llvm22")


def test_a_finding_carries_the_path_that_can_happen():
    text = kernel(START + PROGRAMS["another path to the same fault"])
    (finding,) = faults(text, "gfx90a")
    lines = text.split("\n")
    assert [lines[place.line - 1].split(" ;")[0] for place in finding.path] == [
        LOAD, "s_cmp_eq_u32 s4, 0", "s_cmp_eq_u32 s5, 0", USE,
    ]  # fmt: skip


def test_many_related_branches_are_no_burden():
    steps = [
        f"s_bitcmp1_b32 s4, {n} | s_cbranch_scc1 .La{n} | global_load_dword v{n + 1}, v0, s[2:3] | .La{n}:"
        for n in range(30)
    ]
    uses = [
        f"s_bitcmp1_b32 s4, {n} | s_cbranch_scc1 .Lb{n} | {WAIT} | .Lb{n}: | v_mov_b32 v40, v{n + 1}"
        for n in range(30)
    ]
    found = faults(kernel(START + "\n".join(steps + uses)), "gfx90a")
    assert {finding.severity for finding in found} <= {"warning"}


def test_sharing_the_mode_register_relates_no_branches():
    first, second = (f"s_getreg_b32 s8, hwreg({n}) | s_cmp_eq_u32 s8, 0 | s_cbranch_scc1" for n in (4, 5))
    assert_as_marked(load_and_wait(first, second, "; error wait-vmcnt"), "gfx90a")
