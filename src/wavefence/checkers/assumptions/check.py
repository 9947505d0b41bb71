"""Reports the assumptions that cannot hold, and checks a function again with those that can."""

from collections.abc import Callable
from typing import Final

from wavefence.checkers.assumptions import rules
from wavefence.checkers.feasibility import Check, on_feasible_paths, one_for_each_place
from wavefence.checkers.finding import NOTE, WARNING, Finding, Rule, Waivers
from wavefence.ir.assumption import Assumption, assumptions_of
from wavefence.ir.function import Function
from wavefence.ir.instruction import Site
from wavefence.values.assumed import AssumedPaths, Stated

_MOST_TRIALS: Final = 8  # with more assumptions than this, all count as used


class _Verdicts:
    """A false assumption would rule out all the code after it, so it is set aside."""

    def __init__(self, function: Function) -> None:
        self.possible = [each for each in assumptions_of(function) if not each[1].problem]
        self.false: list[Stated] = []
        while self.possible:
            false = AssumedPaths(function, self.possible).false()
            if not false:
                break
            self.false += false
            self.possible = [each for each in self.possible if each not in false]


def check_assumptions(function: Function, waivers: Waivers) -> list[Finding]:
    findings: list[Finding] = []
    for site, assumption in assumptions_of(function):
        if assumption.problem:
            message = f"the assumption {assumption.text} is not used: {assumption.problem}"
            findings.append(Finding(rules.UNMATCHED, WARNING, site, message))
    for site, assumption in function.context.get_for(_Verdicts, function).false:
        message = f"the assumption {assumption.text} holds on no path to here, and is not used"
        findings.append(Finding(rules.FALSE, WARNING, site, message))
    return findings


def _fault_places(findings: list[Finding]) -> set[tuple[Rule, Site]]:
    faults = [each for each in findings if each.severity != NOTE]
    return {(each.rule, site) for each in faults for site in [each.site, *each.also_at]}


def _check_assuming(
    function: Function, checker: Check, plain: list[Finding], stated: list[Stated]
) -> list[Finding]:
    pruned = AssumedPaths(function, stated).as_function() if stated else None
    if pruned is None:
        return plain
    code, originals = pruned
    found = one_for_each_place(on_feasible_paths(code, checker, checker(code)), plain)
    for finding in found:
        finding.path = [originals[block.index] for block in finding.path]
    # Copying blocks changes which branches seem related, and that must not change a severity.
    known = {(each.rule, each.site): each for each in plain}
    return [
        each
        if known.get((each.rule, each.site), each).severity == each.severity
        else known[each.rule, each.site]
        for each in found
    ]


def _needed(stated: list[Stated], gives_same: Callable[[list[Stated]], bool]) -> list[Stated]:
    assumptions: list[Assumption] = list(dict.fromkeys([each for _, each in stated]))
    for assumption in assumptions if 1 < len(assumptions) <= _MOST_TRIALS else []:
        fewer = [each for each in stated if each[1] is not assumption]
        if gives_same(fewer):
            stated = fewer
    return stated


def with_assumptions(
    function: Function, plain: list[Finding], assuming: Callable[[list[Stated]], list[Finding]]
) -> list[Finding]:
    """`plain` are a checker's findings without assumptions. Each one that rules some out gets a note."""
    faults = _fault_places(plain)
    stated = function.context.get_for(_Verdicts, function).possible
    found = assuming(stated) if faults and stated else plain
    ruled_out = faults - _fault_places(found)
    if not ruled_out:
        return plain
    used = _needed(stated, lambda fewer: ruled_out.isdisjoint(_fault_places(assuming(fewer))))
    return found + [
        Finding(rules.USED, NOTE, site, f"assumed {each.text}{rules.EFFECT}") for site, each in used
    ]


def under_assumptions(function: Function, checker: Check, plain: list[Finding]) -> list[Finding]:
    """For a checker that takes every path."""
    return with_assumptions(function, plain, lambda stated: _check_assuming(function, checker, plain, stated))
