"""`-verify-machineinstrs`: the liveness verifier, with its faults put into words."""

from wavefence.errors import InputError
from wavefence.formats.mir.operands import read_register
from wavefence.formats.mir.reader import MirFunction
from wavefence.formats.mir.writer import spell, spell_operand
from wavefence.llc.verifier.liveness import LivenessVerifier, MissingLiveOut, UndefinedRead


class Verifier:
    def __init__(self, function: MirFunction) -> None:
        self._function = function
        live_ins = [
            [read_register(each.partition(":")[0]) for each in head.live_ins] for head in function.heads
        ]
        self._liveness = LivenessVerifier(function.code, live_ins)

    def verify(self, when: str) -> None:
        """Raise InputError for the first fault. `when` is such as "after si-insert-waitcnts"."""
        fault = self._liveness.first_fault()
        if fault is None:
            return
        place = f"bad machine code {when}, in function {self._function.code.name}, {fault.block.label}"
        block_line = self._function.heads[fault.block.index].line
        if isinstance(fault, MissingLiveOut):
            raise InputError(
                f"{place}: $scc is live in, but not live out of {fault.predecessor.label}", "", block_line
            )
        raise InputError(f"{place}: {_describe(fault)}", "", fault.site.line or block_line)


def _describe(fault: UndefinedRead) -> str:
    instruction = fault.site.instruction
    operand = spell_operand(instruction.operands[fault.position])
    if fault.ended_by is None:
        reason = "is neither live in nor written before it"
    else:
        reason = f"ended at the {fault.ended_by.instruction.opcode.name} before it"
    return (
        f"operand {fault.position} of '{spell(instruction)}' uses an undefined physical register: "
        f"'{operand}' {reason}"
    )
