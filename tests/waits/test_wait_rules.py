"""Each wait rule on assembly. A comment names the finding that its line must get."""

import re

import pytest

import wavefence
from wavefence.checkers.waits.rules import RULES, SEQUENCE_RULES

LOAD = "global_load_dword v2, v[0:1], off"
OTHER_LOAD = "global_load_dword v3, v[0:1], off"
LOAD_B32 = "global_load_b32 v2, v[0:1], off"
READ = "v_mov_b32 v9, v2"
OPENING = "global_wb | v_nop"
LOW, HIGH = (f"global_load_short_{half} v2, v[0:1], off" for half in ("d16", "d16_hi"))
EXPERT = "s_setreg_imm32_b32 hwreg(26, 0, 2), 2"
CALLEE = ".type f,@function | f:"
RETURN = "s_setpc_b64 s[30:31]"
SAMPLE = "image_sample v2, v[0:1], s[0:7], s[8:11] dmask:0x1 dim:SQ_RSRC_IMG_2D"
IMAGE_ATOMIC = "image_atomic_add v3, v[0:1], s[0:7] dmask:0x1 dim:SQ_RSRC_IMG_2D"
ASYNC_LOAD = "global_load_async_to_lds_b32 v2, v[0:1], off"
ATOMIC = "global_atomic_add_u32 v[4:5], v6, off"
RELEASE = "s_nop 0 | s_sendmsg sendmsg(MSG_DEALLOC_VGPRS)"
PREFETCH = "s_prefetch_inst_pc_rel 0, null, 31"
STORE_B32 = "global_store_b32 v[0:1], v2, off"
DESCRIPTOR = ".rodata\n.amdhsa_kernel k\n.amdhsa_next_free_vgpr 32\n.end_amdhsa_kernel\n"

