"""Progress for a log, where a bar cannot be redrawn."""

import time
from typing import Final, TextIO

SECONDS_BETWEEN_LINES: Final = 30.0


class LogProgress:
    """A line now and then, so a short run has none."""

    def __init__(self, stream: TextIO, total: int) -> None:
        self._stream = stream
        self._total = total
        self._started = self._written_at = time.monotonic()

    def show(self, done: int) -> None:
        now = time.monotonic()
        if not 0 < done < self._total or now - self._written_at < SECONDS_BETWEEN_LINES:
            return
        self._written_at = now
        left = (now - self._started) * (self._total - done) / done
        line = f"wavefence: checked {done:,} of {self._total:,} files, about {left:.0f} s left"
        print(line, file=self._stream, flush=True)

    def clear(self) -> None:
        """A log keeps its lines."""
