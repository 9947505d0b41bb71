"""An edit is right for every build of the source and under every rule, and `fix` says what it left."""

import pytest
from assembly_sources import LOAD, USE, WAIT, fault_lines, fixed, source

import wavefence
from wavefence.api.fixing import Fixer
from wavefence.api.selection import Selection
from wavefence.formats.load import Unit
from wavefence.formats.program import ReadOptions

GPU = "gfx942:xnack-"
OTHER_LOAD = "global_load_dword v3, v0, s[0:1]"
OTHER_USE = "v_mov_b32 v4, v3"
WORK = "v_mov_b32 v8, 0"
FAR = " / ".join([WORK] * 21)
EARLY = f"{LOAD} / {OTHER_LOAD} / {WAIT} / {WORK} / {USE} / {OTHER_USE}"
LATE = f"{LOAD} / {OTHER_LOAD} / {WORK} / s_waitcnt vmcnt(1) / {USE} / {WAIT} / {OTHER_USE}"
DEFAULT = ".ifndef X / X = 1 / .endif"

pytestmark = pytest.mark.usefixtures("llvm")


def run(text, tighten=True, gpu=GPU, symbols=()):
    fixer = Fixer(Unit("a.s", text.encode()), ReadOptions(gpu, symbols=symbols), False, Selection())
    return fixer.run(tighten).text, " ".join(f"{line}: {note}" for line, note in fixer.notes())


@pytest.mark.parametrize(
    "code",
    [
        f"{LOAD} / {WAIT} / {FAR} / .if X / {USE} / .endif / {USE}",
        f"{LOAD} / {WAIT} / {FAR} / .if !X / {USE} / .endif / {WORK} / {USE}",
        f"{LOAD} / {WAIT} / {FAR} / .if !X / {USE} / .endif",
        f".if !X / {LOAD} / .endif / {FAR} / {WAIT} / {USE}",
        f"{LOAD} / .if X / {OTHER_LOAD} / .endif / {FAR} / {WAIT} / {USE}",
        f"{LOAD} / .rept X / {OTHER_LOAD} / .endr / {FAR} / {WAIT} / {USE}",
        f"{LOAD} / s_waitcnt vmcnt(1-X) / {FAR} / {WAIT} / {USE}",
        f".macro m / .if !X / {USE} / .endif / .endm / {LOAD} / {WAIT} / {FAR} / m / {WORK} / {USE}",
        f".macro m n / .rept \\n / {USE} / .endr / .endm / {LOAD} / {WAIT} / {FAR} / m 1-X / {WORK} / {USE}",
        f"R = 1 + 4 * X / {LOAD} / {WAIT} / {FAR} / v_mov_b32 v9, v[R] / {WORK} / {USE}",
        f".macro m n / R = \\n / .endm / m 1+4*X / {LOAD} / {WAIT} / {FAR} / v_mov_b32 v9, v[R] / {USE}",
        f".if !X / {LOAD} / s_branch l / .endif / {WAIT} / {FAR} / l: / {WAIT} / {USE}",
        f".if !X / v_rcp_f32 v4, v5 / .endif / s_waitcnt 0 / s_waitcnt 0 / {WORK}",
    ],
)
def test_tightening_leaves_a_wait_that_another_build_may_need(code):
    text = source(DEFAULT, code, "s_endpgm")
    tightened, notes = run(text)
    assert tightened == text
    assert "may differ in another build" in notes


def test_a_wait_stays_for_code_that_only_another_build_reaches():
    code = f".if !X / s_branch other / .endif / {WAIT} / {FAR} / join: / {WAIT} / {USE} / s_endpgm"
    text = source(DEFAULT, code, f"other: / {FAR} / {LOAD} / s_branch join")
    assert run(text)[0] == text


def test_a_symbol_from_the_command_line_varies():
    text = source(LOAD, WAIT, "v_mov_b32 v9, v[R]", USE, "s_endpgm")
    assert run(text, symbols=(("R", 5),))[0] == text


