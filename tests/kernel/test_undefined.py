"""Reads of registers that nothing has written. The marked line is the read that must be blamed."""

import pytest
from declared_kernels import FIRST_LINE, findings, kernel

STORE = "global_store_dword v0, v1, s[0:1]"
LOOP = "s_cmp_eq_u32 s0, 0 | s_cbranch_scc1 .L"
MFMA = "v_mfma_f32_4x4x1_16b_f32 a[0:3], v0, v0, a[0:3]"
ZEROED = " | ".join(f"v_accvgpr_write_b32 a{n}, 0" for n in range(3))
SUM = f".L: | {MFMA} MARK | {LOOP} | v_accvgpr_read_b32 v1, a0 | {STORE}"
DMA = "global_load_lds_dword v0, s[0:1]"
Y = {"system_sgpr_workgroup_id_y": 1}


def use(register):
    return f"v_mov_b32 v1, {register} MARK | {STORE}"


CASES = [
    ("gfx942", SUM, {"accum_offset": 16}),
    ("gfx942", f"{ZEROED} | {SUM}", {"accum_offset": 16}),
    ("gfx942", f"{ZEROED} | v_accvgpr_write_b32 a3, 0 | {SUM.replace('MARK', '')}", {"accum_offset": 16}),
    ("gfx942", f"{DMA} MARK", {}),
    ("gfx942", f"s_mov_b32 m0, 0 | {DMA}", {}),
    ("gfx803", "ds_write_b32 v0, v0 MARK", {}),
    ("gfx900", "ds_write_b32 v0, v0", {}),
    ("gfx900", "s_sendmsg sendmsg(MSG_INTERRUPT)", {}),
    # What the launch sets.
    ("gfx942", use("s3"), {}),
    ("gfx942", use("s3").replace("MARK", ""), Y),
    ("gfx942", use("s3"), {"user_sgpr_count": 4}),
    ("gfx942", use("s4").replace("MARK", ""), {"user_sgpr_kernarg_preload_length": 2}),
    ("gfx942", use("s5"), {"user_sgpr_kernarg_preload_length": 2}),
    ("gfx900", f"{STORE} MARK", {}),
    ("gfx900", STORE, {"system_vgpr_workitem_id": 1}),
    ("gfx90a", f"{STORE} MARK", {"system_vgpr_workitem_id": 1}),
    ("gfx1100", use("ttmp9"), {}),
    ("gfx1201", use("ttmp9").replace("MARK", ""), {}),
    ("gfx1201", use("s2"), {}),
    ("gfx1201", use("ttmp7"), {}),
    ("gfx1201", use("ttmp7").replace("MARK", ""), Y),
    ("gfx1201", use("ttmp6"), {}),
    ("gfx1250", use("ttmp6").replace("MARK", ""), {}),
    # One path that defines it is enough, even round a loop or in idle lanes.
    ("gfx942", f"s_cbranch_execz .L | v_mov_b32 v1, 0 | .L: | {STORE}", {}),
    ("gfx942", f".L: | {STORE} | v_mov_b32 v1, 0 | {LOOP}", {}),
    ("gfx942", f".L: | v_add_u32 v1, 1, v1 MARK | {STORE} | {LOOP}", {}),
    ("gfx942", f"v_mov_b32 v1, 0 | {use('v9')}", {}),
    (
        "gfx942",
        "v_mov_b32 v1, 0 | s_and_saveexec_b64 s[4:5], s[0:1] | v_mov_b32 v1, v9"
        f" | s_or_b64 exec, exec, s[4:5] | {STORE}",
        {},
    ),
    ("gfx942", f"v_mov_b32 v1, 0 | v_mov_b32 v1, v9 MARK | s_and_saveexec_b64 s[4:5], s[0:1] | {STORE}", {}),
    # What a value must reach.
    ("gfx942", "v_add_u32 v1, v8, v9", {}),
    ("gfx942", "s_cbranch_vccz .L MARK | .L:", {}),
    ("gfx942", "s_or_b64 exec, exec, s[8:9] MARK", {}),
    ("gfx942", "s_load_dword s4, s[2:3], 0 MARK", {}),
    ("gfx942", "s_mov_b32 s2, 0 | buffer_load_dword v1, off, s[0:3], 0 MARK", {}),
    ("gfx942", "scratch_store_dword v0, v9, off", {"enable_private_segment": 1, "uses_dynamic_stack": 1}),
    # Results that do not depend on what is undefined.
    ("gfx942", f"v_xor_b32 v1, v1, v1 | {STORE}", {}),
    ("gfx942", f"v_and_b32 v1, 0, v1 | {STORE}", {}),
    ("gfx942", f"v_writelane_b32 v1, s0, 0 | {STORE}", {}),
    ("gfx942", f"v_mov_b32_dpp v1, v0 row_shr:1 | {STORE}", {}),
    ("gfx942", f"v_fmac_f32 v1, v0, v0 MARK | {STORE}", {}),
    ("gfx942", f"v_cndmask_b32 v1, v9, v0, s[0:1] | {STORE}", {}),
    ("gfx942", f"v_cndmask_b32 v1, v0, v0, vcc MARK | {STORE}", {}),
    ("gfx950", f"v_cvt_pk_bf16_f32 v1, v0, s9 | {STORE}", {}),
    ("gfx942", "v_pk_mul_f32 v[2:3], v[0:1], s[0:1] op_sel_hi:[0,1] | ds_write_b64 v0, v[2:3]", {}),
    ("gfx942", "v_pk_mul_f32 v[2:3], v[0:1], s[0:1] MARK | ds_write_b64 v0, v[2:3]", {}),
    ("gfx942", "v_mad_u64_u32 v[2:3], vcc, v0, v0, v[0:1] | ds_write_b32 v0, v2", {}),
    ("gfx942", "v_mad_u64_u32 v[2:3], vcc, v0, v0, v[0:1] MARK | ds_write_b32 v0, v3", {}),
    (
        "gfx942",
        "s_andn2_b64 s[8:9], s[8:9], exec | s_or_b64 vcc, s[8:9], s[0:1] | s_cbranch_vccz .L | .L:",
        {},
    ),
    ("gfx1100", f"v_dual_mov_b32 v1, v0 :: v_dual_mov_b32 v2, v9 | {STORE}", {}),
    ("gfx1100", f"v_dual_mov_b32 v1, v9 :: v_dual_mov_b32 v2, v0 MARK | {STORE}", {}),
    ("gfx1100", "v_add_co_u32 v2, null, v8, v9 | s_load_b32 s4, s[0:1], null offset:4", {}),
    ("gfx942", "v_lshlrev_b64 v[2:3], 2, v[0:1] | ds_write_b32 v2, v0", {}),
    ("gfx942", "v_mov_b32 v5, 0 | v_lshlrev_b64 v[2:3], 2, v[4:5] MARK | ds_write_b32 v2, v0", {}),
    ("gfx942", "v_ashrrev_i64 v[2:3], 30, v[0:1] | ds_write_b32 v2, v0", {}),
    ("gfx942", "v_ashrrev_i64 v[2:3], 30, v[0:1] MARK | global_load_dword v4, v[2:3], off", {}),
    ("gfx1100", f"v_mov_b16 v1.l, 0 | {STORE}", {}),
    ("gfx1030", f"s_mov_b32 m0, s0 | v_movreld_b32 v0, 0 | {STORE}", {}),
    ("gfx942", f"s_swappc_b64 s[30:31], s[0:1] | {STORE}", {}),
]


