"""Random programs, run on many inputs: no fault may be dropped, and an error must be one that happens."""

import random
from functools import cache
from itertools import product

import pytest
from marked_kernels import faults, kernel

WORD = 0xFFFF_FFFF
INPUTS = [*range(10), 20, 1 << 31, *range(WORD - 4, WORD + 1)]
REGISTERS = ["s4", "s4", "s5", "s6"]


def signed(value):
    return (value ^ 1 << 31) - (1 << 31)


COMPARISONS = {
    "eq_u32": lambda a, b: a == b,
    "lg_u32": lambda a, b: a != b,
    "lt_u32": lambda a, b: a < b,
    "ge_u32": lambda a, b: a >= b,
    "gt_i32": lambda a, b: signed(a) > signed(b),
    "le_i32": lambda a, b: signed(a) <= signed(b),
}
ARITHMETIC = {  # the result, and SCC
    "s_add_u32": lambda a, b, scc: (a + b, a + b > WORD),
    "s_sub_u32": lambda a, b, scc: (a - b, a < b),
    "s_and_b32": lambda a, b, scc: (a & b, a & b != 0),
    "s_lshr_b32": lambda a, b, scc: (a >> (b & 31), a >> (b & 31) != 0),
    "s_min_u32": lambda a, b, scc: (min(a, b), a < b),
    "s_cselect_b32": lambda a, b, scc: (a if scc else b, scc),
}
ACTIONS = ["global_load_dword v1, v0, s[2:3]", "s_waitcnt vmcnt(0)", "v_mov_b32 v2, v1"]


def random_program(rng):
    lines = ["s_mov_b32 s6, 0", "s_cmp_eq_u32 s4, 0"]
    loop_from = rng.choice([0, 1, 9, 9])
    for number, action in enumerate([0, *rng.choices(range(3), [2, 3, 1], k=rng.randint(1, 3)), 1, 2]):
        lines += [".Lloop:"] * (number == loop_from)
        if rng.random() < 0.4:
            operands = f"{rng.choice(REGISTERS)}, {rng.choice(REGISTERS)}, {rng.randint(0, 2)}"
            lines.append(f"{rng.choice(list(ARITHMETIC))} {operands}")
        if rng.random() < 0.7:
            other = rng.choice(["s5", 0, 0, 1, 2])
            lines.append(f"s_cmp_{rng.choice(list(COMPARISONS))} {rng.choice(REGISTERS)}, {other}")
        lines += [f"s_cbranch_scc{rng.randint(0, 1)} .L{number}", ACTIONS[action], f".L{number}:"]
    if loop_from < 9:
        lines += ["s_sub_u32 s5, s5, 1", "s_cmp_gt_i32 s5, 0", "s_cbranch_scc1 .Lloop"]
    return lines


@cache
def split(line):
    return line.replace(",", "").split()


def goes_wrong(lines, first, second):
    values, scc, is_loading, at = {"s4": first, "s5": second}, False, False, 0
    for _ in range(100):
        if at == len(lines):
            break
        name, *operands = split(lines[at])
        words = [int(each) if each.isdigit() else values.get(each) for each in operands]
        at += 1
        if name == "s_mov_b32":
            values[operands[0]] = words[1]
        elif name in ARITHMETIC:
            result, scc = ARITHMETIC[name](words[1], words[2], scc)
            values[operands[0]] = result & WORD
        elif name.startswith("s_cmp_"):
            scc = COMPARISONS[name[6:]](*words)
        elif name.startswith("s_cbranch") and scc == int(name[-1]):
            at = lines.index(operands[0] + ":")
        elif name == "v_mov_b32" and is_loading:
            return True
        elif name in ("global_load_dword", "s_waitcnt"):
            is_loading = name != "s_waitcnt"
    return False


@pytest.mark.parametrize("batch", range(3))
def test_findings_agree_with_runs(batch):
    dropped = 0
    for seed in range(30 * batch, 30 * batch + 30):
        lines = random_program(random.Random(seed))
        text = kernel("\n".join(lines))
        severities = {finding.severity for finding in faults(text, "gfx90a")}
        if any(goes_wrong(lines, *inputs) for inputs in product(INPUTS, INPUTS)):
            assert severities, text
        elif ".Lloop:" not in lines:  # how often a loop can run is not held against a finding
            assert "error" not in severities, text
            dropped += not severities
    assert dropped


def test_an_assumption_drops_no_fault_that_an_input_within_it_meets():
    dropped = 0
    for seed in range(40):
        lines, low = random_program(random.Random(seed)), seed % 3
        text = kernel("\n".join([f"; wavefence: assume {low} <= s4 <= {low + 1}", *lines]))
        rules = {finding.rule for finding in faults(text, "gfx90a")}
        if any(goes_wrong(lines, *inputs) for inputs in product([low, low + 1], INPUTS)):
            assert "wait-vmcnt" in rules, text
        dropped += not rules and bool(faults(kernel("\n".join(lines)), "gfx90a"))
    assert dropped
