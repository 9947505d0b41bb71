"""The operands that hold a distance in code: branch offsets, and what is added to the program counter.

An edit that moves code must adjust them. Offsets are followed through the rows of `isa.semantics` that
only add and subtract their operands.
"""

from typing import Final

from wavefence.formats.listing import roles
from wavefence.ir.instruction import Instruction
from wavefence.ir.operand import IMMEDIATE, REGISTER, Operand
from wavefence.isa import arithmetic as op
from wavefence.isa import kinds
from wavefence.isa.arithmetic import Formula
from wavefence.isa.constants import signed
from wavefence.isa.semantics import rows_of
from wavefence.isa.target import Target
from wavefence.values.formulas import operand_formula

BRANCH_SCALE: Final = 4
_WINDOW: Final = 256  # how far after s_getpc its offset is looked for
_BRANCHES: Final = (roles.BRANCH, roles.CONDITIONAL, roles.CALL, roles.FORK)
_JUMPS: Final = (roles.JUMP, roles.INDIRECT_CALL)
_UNBOUNDED: Final = 1 << 32
# The signs with which an instruction adds up its operands.
_MOVE: Final = [1]
_NEGATION: Final = [-1]
_SUM: Final = [1, 1]
_DIFFERENCE: Final = [1, -1]
_SUM_WITH_CARRY: Final = [1, 1, 1]


class PlacedInstruction:
    """An instruction at its address."""

    def __init__(self, instruction: Instruction, address: int, lines: list[int]) -> None:
        self.instruction = instruction
        self.address = address
        self.lines = lines  # its own, then those of the calls that led to it; 0 for one in another file
        self.values: dict[int, int] = {}  # by position: what its symbolic operands come to, where known
        self.has_second_entry = False  # it starts a kernel that preloads its arguments
        self.is_data = False  # such as a `.long`, which may be an entry in a table of distances

    def value(self, position: int) -> int | None:
        operand = self.instruction.operands[position]
        return operand.value if operand.kind == IMMEDIATE else self.values.get(position)


class Reference:
    """An operand that says how far something is from the instruction after `base`."""

    def __init__(self, holder: int, position: int, base: int, scale: int) -> None:
        self.holder = holder  # the index of the instruction that has the operand
        self.position = position
        self.base = base
        self.scale = scale  # bytes for each unit of the operand; 0 if the linker fills it in
        self.other_position = -1  # of a second constant that is added to it
        # Each instruction that uses the address, with the bytes from that address which it may read.
        self.accesses: list[tuple[int, range]] = []

    def destination(self, code: list[PlacedInstruction], base: int, holder: int) -> int | None:
        value = code[holder].value(self.position)
        more = 0 if self.other_position < 0 else code[holder].value(self.other_position)
        if value is None or more is None:
            return None
        is_jump = code[base].instruction.opcode.name == "S_ADD_PC_I64"
        after = code[base + 1].address if is_jump and base + 1 < len(code) else code[base].address + 4
        return after + self.scale * signed(value + more, 32)


def _constants(instruction: Instruction) -> list[int]:
    positions = [instruction.opcode.positions.get(name, -1) for name in ("src0", "src1", "simm16")]
    return [at for at in positions if at >= 0 and instruction.operands[at].kind != REGISTER]


def _signs(formula: Formula) -> list[int] | None:
    """The sign of each operand, if the formula is a sum of them."""
    operation, operands = formula.operation, formula.operands
    if operation == op.REGISTER:
        return _MOVE
    if operation == op.CONSTANT:
        return None if formula.value else []
    if operation == op.SELECT and operands[0].operation == op.LESS and _signs(operands[0].operands[1]) == []:
        return _signs(operands[1])  # an absolute value: a long branch takes that only of a negative offset
    if operation not in (op.ADD, op.SUBTRACT):
        return None
    left, right = _signs(operands[0]), _signs(operands[1])
    if left is None or right is None:
        return None
    return left + (right if operation == op.ADD else [-sign for sign in right])


def _is_linked(operand: Operand) -> bool:
    return "rel" in operand.text.partition("@")[2]


def _low_half(units: int) -> int:
    return units & -units


def _accessed_bytes(instruction: Instruction, offset_unit: int) -> range:
    """The bytes, relative to an address, that an instruction which uses it may access."""
    if not instruction.kind & (kinds.SMEM | kinds.VMEM):
        return range(-_UNBOUNDED, _UNBOUNDED)  # the address escapes
    offset = instruction.operand("offset")
    start = signed(offset.value, 32) if offset.kind == IMMEDIATE else 0
    is_exact = instruction.kind & kinds.SMEM and offset.kind == IMMEDIATE and instruction.writes
    if not is_exact or "soffset" in instruction.opcode.positions:
        return range(start, _UNBOUNDED)  # an index is added, which has no sign
    return range(start * offset_unit, start * offset_unit + 2 * instruction.writes.bit_count())


