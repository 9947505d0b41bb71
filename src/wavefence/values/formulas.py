"""What the integer instructions that feed branches and addresses compute.

Source: the instruction descriptions in AMD's ISA manuals. A row is in postfix: `a`, `b` and `c`
are the sources, `d` is the old result, `k` and `u` are the 16-bit constant with and without its
sign, and `e` is EXEC. A row for 64 bits is applied to each half.
"""

import re
from typing import Final

from wavefence.ir import operand
from wavefence.ir.instruction import Instruction
from wavefence.ir.memo import memo
from wavefence.ir.operand import Operand
from wavefence.isa import arithmetic, kinds, registers
from wavefence.isa.arithmetic import NOT_FOLLOWED, WORD, Formula
from wavefence.isa.constants import signed
from wavefence.isa.registers import EXEC, EXEC_LO, SCC, VCC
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
_RESULTS: Final = {
    "MOV": "a", "MOVK": "k", "NOT": "a ~", "ACCVGPR_READ": "a", "ACCVGPR_WRITE": "a",
    "CSELECT": "scc a b ?", "CMOV": "scc a d ?", "CMOVK": "scc k d ?", "CNDMASK": "mask b a ?",
    "AND": "a b &", "OR": "a b |", "XOR": "a b ^", "ANDN2": "a b ~ &", "ORN2": "a b ~ |",
    "NAND": "a b & ~", "NOR": "a b | ~", "XNOR": "a b ^ ~",
    "ADD": "a b +", "ADD_CO": "a b +", "ADDK": "d k +", "ADD3": "a b + c +",
    "SUB": "a b -", "SUB_CO": "a b -", "SUBREV": "b a -", "SUBREV_CO": "b a -",
    "MUL": "a b *", "MUL_LO": "a b *", "MULK": "d k *", "MUL_HI_U32": "a b *hi", "MAD_U32": "a b * c +",
    "MUL_U32_U24": "a u24 b u24 *", "MUL_I32_I24": "a i24 b i24 *",
    "MAD_U32_U24": "a u24 b u24 * c +", "MAD_I32_I24": "a i24 b i24 * c +",
    "LSHL": "a b <<", "LSHR": "a b >>", "ASHR": "a b >>s",
    "LSHLREV": "b a <<", "LSHRREV": "b a >>", "ASHRREV": "b a >>s",
    "LSHL1_ADD": "a 1 << b +", "LSHL2_ADD": "a 2 << b +", "LSHL3_ADD": "a 3 << b +",
    "LSHL4_ADD": "a 4 << b +", "LSHL_ADD": "a b << c +", "ADD_LSHL": "a b + c <<",
    "LSHL_OR": "a b << c |", "AND_OR": "a b & c |", "OR3": "a b | c |", "XOR3": "a b ^ c ^",
    "XAD": "a b ^ c +", "BFI": "a b & a ~ c & |", "BFM": "1 a << 1 - b <<",
    "S_BFE_U32": "a b >> b 16 >> 96 & -1 1 b 16 >> << 1 - ? &", "V_BFE_U32": "a b >> 1 c << 1 - &",
    "S_BFE_I32": "a b >>s 0 b 16 >> - << 0 b 16 >> - >>s", "V_BFE_I32": "c a b >>s 0 c - << 0 c - >>s 0 ?",
    "MIN_U32": "a b < a b ?", "MAX_U32": "a b < b a ?", "MIN_I32": "a b <s a b ?", "MAX_I32": "a b <s b a ?",
    "BREV": "a 0 reverse", "BFREV": "a 0 reverse", "ABS": "a 0 <s 0 a - a ?",
    "ALIGNBIT": "b c >> a 1 << c ~ << |",
    "BITSET0": "d 1 a << ~ &", "BITSET1": "d 1 a << |",
    "MBCNT_LO_U32": "a lane count b +", "MBCNT_HI_U32": "a lane 32 - count b +",
    "READFIRSTLANE": "a 0 read", "READLANE": "a b read",
}  # fmt: skip
# Of these, only the low word of the result is followed. `A` and `B` are the high words of sources.
_LOW_WORDS: Final = {
    "V_MAD_U64_U32": "a b * c +", "V_MAD_I64_I32": "a b * c +", "V_LSHL_ADD_U64": "a b << c +",
    "V_LSHRREV_B64": "a 32 & B a >> b a >> B 1 << a ~ << | ?", "S_LSHL_B64": "b 32 & 0 a b << ?",
}  # fmt: skip
_BY_HALVES: Final = frozenset(
    ["MOV", "NOT", "CSELECT", "CMOV", "AND", "OR", "XOR", "ANDN2", "ORN2", "NAND", "NOR", "XNOR"]
)
_SCC_IS_ANY: Final = frozenset(
    ["NOT", "AND", "OR", "XOR", "ANDN2", "ORN2", "NAND", "NOR", "XNOR", "LSHL", "LSHR", "ASHR", "BFE"]
)
_SCC: Final = {
    "S_ADD_U32": "b ~ a <", "S_SUB_U32": "a b <", "S_MIN_U32": "a b <", "S_MIN_I32": "a b <s",
    "S_BITCMP0_B32": "a 1 b << & 0 ==", "S_BITCMP1_B32": "a 1 b << & any",
    "S_CMP_EQ_U64": "a b ^ A B ^ | 0 ==", "S_CMP_LG_U64": "a b ^ A B ^ | any",
}  # fmt: skip
_COMPARISONS: Final = {
    "EQ": "a b ==", "LG": "a b == !", "NE": "a b == !",
    "LT": "a b <", "GT": "b a <", "GE": "a b < !", "LE": "b a < !",
}  # fmt: skip
_NEW_EXEC: Final = {
    "AND": "a e &", "OR": "a e |", "XOR": "a e ^", "ANDN1": "a ~ e &", "ANDN2": "a e ~ &",
    "ORN1": "a ~ e |", "ORN2": "a e ~ |",
}  # fmt: skip
_MODIFIERS: Final = ("clamp", "src0_modifiers", "src1_modifiers", "src2_modifiers")
_SCC_KEY: Final = SCC.first >> 1
_EXEC_KEY: Final = EXEC.first >> 1
_EVERYTHING: Final = registers.PHYSICAL_UNITS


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
                stack.append(Formula(arithmetic.REGISTER, _SCC_KEY, []))
            else:
                stack.append(names.get(token) or Formula(arithmetic.CONSTANT, int(token, 0) & WORD, []))
    return stack[0]


