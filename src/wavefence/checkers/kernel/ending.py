"""Paths that run past a kernel's last instruction.

Compilers end a path with nothing where the source says that it is unreachable. That is certain after a
trap or a call. A branch to the very end of a kernel that also has an s_endpgm may be the same, so it warns.
"""

from typing import Final

from wavefence.checkers.finding import ERROR, WARNING, Finding, Waivers
from wavefence.checkers.kernel.findings import one_for_all
from wavefence.checkers.kernel.rules import END
from wavefence.ir.function import Block, Function
from wavefence.ir.instruction import Site
from wavefence.isa import kinds

_PADDING: Final = ("S_NOP", "S_CODE_END")
_ENDINGS: Final = ("S_ENDPGM", "S_RFE", "S_SETPC")
_MAY_NOT_RETURN: Final = ("S_TRAP", "S_SETHALT", "S_SENDMSGHALT", "S_SETKILL")


def _last_code(block: Block) -> Site | None:
    for site in reversed(block.sites):
        if site.instruction.opcode.name not in _PADDING:
            return site
    return None


def _may_stop(block: Block) -> bool:
    instructions = [site.instruction for site in block.sites]
    return any(
        each.kind & kinds.CALL or each.opcode.name.startswith(_MAY_NOT_RETURN) for each in instructions
    )


def check_ending(function: Function, waivers: Waivers) -> list[Finding]:
    last_blocks = [block for block in function.blocks if not block.successors]
    seen = set(last_blocks)
    sites: list[Site] = []
    has_ending = False
    for block in last_blocks:
        site = _last_code(block)
        if site is None and block.predecessors:
            last_blocks += [each for each in block.predecessors if each not in seen]
            seen.update(block.predecessors)
        elif site is None:
            sites += block.sites[-1:]
        elif site.instruction.opcode.name.startswith(_ENDINGS):
            has_ending = True
        elif not _may_stop(block):
            sites.append(site)
    findings: list[Finding] = []
    for site in sites:
        if has_ending and site.instruction.kind & kinds.BRANCH:
            findings.append(Finding(END, WARNING, site, "a path from this branch runs off the kernel's end"))
        else:
            findings.append(Finding(END, ERROR, site, "the kernel runs off its end here, with no s_endpgm"))
    return one_for_all(findings, waivers)
