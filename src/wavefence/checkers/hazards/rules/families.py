# SHIM
from wavefence.checkers.hazards.rules import hazard_rules

__all__ = ["hazard_rules"]
