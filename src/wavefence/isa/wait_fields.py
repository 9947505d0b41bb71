"""The counters that a program can wait on, and their fields in each wait instruction.

Sources: AMD's ISA manuals (S_WAITCNT, S_WAIT_*CNT, S_WAIT_ALU); LLVM's AMDGPUBaseInfo.cpp.
"""

from typing import Final

from wavefence.isa.target import Target

# Before gfx12, LOAD is vmcnt, DS is lgkmcnt and STORE is vscnt. The order is that in which LLVM
# emits gfx12's waits.
LOAD: Final = 0
DS: Final = 1
EXP: Final = 2
STORE: Final = 3
SAMPLE: Final = 4
BVH: Final = 5
KM: Final = 6
X: Final = 7
VA_VDST: Final = 8
VM_VSRC: Final = 9
ASYNC: Final = 10
TENSOR: Final = 11
COUNTERS: Final = 12

NO_WAIT: Final = 0xFFFF  # larger than any count

_OLD_NAMES: Final = ("vmcnt", "lgkmcnt", "expcnt", "vscnt")
_NAMES: Final = (
    "loadcnt", "dscnt", "expcnt", "storecnt", "samplecnt", "bvhcnt", "kmcnt", "xcnt",
    "va_vdst", "vm_vsrc", "asynccnt", "tensorcnt",
)  # fmt: skip


class Field:
    """Bits of an immediate. All ones means "do not wait"."""

    def __init__(self, shift: int, width: int, high_shift: int = 0, high_width: int = 0) -> None:
        self._shift = shift
        self._width = width
        self._high_shift = high_shift  # gfx9 and gfx10 keep the top of vmcnt apart
        self.limit = (1 << (width + high_width)) - 1
        self._low_limit = (1 << width) - 1
        self._high_limit = (1 << high_width) - 1
        self.mask = self._low_limit << shift | self._high_limit << high_shift

    def get(self, immediate: int) -> int:
        high = immediate >> self._high_shift & self._high_limit
        return immediate >> self._shift & self._low_limit | high << self._width

    def put(self, immediate: int, count: int) -> int:
        count = min(count, self.limit)
        bits = (count & self._low_limit) << self._shift | (count >> self._width) << self._high_shift
        return immediate & ~self.mask | bits


# The fields of s_waitcnt_depctr, which gfx12 calls s_wait_alu.
DEPCTR_FIELDS: Final = {
    "hold_cnt": Field(7, 1),
    "sa_sdst": Field(0, 1),
    "va_vdst": Field(12, 4),
    "va_sdst": Field(9, 3),
    "va_ssrc": Field(8, 1),
    "va_vcc": Field(1, 1),
    "vm_vsrc": Field(2, 3),
}


def idle_depctr(target: Target) -> int:
    """The s_waitcnt_depctr immediate that waits for nothing."""
    return 0xFF9F if target.has("gfx10_b-encoding") else 0xFF1F


def waitcnt_fields(target: Target) -> dict[int, Field]:
    """The fields of s_waitcnt, by counter."""
    major = target.version[0]
    if major >= 11:
        return {LOAD: Field(10, 6), DS: Field(4, 6), EXP: Field(0, 3)}
    vmcnt = Field(0, 4, 14, 2) if major >= 9 else Field(0, 4)
    return {LOAD: vmcnt, DS: Field(8, 6 if major == 10 else 4), EXP: Field(4, 3)}


def counter_limits(target: Target) -> list[int]:
    """The largest value of each counter; 0 for those that the GPU lacks."""
    if target.generation >= 12:
        gfx1250 = 63 if target.has("wait-xcnt") else 0
        return [63, 63, 7, 63, 63, 7, 31, gfx1250, 15, 7, gfx1250, gfx1250]
    fields = waitcnt_fields(target)
    stores = 63 if target.generation >= 10 else 0
    return [fields[LOAD].limit, fields[DS].limit, fields[EXP].limit, stores] + [0] * (COUNTERS - 4)


def counter_name(counter: int, target: Target) -> str:
    return _NAMES[counter] if target.generation >= 12 else _OLD_NAMES[counter]
