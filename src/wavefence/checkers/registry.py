"""All checkers, and the edits that repair what they find."""

from collections.abc import Callable
from typing import Final

from wavefence.checkers.clauses.check import check_clauses
from wavefence.checkers.finding import Finding, Keeps
from wavefence.checkers.hazards.check import check_hazards
from wavefence.checkers.lds.check import check_lds
from wavefence.checkers.waits.boundaries import check_sequences
from wavefence.checkers.waits.check import check_waits
from wavefence.checkers.waivers import Waivers
from wavefence.ir.function import Function
from wavefence.ir.instruction import Site

Checker = Callable[[Function, Waivers], list[Finding]]


def _check_sgpr_hazards(function: Function, waivers: Waivers) -> list[Finding]:
    if function.target.generation < 12:
        return []
    from wavefence.checkers.sgpr_hazards.check import check_sgpr_hazards

    return check_sgpr_hazards(function, waivers)


# In the order of repair: what an earlier one adds may be all that a later one needs.
CHECKERS: Final[list[Checker]] = [
    check_waits,
    check_lds,
    check_sequences,
    check_clauses,
    check_hazards,
    _check_sgpr_hazards,
]
_BLIND_TO_BRANCHES: Final = [check_waits, check_hazards, _check_sgpr_hazards]


def _once_each(findings: list[Finding]) -> list[Finding]:
    """A subroutine is checked once for each call, and may fail the same way in several."""
    distinct: dict[tuple[Site, str, str], Finding] = {}
    for finding in findings:
        distinct.setdefault((finding.site, finding.rule.name, finding.severity), finding)
    return list(distinct.values())


def _findings(checker: Checker, function: Function, waivers: Waivers) -> list[Finding]:
    """LLVM takes every path as possible, so MIR and `--compat=llvm22` do too."""

    def reported(code: Function) -> list[Finding]:
        return [each for each in checker(code, waivers) if waivers.reports(each.rule, each.site)]

    findings = reported(function)
    if function.is_mir or function.target.has("llvm22-all-paths") or checker not in _BLIND_TO_BRANCHES:
        return findings
    if not any(finding.may_depend_on_branches() for finding in findings):
        return findings
    from wavefence.checkers.feasibility import on_feasible_paths

    return on_feasible_paths(function, reported, findings)


def _by_checker(function: Function, waivers: Waivers) -> list[list[Finding]]:
    return [_once_each(_findings(each, function, waivers)) for each in CHECKERS] if function.blocks else []


def findings_by_checker(function: Function, keeps: Keeps | None = None) -> list[list[Finding]]:
    return _by_checker(function, Waivers(keeps))


def check_function(function: Function, keeps: Keeps | None = None) -> list[Finding]:
    return [finding for findings in findings_by_checker(function, keeps) for finding in findings]


def every_fault(function: Function, keeps: Keeps | None) -> list[Finding]:
    """One finding for each place that a baseline must accept, since none is taken as repaired."""
    return [each for findings in _by_checker(function, Waivers(keeps, lists_all=True)) for each in findings]
