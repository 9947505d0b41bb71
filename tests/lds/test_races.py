"""Races between waves. A kernel with `SYNC` is safe with a barrier there, and races without."""

import subprocess

import pytest
from marked_kernels import faults, kernel

import wavefence
from wavefence.cli.main import main

START = "v_lshlrev_b32 v1, 2, v0 | v_xor_b32 v2, 0x100, v1 | s_nop 1 | v_readfirstlane_b32 s8, v1 | s_nop 4\n"
WAIT = "s_waitcnt lgkmcnt(0)"
BARRIER = f"{WAIT} | s_barrier"
WRITE = "ds_write_b32 v1, v0"
READ = f"ds_read_b32 v3, v2 | {WAIT}"
NEXT_TRIP = "s_sub_u32 s12, s12, 1 | s_cmp_lg_u32 s12, 0 | s_cbranch_scc1 .Lloop"

RACES = {
    "read after write": ("race-raw", f"{WRITE} | SYNC | {READ}"),
    "write after read": ("race-war", f"{READ} | SYNC | {WRITE}"),
    "write after write": ("race-waw", f"{WRITE} | SYNC | ds_write_b32 v2, v0"),
    "an atomic and a read": ("race-raw", f"ds_add_u32 v1, v0 | SYNC | {READ}"),
    "into the next trip": ("race-war", f".Lloop: | {WRITE} | {BARRIER} | {READ} | SYNC | {NEXT_TRIP}"),
    "into the epilogue": ("race-war", f"""
        .Lloop: | {BARRIER} | {WRITE} | {BARRIER} | {READ} | {NEXT_TRIP} | SYNC | {WRITE}"""),
    "only on the twelfth trip": ("race-raw", f"""
        s_mov_b32 s9, 0 | ds_write_b32 v1, v0 offset:11264 | SYNC
        .Lloop: | {READ} | v_add_u32 v2, 0x400, v2 | s_add_u32 s9, s9, 1 | s_cmp_lt_u32 s9, 12
        s_cbranch_scc1 .Lloop"""),
    "one lane writes for all": ("race-raw", f"""
        v_mov_b32 v4, 0 | v_cmp_eq_u32 vcc, 0, v0 | s_and_saveexec_b64 s[10:11], vcc | {WRITE}
        s_mov_b64 exec, s[10:11] | SYNC | ds_read_b32 v3, v4"""),
    "one wave writes for all": ("race-raw", f"""
        s_cmp_eq_u32 s8, 0 | s_cbranch_scc0 .La | {WRITE} | .La: | SYNC | {READ}"""),
    "behind a bounds check": ("race-raw", f"""
        s_load_dword s9, s[0:1], 0 | {WRITE} | {WAIT} | SYNC | v_cmp_gt_u32 vcc, s9, v0
        s_and_saveexec_b64 s[10:11], vcc | {READ}"""),
    "the second address": ("race-raw", """
        ds_write_b32 v1, v0 offset:1024 | SYNC | ds_read2st64_b32 v[4:5], v2 offset1:4"""),
    "another wave's DMA": ("race-raw", f"""
        s_mov_b32 m0, s8 | s_nop 0 | buffer_load_dword v1, s[4:7], 0 offen lds | s_waitcnt vmcnt(0) | SYNC
        {READ}"""),
}  # fmt: skip

