"""Missing waits, and the other rules of wait insertion, as findings."""

from wavefence.analysis.waits.flow import Fault, WaitFlow
from wavefence.check.finding import ERROR, NOTE, WARNING, Finding
from wavefence.check.waits.findings import Reporter
from wavefence.check.waits.indexed import index_doubts
from wavefence.code.function import Function
from wavefence.code.instruction import Site


def _findings(flow: WaitFlow, faults: list[Fault]) -> list[Finding]:
    reporter = Reporter(flow)
    for fault in faults:
        reporter.add(fault)
    return reporter.findings


def _add_flat_doubts(function: Function, sure: list[Finding]) -> list[Finding]:
    """Add the faults that arise only if a flat address lies in LDS or scratch."""
    flow = WaitFlow(function, flat_is_global=False)
    sure_at: dict[Site, Finding] = {finding.site: finding for finding in sure if finding.severity == ERROR}
    doubts: list[Finding] = []
    for finding in _findings(flow, flow.solve()):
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
    doubts[0].severity = NOTE
    doubts[0].count = len(doubts)
    return sure + doubts[:1]


def _check_named_registers(function: Function) -> list[Finding]:
    flow = WaitFlow(function, flat_is_global=True)
    findings = _findings(flow, flow.solve())
    return _add_flat_doubts(function, findings) if flow.met_unknown_flat else findings


def check_waits(function: Function) -> list[Finding]:
    findings = _check_named_registers(function)
    if function.indexed_sites:
        findings += index_doubts(function, findings, _check_named_registers)
    return findings
