"""Findings at the line of the C++ or Python that the code was compiled from."""

import json
import os
import re
import subprocess
from pathlib import Path

import pytest
from command_line import END, FAULT, TARGET, run, write
from compiled_kernels import HELPERS, LOOSE_WAIT, hip

import wavefence
from wavefence.llvm.tools import find_tool

pytestmark = pytest.mark.usefixtures("workdir", "llvm")
HEADER = "lib/helpers.h"
USE = [(HEADER, 9), (HEADER, 10), ("k.hip", 6)]


def chain(place):
    return place.source and [(each.file, each.line) for each in (place.source, *place.source.inlined_from)]


def fault(source):
    (finding,) = [each for each in wavefence.check(source).findings if each.rule == "wait-vmcnt"]
    return finding


def assert_lines(finding):
    assert chain(finding) == USE
    assert chain(finding.producer) == [(HEADER, 5), ("k.hip", 4)]
    assert [chain(step)[-1][1] for step in finding.steps] == [4, 5, 6]
    assert finding.demangled == "void demo::scale<1>(float const*, float*)"


@pytest.mark.parametrize("output", ["k.s", "k.o"])
@pytest.mark.parametrize("debug", ["-gdwarf-4", "-gdwarf-5", "-gline-tables-only"])
def test_the_use_the_load_and_the_wait_have_their_lines_and_inlined_calls(output, debug):
    assert_lines(fault(hip(LOOSE_WAIT, output, debug)))


@pytest.mark.parametrize("debug", ["-gdwarf-4", "-gdwarf-5"])
def test_without_comments_the_calls_come_from_the_debug_sections(debug):
    assert_lines(fault(hip(LOOSE_WAIT, "k.s", debug, "-fno-verbose-asm")))


def test_an_object_that_is_not_linked_has_each_function_at_address_zero():
    hip(LOOSE_WAIT, "k.s", "-g")
    flags = ["-triple=amdgcn-amd-amdhsa", "-mcpu=gfx942", "-filetype=obj", "-dwarf-version=5"]
    finding = fault(find_tool("llvm-mc").output([*flags, "k.s"]))
    assert finding.address < 256
    assert_lines(finding)


@pytest.mark.parametrize("output", ["k.s", "k.o"])
def test_without_debug_information_there_is_only_the_name(output):
    finding = fault(hip(LOOSE_WAIT, output))
    assert (finding.source, finding.demangled[:16]) == (None, "void demo::scale")


def test_clean_code_starts_no_tool(monkeypatch):
    code = hip(LOOSE_WAIT.replace("await<N>", "await<0>"), "k.s", "-g", "-fno-verbose-asm")
    monkeypatch.setattr(subprocess, "Popen", None)
    assert wavefence.check(code).ok


def test_loc_needs_no_llvm(monkeypatch):
    code = hip(LOOSE_WAIT, "k.s", "-g")
    monkeypatch.setenv("WAVEFENCE_LLVM", "nowhere")
    finding = fault(code)
    assert (chain(finding), finding.demangled) == (USE, finding.function)


@pytest.mark.parametrize(
    ("directives", "expected"),
    [
        ('.file 1 "/src" "k.py"\n.loc 1 7 3', [("/src/k.py", 7)]),
        ('.file 1 "k\\303\\251 \\"x\\".py"\n.loc 1 7', [('ké "x".py', 7)]),
        ('.file 0 "/src" "k.hip"\n.file 1 "." "a.h"\n.loc 1 7 3', [("/src/a.h", 7)]),
        ('.file 1 "k.py"\n.loc 1 7 3\n.loc 1 0 0', None),
        ('.file 1 "k.py"\n.loc 2 7 3', None),
        ('.file 1 "k.py"\nf:\n.loc 1 7 3\ns_endpgm\n.size f, 4\ng:', None),
        ('.file 1 "k.py"\n.rept 1\n.loc 1 7 3\n.endr', [("k.py", 7)]),
        (
            '.file 1 "/a" "x.py"\n.file 2 "/b" "k.py"\n.loc 1 7 3 ; x.py:7:3 @[ k.py:20:5 @[ x.py:2 ] ]',
            [("/a/x.py", 7), ("/b/k.py", 20), ("/a/x.py", 2)],
        ),
    ],
)
def test_the_forms_of_file_and_loc(directives, expected):
    assert chain(fault(f"{TARGET}{directives}\n{FAULT}{END}")) == expected


@pytest.mark.parametrize("output", ["k.s", "k.o"])
def test_an_ignore_comment_works_on_the_line_and_on_a_call(output):
    code = hip(LOOSE_WAIT, output, "-g")
    for file, text, after, comment, is_clean in [
        ("k.hip", LOOSE_WAIT, "power(x);", "// wavefence: ignore[wait-vmcnt]", True),
        ("k.hip", LOOSE_WAIT, "power(x);", "// wavefence: ignore[hazard-*]", False),
        ("k.hip", LOOSE_WAIT, "await<N>(x);", "// wavefence: ignore", False),
        (HEADER, HELPERS, "v * v; }", "/* wavefence: ignore[wait] */", True),
    ]:
        write(file, text.replace(after, f"{after} {comment}"))
        assert wavefence.check(code).ok == is_clean
    assert output == "k.o" or wavefence.fix(code).changes == []


