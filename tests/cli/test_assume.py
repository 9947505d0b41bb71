"""`--assume 'gemm_*: K > 1'`, as an option, a setting and a keyword."""

from pathlib import Path

import pytest
from command_line import found, run, write
from declared_kernels import assembled, kernel

import wavefence

pytestmark = pytest.mark.usefixtures("workdir")

USED, FAULT, UNMATCHED = "assumption-used", "wait-vmcnt", "assumption-unmatched"
ARGUMENTS = {"out": (0, 8), "M": (8, 4), "K": (12, 4), "low": (16, 2), "high": (18, 2)}
LOADS = "s_load_dwordx4 s[4:7], s[0:1], 0"
SKIP = (
    "s_waitcnt lgkmcnt(0) | buffer_load_dword v1, off, s[12:15], 0 | {} | s_cbranch_scc1 .La"
    " | s_waitcnt vmcnt(0) | .La: | v_mov_b32 v2, v1"
)
SHORT = SKIP.format("s_cmp_le_i32 s7, 1")


def declared(body, gpu="gfx942", arguments=ARGUMENTS, name="k", **settings):
    listed = ", ".join(
        f"{{.name: {each}, .offset: {offset}, .size: {size}, .value_kind: by_value}}"
        for each, (offset, size) in arguments.items()
    )
    text = kernel(gpu, body, {"args": f"[{listed}]"}, **settings)
    for before in (".type k", "\nk", "_kernel k", "name: k", "symbol: k"):
        text = text.replace(before, before[:-1] + name)
    return text


def findings(source, *facts):
    return wavefence.check(source, assume=facts, ignore=["kernel-*", "hazard-*"]).findings


def rules(source, *facts):
    return [each.rule for each in findings(source, *facts)]


@pytest.mark.parametrize(
    ("fact", "loads", "test", "verdict"),
    [
        ("K > 1", LOADS, "s_cmp_le_i32 s7, 1", USED),
        ("K > 0", LOADS, "s_cmp_le_i32 s7, 1", FAULT),
        ("M > 1", LOADS, "s_cmp_le_i32 s7, 1", FAULT),
        ("M > 5 and arg[0xc] > 1: two tiles", LOADS, "s_cmp_le_i32 s7, 1", USED),
        ("K > 1", f"{LOADS} | s_waitcnt 0 | s_load_dword s7, s[0:1], 8", "s_cmp_le_i32 s7, 1", FAULT),
        ("K > 1", f"{LOADS} | s_load_dword s9, s[0:1], 12", "s_cmp_le_i32 s9, 1", USED),
        ("K > 1", f"{LOADS} | s_load_dword s9, s[2:3], 12", "s_cmp_le_i32 s9, 1", FAULT),
        ("K > 1", f"{LOADS} | s_load_dword s9, s[0:1], s2 offset:12", "s_cmp_le_i32 s9, 1", FAULT),
        ("K > 1", "s_add_u32 s0, s0, 8 | s_load_dword s9, s[0:1], 4", "s_cmp_le_i32 s9, 1", USED),
        ("M < K", "s_load_dword s9, s[0:1], 8 | s_load_dword s8, s[0:1], 12", "s_cmp_ge_u32 s9, s8", USED),
        ("out % 16 == 0", LOADS, "s_bitcmp1_b32 s4, 3", USED),
        ("high > 1", "s_load_dword s9, s[0:1], 16", "s_lshr_b32 s9, s9, 16 | s_cmp_le_u32 s9, 1", USED),
        ("low < 8", "s_load_dword s9, s[0:1], 16", "s_cmp_ge_u32 s9, 8", FAULT),
        (
            "-4 <= low < 8",
            "s_load_dword s9, s[0:1], 16",
            "s_and_b32 s9, s9, 0xffff | s_cmp_ge_u32 s9, 8",
            FAULT,
        ),
    ],
)
def test_a_fact_holds_for_just_the_registers_that_its_argument_is_loaded_into(fact, loads, test, verdict):
    assert rules(declared(f"{loads} | {SKIP.format(test)}"), f"k: {fact}") == [verdict]


