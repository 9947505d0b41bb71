"""Memory accesses that move only half of a VGPR.

The ALU treats a register as one while either half is in flight (llvm#157795). Another access of the same
kind may use the other half, and from gfx11 on so may any store (llvm#194477; ACO, aco_insert_waitcnt.cpp).
"""

import re
from typing import Final

from wavefence.ir.instruction import Instruction
from wavefence.isa import kinds, registers
from wavefence.isa.opcodes import Opcode
from wavefence.isa.target import Target

_LOADS_HALF: Final = r"(BYTE|SHORT|[IU]8|U16)_D16|FORMAT_D16(_HI)?_X(_|$)"
_STORES_HALF: Final = r"STORE_(BYTE|SHORT)|DS_WRITE_B(8|16)(_|$)|FORMAT_D16(_HI)?_X(_|$)"
_data_slots: Final[dict[Opcode, int]] = {}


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
    """The half of its data register that a memory access leaves alone, if there is one."""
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