def test_an_ignored_line_hides_no_other_fault():
    write("k.py", "a, b = load()\nc = b + b  # wavefence: ignore[wait-vmcnt]\nd = a * a\n")
    text = f'{TARGET}.file 1 "k.py"\n.loc 1 2\nglobal_load_dword v5, v[0:1], off\n{FAULT}'
    text += f".loc 1 3\nv_mul_f32 v4, v5, v5\n{END}"
    # The least DWARF 4 unit: where its line table is, and its range of addresses.
    text += ".section .debug_abbrev\n.byte 1, 17, 0, 16, 23, 17, 1, 18, 6, 0, 0, 0\n.section .debug_info\n"
    text += ".long 24\n.short 4\n.long 0\n.byte 8, 1\n.long 0\n.quad 0\n.long 64\n"
    code = find_tool("llvm-mc").output(
        ["-triple=amdgcn-amd-amdhsa", "-mcpu=gfx942", "-filetype=obj"], text.encode()
    )
    assert chain(fault(text)) == chain(fault(code)) == [("k.py", 3)]


def test_a_source_that_is_a_pipe_is_not_opened():
    os.mkfifo("k.py")
    assert chain(fault(f'{TARGET}.file 1 "k.py"\n.loc 1 2\n{FAULT}{END}')) == [("k.py", 2)]


def test_damaged_dwarf_loses_only_the_lines():
    code = hip(LOOSE_WAIT, "k.o", "-g", "--no-gpu-bundle-output")
    write("junk", b"\xfe" * 64)
    find_tool("llvm-objcopy").output(["--update-section=.debug_line=junk", "k.o"])
    assert fault(code).source is None


def test_annotations_land_on_the_innermost_line_of_the_project():
    hip(LOOSE_WAIT, "k.o", "-g")
    assert f"::error file={HEADER},line=9," in run("check", "--format=github", "k.o").out
    text = hip(LOOSE_WAIT, "k.s", "-g", "-fdebug-prefix-map=./lib=/opt/rocm").read_text()
    assert "/opt/rocm" in text
    assert re.search(
        r"::error file=k.hip,line=6,.*\(at k.s:\d+\)", run("check", "--format=github", "k.s").out
    )


def test_sarif_has_the_source_line_the_instruction_and_both_names():
    hip(LOOSE_WAIT, "k.s", "-g")
    (report,) = json.loads(run("check", "--format=sarif", "k.s").out)["runs"]
    (location,) = report["results"][0]["locations"]
    assert location["physicalLocation"] == {"artifactLocation": {"uri": HEADER}, "region": {"startLine": 9}}
    (names,) = location["logicalLocations"]
    assert (names["name"][:16], names["decoratedName"][:3]) == ("void demo::scale", "_ZN")
    related = [each["physicalLocation"] for each in report["results"][0]["relatedLocations"]]
    assert {each["artifactLocation"]["uri"] for each in related} == {HEADER, "k.hip", "k.s"}
    assert "Source:" in report["tool"]["driver"]["rules"][0]["fullDescription"]["text"]


TWO_LOADS = r"""
#include "lib/helpers.h"
extern "C" KERNEL void sum(float *a, float *b) {
  float x, y;
  asm volatile("global_load_dword %0, %2, %3\n global_load_dword %1, %2, %3 offset:4\n s_waitcnt vmcnt(0)"
               : "=v"(x), "=v"(y) : "v"(__builtin_amdgcn_workitem_id_x() * 4), "s"(a));
  *b = x + y;
}
"""


@pytest.mark.parametrize("output", ["k.s", "k.o"])
def test_a_missing_early_clobber_is_named_and_adding_it_mends_the_code(output):
    assert '"=&v"' in fault(hip(TWO_LOADS, output, "-g")).fix
    assert wavefence.check(hip(TWO_LOADS.replace('"=v"', '"=&v"'), output, "-g")).ok


def test_fix_does_not_make_the_corruption_certain():
    hip(TWO_LOADS, "k.s")
    result = run("fix", "k.s", "-o", "fixed.s")
    assert (result.status, '"=&v"' in result.err, Path("fixed.s").exists()) == (1, True, False)


LOAD, ADD = "global_load_dword v8, v[0:1], off", "v_add_f32 v9, v8, v8"


@pytest.mark.parametrize(
    ("lines", "advice"),
    [
        (["v_mov_b32 v8, 1", "{", LOAD, ADD, "}"], 'v8 is an output and an input.*"=&v"'),
        (["{", "s_load_dwordx2 s[0:1], s[0:1], 0", "s_load_dword s4, s[0:1], 8", "}"], '"=&s"'),
        (["v_mov_b32 v8, 1", "v_mov_b32 v7, v8", "{", LOAD, ADD, "}"], "if v8 is an input.*add a wait"),
        (["{", LOAD, ADD, "}"], "insert s_waitcnt"),  # v8 held nothing before
        (["v_mov_b32 v8, 1", "{", "v_mov_b32 v8, 0", LOAD, ADD, "}"], "insert s_waitcnt"),
        (["v_mov_b32 v8, 1", "{", LOAD, "}", "{", ADD, "}"], "insert s_waitcnt"),
        (["v_mov_b32 v8, 1", "{", LOAD, "}", ADD], "insert s_waitcnt"),
    ],
)
def test_only_what_may_be_an_input_of_the_statement_is_an_early_clobber(lines, advice):
    body = "\n".join(lines).replace("{", ";;#ASMSTART").replace("}", ";;#ASMEND")
    (finding,) = wavefence.check(f"{TARGET}{body}\n{END}", select=["wait"]).findings
    assert re.search(advice, finding.fix)
