# SHIM
from wavefence.graph.cloning import draft_of, edit_in_place

__all__ = ["draft_of", "edit_in_place"]
