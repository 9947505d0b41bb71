"""Missing waits, and the other rules of wait insertion, as findings."""

from wavefence.checkers.finding import ERROR, NOTE, WARNING, Finding
from wavefence.checkers.waits.findings import Reporter
from wavefence.checkers.waits.flow import WaitFlow
from wavefence.checkers.waits.indexed import index_doubts
from wavefence.checkers.waits.waived import WaivedFlow
from wavefence.checkers.waivers import NO_WAIVERS, Waivers
from wavefence.ir.function import Function
from wavefence.ir.instruction import Site


def _solved(function: Function, flat_is_global: bool, waivers: Waivers) -> tuple[WaitFlow, list[Finding]]:
    flow = (
        WaitFlow(function, flat_is_global)
        if waivers.is_empty
        else WaivedFlow(function, flat_is_global, waivers)
    )
    reporter = Reporter(flow, waivers)
    for fault in flow.solve():
        reporter.add(fault)
    return flow, reporter.findings


def _add_flat_doubts(function: Function, sure: list[Finding], waivers: Waivers) -> list[Finding]:
    """Add the faults that arise only if a flat address lies in LDS or scratch."""
    sure_at: dict[Site, Finding] = {finding.site: finding for finding in sure if finding.severity == ERROR}
    doubts: list[Finding] = []
    for finding in _solved(function, False, waivers)[1]:
        if finding.severity != ERROR:
            continue
        if finding.site not in sure_at:
            finding.severity = WARNING
            finding.message += ", if a flat address lies in LDS or scratch"
            doubts.append(finding)
        elif function.target.generation >= 9:  # since it needs a repair, let that hold anywhere
            for same in [each for each in sure if each.site is finding.site]:
                same.edits = finding.edits
    if function.target.generation >= 9 or not doubts:
        return sure + doubts
    # These GPUs have no global instructions, so nearly every flat address is a global one.
    for doubt in doubts:
        doubt.severity = NOTE
    if waivers.lists_all:
        return sure + doubts
    doubts[0].also_at += [site for doubt in doubts[1:] for site in [doubt.site] + doubt.also_at]
    doubts[0].count = len(doubts)
    return sure + doubts[:1]


def _check_named_registers(function: Function, waivers: Waivers) -> list[Finding]:
    flow, findings = _solved(function, True, waivers)
    return _add_flat_doubts(function, findings, waivers) if flow.met_unknown_flat else findings


def check_waits(function: Function, waivers: Waivers = NO_WAIVERS) -> list[Finding]:
    findings = _check_named_registers(function, waivers)
    if function.indexed_sites:
        findings += index_doubts(function, findings, lambda widened: _check_named_registers(widened, waivers))
    return findings
