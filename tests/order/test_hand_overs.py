import re

import pytest
from marked_kernels import assert_as_marked, faults, kernel

import wavefence

SETUP = "s_load_dwordx8 s[4:11], s[0:1], 0 | v_lshlrev_b32 v1, 2, v0 | v_mov_b32 v2, 0 | v_mov_b32 v3, 1\n"
DATA = "global_store_dword v1, v0, s[4:5]"
FLAG = "global_store_dword v2, v3, s[6:7]"
WAIT = "s_waitcnt vmcnt(0)"
LOAD = "global_load_dword v5, v1, s[4:5]"
FIRST_LANE = "v_cmp_eq_u32 vcc, 0, v0 | s_and_saveexec_b64 s[12:13], vcc | s_cbranch_execz end"
ORDER = {"select": ["order"]}


def program(body, work_items=0):
    text = kernel(f"{SETUP} s_waitcnt lgkmcnt(0)\n{body}\nend:", work_items)
    return text.replace(".amdhsa_accum", ".amdhsa_user_sgpr_kernarg_segment_ptr 1\n.amdhsa_accum")


def marked(body, gpu="gfx942", work_items=0):
    assert_as_marked(program(body, work_items), gpu, **ORDER)


def found(body, gpu="gfx942", work_items=0, **options):
    return [(each.severity, each.rule) for each in faults(program(body, work_items), gpu, **ORDER, **options)]


def poll(bits, inside=""):
    return f"""poll: {inside}
        global_load_dword v4, v2, s[6:7] {bits}
        {WAIT} | v_cmp_eq_u32 vcc, 0, v4 | s_cbranch_vccnz poll
        """


@pytest.mark.parametrize(
    "body",
    [
        f"{DATA} sc1 | {WAIT} | {FLAG} sc1",
        f"{DATA} | buffer_wbl2 sc0 sc1 | {WAIT} | {FLAG} sc0 sc1",
        f"{DATA} sc1 | {LOAD} | s_waitcnt vmcnt(1) | {FLAG} sc1",
        f"{DATA} sc1 | {WAIT} | {FLAG} sc1 | {FLAG} offset:4 sc1",
        f"{DATA} | {WAIT} | {FLAG} sc1 ; warning order-release",
        f"{DATA} sc1 | {FLAG} sc1 ; warning order-release",
        f"{LOAD} | {DATA} sc1 | s_waitcnt vmcnt(1) | {FLAG} sc1 ; warning order-release",
        f"buffer_wbl2 sc1 | {DATA} | {WAIT} | {FLAG} sc1 ; warning order-release",
        f"{DATA} sc1 | {WAIT} | {FLAG} sc0 sc1 ; warning order-release",
        f"{DATA} | buffer_wbl2 sc1 | {WAIT} | {FLAG} ; warning order-scope",
        f"{DATA} | {WAIT} | s_store_dword s8, s[6:7], 0 glc ; warning order-release",
        f"{DATA} sc1 | s_cbranch_scc1 on | {WAIT} | on: | {FLAG} sc1 ; warning order-release",
        f"{DATA} | {WAIT} | global_atomic_add v2, v3, s[6:7] ; warning order-release",
    ],
)
def test_data_is_complete_and_visible_before_its_flag(body):
    marked(body)


@pytest.mark.parametrize(
    "body",
    [
        f"{DATA} | global_atomic_add v2, v3, s[6:7]",
        f"{DATA} | {WAIT} | global_atomic_add_f32 v2, v3, s[6:7]",
        f"{DATA} | {DATA} offset:4 sc1",
        f"{DATA} | global_store_dword v1, v2, s[6:7] sc1",
        f"scratch_store_dword off, v0, off | {FLAG} sc1",
        # A work queue, a compare-and-swap loop, and a bound that is loaded on each trip.
        f"""next: | global_atomic_add v4, v2, v3, s[6:7] sc0 | {WAIT} | v_cmp_gt_u32 vcc, s8, v4
            s_cbranch_vccz end | global_load_dword v5, v4, s[4:5] | {WAIT} | {DATA} | s_branch next""",
        f"""{DATA} | again: | v_add_f32 v6, 1.0, v7 | global_atomic_cmpswap v4, v2, v[6:7], s[6:7] sc0
            {WAIT} | v_cmp_ne_u32 vcc, v4, v7 | v_mov_b32 v7, v4 | s_cbranch_vccnz again | {LOAD}""",
        f"""again: | global_load_dword v4, v2, s[6:7] sc0 sc1 | {WAIT} | v_add_u32 v3, 1, v3
            v_cmp_lt_u32 vcc, v3, v4 | s_cbranch_vccnz again | {LOAD}""",
    ],
)
def test_other_uses_of_atomics_and_scopes_are_no_hand_overs(body):
    marked(body)


