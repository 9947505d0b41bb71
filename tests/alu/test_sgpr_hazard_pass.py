import pytest
from support import mir, run_pass

from wavefence.errors import InputError

PASS = "amdgpu-wait-sgpr-hazards"
READ = "$vgpr0 = V_MOV_B32_e32 $sgpr0, implicit $exec"
WRITE = "$sgpr0 = S_MOV_B32 0"
SA_SDST = f"S_WAITCNT_DEPCTR {0xFF9E}"
NOP = "DS_NOP implicit $m0, implicit $exec"
RETURN = "S_SETPC_B64_return $sgpr30_sgpr31"


def after(lines, *flags, gpu="gfx1200", convention="amdgpu_cs", attributes=""):
    ir = f"define {convention} void @f() {attributes} {{ ret void }}"
    return run_pass(PASS, mir("\n".join(lines), ir=ir), gpu, *flags)


@pytest.mark.parametrize("gpu", ["gfx1200", "gfx1201", "gfx12-generic"])
def test_a_rewritten_sgpr_is_waited_for(gpu):
    assert after([READ, WRITE, READ], gpu=gpu) == [READ, WRITE, SA_SDST, READ]


@pytest.mark.parametrize("gpu", ["gfx942", "gfx1100", "gfx1250"])
def test_other_gpus_are_left_alone(gpu):
    assert after([READ, WRITE, READ], gpu=gpu) == [READ, WRITE, READ]


def test_a_callee_takes_every_sgpr_for_read_and_returns_with_nothing_pending():
    assert after([WRITE, READ, WRITE, RETURN], convention="") == [
        WRITE,
        SA_SDST,
        READ,
        WRITE,
        SA_SDST,
        RETURN,
    ]


def test_a_wait_just_before_is_widened():
    assert after([READ, WRITE, f"S_WAITCNT_DEPCTR {0x0F9F}", READ])[2:] == [
        f"S_WAITCNT_DEPCTR {0x0F9E}",
        READ,
    ]


@pytest.mark.parametrize(
    ("offset", "moved"), [("", " + 4"), (" + 8", " + 12"), (" - 4", ""), (" - 9", " - 5")]
)
def test_addresses_in_a_getpc_bundle_move_with_the_wait(offset, moved):
    add = "$sgpr0 = S_ADD_U32 $sgpr0, target-flags(amdgpu-rel32-lo) @f{}, implicit-def $scc"
    lines = after([READ, "BUNDLE {", "$sgpr0_sgpr1 = S_GETPC_B64", add.format(offset), "}"])
    assert lines[3:] == [SA_SDST, add.format(moved), "}"]


def test_the_flag_outranks_the_attribute():
    off = '"amdgpu-sgpr-hazard-wait"="0"'
    assert SA_SDST not in after([READ, WRITE, READ], attributes=off)
    assert SA_SDST in after([READ, WRITE, READ], "-amdgpu-sgpr-hazard-wait", attributes=off)
    assert SA_SDST not in after([READ, WRITE, READ], "-amdgpu-sgpr-hazard-wait=0")


def test_an_attribute_that_is_no_number_is_refused():
    with pytest.raises(InputError, match="takes a whole number, not 'yes'"):
        after([READ], attributes='"amdgpu-sgpr-hazard-wait"="yes"')


@pytest.mark.parametrize(("mattr", "nops"), [("+wavefrontsize32", 4), ("+wavefrontsize64", 8)])
def test_boundary_culls_spare_the_other_side_its_waits(mattr, nops):
    lines = after(
        [WRITE, READ, RETURN], "-amdgpu-sgpr-hazard-boundary-cull", f"-mattr={mattr}", convention=""
    )
    assert lines == [WRITE, READ, *[NOP] * nops, RETURN]


@pytest.mark.parametrize(("threshold", "culled"), [(1, True), (2, False)])
def test_a_memory_wait_is_culled_from_the_threshold_on(threshold, culled):
    attributes = (
        f'"amdgpu-sgpr-hazard-mem-wait-cull" "amdgpu-sgpr-hazard-mem-wait-cull-threshold"="{threshold}"'
    )
    lines = after([READ, "S_WAIT_LOADCNT 0", WRITE, READ], attributes=attributes)
    assert (lines.count(NOP), lines.count(SA_SDST)) == ((4, 0) if culled else (0, 1))


def test_only_llvm_takes_a_ttmp_for_s0():
    lines = ["$vgpr0 = V_MOV_B32_e32 $ttmp9, implicit $exec", WRITE, READ]
    assert SA_SDST in after(lines, "--compat=llvm22")
    assert SA_SDST not in after(lines)


def test_only_llvm_overlooks_the_salu_write_of_vcc_on_one_of_two_paths():
    lines = [
        "$vgpr0 = V_MOV_B32_e32 $vcc_lo, implicit $exec",
        "$vcc_lo = S_MOV_B32 0",
        "S_CBRANCH_SCC1 %bb.2, implicit $scc",
        "bb.1:",
        "V_CMP_EQ_U32_e32 0, $vgpr0, implicit-def $vcc, implicit $exec",
        "bb.2:",
        "$sgpr4 = S_MOV_B32 $vcc_lo",
    ]
    assert SA_SDST not in after(lines, "--compat=llvm22")
    assert after(lines)[-2] == SA_SDST


def test_only_llvm_trusts_a_read_that_no_path_makes():
    lines = [
        READ,
        "$sgpr0 = V_READFIRSTLANE_B32 $vgpr0, implicit $exec",
        "S_BRANCH %bb.2",
        "bb.1:",
        "$vgpr0 = V_MOV_B32_e32 $sgpr8, implicit $exec",
        "bb.2:",
        "$sgpr4 = S_MOV_B32 $sgpr8",
        READ,
    ]
    assert after(lines, "--compat=llvm22") == lines
    assert after(lines)[-2] == f"S_WAITCNT_DEPCTR {0xF19F}"


def test_virtual_registers_are_refused():
    with pytest.raises(InputError, match="needs allocated registers"):
        after(["%0:sreg_32 = S_MOV_B32 0"])
