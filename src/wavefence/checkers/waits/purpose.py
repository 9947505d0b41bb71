# SHIM
from wavefence.checkers.waits.operations import Purpose, purposes_of

__all__ = ["Purpose", "purposes_of"]
