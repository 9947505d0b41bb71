"""One MIR operand from its text, and the two kinds of immediate that MIR spells out.

Source of INLINEASM's flag words: LLVM's InlineAsm.h.
"""

import re
from typing import Final

from wavefence.errors import InputError
from wavefence.formats.mir.header import Numbering
from wavefence.formats.mir.lexing import whole_number
from wavefence.ir import operand as op
from wavefence.ir.operand import IMMEDIATE, Operand
from wavefence.isa import kinds, registers
from wavefence.isa.delay_fields import pack_delay, unpack_delay
from wavefence.isa.registers import NO_REGISTER, PHYSICAL_UNITS, Register
from wavefence.isa.tables import Table

_FLAGS: Final = {
    "implicit": op.IMPLICIT,
    "implicit-def": op.IMPLICIT | op.DEF,
    "def": op.DEF,
    "internal": op.INTERNAL,
    "dead": op.DEAD,
    "killed": op.KILLED,
    "undef": op.UNDEF,
    "early-clobber": op.EARLY_CLOBBER,
    "renamable": op.RENAMABLE,
    "debug-use": 0,
}
_VIRTUAL: Final = re.compile(r"(%[-\w$]+)(\.\w+)?(?:\s*:\s*(\w+))?\s*(\(.*\))?")
_NOT_REGISTERS: Final = ("%stack.", "%fixed-stack.", "%const.", "%jump-table.", "%subreg.", "%ir")
# Operands that passes only carry along: names, metadata, typed constants and `keyword(...)`.
_OPAQUE: Final = re.compile(r"[@&!<]|(i\d+|half|bfloat|float|double) |[a-z-]+\(")
_SYMBOL: Final = re.compile(r'(?:target-flags\(([^)]*)\)\s*)?([@&])("[^"]*"|[-\w$.]+)(?:\s*([-+])\s*(\d+))?')

_NAMED_WAIT: Final = re.compile(r"\.(AllOff$|[A-Z][A-Za-z]+_)")

_DEPENDENCIES: Final = [
    "NONE",
    *[f"VALU_DEP_{number}" for number in range(1, 5)],
    *[f"TRANS32_DEP_{number}" for number in range(1, 4)],
    *[f"SALU_CYCLE_{number}" for number in range(8)],
]
_SKIPS: Final = ["SAME", "NEXT", *[f"SKIP_{number}" for number in range(1, 7)]]

_CLASSES: Final = Table("llvm22_register_classes")
_EFFECTS: Final = (
    (1, "sideeffect"), (8, "mayload"), (16, "maystore"), (32, "isconvergent"),
    (2, "alignstack"), (64, "unwind"),
)  # fmt: skip
_GROUPS: Final = ("?", "reguse", "regdef", "regdef-ec", "clobber", "imm", "mem", "mem")
# From LLVM 23 on, a flag word is spelled by these names alone.
_ASM_WORDS: Final = (*[name for _, name in _EFFECTS], *_GROUPS[1:], "attdialect", "inteldialect")
_MEMORY_CONSTRAINTS: Final = ("unknown", "es", "i", "k", "m", "o", "v")


def read_register(name: str) -> Register:
    register = registers.find_register(name[1:]) if name.startswith("$") else None
    if register is None:
        raise InputError(f"unknown register {name}")
    return register


def _tie_or_type(suffix: str) -> str:
    match = re.fullmatch(r"\(\s*(tied-def\s+\d+|[sp]\d+|<[^>]*>)\s*\)", suffix)
    if match is None:
        raise InputError(f"cannot read the '{suffix}' after a register")
    return f"({' '.join(match[1].split())})"


def _virtual_register(text: str, flags: int, is_result: bool, numbering: Numbering) -> Operand:
    match = _VIRTUAL.fullmatch(text)
    if match is None:
        raise InputError(f"cannot read the register {text}")
    name, part, _, suffix = match.groups("")
    register_class = numbering.register_class(name)
    if register_class.startswith(("vgpr", "vreg", "av_", "vs_")):
        file = registers.VGPR
    else:
        file = registers.AGPR if register_class.startswith(("agpr", "areg")) else registers.SGPR
    if register_class and (is_result or not numbering.is_defined(name)):
        part += ":" + register_class
    register = registers.virtual(numbering.register_name(name), file)
    return Operand(op.REGISTER, register, flags, 0, part + _tie_or_type(suffix) if suffix else part)


def _mask(text: str) -> Operand | None:
    preserved = registers.preserved_by(text)
    if text.startswith("CustomRegMask("):
        preserved = 0
        for name in text[len("CustomRegMask(") : -1].replace(",", " ").split():
            register = registers.find_register(name[1:])
            preserved |= register.units if register else 0
    return None if preserved is None else Operand(op.MASK, NO_REGISTER, 0, PHYSICAL_UNITS & ~preserved, text)


def _number(text: str) -> int:
    value = whole_number(text)
    if not -(1 << 63) <= value < 1 << 64:
        raise InputError(f"{text} does not fit in 64 bits")
    return value - (1 << 64) if value >= 1 << 63 else value


