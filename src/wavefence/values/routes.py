# SHIM
from wavefence.values.symbolic_paths import SymbolicPath as Route
from wavefence.values.symbolic_paths import SymbolicPaths as Routes

__all__ = ["Route", "Routes"]
