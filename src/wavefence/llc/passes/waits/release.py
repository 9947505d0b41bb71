"""Giving the VGPRs back while the last stores drain, so that the next wave can start sooner.

Sources: LLVM's SIInsertWaitcnts.cpp and AMDGPUBaseInfo.cpp; llvm#178401.
"""

from wavefence.checkers.waits import rules as catalog
from wavefence.checkers.waits.effects import DEALLOC_VGPRS
from wavefence.ir.function import Function
from wavefence.ir.instruction import Instruction, Site, build
from wavefence.ir.operand import MASK
from wavefence.isa import kinds, registers
from wavefence.isa.target import Target


def _vgprs_used(function: Function) -> int:
    """VGPRs have the highest units, so the largest mask has the highest VGPR."""
    addressable = 1024 if function.target.has("1024-addressable-vgprs") else 256
    vgprs = registers.numbered(registers.VGPR, 0, addressable)
    units = 0
    for block in function.blocks:
        for site in block.sites:
            instruction = site.instruction
            if not (instruction.kind & kinds.META and instruction.opcode.name.startswith("DBG_")):
                units = max(units, max(instruction.reads, instruction.writes))
            if instruction.kind & (kinds.CALL | kinds.INLINE_ASM | kinds.META):
                masks = [each.value & vgprs.units for each in instruction.operands if each.kind == MASK]
                units = max([units, *masks])
    return max(units.bit_length() - vgprs.first + 1, 0) // 2


def _vgprs_limit_occupancy(count: int, target: Target) -> bool:
    """All GPUs that release VGPRs hold 16 waves on a SIMD."""
    granule, total = (24, 1536) if target.has("allocate1_5xvgprs") else (16, 1024)
    if not target.wave32:
        granule, total = granule // 2, total // 2
    return (count + granule - 1) // granule * granule * 16 > total


def _release_sequence(function: Function) -> list[Instruction]:
    # A short kernel that wave slots limit, not VGPRs, only gets slower.
    if function.mir.setting("hasCalls") != "true" and not _vgprs_limit_occupancy(
        _vgprs_used(function), function.target
    ):
        return []
    message = build("S_SENDMSG", DEALLOC_VGPRS)
    return [build("S_NOP", 0), message] if catalog.RELEASE_NOP.applies(function.target) else [message]


def release_vgprs(function: Function, ends_with_stores: dict[Site, bool]) -> None:
    """For each end of the wave, `ends_with_stores` says whether it has stores, none to scratch, pending."""
    if not function.mir.optimized:
        return
    is_dynamic = function.mir.attributes.get("amdgpu-dynamic-vgpr-block-size") in ("16", "32")
    ends = {site for site, has_stores in ends_with_stores.items() if has_stores or is_dynamic}
    if not ends or (function.target.generation < 11 and not is_dynamic):
        return
    sequence = [build("S_ALLOC_VGPR", 0)] if is_dynamic else _release_sequence(function)
    for block in function.blocks:
        for position in range(len(block.sites) - 1, -1, -1):
            end = block.sites[position]
            if end in ends:
                block.sites[position:position] = [
                    Site(each.located_like(end.instruction)) for each in sequence
                ]
