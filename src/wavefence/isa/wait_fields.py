"""The counters that a program can wait on, and the codec between counts and wait instructions.

A wait is a list with a count for each counter: how many of its operations may stay in flight.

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


def no_wait() -> list[int]:
    return [NO_WAIT] * COUNTERS


def wait_for_zero(chosen: list[int]) -> list[int]:
    wait = no_wait()
    for counter in chosen:
        wait[counter] = 0
    return wait


def tighten(wait: list[int], counter: int, count: int) -> None:
    if count < wait[counter]:
        wait[counter] = count


_WHOLE: Final = Field(0, 16)
_PAIR_HIGH: Final = Field(8, 6)
_PAIR_LOW: Final = Field(0, 6)


class WaitForm:
    """One wait opcode, and where its immediate holds the count of each counter."""

    def __init__(self, name: str, fields: dict[int, Field], idle: int = 0) -> None:
        self.name = name  # LLVM's
        self.fields = fields
        self.counters = list(fields)
        self.idle = idle  # the bits outside these fields, when they wait for nothing
        self.is_pair = name.endswith("CNT_DSCNT")  # only emitted if both counters are waited for
        self.is_depctr = name == "S_WAITCNT_DEPCTR"
        self.takes_register = name.startswith("S_WAITCNT_") and not self.is_depctr

    def decode(self, immediate: int, wait: list[int]) -> None:
        """Tighten `wait` by the counts in the immediate."""
        for counter in self.counters:
            tighten(wait, counter, self.fields[counter].get(immediate))

    def encode(self, wait: list[int], immediate: int) -> int:
        """The immediate with this form's fields set from `wait`."""
        for counter in self.counters:
            immediate = self.fields[counter].put(immediate, wait[counter])
        return immediate

    def is_wanted(self, wait: list[int]) -> bool:
        wanted = 0
        for counter in self.counters:
            wanted += int(wait[counter] != NO_WAIT)
        return wanted > int(self.is_pair)


def _gfx12_forms(chosen: list[int]) -> list[WaitForm]:
    return [WaitForm("S_WAIT_" + _NAMES[counter].upper(), {counter: _WHOLE}) for counter in chosen]


def _gfx10_forms(chosen: list[int]) -> list[WaitForm]:
    return [WaitForm("S_WAITCNT_" + _OLD_NAMES[counter].upper(), {counter: _WHOLE}) for counter in chosen]


class WaitCodec:
    """One GPU's wait instructions, each as an opcode name and an immediate."""

    def __init__(self, target: Target) -> None:
        self.limits = counter_limits(target)
        self.usual: list[WaitForm]  # those that LLVM's wait insertion emits, in its order
        if target.generation >= 12:
            depctr = {VA_VDST: DEPCTR_FIELDS["va_vdst"], VM_VSRC: DEPCTR_FIELDS["vm_vsrc"]}
            copies = _gfx12_forms([ASYNC, TENSOR])
            inserts_copy_waits = target.has("asynccnt")  # LLVM 22 leaves these to the program
            others = [] if inserts_copy_waits else copies
            self.usual = [
                WaitForm("S_WAIT_LOADCNT_DSCNT", {LOAD: _PAIR_HIGH, DS: _PAIR_LOW}),
                WaitForm("S_WAIT_STORECNT_DSCNT", {STORE: _PAIR_HIGH, DS: _PAIR_LOW}),
                *_gfx12_forms([LOAD, DS, EXP, STORE, SAMPLE, BVH, KM, X]),
                *(copies if inserts_copy_waits else []),
                WaitForm("S_WAITCNT_DEPCTR", depctr, idle_depctr(target)),
            ]
        else:
            self.usual = [WaitForm("S_WAITCNT", waitcnt_fields(target)), *_gfx10_forms([STORE])]
            others = _gfx10_forms([LOAD, DS, EXP])
        self._forms = self.usual + others
        self.by_name = {form.name + soft: form for form in self._forms for soft in ("", "_soft")}

    def encode(self, wait: list[int]) -> list[tuple[WaitForm, int]]:
        """The fewest instructions that make this wait, each with its immediate."""
        left = wait.copy()
        encoded: list[tuple[WaitForm, int]] = []
        for form in self._forms:
            if form.is_wanted(left):
                encoded.append((form, form.encode(left, form.idle)))
                for counter in form.counters:
                    left[counter] = NO_WAIT
        return encoded


def immediate_fields(name: str, target: Target) -> list[Field]:
    """All fields in the immediate of the wait with this opcode name."""
    if name == "S_WAITCNT":
        return list(waitcnt_fields(target).values())
    if name == "S_WAITCNT_DEPCTR":
        return [field for field in DEPCTR_FIELDS.values() if field.mask & idle_depctr(target)]
    return [_PAIR_HIGH, _PAIR_LOW] if name.endswith("CNT_DSCNT") else [_WHOLE]
