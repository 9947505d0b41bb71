# SHIM
from wavefence.formats.listing.linear import label_sum

__all__ = ["label_sum"]
