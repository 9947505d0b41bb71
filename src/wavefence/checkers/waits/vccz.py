# SHIM
from wavefence.checkers.waits.state import is_vccz_stale_after as is_stale_after
from wavefence.checkers.waits.state import vccz_refresh as refresh

__all__ = ["is_stale_after", "refresh"]
