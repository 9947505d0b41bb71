"""Accesses to LDS that are not waited for in time, as findings."""

from wavefence.checkers.finding import ERROR, NO_WAIVERS, WARNING, Finding, Rule, Waivers
from wavefence.checkers.lds import rules as lds
from wavefence.checkers.lds.clashes import Clash, rule_for
from wavefence.checkers.lds.stages import find_clashes
from wavefence.checkers.waits.flow import WaitFlow
from wavefence.checkers.waits.repairs import WaitRepairs
from wavefence.ir.edit import Edit
from wavefence.ir.function import Block, Function
from wavefence.ir.instruction import Site
from wavefence.isa.wait_fields import NO_WAIT, no_wait, tighten


def _edits(clash: Clash, repairs: WaitRepairs) -> list[Edit]:
    wait = no_wait()
    for counter, count in zip(lds.QUEUE_COUNTERS, clash.counts, strict=True):
        tighten(wait, counter, count)
    return repairs.edits_for(clash.place.block, clash.place.position, wait)


def _rule(clash: Clash) -> Rule:
    return rule_for(clash.place, clash.access, clash.write) if clash.is_sure else lds.UNDECIDED


def _describe(clash: Clash) -> Finding:
    is_barrier = clash.place is not clash.access
    roles = clash.write.use.roles
    pending = "a DMA to LDS" if roles & lds.FILLS else "an LDS write" if roles & lds.WRITES else "an LDS read"
    rule = rule_for(clash.place, clash.access, clash.write)
    if is_barrier:
        site = clash.access.site
        place = f"line {site.line}" if site.line else f"{site.address:#x}"
        verb = "overwrite" if rule is lds.REUSE else "read"
        message = (
            f"the barrier is reached while {pending} may still be in flight, "
            f"and another wave {verb + 's' if clash.is_sure else 'may ' + verb} those bytes at {place}"
        )
    else:
        action = "read" if clash.access.use.roles & lds.READS else "written"
        which = "the same bytes" if clash.is_sure else "what may be the same bytes"
        earlier = "a DMA to" if rule is lds.DMA else pending + " of"
        message = f"LDS is {action} while {earlier} {which} may still be in flight"
    finding = Finding(_rule(clash), ERROR if clash.is_sure else WARNING, clash.place.site, message)
    finding.producer = clash.write.site
    finding.path = clash.path
    younger = clash.counts[clash.write.use.queues[0]]
    follow = f"; {younger} younger operation{' follows' if younger == 1 else 's follow'}"
    finding.steps = [(clash.write.site, "issued here" + (follow if 0 < younger < NO_WAIT else ""))]
    return finding


def _one_finding(clashes: list[Clash], repairs: WaitRepairs) -> Finding:
    finding = _describe(clashes[0])
    for clash in clashes[1:]:
        finding.add_place(clash.place.site)
    finding.edits = list(dict.fromkeys([edit for clash in clashes for edit in _edits(clash, repairs)]))
    return finding


def check_lds(function: Function, waivers: Waivers = NO_WAIVERS) -> list[Finding]:
    """In MIR the memory operands tell which accesses meet, and the wait rules go by those."""
    clashes = [] if function.is_mir else find_clashes(function, waivers.waives)
    clashes = [clash for clash in clashes if waivers.reports(_rule(clash), clash.place.site)]
    if not clashes or waivers.lists_all:
        return [_describe(clash) for clash in clashes]
    causes: dict[Site | Block, list[Clash]] = {}  # a barrier, or a run of accesses
    for clash in [each for each in clashes if each.is_sure]:
        causes.setdefault(clash.place.block if clash.place is clash.access else clash.place.site, []).append(
            clash
        )
    flow = WaitFlow(function, flat_is_global=True)
    repairs = WaitRepairs(flow)
    findings = [_one_finding(each, repairs) for each in causes.values()]
    doubts = [each for each in clashes if not each.is_sure]
    # These have repairs of their own, lest they make an error's stricter.
    return findings + [_one_finding(doubts, WaitRepairs(flow))] if doubts else findings