def test_a_path_that_cannot_happen_is_no_fault():
    skip = "s_cmp_eq_u32 s8, 0 | s_cbranch_scc1"
    marked(f"{skip} on | {DATA} sc1 | on: | {skip} flag | {WAIT} | flag: | {FLAG} sc1")


def test_only_the_data_of_a_publisher_that_writes_through_must_be_written_through():
    other = "global_store_dword v1, v0, s[8:9]"
    marked(f"{other} | s_cbranch_scc1 end | {DATA} sc1 | {WAIT} | {FLAG} sc1")
    marked(f"{other} | {DATA} sc1 | {WAIT} | {FLAG} sc1 ; warning order-release")


def test_each_wave_waits_before_the_barrier():
    late = f"{DATA} sc1 | s_barrier | {WAIT} | {FIRST_LANE} | {FLAG} sc1"
    marked(late + " ; warning order-waves", work_items=256)
    marked(late, work_items=64)
    marked(f"{DATA} sc1 | {WAIT} | s_barrier | {FIRST_LANE} | {FLAG} sc1", work_items=256)
    fixed = wavefence.fix(program(late, 256), "gfx942", strict=True, **ORDER).text
    assert f"{WAIT}\ns_barrier" in fixed


def test_a_split_barrier_needs_the_wait_before_its_signal():
    def rules(middle):
        store = "global_store_b32 v1, v0, s[4:5]"
        text = kernel(
            f"v_mov_b32 v2, 0 | {store} | {middle} | global_store_b32 v2, v2, s[6:7] scope:SCOPE_DEV"
        )
        return [each.rule for each in faults(text, "gfx1201", **ORDER)]

    assert rules("s_wait_storecnt 0 | s_barrier_signal -1 | s_barrier_wait -1") == []
    assert rules("s_barrier_signal -1 | s_wait_storecnt 0 | s_barrier_wait -1") == ["order-waves"]


def test_one_wave_cannot_speak_for_others_without_a_barrier():
    body = f"{DATA} sc1 | {WAIT} | {FIRST_LANE} | {FLAG} sc1"
    assert found(body, work_items=256) == [("warning", "order-waves")]
    assert found(body, work_items=64) == []
    with pytest.raises(wavefence.FixError, match="no safe repair"):
        wavefence.fix(program(body, 256), "gfx942", strict=True, **ORDER)


def test_llvms_write_back_after_a_barrier_is_a_note():
    text = program(f"{DATA} | s_barrier | {FIRST_LANE} | buffer_wbl2 sc1 | {WAIT} | {FLAG} sc1", 256)
    findings = wavefence.check(text, "gfx942", **ORDER).findings
    assert [(each.severity, each.rule) for each in findings] == [("note", "order-waves")]


def test_a_write_back_in_flight_gives_one_finding():
    text = program(f"{DATA} | buffer_wbl2 sc1 | {FLAG} sc1")
    assert [each.rule for each in faults(text, "gfx942")] == ["wait-write-back"]
    assert [each.rule for each in faults(text, "gfx942", **ORDER)] == ["order-release"]


@pytest.mark.parametrize(
    "body",
    [
        poll("sc1") + f"buffer_inv sc1 | {LOAD}",
        poll("sc1") + f"{LOAD} sc1 | global_load_dword v6, v1, s[8:9]",
        poll("", "| buffer_inv sc1") + f"buffer_inv sc1 | {LOAD}",
        poll("sc1") + f"{LOAD} ; warning order-acquire\n {LOAD} offset:4",
        poll("sc1") + f"{LOAD} sc1 | {LOAD} offset:4 ; warning order-acquire",
        poll("sc1") + f"buffer_inv sc0 | {LOAD} ; warning order-acquire",
        poll("sc1", "| buffer_inv sc1") + f"{LOAD} ; warning order-acquire",
        poll("; error order-poll") + f"buffer_inv sc1 | {LOAD}",
        poll("sc0 ; error order-poll") + f"{LOAD} sc1",
        poll("; error order-poll"),
        poll("sc1 ; warning order-scope") + f"buffer_inv sc0 sc1 | {LOAD}",
        """poll: | s_load_dword s12, s[6:7], 0 ; error order-poll
            s_waitcnt lgkmcnt(0) | s_cmp_eq_u32 s12, 1 | s_cbranch_scc0 poll""",
    ],
)
def test_a_poll_and_the_loads_after_it_miss_stale_lines(body):
    marked(body)


