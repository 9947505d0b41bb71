"""`.S` files, which go through the C preprocessor and keep their lines."""

from pathlib import Path

import pytest
from command_line import END, FAULT, FAULTY, TARGET, found, run, write

import wavefence
from wavefence.errors import FixError, InputError

pytestmark = pytest.mark.usefixtures("workdir", "llvm")
LOAD, USE = FAULT.splitlines(keepends=True)
WAIT = "s_waitcnt vmcnt(0)\n"


def places(text, mcpu="gfx942", **options):
    report = wavefence.check(Path(write("src/k.S", text)), mcpu, **options)
    assert report.unchecked == []
    return [[(each.file, each.line) for each in (one, *one.expanded_from)] for one in report.findings]


@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r"])
def test_lines_stay_true_past_continuations_comments_and_skipped_arms(ending):
    text = (
        "#define LOAD(d) \\\n  global_load_dword d, \\\n v[0:1], off\n/* one\ntwo */ ; it's no string\n"
        + "LOAD(\nv2)\n#if 0\n" + WAIT * 20 + "#endif\n" + USE + END
    )  # fmt: skip
    assert places(text.replace("\n", ending)) == [[("src/k.S", 30)]]


def test_a_header_included_twice_has_each_expansion_at_its_own_line():
    write("inc/use.h", '\n#include "inner.h"\n')
    write("inc/inner.h", "// uses R\n\nv_add_u32 v3, R, R\n")
    text = LOAD + "#define R v7\n#include <use.h>\n#undef R\n#define R v2\n#include <use.h>\n" + END
    assert places(text, include=["inc"]) == [[("inc/inner.h", 3), ("inc/use.h", 2), ("src/k.S", 6)]]


def test_the_assemblers_macros_and_includes_follow_the_preprocessors():
    write("src/macros.h", f"#define N 2\n.macro use\n{USE}.endm\n")
    write("src/load.inc", LOAD)
    text = '#include "macros.h"\n.rept N\ns_nop 0\n.endr\n.include "load.inc"\nuse\n' + END
    assert places(text) == [[("src/macros.h", 3), ("src/k.S", 6)]]


def test_the_gpus_macros_are_defined_wherever_the_gpu_is_named():
    text = f"{LOAD}#if defined(__gfx942__) && __AMDGCN__\n{WAIT}#endif\n{USE}{END}"
    assert (places(text), places(text, "gfx90a")) == ([], [[("src/k.S", 5)]])
    write("src/target.h", TARGET)
    assert places('#include "target.h"\n' + text, None) == []


def test_a_header_may_hold_part_of_a_descriptor():
    write("src/sizes.h", ".amdhsa_next_free_vgpr 8\n.amdhsa_next_free_sgpr 8\n.amdhsa_accum_offset 8\n")
    text = f'k:\n{FAULT}{END}.rodata\n.amdhsa_kernel k\n#include "sizes.h"\n.end_amdhsa_kernel\n'
    assert [("src/k.S", 3)] in places(text)
    report = wavefence.check(Path(write("src/k.S", text.replace("v3", "v9"))), "gfx942", select=["kernel"])
    assert any("v9" in each.message for each in report.findings)


def test_ignore_comments_survive():
    assert places(f"#define X\n{LOAD}{USE.strip()} // wavefence: ignore[wait-vmcnt]\n{END}") == []


def test_a_file_without_directives_needs_no_clang_and_can_be_fixed(monkeypatch):
    monkeypatch.setenv("WAVEFENCE_LLVM", "nowhere")
    assert WAIT in wavefence.fix(Path(write("k.S", "# a comment\n" + FAULTY))).text


def test_without_clang_the_rest_is_still_checked(monkeypatch):
    monkeypatch.setenv("WAVEFENCE_LLVM", "nowhere")
    report = wavefence.check(Path(write("k.S", "#define X\n" + FAULTY)))
    assert (len(report.findings), "needs clang" in report.unchecked[0].reason) == (1, True)


@pytest.mark.parametrize(
    ("line", "words"),
    [('#include "gone.h"', "with -I"), ("#error no", "stopped: no"), ("# if only", "unterminated")],
)
def test_a_fault_of_the_preprocessor_is_never_clean(line, words):
    (gap,) = wavefence.check(Path(write("k.S", f"{TARGET}{line}\n{END}"))).unchecked
    assert (gap.file, gap.line, words in gap.reason) == ("k.S", 2, True)
    with pytest.raises(InputError, match=f"k.S:2: .*{words}"):
        wavefence.check(Path(write("k.S", f"{TARGET}{line}\nLOAD(v2)\n{END}")))


def test_a_header_that_includes_itself_ends():
    write("self.h", '#include "self.h"\n')
    assert run("check", write("k.S", f'{TARGET}#include "self.h"\n{END}')).status == 3


def test_an_error_after_preprocessing_has_its_true_place():
    write("src/bad.h", "\nv_bogus v1\n")
    with pytest.raises(InputError, match=r"^src/bad.h:2: "):
        places('#include "bad.h"\n' + END)


def test_fix_changes_nothing_through_the_preprocessor():
    with pytest.raises(FixError, match=r"k.S:4: .*C preprocessor"):
        wavefence.fix(Path(write("k.S", "#define X\n" + FAULTY)))
    clean = f"#define X\n{TARGET}{END}"
    assert wavefence.fix(Path(write("k.S", clean))).text == clean


def test_a_folder_checks_a_header_only_as_part_of_its_source():
    write("src/body.h", FAULTY)
    write("src/k.S", '#include "body.h"\n')
    assert found("src") == [("wait-vmcnt", 3)]
