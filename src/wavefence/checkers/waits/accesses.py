"""Facts about a memory access: the memories that it may reach, its order, and how much of a VGPR it moves.

Sources: LLVM's SIInsertWaitcnts.cpp and SIInstrInfo.cpp; AMD's ISA manuals.
"""

import re
from typing import Final

from wavefence.checkers.waits.setting import Setting
from wavefence.ir import memory
from wavefence.ir.instruction import Instruction
from wavefence.ir.mir_info import IrView
from wavefence.isa import kinds, registers
from wavefence.isa.opcodes import Opcode
from wavefence.isa.target import Target

_ALWAYS_GDS: Final = ("DS_ORDERED_COUNT", "DS_ADD_GS_REG_RTN", "DS_SUB_GS_REG_RTN")
_READS_LDS_BY_DMA: Final = ("BUFFER_STORE_LDS", "TENSOR_STORE_FROM_LDS")

# Vector loads of one type write their results in order; vmcnt alone does not order the types.
PLAIN: Final = 1
SAMPLED: Final = 2
TRAVERSED: Final = 4  # BVH

SCALAR_PREFETCHES: Final = ("S_PREFETCH", "S_BUFFER_PREFETCH")
_SLEEPS_FOREVER: Final = 0x8000
_SCOPE_BITS: Final = 0x18  # of a cache policy from gfx12 on
_CDNA_SCOPE_BIT: Final = 0x10  # sc1, for the agent or the system


def is_always_gds(instruction: Instruction) -> bool:
    return instruction.kind & kinds.GWS != 0 or instruction.opcode.name in _ALWAYS_GDS


def is_dma(instruction: Instruction) -> bool:
    kind = instruction.kind
    return (kind & kinds.VALU != 0 and kind & (kinds.MUBUF | kinds.FLAT) != 0) or kind & kinds.TENSOR_CNT != 0


def fills_lds(instruction: Instruction) -> bool:
    return is_dma(instruction) and not instruction.opcode.name.startswith(_READS_LDS_BY_DMA)


def is_generic_flat(instruction: Instruction) -> bool:
    """Whether the address alone decides between global memory, LDS and scratch."""
    return instruction.kind & (kinds.FLAT | kinds.FLAT_GLOBAL | kinds.FLAT_SCRATCH) == kinds.FLAT


def reaches_vmem(instruction: Instruction) -> bool:
    if not instruction.kind & kinds.FLAT:
        return instruction.kind & kinds.VMEM != 0
    only_lds = bool(instruction.memory) and all(
        each.address_space == memory.LDS for each in instruction.memory
    )
    return instruction.kind & kinds.VM_CNT != 0 and not only_lds


def flat_reaches_lds(instruction: Instruction, setting: Setting) -> bool:
    target = setting.target
    counts = (
        target.has("llvm22-dma-on-lgkmcnt") if is_dma(instruction) else instruction.kind & kinds.LGKM_CNT != 0
    )
    if not counts or target.has("tgsplit"):
        return False
    if not instruction.memory:
        return is_dma(instruction) or not setting.flat_is_global
    return any(access.address_space in (memory.LDS, memory.FLAT) for access in instruction.memory)


def keeps_lds_order(instruction: Instruction, target: Target) -> bool:
    """From gfx10 on, a flat access takes its turn among LDS accesses wherever its address lies."""
    counts = is_generic_flat(instruction) and instruction.kind & kinds.LGKM_CNT != 0
    return counts and target.generation >= 10 and not instruction.memory


def _rules_out_scratch(access: memory.MemoryAccess, ir: IrView) -> bool:
    if access.address_space != memory.FLAT:
        return access.address_space != memory.SCRATCH
    bounds = [each.rpartition(" ")[2] for each in ir.metadata(access.metadata.get("noalias.addrspace", ""))]
    numbers = [int(bound) for bound in bounds if bound.isdecimal()]
    return any(low <= memory.SCRATCH < high for low, high in zip(numbers[::2], numbers[1::2], strict=False))


