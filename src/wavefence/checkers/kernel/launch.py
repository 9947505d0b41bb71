"""The registers that the hardware sets before a kernel's first instruction.

Sources: LLVM's AMDGPUUsage, "Initial Kernel Execution State"; the tables of initial SGPRs and TTMPs in AMD's
CDNA3, RDNA4 and CDNA5 ISA manuals.
"""

from typing import Final

from wavefence.checkers.kernel.usage import units_from
from wavefence.ir.kernel import SYSTEM_SGPRS, USER_SGPRS, KernelDescriptor
from wavefence.isa import registers
from wavefence.isa.registers import SGPR, TTMP, VGPR
from wavefence.isa.target import Target

_MOST_SET_SGPRS: Final = 32 + len(SYSTEM_SGPRS) + 1
_SIZES: Final = (
    "next_free_",
    "reserve_",
    "accum_offset",
    "granulated_",
    "uses_dynamic_stack",
    "named_barrier",
)
_FOLLOWED: Final = (
    registers.SGPR_UNITS
    | registers.VECTOR_UNITS
    | units_from(TTMP, 0)
    | registers.whole_registers(registers.VCC.units | registers.M0.units | registers.SCC.units)
)


def _range(file: int, first: int, count: int) -> int:
    return units_from(file, first) & ~units_from(file, first + count)


def has_known_layout(descriptor: KernelDescriptor) -> bool:
    """Whether all settings that say which register holds what have a value."""
    return all(
        name.startswith(_SIZES) or name.endswith(("_fixed_size", "kernarg_size", "enable_private_segment"))
        for name in descriptor.unevaluated
    )


def may_enable_scratch(descriptor: KernelDescriptor) -> bool:
    return descriptor.enables_private_segment or "enable_private_segment" in descriptor.unevaluated


def first_preloaded(descriptor: KernelDescriptor) -> int:
    return sum([USER_SGPRS[name] for name in descriptor.user_sgprs])


def _ttmps(descriptor: KernelDescriptor, target: Target) -> int:
    if not target.has("architected-sgprs"):
        return _range(TTMP, 4, 8) if target.has("gfx940-insts") else 0
    units = _range(TTMP, 8, 2) | (_range(TTMP, 6, 1) if target.has("clusters") else 0)
    has_y_or_z = "workgroup_id_y" in descriptor.system_sgprs or "workgroup_id_z" in descriptor.system_sgprs
    return units | _range(TTMP, 7, int(has_y_or_z))


def _set_at_launch(descriptor: KernelDescriptor, target: Target) -> int:
    if not has_known_layout(descriptor):
        return _range(SGPR, 0, _MOST_SET_SGPRS) | _range(VGPR, 0, 3) | units_from(TTMP, 0)
    user = descriptor.user_sgpr_count
    if target.os == "amdhsa":  # any more are padding
        user = min(user, first_preloaded(descriptor) + descriptor.kernarg_preload_length)
    system = len(descriptor.system_sgprs)
    if target.generation >= 12:  # the work-group's ids are in TTMPs instead
        system = int("workgroup_info" in descriptor.system_sgprs)
    system += int(may_enable_scratch(descriptor) and not target.has("architected-flat-scratch"))
    ids = 1 if target.has("packed-tid") else descriptor.workitem_id_dimensions
    sgprs = _range(SGPR, 0, user) | _range(SGPR, descriptor.user_sgpr_count, system)
    return sgprs | _range(VGPR, 0, ids) | _ttmps(descriptor, target)


def undefined_at_launch(descriptor: KernelDescriptor, target: Target) -> int:
    units = _FOLLOWED & ~_set_at_launch(descriptor, target)
    if target.generation == 9 and not target.has("architected-flat-scratch"):  # later, `s_setreg` sets it
        units |= registers.named("flat_scr").units
    return units


def hint_for(units: int, descriptor: KernelDescriptor, target: Target) -> str:
    """What the descriptor has to do with it, if these are registers that another one would set."""
    if units & _range(VGPR, 1, 2) == units and not target.has("packed-tid"):
        return f"the descriptor sets up work-item ids in {descriptor.workitem_id_dimensions} of 3 dimensions"
    if units & _range(TTMP, 7, 1) and target.has("architected-sgprs"):
        return "the descriptor enables neither workgroup_id_y nor workgroup_id_z"
    if units & _range(SGPR, descriptor.user_sgpr_count, 3) != units:
        return ""
    if target.generation >= 12:
        return "from gfx12 on, the work-group's ids are in ttmp9 and ttmp7"
    missing = [name for name in SYSTEM_SGPRS[:3] if name not in descriptor.system_sgprs]
    return f"the descriptor does not enable {' or '.join(missing)}" if missing else ""
