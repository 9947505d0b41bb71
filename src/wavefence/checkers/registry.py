"""All checkers. To add one, make a folder for it and add a line to `CHECKERS`."""

from collections.abc import Callable
from typing import Final

from wavefence.checkers.code_facts import facts_of
from wavefence.checkers.finding import NOTE, Finding, Keeps, Rule, Waivers
from wavefence.checkers.lds.relevance import may_use_lds
from wavefence.ir.assumption import assumptions_of
from wavefence.ir.function import Function
from wavefence.ir.instruction import Site
from wavefence.lazy import load

Skipped = frozenset[str]  # the entries of the checkers that are not to run
NONE_SKIPPED: Final[frozenset[str]] = frozenset()


class Checker:
    """Its parts are named as `module:name` from this package down, and imported when first used."""

    def __init__(
        self,
        heading: str,
        words: str,
        entry: str,
        rules: str,
        branch_blind: bool = False,
        concerns: Callable[[Function], bool] = lambda function: True,
    ) -> None:
        self.heading = heading  # of its rules in `wavefence rules`
        self.words = words.split()  # the first words of its rules' names
        self.entry = entry  # takes a function and waivers, and returns findings
        self._rules = rules  # a list of rules, or a function that returns one
        self.branch_blind = branch_blind  # it takes every path as possible, so `feasibility` refines it
        self.concerns = concerns  # a quick test, which spares other functions even its import

    def rules(self) -> list[Rule]:
        module, _, name = self._rules.partition(":")
        found = load("checkers." + module, name)
        rules: list[Rule] = found() if callable(found) else found
        return rules

    def run(self, function: Function, waivers: Waivers) -> list[Finding]:
        module, _, name = self.entry.partition(":")
        findings: list[Finding] = load("checkers." + module, name)(function, waivers)
        return [each for each in findings if waivers.reports(each.rule, each.site)]


def _has_assumptions(function: Function) -> bool:
    return bool(function.directives and assumptions_of(function))


# In the order of repair: what an earlier one adds may be all that a later one needs.
CHECKERS: Final = [
    Checker(
        "assumptions",
        "assumption",
        "assumptions.check:check_assumptions",
        "assumptions.rules:RULES",
        concerns=_has_assumptions,
    ),
    Checker(
        "kernel descriptors",
        "kernel",
        "kernel.check:check_kernel",
        "kernel.rules:RULES",
        concerns=lambda function: function.kernel.descriptor is not None,
    ),
    Checker(
        "waits",
        "wait stale scalar replay release",
        "waits.check:check_waits",
        "waits.rules:RULES",
        branch_blind=True,
    ),
    Checker(
        "LDS and barriers", "lds race barrier", "lds.check:check_lds", "lds.rules:RULES", concerns=may_use_lds
    ),
    Checker(
        "memory ordering",
        "order",
        "order.check:check_order",
        "order.rules:RULES",
        branch_blind=True,
        concerns=lambda function: function.target.generation >= 9,
    ),
    Checker("waits", "release entry", "waits.sequences:check_sequences", "waits.rules:SEQUENCE_RULES"),
    Checker("clauses", "clause", "clauses.check:check_clauses", "clauses.rules:RULES"),
    Checker(
        "pipeline hazards",
        "hazard",
        "hazards.check:check_hazards",
        "hazards.rules.families:hazard_rules",
        branch_blind=True,
    ),
    Checker(
        "SGPR hazards",
        "sgpr vcc",
        "sgpr_hazards.check:check_sgpr_hazards",
        "sgpr_hazards.rules:RULES",
        branch_blind=True,
        concerns=lambda function: function.target.generation >= 12,
    ),
]


def _once_each(findings: list[Finding], seen: set[tuple[Site, str, str]]) -> list[Finding]:
    """A subroutine may fail the same way in several calls, and several checkers may use one assumption."""
    distinct: list[Finding] = []
    for finding in findings:
        name = finding.rule.name
        key = (finding.site, name, finding.message if name.startswith("assumption-") else finding.severity)
        if key not in seen:
            seen.add(key)
            distinct.append(finding)
    return distinct


def _findings(checker: Checker, function: Function, waivers: Waivers) -> list[Finding]:
    if not checker.concerns(function):
        return []
    findings = checker.run(function, waivers)
    if (
        not checker.branch_blind
        or facts_of(function).takes_all_paths
        or function.target.has("llvm22-all-paths")
    ):
        return findings

    def check(code: Function) -> list[Finding]:
        return checker.run(code, waivers)

    if any(finding.may_depend_on_branches() for finding in findings):
        from wavefence.checkers.feasibility import on_feasible_paths

        findings = on_feasible_paths(function, check, findings)
    if _has_assumptions(function) and any(finding.severity != NOTE for finding in findings):
        from wavefence.checkers.assumptions.check import under_assumptions

        found = under_assumptions(function, check, findings)
        findings = [each for each in found if waivers.reports(each.rule, each.site)]
    return findings


def _by_checker(function: Function, waivers: Waivers, skipped: Skipped) -> list[list[Finding]]:
    seen: set[tuple[Site, str, str]] = set()
    return [
        [] if each.entry in skipped else _once_each(_findings(each, function, waivers), seen)
        for each in CHECKERS
        if function.blocks
    ]


def findings_by_checker(
    function: Function, keeps: Keeps | None = None, skipped: Skipped = NONE_SKIPPED
) -> list[list[Finding]]:
    return _by_checker(function, Waivers(keeps), skipped)


def _rated(function: Function, by_checker: list[list[Finding]]) -> list[Finding]:
    findings = [finding for findings in by_checker for finding in findings]
    if findings:
        load("checkers.risk", "rate")(function, findings)
    return findings


def check_function(
    function: Function, keeps: Keeps | None = None, skipped: Skipped = NONE_SKIPPED
) -> list[Finding]:
    return _rated(function, findings_by_checker(function, keeps, skipped))


def every_fault(function: Function, keeps: Keeps | None, skipped: Skipped = NONE_SKIPPED) -> list[Finding]:
    """One finding for each place that a baseline must accept, since none is taken as repaired."""
    return _rated(function, _by_checker(function, Waivers(keeps, lists_all=True), skipped))
