"""Why gfx1250 may do without a wait that LLVM has. The manual says neither, so these give notes."""

from typing import Final

from wavefence.analysis.waits.state import Need, WaitState
from wavefence.code.function import Block, Function
from wavefence.code.instruction import Instruction
from wavefence.isa import kinds
from wavefence.isa import wait_fields as counters
from wavefence.rules.waits import events

_MEMORY: Final = kinds.VMEM | kinds.SMEM | kinds.TENSOR_CNT
_MODE_REGISTER: Final = 1
_REPLAY_MODE_BIT: Final = 25


def _may_set_replay_mode(instruction: Instruction) -> bool:
    if not instruction.opcode.name.startswith("S_SETREG"):
        return instruction.kind & kinds.CALL != 0
    field = instruction.operand("simm16").value
    first, size = field >> 6 & 31, (field >> 11 & 31) + 1
    return field & 63 == _MODE_REGISTER and first <= _REPLAY_MODE_BIT < first + size


def _ends_group(block: Block, position: int) -> bool:
    """Whether something that waits for translations follows the last access, up to this place."""
    names: list[str] = []
    for at in range(position, -1, -1):
        instruction = block.sites[at].instruction
        if not instruction.kind & _MEMORY:
            names.append(instruction.opcode.name)
        elif at < position:
            break
    return "S_SET_VGPR_MSB" not in names and any(name not in ("S_CLAUSE", "S_SLEEP") for name in names)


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


class Excuses:
    def __init__(self, function: Function) -> None:
        self._function = function
        self._has_one_group: bool | None = None

    def _replays_one_group(self) -> bool:
        """A wave starts in that mode. Code without a kernel descriptor may be a part of anything."""
        if self._has_one_group is None:
            function = self._function
            self._has_one_group = function.reserved_vgprs > 0 and not any(
                _may_set_replay_mode(site.instruction) for block in function.blocks for site in block.sites
            )
        return self._has_one_group

    def excuse(self, need: Need, block: Block, position: int, counted: WaitState) -> str:
        if self._function.is_mir or self._function.target.llvm22:
            return ""
        if need.counter == counters.X and self._replays_one_group() and _ends_group(block, position):
            return "the hardware waits by itself while REPLAY_MODE is 0"  # ROCm/rocm-libraries#10104
        if need.counter == counters.VM_VSRC and _is_translated(need, counted):
            is_covered = _follows_translation(block, position, need.units)  # ROCm/rocm-systems#11864
            return "the wait for xcnt covers that" if is_covered else ""
        return ""
