"""Gives each thread of each process its own `Context`, and bounds that context's memory.

A context outlives the call that made it, so that the next call finds the decoder running and the caches warm.
"""

import gc
import os
import threading
import weakref
from typing import Final

from wavefence.context import Context
from wavefence.ir.function import Function

# Caches grow with the instructions that were read, so a context is replaced after this many.
INSTRUCTIONS_PER_CONTEXT = 3_000_000
_COST_OF_A_UNIT: Final = 200  # in instructions, so that any number of empty files is bounded too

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
        self._instructions = 0
        self._instructions_of_unit = 0

    def start_unit(self) -> Context:
        """The context for the next source file or code object. Earlier units must no longer be in use."""
        if self._instructions >= INSTRUCTIONS_PER_CONTEXT:
            self.context.close()
            gc.collect()  # the command runs with the cycle collector off
            self._instructions = 0
        self._instructions += _COST_OF_A_UNIT
        self._instructions_of_unit = 0
        return self.context

    def count_work(self, instructions: int) -> None:
        """Call this between functions. A unit that alone exceeds the limit loses the caches too."""
        self.context.forget_instances(Function)  # or copies that nobody released would stay alive
        self._instructions += instructions
        self._instructions_of_unit += instructions
        if self._instructions_of_unit >= INSTRUCTIONS_PER_CONTEXT:
            self.context.drop_caches()
            gc.collect()
            self._instructions_of_unit = 0


def current_session() -> Session:
    """The calling thread's. A forked child gets a new one, since it must not share its parent's pipes."""
    session: Session | None = getattr(_thread, "session", None)
    if session is None or session.process != os.getpid():
        session = _thread.session = Session()
    return session
