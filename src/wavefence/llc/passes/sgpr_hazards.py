"""`amdgpu-wait-sgpr-hazards`: s_wait_alu for gfx12's SGPR hazards, and ds_nop culls on request."""

from dataclasses import dataclass
from typing import Final

from wavefence.checkers.sgpr_hazards.flow import (
    NO_CULLING,
    Culling,
    SgprFlow,
    SgprState,
    SgprWait,
    culls_at_boundaries,
    required_waits,
)
from wavefence.checkers.sgpr_hazards.rules import cull_length, has_sgpr_hazards, wait_for
from wavefence.errors import InputError
from wavefence.ir.edit import offsets_after_wait
from wavefence.ir.function import Block, Function
from wavefence.ir.instruction import Site, build
from wavefence.isa.target import Target
from wavefence.llc.passes.base import option, require_allocated
from wavefence.llc.passes.layout_worklist import LayoutWorklist

_WAIT: Final = "amdgpu-sgpr-hazard-wait"
_MEMORY_WAIT_CULL: Final = "amdgpu-sgpr-hazard-mem-wait-cull"
_THRESHOLD: Final = "amdgpu-sgpr-hazard-mem-wait-cull-threshold"
_DEFAULT_THRESHOLD: Final = 8


@dataclass(frozen=True)
class WaitSgprHazards:
    """An option that is not given comes from the function attribute of the same name."""

    enabled: bool | None = option(_WAIT, bool, None)
    boundary_cull: bool | None = option("amdgpu-sgpr-hazard-boundary-cull", bool, None)
    memory_wait_cull: bool | None = option(_MEMORY_WAIT_CULL, bool, None)
    threshold: int | None = option(_THRESHOLD, int, None)

    def run(self, function: Function) -> None:
        if not has_sgpr_hazards(function.target):
            return
        culling = self._culling(function)
        is_on = function.target.has("llvm23-sgpr-waits-always") or _number_attribute(function, _WAIT, 1) != 0
        if not (is_on if self.enabled is None else self.enabled):
            return
        require_allocated(function, "amdgpu-wait-sgpr-hazards")
        _insert(function, _waits_in_llvm_order(function, culling))
        if not function.target.has("llvm22-unreached-sgpr-reads") and len(function.blocks) > 1:
            rest = required_waits(function, Culling(culling.at_boundaries, NO_CULLING))
            _insert(function, rest.waits)

    def _culling(self, function: Function) -> Culling:
        boundary, memory_wait, threshold = self.boundary_cull, self.memory_wait_cull, self.threshold
        if boundary is None:
            boundary = culls_at_boundaries(function)
        if memory_wait is None:
            memory_wait = _MEMORY_WAIT_CULL in function.mir.attributes
        if threshold is None:
            threshold = _number_attribute(function, _THRESHOLD, _DEFAULT_THRESHOLD)
        return Culling(boundary, threshold if memory_wait else NO_CULLING)


def _number_attribute(function: Function, name: str, default: int) -> int:
    text = function.mir.attributes.get(name)
    if text is None:
        return default
    try:
        return int(text, 8 if text.isdigit() and text.startswith("0") else 0)
    except ValueError:
        raise InputError(f"the attribute \"{name}\" takes a whole number, not '{text}'") from None


def _waits_in_llvm_order(function: Function, culling: Culling) -> list[list[SgprWait]]:
    """States pile up where paths join, and are replaced where there is just one way in."""
    problem = SgprFlow(function, culling)
    incoming = [problem.initial(block) for block in function.blocks]
    outgoing: list[SgprState] = [problem.initial(block) for block in function.blocks]
    worklist = LayoutWorklist(function.blocks)
    while (block := worklist.take()) is not None:
        after = problem.transfer(block, problem.copy(incoming[block.index]))
        if after.equals(outgoing[block.index]):
            continue
        outgoing[block.index] = after
        for successor in block.successors:
            if successor.index and len(successor.predecessors) == 1 and worklist.may_change(successor):
                incoming[successor.index] = problem.copy(after)
                worklist.add(successor)
            elif problem.join(incoming[successor.index], after):
                worklist.add(successor)
    return problem.waits


def _insert(function: Function, waits: list[list[SgprWait]]) -> None:
    for block in function.blocks:
        if waits[block.index]:
            _insert_in_block(block, waits[block.index], function.target)


def _insert_in_block(block: Block, waits: list[SgprWait], target: Target) -> None:
    sites: list[Site] = []
    done = 0
    for required in waits:
        sites += block.sites[done : required.position]
        done = required.position
        site = block.sites[done]
        if required.cull:
            nop = build("DS_NOP").located_like(site.instruction)
            sites += [Site(nop, 0, site.bundled) for _ in range(cull_length(target))]
        if required.writes and not _widen_last(sites, required.writes, target):
            wait = build("S_WAITCNT_DEPCTR", wait_for(required.writes, target))
            sites.append(Site(wait.located_like(site.instruction), 0, site.bundled))
            for edit in offsets_after_wait(block.sites, done):
                edit.site.instruction = edit.instructions[0]
    block.sites = sites + block.sites[done:]


def _widen_last(sites: list[Site], writes: int, target: Target) -> bool:
    for site in reversed(sites):
        instruction = site.instruction
        if instruction.opcode.name == "S_WAITCNT_DEPCTR":
            widened = wait_for(writes, target, instruction.operands[0].value)
            site.instruction = instruction.with_value("simm16", widened)
            return True
        if not instruction.opcode.name.startswith(("DBG_", "PSEUDO_PROBE")):
            break
    return False
