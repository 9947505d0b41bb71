"""Dumps, LLVM's passes beside ours, -mcpu=help and a link named llc, each held against llc."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
from command_line import run, write
from support import bodies, mir

from wavefence.llc.passes.base import PASS_NAMES

ATOMICS = str(Path(__file__).parent / "ir/atomics.ll")
TARGET = ["-mtriple=amdgcn-amd-amdhsa", "-mcpu=gfx1100"]
LOAD_AND_USE = mir("""
    $vgpr2 = GLOBAL_LOAD_DWORD undef $vgpr0_vgpr1, 0, 0, implicit $exec
    $vgpr3 = COPY $vgpr2
    $vgpr4 = V_ADD_F32_e64 0, $vgpr3, 0, $vgpr3, 0, 0, implicit $mode, implicit $exec
    S_ENDPGM 0
""")


@pytest.fixture
def llc(llvm, monkeypatch, workdir):
    monkeypatch.setenv("WAVEFENCE_LLVM", str(llvm))
    return lambda *words: subprocess.run([llvm / "llc", *words], capture_output=True, text=True, check=True)


def dumps(text):
    """Each dump's banner, function and opcodes."""
    found = re.findall(r"(?ms)^(# \*\*\* IR Dump[^\n]*)\n# Machine code for function (\w+)(.*?)^# End", text)
    opcodes = r"(?m)^ +(?:.*? = )?(?:[a-z-]+ )*([A-Z][A-Z0-9]*_\w+)"
    return sorted((banner, function, re.findall(opcodes, body)) for banner, function, body in found)


def test_dumps_around_our_passes_and_llvms_show_what_llcs_show(llc):
    names = ",".join([*PASS_NAMES, "postmisched", "si-mode-register", "si-pre-emit-peephole"])
    words = [*TARGET, ATOMICS, "-o", "a.s", f"-print-before={names}", "-print-after", names]
    ours, theirs = dumps(run("llc", "--compat=llvm22", *words).err), dumps(llc(*words).stderr)
    assert ours == theirs
    assert len({banner for banner, _, _ in ours}) == 20 and all(opcodes for _, _, opcodes in ours)


def test_dumps_need_no_llvm_and_can_be_kept_to_some_functions(workdir, monkeypatch):
    monkeypatch.setenv("WAVEFENCE_LLVM", str(workdir))
    words = ["llc", *TARGET, "-run-pass=si-insert-waitcnts", write("a.mir", LOAD_AND_USE), "-o", "-"]
    after, before = dumps(run(*words, "-print-before-all", "-print-after-all").err)
    assert "S_WAITCNT" in after[2] and "S_WAITCNT" not in before[2]
    assert run(*words, "-print-after-all", "-filter-print-funcs=g") == run(*words)


@pytest.mark.parametrize(
    "passes",
    [
        "-run-pass=postrapseudos",
        "-run-pass=postrapseudos,si-insert-waitcnts",
        "-run-pass=postrapseudos,si-insert-waitcnts,si-shrink-instructions,amdgpu-insert-delay-alu",
        "-run-pass=si-memory-legalizer -run-pass=postrapseudos -run-pass=si-insert-waitcnts",
        "-passes=post-ra-pseudos,si-insert-waitcnts,si-shrink-instructions",
    ],
)
def test_llvms_passes_run_beside_ours(llc, passes):
    words = [*TARGET, *passes.split(), "-o", "-"]
    ours = run("llc", "--compat=llvm22", *words, stdin=LOAD_AND_USE.encode())
    assert (ours.status, ours.err) == (0, "")
    assert bodies(ours.out) == bodies(llc(*words, write("a.mir", LOAD_AND_USE)).stdout)
    assert "V_MOV_B32" in ours.out


def test_llc_is_given_only_its_own_passes(llc):
    passes = "-run-pass=si-insert-waitcnts,postrapseudos"
    printed = run("llc", *TARGET, passes, "-debug-pass=Arguments", write("a.mir", LOAD_AND_USE), "-o=-").err
    assert "-postrapseudos" in printed and "-si-insert-waitcnts" not in printed


@pytest.mark.parametrize("option", ["-run-pass", "-passes"])
def test_a_pass_that_nobody_has(llc, option):
    done = run("llc", *TARGET, f"{option}=si-insert-waitcnt", write("a.mir", LOAD_AND_USE))
    assert (done.status, done.err.count("\n")) == (2, 1) and "did you mean 'si-insert-waitcnts'" in done.err


@pytest.mark.parametrize("flag", ["-mcpu=help", "-mattr=help"])
def test_help_lists_what_llc_lists(llc, flag):
    theirs = set(re.findall(r"(?m)^  (\S+) +- ", llc("-mtriple=amdgcn", flag).stderr))
    done = run("llc", flag)
    assert done.status == 0 and {"gfx942", "fiji", "xnack"} <= theirs <= set(done.out.split())


def test_a_link_named_llc_compiles_even_when_it_is_first_on_path(llvm, workdir):
    script = write("bin/wavefence", f"#!{sys.executable}\nfrom wavefence.cli.main import run\nrun()\n")
    os.chmod(script, 0o755)
    os.symlink("wavefence", "bin/llc")
    environment = os.environ | {"PATH": f"{workdir}/bin{os.pathsep}{llvm}", "WAVEFENCE_LLVM": ""}

    def link(*words):
        return subprocess.check_output(["llc", *words], env=environment, text=True, timeout=120)

    assert link("--version").startswith("wavefence llc, with LLVM 22")
    assert "s_endpgm" in link(*TARGET, ATOMICS, "-o", "-")
