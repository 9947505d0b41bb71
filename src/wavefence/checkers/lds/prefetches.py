"""Reads whose results are not used on some way out of their block.

A pipelined loop reads ahead for a trip that may never come. It does no harm if another wave overwrites those
bytes once the loop has been left.
"""

from wavefence.checkers.lds import uses
from wavefence.checkers.lds.events import Access, Node
from wavefence.checkers.lds.steps import Point, Schedule
from wavefence.graph.dataflow import solve_bits
from wavefence.graph.flow import predecessor_indexes
from wavefence.ir.function import Block, Function
from wavefence.isa.registers import VECTOR_UNITS


class Prefetches:
    def __init__(self, function: Function, schedule: Schedule) -> None:
        self._blocks = function.blocks
        self._steps = schedule.steps
        self._loops = schedule.loops
        order = list(range(len(function.blocks) - 1, -1, -1))
        self._live_in = solve_bits(predecessor_indexes(function), order, self._live_before)
        self._results: dict[Point, int] = {}

    def _live_before(self, index: int, live: int) -> int:
        for site in reversed(self._blocks[index].sites):
            instruction = site.instruction
            live = live & ~instruction.writes | instruction.reads
        return live & VECTOR_UNITS

    def _result_of(self, point: Point) -> int:
        """Its registers, if only later blocks use them."""
        if point not in self._results:
            units = point.site.instruction.writes & VECTOR_UNITS if point.roles == uses.READS else 0
            later = point.block.sites[point.position + 1 :]
            is_used_here = any(site.instruction.reads & units for site in later)
            is_used_later = any(self._live_in[each.index] & units for each in point.block.successors)
            self._results[point] = units if is_used_later and not is_used_here else 0
        return self._results[point]

    def _block_at(self, place: int) -> Block:
        loop = self._loops.get(place)
        return self._steps[place if loop is None else loop.head].block

    def wasted(self, node: Node, successor: Node) -> list[Access]:
        """The node's reads that are of no use once its waves have gone on as they do in this successor."""
        found: list[Access] = []
        for event in node.events:
            if not isinstance(event, Access) or not self._result_of(event.instruction):
                continue
            point = event.instruction
            places = [place for place, waves in successor.state.cohorts if waves & event.waves]
            blocks = [self._block_at(place) for place in places if place < len(self._steps)]
            if (
                blocks
                and len(blocks) == len(places)
                and all(
                    each is not point.block
                    and each in point.block.successors
                    and not self._live_in[each.index] & self._result_of(point)
                    for each in blocks
                )
            ):
                found.append(event)
        return found
