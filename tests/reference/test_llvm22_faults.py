"""Every reproducer of docs/llvm22-faults.md, run through llc 22 and through wavefence."""

import re
import subprocess
import sys
from pathlib import Path

import pytest
from support import body_lines

import wavefence

from .run_files import faults_in
from .steps import WORST_CASE

DOCS = Path(__file__).parents[2] / "docs"
REPRODUCERS = DOCS / "reproducers"
# The machine follows registers and counters, but not the contents of LDS.
ABOUT_LDS = {"dma-at-join", "dma-without-scope"}


def llc(llvm, *arguments, text=None):
    command = [llvm / "llc", *arguments, "-o", "-"]
    return subprocess.run(command, input=text, capture_output=True, text=True, check=True).stdout


@pytest.mark.parametrize("path", sorted(REPRODUCERS.glob("*.mir")), ids=lambda path: path.stem)
def test_llc_breaks_the_rule_and_wavefence_does_not(llvm, path):
    text = path.read_text()
    header = re.search(r"^# llc (\S+) -mcpu=(\S+) -run-pass=(\S+)(.*)\n# Breaks (\S+)\.$", text, re.MULTILINE)
    triple, gpu, name, others, rule = header.groups()
    flags = [triple, *others.split()]
    mattr = "".join(re.findall(r"-mattr=(\S+)", others))
    theirs = llc(llvm, *flags, f"-mcpu={gpu}", f"-run-pass={name}", path)
    ours = wavefence.run_passes(text, [name], gpu, flags=flags)
    compatible = wavefence.run_passes(text, [name], gpu, flags=[*flags, "--compat=llvm22"])

    findings = wavefence.check(theirs, gpu, mattr=mattr).findings
    assert (rule, "error") in [(finding.rule, finding.severity) for finding in findings]
    assert wavefence.check(ours, gpu, mattr=mattr).findings == []
    assert body_lines(compatible) == body_lines(theirs)
    if rule.startswith(("wait-", "release-")) and path.stem not in ABOUT_LDS:
        assert faults_in(theirs, gpu, WORST_CASE)
        assert not faults_in(ours, gpu, WORST_CASE)


def test_llc_reads_its_own_fence_back_with_a_narrower_scope(llvm):
    source = REPRODUCERS / "fence-scope.ll"
    flags = ["-mtriple=amdgcn-amd-amdhsa", "-mcpu=gfx900"]
    invalidate = "BUFFER_WBINVL1_VOL implicit $exec"
    in_one_run = body_lines(llc(llvm, *flags, "-stop-after=si-memory-legalizer", source))
    before = llc(llvm, *flags, "-stop-before=si-memory-legalizer", source)
    resumed = body_lines(llc(llvm, *flags, "-run-pass=si-memory-legalizer", "-x", "mir", text=before))
    assert invalidate in in_one_run
    assert invalidate not in resumed
    assert body_lines(wavefence.run_passes(before, ["si-memory-legalizer"], flags=flags)) == in_one_run


@pytest.mark.parametrize("gpu", ["gfx90a", "gfx942", "gfx1100", "gfx1201"])
def test_a_barrier_at_the_top_of_a_loop_loses_its_wait_in_a_whole_compile(llvm, gpu):
    source = REPRODUCERS / "barrier-in-loop.ll"
    flags = ["-mtriple=amdgcn-amd-amdhsa", f"-mcpu={gpu}"]
    assert [each.rule for each in wavefence.check(llc(llvm, *flags, source)).findings] == ["lds-barrier"]
    command = [sys.executable, "-m", "wavefence", "llc", *flags, source, "-o", "-"]
    assert wavefence.check(subprocess.run(command, capture_output=True, check=True).stdout).findings == []


def test_the_page_lists_just_these_reproducers():
    linked = re.findall(r"\]\(reproducers/(.*?)\)", (DOCS / "llvm22-faults.md").read_text())
    assert sorted(set(linked)) == sorted(path.name for path in REPRODUCERS.iterdir())


def test_llc_converts_from_fp4_over_its_own_source(llvm):
    source = (
        "define amdgpu_ps <8 x half> @f(i32 %a, i32 %scale) {\n"
        "  %r = call <8 x half> @llvm.amdgcn.cvt.scale.pk8.f16.fp4(i32 %a, i32 %scale, i32 0)\n"
        "  ret <8 x half> %r\n}\n"
    )
    findings = wavefence.check(llc(llvm, "-mtriple=amdgcn", "-mcpu=gfx1250", text=source), "gfx1250").findings
    assert ("hazard-conversion-overlap", "error") in [(each.rule, each.severity) for each in findings]
