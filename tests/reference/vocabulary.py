"""The instructions that random programs are made of, for each GPU.

In a template, `{v}` is one of a few VGPRs, `{vv}` a pair of them, `{a}` and `{aa}` addresses, `{s}`
and `{ss}` SGPRs, and `{n}` a small count. Few registers make many clashes.
"""

from functools import cache

from wavefence.isa.target import get_target

FAMILIES = {
    "gfx6-7": ["gfx600", "gfx700"],
    "gfx8": ["gfx803"],
    "gfx9": ["gfx900", "gfx908"],
    "cdna": ["gfx90a", "gfx942", "gfx950"],
    "gfx10": ["gfx1010", "gfx1030"],
    "gfx11": ["gfx1100", "gfx1150"],
    "gfx12": ["gfx1200"],
    "gfx1250": ["gfx1250"],
}
OVERWRITES = ["v_mov_b32 {v}, 0", "v_mov_b32 {a}, 0", "s_mov_b32 s4, 0", "s_mov_b32 s8, 0"]
EXPERT_ON = "s_setreg_imm32_b32 hwreg(26, 0, 2), 2"
EXPERT_OFF = "s_setreg_imm32_b32 hwreg(26, 0, 2), 0"


def _buffers(target):
    offset = "null" if target.generation >= 12 else "0"
    place = f"off, s[8:11], {offset}"
    returns = (
        "th:TH_ATOMIC_RETURN" if target.generation >= 12 else "sc0" if target.has("gfx940-insts") else "glc"
    )
    topics = {
        "buffer loads": [
            f"buffer_load_dword {{v}}, {place}",
            "buffer_load_dwordx2 {vv}, {a}, s[8:11], {s} offen",
        ],
        "buffer stores": [f"buffer_store_dword {{v}}, {place}"],
        "atomics": [f"buffer_atomic_add {{v}}, {place}", f"buffer_atomic_add {{v}}, {place} {returns}"],
    }
    if not target.has("gfx90a-insts") and target.generation != 12:
        topics["status"] = [f"buffer_load_dword {{vv}}, {place} tfe"]
    if target.generation < 11:
        topics["DMA"] = [f"buffer_load_dword {place} lds"]
    if target.has("flat-address-space"):
        topics["flat"] = ["flat_load_dword {v}, {aa}", "flat_store_dword {aa}, {v}"]
    if target.generation >= 9:
        topics["global loads"] = ["global_load_dword {v}, {aa}, off", "global_load_dwordx2 {vv}, {a}, {ss}"]
        topics["global stores"] = ["global_store_dword {aa}, {v}, off"]
        topics["scratch"] = ["scratch_store_dword off, {v}, s12", "scratch_load_dword {v}, off, s12"]
        topics["halves"] = [
            "global_load_short_d16 {v}, {aa}, off",
            "global_load_short_d16_hi {v}, {aa}, off",
            "ds_read_u16_d16_hi {v}, {a}",
            "global_store_short {aa}, {v}, off",
        ]
    if target.has("gfx940-insts"):
        topics["DMA"].append("global_load_lds_dword {aa}, off")
    if target.generation >= 11:
        topics["halves"] += ["v_mov_b16 {v}.l, {v}.h", "v_mov_b16 {v}.h, {v}.l"]
    return topics


def _graphics(target):
    if not target.has("extended-image-insts"):
        return {}
    generation = target.generation
    shape = "dmask:1" + (" dim:SQ_RSRC_IMG_1D" if generation >= 10 else "")
    places = ["mrt0", "mrtz", "pos0", "pos3"] + ["param0"] * (generation < 11) + ["prim"] * (generation >= 10)
    places += ["dual_src_blend0"] * (generation >= 11)
    topics = {
        "images": [
            f"image_load {{v}}, {{a}}, s[8:15] {shape}",
            f"image_store {{v}}, {{a}}, s[8:15] {shape} unorm"
            if generation < 12
            else f"image_store {{v}}, {{a}}, s[8:15] {shape}",
        ],
        "samples": [f"image_sample{form} {{v}}, {{a}}, s[8:15], s[16:19] {shape}" for form in ("", "_lz")]
        + [
            f"image_sample_b {{v}}, {'[{a}, {a}]' if generation >= 12 else '{aa}'}, s[8:15], s[16:19] {shape}"
        ],
        "exports": [f"exp {place} {{v}}, {{v}}, off, off" for place in places],
    }
    if target.has("gfx10_a-encoding"):
        sources = "v[16:26]" if generation < 12 else "[v16, v17, v[18:20], v[21:23], v[24:26]]"
        topics["rays"] = [f"image_bvh_intersect_ray v[0:3], {sources}, s[8:11]"]
    if generation >= 11:
        load = "lds_param_load" if generation == 11 else "ds_param_load"
        topics["parameters"] = [f"{load} {{v}}, attr0.x", "v_interp_p10_f32 {v}, {v}, {v}, {v} wait_exp:{n}"]
    return topics


