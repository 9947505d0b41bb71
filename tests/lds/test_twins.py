"""The same kernel for another GPU of a family, or at another address, has its work-group modelled once."""

import re
from pathlib import Path

import pytest
from binary_files import assemble, function, functions, kernel

import wavefence
from wavefence.api import session
from wavefence.api.session import current_session
from wavefence.checkers.lds import twins
from wavefence.checkers.lds.check import check_lds
from wavefence.isa.target import is_feature

BODIES = {
    "race-raw": "s_barrier\nds_write_b32 v1, v0\ns_cbranch_scc0 0\nds_read_b32 v3, v2\ns_barrier",
    "lds-barrier": "ds_write_b32 v1, v0\ns_waitcnt vmcnt(0)\ns_barrier\nds_read_b32 v3, v2",
    "race-undecided": "ds_read_b32 v3, v1\ns_waitcnt lgkmcnt(0)\nds_write_b32 v3, v0",
    "kernel-lds-size": "ds_write_b32 v1, v0 offset:4096",
}


def binary(body, gpu, before=""):
    body = f"v_lshlrev_b32 v1, 2, v0\nv_xor_b32 v2, 0x100, v1\ns_cmp_eq_u32 s0, 0\n{body}\ns_endpgm"
    return assemble(before + kernel("k", body, "group_segment_fixed_size 512"), gpu)


def checked(content):
    return wavefence.check(content, workgroup_size=128)


def alone(content):
    current_session().context.drop_caches()
    return checked(content)


def is_modelled(content):
    """Whether its findings are worked out, and not taken from a twin."""
    (code,) = functions(content)
    asked = []
    twins.twins_of(code).findings(lambda: asked.append(code) or check_lds(code))
    return bool(asked)


@pytest.mark.parametrize("rule", BODIES)
def test_a_twin_has_the_findings_that_it_has_alone(llvm, rule):
    moved = binary(BODIES[rule], "gfx908", function("other", "s_endpgm"))
    expected = alone(moved)
    assert rule in [each.rule for each in expected.findings]
    alone(binary(BODIES[rule], "gfx900"))
    assert checked(moved) == expected


def test_only_a_gpu_that_the_model_takes_for_the_same_has_twins(llvm):
    body = BODIES["race-raw"].replace("v3", "v9")  # which no other test has
    gpus = ["gfx900", "gfx906", "gfx908", "gfx803", "gfx900"]
    assert [is_modelled(binary(body, gpu)) for gpu in gpus] == [True, False, False, True, False]


def test_another_launch_is_modelled_anew(llvm):
    assert not alone(binary(BODIES["race-raw"], "gfx900")).ok
    assert wavefence.check(binary(BODIES["race-raw"], "gfx906"), workgroup_size=64).ok


def test_twins_outlive_the_caches_that_bound_memory(llvm, monkeypatch):
    monkeypatch.setattr(session, "WORK_PER_CONTEXT", 1)
    context = current_session().context
    alone(binary(BODIES["race-raw"], "gfx900"))
    known = context.get_lasting(twins._Known)
    checked(binary(BODIES["race-raw"], "gfx906"))
    assert context.get_lasting(twins._Known) is known and len(known._results) == 1


def test_the_model_asks_about_no_feature_that_twins_may_differ_in():
    package = Path(twins.__file__).parents[2]
    sources = [*package.glob("checkers/lds/*.py"), *package.glob("values/*.py")]
    named = {name for path in sources for name in re.findall(r'"([\w-]+)"', path.read_text())}
    features = {name for name in named if is_feature(name)}
    assert "packed-tid" in features
    assert not [name for name in features if re.fullmatch(twins._NO_BEARING, name)]
