"""si-post-ra-bundler: bundle runs of like memory instructions, so that scheduling keeps them together."""

from dataclasses import dataclass
from typing import Final

from wavefence.ir import operand as op
from wavefence.ir.function import Block, Function
from wavefence.ir.instruction import Instruction, Site
from wavefence.ir.mir_info import IrView
from wavefence.isa import kinds
from wavefence.llc.passes.bundles import finalize_bundle

_MEMORY_ENCODINGS: Final = kinds.VMEM | kinds.SMEM | kinds.DS
_MUST_MATCH: Final = _MEMORY_ENCODINGS | kinds.ACCESSES_MEMORY
# With one of these, the program lays out the block's schedule itself.
_SCHEDULE_DIRECTIVES: Final = ("SCHED_GROUP_BARRIER", "IGLP_OPT")


@dataclass(frozen=True)
class PostRaBundler:
    def run(self, function: Function) -> None:
        if "optnone" in function.mir.attributes:
            return
        bundler = _Bundler(function.mir.ir)
        for block in function.blocks:
            if not _has_own_schedule(block):
                bundler.bundle(block)


def _has_own_schedule(block: Block) -> bool:
    for site in block.sites:
        if site.instruction.kind & kinds.META and site.instruction.opcode.name in _SCHEDULE_DIRECTIVES:
            return True
    return False


def _is_free_access(sites: list[Site], position: int) -> bool:
    kind = sites[position].instruction.kind
    if not (kind & _MEMORY_ENCODINGS and kind & kinds.ACCESSES_MEMORY) or sites[position].bundled:
        return False
    return position + 1 == len(sites) or not sites[position + 1].bundled


def _result_units(instruction: Instruction) -> int:
    return instruction.operands[0].units if instruction.opcode.results else 0


def _is_dependent_load(instruction: Instruction, results: int) -> bool:
    if instruction.kind & kinds.LOADS:
        for operand in instruction.operands:
            if not operand.flags & op.IMPLICIT and operand.units & results:
                return True
    return False


def _end_of_run(sites: list[Site], start: int) -> int:
    """The position after the last access that can join the one at `start`."""
    kind = sites[start].instruction.kind & _MUST_MATCH
    results = _result_units(sites[start].instruction)
    end = start + 1
    for position in range(start + 1, len(sites)):
        instruction = sites[position].instruction
        if instruction.kind & kinds.META and instruction.opcode.name != "SCHED_BARRIER":
            continue
        is_alike = instruction.kind & _MUST_MATCH == kind and _is_free_access(sites, position)
        if not is_alike or _is_dependent_load(instruction, results):
            break
        results |= _result_units(instruction)
        end = position + 1
    return end


def _units_read(sites: list[Site]) -> int:
    units = 0
    for site in sites:
        if not site.instruction.opcode.name.startswith("DBG_"):
            for operand in site.instruction.operands:
                if not operand.flags & (op.DEF | op.UNDEF | op.INTERNAL):
                    units |= operand.units
    return units


class _Bundler:
    def __init__(self, ir: IrView) -> None:
        self._ir = ir
        # What the last KILL that had to stay reads beyond its bundle. LLVM 22 carries this on to
        # the function's next bundle, where it can keep a KILL that could go. That does no harm.
        self._still_killed = 0

    def bundle(self, block: Block) -> None:
        old = block.sites
        sites: list[Site] = []
        position = 0
        while position < len(old):
            end = _end_of_run(old, position) if _is_free_access(old, position) else position + 1
            if end == position + 1:
                sites.append(old[position])
                position = end
                continue
            members = old[position:end]
            position = self._after_spent_kills(members, old, end)
            sites.append(finalize_bundle(members, self._ir))
            sites += members
        block.sites = sites

    def _after_spent_kills(self, members: list[Site], sites: list[Site], position: int) -> int:
        """Skip the KILLs that only kept the bundle's sources alive through register allocation."""
        sources = -1
        while position < len(sites) and sites[position].instruction.opcode.name == "KILL":
            if sources < 0:
                sources = _units_read(members)
            self._still_killed = (self._still_killed | _units_read([sites[position]])) & ~sources
            if self._still_killed:
                break
            position += 1
        return position
