"""`amdgpu-insert-delay-alu`: hints that let another wave run while this one waits for an ALU result."""

from dataclasses import dataclass
from typing import Final

from wavefence.ir.function import Block, Function
from wavefence.ir.instruction import Instruction, Site, build
from wavefence.isa import kinds
from wavefence.isa.delay_fields import LONGEST_SKIP, pack_delay
from wavefence.llc.alu_delays import Pipelines, Result, worst
from wavefence.llc.passes.base import require_allocated
from wavefence.llc.passes.layout_worklist import LayoutWorklist

_NO_CODE: Final = kinds.META | kinds.BUNDLE

InFlight = frozenset[tuple[int, Result]]


@dataclass(frozen=True)
class InsertDelayAlu:
    def run(self, function: Function) -> None:
        # At -O0 it is the pipeline that leaves this pass out: asked for by name, it runs.
        if not function.target.has("gfx11-insts") or "optnone" in function.mir.attributes:
            return
        require_allocated(function, "amdgpu-insert-delay-alu")
        built: dict[int, Instruction] = {}
        for block, hints in zip(function.blocks, _plan(function), strict=True):
            if hints:
                _insert(block, hints, built)


def _plan(function: Function) -> list[dict[int, int]]:
    """For each block, the immediate of each hint by the position that it goes before."""
    plans: list[dict[int, int]] = [{} for _ in function.blocks]
    nothing: InFlight = frozenset()
    outgoing = [nothing] * len(function.blocks)
    # How many edges bring each state, so that a block with many predecessors merges only distinct ones.
    arriving = [{nothing: len(block.predecessors)} for block in function.blocks]
    worklist = LayoutWorklist(function.blocks)
    while (block := worklist.take()) is not None:
        pipelines = Pipelines(function.target, _merged(list(arriving[block.index])))
        plans[block.index] = _hints(block, pipelines)
        if not block.successors:
            continue
        before = outgoing[block.index]
        after = frozenset(pipelines.in_flight().items())
        if after != before and worklist.may_change(block):
            outgoing[block.index] = after
            for successor in block.successors:
                edges = arriving[successor.index]
                edges[after] = edges.get(after, 0) + 1
                edges[before] -= 1
                if not edges[before]:
                    del edges[before]
                worklist.add(successor)
    return plans


def _merged(states: list[InFlight]) -> dict[int, Result]:
    merged: dict[int, Result] = {}
    for state in states:
        for unit, result in state:
            merged[unit] = worst(merged[unit], result) if unit in merged else result
    return merged


def _hints(block: Block, pipelines: Pipelines) -> dict[int, int]:
    hints: dict[int, int] = {}
    last_hint = 0
    skip = LONGEST_SKIP  # from the instruction of the last hint, while that has room for a second
    for position, site in enumerate(block.sites):
        instruction = site.instruction
        if instruction.kind & _NO_CODE:
            continue
        skip += 1
        if instruction.kind & kinds.RETURN and instruction.opcode.name == "SI_RETURN_TO_EPILOG":
            continue
        dependencies = pipelines.issue(instruction)
        if not dependencies or site.bundled:
            continue
        if len(dependencies) == 2:
            hints[position] = pack_delay(dependencies[0], 0, dependencies[1])
            skip = LONGEST_SKIP
        elif skip <= LONGEST_SKIP:
            hints[last_hint] |= pack_delay(0, skip, dependencies[0])
            skip = LONGEST_SKIP
        else:
            hints[position] = dependencies[0]
            last_hint = position
            skip = 0
    return hints


def _insert(block: Block, hints: dict[int, int], built: dict[int, Instruction]) -> None:
    sites: list[Site] = []
    done = 0
    for position, immediate in hints.items():
        if immediate not in built:
            built[immediate] = build("S_DELAY_ALU", immediate)
        sites += block.sites[done:position]
        sites.append(Site(built[immediate]))
        done = position
    block.sites = sites + block.sites[done:]
