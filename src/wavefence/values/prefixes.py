# SHIM
from wavefence.values.symbolic_paths import Prefix, Prefixes

__all__ = ["Prefix", "Prefixes"]
