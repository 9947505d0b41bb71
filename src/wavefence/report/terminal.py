"""Text on its way to a terminal: colour where it is wanted, and no control characters from the input."""

import os
from typing import Final, TextIO

_COLOURS: Final = {
    "error": "1;31", "warning": "1;35", "note": "1;36", "unchecked": "1;33",
    "good": "32", "bold": "1", "dim": "2",
}  # fmt: skip


def _escaped(character: str) -> str:
    if "\udc80" <= character <= "\udcff":  # a byte that is not UTF-8
        return f"\\x{ord(character) & 0xFF:02x}"
    return " " if character == "\t" else ascii(character)[1:-1]


def printable(text: str) -> str:
    """One line that shows as what it is, whatever a file name, a symbol or a source holds."""
    if text.isprintable():
        return text
    return "".join(character if character.isprintable() else _escaped(character) for character in text)


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


class Style:
    """Called with some text and its role, it gives that text printable, and coloured if it may be."""

    def __init__(self, has_colour: bool = False) -> None:
        self._has_colour = has_colour

    def __call__(self, text: str, role: str = "") -> str:
        text = printable(text)
        return f"\x1b[{_COLOURS[role]}m{text}\x1b[0m" if self._has_colour and role and text else text


def is_terminal(stream: TextIO) -> bool:
    return stream.isatty() and os.environ.get("TERM") != "dumb"


def style_for(stream: TextIO, choice: str = "auto") -> Style:
    """`choice` is auto, always or never."""
    if choice == "auto":
        return Style(is_terminal(stream) and not os.environ.get("NO_COLOR"))
    return Style(choice == "always")
