"""Every verdict here is also put to llc's own verifier."""

import subprocess
from dataclasses import dataclass

import pytest
from support import mir

from wavefence.errors import InputError
from wavefence.llc.driver import run_passes as driver
from wavefence.llc.driver.arguments import LlcArguments

CALL = "$sgpr30_sgpr31 = SI_CALL undef $sgpr4_sgpr5, 0, csr_amdgpu"


def read(*operands):
    return "S_NOP 0, " + ", ".join(f"implicit {operand}" for operand in operands)


@dataclass
class Case:
    lines: list
    fault: str = ""  # the operand that is named, if there is a fault
    header: str = ""
    gpu: str = "gfx900"
    ir: str = ""

    def text(self):
        return mir("\n".join(self.lines), "tracksRegLiveness: true\n" + self.header, self.ir)


def kernel(attributes):
    return f"define amdgpu_kernel void @f() {attributes} {{ ret void }}"


CASES = {
    "a live-in": Case(["liveins: $vgpr0", read("$vgpr0")]),
    "no live-in": Case([read("$vgpr0")], "$vgpr0"),
    "a definition": Case(["$sgpr0 = S_MOV_B32 0", read("$sgpr0")]),
    "its own result": Case(["$sgpr0 = S_MOV_B32 $sgpr0"], "$sgpr0"),
    "undef": Case([read("undef $vgpr0")]),
    "after a kill": Case(["liveins: $vgpr0", read("killed $vgpr0"), read("$vgpr0")], "$vgpr0"),
    "killed and written at once": Case(
        ["liveins: $sgpr0", "$sgpr0 = S_MOV_B32 killed $sgpr0", read("$sgpr0")]
    ),
    "an undef kill": Case(["liveins: $vgpr0", read("killed undef $vgpr0"), read("$vgpr0")]),
    "a dead definition": Case(["liveins: $sgpr0", "dead $sgpr0 = S_MOV_B32 0", read("$sgpr0")], "$sgpr0"),
    "part of a live tuple": Case(["liveins: $vgpr0_vgpr1", read("$vgpr1")]),
    "a tuple with one live part": Case(["liveins: $vgpr1", read("$vgpr0_vgpr1")]),
    "part of a killed tuple": Case(
        ["liveins: $vgpr1", read("killed $vgpr0_vgpr1"), read("$vgpr1")], "$vgpr1"
    ),
    "a tuple whose parts were killed": Case(
        ["$vgpr0_vgpr1 = IMPLICIT_DEF", read("killed $vgpr0", "killed $vgpr1"), read("$vgpr0_vgpr1")]
    ),
    "killed parts that never were a tuple": Case(
        ["liveins: $vgpr0, $vgpr1", read("killed $vgpr0", "killed $vgpr1"), read("$vgpr0_vgpr1")],
        "$vgpr0_vgpr1",
    ),
    "covered by an implicit tuple": Case(
        ["liveins: $sgpr1", "$sgpr2 = S_MOV_B32 $sgpr0, implicit $sgpr0_sgpr1"]
    ),
    "outside a live-in's lanes": Case(["liveins: $vgpr0_vgpr1:0x3", read("$vgpr1")]),
    "the other half": Case(["liveins: $vgpr0_lo16", read("$vgpr0_hi16")], "$vgpr0_hi16", gpu="gfx1100"),
    "clobbered by a call": Case(["liveins: $vgpr0", CALL, read("$vgpr0")], "$vgpr0"),
    "preserved by a call": Case(["liveins: $vgpr40", CALL, read("$vgpr40")]),
    "returned by a call": Case([CALL + ", implicit-def $vgpr0", read("$vgpr0")]),
    "reserved": Case([read("killed $m0"), read("$m0", "$exec", "$ttmp4")]),
    "vcc": Case([read("$vcc")], "$vcc"),
    "the stack pointer": Case(
        [read("$sgpr32")], header="machineFunctionInfo:\n  stackPtrOffsetReg: '$sgpr32'"
    ),
    "set aside for whole waves": Case(
        [read("$vgpr3")], header="machineFunctionInfo:\n  wwmReservedRegs: ['$vgpr3']"
    ),
    "beyond the budget": Case([read("$vgpr64")]),
    "within the budget": Case([read("$vgpr63")], "$vgpr63"),
    "within a small group's budget": Case(
        [read("$vgpr64")], "$vgpr64", ir=kernel('"amdgpu-flat-work-group-size"="1,64"')
    ),
    "beyond the budget for ten waves": Case(
        [read("$vgpr24", "$sgpr90")], ir=kernel('"amdgpu-waves-per-eu"="10"')
    ),
    "within the budget of AGPRs": Case([read("$agpr63")], "$agpr63", gpu="gfx90a"),
    "the caller's, after the prologue": Case(
        [read("$vgpr40")], header="frameInfo:\n  isCalleeSavedInfoValid: true"
    ),
    "the caller's, before it": Case([read("$vgpr40")], "$vgpr40"),
    "a bundle's header": Case(["BUNDLE implicit $vgpr0 {", read("undef $vgpr0"), "}"], "$vgpr0"),
    "an internal read": Case(
        ["BUNDLE {", "$sgpr0 = S_MOV_B32 0", read("internal $sgpr0"), "}", read("$sgpr0")]
    ),
    "an internal read not marked": Case(["BUNDLE {", "$sgpr0 = S_MOV_B32 0", read("$sgpr0"), "}"], "$sgpr0"),
    "killed earlier in the bundle": Case(
        ["liveins: $vgpr0", "BUNDLE {", read("killed $vgpr0"), read("$vgpr0"), "}"]
    ),
    "written in the block before": Case(["$vgpr0 = IMPLICIT_DEF", "bb.1:", read("$vgpr0")], "$vgpr0"),
    "a live-in from nowhere": Case(["S_NOP 0", "bb.1:", "liveins: $vgpr0", read("$vgpr0")]),
    "scc from nowhere": Case(["S_NOP 0", "bb.1:", "liveins: $scc", read("$scc")], "$scc"),
}


