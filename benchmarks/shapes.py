"""gfx942 assembly of any size, in the shapes that can make an analysis grow faster than its input."""

from collections.abc import Callable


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


def _kernels(size: int) -> list[str]:
    lines = []
    for number in range(size // 2):
        lines += [f".type k{number},@function", f"k{number}:", *_work(number), *_work(number + 1), "s_endpgm"]
    return lines


# At size 10,000: 500,000 instructions, 10,000 blocks, loops 1,000 deep, and 5,000 kernels.
SHAPES: dict[str, Callable[[int], list[str]]] = {
    "straight code": _straight,
    "blocks": _blocks,
    "nested loops": _deep_loops,
    "kernels": _kernels,
}
