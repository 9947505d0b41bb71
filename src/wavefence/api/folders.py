"""Finding the AMD GPU code in a folder, among everything else that is there.

A file is judged by its name and content. A doubtful one is checked, since skipping it could hide a fault.
"""

import os
import re
import stat
from collections.abc import Callable, Iterable, Iterator, Sequence
from fnmatch import fnmatch
from typing import Final

from wavefence.api.selection import FolderSettings
from wavefence.errors import InputError
from wavefence.formats import files
from wavefence.formats.assembly.source import PREPROCESSED_SUFFIXES
from wavefence.formats.binary.identify import ZIP_MAGICS, is_binary
from wavefence.formats.load import Unit, is_mir, source_of, units_of
from wavefence.formats.recognition import (
    AMDGPU_LINE,
    CODE_OBJECT_SUFFIXES,
    FLAGS,
    LINE_START,
    MNEMONIC,
    SOURCE_SUFFIXES,
)
from wavefence.results import Skipped

_HEAD_SIZE: Final = 64 << 10
_ZIP_SUFFIXES: Final = (".whl", ".zip")  # documents and checkpoints are zip files too
_LEADING_LINES: Final = 20  # that decide whether a file begins as assembly

_AMDGPU_MIR: Final = rb"amdgcn|\$[sva]gpr\d|\$exec|:\s*[sva](?:gpr|reg)_\d|\b(?:[SV]|DS)_[A-Z]"
# Common instructions and directives of x86, Arm, RISC-V, PowerPC, MIPS, s390 and PTX.
_OTHER_LINE: Final = LINE_START + (
    rb"(v?(?:mov|add|sub|xor|cmp)[a-z]{0,5}|(?:ret|jmp|call|push|pop|lea)[lq]?|(?:ld|st)[rp]?|b|b[lxr]|blr"
    rb"|l[iaw]|s[wd]|mv|j[r]?|jalr?|nop|syscall|svc|ecall|endbr64|section|bits"
    rb"|\.(?:intel_syntax|att_syntax|code(?:16|32|64)|syntax|arch|arm|thumb|option|machine|abiversion|target))"
    rb"(?=\s|\Z)(?![ \t]*[=:])"
)
_COMMENT: Final = re.compile(
    rb"/\*.*?(?:\*/|\Z)|(?:;|//)[^\r\n]*|\A\xef\xbb\xbf|^[ \t]*#(?![ \t]*include\b)[^\r\n]*",
    re.DOTALL | re.MULTILINE,
)
_STATEMENT: Final = re.compile(rb"\.[a-z]|[\w.$]+\s*:(?:\s|$)|[\w.$]+\s*=|%b" % MNEMONIC, re.IGNORECASE)
_OPENING: Final = rb"\.(?:amd\w+|text|section|include|macro|set|equ|globa?l|protected|p2align|if\w*)(?:\s|$)"
_INCLUDE_OR_BLOCK: Final = LINE_START + (
    rb'(?:([.#])[ \t]*include[ \t]*["<]([^">\n\0]+)|\.(if|macro|rep|irp)|\.end(?:if|m|r))'
)


class _Include:
    def __init__(self, path: str, is_assemblers: bool, is_unconditional: bool) -> None:
        self.path = path  # without links; empty if there is no such file
        self.is_assemblers = is_assemblers  # `.include`, and not the C preprocessor's
        self.is_unconditional = is_unconditional  # outside every conditional, macro and repeat


def _includes_of(path: str, content: bytes, folders: Sequence[str]) -> Iterator[_Include]:
    if not any(word in content for word in (b".include", b".INCLUDE", b"#include", b"# include")):
        return
    depth = 0
    for sign, name, opener in re.findall(_INCLUDE_OR_BLOCK, _COMMENT.sub(b"", content), FLAGS):
        if not sign:
            depth += 1 if opener else -1
            continue
        places = [os.path.join(each, os.fsdecode(name)) for each in ("", *folders, os.path.dirname(path))]
        found = next((os.path.realpath(each) for each in places if os.path.isfile(each)), "")
        yield _Include(found, sign == b".", depth <= 0)


