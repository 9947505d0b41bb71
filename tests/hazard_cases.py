"""Every hazard rule at its boundary, in assembly. Lines are joined with ` | `."""

from typing import NamedTuple

from wavefence.checkers.hazards.check import check_hazards
from wavefence.checkers.hazards.search import HazardSearch
from wavefence.checkers.hazards.table import table_for
from wavefence.formats.load import Unit, open_unit
from wavefence.formats.program import ReadOptions


class Case(NamedTuple):
    """`needed` copies of `filler` between `first` and `second` are just enough."""

    rule: str
    gpu: str  # with features after a comma
    first: str
    second: str
    needed: int = 1
    filler: str = "s_nop 0"
    severity: str = "error"

    def text(self, fillers):
        return " | ".join([self.first, *[self.filler] * fillers, self.second])


def source(text):
    return "".join(f"{line}\n" for line in text.split(" | "))


def options(gpu, llvm22=False, llvm23=False):
    name, _, features = gpu.partition(",")
    return ReadOptions(name, features, llvm_version=22 * llvm22 + 23 * llvm23)


def kernel(text, gpu, llvm22=False, llvm23=False):
    program = open_unit(Unit("test.s", source(text + " | s_endpgm").encode()), options(gpu, llvm22, llvm23))
    (function,) = [each for each in program.functions() if not each.is_unreached]
    assert not function.gaps and not program.gaps
    return function


def findings(text, gpu, llvm22=False):
    """The code after s_setvskip is there twice, so one site can have the same finding twice."""
    found = check_hazards(kernel(text, gpu, llvm22))
    return list({(each.site, each.rule): each for each in found}.values())


def broken_rows(function, used_by):
    """Every row that some instruction breaks, by a search at each one with no scoreboard."""
    table = table_for(function, used_by)
    search = HazardSearch(table, [block.sites for block in function.blocks], table.distances)
    broken = set()
    for block in function.blocks:
        for position, site in enumerate(block.sites):
            info = table.info(site.instruction)
            for row in info.consumer_in:
                if row.hazard in broken or not info.units(row.consumer):
                    continue
                if row.hazard.producer is None or search.worst(row, info, block, position):
                    broken.add(row.hazard)
    return broken


def verdicts(text, gpu, llvm22=False):
    return [(each.rule.name.removeprefix("hazard-"), each.severity) for each in findings(text, gpu, llvm22)]


LANE = "v_readfirstlane_b32 s4, v0"
BUFFER_LOAD = "buffer_load_dword v1, off, s[0:3], s4"
DPP = "v_mov_b32_dpp v2, v1 row_shr:1 row_mask:0xf bank_mask:0xf"
CMPX = "v_cmpx_eq_u32_e64 s[8:9], v0, v0"
SET_MODE = "s_setreg_b32 hwreg(1, 0, 4), s0"
MOVE = "v_mov_b32 v90, v91"
STORE_FROM_LDS = "buffer_store_lds_dword s[0:3], s4 lds"
WAVE64 = "gfx1100,+wavefrontsize64"

