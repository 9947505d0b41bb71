"""Applies the rows of `isa.semantics` to instructions, which gives formulas over their registers."""

from typing import Final

from wavefence.ir import operand
from wavefence.ir.instruction import Instruction
from wavefence.ir.operand import Operand
from wavefence.isa import arithmetic, kinds, registers
from wavefence.isa.arithmetic import NOT_FOLLOWED, WORD, Formula, fold
from wavefence.isa.constants import inline_real, signed
from wavefence.isa.registers import EXEC, EXEC_LO, SCC, VCC
from wavefence.isa.semantics import PACKED, SHORT, WHOLE, WIDENING, OpcodeRows, rows_of, truth_table
from wavefence.isa.target import Target

_OPERATORS: Final = {
    "+": arithmetic.ADD, "-": arithmetic.SUBTRACT, "*": arithmetic.MULTIPLY,
    "*hi": arithmetic.MULTIPLY_HIGH, "<<": arithmetic.SHIFT_LEFT, ">>": arithmetic.SHIFT_RIGHT,
    ">>s": arithmetic.SHIFT_SIGNED, "&": arithmetic.AND, "|": arithmetic.OR, "^": arithmetic.XOR,
    "==": arithmetic.EQUAL, "<": arithmetic.BELOW, "<s": arithmetic.LESS,
    "count": arithmetic.COUNT_BELOW, "ballot": arithmetic.BALLOT, "active": arithmetic.ACTIVE,
    "bit": arithmetic.LANE_BIT, "read": arithmetic.READ_LANE, "any_lane": arithmetic.ANY_LANE,
    "?": arithmetic.SELECT, "reverse": arithmetic.REVERSE,
}  # fmt: skip
_SHORTHANDS: Final = {
    "~": "-1 ^", "!": "1 ^", "any": "0 == 1 ^", "u24": "0xffffff &", "i24": "8 << 8 >>s",
    "u16": "0xffff &", "i16": "16 << 16 >>s",
}  # fmt: skip
_KEEP_WITH_ZERO: Final = (
    arithmetic.ADD, arithmetic.SUBTRACT, arithmetic.OR, arithmetic.XOR,
    arithmetic.SHIFT_LEFT, arithmetic.SHIFT_RIGHT, arithmetic.SHIFT_SIGNED,
)  # fmt: skip
_ZERO: Final = Formula(arithmetic.CONSTANT, 0, [])
# Bits of `srcN_modifiers`.
_OP_SEL: Final = 4
_OP_SEL_HI: Final = 8  # in `src0_modifiers` of what is not packed, op_sel of the result
_SEXT: Final = 16
# The first bit and the width of each part that SDWA can select.
_PARTS: Final = ((0, 8), (8, 8), (16, 8), (24, 8), (0, 16), (16, 16))
_UNUSED_SEXT: Final = 1
_UNUSED_PRESERVE: Final = 2
SCC_KEY: Final = SCC.key
_EXEC_KEY: Final = EXEC.key
# In `operand_formula`, the keys 0 to 4 stand for a row's `a`, `b`, `d`, `k` and `u`.
SIGNED_CONSTANT: Final = 3
UNSIGNED_CONSTANT: Final = 4


def _constant(value: int) -> Formula:
    return Formula(arithmetic.CONSTANT, value & WORD, [])


def word_of(source: Operand, half: int = 0) -> Formula:
    """One 32-bit word of an operand."""
    register = source.register
    if source.kind == operand.IMMEDIATE:
        value = signed(source.value, 64)
        # How a 32-bit literal with its top bit set is extended depends on the instruction.
        is_ambiguous = -arithmetic.SIGN <= value < -16 or arithmetic.SIGN <= value <= WORD
        return NOT_FOLLOWED if half and is_ambiguous else _constant(value >> 32 * half)
    if register.units & registers.NULL.units:
        return _ZERO
    if register.name.startswith("src_"):
        # The aperture has 64 bits but the units of one register, so its high word takes the next key.
        if half > 1 or not register.name.startswith("src_shared_base"):
            return NOT_FOLLOWED
    elif register.count < 2 * half + 2:
        return NOT_FOLLOWED
    return Formula(arithmetic.REGISTER, register.key + half, [])


