"""The instructions that wait, as a table of forms for each GPU."""

from typing import Final

from wavefence.ir.instruction import Instruction, build
from wavefence.ir.operand import UNDEF, use
from wavefence.isa import kinds
from wavefence.isa import wait_fields as counters
from wavefence.isa.registers import NULL
from wavefence.isa.target import Target
from wavefence.isa.wait_fields import COUNTERS, DEPCTR_FIELDS, NO_WAIT, Field

_WHOLE: Final = Field(0, 16)
_SINGLES: Final = {
    counters.LOAD: "S_WAIT_LOADCNT",
    counters.DS: "S_WAIT_DSCNT",
    counters.EXP: "S_WAIT_EXPCNT",
    counters.STORE: "S_WAIT_STORECNT",
    counters.SAMPLE: "S_WAIT_SAMPLECNT",
    counters.BVH: "S_WAIT_BVHCNT",
    counters.KM: "S_WAIT_KMCNT",
    counters.X: "S_WAIT_XCNT",
}
# gfx10 and gfx11 have these too, but no compiler emits them.
_RARE_SINGLES: Final = {
    counters.LOAD: "S_WAITCNT_VMCNT",
    counters.DS: "S_WAITCNT_LGKMCNT",
    counters.EXP: "S_WAITCNT_EXPCNT",
}


def no_wait() -> list[int]:
    """A wait is a count for each counter: how many operations may stay in flight."""
    return [NO_WAIT] * COUNTERS


def tighten(wait: list[int], counter: int, count: int) -> None:
    if count < wait[counter]:
        wait[counter] = count


def is_soft(instruction: Instruction) -> bool:
    """Whether it is one of the memory legalizer's waits, which stay only where they retire something."""
    name = instruction.opcode.name
    return name.endswith("_soft") or name == "S_WAITCNT_lds_direct"


class Form:
    def __init__(self, name: str, fields: dict[int, Field], idle: int = 0) -> None:
        self.name = name
        self.fields = fields
        self.counters = list(fields)
        self.idle = idle  # the bits outside our fields, when they ask for nothing
        self.is_pair = name.endswith("CNT_DSCNT")  # of no use unless both counters are waited for
        self.is_depctr = name == "S_WAITCNT_DEPCTR"
        self.takes_register = name.startswith("S_WAITCNT_") and not self.is_depctr

    def add_counts(self, instruction: Instruction, wait: list[int]) -> None:
        immediate = instruction.operands[int(self.takes_register)].value
        for counter in self.counters:
            tighten(wait, counter, self.fields[counter].get(immediate))

    def encode(self, wait: list[int], immediate: int) -> int:
        for counter in self.counters:
            immediate = self.fields[counter].put(immediate, wait[counter])
        return immediate

    def is_wanted(self, wait: list[int]) -> bool:
        wanted = 0
        for counter in self.counters:
            wanted += int(wait[counter] != NO_WAIT)
        return wanted > int(self.is_pair)


class WaitForms:
    def __init__(self, target: Target) -> None:
        self.limits = counters.counter_limits(target)
        depctr = {counters.VA_VDST: DEPCTR_FIELDS["va_vdst"], counters.VM_VSRC: DEPCTR_FIELDS["vm_vsrc"]}
        self.usual: list[Form]  # what compilers emit, in the order in which LLVM does
        if target.generation >= 12:
            self.usual = [
                Form("S_WAIT_LOADCNT_DSCNT", {counters.LOAD: Field(8, 6), counters.DS: Field(0, 6)}),
                Form("S_WAIT_STORECNT_DSCNT", {counters.STORE: Field(8, 6), counters.DS: Field(0, 6)}),
                *[Form(name, {counter: _WHOLE}) for counter, name in _SINGLES.items()],
                Form("S_WAITCNT_DEPCTR", depctr, counters.idle_depctr(target)),
            ]
            rare = {counters.ASYNC: "S_WAIT_ASYNCCNT", counters.TENSOR: "S_WAIT_TENSORCNT"}
        else:
            self.usual = [
                Form("S_WAITCNT", counters.waitcnt_fields(target)),
                Form("S_WAITCNT_VSCNT", {counters.STORE: _WHOLE}),
            ]
            rare = _RARE_SINGLES
        self._all = self.usual + [Form(name, {counter: _WHOLE}) for counter, name in rare.items()]
        self._by_name = {form.name + soft: form for form in self._all for soft in ("", "_soft")}
        self._built: dict[tuple[str, int], Instruction] = {}

    def form_of(self, instruction: Instruction) -> Form | None:
        form = self._by_name.get(instruction.opcode.name)
        # With a register, the count is not known until the program runs.
        if form is not None and form.takes_register and instruction.operands[0].register is not NULL:
            return None
        return form

    def counts_of(self, instruction: Instruction) -> list[int] | None:
        """What the hardware waits for at this instruction, if it waits on counters at all."""
        form = self.form_of(instruction)
        wait = no_wait()
        if form is not None:
            form.add_counts(instruction, wait)
        elif instruction.kind & kinds.VINTERP:
            wait[counters.EXP] = instruction.operand("waitexp").value
        elif instruction.opcode.name in ("S_WAIT_IDLE", "S_WAITCNT"):  # one and the same on gfx12
            wait = [0] * COUNTERS
        else:
            return None
        return [count if count < self.limits[counter] else NO_WAIT for counter, count in enumerate(wait)]

    def build(self, form: Form, wait: list[int]) -> Instruction:
        key = (form.name, form.encode(wait, form.idle))
        instruction = self._built.get(key)
        if instruction is None:
            if form.takes_register:
                instruction = build(form.name, use(NULL, UNDEF), key[1])
            else:
                instruction = build(form.name, key[1])
            self._built[key] = instruction
        return instruction

    def instructions_for(self, wait: list[int]) -> list[Instruction]:
        """The fewest instructions that make this wait."""
        left = wait.copy()
        instructions: list[Instruction] = []
        for form in self._all:
            if form.is_wanted(left):
                instructions.append(self.build(form, left))
                for counter in form.counters:
                    left[counter] = NO_WAIT
        return instructions
