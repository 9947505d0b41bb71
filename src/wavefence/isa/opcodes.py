"""Opcodes, under LLVM's names, with what each reads, writes and is."""

from typing import Final

from wavefence.isa import kinds
from wavefence.isa.registers import Register, named
from wavefence.isa.tables import Table

_OPCODES: Final = Table("opcodes")
_PROFILES: Final = Table("opcode_profiles")
_LAYOUTS: Final = Table("operand_layouts")
_LLVM22_OPCODES: Final = Table("llvm22_opcodes")
_KIND_BITS: Final[dict[str, int]] = {name: bit for name, bit in vars(kinds).items() if name.isupper()}
_KINDS_BY_NAME: Final = {
    "BUNDLE": kinds.BUNDLE,
    "INLINEASM": kinds.INLINE_ASM,
    "INLINEASM_BR": kinds.INLINE_ASM,
}


class Slot:
    """The place of one explicit operand."""

    def __init__(self, row: str) -> None:
        name, register_class, bits, tied_to, early_clobber = row.split(":")
        self.name = name
        self.register_class = register_class  # empty if it takes no register
        self.bits = int(bits)  # of that class; a lane mask counts as 64
        self.tied_to = int(tied_to)  # the position of the result that it shares a register with, or -1
        self.early_clobber = early_clobber == "1"


class Layout:
    """An opcode's explicit operands, results first. Many opcodes share one."""

    def __init__(self, row: str) -> None:
        self.slots = [Slot(each) for each in row.split()]
        self.positions = {slot.name: position for position, slot in enumerate(self.slots) if slot.name}


class Opcode:
    """There is one object for each name, so compare with `is`. `llvm22_opcode` makes a second for a few."""

    def __init__(self, name: str, profile: list[str], layout: Layout) -> None:
        properties, implicit_defs, implicit_uses, results, size, schedule_class = profile
        self.name = name
        self.slots = layout.slots
        self.positions = layout.positions
        self.results = int(results)  # how many of the first slots it writes
        self.size = int(size)  # in bytes, without a literal
        self.schedule_class = int(schedule_class)
        self.implicit_defs: list[Register] = [named(each) for each in implicit_defs.split()]
        self.implicit_uses: list[Register] = [named(each) for each in implicit_uses.split()]
        self.kind = _KINDS_BY_NAME.get(name, 0)
        # The properties too rare for a bit of `kinds`; tools/tables lists them.
        self.traits: dict[str, str] = {}
        for each in properties.split():
            bit = _KIND_BITS.get(each, 0)
            if bit:
                self.kind |= bit
            else:
                trait, _, value = each.partition("=")
                self.traits[trait] = value

    def __repr__(self) -> str:
        return f"<{self.name}>"


_opcodes: Final[dict[str, Opcode]] = {}
_llvm22_opcodes: Final[dict[str, Opcode | None]] = {}
_layouts: Final[dict[str, Layout]] = {}


def find_opcode(name: str) -> Opcode | None:
    found = _opcodes.get(name)
    if found is None:
        row = _OPCODES.find(name)
        if row is None:
            return None
        layout = _layouts.get(row[1])
        if layout is None:
            layout = _layouts[row[1]] = Layout(_LAYOUTS.row(row[1])[0])
        # Of two threads that get here at once, both must return the same object.
        found = _opcodes.setdefault(name, Opcode(name, _PROFILES.row(row[0]), layout))
    return found


def llvm22_opcode(name: str) -> Opcode | None:
    """The opcode as LLVM 22's MIR has it, if that is otherwise than now."""
    if name not in _llvm22_opcodes:
        row = _LLVM22_OPCODES.find(name)
        _llvm22_opcodes.setdefault(name, Opcode(name, row[:-1], Layout(row[-1])) if row else None)
    return _llvm22_opcodes[name]


def opcode(name: str) -> Opcode:
    """Like `find_opcode`, for a name that must exist."""
    found = find_opcode(name)
    if found is None:
        raise KeyError(name)
    return found
