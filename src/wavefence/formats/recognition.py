"""Telling AMD GPU code from other files, and naming what people mistake for it."""

import re
from typing import Final

from wavefence.formats.files import wide_encoding

SOURCE_SUFFIXES: Final = (".s", ".asm", ".amdgcn", ".mir")
CODE_OBJECT_SUFFIXES: Final = (".hsaco", ".co", ".hipfb")

LINE_START: Final = rb"(?:^|\r)(?:\xef\xbb\xbf)?[ \t]*(?:[\w.$]+:[ \t]*)?"
FLAGS: Final = re.MULTILINE | re.IGNORECASE
MNEMONIC: Final = rb"(?:s|v|ds|buffer|tbuffer|global|flat|scratch|image)_[a-z]\w*\b(?![ \t]*[=(:.\[])"
_DIRECTIVE: Final = (
    rb'\.amd(?:gcn|hsa|gpu)_|\.hsa_code_object|\.section\s+"?\.(?:hip_fatbin|llvm\.offloading)'
)
AMDGPU_LINE: Final = re.compile(LINE_START + b"(?:" + MNEMONIC + b"|" + _DIRECTIVE + b")", FLAGS)
_LLVM_IR: Final = r"(?m)^[ \t]*(?:(?:define|declare) [^\n@]*@|(?:target \w+|source_filename) = \x22)"
_LANGUAGES: Final = {
    "hip": "HIP", "cu": "CUDA", "cl": "OpenCL", "cpp": "C++", "cc": "C++", "c": "C", "py": "Python",
    "ttir": "Triton IR", "ttgir": "Triton IR", "mlir": "MLIR",
}  # fmt: skip


def _text(content: bytes) -> str:
    return content.decode(wide_encoding(content) or "utf-8", "replace").removeprefix("\ufeff")


def has_amdgpu_line(content: bytes) -> bool:
    return AMDGPU_LINE.search(_text(content).encode()) is not None


def uncompiled_language(content: bytes, name: str) -> str:
    """For a file that could not be read as assembly: what it is instead, and what to do. Empty if unknown."""
    if re.search(_LLVM_IR, _text(content)):
        return "this is LLVM IR, which has no waits yet; compile it with llc, and check the assembly"
    language = _LANGUAGES.get(name.rpartition(".")[2]) if "." in name else None
    return (
        f"this is {language} by its name; compile it, and check the assembly or the binary"
        if language
        else ""
    )
