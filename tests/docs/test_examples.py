"""The files in examples/."""

import re
import shutil
import subprocess
import sys
from pathlib import Path

from binary_files import assemble
from command_line import ROOT

import wavefence

GEMM = (ROOT / "examples/gemm.s").read_text()


def test_gemm_has_one_fault_which_fix_repairs(llvm):
    assert [finding.rule for finding in wavefence.check(GEMM).findings] == ["wait-vmcnt"]
    fixed = wavefence.fix(GEMM).text
    assert fixed == GEMM.replace("vmcnt(3)", "vmcnt(2)")
    report = wavefence.check(assemble(fixed))
    assert (report.findings, report.unchecked) == ([], [])


def test_a_triton_kernel_is_checked_as_it_is_compiled(tmp_path, monkeypatch):
    monkeypatch.setenv("TRITON_CACHE_DIR", str(tmp_path))
    printed = subprocess.check_output([sys.executable, ROOT / "examples/check_triton.py"], text=True)
    assert re.fullmatch(r"nothing found in 1 file \(\d{3,} instructions\)\n", printed)
    (assembly,) = tmp_path.rglob("*.amdgcn")
    assert not wavefence.check(re.sub(r"s_waitcnt vmcnt.*", "", assembly.read_text())).ok


def test_the_race_in_hip_is_at_the_authors_line_and_a_barrier_ends_it(llvm, workdir):
    shutil.copytree(ROOT / "examples", "examples")
    source = Path("examples/reverse.hip")
    command = [
        llvm / "clang",
        "--offload-arch=gfx942",
        "--offload-device-only",
        "-nogpuinc",
        "-nogpulib",
        "-O2",
    ]

    def findings(stage):
        subprocess.run([*command, "-g", stage, source, "-o", "reverse.out"], check=True)
        return [(each.rule, each.source.line) for each in wavefence.check(Path("reverse.out")).findings]

    assert findings("-S") == findings("-c") == [("race-raw", 8)]
    source.write_text(
        source.read_text().replace("  block[threadIdx.x] =", "  __syncthreads(); block[threadIdx.x] =")
    )
    assert findings("-c") == []
