"""What scalar registers may hold, as far as jumps and register indexes need to know.

A register's value is a small set of possibilities. Each is a 32-bit constant, the low half of an
address that came from the program counter, or one of the marks below. A register that is not in
the state may hold anything.
"""

from typing import Final

from wavefence.formats.listing.label_sums import label_sum
from wavefence.formats.listing.linear import NOWHERE, Listing
from wavefence.ir.instruction import Instruction
from wavefence.ir.memo import memo
from wavefence.ir.operand import BLOCK, IMMEDIATE, REGISTER, SYMBOL, Operand
from wavefence.isa import kinds, registers
from wavefence.isa.arithmetic import MULTIPLY, SHIFT_LEFT, WORD, fold, keys_in
from wavefence.isa.constants import signed

ADDRESS: Final = 1 << 32  # added to the address itself
UNKNOWN: Final = NOWHERE
HIGH_HALF: Final = -2  # of some address of ours
COMPUTED: Final = -3  # from an address of ours, in a way that was not followed
FROM_TABLE: Final = -4  # loaded from a fixed address, as a function's is from the global offset table

Value = frozenset[int]
ANYTHING: Final[Value] = frozenset([UNKNOWN])
_HIGH: Final[Value] = frozenset([HIGH_HALF])
_COMPUTED: Final[Value] = frozenset([COMPUTED])
_FROM_TABLE: Final[Value] = frozenset([FROM_TABLE])
_MOST_ADDRESSES: Final = 256
_MOST_CONSTANTS: Final = 8

_CLOBBER: Final = 0
_MOVE: Final = 1
_SELECT: Final = 2
_ADD: Final = 3
_SUBTRACT: Final = 4
_ABSOLUTE: Final = 5
_SHIFT: Final = 6
_MULTIPLY: Final = 7
_KEEP_HIGH: Final = 8  # only followed for the high half of an address
_GET_PC: Final = 9
_LOAD: Final = 10
# The operation, and the names of its two sources.
_OPERATIONS: Final = {
    "S_MOV_B32": (_MOVE, "src0", ""),
    "S_MOV_B64": (_MOVE, "src0", ""),
    "S_MOVK_I32": (_MOVE, "simm16", ""),
    "S_CSELECT_B32": (_SELECT, "src0", "src1"),
    "S_CSELECT_B64": (_SELECT, "src0", "src1"),
    "S_CMOV_B32": (_SELECT, "src0", "sdst"),
    "S_CMOV_B64": (_SELECT, "src0", "sdst"),
    "S_CMOVK_I32": (_SELECT, "simm16", "sdst"),
    "S_ADD_U32": (_ADD, "src0", "src1"),
    "S_ADD_I32": (_ADD, "src0", "src1"),
    "S_ADD_U64": (_ADD, "src0", "src1"),
    "S_ADDK_I32": (_ADD, "sdst", "simm16"),
    "S_SUB_U32": (_SUBTRACT, "src0", "src1"),
    "S_SUB_I32": (_SUBTRACT, "src0", "src1"),
    "S_SUB_U64": (_SUBTRACT, "src0", "src1"),
    "S_ABS_I32": (_ABSOLUTE, "src0", "src0"),
    "S_LSHL_B32": (_SHIFT, "src0", "src1"),
    "S_MUL_I32": (_MULTIPLY, "src0", "src1"),
    "S_ADDC_U32": (_KEEP_HIGH, "src0", "src1"),
    "S_SUBB_U32": (_KEEP_HIGH, "src0", ""),
    "S_SEXT_I32_I16": (_KEEP_HIGH, "src0", ""),
    "S_GETPC_B64": (_GET_PC, "", ""),
    "S_GETPC_B64_pseudo": (_GET_PC, "", ""),
    "S_LOAD_DWORDX2_IMM": (_LOAD, "sbase", ""),
    "S_LOAD_DWORDX2_SGPR": (_LOAD, "sbase", "soffset"),  # disassembly shows an offset of 0 as `null`
}


