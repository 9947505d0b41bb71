# SHIM
from wavefence.repair.tighten import Move

__all__ = ["Move"]
