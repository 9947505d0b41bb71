"""Broken MIR gives one error with its line, in the reader and in every pass."""

import random
import re
import subprocess

import pytest
from mir_samples import SAMPLES
from support import mir

from wavefence.errors import InputError
from wavefence.llc.driver.arguments import LlcArguments
from wavefence.llc.driver.run_passes import run_passes
from wavefence.llc.passes.base import PASS_NAMES

FIRST_LINE = 7  # of the instructions in `mir`'s body


def error_of(text):
    with pytest.raises(InputError) as caught:
        run_passes(text, "bad.mir", [], LlcArguments(["-mcpu=gfx1100"]))
    assert caught.value.file == "bad.mir"
    return caught.value


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("S_NOPE 0", "unknown opcode 'S_NOPE'"),
        ("$sgpr0 =", "expected an opcode"),
        ("S_NOP", "too few operands"),
        ("S_NOP 0, 1", "too many operands"),
        ("S_NOP 0,", "an operand is missing"),
        ("S_MOV_B32 $sgpr0, 1", "too few results"),
        ("5 = S_MOV_B32 1", "expected a register, not '5'"),
        ("S_NOP $sgpr0", "takes no register as its simm16"),
        ("$sgpr0 = S_LOAD_DWORD_IMM 4, 0, 0", "takes a register as its sbase, not 4"),
        ("$vgpr0 = V_MOV_B32_e32 0", "'implicit $exec' is missing"),
        ("$sgpr106 = S_MOV_B32 0", "unknown register $sgpr106"),
        ("$sgpr0_sgpr2 = S_MOV_B64 0", "unknown register"),
        ("$sgpr0 = S_MOV_B32 $sgpr1(tied", "brackets are not balanced"),
        ("$sgpr0 = S_MOV_B32 $sgpr1(0)", "cannot read the '(0)'"),
        ("S_NOP 18446744073709551616", "does not fit in 64 bits"),
        ("S_NOP 1_0", "expected a number"),
        ("S_NOP " + "9" * 5000, "expected a number"),
        ("S_DELAY_ALU .id0_VALU_DEP_9", "cannot read the delay"),
        ("S_BRANCH %bb.4", "there is no block %bb.4"),
        ("successors: %bb.4", "there is no block %bb.4"),
        ("successors: 4", "expected a block"),
        ("successors: %bb.0(-1)", "does not fit in 32 bits"),
        ("liveins: vgpr0", "unknown register"),
        ("$sgpr0 = S_MOV_B32 %stack.0", "there is no stack object"),
        ('INLINEASM &"nop, 1', "a string is not closed"),
        ('INLINEASM &"nop"', "needs its text and its flags"),
        ("S_NOP 0 :: (lode (s32))", "cannot read the memory operand"),
        (f"S_NOP 0 :: (load (s32) from got + {'9' * 5000})", "is too long"),
        ("}", "there is no bundle to close"),
        ("BUNDLE { BUNDLE {", "bundles cannot nest"),
        ("BUNDLE {", "a bundle is not closed"),
        ("bb.0:", "two blocks have this number"),
        ("bb.one:", "cannot read the block label"),
        ("bb.1: " * 2000, "unknown opcode 'bb.1:'"),
        ("S_" + "X" * 5000, "XXX..."),
    ],
    ids=lambda value: value[:40],
)
def test_a_bad_line_is_named(line, message):
    error = error_of(mir("bb.0:\n" + line))
    assert message in error.message
    assert error.line == FIRST_LINE
    assert len(error.message) < 210


def test_a_branch_must_be_among_the_successors():
    error = error_of(mir("bb.0:\nsuccessors: %bb.1\nS_CBRANCH_EXECZ %bb.0, implicit $exec\nbb.1:"))
    assert (error.message, error.line) == ("%bb.0 is not among the block's successors", FIRST_LINE + 1)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "there is no MIR"),
        ("---\rname: f\rbody: |\r  bb.0:\r", "bare carriage return"),
        ("s_endpgm\n", "is this MIR?"),
        ("---\nname: f\n", "has no body"),
        ("---\nname: f\nbody: |\n  S_ENDPGM 0\n", "expected a block label"),
        ("--- |\n  define void @f() { ret void }\n...\n", "cut off"),
    ],
)
def test_a_file_that_is_not_whole_mir(text, message):
    assert message in error_of(text).message


def test_what_llc_printed_is_refused_wherever_it_is_cut(llvm):
    command = [llvm / "llc", "-mtriple=amdgcn", "-mcpu=gfx1100", "-x=mir", "-run-pass=none", "-o=-"]
    text = subprocess.run(command, input=SAMPLES["named blocks"], text=True, capture_output=True).stdout
    assert text.endswith("...\n")
    for end in range(text.index("define") + 20, len(text) - 1, 7):
        assert 0 < error_of(text[:end]).line <= text.count("\n", 0, end) + 1


JUNK = [
    "$vgpr0", "$sgpr0_sgpr1", "$noreg", "$exec", "$vgpr1023", "%0", "%bb.99", "-1", "4294967296",
    "9223372036854775807", "9" * 5000, "@x", "%stack.9", "csr_amdgpu", "{", "}", "(", ")", '"', ",", "=",
    "::", "", "implicit", "def", "²", "\n", "!7", "BUNDLE",
]  # fmt: skip


def corrupted(text, chance):
    if chance.random() < 0.1:
        return text[: chance.randrange(20, len(text))]
    word = chance.choice(list(re.finditer(r"[$%@!]?[-\w.]+|[^\w\s]", text)))
    return text[: word.start()] + chance.choice(JUNK) + text[word.end() :]


@pytest.mark.parametrize("gpu", ["gfx803", "gfx942", "gfx1201", "gfx1250"])
def test_corrupted_mir_is_read_or_refused_with_a_line(gpu):
    chance = random.Random(gpu)
    refused = 0
    for sample in list(SAMPLES.values()) * 10:
        try:
            run_passes(corrupted(sample, chance), "bad.mir", PASS_NAMES, LlcArguments([f"-mcpu={gpu}"]))
        except InputError as error:
            assert error.line or "there is no MIR" in error.message
            refused += 1
    assert refused > len(SAMPLES) * 3
