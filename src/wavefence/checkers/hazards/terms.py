# SHIM
from wavefence.checkers.hazards.model import NEVER

__all__ = ["NEVER"]
