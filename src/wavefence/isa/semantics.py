"""The one table of what integer instructions compute. Every value analysis evaluates these rows.

Source: the instruction descriptions in AMD's ISA manuals. A row is in postfix: `a`, `b` and `c`
are the sources, `d` is the old result, and capitals are their high words. `k` and `u` are the 16-bit
constant with and without its sign, `e` is EXEC, and `mask` is the lane's bit of VCC or the like.
`values.formulas.parse` lists the operators; a shift uses five bits of its count. A key is an opcode's
name, or that without its `S_` or `V_`, or without its type as well; the longest that is there applies.

A 16-bit operation uses the 32-bit row, on sources that are extended as its type says.
"""

import re
from typing import Final

_Pair = tuple[str, str]  # the rows of a low word and of a high word


def _min(x: str, y: str, below: str) -> str:
    return f"{x} {y} {below} {x} {y} ?"


def _max(x: str, y: str, below: str) -> str:
    return f"{x} {y} {below} {y} {x} ?"


def _carry(x: str, y: str) -> str:
    return f"{y} ~ {x} <"


def _carry_with(bit: str) -> str:
    return f"{_carry('a', 'b')} a b + -1 == {bit} & |"


def _borrow_with(x: str, y: str, bit: str) -> str:
    return f"{x} {y} < {x} {y} == {bit} & |"


def _sum_overflows(x: str, y: str) -> str:
    return f"{x} {y} + {x} ^ {x} {y} + {y} ^ & 31 >>"


def _signed_high(x: str, y: str) -> str:
    return f"{x} {y} *hi {x} 31 >>s {y} & - {y} 31 >>s {x} & -"


def _low_bits(count: str) -> str:
    return f"1 {count} << 1 -"


def _extended(x: str, width: str) -> str:
    """From 1 to 32 bits, with their sign."""
    return f"{x} 0 {width} - << 0 {width} - >>s"


def _lowest_one(x: str, otherwise: str = "-1", first: int = 0) -> str:
    return f"{x} {x} 1 - {x} ~ & 32 count {first} + {otherwise} ?"


def _funnel(low: str, high: str, count: str) -> str:
    return f"{low} {count} >> {count} 31 & {high} 0 {count} - << 0 ? |"


def _left64(low: str, high: str, count: str) -> _Pair:
    upper = f"{high} {count} << {count} 31 & {low} 0 {count} - >> 0 ? |"
    return f"{count} 32 & 0 {low} {count} << ?", f"{count} 32 & {low} {count} << {upper} ?"


def _right64(low: str, high: str, count: str, shift: str) -> _Pair:
    fill = "0" if shift == ">>" else f"{high} 31 >>s"
    upper = f"{high} {count} {shift}"
    return f"{count} 32 & {upper} {_funnel(low, high, count)} ?", f"{count} 32 & {fill} {upper} ?"


def _sum64(x: _Pair, y: _Pair) -> _Pair:
    return f"{x[0]} {y[0]} +", f"{x[1]} {y[1]} + {_carry(x[0], y[0])} +"


def _below64(x: str, y: str, below: str) -> str:
    return f"{x.upper()} {y.upper()} {below} A B == {x} {y} < & |"


def _field64(is_signed: bool) -> _Pair:
    low, high = _right64("a", "A", "b", ">>s" if is_signed else ">>")
    if not is_signed:
        mask = _low_bits(_WIDTH)
        return f"{low} {_WIDTH} 96 & -1 {mask} ? &", f"{high} {_WIDTH} 64 & -1 {_WIDTH} 32 & {mask} 0 ? ? &"
    low = f"{_WIDTH} 96 & {low} {_WIDTH} {_extended(low, _WIDTH)} 0 ? ?"
    return low, f"{_WIDTH} 33 < {low} 31 >>s {_WIDTH} 64 & {high} {_extended(high, _WIDTH)} ? ?"


