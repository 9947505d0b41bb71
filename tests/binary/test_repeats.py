"""Code that comes again in a sweep is checked once, and reported for each place."""

from binary_files import assemble, function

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
