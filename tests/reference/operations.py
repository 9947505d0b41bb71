"""The parts that each instruction puts in flight.

Sources: "Data Dependency Resolution" and the flat chapters of AMD's ISA manuals; ACO for which
events stay in order; LLVM 22 for xcnt and expert mode, which no manual describes.
"""

from wavefence.isa import kinds, registers
from wavefence.isa import wait_fields as counters

from .steps import ALU_READS, ANY_WORK, GDS_SYNC, GS_DONE, INVALIDATE, RELEASE, RETURN, Part, Queue

LOADS = Queue("vector loads", counters.LOAD)  # before gfx10, stores too
STORES = Queue("vector stores", counters.STORE)
SAMPLES = Queue("samples", counters.SAMPLE)
RAYS = Queue("rays", counters.BVH)
LDS = Queue("LDS", counters.DS)
GDS = Queue("GDS", counters.DS)
# Before gfx10, a flat access may report early on the side that it does not use.
FLAT_MEMORY = Queue("flat, memory side", counters.LOAD, ordered=False)
FLAT_LDS = Queue("flat, LDS side", counters.DS, ordered=False)
GDS_SOURCES = Queue("GDS sources", counters.EXP)
STORE_DATA = Queue("store data", counters.EXP)
LDS_DIRECT = Queue("LDS direct", counters.EXP)
VECTOR_ADDRESSES = Queue("vector translation", counters.X)
SCALAR_ADDRESSES = Queue("scalar translation", counters.X, ordered=False)
FOREIGN_STORES = Part(Queue("another function's", counters.STORE, ordered=False), due=frozenset({RELEASE}))

_AT_RETURN = frozenset({RETURN})
_EXPORT_FAMILIES = {
    "position": range(12, 17),
    "primitive": [20],
    "blend": [21, 22],
    "parameter": range(32, 64),
}
_ALWAYS_GDS = ("DS_ORDERED_COUNT", "DS_ADD_GS_REG_RTN", "DS_SUB_GS_REG_RTN", "DS_GWS_")


def scalar_counter(target):
    return counters.KM if target.generation >= 12 else counters.DS


def signal_queue(barrier):
    return Queue(f"barrier {barrier}", counters.KM)


def is_always_gds(instruction):
    return instruction.opcode.name.startswith(_ALWAYS_GDS)


def is_valu(instruction):
    """The tables also mark LDS DMA as VALU."""
    return instruction.kind & kinds.VALU and not instruction.kind & (kinds.VMEM | kinds.TENSOR_CNT)


def is_translated(instruction):
    """Whether it is a vector access whose address goes through translation."""
    name = instruction.opcode.name
    return (
        instruction.kind & kinds.VMEM
        and instruction.kind & kinds.VM_CNT
        and "buffer-invalidate" not in instruction.opcode.traits
        and not name.startswith(("GLOBAL_INV", "GLOBAL_WB"))
    )


def is_flat(instruction):
    return instruction.kind & (kinds.FLAT | kinds.FLAT_GLOBAL | kinds.FLAT_SCRATCH) == kinds.FLAT


def may_reach_lds(instruction, target, hardware):
    return is_flat(instruction) and not hardware.flat_is_global and not target.has("tgsplit")


def return_path(instruction, target):
    """Results that come back on one path are written in order."""
    traits = instruction.opcode.traits
    if instruction.kind & kinds.DS:
        return "GDS" if is_always_gds(instruction) or instruction.operand("gds").value else "LDS"
    if instruction.kind & kinds.LDSDIR:
        return "LDS direct"
    if not instruction.kind & kinds.VMEM or not target.has("vmem-write-vgpr-in-order"):
        return ""
    if "point-sample" in traits and target.has("point-sample-accel"):
        return ""  # the hardware chooses between two
    return vector_unit(instruction)


def vector_unit(instruction):
    traits = instruction.opcode.traits
    if "bvh" in traits:
        return "ray"
    return (
        "sampler" if "sampler" in traits or "msaa" in traits or instruction.kind & kinds.VSAMPLE else "plain"
    )


