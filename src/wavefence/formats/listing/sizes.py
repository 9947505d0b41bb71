# SHIM
from wavefence.formats.listing.linear import encoded_size

__all__ = ["encoded_size"]
