"""Adds the implicit reads of `src_vccz`, `src_execz` and `src_scc`, which LLVM's opcodes omit."""

from typing import Final

from wavefence.ir.instruction import Instruction
from wavefence.ir.operand import IMPLICIT, use
from wavefence.isa import registers
from wavefence.isa.target import Target

_VCCZ: Final = registers.named("src_vccz").units
_EXECZ: Final = registers.named("src_execz").units
_SCC: Final = registers.named("src_scc").units
_FLAGS: Final = _VCCZ | _EXECZ | _SCC


def with_flag_sources(instruction: Instruction, target: Target) -> Instruction:
    """The instruction with an implicit use of the register behind each flag that it reads."""
    if not instruction.reads & _FLAGS or target.has("llvm22-flag-operands"):
        return instruction
    sources = [(_VCCZ, target.vcc), (_EXECZ, registers.EXEC), (_SCC, registers.SCC)]
    added = [use(source, IMPLICIT) for flag, source in sources if instruction.reads & flag]
    changed = instruction.with_operands(instruction.operands + added)
    changed.text = instruction.text
    return changed
