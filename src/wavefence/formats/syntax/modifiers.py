"""What may follow an instruction's operands, such as `glc` or `offset:16`, and the slot that each fills.

Source: LLVM's "Syntax of AMDGPU Instruction Modifiers".
"""

from typing import Final

from wavefence.errors import InputError
from wavefence.formats.expressions import END, Scanner
from wavefence.formats.syntax.bit_fields import read_choice
from wavefence.ir.operand import Operand, immediate, symbol
from wavefence.isa.target import Target

# Bare words that set bits, by the slot that has those bits.
FLAG_BITS: Final = {
    "cpol": {
        "glc": 1, "sc0": 1, "slc": 2, "nt": 2, "dlc": 4, "scc": 16, "sc1": 16, "nv": 32, "scale_offset": 2048,
    },
    "dpp_ctrl": {"row_mirror": 0x140, "row_half_mirror": 0x141},
}  # fmt: skip
# Bare words that set the slot of the same name to 1, or choose the opcode.
SWITCHES: Final = (
    "gds", "clamp", "high", "unorm", "da", "r128", "a16", "d16", "tfe", "lwe", "compr", "vm",
    "matrix_a_reuse", "matrix_b_reuse", "offen", "idxen", "addr64", "lds", "done", "row_en",
)  # fmt: skip
# The controls of DPP that take a number, each with its code for 0.
DPP_CONTROLS: Final = {
    "row_shl": 0x100, "row_shr": 0x110, "row_ror": 0x120, "wave_shl": 0x12F, "wave_rol": 0x133,
    "wave_shr": 0x137, "wave_ror": 0x13B, "row_share": 0x150, "row_newbcast": 0x150, "row_xmask": 0x160,
}  # fmt: skip
# The slots that a modifier may fill, where they have another name than it has.
_SLOTS: Final = {
    "a16": "a16 r128", "inst_offset": "offset", "mul": "omod", "div": "omod", "neg": "blgp",
    "th": "cpol", "scope": "cpol", "dfmt": "format", "nfmt": "format",
    "quad_perm": "dpp_ctrl", "row_bcast": "dpp_ctrl", "dpp8": "dpp8 dpp_ctrl",
    "wait_vdst": "waitvdst", "wait_va_vdst": "waitvdst", "wait_vm_vsrc": "waitvsrc", "wait_exp": "waitexp",
    "index_key": "index_key_8bit index_key_16bit index_key_32bit",
}  # fmt: skip
_PARTS: Final = ("BYTE_0", "BYTE_1", "BYTE_2", "BYTE_3", "WORD_0", "WORD_1", "DWORD")
_MATRIX_FORMATS: Final = tuple(["MATRIX_FMT_" + each for each in ("FP8", "BF8", "FP6", "BF6", "FP4")])
_MATRIX_SCALES: Final = ("MATRIX_SCALE_ROW0", "MATRIX_SCALE_ROW1")
_SCALE_FORMATS: Final = ("MATRIX_SCALE_FMT_E8", "MATRIX_SCALE_FMT_E5M3", "MATRIX_SCALE_FMT_E4M3")
# Modifiers whose values have names, in the order of their numbers.
CHOICES: Final[dict[str, tuple[str, ...]]] = {
    "dst_sel": _PARTS, "src0_sel": _PARTS, "src1_sel": _PARTS,
    "dst_unused": ("UNUSED_PAD", "UNUSED_SEXT", "UNUSED_PRESERVE"),
    "matrix_a_fmt": _MATRIX_FORMATS, "matrix_b_fmt": _MATRIX_FORMATS,
    "matrix_a_scale": _MATRIX_SCALES, "matrix_b_scale": _MATRIX_SCALES,
    "matrix_a_scale_fmt": _SCALE_FORMATS, "matrix_b_scale_fmt": _SCALE_FORMATS,
    "scope": ("SCOPE_CU", "SCOPE_SE", "SCOPE_DEV", "SCOPE_SYS"),
}  # fmt: skip
DIMENSIONS: Final = ("1D", "2D", "3D", "CUBE", "1D_ARRAY", "2D_ARRAY", "2D_MSAA", "2D_MSAA_ARRAY")
TEMPORAL_HINTS: Final = {
    "TH_DEFAULT": 0,
    "TH_LOAD_RT": 0, "TH_LOAD_NT": 1, "TH_LOAD_HT": 2, "TH_LOAD_LU": 3, "TH_LOAD_BYPASS": 3,
    "TH_LOAD_NT_RT": 4, "TH_LOAD_RT_NT": 5, "TH_LOAD_NT_HT": 6,
    "TH_STORE_RT": 0, "TH_STORE_NT": 1, "TH_STORE_HT": 2, "TH_STORE_WB": 3, "TH_STORE_BYPASS": 3,
    "TH_STORE_NT_RT": 4, "TH_STORE_RT_NT": 5, "TH_STORE_NT_HT": 6, "TH_STORE_NT_WB": 7,
    "TH_ATOMIC_RT": 0, "TH_ATOMIC_RETURN": 1, "TH_ATOMIC_RT_RETURN": 1, "TH_ATOMIC_NT": 2,
    "TH_ATOMIC_NT_RETURN": 3, "TH_ATOMIC_CASCADE_RT": 4, "TH_ATOMIC_CASCADE_NT": 6,
}  # fmt: skip
SCOPE_SHIFT: Final = 3
WHOLE_DWORD: Final = 6
PRESERVE_UNUSED: Final = 2
# What a slot holds when no modifier fills it, if not 0.
DEFAULTS: Final = {
    "dst_sel": WHOLE_DWORD, "src0_sel": WHOLE_DWORD, "src1_sel": WHOLE_DWORD, "dst_unused": PRESERVE_UNUSED,
    "row_mask": 15, "bank_mask": 15, "format": 1,
}  # fmt: skip

