"""A quick look at whether a function has anything to do with LDS. If not, the model is not even imported."""

from typing import Final

from wavefence.graph.summaries import summaries_of
from wavefence.ir.function import Function
from wavefence.ir.instruction import Instruction
from wavefence.isa import kinds
from wavefence.isa.registers import named

_APERTURE: Final = named("src_shared_base").units  # the high word of the flat addresses of LDS


def _may_matter(instruction: Instruction) -> bool:
    kind = instruction.kind
    if kind & (kinds.DS | kinds.TENSOR_CNT | kinds.VMEM):
        return kind & (kinds.DS | kinds.TENSOR_CNT | kinds.VALU) != 0
    return kind & (kinds.SOP1 | kinds.SOPP) != 0 and instruction.opcode.name.startswith("S_BARRIER_")


def _takes_aperture(instruction: Instruction) -> bool:
    return (
        instruction.kind & (kinds.SOP1 | kinds.SOP2 | kinds.VOP1) != 0 and instruction.reads & _APERTURE != 0
    )


def has_flat_lds(function: Function) -> bool:
    """Whether its flat addresses may lie in LDS."""
    summaries = summaries_of(function)
    blocks = [block for block in function.blocks if summaries[block.index].reads & _APERTURE]
    return any(_takes_aperture(site.instruction) for block in blocks for site in block.sites)


def may_use_lds(function: Function) -> bool:
    """Itself or through the functions that it calls."""
    for block in function.with_callees().blocks:
        for site in block.sites:
            if _may_matter(site.instruction) or _takes_aperture(site.instruction):
                return True
    return False
