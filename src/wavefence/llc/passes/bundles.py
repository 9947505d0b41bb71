"""Making and dissolving bundles.

A bundle's BUNDLE header states what the bundle does as a whole: the registers that it writes,
those that it reads from outside, and the memory that it touches.
"""

from typing import Final

from wavefence.ir import operand as op
from wavefence.ir.function import Function
from wavefence.ir.instruction import NO_MEMORY, Instruction, Site, bundle_kind
from wavefence.ir.memory import MemoryAccess
from wavefence.ir.mir_info import IrView
from wavefence.ir.operand import Operand
from wavefence.isa import kinds
from wavefence.isa.opcodes import opcode
from wavefence.isa.registers import NO_REGISTER, Register

_FRAME_FLAGS: Final = ("frame-setup", "frame-destroy")


class _BundleRegisters:
    """What the members so far do to registers. The dictionaries keep the header's order."""

    def __init__(self) -> None:
        self._written: dict[Register, None] = {}
        self._read: dict[Register, int] = {}  # from outside, with the flags for the header
        self._internal = 0  # the units whose value comes from inside
        self._dead: set[Register] = set()  # those whose last value does not outlive the bundle
        self._classes: dict[Register, str] = {}  # the register class of each virtual register read
        self._ties: dict[Register, Register] = {}  # from a virtual register to the result that replaces it

    def add(self, instruction: Instruction) -> Instruction:
        """Add a member. Return it with its reads of values from inside marked as internal."""
        operands = instruction.operands
        marked = operands
        for position, operand in enumerate(operands):
            if operand.register is NO_REGISTER or operand.flags & op.DEF:
                continue
            if not self._internal or operand.units & self._internal != operand.units:
                self._read_outside(instruction, position)
                continue
            if operand.flags & op.KILLED:
                self._dead.add(operand.register)
            if marked is operands:
                marked = operands.copy()
            marked[position] = operand.with_flags(operand.flags | op.INTERNAL)
        for operand in operands:
            if operand.flags & op.DEF and operand.register is not NO_REGISTER:
                self._write(operand)
        return instruction if marked is operands else instruction.with_operands(marked)

    def _read_outside(self, instruction: Instruction, position: int) -> None:
        operand = instruction.operands[position]
        register = operand.register
        # The first read says whether the value is undefined, and any read may kill it.
        flags = self._read.get(register, operand.flags & op.UNDEF)
        self._read[register] = flags | operand.flags & op.KILLED
        if register.is_virtual:
            _, colon, register_class = operand.text.partition("(")[0].partition(":")
            self._classes[register] = colon + register_class
            slots = instruction.opcode.slots
            if position < len(slots) and slots[position].tied_to >= 0:
                self._ties[register] = instruction.operands[slots[position].tied_to].register

    def _write(self, operand: Operand) -> None:
        register = operand.register
        is_dead = operand.flags & op.DEAD != 0
        if register not in self._written:
            self._written[register] = None
            if register.is_virtual or not is_dead:
                self._internal |= operand.units
        elif not is_dead:
            self._dead.discard(register)
        if is_dead:
            self._dead.add(register)

    def header_operands(self) -> list[Operand]:
        operands = [
            op.define(register, op.IMPLICIT | op.DEAD if register in self._dead else op.IMPLICIT)
            for register in self._written
        ]
        for register, flags in self._read.items():
            suffix = self._virtual_suffix(register) if register.is_virtual else ""
            operands.append(Operand(op.REGISTER, register, flags | op.IMPLICIT, 0, suffix))
        return operands

    def _virtual_suffix(self, register: Register) -> str:
        result = self._ties.get(register)
        tie = "" if result is None else f"(tied-def {list(self._written).index(result)})"
        return self._classes[register] + tie


def _atomicity(access: MemoryAccess) -> tuple[str, str, str]:
    return access.ordering, access.failure_ordering, access.scope


def _same_accesses(these: list[MemoryAccess], those: list[MemoryAccess], ignores_atomics: bool) -> bool:
    if len(these) != len(those):
        return False
    for position, access in enumerate(these):
        other = those[position]
        is_ordered_alike = ignores_atomics or _atomicity(access) == _atomicity(other)
        if not access.is_like(other) or not is_ordered_alike:
            return False
    return True


def _merged_memory(members: list[Instruction], ignores_atomics: bool) -> list[MemoryAccess]:
    """All accesses but repeats of the first member's. One unknown access makes the whole unknown."""
    first = merged = NO_MEMORY
    for member in members:
        if not member.kind & kinds.ACCESSES_MEMORY:
            continue
        if not member.memory:
            return NO_MEMORY
        if not first:
            first = member.memory
            merged = first.copy()
        elif not _same_accesses(first, member.memory, ignores_atomics):
            merged += member.memory
    return merged


def _location(sites: list[Site], ir: IrView) -> str:
    """The first debug location that has a line, or else the last one."""
    found = ""
    for site in sites:
        location = site.instruction.note("debug-location") if site.instruction.notes else ""
        if location:
            found = location
            if ir.source_position(location).line:
                break
    return found


def finalize_bundle(sites: list[Site], function: Function) -> Site:
    """Make these neighbours one bundle. Return its header, which the caller puts before them.

    A read is internal when all of its units were written by earlier members. One that is only
    partly written there stays a read from outside, as in LLVM 22.
    """
    summary = _BundleRegisters()
    members: list[Instruction] = []
    flags: list[str] = []
    for site in sites:
        site.bundled = True
        instruction = site.instruction
        if not (instruction.kind & kinds.META and instruction.opcode.name.startswith("DBG_")):
            site.instruction = summary.add(instruction)
            members.append(instruction)
            flags += instruction.flags
    header = Instruction(opcode("BUNDLE"), summary.header_operands())
    header.memory = _merged_memory(members, function.target.has("llvm22-bundled-atomics"))
    if flags:
        header.flags = [flag for flag in _FRAME_FLAGS if flag in flags]
    location = _location(sites, function.mir.ir)
    if location:
        header.notes = ["debug-location " + location]
    return Site(header)


def unbundle(site: Site) -> None:
    """Make a member stand alone. The caller drops the header."""
    site.bundled = False
    operands = site.instruction.operands
    for operand in operands:
        if operand.flags & op.INTERNAL:
            plain = [each.with_flags(each.flags & ~op.INTERNAL) for each in operands]
            site.instruction = site.instruction.with_operands(plain)
            return


def first_terminator(sites: list[Site]) -> int:
    """Its position, or the block's length if there is none."""
    first = len(sites)
    for position in range(len(sites) - 1, -1, -1):
        if sites[position].bundled:
            continue
        if bundle_kind(sites, position) & kinds.TERMINATOR:
            first = position
        elif not sites[position].instruction.opcode.name.startswith("DBG_"):
            break
    return first
