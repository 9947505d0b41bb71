"""`post-RA-hazard-rec`: give every hazard its remedy."""

from dataclasses import dataclass
from typing import Final

from wavefence.checkers.finding import Rule
from wavefence.checkers.hazards.llvm_limits import lookback_limits
from wavefence.checkers.hazards.model import PASS, PIPELINE, Hazard, HazardViolation, Matcher, longest_nop
from wavefence.checkers.hazards.rules.common import cycles, depctr_wait, having, is_mfma, is_v_nop
from wavefence.checkers.hazards.sweep import HazardSweep
from wavefence.checkers.hazards.table import HazardInfo, HazardRow, HazardTable, table_for
from wavefence.errors import UsageError
from wavefence.graph.flow import Loop, innermost_loops
from wavefence.ir.function import Function
from wavefence.ir.instruction import Instruction, Site, build
from wavefence.isa import kinds
from wavefence.llc.passes.base import option
from wavefence.llc.passes.bundles import first_terminator
from wavefence.llc.passes.first_path import AFTER_WMMA, FirstPath, conflicts_with_wmma

_LONGEST_NOP_IN_BUNDLE: Final = 8


def _shares_its_simd(function: Function) -> int:
    """Padding only helps if the occupancy is above 1. Returns the units that it then applies to."""
    occupancy = function.mir.setting("occupancy")
    if occupancy.isdigit() and int(occupancy):
        return PIPELINE if int(occupancy) > 1 else 0
    lds = function.mir.setting("ldsSize")
    capacity = 163840 if function.target.has("gfx950-insts") else 65536
    groups = capacity // max(int(lds) if lds.isdigit() else 0, 1)
    lanes = function.mir.attributes.get("amdgpu-flat-work-group-size", "").rpartition(",")[2].strip()
    waves_in_group = (int(lanes) + 63) // 64 if lanes.isdigit() else 16
    return PIPELINE if groups * waves_in_group > 4 else 0  # a compute unit has four SIMDs


_PADDING: Final = Rule(
    "mfma-padding",
    having("mai-insts"),
    "Idle time after an MFMA lets other waves use the SIMD. It is only for speed, so `check` ignores it.",
    "llc's -amdgpu-mfma-padding-ratio",
)


def _padding_row(percent: int) -> Hazard:
    return Hazard(
        _PADDING,
        Matcher(is_mfma),
        Matcher(is_mfma),
        16,
        distance_for=lambda producer, consumer, target: cycles(producer, target) * percent // 100,
        at_risk_in=_shares_its_simd,
        used_by=PASS,
    )


@dataclass(frozen=True)
class ResolveHazards:
    mfma_padding: int = option("amdgpu-mfma-padding-ratio", int, 0)  # percent of an MFMA's passes
    nop_padding: int = option("amdgpu-snop-padding", int, 0)  # wait states before every instruction
    hoists: bool | None = option("amdgpu-wmma-vnop-hoisting", bool, None)

    def run(self, function: Function) -> None:
        if self.mfma_padding > 100:
            raise UsageError("-amdgpu-mfma-padding-ratio takes a number from 0 to 100")
        target = function.target
        table = table_for(function, PASS)
        padded = HazardTable(target, PASS, [_padding_row(self.mfma_padding)]) if self.mfma_padding else table
        sweep = _Resolver(function, padded, self.nop_padding, is_first=True)
        sweep.hoists = target.has("llvm23-hoists-v-nops") if self.hoists is None else self.hoists
        sweep.run()
        # What a remedy adds or changes can be a producer or a consumer in its turn.
        while sweep.has_added_work and not target.has("llvm22-first-path"):
            sweep = _Resolver(function, table, 0, is_first=False)
            sweep.run()


class _Resolver(HazardSweep):
    def __init__(self, function: Function, table: HazardTable, nop_padding: int, is_first: bool) -> None:
        limits = lookback_limits(table, function)
        super().__init__(function, table, [block.sites for block in function.blocks], limits)
        self.has_added_work = False
        self.hoists = False
        self._loops: list[Loop | None] = []
        self.visits_every_instruction = nop_padding > 0
        self._nop_padding = nop_padding
        self._is_first = is_first
        self._llvm22 = FirstPath(self, limits) if function.target.has("llvm22-first-path") else None

    def resolve(self, rows: list[HazardRow], at_risk: int) -> None:
        """As in llc, the s_nops are counted before any other remedy goes in, and go in after them all."""
        site = self.sites[self.position]
        if site.bundled and self._llvm22 is not None and self._llvm22.overlooks(self.position):
            return
        missing = 0 if site.bundled else self._nop_padding
        for row in rows:
            if row.bit & at_risk and row.hazard.remedy is None:
                violation = self.find(row)
                if violation is not None:
                    missing = max(missing, violation.missing)
        for row in rows:  # all of them, since one remedy can put another row at risk
            remedy = row.hazard.remedy
            if remedy is not None and (self._is_first or row.hazard.producer is not None):
                violation = self.find(row)
                if violation is not None and not (self.hoists and self._hoist(row, violation.missing)):
                    remedy(self, violation)
        if missing:
            self._pad(missing, _LONGEST_NOP_IN_BUNDLE if site.bundled else longest_nop(self.function.target))

    def _hoist(self, row: HazardRow, missing: int) -> bool:
        """Put a WMMA's v_nops before the outermost loop in which no WMMA conflicts with the consumer."""
        if row.hazard.rule.name not in AFTER_WMMA:
            return False
        self._loops = self._loops or innermost_loops(self.function)
        loop = self._loops[self.block.index]
        outermost: Loop | None = None
        while loop is not None and not self._has_conflicting_wmma(loop):
            loop, outermost = loop.parent, loop
        preheader = None if outermost is None else outermost.preheader()
        if preheader is None:
            return False
        sites = self.code[preheader.index]
        end = first_terminator(sites)
        sites[end:end] = [Site(build("V_NOP_e32")) for _ in range(missing)]
        return True

    def _has_conflicting_wmma(self, loop: Loop) -> bool:
        consumer = self.table.info(self.consumer)
        code = [self.code[block.index] for block in loop.blocks] + self.search.detached
        return any(
            conflicts_with_wmma(consumer, self.table.info(site.instruction))
            for sites in code
            for site in sites
        )

    def look_back(self, row: HazardRow, info: HazardInfo) -> HazardViolation | None:
        if self._llvm22 is None:
            return super().look_back(row, info)
        exact = None if row.bit & self.always_searched else super().look_back(row, info)
        return self._llvm22.measure(row, info, exact)

    def _pad(self, missing: int, longest: int) -> None:
        last, located = len(self.sites) - 1, self.position
        while located < last and self.sites[located].instruction.opcode.name.startswith("DBG_"):
            located += 1  # a debug instruction's location is not to be copied
        place = self.sites[located].instruction
        for nop in self.table.s_nops(missing, longest):
            self.insert_before(nop.located_like(place))

    def before(self, instructions: list[Instruction]) -> None:
        for instruction in instructions:
            site = self.insert_before(instruction.located_like(self.consumer))
            self.has_added_work |= instruction.kind & kinds.VALU != 0 and not is_v_nop(instruction.opcode)
            if self._llvm22 is not None:
                self._llvm22.unseen.add(site)

    def before_with_remedies(self, instruction: Instruction) -> None:
        self.has_added_work = True
        self.resolve_inserted(instruction.located_like(self.consumer))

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
