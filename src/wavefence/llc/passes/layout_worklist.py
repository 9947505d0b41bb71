"""The order in which LLVM's passes for ALU delays and SGPR hazards visit blocks.

Their transfer functions are not monotone, so the state that they end in depends on this order. That is why
they do not use `graph.dataflow`: in its sweeps, some loops would get other waits than llc gives them.
"""

from typing import Final

from wavefence.ir.function import Block

# More than the height of either lattice. A state that changes this often oscillates, and llc would not end.
_MOST_CHANGES: Final = 400


class LayoutWorklist:
    """A stack that starts with every block, reachable or not, in layout order from the top."""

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
        """Count one change of this block's state, and return False once it is taken to oscillate."""
        self._changes[block.index] += 1
        return self._changes[block.index] <= _MOST_CHANGES
