# SHIM
from wavefence.formats.assembly.variants import ported as ported

__all__ = ["ported"]
