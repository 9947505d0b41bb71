"""Text that means more than it seems to: preprocessor lines, open strings, and flags used as operands."""

import pytest
from binary_files import assemble
from shared_context import CONTEXT

import wavefence
from wavefence.errors import InputError
from wavefence.formats.assembly.reader import read_assembly
from wavefence.formats.program import ReadOptions

OPTIONS = ReadOptions(mcpu="gfx942")


@pytest.mark.parametrize(
    ("line", "suffixes"),
    [
        ("# if 0", "S"),
        ("  #\tdefine X 1", "S"),
        ("/* a */ # /* b */ else", "S"),
        ("; joined \\", "S"),
        ("#if(X)", "Ss"),
        ("#undef X", "Ss"),
        ("# endif", "Ss"),
        ('# include "a.h"', "Ss"),
        ("# iffy", ""),
        ('# 12 "a.S"', ""),
    ],
)
def test_lines_for_the_preprocessor_are_reported_where_it_cannot_run(line, suffixes, monkeypatch):
    monkeypatch.setenv("WAVEFENCE_LLVM", "nowhere")
    for suffix in "Ss":
        program = read_assembly(f"s_nop 0\n{line}\ns_endpgm".encode(), f"k.{suffix}", OPTIONS, CONTEXT)
        assert [gap.line for gap in program.gaps] == [2] * (suffix in suffixes)


@pytest.mark.parametrize("before", ["s_nop 0\ns_nop 0", ".if 1\n.endif", ".macro m\ns_nop 0"])
@pytest.mark.parametrize("line", ['x y = "abc', '.ascii "a\\"', '.ascii "a", "b ; c'])
def test_an_open_string_is_refused_with_its_line(llvm, before, line):
    with pytest.raises(InputError, match="never closed") as raised:
        read_assembly(f"{before}\n{line}\ns_endpgm".encode(), "k.s", OPTIONS, CONTEXT)
    assert raised.value.line == 3


@pytest.mark.parametrize("token", ["'", "'a", "0x"])
def test_a_bad_token_on_the_last_line_is_refused(llvm, token):
    with pytest.raises(InputError) as raised:
        read_assembly(f".if 1\n.endif\nx y = {token}".encode(), "k.s", OPTIONS, CONTEXT)
    assert raised.value.line == 3


@pytest.mark.parametrize("line", ['s_nop 0 ; 5"', '# 5"', 'a: # 5"', '/* " */', "s_mov_b32 s0, '\"'"])
def test_a_quote_in_a_comment_or_a_character_opens_no_string(line):
    assert read_assembly(f"{line}\ns_endpgm".encode(), "k.s", OPTIONS, CONTEXT).gaps == []


@pytest.mark.parametrize("use", ["v_mov_b32 v0, src_vccz", "s_mov_b32 s4, vccz"])
@pytest.mark.parametrize("is_object", [False, True])
def test_vccz_waits_for_a_load_of_vcc(llvm, use, is_object):
    source = f"s_load_dwordx2 vcc, s[0:1], 0\n{use}\ns_endpgm"
    report = wavefence.check(assemble(source) if is_object else source.encode(), mcpu="gfx942")
    assert [each.rule for each in report.findings] == ["wait-lgkmcnt"]


@pytest.mark.parametrize(("flag", "register"), [("src_execz", "exec"), ("src_scc", "scc")])
def test_the_other_flags_read_their_registers(flag, register):
    (function,) = read_assembly(f"s_mov_b32 s0, {flag}".encode(), "k.s", OPTIONS, CONTEXT).functions()
    assert function.blocks[0].sites[0].instruction.operands[-1].register.name == register
