"""Building a control flow graph out of copies of blocks."""

from wavefence.ir.function import Block, Function


def clone_blocks(into: Function, originals: list[Block], edges: list[list[int]]) -> list[Block]:
    """Add a copy of each original, which may occur many times, and link the copies by their positions.

    A copy shares its original's list of sites: assign it another list to change it.
    """
    copies = [into.add_block(original.label) for original in originals]
    for position, copy in enumerate(copies):
        copy.sites = originals[position].sites
        for target in edges[position]:
            copy.link(copies[target])
    return copies
