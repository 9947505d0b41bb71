# SHIM
from wavefence.checkers.hazards.model import PIPELINE

__all__ = ["PIPELINE"]