def read_operand(text: str, is_result: bool, numbering: Numbering) -> Operand:
    """Read one operand. A result is one that stands before the `=`."""
    flags = op.DEF if is_result else 0
    text = text.strip().replace("\t", " ")
    word, _, rest = text.partition(" ")
    while word in _FLAGS and rest:
        flags |= _FLAGS[word]
        text = rest.lstrip()
        word, _, rest = text.partition(" ")
    if text.startswith("$") or text == "_":
        name, bracket, suffix = text.partition("(")
        register = NO_REGISTER if text == "_" else read_register(name.rstrip())
        return Operand(op.REGISTER, register, flags, 0, _tie_or_type(bracket + suffix) if bracket else "")
    if text.startswith("%") and not text.startswith(("%bb.", *_NOT_REGISTERS)):
        return _virtual_register(text, flags, is_result, numbering)
    if flags or not text:
        raise InputError(f"expected a register, not '{text}'" if text else "an operand is missing")
    if text[0] == "-" or text[0].isdigit():
        return op.immediate(_number(text))
    if text.startswith(".id0_"):
        return op.immediate(_read_delay(text))
    if _NAMED_WAIT.match(text):  # its bits depend on the opcode and the GPU
        return op.symbol(text)
    if text.startswith("%bb."):
        number = numbering.block(text)
        return Operand(op.BLOCK, NO_REGISTER, 0, number, f"%bb.{number}")
    if word.partition(":")[0] in _ASM_WORDS:
        return _named_flag_word(text.split())
    mask = _mask(text)
    if mask is not None:
        return mask
    if not text.startswith("%") and not _OPAQUE.match(text):
        raise InputError(f"cannot read the operand '{text}'")
    if "%bb." in text:  # a long branch names its target behind target flags
        text = re.sub(r"%bb\.\S+", lambda match: f"%bb.{numbering.block(match[0])}", text)
    return op.symbol(_tidy_symbol(numbering.stack_names(text)))


def _tidy_symbol(text: str) -> str:
    """llc's spacing, with quotes only where a name needs them and no offset of 0."""
    match = _SYMBOL.fullmatch(text)
    if match is None:
        return text
    flags, sigil, name, sign, offset = match.groups("")
    if re.fullmatch(r'"[-a-zA-Z._][-a-zA-Z0-9._]*"', name):
        name = name[1:-1]
    prefix = f"target-flags({', '.join(flags.replace(',', ' ').split())}) " if flags else ""
    return prefix + sigil + name + (f" {sign} {offset.lstrip('0')}" if offset.lstrip("0") else "")


def spell_delay(immediate: int) -> str:
    """S_DELAY_ALU's immediate as MIR has it: `.id0_VALU_DEP_1_skip_NEXT_id1_SALU_CYCLE_1`."""
    first, skip, second = unpack_delay(immediate)
    text = ".id0_" + _DEPENDENCIES[first]
    return f"{text}_skip_{_SKIPS[skip]}_id1_{_DEPENDENCIES[second]}" if skip or second else text


def _read_delay(text: str) -> int:
    first, _, rest = text.removeprefix(".id0_").partition("_skip_")
    skip, _, second = (rest or "SAME_id1_NONE").partition("_id1_")
    if first not in _DEPENDENCIES or skip not in _SKIPS or second not in _DEPENDENCIES:
        raise InputError(f"cannot read the delay {text}")
    return pack_delay(_DEPENDENCIES.index(first), _SKIPS.index(skip), _DEPENDENCIES.index(second))


def inline_asm_kind(operands: list[Operand]) -> int:
    """Whether the assembly says that it loads or stores."""
    effects = operands[1].value
    return (kinds.LOADS if effects & 8 else 0) | (kinds.STORES if effects & 16 else 0)


def _describe_group(word: int) -> str:
    group = _GROUPS[word & 7]
    detail = word >> 16 & 0x7FFF
    if word >> 31 & 1:
        return f"{group} tiedto:${detail}"
    if group == "mem":
        return f"mem:{_MEMORY_CONSTRAINTS[detail] if detail < len(_MEMORY_CONSTRAINTS) else detail}"
    if group != "imm" and detail & 0x3FFF:
        register_class = _CLASSES.find(str((detail & 0x3FFF) - 1))
        if register_class is None:
            raise InputError(f"the inline assembly flag {word} names no register class")
        group += ":" + register_class[0]
    return group + " foldable" if word >> 30 & 1 else group


def _commented(word: int, comment: str) -> Operand:
    return Operand(IMMEDIATE, NO_REGISTER, 0, word, f"{word} /* {comment} */")


def _named_flag_word(names: list[str]) -> Operand:
    """Its value has only the effects, or the kind of group: no pass asks for more."""
    group = names[0].partition(":")[0]
    value = (
        _GROUPS.index(group) if group in _GROUPS else sum([bit for bit, name in _EFFECTS if name in names])
    )
    return Operand(IMMEDIATE, NO_REGISTER, 0, value, " ".join(names))


def inline_asm_operands(operands: list[Operand]) -> list[Operand]:
    """Each flag word that is a number gets the comment in which llc 22 explains it."""
    if len(operands) < 2 or operands[1].kind != IMMEDIATE:
        raise InputError("inline assembly needs its text and its flags")
    if operands[1].text:
        return operands
    result = operands.copy()
    effects = operands[1].value
    names = [name for bit, name in _EFFECTS if effects & bit]
    result[1] = _commented(effects, " ".join([*names, "inteldialect" if effects & 4 else "attdialect"]))
    position = 2
    while position < len(operands) and operands[position].kind == IMMEDIATE:
        word = operands[position].value
        result[position] = _commented(word, _describe_group(word))
        position += 1 + (word >> 3 & 0x1FFF)
    return result
