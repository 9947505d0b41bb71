"""Applies the rows of `isa.semantics` to instructions, which gives formulas over their registers."""

from typing import Final

from wavefence.ir import operand
from wavefence.ir.instruction import Instruction
from wavefence.ir.operand import Operand
from wavefence.isa import arithmetic, kinds, registers
from wavefence.isa.arithmetic import NOT_FOLLOWED, WORD, Formula
from wavefence.isa.constants import signed
from wavefence.isa.registers import EXEC, EXEC_LO, SCC, VCC
from wavefence.isa.semantics import rows_of, truth_table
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
}  # fmt: skip
_MODIFIERS: Final = ("clamp", "src0_modifiers", "src1_modifiers", "src2_modifiers")
SCC_KEY: Final = SCC.first >> 1
_EXEC_KEY: Final = EXEC.first >> 1
# In `operand_formula`, the keys 0 to 4 stand for a row's `a`, `b`, `d`, `k` and `u`.
SIGNED_CONSTANT: Final = 3
UNSIGNED_CONSTANT: Final = 4


def word_of(source: Operand, half: int = 0) -> Formula:
    """One 32-bit word of an operand."""
    register = source.register
    if source.kind == operand.IMMEDIATE:
        is_plain = half == 0 or -16 <= source.value < arithmetic.SIGN  # literals extend in several ways
        return (
            Formula(arithmetic.CONSTANT, source.value >> 32 * half & WORD, []) if is_plain else NOT_FOLLOWED
        )
    if register.units & registers.NULL.units:
        return Formula(arithmetic.CONSTANT, 0, [])
    if register.count < 2 * half + 2 or register.name.startswith("src_"):
        return NOT_FOLLOWED
    return Formula(arithmetic.REGISTER, (register.first >> 1) + half, [])


def parse(row: str, names: dict[str, Formula]) -> Formula:
    """A row in postfix, with a formula for each of its names."""
    stack: list[Formula] = []
    for word in row.split():
        for token in _SHORTHANDS.get(word, word).split():
            operation = _OPERATORS.get(token)
            if operation is not None:
                count = 3 if operation == arithmetic.SELECT else 2
                stack[-count:] = [Formula(operation, 0, stack[-count:])]
            elif token == "lane":
                stack.append(Formula(arithmetic.LANE, 0, []))
            elif token == "scc":
                stack.append(Formula(arithmetic.REGISTER, SCC_KEY, []))
            else:
                stack.append(names.get(token) or Formula(arithmetic.CONSTANT, int(token, 0) & WORD, []))
    return stack[0]


_OPERAND_NAMES: Final = {
    **dict.fromkeys("ceAB", NOT_FOLLOWED),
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
    return [Formula(arithmetic.REGISTER, (register.first >> 1) + half, []) for half in range(2 - wave32)]


class Semantics:
    """`results` has a formula, by register key, for each written word that the table describes."""

    def __init__(self, instruction: Instruction, wave32: bool) -> None:
        self.results: dict[int, Formula] = {}
        self._instruction = instruction
        self._wave32 = wave32
        self._sources = [instruction.operand(name) for name in ("src0", "src1", "src2")]
        self._result = instruction.operands[0] if instruction.operands else operand.ABSENT
        if instruction.kind & kinds.VOPD:
            self._add_dual("X")
            self._add_dual("Y")
        elif instruction.kind & (kinds.SALU | kinds.VALU) and self._is_plain():
            self._add(instruction.opcode.name)

    def _is_plain(self) -> bool:
        instruction = self._instruction
        if instruction.kind & (kinds.DPP | kinds.SDWA | kinds.VMEM):
            return False
        if any(each.kind == operand.INDEXED for each in instruction.operands):
            return False
        return not any(instruction.operand(name).value for name in _MODIFIERS)

    def _add_dual(self, side: str) -> None:
        instruction = self._instruction
        names = ("src0", "vsrc1", "vsrc2")
        self._sources = [instruction.operand(name + side) for name in names]
        self._result = instruction.operand("vdst" + side)
        if not any(instruction.operand(f"{name}{side}_modifiers").value for name in names):
            self._add(instruction.opcode.traits.get(side.lower(), ""))

    def _formula(self, row: str, half: int = 0) -> Formula:
        short = self._instruction.operand("simm16")
        names = {name: word_of(source, half) for name, source in zip("abc", self._sources, strict=True)}
        names["d"] = word_of(self._result, half)
        names["e"] = Formula(arithmetic.REGISTER, _EXEC_KEY + half, [])
        if short.kind == operand.IMMEDIATE:
            names["k"] = word_of(operand.immediate(signed(short.value, 16)))
            names["u"] = word_of(operand.immediate(short.value & 0xFFFF))
        else:
            names["k"] = names["u"] = NOT_FOLLOWED
        if "B" in row:
            names["A"], names["B"] = word_of(self._sources[0], 1), word_of(self._sources[1], 1)
        if "mask" in row:
            words = mask_words(self._sources[2].register if self._sources[2].units else VCC, self._wave32)
            names["mask"] = Formula(arithmetic.LANE_BIT, 0, [words[0], words[-1]])
        return parse(row, names)

    def _put(self, key: int, formula: Formula) -> None:
        if formula.is_known:
            self.results[key] = formula

    def _assign(self, row: str, result: Operand, words: int) -> list[Formula]:
        formulas = [self._formula(row, half) for half in range(words)]
        for half, formula in enumerate(formulas):
            if result.register.count >= 2 * half + 2:
                self._put((result.register.first >> 1) + half, formula)
        return formulas

    def _add(self, name: str) -> None:
        rows = rows_of(name)
        if rows.scc:
            self._put(SCC_KEY, self._formula(rows.scc))
        if rows.lane_test:
            self._add_lane_masks(rows.lane_test)
        elif rows.new_exec:
            self._assign("e", self._result, rows.words)
            self._put(SCC_KEY, any_bit(self._assign(rows.new_exec, operand.use(EXEC), rows.words)))
        elif rows.is_truth_table:
            self._assign(truth_table(self._instruction.operand("bitop3").value), self._result, 1)
        elif rows.result:
            formulas = self._assign(rows.result, self._result, rows.words)
            if rows.scc_is_any:
                self._put(SCC_KEY, any_bit(formulas))

    def _add_lane_masks(self, row: str) -> None:
        masks = [each.register for each in self._instruction.operands if each.is_def]
        for half in range(2 - self._wave32):
            for mask in masks:
                # Idle lanes may be left in another mask where EXEC is not known, but never in EXEC.
                combine = "&" if mask.units & EXEC_LO.units else "active"
                names = {"a": self._formula(row), "e": Formula(arithmetic.REGISTER, _EXEC_KEY + half, [])}
                self._put((mask.first >> 1) + half, parse(f"a {half} ballot e {combine}", names))


class SemanticsCache:
    """Get it with `context.get_for(SemanticsCache, target)`."""

    def __init__(self, target: Target) -> None:
        self._wave32 = target.wave32
        self._known: dict[Instruction, Semantics] = {}

    def of(self, instruction: Instruction) -> Semantics:
        semantics = self._known.get(instruction)
        if semantics is None:
            semantics = self._known[instruction] = Semantics(instruction, self._wave32)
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
