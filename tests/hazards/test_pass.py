"""post-RA-hazard-rec on MIR: its order of work, its options and its unusual remedies."""

import pytest
from support import mir, run_pass

from wavefence.errors import UsageError

COMPAT = "--compat=llvm22"
LANE = "$sgpr4 = V_READFIRSTLANE_B32 $vgpr0, implicit $exec"
LOAD = "$vgpr1 = BUFFER_LOAD_DWORD_OFFSET $sgpr0_sgpr1_sgpr2_sgpr3, $sgpr4, 0, 0, 0, implicit $exec"
QUAD = "$agpr0_agpr1_agpr2_agpr3"
MFMA = f"{QUAD} = V_MFMA_F32_16X16X4F32_e64 $vgpr0, $vgpr1, {QUAD}, 0, 0, 0, implicit $mode, implicit $exec"
EXPORT = "EXP 0, $vgpr0, $vgpr0, $vgpr0, $vgpr0, -1, -1, 15, implicit $exec"
WAVE64 = "-mattr=+wavefrontsize64"


def resolve(lines, gpu, *flags, **parts):
    return run_pass("post-RA-hazard-rec", mir("\n".join(lines), **parts), gpu, *flags)


def nops(lines):
    return [line for line in lines if line.startswith("S_NOP")]


def test_the_shorter_of_two_paths_counts():
    lines = ["bb.0:", LANE, "S_CBRANCH_SCC1 %bb.2, implicit $scc", "bb.1:", "S_NOP 1", "S_BRANCH %bb.3"]
    lines += ["bb.2:", "S_BRANCH %bb.3", "bb.3:", LOAD]
    assert resolve(lines, "gfx900")[-2] == "S_NOP 2"
    assert resolve(lines, "gfx900", COMPAT)[-2] == "S_NOP 0"


def test_inline_assembly_and_meta_instructions_are_no_wait_states():
    assert nops(resolve([LANE, 'INLINEASM &"", 1', "KILL $vgpr5", LOAD], "gfx900")) == ["S_NOP 4"]


def test_a_nop_joins_the_bundle_that_needs_it():
    assert resolve(["BUNDLE {", LANE, LOAD, "}"], "gfx900") == ["BUNDLE {", LANE, "S_NOP 4", LOAD, "}"]


def test_llvm_22_overlooks_a_bundle_without_a_header():
    lines = [LANE + " {", LOAD, "}"]
    assert nops(resolve(lines, "gfx900")) == ["S_NOP 4"]
    assert nops(resolve(lines, "gfx900", COMPAT)) == []


def test_virtual_registers_are_followed():
    lines = [
        "%0:vgpr_32 = V_MOV_B32_e32 1, implicit $exec",
        "$sgpr0 = V_READFIRSTLANE_B32 %0, implicit $exec",
    ]
    assert nops(resolve(lines, "gfx942")) == ["S_NOP 0"]


def test_a_remedy_gets_remedies_of_its_own():
    lines = [
        "$vgpr1 = V_RCP_F32_e32 $vgpr0, implicit $mode, implicit $exec",
        "V_CMPX_EQ_U32_nosdst_e32 0, $vgpr2, implicit-def $exec, implicit $exec",
        "$vgpr3 = V_PERMLANE64_B32 $vgpr1, implicit $exec",
    ]
    copy = "$vgpr1 = V_MOV_B32_e32 killed $vgpr1, implicit $exec"
    assert resolve(lines, "gfx1100")[2:4] == ["S_WAITCNT_DEPCTR 3999", copy]
    assert resolve(lines, "gfx1100", COMPAT)[2:4] == [copy, "S_WAITCNT_DEPCTR 3999"]


def test_a_long_block_keeps_every_instruction_and_its_order():
    shift = "$vgpr2_vgpr3 = V_LSHLREV_B64_e64 $vgpr7, $vgpr4_vgpr5, implicit $exec"
    last = "$vgpr8 = V_MOV_B32_e32 0, implicit $exec"  # which makes the shift safe
    lines = resolve([shift, *[LANE, LOAD] * 1700, last], "gfx90a")
    assert lines == [shift, *[LANE, "S_NOP 4", LOAD] * 1700, last]


def test_a_long_loop_is_searched_from_its_true_end():
    lines = [
        "bb.0:",
        LOAD,
        *["$sgpr9 = S_MOV_B32 0"] * 3000,
        LANE,
        "S_CBRANCH_SCC1 %bb.0, implicit $scc",
        "bb.1:",
    ]
    assert resolve(lines, "gfx900")[0] == "S_NOP 3"


