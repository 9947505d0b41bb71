"""What a wait is good for, in words: who needs each of its counts, and how loose that could be."""

from typing import Final

from wavefence.analysis.waits.deferral import Deferral
from wavefence.analysis.waits.purpose import Purpose, purposes_of
from wavefence.check.finding import ERROR, NOTE
from wavefence.check.run import check_function
from wavefence.code.drafts import draft_of
from wavefence.code.edit import REPLACE
from wavefence.code.function import Block, Function
from wavefence.code.instruction import Site
from wavefence.isa.wait_fields import NO_WAIT, counter_name
from wavefence.rules.waits import events
from wavefence.rules.waits.effects import wait_model

_MOST_REPAIRS: Final = 8

# A sentence, and the instructions that it is about, each with a remark.
Use = tuple[str, list[tuple[Site, str]]]


def _faulty_sites(function: Function) -> list[Site]:
    sites = {finding.site for finding in check_function(function) if finding.severity != NOTE}
    return [site for block in function.blocks for site in block.sites if site in sites]


def _with_wait_repaired(function: Function, index: int, position: int) -> Function:
    """A wait that is too loose protects nothing, so ask what its repair would protect."""
    for _ in range(_MOST_REPAIRS):
        site = function.blocks[index].sites[position]
        errors = [finding for finding in check_function(function) if finding.severity == ERROR]
        edits = [
            edit for each in errors for edit in each.edits if edit.site is site and edit.action == REPLACE
        ]
        if not edits or len(edits[0].instructions) != 1:
            break
        function = draft_of(function, edits[:1])
    return function


def _ordered_by(function: Function, site: Site, counter: int) -> Site | None:
    """A later store, barrier or the like, which may rely on what the wait has finished."""
    deferral = Deferral(function, {site})
    for due in [due for block in function.blocks for due in deferral.dues(block)]:
        if any(
            need.counter == counter and need.units & (events.OWED | events.OWED_VISIBLE) for need in due.needs
        ):
            return due.site
    return None


def _sentence(purpose: Purpose, count: int, name: str) -> str:
    loosest = f"{name}({purpose.loosest})"
    if purpose.needed_by is None:
        return f"{name}({count}) is not needed by any rule"
    if count == NO_WAIT:
        return f"{name} is missing: the loosest that would do is {loosest}"
    if count == purpose.loosest:
        return f"{loosest} is needed, and is the loosest that would do"
    verdict = "too loose" if count > purpose.loosest else "stricter than needed"
    return f"{name}({count}) is {verdict}: the loosest that would do is {loosest}"


def uses_of_wait(function: Function, block: Block, position: int) -> list[Use]:
    """Nothing if the instruction is no wait."""
    counts = wait_model(function).forms.counts_of(block.sites[position].instruction)
    if counts is None:
        return []
    repaired = _with_wait_repaired(function, block.index, position)
    site = repaired.blocks[block.index].sites[position]
    uses: list[Use] = []
    for purpose in purposes_of(repaired, site, _faulty_sites):
        count = counts[purpose.counter]
        sites = [] if purpose.needed_by is None else [(purpose.needed_by, "needs it")]
        ordered = _ordered_by(repaired, site, purpose.counter) if count < purpose.loosest else None
        if ordered is not None:
            sites.append((ordered, "but this may rely on the order of memory that the wait gives"))
        uses.append((_sentence(purpose, count, counter_name(purpose.counter, function.target)), sites))
    return uses