SAFE = {
    "each wave has its own bytes": f"{WRITE} | v_xor_b32 v4, 0x80, v1 | ds_read_b32 v3, v4",
    "atomics": "v_mov_b32 v4, 0 | ds_add_u32 v4, v0 | ds_max_u32 v4, v0",
    "two buffers and one barrier": f"""
        .Lloop: | {WRITE} | {BARRIER} | {READ} | v_xor_b32 v1, 0x400, v1 | v_xor_b32 v2, 0x400, v2
        {NEXT_TRIP}""",
    "waves that meet at different barriers": f"""
        s_cmp_lt_u32 s8, 0x200 | s_cbranch_scc1 .La | {WRITE} | {BARRIER} | s_branch .Lb
        .La: | {WRITE} | {BARRIER} | .Lb: | {READ}""",
    "a trip count from a divide in VGPRs": f"""
        v_cvt_f32_u32 v6, s9 | v_cvt_u32_f32 v6, v6 | v_mul_u32_u24 v7, v6, s10 | v_cmpx_eq_u32 vcc, s9, v7
        v_add_u32 v6, 1, v6 | s_mov_b64 exec, -1 | s_nop 4 | v_readfirstlane_b32 s12, v6
        .Lloop: | {WRITE} | {BARRIER} | {READ} | s_barrier | {NEXT_TRIP}""",
    "branches that exclude each other": f"""
        s_cmp_gt_u32 s9, s10 | s_cbranch_scc0 .La | {WRITE} | .La: | s_cmp_lt_u32 s9, 1 | s_cbranch_scc0 .Lb
        {READ} | .Lb:""",
    "a wave that ends early": f"""
        s_cmp_eq_u32 s8, 0x300 | s_cbranch_scc1 .La | {WRITE} | {BARRIER} | {READ} | .La:""",
    "a read ahead for a trip that never comes": f"""
        {READ} | .Lloop: | v_add_f32 v5, v5, v3 | s_barrier | s_nop 0 | ds_read_b32 v3, v2 | {WAIT}
        s_sub_u32 s12, s12, 1 | s_cmp_lg_u32 s12, 0 | s_cbranch_scc1 .Lloop | {WRITE}""",
}


def verdicts(body, size=256, gpu="gfx942", **options):
    return [(each.rule, each.severity) for each in faults(kernel(START + body, size), gpu, **options)]


@pytest.mark.parametrize("name", RACES)
def test_a_missing_barrier_is_one_error_that_fix_mends(name):
    rule, body = RACES[name]
    assert verdicts(body.replace("SYNC", BARRIER)) == []
    body = body.replace("SYNC", "s_nop 0")
    assert verdicts(body) == [(rule, "error")]
    fixed = wavefence.fix(kernel(START + body, 256), "gfx942").text
    assert fixed.count("s_barrier") == body.count("s_barrier") + 1
    assert faults(fixed, "gfx942") == []


@pytest.mark.parametrize("name", SAFE)
def test_safe_code_is_quiet(name):
    assert verdicts(SAFE[name]) == []


def below_s9(access):
    return (
        f"v_cmp_gt_u32 vcc, s9, v0 | s_and_saveexec_b64 s[10:11], vcc | {access} | s_mov_b64 exec, s[10:11]"
    )


MASK_AND_BRANCH = {
    "both at the later access": f"{WRITE} | TEST | s_cbranch_scc0 .La | {below_s9(READ)} | .La:",
    "both at the earlier access": f"TEST | s_cbranch_scc0 .La | {below_s9(WRITE)} | .La: | {READ}",
    "the mask first": f"{below_s9(WRITE)} | TEST | s_cbranch_scc0 .La | {READ} | .La:",
    "the branch first": f"TEST | s_cbranch_scc0 .La | {WRITE} | .La: | {below_s9(READ)}",
}


@pytest.mark.parametrize("name", MASK_AND_BRANCH)
@pytest.mark.parametrize(
    ("test", "expected"),
    [
        ("s_cmp_lt_u32 s9, 1", ("race-undecided", "warning")),
        ("s_cmp_eq_u32 s9, 0", ("race-undecided", "warning")),
        ("s_cmp_lt_u32 s9, 2", ("race-raw", "error")),
        ("s_cmp_eq_u32 s9, 100", ("race-raw", "error")),
        ("s_cmp_gt_u32 s9, 0x10000", ("race-raw", "error")),
        ("s_bitcmp1_b32 s9, 0", ("race-raw", "error")),
    ],
)
def test_an_error_needs_one_argument_that_passes_both_the_branch_and_the_mask(name, test, expected):
    body = f"s_load_dword s9, s[0:1], 0 | {WAIT} | {MASK_AND_BRANCH[name]}"
    assert verdicts(body.replace("TEST", test)) == [expected]


