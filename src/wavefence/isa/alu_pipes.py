"""The ALU pipeline that an instruction runs in, as s_delay_alu counts them from gfx11 on.

Sources: AMD's RDNA3 ISA manual, "ALU Instruction Software Scheduling"; LLVM's AMDGPUInsertDelayAlu.cpp.
"""

from typing import Final

from wavefence.isa import kinds
from wavefence.isa.opcodes import Opcode
from wavefence.isa.target import Target

NO_PIPE: Final = 0
VALU_PIPE: Final = 1
TRANS_PIPE: Final = 2
SALU_PIPE: Final = 3


def pipe_of(code: Opcode, kind: int, target: Target) -> int:
    """`kind` is the instruction's, which a reader may have changed from its opcode's."""
    is_trans = kind & kinds.TRANS != 0 and ("_F64" not in code.name or target.has("llvm22-f64-trans-delay"))
    if is_trans or ("wmma-xdl" in code.traits and target.has("gfx1250-insts")):
        return TRANS_PIPE
    if kind & kinds.VALU:
        return VALU_PIPE
    return SALU_PIPE if kind & kinds.SALU else NO_PIPE
