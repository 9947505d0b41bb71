"""The fixed sequences that must open a wave and release its VGPRs."""

from typing import Final

from wavefence.checkers.finding import ERROR, WARNING, Finding
from wavefence.checkers.waits import effects, sequences
from wavefence.checkers.waits import rules as catalog
from wavefence.checkers.waivers import NO_WAIVERS, Waivers
from wavefence.ir.edit import INSERT_BEFORE, REPLACE, Edit
from wavefence.ir.function import Block, Function
from wavefence.ir.instruction import Site, build
from wavefence.isa import kinds
from wavefence.isa.registers import VECTOR_UNITS

_NO_USE: Final = kinds.META | kinds.BUNDLE | kinds.SOPP  # in MIR, these name registers only for liveness


def _may_use_vmem(function: Function) -> bool:
    return any(
        site.instruction.kind & (sequences.VECTOR_MEMORY | kinds.CALL)
        for block in function.blocks
        for site in block.sites
    )


def _check_opening_prefetch(function: Function) -> list[Finding]:
    """Without an SGPR base its address is two VGPRs, which hold none yet."""
    for site in sequences.opening_sites(function):
        code = site.instruction.opcode
        if site.instruction.writes & VECTOR_UNITS:
            break
        if code.name.startswith("GLOBAL_PREFETCH") and "saddr" not in code.positions:
            message = "the opening prefetch takes its address from VGPRs that were never set"
            finding = Finding(catalog.ENTRY_SEQUENCE, ERROR, site, message)
            finding.edits = [Edit(REPLACE, site, sequences.entry_sequence())]
            return [finding]
    return []


def _check_entry(function: Function) -> list[Finding]:
    if not function.is_entry or not _may_use_vmem(function):
        return []
    if sequences.has_entry_sequence(function):
        return _check_opening_prefetch(function)
    first = next(
        site for block in function.blocks for site in block.sites if not site.instruction.kind & kinds.META
    )
    message = "the wave does not open with an unclaused vector memory instruction and a v_nop"
    finding = Finding(catalog.ENTRY_SEQUENCE, ERROR, first, message)
    finding.edits = [Edit(INSERT_BEFORE, first, sequences.entry_sequence())]
    return [finding]


def _follows_nop(block: Block, position: int) -> bool:
    """A wait may stand between them. At a label, every path must end in one."""
    for site in reversed(block.sites[:position]):
        name = site.instruction.opcode.name
        if not name.startswith("S_WAIT") and not site.instruction.kind & kinds.META:
            return name == "S_NOP"
    ends = [earlier.sites[-1] if earlier.sites else None for earlier in block.predecessors]
    return all(end is not None and end.instruction.opcode.name == "S_NOP" for end in ends)


def _next_vgpr_use(block: Block, position: int) -> Site | None:
    seen: set[Block] = set()
    queue = [(block, position)]
    for later, start in queue:
        for site in later.sites[start:]:
            instruction = site.instruction
            if (instruction.reads | instruction.writes) & VECTOR_UNITS and not instruction.kind & _NO_USE:
                return site
        queue += [(each, 0) for each in later.successors if each not in seen]
        seen.update(later.successors)
    return None


def _check_release(function: Function, block: Block, position: int, waivers: Waivers) -> list[Finding]:
    findings: list[Finding] = []
    release = block.sites[position]
    user = _next_vgpr_use(block, position) if catalog.RELEASED_USE.applies(function.target) else None
    if user is not None:
        finding = Finding(catalog.RELEASED_USE, ERROR, user, "a VGPR is used after the VGPRs are released")
        finding.producer = release
        finding.steps = [(release, "releases them")]
        finding.edits = [Edit(REPLACE, release, [])]  # s_endpgm releases them too
        findings.append(finding)
        if not waivers.waives(finding.rule, user):
            return findings
    if catalog.RELEASE_NOP.applies(function.target) and not _follows_nop(block, position):
        message = "no s_nop comes before the VGPRs are released"
        finding = Finding(catalog.RELEASE_NOP, WARNING, release, message)
        finding.edits = [Edit(INSERT_BEFORE, release, [build("S_NOP", 0)])]
        findings.append(finding)
    return findings


def check_sequences(function: Function, waivers: Waivers = NO_WAIVERS) -> list[Finding]:
    findings = _check_entry(function) if catalog.ENTRY_SEQUENCE.applies(function.target) else []
    for block in function.blocks if catalog.RELEASE.applies(function.target) else []:
        for position, site in enumerate(block.sites):
            if site.instruction.kind & kinds.SOPP and effects.releases_vgprs(site.instruction):
                findings += _check_release(function, block, position, waivers)
    return findings