@pytest.mark.parametrize(("gpu", "body", "settings"), CASES)
def test_as_marked(gpu, body, settings):
    marked = [FIRST_LINE + at for at, line in enumerate(body.split("|")) if "MARK" in line]
    found = findings(kernel(gpu, body.replace("MARK", ""), **settings))
    assert [(each.line, each.severity, each.rule) for each in found] == [
        (line, "error", "kernel-undefined") for line in marked
    ]


def test_an_unwritten_word_among_stored_ones_may_be_padding():
    (finding,) = findings(kernel("gfx942", "ds_write_b64 v0, v[0:1]"))
    assert finding.severity == "note"


def test_many_accumulators_are_one_finding_that_shows_where_the_value_goes():
    body = " | ".join(f"v_add_f32 v{n}, v0, v{n} | ds_write_b32 v0, v{n}" for n in range(4, 12))
    (finding,) = findings(kernel("gfx942", body))
    assert (finding.line, finding.count) == (FIRST_LINE, 8)
    assert [step.line for step in finding.steps] == [FIRST_LINE + 1, FIRST_LINE]


def test_a_waived_read_does_not_hide_the_next():
    body = f"{STORE} ; wavefence: ignore kernel-undefined | {STORE}"
    assert [each.line for each in findings(kernel("gfx942", body))] == [FIRST_LINE + 1]


def test_the_message_names_the_id_that_is_not_enabled():
    (finding,) = findings(kernel("gfx942", use("s3").replace("MARK", "")))
    assert "does not enable workgroup_id_y" in finding.message
