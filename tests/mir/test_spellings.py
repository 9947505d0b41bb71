"""Unusual MIR reads and prints as it does in llc."""

import subprocess

import pytest
from mir_samples import SAMPLES
from support import bodies, mir, mir_function

from wavefence.formats.mir.reader import MirOptions, read_mir
from wavefence.formats.mir.writer import write_mir
from wavefence.isa import kinds
from wavefence.isa.registers import named


def by_us(text):
    return write_mir(read_mir(text, "sample.mir", MirOptions("gfx1100", triple="amdgcn")))


def by_llc(llvm, text):
    command = [llvm / "llc", "-mtriple=amdgcn", "-mcpu=gfx1100", "-x=mir", "-run-pass=none", "-o=-"]
    return subprocess.run(command, input=text.encode(), capture_output=True, check=True).stdout.decode()


@pytest.mark.parametrize("name", SAMPLES)
def test_a_sample_prints_as_in_llc(llvm, name):
    printed = by_llc(llvm, SAMPLES[name])
    ours = by_us(SAMPLES[name])
    assert bodies(printed)
    assert bodies(ours) == bodies(printed)
    if "\nnoVRegs:         true" in printed:
        assert by_us(printed) == printed


@pytest.mark.parametrize("name", ["stack objects", "flow-style stack", "virtual registers"])
def test_the_header_is_renumbered_with_the_body(llvm, name):
    assert by_llc(llvm, by_us(SAMPLES[name])) == by_llc(llvm, SAMPLES[name])


def test_references_in_the_header_are_renumbered():
    header = "stack:\n  - { id: 4, size: 4 }\nframeInfo:\n  stackProtector: '%stack.4'\n  savePoint: '%bb.7'"
    printed = by_us(mir("bb.3:\nbb.7:\n  S_ENDPGM 0", header))
    assert "{ id: 0, size: 4 }\nframeInfo:\n  stackProtector: '%stack.0'\n  savePoint: '%bb.1'" in printed


def test_the_header_and_the_ir_reach_the_function():
    function = mir_function(SAMPLES["flow-style header"], "gfx1100")
    assert (function.is_entry, function.mir.setting("hasCalls"), function.mir.setting("Calls")) == (
        True,
        "true",
        "",
    )
    function = mir_function(SAMPLES["quoted name"], "gfx1100")
    assert (function.name, function.mir.calling_convention) == ("it's", "amdgpu_ps")


def test_a_function_s_own_target_comes_first():
    ir = 'define void @f() #0 { ret void }\nattributes #0 = { "target-cpu"="gfx1030" optnone }'
    function = mir_function(mir("S_ENDPGM 0", ir=ir), "gfx900", "+wavefrontsize64")
    assert (function.target.gpu, function.target.wave32, function.mir.optimized) == ("gfx1030", False, False)


def test_edges_lines_and_bundles():
    blocks = mir_function(SAMPLES["three ways"], "gfx1100").blocks
    assert [[each.index for each in block.successors] for block in blocks] == [[2, 0, 1], [], []]
    (block,) = mir_function(SAMPLES["bundles back to back"], "gfx1100").blocks
    assert [site.line for site in block.sites] == [5, 6, 7, 7, 9]
    assert [site.bundled for site in block.sites] == [False, True, False, True, False]


def test_live_in_lanes_pick_units():
    (block,) = mir_function(SAMPLES["live-ins"], "gfx1100").blocks
    assert block.live_in == sum(named(name).units for name in ("vgpr1", "sgpr0", "vgpr2", "vgpr5"))


def test_inline_assembly_says_whether_it_touches_memory():
    (block,) = mir_function(SAMPLES["inline assembly"], "gfx1100").blocks
    touches = [site.instruction.kind & kinds.ACCESSES_MEMORY for site in block.sites[:3]]
    assert touches == [0, 0, kinds.ACCESSES_MEMORY]
