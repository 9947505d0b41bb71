# SHIM
from wavefence.llc.passes.base import PASS_NAMES

__all__ = ["PASS_NAMES"]