def _is_zero(formula: Formula) -> bool:
    return formula.operation == arithmetic.CONSTANT and not formula.value


def _folded(operation: int, operands: list[Formula]) -> Formula:
    """What constants decide is worked out here, so that a formula reads only what matters."""
    left, right = operands[0], operands[1]
    if operation == arithmetic.SELECT and left.operation == arithmetic.CONSTANT:
        return right if left.value else operands[2]
    if operation < arithmetic.BALLOT:
        if left.operation == arithmetic.CONSTANT and right.operation == arithmetic.CONSTANT:
            return _constant(fold(operation, left.value, right.value))
        if operation == arithmetic.AND and (_is_zero(left) or _is_zero(right)):
            return _ZERO
        if operation in _KEEP_WITH_ZERO and _is_zero(right):
            return left
    return Formula(operation, 0, operands)


def parse(row: str, names: dict[str, Formula]) -> Formula:
    """A row in postfix, with a formula for each of its names."""
    stack: list[Formula] = []
    for word in row.split():
        for token in _SHORTHANDS.get(word, word).split():
            operation = _OPERATORS.get(token)
            if operation is not None:
                count = 3 if operation == arithmetic.SELECT else 2
                stack[-count:] = [_folded(operation, stack[-count:])]
            elif token == "lane":
                stack.append(Formula(arithmetic.LANE, 0, []))
            elif token == "scc":
                stack.append(Formula(arithmetic.REGISTER, SCC_KEY, []))
            else:
                stack.append(names.get(token) or _constant(int(token, 0)))
    return stack[0]


_OPERAND_NAMES: Final = {
    **dict.fromkeys("ceABCD", NOT_FOLLOWED),
    **{name: Formula(arithmetic.REGISTER, key, []) for key, name in enumerate("abdku")},
}
_operand_formulas: Final = {"": NOT_FOLLOWED}


def operand_formula(row: str) -> Formula:
    """A scalar row over its operands and SCC, for a domain in which labels have values too."""
    return _operand_formulas.get(row) or _operand_formulas.setdefault(row, parse(row, _OPERAND_NAMES))


def any_bit(words: list[Formula]) -> Formula:
    return parse("a b | any", {"a": words[0], "b": words[-1]})


def mask_words(register: registers.Register, wave32: bool) -> list[Formula]:
    """The halves of a lane mask that count."""
    return [Formula(arithmetic.REGISTER, register.key + half, []) for half in range(2 - wave32)]


def bit_field(word: Formula, first: int, width: int, is_signed: bool) -> Formula:
    """The other bits go before the sign is extended, since they may be unknown."""
    row = f"a {first} >>" if first + width == 32 else f"a {first} >> {(1 << width) - 1} &"
    sign = 1 << width - 1
    return parse(f"{row} {sign} ^ {sign} -" if is_signed else row, {"a": word})


def _with_field(old: Formula, value: Formula, first: int, width: int) -> Formula:
    mask = (1 << width) - 1
    return parse(f"a {mask} & {first} << d {~(mask << first)} & |", {"a": value, "d": old})


def _whole_register(register: registers.Register) -> Formula:
    return Formula(arithmetic.REGISTER, register.key, [])


