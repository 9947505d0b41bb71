"""Whether some data satisfies the conditions on loaded data in a lane mask.

The run takes each such condition as free. Before that makes an error, this looks at where its data came from.
"""

from wavefence.checkers.lds.footprints import Footprint
from wavefence.checkers.lds.loaded_data import LoadedData
from wavefence.checkers.lds.machine import Machine
from wavefence.checkers.lds.reconvergence import Reconvergence
from wavefence.checkers.lds.steps import Assignment
from wavefence.ir.function import Block
from wavefence.ir.instruction import Site
from wavefence.isa import kinds


class DataConditions:
    def __init__(self, machine: Machine) -> None:
        self._machine = machine
        self._loads: dict[Site, set[Site] | None] = {}

    def may_be_impossible(self, footprint: Footprint) -> bool:
        """Whether two conditions of its mask test one load, or one tests what some lanes have not loaded."""
        symbols = 0
        for mask in footprint.lanes:
            symbols |= mask.symbols & self._machine.gathered
        if not symbols:
            return False
        tests = {step.site: step for bit, step in self._machine.gathered_by.items() if bit & symbols}
        seen: set[Site] = set()
        for site, step in tests.items():
            if site not in self._loads:
                self._loads[site] = None if step.is_exposed else self._loads_behind(step)
            loads = self._loads[site]
            if loads is None or seen & loads:
                return True
            seen |= loads
        return False

    def _loads_behind(self, step: Assignment) -> set[Site] | None:
        """Those whose data it computes with. None if some lanes or paths bring something else."""
        function = self._machine.launch.function
        results = function.context.get_for(LoadedData, function).results
        covered = function.context.get_for(Reconvergence, function).covered
        if step.site not in results:
            return None
        if step.site.instruction.kind & kinds.LOADS:
            return {step.site}
        loads: set[Site] = set()
        sought: dict[Block, int] = {}  # at the end of each
        pending = [(step.block, step.position, results[step.site])]
        while pending:
            block, position, units = pending.pop()
            while position and units:
                position -= 1
                site = block.sites[position]
                instruction = site.instruction
                if units & ~covered[block.index].get(position, units):
                    return None
                if instruction.writes & units:
                    if site not in results or instruction.opcode.name.startswith("V_CNDMASK"):
                        return None
                    units &= ~instruction.writes
                    if instruction.kind & kinds.LOADS:
                        loads.add(site)
                    else:
                        units |= results[site]
            for earlier in block.predecessors:
                known = sought.get(earlier, 0)
                if units & ~known:
                    sought[earlier] = known | units
                    pending.append((earlier, len(earlier.sites), units & ~known))
        return loads
