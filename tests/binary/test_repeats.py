"""Code that comes again in a sweep is checked once, and reported for each place."""

import pytest
from binary_files import assemble, function, kernel

import wavefence
from wavefence.api.session import current_session

FAULTY = """
    global_load_dword v2, v[0:1], off
    s_cbranch_scc0 1
    s_nop 0
    v_mov_b32 v3, v2
    s_endpgm
"""


def alone(content):
    current_session().context.drop_caches()
    return wavefence.check(content)


def test_a_repeat_is_reported_under_its_own_name_and_address():
    objects = [
        assemble(function("first", FAULTY)),
        assemble(function("second", FAULTY)),
        assemble(function("clean", "s_endpgm") + function("third", FAULTY)),
    ]
    expected = [alone(each) for each in objects]
    assert [wavefence.check(each) for each in objects] == expected
    places = [(each.function, each.address, len(each.path)) for found in expected for each in found.findings]
    assert places == [("first", 0x10, 2), ("second", 0x10, 2), ("third", 0x110, 2)]


def test_the_same_code_is_judged_anew_for_another_target():
    source = function("k", "s_load_dword s4, s[0:1], 0\ns_load_dword s0, s[0:1], 8\ns_endpgm")
    assert wavefence.check(assemble(source, "gfx90a", "-mattr=-xnack")).findings == []
    (finding,) = wavefence.check(assemble(source, "gfx90a", "-mattr=+xnack")).findings
    assert finding.rule == "hazard-replay-smem"


def test_the_same_blocks_are_judged_anew_in_another_order_of_flow():
    body = "global_load_dword v2, v[0:1], off\ns_cbranch_scc0 a\na:\ns_cbranch_vccz {}\nb:\n"
    body += "s_waitcnt vmcnt(0)\ns_cbranch_execz c\nc:\nv_mov_b32 v3, v2\ns_endpgm"
    assert wavefence.check(assemble(function("k", body.format("b")))).ok
    assert not wavefence.check(assemble(function("k", body.format("c")))).ok


METADATA = """.amdgpu_metadata
amdhsa.version: [1, 2]
amdhsa.kernels:
  - {{.name: k, .symbol: k.kd, .kernarg_segment_size: 16, .kernarg_segment_align: 4, .wavefront_size: 64,
     .group_segment_fixed_size: 0, .private_segment_fixed_size: 0, .sgpr_count: 64, .vgpr_count: 32,
     .max_flat_workgroup_size: 256, .args: [{{.offset: 0, .size: 4, .value_kind: dynamic_shared_pointer}},
     {{.offset: {offset}, .size: {size}, .value_kind: {kind}}}]}}
.end_amdgpu_metadata
"""


@pytest.mark.parametrize(
    ("kind", "size", "address"),
    [
        ("dynamic_shared_pointer", 4, "v_xor_b32 v2, 0x100, v1\nv_add_u32 v2, s5, v2\nv_add_u32 v1, s4, v1"),
        ("hidden_group_size_x", 2, "s_and_b32 s5, s5, 0xffff\ns_xor_b32 s5, s5, 256\nv_xor_b32 v2, s5, v1"),
    ],
)
def test_the_same_code_is_judged_anew_with_other_arguments(kind, size, address):
    """It is safe only if the word that it loads into s5 is that argument."""
    body = f"s_load_dwordx2 s[4:5], s[0:1], 0\ns_waitcnt lgkmcnt(0)\nv_lshlrev_b32 v1, 2, v0\n{address}\n"
    body += "ds_write_b32 v1, v0\nds_read_b32 v3, v2\ns_endpgm"
    code = kernel("k", body, "accum_offset 32", "user_sgpr_kernarg_segment_ptr 1")
    safe, other = [assemble(code + METADATA.format(offset=at, size=size, kind=kind)) for at in (4, 8)]
    assert alone(safe).findings == []
    assert [each.rule for each in wavefence.check(other).findings] == ["race-undecided"]
