"""Causes, groups and their ranks."""

import random

import pytest
from command_line import END, FAULT, TARGET

import wavefence
from wavefence.report.grouping import Groups, ranked_causes
from wavefence.results import Finding, Place, SourceLine


def findings_of(code, gpu="gfx942"):
    return wavefence.check(code + END, mcpu=gpu).findings


def lines_by_cause(code):
    return [[each.line for each in cause.findings] for cause in ranked_causes(findings_of(code))]


def load(register):
    return f"global_load_dword v{register}, v[0:1], off\n"


def use(register):
    return f"v_add_u32 v40, v{register}, v{register}\n"


def test_the_uses_that_one_wait_can_cover_are_one_cause():
    assert lines_by_cause(load(2) + load(3) + load(4) + use(2) + use(3) + use(4)) == [[4, 5, 6]]


def test_a_load_after_the_first_use_is_another_cause():
    assert lines_by_cause(load(2) + load(3) + use(2) + load(4) + use(3) + use(4)) == [[3, 5], [6]]


def test_uses_that_may_be_skipped_are_repaired_before_the_branch():
    start = load(2) + load(3)
    assert lines_by_cause(f"{start}{use(2)}s_cbranch_scc1 out\n{use(3)}out:\n") == [[3, 5]]
    assert lines_by_cause(f"{start}s_cbranch_scc1 join\n{use(2)}join:\n{use(3)}") == [[4, 6]]
    assert lines_by_cause(f"{load(2)}s_cbranch_scc1 join\n{use(2)}join:\n{load(3)}{use(3)}") == [[3], [6]]


def test_a_load_on_one_side_of_a_branch_is_not_repaired_before_it():
    sides = f"s_cbranch_scc1 other\n{load(3)}{use(3)}{END}other:\n{use(2)}"
    assert lines_by_cause(load(2) + sides) == [[4], [7]]


def test_loads_from_the_last_trip_are_one_cause():
    assert lines_by_cause(f"top:\n{use(2)}{use(3)}{load(2)}{load(3)}s_cbranch_scc1 top\n") == [[2, 3]]


@pytest.mark.parametrize("seed", range(25))
def test_one_wait_repairs_each_cause(seed):
    pick = random.Random(seed)
    lines = [pick.choice([load, use])(pick.randrange(2, 8)) for _ in range(24)]
    for label in ("a", "b"):
        lines.insert(pick.randrange(len(lines)), f"{label}:\n")
        lines.insert(pick.randrange(len(lines)), f"s_cbranch_vccz {label}\nv_cmp_eq_u32 vcc, v41, v42\n")
    lines = "".join(lines).splitlines(keepends=True)

    def is_repaired(cause, before):
        waited = [*lines[: before - 1], "s_waitcnt vmcnt(0)\n", *lines[before - 1 :]]
        left = {
            tuple(line - (line > before) for line in (each.line, each.producer.line))
            for each in findings_of("".join(waited))
        }
        return left.isdisjoint((each.line, each.producer.line) for each in cause.findings)

    causes = ranked_causes(findings_of("".join(lines)))
    assert causes
    for cause in causes:
        places = range(cause.findings[0].cause.line, 0, -1)
        assert any(is_repaired(cause, each) for each in [*places, cause.findings[0].producer.line + 1])


@pytest.mark.parametrize(
    ("gpu", "code"),
    [
        ("gfx942", FAULT),
        ("gfx90a", "s_nop 0\nglobal_load_dwordx2 v[8:9], v[0:1], off\nv_pk_add_f32 v[4:5], v[8:9], v[8:9]\n"),
        ("gfx1100", "buffer_load_b32 v7, off, s[0:3], 0\nv_add_nc_u32_e64 v1, v7, s0\n"),
        ("gfx1201", "global_load_u16 v2, v[0:1], off\nv_add_f32 v3, v2, v2\n"),
    ],
)
def test_a_pattern_has_one_id_on_every_gpu(gpu, code):
    assert [each.group for each in findings_of(code, gpu)] == ["wait/load/v_add"]


@pytest.mark.parametrize(
    ("code", "group"),
    [
        ("ds_read_b32 v2, v0\nglobal_atomic_add v[0:1], v2, off\n", "wait/ds_load/atomic"),
        ("s_load_dword s2, s[0:1], 0\ns_mul_i32 s3, s2, s2\n", "wait/s_load/s_mul"),
        (load(2) + "ds_write_b32 v0, v2\n", "wait/load/ds_store"),
        (load(2) + "v_mfma_f32_4x4x1_16b_f32 a[0:3], v2, v2, 0\n", "wait/load/matrix"),
        ("v_fmac_f32 v1, v2, v3\nv_mov_b32_dpp v4, v1 row_shr:1\n", "hazard-dpp-vgpr/v_fma/v_mov_dpp"),
        ("s_mov_b32 m0, 0\nbuffer_load_dword v1, s[4:7], 0 offen lds\n", "hazard-m0-lds-dma/s_mov/dma"),
    ],
)
def test_other_patterns_have_other_ids(code, group):
    assert [each.group for each in findings_of(code)] == [group]


def compiled(rule, file, line, inlined_from=()):
    finding = Finding(rule, "error", "kernel", "", Place(file, None, 0x100))
    finding.source = SourceLine("tile.h", line, [SourceLine("main.hip", each) for each in inlined_from])
    return finding


def test_one_line_of_source_is_one_cause_on_all_gpus():
    findings = [
        compiled("wait-vmcnt", "k.o(gfx942)", 16, [3]),
        compiled("wait-loadcnt", "k.o(gfx1201)", 16, [4]),
        compiled("wait-vmcnt", "k.o(gfx942)", 17),
        compiled("hazard-dot", "k.o(gfx942)", 16),
    ]
    assert [cause.findings for cause in ranked_causes(findings)] == [
        findings[:2],
        findings[2:3],
        findings[3:],
    ]


def test_barriers_from_one_header_are_told_apart_by_their_calls():
    findings = [compiled("lds-barrier", "k.o", 9, [call]) for call in (20, 30, 20)]
    assert [len(cause.findings) for cause in ranked_causes(findings)] == [2, 1]


def made(rule, severity="error", risk="high", file="a.s", line=1, cycles=None):
    finding = Finding(rule, severity, "", "", Place(file, line))
    finding.risk, finding.cycles = risk, cycles
    return finding


def test_risk_ranks_first_then_severity_then_the_kind_of_fault():
    ranked = [
        made("race-write"),
        made("wait-vmcnt"),
        made("wait-lgkmcnt", line=2),
        made("hazard-dot"),
        made("lds-reuse", "warning"),
        made("hazard-mfma-read", risk="medium"),
        made("hazard-m0", "note", "low"),
    ]
    assert [cause.example for cause in ranked_causes(reversed(ranked))] == ranked
    assert [group.example for group in Groups(reversed(ranked)).ranked()] == ranked


def test_a_group_counts_every_finding_and_shows_the_closest():
    close = made("wait-lgkmcnt", file="b.s", cycles=8)
    findings = [made("wait-lgkmcnt", "warning", cycles=4), made("wait-lgkmcnt", cycles=90), close]
    high, low = Groups([*findings, made("wait-lgkmcnt", risk="low")]).ranked()
    assert (high.example, high.severities, len(high.causes)) == (close, {"error": 2, "warning": 1}, 2)
    assert (high.files, low.risk, low.id) == ({"a.s", "b.s"}, "low", high.id)


def test_the_json_keys_name_the_cause():
    first, second = wavefence.check(TARGET + load(2) + load(3) + use(2) + use(3) + END).findings
    assert first.cause == second.cause == Place("<source>", 4)