def _is_for_another_processor(path: str, folders: Sequence[str]) -> bool:
    """Whether the file and its includes have another processor's instructions, and no AMD GPU code."""
    paths, words, macros = [os.path.realpath(path)], set(), set()
    for each in paths:
        content = source_of(Unit(each))
        if AMDGPU_LINE.search(content):
            return False
        for include in _includes_of(each, content, folders):
            if include.is_assemblers and not include.path:  # it could define any word as a macro
                return False
            if include.path and include.path not in paths:
                paths.append(include.path)
        code = _COMMENT.sub(b"", content)
        words.update(re.findall(_OTHER_LINE, code, FLAGS))
        macros.update(re.findall(rb"\.macro\s+([\w.$]+)", code, FLAGS))
    return bool(words - macros)


def _reason_to_skip(path: str, head: bytes, folders: Sequence[str]) -> str:
    """For a file that is named like a source. Empty if it is to be checked."""
    if b"\0" in head:  # UTF-16 or damaged, which its reader will tell
        return ""
    if len(head) < _HEAD_SIZE and not AMDGPU_LINE.search(head) and not _COMMENT.sub(b"", head).strip():
        return "it is empty"
    if path.lower().endswith(".mir"):
        content = source_of(Unit(path))
        is_other = is_mir(content, "") and not re.search(_AMDGPU_MIR, content)
    else:
        is_other = _is_for_another_processor(path, folders)
    return "it is for another processor" if is_other else ""


def _looks_like_gpu_code(path: str, head: bytes) -> bool:
    """For a file of any other name. Prose and programs may quote assembly, so it must begin as that."""
    if b"\0" in head:
        return False
    if re.match(rb"(?:\s*#[^\n]*\n)*+\s*---", head):
        content = source_of(Unit(path))
        return is_mir(content, "") and re.search(_AMDGPU_MIR, content) is not None
    has_our_line = AMDGPU_LINE.search(head) is not None
    if not has_our_line and len(head) < _HEAD_SIZE:
        return False
    code = _COMMENT.sub(b"", head.partition(b".amdgpu_metadata")[0])
    lines = [line.strip() for line in code.splitlines() if line.strip()[:1] not in (b"", b"#")][
        :_LEADING_LINES
    ]
    macros = re.findall(rb"\.macro\s+([\w.$]+)", code, FLAGS)
    plain = [line for line in lines if _STATEMENT.match(line) or line.split()[0] in macros]
    # After a directive, the other lines may be calls of macros from elsewhere.
    if not lines or not (len(plain) == len(lines) or re.match(_OPENING, lines[0])):
        return False
    return has_our_line or AMDGPU_LINE.search(source_of(Unit(path))) is not None


def _is_named_as_source(path: str) -> bool:
    return path.lower().endswith(SOURCE_SUFFIXES)


def _in_file(path: str, settings: FolderSettings) -> Sequence[Unit | Skipped]:
    try:
        head = files.read_bytes(path, _HEAD_SIZE)
        if head.startswith(ZIP_MAGICS) and not path.lower().endswith(_ZIP_SUFFIXES + CODE_OBJECT_SUFFIXES):
            return []
        if _is_named_as_source(path) and not is_binary(head):
            reason = _reason_to_skip(path, head, settings.include)
            return [Skipped(path, reason) if reason else Unit(path)]
        units = units_of(path) if is_binary(head) or _looks_like_gpu_code(path, head) else []
    except InputError as error:
        return [Unit(path, problem=error.message)]
    if not units and path.lower().endswith(CODE_OBJECT_SUFFIXES):
        return [Unit(path, problem="this is named like a code object, but holds no AMD GPU code")]
    return units


def _is_excluded(path: str, patterns: Sequence[str]) -> bool:
    names = (os.path.basename(path), os.path.abspath(path))
    return any(fnmatch(name, pattern) for pattern in patterns for name in names)


def _is_worth_reporting(link: str) -> bool:
    """Whether a link that leads nowhere should be reported. Editors' locks are hidden links of that kind."""
    name = os.path.basename(link).lower()
    return name.endswith(SOURCE_SUFFIXES + CODE_OBJECT_SUFFIXES) and not name.startswith(".")


