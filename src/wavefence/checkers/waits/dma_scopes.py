"""Which LDS DMA an access must wait for, where memory operands tell.

Writes to LDS with the same alias metadata share a slot, and each slot has a mark in the queues. Two accesses
are taken to be apart only where LLVM's alias analyses would say so.
"""

from wavefence.checkers.waits import events
from wavefence.checkers.waits.accesses import fills_lds
from wavefence.ir import memory
from wavefence.ir.function import Function
from wavefence.ir.instruction import Instruction
from wavefence.ir.memory import UNKNOWN_SIZE, MemoryAccess
from wavefence.ir.mir_info import IrView
from wavefence.isa import kinds


def _has_alias_metadata(access: MemoryAccess) -> bool:
    return len(access.metadata) > int("range" in access.metadata)


def _scopes_by_domain(ir: IrView, node: str) -> dict[str, set[str]]:
    domains: dict[str, set[str]] = {}
    for scope in ir.metadata(node):
        fields = ir.metadata(scope)
        if len(fields) > 1:
            domains.setdefault(fields[1], set()).add(scope)
    return domains


def _is_ruled_out_by(access: MemoryAccess, other: MemoryAccess, ir: IrView) -> bool:
    """Whether, in some domain, the other's `noalias` lists all alias scopes of the first."""
    apart = _scopes_by_domain(ir, other.metadata.get("noalias", ""))
    for domain, scopes in _scopes_by_domain(ir, access.metadata.get("alias.scope", "")).items():
        if scopes <= apart.get(domain, set()):
            return True
    return False


def _values_are_apart(first: MemoryAccess, second: MemoryAccess, ir: IrView) -> bool:
    spaces = (first.address_space, second.address_space)
    if spaces.count(memory.LDS) == 1 and memory.FLAT not in spaces:
        return True
    if _is_ruled_out_by(first, second, ir) or _is_ruled_out_by(second, first, ir):
        return True
    one, other = ir.underlying_object(first.value), ir.underlying_object(second.value)
    return one != other and ir.is_distinct_object(one) and ir.is_distinct_object(other)


def _may_overlap(first: MemoryAccess, second: MemoryAccess, ir: IrView | None) -> bool:
    if not first.stores and not second.stores:
        return False
    place = first.value or first.pseudo_value
    if place and place == (second.value or second.pseudo_value):
        lower, upper = (first, second) if first.offset <= second.offset else (second, first)
        return UNKNOWN_SIZE in (first.size, second.size) or lower.offset + lower.size > upper.offset
    return ir is None or not (first.value and second.value and _values_are_apart(first, second, ir))


def _may_alias(first: Instruction, second: Instruction, ir: IrView | None) -> bool:
    """Without `ir`, as at -O0, only offsets from one and the same pointer are told apart."""
    if not first.memory or not second.memory:
        return True
    return any(_may_overlap(one, other, ir) for one in first.memory for other in second.memory)


def _alias_metadata(instruction: Instruction) -> dict[str, str]:
    for access in instruction.memory:
        if access.stores and access.address_space == memory.LDS:
            return access.metadata
    return {}


class DmaScopes:
    def __init__(self, function: Function) -> None:
        self._ir = function.mir.ir if function.mir.optimized else None
        self._slots_need_scopes = function.target.has(
            "llvm22-dma-scopes"
        )  # and plain LDS stores get slots too
        # The first write in each slot. LLVM 22 keeps this list for each path and never merges it,
        # so its user swaps lists in and out; otherwise there is one for the function.
        self.slots: list[Instruction] = []

    def mark_for(self, instruction: Instruction) -> int:
        """The mark that this instruction's write to LDS carries, if it needs one."""
        is_dma = fills_lds(instruction)
        if not is_dma and not (self._slots_need_scopes and instruction.kind & kinds.DS):
            return 0
        facts = _alias_metadata(instruction)
        if self._slots_need_scopes and "alias.scope" not in facts:
            return 0
        for slot, first in enumerate(self.slots):
            if first is instruction or ("alias.scope" in facts and _alias_metadata(first) == facts):
                return events.slot_mark(slot)
        self.slots = [*self.slots, instruction]
        return events.slot_mark(len(self.slots) - 1)

    def marks_met_by(self, instruction: Instruction) -> int:
        """The marks of the DMA that must be done before this instruction."""
        marks = 0
        for access in instruction.memory:
            if access.address_space not in (memory.LDS, memory.FLAT) or fills_lds(instruction):
                continue
            if not access.value or not _has_alias_metadata(access):
                return events.WRITES_LDS
            for slot, first in enumerate(self.slots):
                if _may_alias(instruction, first, self._ir):
                    marks |= events.slot_mark(slot)
        return marks
