# SHIM
from wavefence.checkers.waits.state import UNKNOWN_BARRIER, barrier_of, joined_barrier

__all__ = ["UNKNOWN_BARRIER", "barrier_of", "joined_barrier"]
