"""The rules on a kernel and what it declares."""

from typing import Final

from wavefence.checkers.finding import Rule
from wavefence.isa.target import Target


def is_checked(target: Target) -> bool:
    return not target.has("llvm22-trusts-descriptor")


def _has_accum_offset(target: Target) -> bool:
    return is_checked(target) and target.has("gfx90a-insts")


def _allocates_sgprs(target: Target) -> bool:
    return is_checked(target) and target.generation < 10


_DESCRIPTOR: Final = 'LLVM\'s AMDGPUUsage, "Kernel Descriptor"'
_OUT_OF_RANGE: Final = "AMD's ISA manuals, on out-of-range behaviour; " + _DESCRIPTOR

VGPR_COUNT: Final = Rule(
    "kernel-vgpr-count",
    is_checked,
    "Every VGPR and AGPR that a kernel names is among those that its descriptor allocates.",
    _OUT_OF_RANGE,
)
ACCUM_OFFSET: Final = Rule(
    "kernel-accum-offset",
    _has_accum_offset,
    "Every VGPR that a kernel names is below `accum_offset`, where its AGPRs start.",
    _DESCRIPTOR,
)
SGPR_COUNT: Final = Rule(
    "kernel-sgpr-count",
    _allocates_sgprs,
    "A kernel's SGPRs fit in its allocation, together with VCC, the XNACK mask and flat scratch.",
    _OUT_OF_RANGE,
)
LDS_SIZE: Final = Rule(
    "kernel-lds-size",
    is_checked,
    "A kernel accesses no LDS beyond the size that it declares, unless its launch adds more.",
    _OUT_OF_RANGE,
)
KERNARG_SIZE: Final = Rule(
    "kernel-kernarg-size",
    is_checked,
    "A kernel uses no word from beyond its kernel argument segment.",
    _DESCRIPTOR,
)
SCRATCH: Final = Rule(
    "kernel-scratch",
    is_checked,
    "A kernel that accesses scratch has a private segment that is enabled and large enough.",
    'LLVM\'s AMDGPUUsage, "Kernel Descriptor" and "Kernel Prolog"',
)
METADATA: Final = Rule(
    "kernel-metadata",
    is_checked,
    "A kernel's metadata agrees with its descriptor, since a runtime may go by either.",
    'LLVM\'s AMDGPUUsage, "Kernel Descriptor" and "Code Object V3 Metadata"',
)
END: Final = Rule(
    "kernel-end",
    is_checked,
    "No path runs past a kernel's last instruction.",
    "AMD's ISA manuals, S_ENDPGM",
)
UNDEFINED: Final = Rule(
    "kernel-undefined",
    is_checked,
    "No address, stored value or branch comes from a register that the launch and the code leave unset.",
    "LLVM's AMDGPUUsage, \"Initial Kernel Execution State\"; AMD's ISA manuals, on wave initialization",
)

RULES: Final = [
    VGPR_COUNT,
    ACCUM_OFFSET,
    SGPR_COUNT,
    LDS_SIZE,
    KERNARG_SIZE,
    SCRATCH,
    METADATA,
    END,
    UNDEFINED,
]
