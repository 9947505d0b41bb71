"""Bad input gives one line with its place, and no output."""

import pytest
from assembly_sources import LOAD, USE, source

import wavefence
from wavefence.cli.main import main


@pytest.mark.parametrize(
    ("statement", "problem"),
    [
        ("s_wait_loadcnt 0", "gfx942 has no instruction s_wait_loadcnt"),
        ("v_mvo_b32 v0, v1", "did you mean 'v_mov_b32'"),
        ("s_branch nowhere", "undefined label 'nowhere'"),
        ("s_branch 1b", "undefined label '1'"),
        ("v_mov_b32 v0, typo", "undefined symbol 'typo'"),
        ("v_mov_b32 v[typo], 0", "undefined symbol 'typo'"),
        ("s_waitcnt vmcnt(typo)", "undefined symbol 'typo'"),
        ("s_waitcnt vmcnt(64)", "vmcnt must be from 0 to 63"),
        ("s_waitcnt vmcnt(0", "expected ')'"),
        ("s_waitcnt vmcount(0)", "did you mean 'vmcnt'"),
        ("s_waitcnt", "expected a number"),
        ("v_mov_b32 v256, 0", "v256 is out of range"),
        ("s_mov_b64 s[1:2], 0", "is not aligned"),
        ("v_mov_b32 v0", "do not fit v_mov_b32"),
        ("global_load_dword v[0:1], v0, s[0:1]", "do not fit"),
        ("s_mov_b32 s0, 1/0", "division by zero"),
        ("s_mov_b32 s0, 1_0", "not an integer"),
        ("s_mov_b32 s0, 0x100000000", "does not fit in 32 bits"),
        ("s_mov_b32 s0, " + "(" * 500, "nests more than 100 deep"),
        ("top:", "already on line 1"),
        (".sett x, 1", "unknown directive"),
        (".endif", "has no block to end"),
        (".amdhsa_kernel top", "has no .end_amdhsa_kernel"),
        ("/* open", "never closed"),
        (f"; hides\r{LOAD}", "carriage return"),
        ('.error "stop"', "stop"),
        ('.amdgcn_target "amdgcn-amd-amdhsa--gfx924"', "unknown GPU 'gfx924'"),
    ],
)
def test_a_bad_statement_is_named_with_its_line(no_llvm, statement, problem):
    with pytest.raises(wavefence.InputError) as caught:
        wavefence.check(f"top:\n{statement}\ns_endpgm\n", "gfx942")
    assert problem in caught.value.message
    assert caught.value.line == 2


@pytest.mark.parametrize(
    ("content", "problem"),
    [
        (b"\x89PNG\r\n\x1a\n\0\0", "binary file"),
        (b"s_endpgm\n", "give it with --mcpu"),
        (source('.amdgcn_target "amdgcn---gfx942"', LOAD, USE, "s_branch x").encode(), "in.s:4"),
    ],
)
def test_a_bad_file_exits_2_and_leaves_the_output_alone(no_llvm, folder, capsys, content, problem):
    (folder / "in.s").write_bytes(content)
    (folder / "out.s").write_text("kept")
    assert main(["fix", "in.s", "-o", "out.s"]) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert line.startswith("in.s")
    assert problem in line
    assert main(["check", "in.s"]) == 2
    assert (folder / "out.s").read_text() == "kept"


@pytest.mark.parametrize(
    ("statements", "line", "problem"),
    [
        ("s_wait_loadcnt 0", 3, "not supported on this GPU"),
        ("s_branch nowhere", 3, "nowhere"),
        ("v_mov_b32 v0, typo", 3, "undefined label or symbol 'typo'"),
        ('.include "missing.inc"', 3, "give its folder with -I"),
        (
            ".macro m a / v_mov_b32 \\a, 0 / .endm / m s0",
            4,
            "invalid operand for instruction, in 'v_mov_b32 s0, 0'",
        ),
        (".macro m / s_nop 0", 3, "no matching '.endmacro'"),
        (".amdgpu_metadata / cut: off", 3, "has no .end_amdgpu_metadata"),
        (".rept typo / .endr", 3, "expected absolute expression"),
        ('.if 1 / .error "bad size" / .endif', 4, "bad size"),
    ],
)
def test_the_assemblers_errors_have_the_sources_own_lines(llvm, statements, line, problem):
    with pytest.raises(wavefence.InputError) as caught:
        wavefence.check(source(".if 1 / .endif", statements, "s_endpgm"), "gfx942")
    assert (caught.value.file, caught.value.line) == ("<source>", line)
    assert problem in caught.value.message


@pytest.mark.parametrize(
    ("statements", "problem"),
    [
        (".rept 1000000000 / s_nop 0 / .endr", "may add at most 2,000,000 statements"),
        (".rept 900 / .rept 900 / .rept 900 / s_nop 0 / .endr / .endr / .endr", "may multiply to at most"),
        (".irp a,1,2,3,4,5,6,7,8 / " * 9 + "s_nop 0" + " / .endr" * 9, "may multiply to at most"),
        (".rept 100000 / v_bad / .endr", "invalid instruction"),
        (".macro m / m / m / .endm / m", "may nest at most 100 deep"),
        ('.include "in.s"', "may nest at most 100 deep"),
        (".fill 1 << 40, 4, 0", "at most 16,000,000 values"),
        (".zero 1 << 40", "may assemble to at most 64 MiB"),
        (".macro m a / m " + "\\a" * 64 + " / .endm / m x", "at most 1024 MiB of memory"),
    ],
)
def test_endless_expansion_is_refused(llvm, folder, statements, problem):
    (folder / "in.s").write_text(source(statements, "s_endpgm"))
    with pytest.raises(wavefence.InputError, match=problem):
        wavefence.check(folder / "in.s", "gfx942")
