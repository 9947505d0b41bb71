"""Waiting in a loop's preheader for values loaded before the loop, so that no iteration has to.

Source: LLVM's SIInsertWaitcnts.cpp, whose heuristic this must repeat to give the same code.
"""

from typing import Final

from wavefence.checkers.waits.accesses import reaches_vmem
from wavefence.checkers.waits.scoreboard import Scoreboard
from wavefence.graph.flow import Loop, innermost_loops
from wavefence.ir.function import Block, Function
from wavefence.isa import kinds
from wavefence.isa import wait_fields as counters
from wavefence.isa.registers import VECTOR_UNITS

_VMEM_LOAD_COUNTERS: Final = [counters.LOAD, counters.SAMPLE, counters.BVH]


class _LoopSummary:
    """What a loop does with memory. As in LLVM, a bundle shows only its header."""

    def __init__(self, loop: Loop) -> None:
        self.vgprs_read = 0
        self.vgprs_loaded = 0
        self.vmem_kinds = 0
        self.reads_own_lds_load = False  # later in the same iteration; a prefetch for the next is fine
        self.leaves_lds_store = False  # with no barrier after it in its block
        self._lds_loaded = 0
        for block in loop.blocks:
            self._add(block)

    def _add(self, block: Block) -> None:
        has_lds_store = False
        for site in block.sites:
            instruction = site.instruction
            if site.bundled or (instruction.kind & kinds.META and instruction.opcode.name.startswith("DBG_")):
                continue
            self.vgprs_read |= instruction.reads
            self.reads_own_lds_load |= instruction.reads & self._lds_loaded != 0
            if instruction.kind & kinds.DS:
                if instruction.kind & kinds.STORES:
                    has_lds_store = True
                elif instruction.kind & kinds.LOADS:
                    self._lds_loaded |= instruction.writes & VECTOR_UNITS
            elif reaches_vmem(instruction):
                self.vmem_kinds |= instruction.kind
                if instruction.kind & kinds.LOADS:
                    self.vgprs_loaded |= instruction.writes
            elif instruction.opcode.name == "S_BARRIER":
                has_lds_store = False
        self.vgprs_read &= VECTOR_UNITS
        self.leaves_lds_store |= has_lds_store


class Preheaders:
    def __init__(self, function: Function) -> None:
        self._function = function
        self._loops: list[Loop | None] = []
        self._decided: dict[Block, list[int]] = {}

    def counters_to_flush(self, block: Block, board: Scoreboard) -> list[int]:
        """The counters to wait down to zero at the end of the block. The first visit decides."""
        if len(block.successors) != 1 or len(block.successors[0].predecessors) < 2:
            return []
        if block not in self._decided:
            self._decided[block] = self._decide(block, board)
        return self._decided[block]

    def _decide(self, block: Block, board: Scoreboard) -> list[int]:
        target = self._function.target
        pending = board.queues.units
        from_vmem = (pending[counters.LOAD] | pending[counters.SAMPLE] | pending[counters.BVH]) & VECTOR_UNITS
        from_lds = pending[counters.DS] & VECTOR_UNITS & ~from_vmem if target.generation >= 12 else 0
        if not from_vmem and not from_lds:
            return []
        self._loops = self._loops or innermost_loops(self._function)
        loop = self._loops[block.successors[0].index]
        if loop is None or loop.preheader() is not block:
            return []
        summary = _LoopSummary(loop)
        flushed: list[int] = []
        # A wait inside the loop would needlessly wait for the loop's own loads or stores too.
        if summary.vmem_kinds & kinds.LOADS:
            overwaits = board.model.loads_keep_order
        else:
            overwaits = summary.vmem_kinds & kinds.STORES != 0 and not target.has("vscnt")
        if overwaits and summary.vgprs_read & from_vmem and not summary.vgprs_read & summary.vgprs_loaded:
            flushed += _VMEM_LOAD_COUNTERS
        if summary.vgprs_read & from_lds and not (summary.reads_own_lds_load or summary.leaves_lds_store):
            flushed.append(counters.DS)
        return flushed
