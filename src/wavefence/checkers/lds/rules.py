"""The rules about LDS contents, and what each instruction does to them.

Sources: AMD's ISA manuals, "Data Share Operations" and "Memory Buffer Load to LDS"; the memory
model in LLVM's AMDGPUUsage, by which a release waits for LDS writes before the barrier.
"""

import re
from typing import Final

from wavefence.checkers.finding import Rule
from wavefence.checkers.waits import events
from wavefence.checkers.waits.accesses import is_dma
from wavefence.checkers.waits.effects import WaitModel, wait_model
from wavefence.ir.function import Function
from wavefence.ir.instruction import Instruction
from wavefence.ir.memo import memo
from wavefence.ir.operand import use
from wavefence.isa import kinds
from wavefence.isa import wait_fields as counters
from wavefence.isa.arithmetic import NOT_FOLLOWED, Formula
from wavefence.isa.constants import signed
from wavefence.isa.registers import M0
from wavefence.isa.target import Target
from wavefence.values.formulas import parse, word_of

BARRIER: Final = Rule(
    "lds-barrier",
    lambda target: not target.has("llvm22-one-wave"),
    "A write or DMA to LDS is done before the barrier after which another wave reads those bytes.",
    'LLVM, AMDGPUUsage, "Memory Model"; ROCm/rocm-libraries#10893',
)
DMA: Final = Rule(
    "lds-dma",
    lambda target: True,
    "A wave does not use bytes of LDS that its own DMA is still filling.",
    "LLVM 22, SIInsertWaitcnts.cpp; llvm#75245, llvm#131842",
)
REUSE: Final = Rule(
    "lds-reuse",
    lambda target: not target.has("llvm22-one-wave"),
    "A read of LDS is done before the barrier after which another wave overwrites those bytes.",
    "triton-lang/triton#11765, ROCm/rocm-libraries#8760, ROCm/rocm-libraries#10653",
)
COPY: Final = Rule(
    "lds-copy",
    lambda target: target.has("gfx1250-insts") and not target.has("llvm22-one-wave"),
    "A copy to or from LDS starts only when the wave's earlier accesses to those bytes are done, and the "
    "wave does not overwrite what a copy has yet to read.",
    "ROCm/rocm-libraries#7493, ROCm/rocm-libraries#9487",
)
UNDECIDED: Final = Rule(
    "lds-undecided",
    lambda target: not target.has("llvm22-one-wave"),
    "One warning for all the places in a function that may break another LDS rule, if two addresses meet.",
    "see the other LDS rules",
)
RULES: Final = [BARRIER, DMA, REUSE, COPY, UNDECIDED]

# Accesses to LDS finish in order within each of these queues. The last holds asynchronous stores.
QUEUE_COUNTERS: Final = [counters.LOAD, counters.DS, counters.ASYNC, counters.TENSOR, counters.ASYNC]
DS_QUEUE: Final = 1
TENSOR_QUEUE: Final = 3
_QUEUES: Final = {
    events.VMEM: 0,
    events.INVALIDATE: 0,
    events.LDS: 1,
    events.ASYNC: 2,
    events.TENSOR: 3,
    events.ASYNC_STORE: 4,
}

# Bits of `LdsUse.roles`.
READS: Final = 1
WRITES: Final = 2
FILLS: Final = 4  # by DMA
SIGNALS: Final = 8  # it tells the other waves that this one has reached the barrier
AWAITS: Final = 16
SYNCHRONIZES_OTHERWISE: Final = 32  # through a named barrier, or one that lives in LDS

_BARRIER_ROLES: Final = {
    "S_BARRIER": SIGNALS | AWAITS,
    "S_BARRIER_SIGNAL_IMM": SIGNALS,
    "S_BARRIER_SIGNAL_M0": SIGNALS,
    "S_BARRIER_SIGNAL_ISFIRST_IMM": SIGNALS,
    "S_BARRIER_SIGNAL_ISFIRST_M0": SIGNALS,
    "S_BARRIER_WAIT": AWAITS,
    "S_BARRIER_JOIN_IMM": SYNCHRONIZES_OTHERWISE,
    "S_BARRIER_JOIN_M0": SYNCHRONIZES_OTHERWISE,
}
RELEVANT: Final = kinds.VMEM | kinds.DS | kinds.TENSOR_CNT | kinds.SOPP | kinds.SOPK | kinds.SOP1 | kinds.CALL
# The bytes in a tile, from words 0, 3 and 4 of the second group of a tensor descriptor.
_TILE_BYTES: Final = "b 16 >> c 0xffff & c 0xffff & 1 ? * c 16 >> c 16 >> 1 ? * a 16 >> 3 & <<"


