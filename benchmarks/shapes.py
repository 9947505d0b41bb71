"""Assembly of any size, in the shapes that can make an analysis grow faster than its input."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

_ANY_TEST = "s_getreg_b32 s4, hwreg(HW_REG_MODE)\ns_cmp_eq_u32 s4, 0"  # related to no other


def _work(number: int) -> list[str]:
    """Two loads, a wait for the older, and its use. The younger stays in flight."""
    first, second = 8 + number % 100 * 2, 9 + number % 100 * 2
    return [
        f"global_load_dword v{first}, v[0:1], off offset:{number % 1000 * 4}",
        f"global_load_dword v{second}, v[2:3], off",
        "s_waitcnt vmcnt(1)",
        f"v_add_f32 v4, v{first}, v4",
        f"v_readfirstlane_b32 s{8 + number % 40}, v5",
    ]


def _straight(size: int) -> list[str]:
    return [line for number in range(size * 10) for line in _work(number)] + ["s_endpgm"]


def _blocks(size: int) -> list[str]:
    lines = []
    for number in range(size // 2):
        lines += [f"s_bitcmp1_b32 s{number % 4}, {number % 32}", f"s_cbranch_scc1 .Lskip{number}"]
        lines += [*_work(number), *_work(number), f".Lskip{number}:"]
    return [*lines, "s_endpgm"]


def _deep_loops(size: int) -> list[str]:
    depths = range(size // 10)
    opening = [line for depth in depths for line in [f".Lloop{depth}:", *_work(depth)]]
    closing = [
        line
        for depth in reversed(depths)
        for line in [*_work(depth), "s_sub_u32 s0, s0, 1", f"s_cbranch_scc0 .Lloop{depth}"]
    ]
    return [*opening, *closing, "s_endpgm"]


def _kernels(size: int, are_typed: bool = True) -> list[str]:
    lines = []
    for number in range(size // 2):
        lines += [f".type k{number},@function"] * are_typed
        lines += [f"k{number}:", *_work(number), *_work(number + 1), "s_endpgm"]
    return lines


def _skipped_uses(size: int, test: str) -> list[str]:
    """Every use is a finding, whose path goes past all the branches before it."""
    loads = size // 50
    lines = [f"global_load_dword v{8 + number}, v[0:1], off offset:{4 * number}" for number in range(loads)]
    for number in range(size // 5):
        lines += [test.format(number=number), f"s_cbranch_scc1 .Lskip{number}"]
        lines += [f"v_add_f32 v4, v{8 + number % loads}, v4", f".Lskip{number}:"]
    return [*lines, "s_endpgm"]


def _skipped_overwrites(size: int) -> list[str]:
    """The same for a hazard that lasts until something clears it."""
    lines = ["buffer_load_dword v1, off, s[8:11], 0"]
    for number in range(size // 5):
        lines += [_ANY_TEST, f"s_cbranch_scc1 .Lskip{number}", "s_mov_b32 s8, 0", f".Lskip{number}:"]
    return [*lines, "s_endpgm"]


def _long_comment(size: int) -> list[str]:
    comment = ";" * (size * 3 // 2) + " wavefence: this is no directive"
    return ["global_load_dword v1, v[2:3], off", f"v_mov_b32 v2, v1 {comment}", "s_endpgm"]


def _parameter_loads(size: int) -> list[str]:
    """The hazard's distance is in VALU instructions, so its window never closes."""
    loads = ["lds_param_load v1, attr0.x wait_vdst:1"] * size
    return ["v_mov_b32 v2, v1", "v_mov_b32 v3, v4", *loads, "s_endpgm"]


def _remedies_in_a_loop(size: int) -> list[str]:
    hazards = ["v_readfirstlane_b32 s4, v1", "v_readlane_b32 s5, v2, s4"] * (size * 10)
    return [".Lloop:", *hazards, "s_sub_u32 s0, s0, 1", "s_cbranch_scc0 .Lloop", "s_endpgm"]


class Shape(NamedTuple):
    lines: Callable[[int], list[str]]
    gpu: str = "gfx942"
    report: str = "text"


_skipped_freely = partial(_skipped_uses, test=_ANY_TEST)

# docs/figures.md says what each is at size 10,000.
SHAPES = {
    "straight code": Shape(_straight),
    "blocks": Shape(_blocks),
    "nested loops": Shape(_deep_loops),
    "kernels": Shape(_kernels),
    "kernels with no .type": Shape(partial(_kernels, are_typed=False)),
    "long comment": Shape(_long_comment),
    "skipped uses": Shape(_skipped_freely),
    "skipped uses, SARIF": Shape(_skipped_freely, report="sarif"),
    "skipped uses, JSON": Shape(_skipped_freely, report="json"),
    "skipped uses, HTML": Shape(_skipped_freely, report="html"),
    "skipped uses, related branches": Shape(partial(_skipped_uses, test="s_cmp_lg_u32 s4, {number}")),
    "skipped overwrites": Shape(_skipped_overwrites, gpu="gfx1010"),
    "parameter loads": Shape(_parameter_loads, gpu="gfx1100"),
    "remedies in a loop": Shape(_remedies_in_a_loop),
}
