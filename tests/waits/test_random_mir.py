"""Wait insertion on random MIR: equal to llc's under --compat, and clean by default."""

import random
import subprocess

import pytest
from support import bodies
from wait_programs import SETTINGS, random_file

import wavefence
from wavefence.llc.driver.arguments import LlcArguments
from wavefence.llc.driver.run_passes import run_passes

PASS = "si-insert-waitcnts"


def ours(text, *flags):
    return run_passes(text, "test.mir", [PASS], LlcArguments(list(flags)))


def wait_errors(text, gpu, flags):
    mattr = ",".join(flag.removeprefix("-mattr=") for flag in flags if flag.startswith("-mattr="))
    report = wavefence.check(text, gpu, mattr=mattr)
    return [each for each in report.findings if each.severity == "error" and each.rule.startswith("wait-")]


@pytest.mark.parametrize(("gpu", "flags"), SETTINGS)
def test_the_compatible_pass_equals_llc(llvm, gpu, flags):
    text = random_file(random.Random(1), gpu, 25)
    flags = ["-mtriple=amdgcn-amd-amdhsa", f"-mcpu={gpu}", *flags]
    command = [llvm / "llc", *flags, f"-run-pass={PASS}", "-x", "mir", "-o", "-"]
    theirs = subprocess.run(command, input=text, capture_output=True, text=True, check=True).stdout
    assert bodies(ours(text, "--compat=llvm22", *flags)) == bodies(theirs)


@pytest.mark.parametrize("extra", [[], ["--tighten"]])
@pytest.mark.parametrize(("gpu", "flags"), SETTINGS)
def test_the_pass_leaves_nothing_for_check_to_find(gpu, flags, extra):
    text = random_file(random.Random(2), gpu, 25)
    assert wait_errors(text, gpu, flags)
    assert wait_errors(ours(text, f"-mcpu={gpu}", *flags, *extra), gpu, flags) == []
