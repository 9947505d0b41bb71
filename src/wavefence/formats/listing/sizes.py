"""How many bytes an instruction of assembly text will take, for branches by a numeric offset."""

from wavefence.ir.instruction import Instruction
from wavefence.ir.operand import IMMEDIATE, SYMBOL, Operand
from wavefence.isa import kinds
from wavefence.isa.constants import inline_real, signed
from wavefence.isa.syntax import syntax_of
from wavefence.isa.target import Target


def _literal_size(operand: Operand, number_type: str, target: Target) -> int:
    may_be_wide = number_type.endswith("64") and target.has("64-bit-literals")
    if operand.kind == SYMBOL:
        return 8 if may_be_wide else 4
    value = operand.value
    short = signed(value, 16) if number_type in ("i16", "f16", "bf16") and value >> 16 == 0 else value
    if operand.kind != IMMEDIATE or -16 <= short <= 64 or inline_real(value, number_type, target):
        return 0
    is_wide = value & 0xFFFF_FFFF != 0 if number_type == "f64" else not 0 <= value < 1 << 31
    return 8 if may_be_wide and is_wide else 4


def encoded_size(instruction: Instruction, target: Target) -> int:
    code = instruction.opcode
    form = syntax_of(target).forms_of(code)[0]
    size = form.template.size
    if code.kind & kinds.MIMG:  # after the first address, four fit in each further word
        return 8 + 4 * ((len([name for name in code.positions if name.startswith("vaddr")]) + 2) // 4)
    literal = 8 if "lit64(" in instruction.text else 4 if "lit(" in instruction.text else 0
    for place in form.template.places:
        if place.number_type and not place.bits:  # v_fmamk and its kin, whose size has the one literal
            return size
        if place.number_type:
            operand = instruction.operands[place.position]
            literal = max(literal, _literal_size(operand, place.number_type, target))
    return size + literal
