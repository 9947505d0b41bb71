"""The examples that docs/manuals.md names. The page, not this file, has the GPUs, numbers and verdicts."""

from typing import NamedTuple

import hazard_cases as cases
from hazard_cases import ACC_READ, ACC_WRITE, CMPX, DOT, DPP, LANE, MOVE, SET_MODE, STORE_A0


class Pairs(NamedTuple):
    """Each first goes with each second. Where the page has several numbers, there is a first for each."""

    firsts: list[str] | str
    seconds: list[str] | str
    filler: str = "s_nop 0"
    features: str = "-xnack"


class Twins(NamedTuple):
    """For what no instruction in between can mend."""

    faulty: str
    correct: str
    features: str = "-xnack"


GET_MODE = "s_getreg_b32 s1, hwreg(1, 0, 4)"
SET_M0 = "s_mov_b32 m0, s0"
COMPARE = "v_cmp_eq_u32 vcc, v0, v1"
READS_V1 = "v_add_f32 v2, v1, v1"
HIGH_FP8 = f"{cases.LOW_FP8} op_sel:[0,0,1]"
WIDE_STORES = [
    "buffer_store_dwordx3 v[4:6], off, s[0:3], 0",
    "global_store_dwordx4 v[0:1], v[4:7], off",
    "flat_atomic_cmpswap_x2 v[0:1], v[4:7]",
]
GWS = "ds_gws_init v0 gds"

# Each MFMA here writes from a0 on, and reads C from a32 on.
F32 = [cases.TWO_PASS, cases.EIGHT_PASS, cases.SIXTEEN_PASS]
XDL = ["v_mfma_f32_4x4x4_16b_f16 a[0:3], v[0:1], v[2:3], a[32:35]", cases.XDL4, cases.XDL8, cases.XDL16]
F64 = ["v_mfma_f64_4x4x4f64 a[0:1], v[0:1], v[2:3], a[32:33]", cases.DGEMM16]
AS_FACTOR = "v_mfma_f32_4x4x1f32 a[64:67], a1, v1, a[64:67]"
AS_F64_C = "v_mfma_f64_4x4x4f64 a[64:65], v[0:1], v[2:3], a[0:1]"
OVER_C = "v_accvgpr_write_b32 a33, v4"

WMMAS = [cases.WMMA8, cases.WMMA16, cases.SWMMAC8, cases.SWMMAC16]
PARAM = "lds_param_load v1, attr0.x wait_vdst:{}"
GET = "s_getreg_b32 s0, hwreg({})"
DUAL = "v_dual_mov_b32 v{}, v4 :: v_dual_mov_b32 v2, v1"
DUAL_F64 = "v_dual_add_f64 v[2:3], v[4:5], v[8:9] :: v_dual_mov_b32 v7, v{}"
ORDERED = "ds_ordered_count v{}, v0 gds | s_waitcnt lgkmcnt(0) | s_nop 0"
CONVERT = "v_cvt_scale_pk8_f16_fp4 v[0:3], v{}, v6"
LOAD_12 = "global_load_b32 v1, v0, s[4:5]"