def _synchronization(target):
    generation = target.generation
    topics = {
        "messages": ["s_sendmsg 1", "s_sendmsg_rtn_b32 {s}, 131" if generation >= 11 else "s_sendmsg 3"]
    }
    if target.has("gds"):
        topics["GDS"] = ["ds_read_b32 {v}, {a} gds", "ds_write_b32 {a}, {v} gds", "ds_gws_init {v} gds"]
    if generation >= 12:
        topics["barriers"] = [
            "s_barrier_signal_isfirst -1",
            "s_barrier_wait -1",
            "s_barrier_wait -2",
            "s_barrier_signal -1",
        ]
        topics["barriers"].append("s_cselect_b32 {s}, 1, 0")
        topics["caches"] = ["global_inv scope:SCOPE_DEV", "global_wb scope:SCOPE_DEV"]
        topics["messages"].append("s_getreg_b32 {s}, hwreg(1, 0, 2)")
    else:
        topics["barriers"] = ["s_barrier"]
        if target.has("gfx940-insts"):
            topics["caches"] = ["buffer_inv sc1", "buffer_wbl2 sc1"]
        else:
            topics["caches"] = ["buffer_gl0_inv" if generation >= 10 else "buffer_wbinvl1"]
    return topics


@cache
def topics_of(gpu):
    """Groups of templates that put something in flight, or depend on what is."""
    target = get_target(gpu)
    topics = {
        "LDS": ["ds_read_b32 {v}, {a}", "ds_read_b64 {vv}, {a}", "ds_write_b32 {a}, {v}"],
        "scalar loads": ["s_load_dword {s}, {ss}, 0", "s_load_dwordx2 {ss}, s[8:9], 0"],
    }
    if target.has("mai-insts"):
        topics["accumulators"] = ["v_accvgpr_read_b32 {v}, a0", "v_accvgpr_write_b32 a0, {v}"]
        topics["accumulators"] += ["global_load_dword a0, {aa}, off"] * target.has("gfx90a-insts")
    if target.generation >= 12:
        topics["pipelines"] = [
            "v_rcp_f32 {v}, {v}",
            "v_add_f64 {vv}, {vv}, {vv}",
            "v_dot4_u32_u8 {v}, {v}, {v}, {v}",
        ]
    return topics | _buffers(target) | _graphics(target) | _synchronization(target)


@cache
def arithmetic_of(gpu):
    exec_write = "s_mov_b32 exec_lo, s13" if get_target(gpu).wave32 else "s_mov_b64 exec, s[14:15]"
    vector = ["v_mov_b32 v9, {v}", "v_mov_b32 {v}, 0", "v_add_f32 {v}, {s}, {v}"]
    return vector * 2 + ["s_mov_b32 s7, {s}", "s_mov_b32 {s}, s6", exec_write]


@cache
def waits_of(gpu):
    target = get_target(gpu)
    if target.generation < 12:
        waits = ["s_waitcnt vmcnt({n})", "s_waitcnt lgkmcnt({n})", "s_waitcnt vmcnt({n}) lgkmcnt({n})"] * 2
        waits += ["s_waitcnt expcnt({n})", "s_waitcnt vmcnt({n}) expcnt({n}) lgkmcnt({n})"]
        if target.generation >= 10:
            waits += [f"s_waitcnt_{name} null, {{n}}" for name in ("vscnt", "vmcnt", "lgkmcnt", "expcnt")]
        return waits
    names = ["loadcnt", "loadcnt", "dscnt", "kmcnt", "storecnt"]
    names += ["xcnt", "xcnt"] if target.has("wait-xcnt") else ["samplecnt", "bvhcnt", "expcnt"]
    pairs = ["s_wait_loadcnt_dscnt 0x{n}0{n}", "s_wait_storecnt_dscnt 0x{n}0{n}"]
    return [f"s_wait_{name} {{n}}" for name in names] + pairs


def wait_for_all(gpu, count=0):
    """On the counters that a function waits for on entry."""
    target = get_target(gpu)
    if target.generation < 12:
        return [f"s_waitcnt vmcnt({count}) expcnt({count}) lgkmcnt({count})"]
    names = ["kmcnt"] + ([] if target.has("wait-xcnt") else ["samplecnt", "bvhcnt", "expcnt"])
    return [f"s_wait_loadcnt_dscnt {count * 0x101}"] + [f"s_wait_{name} {count}" for name in names]


EXPERT_WAITS = ["s_wait_alu depctr_va_vdst({n})", "s_wait_alu depctr_vm_vsrc({n})"]
