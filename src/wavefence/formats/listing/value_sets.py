"""Value-set analysis of scalar registers, as far as jumps and register indexes need it.

A register's value is a small set. Each member is a 32-bit constant, the low half of an address that
came from the program counter, or one of the marks below. Sets join by union, and one that grows too
large widens to UNKNOWN or COMPUTED. A register that is not in the state may hold anything. What
instructions compute comes from `isa.semantics`; of a 64-bit result, only the low word is computed.
"""

from typing import Final

from wavefence.context import Context
from wavefence.formats.listing.linear import NOWHERE, Listing, label_sum
from wavefence.ir.instruction import Instruction
from wavefence.ir.operand import BLOCK, IMMEDIATE, REGISTER, SYMBOL, Operand
from wavefence.isa import arithmetic as op
from wavefence.isa import kinds, registers
from wavefence.isa.arithmetic import NOT_FOLLOWED, WORD, Formula, fold, keys_in
from wavefence.isa.constants import signed
from wavefence.isa.semantics import rows_of
from wavefence.values.formulas import (
    SCC_KEY,
    SIGNED_CONSTANT,
    UNSIGNED_CONSTANT,
    branch_condition,
    operand_formula,
)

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

_OPERAND_NAMES: Final = ("src0", "src1", "sdst", "simm16", "simm16")  # by the keys of `operand_formula`
# Disassembly shows an offset of 0 as the register `null`.
_POINTER_LOADS: Final = ("S_LOAD_DWORDX2_IMM", "S_LOAD_DWORDX2_SGPR")


class _Source:
    def __init__(self, key: int, operand: Operand) -> None:
        self.key = key  # in the formula
        self.operand = operand
        self.fixed: Value | None = None  # of an immediate
        if operand.kind == IMMEDIATE:
            value = operand.value & 0xFFFF if key == UNSIGNED_CONSTANT else operand.value
            self.fixed = frozenset([(signed(value, 16) if key == SIGNED_CONSTANT else value) & WORD])


def _sources(instruction: Instruction, formula: Formula) -> list[_Source]:
    if not formula.reads:
        return []
    keys = sorted([key for key in keys_in(formula.reads) if key != SCC_KEY])
    return [_Source(key, instruction.operand(_OPERAND_NAMES[key])) for key in keys]


class _Effect:
    """What one instruction does to the scalar registers."""

    def __init__(self, instruction: Instruction) -> None:
        name = instruction.opcode.name
        result = instruction.operand("sdst").register
        self.result = result.key
        self.is_wide = result.count > 2
        self.gets_pc = name.startswith("S_GETPC_B64")
        self.loads_pointer = name in _POINTER_LOADS
        self.formula = self.scc_formula = NOT_FOLLOWED
        self.is_high_word = self.scc_is_any = False
        if instruction.kind & kinds.SALU:
            rows = rows_of(name)
            self.formula = NOT_FOLLOWED if result is registers.NULL else operand_formula(rows.address_result)
            self.scc_formula = operand_formula(rows.scc)
            self.is_high_word, self.scc_is_any = rows.is_high_word, rows.scc_is_any and not self.is_wide
        self.sources = _sources(instruction, self.formula)
        self.scc_sources = _sources(instruction, self.scc_formula)
        if self.loads_pointer:
            self.sources = [
                _Source(0, instruction.operand("sbase")),
                _Source(1, instruction.operand("soffset")),
            ]
        self.has_offset = self.loads_pointer and instruction.operand("offset").value != 0
        self.is_followed = self.loads_pointer or (self.formula.is_known and 0 < len(self.sources) <= 2)
        self.accumulates = result in [source.operand.register for source in self.sources]
        self.writes_scc = instruction.writes & registers.SCC.units != 0
        written = instruction.writes & registers.SCALAR_UNITS & ~registers.SCC.units
        if name.startswith(("S_MOVRELD", "S_MOVRELSD")):
            written |= registers.SGPR_UNITS & -(1 << result.first)
        self.written = keys_in(written)


