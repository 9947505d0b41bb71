"""Which LDS DMA an access must wait for, in MIR, where memory operands tell.

Writes to LDS with the same alias facts share a slot, and each slot has a mark in the queues.
"""

from wavefence.checkers.waits import events
from wavefence.checkers.waits.accesses import fills_lds
from wavefence.checkers.waits.aliasing import has_alias_facts, may_alias
from wavefence.ir import memory
from wavefence.ir.function import Function
from wavefence.ir.instruction import Instruction
from wavefence.isa import kinds


def _alias_facts(instruction: Instruction) -> dict[str, str]:
    for access in instruction.memory:
        if access.stores and access.address_space == memory.LDS:
            return access.metadata
    return {}


class DmaScopes:
    def __init__(self, function: Function) -> None:
        self._ir = function.mir.ir if function.mir.optimized else None
        self._as_llvm22 = function.target.has("llvm22-dma-scopes")
        # The first write in each slot. LLVM 22 keeps this list for each path and never merges it,
        # so its user swaps lists in and out; otherwise there is one for the function.
        self.slots: list[Instruction] = []

    def mark_for(self, instruction: Instruction) -> int:
        """The mark that this instruction's write to LDS carries, if it needs one."""
        is_dma = fills_lds(instruction)
        if not is_dma and not (self._as_llvm22 and instruction.kind & kinds.DS):
            return 0
        facts = _alias_facts(instruction)
        if self._as_llvm22 and "alias.scope" not in facts:
            return 0
        for slot, first in enumerate(self.slots):
            if first is instruction or ("alias.scope" in facts and _alias_facts(first) == facts):
                return events.slot_mark(slot)
        self.slots = [*self.slots, instruction]
        return events.slot_mark(len(self.slots) - 1)

    def marks_met_by(self, instruction: Instruction) -> int:
        """The marks of the DMA that must be done before this instruction."""
        marks = 0
        for access in instruction.memory:
            if access.address_space not in (memory.LDS, memory.FLAT) or fills_lds(instruction):
                continue
            if not access.value or not has_alias_facts(access):
                return events.WRITES_LDS
            for slot, first in enumerate(self.slots):
                if may_alias(instruction, first, self._ir):
                    marks |= events.slot_mark(slot)
        return marks
