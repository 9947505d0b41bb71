"""What each instruction does that bears on LDS: how it counts, waits, synchronises or accesses.

Sources: AMD's ISA manuals, "Data Share Operations", "Memory Buffer Load to LDS" and "Barriers".
"""

import re
from typing import Final

from wavefence.checkers.lds.ranges import AccessRange, access_range
from wavefence.checkers.lds.rules import judges_groups
from wavefence.checkers.waits import events
from wavefence.checkers.waits.accesses import is_dma, is_generic_flat
from wavefence.checkers.waits.effects import wait_model
from wavefence.ir.function import Function
from wavefence.ir.instruction import Instruction
from wavefence.isa import arithmetic as op
from wavefence.isa import kinds
from wavefence.isa import wait_fields as counters
from wavefence.isa.target import Target

# A wait retires the operations of each of these queues in order. The last holds asynchronous stores.
QUEUE_COUNTERS: Final = [counters.LOAD, counters.DS, counters.ASYNC, counters.TENSOR, counters.ASYNC]
QUEUES: Final = len(QUEUE_COUNTERS)
DS_QUEUE: Final = 1
ASYNC_LOAD_QUEUE: Final = 2  # its operations count in order, but may write LDS in any order
_QUEUE_OF_EVENT: Final = {
    events.VMEM: 0,
    events.INVALIDATE: 0,
    events.LDS: DS_QUEUE,
    events.ASYNC: ASYNC_LOAD_QUEUE,
    events.TENSOR: 3,
    events.ASYNC_STORE: 4,
}

# Bits of `LdsUse.roles`.
READS: Final = 1
WRITES: Final = 2
ATOMIC: Final = 4
COPIES: Final = 8  # between LDS and memory, in no order with the wave's `ds` instructions
IS_FLAT: Final = 16  # it accesses LDS only if its address says so
SIGNALS: Final = 32
AWAITS: Final = 64
JOINS: Final = 128
LEAVES: Final = 256
INITIALISES: Final = 512
SYNCHRONISES_IN_LDS: Final = 1024  # through a barrier object that lives there
CALLS: Final = 2048
FIRST_GUESS: Final = 4096  # a read for a compare-and-swap loop, which does not conflict with atomics
ACCESSES: Final = READS | WRITES
USES_BARRIER: Final = SIGNALS | AWAITS | JOINS | LEAVES | INITIALISES

_BARRIER_ROLES: Final = {
    "S_BARRIER_SIGNAL": SIGNALS,
    "S_BARRIER_WAIT": AWAITS,
    "S_BARRIER_JOIN": JOINS,
    "S_BARRIER_LEAVE": LEAVES,
    "S_BARRIER_INIT": INITIALISES,
    "S_BARRIER": SIGNALS | AWAITS,
}
RELEVANT: Final = kinds.VMEM | kinds.DS | kinds.TENSOR_CNT | kinds.SOPP | kinds.SOPK | kinds.SOP1 | kinds.CALL


class LdsUse:
    def __init__(self, instruction: Instruction, function: Function) -> None:
        model = wait_model(function, False, True)
        effect = model.effect(instruction, function.mir.ir)
        target, name = model.target, instruction.opcode.name
        self.queues = [_QUEUE_OF_EVENT[each.event] for each in effect.issues if each.event in _QUEUE_OF_EVENT]
        self.roles = next((roles for start, roles in _BARRIER_ROLES.items() if name.startswith(start)), 0)
        self.counts: list[int] = []  # what it lets stay in each queue, if it waits
        if instruction.kind & kinds.CALL:
            self.roles, self.counts = CALLS, [0] * QUEUES
        elif self.roles and target.has("auto-waitcnt-before-barrier"):
            self.counts = [0] * QUEUES
        elif effect.counts is not None:
            self.counts = [effect.counts[counter] for counter in QUEUE_COUNTERS]
        if instruction.kind & kinds.DS and self.queues:
            self.roles = _ds_roles(instruction)
        elif is_dma(instruction) and effect.issues:
            # LLVM 22 leaves asynchronous copies to the program.
            is_judged = judges_groups(target) or effect.issues[0].counter == counters.LOAD
            self.roles = COPIES | (READS if "STORE" in name else WRITES) if is_judged else 0
        elif is_generic_flat(instruction) and instruction.kind & kinds.ACCESSES_MEMORY:
            self.roles = IS_FLAT | _access_roles(instruction)
        self.range: AccessRange | None = access_range(instruction, target) if self.roles & ACCESSES else None
        self.queue = DS_QUEUE if self.roles & IS_FLAT or not self.queues else self.queues[0]  # of the access
        self.footprint_key = 0  # if not 0, it is equal for accesses of one width through one register
        if (
            self.range is not None
            and self.range.address.operation == op.REGISTER
            and instruction.kind & kinds.DS
        ):
            self.footprint_key = self.range.address.value << 8 | self.range.width
        # Each has a bit for a queue.
        self.drains = sum([1 << queue for queue, count in enumerate(self.counts) if not count])
        waited = [queue for queue, count in enumerate(self.counts) if count != counters.NO_WAIT]
        self.bears_on = sum({1 << queue for queue in waited + self.queues})
        self.matters = bool(self.queues or self.roles or self.counts)


def _access_roles(instruction: Instruction) -> int:
    reads, writes = instruction.opcode.results > 0, instruction.kind & kinds.STORES != 0
    return READS * reads | WRITES * writes | ATOMIC * (writes and instruction.kind & kinds.LOADS != 0)


def _ds_roles(instruction: Instruction) -> int:
    name = instruction.opcode.name
    if "BARRIER_ARRIVE" in name:
        return SYNCHRONISES_IN_LDS
    if not instruction.kind & kinds.ACCESSES_MEMORY or re.search("PERMUTE|SWIZZLE|BVH", name):
        return 0
    roles = _access_roles(instruction)
    return roles & ~ATOMIC if re.search("^DS_(WRITE|STORE)", name) else roles


def queue_limits(target: Target) -> list[int]:
    limits = counters.counter_limits(target)
    return [limits[counter] for counter in QUEUE_COUNTERS]


class LdsUses:
    """The uses of all instructions on one GPU."""

    def __init__(self, target: Target) -> None:
        self._known: dict[Instruction, LdsUse] = {}

    def of(self, instruction: Instruction, function: Function) -> LdsUse:
        """For an instruction of a `RELEVANT` kind."""
        known = self._known.get(instruction)
        if known is None:
            known = self._known[instruction] = LdsUse(instruction, function)
        return known
