"""What each block touches as a whole. An analysis of a few registers can then pass most blocks by."""

from wavefence.ir.function import Block, Function


class BlockSummary:
    """The unions over its instructions."""

    def __init__(self, block: Block) -> None:
        reads = writes = kind = 0
        for site in block.sites:
            instruction = site.instruction
            reads |= instruction.reads
            writes |= instruction.writes
            kind |= instruction.kind
        self.reads = reads
        self.writes = writes
        self.kind = kind


def _summaries(function: Function) -> list[BlockSummary]:
    return [BlockSummary(block) for block in function.blocks]


def summaries_of(function: Function) -> list[BlockSummary]:
    """By the block's index. They are kept with the function, whose code must no longer change."""
    return function.context.get_for(_summaries, function)
