"""Care of the caches that all work in one process shares: one user at a time, and bounded memory."""

import gc
import os
import sys
from _thread import RLock
from typing import Final

from wavefence.code.memo import forget_all

# The caches and the pipe to the disassembler are not made for threads, which would gain nothing
# on work that holds the interpreter. A fork waits too, so that no child gets them half changed.
LOCK: Final = RLock()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=LOCK.acquire, after_in_parent=LOCK.release, after_in_child=LOCK.release)

_INSTRUCTIONS_PER_ROUND: Final = 100_000
_MOST_NEW_OBJECTS: Final = 4_000_000  # a few hundred MiB


class Housekeeper:
    """Frees finished functions often, and the caches only once they have grown large."""

    def __init__(self) -> None:
        self._instructions = 0
        self._objects_at_rest = 0

    def note_done(self, instructions: int) -> None:
        self._instructions += instructions
        if self._instructions < _INSTRUCTIONS_PER_ROUND:
            return
        self._instructions = 0
        gc.collect(0)  # only what is new since the last round, so the caches are not gone through
        objects = sys.getallocatedblocks()
        self._objects_at_rest = self._objects_at_rest or objects
        if objects > self._objects_at_rest + _MOST_NEW_OBJECTS:
            forget_all()
            gc.collect()
            self._objects_at_rest = sys.getallocatedblocks()


HOUSEKEEPER: Final = Housekeeper()
