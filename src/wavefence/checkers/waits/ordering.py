"""Which waits may order memory, beyond protecting registers. `--tighten` keeps all of those.

A wait does not say what it is for. So whatever it had finished must still be finished at the next
instruction through which another wave, or the host, could tell.
"""

from typing import Final

from wavefence.checkers.waits.accesses import is_dma, is_generic_flat
from wavefence.ir.instruction import Instruction
from wavefence.isa import kinds
from wavefence.isa import wait_fields as counters
from wavefence.isa.registers import VCC
from wavefence.isa.target import Target

# How much of what the old waits had finished must be finished before an instruction.
NOTHING: Final = 0
VISIBLE_OPERATIONS: Final = 1
EVERYTHING: Final = 2

# Stores and asynchronous copies write no registers, so their waits can only be about order.
MOVABLE_COUNTERS: Final = [
    counters.LOAD, counters.DS, counters.EXP, counters.SAMPLE, counters.BVH, counters.KM, counters.X,
]  # fmt: skip

_ALL_COUNTERS: Final = (1 << counters.COUNTERS) - 1
_COHERENT_BEFORE_GFX12: Final = 0b11101  # glc or sc0, dlc, swz, and scc or sc1: all but slc or nt
_SCOPE: Final = 0b11000
_MEMORY_UNITS: Final = kinds.VMEM | kinds.DS | kinds.SMEM | kinds.LDSDIR
# LLVM says that these have side effects, but none concerns memory.
_HARMLESS: Final = (
    "S_NOP", "V_NOP", "S_DELAY_ALU", "S_CLAUSE", "S_SETPRIO", "S_SET_VGPR_MSB", "S_SET_GPR_IDX",
    "S_WAITCNT_DEPCTR", "S_DENORM_MODE", "S_ROUND_MODE", "S_INST_PREFETCH",
)  # fmt: skip


def _is_coherent(instruction: Instruction, target: Target) -> bool:
    bits = _SCOPE if target.generation >= 12 else _COHERENT_BEFORE_GFX12
    if instruction.operand("cpol").value & bits or instruction.operand("gds").value:
        return True
    return any(access.ordering or "volatile" in access.flags for access in instruction.memory)


def _synchronizes(instruction: Instruction, target: Target) -> bool:
    """Whether this memory instruction may be how one wave signals another."""
    if instruction.kind & kinds.ATOMIC or is_dma(instruction) or _is_coherent(instruction, target):
        return True
    if not instruction.kind & kinds.ACCESSES_MEMORY:  # a cache operation, a clock or a lane shuffle
        return "side-effects" in instruction.opcode.traits
    return instruction.kind & kinds.STORES != 0 and not instruction.memory


def is_visible(instruction: Instruction, target: Target) -> bool:
    """Whether even a plain access may have to come after this operation, once it was waited for."""
    if (
        not instruction.kind & _MEMORY_UNITS
        or instruction.kind & kinds.STORES
        or _synchronizes(instruction, target)
    ):
        return True
    # A store could overtake a scalar load, which goes through another cache.
    is_scalar = instruction.kind & kinds.SMEM != 0
    return is_scalar and any("invariant" not in access.flags for access in instruction.memory)


def needs_finished(instruction: Instruction, target: Target) -> int:
    kind = instruction.kind
    name = instruction.opcode.name
    if kind & _MEMORY_UNITS:
        return EVERYTHING if _synchronizes(instruction, target) else VISIBLE_OPERATIONS
    if name == "S_ENDPGM":
        return VISIBLE_OPERATIONS
    if kind & (kinds.CALL | kinds.RETURN | kinds.EXPORT | kinds.INLINE_ASM | kinds.ACCESSES_MEMORY):
        return EVERYTHING
    if target.generation < 8 and instruction.writes & VCC.units:  # a scalar load in flight spoils VCCZ
        return EVERYTHING
    has_effects = "side-effects" in instruction.opcode.traits and not kind & (kinds.BRANCH | kinds.VALU)
    return EVERYTHING if has_effects and not name.startswith(_HARMLESS) else NOTHING


def uncounted_on(instruction: Instruction) -> int:
    """Bits of the counters that this may move in ways that we cannot follow. Their waits must stay."""
    if instruction.kind & kinds.INLINE_ASM:
        return _ALL_COUNTERS
    if "buffer-invalidate" in instruction.opcode.traits:
        return 1 << counters.LOAD
    if is_generic_flat(instruction) and not instruction.memory:
        return 1 << counters.LOAD | 1 << counters.DS
    return 0
