"""Checks one function against the model of its work-group, at no more precision than its verdict needs.

Nearly all code is safe whichever way its tests of the inputs go, and a coarse run proves that cheaply. What
that leaves open is run exactly, and only such a run gives errors.
"""

from wavefence.checkers.finding import ERROR, NO_WAIVERS, Finding, Waivers
from wavefence.checkers.lds import rules
from wavefence.checkers.lds.judging import Judge
from wavefence.checkers.lds.model import GroupRun, Model, model_of
from wavefence.checkers.lds.precision import COARSE, EXACT, HASTY
from wavefence.checkers.lds.twins import twins_of
from wavefence.ir.assumption import Assumption
from wavefence.ir.function import Function
from wavefence.ir.instruction import Site


def _has(severity: str, findings: list[Finding]) -> bool:
    return any(each.severity == severity for each in findings)


def _findings(run: GroupRun, waivers: Waivers) -> list[Finding]:
    judge = Judge(run, waivers)
    if not run.is_complete:
        return judge.findings_so_far()
    findings = judge.findings()
    run.verdict.is_clean = not findings and not judge.has_conflicts()
    return findings


def _under_assumptions(
    plain: GroupRun, function: Function, found: list[Finding], waivers: Waivers
) -> list[Finding]:
    from wavefence.checkers.assumptions.check import with_assumptions

    def assuming(stated: list[tuple[Site, Assumption]]) -> list[Finding]:
        run = GroupRun(plain.model, EXACT, stated=stated)
        return Judge(run, waivers).findings() if run.code.used and run.is_complete else found

    return with_assumptions(function, found, assuming)


def _with_hasty_run(exact: GroupRun, found: list[Finding], waivers: Waivers) -> list[Finding]:
    """Loops that only read take most of the steps, and barriers often part them from all writes anyway."""
    run = exact.model.run(HASTY, exact.is_probe)
    if exact.execution.unfollowed or not run.launch.has_ids or not run.is_complete:
        return found
    findings = _findings(run, waivers)
    return findings if run.verdict.is_clean or _has(ERROR, findings) or not _has(ERROR, found) else found


def _exactly(run: GroupRun, function: Function, waivers: Waivers) -> list[Finding]:
    if run.verdict.is_clean:
        return []
    found = _findings(run, waivers)
    if run.is_complete:
        return _under_assumptions(run, function, found, waivers) if function.directives else found
    coarse = run.model.run(COARSE, run.is_probe)
    is_hopeless = coarse is not run and not coarse.is_complete and not _has(ERROR, found)
    return found if is_hopeless else _with_hasty_run(run, found, waivers)


def _from_coarse_run(coarse: GroupRun, waivers: Waivers) -> list[Finding] | None:
    """None if a full exact run is needed."""
    if not coarse.is_complete:
        return None
    judge = Judge(coarse, waivers)
    if judge.needs_exact_run():
        return None
    found = judge.findings()
    if not judge.has_conflicts(ignores_same_store=True):
        coarse.verdict.is_clean = not found and not judge.has_conflicts()
        return found if all(each.rule is rules.SAME_STORE for each in found) else None
    # Each conflict has an address from memory. Only where it costs little, see whether its path is possible.
    return None if coarse.execution.is_short or _has(ERROR, found) else found


def _refined(model: Model, is_probe: bool, function: Function, waivers: Waivers) -> list[Finding]:
    coarse = model.run(COARSE, is_probe)
    if coarse.verdict.is_clean:
        return []
    found = _from_coarse_run(coarse, waivers) if coarse.precision == COARSE else None
    if found is None or (found and function.directives):
        return _exactly(model.run(EXACT, is_probe), function, waivers)
    return found


def _check(function: Function, waivers: Waivers) -> list[Finding]:
    model = model_of(function)
    if model is None or not model.can_conflict:
        return []
    if model.needs_probe() and not function.directives:
        # Two waves cost far less than the most that there can be, and may already leave it undecided.
        found = _refined(model, True, function, waivers)
        if any(each.rule is rules.RACE_UNDECIDED for each in found):
            return found
    return _refined(model, False, function, waivers)


def check_lds(function: Function, waivers: Waivers = NO_WAIVERS) -> list[Finding]:
    twins = twins_of(function) if waivers.is_empty else None
    return _check(function, waivers) if twins is None else twins.findings(lambda: _check(function, waivers))
