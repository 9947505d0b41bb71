"""The flow of the counters where some missing waits will never be added."""

from wavefence.checkers.waits.events import MARKS
from wavefence.checkers.waits.flow import WaitFlow
from wavefence.checkers.waits.state import Need, WaitState
from wavefence.checkers.waits.trace import trace_back
from wavefence.checkers.waivers import Waivers
from wavefence.ir.function import Block, Function
from wavefence.ir.instruction import Site
from wavefence.isa.registers import PHYSICAL_UNITS


class WaivedFlow(WaitFlow):
    def __init__(self, function: Function, flat_is_global: bool, waivers: Waivers) -> None:
        super().__init__(function, flat_is_global)
        self._waivers = waivers
        self._guarded: dict[int, set[int]] = {}
        # Tracing asks which blocks have been reached, and here it runs before the solver is done.
        self.incoming = [self.initial(function.blocks[0])] * len(function.blocks)

    def go_on_after(self, block: Block, position: int, need: Need, counted: WaitState) -> None:
        if not self._waivers.waives(need.rule(self.model), block.sites[position]):
            super().go_on_after(block, position, need, counted)
        elif need.drain is None and need.units & PHYSICAL_UNITS & ~MARKS:
            counted.release(need, self._units_of_producer(block, position, need) & ~MARKS)

    def _units_of_producer(self, block: Block, position: int, need: Need) -> int:
        """Where paths join, those that another producer may hold instead are left out."""
        trace = trace_back(self, block, position, need)
        if trace is None or trace.producer is None:
            return 0
        units = self._units_issued(trace.producer, need.event_bits)
        if any(len(each.predecessors) > 1 for each in trace.path()[1:]):
            for other in self._all_guarded(need.event_bits):
                if not other & units & need.units & ~MARKS:
                    units &= ~other
        return units

    def _units_issued(self, site: Site, event_bits: int) -> int:
        units = 0
        for issue in self.expert_model.effect(site.instruction, self.function.mir.ir).issues:
            if issue.event.bit & event_bits:
                units |= issue.units
        return units

    def _all_guarded(self, event_bits: int) -> set[int]:
        if event_bits not in self._guarded:
            sites = [site for block in self.function.blocks for site in block.sites]
            self._guarded[event_bits] = {self._units_issued(site, event_bits) for site in sites}
        return self._guarded[event_bits]
