"""What `check` says about hazards, what it accepts, and how it repairs."""

import pytest
from hazard_cases import (
    ACC_READ,
    BUFFER_LOAD,
    DPP,
    GLOBAL_LOAD,
    LANE,
    LOOK_UP,
    MOVE,
    PARAM,
    PERMLANE,
    SELECT,
    TENSOR,
    WAVE64,
    WMMA8,
    WMMA_F4,
    WMMA_F8,
    WMMA_FP8,
    WMMA_OTHER_C,
    WMMA_READS,
    XDL4,
    XDL16,
    findings,
    verdicts,
)

import wavefence
from wavefence.ir.edit import INSERT_BEFORE, REPLACE


def edits(finding):
    return [
        (
            edit.action,
            edit.site.line,
            [(each.opcode.name, *[o.value for o in each.operands[:1]]) for each in edit.instructions],
        )
        for edit in finding.edits
    ]


def test_a_finding_gives_both_ends_and_both_counts():
    (finding,) = findings(f"{LANE} | {MOVE} | {MOVE} | {BUFFER_LOAD}", "gfx900")
    assert (finding.producer.line, finding.site.line) == (1, 4)
    assert finding.message == "s4 is read 2 wait states after it is written; 5 are needed"
    assert edits(finding) == [(INSERT_BEFORE, 4, [("S_NOP", 2)])]


def test_a_nop_between_is_widened():
    (finding,) = findings(f"s_nop 0 | {LANE} | s_nop 0 | {MOVE} | {BUFFER_LOAD}", "gfx900")
    assert edits(finding) == [(REPLACE, 3, [("S_NOP", 3)])]


def test_a_nop_before_the_producer_is_left_alone():
    (finding,) = findings(f"s_nop 3 | {LANE} | {BUFFER_LOAD}", "gfx900")
    assert edits(finding) == [(INSERT_BEFORE, 3, [("S_NOP", 4)])]


def test_a_nop_is_widened_only_as_far_as_it_goes():
    (finding,) = findings(f"{XDL16} | s_nop 7 | {ACC_READ}", "gfx950")
    assert edits(finding) == [(REPLACE, 2, [("S_NOP", 15)]), (INSERT_BEFORE, 3, [("S_NOP", 3)])]


def test_a_wait_is_widened():
    (finding,) = findings("v_rcp_f32 v1, v0 | s_waitcnt_depctr 0xfffe | v_mov_b32 v2, v1", "gfx1100")
    assert edits(finding) == [(REPLACE, 2, [("S_WAITCNT_DEPCTR", 0x0FFE)])]


def test_the_hardware_ignores_the_high_bits_of_a_nop():
    assert verdicts(f"{XDL4} | s_nop 16 | {ACC_READ}", "gfx942") == [("mfma-read", "error")]


def test_one_cause_gives_one_finding():
    reads = " | ".join(f"v_accvgpr_read_b32 v{10 + each}, a{each}" for each in range(4))
    assert verdicts(f"{XDL4} | {reads}", "gfx942") == [("mfma-read", "error")]


def test_the_longest_need_speaks_for_an_instruction():
    text = "v_cmpx_eq_u32_e64 s[8:9], v0, v0 | v_mov_b32 v1, v0 | " + DPP
    assert verdicts(text, "gfx900") == [("dpp-exec", "error")]


def test_a_warning_hides_no_error():
    text = f"{LANE} | s_nop 1 | s_mov_b32 m0, 0 | global_load_dword v0, s[8:9] lds | {BUFFER_LOAD}"
    assert verdicts(text, "gfx900,-xnack") == [("m0-lds-dma", "warning"), ("sgpr-vmem", "error")]


def test_one_note_stands_for_an_idiom():
    pair = "v_cmp_eq_u32 vcc, v0, v1 | v_cndmask_b32 v2, v2, v3, vcc"
    (finding,) = findings(" | ".join([pair] * 3), "gfx942")
    assert (finding.severity, finding.count) == ("note", 3)


