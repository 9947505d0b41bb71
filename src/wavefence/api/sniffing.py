"""Telling whether a text file in a folder may be AMD GPU code. In doubt it may, and checking it will tell."""

import os
import re
from collections.abc import Iterator, Sequence
from typing import Final

from wavefence.formats.load import Unit, is_mir, source_of

HEAD_SIZE: Final = 64 << 10
SOURCE_SUFFIXES: Final = (".s", ".asm", ".amdgcn", ".mir")
_TELLING_LINES: Final = 20

_LINE_START: Final = rb"(?:^|\r)(?:\xef\xbb\xbf)?[ \t]*(?:[\w.$]+:[ \t]*)?"
_FLAGS: Final = re.MULTILINE | re.IGNORECASE
_MNEMONIC: Final = rb"(?:s|v|ds|buffer|tbuffer|global|flat|scratch|image)_[a-z]\w*\b(?![ \t]*[=(:.\[])"
_DIRECTIVE: Final = (
    rb'\.amd(?:gcn|hsa|gpu)_|\.hsa_code_object|\.section\s+"?\.(?:hip_fatbin|llvm\.offloading)'
)
_AMDGPU_LINE: Final = re.compile(rb"%b(?:%b|%b)" % (_LINE_START, _MNEMONIC, _DIRECTIVE), _FLAGS)
_AMDGPU_MIR: Final = rb"amdgcn|\$[sva]gpr\d|\$exec|:\s*[sva](?:gpr|reg)_\d|\b(?:[SV]|DS)_[A-Z]"
# Common instructions and directives of x86, Arm, RISC-V, PowerPC, MIPS, s390 and PTX.
_OTHER_LINE: Final = _LINE_START + (
    rb"(v?(?:mov|add|sub|xor|cmp)[a-z]{0,5}|(?:ret|jmp|call|push|pop|lea)[lq]?|(?:ld|st)[rp]?|b|b[lxr]|blr"
    rb"|l[iaw]|s[wd]|mv|j[r]?|jalr?|nop|syscall|svc|ecall|endbr64|section|bits"
    rb"|\.(?:intel_syntax|att_syntax|code(?:16|32|64)|syntax|arch|arm|thumb|option|machine|abiversion|target))"
    rb"(?=\s|\Z)(?![ \t]*[=:])"
)
_COMMENT: Final = re.compile(
    rb"/\*.*?(?:\*/|\Z)|(?:;|//)[^\r\n]*|\A\xef\xbb\xbf|^[ \t]*#(?![ \t]*include\b)[^\r\n]*",
    re.DOTALL | re.MULTILINE,
)
_STATEMENT: Final = re.compile(rb"\.[a-z]|[\w.$]+\s*:(?:\s|$)|[\w.$]+\s*=|%b" % _MNEMONIC, re.IGNORECASE)
_OPENING: Final = rb"\.(?:amd\w+|text|section|include|macro|set|equ|globa?l|protected|p2align|if\w*)(?:\s|$)"
_INCLUDE_OR_BLOCK: Final = _LINE_START + (
    rb'(?:([.#])[ \t]*include[ \t]*["<]([^">\n\0]+)|\.(if|macro|rep|irp)|\.end(?:if|m|r))'
)


class Include:
    def __init__(self, path: str, is_assemblers: bool, is_certain: bool) -> None:
        self.path = path  # without links; empty if there is no such file
        self.is_assemblers = is_assemblers  # `.include`, and not the C preprocessor's
        self.is_certain = is_certain  # outside every conditional, macro and repeat


def includes_of(path: str, content: bytes, folders: Sequence[str]) -> Iterator[Include]:
    if not any(word in content for word in (b".include", b".INCLUDE", b"#include", b"# include")):
        return
    depth = 0
    for sign, name, opener in re.findall(_INCLUDE_OR_BLOCK, _COMMENT.sub(b"", content), _FLAGS):
        if not sign:
            depth += 1 if opener else -1
            continue
        places = [os.path.join(each, os.fsdecode(name)) for each in ("", *folders, os.path.dirname(path))]
        found = next((os.path.realpath(each) for each in places if os.path.isfile(each)), "")
        yield Include(found, sign == b".", depth <= 0)


def _is_for_another_processor(path: str, folders: Sequence[str]) -> bool:
    """That takes some of its code, and none of ours in the file or in what it includes."""
    paths, words, macros = [os.path.realpath(path)], set(), set()
    for each in paths:
        content = source_of(Unit(each))
        if _AMDGPU_LINE.search(content):
            return False
        for include in includes_of(each, content, folders):
            if include.is_assemblers and not include.path:  # it could define any word as a macro
                return False
            if include.path and include.path not in paths:
                paths.append(include.path)
        code = _COMMENT.sub(b"", content)
        words.update(re.findall(_OTHER_LINE, code, _FLAGS))
        macros.update(re.findall(rb"\.macro\s+([\w.$]+)", code, _FLAGS))
    return bool(words - macros)


def why_not_ours(path: str, head: bytes, folders: Sequence[str]) -> str:
    """For a file that is named like a source. Empty if it is to be checked."""
    if b"\0" in head:  # UTF-16 or damaged, which its reader will tell
        return ""
    if len(head) < HEAD_SIZE and not _AMDGPU_LINE.search(head) and not _COMMENT.sub(b"", head).strip():
        return "it is empty"
    if path.lower().endswith(".mir"):
        content = source_of(Unit(path))
        is_other = is_mir(content, "") and not re.search(_AMDGPU_MIR, content)
    else:
        is_other = _is_for_another_processor(path, folders)
    return "it is for another processor" if is_other else ""


def looks_like_ours(path: str, head: bytes) -> bool:
    """For a file of any other name. Prose and programs may quote assembly, so it must begin as that."""
    if b"\0" in head:
        return False
    if re.match(rb"(?:\s*#[^\n]*\n)*+\s*---", head):
        content = source_of(Unit(path))
        return is_mir(content, "") and re.search(_AMDGPU_MIR, content) is not None
    has_our_line = _AMDGPU_LINE.search(head) is not None
    if not has_our_line and len(head) < HEAD_SIZE:
        return False
    code = _COMMENT.sub(b"", head.partition(b".amdgpu_metadata")[0])
    lines = [line.strip() for line in code.splitlines() if line.strip()[:1] not in (b"", b"#")][
        :_TELLING_LINES
    ]
    macros = re.findall(rb"\.macro\s+([\w.$]+)", code, _FLAGS)
    plain = [line for line in lines if _STATEMENT.match(line) or line.split()[0] in macros]
    # After a directive, the other lines may be calls of macros from elsewhere.
    if not lines or not (len(plain) == len(lines) or re.match(_OPENING, lines[0])):
        return False
    return has_our_line or _AMDGPU_LINE.search(source_of(Unit(path))) is not None
