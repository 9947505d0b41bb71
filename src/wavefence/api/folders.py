"""Finding the AMD GPU code in a folder, among everything else that is there."""

import os
import re
import stat
from collections.abc import Iterator, Sequence
from fnmatch import fnmatch
from typing import Final

from wavefence.errors import InputError
from wavefence.formats import files
from wavefence.formats.binary.reader import is_binary
from wavefence.formats.load import Unit, is_mir, source_of, units_of

_HEAD_SIZE: Final = 64 << 10
_TELLING_LINES: Final = 20
_ASSEMBLY_SUFFIXES: Final = (".s", ".asm", ".amdgcn")
_CODE_OBJECT_SUFFIXES: Final = (".hsaco", ".co", ".hipfb")
_FRAGMENT_SUFFIXES: Final = (".inc", ".inl", ".h", ".hpp")  # checked where they are included

_MNEMONIC: Final = rb"(?:s|v|ds|buffer|tbuffer|global|flat|scratch|image)_[a-z]\w*\b(?![ \t]*[=(:.\[])"
_AMDGPU_LINE: Final = re.compile(
    rb"(?:^|\r)(?:\xef\xbb\xbf)?[ \t]*(?:[\w.$]+:[ \t]*)?(?:%b|\.amd(?:gcn|hsa|gpu)_|\.hsa_code_object)"
    % _MNEMONIC,
    re.MULTILINE | re.IGNORECASE,
)
_COMMENT: Final = re.compile(rb"/\*.*?(?:\*/|\Z)|(?:;|//)[^\n]*|\A\xef\xbb\xbf", re.DOTALL)
_STATEMENT: Final = re.compile(rb"\.[a-z]|[\w.$]+\s*:(?:\s|$)|[\w.$]+\s*=|%b" % _MNEMONIC, re.IGNORECASE)
_INCLUDE: Final = re.compile(rb'^[ \t]*\.include[ \t]*"([^"\n\0]+)"', re.MULTILINE | re.IGNORECASE)
_AMDGPU_MIR: Final = re.compile(rb"amdgcn|\$[sva]gpr\d|\$exec|\bS_ENDPGM\b")


def _statements(head: bytes) -> list[bytes]:
    lines = [line.strip() for line in _COMMENT.sub(b"", head).splitlines()]
    return [line for line in lines if line][:_TELLING_LINES]


def _may_have_our_code(path: str) -> bool:
    """Some sources have all their code in includes. One that is not beside them could hold anything."""
    sources = [os.path.realpath(path)]
    for source in sources:
        if not os.path.isfile(source):
            return True
        content = source_of(Unit(source))
        if _AMDGPU_LINE.search(content):
            return True
        names = [
            os.path.join(os.path.dirname(source), os.fsdecode(each)) for each in _INCLUDE.findall(content)
        ]
        sources += {os.path.realpath(name) for name in names}.difference(sources)
    return False


def _is_our_source(path: str, head: bytes) -> bool:
    """Prose and programs may quote assembly, so under any other name it must be assembly from the start."""
    name = path.lower()
    if name.endswith(_FRAGMENT_SUFFIXES):
        return False
    if b"\0" in head:  # UTF-16 or damaged, which its reader will tell
        return name.endswith((*_ASSEMBLY_SUFFIXES, ".mir"))
    if name.endswith(".mir") or re.match(rb"(?:\s*#[^\n]*\n)*+\s*---", head):
        content = source_of(Unit(path))
        return is_mir(content, name) and _AMDGPU_MIR.search(content) is not None
    if name.endswith(_ASSEMBLY_SUFFIXES):
        return _may_have_our_code(path)
    if not _AMDGPU_LINE.search(head):
        return False
    return all(_STATEMENT.match(each) for each in _statements(head.partition(b".amdgpu_metadata")[0]))


def _units_in_file(path: str) -> list[Unit]:
    try:
        head = files.read_bytes(path, _HEAD_SIZE)
        units = units_of(path) if is_binary(head) or _is_our_source(path, head) else []
    except InputError as error:
        return [Unit(path, problem=error.message)]
    if not units and path.lower().endswith(_CODE_OBJECT_SUFFIXES):
        return [Unit(path, problem="this is named like a code object, but holds no AMD GPU code")]
    return units


def _is_excluded(path: str, patterns: Sequence[str]) -> bool:
    names = (os.path.basename(path), os.path.abspath(path))
    return any(fnmatch(name, pattern) for pattern in patterns for name in names)


def units_in_folder(folder: str, exclude: Sequence[str]) -> Iterator[Unit]:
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
            seen.add((status.st_dev, status.st_ino))
            if stat.S_ISREG(status.st_mode):
                yield from _units_in_file(path)
            elif stat.S_ISDIR(status.st_mode) and (path == folder or os.path.basename(path)[0] != "."):
                inside = [os.path.join(path, name) for name in sorted(os.listdir(path))]
                inside = [each for each in inside if not _is_excluded(each, exclude)]
                links += [each for each in inside if os.path.islink(each) and os.path.exists(each)]
                waiting += [each for each in reversed(inside) if not os.path.islink(each)]
        except OSError as error:
            yield Unit(path, problem=f"cannot read it: {error.strerror}")
