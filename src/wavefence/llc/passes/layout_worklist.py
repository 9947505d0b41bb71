"""The order in which LLVM's two ALU passes visit blocks.

Their steps are not monotonic, so the state that they end in depends on this order.
"""

from typing import Final

from wavefence.ir.function import Block

# More than a state can grow. A loop that changes so often is swinging between states, and would
# keep llc busy for ever.
_MOST_CHANGES: Final = 400


class LayoutWorklist:
    """Every block in layout order, reachable or not; but one that is added again comes next."""

    def __init__(self, blocks: list[Block]) -> None:
        self._stack = blocks[::-1]
        self._queued = [True] * len(blocks)
        self._changes = [0] * len(blocks)

    def take(self) -> Block | None:
        if not self._stack:
            return None
        block = self._stack.pop()
        self._queued[block.index] = False
        return block

    def add(self, block: Block) -> None:
        if not self._queued[block.index]:
            self._queued[block.index] = True
            self._stack.append(block)

    def may_change(self, block: Block) -> bool:
        """Count one change of this block's state, and say whether it is still on its way to an end."""
        self._changes[block.index] += 1
        return self._changes[block.index] <= _MOST_CHANGES