def test_a_barrier_after_a_loop_takes_the_wait_that_would_otherwise_stall_each_trip():
    body = f"""s_mov_b32 m0, s8 | .Lloop: | s_nop 0 | buffer_load_dword v1, s[4:7], 0 offen offset:2048 lds
        s_barrier | {READ} | {NEXT_TRIP} | {WRITE} | ds_write_b32 v2, v0 offset:2048"""
    assert verdicts(body) == [("lds-barrier", "error"), ("race-war", "error")]
    loop, epilogue = wavefence.fix(kernel(START + body, 256), "gfx942").text.split("s_cbranch_scc1")
    assert "vmcnt" not in loop
    assert epilogue.split()[1:4] == ["s_waitcnt", "vmcnt(0)", "s_barrier"]
    assert verdicts(body, ignore=["race"]) == [("lds-barrier", "error")]


def test_a_missing_wait_is_a_finding_beside_a_missing_barrier_only_if_the_barrier_alone_leaves_it():
    body = f"""s_mov_b32 m0, s8 | s_nop 0 | buffer_load_dword v1, s[4:7], 0 offen offset:2048 lds
        s_barrier | {READ} | WAIT | {WRITE} | ds_write_b32 v2, v0 offset:2048"""
    assert verdicts(body.replace("WAIT", "s_waitcnt vmcnt(0)")) == [("race-war", "error")]
    wait, race = faults(kernel(START + body.replace("WAIT", "s_nop 0"), 256), "gfx942")
    assert (wait.rule, race.rule) == ("lds-barrier", "race-war")
    assert wait.fix == race.fix
    assert wait.cause.line == race.line


def test_the_witness_names_waves_lanes_and_byte():
    (finding,) = faults(kernel(f"{START}{BARRIER} | {WRITE} | {READ}", 128), "gfx942")
    writer, reader = finding.race.sides
    assert (
        finding.race.byte == 4 * (64 * writer.wave + writer.lane) == 4 * (64 * reader.wave + reader.lane ^ 64)
    )
    assert writer.ranges == reader.ranges == [(256 * writer.wave, 256 * writer.wave + 256)]
    assert (writer.writes, reader.writes, writer.first_phase) == (True, False, 1)


@pytest.mark.parametrize(
    ("size", "expected"),
    [(None, [("race-undecided", "warning")]), (64, []), (128, [("race-raw", "error")])],
)
def test_the_size_of_the_group_can_be_given(size, expected):
    body = f"v_and_b32 v1, 0xffc, v1 | v_xor_b32 v2, 0x100, v1 | {WRITE} | {READ}"
    assert verdicts(body, 0, workgroup_size=size) == expected


def test_unknown_addresses_are_one_warning_that_strict_fix_mends():
    body = f"global_load_dword v4, v1, s[0:1] | s_waitcnt vmcnt(0) | v_cvt_u32_f32 v4, v4 | {READ}\n"
    body += "v_mul_lo_u32 v4, v4, v4 | ds_write_b32 v4, v4 | ds_read_b32 v5, v4"
    assert verdicts(body) == [("race-undecided", "warning")]
    assert faults(wavefence.fix(kernel(START + body, 256), "gfx942", strict=True).text, "gfx942") == []


@pytest.mark.parametrize(("data", "expected"), [("v0", [("race-waw", "error")]), ("v5", [])])
def test_one_store_by_all_waves_is_an_error_only_if_their_values_differ(data, expected):
    assert verdicts(f"v_mov_b32 v5, 7 | v_and_b32 v4, 0xfc, v1 | ds_write_b32 v4, {data}") == expected


def test_a_store_to_two_addresses_is_judged_by_its_values_too():
    assert verdicts("v_and_b32 v4, 0xfc, v1 | ds_write2st64_b32 v4, v4, v0 offset1:1") == [
        ("race-waw", "error")
    ]


def test_differing_values_from_lanes_that_data_chooses_are_undecided():
    body = """global_load_dword v5, v1, s[0:1] | s_waitcnt vmcnt(0) | v_cmp_ne_u32 vcc, 0, v5
        s_and_saveexec_b64 s[10:11], vcc | v_mov_b32 v4, 0 | ds_write_b32 v4, v0"""
    assert verdicts(body) == [("race-undecided", "warning")]


def test_a_clean_kernel_does_not_vouch_for_the_same_code_in_a_larger_group_or_under_a_filter():
    body = f"{WRITE} | ds_read_b32 v3, v1 offset:512"
    assert verdicts(body, 128) == []
    assert verdicts(body, 256, ignore=["race"]) == []
    assert verdicts(body, 256) == [("race-raw", "error")]


