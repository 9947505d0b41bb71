"""Worker processes for one sweep.

The standard library's pools cannot say which task a dead worker had, and give up on all the rest.
"""

import multiprocessing
import signal
import sys
from collections import deque
from collections.abc import Callable, Generator, Iterator
from contextlib import contextmanager, suppress
from multiprocessing.connection import Connection, wait
from typing import Final, Generic, TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")

# Neighbouring files share most of their instructions, so a worker takes a run of them.
_LONGEST_RUN: Final = 32
_RUNS_PER_WORKER: Final = 4
_MOST_AHEAD: Final = 1024  # results that wait in memory for an earlier one
_SECONDS_TO_END: Final = 2
# A fork starts with all that is imported already.
_Process: Final = (
    multiprocessing.get_context("fork").Process if sys.platform == "linux" else multiprocessing.Process
)


@contextmanager
def _interrupts_held() -> Iterator[None]:
    """So that Ctrl-C cannot reach a new worker before it has chosen to ignore that."""
    if sys.platform == "win32":
        yield
        return
    before = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT})
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)


def _serve(
    work: Callable[[Item], Result], items: list[Item], pipe: Connection, others: list[Connection]
) -> None:
    # The parent ends us, with a signal that becomes an exception so that temporary files are removed.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, lambda number, frame: sys.exit(128 + number))
    for other in others:  # while we hold these, nobody would notice that the parent is gone
        other.close()
    with suppress(EOFError, ConnectionError):
        while True:
            for index in pipe.recv():
                pipe.send(work(items[index]))


class _Worker:
    def __init__(self, work: Callable[[Item], Result], items: list[Item], others: list[Connection]) -> None:
        self.owed: deque[int] = deque()
        self.pipe, theirs = multiprocessing.Pipe()
        self._process = _Process(target=_serve, args=(work, items, theirs, [self.pipe, *others]), daemon=True)
        with _interrupts_held():
            self._process.start()
        theirs.close()

    def give(self, indexes: list[int]) -> None:
        self.owed.extend(indexes)
        with suppress(ConnectionError):  # its death is noticed when its answer is due
            self.pipe.send(indexes)

    def end(self) -> str:
        """Returns how it ended."""
        self.pipe.close()
        if self.owed:
            self._process.terminate()
        self._process.join(_SECONDS_TO_END)
        self._process.kill()
        self._process.join()
        status = self._process.exitcode or 0
        return f"signal {-status}" if status < 0 else f"exit status {status}"


class Pool(Generic[Item, Result]):
    """`lost` makes the result for an item whose worker died, given how it did."""

    def __init__(
        self,
        work: Callable[[Item], Result],
        lost: Callable[[Item, str], Result],
        items: list[Item],
        size: int,
    ) -> None:
        self._work = work
        self._lost = lost
        self._items = items
        self._size = min(size, len(items))
        self._workers: list[_Worker] = []
        self._waiting = deque(range(len(items)))
        self._results: dict[int, Result] = {}

    def results(self) -> Generator[Result, None, None]:
        """In the order of the items. Closing the generator ends the workers."""
        try:
            for index in range(len(self._items)):
                while index not in self._results:
                    self._hand_out(index + _MOST_AHEAD)
                    self._collect()
                yield self._results.pop(index)
        finally:
            for worker in self._workers:
                worker.end()

    def _hand_out(self, limit: int) -> None:
        while self._waiting and len(self._workers) < self._size:
            self._workers.append(_Worker(self._work, self._items, [each.pipe for each in self._workers]))
        for worker in self._workers:
            if not worker.owed and self._waiting and self._waiting[0] < limit:
                length = min(len(self._waiting) // (self._size * _RUNS_PER_WORKER) + 1, _LONGEST_RUN)
                worker.give([self._waiting.popleft() for _ in range(length)])

    def _collect(self) -> None:
        busy = [worker for worker in self._workers if worker.owed]
        ready = wait([worker.pipe for worker in busy])
        for worker in [each for each in busy if each.pipe in ready]:
            index = worker.owed[0]
            try:
                self._results[index] = worker.pipe.recv()
                worker.owed.popleft()
            except (EOFError, OSError):
                self._results[index] = self._lost(self._items[index], worker.end())
                self._waiting = deque(sorted([*list(worker.owed)[1:], *self._waiting]))
                self._workers.remove(worker)
