"""Random control flow made of the boundary cases' instructions gives what llc gives."""

import random
import subprocess

import pytest
from hazard_cases import CASES, kernel
from support import bodies

from wavefence.check.hazards import check_hazards
from wavefence.code.operand import INDEXED, MASK
from wavefence.driver.arguments import LlcArguments
from wavefence.driver.run_passes import run_passes
from wavefence.formats.mir.reader import MirOptions, read_mir
from wavefence.formats.mir.writer import spell
from wavefence.isa import kinds

PASS = "post-RA-hazard-rec"
FUNCTIONS = 60
EXTRAS = ["S_NOP 2", "KILL $vgpr1", 'INLINEASM &"", 1, 12, implicit-def early-clobber $vgpr1']
GPUS = ["gfx600", "gfx803", "gfx900", "gfx908", "gfx90a", "gfx942", "gfx950", "gfx1010", "gfx1100"]
GPUS += ["gfx1100,+wavefrontsize64", "gfx1150", "gfx1200", "gfx1250"]


def mir_lines(case):
    blocks = kernel(case.text(1), case.gpu).blocks
    instructions = [site.instruction for block in blocks for site in block.sites]
    return [
        spell(
            each.with_operands([operand for operand in each.operands if operand.kind not in (MASK, INDEXED)])
        )
        .replace("implicit $vcc_lo", "implicit $vcc")
        .replace("def $vcc_lo", "def $vcc")
        for each in instructions
        if not each.kind & (kinds.TERMINATOR | kinds.IMAGE | kinds.BRANCH | kinds.RETURN)
    ]


def random_function(name, kits, chance):
    kit = [line for lines in chance.choices(kits, k=3) for line in lines] + chance.sample(EXTRAS, 1)
    count = chance.randint(1, 6)
    lines = []
    for index in range(count):
        lines.append(f"bb.{index}:")
        for _ in range(chance.randint(0, 5)):
            bundle = [
                line for line in chance.choices(kit, k=2) if "B64_e64" not in line and "ASM" not in line
            ]
            lines += ["BUNDLE {", *bundle, "}"] if bundle and chance.random() < 0.1 else [chance.choice(kit)]
        target = chance.randrange(count)
        if index + 1 == count:
            lines.append("S_ENDPGM 0")
        elif target != index + 1:
            lines.append(f"S_CBRANCH_SCC1 %bb.{target}, implicit undef $scc")
    return f"---\nname: {name}\nbody: |\n" + "".join(f"  {line}\n" for line in lines) + "...\n"


def random_mir(gpu):
    kits = [mir_lines(case) for case in CASES if case.gpu.replace(",+xnack", "") == gpu]
    chance = random.Random(gpu)
    return "".join(random_function(f"f{index}", kits, chance) for index in range(FUNCTIONS))


def flags_for(gpu):
    name, _, features = gpu.partition(",")
    return ["-mtriple=amdgcn", f"-mcpu={name}"] + ([f"-mattr={features}"] if features else [])


@pytest.mark.parametrize("gpu", GPUS)
def test_the_compatible_pass_equals_llc(llvm, gpu):
    text = random_mir(gpu)
    command = [llvm / "llc", *flags_for(gpu), f"-run-pass={PASS}", "-x", "mir", "-o", "-"]
    theirs = subprocess.run(command, input=text, capture_output=True, text=True, check=False)
    assert theirs.returncode == 0, theirs.stderr
    ours = run_passes(text, "test.mir", [PASS], LlcArguments([*flags_for(gpu), "--compat=llvm22"]))
    assert len(bodies(ours)) == FUNCTIONS
    assert bodies(ours) == bodies(theirs.stdout)


@pytest.mark.parametrize("gpu", GPUS)
def test_the_default_pass_leaves_no_error(gpu):
    text = run_passes(random_mir(gpu), "test.mir", [PASS], LlcArguments(flags_for(gpu)))
    name, _, features = gpu.partition(",")
    for function in read_mir(text, "test.mir", MirOptions(name, features, "amdgcn")).functions:
        assert [each for each in check_hazards(function.code) if each.severity == "error"] == []
