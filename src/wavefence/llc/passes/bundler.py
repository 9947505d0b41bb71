"""`si-post-ra-bundler`: bundle runs of similar memory instructions, so that scheduling keeps them together.

A run is a longest sequence of accesses that have one encoding and one direction (load, store or both), in
which no load names a register that an earlier member loads into. Meta instructions may lie between the
members. The KILLs just after a run only kept its sources alive through register allocation, so they are
deleted, up to the first that keeps anything else alive. The rule is LLVM's (SIPostRABundler.cpp).
"""

from dataclasses import dataclass
from typing import Final

from wavefence.ir import operand as op
from wavefence.ir.function import Function
from wavefence.ir.instruction import Instruction, Site
from wavefence.isa import kinds
from wavefence.llc.passes.bundles import finalize_bundle

_MEMORY_ENCODINGS: Final = kinds.VMEM | kinds.SMEM | kinds.DS
_READS_NO_VALUE: Final = op.DEF | op.UNDEF | op.INTERNAL
# With one of these, the program lays out the block's schedule itself.
_SCHEDULE_DIRECTIVES: Final = ("SCHED_GROUP_BARRIER", "IGLP_OPT")


class _AccessRun:
    """The sites from `start` up to `end`. The first and the last are accesses."""

    def __init__(self, start: int, signature: int) -> None:
        self.start = start
        self.end = start
        self.signature = signature
        self.loaded = 0  # the register units of the members' results


@dataclass(frozen=True)
class PostRaBundler:
    def run(self, function: Function) -> None:
        if "optnone" in function.mir.attributes:
            return
        # The units for which the last KILL was kept. To equal LLVM 22 they count against the function's
        # next KILL too, even after another bundle. A KILL that stays emits no code, so that is harmless.
        kept_alive = 0
        for block in function.blocks:
            old = block.sites
            sites: list[Site] = []
            copied = 0
            for run in _find_runs(old):
                members = old[run.start : run.end]
                spent, kept_alive = _count_spent_kills(old, run, kept_alive)
                sites += old[copied : run.start]
                sites.append(finalize_bundle(members, function))
                sites += members
                copied = run.end + spent
            block.sites = sites + old[copied:]


def _signature(sites: list[Site], position: int) -> int:
    """The encoding and direction of an access that is in no bundle yet; 0 for any other site."""
    kind = sites[position].instruction.kind
    if not (kind & _MEMORY_ENCODINGS and kind & kinds.ACCESSES_MEMORY):
        return 0
    if sites[position].bundled or (position + 1 < len(sites) and sites[position + 1].bundled):
        return 0
    return kind & (_MEMORY_ENCODINGS | kinds.ACCESSES_MEMORY)


def _units(instruction: Instruction, excluded_flags: int) -> int:
    units = 0
    for operand in instruction.operands:
        if operand.units and not operand.flags & excluded_flags:
            units |= operand.units
    return units


def _find_runs(sites: list[Site]) -> list[_AccessRun]:
    """Partition a block's accesses into runs, in one scan. Return those with several members."""
    runs: list[_AccessRun] = []
    run: _AccessRun | None = None
    for position, site in enumerate(sites):
        instruction = site.instruction
        if instruction.kind & kinds.META:
            if instruction.opcode.name in _SCHEDULE_DIRECTIVES:
                return []
            if instruction.opcode.name == "SCHED_BARRIER":  # the scheduler would not see it in a bundle
                run = None
            continue
        signature = _signature(sites, position)
        if not signature:
            run = None
            continue
        if (
            run is None
            or run.signature != signature
            or (signature & kinds.LOADS and run.loaded & _units(instruction, op.IMPLICIT))
        ):
            run = _AccessRun(position, signature)
            runs.append(run)
        run.end = position + 1
        if instruction.opcode.results:
            run.loaded |= instruction.operands[0].units
    return [each for each in runs if each.end - each.start > 1]


def _count_spent_kills(sites: list[Site], run: _AccessRun, kept_alive: int) -> tuple[int, int]:
    """How many KILLs after the run can be deleted, and the units for which the next one must stay."""
    end = run.end
    while end < len(sites) and sites[end].instruction.opcode.name == "KILL":
        end += 1
    if end == run.end:
        return 0, kept_alive
    sources = 0
    for site in sites[run.start : run.end]:
        if not site.instruction.opcode.name.startswith("DBG_"):
            sources |= _units(site.instruction, _READS_NO_VALUE)
    for count, kill in enumerate(sites[run.end : end]):
        others = (kept_alive | _units(kill.instruction, _READS_NO_VALUE)) & ~sources
        if others:
            return count, others
    return end - run.end, 0
