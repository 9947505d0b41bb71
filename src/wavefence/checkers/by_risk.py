"""Leaving out the findings below a risk."""

from wavefence.checkers.assumptions.rules import USED
from wavefence.checkers.causes import link_causes
from wavefence.checkers.finding import RISKS, Finding, Keeps, Rule
from wavefence.checkers.registry import NONE_SKIPPED, Skipped, check_function, every_fault
from wavefence.ir.function import Function
from wavefence.ir.instruction import Site


def _reaches(finding: Finding, least: str) -> bool:
    """A report lists the assumptions that it rests on, whatever it leaves out."""
    return finding.rule is USED or RISKS.index(finding.effective_risk()) <= RISKS.index(least)


def reaching_risk(findings: list[Finding], least: str) -> list[Finding]:
    return [each for each in findings if _reaches(each, least)]


def _findings_at_risk(function: Function, keeps: Keeps | None, least: str, skipped: Skipped) -> list[Finding]:
    """A checker takes each finding as repaired, and the repair of a low one may cover a high one.

    So if a finding with a repair is left out, the function is checked again with the low ones waived.
    """
    found = check_function(function, keeps, skipped)
    if all(_reaches(each, least) or not each.edits for each in found):
        return reaching_risk(found, least)
    faults = every_fault(function, keeps, skipped)
    wanted = {(each.rule.name, each.site) for each in reaching_risk([*found, *faults], least)}
    if not wanted:
        return []
    waived = {(each.rule.name, each.site) for each in faults} - wanted

    def is_kept(rule: Rule, site: Site) -> bool:
        return (rule.name, site) not in waived and (keeps is None or keeps(rule, site))

    return reaching_risk(check_function(function, is_kept, skipped), least)


def check_at_risk(
    function: Function, keeps: Keeps | None, least: str, skipped: Skipped = NONE_SKIPPED
) -> list[Finding]:
    """The findings to report: those of risk `least` or higher, with their causes linked."""
    findings = _findings_at_risk(function, keeps, least, skipped)
    link_causes(function, findings)
    return findings
