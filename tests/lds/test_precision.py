"""A coarse run proves most code safe. What it cannot prove must come out as from an exact one."""

import pytest
from marked_kernels import faults, kernel

START = "v_lshlrev_b32 v1, 2, v0 | v_xor_b32 v2, 0x100, v1 | "
WAIT = "s_waitcnt lgkmcnt(0)"
WRITE = f"ds_write_b32 v1, v0 | {WAIT}"
READ = f"ds_read_b32 v3, v2 | {WAIT}"


def verdicts(text, **options):
    return [(each.rule, each.severity) for each in faults(text, "gfx942", select=["lds", "race"], **options)]


def in_bounds(number, body):
    return f"""v_add_u32 v6, {number}, v5 | v_cmp_gt_i32 vcc, s{4 + number % 4}, v6
        s_and_saveexec_b64 s[20:21], vcc | s_cbranch_execz .La{number}
        s_bitcmp1_b32 s9, {number} | s_cbranch_scc1 .La{number} | {body}
        .La{number}: | s_or_b64 exec, exec, s[20:21]"""


def test_many_tests_of_the_inputs_do_not_make_a_safe_kernel_undecided():
    reads = " | ".join(in_bounds(number, READ) for number in range(24))
    inner = f"""s_mov_b32 s11, 0 | .Li: | {reads} | s_add_i32 s11, s11, 1
        s_cmp_lt_i32 s11, s8 | s_cbranch_scc1 .Li"""
    body = f"""v_mov_b32 v5, v0 | s_mov_b32 s12, 0 | .Lo: | {WRITE} | s_barrier | {inner} | s_barrier
        v_add_u32 v5, 256, v5 | s_add_i32 s12, s12, 1 | s_cmp_lt_i32 s12, s10 | s_cbranch_scc1 .Lo"""
    assert verdicts(kernel(START + body, 256)) == []


@pytest.mark.parametrize(("second", "expected"), [("scc0", []), ("scc1", [("race-raw", "error")])])
def test_arms_that_exclude_each_other_are_told_apart(second, expected):
    body = f"""s_cmp_eq_u32 s4, 0 | s_cbranch_scc1 .La | {WRITE} | .La:
        s_cmp_eq_u32 s4, 0 | s_cbranch_{second} .Lb | {READ} | .Lb:"""
    assert verdicts(kernel(START + body, 256)) == expected


@pytest.mark.parametrize(("mask", "expected"), [(0x3C, []), (0x7C, [("race-undecided", "warning")])])
def test_an_index_into_a_table_keeps_its_bound(mask, expected):
    body = f"""global_load_dword v5, v1, s[0:1] | s_waitcnt vmcnt(0) | v_and_b32 v5, {mask}, v5
        ds_write_b32 v1, v0 offset:64 | ds_read_b32 v3, v5"""
    assert verdicts(kernel(START + body, 256)) == expected


@pytest.mark.parametrize(("declared", "severity"), [(260, "warning"), (516, "error")])
def test_a_second_wave_is_implied_only_if_the_declared_lds_has_room_for_it(declared, severity):
    text = kernel(f"{START} s_barrier | {WRITE} | ds_read_b32 v3, v1 offset:4", 1024)
    text = text.replace(
        ".end_amdhsa_kernel", f".amdhsa_group_segment_fixed_size {declared}\n.end_amdhsa_kernel"
    )
    assert [each.severity for each in faults(text, "gfx942", select=["race", "kernel-lds-size"])] == [
        severity
    ]


def test_stores_differ_if_a_test_that_may_be_of_an_input_chooses_their_data():
    body = """s_cmp_eq_u32 s6, 0 | s_mov_b32 s4, 64 | s_cbranch_scc1 .La | s_mov_b32 s4, s5 | .La:
        v_cmp_gt_u32 vcc, s4, v0 | v_cndmask_b32_e64 v5, 0, 1, vcc | v_mov_b32 v4, 0
        v_cmp_lt_i32 vcc, s7, v0 | s_and_b64 exec, exec, vcc | ds_write_b32 v4, v5"""
    assert verdicts(kernel(body, 256)) == [("race-waw", "error")]
