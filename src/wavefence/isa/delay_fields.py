"""The immediate of s_delay_alu: a dependency, a distance, and a second dependency there.

Source: AMD's RDNA3 ISA manual, S_DELAY_ALU.
"""

from typing import Final

DEPENDENCIES: Final = (
    "NO_DEP", "VALU_DEP_1", "VALU_DEP_2", "VALU_DEP_3", "VALU_DEP_4",
    "TRANS32_DEP_1", "TRANS32_DEP_2", "TRANS32_DEP_3",
    "FMA_ACCUM_CYCLE_1", "SALU_CYCLE_1", "SALU_CYCLE_2", "SALU_CYCLE_3",
)  # fmt: skip
SKIPS: Final = ("SAME", "NEXT", "SKIP_1", "SKIP_2", "SKIP_3", "SKIP_4")
LONGEST_SKIP: Final = 5

# VALU_DEP_n is n, TRANS32_DEP_n is TRANS_DEP_0 + n, and SALU_CYCLE_n is SALU_CYCLE_0 + n.
TRANS_DEP_0: Final = 4
SALU_CYCLE_0: Final = 8
VALU_REACH: Final = 4  # how many instructions of its pipeline a dependency can look back
TRANS_REACH: Final = 3


def pack_delay(first: int, skip: int, second: int) -> int:
    return first | skip << 4 | second << 7


def unpack_delay(immediate: int) -> tuple[int, int, int]:
    return immediate & 15, immediate >> 4 & 7, immediate >> 7 & 15