FAULTY = [
    (
        "gfx1250",
        f"{OPENING} | {LOAD_B32} | buffer_atomic_add_u32 v6, off, s[0:3], null ; warning replay-atomic",
    ),
    ("gfx1250", f"{OPENING} | {LOAD_B32} | {PREFETCH} ; warning replay-idle"),
    ("gfx1250", "s_load_b32 s2, s[0:1], 0 | s_sleep 0x8000 ; warning replay-idle"),
    ("gfx942", "buffer_wbl2 sc1 | global_store_dword v[0:1], v2, off sc1 ; warning wait-write-back"),
    ("gfx1201", f"global_wb scope:SCOPE_SYS | {ATOMIC} scope:SCOPE_SYS ; warning wait-write-back | {ATOMIC}"),
    ("gfx1100", f"{RELEASE} | s_cbranch_scc0 end | {STORE_B32} ; error release-use | {READ} | end:"),
    ("gfx1250", f"{READ} ; error entry-sequence | {OPENING} | {LOAD_B32}"),
    ("gfx1250", f"global_prefetch_b8 v[0:1], off ; error entry-sequence | v_nop | {LOAD_B32}"),
    (
        "gfx1250",
        f"{OPENING} | {EXPERT} | {ASYNC_LOAD} | s_wait_xcnt 0 | v_mov_b32 v2, 0 ; error wait-vm-vsrc",
    ),
    ("gfx1250", f"{OPENING} | {LOAD_B32} | {ATOMIC} ; warning replay-atomic | {ATOMIC}"),
    ("gfx1250", f"{OPENING} | {LOAD_B32} | {ATOMIC.replace('v6', 'v2')} ; error wait-loadcnt"),
    ("gfx1030", f"{LOAD} | {IMAGE_ATOMIC} | s_waitcnt vmcnt(1) | {READ} ; error wait-vmcnt"),
    ("gfx1030", f"{IMAGE_ATOMIC} glc | v_mov_b32 v9, v3 ; error wait-vmcnt"),
    ("gfx1250", f"{OPENING} | {LOAD_B32} | s_barrier_join 1 | v_mov_b32 v0, 0 ; error wait-xcnt"),
    ("gfx1250", "tensor_load_to_lds s[8:11], s[12:19] ; error entry-sequence"),
    (
        "gfx1250",
        f"{OPENING} | {EXPERT} | {ASYNC_LOAD} | s_wait_loadcnt 0 | s_wait_asynccnt 1"
        " | v_mov_b32 v2, 0 ; error wait-vm-vsrc",
    ),
    (
        "gfx1100",
        f"{CALLEE} | v_interp_p10_f32 v0, v1, v2, v3 ; error wait-callee-entry | s_waitcnt 0 | {RETURN}",
    ),
    (
        "gfx600",
        "buffer_store_dword v2, off, s[0:3], 0 | buffer_load_dword off, s[0:3], 0 lds | s_waitcnt expcnt(1)"
        " | v_mov_b32 v2, 0 ; error wait-expcnt",
    ),
    (
        "gfx900",
        f"{LOAD} | buffer_wbinvl1 ; warning wait-invalidate | buffer_wbinvl1 | {READ} ; error wait-vmcnt",
    ),
    ("gfx900", "ds_gws_init v2 gds | s_waitcnt expcnt(0) | s_mov_b32 s0, 0 ; error wait-gds"),
    ("gfx900", f"{CALLEE} | s_mov_b64 exec, 0 ; error wait-callee-entry | s_waitcnt 0 | {RETURN}"),
    (
        "gfx1100",
        f"{CALLEE} | s_waitcnt vmcnt(0) lgkmcnt(0) | v_readfirstlane_b32 s0, v2 ; error wait-callee-entry"
        f" | s_waitcnt 0 | {RETURN}",
    ),
    (
        "gfx1100",
        "s_sendmsg_rtn_b32 s2, 131 | s_sendmsg 1 | s_waitcnt lgkmcnt(1)"
        " | s_mov_b32 s3, s2 ; error wait-lgkmcnt",
    ),
    *[
        (
            "gfx1100",
            f"exp {place} v2, off, off, off | exp mrt0 v3, off, off, off | s_waitcnt expcnt(1)"
            " | v_mov_b32 v2, 0 ; error wait-expcnt",
        )
        for place in ("prim", "dual_src_blend0")
    ],
    ("gfx900", f"{LOAD} | {OTHER_LOAD} | s_waitcnt vmcnt(2) | {READ} ; error wait-vmcnt"),
    ("gfx900", f"{LOAD} | v_mov_b32 v2, 0 ; error wait-vmcnt"),
    (
        "gfx1030",
        f"{LOAD} | global_store_dword v[0:1], v4, off | s_waitcnt vmcnt(1) | {READ} ; error wait-vmcnt",
    ),
    ("gfx1030", f"{SAMPLE} | {LOAD} ; error wait-vmcnt"),
    ("gfx900", "buffer_load_dword v[1:2], off, s[0:3], 0 tfe | v_mov_b32 v9, v2 ; error wait-vmcnt"),
    ("gfx900", f"{LOAD} | s_cbranch_scc0 join | s_waitcnt vmcnt(0) | join: | {READ} ; error wait-vmcnt"),
    ("gfx900", f"loop: | {READ} ; error wait-vmcnt | {LOAD} | s_cbranch_scc0 loop"),
    ("gfx90a", "global_load_dword a0, v[0:1], off | v_accvgpr_read_b32 v9, a0 ; error wait-vmcnt"),
    (
        "gfx900",
        "s_load_dword s4, s[0:1], 0 | s_load_dword s5, s[0:1], 4 | s_waitcnt lgkmcnt(1)"
        " | s_mov_b32 s6, s4 ; error wait-lgkmcnt",
    ),
    (
        "gfx900",
        f"ds_read_b32 v2, v0 | s_load_dword s4, s[0:1], 0 | s_waitcnt lgkmcnt(1)"
        f" | {READ} ; error wait-lgkmcnt",
    ),
    ("gfx900", f"flat_load_dword v2, v[0:1] | s_waitcnt vmcnt(0) | {READ} ; warning wait-lgkmcnt"),
    ("gfx900", f"flat_load_dword v2, v[0:1] | s_nop 0 | {LOAD} ; warning wait-lgkmcnt"),
    ("gfx1200", f"{LOAD_B32} | {LOAD_B32} ; error wait-loadcnt"),
    ("gfx1250", f"{OPENING} | {LOW} | {HIGH} ; error wait-loadcnt"),
    ("gfx1200", f"{LOW} | {LOW} ; error wait-loadcnt"),
    ("gfx1200", f"{HIGH} | v_mov_b16 v2.l, 0 ; error wait-loadcnt"),
    ("gfx1200", f"{HIGH} | ds_load_u16_d16 v2, v0 ; error wait-loadcnt"),
    ("gfx1200", f"{HIGH} | ds_store_b16 v2, v2 ; error wait-loadcnt"),
    ("gfx1200", f"{LOAD_B32} | s_wait_dscnt 0 | {READ} ; error wait-loadcnt"),
    ("gfx1200", f"{SAMPLE.replace('v[0:1]', '[v0, v1]')} | s_wait_loadcnt 0 | {READ} ; error wait-samplecnt"),
    (
        "gfx1200",
        "image_bvh_intersect_ray v[2:5], [v10, v11, v[12:14], v[15:17], v[18:20]], s[0:3]"
        f" | s_wait_loadcnt 0 | {READ} ; error wait-bvhcnt",
    ),
    ("gfx1200", f"ds_load_b32 v2, v0 | s_wait_loadcnt_dscnt 0x1 | {READ} ; error wait-dscnt"),
    ("gfx1200", "s_load_b32 s4, s[0:1], 0 | s_wait_dscnt 0 | s_mov_b32 s6, s4 ; error wait-kmcnt"),
    ("gfx900", "exp mrt0 v2, v2, v2, v2 | v_mov_b32 v2, 0 ; error wait-expcnt"),
    ("gfx600", "buffer_store_dword v2, off, s[0:3], 0 | v_mov_b32 v2, 0 ; error wait-expcnt"),
    ("gfx1250", f"{OPENING} | {LOAD_B32} | v_mov_b32 v0, 0 ; error wait-xcnt"),
    ("gfx1200", f"{EXPERT} | v_mov_b32 v0, 0 | ds_load_b32 v2, v0 ; error wait-va-vdst"),
    ("gfx1200", f"{EXPERT} | {READ} | ds_load_b32 v2, v0 ; error wait-va-vdst"),
    (
        "gfx1250",
        f"{OPENING} | {EXPERT} | global_load_async_to_lds_b32 v2, v[0:1], off"
        " | v_mov_b32 v2, 0 ; error wait-vm-vsrc",
    ),
    ("gfx1200", f"{EXPERT} | ds_load_b32 v2, v0 | v_mov_b32 v0, 0 ; error wait-vm-vsrc"),
    ("gfx900", f"{CALLEE} | {READ} ; error wait-callee-entry | {RETURN}"),
    ("gfx900", f"{CALLEE} | s_waitcnt 0 | {LOAD} | {RETURN} ; error wait-return"),
    ("gfx900", f"{LOAD} | s_sendmsg sendmsg(MSG_GS_DONE, GS_OP_NOP) ; error wait-gs-done"),
    ("gfx900", f"{LOAD} | buffer_wbinvl1_vol ; warning wait-invalidate"),
    ("gfx900", "ds_gws_barrier v0 gds | s_mov_b32 s0, 0 ; error wait-gds"),
    ("gfx900", "s_mov_b32 vcc_lo, 0 | s_cbranch_vccz end ; error stale-vccz | s_nop 0 | end:"),
    ("gfx900", "s_store_dword s4, s[0:1], 0 | s_endpgm ; error scalar-write-back"),
    (
        "gfx1100",
        "scratch_store_b32 v0, v2, off | s_nop 0"
        " | s_sendmsg sendmsg(MSG_DEALLOC_VGPRS) ; error release-scratch",
    ),
    ("gfx1100", f"{READ} | s_sendmsg sendmsg(MSG_DEALLOC_VGPRS) ; warning release-nop"),
    ("gfx1250", f"{LOAD_B32} ; error entry-sequence"),
]
FAULTY_TO_LLVM22 = [
    ("gfx90a", f"{LOAD} | buffer_wbl2 | s_waitcnt vmcnt(1) | {READ} ; error wait-vmcnt"),
    ("gfx942", f"{LOAD} | buffer_inv sc1 | s_waitcnt vmcnt(1) | {READ} ; error wait-vmcnt"),
    ("gfx1100", "lds_param_load v2, attr0.x | lds_param_load v2, attr0.y ; error wait-expcnt"),
    (
        "gfx1200",
        f"{CALLEE} | s_wait_idle | s_prefetch_data s[0:1], 0, null, 1 | {RETURN} ; error wait-return",
    ),
    ("gfx1250", f"{LOAD_B32} | s_getreg_b32 s4, hwreg(1, 0, 2) | v_mov_b32 v0, 0 ; error wait-xcnt"),
    ("gfx900", f"{LOAD} | s_barrier ; error wait-barrier"),
    ("gfx900", "ds_read_b32 v2, v0 | ds_read_b32 v2, v1 ; error wait-lgkmcnt"),
    (
        "gfx900",
        "s_load_dword s4, s[0:1], 0 | ds_read_b32 v2, v0 | ds_read_b32 v3, v0 | s_waitcnt lgkmcnt(1)"
        f" | {READ} ; error wait-lgkmcnt",
    ),
]
CLEAN = [
    ("gfx1201", f"{LOAD_B32} | s_waitcnt lgkmcnt(0) | {READ}"),  # there it is s_wait_idle
    ("gfx1250", f"{OPENING} | {LOAD_B32} | s_sleep 1 | s_wait_xcnt 0 | {PREFETCH} | {PREFETCH}"),
    ("gfx942", "buffer_wbl2 sc1 | global_store_dword v[0:1], v2, off"),
    ("gfx1201", f"global_wb scope:SCOPE_SYS | s_wait_storecnt 0 | {ATOMIC} scope:SCOPE_SYS"),
    ("gfx1250", f"{OPENING} | {LOAD_B32} | s_wait_xcnt 0 | {ATOMIC} | {ATOMIC}"),
    ("gfx1030", f"{IMAGE_ATOMIC} | v_mov_b32 v3, 0"),
    ("gfx942", f"{CALLEE} | s_waitcnt 0 | buffer_inv sc1 | {RETURN}"),
    ("gfx1250", f"{OPENING} | {EXPERT} | {ASYNC_LOAD} | s_wait_asynccnt 0 | v_mov_b32 v2, 0"),
    ("gfx1200", f"{EXPERT} | v_mov_b32 v0, 0 | s_swappc_b64 s[30:31], s[20:21] | {LOAD_B32}"),
    ("gfx1250", "s_load_b32 s2, s[0:1], 0 | s_sendmsg_rtn_b32 s0, 131"),
    ("gfx1250", "s_load_b32 s2, s[0:1], 0 | s_set_vgpr_msb 0x40 | s_mov_b32 s1, 0"),
    ("gfx900", f"{LOAD} | {OTHER_LOAD} | s_waitcnt vmcnt(1) | {READ}"),
    ("gfx900", f"flat_load_dword v2, v[0:1] | s_waitcnt lgkmcnt(0) | {LOAD}"),
    ("gfx900", f"{LOAD} | s_nop 0 | global_store_dword v[0:1], v4, off | s_waitcnt vmcnt(1) | {READ}"),
    ("gfx900", f"{LOAD} | {LOAD} | s_waitcnt vmcnt(0) | {READ}"),
    ("gfx1200", f"{LOAD_B32} | ds_load_b32 v3, v0 | s_wait_loadcnt_dscnt 0 | v_add_f32 v9, v2, v3"),
    ("gfx1200", f"{LOAD_B32} | global_load_b32 v3, v[0:1], off | s_wait_loadcnt 1 | {READ}"),
    ("gfx1250", f"{OPENING} | {LOAD_B32} | s_branch next | next: | v_mov_b32 v0, 0"),
    ("gfx1200", f"{LOW} | {HIGH} | s_wait_loadcnt 0 | {READ}"),
    ("gfx1030", f"{HIGH} | {LOW} | s_waitcnt vmcnt(0) | {READ}"),
    ("gfx1200", f"{HIGH} | ds_store_b16 v0, v2"),
    (
        "gfx1250",
        f"{EXPERT} | v_mov_b32 v0, 0 | v_wmma_f32_16x16x32_f16 v[8:15], v[16:23], v[24:31], 0"
        " | s_wait_alu depctr_va_vdst(1) | ds_load_b32 v2, v0",
    ),
    ("gfx1200", f"{EXPERT} | {READ} | ds_store_b32 v0, v2"),
    (
        "gfx1200",
        f"{EXPERT} | v_exp_f32 v2, v1 | {READ} | v_mov_b32 v8, 0 | s_wait_alu depctr_va_vdst(1)"
        " | ds_load_b32 v2, v0",
    ),
    (
        "gfx1200",
        f"{EXPERT} | v_exp_f32 v0, v1 | v_mov_b32 v0, 0 | v_mov_b32 v8, 0 | s_wait_alu depctr_va_vdst(1)"
        " | ds_load_b32 v2, v0",
    ),
    ("gfx1250", f"global_prefetch_b8 v0, s[0:1] | v_nop | {LOAD_B32}"),
    ("gfx1100", "global_store_b32 v[0:1], v2, off | s_nop 0 | s_sendmsg sendmsg(MSG_DEALLOC_VGPRS)"),
]