def verify(text, gpu="gfx900", passes=()):
    arguments = LlcArguments([f"-mcpu={gpu}", "-verify-machineinstrs"])
    driver.run_passes(text, "test.mir", list(passes), arguments)


@pytest.mark.parametrize("case", CASES.values(), ids=CASES)
def test_the_verdict_is_llcs(case, llvm):
    command = [llvm / "llc", "-mtriple=amdgcn-amd-amdhsa", f"-mcpu={case.gpu}", "-run-pass=none", "-x=mir"]
    llc = subprocess.run(
        [*command, "-disable-symbolication"], input=case.text(), capture_output=True, text=True
    )
    assert ("Bad machine code" in llc.stderr) == bool(case.fault) == bool(llc.returncode), llc.stderr
    if not case.fault:
        verify(case.text(), case.gpu)
        return
    with pytest.raises(InputError) as raised:
        verify(case.text(), case.gpu)
    assert case.fault in raised.value.message


def test_a_fault_names_its_function_block_instruction_and_operand():
    case = Case(["S_NOP 0", "bb.1:", "liveins: $sgpr0", read("killed $sgpr0"), "$sgpr1 = S_MOV_B32 $sgpr0"])
    with pytest.raises(InputError) as raised:
        verify(case.text(), passes=["si-insert-waitcnts"])
    assert raised.value.line == case.text().splitlines().index("  $sgpr1 = S_MOV_B32 $sgpr0") + 1
    assert raised.value.message == (
        "bad machine code before si-insert-waitcnts, in function f, bb.1: "
        "operand 1 of '$sgpr1 = S_MOV_B32 $sgpr0' "
        "uses an undefined physical register: '$sgpr0' ended at the S_NOP before it"
    )


def test_a_pass_that_breaks_liveness_is_named(monkeypatch):
    @dataclass(frozen=True)
    class DropFirst:
        def run(self, function):
            del function.blocks[0].sites[0]

    monkeypatch.setattr(driver, "pass_class", lambda name: DropFirst)
    with pytest.raises(InputError, match="after drop-first"):
        verify(CASES["a definition"].text(), passes=["drop-first"])


def test_nothing_is_asked_of_a_function_that_does_not_track_liveness():
    tracked = CASES["no live-in"].text()
    verify(tracked.replace("tracksRegLiveness: true", "tracksRegLiveness: false"))
    with pytest.raises(InputError):
        verify(tracked)
