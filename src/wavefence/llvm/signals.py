"""Letting SIGTERM and SIGHUP end child processes and remove temporary files first.

Compiled code runs no Python signal handler until it returns. So the handlers are in place only while
there is something to clean up, and at other times the signal ends the process at once.
"""

import signal
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from types import FrameType
from typing import Final

TERMINATING: Final = [getattr(signal, name) for name in ("SIGTERM", "SIGHUP") if hasattr(signal, name)]
_Handler = Callable[[int, FrameType | None], None]
_owns_process = False


class Terminated(SystemExit):
    def __init__(self, number: int) -> None:
        super().__init__(128 + number)
        self.number = number


def own_process() -> None:
    """Allows signal handlers. The command calls this; the Python API leaves its caller's signals alone."""
    global _owns_process
    _owns_process = True


@contextmanager
def _handling(numbers: Iterable[int], handler: _Handler) -> Iterator[None]:
    before = {number: signal.signal(number, handler) for number in (numbers if _owns_process else ())}
    try:
        yield
    finally:
        for number, old in before.items():
            signal.signal(number, old)


@contextmanager
def unwinding() -> Iterator[None]:
    """Turns the first SIGTERM or SIGHUP into `Terminated`, unless it is ignored, as under nohup."""
    received: list[int] = []

    def unwind(number: int, frame: FrameType | None) -> None:
        if not received:  # a second one must not cut the cleaning short
            received.append(number)
            raise Terminated(number)

    with _handling([each for each in TERMINATING if signal.getsignal(each) == signal.SIG_DFL], unwind):
        yield


@contextmanager
def deferred() -> Iterator[None]:
    """Delays SIGINT, SIGTERM and SIGHUP to the end of the block. Children would inherit a signal mask."""
    received: list[int] = []
    numbers = [each for each in (signal.SIGINT, *TERMINATING) if signal.getsignal(each) != signal.SIG_IGN]
    try:
        with _handling(numbers, lambda number, frame: received.append(number)):
            yield
    finally:
        if received:
            signal.raise_signal(received[0])