class _AddressUses:
    """Follows the result of one s_getpc in layout order, to find its offset and the uses of the sum."""

    def __init__(self, code: list[PlacedInstruction], base: int, target: Target) -> None:
        self._offset_unit = target.scalar_offset_unit
        self._accesses: list[tuple[int, range]] = []
        self.found: list[Reference] = []
        self.is_computed = False  # something that is not followed is added to it, or done with it
        self._base = base
        self._pcs = _low_half(code[base].instruction.writes)  # the registers that hold the PC itself
        self._addresses = 0  # and those that hold it plus its offset
        self._offsets: dict[int, Reference] = {}  # the constants that registers hold
        for at in range(base + 1, min(base + _WINDOW, len(code))):
            instruction = code[at].instruction
            may_read_later = self._addresses and not instruction.reads & self._addresses
            self._step(instruction, at)
            if self.found and instruction.kind & (kinds.NO_FALLTHROUGH | kinds.CALL) and not may_read_later:
                break
        else:
            if self._addresses and base + _WINDOW < len(code):
                self._accesses.append((base, range(_UNBOUNDED)))
        for reference in self.found:
            reference.accesses = self._accesses if reference.scale else []

    def _step(self, instruction: Instruction, at: int) -> None:
        constants = _constants(instruction)
        row = rows_of(instruction.opcode.name).address_result if instruction.kind & kinds.SALU else ""
        signs = _signs(operand_formula(row))
        result = instruction.operand("sdst")
        is_sum = signs in (_SUM, _DIFFERENCE)
        uses_pc, uses_address = instruction.reads & self._pcs, instruction.reads & self._addresses
        self._pcs &= ~instruction.writes
        self._addresses &= ~instruction.writes
        linked = [position for position in constants if _is_linked(instruction.operands[position])]
        if linked:
            # Its high half follows its low half; any later one has an s_getpc of its own.
            if uses_pc or (len(self.found) == 1 and signs == _SUM_WITH_CARRY):
                self.found.append(Reference(at, linked[0], self._base, 0))
        elif uses_pc and is_sum:
            self._add_offset(instruction, at, constants, 1 if signs == _SUM else -1)
            self._addresses |= _low_half(result.units)
        elif uses_pc and signs == _MOVE:
            self._pcs |= _low_half(result.units)
        elif uses_pc or (uses_address and is_sum):
            self.is_computed |= roles.role_of(instruction.opcode) not in _JUMPS
        elif uses_address and signs == _MOVE:
            self._addresses |= _low_half(result.units)
        elif uses_address:
            if roles.role_of(instruction.opcode) not in _JUMPS:
                self._accesses.append((at, _accessed_bytes(instruction, self._offset_unit)))
        elif signs in (_MOVE, _SUM) and not instruction.reads:
            offset = self._offsets[result.register.first] = Reference(at, constants[0], self._base, 1)
            offset.other_position = constants[1] if len(constants) > 1 else -1
            return
        elif signs == _NEGATION and result.register.first in self._offsets:
            self._offsets[result.register.first].scale = -1
            return
        if result.is_def:
            self._offsets.pop(result.register.first, None)

    def _add_offset(self, instruction: Instruction, at: int, constants: list[int], sign: int) -> None:
        if constants:
            self.found.append(Reference(at, constants[0], self._base, sign))
            return
        offsets = [
            self._offsets[each.register.first]
            for each in instruction.operands[1:3]
            if each.register.first in self._offsets
        ]
        for reference in offsets:
            reference.scale *= sign
        self.found += offsets
        self.is_computed |= not offsets


def find_references(code: list[PlacedInstruction], target: Target) -> tuple[list[Reference], list[int]]:
    """All references, and the indexes of the instructions that add an unknown offset to the PC."""
    found: list[Reference] = []
    computed: list[int] = []
    for at, placed in enumerate(code):
        instruction, opcode = placed.instruction, placed.instruction.opcode
        if "simm16" in opcode.positions and roles.role_of(opcode) in _BRANCHES:
            found.append(Reference(at, opcode.positions["simm16"], at, BRANCH_SCALE))
        elif opcode.name == "S_ADD_PC_I64" and instruction.operand("src0").kind != REGISTER:
            found.append(Reference(at, opcode.positions["src0"], at, 1))
        elif opcode.name == "S_ADD_PC_I64":
            computed.append(at)
        elif opcode.name == "S_GETPC_B64":
            uses = _AddressUses(code, at, target)
            found += uses.found
            computed += [at] if uses.is_computed else []
    return found, computed
