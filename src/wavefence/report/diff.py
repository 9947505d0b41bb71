"""The changes of `fix` as a patch."""

import difflib
import io
import os

from wavefence.report.terminal import Style

_ROLES = {b"+": "good", b"-": "error", b"@": "note"}


def _patchable(path: str) -> str:
    """`patch` follows no link, and takes a name that is absolute or has `..` only in the root folder."""
    if not os.path.isfile(path):
        return path
    real, here = os.path.realpath(path), os.path.join(os.getcwd(), "")
    return real.removeprefix(here).replace(os.sep, "/")


def _name_in_header(path: str) -> bytes:
    """An unusual name is quoted as in C, which `patch` and `git apply` read."""
    name = os.fsencode(path)
    if path.isprintable() and set(path).isdisjoint(' "\\'):
        return name
    plain = set(range(0x20, 0x7F)) - set(b'"\\')
    return b'"%b"' % b"".join(bytes([byte]) if byte in plain else b"\\%03o" % byte for byte in name)


class _Alignment(difflib.SequenceMatcher[bytes]):
    """Aligns lines by their known origin. difflib's search takes the lines of unrolled code for junk."""

    def __init__(self, old: list[bytes], new: list[bytes], original_lines: list[int]) -> None:
        super().__init__(None, [], [])
        sources = enumerate(line - 1 for line in original_lines[1 : len(new) + 1])
        kept = {source: index for index, source in sources if old[source : source + 1] == [new[index]]}
        self._blocks = [difflib.Match(0, 0, 0)]
        for source, index in kept.items():
            last = self._blocks[-1]
            if (last.a + last.size, last.b + last.size) == (source, index):
                self._blocks[-1] = last._replace(size=last.size + 1)
            elif source >= last.a + last.size and index >= last.b + last.size:
                self._blocks.append(difflib.Match(source, index, 1))
        self._blocks.append(difflib.Match(len(old), len(new), 0))

    def get_matching_blocks(self) -> list[difflib.Match]:
        return self._blocks


def _range(start: int, end: int) -> bytes:
    return b"%d,%d" % (start + (end > start), end - start)


def patch_lines(before: bytes, after: bytes, original_lines: list[int], path: str) -> list[bytes]:
    """`original_lines` has, for each line after, counted from 1, the line before that it is or precedes."""
    if before == after:
        return []
    old, new = io.BytesIO(before).readlines(), io.BytesIO(after).readlines()
    lines = [b"%b %b\n" % (mark, _name_in_header(_patchable(path))) for mark in (b"---", b"+++")]
    for hunk in _Alignment(old, new, original_lines).get_grouped_opcodes():
        lines.append(b"@@ -%b +%b @@\n" % (_range(hunk[0][1], hunk[-1][2]), _range(hunk[0][3], hunk[-1][4])))
        for action, old_start, old_end, new_start, new_end in hunk:
            lines += [(b" " if action == "equal" else b"-") + line for line in old[old_start:old_end]]
            lines += [b"+" + line for line in new[new_start:new_end] if action != "equal"]
    return [line if line.endswith(b"\n") else line + b"\n\\ No newline at end of file\n" for line in lines]


def for_reading(lines: list[bytes], style: Style) -> str:
    """In colour, and without the source's control characters, so that it may no longer apply."""
    texts = [(each, _ROLES.get(each[:1], "")) for line in lines for each in line.rstrip(b"\r\n").split(b"\n")]
    return "".join(
        style(text.decode("utf-8", "surrogateescape").expandtabs(), role) + "\n" for text, role in texts
    )
