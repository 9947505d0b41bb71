"""Care of the caches that all work in one process shares: one user at a time, and bounded memory."""

import gc
import os
import sys
from _thread import RLock
from typing import Final

from wavefence.ir.memo import forget_all

# The caches and the pipe to the disassembler are not made for threads, which would gain nothing
# on work that holds the interpreter. A fork waits too, so that no child gets them half changed.
LOCK: Final = RLock()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=LOCK.acquire, after_in_parent=LOCK.release, after_in_child=LOCK.release)

_INSTRUCTIONS_PER_LOOK: Final = 100_000
_MOST_NEW_OBJECTS: Final = 7_000_000  # some 650 MiB


class Housekeeper:
    """Collects garbage only when memory has grown large, and drops the caches if that is not enough."""

    def __init__(self) -> None:
        self._instructions = 0
        self._objects_at_rest = 0

    def note_done(self, instructions: int) -> None:
        self._instructions += instructions
        if self._instructions < _INSTRUCTIONS_PER_LOOK:
            return
        self._instructions = 0
        self._objects_at_rest = self._objects_at_rest or sys.getallocatedblocks()
        if self._growth() < _MOST_NEW_OBJECTS:
            return
        gc.collect(0)  # only what is new since the last time, so the caches are gone through once
        if self._growth() > _MOST_NEW_OBJECTS * 0.8:
            forget_all()
            gc.collect()
            self._objects_at_rest = sys.getallocatedblocks()

    def _growth(self) -> int:
        return sys.getallocatedblocks() - self._objects_at_rest


HOUSEKEEPER: Final = Housekeeper()
