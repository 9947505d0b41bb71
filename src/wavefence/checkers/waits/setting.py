"""The target and the assumptions under which an instruction's effect on waits is worked out."""

from wavefence.checkers.code_facts import CodeFacts
from wavefence.checkers.waits.quirks import WaitQuirks
from wavefence.ir.instruction import Instruction
from wavefence.ir.operand import Operand
from wavefence.isa import kinds, registers
from wavefence.isa.registers import SCC
from wavefence.isa.target import Target


class Setting:
    """All that decides an instruction's effect, besides the instruction."""

    def __init__(
        self, target: Target, code: CodeFacts, expert: bool, flat_is_global: bool, no_scratch: bool
    ) -> None:
        self.target = target
        self.code = code
        self.quirks = WaitQuirks(target)
        self.expert = expert  # gfx12's expert scheduling mode is on
        self.flat_is_global = flat_is_global  # what to assume where no memory operand says
        self.no_scratch = no_scratch  # the function is declared never to reach scratch
        self.replays = target.has("wait-xcnt")
        self.guards_alu_sources = not target.has("llvm22-expert-sources")
        self._dma_is_alu = target.has("llvm22-dma-is-valu")
        self.halves_interfere = target.has("d16-write-vgpr32")

    def is_alu(self, kind: int) -> bool:
        """LDS DMA is marked VALU too, and in expert mode LLVM 22 takes it for one (llvm#203292)."""
        return kind & kinds.VALU != 0 and (self._dma_is_alu or not kind & (kinds.VMEM | kinds.TENSOR_CNT))

    def drops_result(self, instruction: Instruction) -> bool:
        """Whether it is an image atomic whose cache policy says that it returns nothing."""
        is_image_atomic = instruction.kind & kinds.IMAGE != 0 and instruction.kind & kinds.ATOMIC != 0
        return (
            is_image_atomic
            and not self.code.has_returning_opcodes
            and not instruction.operand("cpol").value & 1
        )

    def guarded(self, operand: Operand, is_valu_use: bool = False) -> int:
        """The units through which this operand can conflict with an operation in flight."""
        register = operand.register
        if register.count == 1 and register.is_vector and self.halves_interfere:
            is_whole = is_valu_use or not self.quirks.splits_halves
            return registers.whole_registers(register.units) if is_whole else register.units
        if register.file != registers.SPECIAL or register is SCC:
            return register.units
        is_null = register.units & registers.NULL.units != 0 and not self.code.tracks_null
        return register.units if register.allocatable and not is_null else 0

    def guarded_by(self, operands: list[Operand], defs: bool) -> int:
        units = 0
        for operand in operands:
            if operand.units and operand.is_def == defs:
                units |= self.guarded(operand)
        return units
