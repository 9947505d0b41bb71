"""The fixed sequences that open a wave and release its VGPRs, and the checker for them.

Wait insertion emits the same sequences.
"""

from typing import Final

from wavefence.checkers.finding import ERROR, NO_WAIVERS, WARNING, Finding, Waivers
from wavefence.checkers.waits import effects, rules
from wavefence.checkers.waits.effects import WaitModel
from wavefence.graph.paths import shortest_path
from wavefence.ir.edit import INSERT_BEFORE, REPLACE, Edit
from wavefence.ir.function import Block, Function
from wavefence.ir.instruction import Instruction, Site, build
from wavefence.isa import kinds
from wavefence.isa import wait_fields as counters
from wavefence.isa.registers import VECTOR_UNITS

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


_NO_USE: Final = kinds.META | kinds.BUNDLE | kinds.SOPP  # in MIR, these name registers only for liveness


def _may_use_vmem(function: Function) -> bool:
    return any(
        site.instruction.kind & (VECTOR_MEMORY | kinds.CALL)
        for block in function.blocks
        for site in block.sites
    )


def _check_opening_prefetch(function: Function) -> list[Finding]:
    """A prefetch without an SGPR base takes its address from two VGPRs, which are not set yet."""
    for site in opening_sites(function):
        code = site.instruction.opcode
        if site.instruction.writes & VECTOR_UNITS:
            break
        if code.name.startswith("GLOBAL_PREFETCH") and "saddr" not in code.positions:
            message = "the opening prefetch takes its address from VGPRs that were never set"
            finding = Finding(rules.ENTRY_SEQUENCE, ERROR, site, message)
            finding.edits = [Edit(REPLACE, site, entry_sequence())]
            return [finding]
    return []


def _check_entry(function: Function) -> list[Finding]:
    if not function.is_entry or not _may_use_vmem(function):
        return []
    if has_entry_sequence(function):
        return _check_opening_prefetch(function)
    first = next(
        site for block in function.blocks for site in block.sites if not site.instruction.kind & kinds.META
    )
    message = "the wave does not open with an unclaused vector memory instruction and a v_nop"
    finding = Finding(rules.ENTRY_SEQUENCE, ERROR, first, message)
    finding.edits = [Edit(INSERT_BEFORE, first, entry_sequence())]
    return [finding]


def _follows_nop(block: Block, position: int) -> bool:
    """Whether an s_nop comes last before this place, waits aside. At a label, it must on every path."""
    for site in reversed(block.sites[:position]):
        name = site.instruction.opcode.name
        if not name.startswith("S_WAIT") and not site.instruction.kind & kinds.META:
            return name == "S_NOP"
    ends = [earlier.sites[-1] if earlier.sites else None for earlier in block.predecessors]
    return all(end is not None and end.instruction.opcode.name == "S_NOP" for end in ends)


def _first_vgpr_use(sites: list[Site]) -> Site | None:
    for site in sites:
        instruction = site.instruction
        if (instruction.reads | instruction.writes) & VECTOR_UNITS and not instruction.kind & _NO_USE:
            return site
    return None


def _next_vgpr_use(block: Block, position: int) -> Site | None:
    user = _first_vgpr_use(block.sites[position:])
    if user is not None:
        return user
    path = shortest_path(block, lambda later: _first_vgpr_use(later.sites) is not None)
    return _first_vgpr_use(path[-1].sites) if path else None


def _check_release(function: Function, block: Block, position: int, waivers: Waivers) -> list[Finding]:
    findings: list[Finding] = []
    release = block.sites[position]
    user = _next_vgpr_use(block, position) if rules.RELEASED_USE.applies(function.target) else None
    if user is not None:
        finding = Finding(rules.RELEASED_USE, ERROR, user, "a VGPR is used after the VGPRs are released")
        finding.producer = release
        finding.steps = [(release, "releases them")]
        finding.edits = [Edit(REPLACE, release, [])]  # s_endpgm releases them too
        findings.append(finding)
        if not waivers.waives(finding.rule, user):
            return findings
    if rules.RELEASE_NOP.applies(function.target) and not _follows_nop(block, position):
        message = "no s_nop comes before the VGPRs are released"
        finding = Finding(rules.RELEASE_NOP, WARNING, release, message)
        finding.edits = [Edit(INSERT_BEFORE, release, [build("S_NOP", 0)])]
        findings.append(finding)
    return findings


def check_sequences(function: Function, waivers: Waivers = NO_WAIVERS) -> list[Finding]:
    findings = _check_entry(function) if rules.ENTRY_SEQUENCE.applies(function.target) else []
    for block in function.blocks if rules.RELEASE.applies(function.target) else []:
        for position, site in enumerate(block.sites):
            if site.instruction.kind & kinds.SOPP and effects.releases_vgprs(site.instruction):
                findings += _check_release(function, block, position, waivers)
    return findings