@pytest.mark.parametrize(
    ("second", "detail"),
    [
        ("global_load_short_d16 v1, v[2:3], off", "(this run both reads and writes v1"),
        ("global_store_dword v[2:3], v5, off", "(this store follows a load of v4; "),
    ],
)
@pytest.mark.parametrize("gpu", ["gfx942", "gfx942,+xnack"])
def test_a_soft_clause_s_finding_names_the_register(gpu, second, detail):
    (finding,) = findings(f"{GLOBAL_LOAD} | {second}", gpu)
    assert detail in finding.message


def test_a_window_reaches_round_a_loop():
    (finding,) = findings(f".L: | {BUFFER_LOAD} | {LANE} | s_cbranch_scc1 .L", "gfx900")
    assert (finding.producer.line, finding.site.line) == (3, 2)
    assert len(finding.path) == 2


def test_a_younger_mfma_hides_only_its_own_registers():
    younger = "v_mfma_f32_4x4x1f32 a[32:35], v0, v1, a[64:67]"
    older = "v_mfma_f32_32x32x8_f16 a[16:31], v[0:1], v[2:3], a[96:111]"
    (finding,) = findings(
        f"{older} | {younger} | s_nop 3 | global_store_dwordx4 v[8:9], a[30:33], off", "gfx942"
    )
    assert finding.producer.line == 1


def test_s_nop_does_not_fill_a_wmma_window():
    assert verdicts(f"{WMMA8} | s_nop 15 | v_mov_b32 v40, v0", "gfx1250") == [("wmma-valu", "error")]


@pytest.mark.parametrize(("wmma", "slots"), [(WMMA_FP8, 1), (WMMA_F4, 1), (WMMA_F8, 4)])
@pytest.mark.parametrize(("user", "more"), [("v_mov_b32 v40, v0", 0), (WMMA_READS, 1)])
def test_what_only_the_a0_stepping_needs_is_a_note(wmma, slots, user, more):
    for nops, severity in [(slots + more - 1, "error"), (slots + more, "note")]:
        (finding,) = findings(" | ".join([wmma, *["v_nop"] * nops, user]), "gfx1250")
        assert finding.severity == severity


@pytest.mark.parametrize(("allowed", "expected"), [(9, []), (10, [("tensor-depth", "warning")])])
def test_tensor_transfers_add_up_round_a_loop(allowed, expected):
    text = f".L: | s_wait_tensorcnt {allowed} | {TENSOR} | {TENSOR} | s_cbranch_scc1 .L"
    assert verdicts(text, "gfx1250") == expected


@pytest.mark.parametrize(
    ("reserved", "expected"), [(5, ["kernel-vgpr-count", "hazard-shift64"]), (8, ["hazard-shift64"]), (9, [])]
)
def test_the_descriptor_says_which_vgpr_is_the_last(reserved, expected):
    text = (
        "k:\nv_lshlrev_b64 v[0:1], v7, v[2:3]\ns_endpgm\n.rodata\n"
        f".amdhsa_kernel k\n.amdhsa_next_free_vgpr {reserved}\n.end_amdhsa_kernel\n"
    )
    assert [each.rule for each in wavefence.check(text, "gfx942").findings] == expected


