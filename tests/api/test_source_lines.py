"""Findings at the line of the C++ or Python that the code was compiled from."""

import json
import os
import re
import subprocess
import sys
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
    text = hip(LOOSE_WAIT, "k.s", debug, "-fno-verbose-asm").read_text()
    assert_lines(fault(text))
    assert_lines(fault(text.replace(".end_amdhsa_kernel", ".amdhsa_of_a_newer_llvm 1\n.end_amdhsa_kernel")))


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


def test_a_symbolizer_that_dies_loses_only_the_lines(program, llvm, workdir):
    hip(LOOSE_WAIT, "k.o", "-g")
    Path(write("bin/llvm-symbolizer", "#!/bin/sh\nexit 1\n")).chmod(0o755)
    Path("bin/llvm-mc").symlink_to(llvm / "llvm-mc")
    environment = {**os.environ, "WAVEFENCE_LLVM": str(workdir / "bin")}
    done = subprocess.run([program, "check", "k.o"], env=environment, capture_output=True, text=True)
    assert (done.returncode, "[wait-vmcnt]" in done.stdout, done.stderr) == (1, True, "")


def test_damaged_dwarf_loses_only_the_lines():
    code = hip(LOOSE_WAIT, "k.o", "-g", "--no-gpu-bundle-output")
    write("junk", b"\xfe" * 64)
    find_tool("llvm-objcopy").output(["--update-section=.debug_line=junk", "k.o"])
    assert fault(code).source is None


@pytest.mark.parametrize("library", ["/opt/rocm", ".venv/site-packages"])
def test_annotations_land_on_the_innermost_line_of_the_project(library):
    hip(LOOSE_WAIT, "k.o", "-g")
    assert f"::error file={HEADER},line=9," in run("check", "--format=github", "k.o").out
    text = hip(LOOSE_WAIT, "k.s", "-g", f"-fdebug-prefix-map=./lib={library}").read_text()
    assert library in text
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


REVERSE = """#include "lib/helpers.h"
extern "C" __attribute__((global, amdgpu_flat_work_group_size(256, 256))) void reverse(float *p) {
  __attribute__((shared)) float tile[256];
  tile[__builtin_amdgcn_workitem_id_x()] = p[__builtin_amdgcn_workitem_id_x()];
  p[__builtin_amdgcn_workitem_id_x()] = tile[255 - __builtin_amdgcn_workitem_id_x()];
}
"""


@pytest.mark.parametrize("output", ["k.s", "k.o"])
def test_a_missing_syncthreads_has_the_lines_of_both_sides(output):
    (finding,) = wavefence.check(hip(REVERSE, output, "-g")).findings
    assert (finding.rule, chain(finding)) == ("race-raw", [("k.hip", 5)])
    assert sorted(chain(side.place) for side in finding.race.sides) == [[("k.hip", 4)], [("k.hip", 5)]]


GLUON = """import triton
from triton.backends.compiler import GPUTarget
from triton.experimental import gluon
from triton.experimental.gluon import language as gl
from triton.experimental.gluon.language.amd import cdna4

@gluon.jit
def fetch(tile, source):
    cdna4.async_copy.global_load_to_shared(tile, source)
    cdna4.async_copy.commit_group()

@gluon.jit
def copy(source, out):
    layout: gl.constexpr = gl.BlockedLayout([1], [64], [4], [0])
    tiles = gl.allocate_shared_memory(gl.float32, [2, 256], gl.SwizzledSharedLayout(1, 1, 1, [0]))
    at = gl.arange(0, 256, layout)
    fetch(tiles.index(0), source + at)
    fetch(tiles.index(1), source + 256 + at)
    cdna4.async_copy.wait_group(1)
    late = cdna4.async_copy.load_shared_relaxed(tiles.index(1), layout)
    gl.store(out + at, late)

source = gluon.GluonASTSource(copy, {"source": "*fp32", "out": "*fp32"})
compiled = triton.compile(source, target=GPUTarget("hip", "gfx950", 64), options={"num_warps": 4})
open("k.s", "w").write(compiled.asm["amdgcn"])
open("k.hsaco", "wb").write(compiled.asm["hsaco"])
"""


def test_a_loose_wait_in_gluon_is_reported_at_the_python_lines(monkeypatch, workdir):
    monkeypatch.setenv("TRITON_CACHE_DIR", str(workdir / "cache"))
    subprocess.run([sys.executable, write("k.py", GLUON)], check=True)
    for output in ("k.s", "k.hsaco"):
        (finding,) = [each for each in wavefence.check(Path(output)).findings if each.severity == "error"]
        assert chain(finding) == [("k.py", 20)]
        assert chain(finding.producer) == [("k.py", 9), ("k.py", 18)]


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