def may_reach_scratch(instruction: Instruction, setting: Setting, ir: IrView) -> bool:
    kind = instruction.kind
    if kind & kinds.FLAT_SCRATCH:
        return True
    if kind & (kinds.FLAT_GLOBAL | kinds.IMAGE) or setting.no_scratch:
        return False
    if instruction.memory:
        return not all(_rules_out_scratch(access, ir) for access in instruction.memory)
    # The GPUs that release VGPRs early reach scratch with scratch instructions, not buffer ones.
    return not setting.flat_is_global if kind & kinds.FLAT else setting.code.has_memory_operands


def load_types(instruction: Instruction, target: Target) -> int:
    """The type of a vector load, or both that it may turn out to have."""
    traits = instruction.opcode.traits
    if "bvh" in traits:
        return TRAVERSED
    if "sampler" in traits or "msaa" in traits or instruction.kind & kinds.VSAMPLE:
        accelerated = "point-sample" in traits and instruction.kind & kinds.MIMG != 0
        return SAMPLED | PLAIN if accelerated and target.has("point-sample-accel") else SAMPLED
    return PLAIN


def has_scope(instruction: Instruction, target: Target) -> bool:
    """Whether its cache policy reaches beyond the compute unit."""
    bits = _SCOPE_BITS if target.generation >= 12 else _CDNA_SCOPE_BIT
    return instruction.operand("cpol").value & bits != 0


def writes_back(instruction: Instruction, target: Target) -> bool:
    name = instruction.opcode.name
    is_shared = name == "BUFFER_WBL2" or (name.startswith("GLOBAL_WB") and has_scope(instruction, target))
    return is_shared and not target.has("llvm22-wait-rules")


def bars_replay(instruction: Instruction) -> bool:
    name = instruction.opcode.name
    if name in ("S_SLEEP", "S_MONITOR_SLEEP"):
        return instruction.operands[0].value & _SLEEPS_FOREVER != 0
    return name.startswith(SCALAR_PREFETCHES)


_LOADS_HALF: Final = r"(BYTE|SHORT|[IU]8|U16)_D16|FORMAT_D16(_HI)?_X(_|$)"
_STORES_HALF: Final = r"STORE_(BYTE|SHORT)|DS_WRITE_B(8|16)(_|$)|FORMAT_D16(_HI)?_X(_|$)"
_data_slots: Final[dict[Opcode, int]] = {}  # a lazy column of the opcode table


def _data_slot(code: Opcode) -> int:
    """The position of the operand that is moved, or -1 if that is no half."""
    slot = _data_slots.get(code)
    if slot is None:
        is_generic = code.kind & (kinds.FLAT | kinds.FLAT_GLOBAL | kinds.FLAT_SCRATCH) == kinds.FLAT
        moves_half = any(word in code.name for word in ("D16", "BYTE", "SHORT", "_B8", "_B16")) and re.search(
            _STORES_HALF if code.kind & kinds.STORES else _LOADS_HALF, code.name
        )
        found = [code.positions[name] for name in ("vdst", "vdata", "data0") if name in code.positions]
        slot = _data_slots[code] = found[0] if found and moves_half and not is_generic else -1
    return slot


def spared_half(instruction: Instruction, target: Target) -> int:
    """The half of its data register that a memory access leaves alone, if there is one.

    The ALU treats a register as one while either half is in flight (llvm#157795). Another access of the same
    kind may use the other half, and from gfx11 on so may any store (llvm#194477; ACO's wait insertion).
    """
    slot = _data_slot(instruction.opcode)
    if slot < 0 or target.generation < (11 if instruction.kind & kinds.STORES else 9):
        return 0
    # With ECC, a load zeroes the other half (AMD's CDNA5 ISA manual; LLVM's d16PreservesUnusedBits).
    may_have_ecc = target.has("sramecc-support") and "-sramecc" not in target.mattr
    if may_have_ecc and not instruction.kind & kinds.STORES:
        return 0
    data = instruction.operands[slot]
    if not data.register.is_vector or data.register.count > 2:
        return 0
    if data.register.count == 1:
        spared = registers.whole_registers(data.units) & ~data.units
    else:
        spared = 1 << data.register.first + int("_D16_HI" not in instruction.opcode.name)
    addresses = [instruction.operand(name).units for name in ("addr", "vaddr")]
    return 0 if any(units & spared for units in addresses) else spared
