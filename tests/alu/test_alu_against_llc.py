"""Random programs through llc and through our two ALU passes."""

import subprocess

import pytest
from alu_programs import random_mir
from support import bodies

from wavefence.checkers.sgpr_hazards.check import check_sgpr_hazards
from wavefence.formats.mir.reader import MirOptions, read_mir
from wavefence.llc.driver.arguments import LlcArguments
from wavefence.llc.driver.run_passes import run_passes
from wavefence.llc.passes.sgpr_hazards import WaitSgprHazards

SGPR = "amdgpu-wait-sgpr-hazards"
DELAY = "amdgpu-insert-delay-alu"
CULLS = [
    "-amdgpu-sgpr-hazard-boundary-cull",
    "-amdgpu-sgpr-hazard-mem-wait-cull",
    "-amdgpu-sgpr-hazard-mem-wait-cull-threshold=1",
]


@pytest.mark.parametrize(
    ("name", "gpu", "wave", "options"),
    [
        (SGPR, "gfx1200", 32, []),
        (SGPR, "gfx1201", 64, []),
        (SGPR, "gfx1200", 32, CULLS),
        (DELAY, "gfx1100", 64, ["-O0"]),
        (DELAY, "gfx1151", 32, []),
        (DELAY, "gfx1201", 32, []),
        (DELAY, "gfx1250", 32, []),
    ],
)
def test_the_pass_equals_llc(llvm, name, gpu, wave, options):
    text = random_mir(1, 80, gpu, wave == 32)
    flags = ["-mtriple=amdgcn", f"-mcpu={gpu}", f"-mattr=+wavefrontsize{wave}", *options]
    command = [llvm / "llc", *flags, "-x=mir", f"-run-pass={name}", "-o=-"]
    expected = subprocess.run(command, input=text, text=True, capture_output=True, check=True).stdout
    arguments = LlcArguments([*flags, "--compat=llvm22"])
    assert bodies(expected) != bodies(run_passes(text, "random.mir", [], arguments))
    assert bodies(run_passes(text, "random.mir", [name], arguments)) == bodies(expected)


@pytest.mark.parametrize("wave", [32, 64])
def test_the_default_pass_leaves_nothing_for_check(wave):
    text = random_mir(2, 200, "gfx1201", wave == 32)
    faulty = 0
    for function in read_mir(text, "random.mir", MirOptions("gfx1201", f"+wavefrontsize{wave}")).functions:
        faulty += bool(check_sgpr_hazards(function.code))
        WaitSgprHazards().run(function.code)
        assert check_sgpr_hazards(function.code) == []
    assert faulty > 50