class Effects:
    """A context's cache of what each instruction does."""

    def __init__(self) -> None:
        self._known: dict[Instruction, _Effect] = {}

    def of(self, instruction: Instruction) -> _Effect:
        effect = self._known.get(instruction)
        if effect is None:
            effect = self._known[instruction] = _Effect(instruction)
        return effect

    def computes(self, instruction: Instruction, live: int) -> bool:
        """Whether it gives one of these registers a value that is not just a copy."""
        effect = self.of(instruction)
        return effect.is_followed and live >> effect.result & 1 == 1 and bool(effect.formula.operands)

    def live_before(self, instruction: Instruction, live: int) -> int:
        """The registers that decide what these hold after the instruction. Each has one bit."""
        effect = self.of(instruction)
        is_needed = effect.is_followed and live >> effect.result & 1 == 1
        for key in effect.written:
            live &= ~(1 << key)
        if is_needed:
            for source in effect.sources:
                live |= register_bit(source.operand)
        return live


def register_bit(operand: Operand) -> int:
    """The bit of its first register in a set of keys, or none."""
    return 1 << operand.register.key if operand.register.count else 0


def _is_ours(member: int) -> bool:
    return member == COMPUTED or member >= ADDRESS


def _combine(operation: int, left: int, right: int) -> int:
    if 0 <= left < ADDRESS and 0 <= right < ADDRESS:
        return fold(operation, left, right)
    if left >= 0 and right >= 0:
        addresses = (left >> 32) + (right >> 32)
        if operation == op.ADD and addresses == 1:
            return (left + right & WORD) + ADDRESS
        if operation == op.SUBTRACT and left >= ADDRESS:
            return (left - right & WORD) + (addresses & 1) * ADDRESS
    is_address_arithmetic = operation in (op.ADD, op.SUBTRACT, op.MULTIPLY, op.SHIFT_LEFT)
    return COMPUTED if is_address_arithmetic and (_is_ours(left) or _is_ours(right)) else UNKNOWN


def _evaluate(formula: Formula, members: dict[int, int]) -> int:
    """With one member of each operand's set, by key."""
    operation = formula.operation
    if operation == op.REGISTER:
        return members.get(formula.value, UNKNOWN)
    if operation == op.CONSTANT:
        return formula.value
    if not formula.operands or op.BALLOT <= operation < op.SELECT:
        return UNKNOWN
    first, second = _evaluate(formula.operands[0], members), _evaluate(formula.operands[1], members)
    if operation != op.SELECT:
        return _combine(operation, first, second)
    third = _evaluate(formula.operands[2], members)
    if 0 <= first < ADDRESS:
        return second if first else third
    return COMPUTED if _is_ours(second) or _is_ours(third) else UNKNOWN


def _loaded_pointer(listing: Listing, entry: int) -> int:
    address = listing.pointer_at(entry)
    symbol = listing.symbol_at_address(address) if address >= 0 else None
    return FROM_TABLE if symbol is None or symbol.is_kernel else ADDRESS + address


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