def _triton_binaries(paths: list[str]) -> list[str]:
    """Those whose assembly is among the paths too. Triton's cache marks a kernel with a `__grp__` file."""
    found = []
    present = set(paths)
    for path in paths:
        stem, suffix = os.path.splitext(path)
        if suffix == ".hsaco" and stem + ".amdgcn" in present:
            marker = os.path.join(os.path.dirname(path), f"__grp__{os.path.basename(stem)}.json")
            if (
                os.path.isfile(marker)
                and os.path.isfile(stem + ".amdgcn")
                and os.path.getsize(stem + ".amdgcn")
            ):
                found.append(path)
    return found


def search_folder(folder: str, settings_of: Callable[[str], FolderSettings]) -> Iterator[Unit | Skipped]:
    """Sorted by name, without hidden folders. Links are followed last, to what has not been seen yet."""
    seen: set[tuple[int, int]] = set()
    waiting = [folder]
    links: list[str] = []
    while waiting or links:
        path = waiting.pop() if waiting else links.pop(0)
        try:
            status = os.stat(path)
            if (status.st_dev, status.st_ino) in seen:
                continue
            if stat.S_ISREG(status.st_mode):
                found = _in_file(path, settings_of(os.path.dirname(path)))
                if found:  # otherwise a link with a source's suffix may still lead to it
                    seen.add((status.st_dev, status.st_ino))
                yield from found
            elif not stat.S_ISDIR(status.st_mode):
                yield from [Skipped(path, "it is not a regular file")] if _is_worth_reporting(path) else []
            elif path == folder or os.path.basename(path)[0] != ".":
                seen.add((status.st_dev, status.st_ino))
                inside = [os.path.join(path, name) for name in sorted(os.listdir(path))]
                exclude = settings_of(path).exclude
                inside = [each for each in inside if not _is_excluded(each, exclude)]
                twins = _triton_binaries(inside)
                yield from [Skipped(each, "its assembly, in Triton's cache, is checked") for each in twins]
                inside = [each for each in inside if each not in twins]
                new_links = [each for each in inside if os.path.islink(each)]
                links += [each for each in new_links if os.path.exists(each) or _is_worth_reporting(each)]
                waiting += [each for each in reversed(inside) if not os.path.islink(each)]
        except OSError as error:
            yield Unit(path, problem=f"cannot read it: {error.strerror}")


def _included_by(path: str, folders: Sequence[str]) -> set[str]:
    """At any depth. A file that is named like a source counts only if every build includes it."""
    reached = [(os.path.realpath(path), True)]
    seen = set(reached)
    for each, is_unconditional in reached:
        try:
            content = source_of(Unit(each))
        except InputError:  # which checking the source will report
            continue
        for include in _includes_of(each, content, folders):
            step = (include.path, is_unconditional and include.is_unconditional and include.is_assemblers)
            is_followed = include.is_assemblers or path.endswith(PREPROCESSED_SUFFIXES)
            if include.path and is_followed and step not in seen:
                seen.add(step)
                reached.append(step)
    included = {
        each for each, is_unconditional in reached if is_unconditional or not _is_named_as_source(each)
    }
    return included - {reached[0][0]}


def includers(
    named: Iterable[str], found: Iterable[str], settings_of: Callable[[str], FolderSettings]
) -> dict[str, str]:
    """For each source that was found and is checked as a part of another, that other one."""
    named, found = list(named), list(found)
    included = {
        path: _included_by(path, settings_of(os.path.dirname(path)).include) for path in named + found
    }
    anywhere = set().union(*included.values())
    real = {path: os.path.realpath(path) for path in included}
    covered: dict[str, str] = {}
    checked = set(named)
    # Sources that nothing includes come first. Of those that only include each other, one is checked.
    for path in named + sorted(found, key=lambda each: real[each] in anywhere):
        if path in checked or real[path] not in covered:
            checked.add(path)
            covered.update(dict.fromkeys(included[path] - covered.keys(), path))
    return {path: covered[real[path]] for path in found if path not in checked}
