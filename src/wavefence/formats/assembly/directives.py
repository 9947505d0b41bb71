"""What each of llvm-mc's directives means for the code around it."""

import os
import re
from typing import Final

from wavefence.formats.files import encode_text

REPEATS: Final = frozenset([".rept", ".rep", ".irp", ".irpc"])
# These make code that only an assembler can expand. Each maps to the directive that ends its block.
EXPANDING_BLOCKS: Final = {".macro": ".endm", ".if": ".endif", **dict.fromkeys(REPEATS, ".endr")}
EXPANDING: Final = frozenset([".include", ".altmacro", ".subsection"])
KERNEL_METADATA: Final = ".amdgpu_metadata"
SHADER_METADATA: Final = ".amdgpu_pal_metadata"
# Blocks of settings or YAML, in which no statement is an instruction.
METADATA_BLOCKS: Final = {
    KERNEL_METADATA: ".end_amdgpu_metadata",
    SHADER_METADATA: ".end_amdgpu_pal_metadata",
    ".amd_amdgpu_hsa_metadata": ".end_amd_amdgpu_hsa_metadata",
    ".amdgpu_code_object_metadata": ".end_amdgpu_code_object_metadata",
}
DESCRIPTOR_BLOCKS: Final = {
    ".amdhsa_kernel": ".end_amdhsa_kernel",
    ".amd_kernel_code_t": ".end_amd_kernel_code_t",
}
SETTINGS_BLOCKS: Final = METADATA_BLOCKS | DESCRIPTOR_BLOCKS
_ESSENTIAL_SETTINGS: Final = (
    "next_free_vgpr", "wavefront_size", "processor_mode", "wgp_mode", "tg_split", "preload_length",
)  # fmt: skip
_SETTING: Final = re.compile(r"(?s)([^\s=(]*)\s*=?(.*)")
LOADER_SYMBOLS: Final = ("SCRATCH_RSRC_DWORD0", "SCRATCH_RSRC_DWORD1")  # which Mesa defines
ASSIGNMENTS: Final = frozenset([".set", ".equ", ".equiv", ".lto_set_conditional"])
DECLARATIONS: Final = frozenset(
    """.globl .global .weak .extern .hidden .protected .internal .local .comm .lcomm .common .amdgpu_lds
    .weakref""".split()  # noqa: SIM905
)
# True if the argument is an exponent of two, and false if it is a number of bytes.
ALIGNMENTS: Final = {
    ".p2align": True, ".p2alignw": True, ".p2alignl": True,
    ".align": False, ".align32": False, ".balign": False, ".balignw": False, ".balignl": False,
}  # fmt: skip
DATA: Final = frozenset(
    """.byte .short .hword .value .2byte .long .int .word .4byte .quad .8byte .octa .single .float .double
    .ascii .asciz .string .base64 .uleb128 .sleb128 .incbin .org .dc .dcb .ds
    .fill .zero .space .skip""".split()  # noqa: SIM905
)
NAMED_SECTIONS: Final = frozenset([".text", ".hsatext", ".data", ".rodata", ".bss", ".tdata", ".tbss"])
SECTION_CHANGES: Final = NAMED_SECTIONS | frozenset([".section", ".pushsection", ".popsection", ".previous"])
TARGET_IDS: Final = (".amdgcn_target", ".amd_amdgpu_isa")
DEBUG_LINES: Final = frozenset([".file", ".loc", ".loc_label"])
_CONDITIONS: Final = frozenset(
    ["", "def", "ndef", "notdef", "b", "nb", "c", "nc", "eq", "ne", "eqs", "nes", "ge", "gt", "le", "lt"]
)
_HARMLESS: Final = DEBUG_LINES | frozenset(
    """.size .ident .addrsig .addrsig_sym .symver .reloc .line .print .warning .version .cg_profile .purgem
    .noaltmacro .macros_on .macros_off .no_dead_strip .pseudoprobe .prefalign .lto_discard""".split()  # noqa: SIM905
)
_HARMLESS_PREFIXES: Final = (".cfi_", ".cv_", ".amd", ".end_amd", ".hsa")


def canonical(directive: str) -> str:
    """The lower-case name, with synonyms merged: `.ifdef`, `.ifeq` and the like all become `.if`."""
    name = directive.lower()
    if name.startswith(".if") and name[3:] in _CONDITIONS:
        return ".if"
    if name[:-1] in (".dc.", ".dcb.", ".ds."):  # with a letter for the size
        return name[:-2]
    return ".endm" if name == ".endmacro" else name


def first_name(arguments: str) -> str:
    text = arguments.strip()
    quoted = re.match(r'"(?:[^"\\]|\\.)*"', text) if text.startswith('"') else None
    return unquoted(quoted[0]) if quoted else [*text.replace(",", " ").split(None, 1), ""][0]


def names(arguments: str) -> list[str]:
    if '"' in arguments:
        return [first_name(arguments)]
    return [each.strip() for each in arguments.split(",")]


def unquoted(name: str) -> str:
    return re.sub(r"\\(.)", r"\1", name[1:-1]) if name.startswith('"') else name


def unescaped(text: str) -> str:
    """A path from between quotes, where LLVM writes each byte that is not ASCII in octal."""
    return os.fsdecode(re.sub(rb"\\([0-3][0-7][0-7]|.)", _escaped_byte, encode_text(text)))


def _escaped_byte(found: re.Match[bytes]) -> bytes:
    return bytes([int(found[1], 8)]) if len(found[1]) > 1 else found[1]


def is_harmless(directive: str) -> bool:
    """Whether it neither makes code nor changes its meaning. Unknown AMD directives count as harmless."""
    return directive in _HARMLESS or directive.startswith(_HARMLESS_PREFIXES)


def split_setting(text: str) -> tuple[str, str]:
    """The name and the expression of `.amdhsa_name 1` or `name = 1`."""
    found = _SETTING.match(text)
    return (found[1], found[2]) if found else ("", "")


def is_essential_setting(word: str) -> bool:
    """Whether the code cannot be checked without this setting of its descriptor."""
    return any(part in word for part in _ESSENTIAL_SETTINGS)
