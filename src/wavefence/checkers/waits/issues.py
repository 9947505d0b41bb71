"""What an instruction puts on the counters.

Sources: LLVM's SIInsertWaitcnts.cpp and SIInstrInfo.cpp; AMD's ISA manuals.
"""

from typing import Final

from wavefence.checkers.waits import events
from wavefence.checkers.waits.accesses import (
    PLAIN,
    SAMPLED,
    SCALAR_PREFETCHES,
    TRAVERSED,
    fills_lds,
    flat_reaches_lds,
    is_always_gds,
    is_dma,
    keeps_lds_order,
    load_types,
    may_reach_scratch,
    reaches_vmem,
    writes_back,
)
from wavefence.checkers.waits.events import Event
from wavefence.checkers.waits.setting import Setting
from wavefence.ir.instruction import Instruction
from wavefence.ir.mir_info import IrView
from wavefence.isa import kinds
from wavefence.isa import wait_fields as counters
from wavefence.isa.registers import SCC, VECTOR_UNITS
from wavefence.isa.target import Target

_CACHE_CONTROL: Final = {
    "GLOBAL_INV": events.INVALIDATE,
    "GLOBAL_WB": events.STORE,
    "GLOBAL_WBINV": events.STORE,
}
# These count on vmcnt, except under a quirk.
_CDNA_CACHE_CONTROL: Final = {
    "BUFFER_WBL2": "llvm22-uncounted-write-back",
    "BUFFER_INV": "llvm22-uncounted-invalidate",
}
_SCALAR_EVENTS: Final = {
    "S_SENDMSG": events.MESSAGE,
    "S_SENDMSGHALT": events.MESSAGE,
    "S_SENDMSG_RTN_B32": events.REPLY,
    "S_SENDMSG_RTN_B64": events.REPLY,
    "S_GET_BARRIER_STATE_M0": events.SMEM,
    "S_GET_BARRIER_STATE_IMM": events.SMEM,
    "S_BARRIER_LEAVE": events.BARRIER_SCC,
    "S_BARRIER_SIGNAL_ISFIRST_IMM": events.BARRIER_SCC,
    "S_BARRIER_SIGNAL_ISFIRST_M0": events.BARRIER_SCC,
}
_EXPORT_TARGETS: Final = {
    events.POSITION_EXPORT: range(12, 17),
    events.PRIMITIVE_EXPORT: range(20, 21),
    events.BLEND_EXPORT: range(21, 23),
    events.PARAMETER_EXPORT: range(32, 64),
}
# For the quirk `merges_events`: LLVM takes each of these to keep its order with another kind.
_MERGED_EVENTS: Final = {
    events.REPLY: events.MESSAGE,
    events.PRIMITIVE_EXPORT: events.EXPORT,
    events.BLEND_EXPORT: events.EXPORT,
    events.ASYNC_STORE: events.ASYNC,
}
_COUNTED: Final = kinds.VMEM | kinds.DS | kinds.SMEM | kinds.LDSDIR | kinds.EXPORT | kinds.TENSOR_CNT


class IssuedOperation:
    """One operation on one counter."""

    def __init__(self, event: Event, counter: int, units: int) -> None:
        self.event = event
        self.counter = counter
        self.units = units  # the registers that it guards, and marks from `events`


def _vmem_event(instruction: Instruction, setting: Setting, ir: IrView) -> Event:
    kind = instruction.kind
    if not setting.target.has("vscnt") or fills_lds(instruction):
        return events.VMEM
    only_stores = kind & kinds.STORES and (not kind & kinds.LOADS or kind & kinds.ATOMIC_NO_RETURN)
    if only_stores or setting.drops_result(instruction):
        return events.SCRATCH_STORE if may_reach_scratch(instruction, setting, ir) else events.STORE
    types = load_types(instruction, setting.target) if setting.target.generation >= 12 else PLAIN
    return events.BVH if types & TRAVERSED else events.SAMPLE if types & SAMPLED else events.VMEM


