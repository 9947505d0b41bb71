"""The rules about the contents of LDS, and about barriers."""

from typing import Final

from wavefence.checkers.finding import Rule
from wavefence.isa.target import Target

_MEMORY_MODEL: Final = 'LLVM, AMDGPUUsage, "Memory Model"'
_BARRIERS: Final = 'AMD\'s RDNA4 and CDNA5 ISA manuals, "Barriers"'


def judges_groups(target: Target) -> bool:
    """LLVM looks at one wave alone."""
    return not target.has("llvm22-one-wave")


def _has_split_barriers(target: Target) -> bool:
    return target.generation >= 12 and judges_groups(target)


BARRIER: Final = Rule(
    "lds-barrier",
    judges_groups,
    "A write or DMA to LDS is done before the barrier after which another wave uses those bytes.",
    f"{_MEMORY_MODEL}; ROCm/rocm-libraries#10893",
)
DMA: Final = Rule(
    "lds-dma",
    lambda target: True,
    "A wave does not use bytes of LDS that its own DMA is still filling.",
    "LLVM 22, SIInsertWaitcnts.cpp; llvm#75245, llvm#131842",
)
REUSE: Final = Rule(
    "lds-reuse",
    judges_groups,
    "A read of LDS is done before the barrier after which another wave overwrites those bytes.",
    "triton-lang/triton#11765, ROCm/rocm-libraries#8760, ROCm/rocm-libraries#10653",
)
COPY: Final = Rule(
    "lds-copy",
    judges_groups,
    "A copy to or from LDS starts only when the wave's earlier accesses to those bytes are done, and the "
    "wave does not overwrite what a copy has yet to read.",
    "ROCm/rocm-libraries#7493, ROCm/rocm-libraries#9487, HazyResearch/HipKittens#67",
)
LDS_UNDECIDED: Final = Rule(
    "lds-undecided",
    judges_groups,
    "One warning for all the places in a function that may break another LDS rule, if two addresses meet.",
    "see the other LDS rules",
)
READ_AFTER_WRITE: Final = Rule(
    "race-raw",
    judges_groups,
    "A barrier lies between one wave's write to LDS and another wave's read of those bytes.",
    _MEMORY_MODEL,
)
WRITE_AFTER_READ: Final = Rule(
    "race-war",
    judges_groups,
    "A barrier lies between one wave's read of LDS and another wave's write to those bytes.",
    f"{_MEMORY_MODEL}; ROCm/rocMLIR#1853",
)
WRITE_AFTER_WRITE: Final = Rule(
    "race-waw",
    judges_groups,
    "A barrier lies between two waves' writes to the same bytes of LDS, unless both are atomic.",
    _MEMORY_MODEL,
)
SAME_STORE: Final = Rule(
    "race-same-store",
    judges_groups,
    "Several waves may write one place of LDS by one instruction. That is harmless if they write one value.",
    _MEMORY_MODEL,
)
RACE_UNDECIDED: Final = Rule(
    "race-undecided",
    judges_groups,
    "One warning for a function in which waves may race, because addresses, lanes, paths or the size of the "
    "work-group are not known.",
    "see the other race rules",
)
DIVERGENT: Final = Rule(
    "barrier-divergent",
    judges_groups,
    "A barrier that some waves pass more often than others does not leave them in phases that race.",
    f"{_BARRIERS}; ROCm/hcc#902",
)
UNPAIRED: Final = Rule(
    "barrier-unpaired",
    _has_split_barriers,
    "Each signal of a barrier is followed by one wait, and each wait follows a signal.",
    _BARRIERS,
)
HANG: Final = Rule(
    "barrier-hang",
    _has_split_barriers,
    "A barrier at which a wave waits gets as many signals as it has members.",
    _BARRIERS,
)
LDS_RULES: Final = [BARRIER, DMA, REUSE, COPY, LDS_UNDECIDED]
RACE_RULES: Final = [READ_AFTER_WRITE, WRITE_AFTER_READ, WRITE_AFTER_WRITE, SAME_STORE, RACE_UNDECIDED]
BARRIER_RULES: Final = [DIVERGENT, UNPAIRED, HANG]
RULES: Final = LDS_RULES + RACE_RULES + BARRIER_RULES