def _permuted_byte(position: int) -> str:
    """Selectors 0 to 7 take a byte, 8 to 11 spread a sign, 12 gives zeros, and the rest give ones."""
    selector = f"c {position} >> 255 &"
    byte = f"{selector} 4 & a b ? {selector} 3 << >>"
    sign = f"{selector} 2 & a b ? {selector} 1 & 0 16 ? << 31 >>s"
    return f"{selector} 8 < {byte} {selector} 12 < {sign} {selector} 12 == 0 -1 ? ? ? 255 & {position} <<"


def _orderings(number_type: str, below: str) -> dict[str, str]:
    least, most, total = _min("a", "b", below), _max("a", "b", below), _CLAMPED["ADD_" + number_type]
    rows = {
        "MIN": least, "MAX": most, "MIN3": _min(least, "c", below), "MAX3": _max(most, "c", below),
        "MINMAX": _max(least, "c", below), "MAXMIN": _min(most, "c", below),
        "MED3": _max(least, _min(most, "c", below), below),
        "ADD_MIN": _min(total, "c", below), "ADD_MAX": _max(total, "c", below),
    }  # fmt: skip
    return {f"{stem}_{number_type}": row for stem, row in rows.items()}


_WIDTH: Final = "b 16 >> 127 &"  # of a scalar bit field
_DIFFERENCE_OVERFLOWS: Final = "a b ^ a b - a ^ & 31 >>"
_SIGNED_LIMIT: Final = "a 31 >>s 0x7fffffff ^"
# With the `clamp` modifier.
_CLAMPED: Final = {
    "ADD_U32": f"{_carry('a', 'b')} -1 a b + ?", "SUB_U32": "a b < 0 a b - ?",
    "SUBREV_U32": "b a < 0 b a - ?",
    "ADD_I32": f"{_sum_overflows('a', 'b')} {_SIGNED_LIMIT} a b + ?",
    "SUB_I32": f"{_DIFFERENCE_OVERFLOWS} {_SIGNED_LIMIT} a b - ?",
    "ADD_U16": _min("a b +", "0xffff", "<"), "SUB_U16": "a b < 0 a b - ?", "SUBREV_U16": "b a < 0 b a - ?",
    "ADD_I16": _max(_min("a b +", "0x7fff", "<s"), "-0x8000", "<s"),
    "SUB_I16": _max(_min("a b -", "0x7fff", "<s"), "-0x8000", "<s"),
}  # fmt: skip
_RESULTS: Final = {
    "MOV": "a", "MOVK": "k", "NOT": "a ~", "ACCVGPR_READ": "a", "ACCVGPR_WRITE": "a", "ACCVGPR_MOV": "a",
    "CSELECT": "scc a b ?", "CMOV": "scc a d ?", "CMOVK": "scc k d ?", "CNDMASK": "mask b a ?",
    "AND": "a b &", "OR": "a b |", "XOR": "a b ^", "ANDN2": "a b ~ &", "ORN2": "a b ~ |",
    "NAND": "a b & ~", "NOR": "a b | ~", "XNOR": "a b ^ ~",
    "ADD": "a b +", "ADD_CO": "a b +", "ADDK": "d k +", "ADD3": "a b + c +",
    "SUB": "a b -", "SUB_CO": "a b -", "SUBREV": "b a -", "SUBREV_CO": "b a -",
    "S_ADDC_U32": "a b + scc +", "S_SUBB_U32": "a b - scc -",
    "V_ADDC_U32": "a b + mask +", "V_SUBB_U32": "a b - mask -", "V_SUBBREV_U32": "b a - mask -",
    "MUL": "a b *", "MUL_LO": "a b *", "MULK": "d k *", "MAD": "a b * c +",
    "MUL_HI_U32": "a b *hi", "MUL_HI_I32": _signed_high("a", "b"),
    "MUL_U32_U24": "a u24 b u24 *", "MUL_I32_I24": "a i24 b i24 *",
    "MUL_HI_U32_U24": "a u24 b u24 *hi", "MUL_HI_I32_I24": _signed_high("a i24", "b i24"),
    "MAD_U32_U24": "a u24 b u24 * c +", "MAD_I32_I24": "a i24 b i24 * c +",
    "LSHL": "a b <<", "LSHR": "a b >>", "ASHR": "a b >>s",
    "LSHLREV": "b a <<", "LSHRREV": "b a >>", "ASHRREV": "b a >>s",
    "LSHL1_ADD": "a 1 << b +", "LSHL2_ADD": "a 2 << b +", "LSHL3_ADD": "a 3 << b +",
    "LSHL4_ADD": "a 4 << b +", "LSHL_ADD": "a b << c +", "ADD_LSHL": "a b + c <<",
    "LSHL_OR": "a b << c |", "AND_OR": "a b & c |", "OR3": "a b | c |", "XOR3": "a b ^ c ^",
    "XAD": "a b ^ c +", "BFI": "a b & a ~ c & |", "BFM": "1 a << 1 - b <<",
    "S_BFE_U32": f"a b >> {_WIDTH} 96 & -1 {_low_bits(_WIDTH)} ? &", "V_BFE_U32": "a b >> 1 c << 1 - &",
    "S_BFE_I32": f"{_WIDTH} 96 & a b >>s {_WIDTH} {_extended('a b >>s', _WIDTH)} 0 ? ?",
    "V_BFE_I32": f"c 31 & {_extended('a b >>s', 'c')} 0 ?",
    **_orderings("U32", "<"), **_orderings("I32", "<s"),
    "BREV": "a 0 reverse", "BFREV": "a 0 reverse", "ABS": "a 0 <s 0 a - a ?",
    "ABSDIFF": "a b - 0 <s b a - a b - ?", "SAD_U32": "a b < b a - a b - ? c +",
    "ALIGNBIT": _funnel("b", "a", "c"), "ALIGNBYTE": _funnel("b", "a", "c 3 <<"),
    "PERM": " ".join([_permuted_byte(position) for position in (0, 8, 16, 24)]) + " | | |",
    "BITSET0": "d 1 a << ~ &", "BITSET1": "d 1 a << |",
    "S_SEXT_I32_I8": "a 24 << 24 >>s", "S_SEXT_I32_I16": "a i16",
    "S_PACK_LL_B32_B16": "a u16 b 16 << |", "S_PACK_LH_B32_B16": "a u16 b 0xffff0000 & |",
    "S_PACK_HL_B32_B16": "a 16 >> b 16 << |", "S_PACK_HH_B32_B16": "a 16 >> b 0xffff0000 & |",
    "BCNT1_I32_B32": "a 32 count", "BCNT1_I32_B64": "a 32 count A 32 count +",
    "BCNT0_I32_B32": "a ~ 32 count", "BCNT0_I32_B64": "a ~ 32 count A ~ 32 count +",
    "BCNT_U32_B32": "a 32 count b +",
    "FF1_I32_B32": _lowest_one("a"), "FF1_I32_B64": _lowest_one("a", _lowest_one("A", first=32)),
    "FF0_I32_B32": _lowest_one("a ~"), "FF0_I32_B64": _lowest_one("a ~", _lowest_one("A ~", first=32)),
    "FFBL_B32": _lowest_one("a"), "FFBH_U32": _lowest_one("a 0 reverse"),
    "FLBIT_I32_B32": _lowest_one("a 0 reverse"),
    "FLBIT_I32_B64": _lowest_one("A 0 reverse", _lowest_one("a 0 reverse", first=32)),
    "MBCNT_LO_U32": "a lane count b +", "MBCNT_HI_U32": "a lane 32 - count b +",
    "READFIRSTLANE": "a 0 read", "READLANE": "a b read",
}  # fmt: skip
_MAD_U64: Final = _sum64(("a b *", "a b *hi"), ("c", "C"))
_MAD_I64: Final = _sum64(("a b *", _signed_high("a", "b")), ("c", "C"))
_MASK64: Final = (f"a 32 & -1 {_low_bits('a')} ?", f"a 32 & {_low_bits('a')} 0 ?")
_PAIRS: Final[dict[str, _Pair]] = {
    "ADD_U64": _sum64(("a", "A"), ("b", "B")), "SUB_U64": ("a b -", "A B - a b < -"),
    "MUL_U64": ("a b *", "a b *hi a B * + A b * +"),
    "MAD_U64_U32": _MAD_U64, "MAD_NC_U64_U32": _MAD_U64, "MAD_I64_I32": _MAD_I64, "MAD_NC_I64_I32": _MAD_I64,
    # A count of more than 4 is taken as 0.
    "LSHL_ADD_U64": _sum64(_left64("a", "A", "b 7 & 5 < b 7 & 0 ?"), ("c", "C")),
    "LSHL_B64": _left64("a", "A", "b"), "LSHLREV_B64": _left64("b", "B", "a"),
    "LSHR_B64": _right64("a", "A", "b", ">>"), "LSHRREV_B64": _right64("b", "B", "a", ">>"),
    "ASHR_I64": _right64("a", "A", "b", ">>s"), "ASHRREV_I64": _right64("b", "B", "a", ">>s"),
    "BFM_B64": _left64(_MASK64[0], _MASK64[1], "b"), "BFE_U64": _field64(False), "BFE_I64": _field64(True),
    "BREV_B64": ("A 0 reverse", "a 0 reverse"),
    "BITSET0_B64": ("a 32 & d d 1 a << ~ & ?", "a 32 & D 1 a << ~ & D ?"),
    "BITSET1_B64": ("a 32 & d d 1 a << | ?", "a 32 & D 1 a << | D ?"),
    **{
        f"{stem}_{number_type}": (f"{_below64(x, y, below)} a b ?", f"{_below64(x, y, below)} A B ?")
        for stem, x, y in (("MIN", "a", "b"), ("MAX", "b", "a"))
        for number_type, below in (("U64", "<"), ("I64", "<s"))
    },
}  # fmt: skip
# Steps of 64-bit arithmetic that the analyses of code addresses follow.
_ADDRESS_LOW_WORDS: Final = ("S_ADD_U64", "S_SUB_U64", "S_LSHL_B64")
_ADDRESS_HIGH_WORDS: Final = ("S_ADDC_U32", "S_SUBB_U32", "S_SEXT_I32_I16")
# In the 64-bit form of these, the row gives each half.
_BY_HALVES: Final = frozenset(
    ["MOV", "NOT", "CSELECT", "CMOV", "AND", "OR", "XOR", "ANDN2", "ORN2", "NAND", "NOR", "XNOR"]
)
# The 16-bit operations that have no row of their own.
_AS_FOR_32_BITS: Final = frozenset([
    "MOV", "NOT", "AND", "OR", "XOR", "CNDMASK", "ADD", "SUB", "SUBREV", "MUL_LO", "MAD",
    "MIN", "MAX", "MIN3", "MAX3", "MED3",
])  # fmt: skip
_SHORT_RESULTS: Final = {"LSHLREV": "b a 15 & <<", "LSHRREV": "b a 15 & >>", "ASHRREV": "b a 15 & >>s"}
# Only `a` and `b` have 16 bits.
_WIDENING: Final = {
    "V_MAD_U32_U16": "a b * c +", "V_MAD_I32_I16": "a b * c +", "V_CVT_U32_U16": "a", "V_CVT_I32_I16": "a",
}  # fmt: skip
# These set SCC if their result is not 0.
_SCC_IS_ANY: Final = frozenset([
    "NOT", "AND", "OR", "XOR", "ANDN2", "ORN2", "NAND", "NOR", "XNOR", "LSHL", "LSHR", "ASHR", "BFE",
    "ABS", "ABSDIFF", "BCNT0_I32", "BCNT1_I32",
])  # fmt: skip
_SCC: Final = {
    "S_ADD_U32": _carry("a", "b"), "S_SUB_U32": "a b <",
    "S_ADDC_U32": _carry_with("scc"), "S_SUBB_U32": _borrow_with("a", "b", "scc"),
    "S_ADD_I32": _sum_overflows("a", "b"), "S_ADDK_I32": _sum_overflows("d", "k"),
    "S_SUB_I32": _DIFFERENCE_OVERFLOWS, "S_MIN_U32": "a b <", "S_MIN_I32": "a b <s",
    **{f"S_LSHL{n}_ADD_U32": f"a {32 - n} >> any {_carry(f'a {n} <<', 'b')} |" for n in (1, 2, 3, 4)},
    "S_BITCMP0_B32": "a 1 b << & 0 ==", "S_BITCMP1_B32": "a 1 b << & any",
    "S_BITCMP0_B64": "b 32 & A a ? 1 b << & 0 ==", "S_BITCMP1_B64": "b 32 & A a ? 1 b << & any",
}  # fmt: skip
# As the manuals of CDNA 3, RDNA 4 and later have it. Older ones give 0 for equal sources.
_NEWER_SCC: Final = {"S_MAX_U32": "a b < !", "S_MAX_I32": "a b <s !"}
_CARRIES: Final = {
    "V_ADD_CO_U32": _carry("a", "b"), "V_SUB_CO_U32": "a b <", "V_SUBREV_CO_U32": "b a <",
    "V_ADDC_U32": _carry_with("mask"), "V_SUBB_U32": _borrow_with("a", "b", "mask"),
    "V_SUBBREV_U32": _borrow_with("b", "a", "mask"),
}  # fmt: skip
_NEW_EXEC: Final = {
    "AND": "a e &", "OR": "a e |", "XOR": "a e ^", "ANDN1": "a ~ e &", "ANDN2": "a e ~ &",
    "ORN1": "a ~ e |", "ORN2": "a e ~ |", "NAND": "a e & ~", "NOR": "a e | ~", "XNOR": "a e ^ ~",
}  # fmt: skip
_NAME: Final = (
    r"[SV]_(\w+?)_([BUI](?:32|64|24|16|8))"
    r"(?:_nosdst|_opsel|_fake16|_t16|_pseudo|_sdwa|_e32|_e64|_term|_gfx\d+)*$"
)

