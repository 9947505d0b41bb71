"""What wait insertion adds where a function starts, calls, returns and ends.

Sources: LLVM's SIInsertWaitcnts.cpp and AMDGPUBaseInfo.cpp; llvm#178401.
"""

from typing import Final

from wavefence.checkers.waits import effects, sequences
from wavefence.checkers.waits import rules as catalog
from wavefence.checkers.waits.effects import DEALLOC_VGPRS, WaitModel
from wavefence.graph.flow import reverse_post_order
from wavefence.ir.function import Block, Function
from wavefence.ir.instruction import Instruction, Site, build
from wavefence.ir.operand import MASK
from wavefence.isa import kinds, registers
from wavefence.isa.target import Target
from wavefence.isa.wait_fields import wait_for_zero

_SCHEDULING_MODE_FIELD: Final = effects.SCHEDULING_MODE_REGISTER | 1 << 11  # its two low bits
_NORMAL_MODE: Final = 0
_EXPERT_MODE: Final = 2


def _insert_at_start(block: Block, instructions: list[Instruction]) -> None:
    position = 0
    while position < len(block.sites) and block.sites[position].instruction.kind & kinds.META:
        position += 1
    block.sites[position:position] = [Site(instruction) for instruction in instructions]


def wait_for_caller(function: Function, model: WaitModel) -> None:
    wait = wait_for_zero(sequences.inherited_counters(model))
    _insert_at_start(function.blocks[0], model.forms.instructions_for(wait))


def add_entry_sequence(function: Function) -> None:
    """Call this after the waits are placed, so that its write-back does not count as a pending store."""
    wanted = function.is_entry and catalog.ENTRY_SEQUENCE.applies(function.target)
    if wanted and not sequences.has_entry_sequence(function):
        function.blocks[0].sites[:0] = [Site(instruction) for instruction in sequences.entry_sequence()]


def _has_scalar_stores(function: Function) -> bool:
    for block in function.blocks:
        for site in block.sites:
            if site.instruction.kind & kinds.SCALAR_STORE:
                return True
    return False


def write_back_scalar_cache(function: Function) -> None:
    """Like LLVM, this only trusts a write-back in the block that ends the wave."""
    if not catalog.SCALAR_WRITE_BACK.applies(function.target) or not _has_scalar_stores(function):
        return
    for block in function.blocks:
        sites: list[Site] = []
        is_written_back = False
        for site in block.sites:
            name = site.instruction.opcode.name
            if name == "S_DCACHE_WB" or site.instruction.kind & kinds.SCALAR_STORE:
                is_written_back = name == "S_DCACHE_WB"
            elif name in ("S_ENDPGM", "SI_RETURN_TO_EPILOG") and not is_written_back:
                sites.append(Site(build("S_DCACHE_WB").located_like(site.instruction)))
            sites.append(site)
        block.sites = sites


def switch_scheduling_mode(function: Function, model: WaitModel) -> None:
    """Turn expert mode on, but off around calls and returns: the other side may not expect it."""
    expert = build("S_SETREG_IMM32_B32", _EXPERT_MODE, _SCHEDULING_MODE_FIELD)
    normal = build("S_SETREG_IMM32_B32", _NORMAL_MODE, _SCHEDULING_MODE_FIELD)
    _insert_at_start(function.blocks[0], [expert])
    for block in reverse_post_order(function):
        sites: list[Site] = []
        for site in block.sites:
            roles = model.effect(site.instruction, function.mir.ir).roles
            if roles & (effects.CALLS | effects.RETURNS):
                sites.append(Site(normal))
            sites.append(site)
            if roles & effects.CALLS:
                sites.append(Site(expert))
        block.sites = sites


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
    """Whether fewer than 16 waves fit on a SIMD, the most on every GPU that releases VGPRs."""
    granule, total = (24, 1536) if target.has("1536-physical-vgprs") else (16, 1024)
    if not target.wave32:
        granule, total = granule // 2, total // 2
    return (count + granule - 1) // granule * granule * 16 > total


def _release_sequence(function: Function) -> list[Instruction]:
    # Unless VGPRs limit occupancy, no new wave can use them, and the message only costs time.
    if function.mir.setting("hasCalls") != "true" and not _vgprs_limit_occupancy(
        _vgprs_used(function), function.target
    ):
        return []
    message = build("S_SENDMSG", DEALLOC_VGPRS)
    return [build("S_NOP", 0), message] if catalog.RELEASE_NOP.applies(function.target) else [message]


def release_vgprs(function: Function, ends_with_stores: dict[Site, bool]) -> None:
    """Free the VGPRs while the last stores drain, so that the next wave can start sooner.

    `ends_with_stores` says for each end of the wave whether stores are pending, none of them to scratch.
    """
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
