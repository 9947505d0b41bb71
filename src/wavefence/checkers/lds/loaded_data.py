"""Which VGPRs may hold what their lanes have each loaded for themselves.

Nothing can be known of such data, so there is no need to follow how it came about.
"""

from typing import Final

from wavefence.graph.dataflow import Problem, solve
from wavefence.ir.function import Block, Function
from wavefence.ir.instruction import Site
from wavefence.isa import kinds
from wavefence.isa.registers import VECTOR_UNITS, VGPR, numbered, whole_registers

_IDS: Final = sum([numbered(VGPR, each).units for each in range(3)])


class _Units:
    def __init__(self, varying: int, loaded: int) -> None:
        self.varying = varying  # it may differ from lane to lane
        self.loaded = loaded  # and depends on memory at such an address


class LoadedData(Problem[_Units]):
    def __init__(self, function: Function) -> None:
        self.gathers: set[Site] = set()  # the loads whose lanes have addresses of their own
        self.at_stores: dict[Site, int] = {}  # what may be loaded data at each `ds` store
        self.on_entry = [0 if each is None else each.loaded for each in solve(function, self)]

    def initial(self, block: Block) -> _Units:
        return _Units(_IDS, 0)

    def copy(self, state: _Units) -> _Units:
        return _Units(state.varying, state.loaded)

    def join(self, state: _Units, other: _Units) -> bool:
        varying, loaded = state.varying | other.varying, state.loaded | other.loaded
        grew = varying != state.varying or loaded != state.loaded
        state.varying, state.loaded = varying, loaded
        return grew

    def transfer(self, block: Block, state: _Units) -> _Units:
        varying, loaded = state.varying, state.loaded
        for site in block.sites:
            instruction = site.instruction
            kind = instruction.kind
            if not kind & (kinds.VALU | kinds.VMEM | kinds.DS):
                continue
            if kind & kinds.DS and kind & kinds.STORES:
                self.at_stores[site] = loaded
            written = instruction.writes & VECTOR_UNITS
            if not written:
                continue
            name = instruction.opcode.name
            # A VGPR that scalar registers are spilled to is followed lane by lane.
            varies = instruction.reads & varying != 0 and not name.startswith("V_WRITELANE")
            is_gather = varies and kind & kinds.LOADS != 0
            if is_gather:
                self.gathers.add(site)
            varying = varying | written if varies or name.startswith("V_MBCNT") else varying & ~written
            is_loaded = is_gather or (varies and instruction.reads & loaded != 0)
            loaded = loaded | written if is_loaded else loaded & ~written
        return _Units(varying, whole_registers(loaded))