# Which operands have 16 bits.
WHOLE: Final = 0  # none
SHORT: Final = 1  # all
WIDENING: Final = 2  # the first two sources
PACKED: Final = 3  # all, and the row gives each half of the result


class OpcodeRows:
    """The rows of one opcode. Each is empty where the table does not say."""

    def __init__(self, name: str) -> None:
        self.result = ""
        self.words = 1  # how many words of the result that row gives, each from the same word of the sources
        self.high = ""  # the result's high word, if it has a row of its own
        self.clamped = ""  # the result under the `clamp` modifier
        self.shape = WHOLE
        self.is_signed = False
        self.scc = ""
        self.newer_scc = ""  # in place of `scc`, on gfx940 and from gfx12 on
        self.scc_is_any = False  # SCC says whether the result is not 0
        self.lane_test = ""  # each lane's bit of a comparison or a carry
        self.new_exec = ""  # of s_*_saveexec and s_*_wrexec
        self.saves_exec = False  # their result is the old EXEC, and not the new
        self.is_truth_table = False  # the row depends on an operand: see `truth_table`
        found = re.match(_NAME, name)
        if found is not None:
            self._look_up(name[0], found.group(1), found.group(2))
        # `result`, if the analyses of code addresses use it.
        self.address_result = self.result if not self.high or name in _ADDRESS_LOW_WORDS else ""
        self.is_high_word = name in _ADDRESS_HIGH_WORDS

    def _look_up(self, unit: str, stem: str, number_type: str) -> None:
        name = f"{unit}_{stem}_{number_type}"
        words = 2 if number_type.endswith("64") else 1
        self.is_signed = number_type[0] == "I"
        self.shape = SHORT if unit == "V" and number_type.endswith("16") else WHOLE
        self.scc, self.newer_scc = _SCC.get(name, ""), _NEWER_SCC.get(name, "")
        if stem.startswith("CMP"):
            if unit == "S":
                self.scc = _comparison(stem, number_type)
            else:
                self.lane_test = _comparison(stem, number_type)
        elif stem.endswith(("_SAVEEXEC", "_WREXEC")):
            self.new_exec, self.words = _NEW_EXEC.get(stem.partition("_")[0], ""), words
            self.saves_exec = stem.endswith("_SAVEEXEC")
        elif stem == "BITOP3":
            self.is_truth_table = True
        elif name in _WIDENING:
            self.result, self.shape = _WIDENING[name], WIDENING
        elif self.shape == SHORT:
            self._look_up_short(stem, number_type)
        elif name[2:] in _PAIRS:
            self.result, self.high = _PAIRS[name[2:]]
        else:
            self.result = _RESULTS.get(name) or _RESULTS.get(name[2:], "")
            if not self.result and (number_type.endswith("32") or (words == 2 and stem in _BY_HALVES)):
                self.result, self.words = _RESULTS.get(stem, ""), words
            self.lane_test = _CARRIES.get(name, "")
            self.clamped = _CLAMPED.get(f"{stem.removesuffix('_CO')}_{number_type}", "")
        self.scc_is_any = self.result != "" and unit == "S" and stem in _SCC_IS_ANY

    def _look_up_short(self, stem: str, number_type: str) -> None:
        if stem.startswith("PK_"):
            self.shape = PACKED
        stem = stem.removeprefix("PK_").removesuffix("_NC")
        if stem in _AS_FOR_32_BITS:
            self.result = _RESULTS.get(f"{stem}_{number_type[0]}32") or _RESULTS[stem]
        else:
            self.result = _SHORT_RESULTS.get(stem, "")
        self.clamped = _CLAMPED.get(f"{stem}_{number_type}", "")


