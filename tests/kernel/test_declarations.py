"""The code against its descriptor and metadata, in flat sources, expanded sources and binaries."""

import pytest
from declared_kernels import FIRST_LINE, GPUS, assembled, findings, fixed, kernel, verdicts

import wavefence
from wavefence.checkers.kernel.rules import RULES
from wavefence.isa.target import get_target

SIZE = "private_segment_fixed_size"


def cases(gpu):
    """For each rule that the GPU has: its verdict, a faulty kernel and a correct one."""
    target = get_target(gpu)
    offset = 4 if target.generation < 8 else 16
    load = f"s_load_dwordx2 s[4:5], s[0:1], {offset} | v_add_f32 v1, s5, v0"
    scratch = {"user_sgpr_private_segment_buffer": 1, "system_sgpr_private_segment_wavefront_offset": 1}
    spill = "buffer_store_dword v0, off, s[0:3], 0 offset:8"
    if target.has("architected-flat-scratch"):
        scratch, spill = {"enable_private_segment": 1}, "scratch_store_dword off, v0, off offset:8"
    branch = "s_cmp_eq_u32 s{}, 0 | s_cbranch_scc1 .L | .L:"
    yield "error", "vgpr-count", kernel(gpu, "v_mov_b32 v32, 0"), kernel(gpu, "v_mov_b32 v31, 0")
    yield "error", "kernarg-size", *[kernel(gpu, load, kernarg_size=size) for size in (20, 24)]
    yield "error", "scratch", *[kernel(gpu, spill, **scratch, **{SIZE: size}) for size in (8, 12)]
    yield "warning", "metadata", *[kernel(gpu, "s_nop 0", {}, kernarg_size=size) for size in (8, 64)]
    yield "error", "end", kernel(gpu, "v_nop", end=""), kernel(gpu, "v_nop")
    yield "error", "undefined", kernel(gpu, branch.format(9)), kernel(gpu, branch.format(1))
    write = "s_mov_b32 m0, -1 | v_mov_b32 v1, 64 | ds_write_b32 v1, v0 offset:4"
    yield "warning", "lds-size", *[kernel(gpu, write, group_segment_fixed_size=size) for size in (68, 72)]
    if target.generation < 10:
        yield "error", "sgpr-count", kernel(gpu, "s_mov_b32 s40, 0"), kernel(gpu, "s_mov_b32 s31, 0")
    if target.has("gfx90a-insts"):
        body = "v_accvgpr_write_b32 a0, v0 | v_mov_b32 v8, 0"
        yield "error", "accum-offset", *[kernel(gpu, body, accum_offset=size) for size in (8, 12)]


@pytest.mark.parametrize("gpu", GPUS)
def test_each_rule_on_each_gpu(llvm, gpu):
    for severity, rule, faulty, correct in cases(gpu):
        assert (verdicts(faulty), verdicts(correct)) == ([(severity, rule)], [])
        assert verdicts(faulty, compat="llvm22") == []
        if gpu != "gfx700":  # which LLVM cannot disassemble
            assert verdicts(assembled(llvm, faulty, gpu)) == [(severity, rule)]
        if rule in ("end", "undefined"):
            with pytest.raises(wavefence.FixError, match="no safe repair"):
                fixed(faulty)
        else:
            repaired = fixed(faulty, strict=True)
            assert verdicts(repaired) == []
            assert verdicts(assembled(llvm, repaired, gpu) if gpu != "gfx700" else repaired) == []


def test_each_rule_has_a_case():
    assert {"kernel-" + case[1] for case in cases("gfx942")} == {rule.name for rule in RULES}


def test_a_source_with_macros_is_checked_and_fixed(llvm):
    for severity, rule, faulty, correct in cases("gfx942"):
        head = ".if 1\n.endif\n"
        assert (verdicts(head + faulty), verdicts(head + correct)) == ([(severity, rule)], [])
        if rule not in ("end", "undefined"):
            assert fixed(head + faulty, strict=True) == head + fixed(faulty, strict=True)