GCN = [
    Case("sgpr-smem", "gfx600", LANE, "s_load_dword s6, s[4:5], 0", 4),
    Case("sgpr-smem", "gfx600", "s_mov_b32 s3, 0", "s_buffer_load_dword s6, s[0:3], 0", 4),
    Case("sgpr-vmem", "gfx803", LANE, BUFFER_LOAD, 5),
    Case("sgpr-vmem", "gfx900", "v_cmpx_eq_u32 vcc, v0, v1", BUFFER_LOAD, 5, severity="warning"),
    Case("sgpr-vmem", "gfx700", LANE, BUFFER_LOAD, 5, severity="note"),
    Case("lane-select", "gfx900", LANE, "v_readlane_b32 s5, v1, s4", 4),
    Case("div-fmas", "gfx700", "v_cmp_eq_u32 vcc, v0, v1", "v_div_fmas_f32 v0, v1, v2, v3", 4),
    Case("vccz-execz", "gfx900", "v_cmp_eq_u32 vcc, v0, v1", "v_mov_b32 v0, src_vccz", 5),
    Case("vccz-execz", "gfx900", CMPX, "v_mov_b32 v0, src_execz", 5),
    Case("dpp-vgpr", "gfx803", "v_mov_b32 v1, v0", DPP, 2),
    Case("dpp-vgpr", "gfx803", "v_mov_b32 v2, v0", DPP, 2, severity="note"),
    Case("dpp-vgpr", "gfx942", "v_mov_b32 v3, v0", "v_add_f32_dpp v2, v1, v3 row_shr:1", 2, severity="note"),
    Case("dpp-exec", "gfx900", CMPX, DPP, 5),
    Case("interp-readlane", "gfx600", "v_interp_p1_f32 v0, v1, attr0.x", LANE),
    Case("setreg-getreg", "gfx900", SET_MODE, "s_getreg_b32 s1, hwreg(1, 0, 4)", 2),
    Case("setreg-getreg", "gfx900", "s_setvskip s0, 0", "s_getreg_b32 s1, hwreg(1, 0, 4)", 2),
    Case("setreg-setreg", "gfx700", SET_MODE, SET_MODE, 1),
    Case("setreg-setreg", "gfx803", SET_MODE, SET_MODE, 2),
    Case("setreg-rfe", "gfx803", "s_setreg_b32 hwreg(3, 0, 4), s0", "s_rfe_b64 s[2:3]"),
    Case("setreg-rfe", "gfx900", "s_setreg_b32 hwreg(3, 0, 4), s0", "s_rfe_restore_b64 s[2:3], s4"),
    Case("icache-inv", "gfx900", "s_icache_inv", MOVE, 16, severity="warning"),
    Case("icache-inv", "gfx942", "s_icache_inv | s_nop 15", "s_mov_b32 s0, 0", 15, severity="warning"),
    Case("setreg-vskip", "gfx900", "s_setreg_b32 hwreg(1, 28, 1), s0", MOVE, 2, severity="warning"),
    Case("m0", "gfx803", "s_mov_b32 m0, s0", "s_sendmsg sendmsg(MSG_INTERRUPT)"),
    Case("m0", "gfx803", "s_mov_b32 m0, s0", "ds_write_b32 v0, v1 gds"),
    Case("m0", "gfx900", "s_mov_b32 m0, s0", "s_movrels_b32 s1, s2"),
    Case("m0", "gfx900", "s_mov_b32 m0, s0", "ds_read_addtid_b32 v0"),
    Case("m0", "gfx900", "s_mov_b32 m0, s0", "v_interp_p1_f32 v0, v1, attr0.x"),
    Case("m0-lds-dma", "gfx942", "s_mov_b32 m0, s0", "global_load_lds_dword v[0:1], off", severity="warning"),
    Case("m0-lds-dma", "gfx900", "s_mov_b32 m0, s0", STORE_FROM_LDS, severity="warning"),
    Case("wide-store", "gfx700", "flat_store_dwordx3 v[0:1], v[4:6]", "v_mov_b32 v6, 0", 1),
    Case("wide-store", "gfx900", "global_store_dwordx4 v[0:1], v[4:7], off", "v_mov_b32 v6, 0", 1),
    Case("wide-store", "gfx942", "buffer_store_dwordx4 v[4:7], off, s[0:3], 0", "v_mov_b32 v6, 0", 2),
    Case("wide-store", "gfx950", "buffer_store_dwordx4 v[4:7], off, s[0:3], s4", "v_mov_b32 v6, 0", 1),
]

SCALAR_LOAD = "s_load_dword s4, s[0:1], 0"
GLOBAL_LOAD = "global_load_dword v4, v[0:1], off"
SCALAR_ATOMIC = "s_atomic_add s6, s[2:3], 0"
REPLAY = [
    Case("replay-smem", "gfx900,+xnack", SCALAR_ATOMIC, SCALAR_LOAD),
    Case("replay-smem", "gfx942", "s_store_dword s7, s[0:1], 0", SCALAR_ATOMIC, severity="warning"),
    Case("replay-vmem", "gfx942,+xnack", GLOBAL_LOAD, "global_load_short_d16 v0, v[2:3], off"),
    Case("replay-smem", "gfx900,+xnack", SCALAR_LOAD, "s_store_dword s6, s[2:3], 0", severity="warning"),
    Case(
        "replay-vmem",
        "gfx90a,+xnack",
        "global_load_dword v0, v[0:1], off",
        "global_store_dword v[2:3], v5, off",
    ),
    Case("replay-smem", "gfx900,+xnack", SCALAR_LOAD, "s_load_dword s0, s[2:3], 0"),
    Case("replay-smem", "gfx1010", SCALAR_LOAD, "s_load_dword s0, s[2:3], 0", severity="warning"),
    Case("replay-vmem", "gfx90a,+xnack", GLOBAL_LOAD, "global_load_dword v0, v[2:3], off"),
    Case(
        "replay-vmem", "gfx90a,+xnack", GLOBAL_LOAD, "global_store_dword v[2:3], v5, off", severity="warning"
    ),
]

