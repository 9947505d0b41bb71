"""Modes that change which registers an instruction names, or whether it runs."""

import pytest
from binary_files import function

from wavefence.checkers.waits.check import check_waits
from wavefence.isa.registers import SGPR_UNITS, VGPR_UNITS, registers_in


def named(units):
    return " ".join(each.assembly_name() for each in registers_in(units & (SGPR_UNITS | VGPR_UNITS)))


def last_use(code):
    """What the last instruction writes, and what it reads."""
    instruction = code.blocks[-1].sites[-1].instruction
    return named(instruction.writes), named(instruction.reads)


def faults(code):
    return [(each.severity, each.rule.name) for each in check_waits(code)]


@pytest.mark.parametrize(
    ("instruction", "writes", "reads"),
    [
        ("v_fma_f32 v0, v2, v4, v6", "v256", "v4 v514 v774"),
        ("v_fmac_f32 v0, v2, v4", "v256", "v4 v256 v514"),
        ("v_fmamk_f32 v0, v2, 0x1234, v4", "v256", "v514 v772"),
        ("v_dual_add_f32 v0, v2, v4 :: v_dual_add_f32 v9, v7, v11", "v256 v265", "v4 v11 v514 v519"),
        ("ds_store_2addr_b32 v0, v2, v4", "", "v2 v512 v772"),
        ("global_load_b64 v[0:1], v[4:5], off", "v[256:257]", "v[516:517]"),
        ("buffer_store_b32 v0, v2, s[0:3], null offen", "", "s[0:3] v256 v514"),
        ("ds_load_b128 v[254:257], v1", "v[510:513]", "v513"),
    ],
)
def test_each_operand_takes_its_own_high_bits(read, instruction, writes, reads):
    src0, src1, src2, result = 2, 0, 3, 1
    (code,) = read(f"s_set_vgpr_msb {src0 | src1 << 2 | src2 << 4 | result << 6}\n{instruction}", "gfx1250")
    assert last_use(code) == (writes, reads)


@pytest.mark.parametrize(
    ("between", "result"),
    [
        ("s_cbranch_scc0 on\ns_nop 0\non:", "v256"),
        ("s_set_vgpr_msb 0x4000", "v0"),
        ("s_setreg_imm32_b32 hwreg(HW_REG_WAVE_MODE, 0, 4), 0x2001", "v512"),
        ("s_setreg_b32 hwreg(HW_REG_WAVE_MODE, 0, 4), s0", "v256"),
        ("s_swap_pc_i64 s[30:31], s[4:5]", "v0"),
        ("s_cbranch_scc0 on\ns_set_vgpr_msb 0x44\non:", "v256"),
    ],
)
def test_high_bits_follow_control_flow(read, between, result):
    (code,) = read(f"s_set_vgpr_msb 0x40\n{between}\nv_mov_b32 v0, 1", "gfx1250")
    assert (last_use(code)[0], code.gaps) == (result, [])


@pytest.mark.parametrize(
    "before", ["s_cbranch_scc0 on\ns_set_vgpr_msb 0x40\non:", "s_setreg_b32 hwreg(1), s0"]
)
def test_high_bits_that_are_not_known_are_a_gap(read, before):
    (code,) = read(f"{before}\nv_mov_b32 v0, 1", "gfx1250")
    assert (last_use(code)[0], len(code.gaps)) == ("", 1)


def test_a_tuple_reaches_across_v255(read):
    source = "ds_load_b128 v[254:257], v2\ns_set_vgpr_msb 1\nv_mov_b32 v9, v1\ns_endpgm"
    (code,) = read(source, "gfx1250")
    assert (faults(code), code.gaps) == ([("error", "wait-dscnt")], [])


def test_each_function_starts_with_no_high_bits(read):
    source = function("a", "s_set_vgpr_msb 0x40\ns_endpgm") + function("b", "v_mov_b32 v0, 1")
    assert last_use(read(source, "gfx1250")[1]) == ("v0", "")


@pytest.mark.parametrize(
    ("gpu", "source", "writes", "reads"),
    [
        ("gfx1030", "s_mov_b32 m0, 3\nv_movrels_b32 v0, v10", "v0", "v13"),
        ("gfx1030", "s_movk_i32 s0, 2\ns_add_i32 m0, s0, 1\nv_movreld_b32 v0, v10", "v3", "v10"),
        ("gfx1030", "s_mov_b32 m0, 0x20001\nv_movrelsd_2_b32 v0, v10", "v2", "v11"),
        ("gfx1030", "s_mov_b32 m0, 4\ns_movreld_b64 s[0:1], s[10:11]", "s[4:5]", "s[10:11]"),
        ("gfx900", "s_set_gpr_idx_on 2, gpr_idx(SRC1,DST)\nv_add_f32 v0, v10, v20", "v2", "v10 v22"),
        ("gfx900", "s_set_gpr_idx_on 2, gpr_idx(SRC0)\ns_set_gpr_idx_idx 5\nv_mov_b32 v0, v10", "v0", "v15"),
        ("gfx900", "s_set_gpr_idx_on 2, gpr_idx(SRC0)\ns_set_gpr_idx_off\nv_mov_b32 v0, v10", "v0", "v10"),
    ],
)
def test_a_known_index_gives_the_true_registers(read, gpu, source, writes, reads):
    assert last_use(read(source, gpu)[0]) == (writes, reads)


@pytest.mark.parametrize(("loaded", "severities"), [("v9", []), ("v10", ["error"]), ("v11", ["warning"])])
def test_an_unknown_index_may_reach_any_register_from_its_base_up(read, loaded, severities):
    source = f"global_load_dword {loaded}, v[2:3], off\ns_mov_b32 m0, s0\nv_movrels_b32 v0, v10\ns_endpgm"
    (code,) = read(source, "gfx1030")
    assert (faults(code), code.gaps) == ([(each, "wait-vmcnt") for each in severities], [])


@pytest.mark.parametrize(
    ("setting", "is_safe"), [("0, 0", True), ("2, 0", True), ("2, 1", False), ("s0, 0", False)]
)
def test_a_wait_cannot_count_on_an_access_that_may_be_skipped(read, setting, is_safe):
    source = f"""
        global_load_dword v0, v[2:3], off
        s_setvskip {setting}
        global_load_dword v1, v[2:3], off
        s_setvskip 0, 0
        s_waitcnt vmcnt(1)
        v_mov_b32 v4, v0
        s_endpgm
    """
    (code,) = read(source)
    assert (faults(code), code.gaps) == ([] if is_safe else [("error", "wait-vmcnt")], [])