@pytest.mark.parametrize(
    ("assumption", "body"),
    [
        ("s9 < 1024", "ds_write_b32 v1, v0 offset:4096 | v_add_u32 v4, s9, v1 | ds_read_b32 v3, v4"),
        ("s9 == 0", f"{WRITE} | v_add_u32 v4, s9, v1 | ds_read_b32 v3, v4"),
        ("s9 % 1024 == 0", f"{WRITE} | v_add_u32 v4, s9, v1 | ds_read_b32 v3, v4"),
        ("s9 > 1", f"{WRITE} | s_cmp_le_u32 s9, 1 | s_cbranch_scc1 .La | {BARRIER} | .La: | {READ}"),
    ],
)
def test_an_assumption_bounds_addresses_and_rules_paths_out(assumption, body):
    text = kernel(f"{START}s_load_dword s9, s[0:1], 0 | {WAIT} | ; HERE | {body}", 256)
    assert faults(text, "gfx942")
    report = wavefence.check(text.replace("HERE", f"wavefence: assume {assumption}"), "gfx942")
    assert [each.rule for each in report.findings] == ["assumption-used"]


@pytest.mark.parametrize(("data", "expected"), [("v0", [("race-undecided", "warning")]), ("v5", [])])
def test_a_scatter_is_undecided_only_if_its_values_are_known_to_differ(data, expected):
    body = "global_load_dword v5, v1, s[0:1] | s_waitcnt vmcnt(0) | v_and_b32 v4, 0x7c, v5"
    assert verdicts(f"{body} | ds_write_b32 v4, {data}") == expected


def test_a_barrier_that_one_wave_skips_is_reported_and_not_mended():
    body = f"s_cmp_eq_u32 s8, 0 | s_cbranch_scc1 .La | s_barrier | .La: | {WRITE} | {BARRIER} | {READ}"
    assert ("barrier-divergent", "error") in verdicts(body)
    with pytest.raises(wavefence.FixError):
        wavefence.fix(kernel(START + body, 256), "gfx942")


@pytest.mark.parametrize("body", ["s_barrier_signal -1", "s_barrier_wait -1"])
def test_half_a_barrier_lacks_its_partner(body):
    assert [each.rule for each in faults(kernel(body, 256), "gfx1201")] == ["barrier-unpaired"]


def test_fix_writes_a_split_barrier_where_the_gpu_has_those():
    body = "v_lshlrev_b32 v1, 2, v0 | v_xor_b32 v2, 0x100, v1 | ds_store_b32 v1, v0 | ds_load_b32 v3, v2"
    fixed = " ".join(wavefence.fix(kernel(body, 256), "gfx1201").text.split())
    assert "s_barrier_signal -1 s_barrier_wait -1 ds_load_b32" in fixed


CALLS = """
__attribute__((noinline)) static void put(local int *at, int value) { *at = value; SYNC }
#define PASS_ON(NAME) \\
    kernel __attribute__((reqd_work_group_size(128, 1, 1))) void NAME(global int *out) { \\
        local int shared[128]; \\
        unsigned id = __builtin_amdgcn_workitem_id_x(); \\
        put(shared + id, out[id]); \\
        out[id] = ((volatile local int *)shared)[id ^ 64]; \\
    }
PASS_ON(first)
PASS_ON(second)
"""
FENCED = '__builtin_amdgcn_fence(__ATOMIC_SEQ_CST, "workgroup"); __builtin_amdgcn_s_barrier();'


def compiled(llvm, sync):
    command = [llvm / "clang", "-x", "cl", "-target", "amdgcn-amd-amdhsa", "-mcpu=gfx942", "-nogpulib", "-O2"]
    command += [f"-DSYNC={sync}", "-S", "-o", "-", "-"]
    return subprocess.run(command, input=CALLS, text=True, capture_output=True, check=True).stdout


def test_a_callee_is_judged_in_each_kernel_that_calls_it(llvm):
    assert faults(compiled(llvm, FENCED), None) == []
    racy = compiled(llvm, "")
    assert [(each.function, each.rule) for each in faults(racy, None)] == [
        ("first", "race-raw"),
        ("second", "race-raw"),
    ]
    assert faults(wavefence.fix(racy).text, None) == []


