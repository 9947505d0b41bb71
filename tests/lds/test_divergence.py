"""Divergent regions and loaded data, most of which the race check leaves out."""

import pytest
from marked_kernels import faults, kernel

START = """v_lshlrev_b32 v1, 2, v0 | v_xor_b32 v2, 0x100, v1 | global_load_dword v5, v1, s[0:1]
    s_waitcnt vmcnt(0) | v_mov_b32 v7, v1 | """
WAIT = "s_waitcnt lgkmcnt(0)"
WRITE = "ds_write_b32 v1, v0"
READ = f"ds_read_b32 v3, v2 | {WAIT}"
FIRST_WAVE = "v_cmp_gt_u32 vcc, 64, v0 | s_and_saveexec_b64 s[10:11], vcc"
ON_DATA = "v_cmp_ne_u32 vcc, 0, v5 | s_and_saveexec_b64 s[10:11], vcc"
RESTORE = "s_or_b64 exec, exec, s[10:11]"
RACE = [("race-raw", "error")]


def verdicts(body, size=256):
    found = faults(kernel(START + body, size), "gfx942", select=["lds", "race", "barrier"])
    return [(each.rule, each.severity) for each in found]


def divergent_loop(number, body=""):
    done = f"s[{20 + 2 * number}:{21 + 2 * number}]"
    return f"""s_mov_b64 {done}, 0 | .L{number}: | {body} | v_add_u32 v7, 0x400, v7
        global_load_dword v5, v7, s[0:1] | s_waitcnt vmcnt(0)
        v_cmp_eq_u32 vcc, 0, v5 | s_or_b64 {done}, vcc, {done}
        s_andn2_b64 exec, exec, {done} | s_cbranch_execnz .L{number} | s_or_b64 exec, exec, {done}"""


def test_all_lanes_are_on_again_after_any_nest_of_divergent_loops():
    nest = ""
    for number in range(6):
        nest = divergent_loop(number, nest)
    region = f"{ON_DATA} | s_cbranch_execz .La | {nest} | .La: | {RESTORE}"
    assert verdicts(f"{region} | {WRITE} | {READ}") == RACE
    assert verdicts(f"{region} | {WRITE} | {WAIT} | s_barrier | {READ}") == []


@pytest.mark.parametrize(
    ("inside", "expected"),
    [
        ("s_nop 0", []),
        ("s_mov_b64 exec, -1", RACE),
        ("s_not_b64 exec, exec", RACE),
        ("s_or_b64 exec, exec, s[10:11]", RACE),
        ("s_or_saveexec_b64 s[16:17], -1", RACE),
        ("s_mov_b32 s14, -1", RACE),
    ],
)
def test_an_or_restores_exec_only_if_nothing_has_widened_it(inside, expected):
    body = f"{FIRST_WAVE} | s_mov_b64 s[14:15], exec | {inside} | s_or_b64 exec, exec, s[14:15]"
    assert verdicts(f"{body} | {WRITE} | {READ}", 128) == expected


@pytest.mark.parametrize(("outside", "expected"), [("v1", []), ("v2", RACE)])
def test_lanes_that_were_off_keep_their_address(outside, expected):
    body = f"v_mov_b32 v4, {outside} | {FIRST_WAVE} | v_mov_b32 v4, v1 | {RESTORE}"
    assert verdicts(f"{body} | {WRITE} | ds_read_b32 v3, v4") == expected


def test_an_address_made_in_a_divergent_region_is_known_in_the_loops_within():
    nest = divergent_loop(0, divergent_loop(1, divergent_loop(2, "ds_write_b32 v4, v0 | ds_read_b32 v3, v4")))
    assert verdicts(f"{ON_DATA} | v_add_u32 v4, 0x400, v1 | {nest} | {RESTORE} | {WAIT}") == []


def test_an_address_from_a_load_of_some_lanes_is_not_bounded_by_that_load():
    body = (
        f"v_mov_b32 v4, 0x400 | {ON_DATA} | global_load_ubyte v4, v1, s[0:1] | {RESTORE} | s_waitcnt vmcnt(0)"
    )
    assert verdicts(f"{body} | ds_write_b32 v1, v0 offset:1024 | ds_read_b32 v3, v4")


def test_a_count_that_the_same_data_may_make_up_is_no_error():
    body = f"""v_readfirstlane_b32 s8, v1 | s_nop 4 | s_mov_b32 m0, s8 | s_nop 0
        buffer_load_dword v1, s[4:7], 0 offen lds | {ON_DATA} | s_cbranch_execz .La
        global_load_dword v6, v1, s[0:1] | .La: | {RESTORE} | WAIT | {ON_DATA} | ds_read_b32 v3, v1"""
    assert verdicts(body.replace("WAIT", "s_waitcnt vmcnt(1)")) == [("lds-undecided", "warning")]
    assert verdicts(body.replace("WAIT", "s_nop 0")) == [("lds-dma", "error")]