def source(case):
    ending = [] if "s_endpgm" in case or RETURN in case else ["s_endpgm"]
    return "\n".join([*case.split(" | "), *ending]) + "\n"


def expected(case):
    marks = [re.search(r"; (\w+) (\S+)", line) for line in case.split(" | ")]
    return [(number, *mark.groups()) for number, mark in enumerate(marks, 1) if mark]


def found(text, gpu, **options):
    report = wavefence.check(text, gpu, **options)
    assert not report.unchecked
    return [(each.line, each.severity, each.rule) for each in report.findings]


@pytest.mark.parametrize(("gpu", "case"), FAULTY)
def test_a_fault_is_found_where_it_bites_and_then_fixed(gpu, case):
    assert found(source(case), gpu) == expected(case)
    fixed = wavefence.fix(source(case), gpu, strict=True).text
    assert found(fixed, gpu) == []
    assert wavefence.fix(fixed, gpu, strict=True).text == fixed


@pytest.mark.parametrize(("gpu", "case"), FAULTY_TO_LLVM22)
def test_only_llvm22_is_this_careful(gpu, case):
    assert found(source(case), gpu, compat="llvm22") == expected(case)
    assert found(source(case), gpu, ignore=["entry-sequence"]) == []


@pytest.mark.parametrize(("gpu", "case"), CLEAN)
def test_correct_code_is_clean(gpu, case):
    assert found(source(case), gpu) == []


