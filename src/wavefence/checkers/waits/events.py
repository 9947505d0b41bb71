"""The kinds of operation that the counters count.

Operations of one kind finish in the order of issue, unless the table says otherwise. Between
kinds there is no order, even on one counter.

Sources: AMD's ISA manuals, "Data Dependency Resolution"; LLVM's SIInsertWaitcnts.cpp; ACO's
aco_insert_waitcnt.cpp.
"""

from typing import Final

from wavefence.isa import wait_fields as counters
from wavefence.isa.registers import marker
from wavefence.isa.target import Target


class Event:
    def __init__(self, noun: str, counter: int, gfx12_counter: int = -1, in_order: bool = True) -> None:
        self.index: int = len(EVENTS)
        self.bit: int = 1 << self.index
        self.noun = noun
        self.in_order = in_order
        self._counter = counter
        self._gfx12_counter = counter if gfx12_counter < 0 else gfx12_counter
        EVENTS.append(self)

    def counter(self, target: Target) -> int:
        return self._gfx12_counter if target.generation >= 12 else self._counter


EVENTS: Final[list[Event]] = []

# Results on their way to registers or memory. Before gfx10, stores are VMEM events too.
VMEM: Final = Event("load", counters.LOAD)
SAMPLE: Final = Event("sample", counters.SAMPLE)
BVH: Final = Event("BVH load", counters.BVH)
INVALIDATE: Final = Event("cache invalidate", counters.LOAD)  # in order with VMEM
STORE: Final = Event("store", counters.STORE)
SCRATCH_STORE: Final = Event("scratch store", counters.STORE)
LDS: Final = Event("LDS access", counters.DS)
GDS: Final = Event("GDS access", counters.DS)
SMEM: Final = Event("scalar load", counters.DS, counters.KM, in_order=False)
MESSAGE: Final = Event("message", counters.DS, counters.KM)
REPLY: Final = Event("message", counters.DS, counters.KM)  # counts until it is answered, not until it is sent
BARRIER_SCC: Final = Event("barrier signal", counters.KM)
LDS_DIRECT: Final = Event("LDS-direct load", counters.EXP)
ASYNC: Final = Event("asynchronous copy", counters.ASYNC)
ASYNC_STORE: Final = Event("asynchronous store", counters.ASYNC)
TENSOR: Final = Event("tensor copy", counters.TENSOR)
# Before gfx10, a flat access that may reach LDS can lower either counter early.
EARLY_FLAT_VMEM: Final = Event("flat access", counters.LOAD, in_order=False)
EARLY_FLAT_LDS: Final = Event("flat access", counters.DS, in_order=False)

# Sources that are read some time after issue.
EXPORT: Final = Event("export", counters.EXP)
POSITION_EXPORT: Final = Event("position export", counters.EXP)
PARAMETER_EXPORT: Final = Event("parameter export", counters.EXP)
PRIMITIVE_EXPORT: Final = Event("primitive export", counters.EXP)
BLEND_EXPORT: Final = Event("dual-source export", counters.EXP)
GDS_SOURCES: Final = Event("GDS access", counters.EXP)
STORE_DATA: Final = Event("store", counters.EXP)  # gfx6 only
# gfx1250 replays an access whose address translation faults, and then reads its sources again.
VMEM_REPLAY: Final = Event("vector memory access", counters.X)
SMEM_REPLAY: Final = Event("scalar load", counters.X, in_order=False)

# gfx12's expert scheduling mode leaves these to the program too.
VALU_RESULT: Final = Event("VALU instruction", counters.VA_VDST)
DOUBLE_RESULT: Final = Event("double-precision instruction", counters.VA_VDST)
TRANS_RESULT: Final = Event("transcendental instruction", counters.VA_VDST)
MATRIX_RESULT: Final = Event("matrix instruction", counters.VA_VDST)
PIPELINES: Final = [VALU_RESULT, DOUBLE_RESULT, TRANS_RESULT, MATRIX_RESULT]
# No operation of its own: all pipelines read in order of issue, so any younger VALU counts (llvm#201619).
ALU_SOURCES: Final = Event("VALU instruction", counters.VA_VDST)
LDS_SOURCES: Final = Event("LDS access", counters.VM_VSRC)
FLAT_SOURCES: Final = Event("flat access", counters.VM_VSRC)
VMEM_SOURCES: Final = Event("buffer or image access", counters.VM_VSRC)

# The counters that guard sources, so that only a write must wait. The others guard results.
SOURCE_COUNTERS: Final = 1 << counters.EXP | 1 << counters.X | 1 << counters.VM_VSRC

# An operation is recorded as a bit set: the register units that it guards, and these marks, which are
# units beyond the last register.
OPERATION: Final = marker(0)  # every one that a drain waits for
EARLY_FLAT: Final = marker(1)  # a flat access that may lower its counters out of order
USES_GDS: Final = marker(2)
ALWAYS_GDS: Final = marker(3)  # nothing at all may follow it before it is done
WRITES_LDS: Final = marker(4)
# On an entry that guards sources, the counter on which the same instruction finishes.
FINISHES_ON: Final = [marker(5 + counter) * (counter <= counters.BVH) for counter in range(counters.COUNTERS)]
FINISHES_ON[counters.ASYNC] = marker(15)  # llvm#212481
FINISHES_UNSEEN: Final = marker(11)
ANY_FINISH: Final = sum(FINISHES_ON) | FINISHES_UNSEEN
# For `repair.deferral`: an operation that other waves could see, and those that a removed wait had retired.
VISIBLE: Final = marker(12)
OWED: Final = marker(13)
OWED_VISIBLE: Final = marker(14)
REPEATABLE: Final = marker(16)  # a replay of anything but an atomic
WRITES_BACK: Final = marker(17)  # a cache write-back that other compute units may rely on
AWAITED: Final = marker(18)  # a copy that a wait_asyncmark stands for
# An asynchronous copy has the first of these when it is issued, and moves on by one at each asyncmark.
UNMARKED: Final = marker(24)
LAST_MARK: Final = 32  # older ones pile up here
COPY_GROUPS: Final = (UNMARKED << LAST_MARK + 2) - UNMARKED
_FIRST_SLOT: Final = 26 + LAST_MARK
MARKS: Final = sum([marker(number) for number in range(_FIRST_SLOT)])
FIRST_SLOT_UNIT: Final = marker(_FIRST_SLOT).bit_length() - 1


def slot_mark(slot: int) -> int:
    """A mark that tells one group of writes to LDS from the others."""
    return marker(_FIRST_SLOT + slot)


def events_on(counter: int, target: Target) -> int:
    """The bits of the events that this counter counts."""
    return sum([event.bit for event in EVENTS if event.counter(target) == counter])
