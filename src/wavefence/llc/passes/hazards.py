"""`post-RA-hazard-rec`: give every hazard its remedy."""

from dataclasses import dataclass
from typing import Final

from wavefence.checkers.hazards.llvm22 import FirstPath, reaches
from wavefence.checkers.hazards.remedies import depctr_wait, s_nops
from wavefence.checkers.hazards.row import PASS, Fault
from wavefence.checkers.hazards.rules.matrix import padding_row
from wavefence.checkers.hazards.sweep import Sweep
from wavefence.checkers.hazards.table import Facts, Row, Table, table_for
from wavefence.checkers.hazards.terms import is_v_nop, longest_nop
from wavefence.errors import UsageError
from wavefence.ir.function import Function
from wavefence.ir.instruction import Instruction, Site
from wavefence.isa import kinds
from wavefence.llc.passes.base import option

_LONGEST_NOP_IN_BUNDLE: Final = 8


@dataclass(frozen=True)
class ResolveHazards:
    mfma_padding: int = option("amdgpu-mfma-padding-ratio", int, 0)  # percent of an MFMA's passes
    nop_padding: int = option("amdgpu-snop-padding", int, 0)  # wait states before every instruction

    def run(self, function: Function) -> None:
        if self.mfma_padding > 100:
            raise UsageError("-amdgpu-mfma-padding-ratio takes a number from 0 to 100")
        target = function.target
        table = table_for(target, PASS)
        padded = Table(target, PASS, [padding_row(self.mfma_padding)]) if self.mfma_padding else table
        sweep = _Resolver(function, padded, self.nop_padding, is_first=True)
        sweep.run()
        # What a remedy adds or changes can be a producer or a consumer in its turn.
        while sweep.has_added_work and not target.has("llvm22-first-path"):
            sweep = _Resolver(function, table, 0, is_first=False)
            sweep.run()


class _Resolver(Sweep):
    def __init__(self, function: Function, table: Table, nop_padding: int, is_first: bool) -> None:
        row_reaches = reaches(table, function)
        super().__init__(function, table, [block.sites for block in function.blocks], row_reaches)
        self.has_added_work = False
        self.stops_everywhere = nop_padding > 0
        self._nop_padding = nop_padding
        self._is_first = is_first
        self._llvm22 = FirstPath(self, row_reaches) if function.target.has("llvm22-first-path") else None

    def settle(self, rows: list[Row], at_risk: int) -> None:
        """As in llc, the s_nops are counted before any other remedy goes in, and go in after them all."""
        site = self.sites[self.position]
        if site.bundled and self._llvm22 is not None and self._llvm22.overlooks(self.position):
            return
        missing = 0 if site.bundled else self._nop_padding
        for row in rows:
            if row.bit & at_risk and row.hazard.remedy is None:
                fault = self.find(row)
                if fault is not None:
                    missing = max(missing, fault.missing)
        for row in rows:  # all of them, since one remedy can put another row at risk
            remedy = row.hazard.remedy
            if remedy is not None and (self._is_first or row.hazard.producer is not None):
                fault = self.find(row)
                if fault is not None:
                    remedy(self, fault)
        if missing:
            self._pad(missing, _LONGEST_NOP_IN_BUNDLE if site.bundled else longest_nop(self.function.target))

    def look_back(self, row: Row, facts: Facts) -> Fault | None:
        if self._llvm22 is None:
            return super().look_back(row, facts)
        exact = None if row.bit & self.pinned else super().look_back(row, facts)
        return self._llvm22.measure(row, facts, exact)

    def _pad(self, missing: int, longest: int) -> None:
        located = self.position
        while located + 1 < len(self.sites) and self.sites[located].instruction.opcode.name.startswith(
            "DBG_"
        ):
            located += 1
        place = self.sites[located].instruction
        for nop in s_nops(missing, longest):
            self.insert_before(nop.located_like(place))

    def before(self, instructions: list[Instruction]) -> None:
        for instruction in instructions:
            site = self.insert_before(instruction.located_like(self.consumer))
            self.has_added_work |= instruction.kind & kinds.VALU != 0 and not is_v_nop(instruction.opcode)
            if self._llvm22 is not None:
                self._llvm22.unseen.add(site)

    def before_with_remedies(self, instruction: Instruction) -> None:
        self.has_added_work = True
        self.settle_inserted(instruction.located_like(self.consumer))

    def after(self, instructions: list[Instruction]) -> None:
        for instruction in reversed(instructions):
            self.insert(self.position + 1, instruction.located_like(self.consumer))

    def at_entry(self, instruction: Instruction) -> None:
        self.code[0].insert(0, Site(instruction))
        if self.block.index == 0:
            self.position += 1

    def replace(self, position: int, instruction: Instruction | None) -> None:
        if instruction is not None:
            self.sites[position].instruction = instruction
            self.has_added_work = True
        else:
            del self.sites[position]
            self.position -= 1

    def wait(self, immediate: int) -> None:
        self.before([depctr_wait(immediate)])
