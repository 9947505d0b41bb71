"""Random control flow made of the boundary cases' instructions gives what llc gives."""

import functools
import itertools
import random
import subprocess

import pytest
from hazard_cases import CASES, broken_rows, kernel
from support import bodies

from wavefence.checkers.hazards.check import check_hazards
from wavefence.checkers.hazards.model import PASS
from wavefence.checkers.hazards.rules.families import hazards_of
from wavefence.formats.mir.reader import MirOptions, read_mir
from wavefence.formats.mir.writer import spell
from wavefence.ir.instruction import Instruction
from wavefence.ir.operand import ABSENT, INDEXED, MASK, immediate
from wavefence.isa import kinds
from wavefence.isa.opcodes import llvm22_opcode
from wavefence.isa.target import get_target, gpu_names, is_in_llvm22
from wavefence.llc.driver.arguments import LlcArguments
from wavefence.llc.driver.run_passes import run_passes

NAME = "post-RA-hazard-rec"
MIXTURES = 50
INLINE_ASM = 'INLINEASM &"", 1, 12, implicit-def early-clobber $vgpr1, 12, implicit-def early-clobber $vgpr6'
EXTRAS = ["S_NOP 2", "KILL $vgpr1", INLINE_ASM]
GPUS = ["gfx600", "gfx700", "gfx803", "gfx900", "gfx908", "gfx90a", "gfx942", "gfx950", "gfx1010", "gfx1100"]
GPUS += ["gfx1100,+wavefrontsize64", "gfx1030", "gfx1150", "gfx1200", "gfx1250", "gfx1251"]


def as_in_llvm22(instruction):
    operands = [operand for operand in instruction.operands if operand.kind not in (MASK, INDEXED)]
    older = llvm22_opcode(instruction.opcode.name)
    if older is None:
        return instruction.with_operands(operands)
    named = [instruction.operand(slot.name) for slot in older.slots]
    explicit = [immediate(0) if operand is ABSENT else operand for operand in named]
    return Instruction(older, explicit + operands[len(instruction.opcode.slots) :])


def mir_lines(case):
    # Read as LLVM does, since it refuses the implicit VCC that we add to a read of src_vccz.
    blocks = kernel(case.text(1), case.gpu, llvm22=True).blocks
    instructions = dict.fromkeys(site.instruction for block in blocks for site in block.sites)
    return [
        spell(as_in_llvm22(each))
        .replace("implicit $vcc_lo", "implicit $vcc")
        .replace("def $vcc_lo", "def $vcc")
        .replace("_LDS_d2", "_LDS_D2")
        + (" :: (load (s32))" if each.kind & kinds.IMAGE else "")
        for each in instructions
        if not each.kind & (kinds.TERMINATOR | kinds.BRANCH | kinds.RETURN)
    ]


def random_blocks(kit, chance):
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
    return lines


@functools.cache
def random_mir(gpu):
    """Every ordered pair of each case's instructions, and then random mixtures of the cases."""
    kits = [mir_lines(case) for case in CASES if case.gpu.replace(",+xnack", "") == gpu]
    chance = random.Random(gpu)
    programs = [
        ["bb.0:", *kit, *itertools.chain(*itertools.permutations([*kit, INLINE_ASM], 2))] for kit in kits
    ]
    programs += [["bb.0:", *[line for line in kit if line != "S_NOP 0"]] for kit in kits]
    for _ in range(MIXTURES):
        kit = [line for lines in chance.choices(kits, k=3) for line in lines] + chance.sample(EXTRAS, 1)
        programs.append(random_blocks(kit, chance))
    return "".join(
        f"---\nname: f{index}\nbody: |\n" + "".join(f"  {line}\n" for line in lines) + "...\n"
        for index, lines in enumerate(programs)
    )


def functions_in(text, gpu, llvm22=False):
    name, _, features = gpu.partition(",")
    options = MirOptions(name, features, "amdgcn", llvm_version=22 * llvm22)
    return [function.code for function in read_mir(text, "test.mir", options).functions]


def flags_for(gpu):
    name, _, features = gpu.partition(",")
    return ["-mtriple=amdgcn", f"-mcpu={name}"] + ([f"-mattr={features}"] if features else [])


@pytest.mark.parametrize("gpu", GPUS)
def test_the_compatible_pass_equals_llc(llvm, gpu):
    text = random_mir(gpu)
    command = [llvm / "llc", *flags_for(gpu), f"-run-pass={NAME}", "-x", "mir", "-o", "-"]
    theirs = subprocess.run(command, input=text, capture_output=True, text=True, check=False)
    assert theirs.returncode == 0, theirs.stderr
    ours = run_passes(text, "test.mir", [NAME], LlcArguments([*flags_for(gpu), "--compat=llvm22"]))
    assert len(bodies(ours)) > MIXTURES
    assert bodies(ours) == bodies(theirs.stdout)


@pytest.mark.parametrize("gpu", GPUS)
def test_the_default_pass_leaves_no_error_or_warning(gpu):
    text = run_passes(random_mir(gpu), "test.mir", [NAME], LlcArguments(flags_for(gpu)))
    for function in functions_in(text, gpu):
        assert [each for each in check_hazards(function) if each.severity != "note"] == []


def test_the_programs_break_every_row_that_llc_has():
    functions = [function for gpu in GPUS for function in functions_in(random_mir(gpu), gpu, llvm22=True)]
    broken = {row for function in functions for row in broken_rows(function, PASS)}
    gpus = filter(is_in_llvm22, gpu_names())
    rows = {row for gpu in gpus for row in hazards_of(get_target(gpu, llvm_version=22))}
    assert [row.rule for row in rows - broken if row.used_by & PASS] == []