class Issue:
    """Works out the parts of one instruction, given the registers that it reads and writes."""

    def __init__(self, instruction, target, hardware, reads, writes):
        self.instruction = instruction
        self.target = target
        self.hardware = hardware
        self.reads = reads
        self.writes = writes
        self.vector_sources = reads & registers.VECTOR_UNITS

    def parts(self, expert):
        early = self._translation() + (self._expert_parts() if expert else [])
        before = tuple(part.queue for part in early if part.queue.counter != counters.VA_VDST)
        # The LDS side of a flat access needs no translation.
        untranslated = tuple(queue for queue in before if queue != VECTOR_ADDRESSES)
        return tuple(early) + tuple(
            part._replace(after=part.after + (untranslated if part.queue == LDS else before))
            for part in self._memory_parts()
        )

    def _translation(self):
        if not self.target.has("wait-xcnt"):
            return []
        if self.instruction.kind & kinds.SMEM:
            return [Part(SCALAR_ADDRESSES, holds=self.reads)]
        if is_translated(self.instruction):
            return [Part(VECTOR_ADDRESSES, holds=self.reads)]
        return []

    def _expert_parts(self):
        kind, traits = self.instruction.kind, self.instruction.opcode.traits
        if is_valu(self.instruction):
            is_matrix = kind & (kinds.WMMA | kinds.SWMMAC) and (
                "wmma-xdl" in traits or not self.target.has("gfx1250-insts")
            )
            pipe = "main"
            if is_matrix or kind & kinds.DOT:
                pipe = "matrix"
            elif kind & kinds.TRANS or "dpmacc" in traits:
                pipe = "transcendental" if kind & kinds.TRANS else "double"
            queue = Queue(f"{pipe} ALU", counters.VA_VDST)
            reads = Queue("ALU sources", ALU_READS)
            scale = [Part(queue), Part(reads)] if "WMMA_SCALE" in self.instruction.opcode.name else []
            result = Part(queue, self.writes & registers.VECTOR_UNITS, path="ALU", due=_AT_RETURN)
            return [*scale, result, Part(reads, holds=self.vector_sources, path="ALU")]
        if kind & (kinds.VMEM | kinds.DS):
            unit = "flat" if kind & kinds.FLAT else "LDS" if kind & kinds.DS else "buffer"
            return [
                Part(Queue(f"{unit} sources", counters.VM_VSRC), holds=self.vector_sources, due=_AT_RETURN)
            ]
        return []

    def _memory_parts(self):
        kind, name = self.instruction.kind, self.instruction.opcode.name
        scalar = scalar_counter(self.target)
        if kind & kinds.DS:
            return self._data_share() if kind & kinds.LGKM_CNT else []
        if kind & kinds.VMEM:
            return self._vector_memory() + self._lds_side()
        if kind & kinds.SMEM or name.startswith(("S_MEMTIME", "S_MEMREALTIME", "S_GET_BARRIER_STATE")):
            return [Part(Queue("scalar memory", scalar, ordered=False), self.writes, due=_AT_RETURN)]
        if name.startswith("S_SENDMSG"):
            return [
                Part(Queue("replies" if "RTN" in name else "messages", scalar), self.writes, due=_AT_RETURN)
            ]
        if name.startswith(("S_BARRIER_SIGNAL_ISFIRST", "S_BARRIER_LEAVE")):
            barrier = self.instruction.operand("src0").value & 0xFFFF if name.endswith("ISFIRST_IMM") else "?"
            return [Part(signal_queue(barrier), registers.SCC.units, due=_AT_RETURN)]
        if kind & kinds.LDSDIR:
            return [Part(LDS_DIRECT, self.writes, path="LDS direct", due=_AT_RETURN)]
        if kind & kinds.EXPORT:
            place = self.instruction.operand("tgt").value
            family = next((name for name, places in _EXPORT_FAMILIES.items() if place in places), "colour")
            held = self.vector_sources | registers.EXEC.units
            return [Part(Queue(f"{family} exports", counters.EXP), holds=held, due=_AT_RETURN)]
        if kind & kinds.CALL and self.target.generation >= 10:
            return [FOREIGN_STORES]
        return []

    def _data_share(self):
        if return_path(self.instruction, self.target) == "LDS":
            return [Part(LDS, self.writes, path="LDS", due=_AT_RETURN)]
        due = {RETURN, GDS_SYNC} | ({ANY_WORK} if is_always_gds(self.instruction) else set())
        return [
            Part(GDS_SOURCES, holds=self.vector_sources | registers.EXEC.units, due=_AT_RETURN),
            Part(GDS, self.writes, path="GDS", after=(GDS_SOURCES,), due=frozenset(due)),
        ]

    def _vector_memory(self):
        instruction, generation = self.instruction, self.target.generation
        kind, name = instruction.kind, instruction.opcode.name
        if name.startswith("GLOBAL_INV") or name == "BUFFER_INV":
            return [Part(LOADS)]
        if name == "BUFFER_WBL2":
            return [Part(LOADS, due=frozenset({RETURN, GS_DONE, INVALIDATE}))]
        if name.startswith("GLOBAL_WB"):
            return [Part(STORES)]
        if not is_translated(instruction):
            return []
        is_dma = kind & kinds.VALU and "STORE" not in name
        is_store = kind & kinds.STORES and not name.startswith(
            "IMAGE_SAMPLE"
        )  # as one with no result is marked
        if generation >= 10 and is_store and not self.writes and not is_dma:
            # The GPUs that release VGPRs early do not reach scratch through buffers.
            may_be_scratch = kind & kinds.FLAT_SCRATCH or (
                is_flat(instruction) and not self.hardware.flat_is_global
            )
            return [Part(STORES, due=frozenset({RELEASE} if may_be_scratch else ()))]
        queue = LOADS
        if generation >= 12:
            queue = {"plain": LOADS, "sampler": SAMPLES, "ray": RAYS}[vector_unit(instruction)]
        elif generation < 10 and may_reach_lds(instruction, self.target, self.hardware):
            queue = FLAT_MEMORY
        due = frozenset({RETURN, GS_DONE, INVALIDATE})
        result = Part(queue, self.writes, path=return_path(instruction, self.target), due=due)
        if generation == 6 and kind & kinds.STORES and not is_dma:
            data = Part(STORE_DATA, holds=instruction.operand("vdata").units, due=_AT_RETURN)
            return [data, result._replace(after=(STORE_DATA,))]
        return [result]

    def _lds_side(self):
        if not is_flat(self.instruction) or not self.instruction.kind & kinds.LGKM_CNT:
            return []
        queue = LDS if self.target.generation >= 10 else FLAT_LDS
        if may_reach_lds(self.instruction, self.target, self.hardware):
            return [Part(queue, self.writes, path="LDS", due=_AT_RETURN)]
        return [Part(queue)]


def left_by_caller(target):
    """One part on each counter that a callee has to wait for. It may be of any kind, and use any register."""
    vectors = registers.VECTOR_UNITS
    scalars = registers.SGPR_UNITS | registers.VCC.units
    found = {counters.LOAD: (vectors, 0), counters.DS: (vectors, 0)}
    found[scalar_counter(target)] = (scalars if target.generation >= 12 else scalars | vectors, 0)
    if target.generation < 12 or target.has("image-insts"):
        found[counters.EXP] = (vectors if target.generation >= 11 else 0, vectors | registers.EXEC.units)
    if target.generation >= 12 and target.has("image-insts"):
        found[counters.SAMPLE] = found[counters.BVH] = (vectors, 0)
    parts = [
        Part(Queue("the caller's", counter, ordered=False), writes, holds, due=_AT_RETURN)
        for counter, (writes, holds) in found.items()
    ]
    return (*parts, FOREIGN_STORES) if target.generation >= 10 else tuple(parts)