class _Effect:
    """What one instruction does to the scalar registers."""

    def __init__(self, instruction: Instruction) -> None:
        name = instruction.opcode.name
        operation, first, second = _OPERATIONS.get(name, (_CLOBBER, "", ""))
        result = instruction.operand("sdst").register
        self.operation = operation
        self.result = result.first >> 1
        self.is_wide = result.count > 2
        self.first = instruction.operand(first)
        self.second = instruction.operand(second)
        self.accumulates = result is self.first.register or result is self.second.register
        self.has_short_constant = "simm16" in (first, second)
        written = instruction.writes & registers.SCALAR_UNITS & ~registers.SCC.units
        if name.startswith(("S_MOVRELD", "S_MOVRELSD")):
            written |= registers.SGPR_UNITS & -(1 << result.first)
        self.written = keys_in(written)


_effects: Final[dict[Instruction, _Effect]] = memo({})


def _effect_of(instruction: Instruction) -> _Effect:
    effect = _effects.get(instruction)
    if effect is None:
        effect = _effects[instruction] = _Effect(instruction)
    return effect


def register_bit(operand: Operand) -> int:
    """The bit of its first register in a set of keys, or none."""
    return 1 << (operand.register.first >> 1) if operand.register.count else 0


def live_before(instruction: Instruction, live: int) -> int:
    """The registers that decide what these hold after the instruction."""
    effect = _effect_of(instruction)
    is_needed = effect.operation != _CLOBBER and live >> effect.result & 1 == 1
    for key in effect.written:
        live &= ~(1 << key)
    return live | register_bit(effect.first) | register_bit(effect.second) if is_needed else live


def _combine(operation: int, left: int, right: int) -> int:
    if left < 0 or right < 0:
        is_ours = COMPUTED in (left, right) or left >= ADDRESS or right >= ADDRESS
        return COMPUTED if is_ours else UNKNOWN
    addresses = (left >> 32) + (right >> 32)
    if operation == _ADD and addresses < 2:
        return (left + right & WORD) + addresses * ADDRESS
    if operation == _SUBTRACT and left >> 32 >= right >> 32:
        return (left - right & WORD) + (addresses & 1) * ADDRESS
    if addresses:
        return COMPUTED
    if operation == _ABSOLUTE:
        return abs(signed(left, 32))
    return fold(SHIFT_LEFT if operation == _SHIFT else MULTIPLY, left, right)


def _bounded(
    value: Value, most_constants: int = _MOST_CONSTANTS, most_addresses: int = _MOST_ADDRESSES
) -> Value:
    if len(value) == 1:
        return value
    constants = [each for each in value if 0 <= each < ADDRESS]
    if len(value) - len(constants) > most_addresses or COMPUTED in value:
        return _COMPUTED
    if constants and (len(constants) > most_constants or UNKNOWN in value):
        return value.difference(constants) | ANYTHING
    return value


