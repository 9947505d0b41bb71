"""Why gfx1250 may do without a wait that LLVM has. The manual does not say, so this gives a note."""

from wavefence.analysis.waits.state import Need, WaitState
from wavefence.code.function import Block
from wavefence.isa import kinds
from wavefence.isa import wait_fields as counters
from wavefence.rules.waits import events


def _follows_translation(block: Block, position: int, units: int) -> bool:
    for at in range(position - 1, -1, -1):
        instruction = block.sites[at].instruction
        if instruction.kind & kinds.VMEM and instruction.reads & units:
            return False
        if instruction.opcode.name == "S_WAIT_XCNT" and instruction.operands[0].value == 0:
            return True
    return False


def _is_translated(need: Need, counted: WaitState) -> bool:
    """Whether xcnt counts all that hold the registers. It leaves out LDS and asynchronous copies."""
    for event in (events.FLAT_SOURCES, events.VMEM_SOURCES):
        if need.event_bits == event.bit:
            holders = [entry for entry in counted.queues.entries[event.index] if entry & need.units]
            return not any(entry & events.FINISHES_ON[counters.ASYNC] for entry in holders)
    return False


def excuse_for(need: Need, block: Block, position: int, counted: WaitState) -> str:
    """An access that cannot be replayed has no more use for its sources (ROCm/rocm-systems#11864)."""
    if _is_translated(need, counted) and _follows_translation(block, position, need.units):
        return "the wait for xcnt covers that"
    return ""
