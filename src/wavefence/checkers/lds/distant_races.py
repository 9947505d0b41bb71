"""Joins the missing barriers of a loop whose races span several trips.

With rotating buffers, a write meets a read of some trips before. Every place in the loop lies between the
two, though the code alone shows only the short way round.
"""

from wavefence.checkers.lds import uses
from wavefence.checkers.lds.analysis import Analysis
from wavefence.checkers.lds.events import Access
from wavefence.checkers.lds.placement import Cut, Placement
from wavefence.checkers.lds.steps import Point
from wavefence.graph.dataflow import solve_bits


def _unordered(analysis: Analysis, fence: Point) -> list[int]:
    """By their numbers, the accesses from which each can be reached without a pass of this instruction."""
    nodes = analysis.execution.nodes
    before = [0] * len(analysis.execution.accesses)

    def after(index: int, bits: int) -> int:
        for event in nodes[index].events:
            if event.point is fence:
                bits = 0
            if isinstance(event, Access):
                before[event.number] |= bits
                bits |= 1 << event.number
        return bits

    solve_bits([[each.index for each in node.successors] for node in nodes], list(range(len(nodes))), after)
    return before


def _is_ended(cut: Cut, analysis: Analysis, unordered: list[int]) -> bool:
    """A cut lists one race for each pair of instructions, so this looks at their other trips too."""
    pairs = {(each.earlier.access.instruction, each.later.access.instruction) for each in cut.races}
    wanted = {later for _, later in pairs}
    for later, bits in analysis.phases.races.items() if analysis.phases else []:
        for earlier in analysis.overlaps.parts_in(bits) if later.access.instruction in wanted else []:
            is_listed = (earlier.access.instruction, later.access.instruction) in pairs
            is_open = unordered[later.access.number] >> earlier.access.number & 1 != 0
            if is_listed and (is_open or earlier.access is later.access):
                return False
    return True


def joined_cuts(cuts: list[Cut], analysis: Analysis, placement: Placement) -> list[Cut]:
    """Without those whose races the barrier of another ends too."""
    in_loops = [each for each in cuts if each.is_legal and placement.depth(placement.best_place(each)[0])]
    joined: set[Cut] = set()
    for cut in in_loops if len(in_loops) > 1 else []:
        block, position = placement.best_place(cut)
        points = [each for each in analysis.code.steps[block.index] if isinstance(each, Point)]
        fences = [each for each in points if each.position >= position and each.roles & uses.ACCESSES]
        if cut in joined or not fences:
            continue
        unordered = _unordered(analysis, fences[0])
        for other in in_loops:
            if other is not cut and other not in joined and _is_ended(other, analysis, unordered):
                joined.add(other)
                cut.races += other.races
                cut.places = placement.only(block, position)
    return [each for each in cuts if each not in joined]