TWO_PASS = "v_mfma_f32_4x4x1f32 a[0:3], v0, v1, a[32:35]"
EIGHT_PASS = "v_mfma_f32_16x16x1f32 a[0:15], v0, v1, a[32:47]"
SIXTEEN_PASS = "v_mfma_f32_32x32x2f32 a[0:15], v0, v1, a[32:47]"
OVERLAPS = "v_mfma_f32_4x4x1f32 a[64:67], v0, v1, a[2:5]"
ACC_READ = "v_accvgpr_read_b32 v4, a0"
ACC_WRITE = "v_accvgpr_write_b32 a0, v4"
STORE_V4 = "global_store_dword v[8:9], v4, off"
GFX908 = [
    Case("mai-input", "gfx908", "v_mov_b32 v0, 1", TWO_PASS, 2),
    Case("mai-input", "gfx908", CMPX, ACC_WRITE, 4),
    Case("mai-overlap", "gfx908", TWO_PASS, OVERLAPS, 2),
    Case("mai-overlap", "gfx908", TWO_PASS, "v_mfma_f32_4x4x1f32 a[8:11], a0, v1, a[8:11]", 4),
    Case(
        "mai-overlap",
        "gfx908",
        EIGHT_PASS,
        "v_mfma_f32_32x32x2f32 a[0:15], v0, v1, a[0:15]",
        2,
        severity="note",
    ),
    Case("mai-result-read", "gfx908", TWO_PASS, ACC_READ, 4),
    Case("mai-result-read", "gfx908", EIGHT_PASS, ACC_READ, 10),
    Case("mai-result-read", "gfx908", SIXTEEN_PASS, ACC_READ, 18),
    Case("mai-result-write", "gfx908", TWO_PASS, ACC_WRITE, 1),
    Case("mai-result-write", "gfx908", EIGHT_PASS, ACC_WRITE, 7),
    Case("mai-result-write", "gfx908", SIXTEEN_PASS, ACC_WRITE, 15),
    Case("mai-source-write", "gfx908", EIGHT_PASS, "v_accvgpr_write_b32 a33, v4", 5),
    Case("mai-source-write", "gfx908", SIXTEEN_PASS, "v_accvgpr_write_b32 a33, v4", 13),
    Case("accvgpr-write", "gfx908", "v_accvgpr_write_b32 a33, v4", TWO_PASS, 1),
    Case("accvgpr-write", "gfx908", ACC_WRITE, "v_mfma_f32_4x4x1f32 a[8:11], a0, v1, a[8:11]", 3),
    Case("accvgpr-write", "gfx908", ACC_WRITE, ACC_READ, 3),
    Case("accvgpr-write", "gfx908", ACC_WRITE, ACC_WRITE, 3, severity="note"),
    Case("accvgpr-memory", "gfx908", ACC_READ, STORE_V4, 2),
    Case("accvgpr-between", "gfx908", "v_mov_b32 v4, 0 | v_accvgpr_read_b32 v5, a0", STORE_V4),
]

