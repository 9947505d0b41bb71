"""Many findings far from their producers: they share one search, and their paths are abridged."""

import random
from itertools import pairwise

import pytest
from assembly_sources import functions
from command_line import run, write

import wavefence
from wavefence.checkers.waits.flow import WaitFlow
from wavefence.checkers.waits.trace import Tracer
from wavefence.ir.function import Block
from wavefence.values.symbolic_paths import Prefixes

BRANCHES = 150
REMARK = f"path abridged: {BRANCHES + 1 - 32} blocks before this are left out"


def skipped_uses():
    lines = [f"global_load_dword v{8 + number}, v[0:1], off" for number in range(10)]
    for number in range(BRANCHES + 1):
        lines += [f"v_cmp_eq_u32 vcc, 0, v{100 + number}", f"s_cbranch_vccz .L{number}"]
        lines += [f"v_add_f32 v4, v{8 + number % 10}, v4", f".L{number}:"]
    return "\n".join([*lines, "s_endpgm\n"])


def test_every_use_is_found_with_its_own_producer():
    findings = wavefence.check(skipped_uses(), mcpu="gfx942").findings
    assert [(each.severity, each.line, each.producer.line) for each in findings] == [
        ("error", 13 + 4 * number, 1 + number % 10) for number in range(BRANCHES + 1)
    ]
    assert [each.line for each in findings[3].path] == [4, 15, 19, 23, 25]


def test_a_long_path_keeps_its_ends_and_says_what_is_left_out():
    last = wavefence.check(skipped_uses(), mcpu="gfx942").findings[-1]
    starts = [15 + 4 * number for number in range(BRANCHES)]
    assert [each.line for each in last.path] == [1, *starts[:16], *starts[-15:], last.line]
    assert [(at, each.remark) for at, each in enumerate(last.path) if hasattr(each, "remark")] == [
        (17, REMARK)
    ]


@pytest.mark.parametrize("report", ["json", "sarif", "html"])
def test_each_report_says_that_a_path_is_abridged(report, tmp_path):
    path = write(tmp_path / "k.s", skipped_uses())
    assert run("check", "--mcpu=gfx942", f"--format={report}", path).out.count(REMARK) == 1


def random_kernel(seed):
    chance = random.Random(seed)
    lines = []
    for number in range(12):
        lines.append(f".L{number}:")
        for _ in range(chance.randrange(4)):
            register, count = chance.randrange(4, 9), chance.randrange(5)
            lines += chance.choice(
                [
                    [f"global_load_dword v{register}, v[0:1], off"],
                    [f"ds_read_b32 v{register}, v0"],
                    [f"s_load_dword s{register}, s[0:1], 0"],
                    ["global_store_dword v[0:1], v2, off"],
                    [f"s_waitcnt vmcnt({count})"],
                    [f"s_waitcnt lgkmcnt({count})"],
                    [f"v_add_f32 v3, s{register}, v{register}"],
                ]
            )
        lines.append(f"s_cbranch_scc1 .L{chance.randrange(12)}")
    return "\n".join([*lines, "s_endpgm\n"])


def test_the_search_forwards_counts_as_the_one_backwards_does():
    compared = 0
    for seed in range(100):
        (function,) = functions(random_kernel(seed).encode(), "gfx900")
        flow = WaitFlow(function, flat_is_global=True)
        faults = flow.solve()
        backwards, forwards = Tracer(flow), Tracer(flow)
        forwards._budget = 0
        for fault in faults:
            for need in fault.needs:
                expected = backwards.trace(fault.block, fault.position, need, True)
                trace = forwards.trace(fault.block, fault.position, need, True)
                path = trace.path()
                assert trace.younger == expected.younger
                if path == expected.path():
                    assert (trace.last_wait, trace.kinds) == (expected.last_wait, expected.kinds)
                assert trace.producer in path[0].sites and path[-1] is fault.block
                assert all(later in earlier.successors for earlier, later in pairwise(path))
                compared += len(path) > 2
    assert compared > 100


def test_paths_share_just_the_prefixes_that_they_have_in_common():
    a, b, c, d, e = [Block(index, "") for index in range(5)]
    prefixes = Prefixes()
    first, second, third = [prefixes.of(path) for path in ([a, b, d], [a, c, d], [a, b, d, e])]
    assert first is not second and first.before.before is second.before.before
    assert third.before is first
