"""A loop is unrolled, and its tail is chosen by the trip count modulo the unrolling."""

from itertools import product

import pytest
from marked_kernels import faults, kernel

# The start of the counter in s8, its step, and the test that keeps the loop going. s6 is at least 1.
COUNTERS = {
    "up": ("0", "s_add_i32 s8, s8, {step}", "s_cmp_lt_i32 s8, s6"),
    "up, unsigned": ("0", "s_add_u32 s8, s8, {step}", "s_cmp_gt_u32 s6, s8"),
    "up, from 1": ("1", "s_add_i32 s8, s8, {step}", "s_cmp_le_i32 s8, s6"),
    "down": ("s6", "s_sub_i32 s8, s8, {step}", "s_cmp_gt_i32 s8, 0"),
    "up to equal": ("0", "s_add_i32 s8, s8, 1", "s_cmp_lg_u32 s8, s6"),
    "down to zero": ("s6", "s_sub_i32 s8, s8, 1", "s_cmp_lg_u32 s8, 0"),
}


def unrolled(counter, step, copies, tail):
    """Only the exit from the first copy leaves v1 in flight, and `tail` sets SCC if it may be read."""
    start, advance, goes_on = COUNTERS[counter]
    lines = ["s_max_i32 s6, s6, 1", "s_min_i32 s6, s6, 0xffff", f"s_mov_b32 s8, {start}", ".Lloop:"]
    for copy in range(copies):
        lines += ["s_waitcnt vmcnt(0)" if copy else "global_load_dword v1, v0, s[2:3]"]
        lines += [advance.format(step=step), goes_on, "s_cbranch_scc0 .Ltail"]
    lines += ["s_branch .Lloop", ".Ltail:", tail, "s_cbranch_scc0 .Lend", "v_mov_b32 v2, v1", ".Lend:"]
    return kernel("\n".join(lines))


SHAPES = [
    (counter, step, copies)
    for counter, step, copies in product(COUNTERS, (1, 64), (2, 4))
    if step == 1 or "{step}" in COUNTERS[counter][1]
]


@pytest.mark.parametrize(("counter", "step", "copies"), SHAPES)
def test_only_the_residue_of_the_first_exit_is_a_fault(counter, step, copies):
    trips = f"s_add_u32 s9, s6, {step - 1} | s_lshr_b32 s9, s9, {step.bit_length() - 1}"
    for residue in range(copies):
        tail = f"{trips} | s_and_b32 s9, s9, {copies - 1} | s_cmp_eq_u32 s9, {residue}"
        severities = [each.severity for each in faults(unrolled(counter, step, copies, tail), "gfx90a")]
        assert severities == ["error"] * (residue == 1), residue


@pytest.mark.parametrize("tail", ["s_bitcmp{} s6, 0", "s_bitcmp{} s8, 0"])
def test_one_bit_of_the_bound_or_of_the_counter(tail):
    assert faults(unrolled("up", 1, 2, tail.format("0_b32")), "gfx90a") == []
    assert faults(unrolled("up", 1, 2, tail.format("1_b32")), "gfx90a")


@pytest.mark.parametrize(
    ("step", "copies", "tail"),
    [
        (1, 3, "s_bitcmp0_b32 s6, 0"),  # the fourth trip leaves from the first copy
        (1, 2, "s_bitcmp1_b32 s6, 1"),  # the third
        (64, 2, "s_bitcmp1_b32 s6, 6"),  # a count of exactly 64, which is not rounded up here
        (3, 2, "s_bitcmp0_b32 s6, 0"),
        (1, 2, "s_bitcmp0_b32 s7, 0"),
    ],
)
def test_a_tail_that_the_exit_does_not_decide(step, copies, tail):
    assert faults(unrolled("up", step, copies, tail), "gfx90a")


def test_a_clamped_bound_in_an_outer_loop_with_other_branches():
    def body(parity):
        lines = ["s_cmp_lt_u32 s9, s10", "s_cselect_b32 s2, s9, s10", "s_cmp_lt_u32 s2, s11"]
        lines += ["s_cselect_b32 s2, s2, s11", ".Louter:", "s_lshl_b32 s6, s2, 8", "s_add_i32 s6, s6, s7"]
        lines += ["s_min_i32 s6, s6, s7", "s_max_i32 s6, s6, 32", "s_mov_b32 s8, 0", ".Lloop:"]
        for copy, action in enumerate(["global_load_dword v1, v0, s[4:5]", "s_waitcnt vmcnt(0)"]):
            lines += [action, "s_cmp_lt_i32 s7, s2", f"s_cbranch_scc1 .L{copy}", "s_nop 0", f".L{copy}:"]
            lines += ["s_addk_i32 s8, 32", "s_cmp_lt_i32 s8, s6", "s_cbranch_scc0 .Ltail"]
        lines += ["s_branch .Lloop", ".Ltail:", "s_add_u32 s12, s6, 31", f"s_bitcmp{parity}_b32 s12, 5"]
        lines += ["s_cbranch_scc0 .Lend", "v_mov_b32 v2, v1", ".Lend:", "s_waitcnt vmcnt(0)"]
        lines += ["s_add_u32 s2, s2, 1", "s_cmp_lt_u32 s2, s13", "s_cbranch_scc1 .Louter"]
        return kernel("\n".join(lines))

    assert faults(body(0), "gfx90a") == []
    assert faults(body(1), "gfx90a")
