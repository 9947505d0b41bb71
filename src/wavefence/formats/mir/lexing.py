"""Cutting up lines of MIR and IR, where strings and brackets hide commas and comments."""

import re
from typing import Final

from wavefence.errors import InputError

_QUOTED: Final = r'"[^"]*"|`[^`]*`'
_COMMENT: Final = re.compile(_QUOTED + r"|/\*.*?\*/|;.*")
_STRUCTURE: Final = re.compile(_QUOTED + r"|[,()\[\]{}<>\"`]")
_STRINGS: Final = re.compile(_QUOTED)
_NUMBER: Final = re.compile(r"-?[0-9]{1,40}|0x[0-9a-fA-F]{1,40}")


def _unless_quoted(match: re.Match[str]) -> str:
    return match[0] if match[0][0] in '"`' else ""


def without_comments(line: str) -> str:
    if ";" in line or "/*" in line:
        line = _COMMENT.sub(_unless_quoted, line)
    return line.strip()


def _blank(match: re.Match[str]) -> str:
    return "_" * len(match[0])


def masked(text: str) -> str:
    """The text with its strings blanked out, to be searched for punctuation."""
    return _STRINGS.sub(_blank, text) if '"' in text or "`" in text else text


def split_list(text: str) -> list[str]:
    """Split at the commas that are outside all strings and brackets."""
    items: list[str] = []
    depth = start = 0
    for match in _STRUCTURE.finditer(text):
        mark = match[0]
        if mark == ",":
            if depth == 0:
                items.append(text[start : match.start()].strip())
                start = match.end()
        elif mark in ("(", "[", "{", "<"):
            depth += 1
        elif mark in (")", "]", "}", ">"):
            depth -= 1
        elif len(mark) == 1:
            raise InputError("a string is not closed")
    if depth:
        raise InputError("brackets are not balanced")
    items.append(text[start:].strip())
    return items


def whole_number(text: str) -> int:
    if _NUMBER.fullmatch(text) is None:
        raise InputError(f"expected a number, not '{text[:40]}'")
    return int(text, 16) if text.startswith("0x") else int(text)
