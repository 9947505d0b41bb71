"""The fixed sequences that must open a wave and release its VGPRs."""

from wavefence.check.finding import ERROR, WARNING, Finding
from wavefence.code.edit import INSERT_BEFORE, Edit
from wavefence.code.function import Block, Function
from wavefence.code.instruction import build
from wavefence.isa import kinds
from wavefence.rules.waits import catalog, effects, sequences


def _may_use_vmem(function: Function) -> bool:
    return any(
        site.instruction.kind & (sequences.VECTOR_MEMORY | kinds.CALL)
        for block in function.blocks
        for site in block.sites
    )


def _check_entry(function: Function) -> list[Finding]:
    if not function.is_entry or sequences.has_entry_sequence(function) or not _may_use_vmem(function):
        return []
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


def _check_release(function: Function) -> list[Finding]:
    findings: list[Finding] = []
    for block in function.blocks:
        for position, site in enumerate(block.sites):
            instruction = site.instruction
            if (
                instruction.kind & kinds.SOPP
                and effects.releases_vgprs(instruction)
                and not _follows_nop(block, position)
            ):
                finding = Finding(
                    catalog.RELEASE_NOP, WARNING, site, "no s_nop comes before the VGPRs are released"
                )
                finding.edits = [Edit(INSERT_BEFORE, site, [build("S_NOP", 0)])]
                findings.append(finding)
    return findings


def check_sequences(function: Function) -> list[Finding]:
    findings = _check_entry(function) if catalog.ENTRY_SEQUENCE.applies(function.target) else []
    return findings + _check_release(function) if catalog.RELEASE_NOP.applies(function.target) else findings