EXAMPLES = {
    "setreg-getreg": Pairs(SET_MODE, GET_MODE),
    "setreg-setreg": Pairs(SET_MODE, SET_MODE),
    "vskip-getreg": Pairs("s_setvskip s0, 0", GET_MODE),
    "vskip-vector": Pairs("s_setreg_b32 hwreg(1, 28, 1), s0", [MOVE, "ds_write_b32 v0, v1"]),
    "rfe": Pairs("s_setreg_b32 hwreg(3, 0, 4), s0", ["s_rfe_b64 s[2:3]", "s_rfe_restore_b64 s[2:3], s4"]),
    "zero-flag": Pairs("v_cmpx_eq_u32 vcc, v0, v1", ["v_mov_b32 v0, src_vccz", "v_mov_b32 v0, src_execz"]),
    "lane-select": Pairs(LANE, ["v_readlane_b32 s5, v1, s4", "v_writelane_b32 v1, 0, s4"]),
    "div-fmas": Pairs([COMPARE, "v_div_scale_f32 v0, vcc, v1, v1, v2"], "v_div_fmas_f32 v0, v1, v2, v3"),
    "sgpr-vmem": Pairs(LANE, cases.BUFFER_LOAD),
    "dpp-vgpr": Pairs("v_mov_b32 v1, v0", DPP),
    "dpp-exec": Pairs(CMPX, DPP),
    "wide-store": Pairs(WIDE_STORES, "v_mov_b32 v6, 0"),
    "offset-store": Pairs("buffer_store_dwordx4 v[4:7], off, s[0:3], s4", "v_mov_b32 v6, 0"),
    "m0": Pairs(
        SET_M0, ["s_sendmsg sendmsg(MSG_INTERRUPT)", "s_movrels_b32 s1, s2", "ds_read_addtid_b32 v0"]
    ),
    "m0-graphics": Pairs(
        SET_M0,
        [
            "ds_write_b32 v0, v1 gds",
            "s_ttracedata",
            "v_interp_p1_f32 v0, v1, attr0.x",
            "v_mov_b32 v0, lds_direct",
        ],
    ),
    "m0-gws": Pairs(SET_M0, GWS),
    "m0-store": Pairs(SET_M0, cases.STORE_FROM_LDS),
    "m0-load": Pairs(SET_M0, ["global_load_lds_dword v[0:1], off", "scratch_load_lds_dword v0, off"]),
    "icache": Pairs("s_icache_inv", [MOVE, "s_mov_b32 s0, 0"]),
    "scalar-run": Pairs(cases.SCALAR_LOAD, "s_load_dword s0, s[2:3], 0", features="+xnack"),
    "scalar-atomic": Pairs(cases.SCALAR_ATOMIC, [cases.SCALAR_LOAD, cases.SCALAR_ATOMIC], features="+xnack"),
    "own-address": Twins("s_load_dwordx2 s[0:1], s[0:1], 0", "s_load_dword s0, s[0:1], 0", "+xnack"),
    "sgpr-valu": Pairs(CMPX, ["v_mov_b32 v1, s8", "v_mov_b32 v1, exec_lo"]),
    "carry-in": Pairs(COMPARE, "v_addc_co_u32 v1, vcc, v2, v3, vcc"),
    "lane-exec": Pairs(CMPX, [LANE, "v_readlane_b32 s5, v1, 0", "v_writelane_b32 v1, s0, 0"]),
    "readlane": Pairs("v_mov_b32 v1, 0", "v_readlane_b32 s5, v1, 0"),
    "partial-write": Pairs([cases.HIGH_HALF, "v_mov_b32_sdwa v1, v0 dst_sel:WORD_1"], READS_V1),
    "trans": Pairs(["v_rcp_f32 v1, v0", "v_exp_legacy_f32 v1, v0", "v_sqrt_f64 v[0:1], v[2:3]"], READS_V1),
    "high-low": Pairs(HIGH_FP8, cases.LOW_FP8),
    "low-high": Pairs([cases.LOW_FP8, "v_cvt_sr_bf8_f32 v0, v1, v2"], HIGH_FP8),
    "cmpx-swap": Pairs(CMPX, cases.SWAP),
    "valu-swap": Pairs(["v_mov_b32 v0, 0", "v_mov_b32 v1, 0"], cases.SWAP),
    "mai-input": Pairs(
        ["v_mov_b32 v0, 1", "v_accvgpr_read_b32 v0, a9"], [F32[0], "v_accvgpr_write_b32 a0, v0"]
    ),
    "mai-exec": Pairs(CMPX, [F32[0], ACC_WRITE]),
    "mai-other": Pairs(cases.EIGHT_PASS, "v_mfma_f32_32x32x2f32 a[0:15], v0, v1, a[0:15]"),
    "mai-overlap": Pairs(F32, cases.OVERLAPS),
    "mai-factor": Pairs(F32, AS_FACTOR),
    "mai-source": Pairs(F32[1:], OVER_C),
    "acc-as-c": Pairs(OVER_C, F32[0]),
    "acc-as-a": Pairs("v_accvgpr_write_b32 a1, v4", [AS_FACTOR, "v_accvgpr_read_b32 v4, a1"]),
    "mfma-input": Pairs("v_mov_b32 v0, 1", F32[0]),
    "mfma-exec": Pairs(CMPX, F32[0]),
    "dot": Pairs(
        DOT,
        [
            "v_dot4_i32_i8 v5, v4, v1, v2",
            "v_mov_b32 v5, v4",
            "v_mov_b32 v4, 0",
            cases.STORE_V4,
            "v_mfma_f32_4x4x1f32 a[0:3], v4, v1, a[32:35]",
        ],
    ),
    "f32-overlap": Pairs(F32, cases.OVERLAPS),
    "f32-to-f64": Pairs(F32, AS_F64_C),
    "f32-to-xdl": Pairs(F32, cases.XDL_OVERLAPS),
    "f32-factor": Pairs(F32, AS_FACTOR),
    "f32-read": Pairs(F32, ACC_READ),
    "f32-write": Pairs(F32, ACC_WRITE),
    "f32-source": Pairs(F32, OVER_C),
    "short-chain": Pairs(XDL[0], "v_mfma_f32_4x4x4_16b_f16 a[0:3], v[0:1], v[2:3], a[0:3]"),
    "xdl-to-xdl": Pairs(XDL, cases.XDL_OVERLAPS),
    "xdl-overlap": Pairs(XDL, [cases.OVERLAPS, AS_F64_C]),
    "xdl-factor": Pairs(XDL, AS_FACTOR),
    "xdl-read": Pairs(XDL, [ACC_READ, STORE_A0]),
    "xdl-write": Pairs(XDL, ACC_WRITE),
    "xdl-source": Pairs(XDL, OVER_C),
    "mixed": Pairs(cases.XDL4, "v_mfma_f32_4x4x4_16b_f16 a[0:3], v[0:1], v[2:3], a[0:3]"),
    "f64-chain": Pairs(F64[0], cases.DGEMM4),
    "f64-overlap": Pairs(
        ["v_mfma_f64_4x4x4f64 a[2:3], v[0:1], v[2:3], a[32:33]", F64[1]],
        "v_mfma_f64_16x16x4f64 a[64:71], v[0:1], v[2:3], a[2:9]",
    ),
    "f64-factor": Pairs(F64, AS_FACTOR),
    "f64-read": Pairs(F64, ACC_READ),
    "f64-write": Pairs(F64, ACC_WRITE),
    "f64-store": Pairs(F64, STORE_A0),
    "cmpx-permlane": Pairs("v_cmpx_eq_u32 v0, v1", cases.PERMLANE, MOVE),
    "wmma-11": Pairs(
        "v_wmma_f32_16x16x16_f16 v[0:7], v[8:15], v[16:23], v[0:7]",
        "v_wmma_f32_16x16x16_f16 v[24:31], v[16:23], v[0:7], v[24:31]",
        "v_nop",
    ),
    "wmma-12": Pairs(
        "v_wmma_f32_16x16x16_f16 v[0:7], v[8:11], v[16:19], v[0:7]",
        [
            "v_wmma_f32_16x16x16_f16 v[24:31], v[0:3], v[16:19], v[24:31]",
            "v_swmmac_f32_16x16x32_f16 v[24:31], v[8:11], v[16:23], v0",
        ],
        "v_nop",
    ),
    "param-valu": Twins(f"v_mov_b32 v0, v1 | {PARAM.format(1)}", f"v_mov_b32 v0, v1 | {PARAM.format(0)}"),
    "param-memory": Pairs("ds_store_b32 v0, v1", PARAM.format(0) + " wait_vm_vsrc:1", MOVE),
    "param-result": Pairs(PARAM.format(0), READS_V1, "s_waitcnt expcnt(0)"),
    "gws-wait": Pairs(GWS, MOVE, "s_waitcnt lgkmcnt(0)"),
    "gws-end": Pairs(f"{GWS} | s_waitcnt lgkmcnt(0)", "s_endpgm"),
    "ordered-count": Twins(ORDERED.format(0), ORDERED.format(1)),
    "dual": Twins(DUAL.format(1), DUAL.format(3)),
    "dual-f64": Twins(DUAL_F64.format(3), DUAL_F64.format(11)),
    "salu-rewrite": Pairs("v_mov_b32 v0, s1 | s_mov_b32 s0, 1", "v_mov_b32 v2, s0", "s_wait_alu 0xfffe"),
    "valu-rewrite": Pairs(f"v_mov_b32 v0, s5 | {LANE}", "v_mov_b32 v2, s4", "s_wait_alu 0xf1ff"),
    "vcc-rewrite": Pairs(
        "v_mov_b32 v0, vcc_lo | v_cmp_eq_u32 vcc_lo, v0, v1", "v_mov_b32 v2, vcc_lo", "s_wait_alu 0xfffd"
    ),
    "own-state": Pairs(["s_setprio 1", "s_sethalt 0"], GET.format(4)),
    "getreg-idle": Pairs(MOVE, [GET.format(number) for number in (2, 4, 17, 18, 20, 21)], "s_wait_idle"),
    "xnack-state": Pairs(LOAD_12, [GET.format(33), "s_setreg_b32 hwreg(34), s0"], "s_wait_idle"),
    "mode-msb": Pairs(SET_MODE, "s_set_vgpr_msb 0"),
    "trans-beside": Pairs("v_rcp_f32 v1, v0", [READS_V1, "v_mov_b32 v0, 0"], "v_nop"),
    "wmma-wmma": Pairs(WMMAS, [cases.WMMA_READS, cases.SWMMAC_READS], "v_nop"),
    "wmma-valu": Pairs(WMMAS, ["v_mov_b32 v40, v0", "v_mov_b32 v0, 0", "v_mov_b32 v8, 0"], "v_nop"),
    "conversion": Twins(CONVERT.format(0), CONVERT.format(4)),
    "xcnt-idle": Pairs(
        LOAD_12,
        ["s_sleep 0x8000", "s_monitor_sleep 0x8000", "s_prefetch_inst_pc_rel 0, null, 1"],
        "s_wait_xcnt 0",
        "",
    ),
    "vector-load": Pairs(cases.BUFFER_LOAD, READS_V1, "s_waitcnt vmcnt(0)"),
    "lgkm-load": Pairs(
        ["ds_read_b32 v1, v0", cases.SCALAR_LOAD], "v_add_f32 v2, s4, v1", "s_waitcnt lgkmcnt(0)"
    ),
    "vector-load-12": Pairs(LOAD_12, [READS_V1, "flat_load_b32 v1, v[2:3]"], "s_wait_loadcnt 0"),
    "lds-load-12": Pairs("ds_load_b32 v1, v0", READS_V1, "s_wait_dscnt 0"),
    "scalar-load-12": Pairs("s_load_b32 s4, s[0:1], 0", "s_mov_b32 s5, s4", "s_wait_kmcnt 0"),
    "sample": Pairs(cases.SAMPLE, "v_mov_b32 v2, v0", "s_wait_samplecnt 0"),
    "ray": Pairs(cases.INTERSECT, "v_mov_b32 v2, v4", "s_wait_bvhcnt 0"),
    "export": Pairs(
        "exp mrt0 v0, v0, v0, v0", ["v_mov_b32 v0, 0", "s_mov_b32 exec_lo, 0"], "s_waitcnt expcnt(0)"
    ),
}
