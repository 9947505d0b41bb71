# SHIM
from wavefence.values.correlation import BranchCorrelation as Doubts
from wavefence.values.correlation import Edge

__all__ = ["Doubts", "Edge"]