XDL4 = "v_mfma_f32_16x16x16_f16 a[0:3], v[0:1], v[2:3], a[32:35]"
XDL8 = "v_mfma_f32_32x32x8_f16 a[0:15], v[0:1], v[2:3], a[32:47]"
XDL16 = "v_mfma_f32_32x32x4_2b_f16 a[0:31], v[0:1], v[2:3], a[32:63]"
XDL_OVERLAPS = "v_mfma_f32_16x16x16_f16 a[64:67], v[0:1], v[2:3], a[2:5]"
SGEMM8 = "v_mfma_f32_16x16x4_f32 a[0:3], v0, v1, a[32:35]"
DGEMM4 = "v_mfma_f64_4x4x4f64 a[0:1], v[0:1], v[2:3], a[0:1]"
DGEMM16 = "v_mfma_f64_16x16x4f64 a[0:7], v[0:1], v[2:3], a[32:39]"
FP8 = "v_mfma_f32_16x16x128_f8f6f4 a[0:3], v[8:15], v[16:23], a[32:35]"
FP4 = "v_mfma_f32_16x16x128_f8f6f4 a[0:3], v[8:11], v[16:19], a[32:35] cbsz:4 blgp:4"
STORE_A0 = "global_store_dword v[8:9], a0, off"
DOT = "v_dot4_i32_i8 v4, v0, v1, v2"
GFX90A = [
    Case("mfma-input", "gfx90a", "v_mov_b32 v0, 1", TWO_PASS, 2),
    Case("mfma-exec", "gfx90a", CMPX, TWO_PASS, 4),
    Case("mfma-accumulator", "gfx90a", EIGHT_PASS, OVERLAPS, 8),
    Case("mfma-accumulator", "gfx90a", EIGHT_PASS, DGEMM4, 9),
    Case("mfma-accumulator", "gfx90a", DGEMM4, DGEMM4, 4),
    Case("mfma-accumulator", "gfx90a", DGEMM16, DGEMM4, 9),
    Case("mfma-accumulator", "gfx942", XDL8, XDL_OVERLAPS, 9),
    Case("mfma-accumulator", "gfx942", SGEMM8, DGEMM4, 8),
    Case("mfma-accumulator", "gfx942", TWO_PASS, "v_mfma_f32_4x4x1f32 a[0:3], v0, v1, a[0:3]", 2),
    Case("mfma-accumulator", "gfx942", SGEMM8, XDL_OVERLAPS, 8),
    Case("mfma-accumulator", "gfx950", XDL16, XDL_OVERLAPS, 18),
    Case("mfma-accumulator", "gfx950", DGEMM16, DGEMM4, 17),
    Case(
        "mfma-mixed-accumulator",
        "gfx942",
        XDL4,
        "v_mfma_f32_16x16x16_bf16 a[0:3], v[0:1], v[2:3], a[0:3]",
        5,
        severity="note",
    ),
    Case("mfma-factor", "gfx90a", SIXTEEN_PASS, "v_mfma_f32_4x4x1f32 a[64:67], a1, v1, a[64:67]", 19),
    Case("mfma-factor", "gfx950", XDL16, "v_mfma_f32_4x4x1f32 a[64:67], v1, a1, a[64:67]", 20),
    Case("mfma-read", "gfx90a", TWO_PASS, ACC_READ, 5),
    Case("mfma-read", "gfx90a", DGEMM4, ACC_READ, 6),
    Case("mfma-read", "gfx90a", DGEMM4, STORE_A0, 9),
    Case("mfma-read", "gfx942", XDL4, STORE_A0, 7),
    Case("mfma-read", "gfx942", SGEMM8, ACC_READ, 10),
    Case("mfma-read", "gfx942", DGEMM16, ACC_READ, 11),
    Case("mfma-read", "gfx942", DGEMM16, STORE_A0, 18),
    Case("mfma-read", "gfx950", XDL4, ACC_READ, 8),
    Case("mfma-read", "gfx950", XDL16, ACC_READ, 20),
    Case("mfma-read", "gfx950", DGEMM16, ACC_READ, 19),
    Case("mfma-read", "gfx950", FP8, ACC_READ, 12),
    Case("mfma-read", "gfx950", FP4, ACC_READ, 8),
    Case("mfma-write", "gfx942", XDL8, ACC_WRITE, 11),
    Case("mfma-write", "gfx950", DGEMM16, ACC_WRITE, 19),
    Case("mfma-write", "gfx942", DGEMM16, ACC_WRITE, 11),
    Case("mfma-write", "gfx942", XDL4, "ds_read_b32 a0, v4", 7, severity="note"),
    Case("mfma-source-write", "gfx90a", SIXTEEN_PASS, "v_accvgpr_write_b32 a33, v4", 15),
    Case("mfma-source-write", "gfx942", XDL4, "v_accvgpr_write_b32 a33, v4", 3),
    Case("dot", "gfx90a", DOT, "v_dot4_i32_i8 v5, v4, v1, v2", 3),
    Case("dot", "gfx90a", DOT, "v_dot4_u32_u8 v5, v0, v1, v4", 3),
    Case("dot", "gfx942", DOT, "v_mov_b32 v4, 0", 3),
    Case("dot", "gfx942", DOT, "v_mfma_f32_16x16x4_f32 a[0:3], v4, v1, a[32:35]", 3),
    Case("dgemm-fma64", "gfx90a", DGEMM4, "v_fma_f64 v[8:9], v[8:9], v[8:9], v[8:9]", 2),
    Case("dgemm-between", "gfx90a", f"v_mov_b32 v4, 0 | {DGEMM4}", STORE_V4),
]

