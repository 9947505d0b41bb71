# SHIM
from wavefence.ir.edit import offsets_after_wait

__all__ = ["offsets_after_wait"]