def any_bit(words: list[Formula]) -> Formula:
    return parse("a b | any", {"a": words[0], "b": words[-1]})


def mask_words(register: registers.Register, wave32: bool) -> list[Formula]:
    """The halves of a lane mask that count."""
    return [Formula(arithmetic.REGISTER, (register.first >> 1) + half, []) for half in range(2 - wave32)]


def _truth_table(bits: int) -> str:
    """The row for V_BITOP3: an OR of the combinations of a, b and c that give 1."""
    row = "0"
    for case in range(8):
        if bits >> case & 1:
            a, b, c = ["" if case >> shift & 1 else "~" for shift in (2, 1, 0)]
            row += f" a {a} b {b} & c {c} & |"
    return row


class Semantics:
    """The registers that an instruction writes, with a formula for those that are followed."""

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
        found = re.match(
            r"[SV]_(\w+?)_([BUI](?:32|64|24))(?:_nosdst|_opsel|_fake16|_e32|_e64|_term|_gfx\d+)*$", name
        )
        if found is None:
            return
        stem, number_type = found.group(1), found.group(2)
        full_name = f"{name[0]}_{stem}_{number_type}"
        words = 2 if number_type.endswith("64") else 1
        if full_name in _SCC:
            self._put(_SCC_KEY, self._formula(_SCC[full_name]))
        if stem.startswith("CMP"):
            self._add_comparison(stem, number_type)
        elif stem.endswith("_SAVEEXEC") and stem[:-9] in _NEW_EXEC:
            self._assign("e", self._result, words)
            self._put(_SCC_KEY, any_bit(self._assign(_NEW_EXEC[stem[:-9]], operand.use(EXEC), words)))
        elif full_name in _LOW_WORDS:
            self._assign(_LOW_WORDS[full_name], self._result, 1)
        elif full_name == "V_BITOP3_B32":
            self._assign(_truth_table(self._instruction.operand("bitop3").value), self._result, 1)
        elif words == 1 or stem in _BY_HALVES:
            row = _RESULTS.get(full_name) or _RESULTS.get(full_name[2:])
            row = row or (None if number_type.endswith("24") else _RESULTS.get(stem))
            formulas = self._assign(row, self._result, words) if row else []
            if formulas and name[0] == "S" and stem in _SCC_IS_ANY:
                self._put(_SCC_KEY, any_bit(formulas))

    def _add_comparison(self, stem: str, number_type: str) -> None:
        family, _, relation = stem.partition("_")
        row = _COMPARISONS.get(relation)
        if row is None or number_type.endswith("64"):
            return
        if number_type == "I32":
            row = row.replace("<", "<s")
        if family == "CMPK":
            row = row.replace("a", "d").replace("b", "k" if number_type == "I32" else "u")
        if self._instruction.kind & kinds.SALU:
            self._put(_SCC_KEY, self._formula(row))
            return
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


_meanings: Final = [memo(dict[Instruction, Semantics]()), memo(dict[Instruction, Semantics]())]


def meaning_of(instruction: Instruction, wave32: bool) -> Semantics:
    meanings = _meanings[wave32]
    meaning = meanings.get(instruction)
    if meaning is None:
        meaning = meanings[instruction] = Semantics(instruction, wave32)
    return meaning


def written_by(instruction: Instruction) -> int:
    """The units that it may change, those that it does not name included."""
    if instruction.kind & kinds.CALL:
        return _EVERYTHING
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
