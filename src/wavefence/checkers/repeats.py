"""Libraries hold the same code under several names, and in several files. It is checked only once."""

from typing import Final

from wavefence.checkers.finding import Finding, Keeps
from wavefence.checkers.registry import check_function
from wavefence.ir.function import Block, Function
from wavefence.ir.instruction import Instruction
from wavefence.ir.memo import memo
from wavefence.isa.target import Target

# All that the checkers can see of a function in a binary, but for where it starts.
_Identity = tuple[Target, frozenset[str], tuple[int, ...]]

_bodies: Final[dict[tuple[Instruction, ...], int]] = memo({})
_clean: Final[dict[_Identity, None]] = memo({})
# A finding may name an address or a label, so those must be the same too.
_faulty: Final[dict[tuple[_Identity, int, str], list[Finding]]] = memo({})


def _identity(function: Function, start: int, left_out: frozenset[str]) -> _Identity:
    numbers = [
        int(function.is_entry),
        int(not function.name),
        function.kernel.most_work_items,
        function.kernel.reserved_vgprs,
    ]
    for block in function.blocks:
        sites = block.sites
        body = tuple([site.instruction for site in sites])
        numbers.append(_bodies.setdefault(body, len(_bodies)))
        if sites:
            numbers += [sites[0].address - start, sites[-1].address - start]
        numbers.append(len(block.successors))
        for successor in block.successors:
            numbers.append(successor.index)
    return function.target, left_out, tuple(numbers)


def _detach_paths(findings: list[Finding]) -> None:
    """Keep just the start of each block on them, since their function is about to be freed."""
    starts: dict[Block, Block] = {}
    for finding in findings:
        for block in finding.path:
            if block not in starts:
                starts[block] = Block(block.index, block.label)
                starts[block].sites = block.sites[:1]
        finding.path = [starts[block] for block in finding.path]


def check_binary_function(function: Function, left_out: frozenset[str]) -> list[Finding]:
    """The findings may be those of an earlier function: they are for describing, not for editing."""
    keeps: Keeps | None = (lambda rule, site: rule.name not in left_out) if left_out else None
    if function.gaps or not function.blocks or not function.blocks[0].sites:
        return check_function(function, keeps)
    start = function.blocks[0].sites[0].address
    identity = _identity(function, start, left_out)
    if identity in _clean:
        return []
    placed = (identity, start, "\0".join([block.label for block in function.blocks if block.predecessors]))
    findings = _faulty.get(placed)
    if findings is None:
        findings = check_function(function, keeps)
        if findings:
            _detach_paths(findings)
            _faulty[placed] = findings
        else:
            _clean[identity] = None
    return findings
