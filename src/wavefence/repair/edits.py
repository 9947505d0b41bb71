"""The edits that repair some findings, and the changes to clauses and hints that they entail."""

from wavefence.checkers.finding import Finding
from wavefence.ir.edit import Edit
from wavefence.ir.function import Function
from wavefence.ir.instruction import Site
from wavefence.repair.clause_upkeep import keep_clauses_true
from wavefence.repair.delay_upkeep import keep_delays_true


def with_upkeep(function: Function, edits: list[Edit]) -> list[Edit]:
    """The edits to make instead of these, so that s_clause and s_delay_alu stay true."""
    return keep_delays_true(function, keep_clauses_true(function, edits))


def repairs_for(findings: list[Finding]) -> list[Edit]:
    """Edits that can all be made at once. Those that would collide wait for the next round."""
    edits: list[Edit] = []
    taken: set[tuple[Site, int]] = set()
    for finding in findings:
        places = {(edit.site, edit.action) for edit in finding.edits}
        if taken.isdisjoint(places):
            taken |= places
            edits += finding.edits
    return edits
