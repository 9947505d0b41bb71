"""How closely a run follows the code. At any precision, it covers all that the code can do."""

from typing import Final

EXACT: Final = 0
# It settles loops as early as it can, and forgets at each latch what the branches have said.
HASTY: Final = 1
# Tests of the inputs go either way in each lane, unless an address or a barrier depends on them. A loop whose
# length is an input gets a few exact trips. Its paths may be impossible, so it can only prove code safe.
COARSE: Final = 2
