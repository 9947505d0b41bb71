"""The one table of what integer instructions compute. Every value analysis evaluates these rows.

Source: the instruction descriptions in AMD's ISA manuals. A row is in postfix: `a`, `b` and `c`
are the sources, `d` is the old result, `k` and `u` are the 16-bit constant with and without its
sign, and `e` is EXEC. `values.formulas.parse` lists the operators. A key is an opcode's name, or that
without its `S_` or `V_`, or without its type as well; the longest that is there applies.
"""

import re
from typing import Final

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
# Steps of 64-bit address arithmetic. Only the analyses of code addresses use them.
_ADDRESS_LOW_WORDS: Final = {"S_ADD_U64": "a b +", "S_SUB_U64": "a b -"}
_ADDRESS_HIGH_WORDS: Final = {
    "S_ADDC_U32": "a b + scc +", "S_SUBB_U32": "a b - scc -", "S_SEXT_I32_I16": "a 16 << 16 >>s",
}  # fmt: skip
# In the 64-bit form of these, the row gives each half.
_BY_HALVES: Final = frozenset(
    ["MOV", "NOT", "CSELECT", "CMOV", "AND", "OR", "XOR", "ANDN2", "ORN2", "NAND", "NOR", "XNOR"]
)
# These set SCC if their result is not 0.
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
_NAME: Final = r"[SV]_(\w+?)_([BUI](?:32|64|24))(?:_nosdst|_opsel|_fake16|_e32|_e64|_term|_gfx\d+)*$"


class OpcodeRows:
    """The rows of one opcode. Each is empty where the table does not say."""

    def __init__(self, name: str) -> None:
        self.result = ""
        self.words = 1  # how many words of the result, from the low one up, the row gives
        self.scc = ""
        self.scc_is_any = False  # SCC says whether the result is not 0
        self.lane_test = ""  # of a vector compare: each lane's bit
        self.new_exec = ""  # of s_*_saveexec, whose result is the old EXEC
        self.is_truth_table = False  # the row depends on an operand: see `truth_table`
        # `result`, or else a row that only the analyses of code addresses use.
        self.address_result = _ADDRESS_LOW_WORDS.get(name) or _ADDRESS_HIGH_WORDS.get(name, "")
        self.is_high_word = name in _ADDRESS_HIGH_WORDS
        found = re.match(_NAME, name)
        if found is not None:
            self._look_up(name[0], found.group(1), found.group(2))
        self.address_result = self.result or self.address_result

    def _look_up(self, unit: str, stem: str, number_type: str) -> None:
        name = f"{unit}_{stem}_{number_type}"
        words = 2 if number_type.endswith("64") else 1
        self.scc = _SCC.get(name, "")
        if stem.startswith("CMP"):
            if unit == "S":
                self.scc = _comparison(stem, number_type) or self.scc
            else:
                self.lane_test = _comparison(stem, number_type)
        elif stem.endswith("_SAVEEXEC"):
            self.new_exec, self.words = _NEW_EXEC.get(stem.removesuffix("_SAVEEXEC"), ""), words
        elif name in _LOW_WORDS:
            self.result = _LOW_WORDS[name]
        elif name == "V_BITOP3_B32":
            self.is_truth_table = True
        elif words == 1 or stem in _BY_HALVES:
            for_any_type = "" if number_type.endswith("24") else _RESULTS.get(stem, "")
            self.result, self.words = _RESULTS.get(name) or _RESULTS.get(name[2:]) or for_any_type, words
            self.scc_is_any = self.result != "" and unit == "S" and stem in _SCC_IS_ANY


def _comparison(stem: str, number_type: str) -> str:
    family, _, relation = stem.partition("_")
    row = "" if number_type.endswith("64") else _COMPARISONS.get(relation, "")
    if number_type == "I32":
        row = row.replace("<", "<s")
    if family == "CMPK":
        row = row.replace("a", "d").replace("b", "k" if number_type == "I32" else "u")
    return row


def truth_table(bits: int) -> str:
    """The row for V_BITOP3: an OR of the combinations of a, b and c that give 1."""
    row = "0"
    for case in range(8):
        if bits >> case & 1:
            a, b, c = ["" if case >> shift & 1 else "~" for shift in (2, 1, 0)]
            row += f" a {a} b {b} & c {c} & |"
    return row


_by_name: Final[dict[str, OpcodeRows]] = {}


def rows_of(name: str) -> OpcodeRows:
    return _by_name.get(name) or _by_name.setdefault(name, OpcodeRows(name))