def _expert_event(instruction: Instruction, setting: Setting) -> Event | None:
    kind, target = instruction.kind, setting.target
    traits = instruction.opcode.traits
    if not setting.is_alu(kind):
        if kind & kinds.VMEM:
            return events.FLAT_SOURCES if kind & kinds.FLAT else events.VMEM_SOURCES
        return events.LDS_SOURCES if kind & kinds.DS else None
    is_matrix = kind & (kinds.WMMA | kinds.SWMMAC) and (
        "wmma-xdl" in traits or not target.has("gfx1250-insts")
    )
    if is_matrix or kind & kinds.DOT:
        return events.MATRIX_RESULT
    if kind & kinds.TRANS:
        return events.TRANS_RESULT
    return events.DOUBLE_RESULT if "dpmacc" in traits else events.VALU_RESULT


def _finishes_last(instruction: Instruction, target: Target) -> bool:
    """A large WMMA lowers va_vdst after all before it, so it counts in every pipeline (llvm#218326)."""
    is_xdl = "wmma-xdl" in instruction.opcode.traits and target.has("gfx1250-insts")
    return is_xdl and instruction.operands[0].register.count >= 16


class _OperationCollector:
    """Collects the operations of one instruction."""

    def __init__(self, instruction: Instruction, setting: Setting, ir: IrView) -> None:
        self.issues: list[IssuedOperation] = []
        self._instruction = instruction
        self._setting = setting
        self._ir = ir
        # Implicit operands of memory instructions are only there to keep liveness right.
        explicit = [operand for operand in instruction.operands if not operand.is_implicit]
        self._results = 0 if setting.drops_result(instruction) else setting.guarded_by(explicit, True)

    def _add(self, event: Event, units: int) -> None:
        if event in _MERGED_EVENTS and self._setting.quirks.merges_events:
            event = _MERGED_EVENTS[event]
        self.issues.append(
            IssuedOperation(event, event.counter(self._setting.target), units | events.OPERATION)
        )

    def _sources(self) -> int:
        return self._setting.guarded_by(self._instruction.operands, False)

    def _named(self, *names: str) -> int:
        return self._setting.guarded_by([self._instruction.operand(name) for name in names], False)

    def _finish_marks(self) -> int:
        return (events.FINISHES_ON[self.issues[0].counter] if self.issues else 0) or events.FINISHES_UNSEEN

    def add_memory(self) -> None:
        instruction = self._instruction
        kind = instruction.kind
        name = instruction.opcode.name
        cache_event = _CACHE_CONTROL.get(name)
        if name in _CDNA_CACHE_CONTROL and not self._setting.target.has(_CDNA_CACHE_CONTROL[name]):
            cache_event = events.VMEM if name == "BUFFER_WBL2" else events.INVALIDATE
        if cache_event is not None:
            self._add(cache_event, 0)
            if cache_event is events.INVALIDATE:  # it writes nothing, so nothing waits for it
                self.issues[-1].units = 0
            if self._setting.code.is_legalized and writes_back(instruction, self._setting.target):
                self.issues[-1].units |= events.WRITES_BACK
        elif kind & (kinds.ASYNC_CNT | kinds.TENSOR_CNT):
            asynchronous = events.ASYNC_STORE if "_FROM_LDS" in name else events.ASYNC
            marks = events.WRITES_LDS if "_TO_LDS" in name else 0
            if self._setting.code.has_memory_operands:  # as only MIR has asyncmarks too
                marks |= events.UNMARKED
            self._add(asynchronous if kind & kinds.ASYNC_CNT else events.TENSOR, marks)
        elif kind & kinds.DS:
            self._add_ds()
        elif kind & kinds.VMEM:
            self._add_vmem()
        elif kind & kinds.SMEM:
            self._add(events.SMEM, self._results)
            if self._setting.replays:
                self._add(events.SMEM_REPLAY, self._sources())
            if name.startswith(SCALAR_PREFETCHES) and not self._setting.quirks.counts_scalar_prefetch:
                for issue in self.issues:  # not on kmcnt, say the manuals, so nothing drains it
                    issue.units &= ~events.OPERATION
        elif kind & kinds.LDSDIR:
            self._add(events.LDS_DIRECT, self._results)
        else:
            self._add_export()

    def _add_ds(self) -> None:
        instruction = self._instruction
        stores = instruction.kind & kinds.STORES != 0
        if not is_always_gds(instruction) and not instruction.operand("gds").value:
            self._add(events.LDS, self._results | events.WRITES_LDS if stores else self._results)
            return
        marks = events.USES_GDS | (events.ALWAYS_GDS if is_always_gds(instruction) else 0)
        self._add(events.GDS, self._results | marks)
        if not instruction.kind & kinds.ACCESSES_MEMORY:
            self._add(events.GDS_SOURCES, self._sources() & VECTOR_UNITS)
        else:
            self._add(
                events.GDS_SOURCES, self._named("addr", "data0", "data1") if stores else self._named("addr")
            )

    def _add_vmem(self) -> None:
        instruction, setting = self._instruction, self._setting
        if "buffer-invalidate" in instruction.opcode.traits:
            return
        to_vmem = reaches_vmem(instruction)
        to_lds = instruction.kind & kinds.FLAT != 0 and flat_reaches_lds(instruction, setting)
        units = self._results & VECTOR_UNITS
        vmem_event, lds_event = _vmem_event(instruction, setting, self._ir), events.LDS
        if fills_lds(instruction):
            units |= events.UNMARKED if instruction.operand("is_async").value else events.WRITES_LDS
        elif to_vmem and to_lds and setting.target.generation < 10:
            units |= events.EARLY_FLAT
            if not setting.quirks.early_flat_by_mark:
                vmem_event, lds_event = events.EARLY_FLAT_VMEM, events.EARLY_FLAT_LDS
        if to_vmem:
            self._add(vmem_event, units)
        if to_lds:
            self._add(lds_event, units)
        elif setting.flat_is_global and keeps_lds_order(instruction, setting.target):
            self.issues.append(IssuedOperation(events.LDS, counters.DS, 0))
        if to_vmem and setting.replays:
            repeatable = 0 if instruction.kind & kinds.ATOMIC else events.REPEATABLE
            self._add(events.VMEM_REPLAY, self._sources() | self._finish_marks() | repeatable)
        if (
            setting.target.generation == 6
            and instruction.kind & kinds.STORES
            and not instruction.kind & kinds.FLAT
            and (not is_dma(instruction) or setting.quirks.locks_dma_data)
        ):
            self._add(events.STORE_DATA, instruction.operands[0].units & VECTOR_UNITS)

    def _add_export(self) -> None:
        destination = self._instruction.operand("tgt").value
        event = next(
            (each for each, family in _EXPORT_TARGETS.items() if destination in family), events.EXPORT
        )
        self._add(event, (self._sources() | self._instruction.writes) & VECTOR_UNITS)

    def add_scalar(self, event: Event) -> None:
        self._add(event, SCC.units if event is events.BARRIER_SCC else self._results)

    def add_expert(self, event: Event) -> None:
        instruction, setting = self._instruction, self._setting
        if not setting.is_alu(instruction.kind):
            self._add(event, self._sources() & VECTOR_UNITS | self._finish_marks())
            return
        is_scaled = instruction.opcode.name.startswith("V_WMMA_SCALE")
        if is_scaled and setting.target.has("vop3px2-increments-va-vdst-twice"):
            self._add(event, 0)  # two instructions in one (llvm#196353)
            if setting.guards_alu_sources:
                self._add(events.ALU_SOURCES, 0)
        self._add(event, setting.guarded_by(instruction.operands, True) & VECTOR_UNITS)
        if setting.guards_alu_sources:
            self._add(events.ALU_SOURCES, self._sources() & VECTOR_UNITS)
            if _finishes_last(instruction, setting.target):
                others = [each for each in events.PIPELINES if each is not event]
                self.issues += [IssuedOperation(each, counters.VA_VDST, 0) for each in others]


def issues_of(instruction: Instruction, setting: Setting, ir: IrView) -> list[IssuedOperation]:
    is_counted = instruction.kind & _COUNTED != 0
    scalar_event = _SCALAR_EVENTS.get(instruction.opcode.name) if instruction.kind & kinds.SALU else None
    expert_event = _expert_event(instruction, setting) if setting.expert else None
    if not is_counted and scalar_event is None and expert_event is None:
        return []
    collector = _OperationCollector(instruction, setting, ir)
    if is_counted:
        collector.add_memory()
    elif scalar_event is not None:
        collector.add_scalar(scalar_event)
    if expert_event is not None:
        collector.add_expert(expert_event)
    return collector.issues