def _comparison(stem: str, number_type: str) -> str:
    family, _, relation = stem.partition("_")
    is_signed = number_type[0] == "I"
    below = "<s" if is_signed else "<"
    x, y = ("d", "k" if is_signed else "u") if family == "CMPK" else ("a", "b")
    equal, less, greater = f"{x} {y} ==", f"{x} {y} {below}", f"{y} {x} {below}"
    if number_type.endswith("64"):
        equal, less, greater = "a b ^ A B ^ | 0 ==", _below64("a", "b", below), _below64("b", "a", below)
    rows = {
        "EQ": equal, "LG": f"{equal} !", "NE": f"{equal} !", "F": "0", "T": "1",
        "LT": less, "GT": greater, "GE": f"{less} !", "LE": f"{greater} !",
    }  # fmt: skip
    return rows.get(relation, "")


# The truth table of each source of V_BITOP3, and how far apart its two cases lie in any table.
_INPUTS: Final = (("a", 0xF0, 4), ("b", 0xCC, 2), ("c", 0xAA, 1))
_by_truth_table: Final = {
    0: "0", 0xFF: "-1", 0xF0: "a", 0xCC: "b", 0xAA: "c", 0x0F: "a ~", 0x33: "b ~", 0x55: "c ~",
}  # fmt: skip


