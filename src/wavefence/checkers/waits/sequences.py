"""The fixed sequences at a function's boundaries, shared by the pass and by `fix`."""

from typing import Final

from wavefence.checkers.waits.effects import WaitModel
from wavefence.ir.function import Function
from wavefence.ir.instruction import Instruction, Site, build
from wavefence.isa import kinds
from wavefence.isa import wait_fields as counters

VECTOR_MEMORY: Final = kinds.VMEM | kinds.TENSOR_CNT


def inherited_counters(model: WaitModel) -> list[int]:
    """The counters on which a caller may leave operations for its callee to wait for."""
    needs_images = (counters.EXP, counters.SAMPLE, counters.BVH)
    has_all = model.target.generation < 12 or model.target.has("image-insts")
    return [counter for counter in model.abi_counters if has_all or counter not in needs_images]


def entry_sequence() -> list[Instruction]:
    return [build("GLOBAL_WB", 0), build("V_NOP_e32")]


def opening_sites(function: Function) -> list[Site]:
    """The code that every wave runs, up to and just past its first vector memory instruction."""
    sites: list[Site] = []
    seen: set[int] = set()
    block = function.blocks[0]
    while block.index not in seen:
        seen.add(block.index)
        for site in block.sites:
            if not site.instruction.kind & (kinds.META | kinds.BUNDLE):
                sites.append(site)
                if len(sites) > 1 and sites[-2].instruction.kind & VECTOR_MEMORY:
                    return sites
        if len(block.successors) != 1:
            break
        block = block.successors[0]
    return sites


def has_entry_sequence(function: Function) -> bool:
    """Whether it opens with `global_wb; v_nop`, or with one of the later forms that prefetch."""
    sites = opening_sites(function)
    names = ["", ""] + [site.instruction.opcode.name for site in sites]
    alu = [site.instruction.opcode.name for site in sites if site.instruction.kind & kinds.VALU]
    if not alu or not alu[0].startswith("V_NOP"):
        return False
    before, first, after = names[-3:] if len(names) > 2 else ["", "", ""]
    if first.startswith("GLOBAL_PREFETCH") and before.startswith("V_NOP"):
        return True
    is_opener = first == "GLOBAL_WB" or first.startswith("GLOBAL_PREFETCH")
    return is_opener and after.startswith("V_NOP") and before != "S_CLAUSE"


wait_for_zero = counters.wait_for_zero  # SHIM
