"""The changes of `fix` as a patch."""

import difflib
import io
import os

from wavefence.report.terminal import Style

_ROLES = {b"+": "good", b"-": "error", b"@": "note"}


def _name_in_header(path: str) -> bytes:
    """An unusual name is quoted as in C, which `patch` and `git apply` read."""
    name = os.fsencode(path)
    if path.isprintable() and set(path).isdisjoint(' "\\'):
        return name
    plain = set(range(0x20, 0x7F)) - set(b'"\\')
    return b'"%b"' % b"".join(bytes([byte]) if byte in plain else b"\\%03o" % byte for byte in name)


def patch_lines(before: bytes, after: bytes, path: str) -> list[bytes]:
    name = _name_in_header(path)
    old, new = io.BytesIO(before).readlines(), io.BytesIO(after).readlines()
    lines = difflib.diff_bytes(difflib.unified_diff, old, new, name, name)
    return [line if line.endswith(b"\n") else line + b"\n\\ No newline at end of file\n" for line in lines]


def for_reading(lines: list[bytes], style: Style) -> str:
    """In colour, and without the source's control characters, so that it may no longer apply."""
    texts = [(each, _ROLES.get(each[:1], "")) for line in lines for each in line.rstrip(b"\r\n").split(b"\n")]
    return "".join(
        style(text.decode("utf-8", "surrogateescape").expandtabs(), role) + "\n" for text, role in texts
    )