class Semantics:
    """`results` has a formula, by register key, for each written word that the table describes.

    All formulas are over what the registers held before the instruction.
    """

    def __init__(self, instruction: Instruction, target: Target) -> None:
        self.results: dict[int, Formula] = {}
        self._instruction = instruction
        self._target = target
        self._sources = [instruction.operand(name) for name in ("src0", "src1", "src2")]
        self._modifiers = [instruction.operand(f"src{index}_modifiers").value for index in range(3)]
        self._result = instruction.operands[0] if instruction.operands else operand.ABSENT
        name = instruction.opcode.name
        if any(each.kind == operand.INDEXED for each in instruction.operands):
            return
        if instruction.kind & kinds.VOPD:
            self._add_dual("X")
            self._add_dual("Y")
        elif name.startswith("V_SWAP_B"):
            self._add_swap()
        elif name == "V_PK_MOV_B32":
            self._add_packed_move()
        elif instruction.kind & (kinds.SALU | kinds.VALU) and not instruction.kind & (kinds.DPP | kinds.VMEM):
            self._add(rows_of(name))

    def _add_dual(self, side: str) -> None:
        instruction = self._instruction
        names = ("src0", "vsrc1", "vsrc2")
        self._sources = [instruction.operand(name + side) for name in names]
        self._modifiers = [instruction.operand(f"{name}{side}_modifiers").value for name in names]
        self._result = instruction.operand("vdst" + side)
        if side == "Y" and "bitop3" in instruction.opcode.positions:  # v_dual_bitop2_b32
            self._sources[2] = operand.immediate(0)
            self._add(rows_of("V_BITOP3_B32"))
        else:
            self._add(rows_of(instruction.opcode.traits.get(side.lower(), "")))

    def _add_swap(self) -> None:
        for index, name in enumerate(("vdst", "vdst1")):
            register = self._instruction.operand(name).register
            if register.count == 1:
                self._put_half(register, self._short_source(index, False, False), False)
            else:
                self._put(register.key, word_of(self._sources[index]))

    def _add_packed_move(self) -> None:
        for index in range(2):
            source, modifiers = self._sources[index], self._modifiers[index]
            half = int(modifiers & _OP_SEL != 0)
            is_plain = source.kind == operand.REGISTER or not half or source.value == 0
            if is_plain and modifiers & ~_OP_SEL == _OP_SEL_HI:
                self._put(self._result.register.key + index, word_of(source, half))

    def _short_source(self, index: int, is_high: bool, is_signed: bool) -> Formula:
        """Half of a source, extended to a word."""
        source = self._sources[index]
        word = word_of(source)
        if source.register.count == 1 and source.register.is_vector:
            word, is_high = _whole_register(source.register), is_high or source.register.first & 1 == 1
        elif source.kind == operand.IMMEDIATE:
            # The manuals and LLVM differ on inline reals, and on the high half of a negative number.
            value = signed(source.value, 32)
            may_be_negative = -0x8000 <= value < 0 or 0x8000 <= value <= 0xFFFF
            if (is_high and may_be_negative) or inline_real(value, "i32", self._target):
                return NOT_FOLLOWED
        return bit_field(word, 16 * is_high, 16, is_signed)

    def _sdwa_source(self, index: int, rows: OpcodeRows) -> Formula:
        source, modifiers = self._sources[index], self._modifiers[index]
        part = self._instruction.operand(f"src{index}_sel").value
        if modifiers & ~_SEXT:
            return NOT_FOLLOWED
        if part >= len(_PARTS):
            return self._short_source(index, False, rows.is_signed) if rows.shape else word_of(source)
        if source.kind == operand.IMMEDIATE and not 0 <= source.value <= 64:
            return NOT_FOLLOWED
        first, width = _PARTS[part]
        if rows.shape and width == 16:
            return bit_field(word_of(source), first, width, rows.is_signed)
        word = bit_field(word_of(source), first, width, modifiers != 0)
        return bit_field(word, 0, 16, False) if rows.shape and modifiers and not rows.is_signed else word

    def _high_word(self, source: Operand, rows: OpcodeRows) -> Formula:
        """An unsigned operation extends a 32-bit literal with zeros."""
        is_padded = source.kind == operand.IMMEDIATE and 0 <= source.value <= WORD and not rows.is_signed
        return _ZERO if is_padded else word_of(source, 1)

    def _source(self, index: int, rows: OpcodeRows, half: int) -> Formula:
        """`half` is that of a 64-bit or a packed result."""
        source, modifiers = self._sources[index], self._modifiers[index]
        if source.kind == operand.MISSING:
            return NOT_FOLLOWED
        if self._instruction.kind & kinds.SDWA:
            return self._sdwa_source(index, rows)
        if modifiers & ~(_OP_SEL | _OP_SEL_HI):
            return NOT_FOLLOWED
        if rows.shape == PACKED:
            return self._short_source(index, modifiers & _OP_SEL << half != 0, rows.is_signed)
        if rows.shape == SHORT or (rows.shape == WIDENING and index < 2) or source.register.count == 1:
            return self._short_source(index, modifiers & _OP_SEL != 0, rows.is_signed)
        if modifiers:
            return NOT_FOLLOWED
        return self._high_word(source, rows) if half else word_of(source)

    def _formula(self, row: str, rows: OpcodeRows, half: int = 0) -> Formula:
        short = self._instruction.operand("simm16")
        names = {name: self._source(index, rows, half) for index, name in enumerate("abc")}
        names["d"] = word_of(self._result, half)
        names["e"] = Formula(arithmetic.REGISTER, _EXEC_KEY + half, [])
        if short.kind == operand.IMMEDIATE:
            names["k"], names["u"] = _constant(signed(short.value, 16)), _constant(short.value & 0xFFFF)
        else:
            names["k"] = names["u"] = NOT_FOLLOWED
        if not row.islower():
            names.update({name: self._source(index, rows, 1) for index, name in enumerate("ABC")})
            names["D"] = word_of(self._result, 1)
        if "mask" in row:
            mask = operand.use(VCC) if self._sources[2].kind == operand.MISSING else self._sources[2]
            low = word_of(mask)
            names["mask"] = Formula(
                arithmetic.LANE_BIT, 0, [low, low if self._target.wave32 else word_of(mask, 1)]
            )
        return parse(row, names)

    def _put(self, key: int, formula: Formula) -> None:
        if formula.is_known:
            self.results[key] = formula

    def _put_half(self, register: registers.Register, value: Formula, is_high: bool) -> None:
        old = self.results.get(register.key) or _whole_register(register)
        first = 16 if is_high or register.first & 1 else 0
        self._put(register.key, _with_field(old, value, first, 16))

    def _put_words(self, register: registers.Register, formulas: list[Formula]) -> None:
        for half, formula in enumerate(formulas):
            if register.count >= 2 * half + 2:
                self._put(register.key + half, formula)

    def _put_part(self, value: Formula, first: int, width: int) -> None:
        """The result of SDWA."""
        register = self._result.register
        unused = self._instruction.operand("dst_unused").value
        if unused == _UNUSED_SEXT:
            word = parse(f"a {first} <<", {"a": bit_field(value, 0, width, True)})
        else:
            old = _whole_register(register) if unused == _UNUSED_PRESERVE else _ZERO
            word = _with_field(old, value, first, width)
        self._put(register.key, word)

    def _add_result(self, row: str, rows: OpcodeRows) -> None:
        instruction, register = self._instruction, self._result.register
        value = self._formula(row, rows)
        part = instruction.operand("dst_sel").value if instruction.kind & kinds.SDWA else len(_PARTS)
        if part < len(_PARTS):
            self._put_part(value, _PARTS[part][0], _PARTS[part][1])
        elif rows.shape == PACKED:
            halves = {"a": value, "b": self._formula(row, rows, 1)}
            self._put(register.key, parse("a u16 b 16 << |", halves))
        elif rows.shape == SHORT:
            # Before gfx10, what has no op_sel clears the high half (LLVM's zeroesHigh16BitsOfDest).
            if self._target.generation >= 10 or "op_sel" in instruction.opcode.positions:
                self._put_half(register, value, self._modifiers[0] & _OP_SEL_HI != 0)
            elif instruction.operand("dst_unused").value != _UNUSED_SEXT:
                self._put(register.key, bit_field(value, 0, 16, False))
        elif rows.shape == WHOLE or not self._modifiers[0] & _OP_SEL_HI:
            words = [value]
            if rows.high or rows.words > 1:
                words.append(self._formula(rows.high, rows) if rows.high else self._formula(row, rows, 1))
            self._put_words(register, words)
            if rows.scc_is_any:
                self._put(SCC_KEY, any_bit(words))

    def _add(self, rows: OpcodeRows) -> None:
        target = self._target
        if self._instruction.operand("omod").value:
            return
        if self._instruction.operand("clamp").value:
            if rows.clamped and target.generation >= 8:
                self._add_result(rows.clamped, rows)
            return
        if rows.scc:
            self._put(SCC_KEY, self._formula(rows.scc, rows))
        elif rows.newer_scc and (target.generation >= 12 or target.has("gfx940-insts")):
            self._put(SCC_KEY, self._formula(rows.newer_scc, rows))
        if rows.lane_test:
            self._add_lane_masks(self._formula(rows.lane_test, rows))
        if rows.new_exec:
            words = [self._formula(rows.new_exec, rows, half) for half in range(rows.words)]
            self._put_words(self._result.register, mask_words(EXEC, False) if rows.saves_exec else words)
            self._put_words(EXEC, words)
            self._put(SCC_KEY, any_bit(words))
        elif rows.is_truth_table:
            self._add_result(truth_table(self._instruction.operand("bitop3").value & 0xFF), rows)
        elif rows.result:
            self._add_result(rows.result, rows)

    def _add_lane_masks(self, test: Formula) -> None:
        masks = [each.register for each in self._instruction.operands if each.is_def]
        for half in range(2 - self._target.wave32):
            for mask in masks:
                if mask.is_vector or mask.units & registers.NULL.units:
                    continue
                # Idle lanes may be left in another mask where EXEC is not known, but never in EXEC.
                combine = "&" if mask.units & EXEC_LO.units else "active"
                names = {"a": test, "e": Formula(arithmetic.REGISTER, _EXEC_KEY + half, [])}
                self._put(mask.key + half, parse(f"a {half} ballot e {combine}", names))


