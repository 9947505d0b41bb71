"""One target's rows of the tables, and its spelling of the waits that they call for."""

from typing import Final

from wavefence.checkers.order import tables
from wavefence.checkers.order.access import GDS, GLOBAL, LDS, SCOPE_NAMES, SCRATCH
from wavefence.checkers.waits.instructions import WaitForms
from wavefence.ir.instruction import Instruction, build
from wavefence.isa.target import Target
from wavefence.isa.wait_fields import BVH, DS, KM, LOAD, SAMPLE, STORE, X, wait_for_zero

# What a wait is for. Only from gfx10 on can it tell the first three apart.
LOADS: Final = 1
STORES: Final = 2
IMAGE_QUERIES: Final = 4  # samples and ray tests, which are never atomic
DATA_SHARE: Final = 8
LDS_DMA: Final = 16
VECTOR_MEMORY: Final = LOADS | STORES | IMAGE_QUERIES
# gfx12's counters, in the order in which LLVM's memory legalizer waits on them.
_SPLIT_COUNTERS: Final = [
    (BVH, IMAGE_QUERIES),
    (SAMPLE, IMAGE_QUERIES),
    (LOAD, LOADS),
    (STORE, STORES),
    (DS, DATA_SHARE),
]

LDS_BY_DMA: Final = 32  # in a set of spaces: LDS, as far as DMA writes it
_WAIT_SPACES: Final = {"global": GLOBAL | SCRATCH, "lds": LDS, "gds": GDS, "lds-dma": LDS_BY_DMA}


def with_policy(policy: int, names: str) -> int:
    """A `cpol` operand with some of `tables.POLICY_FIELDS` set."""
    for name in names.split():
        field, value = tables.POLICY_FIELDS[name]
        policy = policy & ~field | value
    return policy


def _model_name(target: Target) -> str:
    if target.generation >= 12:
        return "gfx125x" if target.has("gfx1250-insts") else "gfx12"
    if target.generation >= 10:
        return f"gfx{target.generation}"
    return "gfx942" if target.has("gfx940-insts") else "gfx90a" if target.has("gfx90a-insts") else "gfx6"


def _cache_operations(cell: str, target: Target) -> list[Instruction]:
    # Only the HSA runtime marks the memory that BUFFER_WBINVL1_VOL goes by, and gfx6 lacks it.
    if target.generation == 6 or target.os in ("amdpal", "mesa3d"):
        cell = cell.replace("BUFFER_WBINVL1_VOL", "BUFFER_WBINVL1")
    operations: list[Instruction] = []
    for item in cell.split(", ") if cell else []:
        name, _, policy = item.partition(" ")
        operations.append(build(name, with_policy(0, policy)) if policy else build(name))
    return operations


def _spaces(cell: str) -> int:
    return sum([_WAIT_SPACES[name] for name in cell.split()])


class ScopeRow:
    def __init__(self, cells: dict[str, str], target: Target) -> None:
        self.policies = {operation: cells.get(operation, "") for operation in ("load", "store", "rmw")}
        self.waits = _spaces(cells.get("wait", ""))
        self.release_waits = self.waits | _spaces(cells.get("+release", ""))
        if not target.has("vmem-to-lds-load-insts"):
            self.release_waits &= ~LDS_BY_DMA
        self.write_back = _cache_operations(cells.get("write back", ""), target)
        self.invalidate = _cache_operations(cells.get("invalidate", ""), target)


class MemoryModel:
    def __init__(self, target: Target) -> None:
        self.target = target
        name = _model_name(target)
        chosen = {
            row["scope"]: row
            for row in tables.rows(tables.SCOPES[name])
            if not row.get("mode") or target.has(row["mode"])
        }
        self.scopes = [ScopeRow(chosen.get(scope, {}), target) for scope in SCOPE_NAMES]
        self.non_atomic = {row["model"]: row for row in tables.rows(tables.NON_ATOMIC)}[name]
        self._forms = WaitForms(target)
        self._waits: dict[int, list[Instruction]] = {}

    def waits(self, events: int) -> list[Instruction]:
        """Soft waits, which wait insertion drops or loosens where nothing is in flight."""
        found = self._waits.get(events)
        if found is None:
            is_split = self.target.generation >= 12
            found = self._waits[events] = self._split_waits(events) if is_split else self._joint_waits(events)
        return found

    def _joint_waits(self, events: int) -> list[Instruction]:
        has_vscnt = self.target.generation >= 10
        drained = [LOAD] if events & (LOADS if has_vscnt else LOADS | STORES) else []
        if events & DATA_SHARE:
            drained.append(DS)
        waits = self._forms.instructions_for(wait_for_zero(drained), soft=True)
        if events & LDS_DMA:
            waits.append(build("S_WAITCNT_lds_direct"))
        return waits + self._until_empty([STORE] if has_vscnt and events & STORES else [])

    def _split_waits(self, events: int) -> list[Instruction]:
        return self._until_empty([counter for counter, event in _SPLIT_COUNTERS if events & event])

    def _until_empty(self, counters: list[int]) -> list[Instruction]:
        """One wait for each counter that the GPU has, in the order given."""
        lacking = [] if self.target.has("image-insts") else [BVH, SAMPLE]
        waits = [wait_for_zero([counter]) for counter in counters if counter not in lacking]
        return [each for wait in waits for each in self._forms.instructions_for(wait, soft=True)]

    def waits_before_system_store(self) -> list[Instruction]:
        """gfx12 can let a plain store at system scope overtake earlier accesses to uncached memory."""
        if not self.target.has("waits-before-system-scope-stores"):
            return []
        return self._until_empty([LOAD, SAMPLE, BVH, KM, STORE])

    def waits_before_single_access(self) -> list[Instruction]:
        """After a page fault gfx1250 repeats a whole group of accesses, but some must happen only once."""
        marker = "gfx1250-insts" if self.target.has("llvm23-xcnt-on-gfx13") else "wait-xcnt"
        return self._until_empty([X]) if self.target.has(marker) else []