class Values:
    def __init__(self, held: dict[int, Value]) -> None:
        self._held = held

    def copy(self) -> "Values":
        return Values(self._held.copy())

    def join(self, other: "Values") -> bool:
        """Whether anything changed."""
        if self._held == other._held:
            return False
        changed = False
        for key in self._held.keys() | other._held.keys():
            mine = self._held.get(key, ANYTHING)
            theirs = other._held.get(key, ANYTHING)
            if mine is not theirs and not theirs <= mine:
                merged = _bounded(mine | theirs)
                changed |= merged != mine
                self._put(key, merged)
        return changed

    def _put(self, key: int, value: Value) -> None:
        if value == ANYTHING:
            self._held.pop(key, None)
        else:
            self._held[key] = value

    def of(self, operand: Operand, listing: Listing | None = None, position: int = 0) -> Value:
        """The low 32 bits of an operand of the instruction at a position, if that is known."""
        if operand.kind == REGISTER:
            return self.in_register(operand.register)
        if operand.kind == IMMEDIATE:
            return frozenset([operand.value & WORD])
        if operand.kind in (SYMBOL, BLOCK) and listing is not None:
            return frozenset([label_sum(operand.text, listing, position)])
        return ANYTHING

    def constant(self, operand: Operand) -> int:
        value = self.of(operand)
        return min(value) if len(value) == 1 and 0 <= min(value) < ADDRESS else UNKNOWN

    def in_register(self, register: registers.Register) -> Value:
        return self._held.get(register.first >> 1, ANYTHING) if register.count else ANYTHING

    def in_registers(self, keys: int) -> tuple[Value, ...]:
        """What each of a set of registers holds; nothing if none is known."""
        found = [self._held.get(key, ANYTHING) for key in range(keys.bit_length()) if keys >> key & 1]
        return () if found.count(ANYTHING) == len(found) else tuple(found)

    def _high_half(self, operand: Operand) -> Value:
        if operand.kind == REGISTER and operand.register.count > 2:
            return self._held.get((operand.register.first >> 1) + 1, ANYTHING)
        return ANYTHING

    def destinations(self, operand: Operand) -> Value:
        """Where a jump through a pair of registers may go."""
        low = self.in_register(operand.register)
        if max(low) >= ADDRESS and HIGH_HALF not in self._high_half(operand):
            return _COMPUTED
        return low

    def holds_address(self) -> bool:
        return _HIGH in self._held.values()

    def assign(self, register: registers.Register, value: Value) -> None:
        self._put(register.first >> 1, value)

    def set_address(self, register: registers.Register, address: int) -> None:
        self._held[register.first >> 1] = frozenset([ADDRESS + (address & WORD)])
        self._held[(register.first >> 1) + 1] = _HIGH

    def keep_only(self, units: int) -> None:
        self._held = {key: value for key, value in self._held.items() if units >> 2 * key & 1}

    def step(self, instruction: Instruction, listing: Listing | None = None, position: int = 0) -> None:
        """Run one instruction. Without its place in a listing, addresses are not followed."""
        if not self._held and not instruction.kind & kinds.SALU:
            return
        effect = _effect_of(instruction)
        if effect.operation == _CLOBBER:
            for key in effect.written:
                if key in self._held:
                    del self._held[key]
        elif effect.operation == _GET_PC and listing is not None:
            self.set_address(instruction.operand("sdst").register, listing.address_of(position) + 4)
        else:
            low = self._low_result(effect, listing, position)
            if effect.is_wide:
                self._put(effect.result + 1, self._high_result(effect))
            self._put(effect.result, low)

    def _source(self, effect: _Effect, operand: Operand, listing: Listing | None, position: int) -> Value:
        if effect.has_short_constant and operand.kind == IMMEDIATE:
            return frozenset([signed(operand.value, 16) & WORD])
        return self.of(operand, listing, position)

    def _low_result(self, effect: _Effect, listing: Listing | None, position: int) -> Value:
        operation = effect.operation
        first = self._source(effect, effect.first, listing, position)
        if operation in (_MOVE, _GET_PC):
            return first
        if operation == _LOAD:
            is_fixed = effect.second.kind != REGISTER or effect.second.register is registers.NULL
            return _FROM_TABLE if is_fixed and min(first) >= ADDRESS else ANYTHING
        if operation == _KEEP_HIGH:
            is_high = HIGH_HALF in first or HIGH_HALF in self.in_register(effect.second.register)
            return _HIGH if is_high else ANYTHING
        second = self._source(effect, effect.second, listing, position)
        if operation == _SELECT:
            return _bounded(first | second)
        if operation == _ABSOLUTE:
            results = [_combine(operation, each, each) for each in first]
        else:
            results = [_combine(operation, left, right) for left in first for right in second]
        if effect.accumulates:  # likely a loop's counter or pointer, which would take every value in turn
            return _bounded(frozenset(results), 1, _MOST_ADDRESSES // 8)
        return _bounded(frozenset(results))

    def _high_result(self, effect: _Effect) -> Value:
        if effect.operation == _LOAD:
            return ANYTHING
        first, second = self._high_half(effect.first), self._high_half(effect.second)
        if effect.operation == _MOVE:
            return first
        return _HIGH if HIGH_HALF in first or HIGH_HALF in second else ANYTHING
