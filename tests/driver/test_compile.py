"""LLVM IR in, assembly or an object out: held against llc itself."""

import io
import re
import subprocess
import sys
from pathlib import Path

import pytest

from wavefence.cli.main import main
from wavefence.errors import LlvmError
from wavefence.llc.driver.lost_facts import add_to_each
from wavefence.llc.passes.base import PASS_NAMES
from wavefence.llvm.tools import Tool

IR = Path(__file__).parent / "ir"
ATOMICS = IR / "atomics.ll"
HSA = "-mtriple=amdgcn-amd-amdhsa"


@pytest.fixture
def ours(llvm, monkeypatch, capsysbinary):
    monkeypatch.setenv("WAVEFENCE_LLVM", str(llvm))

    def run(flags, *paths, status=0):
        assert main(["llc", "--compat=llvm22", *flags.split(), *map(str, paths)]) == status
        output, errors = capsysbinary.readouterr()
        return errors.decode() if status else output

    return run


@pytest.fixture
def theirs(llvm):
    def run(flags, path, tool="llc"):
        return subprocess.run([llvm / tool, *flags.split(), path], check=True, capture_output=True).stdout

    return run


def statements(assembly):
    lines = (line.partition(";")[0].strip() for line in assembly.decode().splitlines())
    return [line for line in lines if line]


@pytest.mark.parametrize(
    ("name", "flags"),
    [
        ("atomics", f"{HSA} -mcpu=gfx942 -verify-machineinstrs"),
        ("atomics", f"{HSA} -mcpu=gfx1100"),
        ("atomics", f"{HSA} -mcpu=gfx1100 -amdgpu-enable-delay-alu=0 -mattr=+wavefrontsize64"),
        ("atomics", f"{HSA} -mcpu=gfx1250 -global-isel"),
        ("atomics", "-mtriple=amdgcn -mcpu=gfx600 -O0"),
        ("narrow_fence", f"{HSA} -mcpu=gfx1201"),
        ("aliasing", f"{HSA} -mcpu=gfx900 -enable-misched=0"),
        ("calls", f"{HSA} -mcpu=gfx1030"),
        ("calls", f"{HSA} -mcpu=gfx900 -O0"),
        ("lds", f"{HSA} -mcpu=gfx942"),
        ("atomics", "-mtriple=amdgcn-mesa-mesa3d -mcpu=gfx1100"),
        ("spills", f"{HSA} -mcpu=gfx900"),
        ("spills", "-mtriple=amdgcn -mcpu=gfx908"),
        ("spills", "-mtriple=amdgcn -mcpu=gfx803 -amdgpu-spill-sgpr-to-vgpr=0"),
        ("long_branch", f"{HSA} -mcpu=gfx900 -amdgpu-s-branch-bits=6 -amdgpu-long-branch-factor=0"),
        ("barriers", f"{HSA} -mcpu=gfx1250"),
        ("late_changes", "-mtriple=amdgcn -mcpu=gfx900"),
        ("late_changes", "-mtriple=amdgcn -mcpu=gfx1201"),
        ("shaders", "-mtriple=amdgcn-amd-amdpal -mcpu=gfx1201"),
    ],
)
def test_the_assembly_is_llcs(ours, theirs, name, flags):
    flags += " -enable-ipra=0 -o -"
    assert statements(ours(flags, IR / f"{name}.ll")) == statements(theirs(flags, IR / f"{name}.ll"))


@pytest.mark.parametrize(("name", "expected"), [("late_changes", [2]), ("aliasing", [])])
def test_only_functions_that_may_change_go_to_the_late_passes(ours, monkeypatch, name, expected):
    sent = []
    run = Tool.run

    def counting(tool, flags, stdin=b"", **options):
        if any("si-pre-emit-peephole" in flag for flag in flags):
            sent.append(stdin.count(b"\nmachineFunctionInfo:"))
        return run(tool, flags, stdin, **options)

    monkeypatch.setattr(Tool, "run", counting)
    ours("-mtriple=amdgcn -mcpu=gfx900 -o -", IR / f"{name}.ll")
    assert sent == expected


def test_callees_come_first_at_o0_too(ours, theirs, tmp_path):
    (tmp_path / "a.ll").write_text(
        "define void @f() { call void @g() ret void } define void @g() { ret void }"
    )

    def labels(assembly):
        return re.findall(rb"\.type\t(.*),@function", assembly)

    flags = f"{HSA} -mcpu=gfx900 -O0 -o -"
    assert labels(ours(flags, tmp_path / "a.ll")) == labels(theirs(flags, tmp_path / "a.ll")) == [b"g", b"f"]


