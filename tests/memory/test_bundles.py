"""Bundle headers, and the two passes that make bundles."""

import pytest
from support import mir, mir_function, run_pass

from wavefence.formats.mir.writer import spell
from wavefence.llc.passes.bundles import finalize_bundle

CLAUSES = "si-insert-hard-clauses"


def finalized(body):
    function = mir_function(mir(body), "gfx1100")
    sites = function.blocks[0].sites
    return [spell(site.instruction) for site in [finalize_bundle(sites, function), *sites]]


def load(result, address="$vgpr100_vgpr101", memory=""):
    return f"$vgpr{result} = GLOBAL_LOAD_DWORD {address}, 0, 0, implicit $exec{memory}\n"


def clause_lengths(body, gpu, *flags, **parts):
    lines = run_pass(CLAUSES, mir(body, **parts), gpu, *flags)
    return [int(line.split()[1]) + 1 for line in lines if line.startswith("S_CLAUSE")]


def test_a_read_of_parts_that_were_all_written_inside_is_internal():
    lines = finalized("$vgpr2 = IMPLICIT_DEF\n$vgpr3 = IMPLICIT_DEF\nKILL $vgpr2_vgpr3")
    assert lines[0] == "BUNDLE implicit-def $vgpr2, implicit-def $vgpr3"
    assert lines[-1] == "KILL internal $vgpr2_vgpr3"


def test_a_read_that_is_only_partly_written_inside_stays_external():
    lines = finalized("$vgpr2 = IMPLICIT_DEF\nKILL $vgpr2_vgpr3")
    assert lines[0] == "BUNDLE implicit-def $vgpr2, implicit $vgpr2_vgpr3"
    assert lines[-1] == "KILL $vgpr2_vgpr3"


def test_the_header_sums_up_dead_killed_and_undefined_registers():
    lines = finalized("$vgpr0 = KILL undef $vgpr5, $vgpr6\n$vgpr1 = KILL killed $vgpr0, killed $vgpr6")
    defs = "implicit-def dead $vgpr0, implicit-def $vgpr1"
    assert lines[0] == f"BUNDLE {defs}, implicit undef $vgpr5, implicit killed $vgpr6"


def test_the_header_merges_memory_operands_unless_one_is_unknown():
    word, half = " :: (load (s32), addrspace 1)", " :: (load (s16), addrspace 1)"
    header = finalized(load(0, memory=word) + load(1, memory=half) + load(2, memory=word))[0]
    assert header.endswith(" :: (load (s32), addrspace 1), (load (s16), addrspace 1)")
    assert "::" not in finalized(load(0, memory=word) + load(1))[0]


def test_the_header_takes_the_first_location_that_has_a_line():
    at = "S_NOP 0, debug-location !DILocation(line: {}, scope: !1)\n"
    assert "line: 3" in finalized(at.format(0) + at.format(3) + at.format(4))[0]


def test_the_bundler_stops_at_a_dependent_load_and_drops_spent_kills():
    body = load(0) + load(1) + "KILL $vgpr100_vgpr101\n" + load(2, "$vgpr0_vgpr1")
    lines = run_pass("si-post-ra-bundler", mir(body), "gfx900")
    assert [line.split()[0] for line in lines] == ["BUNDLE", "$vgpr0", "$vgpr1", "}", "$vgpr2"]


def test_a_kill_that_stays_holds_back_the_kill_after_the_next_bundle():
    pair = load(0) + load(1) + "KILL {}\nS_NOP 0\n"
    spent = pair.format("$vgpr100_vgpr101")

    def kills(body):
        return [line for line in run_pass("si-post-ra-bundler", mir(body), "gfx900") if "KILL" in line]

    assert kills(spent + spent) == []
    assert kills(pair.format("$vgpr9") + spent) == ["KILL $vgpr9", "KILL $vgpr100_vgpr101"]


def test_the_bundler_leaves_a_block_that_has_its_own_schedule():
    assert len(run_pass("si-post-ra-bundler", mir(load(0) + load(1) + "IGLP_OPT 0"), "gfx942")) == 3


@pytest.mark.parametrize(("gpu", "lengths"), [("gfx942", []), ("gfx1030", [63, 7]), ("gfx1100", [32, 32, 6])])
def test_clauses_are_as_long_as_the_gpu_allows(gpu, lengths):
    assert clause_lengths("".join(load(number) for number in range(70)), gpu) == lengths


def test_the_option_overrides_the_attribute():
    body = "".join(load(number) for number in range(6))
    ir = 'define void @f() "amdgpu-hard-clause-length-limit"="2" { ret void }'
    assert clause_lengths(body, "gfx1100", ir=ir) == [2, 2, 2]
    assert clause_lengths(body, "gfx1100", "-amdgpu-hard-clause-length-limit=3", ir=ir) == [3, 3]


def test_only_llvm_22_lets_a_nop_carry_a_clause_past_the_limit():
    body = "".join(load(number) + "S_NOP 0\n" * (number == 30) for number in range(40))
    assert clause_lengths(body, "gfx1100") == [31, 9]
    assert clause_lengths(body, "gfx1100", "--compat=llvm22") == [41]


@pytest.mark.parametrize(("pointer", "lengths"), [("%ir.inside", [2]), ("%ir.b", [])])
def test_different_registers_cluster_if_they_point_into_one_object(pointer, lengths):
    ir = """
        define void @f(ptr addrspace(1) %a, ptr addrspace(1) %b) {
          %inside = getelementptr inbounds i8, ptr addrspace(1) %a, i64 64
          ret void
        }
    """
    body = load(0, memory=" :: (load (s32) from %ir.a)")
    body += load(1, "$vgpr8_vgpr9", f" :: (load (s32) from {pointer})")
    assert clause_lengths(body, "gfx1100", ir=ir) == lengths
