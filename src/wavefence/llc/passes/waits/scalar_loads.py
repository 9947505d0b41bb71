"""A store must not overtake a scalar load from the same place, which goes through another cache."""

from wavefence.graph.flow import DominatorTree, post_dominators
from wavefence.ir.function import Block, Function
from wavefence.ir.instruction import Instruction


class ScalarLoads:
    """Like LLVM, this goes by IR pointer in the order of visits, not along paths."""

    def __init__(self, function: Function) -> None:
        self._function = function
        self._blocks: dict[str, Block] = {}
        self._post_dominators: DominatorTree | None = None

    def record(self, load: Instruction, block: Block) -> None:
        for access in load.memory:
            if "invariant" not in access.flags:
                self._blocks.setdefault(access.value, block)

    def is_overwritten_by(self, instruction: Instruction, block: Block) -> bool:
        overwrites = False
        for access in instruction.memory:
            if access.stores and access.value in self._blocks:
                overwrites = True
                if self._always_follows(block, self._blocks[access.value]):
                    del self._blocks[access.value]
        return overwrites

    def _always_follows(self, later: Block, earlier: Block) -> bool:
        if later is earlier:
            return True
        if self._post_dominators is None:
            self._post_dominators = post_dominators(self._function)
        return self._post_dominators.dominates(later, earlier)
