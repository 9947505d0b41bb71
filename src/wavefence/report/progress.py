"""A progress bar for a terminal."""

import time
from typing import Final, TextIO

from wavefence.report.terminal import is_terminal

_WIDTH: Final = 24
_SECONDS_BETWEEN_DRAWS: Final = 0.1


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
        bar = "#" * (_WIDTH * done // self._total)
        left = f", {(now - self._started) * (self._total - done) / done:.0f} s left" if done else ""
        self._write(f"[{bar:{_WIDTH}}] {done:,}/{self._total:,}{left}")

    def clear(self) -> None:
        """Call this before anything else is written to the terminal."""
        if self._drawn_at:
            self._drawn_at = None
            self._write("")

    def _write(self, line: str) -> None:
        self._stream.write(f"\r{line}\x1b[K")
        self._stream.flush()
