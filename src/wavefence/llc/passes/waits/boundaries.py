"""What wait insertion adds where a function starts, calls, returns and ends."""

from typing import Final

from wavefence.checkers.waits import effects, sequences
from wavefence.checkers.waits import rules as catalog
from wavefence.checkers.waits.effects import WaitModel
from wavefence.graph.flow import reverse_post_order
from wavefence.ir.function import Block, Function
from wavefence.ir.instruction import Instruction, Site, build
from wavefence.isa import kinds

_SCHEDULING_MODE_FIELD: Final = effects.SCHEDULING_MODE_REGISTER | 1 << 11  # its two low bits
_NORMAL_MODE: Final = 0
_EXPERT_MODE: Final = 2


def _insert_at_start(block: Block, instructions: list[Instruction]) -> None:
    position = 0
    while position < len(block.sites) and block.sites[position].instruction.kind & kinds.META:
        position += 1
    block.sites[position:position] = [Site(instruction) for instruction in instructions]


def wait_for_caller(function: Function, model: WaitModel) -> None:
    wait = sequences.wait_for_zero(sequences.inherited_counters(model))
    _insert_at_start(function.blocks[0], model.forms.instructions_for(wait))


def add_entry_sequence(function: Function) -> None:
    """This comes after the waits are placed, so that its write-back counts as no pending store."""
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