@pytest.mark.parametrize(("gpu", "offset"), [("gfx700", 2), ("gfx803", 8), ("gfx1030", 8), ("gfx1100", 8)])
def test_offsets_on_other_gpus(gpu, offset):
    source = declared(f"s_load_dwordx2 s[6:7], s[0:1], {offset} | {SHORT}", gpu)
    assert (rules(source, "k: K > 1"), rules(source, "k: M > 1")) == ([USED], [FAULT])


def test_a_load_of_half_a_word():
    body = SHORT.replace("s_waitcnt lgkmcnt(0)", "s_wait_kmcnt 0").replace(
        "s_waitcnt vmcnt(0)", "s_wait_loadcnt 0"
    )
    source = declared(f"s_load_u16 s7, s[0:1], 18 | {body.replace(':15], 0', ':15], null')}", "gfx1201")
    assert rules(source, "k: high > 1") == [USED]


@pytest.mark.parametrize("skipped", ["", "s_mov_b32 s7, s3"])
def test_a_preloaded_argument_on_both_entries(skipped):
    """LLVM's prologue leads to the second entry, and Tensile's goes round it."""
    prologue = "s_load_dwordx2 s[2:3], s[0:1], 8 | s_waitcnt 0"
    if skipped:
        start = f"{prologue} | {skipped} | s_branch .Lb | .p2align 8 | {skipped} | .Lb:"
    else:
        start = f"{prologue} | s_branch .Lb | .p2align 8 | .Lb: | s_mov_b32 s7, s3"
    preload = {"user_sgpr_kernarg_preload_length": 2, "user_sgpr_kernarg_preload_offset": 2}
    source = declared(f"{start} | {SHORT}", **preload)
    assert set(rules(source, "k: K > 1")) == {USED}
    assert rules(source, "k: M > 1") == [FAULT]


def test_it_bounds_lds_addresses(llvm):
    body = f"{LOADS} | s_waitcnt 0 | v_and_b32 v0, 0x3ff, v0 | v_lshlrev_b32 v1, 2, v0"
    body += " | ds_write_b32 v1, v0 offset:4096 | v_add_u32 v4, s7, v1 | ds_read_b32 v3, v4"
    binary = assembled(llvm, declared(body), "gfx942")
    assert rules(binary, "k: M < 1024") == ["race-undecided"]
    assert rules(binary, "k: K < 1024") == [USED]
    (note,) = findings(binary, "k: K != 7", "k: K < 1024")
    assert note.message.startswith("assumed K < 1024,")


def test_a_name_may_have_spaces_as_tensiles_do():
    assert rules(declared(f"{LOADS} | {SHORT}", arguments={"Gemm info": (12, 4)}), "k: Gemm info > 1") == [
        USED
    ]


def test_equal_code_is_judged_by_its_own_name_and_arguments(llvm):
    body, swapped = f"{LOADS} | {SHORT}", ARGUMENTS | {"M": (12, 4), "K": (8, 4)}
    sources = [
        declared(body, name="k1"),
        declared(body, name="k2", arguments=swapped),
        declared(body, name="j"),
    ]
    paths = [write(f"{number}.co", assembled(llvm, each, "gfx942")) for number, each in enumerate(sources)]
    for _ in ("checked", "from the cache"):
        words = ["--ignore=kernel-*,hazard-*", "-j1", *paths]
        assert [rule for rule, _ in found("--assume=k?: K > 1", *words)] == [USED, FAULT, FAULT]
        assert [rule for rule, _ in found("--assume=*: M > 1", *words)] == [FAULT, USED, FAULT]
        assert [rule for rule, _ in found(*words)] == [FAULT] * 3
        assert run("check", "--assume=k?: K > 1", "--assume=gemm: K > 1", *words).err == (
            "wavefence: warning: assume: no kernel that was read has a name like 'gemm'\n"
        )