def test_a_poll_with_a_time_out_is_a_warning():
    time_out = "| s_sleep 1 | s_add_u32 s8, s8, 1 | s_cbranch_scc1 end"
    marked(poll("; warning order-poll", time_out) + f"buffer_inv sc1 | {LOAD}")


def test_a_ticket_may_pass_through_lds():
    marked(f"""global_atomic_add v4, v2, v3, s[6:7] sc0 | {WAIT} | ds_write_b32 v2, v4 | s_barrier
        ds_read_b32 v6, v2 | s_waitcnt lgkmcnt(0) | v_cmp_eq_u32 vcc, s8, v6 | s_cbranch_vccz end
        {LOAD} ; warning order-acquire""")


def test_clearing_a_flag_is_no_release_but_clearing_a_lock_is():
    clear = f"buffer_inv sc1 | {DATA} | global_store_dword v2, v2, s[6:7] sc1"
    marked(poll("sc1") + clear)
    lock = poll("sc0").replace("global_load_dword v4, v2,", "global_atomic_swap v4, v2, v3,")
    marked(lock + clear + " ; warning order-release")


def test_a_flag_whose_value_is_passed_on_is_the_message_itself():
    marked(poll("sc1") + f"{LOAD} | v_add_u32 v4, 1, v4 | global_store_dword v1, v4, s[6:7] sc1")


def test_a_waived_finding_hides_only_itself():
    text = program(poll("sc1") + f"{LOAD} ; wavefence: ignore[order-acquire]\n {LOAD} offset:4")
    (finding,) = faults(text, "gfx942", **ORDER)
    assert "offset:4" in text.split("\n")[finding.line - 1]


def test_llvm_22_and_older_gpus_have_no_such_rules():
    body = poll("glc") + LOAD
    assert found(body, "gfx90a") == [("warning", "order-acquire")]
    assert found(body, "gfx90a", compat="llvm22") == found(body, "gfx908") == []


def test_a_comment_makes_a_flag_of_any_store_and_errors_of_faults():
    assert found(f"{DATA} | {FLAG}", "gfx90a") == []
    text = program(f"{DATA} | {FLAG} ; wavefence: release system for the host")
    assert [(each.severity, each.rule) for each in faults(text, "gfx90a")] == [("error", "order-release")]
    assert f"{DATA}\nbuffer_wbl2\n{WAIT}\n{FLAG} ;" in wavefence.fix(text, "gfx90a").text


def test_a_comment_makes_a_flag_of_a_load_in_no_loop():
    body = f"global_load_dword v4, v2, s[6:7] sc1 // wavefence: acquire agent\n {WAIT} | {LOAD}"
    assert found(body) == [("error", "order-acquire")]


def test_a_comment_at_a_macro_call_or_in_an_include_reaches_the_flag(tmp_path):
    (tmp_path / "flag.inc").write_text(f"{FLAG} sc1 ; wavefence: release agent\n")
    macro = f".macro signal\ns_nop 0\n{FLAG} sc1\n.endm\n"
    for text in (
        macro + program(f"{DATA} | signal ; wavefence: release agent"),
        program(f'{DATA} | .include "flag.inc"'),
    ):
        assert [each.severity for each in faults(text, "gfx942", include=[str(tmp_path)])] == ["error"]


def test_a_repaired_scope_keeps_the_symbols_of_its_line():
    line = "global_store_dword v[zero], v3, s[6:7] offset:2*4"
    text = ".set zero, 2\n" + program(f"{line}, nt ; wavefence: release agent")
    assert f"{line} nt sc1 ; wavefence" in wavefence.fix(text, "gfx942").text


@pytest.mark.parametrize(
    ("line", "message"),
    [
        (f"{FLAG} ; wavefence: release", "takes a scope"),
        (f"{FLAG} ; wavefence: release agnet", "did you mean 'agent'"),
        (f"{FLAG} ; wavefence: relase agent", "did you mean 'release'"),
        (f"{FLAG} ; wavefence: acquire agent", "belongs on the line of the load"),
        ("s_nop 0 ; wavefence: release agent", "belongs on the line of the store"),
        (".p2align 2 ; wavefence: release agent", "belongs on the line of the store"),
        ("; wavefence: release agent", "belongs on the line of the store"),
    ],
)
@pytest.mark.parametrize("run", [wavefence.check, wavefence.fix])
def test_a_slip_in_a_comment_is_an_error_at_its_line(line, message, run):
    with pytest.raises(wavefence.InputError, match=re.escape(message)) as raised:
        run(f"s_nop 0\n{line}\n{FLAG}\ns_endpgm\n", "gfx942")
    assert raised.value.line == 2


def test_a_remark_that_names_wavefence_is_no_slip():
    marked("s_nop 0 ; wavefence: this is fine")
