"""Hard clauses: what may follow an `s_clause`, and how much of it.

Sources: "Instruction Clauses" and S_CLAUSE in AMD's ISA manuals from RDNA1 to RDNA4 and CDNA5;
LLVM's SIInsertHardClauses.cpp and AMDGPU.td. Where the manuals give two lists of classes, we take
the coarser one, which LLVM relies on.
"""

from typing import Final

from wavefence.code.instruction import Instruction
from wavefence.isa import kinds
from wavefence.isa.target import Target

LONGEST_DOCUMENTED: Final = 63  # although the field can say 64
LENGTH_FIELD: Final = 0x3F  # of the immediate: how many instructions follow, less one
BREAK_FIELD: Final = 0xF00  # after how many instructions another wave gets a turn; 0 for never

# An instruction's class is one of these or, for vector memory, a name from `_vector_memory_class`.
# A clause holds one class, which its first member sets.
VALU: Final = "VALU"
LDS: Final = "LDS"
SMEM: Final = "scalar memory"
# These are no class of their own.
INTERNAL: Final = "internal"  # may stand anywhere but first, and counts towards the length
WAIT: Final = "wait"  # internal by the gfx12 manuals; LLVM and the older ones forbid it
NO_CODE: Final = "no code"
FORBIDDEN: Final = "forbidden"

_INTERNAL_OPCODES: Final = ("S_NOP", "S_DELAY_ALU", "S_SET_VGPR_MSB")
_NEVER: Final = kinds.EXPORT | kinds.LDSDIR | kinds.VINTERP | kinds.GWS | kinds.TENSOR_CNT


def longest_clause(target: Target) -> int:
    """0 if the GPU has no clauses. On gfx11 and gfx12.0 a hardware bug cuts the limit to 32."""
    if target.has("max-hard-clause-length-63"):
        return LONGEST_DOCUMENTED
    return 32 if target.has("max-hard-clause-length-32") else 0


def clause_length(clause: Instruction) -> int:
    return (clause.operands[0].value & LENGTH_FIELD) + 1


def is_class(name: str) -> bool:
    return name not in (INTERNAL, WAIT, NO_CODE, FORBIDDEN)


def _vector_memory_class(instruction: Instruction, target: Target) -> str:
    kind, traits = instruction.kind, instruction.opcode.traits
    if not kind & (kinds.ACCESSES_MEMORY | kinds.IMAGE):
        return FORBIDDEN  # cache control
    if traits.get("image-encoding") == "gfx10-nsa" and target.has("nsa-clause-bug"):
        return FORBIDDEN
    is_generic = kind & kinds.FLAT and not kind & (kinds.FLAT_GLOBAL | kinds.FLAT_SCRATCH)
    unit = "flat" if is_generic else "vector memory"
    if target.generation == 10:
        # RDNA2's manual keeps loads, stores and atomics apart, but LLVM puts atomics among loads.
        return f"{unit} store" if target.has("gfx10-3-insts") and _only_stores(kind) else unit
    if target.has("gfx1250-insts"):
        return unit
    if kind & kinds.MIMG:  # gfx12 has other encodings for images, and no classes for them
        if "bvh" in traits:
            return "ray intersection"
        if "sampler" in traits or "msaa" in traits:
            return "image sample"
        unit = "image"
    return f"{unit} {'store' if _only_stores(kind) else 'atomic' if kind & kinds.STORES else 'load'}"


def _only_stores(kind: int) -> bool:
    return kind & kinds.ACCESSES_MEMORY == kinds.STORES


def clause_class(instruction: Instruction, target: Target) -> str:
    kind, name = instruction.kind, instruction.opcode.name
    if kind & (kinds.META | kinds.BUNDLE):
        return NO_CODE
    if kind & _NEVER:
        return FORBIDDEN
    if kind & kinds.VMEM:
        return _vector_memory_class(instruction, target)
    if kind & kinds.SMEM:
        return FORBIDDEN if name.endswith("_INV") else SMEM
    if kind & kinds.DS:
        if kind & kinds.ASYNC_CNT:
            return "vector memory"
        return (
            FORBIDDEN if instruction.operand("gds").value or "_GS_REG" in name or "ORDERED" in name else LDS
        )
    if kind & kinds.VALU:
        return VALU
    if name in _INTERNAL_OPCODES or (name == "S_SLEEP" and target.generation < 12):
        return INTERNAL
    return WAIT if name.startswith("S_WAIT") and "CNT" in name else FORBIDDEN
