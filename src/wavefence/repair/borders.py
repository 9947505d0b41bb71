"""The waits that must stay because of code that is not seen, or that cannot be edited.

On each counter, the last wait for 0 before such a place stays, and so do the waits from there on.
So it is reached with nothing more in flight than before. Likewise the waits after it stay, up to
the first for 0: only then is it known again what is in flight.
"""

from collections.abc import Callable
from typing import Final

from wavefence.checkers.waits.effects import wait_model
from wavefence.graph.dataflow import solve_bits
from wavefence.graph.flow import post_order, successor_indexes
from wavefence.ir.function import Block, Function
from wavefence.ir.instruction import Site
from wavefence.isa.wait_fields import COUNTERS, NO_WAIT

# A wait is also a wait state. No hazard needs more of them than this.
HAZARD_REACH: Final = 20
_ALL_COUNTERS: Final = (1 << COUNTERS) - 1

Border = tuple[Block, int]  # the place before the site at this position


def waits_beside(
    function: Function, borders: list[Border], step: int, reach: int, is_sure: Callable[[Site], bool]
) -> set[Site]:
    """The waits that must stay: those after the borders for a `step` of 1, and those before them for -1.

    All within `reach` instructions count too. Only a wait that `is_sure` ends the search.
    """
    model = wait_model(function, flat_is_global=True)
    found: set[Site] = set()
    seen: dict[Border, tuple[int, int]] = {}
    pending = [(border, _ALL_COUNTERS, reach) for border in borders]
    while pending:
        (block, position), open_counters, near = pending.pop()
        old_counters, old_near = seen.get((block, position), (0, 0))
        if not open_counters & ~old_counters and near <= old_near:
            continue
        seen[block, position] = open_counters | old_counters, max(near, old_near)
        if position == (len(block.sites) if step > 0 else 0):
            nexts = block.successors if step > 0 else block.predecessors
            pending += [((each, 0 if step > 0 else len(each.sites)), open_counters, near) for each in nexts]
            continue
        site = block.sites[position if step > 0 else position - 1]
        effect = model.effect(site.instruction, function.mir.ir)
        for counter, count in enumerate(effect.counts or []):
            if count != NO_WAIT and (near or open_counters >> counter & 1):
                found.add(site)
            if count == 0 and is_sure(site):
                open_counters &= ~(1 << counter)
        pending.append(((block, position + step), open_counters, max(near - 1, 0)))
    return found


def opening_waits(function: Function) -> set[Site]:
    """The waits on a counter before the function has used it, and so can only be for a caller."""
    model = wait_model(function, flat_is_global=True)
    found: set[Site] = set()

    def transfer(index: int, unused: int) -> int:
        if index == 0:
            unused = _ALL_COUNTERS
        for site in function.blocks[index].sites if unused else []:
            effect = model.effect(site.instruction, function.mir.ir)
            for counter, count in enumerate(effect.counts or []):
                if count != NO_WAIT and unused >> counter & 1:
                    found.add(site)
                if count == 0:
                    unused &= ~(1 << counter)
            for issue in effect.issues:
                unused &= ~(1 << issue.counter)
        return unused

    edges = successor_indexes(function)
    solve_bits(edges, post_order(0, edges)[::-1], transfer)
    return found
