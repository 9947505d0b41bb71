"""Immediates that are written field by field: waits, delays, hwreg(), sendmsg() and gpr_idx().

Source: LLVM's "Syntax of AMDGPU Instruction Operands".
"""

from typing import Final

from wavefence.errors import InputError, did_you_mean
from wavefence.formats.expressions import END, Scanner
from wavefence.isa.delay_fields import DEPENDENCIES, SKIPS
from wavefence.isa.syntax import syntax_of
from wavefence.isa.target import Target
from wavefence.isa.wait_fields import DEPCTR_FIELDS, DS, EXP, LOAD, Field, idle_depctr, waitcnt_fields

FIELDED_OPCODES: Final = ("S_WAITCNT", "S_WAITCNT_DEPCTR", "S_DELAY_ALU")
FUNCTIONS: Final = ("hwreg", "sendmsg", "gpr_idx")
INDEX_MODES: Final = ("SRC0", "SRC1", "SRC2", "DST")
_EVENTS: Final = ("dont_wait_export_ready", "export_ready")  # the bits of s_wait_event
_DELAY_FIELDS: Final = {"instid0": Field(0, 4), "instskip": Field(4, 3), "instid1": Field(7, 4)}


class Fields:
    """The named fields of one of `FIELDED_OPCODES`, in the order that LLVM prints them."""

    def __init__(self, name: str, target: Target) -> None:
        self.is_delay = name == "S_DELAY_ALU"
        self.by_name = _DELAY_FIELDS
        self.idle = 0  # the immediate when no field is written
        if name == "S_WAITCNT":
            fields = waitcnt_fields(target)
            self.by_name = {"vmcnt": fields[LOAD], "expcnt": fields[EXP], "lgkmcnt": fields[DS]}
            self.idle = fields[LOAD].mask | fields[EXP].mask | fields[DS].mask
        elif name == "S_WAITCNT_DEPCTR":
            self.idle = idle_depctr(target)
            self.by_name = {
                "depctr_" + each: field for each, field in DEPCTR_FIELDS.items() if field.mask & self.idle
            }

    def read(self, scanner: Scanner) -> int:
        if scanner.peek(1) != "(" or not scanner.peek()[0].isalpha() or scanner.peek() in ("max", "or"):
            immediate = scanner.integer_in(-0x8000, 0xFFFF, "the operand") & 0xFFFF
            scanner.expect(END)
            return immediate
        immediate = self.idle
        while True:
            name = scanner.take()
            field = self.by_name.get(name.removesuffix("_sat"))
            if field is None:
                raise InputError(f"no field '{name}' here{did_you_mean(name, list(self.by_name))}")
            scanner.expect("(")
            immediate = field.put(immediate, self._read_value(scanner, name, field))
            scanner.expect(")")
            if scanner.peek() == END:
                return immediate
            if scanner.peek() in ("&", ",", "|"):
                scanner.take()

    def _read_value(self, scanner: Scanner, name: str, field: Field) -> int:
        if self.is_delay:
            return read_choice(scanner, SKIPS if name == "instskip" else DEPENDENCIES)
        if name.endswith("_sat"):
            count = scanner.integer()
            return count if 0 <= count < field.limit else field.limit
        return scanner.integer_in(0, field.limit, name)

    def spell_field(self, name: str, immediate: int) -> str:
        value = self.by_name[name].get(immediate)
        if self.is_delay:
            return f"{name}({(SKIPS if name == 'instskip' else DEPENDENCIES)[value]})"
        return f"{name}({value})"

    def spell(self, immediate: int) -> str:
        """The named fields that differ from `idle`, or a plain number if names cannot express it."""
        names = [name for name, field in self.by_name.items() if (immediate ^ self.idle) & field.mask]
        if not names:
            return "0" if immediate == 0 else hex(immediate)
        for name in names if self.is_delay else []:
            if self.by_name[name].get(immediate) >= len(SKIPS if name == "instskip" else DEPENDENCIES):
                return hex(immediate)
        return (" | " if self.is_delay else " ").join([self.spell_field(name, immediate) for name in names])


def read_choice(scanner: Scanner, choices: tuple[str, ...]) -> int:
    if scanner.peek() not in choices:
        raise scanner.unexpected(f"one of {', '.join(choices)}")
    return choices.index(scanner.take())


def _read_constant(scanner: Scanner, target: Target, highest: int, what: str) -> int:
    name = scanner.peek()
    value = syntax_of(target).constants().get(name)
    if value is not None:
        scanner.take()
        return value
    try:
        return scanner.integer_in(0, highest, f"the {what}")
    except InputError:
        if name.startswith(("HW_REG_", "MSG_")):
            raise InputError(f"{target.gpu} has no {what} {name}") from None
        raise


def _pack_hwreg(register: int, offset: int, size: int) -> int:
    return register | offset << 6 | size - 1 << 11


def read_function(scanner: Scanner, target: Target) -> int:
    """One of `FUNCTIONS`, with its arguments."""
    name = scanner.take()
    scanner.expect("(")
    value = 0
    if name == "hwreg":
        register, offset, size = _read_constant(scanner, target, 63, "hardware register"), 0, 32
        if scanner.skip(","):
            offset = scanner.integer_in(0, 31, "the offset")
            scanner.expect(",")
            size = scanner.integer_in(1, 32, "the size")
        value = _pack_hwreg(register, offset, size)
    elif name == "sendmsg":
        value = _read_constant(scanner, target, 255, "message")
        if scanner.skip(","):
            value |= _read_constant(scanner, target, 7, "operation") << 4
        if scanner.skip(","):
            value |= scanner.integer_in(0, 3, "the stream") << 8
    elif scanner.peek() != ")":
        value = 1 << read_choice(scanner, INDEX_MODES)
        while scanner.skip(","):
            value |= 1 << read_choice(scanner, INDEX_MODES)
    scanner.expect(")")
    return value


def read_record(scanner: Scanner) -> int:
    """A hardware register as `{id: 1, offset: 4, size: 2}`, or an event as `{export_ready: 1}`."""
    values = [0, 0, 32]
    scanner.expect("{")
    if scanner.peek() in _EVENTS:
        bit = read_choice(scanner, _EVENTS)
        scanner.expect(":")
        value = scanner.integer_in(0, 1, "the field")
        scanner.expect("}")
        return value << bit
    while True:
        field = read_choice(scanner, ("id", "offset", "size"))
        scanner.expect(":")
        values[field] = scanner.integer_in(int(field == 2), (63, 31, 32)[field], "the field")
        if not scanner.skip(","):
            scanner.expect("}")
            return _pack_hwreg(values[0], values[1], values[2])