@pytest.mark.parametrize(("most", "expected"), [(3, []), (9, [("race-war", "error")])])
def test_a_minimum_bounds_the_trips_of_a_loop(most, expected):
    body = f"""s_min_u32 s9, s9, {most} | s_mov_b32 s12, 0 | s_mov_b32 s13, 0
        .Lloop: | s_cmp_lt_i32 s12, s9 | s_cbranch_scc0 .La | v_add_u32 v4, s13, v2
        ds_read_b32 v3, v4 | {WAIT}
        s_add_u32 s13, s13, 0x400 | s_and_b32 s13, s13, 0xc00 | s_add_u32 s12, s12, 1 | s_branch .Lloop
        .La: | v_add_u32 v4, s13, v1 | ds_write_b32 v4, v0"""
    assert verdicts(body) == expected


def test_errors_are_reported_although_there_are_too_many_paths():
    loops = ""
    for number in range(10):
        loops = f"""s_mov_b32 s{20 + number}, 0 | .L{number}: | {loops} | v_add_u32 v4, s{20 + number}, v1
            ds_read_b32 v6, v4 | {WAIT} | s_add_u32 s{20 + number}, s{20 + number}, 4
            s_cmp_lt_u32 s{20 + number}, s{number + 2} | s_cbranch_scc1 .L{number}"""
    found = faults(kernel(f"{START}{WRITE} | {READ} | s_barrier | {loops}", 256), "gfx942")
    assert sorted(each.rule for each in found) == ["race-raw", "race-undecided"]
    assert any("too many paths" in each.message for each in found)


@pytest.mark.parametrize(("filled", "expected"), [("s4", []), ("s5", ["lds-undecided"])])
def test_a_copy_and_the_store_that_fills_its_gaps_do_not_meet(filled, expected):
    body = f"""v_lshlrev_b32 v1, 4, v0 | v_cmp_gt_i32 s4, s2, v0 | v_cmp_gt_i32 s5, s3, v0
        v_cndmask_b32 v2, 0x7fffffff, v1, s4 | v_cndmask_b32 v3, v1, 0x7fffffff, {filled}
        global_load_async_to_lds_b128 v2, v1, s[0:1] | ds_store_b128 v3, v[8:11]"""
    found = faults(kernel(body), "gfx1250", workgroup_size=128, select=["lds", "race"])
    assert [each.rule for each in found] == expected


def test_a_loop_whose_counter_takes_a_few_constants_runs_exactly():
    body = f"""s_mov_b32 s12, 0 | .Lloop: | s_lshl_b32 s13, s12, 10 | v_add_u32 v4, s13, v1
        ds_write_b32 v4, v0 | {WAIT} | s_add_u32 s12, s12, 1 | s_cmp_lt_u32 s9, 2 | s_cselect_b32 s12, 2, s12
        s_cmp_lt_u32 s12, 2 | s_cbranch_scc1 .Lloop | ds_read_b32 v3, v2 offset:OFFSET"""
    assert verdicts(body.replace("OFFSET", "2048")) == []
    assert verdicts(body.replace("OFFSET", "0")) == RACE


HALF = "v_and_b32 v6, 32, v0 | v_cmp_eq_u32 vcc, 0, v6 | s_and_saveexec_b64 s[10:11], vcc"  # of each wave
USE = f"{WRITE} | ds_read_b32 v3, v4"


@pytest.mark.parametrize(("outside", "inside", "expected"), [("v2", "v1", RACE), ("v1", "v2", [])])
def test_idle_lanes_keep_their_address_through_several_writes(outside, inside, expected):
    writes = f"v_mov_b32 v4, {inside} | v_add_u32 v4, 0x400, v4"
    assert verdicts(f"v_mov_b32 v4, {outside} | {HALF} | {writes} | {RESTORE} | {USE}") == expected


def test_a_narrow_load_does_not_bound_the_idle_lanes_of_a_sum():
    writes = "global_load_ubyte v4, v1, s[0:1] | s_waitcnt vmcnt(0) | v_add_u32 v4, 0x400, v4"
    assert verdicts(f"v_mov_b32 v4, v2 | {HALF} | {writes} | {RESTORE} | {USE}")


@pytest.mark.parametrize(("lane", "expected"), [(40, RACE), (8, [])])
def test_writelane_reaches_a_lane_that_is_off(lane, expected):
    writes = f"v_writelane_b32 v4, 0, {lane} | v_mov_b32 v4, v1"
    assert verdicts(f"v_mov_b32 v4, v1 | {HALF} | {writes} | {RESTORE} | {USE}") == expected


@pytest.mark.parametrize(
    ("lane", "between", "is_safe"),
    [(8, "s_nop 0", True), (40, "s_nop 0", False), (40, "v_writelane_b32 v4, s9, 0", False)],
)
def test_readlane_sees_what_an_idle_lane_held(lane, is_safe, between):
    body = f"""v_mov_b32 v4, s9 | {HALF} | v_mov_b32 v4, 0x400 | {between} | v_readlane_b32 s8, v4, {lane}
        {RESTORE} | v_mov_b32 v4, s8 | {USE}"""
    assert (verdicts(body) == []) == is_safe


