"""What instructions compute, against values worked out from the manuals."""

import pytest
from marked_kernels import faults, kernel

RESULTS = [
    ("s_movk_i32 s8, 0x8000", 0xFFFF8000),
    ("s_mov_b32 s8, 3 | s_mulk_i32 s8, 0xfffe", 0xFFFFFFFA),
    ("s_mul_hi_u32 s8, s4, 32", 2),
    ("s_ashr_i32 s8, s5, 36", 0xFFFFFFFF),
    ("s_lshl3_add_u32 s8, 2, 1", 17),
    ("s_andn2_b32 s8, s4, 0xffff", 0x12340000),
    ("s_bfe_u32 s8, s4, 0x80004", 0x67),
    ("s_bfe_i32 s8, s4, 0x40000", 0xFFFFFFF8),
    ("s_bfm_b32 s8, 3, 4", 0x70),
    ("s_brev_b32 s8, 1", 0x80000000),
    ("s_abs_i32 s8, s5", 8),
    ("s_min_i32 s8, s5, 1", 0xFFFFFFF8),
    ("s_max_u32 s8, s5, 1", 0xFFFFFFF8),
    ("s_mov_b32 s8, 1 | s_bitset1_b32 s8, 4", 17),
    ("s_lshl_b64 s[8:9], s[4:5], 4", 0x23456780),
    ("s_add_u32 s8, s5, 8 | s_cselect_b32 s8, 5, 6", 5),
    ("v_subrev_u32 v8, 1, v4", 0x12345677),
    ("v_mad_i32_i24 v8, v5, 2, 1", 0xFFFFFFF1),
    ("v_mul_u32_u24 v8, 2, v4", 0x68ACF0),
    ("v_mul_hi_u32 v8, v4, 32", 2),
    ("v_add_lshl_u32 v8, v5, 9, 2", 4),
    ("v_xad_u32 v8, v4, v4, 3", 3),
    ("v_bfi_b32 v8, 15, v4, v5", 0xFFFFFFF8),
    ("v_bfe_u32 v8, v4, 8, 8", 0x56),
    ("v_alignbit_b32 v8, v4, v5, 8", 0x78FFFFFF),
    ("v_lshrrev_b64 v[8:9], 8, v[4:5]", 0xF8123456),
    ("v_lshrrev_b64 v[8:9], 36, v[4:5]", 0x0FFFFFFF),
    ("v_bitop3_b32 v8, v4, 15, v5 bitop3:0xc0", 8),
]


@pytest.mark.parametrize(("code", "value"), RESULTS)
def test_a_branch_on_the_result_goes_one_way(code, value):
    start = "s_mov_b32 s4, 0x12345678 | s_mov_b32 s5, -8 | v_mov_b32 v4, s4 | v_mov_b32 v5, s5"
    code += " | s_nop 1 | v_readfirstlane_b32 s8, v8" * code.startswith("v_")

    def severities(compared):
        skip = f"s_cmp_lg_u32 s8, {compared} | s_cbranch_scc1 .La | s_waitcnt vmcnt(0) | .La:"
        text = kernel(f"{start} | {code} | global_load_dword v1, v0, s[2:3] | {skip} | v_mov_b32 v2, v1")
        return [finding.severity for finding in faults(text, "gfx950")]

    assert (severities(value), severities(value ^ 1)) == ([], ["error"])
