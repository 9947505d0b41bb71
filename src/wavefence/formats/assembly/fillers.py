# SHIM
from wavefence.formats.assembly.wait_edits import is_wait as is_wait

__all__ = ["is_wait"]