SWAP = "v_permlane32_swap_b32 v0, v1"
HIGH_HALF = "v_add_i16 v1, v0, v0 op_sel:[0,0,1]"
LOW_FP8 = "v_cvt_pk_fp8_f32 v0, v1, v2"
GFX940 = [
    Case("trans-forwarding", "gfx942", "v_rcp_f32 v1, v0", "v_add_f32 v2, v1, v1"),
    Case(
        "partial-write",
        "gfx942",
        "v_mov_b32_sdwa v1, v0 dst_sel:WORD_1 dst_unused:UNUSED_PAD",
        "v_add_f32 v2, v1, v1",
    ),
    Case("partial-write", "gfx942", HIGH_HALF, "v_add_f32 v2, v1, v1"),
    Case(
        "partial-write", "gfx942", "v_fma_mixhi_f16 v1, v0, v0, v0 op_sel_hi:[1,0,0]", "v_add_f32 v2, v1, v1"
    ),
    Case("partial-write", "gfx950", HIGH_HALF, "v_add_i16 v1, v0, v0"),
    Case("partial-write", "gfx950", HIGH_HALF, "v_mov_b32 v1, v0", severity="note"),
    Case("conversion-halves", "gfx942", LOW_FP8, f"{LOW_FP8} op_sel:[0,0,1]", severity="note"),
    Case("partial-write", "gfx942", f"{LOW_FP8} op_sel:[0,0,1]", LOW_FP8),
    Case("sgpr-valu", "gfx942", LANE, "v_mov_b32 v1, s4", 2),
    Case(
        "sgpr-valu", "gfx942", "v_cmp_eq_u32 vcc, v0, v1", "v_cndmask_b32 v1, v2, v3, vcc", 2, severity="note"
    ),
    Case("readlane-vgpr", "gfx942", "v_mov_b32 v0, 0", LANE),
    Case("lane-exec", "gfx942", CMPX, "v_writelane_b32 v1, s0, 0", 4),
    Case("lane-exec", "gfx942", f"{CMPX} | s_mov_b64 exec, -1", LANE, 3, severity="note"),
    Case("lane-exec", "gfx942", f"{CMPX} | s_mov_b32 exec_lo, -1", LANE, 3),
    Case("permlane-swap", "gfx950", "v_mov_b32 v1, 0", SWAP, 2),
    Case("permlane-swap", "gfx950", CMPX, SWAP, 4),
    Case("shift64", "gfx90a", "s_nop 0", "v_lshlrev_b64 v[0:1], v7, v[2:3]", 1, "v_mov_b32 v8, 0", "warning"),
    Case("shift64", "gfx950", "s_nop 0", "v_ashrrev_i64 v[0:1], v7, v[0:1]", 1, "v_mov_b32 v8, 0", "warning"),
    Case("partial-write", "gfx942", "v_fma_mixhi_f16 v1, v0, v0, v0", "v_mov_b32 v2, v1", severity="note"),
    Case("partial-write", "gfx942", "v_fma_mixlo_f16 v1, v0, v0, v0", "v_mov_b32 v2, v1", severity="note"),
]

PERMLANE = "v_permlane16_b32 v0, v1, s0, s1"
BRANCH = "s_cbranch_scc1 .L | .L:"
NSA = "image_sample_d v0, [v1, v3, v5, v7, v9, v11], s[0:7], s[8:11] dmask:1 dim:SQ_RSRC_IMG_2D"
GLOBAL_STORE = "global_store_dword v1, v0, s[4:5]"
NO_STORES = "s_waitcnt_vscnt null, 0"
GFX10 = [
    Case("vmem-scalar-write", "gfx1010", BUFFER_LOAD, "s_mov_b32 s4, 0", 1, "s_waitcnt_depctr 0xffe3"),
    Case("vmem-scalar-write", "gfx1010", "ds_write_b32 v0, v1", "s_mov_b32 exec_lo, 0", 1, "v_nop"),
    Case("vmem-scalar-write", "gfx1010", GLOBAL_STORE, "s_mov_b32 s4, 0", 1, NO_STORES),
    Case("vcmpx-permlane", "gfx1010", "v_cmpx_eq_u32 v0, v1", PERMLANE, 1, MOVE),
    Case("vcmpx-permlane", "gfx1200", "v_cmpx_eq_u32_e64 v0, v1", PERMLANE, 1, MOVE),
    Case("vcmpx-permlane", "gfx1030", "v_cmpx_eq_u32 v0, v1", PERMLANE, 1, MOVE),
    Case("vcmpx-permlane", "gfx1030", "v_cmpx_eq_u32 v0, v1 | s_mov_b32 s9, 0", PERMLANE, 1, MOVE, "note"),
    Case("setreg-setreg", "gfx1030", SET_MODE, SET_MODE, severity="note"),
    Case("smem-valu-write", "gfx1010", "s_load_dword s0, s[4:5], 0", LANE, 1, "s_mov_b32 null, 0"),
    Case(
        "exec-read-vcmpx",
        "gfx1010",
        "s_mov_b32 s0, exec_lo",
        "v_cmpx_eq_u32 v0, v1",
        1,
        "s_waitcnt_depctr 0xfffe",
    ),
    Case("lds-branch-vmem", "gfx1010", f"ds_read_b32 v2, v3 | {BRANCH}", GLOBAL_LOAD, 1, NO_STORES),
    Case("lds-branch-vmem", "gfx1010", f"{GLOBAL_LOAD} | {BRANCH}", "ds_read_b32 v2, v3", 1, NO_STORES),
    Case("nsa-buffer", "gfx1010", NSA, "buffer_load_dword v20, off, s[0:3], 0 offset:4"),
    Case("writelane-nsa", "gfx1010", "v_writelane_b32 v20, s0, 0", NSA, severity="note"),
    Case("atomic-denorm-mode", "gfx1030", "global_atomic_fmax v[0:1], v2, off", "s_denorm_mode 0", 3),
]