@pytest.mark.parametrize(
    "frame",
    [
        f"{DEFAULT} / @",
        f".if 1 / {WAIT} / {FAR} / @ / {FAR} / {LOAD} / {WAIT} / .endif",
        f".rept 2 / {WORK} / .endr / @",
    ],
)
def test_tightening_goes_on_where_all_builds_agree(frame):
    text = source(frame, "s_endpgm")
    assert run(text.replace("@\n", source(EARLY)))[0] == text.replace("@\n", source(LATE))


@pytest.mark.parametrize(
    "head", [".type f,@function / f:", ".globl f / f:", f".type f,@function / f: / {OTHER_LOAD}", "f:"]
)
def test_what_may_be_called_keeps_its_entry_wait(head):
    text = source(head, "s_waitcnt vmcnt(0) expcnt(0) lgkmcnt(0)", USE, "s_endpgm")
    tightened, notes = run(text)
    assert tightened == text
    assert "caller" in notes


def test_a_preload_prologue_keeps_its_size():
    settings = (
        "user_sgpr_kernarg_preload_length 1",
        "next_free_vgpr 9",
        "next_free_sgpr 8",
        "accum_offset 4",
    )
    descriptor = [
        ".rodata / .amdhsa_kernel k",
        *[f".amdhsa_{each}" for each in settings],
        ".end_amdhsa_kernel",
    ]
    prologue = [".p2align 8 / k: / s_load_dword s2, s[0:1], 0 / s_waitcnt lgkmcnt(0)", *["s_nop 0"] * 61]
    tightened, notes = run(source(*prologue, EARLY, "s_endpgm", *descriptor))
    assert tightened == source(*prologue, LATE, "s_endpgm", *descriptor)
    assert notes.startswith("4: left this wait alone: the prologue")


def test_a_wait_that_is_a_raw_word_goes_with_its_disassembly():
    text = source(EARLY.replace(WAIT, f".long 0xBF8C0F70 ; {WAIT}"), "s_endpgm")
    assert run(text) == (source(LATE, "s_endpgm"), "")


def test_a_wait_does_not_move_into_a_macro_and_the_rest_is_tightened():
    start = f".macro m / {WORK} / {USE} / .endm / {LOAD} / {WAIT} / m"
    tightened, notes = run(source(start, EARLY, "s_endpgm"))
    assert tightened == source(start, LATE, "s_endpgm")
    assert notes.startswith("6: left this wait alone: it would have to move into a macro")


def test_tightening_that_cannot_be_written_is_left_out():
    text = source("s_getpc_b64 s[4:5] / s_add_u32 s4, s4, s2", EARLY, "s_endpgm")
    tightened, notes = run(text)
    assert tightened == text
    assert notes.startswith("1: left the waits as they are")
    assert "computed offset" in notes


def test_tightening_adds_no_wait_for_a_path_that_cannot_run():
    test = "s_cmp_eq_u32 s4, 0 / s_cbranch_scc1"
    text = source(
        f"{test} a / {LOAD} / a: / s_cmp_eq_u32 s4, 0 / s_cbranch_scc0 b / {USE} / b:",
        "s_waitcnt lgkmcnt(0)",
        "s_endpgm",
    )
    assert fault_lines(text, GPU) == []
    assert "vmcnt" not in run(text)[0]


def test_tightening_adds_no_wait_for_a_finding_that_is_ignored():
    text = source(LOAD, f"{USE} ; wavefence: ignore", "s_waitcnt lgkmcnt(0)", "s_endpgm")
    assert "vmcnt" not in run(text)[0]


@pytest.mark.parametrize(("options", "comment"), [({"select": ["wait"]}, ""), ({}, " ; wavefence: ignore")])
def test_no_edit_adds_a_fault_that_the_filter_would_hide(options, comment):
    text = source(LOAD, "v_rcp_f32 v4, v5", WAIT, "v_add_f32 v6, v4, v4" + comment, USE, "s_endpgm")
    tightened = wavefence.fix(text, GPU, tighten=True, **options).text
    assert tightened != text
    assert fault_lines(tightened.replace(comment, ""), GPU) == []


