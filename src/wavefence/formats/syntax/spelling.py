"""Writes an instruction as assembly that both llvm-mc and `InstructionParser` read back."""

from typing import Final

from wavefence.errors import FixError
from wavefence.formats.syntax import modifiers
from wavefence.formats.syntax.bit_fields import FIELDED_OPCODES, INDEX_MODES, Fields
from wavefence.formats.syntax.matching import (
    CHANNELS,
    EXPORT_TARGETS,
    INTERPOLATION_SLOTS,
    NO_SLOT,
    modifiers_slot,
)
from wavefence.ir.instruction import Instruction
from wavefence.ir.operand import IMMEDIATE, REGISTER, Operand
from wavefence.isa import kinds, syntax
from wavefence.isa.constants import inline_real
from wavefence.isa.opcodes import Opcode
from wavefence.isa.registers import NO_REGISTER
from wavefence.isa.syntax import Form, Place
from wavefence.isa.target import Target

_RENAMED_SLOTS: Final = {"waitexp": "wait_exp", "waitvsrc": "wait_vm_vsrc"}
_OUTPUT_SCALES: Final = ("", "mul:2", "mul:4", "div:2")
_UNWRITTEN: Final = ("attrchan", "en", "swz")


def _key_of(table: dict[str, int], value: int, prefix: str = "") -> str:
    for name, known in table.items():
        if known == value and name.startswith(prefix):
            return name
    return ""


def _number(value: int, number_type: str, target: Target) -> str:
    if -16 <= value <= 64:
        return str(value)
    if not number_type:
        return hex(value)
    if number_type == "f64" and not value & 0xFFFF_FFFF:  # a literal is its high half
        literal = value >> 32 & 0xFFFF_FFFF
    else:
        literal = (
            value if number_type == "i64" else value & (1 << 64 if number_type == "f64" else 1 << 32) - 1
        )
    return inline_real(value, number_type, target) or hex(literal)


def _bit_field(opcode: Opcode, value: int, target: Target) -> str:
    constants = syntax.syntax_of(target).constants
    if opcode.name.startswith(("S_GETREG", "S_SETREG")):
        register = _key_of(constants(), value & 63, "HW_REG_") or str(value & 63)
        return f"hwreg({register}, {value >> 6 & 31}, {(value >> 11 & 31) + 1})"
    if opcode.name.startswith("S_SENDMSG") and (value > 3 or target.generation >= 11) and value != 15:
        message = _key_of(constants(), value, "MSG_")
        return f"sendmsg({message})" if message else str(value)
    if opcode.name.startswith("S_SET_GPR_IDX_") and opcode.name.endswith(("ON", "MODE")):
        return f"gpr_idx({','.join([name for bit, name in enumerate(INDEX_MODES) if value >> bit & 1])})"
    return str(value) if opcode.kind & kinds.BRANCH else _number(value, "", target)


