import pytest
from alu_programs import apply_edits, random_mir
from support import mir, mir_function

from wavefence.checkers.sgpr_hazards.check import check_sgpr_hazards
from wavefence.formats.mir.reader import MirOptions, read_mir
from wavefence.ir.edit import INSERT_BEFORE, REPLACE

READ = "$vgpr0 = V_MOV_B32_e32 $sgpr0, implicit $exec"
SALU_READ = "$sgpr9 = S_MOV_B32 $sgpr0"
WRITE = "$sgpr0 = S_MOV_B32 0"
VALU_WRITE = "$sgpr0 = V_READFIRSTLANE_B32 $vgpr0, implicit $exec"
VCC_READ = "$vgpr0 = V_CNDMASK_B32_e32 0, $vgpr0, implicit $vcc, implicit $exec"
VCC_WRITE = "V_CMP_EQ_U32_e32 0, $vgpr0, implicit-def $vcc, implicit $exec"
NOP = "DS_NOP implicit $m0, implicit $exec"
CALL = "$sgpr30_sgpr31 = SI_CALL $sgpr4_sgpr5, 0, csr_amdgpu"


def wait(immediate):
    return f"S_WAITCNT_DEPCTR {immediate}"


def findings(*lines, convention="amdgpu_cs", mattr=""):
    text = mir("\n".join(lines), ir=f"define {convention} void @f() {{ ret void }}")
    return check_sgpr_hazards(mir_function(text, "gfx1201", mattr))


def rules(*lines, **options):
    return [finding.rule.name for finding in findings(*lines, **options)]


def repairs(finding):
    return [(edit.action, edit.instructions[0].operands[0].value) for edit in finding.edits]


@pytest.mark.parametrize(
    ("rule", "first_read", "write", "read", "enough", "too_little"),
    [
        ("sgpr-salu-write", READ, WRITE, READ, 0xFF9E, 0x0001),
        ("sgpr-salu-write", READ, WRITE, SALU_READ, 0xFF9E, 0x0001),
        ("sgpr-salu-write", VCC_READ, "$vcc_lo = S_MOV_B32 0", VCC_READ, 0xFF9E, 0x0001),
        ("sgpr-salu-write", READ, WRITE, CALL, 0xFF9E, 0x0001),
        ("sgpr-valu-write", READ, VALU_WRITE, READ, 0xF19F, 0x0200),
        ("sgpr-valu-write", READ, VALU_WRITE, CALL, 0xF19F, 0x0200),
        ("vcc-valu-write", VCC_READ, VCC_WRITE, VCC_READ, 0xFF9D, 0x0002),
    ],
)
def test_each_rule_at_its_boundary(rule, first_read, write, read, enough, too_little):
    (bare,) = findings(first_read, write, read)
    assert (bare.rule.name, bare.severity, repairs(bare)) == (rule, "error", [(INSERT_BEFORE, enough)])
    assert bare.site.line - bare.producer.line == 1
    (short,) = findings(first_read, write, wait(too_little), read)
    assert (short.rule.name, repairs(short)) == (rule, [(REPLACE, 0)])
    assert rules(first_read, write, wait(enough), read) == []
    assert rules(write, read) == []


def test_a_valu_read_arms_its_own_pair_only():
    assert rules(READ.replace("sgpr0", "sgpr1"), WRITE, READ) == ["sgpr-salu-write"]
    assert rules(READ.replace("sgpr0", "sgpr2"), WRITE, READ) == []
    assert rules(SALU_READ, WRITE, READ) == []


def test_the_salu_waits_for_valu_writes_by_itself():
    assert rules(READ, VALU_WRITE, SALU_READ, READ) == []


def test_a_scalar_load_settles_writes_and_a_global_load_does_not():
    assert rules(READ, WRITE, "$sgpr8 = S_LOAD_DWORD_IMM $sgpr4_sgpr5, 0, 0", READ) == []
    assert rules(READ, WRITE, "$vgpr1 = GLOBAL_LOAD_DWORD $vgpr2_vgpr3, 0, 0, implicit $exec", READ) != []


@pytest.mark.parametrize(("mattr", "enough"), [("+wavefrontsize32", 4), ("+wavefrontsize64", 8)])
def test_enough_ds_nops_in_a_row_make_the_read_forgotten(mattr, enough):
    assert rules(READ, *[NOP] * enough, WRITE, READ, mattr=mattr) == []
    assert rules(READ, *[NOP] * (enough - 1), "S_NOP 0", NOP, WRITE, READ, mattr=mattr) != []