class SemanticsCache:
    """Get it with `context.get_for(SemanticsCache, target)`."""

    def __init__(self, target: Target) -> None:
        self._target = target
        self._known: dict[Instruction, Semantics] = {}

    def of(self, instruction: Instruction) -> Semantics:
        semantics = self._known.get(instruction)
        if semantics is None:
            semantics = self._known[instruction] = Semantics(instruction, self._target)
        return semantics


def written_by(instruction: Instruction) -> int:
    """The units that it may change, those that it does not name included."""
    if instruction.kind & kinds.CALL:
        return registers.PHYSICAL_UNITS
    if instruction.kind & kinds.SOP1 and instruction.opcode.name.startswith(("S_MOVRELD", "S_MOVRELSD")):
        return registers.SGPR_UNITS
    return instruction.writes


def branch_condition(instruction: Instruction, wave32: bool) -> Formula:
    """What is 1 if a conditional branch is taken, and else 0."""
    test = instruction.opcode.name.removeprefix("S_CBRANCH_")
    if test in ("SCC0", "SCC1"):
        return parse("scc !" if test == "SCC0" else "scc", {})
    if test not in ("VCCZ", "VCCNZ", "EXECZ", "EXECNZ"):
        return NOT_FOLLOWED
    lanes = mask_words(EXEC, wave32)
    condition = any_bit(lanes)
    if test.startswith("VCC"):
        # Compilers test a uniform flag by masking it with EXEC, and count on some lane being on.
        mask = mask_words(VCC, wave32)
        names = {"a": mask[0], "A": mask[-1], "e": lanes[0], "E": lanes[-1]}
        condition = parse("a A | e E | any_lane", names)
    return condition if test.endswith("NZ") else parse("a !", {"a": condition})
