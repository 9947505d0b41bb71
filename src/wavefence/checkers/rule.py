# SHIM
from wavefence.checkers.finding import Rule

__all__ = ["Rule"]
