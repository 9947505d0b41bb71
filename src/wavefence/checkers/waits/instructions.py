"""Reading and building wait instructions, on top of the codec in `isa.wait_fields`."""

from wavefence.ir.instruction import Instruction, build
from wavefence.ir.operand import UNDEF, use
from wavefence.isa import kinds, wait_fields
from wavefence.isa.registers import NULL
from wavefence.isa.target import Target
from wavefence.isa.wait_fields import COUNTERS, EXP, NO_WAIT, WaitCodec, WaitForm


def is_soft(instruction: Instruction) -> bool:
    """Whether it is one of the memory legalizer's waits, which stay only where they retire something."""
    name = instruction.opcode.name
    return name.endswith("_soft") or name == "S_WAITCNT_lds_direct"


class WaitForms:
    """One GPU's wait instructions. Equal ones are built once, so that their effects are too."""

    def __init__(self, target: Target) -> None:
        self._codec = WaitCodec(target)
        self.limits = self._codec.limits
        self.usual = self._codec.usual
        self._built: dict[tuple[str, int], Instruction] = {}

    def form_of(self, instruction: Instruction) -> WaitForm | None:
        form = self._codec.by_name.get(instruction.opcode.name)
        # With a register, the count is not known until the program runs.
        if form is not None and form.takes_register and instruction.operands[0].register is not NULL:
            return None
        return form

    def counts_of(self, instruction: Instruction) -> list[int] | None:
        """What the hardware waits for at this instruction, if it waits on counters at all."""
        form = self.form_of(instruction)
        wait = wait_fields.no_wait()
        if form is not None:
            form.decode(instruction.operands[int(form.takes_register)].value, wait)
        elif instruction.kind & kinds.VINTERP:
            wait[EXP] = instruction.operand("waitexp").value
        elif instruction.opcode.name in ("S_WAIT_IDLE", "S_WAITCNT"):  # one and the same on gfx12
            wait = [0] * COUNTERS
        else:
            return None
        return [count if count < self.limits[counter] else NO_WAIT for counter, count in enumerate(wait)]

    def build(self, form: WaitForm, wait: list[int]) -> Instruction:
        return self._instruction(form.name, form, form.encode(wait, form.idle))

    def instructions_for(self, wait: list[int], soft: bool = False) -> list[Instruction]:
        """The fewest instructions that make this wait."""
        return [
            self._instruction(form.name + "_soft" if soft else form.name, form, immediate)
            for form, immediate in self._codec.encode(wait)
        ]

    def _instruction(self, name: str, form: WaitForm, immediate: int) -> Instruction:
        built = self._built.get((name, immediate))
        if built is None:
            built = (
                build(name, use(NULL, UNDEF), immediate) if form.takes_register else build(name, immediate)
            )
            self._built[name, immediate] = built
        return built