def test_the_finding_names_the_read_the_write_and_the_path():
    (finding,) = findings(READ, "bb.1:", WRITE, "bb.2:", "bb.3:", SALU_READ)
    assert finding.message == "s0 is read while the SALU's write to it may be pending (sa_sdst)"
    assert [(site.instruction.opcode.name, remark) for site, remark in finding.steps] == [
        ("V_MOV_B32_e32", "a VALU reads the pair that holds s0"),
        ("S_MOV_B32", "the SALU writes s0"),
    ]
    assert [block.index for block in finding.path] == [1, 2, 3]


def test_the_path_goes_round_the_arm_that_waits():
    lines = [READ, WRITE, "S_CBRANCH_SCC1 %bb.2, implicit $scc", "bb.1:", wait(0), "S_BRANCH %bb.3"]
    (finding,) = findings(*lines, "bb.2:", "bb.3:", READ)
    assert [block.index for block in finding.path] == [0, 2, 3]


def test_a_write_comes_round_a_loop():
    (finding,) = findings(READ, WRITE, "S_BRANCH %bb.0")
    assert finding.producer.line == finding.site.line + 1
    assert [block.index for block in finding.path] == [0, 0]


def test_callers_and_callees_may_have_read_anything():
    (finding,) = findings(WRITE, "S_SETPC_B64_return $sgpr30_sgpr31", convention="")
    assert finding.message == "the SALU's write to s0 may still be pending at this return (sa_sdst)"
    assert "of the caller" in finding.steps[0][1]
    (finding,) = findings(CALL, WRITE, READ)
    assert "of the callee" in finding.steps[0][1]


def test_one_write_gives_one_finding_however_often_it_is_met():
    assert len(findings(READ, WRITE, READ, SALU_READ)) == 1
    branch = "S_CBRANCH_SCC1 %bb.2, implicit $scc"
    (finding,) = findings(READ, WRITE, branch, "bb.1:", READ, "S_ENDPGM 0", "bb.2:", READ)
    assert (finding.count, len(finding.edits)) == (2, 2)


def test_two_writes_that_one_instruction_meets_share_a_wait():
    (finding,) = findings(READ, WRITE, VALU_WRITE, READ)
    assert repairs(finding) == [(INSERT_BEFORE, 0xF19E)]


def test_only_a_wait_after_the_write_is_widened():
    (finding,) = findings(READ, WRITE, wait(0x0F9F), "$sgpr9 = S_MOV_B32 1", READ)
    assert repairs(finding) == [(REPLACE, 0x0F9E)]
    (finding,) = findings(READ, wait(0x0F9F), WRITE, READ)
    assert repairs(finding) == [(INSERT_BEFORE, 0xFF9E)]


def test_two_causes_that_widen_one_wait_both_get_their_field():
    found = findings(READ, VCC_READ, WRITE, VCC_WRITE, wait(0x0F9F), READ, VCC_READ)
    assert [repairs(finding) for finding in found] == [[(REPLACE, 0x0F9E)], [(REPLACE, 0x0F9D)]]


def test_a_repair_in_a_getpc_bundle_moves_its_addresses():
    add = "$sgpr0 = S_ADD_U32 $sgpr0, target-flags(amdgpu-rel32-lo) @f + 4, implicit-def $scc"
    (finding,) = findings(READ, "BUNDLE {", "$sgpr0_sgpr1 = S_GETPC_B64", add, "}")
    insertion, moved = finding.edits
    assert (insertion.action, moved.action, moved.site) == (INSERT_BEFORE, REPLACE, finding.site)
    assert moved.instructions[0].operand("src1").text.endswith("@f + 8")


def test_a_write_that_only_an_early_trip_round_a_loop_would_leave_is_no_fault():
    other_read = "$vgpr0 = V_MOV_B32_e32 $sgpr8, implicit $exec"
    lines = ["bb.1:", VALU_WRITE, "$sgpr4 = S_MOV_B32 $sgpr8", "bb.2:", READ, other_read, "S_BRANCH %bb.1"]
    assert rules(READ, *lines) == []


def test_the_repairs_of_random_programs_check_clean():
    repaired = 0
    for function in read_mir(random_mir(3, 200, "gfx1200", True), "a.mir", MirOptions("gfx1200")).functions:
        for _ in range(3):  # one round for each field that may widen the same wait
            found = check_sgpr_hazards(function.code)
            edits = {(edit.site, edit.action): edit for finding in found for edit in finding.edits}
            apply_edits(function.code, list(edits.values()))
            repaired += len(edits)
        assert check_sgpr_hazards(function.code) == []
    assert repaired > 100