def test_a_copy_of_unknown_data_to_some_lanes_leaves_the_others_different():
    body = f"""v_mov_b32_dpp v8, v1 row_shr:1 | v_mov_b32_dpp v9, v1 row_shr:2 | {HALF} | v_mov_b32 v9, v8
        {RESTORE} | v_sub_u32 v4, v9, v8 | v_add_u32 v4, v4, v1 | {USE}"""
    assert verdicts(body)


@pytest.mark.parametrize(
    "write",
    [
        "v_mov_b32_dpp v4, v1 quad_perm:[0,1,2,3] row_mask:1",
        "v_mov_b32_sdwa v4, v1 dst_sel:BYTE_0 dst_unused:UNUSED_PRESERVE src0_sel:BYTE_0",
        "global_load_ubyte_d16_hi v4, v1, s[0:1] | s_waitcnt vmcnt(0)",
        f"{HALF} | v_mov_b32 v4, v1 | s_wqm_b64 exec, exec | s_not_b64 exec, exec",
        f"{HALF} | v_mov_b32 v4, v1 | s_mov_b32 exec_hi, -1",
        f"{HALF} | v_mov_b32 v4, v1 | s_or_saveexec_b64 s[12:13], -1",
        f"{HALF} | v_mov_b32 v4, v1 | s_andn2_wrexec_b64 s[12:13], s[10:11]",
        f"{HALF} | v_mov_b32 v8, v1 | s_nop 1 | v_mov_b32_dpp v4, v8 wave_shl:1",
        "s_cmp_eq_u32 s9, 0 | s_cbranch_scc1 .La | v_mov_b32 v4, v1 | .La: | " + HALF,
    ],
)
def test_a_write_to_a_part_of_a_register_hides_no_race(write):
    assert verdicts(f"v_mov_b32 v4, v2 | {WRITE} | {write} | ds_read_b32 v3, v4")


@pytest.mark.parametrize(
    ("second", "expected"),
    [
        ("v_mov_b32 v6, v5", [("race-undecided", "warning")]),
        ("global_load_dword v6, v1, s[2:3] | s_waitcnt vmcnt(0)", RACE),
    ],
)
def test_two_conditions_on_one_loaded_value_may_rule_each_other_out(second, expected):
    inner = f"{second} | v_cmp_eq_u32 vcc, 0, v6 | s_and_saveexec_b64 s[12:13], vcc"
    assert verdicts(f"{WRITE} | {ON_DATA} | {inner} | {READ}") == expected


LOAD = "global_load_dword v5, v1, s[0:1] | s_waitcnt vmcnt(0)"


@pytest.mark.parametrize(
    "flag",
    [
        f"v_mov_b32 v5, 0 | {FIRST_WAVE} | {LOAD} | {RESTORE}",
        f"v_mov_b32 v5, 0 | v_cmp_gt_u32 vcc, 64, v0 | s_cbranch_vccz .La | {LOAD} | .La:",
        "v_cmp_gt_u32 vcc, 64, v0 | v_cndmask_b32 v5, 0, v5, vcc",
    ],
)
def test_a_flag_that_only_some_lanes_load_may_be_off_in_the_others(flag):
    body = f"{WRITE} | {flag} | {ON_DATA} | v_mov_b32 v4, 0 | ds_read_b32 v3, v4"
    assert verdicts(body) == [("race-undecided", "warning")]


THEN = f"{ON_DATA} | s_xor_b64 s[10:11], exec, s[10:11]"
ELSE = f"{THEN} | s_or_saveexec_b64 s[10:11], s[10:11]"


@pytest.mark.parametrize(
    "region",
    [
        divergent_loop(0),
        f"{ELSE} | s_xor_b64 exec, exec, s[10:11] | {divergent_loop(0)} | {RESTORE}",
        f"{THEN} | s_andn2_saveexec_b64 s[10:11], s[10:11] | {RESTORE}",
    ],
)
def test_regions_that_keep_no_copy_of_exec_cost_nothing_and_lose_nothing(region):
    regions = " | ".join(region.replace(".L0", f".L{number}") for number in range(150))
    assert verdicts(f"{regions} | {WRITE} | {READ}") == RACE
    assert verdicts(f"{regions} | {WRITE} | {WAIT} | s_barrier | {READ}") == []


@pytest.mark.parametrize(
    ("inside", "expected"),
    [("s_nop 0", []), ("s_mov_b64 s[20:21], -1", RACE), ("s_or_b64 s[20:21], s[10:11], s[20:21]", RACE)],
)
def test_a_loop_ends_with_its_own_lanes_only_if_no_others_were_parked(inside, expected):
    body = f"{FIRST_WAVE} | s_mov_b64 s[20:21], 0 | {inside} | s_or_b64 exec, exec, s[20:21]"
    assert verdicts(f"{body} | {WRITE} | {READ}", 128) == expected
