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
from wavefence.isa import kinds
from wavefence.isa.registers import VECTOR_UNITS, without


class Prefetches:
    def __init__(self, function: Function, schedule: Schedule) -> None:
        self._blocks = function.blocks
        self._steps = schedule.steps
        self._loops = schedule.loops
        order = list(range(len(function.blocks) - 1, -1, -1))
        self._live_in = solve_bits(predecessor_indexes(function), order, self._live_before)
        self._results: dict[Block, dict[int, int]] = {}

    def _live_before(self, index: int, live: int) -> int:
        for site in reversed(self._blocks[index].sites):
            instruction = site.instruction
            live = without(live, instruction.writes) | instruction.reads
        return live & VECTOR_UNITS

    def _results_in(self, block: Block) -> dict[int, int]:
        """By position, the registers of each LDS read that only later blocks use."""
        if block not in self._results:
            results = self._results[block] = {}
            used_later = used_here = 0
            for successor in block.successors:
                used_later |= self._live_in[successor.index]
            for position in range(len(block.sites) - 1, -1, -1):
                instruction = block.sites[position].instruction
                units = instruction.writes & VECTOR_UNITS if instruction.kind & kinds.DS else 0
                if units & used_later and not units & used_here:
                    results[position] = units
                used_here |= instruction.reads
        return self._results[block]

    def reads_ahead(self, point: Point) -> bool:
        return point.position in self._results_in(point.block)

    def _block_at(self, place: int) -> Block:
        loop = self._loops.get(place)
        return self._steps[place if loop is None else loop.head].block

    def wasted(self, node: Node, successor: Node) -> list[Access]:
        """The node's reads that are of no use once its waves have gone on as they do in this successor."""
        block = node.block
        results = self._results_in(block) if block is not None else {}
        if block is None or not results:
            return []
        reads = [
            each
            for each in node.events
            if isinstance(each, Access)
            and each.instruction.roles == uses.READS
            and each.instruction.position in results
        ]
        live = 0
        for place, waves in successor.state.cohorts:
            if reads and waves & reads[0].waves:
                onward = self._block_at(place) if place < len(self._steps) else block
                is_next = onward is not block and onward in block.successors
                live |= self._live_in[onward.index] if is_next else -1
        return [each for each in reads if not results[each.instruction.position] & live]
