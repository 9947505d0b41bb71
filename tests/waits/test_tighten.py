"""--tighten: later and looser waits, and the order that they must keep."""

import pytest
from support import mir, run_pass

import wavefence
from wavefence.formats.load import Unit, open_unit
from wavefence.formats.program import ReadOptions
from wavefence.repair.stalls import estimate

LOAD = "global_load_dword v2, v[0:1], off"
OTHER_LOAD = "global_load_dword v3, v[0:1], off"
READ = "v_mov_b32 v9, v2"
OTHER_READ = "v_mov_b32 v9, v3"
WORK = "v_mov_b32 v8, 0"
DRAIN = "s_waitcnt vmcnt(0)"


def source(*lines):
    return "\n".join([*lines, "s_endpgm"]) + "\n"


def tightened(*lines, gpu="gfx90a"):
    result = wavefence.fix(source(*lines), gpu, tighten=True)
    assert wavefence.check(result.text, gpu).ok
    assert wavefence.fix(result.text, gpu, tighten=True).text == result.text
    return [line.strip() for line in result.text.splitlines()[:-1]]


def test_one_early_drain_becomes_a_loose_wait_before_each_use():
    assert tightened(LOAD, OTHER_LOAD, DRAIN, WORK, READ, OTHER_READ) == [
        *[LOAD, OTHER_LOAD, WORK],
        *["s_waitcnt vmcnt(1)", READ, DRAIN, OTHER_READ],
    ]


def test_a_wait_that_nothing_needs_goes():
    assert tightened(LOAD, DRAIN, READ, DRAIN, WORK) == [LOAD, DRAIN, READ, WORK]


def test_an_lds_result_is_counted_though_a_scalar_load_is_pending():
    loads = ["s_load_dword s4, s[0:1], 0", "ds_read_b32 v2, v0", "ds_read_b32 v3, v0"]
    assert tightened(*loads, "s_waitcnt lgkmcnt(0)", READ) == [*loads, "s_waitcnt lgkmcnt(1)", READ]


def test_a_wait_for_the_first_trip_leaves_the_loop():
    before = ["s_load_dword s4, s[0:1], 0", "loop:", "s_waitcnt lgkmcnt(0)"]
    rest = ["s_add_u32 s5, s5, s4", "s_cbranch_scc0 loop"]
    assert tightened(*before, *rest) == [before[0], before[2], "loop:", *rest]


@pytest.mark.parametrize(
    "later",
    [
        "global_store_dword v[0:1], v4, off",
        "global_atomic_add v[0:1], v4, off",
        "ds_write_b32 v0, v4",
        "s_barrier",
        "s_sendmsg sendmsg(MSG_INTERRUPT)",
        "buffer_wbinvl1_vol",
        "global_load_dword v5, v[0:1], off glc",
    ],
)
def test_what_a_wait_had_finished_is_still_finished_where_others_could_tell(later):
    assert tightened(LOAD, DRAIN, WORK, later, READ) == [LOAD, WORK, DRAIN, later, READ]


def test_a_plain_load_stays_behind_a_coherent_one():
    lines = [LOAD + " glc", DRAIN, OTHER_LOAD]
    assert tightened(*lines) == lines


def test_a_loop_gets_no_more_waits_unless_they_pay_and_the_rest_is_still_tightened():
    loop = ["loop:", LOAD, OTHER_LOAD, DRAIN, READ, OTHER_READ, "s_cbranch_scc0 loop"]
    assert tightened(*loop, LOAD, DRAIN, WORK, READ) == [*loop, LOAD, WORK, DRAIN, READ]


def test_a_marked_wait_stays():
    lines = [LOAD, DRAIN + " ; wavefence: keep", WORK, READ]
    assert tightened(*lines) == lines


def test_a_removed_wait_that_was_a_wait_state_is_made_up_for():
    lines = ["v_readfirstlane_b32 s4, v0", "s_nop 3", DRAIN, "buffer_load_dword v2, off, s[0:3], s4"]
    assert tightened(*lines) == [lines[0], "s_nop 4", lines[3]]


def test_each_change_has_its_reason():
    changes = wavefence.fix(source(LOAD, DRAIN, WORK, READ), "gfx90a", tighten=True).changes
    assert [(each.line, each.rule, each.reason) for each in changes] == [
        (2, "tighten", "nothing needs that wait here"),
        (4, "tighten", "v2 must be free here"),
    ]


def test_llc_drops_the_wait_between_two_lds_reads_but_keeps_a_written_one():
    read = "$vgpr2 = DS_READ_B32_gfx9 $vgpr0, 0, 0, implicit $exec :: (load (s32), addrspace 3)"
    lines = [read, read, "S_WAITCNT 0", "S_ENDPGM 0"]
    assert len(run_pass("si-insert-waitcnts", mir("\n".join(lines)), "gfx900")) == len(lines) + 1
    assert run_pass("si-insert-waitcnts", mir("\n".join(lines)), "gfx900", "--tighten") == lines


@pytest.mark.parametrize(
    ("lines", "cycles"),
    [
        ([LOAD, DRAIN], 400),
        ([LOAD, WORK, WORK, DRAIN], 392),
        ([LOAD, OTHER_LOAD, "s_waitcnt vmcnt(1)"], 396),
        (["loop:", "ds_read_b32 v2, v0", "s_waitcnt lgkmcnt(0)", "s_cbranch_scc0 loop"], 16 * 64),
    ],
)
def test_the_latency_model(lines, cycles):
    program = open_unit(Unit("a.s", source(*lines).encode()), ReadOptions("gfx90a"))
    result = estimate(next(program.functions()))
    assert (result.waits, result.stall_cycles) == (1, cycles)