def test_a_wait_that_two_kernels_miss_in_one_callee_is_added_once(llvm):
    racy = compiled(llvm, "__builtin_amdgcn_s_barrier();").replace(
        "s_waitcnt lgkmcnt(0)\n\ts_barrier", "s_barrier"
    )
    assert {each.rule for each in faults(racy, None)} == {"lds-barrier"}
    assert len(wavefence.fix(racy).changes) == 1


@pytest.mark.parametrize(
    ("body", "instruction", "expected"),
    [
        (f"{WRITE} | {BARRIER} | {READ}", "s_barrier", "this barrier keeps these apart"),
        (f"{WRITE} | {BARRIER} | ds_read_b32 v3, v1", "s_barrier", "separates no LDS accesses"),
        ("s_barrier", "s_barrier", "separates no LDS accesses"),
        (f"{WRITE} | {BARRIER} | {READ}", "ds_read_b32 v3, v2", "wave 2 reads LDS bytes 0x300-0x3ff"),
    ],
)
def test_explain_tells_what_happens_between_waves(tmp_path, capsys, body, instruction, expected):
    text, path = kernel(START + body, 256), tmp_path / "k.s"
    path.write_text(text)
    main(["explain", "--mcpu=gfx942", f"{path}:{text.splitlines().index(instruction) + 1}"])
    assert expected in capsys.readouterr().out


def test_one_barrier_mends_a_loop_over_two_buffers():
    body = f".Lloop: | {WRITE} | {READ} | v_xor_b32 v1, 0x400, v1 | v_xor_b32 v2, 0x400, v2 | {NEXT_TRIP}"
    assert verdicts(body) == [("race-raw", "error")]
    fixed = wavefence.fix(kernel(START + body, 256), "gfx942").text
    assert (fixed.count("s_barrier"), faults(fixed, "gfx942")) == (1, [])


def test_a_loop_over_one_buffer_needs_two():
    assert len(verdicts(f".Lloop: | {WRITE} | {READ} | {NEXT_TRIP}")) == 2


@pytest.mark.parametrize(
    ("before", "after", "expected"),
    [
        ("s_nop 0", "v_mov_b32 v3, v5", []),
        ("v_add_u32 v7, 1, v3", "v_mov_b32 v3, v5", ["race-war"]),
        ("v_mov_b32 v7, v3", "v_mov_b32 v3, v5", ["race-war"]),
        ("s_nop 0", "s_nop 0", ["race-war"]),
        ("s_nop 0", "v_add_u32 v7, v7, v3 | v_mov_b32 v3, v5", ["race-war"]),  # a stale guess is summed
        ("s_nop 0", "v_mov_b32 v3, v5 | s_mov_b64 vcc, exec", ["race-war"]),  # it never tries again
    ],
)
def test_a_read_may_meet_atomics_if_it_is_only_the_first_guess_of_a_swap(before, after, expected):
    body = f"""v_mov_b32 v4, 0 | s_mov_b64 s[10:11], 0 | ds_read_b32 v3, v4 | {WAIT} | {before}
        .Lloop: | v_mul_f32 v5, v3, v0 | ds_cmpst_rtn_b32 v5, v4, v3, v5 | {WAIT} | v_cmp_eq_u32 vcc, v5, v3
        {after} | s_or_b64 s[10:11], vcc, s[10:11] | s_andn2_b64 exec, exec, s[10:11]
        s_cbranch_execnz .Lloop"""
    assert [rule for rule, _ in verdicts(body)] == expected


def test_a_read_whose_result_a_swap_stores_is_no_guess():
    body = f"""v_mov_b32 v4, 0 | s_mov_b64 s[10:11], 0 | ds_read_b32 v3, v4 | {WAIT}
        .Lloop: | ds_cmpst_rtn_b32 v5, v4, v0, v3 | {WAIT} | v_cmp_eq_u32 vcc, v5, v3 | v_mov_b32 v3, v5
        s_or_b64 s[10:11], vcc, s[10:11] | s_andn2_b64 exec, exec, s[10:11] | s_cbranch_execnz .Lloop"""
    assert [rule for rule, _ in verdicts(body)] == ["race-war"]
