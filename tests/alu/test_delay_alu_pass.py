import pytest
from support import mir, run_pass

USE = "$vgpr9 = V_MOV_B32_e32 $vgpr0, implicit $exec"
MOVE = "$vgpr0 = V_MOV_B32_e32 0, implicit $exec"
RCP = "$vgpr0 = V_RCP_F32_e32 0, implicit $mode, implicit $exec"
OTHER = "$vgpr8 = V_MOV_B32_e32 0, implicit $exec"
OTHER_RCP = "$vgpr8 = V_RCP_F32_e32 0, implicit $mode, implicit $exec"
SLOW = "$vgpr0_vgpr1 = V_ADD_F64_e64 0, 0, 0, 0, 0, 0, implicit $mode, implicit $exec"


def hints(lines, *flags, gpu="gfx1100", ir=""):
    body = run_pass("amdgpu-insert-delay-alu", mir("\n".join(lines), ir=ir), gpu, *flags)
    return [line.removeprefix("S_DELAY_ALU .id0_") for line in body if line.startswith("S_DELAY_ALU")]


@pytest.mark.parametrize(
    ("lines", "expected"),
    [
        ([MOVE, USE], ["VALU_DEP_1"]),
        ([MOVE, USE, USE], ["VALU_DEP_1"]),
        ([SLOW, *[OTHER] * 3, USE], ["VALU_DEP_4"]),
        ([SLOW, *[OTHER] * 4, USE], []),
        ([MOVE, "S_NOP 2", USE], ["VALU_DEP_1"]),
        ([MOVE, "S_NOP 3", USE], []),
        ([RCP, *[OTHER_RCP] * 2, USE], ["TRANS32_DEP_3"]),
        ([RCP, *[OTHER_RCP] * 3, USE], []),
        (["$sgpr0 = S_MOV_B32 0", "$sgpr1 = S_MOV_B32 $sgpr0"], ["SALU_CYCLE_1"]),
        ([MOVE, "DS_NOP implicit $m0, implicit $exec", USE], []),
        ([MOVE, f"S_WAITCNT_DEPCTR {0x0FFF}", USE], []),
        ([MOVE, "$sgpr0 = V_READFIRSTLANE_B32 $vgpr7, implicit $exec", "$sgpr1 = S_MOV_B32 0", USE], []),
        ([MOVE, "BUNDLE {", USE, "}"], []),
        ([MOVE, "$vgpr0 = V_WRITELANE_B32 0, 0, $vgpr0"], []),
    ],
)
def test_dependencies(lines, expected):
    assert hints(lines) == expected


def test_a_valu_is_named_beside_a_transcendental_only_if_it_is_younger():
    add = "$vgpr9 = V_ADD_U32_e32 $vgpr0, $vgpr8, implicit $exec"
    assert hints([RCP, OTHER, add]) == ["TRANS32_DEP_1_skip_SAME_id1_VALU_DEP_1"]
    assert hints([OTHER, RCP, add]) == ["TRANS32_DEP_1"]


def test_two_hints_share_an_instruction_as_far_as_the_skip_reaches():
    assert hints([MOVE, USE, *[MOVE] * 4, USE]) == ["VALU_DEP_1_skip_SKIP_4_id1_VALU_DEP_1"]
    assert hints([MOVE, USE, *[MOVE] * 5, USE]) == ["VALU_DEP_1", "VALU_DEP_1"]


def test_the_nearest_producer_on_any_path_counts():
    lines = [MOVE, OTHER, "S_CBRANCH_SCC1 %bb.2, implicit $scc", "bb.1:", OTHER, "bb.2:", USE]
    assert hints(lines) == ["VALU_DEP_2"]


def test_a_result_comes_round_a_loop():
    assert hints([USE, MOVE, "S_CBRANCH_SCC1 %bb.0, implicit $scc", "bb.1:", "S_ENDPGM 0"]) == ["VALU_DEP_1"]


def test_where_it_runs():
    assert hints([MOVE, USE], gpu="gfx1030") == []
    assert hints([MOVE, USE], ir="define void @f() noinline optnone { ret void }") == []
    assert hints([MOVE, USE], "-O0") == ["VALU_DEP_1"]
