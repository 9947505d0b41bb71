"""Gives each thread of each process its own `Context`, and bounds that context's memory.

A context outlives the call that made it, so that the next call finds the decoder running and the caches warm.
"""

import gc
import os
import threading
import time
import weakref
from itertools import chain
from operator import attrgetter
from typing import Final

from wavefence.context import Context
from wavefence.ir.function import Function
from wavefence.ir.instruction import Instruction

# Work is counted in instructions read. A context's caches are dropped after this much, at some 400 MiB.
WORK_PER_CONTEXT = 20_000_000
_DISTINCT_INSTRUCTION_WORK: Final = 200  # it is decoded and analysed, and that takes up to 4 KiB of cache
_UNIT_WORK: Final = 1_000  # so that any number of empty files is bounded too

LOADED_AT: Final = time.time_ns()  # a file of ours that changed later may not be the code that runs

_thread: Final = threading.local()


def _end_processes(context: Context, owner: int) -> None:
    if os.getpid() == owner:  # a forked child must not end its parent's decoder
        context.end_processes()


class Session:
    """One context and the work done with it. It ends with its thread, or when the interpreter exits."""

    def __init__(self) -> None:
        self.context = Context()
        self.process = os.getpid()
        self.end = weakref.finalize(self, _end_processes, self.context, self.process)
        self._seen: set[Instruction] = set()
        self._toolchain = b""
        self._has_run = False
        self._work = 0

    def start_unit(self, is_text: bool, toolchain: bytes = b"") -> Context:
        """The context for the next source file or code object. Earlier units must no longer be in use.

        With a `toolchain`, the context holds nothing that another LLVM may have decoded.
        """
        is_stale = self._has_run and toolchain not in (b"", self._toolchain)
        self._toolchain, self._has_run = toolchain, True
        if is_stale:
            self.context.close()
        if is_stale or self._work >= WORK_PER_CONTEXT:
            self._drop_caches()
        elif is_text and self._work and not gc.isenabled():
            gc.collect(0)  # reading text leaves much cyclic garbage; generation 0 is all that is new
        self._work += _UNIT_WORK
        return self.context

    def count_work(self, function: Function) -> None:
        """Call this for each function that was read, at a time when no analysis is running."""
        known = len(self._seen)
        sites = chain.from_iterable(map(attrgetter("sites"), function.blocks))
        instructions = list(map(attrgetter("instruction"), sites))
        self._seen.update(instructions)
        self._work += len(instructions) + (len(self._seen) - known) * _DISTINCT_INSTRUCTION_WORK
        self.context.forget_instances(Function)  # or copies that nobody released would stay alive
        if self._work >= WORK_PER_CONTEXT:
            self._drop_caches()

    def _drop_caches(self) -> None:
        self.context.trim()  # a decoder that is still in use starts its process again
        self._seen.clear()
        self._work = 0
        gc.collect()  # the command runs with the cycle collector off


def current_session() -> Session:
    """The calling thread's. A forked child gets a new one, since it must not share its parent's pipes."""
    session: Session | None = getattr(_thread, "session", None)
    if session is None or session.process != os.getpid():
        session = _thread.session = Session()
    return session