def test_every_rule_has_a_case():
    tested = {rule for _, case in FAULTY + FAULTY_TO_LLVM22 for _, _, rule in expected(case)}
    tested.add("wait-asyncmark")  # only MIR has the marks: see core/test_llvm23.py
    assert tested == {rule.name for rule in RULES + SEQUENCE_RULES}


def test_a_full_counter_is_a_note_where_no_manual_promises_it():
    case = "ds_read_b32 v2, v0 | " + "ds_read_b32 v3, v0 | " * 15 + READ
    assert found(source(case), "gfx900") == [(17, "note", "wait-lgkmcnt")]


def test_a_wait_for_xcnt_does_not_stand_for_vm_vsrc():
    case = (
        f"{OPENING} | {EXPERT} | ds_store_b32 v4, v5 | {STORE_B32} | s_wait_xcnt 0"
        " | v_mov_b32 v2, 0 ; error wait-vm-vsrc | v_mov_b32 v5, 0"
    )
    assert found(source(case), "gfx1250") == expected(case)


def test_xcnt_is_waited_for_whatever_the_replay_mode():
    case = f"k: | {OPENING} | v_mov_b32 v1, 0 | {LOAD_B32} | v_mov_b32 v0, 0 ; error wait-xcnt"
    assert found(source(case) + DESCRIPTOR, "gfx1250") == expected(case)


