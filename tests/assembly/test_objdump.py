"""llvm-objdump's listings, and the errors that name what an input lacks or really is."""

from pathlib import Path

import pytest
from binary_files import assemble, function
from command_line import END, FAULT, write

import wavefence
from wavefence.errors import FixError, InputError
from wavefence.llvm.tools import find_tool

pytestmark = pytest.mark.usefixtures("workdir", "llvm")
LOOP = """
    s_mov_b32 s4, 9
    again:
    v_add_u32 v3, v2, v2
    global_load_dword v2, v[0:1], off
    .long 0xbe8500ff, 0  ; s_mov_b32 s5, 0 with a literal, which its text may not ask for
    s_cmp_eq_u32 s6, 0
    s_cbranch_scc1 .Lout
    s_cbranch_vccz again
    .Lout:
    s_endpgm
"""
CALLEE = "s_waitcnt vmcnt(0) expcnt(0) lgkmcnt(0)\ns_setpc_b64 s[30:31]"


def listing(source, *flags):
    write("k.o", assemble(source))
    return find_tool("llvm-objdump").output(["-d", *flags, "k.o"]).decode()


@pytest.mark.parametrize("flags", ["", "-r", "-C", "-D", "--symbolize-operands", "--no-leading-addr", "-l"])
def test_a_listing_has_its_binarys_findings_at_its_own_lines(flags):
    other = function("_Z1gv", FAULT + END).replace(".text", '.section .text.g,"ax"')
    text = listing(function("f", LOOP) + function("callee", CALLEE) + other, *flags.split())
    report = wavefence.check(text, "gfx942")
    assert report.unchecked == []
    assert [each.demangled for each in report.findings] == ["f", "g()"]
    assert all("v_add_u32" in text.splitlines()[each.line - 1] for each in report.findings)


def test_colours_and_no_break_spaces_are_passed_over():
    text = listing(function("f", LOOP)).replace("v2", "\x1b[0;36mv2\x1b[0m").replace(" of ", "\xa0of\xa0")
    assert [each.rule for each in wavefence.check(text, "gfx942").findings] == ["wait-vmcnt"]


def test_a_wait_that_is_typed_into_a_listing_counts():
    text = listing(function("f", LOOP)).replace("\ts_cmp_eq", "s_waitcnt vmcnt(0)\n\ts_cmp_eq")
    assert wavefence.check(text, "gfx942").ok


def test_a_branch_out_of_an_excerpt_is_an_error():
    text = listing(function("f", LOOP))
    with pytest.raises(InputError, match="leads to 0x4, where the listing has no instruction"):
        wavefence.check("<f>:\n" + text[text.index("\tglobal_load") :], "gfx942")


def test_a_listing_is_not_fixed():
    with pytest.raises(FixError, match="listing of a binary"):
        wavefence.fix(listing(function("f", LOOP)), "gfx942")


@pytest.mark.parametrize(
    ("text", "names"),
    [
        ("size = H * W\n.if size > 16\n.endif", "W has"),
        (".rept W + D\ns_nop 0\n.endr", "W, D have"),
        (".macro m\n.if W\n.endif\n.endm\nm", "W has"),
        (".macro m n\n.if \\n\n.endif\n.endm\nm W", "W has"),
        (".if 1\nv_mov_b32 v[W], s0\n.endif", "W has"),
        ("v_mov_b32 v[W], s0", "W"),
        ("s_waitcnt vmcnt(W)", "W"),
        ("size = H * W\nv_mov_b32 v[size], s0", "W"),
    ],
)
def test_a_missing_defsym_is_named(text, names):
    with pytest.raises(InputError, match=rf"\b{names}\b.*--defsym"):
        wavefence.check(f"{text}\n{END}", "gfx942", defsym={"H": 4})


@pytest.mark.parametrize("mcpu", [None, "gfx942"])
def test_llvm_ir_and_hip_are_called_what_they_are(mcpu):
    with pytest.raises(InputError, match="this is LLVM IR"):
        wavefence.check("; ModuleID = 'k'\ndefine amdgpu_kernel void @k() {\n  ret void\n}\n", mcpu)
    with pytest.raises(InputError, match="this is HIP"):
        wavefence.check(Path(write("k.hip", "__global__ void k() {}\n")), mcpu)


@pytest.mark.parametrize(
    ("version", "gpu"), [("9,0,7", "gfx906"), ("9,0,1", "gfx900"), ("8,0,4", "gfx803"), ("9,0,10", "gfx90a")]
)
def test_the_isa_names_of_code_object_version_2(version, gpu):
    report = wavefence.check(f'.hsa_code_object_isa {version},"AMD","AMDGPU"\n{END}')
    assert report.files[0].mcpu == gpu


def test_version_2_tells_xnack_by_the_stepping():
    replay = "global_load_dword v2, v[0:1], off\nglobal_load_dword v0, v[4:5], off\n" + END
    assert [bool(wavefence.check(f".hsa_code_object_isa 9,0,{n}\n{replay}").findings) for n in (6, 7)] == [
        False,
        True,
    ]
