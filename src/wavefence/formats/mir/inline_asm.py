"""The flag words among an INLINEASM's operands, which llc explains in comments.

Source: LLVM's InlineAsm.h.
"""

from typing import Final

from wavefence.errors import InputError
from wavefence.ir.operand import IMMEDIATE, Operand
from wavefence.isa import kinds
from wavefence.isa.registers import NO_REGISTER
from wavefence.isa.tables import Table

_CLASSES: Final = Table("register_classes")
_EFFECTS: Final = (
    (1, "sideeffect"), (8, "mayload"), (16, "maystore"), (32, "isconvergent"),
    (2, "alignstack"), (64, "unwind"),
)  # fmt: skip
_GROUPS: Final = ("?", "reguse", "regdef", "regdef-ec", "clobber", "imm", "mem", "mem")
_MEMORY_CONSTRAINTS: Final = ("unknown", "es", "i", "k", "m", "o", "v")


def memory_kind(operands: list[Operand]) -> int:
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


def with_comments(operands: list[Operand]) -> list[Operand]:
    if len(operands) < 2 or operands[1].kind != IMMEDIATE:
        raise InputError("inline assembly needs its text and its flags")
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