def test_a_loose_wait_is_lowered_in_place():
    text = source(f"{LOAD} | {OTHER_LOAD} | s_waitcnt vmcnt(2) ; prefetch | {READ}")
    assert wavefence.fix(text, "gfx900").text == text.replace("vmcnt(2)", "vmcnt(1)")


def test_a_kernel_with_no_waits_gets_the_loosest_that_do():
    text = source(f"{LOAD} | {OTHER_LOAD} | {READ} | v_mov_b32 v9, v3")
    assert re.findall(r"s_waitcnt (.*)", wavefence.fix(text, "gfx900").text) == ["vmcnt(1)", "vmcnt(0)"]


def test_no_manual_says_that_a_full_expert_counter_stalls():
    younger = "ds_store_b32 v0, v1 | " * 7
    case = f"{EXPERT} | ds_store_b32 v0, v2 | {younger}v_mov_b32 v2, 0 ; note wait-vm-vsrc"
    assert found(source(case), "gfx1200", workgroup_size=32) == expected(case)


def test_a_return_blames_the_operation_that_is_still_in_flight():
    case = (
        f"{CALLEE} | s_wait_idle | {EXPERT} | global_store_b32 v[0:1], v3, off"
        f" | buffer_load_b32 v2, off, s[0:3], null | s_wait_loadcnt 0 | {RETURN}"
    )
    (finding,) = wavefence.check(source(case), "gfx1200", select=["wait-*"]).findings
    assert (finding.rule, finding.producer.line) == ("wait-return", 5)


