# SHIM
from wavefence.checkers.finding import NO_WAIVERS, Waivers

__all__ = ["NO_WAIVERS", "Waivers"]