class LdsUse:
    """How one instruction counts, waits, synchronizes or touches LDS."""

    def __init__(self, instruction: Instruction, model: WaitModel, function: Function) -> None:
        effect = model.effect(instruction, function.mir.ir)
        self.queues = [_QUEUES[issue.event] for issue in effect.issues if issue.event in _QUEUES]
        self.roles = _BARRIER_ROLES.get(instruction.opcode.name, 0)
        self.is_copy = False  # asynchronous, and so in no order with `ds` instructions
        self.counts: list[int] = []  # what it lets stay in each queue, if it waits
        if instruction.kind & kinds.CALL or (self.roles and model.target.has("auto-waitcnt-before-barrier")):
            self.counts = [0] * len(QUEUE_COUNTERS)
        elif effect.counts is not None:
            self.counts = [effect.counts[counter] for counter in QUEUE_COUNTERS]
        if instruction.kind & kinds.DS and self.queues:
            self.roles = _ds_roles(instruction)
        elif is_dma(instruction) and effect.issues:
            self.roles = READS if "STORE" in instruction.opcode.name else FILLS
            self.is_copy = COPY.applies(model.target)
            if model.target.has("llvm22-one-wave") and effect.issues[0].counter != counters.LOAD:
                self.roles = 0  # LLVM 22 leaves asynchronous copies to the program
        self.matters = bool(self.queues or self.roles or self.counts)


def _ds_roles(instruction: Instruction) -> int:
    name = instruction.opcode.name
    if "BARRIER_ARRIVE" in name:
        return SYNCHRONIZES_OTHERWISE
    if not instruction.kind & kinds.ACCESSES_MEMORY or re.search("PERMUTE|SWIZZLE|BVH|APPEND|CONSUME", name):
        return 0
    return (READS if instruction.opcode.results else 0) | (WRITES if instruction.kind & kinds.STORES else 0)


class LdsUses:
    """The uses of all instructions on one GPU."""

    def __init__(self, function: Function) -> None:
        self._model = wait_model(function, False, True)
        self._known: dict[Instruction, LdsUse] = {}
        self.limits = [self._model.limits[counter] for counter in QUEUE_COUNTERS]

    def of(self, instruction: Instruction, function: Function) -> LdsUse | None:
        """For an instruction of a `RELEVANT` kind."""
        known = self._known.get(instruction)
        if known is None:
            known = self._known[instruction] = LdsUse(instruction, self._model, function)
        return known if known.matters else None


_uses: Final = memo(dict[Target, LdsUses]())


def lds_uses(function: Function) -> LdsUses:
    uses = _uses.get(function.target)
    if uses is None:
        uses = _uses[function.target] = LdsUses(function)
    return uses


class Reach:
    """The bytes that each lane touches: `width` of them at each of some offsets from an address."""

    def __init__(self, address: Formula, offsets: list[int], width: int) -> None:
        self.address = address
        self.offsets = offsets
        self.width = width
        self.extent: Formula | None = None  # for a tile, the width that its descriptor gives


def _from_m0(stride: int) -> Formula:
    return parse(f"a lane {stride} * +", {"a": word_of(use(M0))})


def _ds_reach(instruction: Instruction) -> Reach:
    name = instruction.opcode.name
    bits = re.search(r"_[BUIF](\d+)", name)
    width = 4 if bits is None or "_PK_" in name else int(bits[1]) // 8
    address = _from_m0(4) if "ADDTID" in name else word_of(instruction.operand("addr"))
    if "offset0" not in instruction.opcode.positions:
        return Reach(address, [instruction.operand("offset").value & 0xFFFF], width)
    step = 64 * width if "ST64" in name else width
    return Reach(address, [step * instruction.operand(each).value for each in ("offset0", "offset1")], width)


def _tile_reach(instruction: Instruction) -> Reach:
    first, second = instruction.operands[:2]
    reach = Reach(word_of(first, 1), [0], 1)
    words = {"a": word_of(second), "b": word_of(second, 3), "c": word_of(second, 4)}
    reach.extent = parse(_TILE_BYTES, words)
    return reach


def _dma_reach(instruction: Instruction) -> Reach:
    """The instruction's offset moves both ends of the copy."""
    name = instruction.opcode.name
    offsets = [signed(instruction.operand("offset").value, 32)]
    if instruction.kind & kinds.ASYNC_CNT:
        bits = re.search(r"_LDS_B(\d+)", name)
        address = word_of(instruction.operand("vdata" if "STORE" in name else "vdst"))
        return Reach(address, offsets, int(bits[1]) // 8) if bits else Reach(NOT_FOLLOWED, offsets, 1)
    width = 16 if "DWORDX4" in name else 12 if "DWORDX3" in name else 4
    return Reach(_from_m0(4 if width == 4 else 16), offsets, width)


_reaches: Final = memo(dict[Instruction, Reach]())


def reach_of(instruction: Instruction) -> Reach:
    """For an instruction that reads, writes or fills LDS."""
    reach = _reaches.get(instruction)
    if reach is None:
        if instruction.kind & kinds.TENSOR_CNT:
            reach = _tile_reach(instruction)
        else:
            reach = _ds_reach(instruction) if instruction.kind & kinds.DS else _dma_reach(instruction)
        _reaches[instruction] = reach
    return reach