NO_VALU = "s_waitcnt_depctr 0x0fff"
PARAM = "lds_param_load v1, attr0.x wait_vdst:3"
PARAM12 = "ds_param_load v1, attr0.x wait_vm_vsrc:1"
SAMPLE = "image_sample v0, v1, s[0:7], s[8:11] dmask:1 dim:SQ_RSRC_IMG_1D"
INTERSECT = "image_bvh_intersect_ray v[4:7], [v1, v10, v[11:13], v[14:16], v[17:19]], s[4:7]"
SELECT = "v_cndmask_b32_e64 v0, v1, v2, s[4:5]"
SPLIT_WRITES = "v_mov_b32 v0, 0 | s_mov_b64 exec, -1 | v_mov_b32 v1, 0"
EXPORT = "exp mrt0 v0, v0, v0, v0 done"
BOTH_EVEN = "v_dual_add_f32 v10, v2, v5 :: v_dual_add_f32 v11, v4, v6"
GFX11 = [
    Case("dual-issue-parity", "gfx1150", DPP, BOTH_EVEN, 4, MOVE, "warning"),
    Case("dual-issue-parity", "gfx1100", "v_mov_b32 v4, 0", BOTH_EVEN, 1, NO_VALU, "note"),
    Case("lds-direct-valu", "gfx1100", "v_mov_b32 v0, v1", PARAM, 3, MOVE),
    Case("lds-direct-valu", "gfx1100", "v_rcp_f32 v0, v1", PARAM, 15, MOVE),
    Case("lds-direct-vmem", "gfx1100", "ds_write_b32 v0, v1", PARAM, 1, "s_waitcnt_depctr 0xffe3"),
    Case(
        "lds-direct-vmem",
        "gfx1200",
        "ds_store_b32 v0, v1",
        PARAM12,
        1,
        MOVE,
    ),
    Case("lds-direct-vmem", "gfx1200", "global_load_b32 v1, v0, s[4:5]", PARAM12, 1, "s_wait_loadcnt 0"),
    Case("lds-direct-vmem", "gfx1200", "global_store_b32 v1, v0, s[4:5]", PARAM12, 1, "s_wait_storecnt 0"),
    Case("lds-direct-vmem", "gfx1200", SAMPLE, PARAM12, 1, "s_wait_samplecnt 0"),
    Case("lds-direct-vmem", "gfx1200", INTERSECT, PARAM12, 1, "s_wait_bvhcnt 0"),
    Case("partial-forwarding", WAVE64, SPLIT_WRITES, "v_add_f32 v2, v0, v1", 5, MOVE),
    Case("partial-forwarding", WAVE64, SPLIT_WRITES, "v_add_f32 v2, v0, v1", 1, NO_VALU),
    Case(
        "partial-forwarding",
        WAVE64,
        "v_mov_b32 v0, 0 | s_mov_b64 exec, -1",
        "v_mov_b32 v1, 0 | v_add_f32 v2, v0, v1",
        3,
        MOVE,
    ),
    Case("trans-use", "gfx1100", "v_rcp_f32 v1, v0", "v_add_f32 v2, v1, v1", 6, MOVE),
    Case("trans-use", "gfx1100", "v_rcp_f32 v1, v0", "v_add_f32 v2, v1, v1", 2, "v_rcp_f32 v9, v8"),
    Case("trans-use", "gfx1100", "v_rcp_f32 v1, v0", "v_add_f32 v2, v1, v1", 1, NO_VALU),
    Case(
        "wmma",
        "gfx1100",
        "v_wmma_f32_16x16x16_f16 v[0:7], v[8:15], v[16:23], v[0:7]",
        "v_wmma_f32_16x16x16_f16 v[24:31], v[0:7], v[16:23], v[24:31]",
        1,
        "v_nop",
    ),
    Case(
        "wmma",
        "gfx1200",
        "v_wmma_f32_16x16x16_f16 v[0:7], v[8:11], v[16:19], v[0:7]",
        "v_swmmac_f32_16x16x32_f16 v[24:31], v[8:11], v[16:23], v0",
        1,
        "v_nop",
    ),
    Case(
        "lane-mask-write",
        WAVE64,
        f"{SELECT} | s_mov_b32 s5, 0",
        "s_mov_b32 s0, s5",
        1,
        "s_waitcnt_depctr 0xfffe",
    ),
    Case("lane-mask-write", WAVE64, f"{SELECT} | {LANE}", "v_mov_b32 v3, s4", 1, "s_waitcnt_depctr 0xf1ff"),
    Case(
        "lane-mask-write",
        WAVE64,
        "v_cndmask_b32 v0, v1, v2, vcc | v_cmp_eq_u32 vcc, v1, v2",
        "v_mov_b32 v3, vcc_lo",
        1,
        "s_waitcnt_depctr 0xfffd",
    ),
    Case("gws-end", "gfx1100", "ds_gws_init v0 gds | s_waitcnt lgkmcnt(0)", "s_endpgm", severity="note"),
    Case("state-getreg", "gfx1200", "s_setprio 1", "s_getreg_b32 s0, hwreg(4, 0, 4)"),
    Case("export-priority", "gfx1150", EXPORT, MOVE, 1, "s_setprio 0 | s_nop 1"),
    Case("export-priority", "gfx1150", f"{EXPORT} | s_setprio 0", MOVE, 2),
]

