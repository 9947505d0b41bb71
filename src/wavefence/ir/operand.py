"""Operands. They are shared between instructions and never change."""

from typing import Final

from wavefence.isa.registers import NO_REGISTER, Register

# What an operand is.
MISSING: Final = 0
REGISTER: Final = 1
IMMEDIATE: Final = 2
BLOCK: Final = 3  # a branch target
MASK: Final = 4  # the registers that a call clobbers
SYMBOL: Final = 5  # anything else, known only by its text
INDEXED: Final = 6  # the registers that an unknown index may select; DEF if one is written

# How a register is used.
DEF: Final = 1
IMPLICIT: Final = 2
INTERNAL: Final = 4
DEAD: Final = 8
KILLED: Final = 16
UNDEF: Final = 32
EARLY_CLOBBER: Final = 64
RENAMABLE: Final = 128


class Operand:
    def __init__(self, kind: int, register: Register, flags: int, value: int, text: str) -> None:
        self.kind = kind
        self.register = register
        self.units = register.units
        self.flags = flags
        self.value = value  # an immediate, a MIR block's number, or the units of a MASK or INDEXED
        # For a register, what MIR prints after its name. For others, their spelling; an
        # immediate without one is a plain decimal.
        self.text = text

    @property
    def is_def(self) -> bool:
        return self.flags & DEF != 0

    @property
    def is_implicit(self) -> bool:
        return self.flags & IMPLICIT != 0

    def with_flags(self, flags: int) -> "Operand":
        return Operand(self.kind, self.register, flags, self.value, self.text)

    def with_register(self, register: Register) -> "Operand":
        return Operand(self.kind, register, self.flags, self.value, self.text)

    def __repr__(self) -> str:
        return self.register.name if self.kind == REGISTER else self.text or str(self.value)


ABSENT: Final = Operand(MISSING, NO_REGISTER, 0, 0, "")


def use(register: Register, flags: int = 0) -> Operand:
    return Operand(REGISTER, register, flags, 0, "")


def define(register: Register, flags: int = 0) -> Operand:
    return Operand(REGISTER, register, flags | DEF, 0, "")


def immediate(value: int) -> Operand:
    return Operand(IMMEDIATE, NO_REGISTER, 0, value, "")


def symbol(text: str) -> Operand:
    return Operand(SYMBOL, NO_REGISTER, 0, 0, text)
