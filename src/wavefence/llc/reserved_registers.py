"""The registers that a MIR function may read without anything having written them.

Source: getReservedRegs and getCalleeSavedRegs in LLVM's SIRegisterInfo.cpp, and the register
budgets in GCNSubtarget.cpp. Where MIR does not say enough, more registers count as reserved.
"""

import re
from typing import Final

from wavefence.ir.function import Function
from wavefence.isa import registers
from wavefence.isa.registers import AGPR, SGPR, VGPR
from wavefence.isa.target import Target

_TRACKED: Final = registers.SGPR_UNITS | registers.VECTOR_UNITS | registers.VCC.units | registers.SCC.units
_SHADERS: Final = ("amdgpu_vs", "amdgpu_ls", "amdgpu_hs", "amdgpu_es", "amdgpu_gs", "amdgpu_ps")
# The mask of what a calling convention preserves, and its variant from gfx90a on.
_PRESERVED: Final = {
    "": ("csr_amdgpu", "csr_amdgpu_gfx90ainsts"),
    "fastcc": ("csr_amdgpu", "csr_amdgpu_gfx90ainsts"),
    "coldcc": ("csr_amdgpu", "csr_amdgpu_gfx90ainsts"),
    "amdgpu_gfx": ("csr_amdgpu_si_gfx", "csr_amdgpu_si_gfx_gfx90ainsts"),
    "amdgpu_gfx_whole_wave": ("csr_amdgpu_si_gfx", "csr_amdgpu_si_gfx_gfx90ainsts"),
    "amdgpu_cs_chain_preserve": ("csr_amdgpu_cs_chainpreserve", "csr_amdgpu_cs_chainpreserve"),
}
_BASE_POINTER: Final = registers.numbered(SGPR, 34)
_STACK_ALIGNMENT: Final = 16
_TRAP_SGPRS: Final = 16


def _numbers(function: Function, attribute: str) -> list[int]:
    return [int(each) for each in re.findall(r"\d+", function.mir.attributes.get(attribute, ""))]


def _minimum_occupancy(function: Function) -> int:
    """How many waves must fit on one SIMD, which share its registers."""
    target = function.target
    lanes = 32 if target.wave32 else 64
    sizes = _numbers(function, "amdgpu-flat-work-group-size")
    group = sizes[-1] if sizes else lanes if function.mir.calling_convention in _SHADERS else 1024
    is_half_wgp = target.generation >= 10 and target.has("cumode") and not target.has("gfx125x")
    lanes_at_once = lanes * (2 if is_half_wgp else 4)
    needed = (group + lanes_at_once - 1) // lanes_at_once
    return max([1, needed] + _numbers(function, "amdgpu-waves-per-eu")[:1])


def _sgpr_budget(function: Function, waves: int) -> int:
    target = function.target
    generation = target.generation
    # The SGPRs that vcc, flat_scratch and xnack_mask take.
    special = 2 if generation >= 10 or generation == 6 else 4 if generation == 7 else 6
    if target.has("sgpr-init-bug"):
        return 96 - special
    if generation >= 10:
        share, addressable = 108, 106
    else:
        total, granule, most, addressable = (800, 16, 112, 102) if generation >= 8 else (512, 8, 104, 104)
        for_traps = _TRAP_SGPRS if target.os == "amdhsa" or target.has("trap-handler") else 0
        share = min((total // waves - for_traps) // granule * granule, most)
    return min(min([share] + _numbers(function, "amdgpu-num-sgpr")) - special, addressable)


def _vector_file(target: Target) -> tuple[int, int]:
    """The number of vector registers in one SIMD, and their allocation granule."""
    if target.has("gfx90a-insts"):
        return 512, 8
    if target.generation < 10:
        return 256, 4
    scale = 2 if target.wave32 else 1
    if target.has("1536-physical-vgprs"):
        return 768 * scale, 12 * scale
    return 512 * scale, (8 if target.has("gfx10-3-insts") else 4) * scale


def _vector_budgets(function: Function, waves: int) -> tuple[int, int]:
    """VGPRs and AGPRs."""
    target = function.target
    is_unified = target.has("gfx90a-insts")
    total, granule = _vector_file(target)
    addressable = 1024 if target.has("1024-addressable-vgprs") else 256
    limits = [count * (2 if is_unified else 1) for count in _numbers(function, "amdgpu-num-vgpr") if count]
    limits += [8 * size for size in _numbers(function, "amdgpu-dynamic-vgpr-block-size") if size]
    share = min([total // waves // granule * granule] + limits)
    if not is_unified:
        return min(share, addressable), share if target.has("mai-insts") else 0
    asked = _numbers(function, "amdgpu-agpr-alloc")
    least = min((asked[0] + 3) // 4 * 4, 256, share) if asked else share // 2
    vgprs = min(share - least, addressable)
    return vgprs, min(share - vgprs, max(least, asked[1]) if len(asked) > 1 else share if asked else least)


def _over_budget(file: int, budget: int) -> int:
    budget = max(budget, 0)
    size = registers.file_size(file)
    if budget >= size:
        return 0
    return ((1 << 2 * (size - budget)) - 1) << registers.numbered(file, budget).first


def reserved_units(function: Function) -> int:
    """The registers whose liveness nothing tracks."""
    mir, target = function.mir, function.target
    waves = _minimum_occupancy(function)
    vgprs, agprs = _vector_budgets(function, waves)
    units = registers.PHYSICAL_UNITS & ~_TRACKED | mir.set_aside
    units |= _over_budget(SGPR, _sgpr_budget(function, waves))
    units |= _over_budget(VGPR, vgprs) | _over_budget(AGPR, agprs)
    if target.has("mai-insts") and not target.has("gfx90a-insts") and vgprs > 0:
        units |= mir.vgpr_for_agpr_copy or registers.numbered(VGPR, vgprs - 1).units
    is_forced = "stackrealign" in mir.attributes or "alignstack" in mir.attributes
    if not function.is_entry and (is_forced or mir.max_alignment > _STACK_ALIGNMENT):
        units |= _BASE_POINTER.units  # the function realigns its stack
    if not mir.has_machine_function_info and mir.calling_convention in _PRESERVED:
        units |= registers.numbered(SGPR, 32, 2).units  # the stack and frame pointers
        if not target.has("architected-flat-scratch") and not target.has("enable-flat-scratch"):
            units |= registers.numbered(SGPR, 0, 4).units  # the scratch descriptor
    return units


def pristine_units(function: Function) -> int:
    """The callee-saved registers that the prologue does not save, which are live throughout."""
    mir = function.mir
    if not mir.saved_in_frame and mir.setting("isCalleeSavedInfoValid") != "true":
        return 0
    if mir.callee_saved is not None:
        return mir.callee_saved & ~mir.saved_in_frame
    masks = _PRESERVED.get(mir.calling_convention)
    if masks is None:
        return 0
    preserved = registers.preserved_by(masks[1] if function.target.has("gfx90a-insts") else masks[0])
    return (preserved or 0) & ~mir.saved_in_frame
