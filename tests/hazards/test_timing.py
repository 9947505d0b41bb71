"""The lower bound on cycles, the hazards that it covers, and risk."""

import random

import pytest
from hazard_cases import kernel, source
from support import mir, run_pass

import wavefence
from wavefence.checkers.hazards.check import covered_by_time
from wavefence.checkers.hazards.timing import Stopwatch


def mfma(first, name="v_mfma_f32_16x16x16_f16"):
    return f"{name} v[{first}:{first + 3}], v[4:5], v[6:7], 0"


def nops(cycles):
    """On gfx9."""
    states = cycles // 4
    return " | ".join(["s_nop 15"] * (states // 16) + [f"s_nop {states % 16 - 1}"] * (states % 16 > 0))


def check(text, gpu="gfx942", **options):
    return wavefence.check(source(text + " | s_endpgm"), mcpu=gpu, **options).findings


def judged(text, gpu="gfx942", **options):
    return [(each.severity, each.risk, each.cycles) for each in check(text, gpu, **options)]


LDS, USE = "ds_read_b32 v1, v0", "v_mov_b32 v2, v1"
SGEMM = "v_mfma_f32_16x16x4_f32 v[40:43], v4, v6, 0"
READ = "v_add_f32 v2, v8, v11"


@pytest.mark.parametrize(
    ("gpu", "between", "cycles"),
    [
        ("gfx900", "v_nop", 8),
        ("gfx900", "s_nop 7", 36),
        ("gfx900", "s_nop 16", 8),  # only four bits count
        ("gfx900", "s_cbranch_scc0 a | s_nop 7 | a:", 8),
        ("gfx900", "s_cbranch_scc0 a | s_nop 7 | s_branch b | a: | s_nop 2 | b:", 20),
        ("gfx900", "a: | s_nop 1 | s_cbranch_scc0 a", 16),
        ("gfx900", nops(8000), 4096),
        ("gfx942", f"{mfma(8)} | {mfma(12)} | {mfma(16)}", 40),
        ("gfx942", f"{mfma(8)} | v_nop | v_nop | {mfma(12)}", 24),
        ("gfx942", f"{mfma(8)} | s_nop 7 | {mfma(12)}", 44),
        ("gfx942", f"{mfma(8)} | {SGEMM}", 12),
        ("gfx1030", "v_nop | s_nop 3", 6),
        ("gfx1100", "s_delay_alu 0 | s_waitcnt vmcnt(0) | v_nop", 2),
    ],
)
def test_the_fewest_cycles(gpu, between, cycles):
    assert [each.cycles for each in check(f"{LDS} | {between} | {USE}", gpu)] == [cycles]


COSTS = {"v_nop": (4, 0), "s_nop 2": (12, 0), mfma(8): (4, 16), mfma(12, "v_mfma_f32_4x4x4_16b_f16"): (4, 8)}
COSTS["v_mfma_f32_32x32x8_f16 v[16:31], v[4:5], v[6:7], 0"] = (4, 32)


def fastest_run(blocks, index=0, now=4, free=0):
    """Run every path forwards. Each block may branch to a later one."""
    if index == len(blocks):
        return now
    lines, target = blocks[index]
    for line in lines:
        issue, hold = COSTS[line]
        if hold:
            now = max(now, free)
            free = now + hold
        now += issue
    return min(fastest_run(blocks, each, now + 4, free) for each in {index + 1, target})


@pytest.mark.parametrize("seed", range(60))
def test_the_bound_is_that_of_the_fastest_path(seed):
    chance = random.Random(seed)
    blocks = [
        (chance.choices(list(COSTS), k=chance.randrange(4)), chance.randint(index + 1, min(index + 3, 8)))
        for index in range(8)
    ]
    lines = [LDS]
    for index, (body, target) in enumerate(blocks):
        lines += [f"b{index}:", *body, f"s_cbranch_scc0 b{target}"]
    function = kernel(" | ".join([*lines, "b8:", USE]), "gfx942")
    sites = [site for block in function.blocks for site in block.sites]
    assert Stopwatch(function).between(sites[0], sites[-2]) == fastest_run(blocks)


@pytest.mark.parametrize(
    ("load", "cycles", "risk"),
    [
        (LDS, 252, "high"),
        (LDS, 256, "medium"),
        (LDS, 508, "medium"),
        (LDS, 512, "low"),
        ("global_load_dword v1, v[4:5], off", 4000, "high"),
        ("flat_load_dword v1, v[4:5]", 4000, "high"),
    ],
)
def test_risk_goes_by_the_load_and_its_distance(load, cycles, risk):
    text = f"{load} | {nops(cycles - 4)} | {USE}"
    (finding,) = check(text)
    assert (finding.severity, finding.risk, finding.cycles) == ("error", risk, cycles)
    assert f"({risk} risk: " in finding.message
    assert "s_waitcnt" in wavefence.fix(source(text + " | s_endpgm"), mcpu="gfx942").content.decode()


def test_a_scalar_load_is_never_low():
    text = "s_load_dword s4, s[0:1], 0 | {} | s_mov_b32 s5, s4"
    assert judged(text.format(nops(100))) == [("error", "high", 104)]
    assert judged(text.format(nops(2000))) == [("error", "medium", 2004)]


def test_the_nearest_load_counts_and_not_the_one_that_is_shown():
    near = f"{LDS} | ds_read_b32 v5, v0"
    text = f"s_cbranch_scc0 a | {LDS} | {nops(600)} | s_branch b | a: | {near} | b: | {USE}"
    assert judged(text) == [("error", "high", 8)]


def test_a_near_load_counts_where_a_far_one_sets_the_wait():
    text = f"s_load_dword s4, s[0:1], 0 | {nops(600)} | {LDS} | v_add_u32 v2, s4, v1"
    assert judged(text) == [("error", "high", 4)]


def test_a_finding_has_the_risk_of_its_worst_place():
    loads = f"{LDS} | {nops(600)} | ds_read_b32 v3, v0 | s_waitcnt lgkmcnt(2)"
    (finding,) = check(f"{loads} | {USE} | v_mov_b32 v4, v3")
    assert (finding.count, finding.risk, finding.cycles) == (2, "high", 12)


def test_mfmas_in_between_cover_a_hazard():
    assert judged(f"{mfma(8)} | {mfma(12)} | {mfma(16)} | {READ}") == [("note", "low", 36)]
    assert judged(f"{mfma(8)} | {mfma(12)} | s_nop 1 | {READ}") == [("error", "high", 28)]
    assert judged(f"{mfma(8)} | {mfma(12)} | s_nop 2 | {READ}") == [("note", "low", 32)]


def test_time_must_cover_every_path():
    """The path with the fewest wait states is covered, and a longer one is not."""
    arms = f"s_cbranch_scc0 a | {mfma(12)} | {mfma(16)} | s_branch b | a: | s_nop 3 | b:"
    assert judged(f"{mfma(8)} | {arms} | {READ}") == [("error", "high", 24)]


def test_a_covered_producer_does_not_hide_another():
    text = f"{mfma(8)} | {mfma(12)} | {mfma(16)} | v_add_f32 v2, v8, v19"
    assert [each.severity for each in check(text)] == ["error"]


def test_llvms_rules_and_the_pass_count_instructions():
    text = f"{mfma(8)} | {mfma(12)} | {mfma(16)} | {READ}"
    assert [each.severity for each in check(text, compat="llvm22")] == ["error"]
    lines = [
        f"${'_'.join(f'vgpr{first + each}' for each in range(4))} = V_MFMA_F32_16X16X16F16_vgprcd_e64 "
        "$vgpr4_vgpr5, $vgpr6_vgpr7, 0, 0, 0, 0, implicit $mode, implicit $exec"
        for first in (8, 12, 16)
    ]
    body = mir("\n".join([*lines, "$vgpr2 = V_MOV_B32_e32 $vgpr8, implicit $exec"]))
    assert run_pass("post-RA-hazard-rec", body, "gfx942")[3] == "S_NOP 4"


@pytest.mark.parametrize("nop", ["s_nop 3", "s_nop 1"])
def test_tightening_leaves_no_more_to_time(nop):
    text = f"{mfma(8)} | {mfma(12)} | {mfma(16)} | s_waitcnt lgkmcnt(0) | {nop} | {READ}"
    tightened = wavefence.fix(source(text + " | s_endpgm"), mcpu="gfx942", tighten=True).content.decode()
    lacking = [
        sum(covered_by_time(kernel(each, "gfx942")).values())
        for each in (text, " | ".join(tightened.splitlines()[:-1]))
    ]
    assert lacking[1] <= lacking[0]


@pytest.mark.parametrize(
    ("reads", "risk"),
    [
        ("s_nop 3 | v_mov_b32 v0, v8 | v_mov_b32 v1, v9 | v_mov_b32 v2, v10 | v_mov_b32 v3, v11", "medium"),
        ("s_nop 2 | v_mov_b32 v0, v8", "high"),
        ("s_nop 3 | v_mov_b32 v0, v8 | v_mov_b32 v3, v11", "high"),
        ("s_nop 5 | v_mov_b32 v3, v11", "high"),
    ],
)
def test_reading_a_result_in_register_order(reads, risk):
    assert [(each.severity, each.risk) for each in check(f"{mfma(8)} | {reads}")] == [("error", risk)]


@pytest.mark.parametrize(
    ("gpu", "access", "severity"),
    [
        ("gfx942", "buffer_load_dword v1, s[4:7], 0 offen lds", "note"),
        ("gfx950", "buffer_load_dwordx4 v1, s[4:7], 0 offen lds", "note"),
        ("gfx942", "global_load_lds_dword v1, s[4:5]", "warning"),
        ("gfx942", "scratch_load_lds_dword v1, off", "warning"),
    ],
)
def test_only_the_loads_that_the_manuals_name_need_a_wait_state_after_m0(gpu, access, severity):
    assert [each.severity for each in check(f"s_mov_b32 m0, 0 | {access}", gpu)] == [severity]