def test_a_hidden_fault_that_the_source_came_with_stays():
    hazard = "v_rcp_f32 v4, v5 / v_add_f32 v6, v4, v4"
    result = wavefence.fix(source(EARLY, hazard, "s_endpgm"), GPU, tighten=True, select=["wait"])
    assert result.text == source(LATE, hazard, "s_endpgm")


@pytest.mark.parametrize(
    "sketch",
    [
        f"{LOAD} / .if X / {OTHER_LOAD} / .endif / WAIT / {USE}",
        f"{LOAD} / .rept X / {OTHER_LOAD} / .endr / WAIT / {USE}",
        f"{LOAD} / .if X / s_waitcnt vmcnt(1) / .endif / WAIT / {USE}",
        f"{LOAD} / s_waitcnt vmcnt(X) / WAIT / {USE}",
    ],
)
def test_a_repair_holds_for_every_build(sketch):
    text = source(DEFAULT, sketch, "s_endpgm")
    assert fixed(text.replace("WAIT\n", ""), GPU) == text.replace("WAIT", WAIT)


@pytest.mark.parametrize(
    "code",
    [
        f".if !X / s_cbranch_scc1 3 / .endif / {LOAD} / {USE}",
        f"s_cbranch_scc1 3 / {LOAD} / .if X / {USE} / .else / {WORK} / .endif",
    ],
)
def test_an_offset_that_would_be_wrong_in_another_build_is_refused(code):
    with pytest.raises(wavefence.FixError, match="wrong in another build"):
        wavefence.fix(source(DEFAULT, code, "s_endpgm"), GPU)


def test_an_offset_moves_with_an_edit_in_its_own_arm():
    text = source(f".if 1 / s_cbranch_scc1 3 / {LOAD} / {USE} / .endif / s_endpgm")
    assert "s_cbranch_scc1 4" in fixed(text, GPU)


def test_a_repair_that_may_not_hold_for_other_builds_says_so():
    hazard = f"v_readfirstlane_b32 s4, v0 / .if X / {WORK} / .endif / buffer_load_dword v2, off, s[0:3], s4"
    assert "other builds may need more" in run(source(DEFAULT, hazard, "s_endpgm"), tighten=False)[1]


def test_a_clause_that_is_a_raw_word_is_repaired():
    rest = "s_mov_b32 s4, 0 / s_mov_b32 s5, 0 / s_endpgm"
    assert fixed(source(".long 0xBF850001 ; s_clause 1", rest), "gfx1100") == source(rest)


def test_the_warnings_that_are_left_are_counted():
    text = source("ds_write_b32 v1, v0 / s_barrier / ds_read_b32 v3, v2 / s_endpgm")
    (report,) = wavefence.check(text, GPU).files
    assert [each.severity for each in report.findings] == ["warning", "warning"]
    assert run(text, tighten=False) == (text, "0: left 2 warnings; --strict repairs them")


ADDRESS = "s_getpc_b64 s[4:5] / s_add_u32 s4, s4, 8 / s_addc_u32 s5, s5, 0"


@pytest.mark.parametrize(
    "access",
    [
        "s_load_dword s6, s[4:5], 24",
        "s_load_dword s6, s[4:5], s7",
        "s_mov_b64 s[8:9], s[4:5] / s_load_dword s6, s[8:9], 28",
        "s_branch l / l: / s_load_dword s6, s[4:5], 28",
        "v_mov_b32 v6, s4",
    ],
)
def test_an_access_beyond_a_pc_relative_address_is_not_moved_off_its_data(access):
    with pytest.raises(wavefence.FixError, match="would land elsewhere"):
        wavefence.fix(source(ADDRESS, LOAD, USE, access, "s_endpgm / .long 0x1234"), GPU)


def test_an_access_that_moves_with_its_address_is_no_obstacle():
    text = source(
        ADDRESS.replace("8", "@"),
        LOAD,
        "WAIT",
        USE,
        "s_load_dword s6, s[4:5], 4",
        "s_endpgm / s_nop 1 / s_nop 2",
    )
    repaired = fixed(text.replace("WAIT\n", "").replace("@", "32"), GPU)
    assert repaired == text.replace("WAIT", WAIT).replace("@", "36")