@pytest.mark.parametrize(("name", "gpu"), [("atomics", "gfx1100"), ("spills", "gfx900")])
def test_the_object_is_llcs(ours, theirs, tmp_path, name, gpu):
    flags = f"{HSA} -mcpu={gpu} -enable-ipra=0 -filetype=obj -o -"

    def contents(data):
        (tmp_path / "a.o").write_bytes(data)
        return theirs("-s -r -j .text -j .rodata -j .note", tmp_path / "a.o", "llvm-objdump")

    assert contents(ours(flags, IR / f"{name}.ll")) == contents(theirs(flags, IR / f"{name}.ll"))


@pytest.mark.parametrize(
    ("gpu", "flags", "runs"), [("gfx942", "", 3), ("gfx942", "-O0", 3), ("gfx1250", "", 5)]
)
def test_llc_never_runs_a_pass_of_ours(ours, llvm, tmp_path, monkeypatch, gpu, flags, runs):
    """A spy stands in for llc, and logs the passes that each run really schedules."""
    spy = tmp_path / "llc"
    spy.write_text(f'#!/bin/sh\nexec {llvm}/llc "$@" -debug-pass=Arguments 2>>{tmp_path}/log\n')
    spy.chmod(0o755)
    monkeypatch.setenv("WAVEFENCE_LLVM", str(tmp_path))
    assembly = ours(f"-mcpu={gpu} {flags} -o -", ATOMICS)
    log = (tmp_path / "log").read_text()
    assert b"s_wait" in assembly
    assert " -branch-relaxation" in log
    assert not {f"-{name}" for name in PASS_NAMES} & set(log.split())
    assert log.count(" -targetpassconfig") == runs


def test_a_stop_that_llc_never_reaches_is_refused(ours):
    assert "no such place" in ours("-mcpu=gfx900 -stop-after=greedy,9 -o -", ATOMICS, status=2)


@pytest.mark.parametrize(
    "place", ["greedy,1", "si-post-ra-bundler", "si-insert-waitcnts", "branch-relaxation"]
)
def test_a_stop_gives_llcs_mir(ours, theirs, place):
    def function(mir):
        return mir.partition(b"\nname:")[2].split()

    flags = f"{HSA} -mcpu=gfx1100 -stop-after={place} -o -"
    assert function(ours(flags, ATOMICS)) == function(theirs(flags, ATOMICS))


@pytest.mark.parametrize("place", ["prologepilog", "si-insert-waitcnts"])
def test_a_stopped_run_can_be_finished(ours, tmp_path, place):
    flags = "-mcpu=gfx1100 -mattr=+wavefrontsize32"
    ours(f"{flags} -stop-before={place} -o {tmp_path}/a.mir", ATOMICS)
    resumed = ours(f"{flags} -start-before={place} -o -", tmp_path / "a.mir")
    assert statements(resumed) == statements(ours(f"{flags} -o -", ATOMICS))


def test_bitcode_from_standard_input(ours, theirs, monkeypatch):
    bitcode = theirs("-o -", ATOMICS, "llvm-as")
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(bitcode)))
    assert ours(f"{HSA} -mcpu=gfx900") == ours("-mcpu=gfx900 -o -", ATOMICS)


def test_a_module_without_functions(ours, tmp_path):
    (tmp_path / "a.ll").write_text("@answer = addrspace(1) global i32 42\n")
    ours("-mcpu=gfx900", tmp_path / "a.ll")
    assert ".long\t42" in (tmp_path / "a.s").read_text()


@pytest.mark.parametrize(
    ("source", "flags", "status", "message"),
    [
        ("define void @f( {", "", 1, "a.ll:1:"),
        ("define void @f() { ret void }", "-amdgpu-no-such-flag", 1, "Unknown command line argument"),
        ('define void @f() { fence syncscope("moon") acquire ret void }', "", 2, "synchronization scope"),
        ('target triple = "r600--"', "", 2, "not an amdgcn one"),
    ],
)
def test_a_failure_leaves_the_output_alone(ours, tmp_path, source, flags, status, message):
    (tmp_path / "a.ll").write_text(source)
    (tmp_path / "a.s").write_text("old")
    assert message in ours(f"-mcpu=gfx900 {flags}", tmp_path / "a.ll", status=status)
    assert (tmp_path / "a.s").read_text() == "old"


def test_a_figure_that_cannot_be_corrected_is_an_error():
    correct = add_to_each("the count", r"\.count ", [1, 2])
    assert correct(".count 4\n.count 0x10\n") == ".count 5\n.count 0x12\n"
    with pytest.raises(LlvmError, match="llc loses the count"):
        correct(".count 4\n")