@pytest.mark.parametrize(
    ("gpu", "body", "settings", "expected"),
    [
        ("gfx900", "v_mov_b32 v6, 0", {"next_free_vgpr": 5}, [("note", "vgpr-count")]),
        ("gfx900", "s_mov_b32 s32, 0", {}, [("note", "sgpr-count")]),
        ("gfx900", "s_mov_b32 s38, 0 | s_mov_b64 vcc, 0", {}, [("error", "sgpr-count")]),
        ("gfx1100", "s_mov_b32 s100, 0", {}, []),
        ("gfx908", "v_accvgpr_write_b32 a31, v31", {}, []),
        ("gfx908", "v_accvgpr_write_b32 a32, v0", {}, [("error", "vgpr-count")]),
        ("gfx90a", "v_accvgpr_write_b32 a15, v0", {"accum_offset": 16}, []),
        ("gfx90a", "v_accvgpr_write_b32 a16, v0", {"accum_offset": 16}, [("error", "vgpr-count")]),
        ("gfx90a", "v_mov_b32 v16, 0", {"accum_offset": 16}, [("warning", "accum-offset")]),
        ("gfx1100", "v_mov_b16 v32.h, 0", {}, [("error", "vgpr-count")]),
        ("gfx1250", "s_set_vgpr_msb 0x40 | v_mov_b32 v1, 0", {}, [("error", "vgpr-count")]),
        ("gfx1201", "s_alloc_vgpr 64 | v_mov_b32 v40, 0", {}, []),
        ("gfx900", "s_set_gpr_idx_on 40, gpr_idx(DST) | v_mov_b32 v1, 0", {}, [("error", "vgpr-count")]),
    ],
)
def test_allocations(gpu, body, settings, expected):
    assert verdicts(kernel(gpu, body, **settings)) == expected


def test_vgprs_beyond_accum_offset_that_are_no_agprs_count_once():
    source = kernel("gfx942", "v_mov_b32 v16, 0 | v_mov_b32 v23, 0", accum_offset=16)
    assert [(each.severity, each.count) for each in findings(source)] == [("warning", 1)]
    assert ".amdhsa_accum_offset 24" in fixed(source, strict=True)


def test_one_finding_stands_for_all_places_that_are_not_waived():
    body = "v_mov_b32 v40, 0 ; wavefence: ignore kernel-vgpr-count | v_mov_b32 v41, 0 | v_mov_b32 v42, 0"
    assert [(each.line, each.count) for each in findings(kernel("gfx900", body))] == [(FIRST_LINE + 1, 2)]


@pytest.mark.parametrize(
    ("body", "is_faulty"),
    [
        ("s_load_dwordx4 s[4:7], s[0:1], 8 | v_add_f32 v1, s5, v0", False),
        ("s_load_dwordx4 s[4:7], s[0:1], 8 | v_add_f32 v1, s6, v0", True),
        ("s_load_dwordx4 s[4:7], s[0:1], 8 | s_mov_b32 s6, 0 | v_add_f32 v1, s6, v0", False),
        ("s_load_dwordx2 s[4:5], s[0:1], 12 | s_mov_b64 s[8:9], s[4:5] | v_add_f32 v1, s8, v0", False),
        ("s_load_dwordx2 s[4:5], s[0:1], 12 | s_mov_b64 s[8:9], s[4:5] | v_add_f32 v1, s9, v0", True),
        ("s_load_dwordx2 s[4:5], s[0:1], 12 | v_mad_u64_u32 v[2:3], vcc, v0, v0, s[4:5]", False),
        ("s_load_dword s4, s[0:1], 16 | s_cbranch_execz .L | s_mov_b32 s4, 0 | .L: | s_not_b32 s5, s4", True),
        ("s_add_u32 s8, s0, 16 | s_addc_u32 s9, s1, 0 | s_load_dword s4, s[8:9], 0 | s_not_b32 s5, s4", True),
        (
            "s_and_b32 s1, s1, 0xffff | s_movk_i32 s8, 16 | s_load_dword s4, s[0:1], s8 | s_not_b32 s5, s4",
            True,
        ),
        ("s_load_dwordx2 s[0:1], s[0:1], 0 | s_load_dword s4, s[0:1], 16 | s_not_b32 s5, s4", False),
        ("v_mov_b32 v1, 0 | global_load_ushort v2, v1, s[0:1] offset:16 | v_not_b32 v2, v2", True),
        (".L: | s_load_dword s4, s[0:1], 0 | s_add_u32 s0, s0, s4 | s_cbranch_scc1 .L", False),
    ],
)
def test_only_a_word_beyond_the_arguments_that_is_used_is_a_fault(body, is_faulty):
    expected = [("error", "kernarg-size")] * is_faulty
    assert verdicts(kernel("gfx942", body, kernarg_size=16)) == expected
    assert verdicts(kernel("gfx942", body, {"kernarg_segment_size": 16})) == expected
    assert verdicts(kernel("gfx942", body)) == []


@pytest.mark.parametrize(("register", "expected"), [("s3", []), ("s4", [("error", "kernarg-size")])])
def test_preloaded_arguments_count_too(register, expected):
    settings = {"kernarg_size": 8, "user_sgpr_kernarg_preload_length": 3}
    assert verdicts(kernel("gfx1250", f"s_not_b32 s9, {register}", **settings)) == expected