def test_an_invalidate_counts_as_younger_when_a_return_is_traced():
    atomic, invalidate = "buffer_atomic_add v2, off, s[8:11], 0", "buffer_inv sc1"
    case = (
        f"{CALLEE} | s_waitcnt 0 | {atomic} | {invalidate} | {invalidate} | s_waitcnt vmcnt(2)"
        f" | s_cbranch_vccz out | {atomic} | {invalidate} | s_waitcnt vmcnt(2) | out: | {RETURN}"
    )
    (finding,) = wavefence.check(source(case), "gfx950", select=["wait-return"]).findings
    assert (finding.rule, finding.producer.line) == ("wait-return", 9)


def test_a_signal_that_was_waited_for_is_not_blamed():
    signal = "s_barrier_signal_isfirst -1"
    case = f"{signal} | s_barrier_wait -1 | s_cbranch_vccz join | {signal} | join: | s_cmp_eq_u32 s0, 0"
    (finding,) = wavefence.check(source(case), "gfx1200", select=["wait-*"]).findings
    assert (finding.rule, finding.producer.line) == ("wait-kmcnt", 4)


def test_a_wide_load_waits_only_for_the_load_of_another_type():
    case = f"{SAMPLE} | {OTHER_LOAD} | global_load_dwordx2 v[2:3], v[0:1], off"
    (finding,) = wavefence.check(source(case), "gfx1030").findings
    assert finding.producer.line == 1
    assert "vmcnt(1)" in finding.fix


@pytest.mark.parametrize("gpu", ["gfx803", "gfx900"])
def test_tighten_keeps_a_flat_load_from_overtaking_another(gpu):
    text = source("buffer_load_dword v2, off, s[0:3], 0 | s_waitcnt vmcnt(0) | flat_load_dword v2, v[0:1]")
    assert wavefence.fix(text, gpu, tighten=True).text == text


def test_an_access_that_a_branch_has_drained_is_not_blamed():
    load = "s_load_b32 s8, s[4:5], 0"
    case = f"s_cbranch_vccz else | {load} | s_branch join | else: | {load} | join: | s_mov_b32 s4, 0"
    (finding,) = wavefence.check(source(case), "gfx1250", select=["wait-*"]).findings
    assert (finding.rule, finding.producer.line) == ("wait-xcnt", 5)
