"""Errata that only other registers cure. The twins differ between braces: {faulty/correct}."""

import re

import pytest

import wavefence
from wavefence.checkers.hazards.rules.one_instruction import ROWS

TWINS = [
    ("mad64-overlap", "error", "gfx1100", "v_mad_u64_u32 v[{0:1/1:2}], null, s8, s2, v[1:2]"),
    ("mad64-overlap", "note", "gfx1100", "v_mad_u64_u32 v[{1:2/0:1}], null, s8, s2, v[0:1]"),
    ("mad64-overlap", "error", "gfx1103", "v_mad_i64_i32 v[2:3], null, v2, v3, v[{3:4/4:5}]"),
    ("conversion-overlap", "error", "gfx1250", "v_cvt_scale_pk8_f16_fp8 v[0:3], v[4:5], v{3/6}"),
    (
        "conversion-overlap",
        "warning",
        "gfx950",
        "v_cvt_scalef32_2xpk16_fp6_f32 v[{0:5/40:45}], v[0:15], v[16:31], v32",
    ),
    (
        "dual-issue-last-vgpr",
        "warning",
        "gfx1250",
        "v_dual_add_f64 v[2:3], v[4:5], v[8:9] :: v_dual_mov_b32 v7, v{63/47}",
    ),
    ("conversion-overlap", "error", "gfx1250", "v_cvt_scale_pk8_f16_fp4 v[0:3], v{0/4}, v6"),
    ("dual-issue-overwrite", "note", "gfx1201", "v_dual_mov_b32 v{1/3}, v4 :: v_dual_mov_b32 v2, v1"),
    (
        "dual-issue-overwrite",
        "warning",
        "gfx1250",
        "v_dual_add_f64 v[2:3], v[4:5], v[8:9] :: v_dual_mov_b32 v7, v{3/11}",
    ),
    ("replay-own-address", "note", "gfx90a:xnack+", "s_load_dwordx2 s[{0:1/2:3}], s[0:1], 0"),
    ("replay-own-address", "note", "gfx900:xnack+", "s_load_dword{x2 s[0:1]/ s0}, s[0:1], 0"),
    (
        "ordered-count-overlap",
        "note",
        "gfx1100",
        "ds_ordered_count v{0/1}, v0 gds\ns_waitcnt lgkmcnt(0)\ns_nop 0",
    ),
]


def kernel(target, line, is_faulty=True):
    line = re.sub(r"\{([^{}]*)/([^{}]*)\}", r"\1" if is_faulty else r"\2", line)
    return (
        f'.amdgcn_target "amdgcn-amd-amdhsa--{target}"\nk:\n{line}\ns_endpgm\n'
        ".rodata\n.amdhsa_kernel k\n.amdhsa_next_free_vgpr 64\n.end_amdhsa_kernel\n"
    )


def found(text, **options):
    report = wavefence.check(text, ignore=["kernel-undefined"], **options)
    assert not report.unchecked
    return [(each.line, each.rule, each.severity) for each in report.findings]


@pytest.mark.parametrize(("rule", "severity", "target", "line"), TWINS)
def test_twins(rule, severity, target, line):
    assert found(kernel(target, line)) == [(3, "hazard-" + rule, severity)]
    assert found(kernel(target, line, is_faulty=False)) == []
    assert found(kernel(target, line), compat="llvm22") == []


def test_the_last_vgpr_is_that_of_the_granule():
    text = kernel(*TWINS[5][2:]).replace("next_free_vgpr 64", "next_free_vgpr 60")
    assert found(text) == [(3, "kernel-vgpr-count", "note"), (3, "hazard-dual-issue-last-vgpr", "warning")]


def test_every_rule_has_a_twin():
    assert {"hazard-" + twin[0] for twin in TWINS} == {row.rule.name for row in ROWS}


def test_gfx115_is_free_of_the_multiply_s_erratum():
    assert found(kernel("gfx1151", TWINS[0][3])) == []


def test_fix_refuses_rather_than_pad():
    with pytest.raises(wavefence.FixError, match="no safe repair"):
        wavefence.fix(kernel(*TWINS[0][2:]))
