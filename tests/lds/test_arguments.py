"""What the race check takes from a kernel's arguments must not depend on how they are loaded."""

import pytest
from marked_kernels import faults, kernel

WAIT = "s_waitcnt vmcnt(0) lgkmcnt(0)"
BUFFERS = """    .args:
      - {.offset: 0, .size: 4, .value_kind: dynamic_shared_pointer}
      - {.offset: 4, .size: 4, .value_kind: dynamic_shared_pointer}
    .symbol"""


def rules(text, gpu):
    return [each.rule for each in faults(text, gpu, select=["lds", "race"])]


@pytest.mark.parametrize(
    "load",
    [
        "s_load_dword s21, s[8:9], {}",
        "s_sub_u32 s22, s8, 8 | s_subb_u32 s23, s9, 0 | s_load_dword s21, s[22:23], 8 + {}",
        f"v_mov_b32 v7, {{}} | global_load_dword v7, v7, s[8:9] | {WAIT} | v_readfirstlane_b32 s21, v7",
    ],
)
@pytest.mark.parametrize(("offset", "expected"), [(0, ["race-raw"]), (4, [])])
def test_two_loads_of_one_local_argument_give_one_buffer(load, offset, expected):
    body = f"""s_load_dword s20, s[8:9], 0 | {load.format(offset)} | {WAIT}
        v_lshlrev_b32 v1, 2, v0 | v_xor_b32 v2, 0x100, v1 | v_add_u32 v1, s20, v1 | v_add_u32 v2, s21, v2
        ds_write_b32 v1, v0 | ds_read_b32 v3, v2"""
    assert rules(kernel(body, 256).replace("    .symbol", BUFFERS), "gfx942") == expected


@pytest.mark.parametrize(
    ("gpu", "offset", "expected"),
    [("gfx803", 4, []), ("gfx700", 1, []), ("gfx700", 4, ["race-undecided"])],
)
def test_a_scalar_load_s_offset_is_in_words_before_gfx8(gpu, offset, expected):
    """Byte 4 of the dispatch packet has the group's size, which here keeps each wave to its own bytes."""
    body = f"""s_mov_b32 m0, -1 | s_load_dword s20, s[4:5], {offset} | {WAIT} | s_and_b32 s20, s20, 0xffff
        v_lshlrev_b32 v1, 2, v0 | s_xor_b32 s20, s20, 256 | v_xor_b32 v2, s20, v1
        ds_write_b32 v1, v0 | ds_read_b32 v3, v2"""
    assert rules(kernel(body, 256).replace(".amdhsa_accum_offset 32\n", ""), gpu) == expected