class ValueSets:
    """The state at one point."""

    def __init__(self, effects: Effects, held: dict[int, Value], scc: int) -> None:
        self._effects = effects
        self._held = held  # by register key
        self._scc = scc  # 0, 1 or UNKNOWN

    def copy(self) -> "ValueSets":
        return ValueSets(self._effects, self._held.copy(), self._scc)

    def join(self, other: "ValueSets") -> bool:
        """Whether anything changed."""
        changed = self._scc != UNKNOWN and self._scc != other._scc
        if changed:
            self._scc = UNKNOWN
        if self._held == other._held:
            return changed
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
        return self._held.get(register.key, ANYTHING) if register.count else ANYTHING

    def in_registers(self, keys: int) -> tuple[Value, ...]:
        """What each of a set of registers holds; nothing if none is known."""
        found = [self._held.get(key, ANYTHING) for key in range(keys.bit_length()) if keys >> key & 1]
        return () if found.count(ANYTHING) == len(found) else tuple(found)

    def _high_half(self, operand: Operand) -> Value:
        if operand.kind == REGISTER and operand.register.count > 2:
            return self._held.get(operand.register.key + 1, ANYTHING)
        return ANYTHING

    def destinations(self, operand: Operand) -> Value:
        """Where a jump through a pair of registers may go."""
        low = self.in_register(operand.register)
        if max(low) >= ADDRESS and HIGH_HALF not in self._high_half(operand):
            return _COMPUTED
        return low

    def has_address_in(self, keys: int) -> bool:
        return any(max(value) >= ADDRESS for value in self.in_registers(keys))

    def outcome(self, branch: Instruction) -> int:
        """Whether a conditional branch is taken: 1, 0 or UNKNOWN. Lane masks are never known."""
        if self._scc == UNKNOWN or _HIGH not in self._held.values():  # it matters only to code addresses
            return UNKNOWN
        return _evaluate(branch_condition(branch, False), {SCC_KEY: self._scc})

    def assign(self, register: registers.Register, value: Value) -> None:
        self._put(register.key, value)

    def set_address(self, register: registers.Register, address: int) -> None:
        self._held[register.key] = frozenset([ADDRESS + (address & WORD)])
        self._held[register.key + 1] = _HIGH

    def keep_only(self, units: int) -> None:
        self._held = {key: value for key, value in self._held.items() if units >> 2 * key & 1}
        self._scc = UNKNOWN

    def restore(self, earlier: "ValueSets", units: int) -> None:
        """Give these registers the values that they had."""
        self.keep_only(~units)
        self._held.update({key: value for key, value in earlier._held.items() if units >> 2 * key & 1})

    def step(self, instruction: Instruction, listing: Listing | None = None, position: int = 0) -> None:
        """Run one instruction. Without its place in a listing, addresses are not followed."""
        if not self._held and not instruction.kind & kinds.SALU:
            return
        effect = self._effects.of(instruction)
        if effect.writes_scc:
            self._scc = self._scc_result(effect, listing, position)
        if effect.is_followed:
            low = self._low_result(effect, listing, position)
            if effect.is_wide:
                is_loaded = effect.loads_pointer and max(low) >= ADDRESS
                self._put(effect.result + 1, _HIGH if is_loaded else self._high_result(effect))
            self._put(effect.result, low)
            if effect.scc_is_any and len(low) == 1 and 0 <= min(low) < ADDRESS:
                self._scc = int(min(low) != 0)
        elif effect.gets_pc and listing is not None:
            self.set_address(instruction.operand("sdst").register, listing.address_of(position) + 4)
        else:
            for key in effect.written:
                if key in self._held:
                    del self._held[key]

    def _scc_result(self, effect: _Effect, listing: Listing | None, position: int) -> int:
        if not effect.scc_formula.is_known:
            return UNKNOWN
        members: dict[int, int] = {}
        for source in effect.scc_sources:
            value = source.fixed or self.of(source.operand, listing, position)
            if value is ANYTHING or len(value) > 1:
                return UNKNOWN
            members[source.key] = min(value)
        return max(_evaluate(effect.scc_formula, members), UNKNOWN)

    def _low_result(self, effect: _Effect, listing: Listing | None, position: int) -> Value:
        formula, one, other = effect.formula, effect.sources[0], effect.sources[-1]
        first = one.fixed or self.of(one.operand, listing, position)
        if formula.operation == op.REGISTER:
            return first
        if effect.loads_pointer:
            is_fixed = other.operand.kind != REGISTER or other.operand.register is registers.NULL
            if not is_fixed or min(first) < ADDRESS:
                return ANYTHING
            if listing is None or effect.has_offset:
                return _FROM_TABLE
            return frozenset([_loaded_pointer(listing, each - ADDRESS) for each in first])
        second = first if other is one else other.fixed or self.of(other.operand, listing, position)
        if effect.is_high_word:
            is_high = HIGH_HALF in first or (HIGH_HALF in second and formula.operation == op.ADD)
            return _HIGH if is_high else ANYTHING
        if first is ANYTHING and second is ANYTHING:
            return ANYTHING
        if formula.operation == op.SELECT and formula.operands[0].value == SCC_KEY:
            return _bounded(first | second)
        if other is one:
            results = [_evaluate(formula, {one.key: each}) for each in first]
        else:
            results = [
                _evaluate(formula, {one.key: left, other.key: right}) for left in first for right in second
            ]
        if effect.accumulates:  # likely a loop's counter or pointer, which would take every value in turn
            return _bounded(frozenset(results), 1, _MOST_ADDRESSES // 8)
        return _bounded(frozenset(results))

    def _high_result(self, effect: _Effect) -> Value:
        if effect.formula.operation not in (op.REGISTER, op.ADD, op.SUBTRACT, op.SELECT):
            return ANYTHING
        first = self._high_half(effect.sources[0].operand)
        if effect.formula.operation == op.REGISTER:
            return first
        return (
            _HIGH
            if HIGH_HALF in first or HIGH_HALF in self._high_half(effect.sources[-1].operand)
            else ANYTHING
        )


def nothing_known(context: Context) -> ValueSets:
    return ValueSets(context.get(Effects), {}, UNKNOWN)