def _expansion(name: str, if_set: int, if_clear: int) -> str:
    one, zero = truth_table(if_set), truth_table(if_clear)
    if if_set ^ if_clear == 0xFF:
        return f"{name} {zero} ^"
    if if_clear == 0 or if_set == 0:
        return f"{name} {one} &" if if_set else f"{name} ~ {zero} &"
    if if_set == 0xFF or if_clear == 0xFF:
        return f"{name} {zero} |" if if_set == 0xFF else f"{name} ~ {one} |"
    return f"{name} {one} & {name} ~ {zero} & |"


def truth_table(bits: int) -> str:
    """The row for V_BITOP3: the shortest of its Shannon expansions, which symbolic values survive best."""
    row = _by_truth_table.get(bits)
    if row is None:
        rows: list[str] = []
        for name, table, distance in _INPUTS:
            if_set, if_clear = (bits & table) >> distance, bits & ~table
            if if_set != if_clear:
                rows.append(_expansion(name, if_set | if_set << distance, if_clear | if_clear << distance))
        row = _by_truth_table[bits] = min(rows, key=len)
    return row


_by_name: Final[dict[str, OpcodeRows]] = {}


def rows_of(name: str) -> OpcodeRows:
    return _by_name.get(name) or _by_name.setdefault(name, OpcodeRows(name))