def test_padding_before_every_instruction():
    assert nops(resolve([LANE, LOAD], "gfx900", "-amdgpu-snop-padding=2")) == ["S_NOP 1", "S_NOP 4"]


@pytest.mark.parametrize(("occupancy", "expected"), [(4, ["S_NOP 3"]), (1, [])])
def test_padding_between_mfmas_is_for_other_waves(occupancy, expected):
    header = f"machineFunctionInfo:\n  occupancy: {occupancy}"
    assert nops(resolve([MFMA, MFMA], "gfx90a", "-amdgpu-mfma-padding-ratio=50", header=header)) == expected


def test_a_padding_ratio_over_100_is_refused():
    with pytest.raises(UsageError, match="0 to 100"):
        resolve([MFMA], "gfx90a", "-amdgpu-mfma-padding-ratio=101")


def test_a_shift_in_place_borrows_a_register():
    assert resolve(["$vgpr0_vgpr1 = V_LSHLREV_B64_e64 $vgpr7, $vgpr0_vgpr1, implicit $exec"], "gfx90a") == [
        "S_WAITCNT 0",
        "$vgpr2, $vgpr7 = V_SWAP_B32 undef $vgpr7, undef $vgpr2, implicit $exec",
        "$vgpr0_vgpr1 = V_LSHLREV_B64_e64 undef $vgpr2, $vgpr0_vgpr1, implicit $exec",
        "$vgpr7, $vgpr2 = V_SWAP_B32 $vgpr2, $vgpr7, implicit $exec",
    ]


def test_a_shift_by_its_own_upper_half_borrows_a_pair():
    lines = resolve(["$vgpr6_vgpr7 = V_LSHLREV_B64_e64 $vgpr7, $vgpr6_vgpr7, implicit $exec"], "gfx90a")
    assert lines[3] == "$vgpr0_vgpr1 = V_LSHLREV_B64_e64 undef $vgpr1, undef $vgpr0_vgpr1, implicit $exec"
    assert len([line for line in lines if "V_SWAP_B32" in line]) == 4


def test_waits_for_lane_masks_merge():
    lines = [
        "$vgpr0 = V_CNDMASK_B32_e64 0, $vgpr1, 0, $vgpr2, $sgpr0_sgpr1, implicit $exec",
        "$sgpr0 = S_MOV_B32 0",
        "$sgpr1 = V_READFIRSTLANE_B32 $vgpr1, implicit $exec",
    ]
    assert resolve(lines, "gfx1100", WAVE64) == [*lines, f"S_WAITCNT_DEPCTR {0xF19E}"]


def test_a_wait_after_s_getpc_moves_the_offsets():
    add = "$sgpr0 = S_ADD_U32 $sgpr0, target-flags(amdgpu-rel32-lo) @g + {}, implicit-def $scc"
    lines = ["$vgpr0 = V_CNDMASK_B32_e64 0, $vgpr1, 0, $vgpr2, $sgpr0_sgpr1, implicit $exec"]
    lines += ["BUNDLE {", "$sgpr0_sgpr1 = S_GETPC_B64", add.format(4), "}"]
    ir = "@g = global i32 0\ndefine void @f() { ret void }"
    assert resolve(lines, "gfx1100", WAVE64, ir=ir)[3:5] == [f"S_WAITCNT_DEPCTR {0xFF9E}", add.format(8)]


@pytest.mark.parametrize(
    ("convention", "expected"),
    [
        ("amdgpu_ps", ["S_SETPRIO 2", "S_SETPRIO 3", EXPORT, "S_SETPRIO 0", "S_NOP 0", "S_NOP 0"]),
        ("amdgpu_gfx", ["S_SETPRIO 3", EXPORT, "S_SETPRIO 0", "S_NOP 0", "S_NOP 0"]),
        ("amdgpu_cs", ["S_SETPRIO 1", EXPORT]),
    ],
)
def test_export_priority_goes_by_the_calling_convention(convention, expected):
    ir = f"define {convention} void @f() {{ ret void }}"
    lines = resolve([LANE, "S_SETPRIO 1", EXPORT, "S_ENDPGM 0"], "gfx1150", ir=ir)
    assert [line for line in lines[:-1] if line != LANE] == expected
