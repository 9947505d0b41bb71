"""Runs analysis in another process. Compiled code cannot be interrupted, but a process can be ended."""

import asyncio
import pickle
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any, Final, TypeVar

from wavefence.errors import WavefenceError
from wavefence.lsp import jobs

Result = TypeVar("Result")

# A job that nobody waits for may run this long in all, since a new process starts with cold caches.
_GRACE_SECONDS: Final = 1.0


class Worker:
    """One job at a time, in the order of the calls. Cancelling a call drops its job."""

    def __init__(self) -> None:
        self._lock = asyncio.Lock()
        self._process: asyncio.subprocess.Process | None = None
        self._running: asyncio.Task[Any] | None = None
        self._started = 0.0

    async def run(self, function: Callable[..., Result], *arguments: object) -> Result:
        """Raises WavefenceError, whatever went wrong."""
        async with self._lock:
            await self._end_abandoned_job()
            self._started = time.monotonic()
            self._running = asyncio.create_task(self._exchange(pickle.dumps((function, arguments))))
            result: Result = await asyncio.shield(self._running)
        if isinstance(result, WavefenceError):
            raise result
        return result

    async def _end_abandoned_job(self) -> None:
        if self._running is not None:
            await asyncio.wait([self._running], timeout=self._started + _GRACE_SECONDS - time.monotonic())
            if not self._running.done():
                self.stop()

    async def _exchange(self, job: bytes) -> Any:
        try:
            if self._process is None or self._process.returncode is not None:
                pipe = asyncio.subprocess.PIPE
                # -P keeps the working folder, which is the user's project, off the module path.
                command = [sys.executable, "-P", "-m", jobs.__name__]
                self._process = await asyncio.create_subprocess_exec(*command, stdin=pipe, stdout=pipe)
            process = self._process
            assert process.stdin and process.stdout
            process.stdin.write(job)
            (length,) = jobs.LENGTH.unpack(await process.stdout.readexactly(jobs.LENGTH.size))
            return pickle.loads(await process.stdout.readexactly(length))
        except OSError as error:
            return WavefenceError(f"the process that checks cannot be run: {error.strerror}")
        except asyncio.IncompleteReadError:
            self._process = None
            return WavefenceError("the process that was checking it died")

    async def close(self) -> None:
        process = self._process
        self.stop()
        if process is not None:
            await process.wait()

    def stop(self) -> None:
        """The next job starts a new process."""
        if self._running is not None:
            self._running.cancel()
        if self._process is not None:
            with suppress(ProcessLookupError):
                self._process.terminate()
        self._process = self._running = None
