"""How many bytes an instruction of assembly text will take, for branches by a numeric offset."""

from typing import Final

from wavefence.code.instruction import Instruction
from wavefence.code.operand import IMMEDIATE, SYMBOL, Operand
from wavefence.isa import kinds
from wavefence.isa.target import Target

# 0.5, 1.0, 2.0 and 4.0 without their sign, then 1/(2 pi), by the operand's width and format.
_INLINE_FLOATS: Final = {
    "F16": (0x3800, 0x3C00, 0x4000, 0x4400, 0x3118),
    "BF16": (0x3F00, 0x3F80, 0x4000, 0x4080, 0x3E22),
    "F32": (0x3F000000, 0x3F800000, 0x40000000, 0x40800000, 0x3E22F983),
    "F64": (0x3FE << 52, 0x3FF << 52, 0x400 << 52, 0x401 << 52, 0x3FC45F306DC9C882),
}
_SOURCES: Final = ("src0", "src1", "src2", "src0X", "src0Y")
_CONSTANTS: Final = ("imm", "immX", "immY", "immDeferred")  # of v_fmamk and its kin


def _source_format(name: str, bits: int) -> str:
    if bits == 64 and not name.startswith("V_PK_"):
        return "F64"
    for part in reversed(name.split("_")):  # a conversion names its source last
        if part in _INLINE_FLOATS:
            return "F32" if part == "F64" else part
        if part in ("I32", "U32", "B32"):
            break
    return "F32"


def _is_inline(value: int, form: str, target: Target) -> bool:
    sign = 1 << int(form[-2:]) - 1
    if sign <= value < 2 * sign:
        value -= 2 * sign
    if -16 <= value <= 64:
        return True
    floats = _INLINE_FLOATS[form]
    if value == floats[4]:
        return target.has("inv-2pi-inline-imm")
    return (value + sign if value < 0 else value) in floats[:4]


def _literal_size(operand: Operand, form: str, target: Target) -> int:
    may_be_wide = form == "F64" and target.has("64-bit-literals")
    if operand.kind == SYMBOL:
        return 8 if may_be_wide else 4
    if operand.kind != IMMEDIATE or _is_inline(operand.value, form, target):
        return 0
    is_wide = not -(1 << 31) <= operand.value < 1 << 32 and operand.value & 0xFFFF_FFFF != 0
    return 8 if may_be_wide and is_wide else 4


def encoded_size(instruction: Instruction, target: Target) -> int:
    code = instruction.opcode
    size = max(code.size, 4)
    if instruction.kind & kinds.SMEM:
        return size + 4 if target.generation == 7 and instruction.operand("offset").value > 255 else size
    if not instruction.kind & (kinds.SALU | kinds.VALU) or instruction.kind & (kinds.SOPK | kinds.SOPP):
        return size
    for name in _CONSTANTS:
        if name in code.positions:
            return 12 if instruction.kind & kinds.VOPD or code.name.endswith("F64") else 8
    literal = 0
    for name in _SOURCES:
        position = code.positions.get(name, -1)
        if position >= 0 and code.slots[position].register_class:
            form = _source_format(code.name, code.slots[position].bits)
            literal = max(literal, _literal_size(instruction.operand(name), form, target))
    return size + literal
