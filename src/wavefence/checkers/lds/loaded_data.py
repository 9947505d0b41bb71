"""Which VGPRs may hold what their lanes have each loaded for themselves.

Nothing can be known of such data, so there is no need to follow how it came about.
"""

from typing import Final

from wavefence.graph.dataflow import Problem, solve
from wavefence.ir.function import Block, Function
from wavefence.ir.instruction import Site
from wavefence.isa import kinds
from wavefence.isa.registers import VECTOR_UNITS, VGPR, numbered, without

_IDS: Final = sum([numbered(VGPR, each).units for each in range(3)])


class _Units:
    def __init__(self, varying: int, loaded: int) -> None:
        self.varying = varying  # it may differ from lane to lane
        self.loaded = loaded  # and depends on memory at such an address


class LoadedData(Problem[_Units]):
    def __init__(self, function: Function) -> None:
        # The instructions that load such data or compute with it, and the VGPRs in which they may find some.
        self.results: dict[Site, int] = {}
        self.at_accesses: dict[Site, int] = {}  # the VGPRs that may hold some, at each `ds` instruction
        self.overwritten: dict[Site, int] = {}  # the same, of those that some other instruction writes
        solve(function, self)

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
            if kind & kinds.DS:
                self.at_accesses[site] = loaded
            name, written = instruction.opcode.name, instruction.writes & VECTOR_UNITS
            # A VGPR that scalar registers are spilled to is followed lane by lane.
            varies = instruction.reads & varying != 0 and not name.startswith("V_WRITELANE")
            is_atomic = kind & kinds.LOADS != 0 and kind & kinds.STORES != 0
            varies = varies or is_atomic
            is_loaded = varies and (kind & kinds.LOADS != 0 or instruction.reads & loaded != 0)
            if is_loaded:
                self.results[site] = instruction.reads & loaded
            if written:
                if not is_loaded and written & loaded:
                    self.overwritten[site] = written & loaded
                varying = (
                    varying | written if varies or name.startswith("V_MBCNT") else without(varying, written)
                )
                loaded = loaded | written if is_loaded else without(loaded, written)
        return _Units(varying, loaded)