WMMA8 = "v_wmma_f32_16x16x32_f16 v[0:7], v[8:15], v[16:23], v[0:7]"
WMMA16 = "v_wmma_i32_16x16x64_iu8 v[0:7], v[8:15], v[16:23], v[0:7]"
SWMMAC8 = "v_swmmac_f32_16x16x64_f16 v[0:7], v[8:15], v[16:31], v32"
SWMMAC16 = "v_swmmac_i32_16x16x128_iu8 v[0:7], v[8:15], v[16:31], v[32:33]"
WMMA_READS = "v_wmma_f32_16x16x32_f16 v[40:47], v[0:7], v[48:55], v[40:47]"
SWMMAC_READS = "v_swmmac_f32_16x16x64_f16 v[40:47], v[48:55], v[56:71], v0"
ARRIVE = "ds_atomic_async_barrier_arrive_b64 v0"
NO_SOURCES = "s_wait_alu 0xff83"
WMMA_FP8 = "v_wmma_f32_16x16x64_fp8_fp8 v[0:7], v[8:15], v[16:23], v[0:7]"
WMMA_F8 = "v_wmma_f32_16x16x128_f8f6f4 v[0:7], v[8:23], v[24:39], v[0:7]"
WMMA_F4 = (
    "v_wmma_f32_16x16x128_f8f6f4 v[0:7], v[8:15], v[24:31], v[0:7] "
    "matrix_a_fmt:MATRIX_FMT_FP4 matrix_b_fmt:MATRIX_FMT_FP4"
)
WMMA_OTHER_C = "v_wmma_bf16f32_16x16x32_bf16 v[0:3], v[8:15], v[16:23], v[24:31]"
LOOK_UP = "v_perm_pk16_b4_u4 v[0:1], v2, v3, v[4:5]"
TENSOR = "tensor_load_to_lds s[0:3], s[4:11]"
GFX1250 = [
    Case("trans-coexecution", "gfx1250", "v_rcp_f32 v1, v0", "v_exp_f32 v2, v1", 1, "v_nop", "note"),
    Case("trans-coexecution", "gfx1250", "v_rcp_f32 v1, v0", "v_add_f32 v2, v1, v1", 1, "v_nop"),
    Case("trans-coexecution", "gfx1250", "v_rcp_f32 v1, v0", "v_mov_b32 v0, 0", 1, "v_nop"),
    *[
        Case("wmma-coexecution", "gfx1250", first, second, needed, "v_nop")
        for first, needed in [(WMMA8, 5), (WMMA16, 9), (SWMMAC8, 3), (SWMMAC16, 5)]
        for second in (WMMA_READS, SWMMAC_READS)
    ],
    Case("wmma-valu", "gfx1250", WMMA8, "v_mov_b32 v40, v0", 4, "v_nop"),
    Case("wmma-valu", "gfx1250", WMMA16, "v_mov_b32 v0, 0", 8, MOVE),
    Case("wmma-valu", "gfx1250", SWMMAC8, "v_mov_b32 v32, 0", 2, "v_nop"),
    Case("wmma-valu", "gfx1250", SWMMAC16, "v_mov_b32 v8, 0", 4, "v_nop"),
    Case("wmma-valu", "gfx1250", WMMA8, "v_exp_f32 v40, v0", 4, "v_nop"),
    Case("wmma-valu", "gfx1250", WMMA_OTHER_C, "v_mov_b32 v24, 0", 4, "v_nop"),
    Case("wmma-valu", "gfx1250", WMMA_FP8, "v_mov_b32 v40, v0", 4, "v_nop", "note"),
    Case("wmma-valu", "gfx1250", WMMA_F8, "v_mov_b32 v40, v0", 8, "v_nop", "note"),
    *[
        Case(rule, "gfx1251", first, second, slots + more, "v_nop")
        for first, slots in [(WMMA8, 8), (WMMA_F4, 8), (SWMMAC8, 8), (WMMA_F8, 16), (SWMMAC16, 16)]
        for rule, second, more in [
            ("wmma-valu", "v_mov_b32 v40, v0", 0),
            ("wmma-coexecution", WMMA_READS, 1),
            ("wmma-coexecution", SWMMAC_READS, 1),
        ]
    ],
    Case("perm-pk16", "gfx1250", LOOK_UP, "s_mov_b32 s0, 0", 1, "v_nop", "warning"),
    Case("perm-pk16", "gfx1250", LOOK_UP, f"{LOOK_UP} | v_nop", 1, MOVE, "warning"),
    Case("tensor-depth", "gfx1250", " | ".join([TENSOR] * 11), TENSOR, 1, "s_wait_tensorcnt 10", "warning"),
    Case("getreg-idle", "gfx1250", MOVE, "s_getreg_b32 s0, hwreg(2, 0, 4)", 1, "s_wait_alu 0"),
    Case("async-barrier-arrive", "gfx1250", "ds_store_b32 v0, v1", f"{ARRIVE} | {NO_SOURCES}", 1, NO_SOURCES),
    Case("async-barrier-arrive", "gfx1250", ARRIVE, MOVE, 1, NO_SOURCES),
    Case(
        "scratch-base",
        "gfx1250",
        "s_mov_b32 s102, 0",
        "s_mov_b32 s0, src_flat_scratch_base_lo",
        10,
        "s_mov_b32 s1, 0",
    ),
    Case(
        "scratch-base",
        "gfx1250",
        "s_mov_b32 s103, 0",
        "s_mov_b32 s0, src_flat_scratch_base_hi",
        1,
        "s_wait_alu 0xf19e",
    ),
    Case("getreg-idle", "gfx1250", "s_mov_b32 s0, 0", "s_getreg_b32 s0, hwreg(21, 0, 4)", 1, "s_wait_alu 0"),
    Case("xnack-state", "gfx1250", "ds_store_b32 v0, v1", "s_getreg_b32 s0, hwreg(34)", 1, "s_wait_idle"),
    Case("setreg-mode", "gfx1250", MOVE, "s_setreg_b32 hwreg(1, 24, 1), s0", 2, severity="warning"),
    Case("setreg-mode", "gfx1250", f"{MOVE} | s_mov_b32 s1, 0", SET_MODE, 2, "v_nop", "warning"),
    Case("setreg-mode", "gfx1250", MOVE, "s_setreg_b32 hwreg(1, 0, 1), s0", 2, "v_nop"),
    Case("state-getreg", "gfx1250", "s_setprio 1", "s_getreg_b32 s0, hwreg(4, 0, 4)"),
    Case("state-getreg", "gfx1250", "s_sethalt 0", "s_getreg_b32 s0, hwreg(2, 0, 4)"),
    Case("setreg-vgpr-msb", "gfx1250", SET_MODE, "s_set_vgpr_msb 0"),
]

CASES = GCN + REPLAY + GFX908 + GFX90A + GFX940 + GFX10 + GFX11 + GFX1250
