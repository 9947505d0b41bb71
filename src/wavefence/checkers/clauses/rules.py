"""Hard clauses: what may follow an `s_clause`, and how much of it.

Sources: "Instruction Clauses" and S_CLAUSE in AMD's ISA manuals from RDNA1 to RDNA4 and CDNA5;
LLVM's SIInsertHardClauses.cpp and AMDGPU.td. Where the manuals give two lists of classes, we take
the coarser one, which LLVM relies on.
"""

from typing import Final

from wavefence.checkers.finding import Rule
from wavefence.ir.instruction import Instruction, Site, build
from wavefence.isa import kinds
from wavefence.isa.target import Target

LONGEST_DOCUMENTED: Final = 63  # although the field can say 64
_LENGTH_FIELD: Final = 0x3F  # of the immediate: how many instructions follow, less one
_BREAK_FIELD: Final = 0xF00  # after how many instructions another wave gets a turn; 0 for never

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
_SCOPES: Final = ("CU", "SE", "DEV", "SYS")
_EMITS_NOTHING: Final = kinds.META | kinds.BUNDLE
_NEVER: Final = kinds.EXPORT | kinds.LDSDIR | kinds.VINTERP | kinds.GWS | kinds.TENSOR_CNT


def longest_clause(target: Target) -> int:
    """0 if the GPU has no clauses. On gfx11 and gfx12.0 a hardware bug cuts the limit to 32."""
    if target.has("max-hard-clause-length-63"):
        return LONGEST_DOCUMENTED
    return 32 if target.has("max-hard-clause-length-32") else 0


def _has_clauses(target: Target) -> bool:
    return longest_clause(target) > 0


_SOURCE: Final = "AMD's ISA manuals, S_CLAUSE"
LENGTH_RULE: Final = Rule(
    "clause-length",
    _has_clauses,
    "A clause holds from 2 to 63 instructions, and on gfx11 and gfx12.0 no more than 32.",
    _SOURCE + "; LLVM's AMDGPU.td, FeatureMaxHardClauseLength32",
)
CLASS_RULE: Final = Rule(
    "clause-class",
    _has_clauses,
    "All instructions of a clause are of the class that its first one sets. On gfx1250-strict they also "
    "have its scope.",
    _SOURCE + "; LLVM's SIInsertHardClauses.cpp",
)
MEMBER_RULE: Final = Rule(
    "clause-member",
    _has_clauses,
    "A clause holds no scalar ALU instruction, branch, message, export, cache control or wait.",
    _SOURCE + "; LLVM's SIInsertHardClauses.cpp",
)
EXTENT_RULE: Final = Rule(
    "clause-extent",
    _has_clauses,
    "A clause ends before the next branch target, and within the code.",
    _SOURCE,
)
RULES: Final = [LENGTH_RULE, CLASS_RULE, MEMBER_RULE, EXTENT_RULE]


def clause_length(clause: Instruction) -> int:
    return (clause.operands[0].value & _LENGTH_FIELD) + 1


def break_span(clause: Instruction) -> int:
    return (clause.operands[0].value & _BREAK_FIELD) >> 8


def resized(clause: Instruction, length: int) -> list[Instruction]:
    """What stands for this `s_clause` when it has so many members: nothing if they are too few."""
    if length < 2:
        return []
    return [build("S_CLAUSE", clause.operands[0].value & _BREAK_FIELD | length - 1).located_like(clause)]


def covered_sites(sites: list[Site], position: int, length: int) -> list[Site]:
    """The sites after `position` that hold so many machine instructions, as far as the block goes."""
    end = position + 1
    while length and end < len(sites):
        length -= not sites[end].instruction.kind & _EMITS_NOTHING
        end += 1
    return sites[position + 1 : end]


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


def scope_suffix(instruction: Instruction, target: Target) -> str:
    """On gfx1250-strict, each scope has classes of its own (llvm#218788)."""
    scope = instruction.operand("cpol").value >> 3 & 3 if "gfx1250-strict" in target.features else 0
    return f" (scope {_SCOPES[scope]})" if scope else ""


def clause_class(instruction: Instruction, target: Target) -> str:
    name = unscoped_class(instruction, target)
    return name + scope_suffix(instruction, target) if is_class(name) else name


def unscoped_class(instruction: Instruction, target: Target) -> str:
    kind, name = instruction.kind, instruction.opcode.name
    if kind & _EMITS_NOTHING:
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