@pytest.mark.parametrize(
    "pattern", ["_ZN2ns4gemm*", "ns::gemm", "ns::gemm<4>", "void ns::gemm<4>(float*)", "*::g*m"]
)
def test_a_kernel_goes_by_its_symbol_or_its_readable_name(pattern):
    assert rules(declared(f"{LOADS} | {SHORT}", name="_ZN2ns4gemmILi4EEEvPf"), f"{pattern}: K > 1") == [USED]


def test_explain_takes_them_too_and_gives_the_readable_name(llvm):
    write("a.co", assembled(llvm, declared(f"{LOADS} | {SHORT}", name="_Z4gemmPf"), "gfx942"))
    plain, assuming = (run("explain", *words, "a.co:0x20").out for words in ([], ["--assume=gemm: K > 1"]))
    assert "in gemm(float*), on gfx942" in plain
    assert (f"[{FAULT}]" in plain, f"[{FAULT}]" in assuming) == (True, False)


def test_a_pattern_that_fits_no_kernel_is_a_warning():
    with pytest.warns(UserWarning, match="no kernel that was read has a name like 'gemm'"):
        assert rules(declared(f"{LOADS} | {SHORT}"), "gemm: K > 1") == [FAULT]


@pytest.mark.parametrize(
    ("fact", "problem"),
    [
        ("hihg > 1", "this kernel has no argument 'hihg'; did you mean 'high'?"),
        ("k > 1", "this kernel has no argument 'k'; did you mean 'K'?"),
        ("arg[2] > 1", "no argument starts at byte 2; arg[...] takes an offset, not an index"),
        ("out > 1", "'out' has 8 bytes; state it of one word, such as arg[0x0]"),
        ("arg[32] > 1", "no scalar load at a fixed offset, and no preloading, puts arg[32] in registers"),
    ],
)
def test_a_fact_that_fits_no_argument_is_a_warning(fact, problem):
    warning, fault = findings(declared(f"{LOADS} | {SHORT}"), f"k: {fact}")
    assert (warning.severity, warning.rule, fault.rule) == ("warning", UNMATCHED, FAULT)
    assert warning.message == f"the assumption {fact} is not used: {problem}"


def test_the_setting_serves_check_and_fix_and_is_listed_under_any_filter():
    write("wavefence.toml", 'assume = ["k: K > 1"]\nselect = ["wait-*"]\nrisk = "high"\n')
    write("a.s", declared(f"{LOADS} | {SHORT}"))
    assert run("fix", "a.s") == (0, "", "")
    assert found("--write-baseline=known.json", "a.s") == [(USED, 4)]
    assert USED not in Path("known.json").read_text()
    assert found("a.s") == found("--baseline=known.json", "a.s") == [(USED, 4)]


def test_a_large_report_lists_each_assumption_once():
    faults = " | ".join(["buffer_load_dword v3, off, s[12:15], 0 | v_mov_b32 v4, v3"] * 30)
    second = SKIP.format("s_cmp_le_i32 s6, 1").replace(".La", ".Lb")
    paths = [write(name, declared(f"{LOADS} | {SHORT} | {second} | {faults}")) for name in ("a.s", "b.s")]
    lines = run("check", "--assume=k: K > 1, M > 1, M < 99", *paths).out.splitlines()
    assert lines[-4:-2] == [f"a.s:4: assumed {each} > 1, here and in 1 more kernel" for each in "KM"]


@pytest.mark.parametrize(
    ("setting", "problem"),
    [
        ('"K > 1"', "assume takes a kernel's name and a fact"),
        ('"k: K > M or M > 9"', "takes no alternatives"),
        ('"k: K"', "takes comparisons such as K > 1"),
        ('"k: K + 1 > 2"', "'K + 1' is neither a number nor one argument"),
        ('{ k = "K > 1" }', "'assume' takes a list of strings"),
    ],
)
def test_a_slip_in_the_setting_names_its_file(setting, problem):
    write("wavefence.toml", f"assume = {setting}\n")
    status, _, error = run("check", write("a.s", declared("s_nop 0")))
    assert status == 2
    assert "wavefence.toml" in error
    assert problem in error
