"""Output for a terminal: colour, escaping of control characters in the input, and a progress bar."""

import os
import time
from typing import Final, TextIO

_COLOURS: Final = {
    "error": "1;31", "warning": "1;35", "note": "1;36", "unchecked": "1;33",
    "good": "32", "bold": "1", "dim": "2",
}  # fmt: skip
_BAR_WIDTH: Final = 24
_SECONDS_BETWEEN_DRAWS: Final = 0.1


def _escaped(character: str) -> str:
    if "\udc80" <= character <= "\udcff":  # a byte that is not UTF-8
        return f"\\x{ord(character) & 0xFF:02x}"
    return " " if character == "\t" else ascii(character)[1:-1]


def printable(text: str) -> str:
    """Escape control characters, so that a file name, symbol or source line cannot steer the terminal."""
    if text.isprintable():
        return text
    return "".join(character if character.isprintable() else _escaped(character) for character in text)


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


class Style:
    """`style(text, role)` escapes the text and, if colour is on, colours it for that role."""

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


class Progress:
    """It draws nothing for a single unit, or where the stream is no terminal."""

    def __init__(self, stream: TextIO, total: int) -> None:
        self._stream = stream
        self._total = total
        self._is_wanted = total > 1 and is_terminal(stream)
        self._started = time.monotonic()
        self._drawn_at: float | None = None

    def show(self, done: int) -> None:
        now = time.monotonic()
        if not self._is_wanted or (self._drawn_at and now - self._drawn_at < _SECONDS_BETWEEN_DRAWS):
            return
        self._drawn_at = now
        bar = "#" * (_BAR_WIDTH * done // self._total)
        left = f", {(now - self._started) * (self._total - done) / done:.0f} s left" if done else ""
        self._write(f"[{bar:{_BAR_WIDTH}}] {done:,}/{self._total:,}{left}")

    def clear(self) -> None:
        """Call this before anything else is written to the terminal."""
        if self._drawn_at:
            self._drawn_at = None
            self._write("")

    def _write(self, line: str) -> None:
        self._stream.write(f"\r{line}\x1b[K")
        self._stream.flush()
