"""Where LLVM looks for fewer hazards than there are, for `--compat`.

`check` and the pass both use this. The order of LLVM's search matters only to the pass, and is in
`llc/passes/first_path.py`.
"""

from typing import Final

from wavefence.checkers.hazards.model import only_llvm_rules
from wavefence.checkers.hazards.rules.common import used_units
from wavefence.checkers.hazards.table import HazardInfo, HazardRow, HazardTable
from wavefence.ir.function import Function
from wavefence.isa import registers

MFMA_LIMIT: Final = 19  # the longest distance that it knows
SOFT_CLAUSES: Final = ("hazard-replay-smem", "hazard-replay-vmem")
# It skips these rules for an instruction that is also a consumer of an m0 hazard.
_NOT_WITH_M0: Final = ("hazard-accvgpr-memory", "hazard-accvgpr-between")


def lookback_limits(table: HazardTable, function: Function) -> list[int]:
    """For each row, the ticks after which a search ends."""
    target = function.target
    if not only_llvm_rules(target):
        return table.distances
    found = table.distances.copy()
    uses_agprs = target.may_replay and used_units(function) & registers.named("agpr0").units != 0
    for row in table.rows:
        if row.hazard.rule.name in SOFT_CLAUSES:
            found[row.index] = MFMA_LIMIT if uses_agprs else 5
        elif target.has("llvm22-mfma-19"):
            found[row.index] = min(found[row.index], MFMA_LIMIT)
    return found


def is_skipped(row: HazardRow, info: HazardInfo) -> bool:
    if row.hazard.rule.name in _NOT_WITH_M0:
        for other in info.consumer_in:
            if other.hazard.rule.name.startswith("hazard-m0") and info.units(other.consumer):
                return True
    return False