def _operand(instruction: Instruction, place: Place, target: Target) -> str:
    if place.fixed:
        return target.vcc.name if place.fixed == "vcc" else place.fixed
    opcode, operand = instruction.opcode, instruction.operands[place.position]
    if opcode.kind & kinds.EXPORT and place.accepts & syntax.OFF and instruction.operand("compr").value:
        first = opcode.positions["src0"]
        operand = instruction.operands[first + (place.position - first) // 2]
    if operand.kind == REGISTER:
        text = "off" if operand.register is NO_REGISTER else operand.register.assembly_name()
        text = "null" if text.startswith("null") else text
    elif operand.kind != IMMEDIATE:
        text = operand.text
    elif place.accepts & syntax.ATTRIBUTE:
        text = f"attr{operand.value}.{CHANNELS[instruction.operands[place.position + 1].value]}"
    elif place.accepts & (syntax.EXPORT_TARGET | syntax.INTERPOLATION_SLOT):
        text = _key_of(EXPORT_TARGETS if opcode.kind & kinds.EXPORT else INTERPOLATION_SLOTS, operand.value)
    elif place.number_type or opcode.slots[place.position].name == "imm":
        text = _number(operand.value, place.number_type or "i32", target)
    else:
        text = _bit_field(opcode, operand.value, target)
    return _with_source_modifiers(text, instruction, place.position)


def _with_source_modifiers(text: str, instruction: Instruction, position: int) -> str:
    slot = modifiers_slot(instruction.opcode, position)
    if slot == NO_SLOT or _negates_by_list(instruction.opcode):
        return text
    bits = instruction.operands[slot].value
    if bits & modifiers.ABS:
        text = f"|{text}|"
    if bits & modifiers.NEG:
        text = f"-{text}" if instruction.operands[position].kind == REGISTER else f"neg({text})"
    return f"sext({text})" if bits & modifiers.SEXT else text


def _negates_by_list(opcode: Opcode) -> bool:
    return "neg_lo" in opcode.positions or "neg_hi" in opcode.positions


def _per_source(instruction: Instruction, name: str) -> str:
    opcode = instruction.opcode
    sources = [each for each in ("src0", "src1", "src2") if each in opcode.positions]
    bit = modifiers.PER_SOURCE[name]
    elements = [instruction.operand(each + "_modifiers").value & bit != 0 for each in sources]
    if name == "op_sel" and not opcode.kind & kinds.VOP3P:
        elements.append(instruction.operand("src0_modifiers").value & modifiers.OP_SEL_HI != 0)
    if elements == [name == "op_sel_hi" and "packed" in opcode.traits] * len(elements):
        return ""
    return f"{name}:[{','.join([str(int(each)) for each in elements])}]"


def _cache_policy(opcode: Opcode, bits: int, target: Target) -> str:
    flags = modifiers.FLAG_BITS["cpol"]
    if target.generation < 12:
        is_renamed = target.has("gfx940-insts") and not opcode.kind & kinds.SMEM
        names = ("sc0", "nt", "dlc", "sc1") if is_renamed else ("glc", "slc", "dlc", "scc")
        return " ".join([name for name in names if bits & flags[name]])
    scope = bits >> modifiers.SCOPE_SHIFT & 3
    is_store = opcode.kind & kinds.ACCESSES_MEMORY == kinds.STORES or "_STORE" in opcode.name
    prefix = "TH_ATOMIC_" if opcode.kind & kinds.ATOMIC else "TH_STORE_" if is_store else "TH_LOAD_"
    bypasses = bits & 7 == 3 and scope == 3 and not opcode.kind & kinds.ATOMIC
    hint = prefix + "BYPASS" if bypasses else _key_of(modifiers.TEMPORAL_HINTS, bits & 7, prefix)
    words = ["scale_offset"] if bits & flags["scale_offset"] else []
    words += [f"th:{hint}"] if bits & 7 else []
    words += [f"scope:{modifiers.CHOICES['scope'][scope]}"] if scope else []
    return " ".join(words + (["nv"] if bits & flags["nv"] else []))


def _dpp_control(value: int, target: Target) -> str:
    if value < 0x100:
        return f"quad_perm:[{','.join([str(value >> shift & 3) for shift in (0, 2, 4, 6)])}]"
    if 0x140 <= value < 0x150:
        return _key_of(modifiers.FLAG_BITS["dpp_ctrl"], value) or f"row_bcast:{15 if value == 0x142 else 31}"
    base = value - 1 if 0x130 <= value < 0x140 else value & ~15
    name = _key_of(modifiers.DPP_CONTROLS, base)
    return f"{'row_newbcast' if base == 0x150 and target.generation < 10 else name}:{value - base}"


def _modifier(instruction: Instruction, name: str, operand: Operand, target: Target) -> str:
    value = operand.value
    if operand.kind != IMMEDIATE:
        return operand.text
    if name in modifiers.PER_SOURCE:
        return _per_source(instruction, name)
    if name == "dpp_ctrl":
        return _dpp_control(value, target)
    if name == "dim":
        return "dim:SQ_RSRC_IMG_" + modifiers.DIMENSIONS[value]
    if value == modifiers.DEFAULTS.get(name, 0) and not (name == "offset" and instruction.kind & kinds.SMEM):
        return ""
    if name == "cpol":
        return _cache_policy(instruction.opcode, value, target)
    if name == "omod":
        return _OUTPUT_SCALES[value]
    if name in modifiers.SWITCHES:
        return "a16" if name == "r128" and target.has("r128-a16") else name
    if name in modifiers.CHOICES:
        return f"{name}:{modifiers.CHOICES[name][value]}"
    if name == "blgp" and "dgemm" in instruction.opcode.traits and target.has("gfx940-insts"):
        return f"neg:[{value & 1},{value >> 1 & 1},{value >> 2 & 1}]"
    if name == "waitvdst":
        return f"{'wait_va_vdst' if target.generation >= 12 else 'wait_vdst'}:{value}"
    return f"{'index_key' if name.startswith('index_key') else _RENAMED_SLOTS.get(name, name)}:{value}"


def _modifiers(instruction: Instruction, form: Form, target: Target) -> list[str]:
    opcode = instruction.opcode
    written = [place.position for place in form.template.places]
    found: list[str] = []
    for position, slot in enumerate(opcode.slots):
        is_written = position in written or slot.name in _UNWRITTEN or slot.name.endswith("_modifiers")
        if slot.name and not slot.register_class and not is_written:
            found.append(_modifier(instruction, slot.name, instruction.operands[position], target))
    found = [each for each in found if each]
    # llvm-mc wants the words of the addressing mode after the format, and the others last.
    words = [word for word in form.template.words if word not in found]
    early = [word for word in words if word in ("idxen", "offen", "addr64", "done")]
    formats = [each for each in found if each.startswith("format:")]
    rest = [each for each in found if each not in formats]
    rest.sort(key=lambda each: not each.startswith(("op_sel", "neg_", "matrix_", "index_key", "bitop3")))
    return formats + early + rest + [word for word in words if word not in early]


def _joined(operands: list[str], places: list[Place], opcode: Opcode) -> str:
    addresses = [
        at
        for at, place in enumerate(places)
        if not place.fixed and opcode.slots[place.position].name[:5] == "vaddr"
    ]
    if opcode.kind & kinds.IMAGE and len(addresses) > 1:
        first, last = addresses[0], addresses[-1]
        operands = [*operands[:first], f"[{', '.join(operands[first : last + 1])}]", *operands[last + 1 :]]
    return ", ".join(operands).replace(", ", " ", 1 if opcode.kind & kinds.EXPORT else 0)


def spell(instruction: Instruction, target: Target) -> str:
    """Raises FixError if the GPU has no such instruction."""
    opcode = instruction.opcode
    forms = syntax.syntax_of(target).forms_of(opcode)
    if not forms:
        raise FixError(f"{opcode.name} cannot be written as assembly for {target.gpu}")
    form = forms[0]
    if form.name in FIELDED_OPCODES:
        return f"{form.mnemonic} {Fields(form.name, target).spell(instruction.operands[0].value & 0xFFFF)}"
    places = [] if opcode.name == "S_ENDPGM" and not instruction.operands[0].value else form.template.places
    operands = [_operand(instruction, place, target) for place in places]
    mnemonic, _, second = form.mnemonic.partition("::")
    if second:
        split = [place.position for place in places].index(opcode.positions["vdstY"])
        parts = [mnemonic, ", ".join(operands[:split]), "::", second, ", ".join(operands[split:])]
    else:
        variants = {each.variant for each in syntax.syntax_of(target).forms(mnemonic)}
        suffix = syntax.SUFFIXES[form.variant] if form.variant > min(variants) else ""
        parts = [mnemonic + suffix, _joined(operands, places, opcode)]
    return " ".join([part for part in parts if part] + _modifiers(instruction, form, target))
