"""Worker processes for one sweep.

The standard library's pools cannot say which task a dead worker had, and they fail all the other tasks.
"""

import multiprocessing
import signal
import sys
from collections import deque
from collections.abc import Callable, Generator, Iterator
from contextlib import contextmanager, suppress
from multiprocessing.connection import Connection, wait
from typing import Final, Generic, TypeVar

from wavefence.llvm import signals

Item = TypeVar("Item")
Result = TypeVar("Result")

# Neighbouring files share most of their instructions, so a worker takes a batch of consecutive ones.
_MAX_BATCH: Final = 32
_BATCHES_PER_WORKER: Final = 4
_MAX_BUFFERED: Final = 1024  # results that wait in memory for an earlier one
_SECONDS_TO_END: Final = 10
_SIGKILL: Final = 9
# A fork starts with all that is imported already.
_Process: Final = (
    multiprocessing.get_context("fork").Process if sys.platform == "linux" else multiprocessing.Process
)


@contextmanager
def _signals_blocked() -> Iterator[None]:
    """Block signals while a worker starts, since it has its parent's handlers until it resets them."""
    if sys.platform == "win32":
        yield
        return
    before = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT, *signals.TERMINATING})
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)


def _reset_signals() -> None:
    """Ctrl-C is left to the parent, which ends its workers with SIGTERM."""
    signals.own_process()
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    for number in signals.TERMINATING:
        if number == signal.SIGTERM or signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, signal.SIG_DFL)
    if sys.platform != "win32":
        signal.pthread_sigmask(signal.SIG_UNBLOCK, signals.TERMINATING)


def _serve(
    work: Callable[[Item], Result], items: list[Item], pipe: Connection, others: list[Connection]
) -> None:
    _reset_signals()
    for other in others:  # a pipe shows the parent's death only once every inherited copy is closed
        other.close()
    with suppress(EOFError, ConnectionError):
        while True:
            for index in pipe.recv():
                pipe.send(work(items[index]))


class _Worker:
    def __init__(self, work: Callable[[Item], Result], items: list[Item], others: list[Connection]) -> None:
        self.pending: deque[int] = deque()
        self.pipe, theirs = multiprocessing.Pipe()
        self._process = _Process(target=_serve, args=(work, items, theirs, [self.pipe, *others]), daemon=True)
        with _signals_blocked():
            self._process.start()
        theirs.close()

    def assign(self, indexes: list[int]) -> None:
        self.pending.extend(indexes)
        with suppress(ConnectionError):  # `Pool._collect` notices a dead worker
            self.pipe.send(indexes)

    def stop(self) -> None:
        self.pipe.close()
        if self.pending:
            self._process.terminate()

    def join(self) -> str:
        """Waits for one that was stopped or has died, and returns how it ended."""
        self.pipe.close()
        self._process.join(_SECONDS_TO_END)
        self._process.kill()
        self._process.join()
        status = self._process.exitcode or 0
        if status == -_SIGKILL:
            return f"signal {_SIGKILL}, as happens when there is not enough memory"
        return f"signal {-status}" if status < 0 else f"exit status {status}"


class Pool(Generic[Item, Result]):
    """If a worker dies, `on_death(item, cause)` gives the result for its current item, and the rest go on."""

    def __init__(
        self,
        work: Callable[[Item], Result],
        on_death: Callable[[Item, str], Result],
        items: list[Item],
        size: int,
    ) -> None:
        self._work = work
        self._on_death = on_death
        self._items = items
        self._size = min(size, len(items))
        self._workers: list[_Worker] = []
        self._waiting = deque(range(len(items)))
        self._results: dict[int, Result] = {}

    def results(self) -> Generator[Result, None, None]:
        """In the order of the items. Closing the generator ends the workers."""
        with signals.unwinding():
            try:
                for index in range(len(self._items)):
                    while index not in self._results:
                        self._dispatch(index + _MAX_BUFFERED)
                        self._collect()
                    yield self._results.pop(index)
            finally:
                with signals.deferred():
                    for worker in self._workers:
                        worker.stop()
                    for worker in self._workers:
                        worker.join()

    def _dispatch(self, limit: int) -> None:
        while self._waiting and len(self._workers) < self._size:
            self._workers.append(_Worker(self._work, self._items, [each.pipe for each in self._workers]))
        for worker in self._workers:
            if not worker.pending and self._waiting and self._waiting[0] < limit:
                length = min(len(self._waiting) // (self._size * _BATCHES_PER_WORKER) + 1, _MAX_BATCH)
                worker.assign([self._waiting.popleft() for _ in range(length)])

    def _collect(self) -> None:
        busy = [worker for worker in self._workers if worker.pending]
        ready = wait([worker.pipe for worker in busy])
        for worker in [each for each in busy if each.pipe in ready]:
            index = worker.pending[0]
            try:
                self._results[index] = worker.pipe.recv()
                worker.pending.popleft()
            except (EOFError, OSError):
                self._results[index] = self._on_death(self._items[index], worker.join())
                self._waiting = deque(sorted([*list(worker.pending)[1:], *self._waiting]))
                self._workers.remove(worker)