@pytest.mark.parametrize(
    ("gpu", "text"),
    [
        ("gfx900", f"{LANE} | s_and_b32 s4, s4, 15 | {BUFFER_LOAD}"),
        ("gfx942,+xnack", f"{GLOBAL_LOAD} | global_load_lds_dword v[2:3], off"),
        ("gfx942,+xnack", "global_load_short_d16 v4, v[0:1], off | global_load_short_d16_hi v5, v[0:1], off"),
        ("gfx900", f"ds_read_b32 v1, v0 | s_waitcnt lgkmcnt(0) | {DPP}"),
        ("gfx942", "v_pk_mul_f32 v[0:1], v[2:3], v[4:5] | v_mov_b32 v6, v0"),
        ("gfx1010", f"{BUFFER_LOAD} | s_waitcnt vmcnt(0) | s_mov_b32 s4, 0"),
        ("gfx1010", f"s_mov_b32 s0, exec_lo | {LANE} | v_cmpx_eq_u32 v0, v1"),
        ("gfx1100", f"v_cmpx_eq_u32 v0, v1 | v_nop | {PERMLANE}"),
        ("gfx1100", f"ds_write_b32 v0, v1 | s_waitcnt lgkmcnt(0) | {PARAM}"),
        ("gfx1100", f"v_mov_b32 v0, v1 | s_waitcnt_depctr 0x0fff | {PARAM}"),
        ("gfx1250", f"{WMMA8} | global_load_async_to_lds_b32 v0, v40, s[0:1]"),
        (WAVE64, f"{SELECT} | v_mov_b32 v3, s9 | s_mov_b32 s5, 0 | s_mov_b32 s0, s5"),
    ],
)
def test_what_another_source_accepts_is_clean_except_for_llvm_22(gpu, text):
    assert verdicts(text, gpu) == []
    assert [severity for _, severity in verdicts(text, gpu, llvm22=True)] == ["error"]


@pytest.mark.parametrize(
    ("gpu", "text"),
    [
        ("gfx950", f"{XDL16} | s_nop 15 | s_nop 2 | {ACC_READ}"),
        ("gfx908", f"{ACC_READ} | ds_gws_init v4 gds"),
        ("gfx942", "buffer_store_dwordx4 v[4:7], off, s[0:3], s4 | v_mov_b32 v6, 0"),
        ("gfx1250", f"{WMMA8} | v_exp_f32 v40, v0"),
        ("gfx1250", f"{WMMA_OTHER_C} | v_mov_b32 v24, 0"),
        ("gfx1251", f"{WMMA8} | v_nop | v_nop | v_nop | v_nop | v_mov_b32 v40, v0"),
        ("gfx1250", f"{WMMA8} | v_dual_mov_b32 v8, v40 :: v_dual_mov_b32 v43, v41"),
        (
            "gfx900,+xnack",
            " | ".join(
                [GLOBAL_LOAD, *["global_load_dword v5, v[2:3], off"] * 5, "global_load_dword v0, v[2:3], off"]
            ),
        ),
    ],
)
def test_what_llvm_22_misses_is_an_error_except_for_llvm_22(gpu, text):
    assert [severity for _, severity in verdicts(text, gpu)] == ["error"]
    assert verdicts(text, gpu, llvm22=True) == []


@pytest.mark.parametrize(
    ("gpu", "text"),
    [
        ("gfx942", " | ".join(["v_mfma_f32_16x16x16_f16 a[0:3], v[0:1], v[2:3], a[0:3]"] * 3)),
        ("gfx90a", " | ".join(["v_dot4_i32_i8 v4, v0, v1, v4"] * 2)),
        ("gfx900", "s_setreg_b32 hwreg(1, 0, 4), s0 | s_getreg_b32 s1, hwreg(2)"),
        ("gfx900,-xnack", f"{GLOBAL_LOAD} | global_load_dword v0, v[2:3], off"),
        ("gfx1010", "ds_read_b32 v2, v3 | " + GLOBAL_LOAD),
        ("gfx1010", f"{BUFFER_LOAD} | s_waitcnt vmcnt(0) | s_mov_b32 null, 0"),
        ("gfx1030", f"{LANE} | {BUFFER_LOAD}"),
        ("gfx1100", "v_cndmask_b32_e64 v0, v1, v2, s4 | s_mov_b32 s4, 0 | s_mov_b32 s0, s4"),
        ("gfx1250", f"{WMMA8} | v_mov_b32 v40, v8"),
        ("gfx1250", f"{LOOK_UP} | s_delay_alu instid0(VALU_DEP_1) | v_mov_b32 v6, v0"),
        ("gfx1250", " | ".join([TENSOR] * 11)),
        ("gfx1150", f"{DPP} | v_dual_add_f32 v10, v2, v5 :: v_dual_add_f32 v11, v3, v6"),
    ],
)
def test_near_misses_are_clean(gpu, text):
    assert verdicts(text, gpu) == verdicts(text, gpu, llvm22=True) == []
