"""Raises numbers in a source's kernel descriptors and metadata. No line moves, and no code."""

import re
from typing import Final

from wavefence.formats.assembly.source import Source
from wavefence.formats.program import EditRefused
from wavefence.ir.edit import RaiseNumber

_NUMBER: Final = r"(0[xX][0-9a-fA-F]+|0|[1-9][0-9]*)"
_DIRECTIVE: Final = rf"\s*(?:=\s*)?{_NUMBER}\s*$"
_KEY: Final = rf"""["']?\s*:\s*{_NUMBER}\s*(?:$|[,}}#])"""


def _line_of(source: Source, number: RaiseNumber) -> int:
    need = f"{number.name} must be at least {number.new}"
    if number.at is None:
        raise EditRefused(source.name, 1, f"{need}, but the kernel does not declare it by that name")
    if number.at.file:
        raise EditRefused(number.at.file, number.at.line, f"{need}, but it is in an included file")
    return number.at.line


def _span(source: Source, line: int, number: RaiseNumber) -> tuple[int, int]:
    """Where the number is in its line. A statement keeps its columns, and has its comments blanked."""
    pattern = re.escape(number.name) + (_DIRECTIVE if number.name.startswith(".amdhsa_") else _KEY)
    found = list(re.finditer(pattern, source.statement(line).code.partition("\n")[0]))
    if len(found) != 1 or int(found[0][1], 0) != number.old:
        reason = f"{number.name} must be at least {number.new}, but it is not a plain number of its own"
        raise EditRefused(source.name, line, reason)
    return found[0].span(1)


def with_raised_numbers(
    source: Source, raises: list[RaiseNumber]
) -> tuple[bytes, list[tuple[int, RaiseNumber]]]:
    """The new text, and each change with its line. Raises EditRefused.

    A line in a macro may declare several kernels, and gets the largest number that any of them needs.
    """
    largest: dict[tuple[int, int, int], RaiseNumber] = {}
    for number in sorted(raises, key=lambda each: each.new):
        line = _line_of(source, number)
        largest[(line, *_span(source, line, number))] = number
    lines = source.lines.copy()
    for line, start, end in sorted(largest, reverse=True):
        text, new = lines[line - 1], largest[line, start, end].new
        spelled = f"{text[start : start + 2]}{new:x}" if "x" in text[start:end].lower() else str(new)
        lines[line - 1] = text[:start] + spelled + text[end:]
    return source.encode(lines), [(place[0], largest[place]) for place in sorted(largest)]