@pytest.mark.parametrize(
    ("head", "settings", "problem"),
    [
        ("", {"enable_private_segment": 1}, "declares none"),
        ("", {SIZE: 16}, "does not enable"),
        ("", {SIZE: 16, "enable_private_segment": 1}, None),
        ("", {"uses_dynamic_stack": 1, "enable_private_segment": 1}, None),
        ("s_mov_b64 s[4:5], src_private_base | ", {}, None),
    ],
)
def test_scratch_at_an_unknown_address(head, settings, problem):
    text = kernel("gfx942", head + "scratch_load_dword v1, v0, off", **settings)
    assert [problem in each.message for each in findings(text)] == [True] * bool(problem)


@pytest.mark.parametrize(
    ("metadata", "severity"),
    [
        ({"wavefront_size": 64}, "error"),
        ({"group_segment_fixed_size": 4}, "warning"),
        ({SIZE: 4}, "warning"),
        ({"vgpr_count": 4}, "warning"),
        ({"vgpr_count": 40}, "note"),
        ({"sgpr_count": 4}, "note"),
    ],
)
def test_metadata_that_disagrees_shows_its_line(metadata, severity):
    text = kernel("gfx1100", "v_mov_b32 v9, 0 | s_mov_b32 s9, 0", metadata)
    (finding,) = findings(text)
    assert (finding.rule, finding.severity) == ("kernel-metadata", severity)
    ((key, value),) = metadata.items()
    assert text.split("\n").index(f"    .{key}: {value}") + 1 in [step.line for step in finding.steps]


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("s_cbranch_execz .L | s_endpgm | .L: | v_nop", [("error", "end")]),
        ("s_cbranch_execz .L | s_endpgm | .L:", [("warning", "end")]),
        ("s_cbranch_execz .L | s_endpgm | .L: | s_trap 2", []),
        ("v_nop | s_nop 0 | s_code_end", [("error", "end")]),
        (".L: | s_branch .L", []),
    ],
)
def test_endings(body, expected):
    assert verdicts(kernel("gfx1030", body, end="")) == expected


@pytest.mark.parametrize(
    ("size", "kind", "is_faulty"),
    [
        (1024, "by_value", False),
        (1020, "by_value", True),
        (0, "by_value", False),
        (1020, "dynamic_shared_pointer", False),
        (1020, "hidden_dynamic_lds_size", False),
    ],
)
def test_the_last_wave_must_fit_in_lds_unless_the_launch_sizes_it(size, kind, is_faulty):
    def sized(size):
        metadata = {"group_segment_fixed_size": size, "reqd_workgroup_size": "[256, 1, 1]"}
        metadata["args"] = f"[{{.offset: 0, .size: 4, .value_kind: {kind}}}]"
        body = "v_lshlrev_b32 v1, 2, v0 | ds_write_b32 v1, v0"
        return kernel("gfx942", body, metadata, group_segment_fixed_size=size)

    assert verdicts(sized(size)) == [("warning", "lds-size")] * is_faulty
    assert fixed(sized(size), strict=True) == sized(1024 if is_faulty else size)


def test_fix_changes_just_the_numbers():
    body = "v_mov_b32 v33, 0 | v_accvgpr_write_b32 a3, v0"
    text = kernel("gfx942", body, {"vgpr_count": "32  # all", "agpr_count": 0}, next_free_vgpr="0x20 // 32")
    text = text.replace("\n", "\r\n")
    expected = text.replace("0x20 //", "0x28 //").replace("accum_offset 32", "accum_offset 36")
    assert fixed(text) == expected.replace("32  # all", "40  # all").replace("agpr_count: 0", "agpr_count: 4")


@pytest.mark.parametrize("count", ["N", "16+16", "(32)", "040"])
def test_fix_refuses_what_is_not_a_plain_number(count):
    text = ".set N, 32\n" + kernel("gfx900", "v_mov_b32 v33, 0", next_free_vgpr=count)
    with pytest.raises(wavefence.FixError, match=r":10: .*next_free_vgpr must be at least 34.*plain number"):
        fixed(text)


def test_fix_refuses_a_number_in_an_included_file(llvm, tmp_path):
    code, rodata, descriptor = kernel("gfx900", "v_mov_b32 v33, 0").partition(".rodata\n")
    (tmp_path / "kd.inc").write_text(descriptor)
    with pytest.raises(wavefence.FixError, match=r"kd\.inc:3: .*included file"):
        fixed(code + rodata + '.include "kd.inc"\n', include=[str(tmp_path)])


def test_a_macro_that_declares_two_kernels_gets_the_larger_count(llvm):
    text = """.macro define name, register
.text
\\name: v_mov_b32 \\register, 0
s_endpgm
.rodata
.p2align 6
.amdhsa_kernel \\name
.amdhsa_next_free_vgpr 4
.amdhsa_next_free_sgpr 8
.end_amdhsa_kernel
.endm
define first, v20
define second, v9
"""
    assert fixed(text, mcpu="gfx900") == text.replace("vgpr 4", "vgpr 21")
