"""The immediates of waits as MIR has them from LLVM 23 on: `S_WAITCNT .Vmcnt_0_Lgkmcnt_0`.

Source of the names and their order: LLVM's AMDGPUMIRFormatter.cpp.
"""

from typing import Final

from wavefence.errors import InputError
from wavefence.isa.target import Target
from wavefence.isa.wait_fields import (
    DEPCTR_FIELDS,
    DS,
    EXP,
    LOAD,
    Field,
    idle_depctr,
    immediate_fields,
    waitcnt_fields,
)

NAMED_WAITS: Final = ("S_WAITCNT", "S_WAITCNT_soft", "S_WAITCNT_DEPCTR", "S_WAIT_LOADCNT_DSCNT")
_NO_WAIT: Final = ".AllOff"
_DEPCTR_ORDER: Final = ("va_vdst", "va_sdst", "va_ssrc", "hold_cnt", "vm_vsrc", "va_vcc", "sa_sdst")


def _fields(opcode: str, target: Target) -> dict[str, Field]:
    if opcode == "S_WAITCNT_DEPCTR":
        names = [name for name in _DEPCTR_ORDER if DEPCTR_FIELDS[name].mask & idle_depctr(target)]
        return {name.title().replace("_", ""): DEPCTR_FIELDS[name] for name in names}
    if opcode == "S_WAIT_LOADCNT_DSCNT":
        return dict(zip(["Loadcnt", "Dscnt"], immediate_fields(opcode, target), strict=True))
    fields = waitcnt_fields(target)
    return {"Vmcnt": fields[LOAD], "Expcnt": fields[EXP], "Lgkmcnt": fields[DS]}


def read_wait(opcode: str, text: str, target: Target) -> int:
    fields = _fields(opcode, target)
    immediate = sum([field.mask for field in fields.values()])
    words = [] if text == _NO_WAIT else text[1:].split("_")
    for at in range(0, len(words), 2):
        field = fields.get(words[at])
        if field is None:
            raise InputError(f"{opcode} has no counter '{words[at]}', only {', '.join(fields)}")
        count = words[at + 1] if at + 1 < len(words) else ""
        if count not in [str(each) for each in range(field.limit)]:
            raise InputError(f"{words[at]} must be from 0 to {field.limit - 1}")
        immediate = field.put(immediate, int(count))
    return immediate


def spell_wait(opcode: str, immediate: int, target: Target) -> str:
    fields = _fields(opcode, target).items()
    parts = [f"{name}_{field.get(immediate)}" for name, field in fields if field.get(immediate) < field.limit]
    return "." + "_".join(parts) if parts else _NO_WAIT