# Bits of `srcN_modifiers`.
NEG: Final = 1
ABS: Final = 2
OP_SEL: Final = 4
OP_SEL_HI: Final = 8  # in `src0_modifiers` of what is not packed, op_sel of the result
SEXT: Final = 16
# Lists with an element for each source, and the bit that it sets there.
PER_SOURCE: Final = {"op_sel": OP_SEL, "op_sel_hi": OP_SEL_HI, "neg_lo": NEG, "neg_hi": ABS}
# How many bits each element of a list has.
_LISTS: Final = {"op_sel": 1, "op_sel_hi": 1, "neg_lo": 1, "neg_hi": 1, "neg": 1, "quad_perm": 2}
# The few modifiers that take only some numbers, and the code of each.
_CODES: Final = {"mul": {1: 0, 2: 1, 4: 2}, "div": {1: 0, 2: 3}, "row_bcast": {15: 0x142, 31: 0x143}}


def flag_value(word: str) -> int:
    """What a bare word sets its slot to; 0 for one such as `noglc`, and -1 if it is no modifier."""
    plain = word.removeprefix("no")
    value = 1 if plain in SWITCHES else FLAG_BITS["cpol"].get(plain, FLAG_BITS["dpp_ctrl"].get(plain, -1))
    return value if plain == word else min(value, 0)


def slots_of(name: str) -> list[str]:
    """The names of the operands that a modifier can fill. It fills the first one that the opcode has."""
    name = name.removeprefix("no")
    for slot, flags in FLAG_BITS.items():
        if name in flags:
            return [slot]
    return ["dpp_ctrl"] if name in DPP_CONTROLS else _SLOTS.get(name, name).split()


def _read_list(scanner: Scanner, name: str, width: int) -> int:
    value = shift = 0
    scanner.expect("[")
    while True:
        value |= scanner.integer_in(0, (1 << width) - 1, f"each element of {name}") << shift
        shift += width
        if not scanner.skip(","):
            scanner.expect("]")
            return value


def _read_as_text(scanner: Scanner, name: str, closer: str) -> Operand:
    """Keeps a lane shuffle or a buffer format as a symbol, since no rule needs its value."""
    start = scanner.at
    while scanner.peek() not in (closer, END):
        scanner.take()
    scanner.expect(closer)
    return symbol(f"{name}:{scanner.text_from(start)}")


def _read_number(scanner: Scanner, name: str, target: Target) -> int:
    if name in _LISTS:
        return _read_list(scanner, name, _LISTS[name])
    if name == "th":
        if scanner.peek() not in TEMPORAL_HINTS:
            raise scanner.unexpected("a temporal hint, such as TH_LOAD_NT")
        return TEMPORAL_HINTS[scanner.take()]
    if name == "dim":
        scanner.lexemes[scanner.at] = scanner.peek().removeprefix("SQ_RSRC_IMG_")
        return read_choice(scanner, DIMENSIONS)
    if name in CHOICES:
        value = CHOICES[name].index(scanner.take()) if scanner.peek() in CHOICES[name] else scanner.integer()
        return value << SCOPE_SHIFT if name == "scope" else value
    if name in DPP_CONTROLS:
        return DPP_CONTROLS[name] + scanner.integer_in(0, 15, name)
    value = scanner.integer()
    if name in _CODES:
        if value not in _CODES[name]:
            raise InputError(f"{name} takes {' or '.join([str(each) for each in _CODES[name]])}, not {value}")
        return _CODES[name][value]
    if name == "bound_ctrl" and target.generation < 11:  # there both `:0` and `:1` set the bit
        return 1
    return value << 4 if name == "nfmt" else value


def read_value(scanner: Scanner, name: str, target: Target) -> Operand:
    """Reads the value after `name:`. If the result is a SYMBOL, its text is the whole modifier."""
    if name in ("dpp8", "format") and scanner.peek() == "[":
        return _read_as_text(scanner, name, "]")
    if scanner.peek() == "swizzle" and scanner.peek(1) == "(":
        return _read_as_text(scanner, name, ")")
    return immediate(_read_number(scanner, name, target))
